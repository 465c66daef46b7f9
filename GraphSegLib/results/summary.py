"""The table and the page that cover a batch, from its cases' reports."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..io.files import visible, write_text
from ..io.tables import write_table
from . import pages
from .formats import MEASUREMENTS
from .own_files import check_own_page, check_own_table
from .report import STATUSES, Report, read_report

STRUCTURE_COLUMNS = ("structure", "label", "volume_ml", "length_mm", "area_mm2", "mean_intensity", "partial")
PART_COLUMNS = ("share_percent", "tumour_ml")
CAPTIONS = {2: "The result on the image.", 3: "Axial, coronal and sagittal planes, as radiologists view them."}


def result_rows(reports: Sequence[Report]) -> list[dict[str, Any]]:
    """Return a row for each structure, or for a case that has none; then those of any parts and plan."""
    return [
        {
            "case": report["case"],
            "status": report["status"],
            **{"structure" if key == "name" else key: value for key, value in structure.items()},
            **report["measurements"],
            "note": " ".join(filter(None, [*report["notes"], note])),
        }
        for report in reports
        for rows, note in (
            (report["structures"] or [{}], ""),
            (report.get("parts", []), report.get("parts_note")),
            (report.get("plan", []), report.get("plan_note")),
        )
        for structure in rows
    ]


def batch_page(reports: Sequence[Report]) -> str:
    """Return report.html; failed and doubtful cases come first."""
    ordered = sorted(reports, key=lambda report: STATUSES.index(report["status"]))
    rows = [{key: value for key, value in row.items() if key != "note"} for row in result_rows(ordered)]
    blocks = [pages.table(rows)]
    for report in ordered:
        blocks.append(pages.element("h2", report["case"]))
        blocks += [pages.element("p", note, "alert") for note in report["notes"]]
        blocks += [pages.element("p", text) for text in (report.get("parts_note"), report.get("plan_note")) if text]
        if report["status"] != "failed":
            blocks.append(pages.figure(f"{report['case']}/preview.png", CAPTIONS[report["dimensions"]]))
    about = dict.fromkeys(text for report in reports if (text := report.get("counts")))
    return pages.page("GraphSeg results", [*(pages.element("p", text) for text in about), *blocks])


def check_own_summary(out: Path) -> None:
    """Refuse an output folder whose results.csv or report.html is the user's own."""
    measurements = [name.replace("-", "_") for name in MEASUREMENTS]
    check_own_table(out / "results.csv", ["case", "status", "note"], [*STRUCTURE_COLUMNS, *PART_COLUMNS, *measurements])
    check_own_page(out / "report.html")


def read_reports(out: Path) -> list[Report]:
    return [report for folder in (visible(out) if out.is_dir() else []) if (report := read_report(folder))]


def write_summary(out: Path, latest: Iterable[Report] = ()) -> None:
    """Write results.csv and report.html for every case in `out`, and for `latest` failures that could not be saved."""
    check_own_summary(out)
    failures, written = [report for report in latest if report["status"] == "failed"], None
    # Another run may finish a case meanwhile, and its summary must not be replaced by an older one.
    while (saved := read_reports(out)) != written:
        recorded = {report["case"] for report in saved if report["status"] == "failed"}
        reports = [*saved, *(report for report in failures if report["case"] not in recorded)]
        reports.sort(key=lambda report: report["case"])
        write_table(out / "results.csv", result_rows(reports))
        write_text(out / "report.html", batch_page(reports))
        written = saved
