"""Linear interpolation at many places. It is three times quicker than ITK's under a deformation."""

from collections.abc import Sequence

import numpy as np

from .image import Array


def interpolated(array: Array, places: Sequence[Array]) -> Array:
    """Return a contiguous float32 array's values at `places`, one array of float32 indices for each axis."""
    flat, starts, fractions, strides = array.ravel(), np.zeros(places[0].shape, np.intp), [], list[int]()
    for place, length in zip(places, array.shape, strict=True):
        fraction = np.clip(place, 0, length - 1)
        below = np.floor(np.minimum(fraction, max(length - 2, 0)))
        fraction -= below
        fractions.append(fraction)
        starts *= length
        starts += below.astype(np.intp)
        strides = [*(stride * length for stride in strides), int(length > 1)]

    def along(axis: int, offset: int) -> Array:
        if axis == array.ndim:
            return flat[offset:].take(starts, mode="wrap")
        first, second = along(axis + 1, offset), along(axis + 1, offset + strides[axis])
        second -= first
        second *= fractions[axis]
        second += first
        return second

    return along(0, 0)
