"""From the separately fitted regions to borders that respect each other and the scan's edge."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ..geometry.filters import resample
from ..geometry.image import Grid, Image
from ..progress import threaded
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


def _beside(field: Image, rivals: Sequence[Image], max_logit: float) -> Image:
    """Return the field less what its rivals claim more strongly. Together they keep all that either claims."""
    total, strongest = expit(field.array), np.full_like(field.array, -max_logit)
    for rival in rivals:
        box = field.grid.box_around(rival.grid.bounds)
        logits = resample(rival, field.grid.window(box))
        total[box] += expit(logits)
        np.maximum(strongest[box], logits, out=strongest[box])
    return field.with_array(np.minimum(logit(np.clip(total, 1e-4, 1 - 1e-4)), field.array - strongest))


def reconcile(fitted: Sequence[FittedRegion], view: Grid, max_logit: float) -> list[FittedRegion]:
    """Give each contested voxel to the likeliest of the regions that may not overlap, and end all at the `view`."""
    padded = {each.region.label: each.field.padded(1, -max_logit) for each in fitted}

    def settled(each: FittedRegion) -> FittedRegion:
        field, (low, high) = each.field, each.field.grid.bounds
        rivals = [
            other
            for label, other in padded.items()
            if label not in (each.region.label, *each.region.overlaps)
            and np.all((other.grid.bounds[0] < high) & (other.grid.bounds[1] > low))
        ]
        return replace(each, field=_within(_beside(field, rivals, max_logit) if rivals else field, view, max_logit))

    return list(threaded(settled, fitted))
