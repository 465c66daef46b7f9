"""The blank margin of a picture, such as the dark frame around a child's radiograph."""

import numpy as np

from .filters import smooth
from .image import Array

SAMPLES = 256


def content_box(picture: Array, level: float) -> tuple[slice, ...]:
    """Return the box within the outer rows and columns that vary by less than the share `level` of the picture."""
    box = []
    for lines in picture, picture.T:
        # Blurring along the lines keeps noise from counting as content.
        thin = smooth(lines[:, :: lines.shape[1] // SAMPLES + 1], [0, 1.5])
        low, high = np.percentile(thin, [1, 99], axis=1)
        used = np.flatnonzero(high - low >= level * (high - low).max())
        box.append(slice(int(used[0]), int(used[-1]) + 1))
    return tuple(box)
