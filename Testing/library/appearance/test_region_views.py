import numpy as np
import pytest
from support.datasets import dice

from GraphSegLib.appearance.augmentation import Variation
from GraphSegLib.appearance.intensity import GreyScale, Pyramid
from GraphSegLib.appearance.region_views import LabelledScan, RegionView, Truth
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry import masks


@pytest.mark.parametrize(("ndim", "seed"), [(2, 0), (2, 1), (2, 2), (3, 3), (3, 4)])
def test_a_drawn_out_end_adds_to_the_structure_and_looks_like_it(ndim, seed):
    phantom, rng = make_phantom(seed, ndim, 2.5), np.random.default_rng(seed)
    scan = Pyramid(GreyScale((-200, 300)).apply(phantom.image, np.full(ndim, 2.5)))
    truth = Truth(phantom.labels.with_array(np.float32(phantom.labels.array == 1)), scan)
    view = RegionView(LabelledScan(scan, {1: truth}), {1: Variation(truth.size, 0.1, True)}, 1, False, rng)
    longer, grid = view.drawn_out(1, rng), view.grid.respaced(2.5)
    before, after = view.truth(1, grid), longer.truth(1, grid)
    added, image = (after > 0.9) & (before < 0.1), longer.render(grid)
    assert (after >= before).all()
    assert added.sum() > 3
    assert masks.pieces(after > 0.4)[1].max() > 0.99 * np.count_nonzero(after > 0.4)
    assert np.median(image[added]) == pytest.approx(np.median(image[before > 0.9]), abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_a_bent_view_moves_image_and_truth_alike(seed):
    phantom, rng = make_phantom(seed, 2, 1.5), np.random.default_rng(seed)
    scan = Pyramid(phantom.image.with_array(np.float32(0.2 + 0.6 * (phantom.labels.array == 1))))
    truth = Truth(phantom.labels.with_array(np.float32(phantom.labels.array == 1)), scan)
    view = RegionView(LabelledScan(scan, {1: truth}), {1: Variation(truth.size, 0.1, True)}, 1, True, rng)
    grid = view.grid.respaced(1.5)
    image, bent = view.render(grid), view.truth(1, grid) > 0.5
    view.warp = None
    assert dice(image > (image.min() + image.max()) / 2, bent) > 0.98 > dice(view.truth(1, grid) > 0.5, bent)
