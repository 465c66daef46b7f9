"""One level of the graph fit: search regions, candidates, the solver and outlier repair."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from ..appearance.evidence import Evidence
from ..correspondence.registration import Anchors
from ..geometry.image import Array, lattice
from ..shape.edges import ShapeModel
from ..solvers import dual
from ..solvers.choice import solve_problem
from ..solvers.problem import Problem
from ..solvers.third_order import ThirdOrderProblem
from .model import Level
from .settings import SearchSettings


@dataclass(frozen=True)
class LevelFit:
    """The (n, d) `landmarks`, and each one's share of the appearance and of the shape energy."""

    landmarks: Array
    appearance_energies: Array
    shape_energies: Array
    bounds: tuple[float, float] | None = None
    """From the solver `dual`: the least energy lies between these, the greater being the one found."""

    @property
    def energies(self) -> Array:
        return self.appearance_energies + self.shape_energies


def search_grids(shape: ShapeModel, landmarks: Array, level: Level, settings: SearchSettings) -> Array:
    """Return (n, m, d) positions around the landmarks (Eqs. 4.40-4.42). A wider region gets a wider step."""
    ndim = landmarks.shape[1]
    radii = np.maximum(level.deviations * shape.spread, level.radius)
    widest = settings.max_grid_points[ndim - 2] ** (1 / ndim) / 2
    half = int(np.clip(round(np.quantile(radii, settings.radius_quantile) / level.step), 1, widest))
    steps = lattice(*[np.arange(-half, half + 1)] * ndim)
    steps = steps[np.linalg.norm(steps, axis=1) <= half + 0.5]
    return landmarks[:, None] + steps * (level.step * np.maximum(np.rint(radii / half / level.step), 1))[:, None]


def build_problem(
    evidence: Evidence,
    shape: ShapeModel,
    landmarks: Array,
    number: int,
    level: Level,
    anchors: Anchors,
    settings: SearchSettings,
) -> Problem:
    """Return the problem at level `number`, its costs not yet divided by rho."""
    posed = shape.near(landmarks, fitted=not level.deviations)
    candidates = search_grids(posed, landmarks, level, settings)
    if len(anchors.vertices):
        candidates[anchors.vertices] = anchors.positions[:, None]
    costs: Array = np.zeros(candidates.shape[:2])
    free = np.setdiff1d(np.arange(len(landmarks)), anchors.vertices)
    if len(free):
        costs[free] = evidence.costs(number, landmarks, candidates[free], free)
    if level.outlier is not None and len(free):
        costs = np.minimum(costs, _outlier_cost(costs[free], level.outlier, settings.min_outlier_cost))
    counts = None
    if level.candidates < costs.shape[1] or level.margin is not None:
        # Where the image cannot tell candidates apart, keep the near ones.
        remoteness = np.linalg.norm(candidates - landmarks[:, None], axis=-1) * (1e-3 / level.step)
        best = np.argsort(costs + remoteness, axis=1)[:, : level.candidates]
        candidates, costs = np.take_along_axis(candidates, best[..., None], 1), np.take_along_axis(costs, best, 1)
    if level.margin is not None:
        counts = np.clip(
            (costs < costs[:, :1] + level.margin * level.rho).sum(1), min(settings.min_candidates, costs.shape[1]), None
        )
    common = candidates, costs, posed.edges, posed.edge_means, posed.precisions(level.step), counts, settings.solver
    if posed.triangles is None:
        return Problem(*common)
    terms, targets = posed.third_order_terms(level.step)
    return ThirdOrderProblem(*common, terms=terms, targets=targets)


def _outlier_cost(costs: Array, ranges: float, least_share: float) -> float:
    """Return the cost of the outlier candidate. It may lie anywhere, so it caps every other candidate's."""
    low, usual, high = np.percentile(costs.min(1), [25, 50, 75])
    return float(usual + max(ranges * (high - low), least_share * np.median(costs - costs.min(1, keepdims=True))))


def _sum_at_ends(problem: Problem, values: Array) -> Array:
    return np.bincount(problem.edges.ravel(), np.repeat(values, 2), len(problem.costs))


def settle(problem: Problem, chosen: Array, step: float, anchors: Anchors, settings: SearchSettings) -> Array:
    """Let the shape model move landmarks within their grid cells, and put outliers where their neighbours say."""
    degrees = _sum_at_ends(problem, np.ones(len(problem.edges)))
    outliers = _sum_at_ends(problem, problem.edge_energies(chosen)) > settings.outlier_energy * degrees
    stiffness = np.where(outliers, 1e-3, settings.cell_stiffness) / step**2
    stiffness[anchors.vertices] = 1e6 / step**2
    own, coupling, pull = problem.quadratic_form(chosen)
    own += stiffness[:, None, None] * np.eye(chosen.shape[1])
    diagonal = sparse.bsr_array((own, np.arange(len(own)), np.arange(len(own) + 1)))
    system = diagonal.tocsr() - coupling
    shift = cg(system, pull.ravel(), rtol=1e-3, maxiter=200, M=sparse.diags_array(1 / system.diagonal()))[0]
    return chosen + shift.reshape(chosen.shape)


def solve_level(
    problem: Problem, level: Level, anchors: Anchors, settings: SearchSettings, solver: str | None = None
) -> LevelFit:
    problem = replace(problem, costs=problem.costs / level.rho)
    bounds = None
    if solver == "dual":
        labels, bound = dual.solve_with_bound(problem)
        bounds = bound, problem.energy(labels)
    else:
        labels = solve_problem(problem, solver)
    chosen = problem.positions(labels)
    shape_energies = _sum_at_ends(problem, problem.edge_energies(chosen)) / 2
    return LevelFit(
        settle(problem, chosen, level.step, anchors, settings),
        problem.landmark_energies(labels),
        shape_energies,
        bounds,
    )
