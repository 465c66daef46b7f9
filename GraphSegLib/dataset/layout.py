"""Where a dataset keeps its cases: `images/` with `labels/` or `landmarks/`, or nnU-Net's folders, paired by name."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import GraphSegError
from ..io.files import IMAGE_SUFFIX, MARKUP_SUFFIX, case_name, read_json, suffix_of, visible

# Files that may lie among the annotations without being one.
DOCUMENT_SUFFIXES = (
    ".txt",
    ".md",
    ".pdf",
    ".log",
    ".ini",
    ".db",
    ".ctbl",
    ".csv",
    ".json",
    ".xlsx",
    ".raw",
    ".zraw",
    "",
)
MESH_SUFFIXES = (".stl", ".obj", ".ply", ".vtk", ".vtp", ".vtm")
STATES_FILE = "cases.json"


STATES = NEW, DRAFT, ACCEPTED = "new", "draft", "accepted"


@dataclass(frozen=True)
class CaseFiles:
    name: str
    image: Path
    labels: Path | None
    landmarks: Path | None


def read_states(root: Path) -> dict[str, dict[str, Any]]:
    """Return what the Annotate tab recorded of each case; nothing for a dataset made by other means."""
    states = read_json(root / STATES_FILE) if (root / STATES_FILE).exists() else {}
    if not isinstance(states, dict) or not all(
        isinstance(entry, dict) and "state" in entry for entry in states.values()
    ):
        raise GraphSegError(f'{root / STATES_FILE} needs the form {{"case": {{"state": "accepted"}}}}.')
    for case, entry in states.items():
        if entry["state"] not in STATES:
            raise GraphSegError(
                f"{root / STATES_FILE} gives {case!r} the state {entry['state']!r}; use {', '.join(STATES)}."
            )
    return states


def read_patients(root: Path, cases: Sequence[str]) -> dict[str, str]:
    """Return, for each case that `pairs.json` groups with others as one patient's, the group's first case."""
    path = root / "pairs.json"
    groups = read_json(path) if path.exists() else []
    if not isinstance(groups, list) or not all(isinstance(group, list) and len(group) > 1 for group in groups):
        raise GraphSegError(f'{path} needs the form [["before", "after"]].')
    if unknown := [name for group in groups for name in group if name not in cases]:
        raise GraphSegError(f"{path} names {unknown[0]!r}, which is no annotated case.")
    patients: dict[str, str] = {}
    for group in groups:
        merged = {patients.get(name, name) for name in group}
        patients = {name: group[0] if first in merged else first for name, first in patients.items()} | dict.fromkeys(
            group, group[0]
        )
    return patients


def by_case(folder: Path, suffix: re.Pattern[str], problems: list[str]) -> dict[str, Path]:
    """Return the folder's files and subfolders by case name; none if it does not exist."""
    found: dict[str, Path] = {}
    for path in visible(folder) if folder.is_dir() else []:
        if path.is_dir() or suffix.search(path.name):
            earlier = found.setdefault(name := case_name(path), path)
            if earlier != path and {suffix_of(earlier), suffix_of(path)} != {".hdr", ".img"}:
                problems.append(f"{earlier} and {path} are both the case {name!r}.")
    return found


def unread_files(folder: Path, cases: Collection[str]) -> list[str]:
    """Return a problem for each file in a folder of annotations that is of no case and in no format that we read."""
    return [
        f"{path} is a mesh; load it in Slicer as a segmentation and save it as .seg.nrrd."
        if suffix_of(path) in MESH_SUFFIXES
        else f"{path} is in a format that GraphSeg does not read as an annotation."
        for path in (visible(folder) if folder.is_dir() else [])
        if path.is_file()
        and suffix_of(path) not in DOCUMENT_SUFFIXES
        and not any(path.name.startswith(f"{case}.") for case in cases)
    ]


class DatasetLayout:
    """The folders of the dataset at `root`; `label_folder` names another folder of labels than the usual one."""

    def __init__(self, root: Path, label_folder: str | None = None) -> None:
        self.root = root
        self.is_nnunet = (root / "imagesTr").is_dir() and not by_case(root / "images", IMAGE_SUFFIX, [])
        self.folders = {
            "images": root / ("imagesTr" if self.is_nnunet else "images"),
            "labels": root / (label_folder or ("labelsTr" if self.is_nnunet else "labels")),
            "landmarks": root / "landmarks",
        }

    def files(self, kind: str, problems: list[str] | None = None) -> dict[str, Path]:
        """Return the "images", "labels" or "landmarks" by case, and add to `problems` what is wrong with them."""
        problems = [] if problems is None else problems
        found = by_case(self.folders[kind], MARKUP_SUFFIX if kind == "landmarks" else IMAGE_SUFFIX, problems)
        if kind != "images":
            problems += unread_files(self.folders[kind], found)
        elif self.is_nnunet:
            # nnU-Net numbers each channel's file.
            further = [name for name in found if re.search(r"_000[1-9]$", name) and f"{name[:-1]}0" in found]
            problems += [f"{found[name]} is a further channel; GraphSeg takes one." for name in further]
            found = {name.removesuffix("_0000"): path for name, path in found.items() if name not in further}
        return found


def list_cases(
    root: Path, label_folder: str | None, problems: list[str], all_annotated: bool = True
) -> list[CaseFiles]:
    """Pair the files, and add to `problems` those that have no partner; images only if `all_annotated`."""
    layout = DatasetLayout(root, label_folder)
    if not layout.folders["images"].is_dir():
        raise GraphSegError(f"{root} is not a dataset: it has no folder named images.")
    if label_folder is not None and not layout.folders["labels"].is_dir():
        raise GraphSegError(f"{layout.folders['labels']} does not exist.")
    images, labels, landmarks = (layout.files(kind, problems) for kind in layout.folders)
    if states := read_states(root):
        # While a set is being annotated, cases that are untouched or not yet accepted wait.
        waiting = {name for name in images if case_state(states, name, name in labels | landmarks) != ACCEPTED}
        images, labels, landmarks = (
            {n: path for n, path in found.items() if n not in waiting} for found in (images, labels, landmarks)
        )
    if images and not labels and not landmarks:
        raise GraphSegError(
            "\n".join(problems) or f"{root} has no annotations: it needs files in a folder named labels or landmarks."
        )
    for found in labels, landmarks:
        problems += [
            f"{path} has no image in {layout.folders['images']}." for name, path in found.items() if name not in images
        ]
    kind, needed = ("labels", labels) if labels else ("landmarks", landmarks)
    problems += [
        f"{path} has no annotation in {layout.folders[kind]}."
        for name, path in images.items()
        if name not in needed and all_annotated
    ]
    return [
        CaseFiles(name, path, labels.get(name), landmarks.get(name)) for name, path in images.items() if name in needed
    ]


def case_state(states: Mapping[str, Mapping[str, Any]], case: str, annotated: bool) -> str:
    """Return a case's recorded state. An annotation that was made by other means counts as accepted."""
    return str(states[case]["state"]) if case in states else ACCEPTED if annotated else NEW
