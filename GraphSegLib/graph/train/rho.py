"""Choosing rho, the weight between appearance and shape, on cases left out of the model (thesis 4.3.2)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ...appearance.evidence import Evidence
from ...correspondence.registration import Anchors
from ...geometry.image import Array
from ...progress import Progress, silent, threaded
from ...shape.edges import ShapeModel
from ..model import Level
from ..search import LevelFit, build_problem, solve_level
from ..settings import SearchSettings


@dataclass(frozen=True)
class LeftOut:
    """A case's `truth`, and the models learned without it: `evidence` gives the appearance of one level."""

    truth: Array
    shape: ShapeModel
    evidence: Callable[[int], Evidence]


def _error(found: Array, truth: Array, sliding: bool) -> float:
    """The mean distance to the corresponding landmark (Eq. 5.2), or to the closest one if they may slide."""
    if sliding:
        return float(KDTree(truth).query(found)[0].mean() + KDTree(found).query(truth)[0].mean()) / 2
    return float(np.nanmean(np.linalg.norm(found - truth, axis=1)))


def _balanced(rhos: Array, fits: Sequence[Sequence[LevelFit]], shape_energy: float, appearance_energy: float) -> float:
    """Return the rho at which both energies stand in the same ratio to their expectations (Eq. 4.47)."""
    shapes = np.array([[fit.shape_energies.sum() for fit in case] for case in fits]).mean(0)
    looks = np.array([[fit.appearance_energies.sum() for fit in case] for case in fits]).mean(0) * rhos
    imbalance = np.log((looks / appearance_energy) / np.maximum(shapes / shape_energy, 1e-9))
    return float(np.exp(np.interp(0, np.maximum.accumulate(imbalance), np.log(rhos))))


def choose_rho(
    cases: Sequence[LeftOut],
    levels: Sequence[Level],
    method: str,
    expected: Sequence[tuple[float, float]],
    sliding: bool,
    progress: Progress = silent,
) -> tuple[Level, ...]:
    """Return the levels with their rho chosen, each among powers of two around its present value.

    `expected` holds each level's mean shape and appearance energy over the training shapes (Eqs. 4.43, 4.44).
    """
    starts = [case.shape.mean + np.nanmean(case.truth - case.shape.mean, 0) for case in cases]
    chosen, search = [], SearchSettings()
    for number, level in enumerate(levels):
        rhos = level.rho * 2.0 ** np.arange(-3, 4)

        def trial(case: int, number: int = number, level: Level = level, rhos: Array = rhos) -> list[LevelFit]:
            problem = build_problem(
                cases[case].evidence(number), cases[case].shape, starts[case], 0, level, Anchors(), search
            )
            return [solve_level(problem, replace(level, rho=rho), Anchors(), search) for rho in rhos]

        progress(number / len(levels), "choosing rho")
        fits = list(threaded(trial, range(len(cases))))
        if method == "balance":
            rho = _balanced(rhos, fits, *expected[number])
        else:
            pairs = zip(fits, cases, strict=True)
            errors = [[_error(fit.landmarks, case.truth, sliding) for fit in row] for row, case in pairs]
            rho = float(rhos[np.mean(errors, axis=0).argmin()])
        nearest = int(np.abs(np.log(rhos / rho)).argmin())
        starts[:] = [row[nearest].landmarks for row in fits]
        chosen.append(replace(level, rho=rho))
    return tuple(chosen)
