"""Segmenting many scans into one folder, resumably. A bad case does not stop the others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from . import __version__
from .errors import GraphSegError
from .io.files import PathLike, case_name, fingerprint_of, write_table
from .io.images import content_digest
from .model import Model, load_model
from .progress import Progress, silent, span
from .saving import Formats, finished_report, write_case, write_summary
from .segmenting import segment, segment_pair, size_changes
from .workers import Workers


@dataclass(frozen=True)
class Options:
    """Everything but the input and the model that changes a case's files."""

    solver: str | None = None
    series: int | None = None
    pins: Path | None = None
    formats: Formats = field(default_factory=Formats)
    start_slice: int | None = None

    def key(self) -> str:
        return repr((self.solver, self.series, self.start_slice, self.formats, self.pins and content_digest(self.pins)))


def case_names(inputs: Sequence[Path]) -> list[str]:
    """Name the cases; inputs that share a name get as many of their parent folders' names as tell them apart."""
    paths = [path.absolute() for path in inputs]
    names = [case_name(path) for path in paths]
    for depth in range(max(len(path.parents) for path in paths) + 1):
        folded = [name.casefold() for name in names]
        counts = Counter(folded)
        if len(counts) == len(names):
            return names
        names = [
            f"{path.parents[depth].name}_{name}" if counts[key] > 1 and depth < len(path.parents) else name
            for path, name, key in zip(paths, names, folded, strict=True)
        ]
    twins = [str(path) for path, key in zip(inputs, folded, strict=True) if counts[key] > 1]
    raise GraphSegError(
        f"{twins[0]} and {twins[1]} would be the same case; rename one, or segment them into separate folders."
    )


def failure(name: str, message: str) -> dict[str, Any]:
    return {"case": name, "status": "failed", "notes": [message]}


def segment_case(
    source: Path, folder: Path, model: Model, options: Options, overwrite: bool, progress: Progress = silent
) -> dict[str, Any]:
    """Segment one input into `folder`, unless its result is there already. Return its report, also on failure."""
    try:
        fingerprint = fingerprint_of(content_digest(source), model.digest, options.key(), __version__)
        if (report := finished_report(folder, fingerprint, overwrite)) is not None:
            return report | {"kept": True}
        result = segment(
            source,
            model,
            pins=options.pins or (),
            solver=options.solver,
            series=options.series,
            start_slice=options.start_slice,
            progress=span(progress, 0, 0.85),
        )
        progress(0.85, "writing")
        return write_case(result, folder, options.formats, fingerprint)
    except GraphSegError as error:
        return failure(folder.name, str(error))
    except (MemoryError, OSError, ValueError, ArithmeticError, LookupError, RuntimeError) as error:
        return failure(folder.name, f"{source} could not be segmented ({type(error).__name__}: {error}).")


def run_cases(
    tasks: Sequence[tuple[Path, Path]],
    model: Model,
    options: Options,
    overwrite: bool,
    workers: Workers,
    progress: Progress,
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Segment each (input, case folder); yield its number and its report as it finishes."""
    calls = [
        (folder.name, partial(segment_case, source, folder, model, options, overwrite)) for source, folder in tasks
    ]
    for number, report in workers.run(calls, progress):
        yield (
            number,
            failure(calls[number][0], f"{tasks[number][0]}: {report}") if isinstance(report, GraphSegError) else report,
        )


def segment_batch(
    images: Sequence[PathLike],
    out: PathLike,
    model: Model | PathLike | None = None,
    *,
    pins: PathLike | None = None,
    solver: str | None = None,
    series: int | None = None,
    start_slice: int | None = None,
    labels: str = "nrrd",
    surface: str = "vtp",
    measure: str | None = None,
    overwrite: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Do what `graphseg segment` does. Return each case's report, whose `status` is ok, review or failed."""
    inputs, out = list(dict.fromkeys(map(Path, images))), Path(out)
    if not inputs:
        raise GraphSegError("No image was given.")
    if pins is not None and len(inputs) > 1:
        raise GraphSegError("Pins belong to one scan; segment it on its own.")
    model = model if isinstance(model, Model) else load_model(model)
    options = Options(
        solver, series, None if pins is None else Path(pins), Formats(labels, surface, measure), start_slice
    )
    tasks = [
        (source.absolute() if scheduler else source, out.absolute() / name if scheduler else out / name)
        for source, name in zip(inputs, case_names(inputs), strict=True)
    ]
    reports: dict[int, dict[str, Any]] = {}
    try:
        for number, report in run_cases(tasks, model, options, overwrite, Workers(jobs, scheduler), progress):
            reports[number] = report
    finally:
        if reports:
            write_summary(out, [report for report in reports.values() if report["status"] == "failed"])
    return [reports[number] for number in range(len(tasks))]


def segment_follow_up(
    first: PathLike,
    second: PathLike,
    out: PathLike,
    model: Model | PathLike | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Do what `graphseg pair` does: write both cases and change.csv, and return that table's rows."""
    inputs, out = [Path(first), Path(second)], Path(out)
    model = model if isinstance(model, Model) else load_model(model)
    fingerprint = fingerprint_of(*map(content_digest, inputs), model.digest, __version__)
    folders = [out / name for name in case_names(inputs)]
    finished = [finished_report(folder, fingerprint, overwrite) for folder in folders]
    if (out / "change.csv").exists() and not all(finished) and not overwrite:
        raise GraphSegError(f"{out / 'change.csv'} is another pair's; use --overwrite to replace it.")
    results = segment_pair(first, second, model, progress=span(progress, 0, 0.9))
    for result, folder, report in zip(results, folders, finished, strict=True):
        if report is None:
            write_case(result, folder, Formats(), fingerprint)
    write_table(out / "change.csv", rows := size_changes(*results))
    write_summary(out)
    return rows
