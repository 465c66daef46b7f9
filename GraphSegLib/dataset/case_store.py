"""The cases of a dataset that is being annotated: their images, annotations and states.

The folder is the only record. States and annotations are not cached, so that two windows
on one dataset lose none of each other's work.
"""

import itertools
import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..errors import GraphSegError
from ..geometry.drawing import Drawing
from ..geometry.image import Image
from ..geometry.scan import Scan
from ..io.files import (
    IMAGE_SUFFIX,
    PathLike,
    case_name,
    file_digest,
    locked,
    read_json,
    scratch_beside,
    suffix_of,
    write_json,
)
from ..io.images import DETACHED_SUFFIXES, read_scan, write_image
from ..io.labels import Segment, write_labels
from ..io.markups import read_drawing, write_drawing
from ..io.pictures import PICTURE_SUFFIXES
from .annotations import case_segments, mask_values
from .label_scheme import LabelScheme
from .layout import DRAFT, NEW, REMOVED, STATES_FILE, DatasetLayout, case_state, read_states

KINDS = ("images", "labels", "landmarks")


class DuplicateError(GraphSegError):
    """A scan is in the dataset already, as `case`."""

    def __init__(self, case: str) -> None:
        super().__init__(f"This scan is in the dataset already, as {case}.")
        self.case = case


class CaseStore:
    def __init__(self, root: PathLike) -> None:
        """Open the dataset, a folder or a CSV of its files, or start one in a new or empty folder."""
        self.source = Path(root).absolute()
        try:
            if not self.source.is_file():
                self.source.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise GraphSegError(f"{self.source} cannot hold a dataset: {error.strerror}.") from error
        self._layout = DatasetLayout(self.source)
        self.root, self._scheme = self._layout.root, LabelScheme.read(self._layout.root)
        if (found := self._layout.listing()).problems and not found.is_plain:
            raise GraphSegError("\n".join(found.problems))
        self._written: dict[Path, str] = {}
        self._geometry = cache(lambda image: read_scan(image).without_voxels())

    def files(self, kind: str) -> dict[str, Path]:
        """Return each case's file of "images", "labels" or "landmarks"; of several masks, the first."""
        found = self._layout.listing()
        labels = {case: next(iter(own.values())) for case, own in found.labels.items()}
        return dict(
            zip(KINDS, (found.images, labels, {case: each.path for case, each in found.marks.items()}), strict=True)
        )[kind]

    def cases(self) -> dict[str, str]:
        """Return each case's state."""
        states, found = read_states(self.root), self._layout.listing()
        every = {case: case_state(states, case, case in found.labels or case in found.marks) for case in found.images}
        return {case: state for case, state in every.items() if state != REMOVED}

    def entries(self) -> dict[str, dict[str, Any]]:
        """Return all that is recorded of each case."""
        return read_states(self.root)

    def missing(self, case: str) -> list[str]:
        """Return the landmarks that were marked as not visible in the case."""
        return list(self.entries().get(case, {}).get("missing", []))

    def record(self, case: str, state: str | None = None, missing: Iterable[str] | None = None, **facts: Any) -> None:
        with locked(self.root):
            states = self.entries()
            entry = states.get(case, {}) | facts
            entry |= {
                "state": state or self.cases()[case],
                "missing": self.missing(case) if missing is None else list(missing),
            }
            if entry != states.get(case):
                write_json(self.root / STATES_FILE, states | {case: entry})

    @property
    def _is_nnunet(self) -> bool:
        return self._layout.folders()["images"].name == "imagesTr"

    def _own_suffix(self, kind: str, usual: str) -> str:
        """Return the suffix for a new file. nnU-Net needs all of its files in one format."""
        others = [*self.files(kind).values(), *self.files("images").values()] if self._is_nnunet else []
        return next((found[0] for path in others if (found := IMAGE_SUFFIX.search(path.name))), usual)

    def case_of(self, scan: Scan) -> str | None:
        """Return the case that has this scan's voxels."""
        cases, entries = self.cases(), self.entries()
        for case in cases:
            if "scan" not in entries.get(case, {}):
                self.record(case, scan=self.scan(case).digest)
        return next(
            (case for case, entry in self.entries().items() if case in cases and entry.get("scan") == scan.digest), None
        )

    def _free_name(self, name: str | None) -> str:
        taken = {case.casefold() for kind in KINDS for case in (*self.files(kind), *self.entries())}
        name = name or next(each for k in range(1, len(taken) + 2) if (each := f"case-{k:03}") not in taken)
        if name.casefold() in taken or not re.fullmatch(r"\w([\w -]*\w)?", name):
            raise GraphSegError(
                f"{name!r} cannot name a case: it is taken, or not only letters, digits, spaces, - and _."
            )
        return name

    def add_case(self, image: Image, name: str | None = None, again: bool = False) -> str:
        """Store voxels and geometry, and nothing else; a scan that is there already only `again`.

        The default name says nothing of the patient.
        """
        if not again and (twin := self.case_of(Scan.of("", image))):
            raise DuplicateError(twin)
        folder, suffix = self._layout.folders()["images"], self._own_suffix("images", ".nrrd")
        with scratch_beside(folder / "new") as scratch:
            write_image(scratch / f"image{suffix}", image)
            with locked(self.root):
                name = self._free_name(name)
                numbered = any(case_name(path).endswith("_0000") for path in self.files("images").values())
                (scratch / f"image{suffix}").rename(
                    folder / f"{name}{'_0000' * (numbered and self._is_nnunet)}{suffix}"
                )
        self.record(name, NEW, scan=Scan.of("", image).digest)
        return name

    def _own_files(self, case: str) -> list[Path]:
        """Return the case's files in the folders that annotating writes to."""
        folders = self._layout.folders()
        return [path for kind in KINDS if (path := self.files(kind).get(case)) and path.parent == folders[kind]]

    def _edit_pairs(self, case: str, new: str | None) -> None:
        if (path := self.root / "pairs.json").exists():
            groups = [[each for name in group if (each := new if name == case else name)] for group in read_json(path)]
            write_json(path, [group for group in groups if len(group) > 1])

    def rename_case(self, case: str, new: str) -> None:
        with locked(self.root):
            state, new, files = self.cases()[case], self._free_name(new), self._own_files(case)
            if self.files("images")[case] not in files or any(suffix_of(path) in DETACHED_SUFFIXES for path in files):
                raise GraphSegError(f"{case} is named by files that GraphSeg did not write; rename those yourself.")
            entries = self.entries()
            # Under both names at first, so that a crash cannot leave a draft that counts as accepted.
            write_json(self.root / STATES_FILE, entries | {new: entries.get(case, {"state": state})})
            for path in files:
                path.rename(path.with_name(new + path.name[len(case) :]))
            write_json(self.root / STATES_FILE, {key: entry for key, entry in self.entries().items() if key != case})
            self._edit_pairs(case, new)

    def remove_case(self, case: str) -> None:
        """Take a case out of the dataset. Its files move to .replaced, or stay if they are not annotating's own."""
        self.record(case, REMOVED)
        with locked(self.root):
            for path in self._own_files(case):
                self._keep(path, copy=False)
            self._edit_pairs(case, None)

    def scan(self, case: str) -> Scan:
        return read_scan(self.files("images")[case], name=case)

    def drawing(self, case: str) -> Drawing:
        """Return the case's marks in LPS."""
        found = self._layout.listing()
        if (marks := found.marks.get(case)) is None:
            return Drawing()
        # The meaning of a position depends on the scan only in a table, or on a picture.
        needs_scan = suffix_of(image := found.images[case]) in PICTURE_SUFFIXES or marks.path.suffix.lower() != ".json"
        return read_drawing(marks.path, self._geometry(image) if needs_scan else None, marks.entry)

    def segments(self, case: str, scan: Scan) -> list[Segment]:
        """Return the case's segments, each with a value of its own; in a file, overlapping ones may share a value."""
        labels, found = self._layout.listing().labels, list[Segment]()
        segments = self._scheme.named(case_segments(labels.get(case, {}), scan, mask_values(labels.values())))
        for segment in segments:
            taken = [each.value for each in found]
            free = max(*taken, *(each.value for each in segments), 0) + 1
            found.append(replace(segment, value=free) if segment.value in taken else segment)
        return found

    def _store(self, case: str, kind: str, suffix: str, write: Callable[[Path], None], empty: bool) -> None:
        """Replace a case's annotation. One that this object did not write moves to .replaced, so none is lost."""
        # The state goes first, so that a crash cannot leave an unreviewed annotation that counts as accepted.
        if self.cases()[case] == NEW:
            self.record(case, DRAFT)
        path = self._layout.folders()[kind] / f"{case}{suffix}"
        # In a dataset of another layout, only an empty file can stand in for the dataset's own.
        given = self._layout.listing(annotating=False)
        empty = empty and (given.is_plain or case not in (given.labels if kind == "labels" else given.marks))
        with scratch_beside(path) as scratch:
            if not empty:
                write(scratch / path.name)
            with locked(self.root):
                earlier = self.files(kind).get(case)
                if (
                    earlier
                    and earlier.parent == path.parent
                    and (empty or earlier.is_dir() or self._written.get(earlier) != file_digest(earlier))
                ):
                    self._keep(earlier, copy=not empty and earlier == path)
                if not empty:
                    self._written[path] = file_digest(scratch / path.name)
                    os.replace(scratch / path.name, path)

    def _keep(self, earlier: Path, copy: bool) -> None:
        folders = (self.root / ".replaced" / earlier.parent.name / (str(k) if k else "") for k in itertools.count())
        folder = next(each for each in folders if not (each / earlier.name).exists())
        folder.mkdir(parents=True, exist_ok=True)
        for path in [path for path in earlier.parent.iterdir() if path == earlier or _is_data_of(path, earlier)]:
            (shutil.copy2 if copy else shutil.move)(path, folder / path.name)

    def save_drawing(self, case: str, drawing: Drawing) -> None:
        self._store(case, "landmarks", ".mrk.json", partial(write_drawing, drawing=drawing), not drawing.marks)

    def save_labels(self, case: str, segments: Sequence[Segment], scan: Scan) -> None:
        """Save segments that are in the working coordinates of the case's `scan`."""
        suffix = self._own_suffix("labels", ".seg.nrrd")
        if suffix != ".seg.nrrd":
            # These formats keep no names, so a segment takes the value that dataset.json has for its name.
            values = {name.casefold(): value for value, name in self._scheme.names.items()}
            segments = [replace(each, value=values.get((each.name or "").casefold(), each.value)) for each in segments]
            for each in segments:
                if (listed := self._scheme.names.get(each.value)) and (each.name or listed).casefold() not in values:
                    raise GraphSegError(
                        f"dataset.json does not list the segment {each.name!r}; add it there, or rename it."
                    )
        self._store(case, "labels", suffix, partial(write_labels, segments=segments, scan=scan), not segments)


def _is_data_of(path: Path, header: Path) -> bool:
    return suffix_of(path) in (".img", ".raw", ".zraw") and path.name.startswith(f"{case_name(header)}.")
