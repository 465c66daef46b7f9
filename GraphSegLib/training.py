"""Training a model from a dataset folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from .errors import GraphSegError
from .fitting.consistency import contradictions
from .fitting.examples import MIN_CASES, Example, Settings
from .fitting.hierarchy import centre_name
from .fitting.training import check_examples, train_anatomy
from .geometry.image import Image
from .io import structures
from .io.dataset import Annotation, list_cases, read_annotations, read_patients
from .io.files import PathLike, fingerprint_of
from .io.graph_file import read_graph
from .io.images import content_digest, read_scan
from .model import Model
from .progress import Progress, silent, span
from .templates import train_template


@dataclass(frozen=True)
class TrainingSet:
    """A dataset that has been read and checked."""

    annotations: list[Annotation]
    examples: list[Example]
    structures: dict[int, str]
    graph: list[tuple[str, str]] | None
    label_folder: str | None

    @property
    def digest(self) -> str:
        """Changes with anything in the dataset that would change a model."""
        files = [(each.files.image, each.files.labels, each.files.landmarks) for each in self.annotations]
        contents = [content_digest(path) for paths in files for path in paths if path]
        return fingerprint_of(contents, self.structures, self.graph, [each.patient for each in self.examples])

    def subset(self, cases: Sequence[int]) -> "TrainingSet":
        return replace(
            self, annotations=[self.annotations[c] for c in cases], examples=[self.examples[c] for c in cases]
        )

    def train(self, settings: Settings, progress: Progress = silent) -> Model:
        if settings.method == "loci":
            anatomy = train_template(self.examples, self.structures).anatomy
        else:
            anatomy = train_anatomy(self.examples, self.structures, self.graph, settings, progress)
        seen = sorted(annotation.digest for annotation in self.annotations)
        folder = self.label_folder and Path(self.label_folder).name
        return Model(replace(anatomy, card={**anatomy.card, "label_folder": folder, "seen": seen}))


def _load_image(path: Path) -> Image:
    return read_scan(path).image


def _example(annotation: Annotation, masks: dict[int, Image]) -> Example:
    files = annotation.files
    return Example(files.name, annotation.grid, partial(_load_image, files.image), masks, annotation.drawing)


def _checked_graph(path: Path, examples: Sequence[Example], names: Sequence[str]) -> list[tuple[str, str]] | None:
    """Return the file's edges; None if it only names the points, so that a graph is learned."""
    used, edges = read_graph(path)
    points = {name for example in examples for name in example.drawing.points}
    # Landmarks that training places are numbered after their structure or curve.
    points |= set(map(centre_name, names))
    numbered = {*names, *(name for example in examples for name in example.drawing.curves)}
    if unknown := [name for name in used if name not in points and name.rpartition("-")[0] not in numbered]:
        raise GraphSegError(f"{path} names {', '.join(map(repr, unknown[:5]))}, which no case has.")
    return edges or None


def open_dataset(
    dataset: PathLike,
    labels: str | None = None,
    label: Sequence[str | int] | str | int = (),
    graph: PathLike | None = None,
    progress: Progress = silent,
    least: int = MIN_CASES,
) -> TrainingSet:
    """Read and check a dataset; one error lists every problem, a line each."""
    root = Path(dataset)
    problems: list[str] = []
    annotations = read_annotations(list_cases(root, labels, problems), problems, progress)
    if len(annotations) < least:
        raise GraphSegError(
            "\n".join(problems)
            or f"{root} has {len(annotations)} annotated and accepted case(s); training needs at least {least}."
        )
    present, masks = structures.unify([annotation.segments for annotation in annotations])
    chosen = structures.select(present, [label] if isinstance(label, str | int) else label)
    examples = [
        _example(a, {v: m for v, m in case.items() if v in chosen}) for a, case in zip(annotations, masks, strict=True)
    ]
    if len({example.grid.ndim for example in examples}) == 1:
        files = {each.files.name: each.files.landmarks or each.files.labels for each in annotations}
        problems += [
            f"{files[name]} {cause}, unlike the other cases."
            for name, cause in contradictions(examples, chosen).items()
        ]
    if problems:
        raise GraphSegError("\n".join(problems))
    patients = read_patients(root, [example.name for example in examples])
    examples = [replace(example, patient=patients.get(example.name)) for example in examples]
    check_examples(examples, chosen, least)
    graph_file = root / "graph.json" if graph is None else Path(graph)
    edges = _checked_graph(graph_file, examples, list(chosen.values())) if graph or graph_file.exists() else None
    return TrainingSet(annotations, examples, chosen, edges, labels)


def train(
    dataset: PathLike,
    *,
    labels: str | None = None,
    label: Sequence[str | int] | str | int = (),
    graph: PathLike | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Train on a dataset folder. The arguments are `graphseg train`'s options; `settings` are those of `Settings`."""
    chosen = Settings(**settings)
    return open_dataset(dataset, labels, label, graph, span(progress, 0, 0.03), chosen.least_cases).train(
        chosen, span(progress, 0.03, 1)
    )
