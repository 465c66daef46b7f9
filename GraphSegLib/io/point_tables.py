"""Points in tables: Slicer's .fcsv, and CSV as Slicer or a spreadsheet saves it."""

import csv
import re
from pathlib import Path

import numpy as np

from ..errors import GraphSegError
from ..geometry.image import Array

FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
NAME_COLUMNS = ("label", "name", "landmark", "point")
# Column names for each direction, with the sign that turns it into LPS.
AXIS_COLUMNS = ({"l": 1, "r": -1, "x": 1}, {"p": 1, "a": -1, "y": 1}, {"s": 1, "z": 1})


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """Return the header's line number, its delimiter and its column names."""
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = next(
                csv.reader([re.sub(r"^#\s*columns\s*=", "", line)], delimiter=delimiter, skipinitialspace=True), []
            )
            columns = [re.sub(r"\s*[(\[](mm|px)[)\]]", "", cell.strip().lower()) for cell in cells]
            if all(set(columns) & set(names) for names in (NAME_COLUMNS, *AXIS_COLUMNS[:2])):
                return number, delimiter, columns
    raise GraphSegError(f"{path} has no header row with the columns label, x, y and z (or l, p, s, or r, a, s).")


def read_point_table(path: Path) -> list[tuple[str, Array]]:
    """Return the named LPS points. A row without a position, or that Slicer marks as not defined, is left out."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except OSError as error:
        raise GraphSegError(f"{path} could not be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise GraphSegError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'.") from error
    comments = "\n".join(line for line in lines if line.lstrip('"').startswith("#"))
    if path.suffix.lower() == ".fcsv" and "columns" not in comments:
        lines = [FCSV_COLUMNS, *lines]
    if re.search(r"CoordinateSystem\s*=\s*(2|IJK)", comments):
        raise GraphSegError(f"{path} gives voxel indices; save it from Slicer in LPS or RAS.")
    flip = -1 if re.search(r"CoordinateSystem\s*=\s*(0|RAS)", comments) else 1
    try:
        start, delimiter, columns = _find_header(lines, path)
        rows = list(csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise GraphSegError(f"{path} is not a table of points: {error}.") from error
    name_column = next(name for name in NAME_COLUMNS if name in columns)
    axes = [next((name for name in names if name in columns), None) for names in AXIS_COLUMNS]
    signs = [
        names.get(axis or "", 1) * (flip if axis in ("x", "y") else 1)
        for names, axis in zip(AXIS_COLUMNS, axes, strict=True)
    ]

    points = []
    for number, cells in enumerate(rows, start + 2):
        row = dict(zip(columns, map(str.strip, cells), strict=False))
        texts = [row.get(axis, "") for axis in axes if axis]
        # Slicer appends the position's status to an .fcsv row without naming the column; 2 is placed.
        unplaced = row.get("defined") == "0" or (
            "associatednodeid" in columns and cells[len(columns) :][:1] in (["0"], ["1"], ["3"])
        )
        if not any(texts) or unplaced or cells[0].startswith("#"):
            continue
        try:
            if len(cells) > len(columns) and "associatednodeid" not in columns and any(cells[len(columns) :]):
                raise ValueError
            # With another delimiter than the comma, spreadsheets write decimal commas.
            position = np.array(
                [float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-")) for text in [*texts, "0"][:3]]
            )
            if not np.isfinite(position).all():
                raise ValueError
        except ValueError:
            raise GraphSegError(
                f"{path}, line {number}: {delimiter.join(cells)!r} is not a name and a position in plain numbers."
            ) from None
        points.append((row.get(name_column, ""), position * signs))
    return points
