"""One contract for every solver, then what is particular to each."""

from dataclasses import replace

import numpy as np
import pytest
from support.problems import brute_force, random_edges, random_problem

from GraphSegLib import GraphSegError
from GraphSegLib.geometry.graph import chain, triangulation
from GraphSegLib.shape.edges import learn_shape
from GraphSegLib.solvers import SOLVERS, dp, dual, mfa
from GraphSegLib.solvers.choice import choose_solver, solve_problem
from GraphSegLib.solvers.third_order import ThirdOrderProblem

every_solver = pytest.mark.parametrize("solver", SOLVERS)
CONTOURS = {"open": chain(9), "closed": chain(9, True), "two": np.vstack([chain(4, True), chain(4) + 4]), "none": []}


@every_solver
@pytest.mark.parametrize("edges", CONTOURS.values(), ids=CONTOURS)
@pytest.mark.parametrize("ndim", [2, 3])
def test_a_planted_solution_is_found_the_same_way_twice(solver, edges, ndim):
    rng = np.random.default_rng(0)
    problem = random_problem(edges, 9, 12, rng, ndim)
    planted = rng.integers(12, size=9)
    at = problem.positions(planted)
    problem.costs[np.arange(9), planted] = -3
    problem = replace(problem, means=at[problem.edges[:, 1]] - at[problem.edges[:, 0]])
    assert solve_problem(problem, solver).tolist() == solve_problem(problem, solver).tolist() == planted.tolist()


@every_solver
def test_energies_are_near_the_optimum_wherever_the_origin_is(solver):
    excess = []
    for seed in range(12):
        problem = random_problem(chain(12, True), 12, 15, np.random.default_rng(seed))
        far = replace(problem, candidates=problem.candidates + 1e5)
        excess.append(problem.energy(solve_problem(far, solver)) / problem.energy(solve_problem(problem, "dp")) - 1)
    assert min(excess) > -1e-9
    assert np.mean(excess) < 0.1


@every_solver
def test_a_single_candidate_is_chosen(solver):
    assert solve_problem(random_problem(chain(3, True), 3, 1, np.random.default_rng(0)), solver).tolist() == [0, 0, 0]


@pytest.mark.parametrize("seed", range(25))
def test_dp_equals_brute_force_on_random_graphs(seed):
    rng = np.random.default_rng(seed)
    problem = random_problem(random_edges(6, rng.uniform(0.1, 1), rng), 6, 3, rng, 2 + seed % 2)
    assert problem.energy(solve_problem(problem, "dp")) == pytest.approx(brute_force(problem))


def test_dp_in_slabs_equals_brute_force():
    problem = random_problem(chain(3, True), 3, 70, np.random.default_rng(0))
    a, b, c = (problem.edge_table(e) if problem.edges[e, 0] == e else problem.edge_table(e).T for e in range(3))
    costs = problem.costs
    total = (a + costs[0][:, None])[:, :, None] + (b + costs[1][:, None]) + (c.T + costs[2])[:, None]
    assert problem.energy(solve_problem(problem, "dp")) == pytest.approx(total.min())


@pytest.mark.parametrize("seed", range(8))
def test_dpcc_equals_brute_force_on_open_contours(seed):
    rng = np.random.default_rng(seed)
    problem = random_problem(rng.permutation(5)[chain(5)], 5, 4, rng)
    assert problem.energy(solve_problem(problem, "dpcc")) == pytest.approx(brute_force(problem))


def test_the_ordering_finds_the_width_of_trees_rings_and_strips():
    strip = np.vstack([chain(30), np.c_[np.arange(28), np.arange(2, 30)]])
    star = np.c_[np.zeros(29, int), np.arange(1, 30)]
    shuffle = np.random.default_rng(0).permutation(30)
    assert [dp.plan(shuffle[edges], 30, 5).width for edges in (star, chain(30, True), strip)] == [1, 2, 2]


def test_the_default_follows_the_graph_and_unfit_solvers_refuse():
    rng = np.random.default_rng(0)
    mesh = random_problem(triangulation(rng.random((200, 2))), 200, 50, rng)
    graphs = [random_problem(chain(40, closed), 40, 100, rng) for closed in (False, True)]
    assert [choose_solver(problem) for problem in (*graphs, mesh)] == ["dp", "dpcc", "mfa"]
    with pytest.raises(GraphSegError, match=r"needs at least \d\.\de\+\d+ operations"):
        solve_problem(mesh, "dp")
    with pytest.raises(GraphSegError, match="contours only"):
        solve_problem(mesh, "dpcc")


@pytest.mark.parametrize("seed", range(10))
def test_the_dual_bound_is_below_the_optimum_and_meets_it_on_chains(seed):
    rng = np.random.default_rng(seed)
    loopy, line = (random_problem(edges, 8, 6, rng) for edges in (random_edges(8, 0.6, rng), chain(8)))
    labels, bound = dual.solve_with_bound(loopy)
    least = loopy.energy(solve_problem(loopy, "dp"))
    assert 0.8 * least < bound <= least + 1e-9 <= loopy.energy(labels) + 2e-9
    assert dual.solve_with_bound(line)[1] == pytest.approx(line.energy(solve_problem(line, "dp")))
    assert solve_problem(line, "idp").tolist() == solve_problem(line, "dp").tolist()


@pytest.mark.parametrize("solver", ["dp", "dpcc", "dual"])
def test_a_landmark_may_have_fewer_candidates(solver):
    problem, counts = random_problem(chain(6), 6, 9, np.random.default_rng(0)), np.array([1, 9, 3, 5, 2, 7])
    barred = replace(problem, costs=np.where(np.arange(9) < counts[:, None], problem.costs, 1e6))
    assert solve_problem(replace(problem, counts=counts), solver).tolist() == solve_problem(barred, "dp").tolist()


def third_order(edges, count, rng, cases=40):
    shapes = rng.uniform(0, 50, (count, 2)) + (
        rng.normal(size=(cases, 2 * count)) @ rng.normal(size=(2 * count, 2 * count))
    ).reshape(cases, count, 2)
    shape = learn_shape(shapes, shapes, edges, ["third-order"])
    terms, targets = shape.third_order_terms()
    candidates = shape.mean[:, None] + rng.normal(0, 4, (count, 4, 2))
    parts = candidates, rng.uniform(0, 3, (count, 4)), edges, shape.edge_means, shape.precisions()
    return ThirdOrderProblem(*parts, terms=terms, targets=targets), shapes


@pytest.mark.parametrize("seed", range(5))
def test_third_order_energies_are_solved_exactly(seed):
    rng = np.random.default_rng(seed)
    problem, _ = third_order(triangulation(rng.random((5, 2))), 5, rng)
    least = brute_force(problem)
    assert problem.energy(solve_problem(problem, "dp")) == pytest.approx(least)
    assert dual.solve_with_bound(problem)[1] <= least + 1e-9
    assert problem.energy(solve_problem(problem, "mfa")) < 2 * least
    with pytest.raises(GraphSegError, match="triangles"):
        solve_problem(problem, "idp")


def test_a_triangles_energy_is_the_mahalanobis_distance_of_both_sides():
    problem, shapes = third_order(chain(3, True), 3, np.random.default_rng(0), cases=20_000)
    sides = (shapes[:, 1:] - shapes[:, :1]).reshape(len(shapes), -1)
    residual = sides[0] - sides.mean(0)
    energy = ((problem.terms @ shapes[0].ravel() - problem.targets) ** 2).sum()
    assert energy == pytest.approx(residual @ np.linalg.inv(np.cov(sides.T)) @ residual, rel=0.15)


def test_mean_field_sweeps_equal_the_quadratic_update_of_equation_4_39():
    rng = np.random.default_rng(1)
    problem = random_problem(random_edges(8, 0.5, rng), 8, 10, rng, 3)
    field, beliefs = mfa.MeanField(problem), np.full((8, 10), 0.1)
    for temperature in (20, 10, 5, 2, 1):
        energies = problem.costs.copy()
        for edge, (a, b) in enumerate(problem.edges):
            energies[a] += problem.edge_table(edge) @ beliefs[b]
            energies[b] += problem.edge_table(edge).T @ beliefs[a]
        update = np.exp(-(energies - energies.min(1, keepdims=True)) / temperature)
        update /= update.sum(1, keepdims=True)
        assert np.allclose(field.sweep(temperature), update, atol=1e-4)
        beliefs += (1 - problem.settings.damping) * (update - beliefs)
