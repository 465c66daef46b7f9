"""Synthetic radiographs of a chest, a hand and a knee, on which the recipes are tested."""

from dataclasses import dataclass, field

import numpy as np

from GraphSegLib.geometry.drawing import Curve, Drawing
from GraphSegLib.geometry.filters import random_field, smooth
from GraphSegLib.geometry.image import Array, Grid, Image

GRID = Grid.covering(np.zeros(2), np.full(2, 191.0), 1.0)


@dataclass(frozen=True)
class Radiograph:
    """An 8-bit image, with named masks that may overlap, or drawn curves."""

    image: Image
    masks: dict[str, Array] = field(default_factory=dict)
    drawing: Drawing = field(default_factory=Drawing)


def _film(density: Array, rng: np.random.Generator) -> Image:
    density = smooth(density, 0.8) + 0.03 * random_field(GRID.shape, 30, rng) + rng.normal(0, 0.015, GRID.shape)
    return Image(np.clip(255 * density * rng.uniform(0.8, 1), 0, 255).astype(np.uint8), GRID.affine)


def _rod(start: Array, end: Array, width: float) -> Array:
    """Return a bone: a capsule that is wider at its ends."""
    y, x = np.indices(GRID.shape)
    offsets, axis = np.stack([x, y], -1) - start, end - start
    along = np.clip(offsets @ axis / (axis @ axis), 0, 1)
    return np.linalg.norm(offsets - along[..., None] * axis, axis=-1) < width * (0.8 + 0.8 * (along - 0.5) ** 2)


def chest(seed: int) -> Radiograph:
    """Lungs, a heart between them, and clavicles across them."""
    rng = np.random.default_rng(seed)
    scale, centre = rng.uniform(0.9, 1.08, 2), 96 + rng.uniform(-5, 5, 2)
    y, x = (np.indices(GRID.shape) - centre[::-1, None, None]) / scale[::-1, None, None]
    heart = np.hypot((x - 7) / rng.uniform(27, 38), (y - 32) / 30) < 1
    above = y < 40 + 0.012 * (np.abs(x) - 30) ** 2
    lungs = (np.hypot(x / 74, (y - 45) / 118) < 1) & (np.abs(x) > 10) & above & ~heart
    found = {"right lung": lungs & (x < 0), "left lung": lungs & (x > 0), "heart": heart}
    for name, side in ("right clavicle", -1), ("left clavicle", 1):
        found[name] = _rod(centre + scale * [12 * side, -42], centre + scale * [60 * side, rng.uniform(-62, -52)], 4.5)
    body = 0.65 * (np.abs(x) < 86) - 0.42 * lungs + 0.04 * np.sin(y / 2.5 - np.abs(x) / 9) * lungs
    return Radiograph(
        _film(body + 0.12 * heart + 0.16 * (found["right clavicle"] | found["left clavicle"]), rng), found
    )


def hand(seed: int) -> Radiograph:
    """The 11 bones of the thumb, the middle and the little finger, among two unlabelled fingers just like them."""
    rng = np.random.default_rng(seed)
    wrist, scale = np.array([98, 180]) + rng.uniform(-5, 5, 2), rng.uniform(0.88, 1.0)
    fingers = {"thumb": (-0.85, 0.8), "": (-0.3, 0.95), "middle": (0, 1.0), " ": (0.28, 0.95), "little": (0.6, 0.8)}
    found, density = dict[str, Array](), np.zeros(GRID.shape)
    for finger, (angle, size) in fingers.items():
        angle += rng.normal(0, 0.035)
        start = wrist + 34 * scale * np.array([np.sin(angle), -np.cos(angle)]) * [1.25, 0.6]
        for number, length in enumerate([38, 26, 16] if finger == "thumb" else [48, 32, 20, 12], 1):
            angle += rng.normal(0, 0.03)
            heading = np.array([np.sin(angle), -np.cos(angle)]) * scale
            bone = _rod(start, end := start + heading * length * size, 5.2 - 0.4 * number)
            density = np.maximum(density, np.maximum(0.75 * bone, 0.3 * _rod(start, end, 10)))
            found |= {f"{finger} {number}": bone} if finger.strip() else {}
            start = end + 12 * heading
    return Radiograph(_film(density + 0.05, rng), found)


def knee(seed: int) -> Radiograph:
    """Femur and tibia, drawn as two open curves along the bone, with their four ends named."""
    rng = np.random.default_rng(seed)
    middle, level, gap, width = rng.uniform(90, 102), rng.uniform(88, 104), rng.uniform(5, 12), rng.uniform(46, 54)
    y, x = np.indices(GRID.shape)
    density, drawn = 0.25 * (np.abs(x - middle) < 75), {}
    for name, side, notch in ("femur", -1, 9), ("tibia", 1, -4):

        def edge(across: Array, side: int = side, notch: int = notch) -> Array:
            return level + side * (gap / 2 + notch * np.exp(-((across / 9) ** 2)) + 26 * np.abs(across / width) ** 6)

        shaft = np.abs(x - middle) < width * np.interp(side * (y - level), [30, 75], [1, 0.5])
        density = density + 0.45 * (shaft & (side * (y - edge(x - middle)) > 0))
        across = np.linspace(-width, width, 61)
        drawn[name] = Curve(np.c_[middle + across, edge(across)], False)
    ends = {
        f"{name} {end}": curve.points[k] for name, curve in drawn.items() for end, k in (("lateral", 0), ("medial", -1))
    }
    return Radiograph(_film(density + 0.05, rng), drawing=Drawing(ends, drawn))
