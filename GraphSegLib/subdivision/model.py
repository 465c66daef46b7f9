"""A network that tells, from a structure's shape alone, which part each place in it belongs to."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from ..appearance.network import Network
from ..appearance.stencil import Channel, Features, reach
from ..geometry import masks
from ..geometry.filters import resample
from ..geometry.image import Array, Image, affine_from
from .partition import Partition, fit_quadric
from .scheme import Scheme


@dataclass(frozen=True)
class SubdivisionSettings:
    voxel: float = 1 / 34
    """As a share of the structure's diameter, which is the frame's unit of length."""
    margin: int = 8
    samples: int = 5000
    stiffness: float = 3e-7
    """How much a boundary resists bending."""


def to_frame(filled: Image) -> Array:
    """Return the affine that gives a soft mask a diameter of 1, and puts its centre at the origin."""
    centre = masks.moments(filled.with_array(filled.array >= filled.array.max() / 2))[0]
    diameter = masks.diameter(float(filled.array.sum()) * filled.grid.voxel_size, 3)
    return affine_from(np.eye(3) / diameter, -centre / diameter)


def coarse_occupancy(mask: Image, settings: SubdivisionSettings) -> Image:
    return masks.occupancy(mask, settings.voxel * masks.diameter(masks.size(mask), 3))


def shape_features(
    filled: Image, channels: tuple[Channel, ...], settings: SubdivisionSettings
) -> tuple[Features, Array]:
    """Return the features of a soft mask that is in its frame, and the flat indices of the voxels inside."""
    core, margin = filled.grid.respaced(settings.voxel), np.minimum(reach(channels), settings.margin)
    padded = resample(filled.padded(1), core.padded(margin))
    inside = padded[tuple(slice(m, -m) for m in margin)] >= padded.max() / 2
    low, high = np.quantile(np.argwhere(inside), [0.002, 0.998], axis=0)

    def extras(indices: Array) -> Array:
        return np.c_[2 * (indices - low) / (high - low + 1) - 1, core.to_world(indices)]

    return Features(channels, {"inside": lambda: 2 * padded - 1}, core, extras, margin), np.flatnonzero(inside)


@dataclass(frozen=True)
class Subdivision:
    """Made by `train_subdivision` from so many `cases`. The network has an output for each of the scheme's parts."""

    scheme: Scheme
    channels: tuple[Channel, ...]
    network: Network
    cases: int
    settings: SubdivisionSettings = field(default_factory=SubdivisionSettings)

    def partition(self, mask: Image, upright: Array | None = None) -> Partition:
        """Estimate the boundaries in a 3D mask. If its header misstates the pose, the affine `upright` corrects it."""
        upright, settings = np.eye(4) if upright is None else upright, self.settings
        filled = coarse_occupancy(mask.moved(upright), settings)
        features, voxels = shape_features(filled.moved(frame := to_frame(filled)), self.channels, settings)
        voxels = np.random.default_rng(0).permutation(voxels)[: settings.samples]
        points = features.core.to_world(np.transpose(np.unravel_index(voxels, features.core.shape)))
        chances = softmax(features.predict(self.network, voxels).astype(float), axis=1)
        coefficients = []
        for each in self.scheme.boundaries:
            first, second = (chances[:, np.isin(self.scheme.values, side)].sum(1) for side in (each.first, each.second))
            coefficients.append(fit_quadric(points, first, second, settings.stiffness))
        return Partition(self.scheme, frame @ upright, np.array(coefficients), points)
