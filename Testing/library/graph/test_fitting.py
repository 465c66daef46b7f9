import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from support.datasets import dice, in_3d, quickly, write_dataset, write_image
from support.surfaces import count_crossings, is_watertight

import GraphSegLib as gs
from GraphSegLib.correspondence.registration import Anchors
from GraphSegLib.dataset.training_set import open_dataset
from GraphSegLib.evaluation.folds import split_folds
from GraphSegLib.evaluation.metrics import curve_distance
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry import curves
from GraphSegLib.geometry.drawing import Curve, Drawing
from GraphSegLib.geometry.filters import random_field, resample, smooth
from GraphSegLib.geometry.graph import chain
from GraphSegLib.geometry.image import Grid, Image, affine_from
from GraphSegLib.geometry.isosurface import isosurface, rasterise
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.geometry.sitk_images import to_sitk
from GraphSegLib.graph.search import settle
from GraphSegLib.graph.settings import SearchSettings
from GraphSegLib.io.labels import Segment, read_labels, write_labels
from GraphSegLib.io.markups import read_drawing, write_drawing
from GraphSegLib.method.settings import VARIANTS
from GraphSegLib.solvers.problem import Problem

UNSEEN = make_phantom(50, 3, 3.5)


def point_error(result, phantom):
    return np.mean([np.linalg.norm(result.landmarks[name] - in_3d(at)) for name, at in phantom.points.items()])


def assert_sound(structure):
    surface = structure.surface
    assert is_watertight(surface)
    assert surface.volume() > 0
    assert count_crossings(surface) == 0
    assert dice(rasterise(surface, structure.scan.image.grid)[structure.box], structure.mask.array) > 0.99


def test_a_volume_gives_a_mask_and_a_sound_surface_that_agree(volume_model):
    result = gs.segment(to_sitk(UNSEEN.image), volume_model)
    truth = UNSEEN.labels.array == 1
    assert dice(result.labels == 1, truth) > 0.96
    assert result.volume_ml == pytest.approx(truth.sum() * UNSEEN.image.grid.voxel_size / 1000, rel=0.04)
    assert not result.structures[0].partial
    assert_sound(result.structures[0])


def test_an_oblique_scan_far_from_the_origin_is_segmented_on_its_own_grid(volume_model):
    rotation = np.array([[0.8, -0.6, 0], [0.48, 0.64, -0.6], [0.36, 0.48, 0.8]])
    grid = Grid.covering(np.full(3, -95.0), np.full(3, 95.0), [3, 2.5, 4]).moved(affine_from(rotation))
    scan = Image(resample(UNSEEN.image, grid), grid.affine).moved(affine_from(np.eye(3), 4000))
    result = gs.segment(to_sitk(scan), volume_model)
    assert dice(result.labels == 1, resample(UNSEEN.labels.with_array(UNSEEN.labels.array == 1), grid) > 0.5) > 0.95
    assert_sound(result.structures[0])


def test_a_cut_organ_is_segmented_to_the_edge_and_called_partial(volume_model):
    box = (slice(0, 20), *(slice(0, n) for n in UNSEEN.image.array.shape[1:]))
    result = gs.segment(to_sitk(UNSEEN.image.crop(box)), volume_model)
    assert dice(result.labels[-1] == 1, UNSEEN.labels.array[box][-1] == 1) > 0.9
    assert result.structures[0].partial
    assert result.structures[0].surface.volume() / 1000 == pytest.approx(result.volume_ml, rel=0.02)
    assert_sound(result.structures[0])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: np.concatenate([a[:3], a[2::-1]] * 5), "No organ was found"),
        (lambda a: a + 1100, "Hounsfield"),
        (lambda a: a[:1], "is 2D"),
    ],
)
def test_an_unfit_scan_is_refused_with_the_cause(volume_model, change, cause):
    with pytest.raises(gs.GraphSegError, match=cause):
        gs.segment(to_sitk(UNSEEN.image.with_array(change(UNSEEN.image.array))), volume_model)


def test_touching_regions_and_named_points_come_from_one_model(slice_model):
    phantom = make_phantom(51, 2, 1.5)
    result = gs.segment(to_sitk(phantom.image), slice_model)
    assert min(dice(result.labels == label, phantom.labels.array == label) for label in (1, 2)) > 0.93
    assert point_error(result, phantom) < 3
    anchors = slice_model.method.region_models[0].anchors
    assert np.allclose(result.solution.regions[0].positions[anchors[1]], result.landmarks["tip"][:2], atol=1)


def test_overlapping_regions_keep_their_shared_pixels(tmp_path):
    for seed in range(5):
        phantom = make_phantom(seed, 2, 2)
        write_image(phantom.image, tmp_path / f"images/{seed}.nrrd")
        layers = {"both": phantom.labels.array > 0, "organ": phantom.labels.array == 1}
        segments = [Segment(1, name, phantom.labels.with_array(mask)) for name, mask in layers.items()]
        write_labels(tmp_path / f"labels/{seed}.seg.nrrd", segments, Scan.of("", phantom.image))
    phantom = make_phantom(50, 2, 2)
    folder = gs.segment(to_sitk(phantom.image), gs.train(tmp_path, effort=0.05)).save(tmp_path / "out")
    found = {
        s.name: resample(s.mask, phantom.image.grid) > 0.5 for s in read_labels(folder / "labels.seg.nrrd").segments
    }
    assert dice(found["both"], phantom.labels.array > 0) > 0.94
    assert dice(found["organ"], phantom.labels.array == 1) > 0.94


@pytest.mark.parametrize("appearance", ["learned", "profiles"])
def test_cases_in_any_pose_are_aligned(tmp_path, appearance):
    dataset = write_dataset(tmp_path, range(8), spacing=2, labels=[1], points=True, rotations=np.linspace(-1.5, 1.5, 8))
    phantom = make_phantom(50, 2, 2, angle=1.25)
    result = gs.segment(to_sitk(phantom.image), gs.train(dataset, **quickly(appearance)))
    assert dice(result.labels == 1, phantom.labels.array == 1) > 0.93
    assert point_error(result, phantom) < 4


def test_the_graph_file_is_obeyed_and_missing_landmarks_are_tolerated(tmp_path, slices):
    dataset = shutil.copytree(slices, tmp_path / "set", ignore=shutil.ignore_patterns("labels"))
    for seed, name in (0, "tip"), (1, "tip"), (2, "dome"):
        path = dataset / f"landmarks/case{seed}.mrk.json"
        write_drawing(path, Drawing({key: at for key, at in read_drawing(path).points.items() if key != name}))
    edges = [["dome", "tip"], ["dome", "flank"], ["tip", "flank"], ["spine", "neighbour"]]
    (dataset / "graph.json").write_text(json.dumps({"edges": edges}))
    model = gs.train(dataset, effort=0.06)
    model.save_graph(tmp_path / "saved.json")
    assert set(map(frozenset, json.loads((tmp_path / "saved.json").read_text())["edges"])) == set(map(frozenset, edges))
    phantom = make_phantom(50, 2, 1.5)
    result = gs.segment(to_sitk(phantom.image), model)
    assert point_error(result, phantom) < 3
    assert {path.name for path in result.save(tmp_path / "out").iterdir()} == {
        "landmarks.mrk.json",
        "preview.png",
        "report.json",
    }


def drawn_curves(phantom, seed):
    organ, neighbour = (isosurface(phantom.labels.with_array(phantom.labels.array == k), 0.5) for k in (1, 2))
    outline = np.roll(curves.evenly(organ.vertices[organ.loops()[0]], True, 60), 7 * seed, 0)[:: (-1) ** seed]
    side = neighbour.vertices[neighbour.vertices[:, 0] > phantom.points["neighbour"][0] + 5]
    return {
        "outline": Curve(in_3d(outline), True),
        "side": Curve(in_3d(side[side[:, 1].argsort()][:: 3 * (-1) ** seed]), False),
    }


def test_open_and_closed_curves_with_anchors_are_learned(tmp_path):
    for seed in range(6):
        phantom = make_phantom(seed, 2, 1.5)
        write_image(phantom.image, tmp_path / f"images/{seed}.nrrd")
        anchors = {name: in_3d(phantom.points[name]) for name in ("tip", "flank")}
        write_drawing(tmp_path / f"landmarks/{seed}.mrk.json", Drawing(anchors, drawn_curves(phantom, seed)))
    phantom = make_phantom(50, 2, 1.5)
    result = gs.segment(to_sitk(phantom.image), gs.train(tmp_path, effort=0.08))
    assert dice(result.labels > 0, phantom.labels.array == 1) > 0.95
    for name, curve in drawn_curves(phantom, 0).items():
        assert curve_distance(result.curves().curves[name], curve) < 2


def test_mr_with_thick_slices_uneven_brightness_and_any_gain(tmp_path):
    def mr(seed):
        phantom, rng = make_phantom(seed, 3, 3.3), np.random.default_rng(seed)
        thick = Grid.covering(*phantom.image.grid.bounds, [3.3, 3.3, 8])
        shading = np.exp(0.2 * random_field(thick.shape, 150 / thick.spacing, rng)) * 10 ** rng.uniform(0, 3)
        values = (resample(phantom.image, thick).clip(-150, 250) + 150) * shading
        return Image(values, thick.affine), Image(
            np.uint8(resample(phantom.labels.with_array(phantom.labels.array == 1), thick) > 0.5), thick.affine
        )

    for seed in range(6):
        for folder, image in zip(("images", "labels"), mr(seed), strict=True):
            write_image(image, tmp_path / f"{folder}/{seed}.nii.gz")
    image, truth = mr(50)
    assert dice(gs.segment(to_sitk(image), gs.train(tmp_path, effort=0.06)).labels == 1, truth.array == 1) > 0.92


def test_pictures_of_another_resolution_are_scaled_to_the_training_frame(tmp_path):
    def picture(seed, spacing):
        phantom = make_phantom(seed, 2, spacing)
        return np.uint8((phantom.image.array.clip(-150, 250) + 150) * 0.6), phantom.labels.array == 1

    for seed in range(5):
        for folder, array in zip(("images", "labels"), picture(seed, 1.5), strict=True):
            (tmp_path / folder).mkdir(exist_ok=True)
            sitk.WriteImage(
                sitk.GetImageFromArray(array if folder == "images" else np.uint8(255 * array)),
                str(tmp_path / f"{folder}/{seed}.png"),
            )
    image, truth = picture(50, 0.4)
    assert dice(gs.segment(sitk.GetImageFromArray(image), gs.train(tmp_path, effort=0.05)).labels == 255, truth) > 0.95


def test_the_seed_shapes_a_model_and_the_number_of_threads_does_not(slices, monkeypatch):
    def trained(seed, threads):
        monkeypatch.setattr("GraphSegLib.progress.thread_count", lambda: threads)
        return gs.train(slices, label=2, effort=0.02, seed=seed).digest

    assert trained(0, 1) == trained(0, 4) != trained(1, 1)


def test_the_number_of_threads_does_not_change_a_result(volume_model, monkeypatch):
    def segmented(threads):
        monkeypatch.setattr("GraphSegLib.progress.thread_count", lambda: threads)
        return gs.segment(to_sitk(make_phantom(50, 3, 2.0).image), volume_model).labels

    assert np.array_equal(segmented(1), segmented(4))


def test_an_outlier_returns_to_its_neighbours():
    ring = 30 * np.c_[np.cos(np.arange(20) * np.pi / 10), np.sin(np.arange(20) * np.pi / 10)]
    edges, chosen = chain(20, True), ring.copy()
    chosen[4] += 25
    problem = Problem(
        chosen[:, None], np.zeros((20, 1)), edges, ring[edges[:, 1]] - ring, np.tile(np.eye(2), (20, 1, 1))
    )
    assert np.abs(settle(problem, chosen, 1.0, Anchors(), SearchSettings()) - ring).max() < 0.2


@pytest.mark.parametrize("rho", ["balance", "validation"])
def test_both_ways_to_choose_rho_give_a_good_model(tmp_path, rho):
    model = gs.train(write_dataset(tmp_path, range(8), spacing=2, labels=[1]), appearance="profiles", rho=rho)
    phantom = make_phantom(50, 2, 2)
    assert dice(gs.segment(to_sitk(phantom.image), model).labels == 1, phantom.labels.array == 1) > 0.95
    assert all(level.rho >= 1 for level in model.method.graphs[0].levels)


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "hierarchical"])
def test_each_variant_survives_saving_and_finds_the_points(tmp_path, slices, variant):
    dataset = shutil.copytree(slices, tmp_path / "set", ignore=shutil.ignore_patterns("labels"))
    edges = [
        ["dome", "tip"],
        ["dome", "flank"],
        ["tip", "flank"],
        ["flank", "spine"],
        ["tip", "spine"],
        ["spine", "neighbour"],
    ]
    (dataset / "graph.json").write_text(json.dumps({"edges": edges}))
    gs.train(dataset, appearance="profiles", variants=variant).save(tmp_path / "model.gsm")
    phantom = make_phantom(50, 2, 1.5)
    result = gs.segment(to_sitk(phantom.image), tmp_path / "model.gsm", solver="dual")
    assert point_error(result, phantom) < 4
    bound, energy = result.solution.points.energy_bounds
    assert 0 < bound <= energy * (1 + 1e-6)
    graph = result.model.method.points
    assert any(
        each is not None
        for each in (graph.shape.triangles, graph.shape.modes, graph.levels[0].margin, graph.levels[0].outlier)
    )


def test_two_scans_give_their_change_and_pairs_teach_the_prior(tmp_path, volume_model):
    grown = UNSEEN.image.moved(affine_from(np.diag([1.05, 1, 1.05]), 30))
    noisy = grown.with_array(grown.array + np.random.default_rng(0).normal(0, 15, grown.array.shape))
    (change,) = gs.size_changes(*gs.segment_pair(to_sitk(UNSEEN.image), to_sitk(noisy), volume_model))
    assert change["change_percent"] == pytest.approx(10.25, abs=1.5)

    dataset = write_dataset(tmp_path, range(6), spacing=2, labels=[1])
    (dataset / "pairs.json").write_text('[["case0", "case1"], ["case2", "case5"]]')
    assert volume_model.method.graphs[0].change is None
    assert 0.1 < gs.train(dataset, appearance="profiles").method.graphs[0].change < 5
    for _, test in split_folds(open_dataset(dataset), 3, 0, None):
        assert (0 in test, 2 in test) == (1 in test, 5 in test)


@pytest.mark.parametrize("appearance", ["learned", "profiles"])
def test_identical_collinear_shapes_train(tmp_path, appearance):
    phantom, line = (
        make_phantom(0, 2, 2),
        {name: np.array([x, 5.0, 0]) for name, x in zip("abc", (-60, -10, 40), strict=True)},
    )
    for case in range(3):
        write_image(phantom.image, tmp_path / f"images/{case}.nrrd")
        write_drawing(tmp_path / f"landmarks/{case}.mrk.json", Drawing(line))
    found = gs.segment(to_sitk(phantom.image), gs.train(tmp_path, **quickly(appearance, 0.05))).landmarks
    assert max(np.linalg.norm(found[name] - at) for name, at in line.items()) < 4


@pytest.mark.parametrize("kind", ["fatty", "tumour", "long"])
def test_unusual_patients_and_long_scans_are_segmented(volume_model, kind):
    values, truth = UNSEEN.image.array.astype(float), UNSEEN.labels.array == 1
    places = UNSEEN.image.grid.to_world(np.moveaxis(np.indices(truth.shape), 0, -1))
    # Fat changes the grey value with an edge as soft as the phantom's own; a sharp one would leave a bright rim.
    values -= 45 * smooth(truth.astype(float), 0.6) * (kind == "fatty")
    values -= 60 * truth * (np.linalg.norm(places - [-28, 0, 0], axis=-1) < 20) * (kind == "tumour")
    if kind == "long":
        values, truth = (np.concatenate([*[each[:3]] * 100, each]) for each in (values, truth))
    assert dice(gs.segment(to_sitk(UNSEEN.image.with_array(values)), volume_model).labels == 1, truth) > 0.95


def test_a_false_spacing_is_marked_in_every_output_and_an_absurd_one_refused(volume_model, tmp_path):
    folder = gs.segment(to_sitk(UNSEEN.image.moved(affine_from(np.diag([1, 1, 0.5])))), volume_model).save(tmp_path)
    assert json.loads((folder / "report.json").read_text())["status"] == "review"
    assert all("check the outline" in (tmp_path / name).read_text() for name in ("results.csv", "report.html"))
    assert "flagged" in sitk.ReadImage(folder / "labels.seg.nrrd").GetMetaData("Segment0_Tags")
    assert sitk.ReadImage(folder / "preview.png")[0, 0] == (255, 140, 0)
    with pytest.raises(gs.GraphSegError, match="is the spacing right"):
        gs.segment(to_sitk(UNSEEN.image.moved(affine_from(np.eye(3) * 1000))), volume_model)


def test_a_region_of_many_voxels_is_refused_only_if_it_is_far_larger_than_in_training(volume_model, monkeypatch):
    monkeypatch.setattr("GraphSegLib.graph.fit.examination.LARGE_REGION", 100)
    assert gs.segment(to_sitk(UNSEEN.image), volume_model).status == "ok"
    with pytest.raises(gs.GraphSegError, match="times as large as any in training"):
        gs.segment(to_sitk(UNSEEN.image.moved(affine_from(np.eye(3) * 2))), volume_model)


def test_a_shape_unlike_the_training_shapes_is_marked_and_a_usual_one_is_not(slice_model):
    phantom = make_phantom(50, 2, 1.5)
    assert gs.segment(to_sitk(phantom.image), slice_model).notes == []
    rows, columns = np.indices(phantom.labels.array.shape)
    waves = (rows + 7 * np.sin(columns / 5)).astype(int).clip(0, len(rows) - 1)
    result = gs.segment(to_sitk(phantom.image.with_array(phantom.image.array[waves, columns])), slice_model)
    assert "The organ looks unlike those in training; check the outline." in result.notes


def test_a_patient_who_lacks_one_structure_keeps_the_others(slice_model, tmp_path):
    phantom = make_phantom(50, 2, 1.5)
    gone = ndimage.binary_dilation(phantom.labels.array == 2, iterations=2) & (phantom.labels.array != 1)
    around = np.median(phantom.image.array[ndimage.binary_dilation(gone, iterations=3) & (phantom.labels.array == 0)])
    scan = to_sitk(phantom.image.with_array(np.where(gone, around, phantom.image.array)))
    result = gs.segment(scan, slice_model)
    assert np.unique(result.labels).tolist() == [0, 1]
    assert dice(result.labels == 1, phantom.labels.array == 1) > 0.95
    report = json.loads((result.save(tmp_path) / "report.json").read_text())
    assert (report["status"], report["notes"][0]) == ("review", "No neighbour was found.")
    changes = gs.size_changes(*gs.segment_pair(to_sitk(phantom.image), scan, slice_model))
    assert [row["structure"] for row in changes] == ["organ"]


def test_a_resection_is_measured_not_smoothed_away(volume_model):
    truth = UNSEEN.labels.array == 1
    places = UNSEEN.image.grid.to_world(np.moveaxis(np.indices(truth.shape), 0, -1))
    resected = truth & (np.linalg.norm(places - UNSEEN.points["flank"], axis=-1) < 28)
    after = UNSEEN.image.with_array(np.where(resected, -60, UNSEEN.image.array))
    (change,) = gs.size_changes(*gs.segment_pair(to_sitk(UNSEEN.image), to_sitk(after), volume_model))
    assert change["change_percent"] == pytest.approx(-100 * resected.sum() / truth.sum(), abs=2)


def test_a_structure_at_a_pictures_edge_is_partial(slice_model):
    image = make_phantom(50, 2, 1.5).image
    result = gs.segment(to_sitk(image.crop((slice(0, len(image.array)), slice(32, image.array.shape[1])))), slice_model)
    assert result.status == "review"
    assert "cuts the organ: its measurements are partial" in result.notes[0]


def test_an_impossible_body_is_marked(volume_model):
    wide = np.pad(UNSEEN.image.array, [(0, 0), (0, 60), (0, 160)], mode="edge")
    wide[:, -52:-2, 2:-2] = -100
    (note,) = gs.segment(to_sitk(UNSEEN.image.with_array(wide)), volume_model).notes
    assert "cm wide, which is hardly possible; check the scan's spacing" in note
