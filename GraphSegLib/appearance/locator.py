"""The first pass, which regions share: one network finds them all, and their labelled neighbours, in a whole scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..geometry.image import Array, Grid, Image
from .cascade import Layout, Pass, confident_share, without_strays
from .context import ContextPass
from .intensity import Source


@dataclass(frozen=True)
class Head:
    """The output for the region `label`, of so many `pieces`. The outputs `rivals` never share a voxel with it.

    `reference_confidence` is its confident share on a typical training scan; None if the region is too small to tell.
    """

    label: int
    pieces: int
    rivals: tuple[int, ...]
    reference_confidence: float | None


@dataclass(frozen=True)
class Location:
    """What the locator says of one region: its log-odds everywhere, those of the pieces `found`, and its rivals'.

    `plausibility` is that of the whole body in this pose if a graph has judged it, and else the `confidence`.
    """

    odds: Image
    found: Image
    rivals: Image | None
    confidence: float
    plausibility: float


@dataclass(frozen=True)
class Locator:
    """The network has an output for each of `heads`, and then one for each neighbour that it only needs to know.

    If some regions are too small for its grid, a `context` pass follows it.
    """

    stage: Pass
    heads: tuple[Head, ...]
    context: ContextPass | None = None

    def fields(self, scan: Source, max_voxels: float = np.inf) -> list[Image]:
        """Return each output's log-odds. The context pass looks closer at no more than `max_voxels` of the first's."""
        fields = self.stage.locate(scan, len(self.heads))
        return self.context.refine(scan, fields, max_voxels) if self.context else fields

    def rivals(self, number: int, fields: Sequence[Image], near: Grid) -> Image | None:
        """Return the greatest log-odds of a head's rivals, on the window `near`."""
        box = fields[number].grid.box_around(near.bounds)
        others = [fields[other].array[box] for other in self.heads[number].rivals]
        return fields[number].crop(box).with_array(reduce(np.maximum, others)) if others else None

    def location(self, number: int, fields: Sequence[Image], allowed: Image | None = None) -> Location:
        """Return the location of head `number`: the largest pieces of its log-odds, or of the `allowed` ones."""
        head, settings = self.heads[number], self.stage.layout.settings
        found = without_strays(allowed or fields[number], head.pieces, settings)
        reference = head.reference_confidence
        confidence = 1.0 if reference is None else confident_share(found.array, settings) / reference
        return Location(
            fields[number],
            found,
            self.rivals(number, fields, found.grid.padded(settings.rival_margin)),
            confidence,
            confidence,
        )


def seeded_location(point: Array, radius: float, layout: Layout, missed: Location) -> Location:
    """Return a ball around a point, for the pass with this `layout` to grow from where the locator has `missed`."""
    limit, radius = layout.settings.max_logit, max(radius, 1.5 * layout.spacing.max())
    grid = Grid.covering(point - 2 * radius, point + 2 * radius, layout.spacing)
    ball = Image(np.maximum(limit * (1 - grid.squared_distances(point) / np.float32(radius**2)), -limit), grid.affine)
    rivals = missed.rivals and ball.with_array(np.full_like(ball.array, -limit / 2))
    return Location(ball.with_array(np.zeros_like(ball.array)), ball, rivals, 1.0, 1.0)
