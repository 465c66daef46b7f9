"""What every method's model offers, and what its fit to a scan gives.

Positions are in the scan's working coordinates, with n landmarks in d dimensions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

from ..appearance.intensity import GreyScale
from ..geometry.image import Array, Image, transform

type PinKind = Literal["border", "inside", "outside"]


@dataclass(frozen=True)
class Region:
    """A structure that a model outlines, with its label value.

    In training it had `sizes` (least, median, greatest), in mm^3 or mm^2; up to `size_margin` times beyond them is
    plausible. It may share voxels with the regions whose labels are in `overlaps`.
    """

    name: str
    label: int
    sizes: tuple[float, ...]
    overlaps: tuple[int, ...] = ()
    size_margin: float = 1.4
    usually_partial: bool = False
    """Whether it ran out of most training scans, as a long vessel does. Being cut is then no reason for doubt."""


@dataclass(frozen=True)
class Contour:
    """A drawn curve: the numbers of the landmarks along it, in order."""

    name: str
    landmarks: Array
    closed: bool


@dataclass(frozen=True)
class MeanShape:
    """A graph of a model: its landmarks' names and (n, d) mean `points`, and its (t, 2) `edges`' `deviations`."""

    name: str
    landmark_names: Sequence[str]
    points: Array
    edges: Array
    deviations: Array


@dataclass(frozen=True)
class Pin:
    """A point that lies on a structure's border, or else inside or outside it.

    Its name may be that of a landmark or a structure, or empty.
    """

    name: str
    position: Array
    kind: PinKind = "border"


@dataclass(frozen=True)
class Doubt:
    """A place, of about this `radius`, where a result is likely wrong. The `reason` continues "..., where"."""

    position: Array
    radius: float
    reason: str
    serious: bool = True
    """Whether it is a reason for review, or only the next place worth a look."""

    def moved(self, affine: Array) -> "Doubt":
        scale = abs(np.linalg.det(affine)) ** (1 / len(self.position))
        return replace(self, position=transform(affine, self.position), radius=float(scale * self.radius))


@dataclass(frozen=True)
class FitOptions:
    """The user's choices for one scan; each method refuses those that it has no use for."""

    solver: str | None = None
    start_slice: int | None = None


@dataclass(frozen=True, kw_only=True)
class FittedLandmarks:
    """Landmarks at (n, d) `positions`, with their (n,) `costs`: high where they fit poorly.

    They are `unusual` if as a whole they look unlike their training. The worst of their `doubts` comes first.
    """

    names: Sequence[str]
    positions: Array
    costs: Array
    energy_bounds: tuple[float, float] | None = None
    unusual: bool = False
    doubts: Sequence[Doubt] = ()
    doubt: float = 1.0
    """It grows with the chance that they need correction."""


@dataclass(frozen=True, kw_only=True)
class FittedPoints(FittedLandmarks):
    """A model's named points, and the curves that run through them."""

    contours: Sequence[Contour] = ()


@dataclass(frozen=True, kw_only=True)
class FittedRegion(FittedLandmarks):
    """A region whose border is level 0 of the log-odds `field`."""

    region: Region
    field: Image
    on_border: bool = False
    """Whether the landmarks are all meant to lie on the border."""
    upright: Array | None = None
    """The affine that turned the scan, if the region was not found lying as the header says."""


@dataclass(frozen=True)
class Solution:
    """The regions that were found, and the named points if the model has any."""

    regions: Sequence[FittedRegion]
    points: FittedPoints | None = None


class MethodModel(Protocol):
    """What training gives. Its dataclass fields are saved in the model file."""

    @property
    def ndim(self) -> int:
        """The dimension of the images that it learned from."""

    @property
    def grey(self) -> GreyScale:
        """The grey scale that scans are shown in and checked against."""

    @property
    def regions(self) -> Sequence[Region]: ...

    @property
    def has_physical_scale(self) -> bool:
        """Whether sizes in a new image can be compared with those in training."""

    def check_options(self, options: FitOptions, pinned: bool) -> None:
        """Raise a UsageError for an option, or pins, that this method has no use for."""

    def mean_shapes(self) -> list[MeanShape]: ...

    def describe(self) -> list[str]:
        """Return a line for each region, and one for the named points."""


class Fit(Protocol):
    """A model fitted to one scan. It keeps what it has computed, so that corrections are quick."""

    def solution(self, pins: Sequence[Pin] = ()) -> Solution: ...
