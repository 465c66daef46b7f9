"""Each solver on a problem of the thesis's liver size: python Testing/benchmarks/solver_times.py"""

from common import gs, report, timed  # isort: skip

import numpy as np
from scipy.spatial import ConvexHull

from GraphSegLib.appearance.stencil import directions
from GraphSegLib.geometry.mesh import Mesh
from GraphSegLib.solvers import SOLVERS, dual, mfa
from GraphSegLib.solvers.choice import solve_problem
from GraphSegLib.solvers.problem import Problem

LANDMARKS, CANDIDATES = 3277, 200


def liver_sized():
    """A bumpy closed surface whose candidates lie 2 mm apart, cheap near the true surface, with noise."""
    rng, normals = np.random.default_rng(0), directions(LANDMARKS, 3)
    mean = 80 * normals
    edges = Mesh(mean, ConvexHull(mean).simplices).edges
    truth = mean + 4 * np.sin(mean[:, :1] / 15) * normals
    candidates = mean[:, None] + rng.uniform(-6, 6, (LANDMARKS, CANDIDATES, 3))
    costs = (((candidates - truth[:, None]) * normals[:, None]).sum(-1) / 1.5) ** 2 + rng.exponential(
        3, (LANDMARKS, CANDIDATES)
    )
    precisions = np.tile(np.eye(3) / 2 * (LANDMARKS - 1) / len(edges), (len(edges), 1, 1))
    return Problem(candidates, costs, edges, mean[edges[:, 1]] - mean[edges[:, 0]], precisions)


def tabled_sweeps(problem, temperatures):
    """Algorithm 4.4.3 as printed, O(t m^2) a sweep, with our damping. Its tables are made beforehand and not timed."""
    left, right = (side.astype(np.float32) for side in problem.factors)
    tables, (first, second) = left @ right.swapaxes(1, 2), problem.edges.T

    def sweeps():
        beliefs = np.full(problem.costs.shape, 1 / CANDIDATES, np.float32)
        for temperature in temperatures:
            energies = problem.costs.copy()
            np.add.at(energies, first, (tables @ beliefs[second, :, None])[..., 0])
            np.add.at(energies, second, (beliefs[first, None] @ tables)[:, 0])
            update = np.exp((energies.min(1, keepdims=True) - energies) / temperature)
            update /= update.sum(1, keepdims=True)
            beliefs += (1 - problem.settings.damping) * (update - beliefs)
        return update

    return timed(sweeps)


if __name__ == "__main__":
    problem, rows = liver_sized(), []
    for name in SOLVERS:
        try:
            (labels, bound), seconds = timed(
                lambda name=name: (
                    dual.solve_with_bound(problem) if name == "dual" else (solve_problem(problem, name), None)
                )
            )
            rows.append({"solver": name, "seconds": seconds, "energy": problem.energy(labels), "lower_bound": bound})
        except gs.GraphSegError as error:
            rows.append({"solver": name, "refused": str(error)[:70]})
    report(f"solvers-{len(problem.edges)}-edges", rows)

    temperatures, field = np.geomspace(10, 0.5, 10), mfa.MeanField(problem)
    theirs, slow = tabled_sweeps(problem, temperatures)
    ours, quick = timed(lambda: [field.sweep(temperature) for temperature in temperatures][-1])
    report(
        "mean-field",
        [
            {
                "ms_a_sweep": 100 * quick,
                "tabled_ms": 100 * slow,
                "times_faster": slow / quick,
                "largest_belief_difference": f"{np.abs(ours - theirs).max():.0e}",
            }
        ],
    )
