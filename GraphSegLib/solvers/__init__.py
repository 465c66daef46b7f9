"""Solvers of the labelling problem. They know costs and graphs, not images."""

from collections.abc import Callable

from ..errors import GraphSegError
from ..geometry.image import Array
from . import dp, dpcc, dual, idp, mfa
from .problem import Problem

__all__ = ["SOLVERS", "Problem", "choose", "solve"]

SOLVERS: dict[str, Callable[[Problem], Array]] = {
    "dp": dp.solve,
    "dpcc": dpcc.solve,
    "mfa": mfa.solve,
    "idp": idp.solve,
    "dual": dual.solve,
}

# About a twentieth of a second.
QUICK_OPERATIONS = 2e7


def choose(problem: Problem) -> str:
    """Pick exact DP where it is quick, else DPCC on contours, else mean field."""
    count, candidates = problem.costs.shape
    # A graph with a cycle on every landmark costs at least n m^3, which spares planning on a large mesh.
    hopeless = len(problem.edges) >= 2 * count and count * candidates**3 > QUICK_OPERATIONS
    if not hopeless and dp.plan(problem.edges, count, candidates, QUICK_OPERATIONS).operations <= QUICK_OPERATIONS:
        return "dp"
    return "dpcc" if dpcc.applies(problem) else "mfa"


def solve(problem: Problem, solver: str | None = None) -> Array:
    """Return each landmark's chosen candidate, by the named solver or the one that suits the graph."""
    if solver is not None and solver not in SOLVERS:
        raise GraphSegError(f"There is no solver {solver!r}; choose from {', '.join(SOLVERS)}.")
    return SOLVERS[solver or choose(problem)](problem)
