"""Random labelling problems."""

from itertools import product

import numpy as np

from GraphSegLib.solvers.problem import Problem


def random_problem(edges, count, candidates, rng, ndim=2):
    """A noisy shape among decoys."""
    edges = np.array(edges, int).reshape(-1, 2)
    edges = np.where(rng.random((len(edges), 1)) < 0.5, edges, edges[:, ::-1])
    shape = rng.uniform(0, 50, (count, ndim))
    factors = rng.normal(0, 0.3, (len(edges), ndim, ndim))
    return Problem(
        shape[:, None] + rng.normal(0, 3, (count, candidates, ndim)),
        rng.uniform(0, 6, (count, candidates)),
        edges,
        shape[edges[:, 1]] - shape[edges[:, 0]],
        factors @ factors.swapaxes(1, 2) + 0.05 * np.eye(ndim),
    )


def random_edges(count, density, rng):
    pairs = np.transpose(np.triu_indices(count, 1))
    return pairs[rng.random(len(pairs)) < density]


def brute_force(problem):
    count, candidates = problem.costs.shape
    return min(problem.energy(np.array(labels)) for labels in product(range(candidates), repeat=count))
