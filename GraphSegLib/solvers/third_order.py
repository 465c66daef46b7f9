"""A problem whose shape energy has terms on triangles (thesis 3.5.2, Appendix A).

Gaussian terms of any order are quadratic, and a quadratic splits exactly into tables on pairs. So the
solvers need no third-order tables, and DP stays exact.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from ..geometry.image import Array
from .problem import Problem


@dataclass(frozen=True)
class ThirdOrderProblem(Problem):
    """The shape energy is |`terms` x - `targets`|^2 of the flattened positions; its terms couple only joined landmarks.

    The edges' own Gaussians then serve only to tell outliers.
    """

    terms: sparse.csr_array = field(kw_only=True)
    targets: Array = field(kw_only=True)

    def _shape_energy(self, positions: Array) -> float:
        return float(((self.terms @ positions.ravel() - self.targets) ** 2).sum())

    def energy(self, labels: Array) -> float:
        return float(self.landmark_energies(labels).sum()) + self._shape_energy(self.positions(labels))

    def _blocks(self, rows: Array, columns: Array) -> Array:
        ndim = self.candidates.shape[2]
        across = np.arange(ndim)
        first, second = np.broadcast_arrays(
            (ndim * rows)[:, None, None] + across[:, None], (ndim * columns)[:, None, None] + across
        )
        return np.asarray(self._normal[first.ravel(), second.ravel()]).reshape(first.shape)

    @cached_property
    def _normal(self) -> sparse.csr_array:
        return sparse.csr_array(self.terms.T @ self.terms)

    def quadratic_form(self, origins: Array) -> tuple[Array, sparse.csr_array, Array]:
        landmarks = np.arange(len(origins))
        own = self._blocks(landmarks, landmarks)
        diagonal = sparse.bsr_array((own, landmarks, np.arange(len(own) + 1))).tocsr()
        pull = self.terms.T @ (self.targets - self.terms @ origins.ravel())
        return own, diagonal - self._normal, pull.reshape(origins.shape)

    @cached_property
    def _offsets(self) -> Array:
        return self.candidates - self.candidates[:, :1]

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        first, second = self.edges.T
        return 2 * self._offsets[first] @ self._blocks(first, second), self._offsets[second]

    @cached_property
    def _tables(self) -> Array:
        origins = self.candidates[:, 0]
        own, _, pull = self.quadratic_form(origins)
        shape = ((self._offsets @ own - 2 * pull[:, None]) * self._offsets).sum(-1)
        return self.costs + shape + self._shape_energy(origins) / len(origins)

    def landmark_table(self, landmark: int) -> Array:
        return self._tables[landmark, : self._count(landmark)]
