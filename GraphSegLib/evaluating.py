"""Scoring a folder of results, or another rater's annotations, against a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .correspondence.from_curves import Drawing
from .errors import GraphSegError
from .evaluation import pages, plots
from .evaluation.metrics import curve_distance, mask_scores
from .evaluation.statistics import grouped, paired_tests, summarise
from .geometry.image import Array, Grid, Image
from .geometry.masks import on_grid
from .io import structures
from .io.dataset import Annotation, by_case, list_cases, read_annotations, working_drawing
from .io.files import IMAGE_SUFFIX, MARKUP_SUFFIX, PathLike, visible, whole_file, write_table, write_text
from .io.labels import Segment, read_segments
from .io.markups import read_drawing
from .progress import Progress, silent, span, threaded
from .saving import LABEL_FILES, read_report

ALL = "all"
"""The name of the structures' union."""
HEADLINE = ("dice", "jaccard", "mean_mm", "max_mm", "point_error", "curve_distance")


@dataclass
class Evaluation:
    """`rows` has one entry for each case and structure, `landmarks` one for each case and named point."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    landmarks: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def summary(self) -> list[dict[str, Any]]:
        """Return the mean, deviation, median and worst of each measure, by structure."""
        return summarise(self.rows, "structure")

    def values(self, measure: str, structure: str | None = None) -> Array:
        """Return a measure's value in each case, by default for the last structure that has it: the union."""
        groups = {name: cases for (name, each), cases in grouped(self.rows, "structure").items() if each == measure}
        return np.array(list(groups[structure or (ALL if ALL in groups else next(iter(groups)))].values()))

    def save(self, out: PathLike) -> None:
        """Write evaluation.csv and evaluation.html, with errors by landmark and box plots where they apply."""
        out = Path(out)
        write_table(out / "evaluation.csv", self.rows)
        blocks = [pages.element("p", note, "alert") for note in [*self.notes, *self.failures]]
        for key, rows in ("structure", self.rows), ("landmark", self.landmarks):
            if rows:
                blocks += [
                    pages.element("h2", f"By {key}"),
                    *_box_plot(out, rows, key),
                    pages.table(summarise(rows, key)),
                ]
        if self.landmarks:
            write_table(out / "landmark_errors.csv", self.landmarks)
        write_text(
            out / "evaluation.html",
            pages.page("GraphSeg evaluation", [*blocks, pages.element("h2", "By case"), pages.table(self.rows)]),
        )


def _box_plot(out: Path, rows: Sequence[dict[str, Any]], key: str) -> list[str]:
    if not plots.available():
        return []
    panels: dict[str, dict[str, list[float]]] = {}
    for (name, measure), cases in grouped(rows, key).items():
        if measure in HEADLINE:
            panels.setdefault(measure, {})[name] = list(cases.values())
    with whole_file(out / f"by_{key}.png") as temporary:
        temporary.write_bytes(plots.box_plots(panels))
    return [
        pages.figure(
            f"by_{key}.png",
            "Median, quartiles and outliers over the cases. Distances are in mm, or in pixels for pictures.",
        )
    ]


class _Outputs:
    """A folder of results, a subfolder for each case, or of annotations, a file for each."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise GraphSegError(f"{folder} is not a folder.")
        self._labels, self._markups = (by_case(folder, suffix, []) for suffix in (IMAGE_SUFFIX, MARKUP_SUFFIX))
        for found in self._labels, self._markups:
            # Results of nnU-Net's images carry its channel number.
            found.update({name.removesuffix("_0000"): path for name, path in found.items()} | found)
        self.reports = {path.name: report for path in visible(folder) if (report := read_report(path))}

    def __contains__(self, case: str) -> bool:
        return case in self._labels or case in self._markups

    def segments(self, case: str, grid: Grid) -> list[Segment]:
        path = self._labels.get(case)
        if path is not None and path.is_dir():
            path = next((path / name for name in LABEL_FILES.values() if (path / name).exists()), None)
        return [] if path is None else read_segments(path, grid)[0]

    def drawing(self, case: str, file: str) -> Drawing:
        path = self._markups.get(case)
        if path is not None and path.is_dir() and (path / "landmarks.mrk.json").exists():
            path = path / file if (path / file).exists() else None
        return Drawing() if path is None else read_drawing(path)


def _painted(masks: Sequence[Image], grid: Grid) -> Array:
    painted = np.zeros(grid.shape, bool)
    for mask in masks:
        box, inside = on_grid(mask, grid)
        painted[box] |= inside
    return painted


def _region_rows(
    truth: dict[int, Image], found: Sequence[Segment], chosen: dict[int, str], grid: Grid
) -> list[dict[str, Any]]:
    def ours(value: int) -> list[Image]:
        named = [segment for segment in found if segment.name == chosen[value]]
        alone = found if len(found) == len(chosen) == 1 and found[0].value in (1, 255) and value in (1, 255) else []
        return [segment.mask for segment in named or [s for s in found if s.value == value] or alone]

    pairs = {name: (ours(value), [truth[value]]) for value, name in chosen.items() if value in truth}
    if len(chosen) > 1 and pairs:
        pairs[ALL] = (
            [mask for value in chosen for mask in ours(value)],
            [truth[value] for value in chosen if value in truth],
        )
    return [
        {"structure": name, **mask_scores(_painted(a, grid), _painted(b, grid), grid.spacing)}
        for name, (a, b) in pairs.items()
    ]


def _score_case(case: Annotation, truth: dict[int, Image], outputs: _Outputs, chosen: dict[int, str]) -> Evaluation:
    name = case.files.name
    rows = _region_rows(truth, outputs.segments(name, case.grid), chosen, case.grid) if truth else []
    errors: dict[str, float] = {}
    if case.drawing.points:
        found = working_drawing(outputs.drawing(name, "landmarks.mrk.json"), case.stored).points
        # A rater may leave a point out; a result without any of them is a total miss.
        errors = {
            key: float(np.linalg.norm(found[key] - at)) for key, at in case.drawing.points.items() if key in found
        }
        rows.append({"structure": "landmarks", "point_error": float(np.mean(list(errors.values()) or [np.inf]))})
    if case.drawing.curves:
        traced = working_drawing(outputs.drawing(name, "curves.mrk.json"), case.stored).curves
        for key, curve in case.drawing.curves.items():
            rows.append(
                {"structure": key, "curve_distance": curve_distance(traced[key], curve) if key in traced else np.inf}
            )
    return Evaluation(
        [{"case": name, **row} for row in rows],
        [{"case": name, "landmark": k, "point_error": v} for k, v in errors.items()],
    )


def _structures_of(outputs: _Outputs, present: dict[int, str]) -> dict[int, str]:
    """Return the dataset's structures that the results' model knows, under the model's names."""
    known = {each["label"]: each["name"] for report in outputs.reports.values() for each in report["structures"]}
    by_name = {value: name for value, name in present.items() if name in known.values() and not name.isdecimal()}
    by_value = {value: known[value] for value in present if value in known and known[value] not in by_name.values()}
    if len(known) == len(present) == 1:
        return dict(zip(present, known.values(), strict=True))
    return by_value | by_name or present


def score_folder(
    out: Path, annotations: Sequence[Annotation], label: Sequence[str | int] = (), progress: Progress = silent
) -> Evaluation:
    outputs = _Outputs(out)
    names = [annotation.files.name for annotation in annotations]
    if not any(name in outputs for name in names):
        raise GraphSegError(f"{out} holds no result for any case of the dataset, such as {names[0]!r}.")
    present, truths = structures.unify([annotation.segments for annotation in annotations])
    chosen = structures.select(present, label) if label else _structures_of(outputs, present)
    evaluation = Evaluation()
    for scored in threaded(
        lambda c: _score_case(annotations[c], truths[c], outputs, chosen), range(len(names)), progress, "scoring"
    ):
        evaluation.rows += scored.rows
        evaluation.landmarks += scored.landmarks
    missing = [name for name in names if name not in outputs]
    seen = [name for name in names if outputs.reports.get(name, {}).get("trained_on_this_case")]
    for cases, remark in (
        (missing, "have no result and count as total misses"),
        (seen, "were trained on, so their scores say nothing of new patients"),
    ):
        if cases:
            evaluation.notes.append(f"{len(cases)} of {len(names)} cases, such as {cases[0]}, {remark}.")
    return evaluation


def _read_truth(out: Path, dataset: Path, labels: str | None, progress: Progress) -> list[Annotation]:
    if labels is None:
        trained_on = (report.get("label_folder") for report in _Outputs(out).reports.values())
        labels = next((folder for folder in trained_on if folder and (dataset / folder).is_dir()), None)
    problems: list[str] = []
    # An image that nobody annotated cannot be scored, and does no harm.
    annotations = read_annotations(list_cases(dataset, labels, []), problems, progress)
    if problems or not annotations:
        raise GraphSegError("\n".join(problems) or f"{dataset} has no annotated case.")
    return annotations


def evaluate(
    out: PathLike,
    dataset: PathLike,
    *,
    labels: str | None = None,
    label: Sequence[str | int] = (),
    progress: Progress = silent,
) -> Evaluation:
    """Score results, or a folder of another rater's annotations. By default, against the model's labels."""
    annotations = _read_truth(Path(out), Path(dataset), labels, span(progress, 0, 0.3))
    return score_folder(Path(out), annotations, label, span(progress, 0.3, 1))


def compare(
    first: PathLike,
    second: PathLike,
    dataset: PathLike,
    *,
    labels: str | None = None,
    label: Sequence[str | int] = (),
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Test whether two runs or raters differ in their errors, case by case (thesis 5.2)."""
    annotations = _read_truth(Path(first), Path(dataset), labels, span(progress, 0, 0.2))
    ours, theirs = (
        score_folder(Path(out), annotations, label, span(progress, start, start + 0.4))
        for out, start in ((first, 0.2), (second, 0.6))
    )
    # The two may call a lone structure differently, as a model and a plain mask do.
    names = [list(dict.fromkeys(row["structure"] for row in each.rows)) for each in (theirs, ours)]
    renamed = (
        dict(zip(*names, strict=True)) if len(names[0]) == len(names[1]) and set(names[0]) != set(names[1]) else {}
    )
    return paired_tests(
        ours.rows,
        [row | {"structure": renamed.get(row["structure"], row["structure"])} for row in theirs.rows],
        "structure",
    )
