"""Aligning sets of corresponding points (thesis 3.3.3). A missing point is NaN."""

from typing import Literal

import numpy as np

from .image import Array, affine_from, transform

type TransformType = Literal["translation", "rigid", "similarity", "affine"]


def nearest_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    left[:, -1] *= np.sign(np.linalg.det(left @ right))
    return left @ right


def plane_rotation(angle: float, ndim: int = 2) -> Array:
    """Return the rotation by `angle` radians from x towards y: in 3D, about the body's long axis."""
    rotation = np.eye(ndim)
    rotation[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return rotation


def rotation_angle(matrix: Array) -> float:
    """Return the angle in radians of the rotation nearest to a (d, d) matrix."""
    return float(np.arccos(np.clip((np.trace(nearest_rotation(matrix)) - len(matrix) + 2) / 2, -1, 1)))


def fit_pose(source: Array, target: Array, transform_type: TransformType, weights: Array | None = None) -> Array:
    """Return the affine that best maps (n, d) `source` to `target`. What the points leave open stays unchanged."""
    known = np.isfinite(source + target).all(1)
    weights = np.ones(known.sum()) if weights is None else weights[known]
    source, target, weights = source[known], target[known], weights / weights.sum()
    start, end = weights @ source, weights @ target
    spread, cross = (
        (points - mean).T * weights @ (source - start) for points, mean in [(source, start), (target, end)]
    )
    identity = np.eye(len(start))
    pull = identity * (1e-9 * np.trace(spread) + 1e-12)
    matrix = identity
    if transform_type == "affine":
        matrix = (cross + pull) @ np.linalg.inv(spread + pull)
    elif transform_type != "translation":
        matrix = nearest_rotation(cross + pull)
        if transform_type == "similarity":
            matrix = matrix * np.sum(matrix * (cross + pull)) / np.trace(spread + pull)
    return affine_from(matrix, end - matrix @ start)


def radius(points: Array) -> float:
    """Return the points' root-mean-square distance from their centre."""
    return float(np.sqrt(np.nanvar(points, axis=0).sum()))


def align(shapes: Array, transform_type: TransformType) -> tuple[Array, Array]:
    """Align (s, n, d) shapes to their mean. Return them, and the (s, d + 1, d + 1) affines that did it.

    The mean is centred on the origin, and has the shapes' average size and orientation.
    """
    mean = shapes[np.isfinite(shapes).sum((1, 2)).argmax()]
    for _ in range(4):
        placements = np.array([fit_pose(mean, shape, transform_type) for shape in shapes])
        matrices = placements[:, :-1, :-1]
        scale = np.mean(np.abs(np.linalg.det(matrices)) ** (1 / shapes.shape[2]))
        average = matrices.mean(0)
        if transform_type != "affine" or np.linalg.svd(average)[1].min() < 0.7 * scale:
            average = scale * nearest_rotation(average)
        poses = affine_from(average) @ np.linalg.inv(placements)
        aligned = np.array([transform(pose, shape) for pose, shape in zip(poses, shapes, strict=True)])
        centre = np.nanmean(np.nanmean(aligned, 0), 0)
        poses[:, :-1, -1] -= centre
        aligned -= centre
        mean = np.nanmean(aligned, 0)
    return aligned, poses
