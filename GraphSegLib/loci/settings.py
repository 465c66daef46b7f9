"""The numbers that steer a template's fit. A template keeps those that it was made with."""

from dataclasses import dataclass, field

from ..method.doubts import DoubtSettings


@dataclass(frozen=True)
class ScaleSettings:
    """The scale space, and the scales of the sites in it."""

    levels_per_octave: int = 3
    samples_per_sigma: float = 3.0
    boundary_scale: float = 0.35
    """A boundary site's scale, as a share of its medial site's."""
    finest_share: float = 1.5
    """The finest level is the finest site's scale over this, but at least `finest_pixels`."""
    finest_pixels: float = 0.8
    coarsest_widths: float = 2.5
    margin_widths: float = 5.0
    margin_radii: float = 0.3


@dataclass(frozen=True)
class PosteriorSettings:
    """The terms of Eq. 11."""

    prior_weight: float = 0.3
    end_weight: float = 2.0
    site_weights: tuple[float, ...] = (0.4, 1.2)
    faint_share: float = 0.35
    saturation: float = 0.3
    """How soon a stronger edge than the example's stops being a better one."""
    profile: tuple[float, ...] = (1.2, -1.2, -4.0)
    """Where a site reads grey values: so many times its scale towards its medial site."""
    profile_blur: float = 0.8
    context_widening: float = 3.0
    """The search for a pose reads the profile this many times as wide."""
    grey_tolerance: float = 0.12
    gains: tuple[float, ...] = (0.4, 2.5)
    max_widening: float = 4.0
    """Figures that swell more than this have taken something else, such as the whole body, for themselves."""


@dataclass(frozen=True)
class PoseSettings:
    """The coarse registration, and the population search for affine poses (2.3.1)."""

    body_level: float = 0.15
    body_zooms: tuple[float, ...] = (0.85, 1.15)
    reach_share: float = 0.45
    deviation: float = 0.14
    """Of a pose's log zoom, its rotation in radians, and its shears."""
    max_deviations: float = 2.2
    full_range_apertures: float = 4.0
    widening_gain: float = 2.5
    child_range: float = 0.7
    shift_prior: float = 0.08
    deformation_prior: float = 0.01
    context_weight: float = 3.0
    blur: float = 2.0
    sites: int = 30
    max_shifts: int = 7
    generations: int = 5
    population: int = 300
    survivors: int = 30
    last_spread: float = 0.25


@dataclass(frozen=True)
class SiteSettings:
    """The search for medial sites, then for all sites (2.3.2). Steps are in half-widths."""

    medial_steps: tuple[float, ...] = (0.6, 0.4, 0.25, 0.15)
    medial_moves: tuple[int, ...] = (3, 2, 2)
    """How many steps a medial site tries across its figure, along it, and in width."""
    widening_step: float = 0.35
    max_gap_apertures: float = 1.5
    move_cost: float = 0.003
    link_weight: float = 0.25
    bending: float = 0.3
    """The deviation of a medial link, as a share of its length."""
    widening: float = 0.25
    """The deviation of the log width along a medial link."""
    iterations: int = 10
    first_step: float = 0.3
    last_step: float = 0.03


@dataclass(frozen=True)
class ThresholdSettings:
    """The border between the sites. Depths are in apertures, and negative outside."""

    blur_divisor: float = 9.0
    outer_zone: tuple[float, ...] = (-1.3, -0.3)
    inner_depth: float = 2.0
    purest_percentile: float = 10.0
    """The structure's own grey value is this percentile from the extreme, since partial voxels fill a thin one."""
    min_contrast: float = 0.02
    other_tissue: float = 1.5
    """In calibrated images, what has more than this share of the structure's contrast is another tissue."""
    share_range: tuple[float, ...] = (-0.3, 1.2)
    growth_cost: float = 0.25
    """Growth costs this times its depth squared, so that it stops short of neighbours that look alike."""
    mesh_sigma: float = 1.2
    max_logit: float = 8.0
    logit_gain: float = 10.0


@dataclass(frozen=True)
class StackSettings:
    """Where a fit starts and ends in a volume. Quality is the share of the example's likelihood that a fit finds."""

    searched_slices: int = 24
    min_quality: float = 0.4
    review_quality: float = 0.45
    faded_share: float = 0.5
    """The structure has ended where the quality falls to this share of the first slice's."""
    vanished_share: float = 0.06
    """It has also ended where its area is this share of its greatest, or grows by `regrowth` after it had halved."""
    regrowth: float = 1.35


@dataclass(frozen=True)
class LociSettings:
    scales: ScaleSettings = field(default_factory=ScaleSettings)
    posterior: PosteriorSettings = field(default_factory=PosteriorSettings)
    pose: PoseSettings = field(default_factory=PoseSettings)
    sites: SiteSettings = field(default_factory=SiteSettings)
    threshold: ThresholdSettings = field(default_factory=ThresholdSettings)
    stack: StackSettings = field(default_factory=StackSettings)
    doubts: DoubtSettings = field(default_factory=DoubtSettings)
