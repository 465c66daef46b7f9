"""Regions that share a locator, and the graph between them."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial import KDTree
from support.datasets import dice

import GraphSegLib as gs
from GraphSegLib.appearance.locator import Locator
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.image import Grid, Image, lattice
from GraphSegLib.geometry.sitk_images import to_sitk
from GraphSegLib.graph.anatomy import Candidates, learn_anatomy
from GraphSegLib.graph.fit.points import PointsFit

GRID = Grid.covering(np.zeros(2), np.full(2, 200.0), 2.0)
CENTRES = np.array([[50.0, 50], [110, 60], [60, 120], [130, 130]])


def discs(grid, *circles):
    places = grid.to_world(lattice(*map(np.arange, grid.shape))).reshape(*grid.shape, 2)
    inside = sum(np.linalg.norm(places - centre, axis=-1) < radius for centre, radius in circles)
    return Image(np.where(inside, 6, -8) + np.zeros(grid.shape, np.float32), grid.affine)


@pytest.mark.parametrize("seed", range(8))
def test_the_graph_prefers_the_piece_in_place_to_a_larger_one_and_may_find_none(seed):
    rng = np.random.default_rng(seed)
    seen = CENTRES + rng.normal(0, 3, (10, 4, 2)) + rng.normal(0, 20, (10, 1, 2))
    seen[0, 1] = np.nan
    anatomy = learn_anatomy([1] * 4, np.full(4, np.pi * 100), [], seen, list(combinations(range(4), 2)))
    order = rng.permutation(4)
    circles = [[(centre, 10)] for centre in CENTRES + rng.normal(0, 3, (4, 2)) + rng.uniform(-15, 15, 2)]
    true = [discs(GRID, *own).array > 0 for own in circles]
    circles[order[0]].append(((180, 20), 16))
    circles[order[1]], true[order[1]] = [((15, 185), 10)], np.zeros(GRID.shape, bool)
    chosen = anatomy.choose([discs(GRID, *own) for own in circles])
    assert np.array_equal([each.array > 0 for each in chosen.fields], true)
    upside_down = anatomy.choose([discs(GRID, *((200 - np.array(at), r) for at, r in own)) for own in circles])
    assert chosen.plausibility > upside_down.plausibility + 0.2


def test_the_regions_overrule_a_named_point_that_is_out_of_place():
    seen = CENTRES + np.random.default_rng(0).normal(0, 3, (10, 4, 2))
    anatomy = learn_anatomy([1] * 3, np.full(3, np.pi * 100), [0], seen, list(combinations(range(4), 2)))
    fields = [discs(GRID, (centre, 10)) for centre in CENTRES[:3]]
    for first, chosen in (CENTRES[3] + 4, 0), (np.array([190.0, 10]), 1):
        point = Candidates(np.array([first, CENTRES[3]]), np.array([0.0, 3]))
        assert anatomy.choose(fields, [point]).points.tolist() == [chosen]


def test_a_point_that_went_astray_is_sought_again_where_the_graph_puts_it(slice_model, monkeypatch):
    phantom, start = make_phantom(50, 2, 1.5), PointsFit.__init__

    def astray(fit, model, given):
        start(fit, model, given)
        fit.found.landmarks[model.landmark_names.index("spine")] += [0, -22]

    monkeypatch.setattr(PointsFit, "__init__", astray)
    found = gs.segment(to_sitk(phantom.image), slice_model).points["spine"][:2]
    assert np.linalg.norm(found - phantom.points["spine"]) < 4


def test_the_users_edges_join_regions_and_points(slices, tmp_path):
    edges = [["organ", "spine"], ["organ-3", "neighbour-7"], ["dome", "tip"]]
    (graph := tmp_path / "graph.json").write_text(json.dumps({"edges": edges}))
    options = {"label": ["1=organ", "2=neighbour"], "graph": graph}
    method = gs.train(slices, effort=0.02, **options).method
    anatomy, names = method.groups[0].anatomy, method.points.landmark_names
    assert (anatomy.edges.tolist(), [names[k] for k in anatomy.points]) == ([[0, 1], [0, 2]], ["spine"])
    with pytest.raises(gs.GraphSegError, match="Edges between structures need the learned appearance"):
        gs.train(slices, appearance="profiles", **options)


def test_a_decoy_takes_a_region_only_if_the_graph_is_left_out(slice_model, monkeypatch):
    phantom, fields, (group,) = make_phantom(50, 2, 1.5), Locator.fields, slice_model.method.groups

    def with_decoy(*arguments):
        organ, neighbour = fields(*arguments)
        decoy = discs(neighbour.grid, (phantom.points["flank"], 28))
        return [organ, neighbour.with_array(np.maximum(neighbour.array, decoy.array))]

    monkeypatch.setattr(Locator, "fields", with_decoy)
    without = replace(slice_model, method=replace(slice_model.method, groups=(replace(group, anatomy=None),)))
    found = [gs.segment(to_sitk(phantom.image), model).labels == 2 for model in (slice_model, without)]
    assert dice(found[0], phantom.labels.array == 2) > 0.85
    assert dice(found[1], phantom.labels.array == 2) < 0.2


def test_labels_that_are_not_chosen_are_learned_as_neighbours_but_not_returned(slices):
    model, phantom = gs.train(slices, label="1=organ", effort=0.04), make_phantom(50, 2, 1.5)
    (group,), (region,) = model.method.groups, model.method.region_models
    assert (len(group.locator.stage.network.biases[-1]), group.locator.heads[0].rivals) == (2, (1,))
    assert "rivals" in {channel.source for channel in region.appearance.outliner.layout.channels}
    result = gs.segment(to_sitk(phantom.image), model)
    assert [each.name for each in result.structures] == ["organ"]
    assert dice(result.labels == 1, phantom.labels.array == 1) > 0.93


def test_points_on_a_border_lie_on_it_unless_they_are_pinned(slice_model):
    phantom = make_phantom(51, 2, 1.5)
    session = gs.Session(to_sitk(phantom.image), slice_model)
    result = session.result()
    border = KDTree(result.structures[0].surface.vertices)
    assert max(border.query(result.points[name][:2])[0] for name in ("dome", "flank", "tip")) < 1e-6
    pin = result.points["flank"] + [-6, 0, 0]
    assert session.result({"flank": pin}).points["flank"] == pytest.approx(pin, abs=0.01)


def test_a_blank_picture_has_no_landmarks(slice_model):
    with pytest.raises(gs.GraphSegError, match="blank"):
        gs.segment(to_sitk(Image(np.full((100, 130), -50, np.int16), np.eye(3))), slice_model)


def test_a_small_region_in_a_volume_is_found_by_its_context():
    def with_bead(seed):
        phantom = make_phantom(seed, 3, 5.0)
        bead = sum(each**2 for each in phantom.image.grid.offsets(phantom.points["flank"] + [22, 0, 0])) < 12**2
        arrays = np.where(bead, 200, phantom.image.array), np.where(bead, 2, phantom.labels.array == 1).astype(np.uint8)
        return [to_sitk(phantom.image.with_array(each)) for each in arrays], bead

    model = gs.train([gs.Case(*with_bead(seed)[0]) for seed in range(4)], effort=0.15)
    assert model.method.groups[0].locator.context is not None
    (image, _), bead = with_bead(50)
    assert dice(gs.segment(image, model).labels == 2, bead) > 0.6
