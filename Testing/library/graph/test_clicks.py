"""Points inside and outside add and remove whole pieces of tissue."""

import numpy as np
import pytest
from scipy import ndimage
from support.datasets import dice, in_3d, write_image

import GraphSegLib as gs
from GraphSegLib.appearance.locator import Locator
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.drawing import Drawing
from GraphSegLib.geometry.sitk_images import to_sitk
from GraphSegLib.io.labels import read_labels
from GraphSegLib.io.markups import write_drawing
from GraphSegLib.method.interface import Pin

PHANTOM = make_phantom(50, 3, 3.5)
ORGAN = PHANTOM.labels.array == 1


def ball(centre, radius):
    return sum(offset**2 for offset in PHANTOM.image.grid.offsets(centre)) < radius**2


def test_one_click_removes_a_cyst_that_was_taken_in_and_nothing_else(volume_model):
    centre = PHANTOM.points["flank"] + [22, 0, 0]
    cyst = ball(centre, 15)
    session = gs.Session(to_sitk(PHANTOM.image.with_array(PHANTOM.image.array - 60 * cyst)), volume_model)
    before, after = session.result().labels > 0, session.result(outside=[centre + 3]).labels > 0
    assert before[cyst].mean() > 0.9
    assert after[cyst].mean() < 0.2
    assert dice(after & ~cyst, before & ~cyst) > 0.97
    assert np.array_equal(after[~ball(centre, 40)], before[~ball(centre, 40)])
    assert np.array_equal(session.result().labels > 0, before)


def test_one_click_adds_a_whole_neighbour_and_pins_combine_with_it(volume_model, tmp_path):
    neighbour, pin = PHANTOM.labels.array == 2, PHANTOM.points["flank"] - [8, 0, 0]
    scan = write_image(PHANTOM.image.with_array(PHANTOM.image.array + 70 * neighbour), tmp_path / "scan.nrrd")
    for name, at in ("inside", PHANTOM.points["neighbour"]), ("pins", pin):
        write_drawing(tmp_path / f"{name}.mrk.json", Drawing({"F-1": at}))
    (report,) = gs.segment_batch(
        [scan], tmp_path / "out", volume_model, inside=tmp_path / "inside.mrk.json", pins=tmp_path / "pins.mrk.json"
    )
    (segment,) = read_labels(tmp_path / "out/scan/labels.seg.nrrd").segments
    found = masks.painted([segment.mask], PHANTOM.image.grid)
    assert dice(found, ORGAN | neighbour) > 0.93
    assert found[neighbour].mean() > 0.85
    assert found.flat[PHANTOM.image.grid.nearest(np.add(pin, [4, 0, 0]))]
    assert report["corrections"] == ["1 inside point", "1 border pin"]


def test_a_point_outside_trims_what_a_point_inside_adds_though_files_give_them_no_order(volume_model):
    neighbour, middle = PHANTOM.labels.array == 2, PHANTOM.points["neighbour"]
    session = gs.Session(to_sitk(PHANTOM.image.with_array(PHANTOM.image.array + 70 * neighbour)), volume_model)
    inside, outside = np.add(middle, [[0, -8, 0], [0, 16, 0]])
    in_turn = session.result([Pin("", inside, "inside"), Pin("", outside, "outside")]).labels
    assert np.array_equal(session.result(inside=[inside], outside=[outside]).labels, in_turn)
    assert in_turn.flat[PHANTOM.image.grid.nearest(np.array([inside, outside]))].tolist() == [1, 0]


def test_a_click_that_agrees_with_the_result_changes_nothing(volume_model):
    session = gs.Session(to_sitk(PHANTOM.image), volume_model)
    agreeing = session.result(inside=[PHANTOM.points["flank"] + [25, 0, 0]], outside=[PHANTOM.points["spine"]])
    assert np.array_equal(agreeing.labels, session.result().labels)


def test_a_named_click_brings_back_a_structure_that_was_not_found(slice_model, monkeypatch):
    phantom, fields = make_phantom(50, 2, 1.5), Locator.fields

    def blind(*arguments):
        organ, neighbour = fields(*arguments)
        return [organ, neighbour.with_array(np.full_like(neighbour.array, -8))]

    monkeypatch.setattr(Locator, "fields", blind)
    session = gs.Session(to_sitk(phantom.image), slice_model)
    assert session.result().notes[0] == "No neighbour was found."
    result = session.result(inside={"Neighbour-1": in_3d(phantom.points["neighbour"])})
    assert dice(result.labels == 2, phantom.labels.array == 2) > 0.85
    with pytest.raises(gs.GraphSegError, match="put a point inside it first"):
        session.result(outside={"neighbour": phantom.points["neighbour"]})


def test_what_is_added_to_one_region_leaves_the_other(slice_model):
    phantom = make_phantom(50, 2, 1.5)
    at = phantom.points["tip"] - [8, 0]
    result = gs.segment(to_sitk(phantom.image), slice_model, inside={"neighbour-1": at})
    assert result.labels.flat[phantom.image.grid.nearest(at)] == 2
    assert (result.labels[ndimage.binary_erosion(phantom.labels.array == 2, iterations=2)] == 2).all()
