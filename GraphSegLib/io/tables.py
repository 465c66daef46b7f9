"""Rows of named values, as CSV and as text."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import GraphSegError
from .files import reading, whole_file


def columns_of(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the rows' keys in order of first use."""
    return list(dict.fromkeys(column for row in rows for column in row))


def cell_text(value: Any, decimals: int | None = None) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.{decimals or (3 if abs(value) < 10 else 1)}f}"
    return "" if value is None else str(value)


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write CSV that a spreadsheet opens as text and numbers, never as formulas."""

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return round(value, 5)
        return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")) else value

    # Spreadsheets need the byte-order mark to read UTF-8; plain tables go without, for scripts.
    plain = all(str(value).isascii() for row in rows for value in row.values())
    with (
        whole_file(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig", errors="replace") as file,
    ):
        writer = csv.DictWriter(file, columns_of(rows))
        writer.writeheader()
        writer.writerows({column: cell(value) for column, value in row.items()} for row in rows)


def table_columns(path: Path) -> list[str]:
    """Return the names in the first line of a CSV file."""
    with reading(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(10_000).strip().split(",")


def split_rows(text: str, path: Path) -> tuple[list[str], list[list[str]], str]:
    """Return a table's header, its rows that hold anything, filled up to the header's length, and its delimiter."""
    lines = [line for line in text.splitlines(keepends=True) if not line.lstrip('"').startswith(("#", "sep="))]
    first = next((line for line in lines if line.strip(",;\t| \r\n")), "")
    delimiter = max(",;\t|", key=first.count)
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    except csv.Error as error:
        raise GraphSegError(f"{path} is not a table: {error}.") from error
    header, *rows = [row for row in rows if any(row)] or [[]]
    if long := next((row for row in rows if any(row[len(header) :])), None):
        raise GraphSegError(f"{path} has more cells than columns in the row that starts with {long[0]!r}.")
    return header, [[*row, *[""] * len(header)][: len(header)] for row in rows], delimiter
