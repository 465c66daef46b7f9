"""The graph between regions. It chooses, among the pieces that a locator finds, those that form a plausible body."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from scipy.special import expit

from ..geometry import masks
from ..geometry.image import Array, Image
from ..method.settings import MIN_CASES
from ..solvers.choice import solve_problem
from ..solvers.problem import Problem, SolverSettings

# An edge is at least this uncertain, as a share of its length, and of the diameters of its two regions.
LENGTH_FLOOR, DIAMETER_FLOOR = 0.1, 0.08


@dataclass(frozen=True)
class ChoiceSettings:
    """Costs are negative logs of likelihoods."""

    solver: SolverSettings = field(default_factory=SolverSettings)
    candidates: int = 4
    size_deviation: float = 0.9
    """How far the log of a true piece's size falls short of the usual one."""
    doubt_cost: float = 6.0
    """The cost of a piece whose mean probability is 0, against one whose is 1."""
    absent_cost: float = 14.0


@dataclass(frozen=True)
class Anatomy:
    """Gaussians on the (t, 2) `edges` between the centres of the locator's outputs `heads`, of these usual `sizes`."""

    heads: Array
    sizes: Array
    edges: Array
    means: Array
    precisions: Array
    settings: ChoiceSettings

    def _candidates(self, odds: Image, size: float) -> tuple[Array, Array, Array, Array]:
        """Return the image of a field's pieces; and the best ones' numbers there, centres and costs."""
        pieces, counts = masks.pieces(odds.array > 0)
        numbers = np.argsort(-counts)[: min(self.settings.candidates, len(counts) - 1)]
        indices = np.argwhere(odds.array > 0)
        owners, chances = pieces[tuple(indices.T)], expit(odds.array[tuple(indices.T)])
        centres = np.reshape([odds.grid.to_world(indices[owners == k].mean(0)) for k in numbers], (-1, odds.ndim))
        sums = np.bincount(owners, chances, len(counts))[numbers]
        shortfall = np.minimum(np.log(sums * odds.grid.voxel_size / size), 0) / self.settings.size_deviation
        return pieces, numbers, centres, shortfall**2 / 2 + self.settings.doubt_cost * (1 - sums / counts[numbers])

    def _expected(self, best: Array) -> Array:
        """Return where the others' (n, d) centres, NaN if they have none, put each region."""
        guesses = np.full((len(best), *best.shape), np.nan)
        first, second = self.edges.T
        guesses[second, first], guesses[first, second] = best[first] + self.means, best[second] - self.means
        known = [own[np.isfinite(own).all(1)] for own in guesses]
        return np.array([np.median(own if len(own) else np.nan_to_num(best), axis=0) for own in known])

    def choose(self, fields: Sequence[Image]) -> dict[int, Image]:
        """Return the log-odds of each of `heads` with only its chosen piece, or with none if it is absent."""
        settings, own = self.settings, [fields[head] for head in self.heads]
        found = list(map(self._candidates, own, self.sizes))
        best = np.array(
            [centres[costs.argmin()] if len(costs) else [np.nan] * own[0].ndim for *_, centres, costs in found]
        )
        # The candidate "absent" lies where the other regions expect it, so that its edges cost little.
        candidates = np.repeat(self._expected(best)[:, None], settings.candidates + 1, 1)
        costs = np.full(candidates.shape[:2], settings.absent_cost)
        for node, (*_, centres, own_costs) in enumerate(found):
            candidates[node, : len(centres)], costs[node, : len(centres)] = centres, own_costs
        chosen = solve_problem(
            Problem(candidates, costs, self.edges, self.means, self.precisions, None, settings.solver)
        )
        allowed = {}
        for head, odds, (pieces, numbers, *_), choice in zip(self.heads.tolist(), own, found, chosen, strict=True):
            others = (pieces > 0) & (pieces != (numbers[choice] if choice < len(numbers) else 0))
            allowed[head] = odds.with_array(np.where(others, odds.array.min(), odds.array))
        return allowed


def learn_anatomy(heads: Sequence[int], centres: Array, sizes: Array) -> Anatomy | None:
    """Learn from the regions' (s, n, d) `centres`, NaN where a case lacks one. None if no two go together."""
    edges, means, precisions, ndim = [], [], [], centres.shape[2]
    for first, second in combinations(range(len(heads)), 2):
        vectors = centres[:, second] - centres[:, first]
        if len(vectors := vectors[np.isfinite(vectors).all(1)]) >= MIN_CASES:
            diameters = sum(masks.diameter(size, ndim) for size in sizes[[first, second]])
            floor = np.hypot(LENGTH_FLOOR * np.linalg.norm(vectors.mean(0)), DIAMETER_FLOOR * diameters)
            edges.append((first, second))
            means.append(vectors.mean(0))
            precisions.append(np.linalg.inv(np.cov(vectors.T) + floor**2 * np.eye(ndim)))
    if not edges:
        return None
    # A region's edges all tell of the same displacement, so together they count as one.
    weight = len(heads) / (2 * len(edges)) / 2
    return Anatomy(
        np.array(heads), sizes, np.array(edges), np.array(means), weight * np.array(precisions), ChoiceSettings()
    )
