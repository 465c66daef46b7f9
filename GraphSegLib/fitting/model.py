"""What training produces and fitting uses. These classes, with their fields, are the model file's format."""

from dataclasses import dataclass
from typing import Any

from ..appearance.intensity import GreyScale
from ..appearance.learned_region import LearnedRegion
from ..appearance.profiles import Profiles
from ..appearance.votes import Votes
from ..geometry.image import Array
from ..geometry.pose import Freedom
from ..loci.locator import Locator
from ..shape.edges import ShapeModel


@dataclass(frozen=True)
class Level:
    """One round of the coarse-to-fine fit (thesis 4.3.1); lengths are in mm.

    Each landmark searches a grid of `step`, out to `radius` or to `deviations` of its own spread if that is more.
    The best `candidates` go to the solver, their costs divided by `rho` (Eq. 3.54).
    """

    step: float
    radius: float
    deviations: float
    candidates: int
    rho: float
    margin: float | None = None
    """If set, a landmark keeps only the candidates whose energy is within this of its best (7.4.1)."""
    outlier: float | None = None
    """If set, a landmark may ignore the image, at this many interquartile ranges above the usual cost (7.4.1)."""


@dataclass(frozen=True)
class Region:
    """What makes a part a labelled region: its label value, and the (c, d) `cells` that join its landmarks.

    It has `parts` separate pieces, and had `sizes` (least, median, greatest) in training, in mm^3 or mm^2.
    The model's named point k lies on landmark `anchors[k]`, or on none if that is -1.
    It may share voxels with the regions whose labels are in `overlaps`.
    """

    label: int
    cells: Array
    parts: int
    sizes: tuple[float, ...]
    anchors: Array
    overlaps: tuple[int, ...] = ()
    window: Array | None = None
    """In a hierarchical model, how far around its centre, which is a named point, it is sought."""


@dataclass(frozen=True)
class Contour:
    """A drawn curve: the landmarks along it, in order."""

    name: str
    landmarks: Array
    closed: bool


@dataclass(frozen=True)
class Part:
    """One landmark graph with its shape and appearance: a region, or the model's named points.

    Scans are read at `spacing` (x, y, z). Each (d, d) rotation in `turns` is tried on them,
    and they are then aligned to the mean shape with `freedom`.
    """

    name: str
    point_names: tuple[str, ...]
    shape: ShapeModel
    grey: GreyScale
    spacing: Array
    appearance: LearnedRegion | Votes | Profiles | None
    levels: tuple[Level, ...]
    freedom: Freedom
    turns: Array
    region: Region | None = None
    contours: tuple[Contour, ...] = ()
    change: float | None = None
    """How far landmarks depart from a smooth change between two scans of a patient, if training had such pairs."""


@dataclass(frozen=True)
class Anatomy:
    """Everything that fitting needs. The named points, if any, are the first of the `parts`.

    With a `frame`, scans are first scaled so that their diagonal has that length, as pictures without a spacing need.
    `card` describes the model to people.
    """

    parts: tuple[Part, ...]
    frame: float | None
    card: dict[str, Any]
    locator: Locator | None = None
    """In a shape-loci template this does the fitting, and the parts, which have no appearance, only describe it."""

    @property
    def ndim(self) -> int:
        return int(self.parts[0].shape.mean.shape[1])
