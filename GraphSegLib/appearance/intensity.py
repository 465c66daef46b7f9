"""Bringing scans to one grey scale, 0..1, and to the resolution that a stage works at."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..geometry.filters import resample, shrink
from ..geometry.image import Array, Grid, Image
from ..geometry.padding import AIR, BELOW_AIR, Padding

# Fat is near -100 HU, so any CT, even clipped to a soft-tissue window, reaches below this. MR and radiographs do not.
HOUNSFIELD_FLOOR = -30
MAX_SOFT_TISSUE = 500


def looks_calibrated(image: Image | Padding) -> bool:
    """Tell whether an image's measured values can be Hounsfield units. Pass its Padding if that is known."""
    padding = image if isinstance(image, Padding) else Padding(image)
    darkest, bright = np.percentile(padding.measured_sample(), [0.5, 90])
    # In a scan without noise or fat, such as a phantom's, the air itself is the lowest value and stands apart.
    only_air = padding.fill is not None and BELOW_AIR <= padding.fill <= AIR and bright < MAX_SOFT_TISSUE
    return bool(darkest < HOUNSFIELD_FLOOR or only_air)


@dataclass(frozen=True)
class GreyScale:
    """A fixed window for calibrated scans; without one, each image's own percentiles."""

    window: tuple[float, float] | None = None
    percentiles: tuple[float, float] = (0.5, 99.5)

    @classmethod
    def for_structure(cls, images: Sequence[Image], values: Array) -> "GreyScale":
        """Return the window around a structure's `values`, within the range that every image covers."""
        low, high = np.percentile(values, [1, 99])
        margin = max(high - low, 150.0)
        floor = np.median([image.array.min() for image in images])
        ceiling = np.median([image.array.max() for image in images])
        return cls((float(max(low - margin, floor)), float(min(high + margin, ceiling))))

    def limits(self, image: Image) -> tuple[float, float]:
        """Return the image's values that become 0 and 1."""
        low, high = self.window or np.percentile(Padding(image).unfilled_sample(), self.percentiles)
        return low, high

    def describe(self) -> str:
        return "CT, {:.0f} to {:.0f} HU".format(*self.window) if self.window else "grey values scaled image by image"

    def apply(self, image: Image, spacing: Array) -> Image:
        """Return the image in 0..1, upright, with voxels no finer than about `spacing`."""
        image = image.canonical()
        low, high = self.limits(image)
        whole_numbers = image.array.dtype.kind == "i" and max(abs(low), abs(high)) < np.iinfo(image.array.dtype).max
        limits = (round(low), round(high)) if whole_numbers else (np.float32(low), np.float32(high))
        small = shrink(image, spacing, limits)
        values = small.array
        values -= np.float32(low)
        values /= np.float32(high - low or 1)
        return small


class Source(Protocol):
    """A scan, or a randomly changed view of one, that can be drawn on any grid."""

    @property
    def grid(self) -> Grid:
        """The field of view."""

    def render(self, grid: Grid) -> Array:
        """Return the 0..1 intensities on `grid`."""


class Pyramid:
    """An image in 0..1 with coarser copies, made on demand, so that coarse grids do not alias.

    A `compact` volume is kept at one byte a voxel, as the many of a training set need.
    """

    def __init__(self, image: Image, compact: bool = False) -> None:
        self._compact, image = compact and image.ndim == 3, image.canonical()
        self.grid, self._levels = image.grid, {(1.0,) * image.ndim: self._stored(image)}

    def _stored(self, image: Image) -> Image:
        return image.with_array((image.array * 255 + 0.5).astype(np.uint8)) if self._compact else image

    @property
    def image(self) -> Image:
        return self.level(self.grid.spacing)

    def level(self, spacing: Array, *bounds: Array) -> Image:
        """Return the copy that suits a grid of `spacing`, by array axis; only as far as all these LPS boxes reach."""
        factors = np.maximum(np.floor(spacing / self.grid.spacing + 0.25), 1)
        if (key := tuple(factors)) not in self._levels:
            self._levels[key] = self._stored(shrink(self.image, (factors * self.grid.spacing)[::-1]))
        level = self._levels[key]
        for box in bounds:
            level = level.crop(level.grid.box_around(box))
        return level.with_array(np.divide(level.array, 255, dtype=np.float32)) if self._compact else level

    def render(self, grid: Grid) -> Array:
        return resample(self.level(grid.spacing, grid.bounds), grid)
