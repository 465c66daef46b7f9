"""Two-way non-rigid registration of a template mesh to a surface (thesis 6.6.2)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import permutations, product

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from ..geometry.graph import adjacency, neighbour_mean
from ..geometry.image import Array, Grid, affine_from, transform
from ..geometry.mesh import Mesh
from ..geometry.pose import fit_pose, nearest_rotation, plane_turn, turn_angle

ANCHOR_WEIGHT = 1e3


@dataclass(frozen=True)
class Anchors:
    """Template `vertices` that belong at known (k, d) `positions`."""

    vertices: Array = field(default_factory=lambda: np.zeros(0, int))
    positions: Array = field(default_factory=lambda: np.zeros((0, 1)))

    def moved(self, affine: Array) -> "Anchors":
        return Anchors(self.vertices, transform(affine, self.positions)) if len(self.vertices) else self


class Target:
    """A surface to register to. With `view`, it is known only inside that field of view."""

    def __init__(self, surface: Mesh, template: Mesh, density: float = 2.0, view: Grid | None = None) -> None:
        self.view = view
        self.step = float(template.edge_lengths().mean())
        points, normals = surface.vertices, surface.normals()
        # One point a cell, so that all parts of the surface pull alike.
        cell = self.step / density ** (1 / (surface.ndim - 1))
        cells = ((points - points.min(0)) / cell).astype(int)
        chosen = np.unique(np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1), return_index=True)[1]
        self.points, self.normals = points[chosen], normals[chosen]
        self._tree = KDTree(self._keys(self.points, self.normals))

    def _keys(self, points: Array, normals: Array) -> Array:
        # Matching normals too keeps the two sides of a thin part apart.
        return np.c_[points, 0.8 * self.step * normals]

    def closest(self, points: Array, normals: Array) -> Array:
        """Return the foot of each point on the surface's nearest tangent plane, within a step of the match."""
        nearest = self._tree.query(self._keys(points, normals), eps=0.3)[1]
        offsets, facing = points - self.points[nearest], self.normals[nearest]
        sideways = offsets - facing * (offsets * facing).sum(1, keepdims=True)
        limit = 0.6 * self.step
        return self.points[nearest] + sideways * (limit / np.maximum(np.linalg.norm(sideways, axis=1), limit))[:, None]

    def pulls(self, points: Array, normals: Array, stride: int = 1) -> tuple[Array, Array]:
        """Return where each point is pulled and how hard: to the surface, and by the surface points nearest to it."""
        forward = np.ones(len(points)) if self.view is None else np.maximum(self.view.contains(points), 1e-4)
        others = self.points[::stride]
        tree = KDTree(self._keys(points, normals), balanced_tree=False)
        owners = tree.query(self._keys(others, self.normals[::stride]), eps=0.3)[1]
        share = forward.sum() / len(others)
        weights = forward + share * np.bincount(owners, minlength=len(points))
        backward = np.transpose([np.bincount(owners, column, len(points)) for column in others.T])
        return (forward[:, None] * self.closest(points, normals) + share * backward) / weights[:, None], weights

    def misfit(self, mesh: Mesh) -> float:
        """Return the mean distance in both directions."""
        to_surface = KDTree(self.points).query(mesh.vertices)[0].mean()
        return float(to_surface + KDTree(mesh.vertices).query(self.points)[0].mean()) / 2


def place(template: Mesh, target: Target, turn: Array | None = None, anchors: Anchors | None = None) -> Mesh:
    """Move the template onto the target by an affine, starting from its moments and an optional rotation."""
    turned = template if turn is None else template.moved(affine_from(turn))
    scales = (target.points.std(0) + target.step) / (turned.vertices.std(0) + target.step)
    shift = target.points.mean(0) - scales * turned.vertices.mean(0)
    if target.view is not None:
        # Along an axis where the scan's edge cuts one end off, only the other end tells where the target is.
        ours, theirs = (np.quantile(points, [0.01, 0.99], axis=0) for points in (turned.vertices, target.points))
        cut = np.abs(np.array([target.points.min(0), target.points.max(0)]) - target.view.bounds) < target.step
        for axis in np.flatnonzero((cut.sum(0) == 1) & (~cut.any(0)).any()):
            end = int(cut[0, axis])
            scales[axis] = max(scales[~cut.any(0)].mean(), np.ptp(theirs[:, axis]) / np.ptp(ours[:, axis]))
            shift[axis] = theirs[end, axis] - scales[axis] * ours[end, axis]
    start = turned.moved(affine_from(np.diag(scales), shift))
    stride = len(start.vertices) // 500 + 1
    source, normals = start.vertices[::stride], start.normals()[::stride]
    pose = np.eye(template.ndim + 1)
    for _ in range(8):
        goals, weights = target.pulls(transform(pose, source), normals, stride)
        points = source
        if anchors is not None and len(anchors.vertices):
            points, goals = np.vstack([source, start.vertices[anchors.vertices]]), np.vstack([goals, anchors.positions])
            weights = np.r_[weights, np.full(len(anchors.vertices), weights.sum() / len(anchors.vertices) / 2)]
        pose = fit_pose(points, goals, "affine", weights)
    return start.moved(pose)


def find_turn(template: Mesh, target: Target) -> Array:
    """Return the rotation of the target against the template: none, unless one fits clearly better."""
    ndim = template.ndim
    ours, theirs = (np.linalg.eigh(np.cov(points.T))[1] for points in (template.vertices, target.points))
    swaps = [
        np.eye(ndim)[list(order)] * signs
        for order in permutations(range(ndim))
        for signs in product([1, -1], repeat=ndim)
    ]
    turns = [np.eye(ndim)] + [turn for swap in swaps if np.linalg.det(turn := theirs @ swap @ ours.T) > 0]
    # The least turns that align the long axes: about that axis, a shape often leaves its turn open.
    turns += [nearest_rotation(sign * np.outer(theirs[:, -1], ours[:, -1]) + 1e-3 * np.eye(ndim)) for sign in (1, -1)]
    stride = len(template.vertices) // 300 + 1
    points, tree = template.vertices[::stride], KDTree(target.points)
    others = target.points[:: len(target.points) // 300 + 1]
    centred = (points - points.mean(0)) * np.sqrt(others.var(0).sum() / points.var(0).sum())

    def settle(turn: Array, level: bool = False) -> tuple[float, Array]:
        pose = affine_from(turn, others.mean(0))
        for _ in range(8):
            moved = transform(pose, centred)
            (there, forward), (back, backward) = tree.query(moved), KDTree(moved).query(others)
            pairs = np.vstack([centred, centred[backward]]), np.vstack([target.points[forward], others])
            pose = fit_pose(*pairs, "similarity")
            if level:
                pose[:3, :3] = np.cbrt(np.linalg.det(pose[:3, :3])) * affine_from(nearest_rotation(pose[:2, :2]))
        return there.mean() + back.mean(), pose[:-1, :-1] / abs(np.linalg.det(pose[:-1, :-1])) ** (1 / ndim)

    def handicapped(outcome: tuple[float, Array]) -> float:
        # A near-symmetric shape fits as well upside down; the upright reading is then the likelier.
        return outcome[0] * float(np.interp(turn_angle(outcome[1]), [0, 0.8, np.pi], [1, 1.8, 2.1]))

    misfit, best = min(map(settle, turns), key=handicapped)
    if ndim == 2 or turn_angle(best) < np.pi / 4:
        return best
    # Patients turn about their own long axis; a tilted reading must fit clearly better than that.
    starts = [plane_turn(eighths * np.pi / 4, 3) for eighths in range(8)]
    level_misfit, level_turn = min((settle(start, level=True) for start in starts), key=lambda outcome: outcome[0])
    return level_turn if level_misfit < 1.4 * misfit else best


def deform(start: Mesh, target: Target, reaches: Sequence[float], anchors: Anchors | None = None) -> Mesh:
    """Bend a placed template onto the target. At each step the displacement is smooth over `reaches` edges."""
    joined = adjacency(start.edges, len(start.vertices))
    laplacian = (sparse.diags_array(joined.sum(1)) - joined) / (start.ndim - 1)
    mesh = start
    for reach in reaches:
        goals, weights = target.pulls(mesh.vertices, mesh.normals())
        if anchors is not None and len(anchors.vertices):
            goals[anchors.vertices], weights[anchors.vertices] = anchors.positions, ANCHOR_WEIGHT
        system = sparse.csc_array(sparse.diags_array(weights) + reach**2 * laplacian)
        solver = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        mesh = start.at(start.vertices + solver.solve(weights[:, None] * (goals - start.vertices)))
    return mesh


def hug(mesh: Mesh, target: Target, steps: int = 4) -> Mesh:
    """Move vertices along their normals until the cells, not only their corners, lie on the target."""
    for _ in range(steps):
        normals, centres = mesh.normals(), mesh.vertices[mesh.cells].mean(1)
        cell_gaps = target.closest(centres, normals[mesh.cells].mean(1)) - centres
        gaps = mesh.gather(cell_gaps) / mesh.gather(np.ones((len(centres), 1)))
        gaps = 0.65 * gaps + 0.35 * (target.closest(mesh.vertices, normals) - mesh.vertices)
        mesh = mesh.at(mesh.vertices + normals * (gaps * normals).sum(1, keepdims=True))
    return mesh


def unfold(mesh: Mesh) -> Mesh:
    """Smooth the mesh where cells are folded, ever more widely, until none is."""
    average, neighbours = neighbour_mean(mesh.edges, len(mesh.vertices)), mesh.neighbouring_cells()
    for attempt in range(300):
        folded = mesh.folded_cells(neighbours)
        if not folded.any():
            break
        loose = np.zeros(len(mesh.vertices))
        loose[mesh.cells[folded]] = 1
        for _ in range(attempt // 20):
            loose = np.maximum(loose, average @ loose > 0)
        mesh = mesh.at(mesh.vertices + 0.4 * loose[:, None] * (average @ mesh.vertices - mesh.vertices))
    return mesh
