"""The files that belong to one case, and those of a whole dataset."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..io.files import case_name, suffix_of, visible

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

type LabelFiles = Mapping[str, Path]
"""A mask file for each structure, by its name; or, under an empty name, one label map of them all."""


@dataclass(frozen=True)
class Marks:
    """The file of a case's points. If it holds those of all cases, `entry` is this case's name in it."""

    path: Path
    entry: str | None = None


@dataclass(frozen=True)
class CaseFiles:
    name: str
    image: Path
    labels: LabelFiles
    marks: Marks | None

    @property
    def annotations(self) -> list[Path]:
        return [*self.labels.values(), *([self.marks.path] if self.marks else [])]


@dataclass
class Listing:
    """A dataset's files by case, and what is wrong with them. `patients` is by case too, where the dataset says."""

    images: dict[str, Path] = field(default_factory=dict)
    labels: dict[str, dict[str, Path]] = field(default_factory=dict)
    marks: dict[str, Marks] = field(default_factory=dict)
    patients: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    may_wait: bool = False
    """Whether images without an annotation are usual in this layout."""
    is_plain: bool = False
    """Whether each case has files of its own name in the folders that GraphSeg writes to."""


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
