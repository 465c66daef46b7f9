"""The labelling problem that every solver takes (thesis Eq. 4.11)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..geometry.image import Array


@dataclass(frozen=True)
class Problem:
    """Choose one of m `candidates` (n, m, d) for each landmark, at `costs` (n, m).

    Edge (i, j) of `edges` (t, 2) adds r' P r, where r = x_j - x_i - mean, with `means` (t, d) and `precisions` (t, d, d).
    """

    candidates: Array
    costs: Array
    edges: Array
    means: Array
    precisions: Array

    def positions(self, labels: Array) -> Array:
        return self.candidates[np.arange(len(labels)), labels]

    def edge_energies(self, positions: Array) -> Array:
        residuals = positions[self.edges[:, 1]] - positions[self.edges[:, 0]] - self.means
        return np.einsum("ti,tij,tj->t", residuals, self.precisions, residuals)

    def landmark_energies(self, labels: Array) -> Array:
        return self.costs[np.arange(len(labels)), labels]

    def energy(self, labels: Array) -> float:
        return float(self.landmark_energies(labels).sum() + self.edge_energies(self.positions(labels)).sum())

    def edge_table(self, edge: int) -> Array:
        """Return the (m, m) energies of one edge, rows for its first landmark: whiten both ends, then one product."""
        first, second = self.candidates[self.edges[edge]].astype(float)
        whiten = np.linalg.cholesky(self.precisions[edge])
        origin = first.mean(0)
        starts, ends = (first - origin) @ whiten, (second - origin - self.means[edge]) @ whiten
        return (starts**2).sum(1)[:, None] + (ends**2).sum(1) - 2 * starts @ ends.T

    def quadratic_form(self, origins: Array) -> tuple[Array, sparse.csr_array, Array]:
        """Write the edges' energy in the offsets u from (n, d) `origins`, as sum u_i' A_i u_i - u' C u - 2 b' u + const.

        Return A (n, d, d), the sparse coupling C (nd, nd) and b (n, d).
        """
        count, ndim = origins.shape
        first, second = self.edges.T
        ends, doubled = np.r_[first, second], np.concatenate([self.precisions] * 2)
        own = np.zeros((count, ndim, ndim))
        np.add.at(own, ends, doubled)
        forces = np.einsum("tij,tj->ti", self.precisions, origins[second] - origins[first] - self.means)
        pull = np.zeros((count, ndim))
        np.add.at(pull, ends, np.concatenate([forces, -forces]))
        order = np.argsort(ends, kind="stable")
        blocks = doubled[order], np.r_[second, first][order], np.r_[0, np.cumsum(np.bincount(ends, minlength=count))]
        return own, sparse.bsr_array(blocks, shape=(count * ndim,) * 2, blocksize=(ndim, ndim)).tocsr(), pull
