"""The label maps and surfaces of a result, as the command line and the Slicer module both write them."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from ..io.labels import write_labels
from ..io.surfaces import write_surfaces
from ..progress import threaded
from .division import Division
from .formats import Formats
from .resection import Plan
from .structure import Structure

type Writers = dict[str, Callable[[Path], None]]
"""By each file's name, what writes it to a path."""


def surface_files(stem: str, suffix: str, names: Mapping[int, str]) -> dict[str, list[int]]:
    """Return the labels that each file holds. Only VTP can tell surfaces apart; in other formats each has a file."""
    if suffix == "vtp" or len(names) == 1:
        return {f"{stem}.{suffix}": list(names)}
    plain = {label: re.sub(r"\W+", "_", name).strip("_")[:60] for label, name in names.items()}
    return {f"{stem}-{label}-{name}.{suffix}": [label] for label, name in plain.items()}


def surface_writers(stem: str, suffix: str, structures: Sequence[Structure], together: bool = False) -> Writers:
    """With `together`, one file holds all the surfaces whatever its format."""

    def write(labels: Sequence[int], path: Path) -> None:
        write_surfaces(path, {each.label: each.surface for each in structures if each.label in labels})

    names = {each.label: each.name for each in structures}
    files = surface_files(stem, suffix, names) | ({f"{stem}.{suffix}": list(names)} if together else {})
    return {name: partial(write, labels) for name, labels in files.items()}


def label_writer(
    structures: Sequence[Structure],
    notes: Sequence[str],
    edited: bool,
    overlaps: Mapping[int, Collection[int]] | None = None,
) -> Callable[[Path], None]:
    return lambda path: write_labels(
        path, [each.segment for each in structures], structures[0].scan, notes, overlaps, edited
    )


def division_writers(
    division: Division, plan: Plan | None, formats: Formats, notes: Sequence[str], edited: bool
) -> Writers:
    """Return the files of the parts, and of any plan: always .seg.nrrd, and also the labels' format."""
    writers: Writers = {}
    for stem, structures in (division.scheme.name, division.parts), ("resection", plan.structures if plan else []):
        apart: dict[int, Collection[int]] = {each.label: () for each in structures}
        for name in {"labels.seg.nrrd", formats.file("labels")} if structures else ():
            writers[name.replace("labels", stem)] = label_writer(
                structures, notes, edited or bool(division.moved), apart
            )
        writers |= surface_writers(stem, formats.surface, structures) if structures else {}
    return writers


def write_all(folder: Path, writers: Writers) -> None:
    list(threaded(lambda name: writers[name](folder / name), list(writers)))
