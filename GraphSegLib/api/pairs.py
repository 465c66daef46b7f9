"""Two scans of one patient, and the change between them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import GraphSegError, UsageError, WriteError
from ..io.files import PathLike, case_name, dicom_root, fingerprint_of
from ..io.images import ScanLike, check_series, content_digest
from ..io.tables import write_table
from ..model.model import Model, as_model
from ..progress import Progress, share, silent, span
from ..results.case_folder import finished_report, record_failure
from ..results.change import change_rows, check_own_change
from ..results.formats import Formats
from ..results.report import Report
from ..results.result import Result
from ..results.summary import check_own_summary, write_summary
from .batch import case_names
from .segmentation import Session

type Series = Sequence[int | None]
"""For each of the two inputs, which volume of a DICOM folder, if it holds several."""


def segment_pair(
    first: ScanLike,
    second: ScanLike,
    model: Model | PathLike | None = None,
    *,
    series: Series = (None, None),
    progress: Progress = silent,
) -> tuple[Result, Result]:
    """Segment two scans of one patient jointly, to measure the change between them."""
    model = as_model(model)
    before, after = (
        Session(image, model, series=number, progress=share(progress, k, 3))
        for k, (image, number) in enumerate(zip((first, second), series, strict=True))
    )
    progress(2 / 3, "fitting both together")
    before.join(after)
    return before.result(), after.result()


def size_changes(first: Result, second: Result) -> list[dict[str, Any]]:
    """Return the sizes of each structure that both results have, the change, and its `status` and `note`."""
    return change_rows(first.report(), second.report())


def segment_follow_up(
    first: PathLike,
    second: PathLike,
    out: PathLike,
    model: Model | PathLike | None = None,
    *,
    series: Series = (None, None),
    report: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Do what `graphseg pair` does: write both cases and change.csv, and return that table's rows."""
    return change_rows(
        *write_pair(
            [Path(first), Path(second)], Path(out), as_model(model), series, Formats(report=report), overwrite, progress
        )
    )


def write_pair(
    inputs: Sequence[Path],
    out: Path,
    model: Model,
    series: Series,
    formats: Formats,
    overwrite: bool,
    progress: Progress,
) -> list[Report]:
    """Write both cases and change.csv, and return the cases' reports. If either scan fails, both are recorded so."""
    for source, number in zip(inputs, series, strict=True):
        check_series(dicom_root(source), number)
    one_study = inputs[0].resolve() == inputs[1].resolve() and series[0] != series[1]
    names = [f"{case_name(inputs[0])}_series{number}" for number in series] if one_study else case_names(inputs)
    folders, table = [out / name for name in names], out / "change.csv"
    check_own_summary(out)
    check_own_change(table)
    fingerprint = fingerprint_of(*map(content_digest, inputs), model.digest, tuple(series), formats, __version__)
    finished = [finished_report(folder, fingerprint, overwrite) for folder in folders]
    if table.exists() and not all(finished) and not overwrite:
        raise WriteError(f"{table} is another pair's; use --overwrite to replace it.")
    try:
        results = segment_pair(inputs[0], inputs[1], model, series=series, progress=span(progress, 0, 0.9))
    except UsageError:
        raise
    except GraphSegError as error:
        table.unlink(missing_ok=True)
        write_summary(out, [record_failure(folder, error, inputs, overwrite) for folder in folders])
        raise
    change = size_changes(*results)
    reports = [
        report if report and not overwrite else result.write(folder, formats, fingerprint, overwrite, change)
        for result, folder, report in zip(results, folders, finished, strict=True)
    ]
    write_table(table, change)
    write_summary(out)
    return reports
