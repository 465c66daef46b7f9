"""Training the passes that follow the locator, each on the estimates of the one before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..geometry import masks
from ..geometry.filters import random_field, smooth
from ..geometry.image import Array, Image
from ..progress import Progress, share, span, threaded
from .augmentation import random_pose
from .cascade import Estimate, Layout, Pass, without_strays
from .locator import Locator
from .network import DROPOUTS, logistic_gradient, train_network
from .region_views import RegionView
from .sampling import draw_examples, draw_indices
from .stencil import far_sides

SAMPLES = 800_000
# For the second pass, and for the third, which gains nothing from more.
STEPS = (5000, 3000)
GROSS_ERRORS = 0.6
"""The share of views in which the second pass starts from an estimate that lacks an end, or has a false bulge."""
# By dimension: in a radiograph, an end does not hide its neighbours.
EXTREMITY_SHARE = {2: 0.0, 3: 0.3}
PATCHES, PATCH = {2: 4, 3: 2}, 36


@dataclass(frozen=True)
class Lesson:
    """A view of the region `label`, with what the passes so far make of it and of its rivals."""

    view: RegionView
    label: int
    prior: Image
    rivals: Image | None


def first_lessons(locator: Locator, view: RegionView) -> list[Lesson]:
    """Return a lesson for each of the locator's regions that the view shows."""
    fields, settings, lessons = locator.fields(view), locator.stage.layout.settings, []
    for number, (head, field) in enumerate(zip(locator.heads, fields, strict=False)):
        if view.shows(head.label):
            # Far false alarms are the locator's business; they would only waste the later passes' examples.
            window = field.crop(
                field.grid.box_around(view.bounds_of(head.label) + np.outer([-1, 1], 14 * field.grid.spacing[::-1]))
            )
            near = smooth(view.truth(head.label, window.grid), 5)
            near = near >= 0.01 * near.max()
            own = window.with_array(np.where(near, window.array, -settings.max_logit)).crop(masks.bounding_box(near, 2))
            rivals = locator.rivals(number, fields, own.grid)
            rivals = rivals and rivals.with_array(rivals.array.astype(np.float16))
            lessons.append(Lesson(view, head.label, without_strays(own, head.pieces, settings), rivals))
    return lessons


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


def _degraded_rivals(rivals: Image, size: float, limit: float, rng: np.random.Generator) -> Image:
    """Make the neighbours less certain than they are on a training case, and lose or invent some of them."""
    field = random_field(rivals.array.shape, size / 3 / rivals.grid.spacing, rng)
    return rivals.with_array(np.clip(rivals.array + rng.uniform(0, 3) * field - rng.uniform(0, 2), -limit, limit))


def _examples(
    layout: Layout, gross: float, lesson: Lesson, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the features and the truth of `count` voxels of one lesson, most of them near the border."""
    view, size, limit = lesson.view, lesson.view.case.truths[lesson.label].size, layout.settings.max_logit
    rivals = lesson.rivals and _degraded_rivals(lesson.rivals, size, limit, rng)
    estimate = Estimate.of(view, _degraded(lesson.prior, size, gross, limit, rng), rivals, layout.settings)
    before, band = layout.band_around(view, estimate.field)
    weights = np.where(np.abs(before.array) < 4, np.float32(4), np.float32(1))
    weights = weights * band * view.known(before.grid) + np.float32(1e-6)
    shape = np.array(band.shape)
    boxes = [tuple(slice(0, n) for n in shape)]
    if band.size > 2 * PATCHES[band.ndim] * PATCH**band.ndim:
        # Features of a few patches cost a fraction of the whole grid's, and time buys more in further views.
        centres = np.transpose(np.unravel_index(draw_indices(weights, PATCHES[band.ndim], rng), band.shape))
        if (end := view.extremity_base(lesson.label)) is not None:
            centres[0] = np.unravel_index(before.grid.nearest(end), band.shape)
        boxes = [
            tuple(slice(max(c - PATCH // 2, 0), min(c + PATCH // 2, n)) for c, n in zip(at, shape, strict=True))
            for at in centres
        ]
    drawn = []
    for box in boxes:
        core, voxels = before.grid.window(box), draw_indices(weights[box], count // len(boxes), rng)
        drawn.append((layout.features(view, estimate, core).at(voxels), view.truth(lesson.label, core).flat[voxels]))
    features, truth = map(np.concatenate, zip(*drawn, strict=True))
    return features, truth


def _after(stage: Pass, pieces: int, lesson: Lesson) -> Lesson:
    settings = stage.layout.settings
    field = stage.refine(lesson.view, Estimate.of(lesson.view, lesson.prior, lesson.rivals, settings))
    return replace(lesson, prior=without_strays(field, pieces, settings))


def train_cascade(
    lessons: Sequence[Lesson],
    layouts: Sequence[Layout],
    pieces: int,
    hidden: Sequence[int],
    effort: float,
    rng: np.random.Generator,
    progress: Progress,
) -> list[Pass]:
    """Train a pass for each layout."""
    # The locator never sees long extremities, since it would then take a neighbour for the structure's end.
    chance = EXTREMITY_SHARE[len(layouts[0].spacing)]
    lessons = [
        replace(each, view=each.view.drawn_out(each.label, rng)) if rng.random() < chance else each for each in lessons
    ]
    passes: list[Pass] = []
    for number, layout in enumerate(layouts):
        report = share(progress, number, len(layouts), f"pass {number + 2}: ")
        if passes:
            lessons = list(threaded(partial(_after, passes[-1], pieces), lessons, span(report, 0, 0.2), "estimating"))
        draw = partial(_examples, layout, GROSS_ERRORS * (number == 0))
        per_view = round(SAMPLES * effort / len(lessons))
        features, targets = draw_examples(draw, lessons, per_view, rng, span(report, 0.2, 0.5))
        steps, dropout = round(STEPS[number] * effort), DROPOUTS[len(layout.spacing)]
        swaps, report = None if number else far_sides(layout.channels, layout.spacing, rng), span(report, 0.5, 1)
        network = train_network(
            features, targets[:, None], (*hidden, 1), logistic_gradient, steps, rng, report, dropout, swaps=swaps
        )
        passes.append(Pass(layout, network))
    return passes
