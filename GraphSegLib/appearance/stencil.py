"""A point's features: samples of smoothed feature images at fixed offsets, the thesis's profile (3.6.2) widened."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.filters import smooth
from ..geometry.image import Array, Grid, lattice
from ..progress import threaded

# Small enough for a chunk's features to stay in the processor's cache.
CHUNK = 1024
FAR_SIDES, FAR_VOXELS = 500, (2, 8)

type Recipe = tuple[tuple[str, float, Mapping[float, int]], ...]


@dataclass(frozen=True)
class FeatureSettings:
    """The scales, in voxels, and the gains of the feature images."""

    edge_sigma: float = 0.8
    edge_gain: float = 12.0
    detail_sigma: float = 3.0
    relief_sigma: float = 9.0
    band_pass_ratio: float = 6.0
    """Detail and relief are differences of Gaussians whose sigmas have this ratio, divided by their local mean."""
    local_mean_sigmas: float = 3.0
    local_mean_gain: float = 1.5
    local_mean_floor: float = 0.003


@dataclass(frozen=True)
class Channel:
    """Feature image `source`, blurred by `sigma` mm and read at (k, d) `offsets`, in voxels by array axis."""

    source: str
    sigma: float
    offsets: Array


def directions(count: int, ndim: int, phase: float = 0.0) -> Array:
    """Return `count` evenly spread unit vectors: on a circle, or on a Fibonacci spiral."""
    steps = np.arange(count)
    if ndim == 2:
        angles = 2 * np.pi * (steps + phase) / count
        return np.c_[np.cos(angles), np.sin(angles)]
    heights, angles = 1 - (2 * steps + 1) / count, np.pi * (1 + 5**0.5) * steps + 2 * np.pi * phase
    return np.c_[heights, np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(angles), np.sin(angles)]]


def build_channels(recipe: Recipe, spacing: Array) -> tuple[Channel, ...]:
    """Turn rows of (source, sigma, {radius: samples}), in units of the finest spacing, into channels.

    Every channel samples its centre. A radius with 0 samples stands for a full block of neighbours.
    """
    unit, ndim = float(spacing.min()), len(spacing)
    channels = []
    for source, sigma, shells in recipe:
        offsets = [np.zeros((1, ndim))]
        for number, (radius, count) in enumerate(shells.items()):
            if count:
                offsets.append(directions(count, ndim, number / 2 + 0.25) * radius * unit / spacing[::-1])
            else:
                offsets.append(lattice(*[np.arange(-radius, radius + 1)] * ndim))
        channels.append(Channel(source, sigma * unit, np.unique(np.rint(np.vstack(offsets)).astype(int), axis=0)))
    return tuple(channels)


def reach(channels: Sequence[Channel]) -> Array:
    """Return how many voxels the channels look along each array axis."""
    return np.abs(np.vstack([channel.offsets for channel in channels])).max(0)


def far_sides(channels: Sequence[Channel], spacing: Array, rng: np.random.Generator) -> Array | None:
    """Return rows that each mark the features beyond a random plane, some way from the voxel.

    A network that is shown another place's features there cannot know a patient by their surroundings (CutMix).
    A picture gets none, since its structures lie over each other, and only their surroundings tell them apart.
    """
    if len(spacing) == 2:
        return None
    offsets = np.vstack([channel.offsets for channel in channels]) * spacing[::-1] / spacing.min()
    return directions(FAR_SIDES, len(spacing)) @ offsets.T > rng.uniform(*FAR_VOXELS, (FAR_SIDES, 1))


def squash(values: Array) -> Array:
    """Map any value into -1..1, linearly near 0."""
    scale = np.abs(values)
    scale += 1
    return np.divide(values, scale, out=scale)


def image_sources(intensity: Array, settings: FeatureSettings) -> dict[str, Callable[[], Array]]:
    """Return the makers of the feature images, in -1..1, that need nothing but the 0..1 intensities."""

    def edges() -> Array:
        soft = smooth(intensity, settings.edge_sigma)
        power, slope = np.zeros_like(soft), np.empty_like(soft)
        for axis in range(soft.ndim):
            rows, inner = np.moveaxis(soft, axis, 0), np.moveaxis(slope, axis, 0)[1:-1]
            np.moveaxis(power, axis, 0)[1:-1] += np.square(np.subtract(rows[2:], rows[:-2], out=inner), out=inner)
        return 1 - 2 / (1 + settings.edge_gain * np.sqrt(power, out=power))

    def detail(sigma: float) -> Array:
        local = smooth(intensity, sigma / settings.band_pass_ratio) - smooth(intensity, sigma)
        usual = smooth(np.abs(local), settings.local_mean_sigmas * sigma)
        return squash(local / (usual * settings.local_mean_gain + settings.local_mean_floor))

    return {
        "intensity": lambda: 2 * intensity - 1,
        "edges": edges,
        "detail": lambda: detail(settings.detail_sigma),
        "relief": lambda: detail(settings.relief_sigma),
    }


class Features:
    """The features of the voxels of `core`, from feature images on that grid padded by the channels' reach.

    Values are int8, which quarters the cache misses of a look-up and the memory of a training set.
    `extras` maps (n, d) voxel indices to further features in -1..1. If the images have a smaller `margin`, their
    last values continue outwards.
    """

    def __init__(
        self,
        channels: Sequence[Channel],
        sources: Mapping[str, Callable[[], Array]],
        core: Grid,
        extras: Callable[[Array], Array] | None = None,
        margin: Array | None = None,
    ) -> None:
        self.core, self._extras, self._margin = core, extras, reach(channels)
        shape = core.padded(self._margin).shape
        self._stack = np.empty((len(channels), *shape), np.int8)
        lacking = None if margin is None else [(m, m) for m in (self._margin - margin).tolist()]

        def fill(source: str) -> None:
            values = np.clip(sources[source](), -1, 1)
            values *= 127
            for plane, channel in zip(self._stack, channels, strict=True):
                if channel.source == source:
                    rounded = np.rint(smooth(values, channel.sigma / core.spacing))
                    plane[:] = np.pad(rounded.astype(np.int8), lacking, "edge") if lacking else rounded

        list(threaded(fill, list(dict.fromkeys(channel.source for channel in channels))))
        self._strides = np.array(self._stack.strides[1:])
        self._offsets = np.concatenate(
            [number * self._stack.strides[0] + c.offsets @ self._strides for number, c in enumerate(channels)]
        )

    def plane(self, number: int) -> Array:
        """Return one channel's values on `core`."""
        return self._stack[number][tuple(slice(m, m + n) for m, n in zip(self._margin, self.core.shape, strict=True))]

    def at(self, voxels: Array) -> Array:
        """Return the (n, f) features of flat indices into `core`."""
        indices = np.transpose(np.unravel_index(voxels, self.core.shape))
        starts = (indices + self._margin) @ self._strides
        features = self._stack.take(starts[:, None] + self._offsets, mode="wrap")
        if self._extras is None:
            return features
        return np.hstack([features, np.rint(127 * np.clip(self._extras(indices), -1, 1)).astype(np.int8)])

    def predict(self, network: Callable[[Array], Array], voxels: Array) -> Array:
        """Return the network's (n, outputs) values at flat indices into `core`."""
        chunks = np.array_split(voxels, len(voxels) // CHUNK + 1)
        return np.concatenate(list(threaded(lambda chunk: network(self.at(chunk)), chunks)))
