"""Training the locator on augmented views."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..geometry import masks
from ..geometry.filters import smooth
from ..geometry.image import Array
from ..progress import Progress, span, threaded
from .cascade import Layout, Pass
from .locator import Head, Locator
from .network import DROPOUTS, WEIGHT_DECAY, logistic_gradient, softmax_gradient, train_network
from .region_views import LabelledScan, RegionView, scarcity
from .sampling import draw_examples, draw_indices
from .stencil import far_sides

# For one structure, and for several.
HIDDEN = {False: (192, 96), True: (256, 128)}
SAMPLES = {False: 800_000, True: 1_200_000}
STEPS = 5000
"""For one structure; they grow with the root of the number of structures."""
COMMON_SHARE = {False: 0.05, True: 0.01}
CALIBRATION_CASES = 20
# A region under this share of the largest one fills too few of the locator's voxels to have a confidence.
MIN_CONFIDENT_SHARE = 0.06


def attention(truth: Array) -> tuple[tuple[slice, ...], Array]:
    """Return the box around a structure, and weights there that sum to 1: high at its border, lower around it."""
    box = masks.bounding_box(truth >= truth.max() / 2, 8)
    near, soft = np.minimum(smooth(truth[box], 4), 0.15 * truth.max()) + 1e-9, smooth(truth[box], 1)
    border = soft * (1 - soft) + 1e-9
    return box, 0.58 * near / near.sum() + 0.42 * border / border.sum()


def attention_shares(heads: Sequence[Head], neighbours: Sequence[int]) -> dict[int, float]:
    """Return each output's share of the examples, by label: the regions get as many as their neighbours."""
    return {head.label: 1 / len(heads) for head in heads} | {label: 1 / len(neighbours) for label in neighbours}


def targets_at(voxels: Array, truths: Mapping[int, Array], labels: Sequence[int], heads: Sequence[Head]) -> Array:
    """Return how much of each voxel every one of the `labels` fills; NaN if that is unknown."""
    targets = np.full((len(voxels), len(labels)), np.nan, np.float32)
    for output, label in enumerate(labels):
        if label in truths:
            targets[:, output] = truths[label].flat[voxels]
    for output, head in enumerate(heads):
        # Within one structure, its rivals are known to be absent even where the case does not label them.
        for own, others in ([output], head.rivals), (head.rivals, [output]):
            block = np.ix_((targets[:, own] > 0.5).any(1), np.array(others, int))
            targets[block] = np.nan_to_num(targets[block])
    return targets


def _examples(
    layout: Layout,
    heads: Sequence[Head],
    shares: Mapping[int, float],
    view: RegionView,
    count: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return the features of `count` voxels of a view, and how much of each every structure fills; NaN if unknown."""
    features = layout.whole_scan(view)
    truths = {label: view.truth(label, features.core) for label in shares if label in view.case.truths}
    weights = np.zeros(features.core.shape)
    for label in filter(view.shows, truths):
        box, near = attention(truths[label])
        weights[box] += shares[label] * near
    # Air and other flat stretches teach little.
    busy = np.abs(features.plane(0) - smooth(features.plane(0), 3)) + 2
    weights = 0.6 * weights / max(weights.sum(), 1e-9) + 0.4 * busy / busy.sum()
    voxels = draw_indices(weights * view.known(features.core), count, rng)
    return features.at(voxels), targets_at(voxels, truths, list(shares), heads)


def train_shared_pass(
    layout: Layout,
    features: Array,
    targets: Array,
    heads: Sequence[Head],
    sharp: bool,
    effort: float,
    rng: np.random.Generator,
    progress: Progress,
) -> Pass:
    """Train a network with an output for each column of `targets`.

    A `sharp` one is less regularised, and its classes compete, as small regions need. Otherwise it stays unsure of
    the neighbours: were it sure, a region's later passes would trust it too far, and lose lobes to them.
    """
    outputs = targets.shape[1]
    softmax = sharp and all(len(head.rivals) == outputs - 1 for head in heads)
    layers, steps = (*HIDDEN[outputs > 1], outputs), round(STEPS * outputs**0.5 * effort)
    regularisation = DROPOUTS[len(layout.spacing)], WEIGHT_DECAY / (outputs**0.5 if sharp else 1)
    swaps = far_sides(layout.channels, layout.spacing, rng)
    gradient = softmax_gradient if softmax else logistic_gradient
    return Pass(
        layout,
        train_network(features, targets, layers, gradient, steps, rng, progress, *regularisation, swaps),
        softmax,
    )


def train_locator(
    views: Sequence[RegionView],
    heads: Sequence[Head],
    neighbours: Sequence[int],
    layout: Layout,
    sharp: bool,
    effort: float,
    rng: np.random.Generator,
    progress: Progress,
) -> Locator:
    """Train one network for the `heads` and for the labels `neighbours`; `sharp` is that of `train_shared_pass`."""
    shares = attention_shares(heads, neighbours)
    several, cases = len(shares) > 1, list({id(view.case): view.case for view in views}.values())
    draw, per_view = partial(_examples, layout, heads, shares), round(SAMPLES[several] * effort / len(views))
    features, targets = draw_examples(draw, views, per_view, rng, span(progress, 0, 0.4))
    stage = train_shared_pass(layout, features, targets, heads, sharp, effort, rng, span(progress, 0.4, 1))
    for output, label in enumerate(shares):
        # Its examples show a small structure far more often than a scan does, which makes it too eager.
        own = [case for case in cases if label in case.truths]
        filled = np.median([c.truths[label].volume / np.prod(c.scan.grid.shape) / c.scan.grid.voxel_size for c in own])
        stage.network.biases[-1][output] += min(0.4 * np.log(filled / shares[label] / COMMON_SHARE[sharp]), 0)
    return Locator(stage, tuple(heads))


def _enough(cases: Sequence[LabelledScan], heads: Sequence[Head]) -> list[LabelledScan]:
    """Return the first cases that label each head's region."""
    firsts = [[k for k, case in enumerate(cases) if head.label in case.truths][:CALIBRATION_CASES] for head in heads]
    return [cases[k] for k in sorted(set().union(*firsts))]


def calibrated_locator(locator: Locator, cases: Sequence[LabelledScan]) -> Locator:
    """Return the locator with its heads' confidence on the training cases."""
    cases = _enough(cases, locator.heads)

    def confidences(case: LabelledScan) -> list[float]:
        fields = locator.fields(case.scan)
        return [
            locator.location(k, fields).confidence if h.label in case.truths else np.nan
            for k, h in enumerate(locator.heads)
        ]

    # The fewer the cases, the more confident it is of them than of any other.
    usual = (np.nanmedian(list(threaded(confidences, cases)), axis=0) / (1 + 2 * scarcity(len(cases)))).tolist()
    volumes = [np.median([c.truths[h.label].volume for c in cases if h.label in c.truths]) for h in locator.heads]
    heads = [
        replace(
            head, reference_confidence=max(confidence, 0.01) if volume >= MIN_CONFIDENT_SHARE * max(volumes) else None
        )
        for head, confidence, volume in zip(locator.heads, usual, volumes, strict=True)
    ]
    return replace(locator, heads=tuple(heads))
