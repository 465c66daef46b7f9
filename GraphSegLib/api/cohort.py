"""Exporting a cohort, of results or of the user's own annotations, as tables and as markups for morphometrics."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..correspondence.from_masks import correspond
from ..dataset.training_set import Datasets, dataset_roots, open_dataset
from ..errors import ExistsError, GraphSegError, UsageError, WriteError
from ..geometry.drawing import Drawing, point_table
from ..geometry.image import Array
from ..io.files import PathLike, file_digest, read_json, scratch_beside, write_json
from ..io.images import read_scan
from ..io.markups import read_drawing, write_drawing
from ..io.tables import write_table
from ..progress import Progress, share, silent, span, threaded
from ..results.report import Report
from ..results.structure import Structure
from ..results.summary import read_reports

POINTS, RECORD_FILE = "points", "export.json"
MEASURES = ("volume_ml", "area_mm2", "length_mm", "mean_intensity", "share_percent", "tumour_ml", "partial")


@dataclass
class Member:
    """A case's `row` of the table, and its sets of LPS landmarks: the named points, and each structure's."""

    row: dict[str, Any]
    landmarks: dict[str, dict[str, Array]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, measured: dict[str, Any]) -> None:
        self.row |= {f"{measured['name']}_{key}": measured[key] for key in MEASURES if key in measured}


def _of_result(out: Path, report: Report) -> Member:
    member = Member({"case": report["case"], "status": report["status"], "note": " ".join(report["notes"])})
    for measured in *report["structures"], *report.get("parts", []), *report.get("plan", []):
        member.add(measured)
    member.row |= report["measurements"]
    if "landmarks.mrk.json" in report["files"]:
        owners, named = {each["name"] for each in report["structures"]}, report.get("points", [])
        for name, at in read_drawing(out / report["case"] / "landmarks.mrk.json").points.items():
            owner = name.rpartition("-")[0]
            member.landmarks[owner if owner in owners and name not in named else POINTS][name] = at
    return member


def _of_results(out: Path, reports: Sequence[Report]) -> list[Member]:
    if len({report["model"] for report in reports if "model" in report}) > 1 and not (out / "crossval.json").exists():
        raise GraphSegError(
            f"{out} holds results of several models, whose landmarks do not correspond; segment all with one."
        )
    members = [_of_result(out, report) for report in reports]
    if (out / "crossval.json").exists():
        # Each fold's model has surface landmarks of its own.
        for each in members:
            each.landmarks = {key: points for key, points in each.landmarks.items() if key == POINTS}
    return members


def _of_dataset(
    dataset: Datasets, labels: str | None, label: Sequence[str | int] | str | int, progress: Progress
) -> list[Member]:
    cases = open_dataset(dataset, labels, label, progress=span(progress, 0, 0.2), only_annotated=True)
    members = [Member({"case": each.name, "status": "annotated", "note": ""}) for each in cases.examples]
    for member, case in zip(members, cases.annotations, strict=True):
        member.landmarks[POINTS] = {name: case.scan.to_lps(at) for name, at in case.drawing.points.items()}
    points = point_table([each.drawing for each in cases.examples], cases.examples[0].grid.ndim)[1]
    for number, (value, name) in enumerate(cases.structures.items()):
        own, report = (
            [k for k, each in enumerate(cases.examples) if value in each.masks],
            share(span(progress, 0.2, 1), number, len(cases.structures), f"{name}: "),
        )
        examples = [cases.examples[k] for k in own]
        shapes = correspond(
            [each.masks[value] for each in examples],
            points[own],
            span(report, 0, 0.7),
            [each.image for each in examples],
        ).shapes

        def measure(job: tuple[int, Array], value: int = value, name: str = name) -> None:
            scan = read_scan(cases.annotations[job[0]].files.image)
            structure = Structure.from_mask(name, value, cases.examples[job[0]].masks[value], scan)
            members[job[0]].add(structure.measurements())
            members[job[0]].landmarks[name] = {
                f"{name}-{k}": at for k, at in enumerate(scan.to_lps(structure.surface.closest(job[1])), 1)
            }

        list(threaded(measure, list(zip(own, shapes, strict=True)), span(report, 0.7, 1), "measuring"))
    return members


def _write(folder: Path, members: Sequence[Member]) -> list[dict[str, Any]]:
    names = defaultdict[str, dict[str, None]](dict)
    for each in members:
        for key, points in each.landmarks.items():
            names[key] |= dict.fromkeys(points)
    sets = {key: list(own) for key, own in names.items() if own}
    for number, (key, wanted) in enumerate(sets.items(), 1):
        own = folder / "markups" / (f"{number}-{re.sub(r'[^0-9A-Za-z]+', '_', key)[:60]}" if len(sets) > 1 else "")
        for each in members:
            # A Procrustes analysis needs the same points, in the same order, in every file.
            if lacking := [name for name in wanted if name not in each.landmarks.get(key, {})]:
                what = ", ".join(lacking[:5]) if key == POINTS else key
                each.row["note"] = (
                    f"{each.row['note']} It has no markups file for {key}, since it lacks {what}.".strip()
                )
            else:
                write_drawing(
                    own / f"{each.row['case']}.mrk.json", Drawing({name: each.landmarks[key][name] for name in wanted})
                )

    def coordinates(at: Array) -> dict[str, float]:
        return dict(zip("xyz", at.tolist(), strict=True))

    rows = [
        each.row
        | {
            f"{name}_{axis}": value
            for name, at in each.landmarks.get(POINTS, {}).items()
            for axis, value in coordinates(at).items()
        }
        for each in members
    ]
    write_table(folder / "cohort.csv", rows)
    write_table(
        folder / "landmarks.csv",
        [
            {"case": each.row["case"], "structure": key, "landmark": name, **coordinates(at)}
            for each in members
            for key, points in each.landmarks.items()
            for name, at in points.items()
        ],
    )
    return rows


def _digests(folder: Path) -> dict[str, str]:
    files = (
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.name != RECORD_FILE and not path.name.startswith(".")
    )
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


def _check_replaceable(out: Path, overwrite: bool) -> None:
    if out.is_file():
        raise WriteError(f"{out} is a file; name a folder for the export.")
    if present := _digests(out):
        recorded = read_json(out / RECORD_FILE) if (out / RECORD_FILE).exists() else {}
        if not isinstance(recorded, dict) or not present.items() <= recorded.items():
            raise WriteError(
                f"{out} holds files that no export wrote, or that were changed since; choose a new folder."
            )
        if not overwrite:
            raise ExistsError(f"{out} holds an earlier export; use --overwrite to replace it.")


def export_cohort(
    source: Datasets,
    out: PathLike,
    *,
    labels: str | None = None,
    label: Sequence[str | int] | str | int = (),
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Do what `graphseg export` does, from a folder of results or from a dataset. Return the rows of cohort.csv."""
    out, roots = Path(out), dataset_roots(source)
    _check_replaceable(out, overwrite)
    reports = read_reports(roots[0]) if len(roots) == 1 else []
    if reports and (labels or label):
        raise UsageError("--labels and --label choose among a dataset's labels, but this is a folder of results.")
    members = _of_results(roots[0], reports) if reports else _of_dataset(source, labels, label, span(progress, 0, 0.9))
    with scratch_beside(out) as scratch:
        rows = _write(scratch / "new", members)
        write_json(scratch / "new" / RECORD_FILE, _digests(scratch / "new"))
        _check_replaceable(out, overwrite)
        out.mkdir(exist_ok=True)
        for name in RECORD_FILE, "cohort.csv", "landmarks.csv", "markups":
            if (out / name).exists():
                (out / name).rename(scratch / name)
            if (scratch / "new" / name).exists():
                (scratch / "new" / name).rename(out / name)
    return rows
