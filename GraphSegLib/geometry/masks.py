"""Binary masks: their extent, parts and distances."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from .filters import resample, shrink, smooth
from .image import Array, Grid, Image

# A piece smaller than this share of the largest is a stray, not a part of the structure.
MIN_PART_SHARE = 0.08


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


def touching(mask: Array, seeds: Array) -> Array:
    """Keep the pieces that share a voxel with the mask `seeds`."""
    labels, sizes = pieces(mask)
    keep = np.zeros(len(sizes), bool)
    keep[labels[seeds & mask]] = True
    return keep.take(labels)


def count_parts(mask: Array) -> int:
    sizes = pieces(mask)[1]
    return int(np.count_nonzero(sizes > MIN_PART_SHARE * sizes.max()))


def largest_parts(mask: Array, count: int, also: ArrayLike = ()) -> Array:
    """Keep the `count` largest pieces, less any stray among them, and `also` those at these flat indices."""
    labels, sizes = pieces(mask)
    keep = np.zeros(len(sizes), bool)
    keep[np.argsort(sizes)[-count:]] = True
    keep &= sizes > MIN_PART_SHARE / 2 * sizes.max()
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
    grown = ndimage.distance_transform_edt(~inside) * spacing <= radius
    added = (ndimage.distance_transform_edt(grown) * spacing > radius) & ~inside
    return field.with_array(smooth(np.maximum(field.array, added), 0.5))
