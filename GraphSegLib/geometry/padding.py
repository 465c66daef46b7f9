"""Telling measured voxels from those that only fill the array: padding, blank slices and what was NaN."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from .image import Array, Image, thinned, thinning_step, unit
from .mesh import Mesh

# In Hounsfield units. Noise takes air a little below -1000, and no tissue next to air is darker than `DENSE`.
AIR, BELOW_AIR, DENSE = -900, -1100, -500
# A lowest value that lies this far below all the others was not measured.
MIN_GAP = 300
# A blank slice must lie next to one that is at least this full: beyond an object's end, slices are simply empty.
MIN_FULLNESS = 0.25
# A border is cut if so many of its vertices meet padding. If most of them do, that is a plain background.
MIN_CONTACTS, MAX_CONTACT_SHARE = 4, 0.6


def without_nan(array: Array) -> Array:
    """Return the array with a padding value in place of NaN and infinity."""
    if array.dtype.kind != "f" or np.isfinite(array.min() + array.max()):
        return array
    known = np.isfinite(array)
    return np.where(known, array, array.dtype.type(array[known].min(initial=0) + 2 * BELOW_AIR))


def _blank_slices(array: Array, axis: int, fill: float | None) -> Array:
    """Tell which slices along `axis` hold one value, besides the `fill`, where their neighbours hold an image."""
    steps = [1 if k == axis else max(length // 16, 1) for k, length in enumerate(array.shape)]
    rows = np.moveaxis(array[tuple(slice(None, None, step) for step in steps)], axis, 0).reshape(array.shape[axis], -1)
    values, counted = rows.max(1), rows != fill
    runs, count = ndimage.label(((rows == values[:, None]) | ~counted).all(1))
    blank = np.zeros(len(rows), bool)
    for (run,) in ndimage.find_objects(runs, count):
        fullness = np.count_nonzero((rows != values[run.start]) & counted, axis=1)
        beside = [k for k in (run.start - 1, run.stop) if 0 <= k < len(rows)]
        blank[run] = fullness[beside].max(initial=0) > MIN_FULLNESS * fullness.max()
    return blank


class Padding:
    """The voxels of an image that hold no measurement. `fill` is the value, if any, that only they have."""

    def __init__(self, image: Image) -> None:
        self._image, self._sample = image, thinned(image.array)
        self._floor = float(image.array.min())
        rest = self._sample[self._sample > self._floor]
        apart = self._floor < 0 and rest.size > 0 and np.percentile(rest, 2) > max(self._floor + MIN_GAP, DENSE)
        self.fill = self._floor if self._floor < BELOW_AIR or apart else None

    @cached_property
    def _blank(self) -> list[Array]:
        return [_blank_slices(self._image.array, axis, self.fill) for axis in range(self._image.ndim)]

    def unfilled_sample(self) -> Array:
        """Return evenly spread values, none of them the fill."""
        return (
            self._sample
            if self.fill is None or self._sample.max() == self.fill
            else self._sample[self._sample > self.fill]
        )

    def measured_sample(self) -> Array:
        """Return evenly spread values, away from the fill and from blank slices."""
        places = [np.arange(0, length, thinning_step(self._image.array)) for length in self._image.array.shape]
        # Resampling blends the fill into the voxels beside it.
        padded = self.at(np.ix_(*places))
        measured = ~ndimage.maximum_filter(padded, 3) if padded.any() else padded
        return self._sample[measured] if measured.any() else self._sample

    def at(self, index: tuple[Array, ...]) -> Array:
        """Tell which voxels are padding; `index` has an array for each axis, and those broadcast."""
        padded = self._image.array[index] == (np.nan if self.fill is None else self.fill)
        for blank, places in zip(self._blank, index, strict=True):
            padded |= blank[places]
        return padded

    def measured(self, box: tuple[slice, ...], mask: Array) -> Array:
        """Return the measured values under a `mask` of the image's `box`; without any, the image's lowest."""
        for blank, places in zip(self._blank, np.ogrid[box], strict=True):
            mask = mask & ~blank[places] if blank[places].any() else mask
        values = self._image.array[box][mask]
        values = values if self.fill is None else values[values != self.fill]
        return values if values.size else np.array([self._floor])

    def _outside_the_view(self, index: tuple[Array, ...]) -> Array:
        """Tell which voxels lie outside a CT's round field of view where that is filled with air, or with 0."""
        array = self._image.array
        corners = array[np.ix_(*[[0, -1]] * array.ndim)]
        value = np.median(corners)
        outside = np.zeros(len(index[0]), bool)
        # In a scan that is clipped to a window, the lowest value is fat and lung as well.
        if self._floor >= 0 or value == self._floor > AIR:
            return outside
        candidates = np.flatnonzero(array[index] == value)
        for axis, length in enumerate(array.shape):
            line = [each[candidates, None] for each in index]
            line[axis] = np.linspace(0, length - 1, 9).astype(int)[None]
            outside[candidates] |= (array[tuple(line)] == value).all(1)
        return outside

    def cuts(self, surface: Mesh) -> bool:
        """Tell whether padding meets a structure's border, so that the structure may go on unseen."""
        grid, array = self._image.grid, self._image.array
        start = grid.to_index(surface.vertices)
        outward = unit(grid.to_index(surface.vertices + surface.normals) - start)
        contact, dense = np.zeros(len(start), bool), np.ones(len(start), bool)
        for voxels in 0, 1, 2:
            index = tuple(np.rint(start + voxels * outward).clip(0, np.array(grid.shape) - 1).astype(np.intp).T)
            contact |= self.at(index) | dense & self._outside_the_view(index)
            dense = array[index] > DENSE
        return bool(MIN_CONTACTS <= contact.sum() < MAX_CONTACT_SHARE * len(contact))
