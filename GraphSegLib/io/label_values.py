"""From the values, channels or colours of a label file to its classes."""

import colorsys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mode

import numpy as np

from ..errors import GraphSegError
from ..geometry.image import Array
from .stored import rescaled

MAX_LABELS = 128
type Color = tuple[float, float, float]


@dataclass(frozen=True)
class Layer:
    """Label values on a file's grid, with the colours that stood for them, if any."""

    values: Array
    colors: Mapping[int, Color] = field(default_factory=dict)


def scaled_labels(stored: Array, slope: float, intercept: float) -> Array:
    """Apply a header's scaling to a label map if that gives labels; some writers only copy the image's scaling."""
    if stored.dtype.kind == "f" or (slope, intercept) == (1, 0):
        return rescaled(stored, slope, intercept)
    used = np.unique(stored)
    scaled = used * slope + intercept
    whole = np.rint(scaled)
    if whole[0] == 0 and len(set(whole)) == len(used) and np.abs(whole - scaled).max() <= abs(slope) / 2 + 0.01:
        return np.rint(rescaled(stored, slope, intercept)).astype(np.int32)
    return stored if used[0] == 0 and (intercept or len(used) == 2) else rescaled(stored, slope, intercept)


def whole_numbers(array: Array, path: Path) -> Array:
    if array.dtype.kind == "f":
        array = np.nan_to_num(array)
        rounded, top = np.rint(array), array.max()
        # A binary mask that was divided by 255, or by anything else, is still one.
        if 0 < top < 1 and np.all((array == 0) | (array == top)):
            rounded = array = array / top
        if np.abs(rounded - array).max() > 0.01:
            raise GraphSegError(
                f"{path} is not a label map: it holds fractions. Threshold it, or resample by nearest neighbour."
            )
        array = rounded.astype(np.int32)
    if array.min() < 0:
        raise GraphSegError(f"{path} is not a label map: it holds negative values.")
    return array


def class_values(values: Array, path: Path) -> list[int]:
    """Return the values other than 0. Refuse a mask that lossy compression or smoothing has given a fringe."""
    used, counts = np.unique(values[values > 0], return_counts=True)
    fringed = len(used) > MAX_LABELS
    if 3 < len(used) <= MAX_LABELS:
        # A class is solid where a voxel's next neighbours, along the two longest axes, share its value.
        rows = np.moveaxis(values, np.argsort(values.shape)[-2:].tolist(), [-2, -1])
        here = rows[..., :-1, :-1]
        solid = here[(here > 0) & (here == rows[..., 1:, :-1]) & (here == rows[..., :-1, 1:])]
        fringed = bool(np.mean(np.bincount(np.searchsorted(used, solid), minlength=len(used)) < 0.2 * counts) > 0.5)
    if fringed:
        raise GraphSegError(
            f"{path} is not a label map: it holds {len(used)} different values, as a mask does that was smoothed or "
            f"saved as JPEG. Threshold it and save it without loss; a label map has up to {MAX_LABELS} values."
        )
    return [int(value) for value in used]


def channel_layers(channels: Sequence[Array], path: Path) -> list[Layer]:
    """Return a volume's layers. Binary channels are one class each, counted from 1, after any background channel."""
    channels = [whole_numbers(channel, path) for channel in channels]
    if all(np.array_equal(channels[0], channel) for channel in channels[1:]):
        return [Layer(channels[0])]
    tops = {int(channel.max()) for channel in channels} - {0}
    if len(tops) > 1 or any(np.any((channel > 0) & (channel < max(tops))) for channel in channels):
        raise GraphSegError(f"{path} has {len(channels)} channels that are not one binary mask for each class.")
    masks = [channel > 0 for channel in channels]
    if np.array_equal(masks[0], ~np.any(masks[1:], axis=0)):
        masks = masks[1:]
    return [Layer(mask * np.min_scalar_type(len(masks)).type(value)) for value, mask in enumerate(masks, 1)]


def color_layer(channels: Sequence[Array], palette: Mapping[tuple[int, ...], int], path: Path) -> Layer:
    """Return a picture's classes: its grey values, else its `palette` indices, else its colours in order of hue.

    What is transparent is background, and so is black, or without either the colour that lines the picture's edge.
    """
    channels = [whole_numbers(channel, path) for channel in channels]
    red, green, blue = channels[:3] if len(channels) > 2 else [channels[0]] * 3
    shown = channels[-1] > channels[-1].max() / 2 if len(channels) % 2 == 0 else np.ones(red.shape, bool)
    codes = np.where(shown, red.astype(np.int64) << 32 | green.astype(np.int64) << 16 | blue, 0)
    if not codes.any():
        return Layer(np.uint8(255) * (shown & ~shown.all()))
    if np.array_equal(red[shown], green[shown]) and np.array_equal(red[shown], blue[shown]):
        return Layer(red * shown)
    if codes.all():
        codes[codes == mode(np.concatenate([codes[[0, -1]].ravel(), codes[:, [0, -1]].ravel()]).tolist())] = 0
    colors = {code: (code >> 32, code >> 16 & 0xFFFF, code & 0xFFFF) for code in class_values(codes, path)}
    by_hue = sorted(colors, key=lambda code: colorsys.rgb_to_hsv(*colors[code]))
    values = {code: palette.get(colors[code], 0) for code in by_hue}
    if not all(values.values()):
        values = {code: number if len(colors) > 1 else max(colors[code]) for number, code in enumerate(by_hue, 1)}
    labels, top = np.zeros(codes.shape, np.uint16), 255 if max(red.max(), green.max(), blue.max()) < 256 else 65535
    for code, value in values.items():
        labels[codes == code] = value
    return Layer(
        labels,
        {
            value: (colors[code][0] / top, colors[code][1] / top, colors[code][2] / top)
            for code, value in values.items()
        },
    )


def structure_color(number: int) -> Color:
    """Return well separated colours, the first a warm red."""
    return colorsys.hsv_to_rgb((0.03 + 0.382 * number) % 1, 0.7, 0.95)
