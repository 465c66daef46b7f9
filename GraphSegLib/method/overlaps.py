"""From the separately fitted regions to borders that respect each other and the scan's edge."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ..geometry.filters import resample
from ..geometry.image import Grid, Image
from .interface import FittedRegion


def _within(field: Image, view: Grid, max_logit: float) -> Image:
    """Continue the field to the outer faces of the scan's voxels, and end it there."""
    if view.padded(-1).contains(field.grid.padded(1).corners).all():
        return field
    margin = int(np.ceil(view.spacing.max() / field.grid.spacing.min())) + 1
    grid, logits = field.grid.padded(margin), np.pad(field.array, margin, mode="edge")
    for depth in view.depths(grid):
        np.minimum(logits, (depth * max_logit / grid.spacing.min()).astype(np.float32), out=logits)
    return Image(logits, grid.affine)


def reconcile(fitted: Sequence[FittedRegion], view: Grid, max_logit: float) -> list[FittedRegion]:
    """Give each contested voxel to the likeliest of the regions that may not overlap, and end all at the `view`."""
    padded = {each.region.label: each.field.padded(1, -max_logit) for each in fitted}
    settled = []
    for each in fitted:
        field, (low, high) = each.field, each.field.grid.bounds
        rivals = [
            resample(other, field.grid)
            for label, other in padded.items()
            if label not in (each.region.label, *each.region.overlaps)
            and np.all((other.grid.bounds[0] < high) & (other.grid.bounds[1] > low))
        ]
        if rivals:
            # Together they keep all that either claims, which leaves no gap between them.
            total = np.clip(sum(map(expit, rivals), expit(field.array)), 1e-4, 1 - 1e-4)
            field = field.with_array(np.minimum(logit(total), field.array - np.max(rivals, axis=0)))
        settled.append(replace(each, field=_within(field, view, max_logit)))
    return settled
