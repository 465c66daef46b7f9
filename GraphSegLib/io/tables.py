"""Rows of named values, as CSV and as text."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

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
