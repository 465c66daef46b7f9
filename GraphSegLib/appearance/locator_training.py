"""Training the locator on augmented views."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..geometry import masks
from ..geometry.filters import smooth
from ..geometry.image import Array, Image
from ..progress import Progress, span, threaded
from .cascade import Layout, Pass
from .locator import Head, Locator
from .network import DROPOUTS, draw_indices, logistic_gradient, train_network
from .region_views import LabelledScan, RegionView

# For one structure, and for several.
HIDDEN = {False: (192, 96), True: (256, 128)}
SAMPLES = {False: 800_000, True: 1_200_000}
STEPS = 5000
"""For one structure; they grow with the root of the number of structures."""
COMMON_SHARE = 0.05
CALIBRATION_CASES = 20
# A region under this share of the largest one fills too few of the locator's voxels to have a confidence.
MIN_CONFIDENT_SHARE = 0.06
# Once calibrated, a head proposes this many times its region's size, and the share CORE_SHARE reaches CORE_LOGIT.
GENEROSITY, CORE_SHARE, CORE_LOGIT, MAX_GAIN = 1.2, 0.3, 4.0, 3.0


def _attention(truth: Array) -> tuple[tuple[slice, ...], Array]:
    """Return the box around a structure, and weights there that sum to 1: high at its border, lower around it."""
    box = masks.bounding_box(truth >= truth.max() / 2, 8)
    near, soft = np.minimum(smooth(truth[box], 4), 0.15 * truth.max()) + 1e-9, smooth(truth[box], 1)
    border = soft * (1 - soft) + 1e-9
    return box, 0.58 * near / near.sum() + 0.42 * border / border.sum()


def _examples(
    layout: Layout, heads: Sequence[Head], shares: Mapping[int, float], count: int, job: tuple[RegionView, int]
) -> tuple[Array, Array]:
    """Return the features of `count` voxels of a view, and how much of each every structure fills; NaN if unknown."""
    view, features = job[0], layout.whole_scan(job[0])
    truths = {label: view.truth(label, features.core) for label in shares if label in view.case.truths}
    weights = np.zeros(features.core.shape)
    for label in filter(view.shows, truths):
        box, attention = _attention(truths[label])
        weights[box] += shares[label] * attention
    # Air and other flat stretches teach little.
    busy = np.abs(features.plane(0) - smooth(features.plane(0), 3)) + 2
    weights = 0.6 * weights / max(weights.sum(), 1e-9) + 0.4 * busy / busy.sum()
    voxels = draw_indices(weights * view.known(features.core), count, np.random.default_rng(job[1]))
    targets = np.full((count, len(shares)), np.nan, np.float32)
    for output, label in enumerate(shares):
        if label in truths:
            targets[:, output] = truths[label].flat[voxels]
    for output, head in enumerate(heads):
        # Within one structure, its rivals are known to be absent even where the case does not label them.
        for own, others in ([output], head.rivals), (head.rivals, [output]):
            block = np.ix_((targets[:, own] > 0.5).any(1), np.array(others, int))
            targets[block] = np.nan_to_num(targets[block])
    return features.at(voxels), targets


def train_locator(
    views: Sequence[RegionView],
    heads: Sequence[Head],
    neighbours: Sequence[int],
    layout: Layout,
    effort: float,
    rng: np.random.Generator,
    progress: Progress,
) -> Locator:
    """Train one network for the `heads` and for the labels `neighbours`."""
    # The regions get half of the attention, and their neighbours the rest.
    shares = {head.label: 1 / len(heads) for head in heads} | {label: 1 / len(neighbours) for label in neighbours}
    several, cases = len(shares) > 1, list({id(view.case): view.case for view in views}.values())
    jobs = list(zip(views, rng.integers(2**31, size=len(views)), strict=True))
    draw = partial(_examples, layout, heads, shares, round(SAMPLES[several] * effort / len(views)))
    features, targets = map(np.concatenate, zip(*threaded(draw, jobs, span(progress, 0, 0.4), "sampling"), strict=True))
    layers, steps = (*HIDDEN[several], len(shares)), round(STEPS * len(shares) ** 0.5 * effort)
    network = train_network(
        features, targets, layers, logistic_gradient, steps, rng, span(progress, 0.4, 1), DROPOUTS[len(layout.spacing)]
    )
    for output, label in enumerate(shares):
        # Its examples show a small structure far more often than a scan does, which makes it too eager.
        own = [case for case in cases if label in case.truths]
        filled = np.median([c.truths[label].volume / c.scan.image.array.size / c.scan.grid.voxel_size for c in own])
        network.biases[-1][output] += min(0.4 * np.log(filled / shares[label] / COMMON_SHARE), 0)

    return Locator(Pass(layout, network), tuple(heads))


def _enough(cases: Sequence[LabelledScan], heads: Sequence[Head]) -> list[LabelledScan]:
    """Return the first cases that label each head's region."""
    firsts = [[k for k, case in enumerate(cases) if head.label in case.truths][:CALIBRATION_CASES] for head in heads]
    return [cases[k] for k in sorted(set().union(*firsts))]


def _lift(locator: Locator, number: int, found: Sequence[tuple[LabelledScan, Sequence[Image]]]) -> None:
    """Rescale a head's output in place, so that it proposes its region's size generously and has a confident core.

    Among large structures, a small one gets low log-odds even where they peak on it.
    """
    levels = []
    for case, fields in found:
        voxels = case.truths[locator.heads[number].label].volume / fields[number].grid.voxel_size
        ranks = np.clip(np.array([GENEROSITY, CORE_SHARE]) * voxels / fields[number].array.size, 0, 1)
        levels.append(np.quantile(fields[number].array, 1 - ranks))
    border, core = np.median(levels, axis=0)
    border, network = min(border, 0), locator.stage.network
    gain = np.clip(CORE_LOGIT / max(core - border, 1e-3), 1, MAX_GAIN)
    network.weights[-1][:, number] *= gain
    network.biases[-1][number] = gain * (network.biases[-1][number] - border)


def calibrated_locator(locator: Locator, cases: Sequence[LabelledScan]) -> Locator:
    """Return the locator with its heads on one scale, and with their confidence on the training cases."""
    cases = _enough(cases, locator.heads)

    def by_head() -> list[list[tuple[LabelledScan, Sequence[Image]]]]:
        found = list(zip(cases, threaded(lambda case: locator.fields(case.scan), cases), strict=True))
        return [[each for each in found if head.label in each[0].truths] for head in locator.heads]

    for number, found in enumerate(by_head() if len(locator.heads) > 1 else []):
        _lift(locator, number, found)
    volumes = [np.median([c.truths[h.label].volume for c in cases if h.label in c.truths]) for h in locator.heads]
    heads = []
    for number, (head, found) in enumerate(zip(locator.heads, by_head(), strict=True)):
        confidence = float(np.median([locator.location(number, fields).confidence for _, fields in found]))
        telling = volumes[number] >= MIN_CONFIDENT_SHARE * max(volumes)
        heads.append(replace(head, reference_confidence=max(confidence, 0.01) if telling else None))
    return replace(locator, heads=tuple(heads))
