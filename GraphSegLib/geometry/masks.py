"""Binary masks: their extent, pieces and distances."""

import math
from collections.abc import Iterable, Sequence
from copy import copy

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from .filters import resample, shrink, smooth
from .image import Array, Grid, Image, lattice

# A piece smaller than this share of the largest is a stray.
MIN_PIECE_SHARE = 0.08


class PackedMask(Image):
    """A mask that is kept at one bit a voxel, so that a large training set fits in memory."""

    _bits: Array
    _shape: tuple[int, ...]

    def __init__(self, mask: Image) -> None:
        vars(self).update(affine=mask.affine, _bits=np.packbits(mask.array), _shape=mask.array.shape)

    @property
    def array(self) -> Array:
        return np.unpackbits(self._bits, count=math.prod(self._shape)).view(bool).reshape(self._shape)

    @property
    def grid(self) -> Grid:
        return Grid(self._shape, self.affine)

    def moved(self, affine: Array) -> Image:
        vars(other := copy(self)).update(affine=affine @ self.affine)
        return other


def bounding_box(mask: Array, margin: int = 0) -> tuple[slice, ...]:
    """Return the slices around a non-empty mask, widened by `margin` voxels within the array."""
    box = []
    for axis, length in enumerate(mask.shape):
        used = np.flatnonzero(mask.any(axis=tuple(a for a in range(mask.ndim) if a != axis)))
        box.append(slice(max(int(used[0]) - margin, 0), min(int(used[-1]) + 1 + margin, length)))
    return tuple(box)


def cropped(mask: Image) -> Image:
    """Return a copy of the mask's bounding box, with one empty voxel around it."""
    return mask.crop(bounding_box(mask.array)).padded(1)


def on_grid(mask: Image, grid: Grid) -> tuple[tuple[slice, ...], Array]:
    """Return the box of `grid` that holds the mask, and which of its voxels are inside."""
    corner = np.rint(grid.to_index(mask.affine[:-1, -1])).astype(int)
    box = tuple(map(slice, corner, corner + mask.array.shape))
    if corner.min() >= 0 and np.all(corner + mask.array.shape <= grid.shape) and grid.window(box).matches(mask.grid):
        return box, mask.array.astype(bool, copy=False)
    padded = mask.padded(1)
    box = grid.box_around(padded.grid.bounds)
    return box, resample(padded, grid.window(box)) > 0.5


def size(mask: Image) -> float:
    """Return the volume in mm^3, or the area in 2D."""
    return np.count_nonzero(mask.array) * mask.grid.voxel_size


def diameter(volume: float, ndim: int) -> float:
    """Return the diameter of the ball, or the disc, of this volume."""
    return float((2 * ndim * volume / np.pi) ** (1 / ndim))


def moments(mask: Image) -> tuple[Array, Array]:
    """Return the centre and the standard deviation along each LPS axis."""
    points = mask.grid.to_world(np.argwhere(mask.array))
    return points.mean(0), np.hypot(points.std(0), mask.grid.spacing.min() / 2)


def pieces(mask: Array) -> tuple[Array, Array]:
    """Return the connected pieces' label image and their voxel counts; the background counts 0."""
    labels, count = ndimage.label(mask)
    return labels, np.bincount(labels[mask], minlength=count + 1)


def count_pieces(mask: Array) -> int:
    sizes = pieces(mask)[1]
    return int(np.count_nonzero(sizes > MIN_PIECE_SHARE * sizes.max()))


def largest_pieces(mask: Array, count: int, stray_share: float = MIN_PIECE_SHARE / 2, also: ArrayLike = ()) -> Array:
    """Keep the `count` largest pieces that exceed `stray_share` of the largest, and `also` those at flat indices."""
    labels, sizes = pieces(mask)
    keep = np.zeros(len(sizes), bool)
    keep[np.argsort(sizes)[-count:]] = True
    keep &= sizes > stray_share * sizes.max()
    keep[labels.flat[np.asarray(also, int)]] = True
    keep[0] = False
    return keep.take(labels)


def occupancy(mask: Image, spacing: float, margin: float = 0.0) -> Image:
    """Return how much of each voxel the mask fills, on an upright isotropic grid around it."""
    inner = cropped(mask.canonical())
    reach = int(np.ceil(spacing / inner.grid.spacing.min()))
    grid = inner.grid.respaced(spacing, margin + spacing)
    return Image(resample(shrink(inner.padded(2 * reach), spacing), grid), grid.affine)


def closed(mask: Image, radius: float, spacing: float) -> Image:
    """Close gaps up to twice `radius` wide (thesis 6.6.2); the border is the result's level 0.5."""
    field = occupancy(mask, spacing, radius + 2 * spacing)
    inside = field.array > 0.5
    steps = np.arange(-int(radius / spacing), int(radius / spacing) + 1)
    ball = (np.linalg.norm(lattice(*[steps] * mask.ndim), axis=1) * spacing <= radius).reshape([len(steps)] * mask.ndim)
    added = ndimage.binary_closing(inside, ball) & ~inside
    return field.with_array(smooth(np.maximum(field.array, added), 0.5))


def painted(masks: Iterable[Image], grid: Grid) -> Array:
    """Return which voxels of `grid` lie in any of the masks."""
    covered = np.zeros(grid.shape, bool)
    for mask in masks:
        box, inside = on_grid(mask, grid)
        covered[box] |= inside
    return covered


def union(masks: Sequence[Image]) -> Image:
    """Return the masks as one, on as much of the first one's grid as they need."""
    corners = masks[0].grid.to_index(np.vstack([mask.grid.corners for mask in masks]))
    low, high = np.rint([corners.min(0), corners.max(0)]).astype(int)
    grid = masks[0].grid.window(tuple(map(slice, low, high + 1)))
    return Image(painted(masks, grid), grid.affine)


def reaches_edge(mask: Image, grid: Grid) -> bool:
    """Tell whether the mask has a voxel in the outermost layer of `grid`."""
    box, inside = on_grid(mask, grid)
    sides = zip(box, bounding_box(inside), grid.shape, strict=True)
    return any(outer.start + inner.start == 0 or outer.start + inner.stop == length for outer, inner, length in sides)
