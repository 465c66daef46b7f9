"""Slicer's markups files. Positions are 3D LPS."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import GraphSegError
from ..geometry.drawing import Curve, Drawing
from ..geometry.image import Array
from ..geometry.scan import Scan
from .files import MARKUP_SUFFIX, case_name, read_json, visible, write_json
from .point_tables import read_point_table, tables_by_case
from .tps import read_specimens

SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
# Slicer numbers a curve's control points after their node; any other label marks an anchor.
AUTOMATIC_LABEL = re.compile(r"(.*-)?\d*")
KINDS = ("Fiducial", "Curve", "ClosedCurve", "Line", "Angle", "Plane", "ROI")

type Named = list[tuple[str, Array]]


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
            points.append((str(point.get("label") or "").strip(), position * to_lps))
    return points


@dataclass
class _Marks:
    """What files hold, in their order; names may still be empty or repeated."""

    points: Named = field(default_factory=list)
    curves: list[tuple[str, Curve]] = field(default_factory=list)
    in_pixels: bool = False


def _is_from_graphseg_0_1(markup: dict[str, Any]) -> bool:
    """Version 0.1 drew straight curves, and placed marks on pictures in pixels. It wrote just these keys."""
    keys = {*markup}, {*markup.get("display", ())} - {"propertiesLabelVisibility"}
    return keys == (
        {"type", "name", "coordinateSystem", "controlPoints", "display"},
        {"pointLabelsVisibility", "glyphScale"},
    )


def _read_json_markups(path: Path, default_name: str, marks: _Marks) -> None:
    content, earlier = read_json(path), len(marks.curves)
    try:
        for markup in content["markups"]:
            kind, placed = markup.get("type", "Fiducial"), _placed_points(markup, path)
            marks.in_pixels |= (old := _is_from_graphseg_0_1(markup))
            if kind not in KINDS:
                raise GraphSegError(
                    f"{path} has a markup of the unknown type {kind!r}; Slicer's are {', '.join(KINDS)}."
                )
            if kind == "Fiducial":
                marks.points += placed
            elif kind in ("Curve", "ClosedCurve") and len(placed) > 1:
                number = len(marks.curves) - earlier + 1
                name = str(markup.get("name") or default_name + f" {number}" * (number > 1))
                # Slicer saves no curve type, and shows every curve that it loads as a spline.
                spline = not old and markup.get("curveType") != "linear"
                marks.curves.append((name, Curve(np.array([at for _, at in placed]), kind == "ClosedCurve", spline)))
                marks.points += [point for point in placed if not AUTOMATIC_LABEL.fullmatch(point[0])]
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise GraphSegError(f"{path} is not a Slicer markups file ({type(error).__name__}: {error}).") from error


def _read_tps(path: Path, scan: Scan | None, case: str | None, marks: _Marks) -> None:
    if len(specimens := read_specimens(path)) != 1 and case is None:
        raise GraphSegError(f"{path} holds {len(specimens)} specimens; put it in the dataset as landmarks.tps.")
    specimen = specimens[case or next(iter(specimens))]
    points, *curves = (specimen.in_lps(block, scan, path) for block in range(len(specimen.blocks)))
    marks.points += [(f"point-{k}", at) for k, at in enumerate(points, 1) if np.isfinite(at).all()]
    marks.curves += [(f"curve {k}", Curve(each[np.isfinite(each).all(1)], False)) for k, each in enumerate(curves, 1)]


def cases_in(path: Path) -> list[str]:
    """Return the cases that a table or a TPS file names."""
    return list(read_specimens(path) if path.suffix.lower() == ".tps" else tables_by_case(path))


def _read_marks(path: Path, scan: Scan | None, case: str | None = None) -> _Marks:
    marks, ndim = _Marks(), 2 if scan is None else scan.image.ndim
    for file in [file for file in visible(path) if MARKUP_SUFFIX.search(file.name)] if path.is_dir() else [path]:
        if file.suffix.lower() == ".json":
            _read_json_markups(file, case_name(file) if path.is_dir() else "curve", marks)
        elif file.suffix.lower() == ".tps":
            _read_tps(file, scan, case, marks)
        else:
            points, in_pixels = read_point_table(file, ndim, case)
            marks.points += points
            marks.in_pixels |= in_pixels
    return marks


def _as_slicer_shows(scan: Scan | None, positions: Sequence[Array], in_pixels: bool) -> Array:
    """Return the factors that turn positions into LPS: other than 1 only for pixels on a picture with dots per inch.

    Unless the file says so, positions are pixels if as millimetres they would miss the picture.
    """
    if scan is None or not scan.is_picture or not positions:
        return np.ones(3)
    points, pixel = np.vstack(positions)[:, :2], scan.grid.spacing[::-1]
    near = scan.grid.padded(np.array(scan.grid.shape) // 20)
    only_pixels = near.contains(points * pixel).all() and not near.contains(points).all()
    return np.r_[pixel, 1] if in_pixels or only_pixels else np.ones(3)


def read_points(path: Path, scan: Scan | None = None) -> Named:
    """Return a file's placed points in order, whatever their labels, for the `scan` that they lie on."""
    marks = _read_marks(path, scan)
    factors = _as_slicer_shows(scan, [at for _, at in marks.points], marks.in_pixels)
    return [(name, at * factors) for name, at in marks.points]


def _by_name(items: Iterable[tuple[str, Any]], path: Path) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, item in items:
        if not name or name in named:
            raise GraphSegError(f"{path} has {f'two marks named {name!r}' if name else 'a point without a name'}.")
        named[name] = item
    return named


def read_drawing(path: Path, scan: Scan | None = None, case: str | None = None) -> Drawing:
    """Read the marks on a `scan` from one file, or from a folder of them, since Slicer saves a file for each curve.

    With a `case`, the file holds those of all cases.
    """
    marks = _read_marks(path, scan, case)
    if not any(name for name, _ in marks.points):
        marks.points = [(f"F-{k}", at) for k, (_, at) in enumerate(marks.points, 1)]
    drawing = Drawing(_by_name(marks.points, path), _by_name(marks.curves, path))
    factors = _as_slicer_shows(scan, [positions for _, positions in drawing.marks], marks.in_pixels)
    return drawing.mapped(lambda positions: positions * factors)


def _markup(
    kind: str, name: str, labels: Sequence[str], positions: Array, display: Mapping[str, Any]
) -> dict[str, Any]:
    points = [
        {"label": label, "description": "", "position": at}
        for label, at in zip(labels, np.round(positions, 4).tolist(), strict=True)
    ]
    placed = {"coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": points}
    return {"type": kind, "name": name, **placed, "display": dict(display)}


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
        markup = _markup("ClosedCurve" if curve.closed else "Curve", name, labels, curve.points, display)
        markups.append(markup | {"curveType": "spline" if curve.spline else "linear"})
    write_json(path, {"@schema": SCHEMA, "markups": markups}, indent=None)


def write_lines(path: Path, lines: Mapping[str, Array]) -> None:
    markups = [_markup("Line", name, [f"{name}-1", f"{name}-2"], ends, {}) for name, ends in lines.items()]
    write_json(path, {"@schema": SCHEMA, "markups": markups})
