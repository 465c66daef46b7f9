"""How a shape changes between two scans of one patient (thesis 7.4.3)."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..geometry.graph import laplacian
from ..geometry.image import Array, transform
from ..geometry.pose import fit_pose, radius


def smooth_change(first: Array, second: Array, edges: Array, smoothness: float) -> Array:
    """Return the (n, d) displacement between two shapes, smoothed over `smoothness` times their radius."""
    moved = transform(fit_pose(first, second, "affine" if len(first) > 12 else "similarity"), first)
    step = np.linalg.norm(first[edges[:, 0]] - first[edges[:, 1]], axis=1).mean() if len(edges) else 1.0
    stiffness = (smoothness * radius(first) / step) ** 2 * laplacian(edges, len(first)) / (first.shape[1] - 1)
    rest, weights, bend = np.nan_to_num(second - moved), np.ones(len(first)), np.zeros_like(first)
    for _ in range(3):
        bend = splu(sparse.csc_array(sparse.diags_array(weights) + stiffness)).solve(weights[:, None] * rest)
        misses = np.linalg.norm(rest - bend, axis=1)
        weights = 1 / (1 + (misses / (2 * np.median(misses) + 1e-9)) ** 2)
    return moved + bend - first


def learn_change(pairs: Array, edges: Array, smoothness: float) -> float | None:
    """Return how far landmarks depart from the smooth change in (p, 2, n, d) pairs of shapes, if any."""
    whole = [pair for pair in pairs if np.isfinite(pair).all()]
    residuals = [second - first - smooth_change(first, second, edges, smoothness) for first, second in whole]
    return float(np.sqrt(np.mean(np.square(residuals)))) if whole else None
