"""Mean-field annealing (thesis 4.2.2) in O(nm) a sweep.

Edge energies are quadratic, so their expectation under a neighbour's belief depends on its mean position alone.
"""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from ..geometry.image import Array
from .problem import Problem


class MeanField:
    """The beliefs of Eq. 4.39, held as each landmark's mean position."""

    def __init__(self, problem: Problem) -> None:
        self._settings, origins = problem.settings, problem.candidates.mean(1)
        offsets = problem.candidates - origins[:, None]
        own, self._coupling, self._pull = problem.quadratic_form(origins)
        # NumPy is quickest with the longer axis last in memory, and a surface has more landmarks than candidates.
        order: Literal["C", "F"] = "F" if len(offsets) > offsets.shape[1] else "C"
        self._offsets = [np.asarray(each, np.float32, order) for each in np.moveaxis(offsets, -1, 0)]
        self._fixed = np.asarray(problem.costs + np.einsum("nmi,nmi->nm", offsets @ own, offsets), np.float32, order)
        self._means, self._edges = np.zeros_like(origins), problem.edges

    def energies(self) -> Array:
        """Return each candidate's expected energy given the neighbours' beliefs, less each landmark's least."""
        force = self._pull + (self._coupling @ self._means.ravel()).reshape(self._means.shape)
        energies = self._fixed.copy("K")
        for component, offsets in zip((2 * force.T).astype(np.float32, "C"), self._offsets, strict=True):
            energies -= component[:, None] * offsets
        energies -= energies.min(1, keepdims=True)
        return energies

    def sweep(self, temperature: float) -> Array:
        """Update every landmark once; return the (n, m) beliefs before damping."""
        beliefs = self.energies()
        beliefs *= np.float32(-1 / temperature)
        np.exp(np.maximum(beliefs, -40, out=beliefs), out=beliefs)
        beliefs /= beliefs.sum(1, keepdims=True)
        means = np.array([np.einsum("nm,nm->n", offsets, beliefs) for offsets in self._offsets]).T
        self._means += (1 - self._settings.damping) * (means - self._means)
        return beliefs

    def anneal(self, temperatures: Iterable[float]) -> Array:
        for temperature in temperatures:
            self.sweep(temperature)
        return self.descend(self.energies().argmin(1))

    def descend(self, labels: Array) -> Array:
        """Move landmarks to their best candidate given their neighbours, never two neighbours at once."""
        landmarks, (first, second) = np.arange(len(labels)), self._edges.T
        for _ in range(self._settings.descents):
            self._means = np.stack([offsets[landmarks, labels] for offsets in self._offsets], 1, dtype=float)
            energies = self.energies()
            gains = energies[landmarks, labels]
            moving = gains > 1e-4
            moving[np.where(gains[first] < gains[second], first, second)] = False
            if not moving.any():
                break
            labels = np.where(moving, energies.argmin(1), labels)
        return labels


def solve(problem: Problem) -> Array:
    """Return good, not surely the best, labels on any graph."""
    field, settings = MeanField(problem), problem.settings
    hottest = max(float(np.median(field.energies()[:: len(problem.costs) // 200 + 1])) / 2, 1e-3)
    sweeps = settings.sweeps * int(np.clip(settings.slow_cooling_size // problem.costs.size, 1, settings.max_slowing))
    return field.anneal(np.geomspace(hottest, hottest / settings.cooling, sweeps))
