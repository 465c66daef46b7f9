"""Landmarks from named points and drawn curves: anchors, with equidistant pseudo-landmarks between (thesis 3.3.2)."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import GraphSegError
from ..geometry import curves
from ..geometry.drawing import Curve
from ..geometry.image import Array

LANDMARKS_PER_CURVE = 40
# A named point anchors a curve if it typically lies within this share of the curve's length from it.
ANCHOR_TOLERANCE = 0.02


def _descriptor(points: Array) -> Array:
    return (points - points.mean(0)) / (points.std(0).sum() + 1e-12)


def _like(curve: Curve, reference: Curve) -> Curve:
    """Return the curve running as `reference` does, and if closed, starting where that does."""
    model = _descriptor(curves.evenly(reference.points, reference.closed, 64))
    options = [curves.evenly(points, curve.closed, 1024) for points in (curve.points, curve.points[::-1])]
    if curve.closed:
        options = [np.roll(points, -start, 0) for points in options for start in range(0, 1024, 8)]
    misfits = [((_descriptor(curves.evenly(points[::8], curve.closed, 64)) - model) ** 2).sum() for points in options]
    return Curve(options[int(np.argmin(misfits))], curve.closed)


def _stations(curve: Curve, anchors: Array) -> Array:
    """Return the anchors' distances along the curve, with both of its ends; NaN for a missing anchor."""
    total = curves.length(curve.points, curve.closed)
    along = curves.project(curve.points, curve.closed, np.nan_to_num(anchors))[0]
    along[np.isnan(anchors[:, 0])] = np.nan
    if curve.closed and len(anchors):
        return np.r_[along[0] + (along - along[0]) % total, along[0] + total]
    return np.r_[0, along, total]


def _anchors_along(traced: Mapping[int, Curve], points: Array) -> list[int]:
    """Return the numbers of the named (s, k, d) `points` that lie on the curve, in their order along it."""
    projected = [
        np.divide(curves.project(curve.points, curve.closed, points[case]), curves.length(curve.points, curve.closed))
        for case, curve in traced.items()
    ]
    along, gaps = np.transpose(projected, (1, 0, 2))
    close = [k for k, gap in enumerate(gaps.T) if np.isfinite(gap).any() and np.nanmedian(gap) < ANCHOR_TOLERANCE]
    fullest = np.isfinite(along[:, close]).sum(1).argmax() if close else 0
    return sorted(close, key=lambda k: np.nan_to_num(along[fullest, k], nan=np.nanmean(along[:, k])))


def _steps_between(stations: Array) -> list[int]:
    """Return how many steps each stretch between (s, m) stations gets, by its usual share of the curve."""
    spans = np.diff(stations) / (stations[:, -1:] - stations[:, :1])
    shares = np.nansum(spans, 0) / np.maximum(np.isfinite(spans).sum(0), 1)
    return [round(LANDMARKS_PER_CURVE * share) for share in shares]


def pseudo_landmarks(
    name: str, drawn: Sequence[Curve | None], cases: Sequence[str], names: Sequence[str], points: Array
) -> tuple[list[str], Array]:
    """Sample one curve in every case. Return its landmarks' names in order, with anchors, and (s, n, d) positions.

    A case that lacks the curve, or one of its anchors, has NaN for the landmarks that depend on it.
    """
    reference = next(curve for curve in drawn if curve is not None)
    traced = {case: _like(curve, reference) for case, curve in enumerate(drawn) if curve is not None}
    anchors = _anchors_along(traced, points)
    stations = {case: _stations(curve, points[case, anchors]) for case, curve in traced.items()}
    for case, row in stations.items():
        if np.any(np.diff(row[np.isfinite(row)]) < -1e-6):
            raise GraphSegError(f"In {cases[case]}, the named points lie along the curve {name!r} in another order.")

    def at(stretch: int, share: float) -> Array:
        column = np.full((len(drawn), points.shape[2]), np.nan)
        for case, row in stations.items():
            distance = row[stretch] + (row[stretch + 1] - row[stretch]) * share
            column[case] = curves.points_at(traced[case].points, reference.closed, np.array([distance]))[0]
        return column

    starts: list[int | None] = [*anchors] if reference.closed and anchors else [None, *anchors]
    columns: dict[str, Array] = {}
    for stretch, (start, steps) in enumerate(zip(starts, _steps_between(np.array([*stations.values()])), strict=True)):
        if start is not None:
            columns[names[start]] = points[:, start]
        has_end = not reference.closed and stretch == len(starts) - 1 and steps > 0
        for step in range(start is not None, steps + has_end):
            columns[f"{name}-{len(columns) + 1}"] = at(stretch, step / steps)
    return list(columns), np.stack(list(columns.values()), 1)


def between_anchors(curve: Curve, points: Mapping[str, Array], landmark_names: Sequence[str]) -> dict[str, Array]:
    """Return a closed 3D curve's anchors, and the equidistant landmarks `anchor+1`, `anchor+2`... that follow each.

    Their numbers are those in `landmark_names` if it has any, so that every case gets the same landmarks.
    """
    # Run the same way round however the curve was drawn.
    area = np.cross(curve.points, np.roll(curve.points, -1, 0)).sum(0)
    line = curve.points if area[np.abs(area).argmax()] > 0 else curve.points[::-1]
    total, named = curves.length(line, True), [name for name in points if name.rpartition("+")[0] not in landmark_names]
    along, gaps = curves.project(line, True, np.reshape([points[name] for name in named], (-1, 3)))
    anchors = [(along[k], named[k]) for k in np.argsort(along) if gaps[k] < ANCHOR_TOLERANCE * total]
    if not anchors:
        raise GraphSegError("No landmark lies on the curve; place at least one on it as an anchor.")
    known = Counter(name.rpartition("+")[0] for name in landmark_names)
    fixed = any(known[name] for _, name in anchors)
    found: dict[str, Array] = {}
    for (start, name), (stop, _) in zip(anchors, [*anchors[1:], (anchors[0][0] + total, "")], strict=True):
        steps = known[name] + 1 if fixed else max(round(LANDMARKS_PER_CURVE * (stop - start) / total), 1)
        places = curves.points_at(line, True, np.linspace(start, stop, steps, endpoint=False))
        found |= {f"{name}+{step}" if step else name: at for step, at in enumerate(places)}
    return found
