"""Fitting two scans of one patient together (thesis 7.4.3).

Between the scans a structure moves and changes size, but smoothly. Edges between corresponding landmarks say so,
and each scan's border then also draws on the other's image, so that errors of their own do not pass for change.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ...appearance.evidence import NotFoundError
from ...correspondence.registration import Anchors
from ...geometry.filters import Warp, resample, smooth
from ...geometry.image import Array, Grid, Image, lattice, transform
from ...geometry.pose import fit_pose, radius
from ...shape.change import smooth_change
from ...solvers.problem import Problem
from ..search import LevelFit, build_problem, solve_level
from .landmarks import LandmarkFit
from .region import RegionFit


def _side_by_side(first: Problem, second: Problem, candidates: int, change: Array, variance: float) -> Problem:
    """Return one problem over both scans' best `candidates`, with an edge between corresponding landmarks."""
    count, ndim = change.shape
    candidates = min(candidates, first.costs.shape[1], second.costs.shape[1])
    best = [(each, np.argsort(each.costs, axis=1)[:, :candidates]) for each in (first, second)]
    return Problem(
        np.concatenate([np.take_along_axis(each.candidates, order[..., None], 1) for each, order in best]),
        np.concatenate([np.take_along_axis(each.costs, order, 1) for each, order in best]),
        np.vstack([first.edges, second.edges + count, np.arange(count)[:, None] + [0, count]]),
        np.vstack([first.means, second.means, change]),
        np.concatenate([first.precisions, second.precisions, np.tile(np.eye(ndim) / variance, (count, 1, 1))]),
        settings=first.settings,
    )


def search_together(first: LandmarkFit, second: LandmarkFit) -> tuple[list[LevelFit], Array]:
    """Refit the last level on one graph over both scans. Return both fits and the landmarks' smooth displacement."""
    graph, settings, number = first.graph, first.settings, len(first.graph.levels) - 1
    level, shape = replace(graph.levels[number], candidates=10**6), replace(graph.shape, triangles=None)
    ours, theirs = (
        build_problem(fit.evidence, shape, fit.found.landmarks, number, level, fit.anchors, settings.search)
        for fit in (first, second)
    )
    change = smooth_change(first.found.landmarks, second.found.landmarks, shape.edges, settings.pairs.smoothness)
    variance = (graph.change or settings.pairs.default_change * radius(shape.mean)) ** 2 + level.step**2 / 6
    problem = _side_by_side(ours, theirs, graph.levels[number].candidates, change, variance)
    joint = solve_level(problem, level, Anchors(), settings.search, "mfa")
    halves = slice(len(change)), slice(len(change), None)
    return [LevelFit(joint.landmarks[h], joint.appearance_energies[h], joint.shape_energies[h]) for h in halves], change


def warped(landmarks: Array, displacement: Array, smoothness: float, field: Image, grid: Grid) -> Array:
    """Return `field` on `grid`, where the point at each of `landmarks` lies `displacement` further on in the field."""
    pose = fit_pose(landmarks, landmarks + displacement, "affine")
    reach = smoothness * radius(landmarks) / 2
    knots = grid.respaced(reach / 2, reach)
    cells, size = knots.nearest(landmarks), int(np.prod(knots.shape))
    rest = np.c_[landmarks + displacement - transform(pose, landmarks), np.ones(len(landmarks))]
    *sums, weight = (smooth(np.bincount(cells, column, size).reshape(knots.shape), 1.5) for column in rest.T)
    places = knots.to_world(lattice(*map(np.arange, knots.shape))).reshape(*knots.shape, -1)
    offsets = transform(pose, places) - places + np.stack(sums, -1) / (weight[..., None] + 1e-3 * weight.max())
    return resample(field, grid, Warp(offsets, knots))


def join_regions(first: RegionFit, second: RegionFit) -> None:
    """Refit one region in two scans together; each border then draws on the other scan's evidence too.

    That would discount a local change, such as a resection. Where it does, the separate fits stand.
    """
    found, change = search_together(first, second)
    start, settings = first.found.landmarks, first.settings.pairs
    fused = (
        first.evidence.fused_with(second.evidence, partial(warped, start, change, settings.smoothness)),
        second.evidence.fused_with(first.evidence, partial(warped, start + change, -change, settings.smoothness)),
    )
    try:
        borders = first.narrow_band(found[0], fused[0]), second.narrow_band(found[1], fused[1])
    except NotFoundError:
        return
    if abs(borders[1].size / borders[0].size - second.border().size / first.border().size) <= settings.max_discount:
        first.adopt(found[0], fused[0], borders[0])
        second.adopt(found[1], fused[1], borders[1])
