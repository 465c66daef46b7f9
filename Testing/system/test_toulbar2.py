"""Exact DP against an independent exact solver, on graphs too large for brute force."""

import numpy as np
import pytest
import pytoulbar2
from support.problems import random_edges, random_problem

from GraphSegLib.geometry.graph import chain, triangulation, unique_edges
from GraphSegLib.solvers.choice import solve_problem


@pytest.mark.parametrize("seed", range(6))
def test_dp_reaches_the_optimum(seed):
    rng = np.random.default_rng(seed)
    sparse = unique_edges(np.vstack([chain(24, True), random_edges(24, 0.04, rng)]))
    problem = random_problem(triangulation(rng.random((24, 2))) if seed % 2 else sparse, 24, 6, rng)
    network = pytoulbar2.CFN(resolution=5)
    for landmark, costs in enumerate(problem.costs):
        network.AddVariable(f"v{landmark}", range(len(costs)))
        network.AddFunction([landmark], costs.tolist())
    for edge, ends in enumerate(problem.edges.tolist()):
        network.AddFunction(ends, problem.edge_table(edge).ravel().tolist())
    optimum = problem.energy(np.array(network.Solve()[0]))
    assert problem.energy(solve_problem(problem, "dp")) == pytest.approx(optimum, abs=1e-3)
