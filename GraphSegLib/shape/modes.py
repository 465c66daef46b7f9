"""A global shape model: the principal modes of variation (thesis 2.4.1, 7.4.1)."""

from dataclasses import dataclass

import numpy as np

from ..geometry.image import Array

MAX_DEVIATIONS = 3.0


@dataclass(frozen=True)
class Modes:
    """Orthonormal (k, n, d) `directions` about a mean shape, and the standard `deviations` along them."""

    directions: Array
    deviations: Array

    @classmethod
    def learn(cls, offsets: Array, explained: float = 0.95) -> "Modes":
        """Learn from (s, n, d) offsets from the mean, keeping the modes that make up `explained` of the variance."""
        _, values, vectors = np.linalg.svd(offsets.reshape(len(offsets), -1), full_matrices=False)
        kept = int(np.searchsorted(np.cumsum(values**2), explained * (values**2).sum())) + 1
        return cls(vectors[:kept].reshape(kept, *offsets.shape[1:]), values[:kept] / np.sqrt(max(len(offsets) - 1, 1)))

    def project(self, offsets: Array) -> Array:
        """Return the plausible (n, d) offsets nearest to these."""
        limits = MAX_DEVIATIONS * self.deviations
        return np.tensordot(np.clip(np.tensordot(self.directions, offsets), -limits, limits), self.directions, 1)


def corrections(aligned: Array) -> Array:
    """Return what a global model of all the other shapes leaves unexplained of each one."""
    mean = np.nanmean(aligned, 0)
    filled = np.where(np.isnan(aligned), mean, aligned)
    residuals = []
    for case, shape in enumerate(filled):
        others = np.delete(filled, case, 0)
        centre = others.mean(0)
        residuals.append(aligned[case] - centre - Modes.learn(others - centre).project(shape - centre))
    return np.array(residuals)
