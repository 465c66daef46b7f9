"""Slicer's markups files. Positions are 3D LPS."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..correspondence.from_curves import Curve, Drawing
from ..errors import GraphSegError
from ..geometry.image import Array
from .files import MARKUP_SUFFIX, case_name, read_json, visible, write_json
from .point_tables import read_point_table

SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
# Slicer numbers a curve's control points after their node; any other label marks an anchor.
AUTOMATIC_LABEL = re.compile(r"(.*-)?\d*")
KINDS = ("Fiducial", "Curve", "ClosedCurve", "Line", "Angle", "Plane", "ROI")

Named = list[tuple[str, Array]]


def _placed_points(markup: dict[str, Any], path: Path) -> Named:
    system, units = markup.get("coordinateSystem", "LPS"), markup.get("coordinateUnits", "mm")
    units = units[0] if isinstance(units, list) else units
    if system not in ("LPS", "RAS") or units not in ("mm", "um"):
        raise GraphSegError(f"{path} gives positions in {system} {units}; GraphSeg reads LPS or RAS, in mm or um.")
    to_lps = np.array([-1, -1, 1] if system == "RAS" else [1, 1, 1]) * (1e-3 if units == "um" else 1)
    points = []
    for point in markup.get("controlPoints", []):
        if point.get("position") and point.get("positionStatus", "defined") == "defined":
            position = np.array(point["position"], float)
            if position.shape != (3,) or not np.isfinite(position).all():
                raise GraphSegError(f"{path} gives {point.get('label')!r} a position that is not three numbers.")
            points.append((str(point.get("label", "")).strip(), position * to_lps))
    return points


def _read_json_markups(path: Path, default_name: str) -> tuple[Named, list[tuple[str, Curve]]]:
    points: Named = []
    curves: list[tuple[str, Curve]] = []
    content = read_json(path)
    try:
        for markup in content["markups"]:
            kind, placed = markup.get("type", "Fiducial"), _placed_points(markup, path)
            if kind not in KINDS:
                raise GraphSegError(
                    f"{path} has a markup of the unknown type {kind!r}; Slicer's are {', '.join(KINDS)}."
                )
            if kind == "Fiducial":
                points += placed
            elif kind in ("Curve", "ClosedCurve") and len(placed) > 1:
                name = str(markup.get("name") or default_name + (f" {len(curves) + 1}" if curves else ""))
                curves.append((name, Curve(np.array([position for _, position in placed]), kind == "ClosedCurve")))
                points += [point for point in placed if not AUTOMATIC_LABEL.fullmatch(point[0])]
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise GraphSegError(f"{path} is not a Slicer markups file ({type(error).__name__}: {error}).") from error
    return points, curves


def read_points(path: Path) -> Named:
    """Return a file's placed points in order, whatever their labels."""
    return _read_json_markups(path, "")[0] if path.suffix.lower() == ".json" else read_point_table(path)


def _by_name(items: Iterable[tuple[str, Any]], path: Path) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, item in items:
        if not name or name in named:
            raise GraphSegError(f"{path} has {f'two marks named {name!r}' if name else 'a point without a name'}.")
        named[name] = item
    return named


def read_drawing(path: Path) -> Drawing:
    """Read one markups file, or a folder of them, since Slicer saves a file for each curve."""
    points: Named = []
    curves: list[tuple[str, Curve]] = []
    for file in [file for file in visible(path) if MARKUP_SUFFIX.search(file.name)] if path.is_dir() else [path]:
        if file.suffix.lower() == ".json":
            more_points, more_curves = _read_json_markups(file, case_name(file) if path.is_dir() else "curve")
            points, curves = points + more_points, curves + more_curves
        else:
            points += read_point_table(file)
    return Drawing(_by_name(points, path), _by_name(curves, path))


def _markup(
    kind: str, name: str, labels: Sequence[str], positions: Array, display: Mapping[str, Any]
) -> dict[str, Any]:
    points = [
        {"label": label, "position": at} for label, at in zip(labels, np.round(positions, 3).tolist(), strict=True)
    ]
    return {"type": kind, "name": name, "coordinateSystem": "LPS", "controlPoints": points, "display": dict(display)}


def write_drawing(path: Path, drawing: Drawing) -> None:
    """Write the points as one list, then each curve."""
    markups = []
    if drawing.points:
        few = len(drawing.points) <= 100
        display = {"pointLabelsVisibility": few, "glyphScale": 2.0 if few else 0.7}
        markups.append(
            _markup("Fiducial", "landmarks", list(drawing.points), np.array(list(drawing.points.values())), display)
        )
    for name, curve in drawing.curves.items():
        labels = [f"{name}-{number + 1}" for number in range(len(curve.points))]
        display = {"pointLabelsVisibility": False, "propertiesLabelVisibility": False, "glyphScale": 1.0}
        markups.append(_markup("ClosedCurve" if curve.closed else "Curve", name, labels, curve.points, display))
    write_json(path, {"@schema": SCHEMA, "markups": markups}, indent=None)


def write_lines(path: Path, lines: Mapping[str, Array]) -> None:
    markups = [_markup("Line", name, [f"{name}-1", f"{name}-2"], ends, {}) for name, ends in lines.items()]
    write_json(path, {"@schema": SCHEMA, "markups": markups})
