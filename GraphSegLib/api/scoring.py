"""Scoring a folder of results, or of another rater's annotations, against a dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..dataset.annotations import Annotation, read_annotations
from ..dataset.label_scheme import LabelScheme
from ..dataset.layout import DatasetLayout
from ..dataset.structures import choices
from ..errors import GraphSegError
from ..evaluation.outputs import Outputs
from ..evaluation.scores import ALL, Evaluation
from ..evaluation.scoring import score_outputs
from ..evaluation.statistics import paired_tests
from ..io.files import PathLike, fingerprint_of, visible
from ..progress import Progress, share, silent, span


def _read_truth(
    outputs: Outputs, dataset: Path, labels: str | None, label: Sequence[str | int] | str | int, progress: Progress
) -> list[Annotation]:
    if labels is None and dataset.is_dir():
        trained_on = {report.get("label_folder") for report in outputs.reports.values()}
        # Reports of version 0.1 have the folder's name itself.
        labels = next(
            (path.name for path in visible(dataset) if {path.name, fingerprint_of(path.name)} & trained_on), None
        )
    problems: list[str] = []
    annotations = read_annotations(DatasetLayout(dataset, labels), problems, progress, False, choices(label))
    if problems or not annotations:
        raise GraphSegError("\n".join(problems) or f"{dataset} has no annotated case.")
    outputs.adopt_names(annotations)
    return annotations


def evaluate(
    out: PathLike,
    dataset: PathLike,
    *,
    labels: str | None = None,
    label: Sequence[str | int] | str | int = (),
    progress: Progress = silent,
) -> Evaluation:
    """Score results, or a folder of another rater's annotations. By default, against the model's labels."""
    outputs = Outputs(Path(out), LabelScheme.read(DatasetLayout(Path(dataset)).root))
    annotations = _read_truth(outputs, Path(dataset), labels, label, span(progress, 0, 0.3))
    return score_outputs(outputs, annotations, label, span(progress, 0.3, 1))


def compare(
    first: PathLike,
    second: PathLike,
    dataset: PathLike,
    *,
    labels: str | None = None,
    label: Sequence[str | int] | str | int = (),
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Test whether two runs or raters differ in their errors, case by case (thesis 5.2)."""
    both = [Outputs(Path(out), LabelScheme.read(DatasetLayout(Path(dataset)).root)) for out in (first, second)]
    annotations = _read_truth(both[0], Path(dataset), labels, label, span(progress, 0, 0.2))
    both[1].adopt_names(annotations)
    ours, theirs = (
        score_outputs(each, annotations, label, share(span(progress, 0.2, 1), k, 2)) for k, each in enumerate(both)
    )
    # Where the dataset's labels have no names, the two may call one structure differently.
    renamed = {name: ours.names.get(value, "") for value, name in theirs.names.items()}
    if ours.names.keys() != theirs.names.keys():
        renamed[ALL] = ""
    rows = [row | {"structure": renamed.get(row["structure"], row["structure"])} for row in theirs.rows]
    return paired_tests(ours.rows, rows, "structure")
