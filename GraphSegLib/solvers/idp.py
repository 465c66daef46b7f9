"""Iterative DP (thesis 4.2.3): random paths vote for candidates, and the least voted go, until one is left."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..errors import GraphSegError
from ..geometry.graph import tree_weights
from ..geometry.image import Array
from ..progress import threaded
from .mfa import MeanField
from .problem import Problem
from .third_order import ThirdOrderProblem

REDUCTION = 0.05
# On a large graph the paths are kept short, and start only from edges that few paths cover yet.
MAX_STEPS = 20_000
MIN_LENGTH = 10


def random_paths(edges: Array, count: int, rng: np.random.Generator) -> list[tuple[list[int], list[int]]]:
    """Return paths that cover every edge, each as its landmarks and its edges, grown at both ends until it is stuck."""
    around: list[list[tuple[int, int]]] = [[] for _ in range(count)]
    for edge, (a, b) in enumerate(edges.tolist()):
        around[a].append((b, edge))
        around[b].append((a, edge))
    longest = max(MAX_STEPS // max(len(edges), 1), MIN_LENGTH)
    paths, covered = [], np.zeros(len(edges), int)
    for start in rng.permutation(len(edges)).tolist():
        if longest < count and covered[start] > 1:
            continue
        landmarks, steps = edges[start].tolist(), [start]
        for _ in range(2):
            while len(steps) < longest and (
                onward := [each for each in around[landmarks[-1]] if each[0] not in landmarks]
            ):
                landmark, edge = onward[rng.integers(len(onward))]
                landmarks.append(landmark)
                steps.append(edge)
            landmarks, steps = landmarks[::-1], steps[::-1]
        covered[steps] += 1
        paths.append((landmarks, steps))
    return paths


def _best_labels(problem: Problem, paths: tuple[Array, Array]) -> Array:
    """Run Algorithm 4.4.1 on p paths of one length at once; return their (p, length) labels."""
    (landmarks, steps), (left, right) = paths, problem.factors
    total, choices = problem.costs[landmarks[:, 0]].astype(np.float32), []
    for place, edge in enumerate(steps.T):
        forward = (problem.edges[edge, 0] == landmarks[:, place])[:, None, None]
        here, there = (
            np.where(forward, a[edge], b[edge]).astype(np.float32) for a, b in ((left, right), (right, left))
        )
        options = there @ here.swapaxes(1, 2)
        options += total[:, None]
        choices.append(options.argmin(2))
        total = np.take_along_axis(options, choices[-1][..., None], 2)[..., 0] + problem.costs[landmarks[:, place + 1]]
    labels = [total.argmin(1)]
    for choice in reversed(choices):
        labels.append(choice[np.arange(len(choice)), labels[-1]])
    return np.transpose(labels[::-1])


def solve(problem: Problem) -> Array:
    """Return labels that are exact on open contours, and good on other graphs."""
    if isinstance(problem, ThirdOrderProblem):
        raise GraphSegError("The solver idp follows paths, which cannot see triangles' energies. Use dp, dual or mfa.")
    count, remaining = problem.costs.shape
    field = MeanField(problem)
    by_length: dict[int, list[tuple[list[int], list[int]]]] = {}
    for path in random_paths(problem.edges, count, np.random.default_rng(0)):
        by_length.setdefault(len(path[1]), []).append(path)
    groups = [tuple(map(np.array, zip(*paths, strict=True))) for paths in by_length.values()]
    # A path stands for the whole graph, so its edges have the full weight of a contour's.
    problem = replace(
        problem, precisions=problem.precisions / tree_weights(problem.edges, count)[:, None, None], counts=None
    )
    kept: Array = np.tile(np.arange(remaining), (count, 1))
    history: Array = np.zeros(kept.shape)
    while remaining > 1:
        size = max(400_000 // remaining**2, 1)
        batches = [
            (landmarks[k : k + size], steps[k : k + size])
            for landmarks, steps in groups
            for k in range(0, len(steps), size)
        ]
        history *= 0.5
        for (landmarks, _), labels in zip(batches, threaded(partial(_best_labels, problem), batches), strict=True):
            np.add.at(history, (landmarks, labels), 1)
        remaining = min(int(np.ceil(remaining * (1 - REDUCTION))), remaining - 1)
        best = np.lexsort((problem.costs, -history))[:, :remaining]
        kept, history, costs = (np.take_along_axis(values, best, 1) for values in (kept, history, problem.costs))
        problem = replace(problem, candidates=np.take_along_axis(problem.candidates, best[..., None], 1), costs=costs)
    # The last votes are cast by paths that each ignore some edges.
    return field.descend(kept[:, 0])
