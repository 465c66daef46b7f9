"""The labelling problem that every solver takes (thesis Eq. 4.11)."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from ..geometry.image import Array


@dataclass(frozen=True)
class SolverSettings:
    """Exact DP is the default up to `exact_operations`; the rest is the schedule of mean-field annealing."""

    exact_operations: float = 2e7
    sweeps: int = 30
    slow_cooling_size: int = 100_000
    """Problems with a fraction of this many candidates cool more slowly, by up to `max_slowing` times."""
    max_slowing: int = 5
    cooling: float = 300.0
    damping: float = 0.3
    """Updating all landmarks at once oscillates unless each keeps this share of its old belief."""
    descents: int = 10


@dataclass(frozen=True)
class Problem:
    """Choose one of m `candidates` (n, m, d) for each landmark, at `costs` (n, m).

    Edge (i, j) of `edges` (t, 2) adds r' P r, where r = x_j - x_i - mean, with `means` (t, d) and
    `precisions` (t, d, d). With `counts` (n,), a solver need look only at each landmark's first so many.
    """

    candidates: Array
    costs: Array
    edges: Array
    means: Array
    precisions: Array
    counts: Array | None = None
    settings: SolverSettings = field(default_factory=SolverSettings)

    def positions(self, labels: Array) -> Array:
        return self.candidates[np.arange(len(labels)), labels]

    def edge_energies(self, positions: Array) -> Array:
        residuals = positions[self.edges[:, 1]] - positions[self.edges[:, 0]] - self.means
        return np.einsum("ti,tij,tj->t", residuals, self.precisions, residuals)

    def landmark_energies(self, labels: Array) -> Array:
        return self.costs[np.arange(len(labels)), labels]

    def energy(self, labels: Array) -> float:
        return float(self.landmark_energies(labels).sum() + self.edge_energies(self.positions(labels)).sum())

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        """Two (t, m, k) arrays whose products are the edges' tables: whiten both ends, and expand the square."""
        first, second = self.candidates[self.edges.T].astype(float)
        whiten, origins = np.linalg.cholesky(self.precisions), first[:, :1]
        starts, ends = (first - origins) @ whiten, (second - origins - self.means[:, None]) @ whiten
        lengths = [np.einsum("tmi,tmi->tm", side, side)[..., None] for side in (starts, ends)]
        ones = np.ones_like(lengths[0])
        return np.concatenate([-2 * starts, lengths[0], ones], -1), np.concatenate([ends, ones, lengths[1]], -1)

    def landmark_table(self, landmark: int) -> Array:
        """Return what each candidate adds to the energy apart from the edges' tables."""
        return self.costs[landmark, : self._count(landmark)].astype(float)

    def edge_table(self, edge: int) -> Array:
        """Return one edge's energies, a row for each candidate of its first landmark."""
        left, right = (side[edge, : self._count(end)] for side, end in zip(self.factors, self.edges[edge], strict=True))
        return left @ right.T

    def _count(self, landmark: int) -> int | None:
        return None if self.counts is None else int(self.counts[landmark])

    def quadratic_form(self, origins: Array) -> tuple[Array, sparse.csr_array, Array]:
        """Write the shape energy of offsets u from (n, d) `origins` as sum u_i' A_i u_i - u' C u - 2 b' u + const.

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
