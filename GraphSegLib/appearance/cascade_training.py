"""Training the passes of a region's cascade on augmented views."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..geometry import masks
from ..geometry.filters import random_field, smooth
from ..geometry.image import Array, Image
from ..progress import Progress, share, span, threaded
from .augmentation import RegionView, Variation, random_pose
from .cascade import CascadeSettings, Estimate, Layout, Pass, confident_share, without_strays
from .intensity import GreyScale, Pyramid
from .network import logistic_gradient, train_network
from .stencil import Recipe, build_channels

# Rows are (feature image, blur, {radius: samples}), in voxels.
LOCATE: Recipe = (
    ("intensity", 0, {1: 0, 2.2: 20}),
    ("intensity", 0.9, {3.4: 24, 5: 28}),
    ("intensity", 1.8, {7.5: 28, 10.5: 28, 14: 28}),
    ("edges", 0, {1.2: 6, 2.5: 12}),
    ("edges", 1.5, {4.5: 14, 9: 14}),
)
OUTLINE: Recipe = (
    ("intensity", 0, {1.2: 8, 2.4: 14}),
    ("intensity", 1.2, {4.2: 18, 7: 18}),
    ("intensity", 2.5, {10: 18}),
    ("contrast", 0, {1: 0, 2.2: 18, 3.4: 18}),
    ("likeness", 1, {2: 8, 4.5: 16, 7: 16}),
    ("edges", 0, {1.2: 6, 2.5: 12}),
    ("odds", 0, {2: 8}),
    ("inside", 1.5, {4.5: 14, 9: 18}),
)
NARROW_BAND: Recipe = (
    ("intensity", 0, {1: 0, 2.2: 14}),
    ("intensity", 1.2, {4: 16, 7: 16}),
    ("contrast", 0, {1: 0, 2.2: 20, 3.4: 20}),
    ("likeness", 1, {2: 8, 5: 16}),
    ("edges", 0, {1.2: 6, 2.5: 12}),
    ("odds", 0, {2: 8, 4: 12}),
    ("inside", 2, {7: 16}),
)
HIDDEN = (192, 96)
# Where grey values are arbitrary, every pass also sees the image with its local contrast evened out.
UNCALIBRATED: Recipe = (
    ("detail", 0, {1.2: 8, 2.5: 12, 4: 12}),
    ("detail", 1.2, {6.5: 16}),
    ("relief", 1, {3: 8, 7: 12, 12: 16}),
)
# A ring needs fewer samples than a sphere, so in 2D the outer ones reach further.
WIDENING = {2: 1.8, 3: 1.0}
VIEWS = {2: 300, 3: 200}
# Volumes show a network far more places than pictures do, so it needs less regularisation.
DROPOUT = {2: 0.12, 3: 0.05}
ROTATION = 0.12
SAMPLES = 800_000
STEPS = 5000
COMMON_SHARE = 0.05
GROSS_ERRORS = 0.6
"""The share of views in which the second pass starts from an estimate that lacks an end, or has a false bulge."""
PATCHES, PATCH = {2: 4, 3: 2}, 36

# How many voxels the structure fills in the first and in the last pass, by dimension.
COARSE_VOXELS = {2: 900, 3: 8000}
FINE_VOXELS = {2: 40_000, 3: 300_000}
# A small structure in a large scan is located on a coarser grid, to keep the search cheap.
SEARCH_VOXELS = {2: 20_000, 3: 400_000}
MIN_LOCATED_VOXELS = {2: 60, 3: 200}


def _spacing(voxel: float, finest: Array) -> Array:
    """Return the spacing, as even as the data's `finest` allows, whose voxel has the size `voxel`."""
    step = voxel ** (1 / len(finest))
    for _ in range(20):
        step *= (voxel / np.maximum(step, finest).prod()) ** (1 / len(finest))
    return np.maximum(step, finest)


def plan_layouts(structure_size: float, scan_size: float, finest: Array, calibrated: bool) -> list[Layout]:
    """Derive the passes' grids from the typical sizes of structure and scan and the data's `finest` spacing."""
    ndim = len(finest)
    search = min(scan_size / SEARCH_VOXELS[ndim], structure_size / MIN_LOCATED_VOXELS[ndim])
    fine = _spacing(structure_size / FINE_VOXELS[ndim], finest)
    coarse = _spacing(max(structure_size / COARSE_VOXELS[ndim], search), np.full(ndim, 1.5 * finest.min()))
    coarse = np.maximum(coarse, fine)
    middle = _spacing(np.sqrt(fine.prod() * coarse.prod()), finest)
    extra, settings = UNCALIBRATED * (not calibrated), CascadeSettings()
    layouts = [Layout(coarse, build_channels(LOCATE + extra, coarse), 0.0, settings)]
    for step, recipe, band in (middle, OUTLINE, 6.0), (fine, NARROW_BAND, 4.0):
        wide = WIDENING[ndim]
        rows = [
            (name, blur * (1 + wide) / 2, {r * wide if r > 4 else r: n for r, n in shells.items()})
            for name, blur, shells in recipe + extra
        ]
        layouts.append(Layout(step, build_channels(tuple(rows), step), band * float(step.min()), settings))
    return layouts


def measure_variation(
    scans: Sequence[Pyramid], truths: Sequence[Pyramid], grey: GreyScale, unenhanced: bool = False
) -> Variation:
    inner, outer, sizes = [], [], []
    for scan, truth in zip(scans, truths, strict=True):
        sizes.append(masks.diameter(truth.image.array.sum() * truth.grid.voxel_size, truth.grid.ndim))
        level = truth.level(np.full(truth.grid.ndim, sizes[-1] / 30))
        intensity, inside = scan.render(level.grid), level.array >= level.array.max() / 2
        inner.append(np.median(intensity[inside]))
        outer.append(np.median(intensity[~inside] if not inside.all() else intensity))
    contrast = float(np.median(np.subtract(outer, inner)))
    stretch = float(np.clip(1.3 * np.log(sizes).std(), 0.09, 0.16))
    return Variation(
        float(np.median(sizes)),
        ROTATION,
        grey.window is not None,
        stretch,
        float(np.std(inner)),
        contrast,
        grey.window if unenhanced else None,
    )


def _degraded(prior: Image, size: float, gross: float, limit: float, rng: np.random.Generator) -> Image:
    """Degrade an estimate: on its own training cases a pass errs less than it will on new ones."""
    strength, chance = rng.uniform(0, 1, 2)
    cut, bulge = chance < gross / 2, chance < gross
    prior = prior.padded(int(0.4 * size / prior.grid.spacing.min()) * bool(bulge and not cut), -limit)
    field = random_field(prior.array.shape, size / 6 / prior.grid.spacing, rng)
    blurred = smooth(prior.array, rng.uniform(0, 1.2))
    logits = np.clip(blurred + 2.5 * strength * field * (blurred > 1 - limit), -limit, limit)
    if cut and (inside := np.argwhere(logits > 0)).size:
        # Losing a whole end of the structure teaches the pass to follow it beyond the estimate.
        direction = rng.normal(size=prior.ndim) * prior.grid.spacing
        heights = sum(
            index * step for index, step in zip(np.ogrid[tuple(map(slice, logits.shape))], direction, strict=True)
        )
        beyond = (heights - np.quantile(inside @ direction, rng.uniform(0.6, 0.98))) / np.linalg.norm(direction)
        logits = np.minimum(logits, np.maximum(field - beyond * rng.uniform(1, 4), -limit))
    elif bulge and (inside := np.argwhere(logits > 0)).size:
        # A false bulge teaches it to tell the structure from the neighbours that it has grown into.
        reach = rng.uniform(0.15, 0.4) * size / prior.grid.spacing
        centre = inside[(inside @ rng.normal(size=prior.ndim)).argmax()]
        offsets = zip(np.ogrid[tuple(map(slice, logits.shape))], centre, reach, strict=True)
        depth = (1 - np.sqrt(sum(((index - at) / radius) ** 2 for index, at, radius in offsets))) * reach.min()
        logits = np.maximum(logits, np.minimum(field + 2 * depth, rng.uniform(1, limit)))
    pose = random_pose(prior.grid.bounds.mean(0), 0.015 * strength, 0.015 * strength, rng)
    pose[:-1, -1] += rng.normal(0, 0.4 * strength * prior.grid.spacing.min(), prior.ndim)
    return Image(logits.astype(np.float32), pose @ prior.affine)


def _draw(weights: Array, count: int, rng: np.random.Generator) -> Array:
    cumulative = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(cumulative, (np.arange(count) + rng.random(count)) / count * cumulative[-1])


def _locator_examples(layout: Layout, view: RegionView, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    features = layout.whole_scan(view)
    truth = view.truth(features.core)
    near, soft = np.minimum(smooth(truth, 4), 0.15) + 1e-9, smooth(truth, 1)
    border = soft * (1 - soft) + 1e-9
    # Air and other flat stretches teach little.
    busy = np.abs(features.plane(0) - smooth(features.plane(0), 3)) + 2
    weights = 0.35 * near / near.sum() + 0.25 * border / border.sum() + 0.4 * busy / busy.sum()
    voxels = _draw(weights * view.known(features.core), count, rng)
    return features.at(voxels), truth.flat[voxels]


def _examples(
    layout: Layout, count: int, gross: float, job: tuple[RegionView, Image | None, int]
) -> tuple[Array, Array]:
    """Return the features and the truth of `count` voxels of one view, most of them near the border."""
    view, prior, seed = job
    rng = np.random.default_rng(seed)
    if prior is None:
        return _locator_examples(layout, view, count, rng)
    estimate = Estimate.of(
        view, _degraded(prior, view.variation.size, gross, layout.settings.max_logit, rng), layout.settings
    )
    before, band = layout.band_around(view, estimate.field)
    weights = band * view.known(before.grid) * np.where(
        np.abs(before.array) < 4, np.float32(4), np.float32(1)
    ) + np.float32(1e-6)
    shape = np.array(band.shape)
    boxes = [tuple(slice(0, n) for n in shape)]
    if band.size > 2 * PATCHES[band.ndim] * PATCH**band.ndim:
        # Features of a few patches cost a fraction of the whole grid's, and time buys more in further views.
        centres = np.transpose(np.unravel_index(_draw(weights, PATCHES[band.ndim], rng), band.shape))
        boxes = [
            tuple(slice(max(c - PATCH // 2, 0), min(c + PATCH // 2, n)) for c, n in zip(at, shape, strict=True))
            for at in centres
        ]
    drawn = []
    for box in boxes:
        core, voxels = before.grid.window(box), _draw(weights[box], count // len(boxes), rng)
        drawn.append((layout.features(view, estimate, core).at(voxels), view.truth(core).flat[voxels]))
    features, truth = map(np.concatenate, zip(*drawn, strict=True))
    return features, truth


def _estimate(stage: Pass, pieces: int, job: tuple[RegionView, Image | None]) -> Image:
    (view, prior), settings = job, stage.layout.settings
    if prior is not None:
        return without_strays(stage.refine(view, Estimate.of(view, prior, settings)), pieces, settings)
    field = stage.locate(view)
    # Far false alarms are the first pass's business; they would only waste the later ones' examples.
    near = smooth(view.truth(field.grid), 5)
    return without_strays(
        field.with_array(np.where(near > 0.01 * near.max(), field.array, -settings.max_logit)), pieces, settings
    )


def train_cascade(
    scans: Sequence[Pyramid],
    truths: Sequence[Pyramid],
    ignored: Sequence[Pyramid | None],
    layouts: Sequence[Layout],
    variation: Variation,
    pieces: int,
    effort: float,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[list[Pass], float]:
    """Train a pass for each layout, on the estimates of the one before; also return the reference confidence."""
    cases = np.arange(max(len(scans), round(VIEWS[scans[0].grid.ndim] * effort))) % len(scans)
    views = [RegionView(scans[case], truths[case], variation, rng, ignored[case]) for case in cases.tolist()]
    count = round(SAMPLES * effort / len(views))
    priors: Sequence[Image | None] = [None] * len(views)
    passes: list[Pass] = []
    for number, layout in enumerate(layouts):
        report = share(progress, number, len(layouts), f"pass {number + 1}: ")
        if passes:
            estimate = partial(_estimate, passes[-1], pieces)
            priors = list(threaded(estimate, list(zip(views, priors, strict=True)), span(report, 0, 0.2), "estimating"))
        jobs = list(zip(views, priors, rng.integers(2**31, size=len(views)), strict=True))
        examples = threaded(
            partial(_examples, layout, count, GROSS_ERRORS * (number == 1)), jobs, span(report, 0.2, 0.5), "sampling"
        )
        features, targets = map(np.concatenate, zip(*examples, strict=True))
        network = train_network(
            features,
            targets[:, None],
            (*HIDDEN, 1),
            logistic_gradient,
            round(STEPS * effort),
            rng,
            span(report, 0.5, 1),
            DROPOUT[len(layout.spacing)],
        )
        if not passes:
            # Its examples show a small structure far more often than a scan does, which makes it too eager.
            filled = np.median(
                [
                    t.image.array.sum() * t.grid.voxel_size / (s.image.array.size * s.grid.voxel_size)
                    for s, t in zip(scans, truths, strict=True)
                ]
            )
            network.biases[-1][:] += min(0.4 * np.log(filled / COMMON_SHARE), 0)
        passes.append(Pass(layout, network))
    settings = layouts[0].settings
    found = threaded(lambda scan: without_strays(passes[0].locate(scan), pieces, settings), scans[:20])
    return passes, max(float(np.median([confident_share(field.array, settings) for field in found])), 0.01)
