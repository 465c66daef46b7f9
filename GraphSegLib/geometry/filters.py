"""Smoothing, resampling and sampling of images."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..progress import threaded
from .band_matrices import BandMatrix, along_axes, gaussian_matrix, interpolation_matrix
from .image import Array, Grid, Image, affine_from
from .interpolation import interpolated

# So many voxels at a time stay in the processor's cache.
SLAB_VOXELS, INTERPOLATED_VOXELS = 2**19, 2**16
INVERSION_ROUNDS = 25


class Warp:
    """A smooth deformation: the value at x is taken from x plus the (*grid.shape, d) `offsets` there."""

    def __init__(self, offsets: Array, grid: Grid) -> None:
        self.reach, self.offsets, self.grid = float(np.abs(offsets).max()), offsets, grid

    def _components(self, matrix: Array) -> list[Image]:
        return [Image(each, self.grid.affine) for each in np.moveaxis(self.offsets @ matrix.T, -1, 0)]

    def index_offsets(self, source: Grid, grid: Grid) -> list[Array]:
        """Return the offsets at the voxels of `grid`, in steps along each array axis of `source`."""
        return [resample(each, grid) for each in self._components(np.linalg.inv(source.affine[:-1, :-1]))]

    def showing(self, points: Array) -> Array:
        """Return the places that take their values from these (..., d) points. NaN stays NaN."""
        places = known = np.nan_to_num(points)
        components = self._components(np.eye(self.grid.ndim))
        for _ in range(INVERSION_ROUNDS):
            places = (places + known - np.stack([sample(each, places[None])[0] for each in components], -1)) / 2
        return places + (points - known)


def smooth(array: Array, sigma: ArrayLike, orders: ArrayLike = 0) -> Array:
    """Return the float32 Gaussian blur, or its derivative of `orders`; `sigma` is in voxels, by array axis."""
    sigmas, derivatives = np.full(array.ndim, sigma).tolist(), np.full(array.ndim, orders).tolist()
    matrices = [
        gaussian_matrix(n, max(float(s), 0.5 * bool(o)), int(o)) if s > 0.25 or o else None
        for n, s, o in zip(array.shape, sigmas, derivatives, strict=True)
    ]
    return along_axes(array.astype(np.float32, copy=False), matrices)


def _resample_upright(array: Array, starts: Array, steps: Array, shape: tuple[int, ...]) -> Array:
    """Interpolate at the indices `starts` + k `steps`. Along an axis where those are whole, copying will do."""
    box, margins, matrices = [], [], list[BandMatrix | None]()
    for start, step, count, length in zip(starts, steps, shape, array.shape, strict=True):
        first = round(start)
        whole = abs(start - first) + abs(step - 1) * count < 1e-4 and -count < first < length
        box.append(slice(max(first, 0), first + count) if whole else slice(None))
        margins.append((max(-first, 0), max(first + count - length, 0)) if whole else (0, 0))
        matrices.append(None if whole else interpolation_matrix(start + step * np.arange(count), length))
    values = along_axes(array[tuple(box)].astype(np.float32, copy=False), matrices)
    return np.pad(values, margins, "edge") if np.any(margins) or np.may_share_memory(values, array) else values


def resample(image: Image, grid: Grid, warp: Warp | None = None) -> Array:
    """Interpolate linearly on `grid`, as float32. The border voxels continue outwards."""
    image = image.crop(image.grid.box_around(grid.bounds, warp.reach if warp else 0))
    mapping = np.linalg.inv(image.affine) @ grid.affine
    steps = np.diag(mapping)[:-1]
    if warp is None and np.allclose(mapping[:-1, :-1], np.diag(steps), atol=1e-6):
        return _resample_upright(image.array, mapping[:-1, -1], steps, grid.shape)
    source, values = np.ascontiguousarray(image.array, np.float32), np.empty(grid.shape, np.float32)
    offsets, thickness = warp and warp.index_offsets(image.grid, grid), INTERPOLATED_VOXELS // values[0].size + 1

    def fill(start: int) -> None:
        first, *others = np.ogrid[tuple(map(slice, grid.shape))]
        slab, places = slice(start, start + thickness), []
        for axis, (*steps, origin) in enumerate(mapping[:-1]):
            terms = [
                (step * index).astype(np.float32) for step, index in zip(steps, [first[slab], *others], strict=True)
            ]
            places.append(sum(terms, start=np.array(origin, np.float32)))
            if offsets:
                places[axis] += offsets[axis][slab]
        values[slab] = interpolated(source, places)

    list(threaded(fill, range(0, len(values), thickness)))
    return values


def shrink(image: Image, spacing: ArrayLike, limits: tuple[Any, Any] | None = None) -> Image:
    """Average whole blocks of a [z, y, x] image's voxels, clipped to `limits`, to up to about `spacing` (x, y, z)."""
    wanted = np.broadcast_to(spacing, image.ndim)[::-1] / image.grid.spacing
    factors = np.clip(np.floor(wanted + 0.25), 1, image.array.shape).astype(int)
    small = np.empty(np.array(image.array.shape) // factors, np.float32)
    # Slabs that fit the processor's cache are several times quicker than the whole scan at once.
    thickness = max(SLAB_VOXELS * len(small) // image.array.size, 1)

    def fill(start: int) -> None:
        slab = image.array[start * factors[0] : min(start + thickness, len(small)) * factors[0]]
        slab = slab if limits is None else np.clip(slab, *limits)
        for axis in np.flatnonzero(factors > 1):
            rows, factor = np.moveaxis(slab, axis, 0), factors[axis]
            total = rows[0 : len(rows) // factor * factor : factor].astype(np.float32)
            for first in range(1, factor):
                total += rows[first : len(rows) // factor * factor : factor]
            slab = np.moveaxis(total, 0, axis)
        np.divide(slab, np.float32(factors.prod()), out=small[start : start + thickness], dtype=np.float32)

    list(threaded(fill, range(0, len(small), thickness)))
    return Image(small, image.affine @ affine_from(np.diag(factors), (factors - 1) / 2))


def sample(image: Image, points: Array) -> Array:
    """Interpolate linearly at (..., d) LPS points."""
    indices = np.moveaxis(image.grid.to_index(points), -1, 0)
    return ndimage.map_coordinates(image.array, indices, np.float32, order=1, mode="nearest")


def random_field(shape: tuple[int, ...], wavelength: ArrayLike, rng: np.random.Generator) -> Array:
    """Return smooth noise of about unit deviation that varies over `wavelength` voxels."""
    knots = np.ceil(np.array(shape) / wavelength).astype(int) + 2
    matrices: list[BandMatrix | None] = [
        interpolation_matrix(np.linspace(0, k - 2, n) + rng.random(), k) for n, k in zip(shape, knots, strict=True)
    ]
    # Linear interpolation keeps two thirds of the variance along each axis.
    return along_axes(rng.standard_normal(knots, np.float32) * np.float32(1.5 ** (len(shape) / 2)), matrices)
