"""Surfaces to print: closed, smooth, and true to their masks' volumes."""

import numpy as np
import pytest
from support.surfaces import count_crossings, is_watertight

from GraphSegLib.geometry.image import Grid, Image, unit
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.results.structure import Structure


@pytest.mark.parametrize("seed", range(6))
def test_an_edited_mask_has_a_smooth_surface_of_its_own_volume(seed):
    rng = np.random.default_rng(seed)
    radii, spacing = rng.uniform(18, 45, 3), [*[rng.uniform(0.8, 1.6)] * 2, rng.uniform(1, 5)]
    grid = Grid.covering(np.full(3, -50.3), np.full(3, 50.0), spacing)
    inside = sum((offset / radius) ** 2 for offset, radius in zip(grid.offsets(np.zeros(3)), radii, strict=True)) < 1
    k, j, i = np.argwhere(inside)[np.argwhere(inside)[:, 2].argmax()]
    inside[k, j - 1 : j + 2, i + 1 : i + 4] = True
    structure = Structure.from_mask("", 1, Image(inside, grid.affine), Scan.blank(grid))
    surface = structure.surface
    assert is_watertight(surface)
    assert count_crossings(surface) == 0
    assert surface.volume() == pytest.approx(structure.size, rel=0.01)
    cosines = (surface.normals * unit(surface.vertices / radii**2)).sum(1)
    assert np.degrees(np.arccos(np.quantile(cosines, 0.1))) < 10


def test_a_sheet_of_one_slice_and_a_speck_keep_their_volumes():
    grid = Grid.covering(np.zeros(3), np.full(3, 60.0), [1, 1, 5])
    for box in np.s_[5, 10:50, 10:50], np.s_[5, 10:13, 10:13]:
        (inside := np.zeros(grid.shape, bool))[box] = True
        structure = Structure.from_mask("", 1, Image(inside, grid.affine), Scan.blank(grid))
        assert is_watertight(structure.surface)
        assert structure.surface.volume() == pytest.approx(structure.size, rel=0.01)
