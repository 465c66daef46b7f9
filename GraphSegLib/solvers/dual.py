"""Sequential tree-reweighted message passing, TRW-S (thesis 7.4.2). It also bounds the least energy from below."""

import numpy as np

from ..geometry.image import Array
from .problem import Problem

MAX_SWEEPS = 100
MAX_OPERATIONS = 1e10
TOLERANCE = 1e-6


def solve_with_bound(problem: Problem) -> tuple[Array, float]:
    """Return the best labels found, and an energy that no labelling is below. If the two meet, they are optimal."""
    count, candidates = problem.costs.shape
    tables = [problem.landmark_table(landmark) for landmark in range(count)]
    # Each landmark's edges to later and to earlier ones, as (neighbour, edge, its own end of the edge).
    links: list[tuple[list[tuple[int, int, int]], ...]] = [([], []) for _ in range(count)]
    for edge, (a, b) in enumerate(problem.edges.tolist()):
        links[a][a > b].append((b, edge, 0))
        links[b][b > a].append((a, edge, 1))
    incoming = [[np.zeros(len(tables[end])) for end in ends] for ends in problem.edges.tolist()]

    def table(edge: int, end: int) -> Array:
        return problem.edge_table(edge).T if end else problem.edge_table(edge)

    def sweep(backward: bool) -> float:
        bound = 0.0
        for landmark in reversed(range(count)) if backward else range(count):
            later, earlier = links[landmark]
            belief = sum((incoming[edge][end] for _, edge, end in later + earlier), tables[landmark])
            bound += (least := belief.min())
            share = (belief - least) / max(len(later), len(earlier), 1)
            for _, edge, end in links[landmark][backward]:
                message = (table(edge, end) + (share - incoming[edge][end])[:, None]).min(0)
                bound += (least := message.min())
                incoming[edge][1 - end] = message - least
        return float(bound)

    def decode() -> Array:
        labels = np.zeros(count, int)
        for landmark, (later, earlier) in enumerate(links):
            energies = sum((incoming[edge][end] for _, edge, end in later), tables[landmark])
            for other, edge, end in earlier:
                energies = (
                    energies
                    + (problem.factors[end][edge] @ problem.factors[1 - end][edge, labels[other]])[: len(energies)]
                )
            labels[landmark] = energies.argmin()
        return labels

    best, energy, bound = np.zeros(count, int), np.inf, -np.inf
    for _ in range(int(np.clip(MAX_OPERATIONS / (2 * len(problem.edges) * candidates**2 + 1), 3, MAX_SWEEPS))):
        sweep(backward=False)
        previous, bound = bound, sweep(backward=True)
        if (found := problem.energy(labels := decode())) < energy:
            best, energy = labels, found
        if min(energy - bound, bound - previous) < TOLERANCE * max(abs(energy), 1):
            break
    return best, bound


def solve(problem: Problem) -> Array:
    return solve_with_bound(problem)[0]
