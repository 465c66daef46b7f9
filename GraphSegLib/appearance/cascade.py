"""The learned appearance of a region: passes from coarse to fine, each correcting the one before.

A pass gives the log-odds that each voxel is inside. The first searches the whole scan;
the others work in a band around the border found so far, and see that estimate among their features.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from ..geometry import masks
from ..geometry.filters import resample, smooth
from ..geometry.image import Array, Grid, Image, lattice
from .intensity import Source
from .network import Network
from .stencil import Channel, Features, image_sources, reach, squash

SURE = 8.0
"""The log-odds of a voxel that is beyond doubt."""

BAND_LEVEL = 0.02


def probability(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def without_strays(field: Image, parts: int) -> Image:
    """Clear what lies apart from the `parts` largest pieces, and crop to those."""
    inside = field.array > 0
    if not inside.any():
        return field
    kept = masks.largest_parts(inside, parts)
    # Doubtful voxels that hang on the structure stay: the next pass may confirm a thin lobe there.
    doubtful = masks.pieces(field.array > -2)[0]
    attached = np.isin(doubtful, np.unique(doubtful[kept]))
    near = ndimage.maximum_filter(attached, 5)
    logits = np.where(near, np.where(attached, field.array, np.minimum(field.array, -2)), np.float32(-SURE))
    return field.with_array(logits).crop(masks.bounding_box(near, 1))


@dataclass(frozen=True)
class Layout:
    """Where a pass looks: voxels of `spacing` (x, y, z), within about `band` mm of the previous border."""

    spacing: Array
    channels: tuple[Channel, ...]
    band: float

    def core(self, source: Source, prior: Image | None) -> Grid:
        """Return the grid that the pass labels, in step with the scan's own voxels."""
        first, last = low, high = source.grid.bounds
        if prior is not None:
            inner = prior.grid.window(masks.bounding_box(prior.array >= min(-1, prior.array.max()))).bounds
            start = first + np.floor((inner[0] - self.band - first) / self.spacing) * self.spacing
            low, high = np.maximum(start, first), np.minimum(inner[1] + self.band, last)
        return Grid.covering(low, high, self.spacing)

    def whole_scan(self, source: Source) -> Features:
        """Return the features of a pass that has no earlier estimate."""
        core = self.core(source, None)
        return Features(self.channels, image_sources(source.render(core.padded(reach(self.channels)))), core)

    def around(self, source: Source, prior: Image) -> tuple[Features, Array, Array]:
        """Return the features, the prior's log-odds on their grid, and the flat indices of the band."""
        core, margin = self.core(source, prior), reach(self.channels)
        grid = core.padded(margin)
        interior = tuple(slice(m, m + n) for m, n in zip(margin, core.shape, strict=True))
        intensity, logits = source.render(grid), resample(prior, grid)
        inside = probability(logits)

        found = prior.with_array(prior.array >= min(0, prior.array.max()))
        centre, extent = masks.moments(found)
        values = intensity[interior][logits[interior] >= min(1, logits[interior].max())]
        low, median, high = np.percentile(values[:: len(values) // 20_000 + 1], [25, 50, 75]).tolist()

        @cache
        def contrast() -> Array:
            # Against the structure's own brightness nearby, so that neither the patient's nor the coil's matters.
            sigma = extent.mean() / 2 / grid.spacing
            deviation = intensity - median
            nearby = smooth(np.clip(deviation, low - high, high - low) * inside, sigma) / (smooth(inside, sigma) + 0.02)
            return squash((smooth(deviation, 0.6) - nearby) / (0.04 + (high - low) / 2))

        def extras(indices: Array) -> Array:
            position = (core.to_world(indices) - centre) / (3 * extent)
            return np.c_[position, np.tile([2 * median - 1, 8 * (high - low) - 1], (len(indices), 1))]

        sources = image_sources(intensity) | {
            "contrast": contrast,
            "likeness": lambda: 1 - 2 * np.abs(contrast()),
            "odds": lambda: logits / SURE,
            "inside": lambda: 2 * inside - 1,
        }
        blurred = smooth(inside[interior], self.band / 2 / core.spacing)
        band = np.flatnonzero((blurred > BAND_LEVEL) & (blurred < 1 - BAND_LEVEL) | (np.abs(logits[interior]) < 2))
        return Features(self.channels, sources, core, extras), logits[interior], band


@dataclass(frozen=True)
class Pass:
    layout: Layout
    network: Network

    def locate(self, source: Source) -> Image:
        """Return the log-odds over the whole scan: every other voxel first, then all where that finds something."""
        features = self.layout.whole_scan(source)
        shape = features.core.shape
        logits = np.full(shape, -SURE, np.float32)
        sparse = np.ravel_multi_index(tuple(lattice(*[np.arange(0, n, 2) for n in shape]).T), shape)
        logits.flat[sparse] = features.predict(self.network, sparse)[:, 0]
        promising = np.flatnonzero(ndimage.maximum_filter(logits > -2.5, 5))
        logits.flat[promising] = features.predict(self.network, promising)[:, 0]
        return Image(np.clip(logits, -SURE, SURE), features.core.affine)

    def refine(self, source: Source, prior: Image) -> Image:
        """Return the log-odds, decided anew in the band around the border of `prior`."""
        features, before, band = self.layout.around(source, prior)
        logits = np.where(before > 0, np.float32(SURE), np.float32(-SURE))
        logits.flat[band] = features.predict(self.network, band)[:, 0]
        return Image(np.clip(logits, -SURE, SURE), features.core.affine)
