"""One description for every frame, whether its file holds one frame or many."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ...errors import GraphSegError
from ...geometry.image import Array, unit


@dataclass(frozen=True)
class PlainPixels:
    """Where a file's one grey frame lies uncompressed. Reading it from there saves parsing the file again."""

    offset: int
    dtype: str
    unused_bits: int


@dataclass(frozen=True, eq=False)
class Frame:
    """Frame `index` of a file. `axes` are the (3, 2) LPS steps to the next row and to the next column."""

    path: Path
    index: int
    shape: tuple[int, int]
    axes: Array
    position: Array | None
    thickness: float
    rescale: tuple[float, float]
    modality: str
    patient: str
    series: str
    series_number: int
    description: str
    date: str
    time: str
    phase: tuple[tuple[str, str], ...]
    order: tuple[int, int]
    """The instance number, then the place in the file."""
    identity: str
    is_capture: bool
    segment: int
    plain: PlainPixels | None = None

    @cached_property
    def normal(self) -> Array:
        return unit(np.cross(self.axes[:, 1], self.axes[:, 0]))


@contextmanager
def damage_in(path: Path) -> Iterator[None]:
    """pydicom parses lazily and raises many kinds of error. The file's name may be a patient's, so it is a detail."""
    try:
        yield
    except (GraphSegError, MemoryError):
        raise
    except Exception as error:
        raise GraphSegError("A DICOM file is damaged or cut short.", f"It is {path} ({error}).") from error


def without_unused_bits(pixels: Array, unused: int) -> Array:
    return (pixels << unused) >> unused if unused and pixels.dtype.kind in "iu" else pixels
