"""A smooth border for a binary mask, without the steps of its voxels and slices."""

import numpy as np

from . import masks
from .filters import resample, shrink, smooth
from .image import Image

# The working voxel as a share of the mask's diameter, by dimension.
STEP = {2: 1 / 180, 3: 1 / 70}
# The first blur, in the mask's longest voxels; the later ones narrow down to one working voxel.
WIDEST, ROUNDS = 1.5, 10
GAIN, CLEARANCE = 3.0, 0.02


def smooth_field(mask: Image) -> Image:
    """Return a field in about -1..1 whose level 0 is a smooth border between the mask's voxels and the others.

    A wide blur removes the steps. Ever narrower corrections then bring back what it lost, such as thin parts.
    """
    inner = masks.cropped(mask.canonical())
    step = max(STEP[mask.ndim] * masks.diameter(masks.size(inner), mask.ndim), inner.grid.spacing.min())
    widest = WIDEST * max(inner.grid.spacing.max(), step)
    margins = np.ceil(2 * widest / inner.grid.spacing).astype(int)
    filled = shrink(Image(np.pad(inner.array, np.c_[margins, margins]), inner.grid.padded(margins).affine), step)
    signed, spacing = 2 * filled.array - 1, filled.grid.spacing
    values = smooth(signed, widest / spacing)
    sides = np.where(np.abs(signed) > 0.4, np.sign(signed), 0)
    for sigma in np.geomspace(widest, 0.8 * spacing.min(), ROUNDS):
        values += GAIN * smooth(sides * np.maximum(CLEARANCE - sides * values, 0), sigma / spacing)
    field = filled.with_array(values)
    if spacing.max() > 1.5 * spacing.min():
        # Between thick slices, linear interpolation alone would leave a crease at each.
        grid = filled.grid.respaced(step)
        field = Image(smooth(resample(field, grid), np.maximum(0.42 * spacing / step, 0.5)), grid.affine)
    # Blurring sinks a thin structure below 0, so level 0 is put where it encloses the mask's volume.
    share = np.clip(masks.size(inner) / field.grid.voxel_size, 1, field.array.size - 1) / field.array.size
    return field.with_array(field.array - np.float32(np.quantile(field.array, 1 - share)))
