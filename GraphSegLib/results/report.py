"""report.json: the record of one case, whether it was segmented or failed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from .. import __version__
from ..errors import GraphSegError
from ..io.files import read_json

STATUSES = ("failed", "review", "ok")
"""The most urgent comes first."""
REPORT_FILE = "report.json"


class Report(TypedDict):
    case: str
    status: str
    notes: list[str]
    structures: list[dict[str, Any]]
    measurements: dict[str, float]
    files: list[str]
    checksums: dict[str, str]
    fingerprint: str
    """Changes with the input, the model and the options."""
    graphseg: str
    volume_ml: NotRequired[float]
    doubts: NotRequired[list[dict[str, Any]]]
    points: NotRequired[list[str]]
    corrections: NotRequired[list[str]]
    parts: NotRequired[list[dict[str, Any]]]
    parts_note: NotRequired[str]
    plan: NotRequired[list[dict[str, Any]]]
    plan_note: NotRequired[str]
    model: NotRequired[str]
    model_structures: NotRequired[dict[str, str]]
    scan: NotRequired[str]
    """The digest of the scan's voxels."""
    dimensions: NotRequired[int]
    counts: NotRequired[str | None]
    energy_bounds: NotRequired[dict[str, tuple[float, float]]]
    trained_on_this_case: NotRequired[bool]
    label_folder: NotRequired[str | None]
    kept: NotRequired[bool]
    """Never saved: the result was there already."""
    error: NotRequired[str]
    """Never saved: the cause of a failure in full, with paths."""


def new_report(case: str, status: str, notes: Sequence[str], fingerprint: str = "") -> Report:
    return Report(
        case=case,
        status=status,
        notes=list(notes),
        structures=[],
        measurements={},
        files=[],
        checksums={},
        fingerprint=fingerprint,
        graphseg=__version__,
    )


def read_report(folder: Path) -> Report | None:
    """Return the report of a case's folder, or None if it holds none of ours."""
    try:
        saved = read_json(folder / REPORT_FILE)
    except GraphSegError:
        return None
    if not isinstance(saved, dict) or saved.get("status") not in STATUSES or "fingerprint" not in saved:
        return None
    blank = new_report(folder.name, "", [])
    if not all(isinstance(saved.get(key, value), type(value)) for key, value in blank.items()):
        return None
    return cast(Report, {**blank, **saved, "case": folder.name})
