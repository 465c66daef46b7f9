"""Writing results: a folder for each case, and the reports that cover them all."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from operator import call
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from . import __version__
from .correspondence.from_curves import Drawing
from .errors import GraphSegError
from .evaluation.preview import draw_preview
from .evaluation.report import URGENCY, batch_page, result_rows
from .io import itk
from .io.files import fingerprint_of, read_json, visible, whole_folder, write_json, write_table, write_text
from .io.labels import write_segmentation
from .io.markups import write_drawing, write_lines
from .io.surfaces import SURFACE_FORMATS, write_surfaces
from .progress import threaded
from .result import Result
from .review import review_notes

REVIEW_FRAME = (255, 140, 0)
LABEL_FILES = {"nrrd": "labels.seg.nrrd", "nifti": "labels.nii.gz"}
RESULT_FILE = re.compile(
    r"labels\.(seg\.nrrd|nii\.gz)|surface\.(vtp|stl|obj|ply)|(curves|landmarks|lines)\.mrk\.json|report\.json|preview\.png"
)


@dataclass(frozen=True)
class Formats:
    labels: str = "nrrd"
    surface: str = "vtp"
    measure: str | None = None
    """A measurement to add to the report, with its lines as markups."""

    def __post_init__(self) -> None:
        if self.labels not in LABEL_FILES or self.surface not in SURFACE_FORMATS:
            raise GraphSegError(
                f"Labels are written as {' or '.join(LABEL_FILES)}, and surfaces as {', '.join(SURFACE_FORMATS)}."
            )


def describe(result: Result, fingerprint: str) -> dict[str, Any]:
    """Return the content of report.json."""
    notes, card = review_notes(result), result.model.card
    volume = {} if result.volume_ml is None else {"volume_ml": result.volume_ml}
    return {
        "case": result.scan.name,
        "status": "review" if notes else "ok",
        "notes": notes,
        **volume,
        "structures": [each.measurements() for each in result.structures],
        "energy_bounds": {fit.part.name: fit.bounds for fit in result.fits if fit.bounds},
        "counts": card.get("about", {}).get("counts"),
        "dimensions": result.scan.image.ndim,
        "trained_on_this_case": result.scan.digest in card.get("seen", ()),
        "label_folder": card.get("label_folder"),
        "model": result.model.digest,
        "graphseg": __version__,
        "fingerprint": fingerprint,
    }


def _write_labels(result: Result, path: Path) -> None:
    grid, layers = result.scan.grid, result.layers
    if not path.name.endswith(".nrrd"):
        if layers.shape[-1] > 1:
            raise GraphSegError("This model's structures overlap, which NIfTI cannot hold; write the labels as NRRD.")
        axes = grid.affine[:-1, :-1] / grid.spacing
        if not np.allclose(axes.T @ axes, np.eye(grid.ndim), atol=1e-3):
            raise GraphSegError(
                "This scan's grid is sheared by gantry tilt, which ITK's NIfTI cannot hold; write the labels as NRRD."
            )
    write_segmentation(path, layers, grid, result.headers, " ".join(review_notes(result)))


def _write_preview(result: Result, path: Path) -> None:
    points = [fit.landmarks for fit in result.fits if fit.part.region is None]
    picture = draw_preview(
        result.scan.image,
        result.model.anatomy.parts[0].grey.window,
        [(each.field, each.color) for each in result.structures],
        np.vstack([np.zeros((0, result.scan.image.ndim)), *points]),
    )
    if review_notes(result):
        picture[:6] = picture[-6:] = picture[:, :6] = picture[:, -6:] = REVIEW_FRAME
    itk.write(sitk.GetImageFromArray(picture, isVector=True), path)


def write_case(result: Result, folder: Path, formats: Formats, fingerprint: str) -> dict[str, Any]:
    """Write the case's folder, whole or not at all, and return its report."""
    measured = None if formats.measure is None else result.measure(formats.measure)
    with whole_folder(folder, RESULT_FILE) as new:

        def voxels() -> None:
            if result.structures:
                _write_labels(result, new / LABEL_FILES[formats.labels])

        def geometry() -> None:
            if result.structures and result.scan.image.ndim == 3:
                write_surfaces(
                    new / f"surface.{formats.surface}", {each.label: each.surface for each in result.structures}
                )
            if (curves := result.curves()).curves:
                write_drawing(new / "curves.mrk.json", curves)
            write_drawing(new / "landmarks.mrk.json", Drawing(result.landmarks))

        def preview() -> None:
            _write_preview(result, new / "preview.png")

        list(threaded(call, [voxels, geometry, preview]))
        if measured is not None:
            write_lines(new / "lines.mrk.json", measured.lines)
        report = describe(result, fingerprint) | {
            "case": folder.name,
            "files": sorted(path.name for path in new.iterdir()),
        }
        report["measurements"] = {} if measured is None else {measured.name: measured.value}
        write_json(new / "report.json", report)
    return report


def read_report(folder: Path) -> dict[str, Any] | None:
    """Return the report of a case's folder, or None if it holds none of ours."""
    try:
        report = read_json(folder / "report.json")
    except GraphSegError:
        return None
    ours = isinstance(report, dict) and report.get("status") in URGENCY and "fingerprint" in report
    return report | {"case": folder.name} if ours else None


def finished_report(folder: Path, fingerprint: str, overwrite: bool) -> dict[str, Any] | None:
    """Return the report of this very result if it is there already; refuse to replace another unasked."""
    if folder.exists() and not folder.is_dir():
        raise GraphSegError(f"{folder} is a file, where the case's folder belongs; choose another output folder.")
    report = read_report(folder)
    if overwrite or not folder.exists():
        return None
    if (
        report is not None
        and report["fingerprint"] == fingerprint
        and all((folder / n).exists() for n in report["files"])
    ):
        return report
    if any(RESULT_FILE.fullmatch(path.name) for path in folder.iterdir()):
        raise GraphSegError(
            f"{folder} holds a result that this input, model and options did not give; use --overwrite to replace it."
        )
    return None


def write_summary(out: Path, failures: Sequence[dict[str, Any]] = ()) -> None:
    """Write results.csv and report.html for every case in `out`, and for this run's `failures`."""
    reports = [report for folder in (visible(out) if out.is_dir() else []) if (report := read_report(folder))]
    reports = sorted([*reports, *failures], key=lambda report: report["case"])
    write_table(out / "results.csv", result_rows(reports))
    write_text(out / "report.html", batch_page(reports))


def save_result(result: Result, out: Path, formats: Formats, overwrite: bool) -> Path:
    folder, landmarks = out / result.scan.name, [fit.landmarks.tobytes() for fit in result.fits]
    fingerprint = fingerprint_of(result.model.digest, result.scan.digest, formats, landmarks)
    if finished_report(folder, fingerprint, overwrite) is None:
        write_case(result, folder, formats, fingerprint)
    write_summary(out)
    return folder
