"""The learned appearance of a region: passes from coarse to fine, each correcting the one before.

A pass gives the log-odds that each voxel is inside. The first searches the whole scan;
the others work in a band around the border found so far, and see that estimate among their features.
"""

from dataclasses import dataclass
from functools import partial
from operator import call

import numpy as np
from scipy import ndimage

from ..geometry import masks
from ..geometry.filters import resample, smooth
from ..geometry.image import Array, Grid, Image
from ..progress import threaded
from .intensity import Source
from .network import Network
from .stencil import Channel, Features, image_sources, reach, squash

SURE = 8.0
"""The log-odds of a voxel that is beyond doubt."""

DOUBT = 4.0
BAND_LEVEL = 0.02


def probability(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def sureness(field: Image) -> float:
    """Return how much of what a pass found it is sure of. It is low where the scan is unlike the training scans."""
    return int(np.count_nonzero(field.array > 3)) / max(int(np.count_nonzero(field.array > -1)), 1)


def without_strays(field: Image, parts: int) -> Image:
    """Clear what lies apart from the `parts` largest pieces, and crop to those."""
    inside = field.array > 0
    if not inside.any():
        return field
    kept = masks.largest_parts(inside, parts)
    # Doubtful voxels that hang on the structure stay: the next pass may confirm a thin lobe there.
    attached = masks.touching(field.array > -2, kept)
    near = ndimage.maximum_filter(attached, 5)
    logits = np.where(near, np.where(attached, field.array, np.minimum(field.array, -2)), np.float32(-SURE))
    return field.with_array(logits).crop(masks.bounding_box(near, 1))


@dataclass(frozen=True)
class Estimate:
    """An earlier pass's log-odds `field`, with where this patient's structure is and what its grey values are.

    `brightness` is the structure's own nearby, against which neither the patient's nor the coil's matters.
    """

    field: Image
    centre: Array
    extent: Array
    median: float
    spread: float
    brightness: Image

    @classmethod
    def of(cls, source: Source, field: Image) -> "Estimate":
        logits, intensity = field.array, source.render(field.grid)
        centre, extent = masks.moments(field.with_array(logits >= min(0, logits.max())))
        low, median, high = np.percentile(intensity[logits >= min(2, logits.max())], [25, 50, 75]).tolist()
        inside, sigma = probability(logits), extent.mean() / 2 / field.grid.spacing
        deviation = np.clip(intensity - median, low - high, high - low) * inside
        brightness = field.with_array(median + smooth(deviation, sigma) / (smooth(inside, sigma) + 0.02))
        return cls(field, centre, extent, median, high - low, brightness)


@dataclass(frozen=True)
class Layout:
    """Where a pass looks: voxels of `spacing` (x, y, z), within about `band` mm of the previous border."""

    spacing: Array
    channels: tuple[Channel, ...]
    band: float

    def whole_scan(self, source: Source) -> Features:
        """Return the features of a pass that has no earlier estimate."""
        core = source.grid.respaced(self.spacing)
        return Features(self.channels, image_sources(source.render(core.padded(reach(self.channels)))), core)

    def band_around(self, source: Source, prior: Image) -> tuple[Image, Array]:
        """Return the prior on the grid that this pass labels, in step with the scan's voxels, and the band on it."""
        first, last = source.grid.bounds
        inner = prior.grid.window(masks.bounding_box(prior.array >= min(-1, prior.array.max()))).bounds
        start = first + np.floor((inner[0] - self.band - first) / self.spacing) * self.spacing
        core = Grid.covering(np.maximum(start, first), np.minimum(inner[1] + self.band, last), self.spacing)
        logits = resample(prior, core)
        nearness = smooth(logits > 0, self.band / 2 / core.spacing)
        return Image(logits, core.affine), (np.abs(nearness - 0.5) < 0.5 - BAND_LEVEL) | (np.abs(logits) < 2)

    def features(self, source: Source, estimate: Estimate, core: Grid) -> Features:
        """Return the features, on any part `core` of this pass's grid, of a pass that follows `estimate`."""
        grid = core.padded(reach(self.channels))
        priors = (partial(resample, each, grid) for each in (estimate.field, estimate.brightness))
        intensity, logits, brightness = threaded(call, [partial(source.render, grid), *priors])
        contrast = np.subtract(smooth(intensity, 0.6), brightness, out=brightness)
        contrast = squash(np.divide(contrast, 0.04 + estimate.spread / 2, out=contrast))

        def extras(indices: Array) -> Array:
            position = (core.to_world(indices) - estimate.centre) / (3 * estimate.extent)
            return np.c_[position, np.tile([2 * estimate.median - 1, 8 * estimate.spread - 1], (len(indices), 1))]

        sources = image_sources(intensity) | {
            "contrast": lambda: contrast,
            "likeness": lambda: 1 - 2 * np.abs(contrast),
            "odds": lambda: logits / SURE,
            "inside": lambda: np.tanh(logits / 2),
        }
        return Features(self.channels, sources, core, extras)


@dataclass(frozen=True)
class Pass:
    layout: Layout
    network: Network

    def _decide(self, features: Features, band: Array, inside: Array) -> Image:
        """Ask the network at every other voxel of the band, then at the rest only where those leave a doubt."""
        core, even = features.core, (slice(None, None, 2),) * band.ndim
        asked = np.zeros_like(band)
        asked[even] = band[even]
        sparse = np.where(inside[even], np.float32(SURE), np.float32(-SURE))
        sparse[band[even]] = features.predict(self.network, np.flatnonzero(asked))[:, 0].clip(-SURE, SURE)
        logits = resample(Image(sparse, core.affine @ np.diag([2] * band.ndim + [1])), core)
        doubtful = np.flatnonzero((np.abs(logits) < DOUBT) & ~asked)
        logits.flat[doubtful] = features.predict(self.network, doubtful)[:, 0].clip(-SURE, SURE)
        return Image(logits, core.affine)

    def locate(self, source: Source) -> Image:
        """Return the log-odds over the whole scan."""
        features = self.layout.whole_scan(source)
        return self._decide(features, np.ones(features.core.shape, bool), np.zeros(features.core.shape, bool))

    def refine(self, source: Source, estimate: Estimate) -> Image:
        """Return the log-odds, decided anew in the band around the estimate's border."""
        before, band = self.layout.band_around(source, estimate.field)
        return self._decide(self.layout.features(source, estimate, before.grid), band, before.array > 0)
