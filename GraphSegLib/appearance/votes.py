"""The `learned` appearance of named points: voxels vote for where each landmark is.

A network reads a voxel's features and gives, for every landmark, its offset and its expected error.
The first level votes from the whole scan; the others from around the current landmarks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..correspondence.registration import Anchors
from ..geometry.image import Array, Grid, lattice, transform
from ..geometry.pose import fit_pose, radius
from ..progress import Progress, share, span, threaded
from ..shape.edges import ShapeModel
from .augmentation import Variation, View, random_pose
from .intensity import Pyramid, Source
from .network import Network, train_network
from .patches import Patches
from .stencil import Channel, Features, FeatureSettings, Recipe, build_channels, image_sources, reach

# Rows are (feature image, blur, {radius: samples}), in voxels.
RECIPE: Recipe = (
    ("detail", 0, {1: 0, 2: 12, 3.2: 16, 4.6: 20}),
    ("detail", 1, {6.4: 20, 8.6: 20}),
    ("relief", 0, {2: 8, 4.5: 12, 7.5: 16}),
    ("relief", 1.5, {11: 20, 15: 20}),
    ("edges", 0, {1.5: 8, 3.5: 12}),
    ("edges", 1.2, {6: 14, 10: 16}),
    ("intensity", 2, {6: 8, 13: 12, 20: 16}),
)
HIDDEN = (256, 192)
VIEWS = {2: 600, 3: 100}
SAMPLES = 500_000
STEPS = 6000
# Each level's voxel as a share of the shape's radius, by dimension.
SPACINGS = {2: (1 / 16, 1 / 40, 1 / 85), 3: (1 / 8, 1 / 16, 1 / 32)}
REACH = 7.0
"""How many voxels from a landmark its votes come."""


@dataclass(frozen=True)
class VoteSettings:
    """How votes are cast and counted."""

    features: FeatureSettings = field(default_factory=FeatureSettings)
    position_radii: float = 2.5
    """A voxel's position is a feature, in units of this many of the shape's radii."""
    votes: int = 120
    """How many of the most confident voxels vote at the first level."""
    log_error_range: tuple[float, ...] = (-4.0, 5.0)
    voter_steps: int = 7
    voter_radius: float = 0.9
    """At the later levels, voxels vote from this share of the reach, on a lattice of `voter_steps` steps a reach."""
    kernel_tail: float = 3.0
    density_floor: float = 1e-4
    pose_rounds: int = 5
    outlier_radii: float = 0.15


@dataclass(frozen=True)
class Voter:
    """One level. The network gives each landmark's offset, in units of `reach` mm, and the log of its error."""

    spacing: float
    reach: float
    channels: tuple[Channel, ...]
    network: Network


def _features(
    channels: Sequence[Channel], core: Grid, scan: Source, frame: float | None, settings: VoteSettings
) -> Features:
    """With `frame`, the shape's radius, the scan is aligned to the mean shape and a voxel's position is a feature."""
    sources = image_sources(scan.render(core.padded(reach(channels))), settings.features)
    if frame is None:
        return Features(channels, sources, core)
    return Features(channels, sources, core, lambda at: core.to_world(at) / (settings.position_radii * frame))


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
) -> "Votes":
    """Learn from scans and (s, n, d) shapes, both aligned to the mean shape."""
    (count, ndim), settings = shapes.shape[1:], VoteSettings()
    frame = frame_radius(np.nanmean(shapes, 0), scans[0].grid)
    finest = float(np.median([scan.grid.spacing.min() for scan in scans]))
    cases = np.arange(max(len(scans), round(VIEWS[ndim] * effort))) % len(scans)
    per_view = round(SAMPLES * effort * min(1, 40 / count) / len(cases)) + 1

    def examples(
        level: int, spacing: float, channels: tuple[Channel, ...], job: tuple[int, int]
    ) -> tuple[Array, Array]:
        case, rng = job[0], np.random.default_rng(job[1])
        rotation, stretch = (0.08, 0.05) if level else (0.14, max(0.08, size_spread))
        pose = random_pose(np.zeros(ndim), rotation, stretch, rng)
        pose[:-1, -1] = rng.normal(0, 0.06 * frame, ndim)
        view = View(scans[case], pose, Variation(2 * frame, rotation, calibrated), rng)
        landmarks = transform(pose, shapes[case])
        known = landmarks[np.isfinite(landmarks).all(1)]
        near = REACH * spacing
        points = rng.choice(known, per_view) + rng.normal(0, near * 0.55, (per_view, ndim))
        bounds = np.array([points.min(0), points.max(0)]) if level else view.grid.bounds
        if not level:
            points[::3] = rng.uniform(bounds[0], bounds[1], points[::3].shape)
        features = _features(
            channels, Grid.covering(bounds[0], bounds[1], spacing), view, frame if level else None, settings
        )
        voxels = features.core.nearest(points)
        centres = features.core.to_world(np.transpose(np.unravel_index(voxels, features.core.shape)))
        return features.at(voxels), ((landmarks - centres[:, None]) / near).astype(np.float32)

    voters = []
    for level, relative in enumerate(SPACINGS[ndim]):
        report = share(progress, level, len(SPACINGS[ndim]), f"level {level + 1}: ")
        spacing = max(frame * relative, finest)
        channels = build_channels(RECIPE, np.full(ndim, spacing))
        jobs = list(zip(cases, rng.integers(2**31, size=len(cases)), strict=True))
        drawn = threaded(partial(examples, level, spacing, channels), jobs, span(report, 0, 0.4), "sampling")
        features, offsets = map(np.concatenate, zip(*drawn, strict=True))
        layers, gradient = (*HIDDEN, count * (ndim + 1)), partial(_gradient, 1.6 if level else np.inf)
        network = train_network(features, offsets, layers, gradient, round(STEPS * effort), rng, span(report, 0.4, 1))
        voters.append(Voter(spacing, REACH * spacing, channels, network))
    return Votes(tuple(voters), frame, settings)


def frame_radius(mean: Array, view: Grid) -> float:
    """Return the length that scales derive from: the shape's radius, unless the points are few or huddled."""
    return max(radius(mean), float(np.ptp(view.bounds, axis=0).mean()) / 10)


@dataclass(frozen=True)
class Votes:
    voters: tuple[Voter, ...]
    frame: float
    settings: VoteSettings
    patches: Patches | None = None
    """If present, they give the costs of any further levels."""

    def examine(self, scan: Source) -> "VoteEvidence":
        return VoteEvidence(self, scan)


def _density(votes: Array, errors: Array, candidates: Array, blur: float, tail: float) -> Array:
    """Return the (n, m) mean at `candidates` of kernels around (n, v, d) `votes`, the confident ones counting most."""
    weights = (errors**-2 / (errors**-2).sum(1, keepdims=True)).astype(np.float32)
    widths = (errors**2 + blur**2).astype(np.float32)[:, None]
    origins = votes[:, :1]
    ours, theirs = (candidates - origins).astype(np.float32), (votes - origins).astype(np.float32)
    squares = (ours**2).sum(-1)[..., None] + (theirs**2).sum(-1)[:, None] - 2 * ours @ theirs.swapaxes(1, 2)
    # Heavy tails leave the graph free to overrule a confident mistake.
    kernels = 1 / (1 + np.maximum(squares, 0) / (tail * widths))
    return np.einsum("nmv,nv->nm", kernels * kernels * kernels, weights)


class VoteEvidence:
    confidence = 1.0

    def __init__(self, model: Votes, scan: Source) -> None:
        self._model, self._settings, self._scan = model, model.settings, scan
        voter = model.voters[0]
        features = _features(voter.channels, scan.grid.respaced(voter.spacing), scan, None, model.settings)
        indices = lattice(*[np.arange(0, n, features.core.ndim - 1) for n in features.core.shape])
        centres = features.core.to_world(indices)
        outputs = features.predict(voter.network, features.core.nearest(centres))
        outputs = outputs.reshape(len(centres), -1, centres.shape[1] + 1).swapaxes(0, 1)
        best = np.argsort(outputs[..., -1], axis=1)[:, : model.settings.votes]
        # By level, the latest votes that were cast.
        self._cast = {0: self._votes(voter, centres[best], np.take_along_axis(outputs, best[..., None], 1))}

    def _votes(self, voter: Voter, centres: Array, outputs: Array) -> tuple[Array, Array]:
        """Return where the voxels at `centres` place each landmark, and their expected errors in mm."""
        least, greatest = self._settings.log_error_range
        errors = np.exp(np.clip(outputs[..., -1], least, greatest))
        return centres + outputs[..., :-1] * voter.reach, errors * voter.reach

    def locate(self, shape: ShapeModel, anchors: Anchors) -> Array:
        """Pose the mean shape on each landmark's most supported vote, discounting those that disagree."""
        (votes, errors), settings = self._cast[0], self._settings
        support = _density(votes, errors, votes, self._model.voters[0].spacing, settings.kernel_tail)
        modes = votes[np.arange(len(votes)), support.argmax(1)]
        guess = shape.mean + np.median(modes - shape.mean, axis=0)
        for _ in range(settings.pose_rounds):
            weights = 1 / (1 + ((modes - guess) ** 2).sum(1) / (settings.outlier_radii * self._model.frame) ** 2) ** 2
            guess = transform(fit_pose(shape.mean, modes, "similarity", weights), shape.mean)
        return guess

    def costs(self, level: int, landmarks: Array, candidates: Array, which: Array) -> Array:
        if self._model.patches and level >= len(self._model.voters):
            return self._model.patches.costs(self._scan, landmarks, candidates, which)
        voter = self._model.voters[level]
        if level:
            self._cast[level] = self._around(voter, landmarks)
        votes, errors = self._cast[level]
        density = _density(votes[which], errors[which], candidates, voter.spacing / 2, self._settings.kernel_tail)
        return -2 * np.log(density + self._settings.density_floor)

    def mismatch(self, landmarks: Array, energies: Array) -> Array:
        """Return the mean log of how far the votes lie from each landmark, and how far they expect to."""
        scatters = [
            np.average(np.log(np.hypot(np.linalg.norm(votes - landmarks[:, None], axis=-1), errors)), 1, errors**-2)
            for votes, errors in self._cast.values()
        ]
        return np.mean(scatters, axis=0)

    def _around(self, voter: Voter, landmarks: Array) -> tuple[Array, Array]:
        (count, ndim), settings = landmarks.shape, self._settings
        steps = np.arange(1 - settings.voter_steps, settings.voter_steps, ndim - 1) * voter.reach / settings.voter_steps
        offsets = lattice(*[steps] * ndim)
        points = landmarks[:, None] + offsets[np.linalg.norm(offsets, axis=1) <= voter.reach * settings.voter_radius]
        core = Grid.covering(points.min((0, 1)), points.max((0, 1)), voter.spacing)
        features = _features(voter.channels, core, self._scan, self._model.frame, settings)
        voxels = features.core.nearest(points)
        outputs = [
            features.predict(voter.network, own).reshape(-1, count, ndim + 1)[:, k] for k, own in enumerate(voxels)
        ]
        centres = features.core.to_world(np.stack(np.unravel_index(voxels, features.core.shape), -1))
        return self._votes(voter, centres, np.array(outputs))
