"""Segmenting many scans into one folder, resumably. A bad case does not stop the others."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from .. import __version__
from ..errors import GraphSegError, UsageError
from ..graph.model import GraphModel
from ..io.files import PathLike, case_name, dicom_root, fingerprint_of
from ..io.images import check_series, content_digest, holds_dicom
from ..method.interface import FitOptions
from ..model.model import Model, as_model
from ..model.subdivisions import load_subdivision
from ..progress import Progress, silent, span
from ..results.case_folder import finished_report, record_failure
from ..results.division import whole_among
from ..results.formats import MEASUREMENTS, SUBDIVISIONS, Formats
from ..results.report import Report
from ..results.summary import check_own_summary, write_summary
from .segmentation import read_pins, segment
from .workers import Workers


@dataclass(frozen=True)
class CaseOptions:
    """Everything but the input and the model that decides what happens to a case."""

    fit: FitOptions = field(default_factory=FitOptions)
    series: int | None = None
    pins: Mapping[str, Path] = field(default_factory=dict)
    """Markups files, by the option of `segment` that takes them: pins, inside or outside."""
    formats: Formats = field(default_factory=Formats)
    overwrite: bool = False
    """Whether another result in the case's folder may be replaced."""
    resume: bool = True
    """Whether the same result there is kept."""

    @property
    def files(self) -> list[Path]:
        return [*self.pins.values(), *self.formats.inputs]

    def fingerprint(self, source: Path, model: Model) -> str:
        pins = list(self.pins), list(map(content_digest, self.files))
        return fingerprint_of(
            content_digest(source), model.digest, self.fit, self.series, self.formats, pins, __version__
        )

    def check(self, inputs: Sequence[Path], model: Model) -> None:
        """Refuse, before any work, an option that would have no effect."""
        method, defaults = model.method, Formats()
        method.check_options(self.fit, bool(self.pins))
        if len(inputs) > 1 and (self.pins or self.formats.tumour):
            raise UsageError(
                f"{'Pins belong' if self.pins else 'A tumour belongs'} to one scan; segment it on its own."
            )
        for path in self.pins.values():
            read_pins(path)
        if self.formats.labels == "dicom-seg":
            from ..io.dicom.seg_writer import check_can_write_seg

            check_can_write_seg()
            if other := next(
                (each for each in map(dicom_root, inputs) if each.exists() and not holds_dicom(each)), None
            ):
                raise UsageError(f"A DICOM SEG refers to its source images, but {other} is not DICOM.")
        for source in inputs:
            check_series(dicom_root(source), self.series)
        is_flat = isinstance(method, GraphModel) and method.ndim == 2
        for option, ignored, cause in (
            ("--labels-format", self.formats.labels != defaults.labels and not method.regions, "finds only points"),
            (
                "--surface-format",
                self.formats.surface != defaults.surface and (is_flat or not method.regions),
                "gives no surface",
            ),
            ("--measure", self.formats.measure in MEASUREMENTS and method.ndim == 3, "is for volumes"),
            ("--measure", self.formats.subdivision and is_flat, "is for 2D images"),
            ("--report", self.formats.report and not method.regions, "finds only points"),
            ("--inside or --outside", {*self.pins} - {"pins"} and not method.regions, "finds only points"),
        ):
            if ignored:
                raise UsageError(f"{option} does not apply to this model, which {cause}.")
        if self.formats.subdivision:
            scheme = load_subdivision(self.formats.subdivision).scheme
            whole_among(list(model.structures.values()), scheme)
            scheme.chosen(self.formats.resect or ())


def case_names(inputs: Sequence[Path]) -> list[str]:
    """Name the cases; inputs that share a name get as many of their parent folders' names as tell them apart."""
    paths = [Path(os.path.abspath(dicom_root(path))) for path in inputs]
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


def segment_case(source: Path, folder: Path, model: Model, options: CaseOptions, progress: Progress = silent) -> Report:
    """Segment one input into `folder`, unless its result is there already. Return its report, also on failure."""
    try:
        fingerprint = options.fingerprint(source, model)
        if (report := finished_report(folder, fingerprint, options.overwrite)) and options.resume:
            return report | {"kept": True}
        result = segment(
            source,
            model,
            series=options.series,
            progress=span(progress, 0, 0.85),
            **cast(dict[str, Any], asdict(options.fit) | dict(options.pins)),
        )
        progress(0.85, "writing")
        return result.write(folder, options.formats, fingerprint, options.overwrite)
    except GraphSegError as error:
        failure = error
    except (MemoryError, OSError, ValueError, ArithmeticError, LookupError, RuntimeError) as error:
        failure = GraphSegError(f"{source} could not be segmented ({type(error).__name__}).", str(error))
    return record_failure(folder, failure, [source, *options.files], options.overwrite)


def run_cases(
    tasks: Sequence[tuple[Path, Path]], model: Model, options: CaseOptions, workers: Workers, progress: Progress
) -> Iterator[tuple[int, Report]]:
    """Segment each (input, case folder); yield its number and its report as it finishes."""
    calls = [(folder.name, partial(segment_case, source, folder, model, options)) for source, folder in tasks]
    for number, outcome in workers.run(calls, progress):
        if isinstance(outcome, GraphSegError):
            source, folder = tasks[number]
            outcome = record_failure(folder, GraphSegError(f"{source}: {outcome}"), [source], options.overwrite)
        yield number, outcome


def segment_batch(
    images: Sequence[PathLike],
    out: PathLike,
    model: Model | PathLike | None = None,
    *,
    pins: PathLike | None = None,
    inside: PathLike | None = None,
    outside: PathLike | None = None,
    solver: str | None = None,
    series: int | None = None,
    start_slice: int | None = None,
    labels: str = "nrrd",
    surface: str = "vtp",
    measure: str | PathLike | None = None,
    resect: str | Collection[int] | None = None,
    tumour: PathLike | None = None,
    report: bool = False,
    overwrite: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> list[Report]:
    """Do what `graphseg segment` does. Return each case's report, whose `status` is ok, review or failed."""
    if not (inputs := list(dict.fromkeys(map(Path, images)))):
        raise GraphSegError("No image was given.")
    model, workers = as_model(model), Workers(jobs, scheduler)
    out, given = workers.path(out), {"pins": pins, "inside": inside, "outside": outside}
    pin_files = {option: workers.path(path) for option, path in given.items() if path is not None}
    formats = Formats(labels, surface, measure, resect, tumour and workers.path(tumour), report)
    if formats.subdivision and formats.subdivision not in SUBDIVISIONS:
        formats = replace(formats, measure=workers.path(formats.subdivision))
    options = CaseOptions(FitOptions(solver, start_slice), series, pin_files, formats, overwrite, not overwrite)
    options.check(inputs, model)
    check_own_summary(out)
    tasks = [(workers.path(source), out / name) for source, name in zip(inputs, case_names(inputs), strict=True)]
    reports: dict[int, Report] = {}
    try:
        for number, outcome in run_cases(tasks, model, options, workers, progress):
            reports[number] = outcome
    finally:
        if reports:
            write_summary(out, reports.values())
    return [reports[number] for number in range(len(tasks))]
