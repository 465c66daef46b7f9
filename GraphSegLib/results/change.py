"""The change between two results of one patient."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

from .own_files import check_own_table


def change_rows(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[dict[str, Any]]:
    """From two reports, return each common structure's sizes in ml or mm^2, its change, and any reason for doubt."""
    notes = [
        f"{which} scan: {note}" for which, each in (("First", first), ("Second", second)) for note in each["notes"]
    ]
    rows = []
    for before, after in product(first["structures"], second["structures"]):
        key = "volume_ml" if "volume_ml" in before else "area_mm2"
        if before["label"] == after["label"] and key in after:
            unit = key.partition("_")[2]
            rows.append(
                {
                    "structure": before["name"],
                    f"first_{unit}": before[key],
                    f"second_{unit}": after[key],
                    f"change_{unit}": after[key] - before[key],
                    "change_percent": 100 * (after[key] / before[key] - 1),
                    "partial": before["partial"] or after["partial"],
                    "status": "review" if notes else "ok",
                    "note": " ".join(notes),
                }
            )
    return rows


def check_own_change(path: Path) -> None:
    sizes = [f"{which}_{unit}" for which in ("first", "second", "change") for unit in ("ml", "mm2")]
    check_own_table(path, ["structure", "change_percent", "partial"], [*sizes, "status", "note"])


def describe_change(row: Mapping[str, Any]) -> str:
    """Return one structure's change as text, never without its warning."""
    warning = " (partial: a scan cuts it)" if row["partial"] else " (review)" if row["status"] == "review" else ""
    return f"{row['structure']}: {row['change_percent']:+.1f}%{warning}."
