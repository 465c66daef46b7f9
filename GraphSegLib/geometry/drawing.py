"""Named points and curves, as a user draws them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .image import Array

# Slicer draws this many steps from one control point to the next.
SPLINE_STEPS = 10


@dataclass(frozen=True)
class Curve:
    """A line through (k, d) control `points`: straight between them, or Slicer's cardinal `spline`."""

    points: Array
    closed: bool
    spline: bool = False

    def polyline(self) -> "Curve":
        """Return the curve as straight steps."""
        if not self.spline or len(self.points) < 3:
            return Curve(self.points, self.closed)
        from scipy.interpolate import CubicSpline

        knots = np.vstack([self.points, self.points[:1]]) if self.closed else self.points
        spline = CubicSpline(np.arange(len(knots)), knots, bc_type="periodic" if self.closed else "clamped")
        return Curve(spline(np.arange(SPLINE_STEPS * (len(knots) - 1) + (not self.closed)) / SPLINE_STEPS), self.closed)


@dataclass(frozen=True)
class Drawing:
    """One case's named (d,) `points` and named `curves`. A point that was not placed is absent."""

    points: Mapping[str, Array] = field(default_factory=dict)
    curves: Mapping[str, Curve] = field(default_factory=dict)

    @property
    def marks(self) -> list[tuple[str, Array]]:
        """Each point and curve by name, as (k, d) positions."""
        return [
            *((name, at[None]) for name, at in self.points.items()),
            *((n, c.points) for n, c in self.curves.items()),
        ]

    def mapped(self, move: Callable[[Array], Array]) -> "Drawing":
        """Return the drawing with a function applied to its (..., d) positions."""
        curves = {name: replace(curve, points=move(curve.points)) for name, curve in self.curves.items()}
        return Drawing({name: move(at) for name, at in self.points.items()}, curves)

    def matches(self, other: "Drawing") -> bool:
        """Tell whether both have the same marks, as precisely as a file holds them."""
        ours, theirs = (
            {**each.points, **{(k, c.spline): c.points for k, c in each.curves.items()}} for each in (self, other)
        )
        same = (at.shape == theirs[key].shape and np.allclose(at, theirs[key], 0, 1e-3) for key, at in ours.items())
        return ours.keys() == theirs.keys() and all(same)


def point_table(drawings: Sequence[Drawing], ndim: int) -> tuple[list[str], Array]:
    """Return the points' names in order of first use, and their (s, k, d) positions, NaN where missing."""
    names = list(dict.fromkeys(name for drawing in drawings for name in drawing.points))
    missing = np.full(ndim, np.nan)
    rows = [[drawing.points.get(name, missing) for name in names] for drawing in drawings]
    return names, np.array(rows, float).reshape(len(drawings), len(names), ndim)
