"""DP for closed contours in O(nm^2): solve the open contour, then close its best paths (thesis 4.2.1)."""

from itertools import pairwise

import numpy as np

from ..errors import GraphSegError
from ..geometry.graph import paths
from ..geometry.image import Array
from .problem import Problem


def applies(problem: Problem) -> bool:
    return bool(np.bincount(problem.edges.ravel()).max(initial=0) <= 2)


def solve(problem: Problem) -> Array:
    """Return labels that are exact on open contours, and usually on closed ones."""
    if not applies(problem):
        raise GraphSegError(
            "The solver dpcc takes contours only, but a landmark here has over two edges. Use dp or mfa."
        )
    count = len(problem.costs)
    numbers = {(a, b): edge for edge, (a, b) in enumerate(problem.edges.tolist())}

    def table(a: int, b: int) -> Array:
        return problem.edge_table(numbers[a, b]) if (a, b) in numbers else problem.edge_table(numbers[b, a]).T

    labels = np.zeros(count, int)
    for order, closed in paths(problem.edges, count):
        total, choices = problem.landmark_table(order[0]), []
        origins = np.arange(len(total))
        for previous, vertex in pairwise(order):
            options = total[:, None] + table(previous, vertex)
            choices.append(options.argmin(0))
            total, origins = options.min(0) + problem.landmark_table(vertex), origins[choices[-1]]
        if closed:
            total = total + table(order[-1], order[0])[np.arange(len(total)), origins]
        labels[order[-1]] = label = total.argmin()
        for vertex, choice in zip(order[-2::-1], reversed(choices), strict=True):
            labels[vertex] = label = choice[label]
    return labels
