"""Third-order shape energy: each corner of a triangle given the other two (thesis 3.5.2, Appendix A)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..errors import GraphSegError
from ..geometry.graph import components, triangles_of
from ..geometry.image import Array


@dataclass(frozen=True)
class Triangles:
    """For `corners` (i, j, k), e_ik is Gaussian about `regressions` e_ij + `offsets`, with `covariances`.

    These terms count `weights` times, and the edges' own terms `edge_weights` times.
    """

    corners: Array
    regressions: Array
    offsets: Array
    covariances: Array
    weights: Array
    edge_weights: Array

    def posed(self, matrix: Array) -> "Triangles":
        return replace(
            self,
            regressions=matrix @ self.regressions @ np.linalg.inv(matrix),
            offsets=self.offsets @ matrix.T,
            covariances=matrix @ self.covariances @ matrix.T,
        )


def _factorise(edges: Array, triangles: Array, count: int) -> tuple[Array, Array, Array]:
    """Return the corners and the weights of both kinds of term.

    Where each landmark can be added to the graph along one side, as in any triangulated outline, the
    product of those conditionals is the exact density (Eq. 3.29). Otherwise all are averaged, as in Eq. 3.37.
    """
    numbers = {frozenset(edge): number for number, edge in enumerate(edges.tolist())}
    corners, edge_weights, placed, covered = [], np.zeros(len(edges)), set[int](), 0
    while len(placed) < len(np.unique(edges)):
        known = np.isin(triangles, list(placed))
        if len(rows := np.flatnonzero(known.sum(1) == 2)):
            corners.append(triangles[rows[0]][np.argsort(~known[rows[0]], kind="stable")])
            placed.add(int(corners[-1][2]))
            covered += 2
        else:
            ends = np.isin(edges, list(placed)).sum(1)
            edge = edges[np.argmax(np.where(ends == 2, -1, ends))].tolist()
            edge_weights[numbers[frozenset(edge)]] = 1
            placed.update(edge)
            covered += 1
    if covered == len(edges):
        return np.array(corners), np.ones(len(corners)), edge_weights
    labels = components(edges, count)
    rolled = np.vstack([np.roll(triangles, shift, 1) for shift in range(3)])
    owners, edge_owners = labels[rolled[:, 0]], labels[edges[:, 0]]
    conditioned = np.bincount(labels[np.unique(triangles)], minlength=count)
    roots = np.bincount(labels, minlength=count) - 1 - np.maximum(conditioned - 2, 0)
    return (
        rolled,
        (conditioned[owners] - 2) / np.bincount(owners)[owners],
        roots[edge_owners] / np.bincount(edge_owners)[edge_owners],
    )


def learn_triangles(aligned: Array, edges: Array, floors: Array) -> Triangles:
    """Estimate the conditionals from (s, n, d) shapes. `floors` (n,) is the variance that each landmark gets on top."""
    count, ndim = aligned.shape[1:]
    if not len(triangles := triangles_of(edges, count)):
        raise GraphSegError("Third-order energies need a graph with triangles; give one in a graph file.")
    corners, weights, edge_weights = _factorise(edges, triangles, count)
    sides = (aligned[:, corners[:, 1:]] - aligned[:, corners[:, :1]]).reshape(len(aligned), len(corners), 2 * ndim)
    mean = np.nanmean(aligned, 0)
    means = (mean[corners[:, 1:]] - mean[corners[:, :1]]).reshape(len(corners), -1)
    whole = np.isfinite(sides).all(-1)
    residuals = np.where(whole[..., None], sides - means, 0)
    joint = np.einsum("sti,stj->tij", residuals, residuals) / np.maximum(whole.sum(0) - 1, 1)[:, None, None]
    joint += floors[corners].mean(1)[:, None, None] * np.kron([[2, 1], [1, 2]], np.eye(ndim))
    regressions = joint[:, ndim:, :ndim] @ np.linalg.inv(joint[:, :ndim, :ndim])
    offsets = means[:, ndim:] - np.einsum("tij,tj->ti", regressions, means[:, :ndim])
    return Triangles(
        corners,
        regressions,
        offsets,
        joint[:, ndim:, ndim:] - regressions @ joint[:, :ndim, ndim:],
        weights,
        edge_weights,
    )


def whitened_terms(
    landmarks: Array, coefficients: Array, means: Array, covariances: Array, weights: Array, count: int
) -> tuple[sparse.csr_array, Array]:
    """Write Gaussians on sums of (t, k) `landmarks` with (t, k, d, d) `coefficients` as |terms x - targets|^2."""
    ndim = means.shape[1]
    whiten = np.linalg.inv(np.linalg.cholesky(covariances)) * np.sqrt(weights)[:, None, None]
    blocks = (
        (whiten[:, None] @ coefficients).reshape(-1, ndim, ndim),
        landmarks.ravel(),
        np.arange(0, landmarks.size + 1, landmarks.shape[1]),
    )
    return sparse.bsr_array(blocks, shape=(len(landmarks) * ndim, count * ndim)).tocsr(), np.einsum(
        "tij,tj->ti", whiten, means
    ).ravel()
