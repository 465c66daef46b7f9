"""Training regions: a graph for each, and an appearance whose first pass they share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice

import numpy as np
from numpy.typing import ArrayLike

from ...appearance.augmentation import Variation
from ...appearance.cascade import Layout
from ...appearance.cascade_training import Lesson, first_lessons, train_cascade
from ...appearance.context_training import train_context
from ...appearance.intensity import GreyScale, Pyramid
from ...appearance.layouts import context_layout, plan_layouts
from ...appearance.leaks import LeakGuard
from ...appearance.learned_region import BorderSettings, LearnedRegion
from ...appearance.locator import Head, Locator
from ...appearance.locator_training import calibrated_locator, train_locator
from ...appearance.profiles import Profiles
from ...appearance.region_views import LabelledScan, RegionView, Truth, measure_variation, scarcity
from ...appearance.sampling import draw_indices
from ...correspondence.from_masks import Correspondence, correspond
from ...errors import GraphSegError
from ...geometry import masks
from ...geometry.filters import shrink
from ...geometry.image import Array, Image
from ...geometry.mesh import Mesh
from ...geometry.pose import align, radius
from ...method.examples import Example
from ...method.interface import Region
from ...method.settings import Settings
from ...progress import Progress, in_parallel, span, threaded
from ...shape.edges import learn_shape
from ..model import Group, Level, RegionModel
from .between import Between, train_anatomy
from .graphs import NamedEdges, change_between_pairs, edges_among, with_variants
from .preparation import Alignment, choose_alignment, choose_grey, finest_spacing, load_scans
from .profile_training import plan_profiles, train_profiles

VIEWS = {2: 300, 3: 200}
# A contour can take any region's outline, but a surface of fixed topology would close real tunnels, such as vessels.
GRAPH_SHARE = {2: 0.6, 3: 0.15}
# In a radiograph structures lie over each other, so a border that is followed far tends to leak.
BORDER = {2: BorderSettings(front_runs=0, coarse_prior_weight=0.15), 3: BorderSettings()}
# A second pass that has seen few patients follows a border into neighbours, so the first pass counts this much more.
SCARCE_PRIOR_WEIGHT = {2: 0.0, 3: 0.2}
# The step and the reach of a region's graph search, in the second pass's voxels.
SEARCH = {2: (0.6, 4.8), 3: (0.8, 0.8)}
# A region's passes train as long as the largest one's, times this power of its relative size, but at least this share.
EFFORT_POWER, MIN_EFFORT = 0.25, 0.4
MIN_DETAIL = 0.2
USUALLY = 0.7
# The locator's grid suits the largest region. If one has less than this share of its diameter, a finer pass follows.
CONTEXT_DIAMETER = 0.4
# That pass is slow to run, so it, and the passes that learn from its output, make do with these shares of the views.
CONTEXT_VIEWS, VIEWS_AFTER_CONTEXT = 0.8, 0.5
BENT_SHARE, LATER_BENT_SHARE = 0.8, 0.5
# The layers of a region's own passes, by whether it is minor; and a minor one's finest spacing, as a share of the
# largest region's, unless it has less than TINY_SHARE of that one's size.
HIDDEN, MINOR_SPACING, TINY_SHARE = {False: (192, 96), True: (128, 64)}, 0.85, 0.03
# A region whose volume over its area is under so many of its second pass's voxels is too thin for its mesh to correct.
THIN_VOXELS = 2.4

type Overlaps = Sequence[set[int]]
"""The pairs of labels that share voxels."""


@dataclass(frozen=True)
class MatchedRegion:
    """A region with the `examples` that label it, their corresponding landmarks, and how they are aligned."""

    region: Region
    examples: Sequence[Example]
    matched: Correspondence
    alignment: Alignment
    edges: Array

    @classmethod
    def of(
        cls,
        examples: Sequence[Example],
        label: int,
        name: str,
        points: Array,
        graph: NamedEdges,
        largest: "MatchedRegion | None",
        progress: Progress,
    ) -> "MatchedRegion":
        """Find the landmarks of one label. The cases' named (s, k, d) `points` anchor its outline.

        The model's `largest` region, unless this is it, sets the size of a surface's triangles. And if that lies
        upright, so do the scans: a gallbladder may point any way in an upright patient.
        """
        outlines = [example.masks[label] for example in examples]
        sizes = tuple(np.quantile(list(map(masks.size, outlines)), [0, 0.5, 1]).tolist())
        cut = np.mean([masks.reaches_edge(mask, each.grid) for mask, each in zip(outlines, examples, strict=True)])
        region = Region(
            name,
            label,
            sizes,
            size_margin=Region.size_margin * (1 + scarcity(len(examples))),
            usually_partial=bool(cut > USUALLY),
        )
        detail, upright = 1.0, largest is not None and largest.alignment.transform_type == "translation"
        if largest is not None and outlines[0].ndim == 3:
            detail = max((sizes[1] / largest.region.sizes[1]) ** (2 / 3), MIN_DETAIL)
        matched = correspond(outlines, points, progress, [example.image for example in examples], detail, upright)
        edges = edges_among(_landmark_names(name, matched), graph)
        edges = edges if len(edges) else Mesh(matched.shapes[0], matched.cells).edges
        return cls(region, examples, matched, choose_alignment(matched.shapes, "translation", upright), edges)

    @property
    def posed(self) -> Array:
        return self.alignment.apply(self.matched.shapes)

    def model(
        self,
        scans: Sequence[Pyramid],
        grey: GreyScale,
        spacing: Array,
        appearance: LearnedRegion | Profiles,
        levels: Sequence[Level],
        variants: Sequence[str],
    ) -> RegionModel:
        return RegionModel(
            landmark_names=_landmark_names(self.region.name, self.matched),
            shape=learn_shape(align(self.posed, "similarity")[0], self.posed, self.edges, variants),
            grey=grey,
            spacing=spacing,
            appearance=appearance,
            levels=tuple(with_variants(level, variants) for level in levels),
            transform_type=self.alignment.transform_type,
            rotations=self.alignment.rotations,
            pose_search=self.alignment.search(scans, self.posed),
            change=change_between_pairs(self.examples, self.posed, self.edges),
            region=self.region,
            cells=self.matched.cells,
            pieces=self.matched.pieces,
            anchors=self.matched.anchors,
        )


def examples_of(regions: Sequence[MatchedRegion]) -> list[Example]:
    """Return the cases that label any of the regions."""
    return list({example.name: example for each in regions for example in each.examples}.values())


def _landmark_names(name: str, matched: Correspondence) -> tuple[str, ...]:
    return tuple(f"{name}-{number + 1}" for number in range(matched.shapes.shape[1]))


def _grey_scale(examples: Sequence[Example], labels: Sequence[int], calibrated: bool) -> GreyScale:
    def probes(example: Example) -> Array:
        outlines = [example.masks[label] for label in labels if label in example.masks]
        step = sum(each.array.size for each in outlines) // 20_000 + 1
        return np.vstack([each.grid.to_world(np.argwhere(each.array)[::step]) for each in outlines])

    return choose_grey(examples, list(map(probes, examples)), calibrated)


def _layouts(region: MatchedRegion, calibrated: bool, rivals: bool = False, finest: ArrayLike = 0) -> list[Layout]:
    scan_size = float(np.median([np.prod(each.grid.shape) * each.grid.voxel_size for each in region.examples]))
    return plan_layouts(
        region.region.sizes[1], scan_size, np.maximum(finest_spacing(region.examples), finest), calibrated, rivals
    )


def train_with_profiles(region: MatchedRegion, settings: Settings, progress: Progress) -> RegionModel:
    examples, calibrated, ndim = region.examples, bool(settings.calibrated), region.posed.shape[2]
    grey, spacing = _grey_scale(examples, [region.region.label], calibrated), _layouts(region, calibrated)[-1].spacing
    scans = load_scans(examples, grey, spacing, region.alignment.poses, span(progress, 0, 0.05))
    size = radius(align(region.posed, "similarity")[0].mean(0))
    plan = plan_profiles(size, float(finest_spacing(examples).min()), ndim)
    found = train_profiles(scans, region.posed, region.edges, *plan, settings.rho, True, span(progress, 0.05, 1))
    return region.model(scans, grey, spacing, *found, settings.variants)


def _labelled(
    example: Example, scan: Pyramid, pose: Array, labels: Sequence[int], spacing: Array, margin: float
) -> LabelledScan:
    def soft(mask: Image) -> Image:
        return shrink(mask.canonical().padded(int(margin / mask.grid.spacing.min()) + 2), spacing).moved(pose)

    outlines = {**example.neighbours, **example.masks}
    truths = {label: Truth(soft(outlines[label]), scan) for label in labels if label in outlines}
    return LabelledScan(scan, truths, Pyramid(soft(example.ignored), compact=True) if example.ignored else None)


def _views(
    cases: Sequence[LabelledScan],
    variations: Mapping[int, Variation],
    own: Sequence[int],
    rng: np.random.Generator,
    count: float,
    bent_share: float,
) -> list[RegionView]:
    """Return at least one view of each case, around one of the regions `own`; more often around a large one."""
    views, more = [], max(round(count) - len(cases), 0)
    # A case that labels more of the regions has more to teach.
    weights = np.sqrt([sum(label in case.truths for label in own) for case in cases])
    for case in [*cases, *(cases[k] for k in rng.permutation(draw_indices(weights, more, rng)))]:
        volumes = np.array([case.truths[label].volume if label in case.truths else 0 for label in own])
        centred = int(rng.choice(own, p=volumes / volumes.sum()))
        views.append(RegionView(case, variations, centred, rng.random() < bent_share, rng))
    return views


def _train_locator(
    views: Callable[[float], list[RegionView]],
    heads: Sequence[Head],
    neighbours: Sequence[int],
    layouts: Sequence[Layout],
    effort: float,
    rng: np.random.Generator,
    progress: Progress,
) -> Locator:
    """Train the first pass, and the auto-context pass if there is a second layout; each on views of its own."""
    count, (first, *second) = VIEWS[len(layouts[0].spacing)] * effort, layouts
    report = span(progress, 0, split := 0.3 if second else 1)
    locator = train_locator(views(count), heads, neighbours, first, bool(second), effort, rng, report)
    if not second:
        return locator
    shown, report = views(CONTEXT_VIEWS * count), span(progress, split, 1, "context: ")
    return replace(locator, context=train_context(locator, shown, neighbours, second[0], effort, rng, report))


def _train_border(
    region: MatchedRegion,
    lessons: Sequence[Lesson],
    layouts: Sequence[Layout],
    minor: bool,
    effort: float,
    rng: np.random.Generator,
    progress: Progress,
) -> LearnedRegion:
    """Train a region's own two passes. A `minor` region has been roughly outlined by auto-context already."""
    (cells, pieces), ndim = (region.matched.cells, region.matched.pieces), len(layouts[0].spacing)
    outliner, finisher = train_cascade(lessons, layouts, pieces, HIDDEN[minor], effort, rng, progress)
    prior = BORDER[ndim].coarse_prior_weight + SCARCE_PRIOR_WEIGHT[ndim] * scarcity(len(region.examples))
    # A minor region has little left to follow, and following leaks.
    settings = replace(BORDER[ndim], repeated=not minor, coarse_prior_weight=prior)
    mean = Mesh(align(region.posed, "similarity")[0].mean(0), cells)
    if ndim == 3 and mean.volume() / mean.area() < THIN_VOXELS * layouts[0].spacing.min():
        return LearnedRegion(outliner, finisher, cells, pieces, 0.0, replace(settings, veto_weight=0.0))
    guard = LeakGuard(mean.vertices) if settings.repeated and settings.front_runs and pieces == 1 else None
    return LearnedRegion(outliner, finisher, cells, pieces, GRAPH_SHARE[ndim], settings, guard)


def _heads(regions: Sequence[MatchedRegion], labels: Sequence[int], overlaps: Overlaps) -> list[Head]:
    def rivals(label: int) -> tuple[int, ...]:
        return tuple(k for k, other in enumerate(labels) if other != label and {label, other} not in overlaps)

    return [Head(each.region.label, each.matched.pieces, rivals(each.region.label), 1.0) for each in regions]


def train_together(
    regions: Sequence[MatchedRegion],
    neighbours: Sequence[int],
    overlaps: Overlaps,
    between: Between,
    settings: Settings,
    progress: Progress,
) -> tuple[Group, list[RegionModel]]:
    """Train regions, the largest first, that lie in one pose. Their locator also learns the labels `neighbours`."""
    own, calibrated, largest = [each.region.label for each in regions], bool(settings.calibrated), regions[0]
    labels, ndim = [*own, *neighbours], largest.posed.shape[2]
    heads, shares = (
        _heads(regions, labels, overlaps),
        [each.region.sizes[1] / largest.region.sizes[1] for each in regions],
    )
    coarse, middle, fine = _layouts(largest, calibrated)
    # In a picture the locator's grid is fine enough for small regions, and auto-context makes them worse.
    in_context = ndim == 3 and shares[-1] ** (1 / ndim) < CONTEXT_DIAMETER
    layouts = [
        _layouts(
            each, calibrated, bool(head.rivals), MINOR_SPACING * fine.spacing * (in_context and share > TINY_SHARE)
        )[1:]
        for each, head, share in zip(regions, heads, shares, strict=True)
    ]
    examples, spacing = examples_of(regions), np.min([each[-1].spacing for each in layouts], axis=0)
    grey, rng = _grey_scale(examples, own, calibrated), np.random.default_rng(settings.seed)
    poses = largest.alignment.poses if len(regions) == 1 else np.array([np.eye(ndim + 1)] * len(examples))
    scans = load_scans(examples, grey, spacing, poses, span(progress, 0, 0.03))
    cases = list(
        threaded(
            lambda k: _labelled(examples[k], scans[k], poses[k], labels, spacing, 3 * coarse.spacing.max()),
            range(len(scans)),
        )
    )

    variations = {label: measure_variation(cases, label, grey, settings.unenhanced is not False) for label in labels}
    variations |= {label: replace(variations[label], lesion_contrast=0.0) for label in neighbours}
    views, count = partial(_views, cases, variations, own, rng), VIEWS[ndim] * settings.effort
    shared, report = (
        [coarse, *[context_layout(middle.spacing, calibrated)] * in_context],
        span(progress, 0.03, 0.45, "pass 1: "),
    )
    # Bending a volume is slow, and a large region's own passes there gain from it only if cases are few.
    few = BENT_SHARE * scarcity(len(cases))
    bent = partial(views, bent_share=BENT_SHARE)
    locator = _train_locator(bent, heads, neighbours, shared, settings.effort, rng, span(report, 0, 0.8))
    shown = views(count * (VIEWS_AFTER_CONTEXT if in_context else 1), max(few, LATER_BENT_SHARE * in_context))
    found = threaded(partial(first_lessons, locator), shown, span(report, 0.8, 1), "estimating")
    lessons, seeds = [lesson for each in found for lesson in each], rng.integers(2**31, size=len(regions))
    reports = in_parallel(span(progress, 0.45, 1), len(regions))

    def train(number: int) -> RegionModel:
        each, scale = regions[number], max(shares[number] ** EFFORT_POWER, MIN_EFFORT)
        if not (chosen := [lesson for lesson in lessons if lesson.label == each.region.label]):
            raise GraphSegError(f"No training view shows the {each.region.name}; raise the effort.")
        chosen = list(islice(cycle(chosen), max(round(scale * count), len(cases))))
        report, minor = span(reports[number], 0, 1, f"{each.region.name}: "), in_context and number > 0
        border = _train_border(
            each, chosen, layouts[number], minor, scale * settings.effort, np.random.default_rng(seeds[number]), report
        )
        step, reach = (voxels * float(layouts[number][0].spacing.min()) for voxels in SEARCH[ndim])
        return each.model(scans, grey, spacing, border, [Level(step, reach, 0, 60, 1.0)], settings.variants)

    models = list(threaded(train, range(len(regions))))
    names = {each.region.label: each.region.name for each in regions} | dict.fromkeys(neighbours, "")
    by_name, counts = dict(zip((each.name for each in examples), cases, strict=True)), [head.pieces for head in heads]
    anatomy = train_anatomy(by_name, poses, names, counts + [1] * len(neighbours), between)
    return Group(calibrated_locator(locator, cases), anatomy), models
