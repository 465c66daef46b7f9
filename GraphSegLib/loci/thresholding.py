"""The last step: between its sparse sites, a border follows the grey values, as far as they told it in the example."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..geometry.filters import resample, smooth
from ..geometry.image import Array, Grid, Image
from .settings import LociSettings, ThresholdSettings
from .template import Template, outlined_pixels

# The weights of the sites' own border to try, from nearly free to nearly fixed.
SHAPE_WEIGHTS = (0.15, 0.3, 0.6, 1.2, 5.0)
# Training takes the smallest of them that reaches this Dice on the example.
MIN_EXAMPLE_DICE = 0.92


@dataclass(frozen=True)
class BorderZone:
    """A slice around the sites' border: its `greys`, and each pixel's `depth` inside that border, in apertures."""

    greys: Array
    depth: Array
    settings: ThresholdSettings

    @classmethod
    def of(
        cls, template: Template, boundary_scales: Array, label: int, image: Image, plane: Grid, settings: LociSettings
    ) -> "BorderZone":
        """Return the zone of the structure `label` on `plane`, for a template that lies on the 0..1 `image`."""
        apertures = template.widths * (boundary_scales / settings.scales.boundary_scale)
        pixels = np.median(apertures[template.sites_around(label)]) / plane.spacing[0]
        inside = outlined_pixels(template, label, plane, settings.threshold.mesh_sigma)
        halves = [np.maximum(ndimage.distance_transform_edt(side) - 0.5, 0) for side in (inside, ~inside)]
        greys = smooth(resample(image, plane), pixels / settings.threshold.blur_divisor)
        return cls(greys, smooth(halves[0] - halves[1], 1) / np.float32(pixels), settings.threshold)

    def _between(self, low: float, high: float) -> Array:
        zone = (self.depth > low) & (self.depth < high)
        return self.greys[zone] if zone.any() else self.greys

    @property
    def outside(self) -> float:
        return float(np.median(self._between(*self.settings.outer_zone)))

    def inside(self, percentile: float) -> float:
        return float(np.percentile(self._between(0, self.settings.inner_depth), percentile))


@dataclass(frozen=True)
class Threshold:
    """The structure `label` ends at `level` of its contrast; `shape_weight` draws that border to the sites' own."""

    label: int
    bright: bool
    calibrated: bool
    level: float = 0.5
    shape_weight: float = SHAPE_WEIGHTS[-1]

    @classmethod
    def learn(cls, label: int, zones: Sequence[BorderZone], calibrated: bool) -> "Threshold":
        threshold = cls(label, sum(zone.inside(50) - zone.outside for zone in zones) > 0, calibrated)
        levels = []
        for zone in zones:
            band = (zone.depth > -0.6) & (zone.depth < zone.settings.inner_depth)
            levels.append(np.quantile(threshold._shares(zone, zone)[band], np.mean(zone.depth[band] <= 0)))
        # One example's border says little about where others' lie; halfway is where an edge is.
        level = float(np.clip(np.mean([0.5, *levels]), 0.2, 0.8))
        for weight in SHAPE_WEIGHTS:
            threshold = replace(threshold, level=level, shape_weight=weight)
            if np.mean([threshold._dice(zone) for zone in zones]) >= MIN_EXAMPLE_DICE:
                break
        return threshold

    def _shares(self, zone: BorderZone, typical: BorderZone) -> Array:
        """Return each pixel's share of the contrast that the structure has in the `typical` slice."""
        settings = zone.settings
        purest = 100 - settings.purest_percentile if self.bright else settings.purest_percentile
        contrast = typical.inside(purest) - typical.outside
        contrast = max(contrast, settings.min_contrast) if self.bright else min(contrast, -settings.min_contrast)
        shares = (zone.greys - np.float32(typical.outside)) / np.float32(contrast)
        if self.calibrated:
            shares = np.minimum(shares, settings.other_tissue * (2 - shares))
        least, greatest = settings.share_range
        return np.clip(shares, least, greatest)

    def _dice(self, zone: BorderZone) -> float:
        near = zone.depth < zone.settings.inner_depth
        found, truth = self.logits(zone, zone)[near] > 0, zone.depth[near] > 0
        return 2 * np.count_nonzero(found & truth) / max(int(found.sum() + truth.sum()), 1)

    def logits(self, zone: BorderZone, typical: BorderZone) -> Array:
        """Return the log-odds of being inside. The structure's grey values are taken from the `typical` slice."""
        settings = zone.settings
        prior = self.shape_weight * zone.depth - settings.growth_cost * np.minimum(zone.depth, 0) ** 2
        margins = self._shares(zone, typical) - np.float32(self.level) + prior
        kept = ndimage.binary_propagation((margins > 0) & (zone.depth > 0), mask=margins > 0)
        inside = ndimage.binary_fill_holes(kept) & ((zone.depth > 0) | (margins > 0))
        strengths = np.minimum(settings.logit_gain * np.abs(margins), settings.max_logit)
        return np.where(inside, strengths, -strengths).astype(np.float32)
