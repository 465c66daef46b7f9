"""Exact dynamic programming on any graph, by variable elimination (thesis 4.2.1)."""

import heapq
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..errors import GraphSegError
from ..geometry.image import Array
from .problem import Problem

MAX_OPERATIONS = 1e10
MAX_STORED = 1e8
"""The most table entries that the steps may keep for the way back."""


@dataclass(frozen=True)
class Plan:
    """Each step removes a landmark, and leaves a table over the neighbours that it still had."""

    steps: list[tuple[int, tuple[int, ...]]]
    operations: float
    stored: float

    @property
    def width(self) -> int:
        return max((len(others) for _, others in self.steps), default=0)


def plan(edges: Array, count: int, candidates: int, limit: float = np.inf) -> Plan:
    """Order the landmarks by least fill-in, and count the cost. Stop once it passes `limit` operations."""
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for a, b in edges.tolist():
        neighbours[a].add(b)
        neighbours[b].add(a)

    def rank(vertex: int) -> tuple[int, int, int]:
        fill = sum(b not in neighbours[a] for a, b in combinations(neighbours[vertex], 2))
        return fill, len(neighbours[vertex]), vertex

    current = {vertex: rank(vertex) for vertex in range(count)}
    heap = sorted(current.values())
    steps, operations, stored = [], 0.0, 0.0
    while current and operations <= limit:
        entry = heapq.heappop(heap)
        vertex = entry[2]
        if current.get(vertex) != entry:
            continue
        del current[vertex]
        others = neighbours[vertex]
        steps.append((vertex, tuple(sorted(others))))
        operations += float(candidates) ** (len(others) + 1)
        stored += float(candidates) ** len(others)
        for other in others:
            neighbours[other] = (neighbours[other] | others) - {other, vertex}
        for other in others:
            current[other] = rank(other)
            heapq.heappush(heap, current[other])
    return Plan(steps, operations, stored)


def solve(problem: Problem) -> Array:
    """Return the labels of least energy, or refuse with the cost if the graph is too densely joined."""
    count, candidates = problem.costs.shape
    order = plan(problem.edges, count, candidates, MAX_OPERATIONS)
    if order.operations > MAX_OPERATIONS or order.stored > MAX_STORED:
        raise GraphSegError(
            f"Exact DP on this graph needs at least {order.operations:.1e} operations and {order.stored:.1e} stored "
            f"values ({candidates} candidates, width {order.width} or more); the limits are {MAX_OPERATIONS:.0e} and "
            f"{MAX_STORED:.0e}. Use the solver mfa, or a graph with fewer edges."
        )
    place = {vertex: step for step, (vertex, _) in enumerate(order.steps)}
    # Each table waits with the first of its landmarks to go.
    waiting: list[list[tuple[tuple[int, ...], Array]]] = [[((v,), problem.landmark_table(v))] for v in range(count)]
    edges_of: list[list[int]] = [[] for _ in range(count)]
    for edge, ends in enumerate(problem.edges.tolist()):
        edges_of[min(ends, key=place.__getitem__)].append(edge)

    choices = []
    for vertex, others in order.steps:
        tables = waiting[vertex] + [(tuple(problem.edges[e].tolist()), problem.edge_table(e)) for e in edges_of[vertex]]
        waiting[vertex] = []
        best, choice = _minimise([_spread(table, scope, (*others, vertex)) for scope, table in tables])
        choices.append(choice)
        if others:
            waiting[min(others, key=place.__getitem__)].append((others, best))

    labels = np.zeros(count, int)
    for (vertex, others), choice in zip(reversed(order.steps), reversed(choices), strict=True):
        labels[vertex] = choice[tuple(labels[list(others)])]
    return labels


def _spread(table: Array, scope: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    """Arrange a table over the landmarks `scope` so that it broadcasts over `axes`."""
    ordered = table.transpose(np.argsort([axes.index(vertex) for vertex in scope]).tolist())
    return ordered.reshape([table.shape[scope.index(vertex)] if vertex in scope else 1 for vertex in axes])


def _minimise(tables: list[Array]) -> tuple[Array, Array]:
    """Return the least sum over the last axis and where it lies (Eqs. 4.18, 4.22), a slab at a time."""
    shape = np.broadcast_shapes(*(table.shape for table in tables))
    if len(shape) > 2 and np.prod(shape) > 2e5:
        slabs = [_minimise([table[min(row, len(table) - 1)] for table in tables]) for row in range(shape[0])]
        return np.array([best for best, _ in slabs]), np.array([choice for _, choice in slabs])
    total = sum(tables[1:], tables[0])
    choice = total.argmin(-1)
    return np.take_along_axis(total, choice[..., None], -1)[..., 0], choice.astype(np.min_scalar_type(shape[-1]))
