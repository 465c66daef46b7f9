"""What training produces and fitting uses. These classes, with their fields, are saved in the model file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..appearance.intensity import GreyScale, Source
from ..appearance.learned_region import LearnedRegion
from ..appearance.locator import Location, Locator
from ..appearance.pose_search import PoseSearch
from ..appearance.profiles import Profiles
from ..appearance.votes import Votes
from ..errors import UsageError
from ..geometry.image import Array, Grid, Image, affine_from
from ..geometry.margins import content_box
from ..geometry.pose import TransformType
from ..method.interface import Contour, FitOptions, MeanShape, Region
from ..progress import threaded
from ..shape.edges import ShapeModel
from .anatomy import Anatomy, Candidates, Choice
from .settings import FitSettings

# Of the locator's voxels, about 50 times the largest region. A closer look at more would take gigabytes.
MAX_CONTEXT_VOXELS = 400_000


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


@dataclass(frozen=True, kw_only=True)
class LandmarkModel:
    """One landmark graph with its shape model.

    Scans are read at `spacing` (x, y, z). Each (d, d) matrix in `rotations` is tried on them, or else the poses that a
    `pose_search` proposes. They are then aligned to the mean shape by a transform of `transform_type`.
    """

    landmark_names: tuple[str, ...]
    shape: ShapeModel
    grey: GreyScale
    spacing: Array
    appearance: LearnedRegion | Votes | Profiles
    levels: tuple[Level, ...]
    transform_type: TransformType
    rotations: Array
    pose_search: PoseSearch | None
    change: float | None
    """How far landmarks depart from a smooth change between two scans of a patient, if training had such pairs."""

    @property
    def name(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class MismatchScale:
    """Each landmark's `usual` mismatch on the training scans, and the mean on images of another kind, `chance`."""

    usual: Array
    chance: float

    def confidences(self, mismatch: Array) -> Array:
        """Return 1 for a landmark that matches as in training, and 0 for one that matches as by chance."""
        return 1 - (mismatch - self.usual) / (self.chance - self.usual.mean())


@dataclass(frozen=True, kw_only=True)
class PointsModel(LandmarkModel):
    """The named points, and the landmarks along drawn curves."""

    contours: tuple[Contour, ...]
    mismatch_scale: MismatchScale | None

    @property
    def name(self) -> str:
        return "landmarks"


@dataclass(frozen=True, kw_only=True)
class RegionModel(LandmarkModel):
    """A region whose landmarks the (c, d) `cells` join into a mesh of so many `pieces`.

    The model's named point k lies on landmark `anchors[k]`, or on none if that is -1.
    """

    region: Region
    cells: Array
    pieces: int
    anchors: Array
    window: Array | None = None
    """In a hierarchical model, how far around its centre, which is a named point, the region is sought."""

    @property
    def name(self) -> str:
        return self.region.name


@dataclass(frozen=True)
class Group:
    """Learned regions that share a `locator`, a grey scale, a spacing and a pose; and any graph between them."""

    locator: Locator
    anatomy: Anatomy | None

    def locate(self, scan: Source, points: Sequence[Candidates]) -> tuple[dict[int, Location], Choice | None]:
        """Return each region's location by its label value, and what the graph chose. `points` are its nodes'."""
        fields, heads = self.locator.fields(scan, MAX_CONTEXT_VOXELS), self.locator.heads
        choice = self.anatomy.choose(fields, points) if self.anatomy else None

        def location(number: int) -> Location:
            found = self.locator.location(number, fields, choice.fields[number] if choice else None)
            return replace(found, plausibility=choice.plausibility) if choice else found

        return dict(zip((head.label for head in heads), threaded(location, range(len(heads))), strict=True)), choice


@dataclass(frozen=True)
class GraphModel:
    """A graph for the named `points`, if there are any, and one for each region.

    With a `frame`, scans are first scaled so that their diagonal has that length, as pictures without a spacing need.
    With a `margin_level`, a picture's blank margin is cut off before that.
    """

    points: PointsModel | None
    region_models: tuple[RegionModel, ...]
    groups: tuple[Group, ...]
    frame: float | None
    margin_level: float | None
    settings: FitSettings

    @property
    def graphs(self) -> list[LandmarkModel]:
        return [*([self.points] if self.points else []), *self.region_models]

    @property
    def grouped(self) -> list[tuple[Group | None, list[RegionModel]]]:
        """Each group with its regions; then each region that is in none, on its own."""
        left = {each.region.label: each for each in self.region_models}
        shared = [(group, [left.pop(head.label) for head in group.locator.heads]) for group in self.groups]
        return [*shared, *((None, [each]) for each in left.values())]

    @property
    def ndim(self) -> int:
        return int(self.graphs[0].shape.mean.shape[1])

    @property
    def grey(self) -> GreyScale:
        return self.graphs[0].grey

    @property
    def regions(self) -> list[Region]:
        return [each.region for each in self.region_models]

    @property
    def has_physical_scale(self) -> bool:
        return self.frame is None

    def check_options(self, options: FitOptions, pinned: bool) -> None:
        if options.start_slice is not None:
            raise UsageError("--start-slice applies to shape-loci templates, but this is a graph model.")

    def mean_shapes(self) -> list[MeanShape]:
        return [
            MeanShape(each.name, each.landmark_names, each.shape.mean, each.shape.edges, each.shape.deviations)
            for each in self.graphs
        ]

    def describe(self) -> list[str]:
        lines = []
        for each in self.graphs:
            graph = f"{len(each.landmark_names)} landmarks, {len(each.shape.edges)} edges; {each.grey.describe()}"
            if not isinstance(each, RegionModel):
                lines.append(f"{each.name}: {graph}")
                continue
            lines.append(f"{each.name}: label {each.region.label}, {graph}")
            if self.ndim == 3:
                least, _, greatest = each.region.sizes
                lines.append(f"  volume in training: {least / 1000:.1f} to {greatest / 1000:.1f} ml")
        return lines


def without_margin(image: Image, level: float | None) -> Image:
    return image if level is None else image.crop(content_box(image.array, level))


def frame_scaling(frame: float | None, grid: Grid) -> Array:
    """Return the affine from a scan's coordinates to the model's."""
    scale = 1.0 if frame is None else frame / float(np.linalg.norm(grid.spacing * grid.shape))
    return affine_from(np.eye(grid.ndim) * scale)
