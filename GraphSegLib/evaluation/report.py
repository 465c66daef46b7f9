"""The table and the page that cover a batch, from its cases' reports."""

from collections.abc import Mapping, Sequence
from typing import Any

from . import pages

Report = Mapping[str, Any]

URGENCY = {"failed": 0, "review": 1, "ok": 2}
CAPTIONS = {2: "The result on the image.", 3: "Axial, coronal and sagittal planes, as radiologists view them."}


def result_rows(reports: Sequence[Report]) -> list[dict[str, Any]]:
    """Return a row for each structure, or for a case that has none."""
    return [
        {
            "case": report["case"],
            "status": report["status"],
            **{"structure" if key == "name" else key: value for key, value in structure.items()},
            **report.get("measurements", {}),
            "note": " ".join(report["notes"]),
        }
        for report in reports
        for structure in report.get("structures") or [{}]
    ]


def batch_page(reports: Sequence[Report]) -> str:
    """Return report.html; failed and doubtful cases come first."""
    ordered = sorted(reports, key=lambda report: URGENCY[report["status"]])
    rows = [{key: value for key, value in row.items() if key != "note"} for row in result_rows(ordered)]
    blocks = [pages.table(rows)]
    for report in ordered:
        blocks.append(pages.element("h2", report["case"]))
        blocks += [pages.element("p", note, "alert") for note in report["notes"]]
        if report["status"] != "failed":
            blocks.append(pages.figure(f"{report['case']}/preview.png", CAPTIONS[report["dimensions"]]))
    about = dict.fromkeys(report["counts"] for report in reports if report.get("counts"))
    return pages.page("GraphSeg results", [*(pages.element("p", text) for text in about), *blocks])
