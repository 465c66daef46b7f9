"""The numbers that steer a graph model's fit. A model keeps those that it was made with."""

from dataclasses import dataclass, field, replace
from functools import partial

from ..method.doubts import DoubtSettings
from ..solvers.problem import SolverSettings


@dataclass(frozen=True)
class SearchSettings:
    """One level of the search (thesis 4.3.1, 6.6.3)."""

    solver: SolverSettings = field(default_factory=SolverSettings)
    max_grid_points: tuple[int, ...] = (2500, 1331)
    """The size of a landmark's search grid, in 2D and in 3D."""
    radius_quantile: float = 0.75
    min_candidates: int = 12
    min_outlier_cost: float = 0.1
    outlier_energy: float = 30.0
    """A landmark whose edges cost more than this on average had no candidate near its true place."""
    cell_stiffness: float = 6.0
    """How firmly a landmark keeps to its chosen candidate when the shape model moves it within its grid cell."""
    distinct_steps: float = 5.0
    """A named point's candidates in the graph between structures lie this many of its first level's steps apart."""


@dataclass(frozen=True)
class RegionSettings:
    """Cleaning a region and judging it. Confidence and misfit are about 1 for a sound fit."""

    max_logit: float = 8.0
    corrected_logit: float = 2.0
    """The log-odds given to a cavity that is filled, and, negated, to an island that is dropped."""
    stray_share: float = 0.04
    cavity_share: float = 0.8
    """A cavity is filled if the mesh encloses this share of it."""
    min_size_share: float = 0.1
    """A region this much smaller than the smallest in training is a false alarm."""
    usual_misfit: float = 0.4
    """The median product of a landmark's shape energy and the border's distance from the mesh, on unseen cases."""
    implausible: float = 0.15
    """A region is not found if its confidence, times its relative size, over its misfit, is below this."""
    max_counted_size: float = 1.5
    max_counted_misfit: float = 2.0
    upright_confidence: float = 0.85
    """Above this, a CT is taken to lie as its header says."""
    rotated_confidence: float = 0.5
    rotated_advantage: float = 1.15
    rotated_misfit: float = 3.0
    review_confidence: float = 0.45
    review_misfit: float = 1.7
    small_review_misfit: float = 1.9
    """For the small regions beside a large one, whose meshes are coarse."""
    minor_leniency: float = 4.0
    """A locator is this many times less confident, at worst, of a region that is not the largest that it finds."""
    points_on_border: bool = True
    """Whether named points that lay on a region's border in training are put on its final border."""


@dataclass(frozen=True)
class PointSettings:
    """Judging named points by their confidence: 1 if they match as in training, and 0 if as by chance."""

    found_confidence: float = 0.3
    review_confidence: float = 0.55
    """Below these, for their median, the image is of another kind, or needs review."""
    noted_confidence: float = 0.45
    serious_confidence: float = 0.1
    """Below these, a single point is worth a look, or needs review."""
    radius_share: float = 0.1


@dataclass(frozen=True)
class PinSettings:
    """How far a pin acts. Shares are of the distance that it drags the border, and the other lengths in voxels."""

    bump_share: float = 0.3
    bump_voxels: float = 2.0
    reach_share: float = 1.0
    reach_voxels: float = 9.0
    rod_voxels: float = 2.0
    fade_voxels: float = 3.0
    touch_voxels: float = 1.5
    initial_logit: float = 4.0
    """The log-odds that the dragged patch starts with: the image may still overrule it."""


@dataclass(frozen=True)
class ClickSettings:
    """How a point inside or outside finds its piece of tissue. Lengths are in the working voxels, unless named."""

    voxels_across: tuple[float, ...] = (90, 48)
    """How many working voxels span the region's diameter, in 2D and in 3D, if the data is that fine."""
    reach_diameters: float = 0.45
    margin: int = 7
    snap: float = 1.1
    grey_sigma: float = 0.6
    min_spread: float = 0.025
    """Grey values are measured in the region's own interquartile range, which counts as at least this."""
    alike_spreads: float = 1.5
    distinct_spreads: float = 2.0
    least_speed: float = 0.02
    path: float = 1.0
    core_share: float = 0.6
    length: float = 3.0
    length_share: float = 1.5
    """The piece likely reaches `length`, plus this share of the click's distance from the border."""
    overshoot: float = 1.8
    """It may reach this many times as far."""
    initial_logit: float = 5.0
    runs: int = 3
    solid_sigma: float = 0.8
    solid_level: float = 0.4
    rim_gain: float = 6.0
    registration_reaches: tuple[float, ...] = (3, 1)


@dataclass(frozen=True)
class RegrowthSettings:
    """Extending a border that crosses uniform tissue, by up to `steps` points inside, each `radii` doubt radii out."""

    steps: int = 4
    radii: float = 0.5
    flatness: float = 0.8
    min_flat_share: float = 0.2
    min_border_share: float = 0.008
    """An extension stays if the border that is flatter than `flatness` shrinks by these shares of itself and of all."""


@dataclass(frozen=True)
class PairSettings:
    """Two scans of one patient (thesis 7.4.3). Lengths are shares of the shape's radius."""

    smoothness: float = 0.3
    default_change: float = 0.01
    """Without training pairs, how far a landmark departs from the smooth change."""
    max_discount: float = 0.01
    """If the joint fit alters the change in size by more than this share of the first size, the change is local."""


@dataclass(frozen=True)
class FitSettings:
    search: SearchSettings = field(default_factory=SearchSettings)
    region: RegionSettings = field(default_factory=RegionSettings)
    pins: PinSettings = field(default_factory=PinSettings)
    clicks: ClickSettings = field(default_factory=ClickSettings)
    regrowth: RegrowthSettings = field(default_factory=RegrowthSettings)
    doubts: DoubtSettings = field(default_factory=DoubtSettings)
    small_doubts: DoubtSettings = field(
        default_factory=partial(DoubtSettings, noted_risk=0.65, serious_risk=0.9, max_places=2)
    )
    points: PointSettings = field(default_factory=PointSettings)
    pairs: PairSettings = field(default_factory=PairSettings)

    def for_small_regions(self) -> "FitSettings":
        """Networks are unsure of a small region's border even where it is right, so more must speak against it."""
        region = replace(self.region, review_misfit=self.region.small_review_misfit)
        return replace(self, region=region, doubts=self.small_doubts, regrowth=replace(self.regrowth, steps=0))
