"""Points in tables: Slicer's .fcsv, and CSV as Slicer or a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..errors import GraphSegError
from ..geometry.image import Array
from .files import case_name, read_text
from .tables import split_rows

FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
SLICER_3_COLUMNS = "label,x,y,z,sel,vis"
CASE_COLUMNS = ("case", "image", "file", "filename", "specimen", "subject", "scan")
NAME_COLUMNS = ("label", "name", "landmark", "point")
# Column names for each direction, with the sign that turns it into LPS.
AXIS_COLUMNS = ({"l": 1, "r": -1, "x": 1}, {"p": 1, "a": -1, "y": 1}, {"s": 1, "z": 1})
NO_VALUE = ("na", "n/a", "nan", "#n/a", "<na>", "null", "none")
SUMMARY_ROW = re.compile(r"(grand |sub-?)?(totals?|sum|mean|average):?", re.IGNORECASE)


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


def _read_lines(path: Path) -> tuple[list[str], bool]:
    """Return the table's lines, with a header row even if an .fcsv has none, and whether x and y are RAS."""
    text = read_text(path)
    is_fcsv = path.suffix.lower() == ".fcsv"
    # Slicer can leave a carriage return in the middle of a row.
    lines = (text.replace("\r,", ",") if is_fcsv and "\n" in text else text).splitlines(keepends=True)
    comments = "".join(line for line in lines if line.lstrip('"').startswith("#"))
    system = re.search(r"CoordinateSystem\s*=\s*(\w+)", comments)
    if system and system[1] not in ("0", "RAS", "1", "LPS"):
        raise GraphSegError(f"{path} gives voxel indices or another system; save it from Slicer in LPS or RAS.")
    rows = [line for line in lines if line.strip() and not line.lstrip('"').startswith("#")]
    from_slicer_3 = is_fcsv and not system and all(line.count(",") <= 5 for line in rows[:1])
    if is_fcsv and "columns" not in comments:
        lines = [SLICER_3_COLUMNS if from_slicer_3 else FCSV_COLUMNS, *lines]
    return lines, from_slicer_3 or "Fiducial List file" in comments or bool(system and system[1] in ("0", "RAS"))


def _position(texts: Sequence[str]) -> Array | None:
    """Return None for a point that is marked as missing, and raise ValueError for anything but plain numbers."""
    if not any(texts) or any(text.lower() in NO_VALUE for text in texts):
        return None
    # With another delimiter than the comma, spreadsheets write decimal commas.
    position = np.array([float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-")) for text in [*texts, "0"][:3]])
    if not np.isfinite(position).all():
        raise ValueError
    return position


def _check_no_summary(points: Sequence[tuple[str, Array]], path: Path) -> None:
    """Refuse a row that a spreadsheet computed from the others: by its name, or as the last row that is their sum."""
    summaries = [name for name, _ in points if SUMMARY_ROW.fullmatch(name)]
    if len(points) > 3 and np.allclose(np.sum([at for _, at in points[:-1]], axis=0), points[-1][1], 0, 0.01):
        summaries += [points[-1][0]] * bool(np.count_nonzero(points[-1][1]) > 1)
    if summaries:
        raise GraphSegError(f"{path} has the row {summaries[0]!r}, which is a total or a mean, not a point; remove it.")


def _wide_columns(header: Sequence[str]) -> dict[str, dict[str, int]]:
    """Return, by point and by axis, the places of columns that are named like nasion_x, or like x1."""
    found: dict[str, dict[str, int]] = {}
    for place, cell in enumerate(header):
        if match := re.fullmatch(r"(?P<name>.*?\d|.+?(?=[_. -]))[_. -]?(?P<axis>[xyz])", cell, re.I) or re.fullmatch(
            r"(?P<axis>[xyz])[_. -]?(?P<name>\d+)", cell, re.I
        ):
            found.setdefault(f"point-{match['name']}" if match["name"].isdecimal() else match["name"], {})[
                match["axis"].lower()
            ] = place
    return {name: axes for name, axes in found.items() if {"x", "y"} <= {*axes}}


@lru_cache(4)
def _split(text: str, path: Path) -> dict[str, list[str]]:
    header, rows, delimiter = split_rows(text, path)
    folded = [cell.casefold() for cell in header]
    if (key := next((folded.index(name) for name in CASE_COLUMNS if name in folded), None)) is None:
        return {}
    wide, tables = _wide_columns(header), dict[str, list[list[str]]]()
    axes = "xyz" if all("z" in each for each in wide.values()) else "xy"
    for row in rows:
        own = tables.setdefault(case_name(Path(row[key].replace("\\", "/"))), [["label", *axes] if wide else header])
        own += [[name, *(row[each[axis]] for axis in axes)] for name, each in wide.items()] if wide else [row]
    written = {}
    for case, own in tables.items():
        csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows(own)
        written[case] = buffer.getvalue().splitlines()
    return written


def tables_by_case(path: Path) -> dict[str, list[str]]:
    """Split a table with a column of cases into each one's own, as lines. It has a row for each point, or each case."""
    return _split(read_text(path), path)


def read_point_table(path: Path, ndim: int, case: str | None = None) -> tuple[list[tuple[str, Array]], bool]:
    """Return the named LPS points for an image of `ndim` dimensions, and whether the header gives them in pixels.

    A row without a position, or that Slicer marks as not defined, is left out. With a `case`, the table is one
    for all cases.
    """
    lines, is_ras = _read_lines(path) if case is None else (tables_by_case(path)[case], False)
    try:
        start, delimiter, columns = _find_header(lines, path)
        rows = list(csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise GraphSegError(f"{path} is not a table of points: {error}.") from error
    if case is None and {*columns} & {*CASE_COLUMNS} and len(tables_by_case(path)) > 1:
        raise GraphSegError(f"{path} holds the points of several cases; put it in the dataset as landmarks.csv.")
    name_column = next(name for name in NAME_COLUMNS if name in columns)
    axes = [next((name for name in names if name in columns), "") for names in AXIS_COLUMNS]
    if ndim == 3 and not axes[2]:
        raise GraphSegError(f"{path} has no z column, but its image is a volume.")
    in_pixels = bool(re.search(r"[(\[]px[)\]]", lines[start].lower()))
    if ndim == 3 and in_pixels:
        raise GraphSegError(f"{path} gives positions in pixels, but those in a volume must be in millimetres.")
    signs = [
        -1 if is_ras and axis in ("x", "y") else names.get(axis, 1)
        for names, axis in zip(AXIS_COLUMNS, axes, strict=True)
    ]

    points = []
    for number, cells in enumerate(rows, start + 2):
        row, further = dict(zip(columns, map(str.strip, cells), strict=False)), cells[len(columns) :]
        # Slicer appends the position's status to an .fcsv row without naming the column; 2 is placed.
        has_status = "associatednodeid" in columns
        if (
            not cells
            or cells[0].startswith("#")
            or row.get("defined") == "0"
            or (has_status and further[:1] in (["0"], ["1"], ["3"]))
        ):
            continue
        try:
            if any(further) and not has_status:
                raise ValueError
            position = _position([row.get(axis, "") for axis in axes if axis])
        except ValueError:
            raise GraphSegError(
                f"{path}, line {number}: {delimiter.join(cells)!r} is not a name and a position in plain numbers."
            ) from None
        if position is not None:
            points.append((row.get(name_column, ""), position * signs))
    _check_no_summary(points, path)
    return points, in_pixels
