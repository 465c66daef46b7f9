"""Fitting two scans of one patient together (thesis 7.4.3).

Between the scans a structure moves and changes size, but smoothly. Edges between corresponding landmarks say so,
and each scan's border then also draws on the other's image, so that errors of their own do not pass for change.
"""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..appearance.evidence import RegionEvidence
from ..correspondence.registration import Anchors
from ..geometry.filters import Warp, resample, smooth
from ..geometry.graph import adjacency
from ..geometry.image import Array, Grid, Image, lattice, transform
from ..geometry.pose import fit_pose, radius
from ..solvers import Problem
from .fit import Fitter
from .search import Outcome, build_problem, solve_level

SMOOTHNESS = 0.3
"""Over what share of the shape's radius a change is smooth."""
DEFAULT_CHANGE = 0.01
"""Without training pairs, how far a landmark departs from that smooth change, as a share of the radius."""


def smooth_change(first: Array, second: Array, edges: Array) -> Array:
    """Return the (n, d) displacement between two shapes, less what is local to one of them."""
    moved = transform(fit_pose(first, second, "affine" if len(first) > 12 else "similarity"), first)
    joined = adjacency(edges, len(first))
    step = np.linalg.norm(first[edges[:, 0]] - first[edges[:, 1]], axis=1).mean() if len(edges) else 1.0
    stiffness = (
        (SMOOTHNESS * radius(first) / step) ** 2 * (sparse.diags_array(joined.sum(1)) - joined) / (first.shape[1] - 1)
    )
    rest, weights, bend = np.nan_to_num(second - moved), np.ones(len(first)), np.zeros_like(first)
    for _ in range(3):
        bend = splu(sparse.csc_array(sparse.diags_array(weights) + stiffness)).solve(weights[:, None] * rest)
        misses = np.linalg.norm(rest - bend, axis=1)
        weights = 1 / (1 + (misses / (2 * np.median(misses) + 1e-9)) ** 2)
    return moved + bend - first


def learn_change(pairs: Array, edges: Array) -> float | None:
    """Return how far landmarks depart from the smooth change in (p, 2, n, d) pairs of shapes, if any."""
    whole = [pair for pair in pairs if np.isfinite(pair).all()]
    residuals = [second - first - smooth_change(first, second, edges) for first, second in whole]
    return float(np.sqrt(np.mean(np.square(residuals)))) if whole else None


def search_together(fitters: tuple[Fitter, Fitter], outcomes: tuple[Outcome, Outcome]) -> tuple[list[Outcome], Array]:
    """Refit the last level on one graph over both scans. Return the outcomes and the landmarks' smooth displacement."""
    part = fitters[0].part
    number, count = len(part.levels) - 1, len(part.shape.mean)
    level, shape = replace(part.levels[number], candidates=10**6), replace(part.shape, triangles=None)
    first, second = (
        build_problem(f.evidence, shape, o.landmarks, number, level, f.anchors)
        for f, o in zip(fitters, outcomes, strict=True)
    )
    change = smooth_change(outcomes[0].landmarks, outcomes[1].landmarks, shape.edges)
    variance = (part.change or DEFAULT_CHANGE * radius(shape.mean)) ** 2 + level.step**2 / 6
    both, size = np.arange(count), min(first.costs.shape[1], second.costs.shape[1])
    orders = [
        np.argsort(each.costs, axis=1)[:, : min(size, part.levels[number].candidates)] for each in (first, second)
    ]
    problem = Problem(
        np.concatenate(
            [
                np.take_along_axis(p.candidates, order[..., None], 1)
                for p, order in zip((first, second), orders, strict=True)
            ]
        ),
        np.concatenate(
            [np.take_along_axis(p.costs, order, 1) for p, order in zip((first, second), orders, strict=True)]
        ),
        np.vstack([first.edges, second.edges + count, np.c_[both, both + count]]),
        np.vstack([first.means, second.means, change]),
        np.concatenate(
            [first.precisions, second.precisions, np.tile(np.eye(change.shape[1]) / variance, (count, 1, 1))]
        ),
    )
    joint = solve_level(problem, level, Anchors(), "mfa")
    halves = [
        Outcome(joint.landmarks[h], joint.appearance_energies[h], joint.shape_energies[h]) for h in (both, both + count)
    ]
    return halves, change


def carried(field: Image, landmarks: Array, displacement: Array, grid: Grid) -> Array:
    """Return `field` on `grid`, where the point at each of `landmarks` lies `displacement` further on in the field."""
    pose = fit_pose(landmarks, landmarks + displacement, "affine")
    reach = SMOOTHNESS * radius(landmarks) / 2
    knots = grid.respaced(reach / 2, reach)
    cells, size = knots.nearest(landmarks), int(np.prod(knots.shape))
    rest = np.c_[landmarks + displacement - transform(pose, landmarks), np.ones(len(landmarks))]
    *sums, weight = (smooth(np.bincount(cells, column, size).reshape(knots.shape), 1.5) for column in rest.T)
    places = knots.to_world(lattice(*map(np.arange, knots.shape))).reshape(*knots.shape, -1)
    offsets = transform(pose, places) - places + np.stack(sums, -1) / (weight[..., None] + 1e-3 * weight.max())
    return resample(field, grid, Warp(offsets, knots))


def share_evidence(fitters: tuple[Fitter, Fitter], landmarks: Array, change: Array) -> None:
    """Let each region's evidence count the other scan's as a second opinion."""
    first, second = (cast(RegionEvidence, fitter.evidence) for fitter in fitters)
    fitters[0].evidence = first.seconded(second, lambda field, grid: carried(field, landmarks, change, grid))
    fitters[1].evidence = second.seconded(first, lambda field, grid: carried(field, landmarks + change, -change, grid))
