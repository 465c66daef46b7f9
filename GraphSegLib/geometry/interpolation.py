"""Linear interpolation at many places. It is three times quicker than ITK's under a deformation."""

from collections.abc import Sequence

import numpy as np

from .image import Array


def _blended(flat: Array, starts: Array, fractions: Sequence[Array], strides: Sequence[int]) -> Array:
    """Interpolate along the first of the remaining axes. As a closure, this would keep its arrays in a cycle."""
    if not strides:
        return flat.take(starts, mode="wrap")
    first, second = (_blended(flat[offset:], starts, fractions[1:], strides[1:]) for offset in (0, strides[0]))
    second -= first
    second *= fractions[0]
    second += first
    return second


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

    return _blended(flat, starts, fractions, strides)
