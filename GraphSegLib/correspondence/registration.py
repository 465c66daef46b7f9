"""Two-way non-rigid registration of a reference mesh to a surface (thesis 6.6.2)."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from ..geometry.graph import laplacian, neighbour_mean
from ..geometry.image import Array, Grid, affine_from, transform
from ..geometry.mesh import Mesh
from ..geometry.pose import fit_pose


@dataclass(frozen=True)
class RegistrationSettings:
    """How a mesh is drawn to a surface. Lengths are in mean edges of the mesh."""

    normal_weight: float = 0.8
    search_tolerance: float = 0.3
    max_slide: float = 0.6
    anchor_weight: float = 1e3
    end_quantile: float = 0.01
    placing_points: int = 500
    placing_rounds: int = 8


@dataclass(frozen=True)
class Anchors:
    """Mesh `vertices` that belong at known (k, d) `positions`."""

    vertices: Array = field(default_factory=lambda: np.zeros(0, int))
    positions: Array = field(default_factory=lambda: np.zeros((0, 1)))

    def moved(self, affine: Array) -> "Anchors":
        return Anchors(self.vertices, transform(affine, self.positions)) if len(self.vertices) else self


class Target:
    """A surface to register to. With `view`, it is known only inside that field of view."""

    def __init__(
        self,
        surface: Mesh,
        reference: Mesh,
        density: float = 2.0,
        view: Grid | None = None,
        settings: RegistrationSettings | None = None,
    ) -> None:
        self.view, self.settings = view, settings or RegistrationSettings()
        self.step = float(reference.edge_lengths().mean())
        points, normals = surface.vertices, surface.normals
        # One point a cell, so that all stretches of the surface pull alike.
        cell = self.step / density ** (1 / (surface.ndim - 1))
        cells = ((points - points.min(0)) / cell).astype(int)
        chosen = np.unique(np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1), return_index=True)[1]
        self.points, self.normals = points[chosen], normals[chosen]
        self._tree = KDTree(self._keys(self.points, self.normals))

    def _keys(self, points: Array, normals: Array) -> Array:
        # Matching normals too keeps the two sides of a thin lobe apart.
        return np.c_[points, self.settings.normal_weight * self.step * normals]

    def closest(self, points: Array, normals: Array) -> Array:
        """Return the foot of each point on the surface's nearest tangent plane, within a step of the match."""
        nearest = self._tree.query(self._keys(points, normals), eps=self.settings.search_tolerance)[1]
        offsets, facing = points - self.points[nearest], self.normals[nearest]
        sideways = offsets - facing * (offsets * facing).sum(1, keepdims=True)
        limit = self.settings.max_slide * self.step
        return self.points[nearest] + sideways * (limit / np.maximum(np.linalg.norm(sideways, axis=1), limit))[:, None]

    def pulls(self, points: Array, normals: Array, stride: int = 1) -> tuple[Array, Array]:
        """Return where each point is pulled and how hard: to the surface, and by the surface points nearest to it."""
        forward = np.ones(len(points)) if self.view is None else np.maximum(self.view.contains(points), 1e-4)
        others = self.points[::stride]
        tree = KDTree(self._keys(points, normals), balanced_tree=False)
        owners = tree.query(self._keys(others, self.normals[::stride]), eps=self.settings.search_tolerance)[1]
        share = forward.sum() / len(others)
        weights = forward + share * np.bincount(owners, minlength=len(points))
        backward = np.transpose([np.bincount(owners, column, len(points)) for column in others.T])
        return (forward[:, None] * self.closest(points, normals) + share * backward) / weights[:, None], weights

    def misfit(self, mesh: Mesh) -> float:
        """Return the mean distance in both directions."""
        to_surface = KDTree(self.points).query(mesh.vertices)[0].mean()
        return float(to_surface + KDTree(mesh.vertices).query(self.points)[0].mean()) / 2


def place(reference: Mesh, target: Target, rotation: Array | None = None, anchors: Anchors | None = None) -> Mesh:
    """Move the reference onto the target by an affine, starting from its moments and an optional rotation."""
    settings = target.settings
    rotated = reference if rotation is None else reference.moved(affine_from(rotation))
    scales = (target.points.std(0) + target.step) / (rotated.vertices.std(0) + target.step)
    shift = target.points.mean(0) - scales * rotated.vertices.mean(0)
    if target.view is not None:
        # Along an axis where the scan's edge cuts one end off, only the other end tells where the target is.
        ours, theirs = (
            np.quantile(points, [settings.end_quantile, 1 - settings.end_quantile], axis=0)
            for points in (rotated.vertices, target.points)
        )
        cut = np.abs(np.array([target.points.min(0), target.points.max(0)]) - target.view.bounds) < target.step
        for axis in np.flatnonzero((cut.sum(0) == 1) & (~cut.any(0)).any()):
            end = int(cut[0, axis])
            scales[axis] = max(scales[~cut.any(0)].mean(), np.ptp(theirs[:, axis]) / np.ptp(ours[:, axis]))
            shift[axis] = theirs[end, axis] - scales[axis] * ours[end, axis]
    start = rotated.moved(affine_from(np.diag(scales), shift))
    stride = len(start.vertices) // settings.placing_points + 1
    source, normals = start.vertices[::stride], start.normals[::stride]
    pose = np.eye(reference.ndim + 1)
    for _ in range(settings.placing_rounds):
        goals, weights = target.pulls(transform(pose, source), normals, stride)
        points = source
        if anchors is not None and len(anchors.vertices):
            points, goals = np.vstack([source, start.vertices[anchors.vertices]]), np.vstack([goals, anchors.positions])
            weights = np.r_[weights, np.full(len(anchors.vertices), weights.sum() / len(anchors.vertices) / 2)]
        pose = fit_pose(points, goals, "affine", weights)
    return start.moved(pose)


def deform(start: Mesh, target: Target, reaches: Sequence[float], anchors: Anchors | None = None) -> Mesh:
    """Bend a placed reference onto the target. At each step the displacement is smooth over `reaches` edges."""
    stiffness = laplacian(start.edges, len(start.vertices)) / (start.ndim - 1)
    mesh = start
    for reach in reaches:
        goals, weights = target.pulls(mesh.vertices, mesh.normals)
        if anchors is not None and len(anchors.vertices):
            goals[anchors.vertices], weights[anchors.vertices] = anchors.positions, target.settings.anchor_weight
        system = sparse.csc_array(sparse.diags_array(weights) + reach**2 * stiffness)
        solver = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        mesh = start.at(start.vertices + solver.solve(weights[:, None] * (goals - start.vertices)))
    return mesh


def hug(mesh: Mesh, target: Target, steps: int = 4) -> Mesh:
    """Move vertices along their normals until the cells, not only their corners, lie on the target."""
    for _ in range(steps):
        normals, centres = mesh.normals, mesh.vertices[mesh.cells].mean(1)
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
