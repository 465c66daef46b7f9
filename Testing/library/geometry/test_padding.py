"""Padding, blank slices and NaN are not tissue."""

import numpy as np
import pytest

from GraphSegLib.appearance.intensity import looks_calibrated
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.sitk_images import to_sitk
from GraphSegLib.io.images import read_scan
from GraphSegLib.results.structure import Structure

PHANTOM = make_phantom(50, 3, 3.5)
VALUES, ORGAN = PHANTOM.image.array, PHANTOM.labels.array == 1
X, Y, Z = np.moveaxis(PHANTOM.image.grid.to_world(np.moveaxis(np.indices(VALUES.shape), 0, -1)), -1, 0)
BEYOND = {"circle": np.hypot(X, Y) > 55, "end": Z > 15, "middle": np.abs(Z - 5) < 2.5, "side": X < -50}


def organ(values, mask=ORGAN):
    scan = read_scan(to_sitk(PHANTOM.image.with_array(values)))
    return Structure.from_mask("organ", 1, PHANTOM.image.with_array(mask), scan)


@pytest.mark.parametrize("where", BEYOND)
@pytest.mark.parametrize("fill", [-3024, -1024, 0, np.nan])
def test_a_structure_that_padding_cuts_is_partial(where, fill):
    assert organ(np.where(BEYOND[where], fill, VALUES), ORGAN & ~BEYOND[where]).partial


@pytest.mark.parametrize("fill", [-2048, -1024, 0, np.nan])
def test_padding_away_from_it_changes_nothing(fill):
    padded = np.where((np.hypot(X, Y) > 85) | (Z > 55), fill, VALUES)
    assert organ(padded).measurements() == organ(VALUES).measurements()
    assert not organ(padded).partial


@pytest.mark.parametrize("values", [VALUES.clip(-125, 275), np.where(ORGAN, 100, -1000), np.where(ORGAN, VALUES, 0)])
def test_a_clipped_scan_or_a_plain_background_is_no_padding(values):
    assert not organ(values).partial


@pytest.mark.parametrize(("where", "fill"), [("middle", 0), ("middle", np.nan), ("circle", -2000), ("end", -1000)])
def test_padding_is_left_out_of_the_mean_and_of_the_hounsfield_check(where, fill):
    measured = organ(np.where(BEYOND[where], fill, VALUES))
    assert measured.measurements()["mean_intensity"] == pytest.approx(VALUES[ORGAN & ~BEYOND[where]].mean())
    assert looks_calibrated(measured.scan.image)
    assert not looks_calibrated(organ(np.where(BEYOND[where], fill, VALUES.clip(-1000) + 1024)).scan.image)
