"""The shape model: one Gaussian for each edge vector (thesis Eqs. 3.37-3.43)."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..geometry.graph import tree_weights
from ..geometry.image import Array, transform
from ..geometry.pose import fit_pose, radius
from .modes import Modes, corrections
from .triangles import Triangles, learn_triangles, whitened_terms

# The pooled covariance counts as this many cases: a few shapes alone give flat, overconfident Gaussians.
PRIOR_CASES = 2.0
# No edge is known better than this share of its length.
MIN_DEVIATION = 0.02
# Fewer cases than this say nothing of variation, so edges are taken to vary by this share of their length.
FEW_CASES, GUESSED_DEVIATION = 3, 0.15


@dataclass(frozen=True)
class ShapeModel:
    """The (n, d) `mean` shape, each landmark's (n, d) `spread` about it, and the Gaussians of (t, 2) `edges`."""

    mean: Array
    spread: Array
    edges: Array
    edge_means: Array
    covariances: Array
    triangles: Triangles | None = None
    """If present, the energy is the third-order one."""
    modes: Modes | None = None
    """If present, the edges are corrections to a global shape, with `correction_covariances`."""
    correction_covariances: Array | None = None

    @property
    def weights(self) -> Array:
        return tree_weights(self.edges, len(self.mean))

    @property
    def deviations(self) -> Array:
        """Each edge vector's root-mean-square distance from its mean."""
        return np.sqrt(np.trace(self.covariances, axis1=1, axis2=2))

    def posed(self, affine: Array) -> "ShapeModel":
        matrix = affine[:-1, :-1]
        return ShapeModel(
            transform(affine, self.mean),
            np.sqrt(self.spread**2 @ (matrix**2).T),
            self.edges,
            self.edge_means @ matrix.T,
            matrix @ self.covariances @ matrix.T,
            self.triangles and self.triangles.posed(matrix),
        )

    def near(self, landmarks: Array, fitted: bool) -> "ShapeModel":
        """Return the model posed on the landmarks; if they are `fitted`, also about the nearest global shape."""
        pose, model = fit_pose(self.mean, landmarks, "similarity"), self
        if fitted and self.modes is not None and self.correction_covariances is not None:
            offsets = self.modes.project(transform(np.linalg.inv(pose), landmarks) - self.mean)
            model = replace(
                self,
                edge_means=self.edge_means + edge_vectors(offsets, self.edges),
                covariances=self.correction_covariances,
            )
        return model.posed(pose)

    def precisions(self, step: float = 0.0) -> Array:
        """Return the weighted (t, d, d) inverse covariances, allowing for ends rounded to a grid of `step`."""
        return np.linalg.inv(self.covariances + self._rounding(step)) * self.weights[:, None, None]

    def _rounding(self, step: float) -> Array:
        return np.eye(self.mean.shape[1]) * step**2 / 6

    def third_order_terms(self, step: float = 0.0) -> tuple[sparse.csr_array, Array]:
        """Return the energy with triangles as |terms x - targets|^2 of the flattened landmarks."""
        triangles = self.triangles
        assert triangles is not None
        count, ndim = self.mean.shape
        ones, gains = np.broadcast_to(np.eye(ndim), self.covariances.shape), triangles.regressions
        pairs = whitened_terms(
            self.edges,
            np.stack([-ones, ones], 1),
            self.edge_means,
            self.covariances + self._rounding(step),
            triangles.edge_weights,
            count,
        )
        corners = np.stack([gains - np.eye(ndim), -gains, 0 * gains + np.eye(ndim)], 1)
        triples = whitened_terms(
            triangles.corners,
            corners,
            triangles.offsets,
            triangles.covariances + self._rounding(step),
            triangles.weights,
            count,
        )
        return sparse.csr_array(sparse.vstack([pairs[0], triples[0]])), np.r_[pairs[1], triples[1]]


def edge_vectors(shapes: Array, edges: Array) -> Array:
    return shapes[..., edges[:, 1], :] - shapes[..., edges[:, 0], :]


def learn_shape(aligned: Array, placed: Array, edges: Array, variants: Collection[str] = ()) -> ShapeModel:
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

    degrees_of_freedom = np.maximum(counts - 1, 0)[..., None]
    lengths = np.linalg.norm(edge_means, axis=1)[:, None, None]
    lengths = np.maximum(lengths, 0.2 * lengths.sum() / max(len(edges), 1) + 1e-6)
    variance_per_mm = np.trace(scatter, axis1=1, axis2=2).sum() / max(ndim * (degrees_of_freedom * lengths).sum(), 1e-9)
    if len(aligned) < FEW_CASES:
        variance_per_mm = max(variance_per_mm, GUESSED_DEVIATION**2 * lengths.sum() / max(len(edges), 1))
    pooled = np.eye(ndim) * variance_per_mm * lengths
    covariances = (scatter + PRIOR_CASES * pooled) / (degrees_of_freedom + PRIOR_CASES)
    covariances += np.eye(ndim) * (MIN_DEVIATION * lengths) ** 2

    variance = (
        np.nanmean((placed - mean) ** 2, 0) + (len(placed) < FEW_CASES) * (GUESSED_DEVIATION * radius(mean)) ** 2 / ndim
    )
    spread = np.sqrt((len(placed) * variance + PRIOR_CASES * variance.mean()) / (len(placed) + PRIOR_CASES))
    model = ShapeModel(mean, spread, edges, edge_means, covariances)
    if "third-order" in variants:
        floor = (
            PRIOR_CASES / (len(aligned) + PRIOR_CASES) * variance_per_mm * lengths.mean()
            + (MIN_DEVIATION * lengths.mean()) ** 2
        )
        model = replace(model, triangles=learn_triangles(aligned, edges, np.full(len(mean), floor / 2)))
    if "global-shape" in variants:
        local = learn_shape(mean + corrections(aligned), placed, edges).covariances
        model = replace(model, modes=Modes.learn(np.nan_to_num(aligned - mean)), correction_covariances=local)
    return model
