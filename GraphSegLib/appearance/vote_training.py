"""Training the networks that vote for named points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..geometry.image import Array, Grid
from ..progress import Progress, share, span
from .augmentation import Variation, View, random_pose
from .intensity import Pyramid
from .layouts import CONTEXT
from .network import train_network
from .sampling import draw_examples
from .stencil import Channel, Recipe, build_channels, far_sides
from .votes import Voter, Votes, VoteSettings, frame_radius, vote_features

# Rows are (feature image, blur, {radius: samples}), in voxels.
LOCAL_CONTRAST: Recipe = (
    ("detail", 0, {1: 0, 2: 12, 3.2: 16, 4.6: 20}),
    ("detail", 1, {6.4: 20, 8.6: 20}),
    ("relief", 0, {2: 8, 4.5: 12, 7.5: 16}),
    ("relief", 1.5, {11: 20, 15: 20}),
    ("edges", 0, {1.5: 8, 3.5: 12}),
    ("edges", 1.2, {6: 14, 10: 16}),
    ("intensity", 2, {6: 8, 13: 12, 20: 16}),
)
HIDDEN = (256, 192)
SAMPLES = 500_000
STEPS = 6000
REACH = 7.0
"""How many voxels from a landmark its votes come."""
# How often a view of soft tissue is bent; by up to this share of the shape's radius, and over this share of it.
BENT_SHARE, BEND, BEND_WAVELENGTH = 0.8, 0.12, 1.0


@dataclass(frozen=True)
class VotePlan:
    """Each voter's voxel is a share, in `spacings`, of the shape's radius. `rounds` are those of `VoteSettings`."""

    recipe: Recipe
    views: int
    spacings: tuple[float, ...]
    rounds: tuple[int, ...] = (0, 1, 2)
    soft: bool = False
    """Whether the landmarks may lie on organs, whose surroundings differ from one patient to the next."""


def vote_plan(ndim: int, calibrated: bool) -> VotePlan:
    if ndim == 2:
        return VotePlan(LOCAL_CONTRAST, 600, (1 / 16, 1 / 40, 1 / 85))
    if calibrated:
        return VotePlan(CONTEXT, 150, (1 / 11, 1 / 22, 1 / 40), (0, 1, 1, 2, 2), soft=True)
    return VotePlan(LOCAL_CONTRAST, 100, (1 / 8, 1 / 16, 1 / 32))


def _gradient(near: float, outputs: Array, offsets: Array) -> Array:
    """The derivative of a Laplace likelihood's negative log, over the landmarks within `near`."""
    ndim = offsets.shape[2]
    outputs = outputs.reshape(len(offsets), -1, ndim + 1)
    # A missing landmark is NaN, fails this test and so teaches nothing.
    squares = np.einsum("bni,bni->bn", offsets, offsets)
    counted = squares < near**2
    residuals = np.where(counted[..., None], outputs[..., :ndim] - offsets, np.float32(0))
    errors = np.sqrt(np.einsum("bni,bni->bn", residuals, residuals) + np.float32(1e-4))
    scales = np.exp(np.clip(outputs[..., ndim], -4, 5))
    weights = np.where(counted, 1 / (1 + squares / 4), np.float32(0))
    gradient = np.empty_like(outputs)
    gradient[..., :ndim] = residuals * (weights / (errors * np.sqrt(scales)))[..., None]
    gradient[..., ndim] = 0.3 * weights * (1 - np.minimum(errors / scales, 5))
    return gradient.reshape(len(offsets), -1)


def train_votes(
    scans: Sequence[Pyramid],
    shapes: Array,
    calibrated: bool,
    size_spread: float,
    effort: float,
    rng: np.random.Generator,
    progress: Progress,
) -> Votes:
    """Learn from scans and (s, n, d) shapes, both aligned to the mean shape."""
    (count, ndim), plan = shapes.shape[1:], vote_plan(shapes.shape[2], calibrated)
    settings = VoteSettings(rounds=plan.rounds)
    frame = frame_radius(np.nanmean(shapes, 0), scans[0].grid)
    finest = float(np.median([scan.grid.spacing.min() for scan in scans]))
    cases = [view % len(scans) for view in range(max(len(scans), round(plan.views * effort)))]
    per_view = round(SAMPLES * effort * min(1, 40 / count) / len(cases)) + 1

    def examples(
        level: int, spacing: float, channels: tuple[Channel, ...], case: int, per_view: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        rotation, stretch = (0.08, 0.05) if level else (0.14, max(0.08, size_spread))
        pose = random_pose(np.zeros(ndim), rotation, stretch, rng)
        pose[:-1, -1] = rng.normal(0, 0.06 * frame, ndim)
        view = View(scans[case], pose, Variation(2 * frame, rotation, calibrated), rng)
        if plan.soft and rng.random() < BENT_SHARE:
            view.bend(BEND * frame * rng.uniform(0.4, 1), BEND_WAVELENGTH * frame, rng)
        landmarks = view.placed(shapes[case])
        known = landmarks[np.isfinite(landmarks).all(1)]
        near = REACH * spacing
        points = rng.choice(known, per_view) + rng.normal(0, near * 0.55, (per_view, ndim))
        bounds = np.array([points.min(0), points.max(0)]) if level else view.grid.bounds
        if not level:
            points[::3] = rng.uniform(bounds[0], bounds[1], points[::3].shape)
        features = vote_features(
            channels, Grid.covering(bounds[0], bounds[1], spacing), view, frame if level else None, settings
        )
        voxels = features.core.nearest(points)
        centres = features.core.to_world(np.transpose(np.unravel_index(voxels, features.core.shape)))
        return features.at(voxels), ((landmarks - centres[:, None]) / near).astype(np.float32)

    voters = []
    for level, relative in enumerate(plan.spacings):
        report = share(progress, level, len(plan.spacings), f"level {level + 1}: ")
        spacing = max(frame * relative, finest)
        channels = build_channels(plan.recipe, np.full(ndim, spacing))
        draw = partial(examples, level, spacing, channels)
        features, offsets = draw_examples(draw, cases, per_view, rng, span(report, 0, 0.4))
        layers, gradient = (*HIDDEN, count * (ndim + 1)), partial(_gradient, 1.6 if level else np.inf)
        network = train_network(
            features,
            offsets,
            layers,
            gradient,
            round(STEPS * effort),
            rng,
            span(report, 0.4, 1),
            swaps=far_sides(channels, np.full(ndim, spacing), rng) if plan.soft else None,
        )
        voters.append(Voter(spacing, REACH * spacing, channels, network))
    return Votes(tuple(voters), frame, settings)
