import numpy as np
import pytest
from scipy import ndimage
from support.datasets import dice, in_3d
from support.surfaces import is_watertight

import GraphSegLib as gs
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.filters import sample
from GraphSegLib.geometry.image import affine_from
from GraphSegLib.geometry.sitk_images import to_sitk

UNSEEN = make_phantom(50, 3, 3.5)


@pytest.fixture(scope="module")
def session(volume_model):
    return gs.Session(to_sitk(UNSEEN.image), volume_model)


def assert_through(result, pins):
    structure = result.structures[0]
    assert is_watertight(structure.surface)
    assert np.linalg.norm(structure.surface.vertices[:, None] - pins, axis=-1).min(0).max() < 3
    assert np.abs(sample(structure.field, np.array(pins))).max() < 0.2
    assert np.linalg.norm(result.solution.regions[0].positions[:, None] - pins, axis=-1).min(0).max() < 0.01


@pytest.mark.parametrize("offset", [-15, -1, 12])
def test_the_border_passes_through_a_pin_and_the_far_side_stays(session, offset):
    pin = UNSEEN.points["flank"] + [offset, 0, 0]
    before, after = session.result(), session.result([pin])
    assert_through(after, [pin])
    far = UNSEEN.image.grid.to_world(np.moveaxis(np.indices(before.labels.shape), 0, -1))[..., 0] > -10
    assert np.array_equal(before.labels[far], after.labels[far])


def test_a_pin_80_mm_away_is_reached_and_joined(session):
    pin = np.array([88.0, 72, -52])
    assert np.linalg.norm(session.result().structures[0].surface.vertices - pin, axis=1).min() > 80
    result = session.result([pin])
    assert_through(result, [pin])
    assert ndimage.label(result.structures[0].field.array > 0)[1] == 1


def test_earlier_pins_hold_and_history_does_not_matter(session, volume_model):
    pins = UNSEEN.points["flank"] + np.array([[-10, 0, 0], [8, 12, 0], [-6, 0, 14]])
    plain = session.result().labels
    session.result(pins[::-1])
    assert_through(session.result(pins), pins)
    assert np.array_equal(
        session.result(pins).labels, gs.segment(to_sitk(UNSEEN.image), volume_model, pins=pins).labels
    )
    assert np.array_equal(session.result().labels, plain)


def test_a_named_pin_fixes_that_landmark_and_others_go_to_the_nearest_region(slice_model):
    phantom = make_phantom(50, 2, 1.5)
    session = gs.Session(to_sitk(phantom.image), slice_model)
    spine, beside = phantom.points["spine"] + 6, phantom.points["neighbour"] + [27, 0]
    result = session.result({"spine": spine, "pin 1": beside})
    assert np.allclose(result.landmarks["spine"], in_3d(spine), atol=0.01)
    assert abs(sample(result.structures[1].field, beside[None])[0]) < 0.2
    with pytest.raises(gs.GraphSegError, match="outside the scan"):
        session.result([(900, 0)])


@pytest.mark.parametrize("quarters", [1, 2])
def test_a_patient_who_lies_turned_is_found_whatever_the_header_says(volume_model, quarters):
    rotation = np.linalg.matrix_power(affine_from(np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])), quarters)
    assert (
        dice(gs.segment(to_sitk(UNSEEN.image.moved(rotation)), volume_model).labels == 1, UNSEEN.labels.array == 1)
        > 0.96
    )
