"""Segmenting many scans into one folder, resumably. A bad case does not stop the others."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import __version__
from .errors import GraphSegError
from .io.files import PathLike, case_name
from .io.images import content_digest
from .model import Model, load_model
from .progress import Progress, share, silent, span
from .saving import Formats, finished_report, write_case, write_summary
from .segmenting import segment


@dataclass(frozen=True)
class Options:
    """Everything but the input and the model that changes a case's files."""

    solver: str | None = None
    series: int | None = None
    pins: Path | None = None
    formats: Formats = field(default_factory=Formats)

    def key(self) -> str:
        return repr((self.solver, self.series, self.formats, self.pins and content_digest(self.pins)))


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
        fingerprint = hashlib.sha256(
            repr((content_digest(source), model.digest, options.key(), __version__)).encode()
        ).hexdigest()[:32]
        if (report := finished_report(folder, fingerprint, overwrite)) is not None:
            return report | {"kept": True}
        result = segment(
            source,
            model,
            pins=options.pins or (),
            solver=options.solver,
            series=options.series,
            progress=span(progress, 0, 0.85),
        )
        progress(0.85, "writing")
        return write_case(result, folder, options.formats, fingerprint)
    except GraphSegError as error:
        return failure(folder.name, str(error))
    except (MemoryError, OSError, ValueError, ArithmeticError, LookupError, RuntimeError) as error:
        return failure(folder.name, f"{source} could not be segmented ({type(error).__name__}: {error}).")


def segment_batch(
    images: Sequence[PathLike],
    out: PathLike,
    model: Model | PathLike | None = None,
    *,
    pins: PathLike | None = None,
    solver: str | None = None,
    series: int | None = None,
    labels: str = "nrrd",
    surface: str = "vtp",
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Do what `graphseg segment` does. Return each case's report, whose `status` is ok, review or failed."""
    inputs, out = list(dict.fromkeys(map(Path, images))), Path(out)
    if not inputs:
        raise GraphSegError("No image was given.")
    if pins is not None and len(inputs) > 1:
        raise GraphSegError("Pins belong to one scan; segment it on its own.")
    model = model if isinstance(model, Model) else load_model(model)
    options = Options(solver, series, None if pins is None else Path(pins), Formats(labels, surface))
    reports: list[dict[str, Any]] = []
    try:
        for source, name in zip(inputs, case_names(inputs), strict=True):
            reports.append(
                segment_case(
                    source,
                    out / name,
                    model,
                    options,
                    overwrite,
                    share(progress, len(reports), len(inputs), f"{name}: "),
                )
            )
    finally:
        if reports:
            write_summary(out, [report for report in reports if report["status"] == "failed"])
    progress(1, "done")
    return reports
