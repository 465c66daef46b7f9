"""Training the auto-context pass on what the locator makes of augmented views."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy.special import expit

from ..geometry.filters import random_field, resample, smooth
from ..geometry.image import Array, Image, affine_from
from ..progress import Progress, span
from .cascade import Layout
from .context import Context, ContextPass, ContextSettings
from .locator import Locator
from .locator_training import attention, attention_shares, targets_at, train_shared_pass
from .region_views import RegionView
from .sampling import draw_examples, draw_indices

SAMPLES = 2_000_000
PATIENCE = 1.4
"""It learns for this many times as long as the first pass."""
WANTED_SHARE = 0.85
"""Of each region but the largest, it tries to propose this share of the usual size."""
# In log-odds, and in voxels.
MAX_NOISE, MAX_SHIFT = 2.5, 0.6


def _degraded(field: Image, limit: float, rng: np.random.Generator) -> Image:
    """Shift and roughen one structure's log-odds: on training cases the first pass errs less than on new ones."""
    strength = rng.random()
    shift = rng.normal(0, MAX_SHIFT * strength * field.grid.spacing[::-1])
    logits = resample(field.moved(affine_from(np.eye(field.ndim), shift)), field.grid)
    noise = MAX_NOISE * strength * random_field(logits.shape, rng.uniform(3, 8), rng)
    changed = np.clip(logits * np.float32(rng.uniform(0.7, 1.1)) + noise * (logits > 1 - limit), -limit, limit)
    return field.with_array(np.where(logits > 0.01 - limit, changed, logits))


def _examples(
    locator: Locator,
    layout: Layout,
    shares: Mapping[int, float],
    view: RegionView,
    count: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    fields = [_degraded(each, layout.settings.max_logit, rng) for each in locator.fields(view)]
    context = Context(view, fields, ContextSettings())
    band = context.band(view.grid, layout.spacing)
    truths = {label: view.truth(label, band.grid) for label in shares if label in view.case.truths}
    weights = np.zeros(band.array.shape, np.float32)
    for label, field in zip(shares, fields, strict=True):
        if view.shows(label):
            box, near = attention(truths[label])
            weights[box] += 0.5 * shares[label] * near
            # Where the first pass is wrong, too.
            doubt = resample(field.with_array(smooth(np.minimum(expit(field.array), 0.3), 0.5)), band.grid)
            weights += 0.4 * shares[label] * doubt / doubt.sum()
    weights = (weights + 0.1 * weights.sum() / band.array.sum()) * band.array * view.known(band.grid) + 1e-12
    voxels = draw_indices(weights, count, rng)
    return context.features(view, layout, band.grid).at(voxels), targets_at(voxels, truths, list(shares), locator.heads)


def train_context(
    locator: Locator,
    views: Sequence[RegionView],
    neighbours: Sequence[int],
    layout: Layout,
    effort: float,
    rng: np.random.Generator,
    progress: Progress,
) -> ContextPass:
    shares = attention_shares(locator.heads, neighbours)
    draw = partial(_examples, locator, layout, shares)
    features, targets = draw_examples(draw, views, round(SAMPLES * effort / len(views)), rng, span(progress, 0, 0.4))
    stage = train_shared_pass(
        layout, features, targets, locator.heads, True, PATIENCE * effort, rng, span(progress, 0.4, 1)
    )
    _, *minor = (
        WANTED_SHARE
        * float(np.median([v.case.truths[head.label].volume for v in views if head.label in v.case.truths]))
        for head in locator.heads
    )
    return ContextPass(stage, (0.0, *minor))
