"""Gathering the values of a series' frames."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...geometry.image import Array
from ...progress import threaded
from ..stored import rescaled
from .frames import Frame, damage_in, without_unused_bits


def _read_values(frames: Sequence[Frame]) -> list[Array]:
    """Return the rescaled values of some frames of one file."""
    first = frames[0]
    with damage_in(first.path):
        if (plain := first.plain) is None:
            from .pixels import read_pixels

            pixels = read_pixels(first.path)
        else:
            stored = np.fromfile(first.path, plain.dtype, first.shape[0] * first.shape[1], offset=plain.offset)
            pixels = without_unused_bits(stored.reshape(1, *first.shape), plain.unused_bits)
        return [rescaled(pixels[frame.index], *frame.rescale) for frame in frames]


def read_planes(frames: Sequence[Frame]) -> Array:
    """Return the frames' rescaled values, reading each file once."""
    places, planes = defaultdict(list), np.zeros(0)
    for place, frame in enumerate(frames):
        places[frame.path].append(place)
    files = [[frames[place] for place in own] for own in places.values()]
    for own, values in zip(places.values(), threaded(_read_values, files), strict=True):
        planes = planes if planes.size else np.zeros((len(frames), *values[0].shape), values[0].dtype)
        for place, plane in zip(own, values, strict=True):
            planes = planes.astype(np.promote_types(planes.dtype, plane.dtype), copy=False)
            planes[place] = plane
    return planes
