"""Auto-context: a finer pass for all structures at once, which sees what the pass before says of each of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from scipy.special import expit

from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.filters import resample, smooth
from ..geometry.image import Array, Grid, Image, unit_corners
from .cascade import Layout, Pass, every_other
from .intensity import Source
from .stencil import Features, image_sources, reach, squash


@dataclass(frozen=True)
class ContextSettings:
    """Sigmas are in the first pass's voxels."""

    sigmas: tuple[float, ...] = (1.2, 3.0)
    possible_logit: float = -3.0
    core_logit: float = 2.0
    logit_scale: float = 8.0
    grey_sigma: float = 0.6
    band_level: float = 0.05
    """The pass works where this share of the voxels nearby may belong to some structure."""
    grey_step: float = 0.1
    offset_voxels: float = 30.0
    centres: int = 6
    """A voxel's offset from the centres of so many of the first structures is a feature."""
    max_lift: float = 1.5


class Context:
    """All structures' log-odds `fields` on one grid, with each one's centre and grey value.

    A scan is refused if more than `max_voxels` may belong to them.
    """

    def __init__(
        self, source: Source, fields: Sequence[Image], settings: ContextSettings, max_voxels: float = np.inf
    ) -> None:
        possible = reduce(np.maximum, (each.array for each in fields))
        nearness = smooth(possible >= min(settings.possible_logit, possible.max()), 1)
        near = nearness >= min(settings.band_level, nearness.max())
        if np.count_nonzero(near) > max_voxels:
            raise GraphSegError("What could be the model's structures fills far too much space; is the spacing right?")
        box = masks.bounding_box(near, 1)
        self._near, self._settings = fields[0].with_array(nearness).crop(box), settings
        grid, logits = self._near.grid, [each.array[box] for each in fields]
        intensity = source.render(grid)
        self._greys = np.array(
            [np.median(intensity[each >= min(settings.core_logit, each.max() - 1)]) for each in logits]
        )
        blurred = [smooth(chances, sigma) for chances in map(expit, logits) for sigma in settings.sigmas]
        widest = blurred[len(settings.sigmas) - 1 :: len(settings.sigmas)][: settings.centres]
        self._centres = grid.to_world(np.array([np.argwhere(each >= each.max() / 2).mean(0) for each in widest]))
        planes = [*(each / settings.logit_scale for each in logits), *(2 * np.sqrt(each) - 1 for each in blurred)]
        self._values = np.stack(planes, -1).reshape(-1, len(planes))

    def band(self, scan: Grid, spacing: Array) -> Image:
        """Return which voxels, of a grid of `spacing` around the structures, may belong to any of them."""
        (first, last), (low, high) = scan.bounds, self._near.grid.bounds
        core = Grid.covering(np.maximum(low, first), np.minimum(high, last), spacing)
        return Image(resample(self._near, core) > self._settings.band_level, core.affine)

    def _interpolated(self, points: Array) -> Array:
        grid = self._near.grid
        places = np.clip(grid.to_index(points), 0, np.array(grid.shape) - 1)
        corners = unit_corners(grid.ndim)
        low = places.astype(np.intp)
        weights = np.abs(1 - corners - (places - low)[:, None]).prod(-1).astype(np.float32)
        rows = np.ravel_multi_index(tuple((low[:, None] + corners).T), grid.shape, mode="clip").T
        return (weights[:, None] @ self._values.take(rows, 0))[:, 0]

    def features(self, source: Source, layout: Layout, core: Grid) -> Features:
        margin, settings = np.minimum(reach(layout.channels), layout.settings.outer_margin), self._settings
        intensity = source.render(core.padded(margin))
        soft, length = smooth(intensity, settings.grey_sigma), settings.offset_voxels * self._near.grid.spacing.min()

        def extras(indices: Array) -> Array:
            points = core.to_world(indices)
            greys = squash((soft[tuple((indices + margin).T)][:, None] - self._greys) / settings.grey_step)
            offsets = ((points[:, None] - self._centres) / length).astype(np.float32)
            return np.hstack([self._interpolated(points), greys, offsets.reshape(len(points), self._centres.size)])

        return Features(layout.channels, image_sources(intensity, layout.settings.features), core, extras, margin)


@dataclass(frozen=True)
class ContextPass:
    """Where its first outputs find less than their `wanted_sizes`, their log-odds are raised."""

    stage: Pass
    wanted_sizes: tuple[float, ...]
    settings: ContextSettings = field(default_factory=ContextSettings)

    def _generous(self, odds: Image, size: float) -> Image:
        """A network finds too little of what it is unsure of, and the next pass prunes better than it grows."""
        count, most = int(size / odds.grid.voxel_size), self.settings.max_lift
        if np.count_nonzero(odds.array > 0) >= count:
            return odds
        possible = np.sort(odds.array[odds.array > -most])
        lift = np.float32(-possible[-count] if count <= len(possible) else most)
        return odds.with_array(odds.array + lift * (odds.array > -self.stage.layout.settings.max_logit))

    def refine(self, source: Source, fields: Sequence[Image], max_voxels: float) -> list[Image]:
        """Return each output's log-odds around the structures; those without a wanted size only roughly."""
        context = Context(source, fields, self.settings, max_voxels)
        layout, exact = self.stage.layout, len(self.wanted_sizes)
        band = context.band(source.grid, layout.spacing)
        asked, features = every_other(band.array), context.features(source, layout, band.grid)
        found = self.stage.decide(features, asked, self.stage.nothing(asked), exact)
        return [*map(self._generous, found, self.wanted_sizes), *found[exact:]]
