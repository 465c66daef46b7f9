"""Clinical measurements on 2D results. Images are upright: x runs across the patient and y down."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from ..errors import GraphSegError
from ..geometry import curves
from ..geometry.drawing import Curve
from ..geometry.image import Array
from ..geometry.scan import Scan
from .formats import MEASUREMENTS

POINTS = 400
CORNER_BELOW = 0.65
HEART_HEIGHT = 0.3


@dataclass(frozen=True)
class Measurement:
    """A value, and the named (2, d) lines that it was read from."""

    name: str
    value: float
    lines: dict[str, Array]


def _two_longest(outlines: Sequence[Curve], what: str) -> list[Array]:
    if len(outlines) < 2:
        raise GraphSegError(f"This measurement needs {what}, but the result has {len(outlines)} outline(s).")
    longest = sorted(outlines, key=lambda curve: -curves.length(curve.points, curve.closed))[:2]
    return [curves.evenly(curve.points, curve.closed, POINTS) for curve in longest]


def _heart_border(lung: Array) -> Array:
    """Return the point where the heart bulges furthest into a lung, whose inner side is towards +x."""
    apex, tip = lung[:, 1].argmin(), (lung[:, 1] - 0.7 * lung[:, 0]).argmax()
    lung, tip = np.roll(lung, -apex, 0), (tip - apex) % POINTS
    inner = max(lung[: tip + 1], np.vstack([lung[:1], lung[: tip - 1 : -1]]), key=lambda side: side[:, 0].mean())
    # The inner side runs down the mediastinum and the heart, then turns outward along the diaphragm.
    arm = POINTS // 28
    into, out_of = inner[arm:-arm] - inner[: -2 * arm], inner[2 * arm :] - inner[arm:-arm]
    headings = [np.arctan2(-step[:, 0], step[:, 1]) for step in (into, out_of)]
    height = np.ptp(lung[:, 1])
    low = inner[arm:-arm, 1] > lung[0, 1] + CORNER_BELOW * height
    corner = arm + int(np.where(low, headings[1] - headings[0] + 0.3 * np.minimum(headings[1], 1.5), -np.inf).argmax())
    heart = inner[: corner + 1]
    heart = heart[heart[:, 1] > heart[-1, 1] - HEART_HEIGHT * height]
    return heart[heart[:, 0].argmin()]


def cardiothoracic_ratio(outlines: Sequence[Curve]) -> Measurement:
    """The heart's width between the lungs' inner borders over the greatest width across their outer borders (6.3)."""
    left, right = sorted(
        _two_longest([each for each in outlines if each.closed], "both lungs"), key=lambda lung: lung[:, 0].mean()
    )
    mirror = np.array([-1, 1])
    first, second = _heart_border(left), _heart_border(right * mirror) * mirror
    middle = (left[left[:, 1].argmin(), 0] + right[right[:, 1].argmin(), 0]) / 2
    middle = float(np.clip(middle, first[0], second[0]))
    outer = np.array([left[left[:, 0].argmin()], right[right[:, 0].argmax()]])
    outer[:, 1] = outer[:, 1].mean()
    lines = {
        "heart, right part": np.array([first, [middle, first[1]]]),
        "heart, left part": np.array([[middle, second[1]], second]),
        "thorax": outer,
    }
    return Measurement("cardiothoracic_ratio", float((second[0] - first[0]) / np.ptp(outer[:, 0])), lines)


def joint_gap(outlines: Sequence[Curve]) -> Measurement:
    """The least distance between two bones' outlines (6.5)."""
    upper, lower = _two_longest(outlines, "two bones")
    distances = cdist(upper, lower)
    a, b = np.unravel_index(distances.argmin(), distances.shape)
    return Measurement("joint_gap", float(distances[a, b]), {"joint gap": np.array([upper[a], lower[b]])})


MEASURERS = dict(zip(MEASUREMENTS, (cardiothoracic_ratio, joint_gap), strict=True))


def measure_curves(kind: str, outlines: Sequence[Curve], scan: Scan) -> Measurement:
    """Measure on a 2D scan's outlines; they, and the lines returned, are in 3D LPS."""
    if kind not in MEASUREMENTS or scan.image.ndim != 2:
        raise GraphSegError(f"{kind!r} cannot be measured here: 2D results offer {' and '.join(MEASUREMENTS)}.")
    measured = MEASURERS[kind]([Curve(scan.from_lps(curve.points), curve.closed) for curve in outlines])
    return replace(measured, lines={name: scan.to_lps(line) for name, line in measured.lines.items()})
