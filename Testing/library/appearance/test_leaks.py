"""The stiffly fitted mean shape cuts a leak off, and keeps a lobe."""

import numpy as np
import pytest

from GraphSegLib.appearance.intensity import Pyramid
from GraphSegLib.appearance.leaks import LeakGuard
from GraphSegLib.correspondence.meshing import even_mesh
from GraphSegLib.geometry.filters import smooth
from GraphSegLib.geometry.image import Grid, Image, unit

GRID = Grid.covering(np.full(3, -42.0), np.full(3, 42.0), 1.0)


def ball(centre, radius):
    return sum(offset**2 for offset in GRID.offsets(centre)) < radius**2


def odds(mask):
    return Image(16 * smooth(mask, 0.7) - 8, GRID.affine)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("distance", "neck", "grey", "stays"),
    [(26, 3, 0.5, False), (24, 9, 0.5, True), (24, 9, 0.8, False), (14, 9, 0.8, True)],
)
def test_a_piece_goes_if_its_neck_is_narrow_for_its_size_and_tissue(seed, distance, neck, grey, stays):
    way, organ = unit(np.random.default_rng(seed).normal(size=3)), ball(np.zeros(3), 14)
    piece = np.any([ball(distance * way, 9), *(ball(along * way, neck) for along in range(10, distance, 2))], axis=0)
    mean = even_mesh(Image(smooth(organ, 1), GRID.affine), 500)
    scan = Pyramid(Image(np.float32(np.where(organ, 0.5, grey * piece)), GRID.affine))
    found = LeakGuard(mean.vertices).pruned(scan, odds(organ | piece), odds(organ), mean.cells).array > 0
    assert found[ball(np.zeros(3), 13)].all()
    assert found[ball((distance + 4) * way, 4)].mean() == stays
