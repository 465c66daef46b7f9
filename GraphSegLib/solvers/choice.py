"""Choosing the solver that suits a graph."""

from importlib import import_module

from ..errors import GraphSegError
from ..geometry.image import Array
from . import SOLVERS, dp, dpcc
from .problem import Problem


def choose_solver(problem: Problem) -> str:
    """Pick exact DP where it is quick, else DPCC on contours, else mean field."""
    (count, candidates), limit = problem.costs.shape, problem.settings.exact_operations
    # A graph with a cycle on every landmark costs at least n m^3, which spares planning on a large mesh.
    hopeless = len(problem.edges) >= 2 * count and count * candidates**3 > limit
    if not hopeless and dp.plan(problem.edges, count, candidates, limit).operations <= limit:
        return "dp"
    return "dpcc" if dpcc.applies(problem) else "mfa"


def solve_problem(problem: Problem, solver: str | None = None) -> Array:
    """Return each landmark's chosen candidate, by the named solver or the one that suits the graph."""
    if solver is not None and solver not in SOLVERS:
        raise GraphSegError(f"There is no solver {solver!r}; choose from {', '.join(SOLVERS)}.")
    labels: Array = import_module(f".{solver or choose_solver(problem)}", __package__).solve(problem)
    return labels
