"""What every image codec returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..geometry.image import Array, Image
from ..geometry.scan import Scan


@dataclass(frozen=True)
class StoredImage:
    """A file's voxels where Slicer shows them. Channels are a last axis of the array, beyond the affine's.

    `notes`, `acquired`, `header` and `frames` are those of `Scan`.
    """

    image: Image
    modality: str = ""
    notes: tuple[str, ...] = ()
    acquired: Array | None = None
    header: object = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    to_pixels: Array | None = None
    """For a picture, the affine from LPS to the pixels of the upright picture."""
    frames: tuple[tuple[Path, int], ...] = ()

    @property
    def channels(self) -> list[Array]:
        array = self.image.array
        return list(np.moveaxis(array, -1, 0)) if array.ndim == len(self.image.affine) else [array]

    def as_scan(self, name: str, values: Array) -> Scan:
        """Return a scan with one value for each of the file's voxels."""
        scan = Scan.of(name, self.image.with_array(values), self.modality)
        scan = replace(scan, notes=self.notes, acquired=self.acquired, header=self.header, frames=self.frames)
        return scan if self.to_pixels is None else replace(scan.reframed(self.to_pixels), is_picture=True)


def rescaled(values: Array, slope: float, intercept: float) -> Array:
    """Return `values` times `slope` plus `intercept`: as 16-bit integers where that is exact, else as float32."""
    if slope == 1 and intercept == 0:
        return values
    if slope == 1 and intercept % 1 == 0 and values.dtype.kind in "iu":
        ends = intercept, int(values.min()) + intercept, int(values.max()) + intercept
        if min(ends) >= -(2**15) and max(ends) < 2**15:
            return values.astype(np.int16) + np.int16(intercept)
    return values.astype(np.float32) * np.float32(slope) + np.float32(intercept)
