"""A dataset that has been read and checked, as the examples that training takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from scipy import ndimage

from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.image import Image
from ..graph.hierarchy import centre_name
from ..io.files import PathLike, fingerprint_of
from ..io.graph_file import read_graph
from ..io.images import content_digest, read_scan
from ..method.examples import Example, check_examples
from ..method.settings import MIN_CASES
from ..progress import Progress, silent
from . import structures
from .annotations import Annotation, read_annotations
from .consistency import contradictions
from .layout import read_patients

# A structure with more than this share of its border against unknown voxels has no known shape.
MAX_IGNORED_SHARE = 0.02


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
        sizes = [[masks.size(mask) for mask in each.masks.values()] for each in self.examples]
        return fingerprint_of(contents, sizes, self.structures, self.graph, [each.patient for each in self.examples])

    def subset(self, cases: Sequence[int]) -> "TrainingSet":
        return replace(
            self, annotations=[self.annotations[c] for c in cases], examples=[self.examples[c] for c in cases]
        )


def _load_image(path: Path) -> Image:
    return read_scan(path).image


def _example(annotation: Annotation, masks: dict[int, Image]) -> Example:
    files = annotation.files
    return Example(
        files.name,
        annotation.grid,
        partial(_load_image, files.image),
        masks,
        annotation.drawing,
        ignored=annotation.ignored,
    )


def _is_cut(mask: Image, ignored: Image) -> bool:
    around = ndimage.binary_dilation(mask.array) & ~mask.array
    return bool(masks.painted([ignored], mask.grid)[around].mean() > MAX_IGNORED_SHARE)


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
    annotations = read_annotations(root, labels, problems, progress)
    if len(annotations) < least:
        raise GraphSegError(
            "\n".join(problems)
            or f"{root} has {len(annotations)} annotated and accepted case(s); training needs at least {least}."
        )
    present, by_value = structures.unify([annotation.segments for annotation in annotations])
    chosen = structures.select(present, label)
    examples = [
        _example(a, {v: m for v, m in case.items() if v in chosen})
        for a, case in zip(annotations, by_value, strict=True)
    ]
    if len({example.grid.ndim for example in examples}) == 1:
        files = {each.files.name: each.files.landmarks or each.files.labels for each in annotations}
        problems += [
            f"{files[name]} {cause}, unlike the other cases."
            for name, cause in contradictions(examples, chosen).items()
        ]
    problems += [
        f"{annotation.files.labels} has the ignore label against {chosen[value]!r}; training needs its whole outline."
        for annotation, example in zip(annotations, examples, strict=True)
        for value, mask in example.masks.items()
        if annotation.ignored is not None and _is_cut(mask, annotation.ignored)
    ]
    if problems:
        raise GraphSegError("\n".join(problems))
    patients = read_patients(root, [example.name for example in examples])
    examples = [replace(example, patient=patients.get(example.name)) for example in examples]
    check_examples(examples, chosen, least)
    graph_file = root / "graph.json" if graph is None else Path(graph)
    edges = _checked_graph(graph_file, examples, list(chosen.values())) if graph or graph_file.exists() else None
    return TrainingSet(annotations, examples, chosen, edges, labels)
