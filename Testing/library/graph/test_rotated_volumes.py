import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from GraphSegLib.appearance.intensity import GreyScale, Pyramid
from GraphSegLib.appearance.patches import Patches
from GraphSegLib.appearance.pose_search import PoseSearch
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.filters import random_field
from GraphSegLib.geometry.image import Image, affine_from, lattice
from GraphSegLib.geometry.pose import rotation_angle


def grey(seed):
    return GreyScale((-200, 400)).apply(make_phantom(seed, 3, 4).image, np.zeros(3))


@pytest.mark.parametrize("seed", range(4))
def test_the_pose_of_a_volume_is_found_at_any_rotation(seed):
    search = PoseSearch.learn([Pyramid(grey(k)) for k in range(4)], 45.0)
    moved = affine_from(Rotation.from_quat(np.random.default_rng(seed).normal(size=4)).as_matrix(), [300, -20, 70])
    errors = [pose @ moved for pose in search.poses(Pyramid(grey(50).moved(moved)))]
    assert any(rotation_angle(each[:3, :3]) < 0.3 and np.linalg.norm(each[:3, 3]) < 15 for each in errors)


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_mean_patch_finds_its_point_to_a_fraction_of_a_voxel(ndim):
    rng = np.random.default_rng(ndim)
    image = Image(0.5 + 0.15 * random_field((40,) * ndim, 3, rng), np.eye(ndim + 1)[[*range(ndim)[::-1], ndim]])
    points, shift = rng.uniform(14, 26, (5, ndim)), rng.uniform(-2, 2, ndim)
    patches = Patches.learn([Pyramid(image)], points[None], 1.0)
    candidates = points[:, None] + lattice(*[np.arange(-3, 3.1, 0.25)] * ndim)
    dimmer = Pyramid(image.with_array(image.array / 2).moved(affine_from(np.eye(ndim), shift)))
    costs = patches.costs(dimmer, points, candidates, np.arange(5))
    assert np.abs(candidates[np.arange(5), costs.argmin(1)] - points - shift).max() < 0.3
