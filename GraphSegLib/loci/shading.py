"""The last step: between its sparse sites, a border follows the grey values, as far as they told it in the example."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..geometry import masks
from ..geometry.filters import smooth
from ..geometry.image import Array

# From nearly free to nearly fixed.
HOLDS = (0.15, 0.3, 0.6, 1.2, 5.0)
FIDELITY = 0.92
"""A hold must be firm enough to give the example's own rim this Dice."""
LEASH = 0.25
"""Growth costs this times its depth squared, so that it stops short of neighbours that look alike."""
PUREST = 10
"""The structure's own grey value is this percentile from the extreme, since partial voxels fill a thin one."""
BEYOND = 1.5
"""In calibrated images, what has more than this share of the structure's contrast is another tissue."""


@dataclass(frozen=True)
class Rim:
    """A border on a slice: the `greys`, and each pixel's `depth` inside, in units of how far the sites see."""

    greys: Array
    depth: Array

    @classmethod
    def of(cls, greys: Array, inside: Array, sight: float) -> "Rim":
        """`sight` is in pixels."""
        halves = [np.maximum(ndimage.distance_transform_edt(side) - 0.5, 0) for side in (inside, ~inside)]
        return cls(smooth(greys, sight / 9), smooth(halves[0] - halves[1], 1) / np.float32(sight))

    def _zone(self, low: float, high: float) -> Array:
        zone = (self.depth > low) & (self.depth < high)
        return self.greys[zone] if zone.any() else self.greys

    @property
    def around(self) -> float:
        return float(np.median(self._zone(-1.3, -0.3)))

    def own(self, percentile: float) -> float:
        return float(np.percentile(self._zone(0, 2), percentile))


@dataclass(frozen=True)
class Shading:
    """The structure `label` ends at `threshold` of its contrast; `hold` draws that border to the sites' own."""

    label: int
    bright: bool
    calibrated: bool
    threshold: float = 0.5
    hold: float = HOLDS[-1]

    @classmethod
    def learn(cls, label: int, rims: Sequence[Rim], calibrated: bool) -> "Shading":
        shading = cls(label, sum(rim.own(50) - rim.around for rim in rims) > 0, calibrated)
        thresholds = []
        for rim in rims:
            band = (rim.depth > -0.6) & (rim.depth < 2)
            thresholds.append(np.quantile(shading._shares(rim, rim)[band], np.mean(rim.depth[band] <= 0)))
        # One example's border says little about where others' lie; halfway is where an edge is.
        threshold = float(np.clip(np.mean([0.5, *thresholds]), 0.2, 0.8))
        for hold in HOLDS:
            shading = replace(shading, threshold=threshold, hold=hold)
            if np.mean([shading._fidelity(rim) for rim in rims]) >= FIDELITY:
                break
        return shading

    def _shares(self, rim: Rim, typical: Rim) -> Array:
        contrast = typical.own(100 - PUREST if self.bright else PUREST) - typical.around
        contrast = max(contrast, 0.02) if self.bright else min(contrast, -0.02)
        shares = (rim.greys - np.float32(typical.around)) / np.float32(contrast)
        return np.clip(np.minimum(shares, 2 * BEYOND - 1.5 * shares) if self.calibrated else shares, -0.3, 1.2)

    def _fidelity(self, rim: Rim) -> float:
        near = rim.depth < 2
        found, truth = self.odds(rim, rim)[near] > 0, rim.depth[near] > 0
        return 2 * np.count_nonzero(found & truth) / max(int(found.sum() + truth.sum()), 1)

    def odds(self, rim: Rim, typical: Rim) -> Array:
        """Return the log-odds of being inside. The structure's grey values are taken from the `typical` slice."""
        pull = self.hold * rim.depth - LEASH * np.minimum(rim.depth, 0) ** 2
        margins = self._shares(rim, typical) - np.float32(self.threshold) + pull
        kept = masks.touching(margins > 0, rim.depth > 0)
        inside = ndimage.binary_fill_holes(kept) & ((rim.depth > 0) | (margins > 0))
        return np.where(inside, 10, -10).astype(np.float32) * np.minimum(np.abs(margins), 0.8)
