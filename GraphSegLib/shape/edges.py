"""The shape model: one Gaussian for each edge vector (thesis Eqs. 3.37-3.43)."""

from dataclasses import dataclass, replace

import numpy as np

from ..geometry.graph import components
from ..geometry.image import Array, transform

# The pooled covariance counts as this many cases: a few shapes alone give flat, overconfident Gaussians.
PRIOR_CASES = 2.0
# No edge is known better than this share of its length.
MIN_DEVIATION = 0.02


@dataclass(frozen=True)
class ShapeModel:
    """The (n, d) `mean` shape, each landmark's (n, d) `spread` about it, and the Gaussians of (t, 2) `edges`."""

    mean: Array
    spread: Array
    edges: Array
    edge_means: Array
    covariances: Array

    @property
    def weights(self) -> Array:
        """Each edge's weight (n - 1) / t, counted within its connected component (Eq. 3.37)."""
        labels = components(self.edges, len(self.mean))
        owners = labels[self.edges[:, 0]]
        return (np.bincount(labels)[owners] - 1) / np.bincount(owners)[owners]

    def posed(self, affine: Array) -> "ShapeModel":
        matrix = affine[:-1, :-1]
        return replace(
            self,
            mean=transform(affine, self.mean),
            spread=np.sqrt(self.spread**2 @ (matrix**2).T),
            edge_means=self.edge_means @ matrix.T,
            covariances=matrix @ self.covariances @ matrix.T,
        )

    def precisions(self, step: float = 0.0) -> Array:
        """Return the weighted (t, d, d) inverse covariances, allowing for ends rounded to a grid of `step`."""
        rounding = np.eye(self.mean.shape[1]) * step**2 / 6
        return np.linalg.inv(self.covariances + rounding) * self.weights[:, None, None]


def edge_vectors(shapes: Array, edges: Array) -> Array:
    return shapes[..., edges[:, 1], :] - shapes[..., edges[:, 0], :]


def learn_shape(aligned: Array, placed: Array, edges: Array) -> ShapeModel:
    """Estimate the model from (s, n, d) shapes, where NaN leaves a landmark out of that case only.

    `aligned` shapes give the edges (Eqs. 3.42, 3.43). `placed` ones are posed only as well as a search
    starts out, and give the spread that sizes the search regions (Eqs. 4.40-4.42).
    """
    mean, ndim = np.nanmean(aligned, 0), aligned.shape[2]
    vectors = edge_vectors(aligned, edges)
    seen = np.isfinite(vectors).all(-1)
    counts = seen.sum(0)[:, None]
    edge_means = np.where(counts, np.nansum(vectors, 0) / np.maximum(counts, 1), edge_vectors(mean, edges))
    residuals = np.nan_to_num(vectors - edge_means)
    scatter = np.einsum("sti,stj->tij", residuals, residuals)

    freedom = np.maximum(counts - 1, 0)[..., None]
    lengths = np.linalg.norm(edge_means, axis=1)[:, None, None]
    lengths = np.maximum(lengths, 0.2 * lengths.sum() / max(len(edges), 1) + 1e-6)
    variance_per_mm = np.trace(scatter, axis1=1, axis2=2).sum() / max(ndim * (freedom * lengths).sum(), 1e-9)
    pooled = np.eye(ndim) * variance_per_mm * lengths
    covariances = (scatter + PRIOR_CASES * pooled) / (freedom + PRIOR_CASES)
    covariances += np.eye(ndim) * (MIN_DEVIATION * lengths) ** 2

    variance = np.nanmean((placed - mean) ** 2, 0)
    spread = np.sqrt((len(placed) * variance + PRIOR_CASES * variance.mean()) / (len(placed) + PRIOR_CASES))
    return ShapeModel(mean, spread, edges, edge_means, covariances)
