"""Polylines of (k, d) points, measured by arc length."""

import numpy as np

from .image import Array


def _nodes(curve: Array, closed: bool) -> tuple[Array, Array]:
    points = np.vstack([curve, curve[:1]]) if closed else curve
    return points, np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]


def length(curve: Array, closed: bool) -> float:
    return float(_nodes(curve, closed)[1][-1])


def points_at(curve: Array, closed: bool, distances: Array) -> Array:
    """Return the points that lie `distances` along the curve; a closed one wraps around."""
    points, along = _nodes(curve, closed)
    distances = distances % max(along[-1], 1e-12) if closed else distances
    return np.transpose([np.interp(distances, along, column) for column in points.T])


def evenly(curve: Array, closed: bool, count: int) -> Array:
    return points_at(curve, closed, np.linspace(0, length(curve, closed), count, endpoint=not closed))


def project(curve: Array, closed: bool, targets: Array) -> tuple[Array, Array]:
    """Return how far along the curve each target's closest point lies, and how far off the target is."""
    points, along = _nodes(curve, closed)
    sides, offsets = np.diff(points, axis=0), targets[:, None] - points[:-1]
    shares = np.clip((offsets * sides).sum(-1) / np.maximum((sides**2).sum(-1), 1e-12), 0, 1)
    gaps = np.linalg.norm(offsets - shares[..., None] * sides, axis=-1)
    rows, best = np.arange(len(targets)), gaps.argmin(1)
    return along[best] + shares[rows, best] * np.diff(along)[best], gaps[rows, best]
