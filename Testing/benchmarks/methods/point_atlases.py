"""Multi-atlas landmarking: each atlas is registered to the scan and carries its points over, and the median counts."""

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from GraphSegLib.appearance.intensity import GreyScale
from GraphSegLib.geometry.filters import sample, smooth
from GraphSegLib.geometry.image import affine_from, transform
from GraphSegLib.geometry.pose import fit_pose

from .registration import on_grid, optimised, register

ROTATIONS, REFINED, MARGIN_VOXELS = 3000, 8, 10


def _grey(image):
    return GreyScale().apply(image, image.grid.spacing[::-1])


def _centre(image):
    return image.grid.to_world(np.argwhere(image.array > 0.5)).mean(0)


def _sitk_affine(affine, centre):
    return sitk.AffineTransform(affine[:3, :3].ravel(), transform(affine, centre) - centre, centre)


def train(cases, seconds, finest):
    """Bring all atlases into the first one's pose by their points, so that a scan's pose is sought only once."""
    names, atlases = list(cases.examples[0].drawing.points), []
    shapes = np.array([[case.drawing.points[name] for name in names] for case in cases.examples])
    for case, shape in zip(cases.examples, shapes, strict=True):
        pose = fit_pose(shape, shapes[0], "similarity")
        image, points = _grey(case.image()).moved(pose), transform(pose, shape)
        grid = image.grid.respaced(finest)
        grid = grid.window(grid.box_around(np.array([points.min(0), points.max(0)]), MARGIN_VOXELS * finest.max()))
        atlases.append((on_grid(image, grid), points))
    return atlases, names


def _pose(atlas, scan):
    """Return the affine from the atlas to the scan: try many rotations about their centres, and refine the best."""
    atlas, scan = (on_grid(each, each.grid.respaced(3 * atlas.grid.spacing.min())) for each in (atlas, scan))
    soft = [each.with_array(smooth(each.array, 1.5)) for each in (atlas, scan)]
    points, here, there = atlas.grid.to_world(np.argwhere(atlas.array >= 0)[::37]), _centre(atlas), _centre(scan)
    poses = [affine_from(each, there - each @ here) for each in Rotation.random(ROTATIONS, 0).as_matrix()]
    expected = sample(soft[0], points)
    scores = [np.corrcoef(expected, sample(soft[1], transform(pose, points)))[0, 1] for pose in poses]
    starts = [_sitk_affine(poses[number], here) for number in np.argsort(scores)[-REFINED:]]
    best = max((optimised(atlas, scan, start, (3, 2)) for start in starts), key=lambda found: found[1])[0]
    corners = here + np.vstack([np.zeros(3), np.eye(3)])
    return fit_pose(corners, np.array([best.TransformPoint(at) for at in corners]), "affine"), here


def predict(model, image):
    (atlases, names), scan = model, _grey(image)
    pose, carried = _pose(atlases[0][0], scan), []
    for atlas, points in atlases:
        warp = register(atlas, scan, _sitk_affine(*pose))
        carried.append([warp.TransformPoint(at) for at in points])
    return dict(zip(names, np.median(carried, axis=0), strict=True))
