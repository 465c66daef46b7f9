"""From the separately fitted regions to borders that respect each other and the scan's edge."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..appearance.cascade import SURE, probability
from ..geometry.filters import resample
from ..geometry.image import Grid, Image
from .fit import PartFit


def _within(field: Image, view: Grid) -> Image:
    """Continue the field to the outer faces of the scan's voxels, and end it there."""
    if view.padded(-1).contains(field.grid.padded(1).corners).all():
        return field
    margin = int(np.ceil(view.spacing.max() / field.grid.spacing.min())) + 1
    grid, logits = field.grid.padded(margin), np.pad(field.array, margin, mode="edge")
    for depth in view.depths(grid):
        np.minimum(logits, (depth * SURE / grid.spacing.min()).astype(np.float32), out=logits)
    return Image(logits, grid.affine)


def reconcile(fits: Sequence[PartFit], view: Grid) -> list[PartFit]:
    """Give each contested voxel to the likeliest of the regions that may not overlap, leaving no gap."""
    regions = [(fit.part.region, fit.field.padded(1, -SURE)) for fit in fits if fit.part.region and fit.field]
    settled = []
    for fit in fits:
        if (region := fit.part.region) and (field := fit.field):
            own = field.grid.bounds
            rivals = [
                resample(other_field, field.grid)
                for other, other_field in regions
                if other.label not in (region.label, *region.overlaps)
                and np.all((other_field.grid.bounds[0] < own[1]) & (other_field.grid.bounds[1] > own[0]))
            ]
            if rivals:
                total = np.clip(sum(map(probability, rivals), probability(field.array)), 1e-4, 1 - 1e-4)
                field = field.with_array(np.minimum(np.log(total / (1 - total)), field.array - np.max(rivals, axis=0)))
            fit = replace(fit, field=_within(field, view))
        settled.append(fit)
    return settled
