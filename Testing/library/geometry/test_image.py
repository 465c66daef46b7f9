import gc
import pickle
from itertools import permutations, product

import numpy as np
import pytest
from scipy import ndimage
from scipy.stats import special_ortho_group

from GraphSegLib.geometry import masks
from GraphSegLib.geometry.filters import Warp, resample, sample, shrink, smooth
from GraphSegLib.geometry.image import Grid, Image, affine_from, lattice
from GraphSegLib.geometry.pose import plane_rotation
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.geometry.sitk_images import from_sitk, to_sitk


def positions(grid):
    return grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


def ramp(grid):
    return Image((positions(grid) @ [1.0, -2.0, 0.5][: grid.ndim]).astype(np.float32), grid.affine)


def oblique_grid(ndim, seed, size=30):
    rng = np.random.default_rng(seed)
    matrix = special_ortho_group.rvs(ndim, random_state=seed) * rng.uniform(1, 2, ndim)
    return Grid((size,) * ndim, affine_from(matrix, -matrix @ np.full(ndim, size / 2)))


@pytest.mark.parametrize(("ndim", "seed"), list(product([2, 3], range(4))))
def test_resampling_reproduces_a_ramp_between_any_grids(ndim, seed):
    upright = Grid.covering(np.full(ndim, -20.0), np.full(ndim, 20.0), 1.3)
    small = Grid.covering(np.full(ndim, -4.0), np.full(ndim, 4.0), 0.7)
    for source, target in product([upright, oblique_grid(ndim, seed)], [small, oblique_grid(ndim, seed + 9, 5)]):
        assert np.allclose(resample(ramp(source), target), ramp(target).array, atol=1e-3)
        assert np.allclose(sample(ramp(source), positions(target)), ramp(target).array, atol=1e-3)


@pytest.mark.parametrize("ndim", [2, 3])
def test_simpleitk_agrees_on_where_voxels_are(ndim):
    image = ramp(oblique_grid(ndim, 1)).crop((slice(2, 9), slice(0, 5), slice(1, 4))[:ndim])
    index = np.array([3, 2, 1][:ndim])
    assert np.allclose(to_sitk(image).TransformIndexToPhysicalPoint(index[::-1].tolist()), image.grid.to_world(index))
    assert from_sitk(to_sitk(image)).grid.matches(image.grid)


def test_all_48_axis_orders_have_one_canonical_form():
    image = ramp(Grid.covering(np.zeros(3), np.array([4.0, 6, 15]), [1, 2, 3]))
    for order, signs in product(permutations(range(3)), product([1, -1], repeat=3)):
        shape = np.array(image.array.shape)[list(order)]
        flip = affine_from(np.diag(signs), (shape - 1) * (np.array(signs) < 0))
        canonical = ramp(Grid(tuple(shape), image.affine[:, [*order, 3]] @ flip)).canonical()
        assert np.array_equal(canonical.array, image.array)
        assert np.allclose(canonical.affine, image.affine)


def test_shrinking_keeps_values_at_their_places():
    small = shrink(ramp(Grid.covering(np.zeros(3), np.full(3, 20.0), [0.5, 1, 3])), 2.0)
    assert np.allclose(small.grid.spacing, [3, 2, 2])
    assert np.allclose(small.array, ramp(small.grid).array, atol=1e-4)


@pytest.mark.parametrize("orders", [(0, 0, 0), (1, 0, 2)])
def test_smoothing_equals_scipy(orders):
    array = np.random.default_rng(0).random((9, 12, 7))
    assert np.allclose(
        smooth(array, (1, 2, 0.7), orders),
        ndimage.gaussian_filter(array, (1, 2, 0.7), orders, mode="nearest"),
        atol=1e-5,
    )


@pytest.mark.parametrize(("seed", "thin"), list(product(range(3), range(3))))
def test_a_single_slice_returns_to_its_place_in_space(seed, thin):
    grid = oblique_grid(3, seed).window(tuple(slice(3, 4 if axis == thin else 9) for axis in range(3)))
    scan = Scan.of("slice", ramp(grid))
    assert np.allclose(scan.to_lps(positions(scan.image.grid)), positions(grid).squeeze(thin))


@pytest.mark.parametrize("seed", range(20))
def test_resampling_by_whole_voxels_copies_and_continues_the_border(seed):
    rng = np.random.default_rng(seed)
    image = Image(rng.random(rng.integers(1, 7, 3), np.float32), oblique_grid(3, seed).affine)
    starts, counts = rng.integers(-9, 9, 3) + 0.5 * (rng.random(3) < 0.2), rng.integers(1, 12, 3)
    grid = Grid(tuple(counts), image.affine @ affine_from(np.eye(3), starts))
    assert np.allclose(resample(image, grid), sample(image, positions(grid)), atol=1e-5)
    assert not np.shares_memory(resample(image, image.grid), image.array)


@pytest.mark.parametrize(("ndim", "seed"), list(product([2, 3], range(3))))
def test_a_warp_shows_each_point_where_it_says(ndim, seed):
    rng, grid = np.random.default_rng(seed), Grid.covering(np.full(ndim, -30.0), np.full(ndim, 30.0), 1.0)
    knots, points = grid.respaced(15.0), rng.uniform(-15, 15, (8, ndim))
    warp = Warp(rng.uniform(-4, 4, (*knots.shape, ndim)), knots)
    bent = Image(resample(ramp(grid), grid, warp), grid.affine)
    assert np.allclose(sample(bent, warp.showing(points)), sample(ramp(grid), points), atol=0.2)
    assert np.isnan(warp.showing(points * np.nan)).all()


@pytest.mark.parametrize(("ndim", "seed"), list(product([2, 3], range(4))))
def test_resampling_on_any_grid_agrees_with_sampling_its_points(ndim, seed):
    rng = np.random.default_rng(seed)
    image, grid = (
        Image(
            rng.random(rng.integers(1, 9, ndim)),
            affine_from(np.linalg.qr(rng.normal(size=(ndim, ndim)))[0], rng.normal(size=ndim)),
        )
        for _ in range(2)
    )
    points = grid.grid.to_world(lattice(*map(np.arange, grid.array.shape)))
    assert np.allclose(resample(image, grid.grid).ravel(), sample(image, points), atol=1e-5)


def test_a_packed_mask_is_the_same_mask_in_an_eighth_of_the_memory():
    mask, shift = Image(np.random.default_rng(0).random((31, 30, 29)) > 0.5, np.eye(4)), affine_from(np.eye(3), 2)
    packed = pickle.dumps(masks.PackedMask(mask).moved(shift))
    assert len(packed) < mask.array.nbytes / 6
    assert np.array_equal(pickle.loads(packed).array, mask.array)
    assert pickle.loads(packed).grid.matches(mask.grid.moved(shift))


def test_resampling_at_an_angle_leaves_no_arrays_for_the_garbage_collector():
    """Training does it tens of thousands of times, on large arrays."""
    image = Image(np.ones((5, 6, 7), np.float32), np.eye(4))
    grid = image.grid.moved(affine_from(plane_rotation(0.3, 3)))
    gc.collect()
    gc.disable()
    try:
        resample(image, grid)
        assert gc.collect() == 0
    finally:
        gc.enable()
