"""The border of a region: triangles in 3D, line segments in 2D."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .graph import chain, paths, unique_edges
from .image import Array, transform, unit

# Neighbouring cells whose normals differ by more than 150 degrees lie folded on each other.
FOLD_COSINE = -0.866


@dataclass(frozen=True, eq=False)
class Mesh:
    """(n, d) `vertices` and (c, d) `cells`, wound so that their normals point outward."""

    vertices: Array
    cells: Array

    @property
    def ndim(self) -> int:
        return int(self.vertices.shape[1])

    @property
    def edges(self) -> Array:
        return unique_edges(np.stack([self.cells, np.roll(self.cells, -1, 1)], -1))

    def at(self, vertices: Array) -> "Mesh":
        return Mesh(vertices, self.cells)

    def moved(self, affine: Array) -> "Mesh":
        mirrored = np.linalg.det(affine) < 0
        return Mesh(transform(affine, self.vertices), self.cells[:, ::-1] if mirrored else self.cells)

    def edge_lengths(self) -> Array:
        return np.linalg.norm(np.diff(self.vertices[self.edges], axis=1)[:, 0], axis=1)

    @cached_property
    def cell_normals(self) -> Array:
        """Each cell's outward normal, as long as the cell is large."""
        first, *others = (self.vertices.take(corner, 0) for corner in self.cells.T)
        if self.ndim == 2:
            return (others[0] - first)[:, ::-1] * [1, -1]
        return np.cross(others[0] - first, others[1] - first) / 2

    def gather(self, values: Array) -> Array:
        """Sum (c, k) values of the cells at their vertices."""
        corners, count = self.cells.ravel(), len(self.vertices)
        return np.transpose([np.bincount(corners, np.repeat(column, self.ndim), count) for column in values.T])

    @cached_property
    def normals(self) -> Array:
        return unit(self.gather(self.cell_normals))

    def closest(self, points: Array) -> Array:
        """Return the nearest places on this fine mesh: on the nearest vertex's tangent plane, close to it."""
        nearest = KDTree(self.vertices, balanced_tree=False, compact_nodes=False).query(points)[1]
        offsets, normals = points - self.vertices[nearest], self.normals[nearest]
        sideways = offsets - normals * (offsets * normals).sum(1, keepdims=True)
        limit = (self.area() / len(self.vertices)) ** (1 / (self.ndim - 1)) / 2
        return (
            self.vertices[nearest] + sideways * (limit / np.maximum(np.linalg.norm(sideways, axis=1), limit))[:, None]
        )

    def area(self) -> float:
        """Return the area, or the length in 2D."""
        return float(np.linalg.norm(self.cell_normals, axis=1).sum())

    def volume(self) -> float:
        """Return the enclosed volume, or area in 2D; negative if the mesh faces inward."""
        corners = self.vertices[self.cells[:, 0]] - self.vertices.mean(0)
        return float((corners * self.cell_normals).sum() / self.ndim)

    def neighbouring_cells(self) -> Array:
        """Return the pairs of cells that share a side."""
        rows = np.repeat(np.arange(len(self.cells)), self.ndim)
        incidence = sparse.csr_array((np.ones(len(rows)), (rows, self.cells.ravel())))
        shared = sparse.triu(incidence @ incidence.T, 1).tocoo()
        return np.c_[shared.row, shared.col][shared.data == self.ndim - 1]

    def folded_cells(self, neighbours: Array | None = None) -> Array:
        """Tell which cells lie back on a neighbour, or face against the surface around them."""
        pairs = self.neighbouring_cells() if neighbours is None else neighbours
        facing = unit(self.cell_normals)
        folded = (facing * self.normals[self.cells].sum(1)).sum(1) <= 0
        folded[pairs[(facing[pairs[:, 0]] * facing[pairs[:, 1]]).sum(1) < FOLD_COSINE]] = True
        return folded

    def loops(self) -> list[Array]:
        """Return the vertex numbers of each closed contour of a 2D mesh, in its winding order."""
        return [order for order, closed in paths(self.cells, len(self.vertices)) if closed]


def polygon(outline: Array) -> Mesh:
    """Return the closed contour through (k, 2) points."""
    return Mesh(outline, chain(len(outline), closed=True))


def polygon_area(outline: Array) -> float:
    return abs(polygon(outline).volume())
