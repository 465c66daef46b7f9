"""An image is an array on a grid; a grid is a shape and an affine."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import GraphSegError

type Array = NDArray[Any]

MAX_WORKING_VOXELS = 5e7
"""Of any grid that GraphSeg makes for itself; a whole-body scan needs a thirtieth of it."""


def field_of_view_error(extent: Array) -> GraphSegError:
    return GraphSegError(f"The field of view, {np.round(extent).tolist()} mm, is too large; is the spacing right?")


def transform(affine: Array, points: Array) -> Array:
    """Apply a (d + 1, d + 1) affine to (..., d) points."""
    # One flat product is several times quicker than a stack of small ones.
    moved = np.reshape(points, (-1, len(affine.T) - 1)) @ affine[:-1, :-1].T + affine[:-1, -1]
    return moved.reshape(*np.shape(points)[:-1], len(affine) - 1)


def affine_from(matrix: Array, translation: ArrayLike = 0.0) -> Array:
    """Join a (d, d) matrix and a translation into a (d + 1, d + 1) affine."""
    affine = np.eye(len(matrix) + 1)
    affine[:-1, :-1] = matrix
    affine[:-1, -1] = translation
    return affine


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors)), 1e-12)[..., None]


def lattice(*axes: Array) -> Array:
    """Return every combination of the axes' values as (m, d) points, the last axis fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))


@cache
def unit_corners(ndim: int) -> Array:
    """Return the corners of the unit square or cube. Callers share the array, so none may change it."""
    return lattice(*[np.arange(2)] * ndim)


def thinning_step(array: Array, count: int = 200_000) -> int:
    return max(1, int((array.size / count) ** (1 / array.ndim)))


def thinned(array: Array, count: int = 200_000) -> Array:
    """Return about `count` evenly spread voxels, enough for percentiles."""
    return array[(slice(None, None, thinning_step(array, count)),) * array.ndim]


@dataclass(frozen=True, eq=False)
class Grid:
    """Voxel positions. `affine` maps an array index, such as [k, j, i], to LPS millimetres.

    What is derived from it is cached, so nobody may change it, or those arrays, in place.
    """

    shape: tuple[int, ...]
    affine: Array

    @classmethod
    def covering(cls, low: Array, high: Array, spacing: ArrayLike) -> "Grid":
        """Return the [z, y, x] grid from `low` to at least `high`; arguments are in (x, y, z) order."""
        steps = np.broadcast_to(np.asarray(spacing, float), low.shape)
        counts = np.maximum(np.ceil((high - low) / steps - 1e-6).astype(int), 0) + 1
        if np.prod(counts, dtype=float) > MAX_WORKING_VOXELS:
            raise field_of_view_error(high - low)
        return cls(tuple(counts[::-1].tolist()), affine_from(np.diag(steps)[:, ::-1], low))

    def respaced(self, spacing: ArrayLike, margin: float = 0.0) -> "Grid":
        """Return the upright grid of another `spacing` that covers this one and `margin` mm around it."""
        low, high = self.bounds
        return Grid.covering(low - margin, high + margin, spacing)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @cached_property
    def spacing(self) -> Array:
        """The voxel's length along each array axis."""
        return np.linalg.norm(self.affine[:-1, :-1], axis=0)

    @property
    def voxel_size(self) -> float:
        """The voxel's volume in mm^3, or its area in 2D."""
        return float(abs(np.linalg.det(self.affine)))

    @property
    def corners(self) -> Array:
        """The LPS centres of the corner voxels."""
        return self.to_world(unit_corners(self.ndim) * (np.array(self.shape) - 1))

    @cached_property
    def bounds(self) -> Array:
        """The lowest and highest LPS coordinates of the voxel centres, (2, d)."""
        corners = self.corners
        return np.array([corners.min(0), corners.max(0)])

    def to_world(self, indices: Array) -> Array:
        return transform(self.affine, indices)

    def to_index(self, points: Array) -> Array:
        return transform(self._inverse, points)

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self.affine)

    def depths(self, other: "Grid") -> Iterator[Array]:
        """Yield, for each axis, how many mm inside this grid's faces the voxels of `other` lie. They broadcast."""
        mapping, indices = self._inverse @ other.affine, np.ogrid[tuple(map(slice, other.shape))]
        for row, length, spacing in zip(mapping, self.shape, self.spacing, strict=False):
            place = sum(step * index for step, index in zip(row, indices, strict=False) if abs(step) > 1e-9) + row[-1]
            yield (length / 2 - np.abs(place - (length - 1) / 2)) * spacing

    def offsets(self, point: Array) -> list[Array]:
        """Return x, y and z of an upright grid's voxels less `point`, as arrays that broadcast."""
        steps = zip(np.ogrid[tuple(map(slice, self.shape))], self.to_index(point), self.spacing, strict=True)
        return [((index - place) * step).astype(np.float32) for index, place, step in steps][::-1]

    def squared_distances(self, point: Array) -> Array:
        """Return the square of each voxel's distance from a point."""
        return np.asarray(sum(offset**2 for offset in self.offsets(point)))

    def contains(self, points: Array) -> Array:
        """Tell which (..., d) points lie in a voxel."""
        indices = self.to_index(points)
        return np.all((indices >= -0.5) & (indices <= np.array(self.shape) - 0.5), axis=-1)

    def nearest(self, points: Array) -> Array:
        """Return the flat index of the voxel nearest to each of (..., d) points."""
        indices = np.rint(self.to_index(points)).astype(np.intp)
        return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), self.shape, mode="clip"))

    def window(self, box: tuple[slice, ...]) -> "Grid":
        """Return the grid within `box`, which may reach past its ends."""
        start = np.array([side.start for side in box])
        shape = tuple(int(side.stop - side.start) for side in box)
        return Grid(shape, affine_from(self.affine[:-1, :-1], self.to_world(start)))

    def padded(self, voxels: ArrayLike) -> "Grid":
        margins = np.broadcast_to(voxels, self.ndim)
        return self.window(tuple(slice(-m, n + m) for m, n in zip(margins, self.shape, strict=True)))

    def box_around(self, bounds: Array, margin: float = 0.0) -> tuple[slice, ...]:
        """Return the slices, never empty, that hold the LPS box `bounds` and `margin` mm around it."""
        corners = self.to_index(np.where(unit_corners(self.ndim), bounds[1] + margin, bounds[0] - margin))
        last = np.array(self.shape) - 1
        low, high = np.clip(np.floor(corners.min(0)), 0, last), np.clip(np.ceil(corners.max(0)), 0, last)
        return tuple(slice(int(a), int(b) + 1) for a, b in zip(low, high, strict=True))

    def moved(self, affine: Array) -> "Grid":
        return Grid(self.shape, affine @ self.affine)

    def matches(self, other: "Grid") -> bool:
        """Tell whether both have the same voxels, to a tenth of one."""
        return self.shape == other.shape and np.allclose(
            self.to_index(self.corners), self.to_index(other.corners), atol=0.1
        )


@dataclass(frozen=True, eq=False)
class Image:
    """Values on a grid."""

    array: Array
    affine: Array

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.array.shape, self.affine)

    @property
    def ndim(self) -> int:
        return self.array.ndim

    def with_array(self, array: Array) -> "Image":
        return Image(array, self.affine)

    def crop(self, box: tuple[slice, ...]) -> "Image":
        return Image(self.array[box], self.grid.window(box).affine)

    def padded(self, voxels: int, value: float = 0) -> "Image":
        return Image(np.pad(self.array, voxels, constant_values=value), self.grid.padded(voxels).affine)

    def moved(self, affine: Array) -> "Image":
        return Image(self.array, affine @ self.affine)

    def canonical(self) -> "Image":
        """Return a view whose axes are the nearest to [z, y, x], ascending: one result for any axis order."""
        cosines = np.abs(self.affine[:-1, :-1]) / self.grid.spacing
        order = [0] * self.ndim
        for _ in order:
            world, axis = np.unravel_index(cosines.argmax(), cosines.shape)
            order[self.ndim - 1 - int(world)] = int(axis)
            cosines[world, :] = cosines[:, axis] = -1
        array, affine = self.array.transpose(order), self.affine[:, [*order, self.ndim]]
        for place in range(self.ndim):
            if affine[self.ndim - 1 - place, place] < 0:
                affine[:, -1] += affine[:, place] * (array.shape[place] - 1)
                affine[:, place] *= -1
                array = np.flip(array, place)
        return Image(array, affine)
