"""A dataset that has been read and checked, as the examples that training takes."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..errors import GraphSegError, UsageError
from ..geometry import masks
from ..geometry.image import Image
from ..graph.hierarchy import centre_name
from ..io.files import PathLike, fingerprint_of
from ..io.graph_file import read_graph
from ..io.images import content_digest, read_scan
from ..method.examples import Example, check_examples
from ..progress import Progress, share, silent
from . import structures
from .annotations import Annotation, read_annotations
from .consistency import contradictions
from .layout import DatasetLayout, read_patients

# A structure with more than this share of its border against unknown voxels has no known shape.
MAX_IGNORED_SHARE = 0.02
# In two datasets, one structure's median sizes differ by less than this factor.
MAX_SIZE_RATIO = 3

type Datasets = PathLike | Sequence[PathLike]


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
        files = [path for each in self.annotations for path in (each.files.image, *each.files.annotations)]
        contents = list(map(cache(content_digest), files))
        sizes = [[masks.size(mask) for mask in each.masks.values()] for each in self.examples]
        return fingerprint_of(contents, sizes, self.structures, self.graph, [each.patient for each in self.examples])

    def subset(self, cases: Sequence[int]) -> "TrainingSet":
        return replace(
            self, annotations=[self.annotations[c] for c in cases], examples=[self.examples[c] for c in cases]
        )


def _load_image(path: Path) -> Image:
    return read_scan(path).image


def _example(annotation: Annotation, outlines: Mapping[int, Image], chosen: Collection[int]) -> Example:
    files = annotation.files
    return Example(
        files.name,
        annotation.grid,
        partial(_load_image, files.image),
        {value: mask for value, mask in outlines.items() if value in chosen},
        annotation.drawing,
        ignored=annotation.ignored,
        neighbours={value: mask for value, mask in outlines.items() if value not in chosen},
    )


def _is_cut(mask: Image, ignored: Image) -> bool:
    around = ndimage.binary_dilation(mask.array) & ~mask.array
    return bool(masks.painted([ignored], mask.grid)[around].mean() > MAX_IGNORED_SHARE)


def _checked_graph(path: Path, examples: Sequence[Example], names: Sequence[str]) -> list[tuple[str, str]]:
    """Return the file's edges; it has none if it only names the points, and a graph is then learned."""
    used, edges = read_graph(path)
    points = {name for example in examples for name in example.drawing.points}
    # Landmarks that training places are numbered after their structure or curve.
    points |= {*names, *map(centre_name, names)}
    numbered = {*names, *(name for example in examples for name in example.drawing.curves)}
    if unknown := [name for name in used if name not in points and name.rpartition("-")[0] not in numbered]:
        raise GraphSegError(f"{path} names {', '.join(map(repr, unknown[:5]))}, which no case has.")
    return edges


def dataset_roots(dataset: Datasets) -> list[Path]:
    roots = [Path(dataset)] if isinstance(dataset, str | os.PathLike) else list(map(Path, dataset))
    if not roots or len({root.resolve() for root in roots}) < len(roots):
        raise UsageError("Name at least one dataset, and each only once.")
    return roots


def _with_distinct_names(sets: Sequence[Sequence[Annotation]]) -> list[Annotation]:
    """Join the datasets' cases. If two share a name, every case gets its dataset's number in front."""
    every = [(number, each) for number, own in enumerate(sets, 1) for each in own]
    if len({each.files.name.casefold() for _, each in every}) == len(every) or len(sets) == 1:
        return [each for _, each in every]
    return [replace(each, files=replace(each.files, name=f"set{k}_{each.files.name}")) for k, each in every]


def _disagreements(roots: Sequence[Path], sets: Sequence[Sequence[Example]], names: Mapping[int, str]) -> list[str]:
    """Return a problem for each sign that two datasets mean different things."""
    if len({own[0].grid.ndim for own in sets if own}) > 1:
        return ["Some datasets are 2D and others 3D; a model is for one kind."]
    problems = []
    for value, name in names.items():
        sizes = [[masks.size(each.masks[value]) for each in own if value in each.masks] for own in sets]
        usual = sorted((float(np.median(own)), root) for own, root in zip(sizes, roots, strict=True) if own)
        if (ratio := usual[-1][0] / usual[0][0]) > MAX_SIZE_RATIO:
            problems.append(
                f"The label {name!r} is {ratio:.0f} times as large in {usual[-1][1]} as in {usual[0][1]}, "
                "so it is hardly one structure; give the labels their names, in dataset.json or as segments."
            )
    return problems


def open_dataset(
    dataset: Datasets,
    labels: str | None = None,
    label: Sequence[str | int] | str | int = (),
    graph: PathLike | None = None,
    progress: Progress = silent,
    least: int = 1,
    only_annotated: bool = False,
) -> TrainingSet:
    """Read and check one dataset folder, or several as one; one error lists every problem, a line each."""
    layouts, problems = [DatasetLayout(each, labels) for each in dataset_roots(dataset)], list[str]()
    roots, wanted = [each.root for each in layouts], structures.choices(label)
    sets = [
        read_annotations(each, problems, share(progress, k, len(roots)), not only_annotated, wanted)
        for k, each in enumerate(layouts)
    ]
    annotations = _with_distinct_names(sets)
    if len(annotations) < least:
        count = f"{' with '.join(map(str, roots))} has {len(annotations)} annotated and accepted case(s)"
        raise GraphSegError("\n".join(problems) or f"{count}; training needs at least {least}.")
    present, by_value = structures.unify([annotation.segments for annotation in annotations])
    chosen, by_value = structures.merged(structures.select(present, label), by_value)
    examples = [_example(annotation, case, chosen) for annotation, case in zip(annotations, by_value, strict=True)]
    starts = list(accumulate(map(len, sets), initial=0))
    problems += _disagreements(roots, [examples[start:end] for start, end in pairwise(starts)], chosen)
    if len({example.grid.ndim for example in examples}) == 1:
        marked = {each.files.name: each.files.annotations[-1] for each in annotations}
        problems += [
            f"{marked[name]} {cause}, unlike the other cases."
            for name, cause in contradictions(examples, chosen).items()
        ]
    problems += [
        f"{annotation.files.annotations[0]} has the ignore label against {chosen[value]!r}; "
        "training needs its whole outline."
        for annotation, example in zip(annotations, examples, strict=True)
        for value, mask in example.masks.items()
        if annotation.ignored is not None and _is_cut(mask, annotation.ignored)
    ]
    if problems:
        raise GraphSegError("\n".join(problems))
    for layout, own, start in zip(layouts, sets, starts, strict=False):
        names, listed = [each.files.name for each in own], layout.listing().patients
        firsts = {listed[name]: name for name in names[::-1] if name in listed}
        patients = {name: firsts[listed[name]] for name in names if name in listed}
        for case, first in (patients | read_patients(layout.root, names)).items():
            place = start + names.index(case)
            examples[place] = replace(examples[place], patient=examples[start + names.index(first)].name)
    check_examples(examples, chosen)
    files = [Path(graph)] if graph else [path for root in roots if (path := root / "graph.json").exists()]
    edges = [edge for path in files for edge in _checked_graph(path, examples, list(chosen.values()))]
    return TrainingSet(annotations, examples, chosen, list(dict.fromkeys(edges)) or None, labels)


def describe_pairing(dataset: Datasets, labels: str | None = None) -> str:
    """Return which files of the datasets go together. This reads only their names, so it is quick."""
    return "\n".join(DatasetLayout(each, labels).pairing() for each in dataset_roots(dataset))
