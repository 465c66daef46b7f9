"""The graph between structures. Among their candidates it chooses those that form a plausible body."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from ..geometry import masks
from ..geometry.image import Array, Image
from ..method.settings import MIN_CASES
from ..progress import threaded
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
    rejected_logit: float = -0.5
    """The log-odds of pieces that are not chosen. The next pass may confirm those that hang on the chosen one."""


@dataclass(frozen=True)
class Candidates:
    """Where one structure may be: (m, d) `positions`, at (m,) `costs`."""

    positions: Array
    costs: Array


@dataclass(frozen=True)
class Choice:
    """The log-odds of the locator's outputs, without the pieces that were rejected.

    `points` has the number of each named point's chosen candidate. `plausibility` is 1 if every structure was
    found in its place, and 0 if none was.
    """

    fields: list[Image]
    points: Array
    plausibility: float


@dataclass(frozen=True)
class Anatomy:
    """Gaussians on the (t, 2) `edges` between nodes.

    The nodes are the centres of the locator's outputs, which have so many `pieces` and these usual `sizes`; and
    then the landmarks `points` of the model's named points.
    """

    pieces: Array
    sizes: Array
    points: Array
    edges: Array
    means: Array
    precisions: Array
    settings: ChoiceSettings

    def _pieces(self, odds: Image, count: int, size: float) -> tuple[Array, Array, Candidates]:
        """Return the flat indices of a field's voxels inside, the candidate that each belongs to, and those."""
        if odds.array.max() <= 0:
            return np.zeros(0, int), np.zeros(0, int), Candidates(np.zeros((0, odds.ndim)), np.zeros(0))
        part = odds.crop(box := masks.bounding_box(odds.array > 0))
        inside = part.array > 0
        pieces, counts = masks.pieces(inside)
        # The largest pieces of a structure that has several are one candidate together.
        ranks = np.maximum(np.argsort(np.argsort(-counts)) - count + 1, 0)
        owners, indices = ranks[pieces[inside]], np.argwhere(inside)
        voxels, sums, *totals = (
            np.bincount(owners, each)[: self.settings.candidates]
            for each in (None, expit(part.array[inside]), *indices.T)
        )
        shortfall = np.minimum(np.log(sums * odds.grid.voxel_size / size), 0) / self.settings.size_deviation
        costs = shortfall**2 / 2 + self.settings.doubt_cost * (1 - sums / voxels)
        flat = np.ravel_multi_index(tuple((indices + [side.start for side in box]).T), odds.array.shape)
        return flat, owners, Candidates(part.grid.to_world(np.transpose(totals) / voxels[:, None]), costs)

    def _expected(self, best: Array) -> Array:
        """Return where the others' (n, d) positions, NaN if they have none, put each node."""
        guesses = np.full((len(best), *best.shape), np.nan)
        first, second = self.edges.T
        guesses[second, first], guesses[first, second] = best[first] + self.means, best[second] - self.means
        known = [own[np.isfinite(own).all(1)] for own in guesses]
        return np.array([np.median(own if len(own) else np.nan_to_num(best), axis=0) for own in known])

    def choose(self, fields: Sequence[Image], points: Sequence[Candidates] = ()) -> Choice:
        """Choose from the pieces of the locator's `fields`, and from the candidates of the nodes' `points`."""
        settings = self.settings
        found = list(threaded(lambda k: self._pieces(fields[k], self.pieces[k], self.sizes[k]), range(len(fields))))
        nodes = [*(each[2] for each in found), *points]
        best = [each.positions[each.costs.argmin()] if len(each.costs) else [np.nan] * fields[0].ndim for each in nodes]
        # The candidate "absent" lies where the other nodes expect it, so that its edges cost little.
        candidates = np.repeat(self._expected(np.array(best))[:, None], settings.candidates + 1, 1)
        costs = np.full(candidates.shape[:2], settings.absent_cost)
        for node, each in enumerate(nodes):
            candidates[node, : len(each.costs)], costs[node, : len(each.costs)] = each.positions, each.costs
        problem = Problem(candidates, costs, self.edges, self.means, self.precisions, None, settings.solver)
        chosen, allowed = solve_problem(problem), [each.with_array(each.array.copy()) for each in fields]
        for odds, (voxels, owners, _), choice in zip(allowed, found, chosen, strict=False):
            odds.array.flat[voxels[owners != choice]] = settings.rejected_logit
        plausibility = 1 - problem.energy(chosen) / (settings.absent_cost * len(nodes))
        return Choice(allowed, chosen[len(fields) :], max(plausibility, 0))


def learn_anatomy(
    pieces: Sequence[int], sizes: Array, points: Sequence[int], positions: Array, pairs: Sequence[tuple[int, int]]
) -> Anatomy | None:
    """Learn the `pairs` of nodes that enough cases have, from (s, n, d) `positions`, NaN where a case lacks one."""
    edges, means, precisions, ndim = [], [], [], positions.shape[2]
    diameters = [masks.diameter(size, ndim) for size in sizes] + [0.0] * len(points)
    for first, second in pairs:
        vectors = positions[:, second] - positions[:, first]
        if len(vectors := vectors[np.isfinite(vectors).all(1)]) >= MIN_CASES:
            floor = np.hypot(
                LENGTH_FLOOR * np.linalg.norm(vectors.mean(0)), DIAMETER_FLOOR * (diameters[first] + diameters[second])
            )
            edges.append((first, second))
            means.append(vectors.mean(0))
            precisions.append(np.linalg.inv(np.cov(vectors.T) + (floor**2 + 1e-6) * np.eye(ndim)))
    if not edges:
        return None
    # A node's edges all tell of the same displacement, so together they count as one.
    weights = 0.5 / np.bincount(np.ravel(edges))[np.array(edges)].min(1)
    nodes = np.array(pieces), sizes, np.array(points, int)
    return Anatomy(*nodes, np.array(edges), np.array(means), weights[:, None, None] * precisions, ChoiceSettings())
