"""The `learned` appearance of named points: voxels vote for where each landmark is.

A network reads a voxel's features and gives, for every landmark, its offset and its expected error.
The first level votes from the whole scan; the others from around the current landmarks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..correspondence.registration import Anchors
from ..geometry.image import Array, Grid, lattice, transform
from ..geometry.pose import fit_pose, radius
from ..progress import threaded
from ..shape.edges import ShapeModel
from .intensity import Source
from .network import Network
from .patches import Patches
from .stencil import Channel, Features, FeatureSettings, image_sources, reach


@dataclass(frozen=True)
class VoteSettings:
    """How votes are cast and counted."""

    features: FeatureSettings = field(default_factory=FeatureSettings)
    rounds: tuple[int, ...] = (0, 1, 2)
    """The voter that gives the costs of each level of the search."""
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
    """One scale. The network gives each landmark's offset, in units of `reach` mm, and the log of its error."""

    spacing: float
    reach: float
    channels: tuple[Channel, ...]
    network: Network


def vote_features(
    channels: Sequence[Channel], core: Grid, scan: Source, frame: float | None, settings: VoteSettings
) -> Features:
    """With `frame`, the shape's radius, the scan is aligned to the mean shape and a voxel's position is a feature."""
    sources = image_sources(scan.render(core.padded(reach(channels))), settings.features)
    if frame is None:
        return Features(channels, sources, core)
    return Features(channels, sources, core, lambda at: core.to_world(at) / (settings.position_radii * frame))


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

    @property
    def search_spacing(self) -> float:
        return self.voters[0].spacing

    def examine(self, scan: Source) -> "VoteEvidence":
        return VoteEvidence(self, scan)


def _density(votes: Array, errors: Array, candidates: Array, blur: float, tail: float) -> Array:
    """Return the (n, m) mean at `candidates` of kernels around (n, v, d) `votes`, the confident ones counting most."""
    weights = (errors**-2 / (errors**-2).sum(1, keepdims=True)).astype(np.float32)
    widths = (errors**2 + blur**2).astype(np.float32)[:, None]
    origins = votes[:, :1]
    ours, theirs = (candidates - origins).astype(np.float32), (votes - origins).astype(np.float32)

    def density(k: int) -> Array:
        squares = (ours[k] ** 2).sum(1)[:, None] + (theirs[k] ** 2).sum(1) - 2 * ours[k] @ theirs[k].T
        # Heavy tails leave the graph free to overrule a confident mistake.
        kernels = 1 / (1 + np.maximum(squares, 0) / (tail * widths[k]))
        return np.einsum("mv,v->m", kernels * kernels * kernels, weights[k])

    # One landmark's kernels stay in the processor's cache.
    return np.array(list(map(density, range(len(votes))))).reshape(candidates.shape[:2])


class VoteEvidence:
    confidence = 1.0

    def __init__(self, model: Votes, scan: Source) -> None:
        self._model, self._settings, self._scan = model, model.settings, scan
        voter = model.voters[0]
        features = vote_features(voter.channels, scan.grid.respaced(voter.spacing), scan, None, model.settings)
        indices = lattice(*[np.arange(0, n, features.core.ndim - 1) for n in features.core.shape])
        centres = features.core.to_world(indices)
        outputs = features.predict(voter.network, features.core.nearest(centres))
        outputs = outputs.reshape(len(centres), -1, centres.shape[1] + 1).swapaxes(0, 1)
        best = np.argsort(outputs[..., -1], axis=1)[:, : model.settings.votes]
        # By voter, the latest votes that were cast.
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
        if self._model.patches and level >= len(self._settings.rounds):
            return self._model.patches.costs(self._scan, landmarks, candidates, which)
        voter = self._model.voters[number := self._settings.rounds[level]]
        if number:
            self._cast[number] = self._around(voter, landmarks)
        votes, errors = self._cast[number]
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
        features = vote_features(voter.channels, core, self._scan, self._model.frame, settings)
        voxels = features.core.nearest(points)

        def own_outputs(k: int) -> Array:
            return features.predict(voter.network, voxels[k]).reshape(-1, count, ndim + 1)[:, k]

        outputs = list(threaded(own_outputs, range(count)))
        centres = features.core.to_world(np.stack(np.unravel_index(voxels, features.core.shape), -1))
        return self._votes(voter, centres, np.array(outputs))
