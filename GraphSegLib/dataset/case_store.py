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

from ..errors import GraphSegError
from ..geometry.drawing import Drawing
from ..geometry.image import Image
from ..geometry.scan import Scan
from ..io.files import IMAGE_SUFFIX, PathLike, case_name, file_digest, locked, scratch_beside, suffix_of, write_json
from ..io.images import read_scan, write_image
from ..io.labels import Segment, write_labels
from ..io.markups import read_drawing, write_drawing
from ..io.pictures import PICTURE_SUFFIXES
from .annotations import checked_segments
from .label_scheme import LabelScheme
from .layout import DRAFT, NEW, STATES_FILE, DatasetLayout, case_state, read_states


class CaseStore:
    def __init__(self, root: PathLike) -> None:
        """Open the dataset, or start one in a new or empty folder."""
        self.root = Path(root).absolute()
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise GraphSegError(f"{self.root} cannot hold a dataset: {error.strerror}.") from error
        self._layout, self._scheme = DatasetLayout(self.root), LabelScheme.read(self.root)
        self._written: dict[Path, str] = {}
        self._geometry = cache(lambda image: read_scan(image).without_voxels())

    def files(self, kind: str) -> dict[str, Path]:
        return self._layout.files(kind)

    def cases(self) -> dict[str, str]:
        """Return each case's state."""
        states, annotated = read_states(self.root), self.files("labels") | self.files("landmarks")
        return {case: case_state(states, case, case in annotated) for case in self.files("images")}

    def missing(self, case: str) -> list[str]:
        """Return the landmarks that were marked as not visible in the case."""
        return list(read_states(self.root).get(case, {}).get("missing", []))

    def record(self, case: str, state: str | None = None, missing: Iterable[str] | None = None) -> None:
        with locked(self.root):
            states = read_states(self.root)
            entry = {
                "state": state or self.cases()[case],
                "missing": self.missing(case) if missing is None else list(missing),
            }
            if entry != states.get(case):
                write_json(self.root / STATES_FILE, states | {case: entry})

    def _own_suffix(self, kind: str, usual: str) -> str:
        """Return the suffix for a new file. nnU-Net needs all of its files in one format."""
        others = [*self.files(kind).values(), *self.files("images").values()] if self._layout.is_nnunet else []
        return next((found[0] for path in others if (found := IMAGE_SUFFIX.search(path.name))), usual)

    def add_case(self, image: Image, name: str | None = None) -> str:
        """Store voxels and geometry, and nothing else. The default name says nothing of the patient."""
        folder, suffix = self._layout.folders["images"], self._own_suffix("images", ".nrrd")
        with scratch_beside(folder / "new") as scratch:
            write_image(scratch / f"image{suffix}", image)
            with locked(self.root):
                taken = {case.casefold() for kind in self._layout.folders for case in self.files(kind)}
                name = name or next(each for k in range(1, len(taken) + 2) if (each := f"case-{k:03}") not in taken)
                if name.casefold() in taken or not re.fullmatch(r"\w([\w -]*\w)?", name):
                    raise GraphSegError(
                        f"{name!r} cannot name a new case: it is taken, or not only letters, digits, spaces, - and _."
                    )
                numbered = any(case_name(path).endswith("_0000") for path in self.files("images").values())
                (scratch / f"image{suffix}").rename(
                    folder / f"{name}{'_0000' * (numbered and self._layout.is_nnunet)}{suffix}"
                )
        self.record(name, NEW)
        return name

    def scan(self, case: str) -> Scan:
        return read_scan(self.files("images")[case])

    def drawing(self, case: str) -> Drawing:
        """Return the case's marks in LPS."""
        path, image = self.files("landmarks").get(case), self.files("images")[case]
        # The meaning of a position depends on the scan only in a table, or on a picture.
        needs_scan = path is not None and (suffix_of(image) in PICTURE_SUFFIXES or path.suffix.lower() != ".json")
        return Drawing() if path is None else read_drawing(path, self._geometry(image) if needs_scan else None)

    def segments(self, case: str, scan: Scan) -> list[Segment]:
        """Return the case's segments, each with a value of its own; in a file, overlapping ones may share a value."""
        path, found = self.files("labels").get(case), list[Segment]()
        segments = [] if path is None else self._scheme.named(checked_segments(path, scan))
        for segment in segments:
            taken = [each.value for each in found]
            free = max(*taken, *(each.value for each in segments), 0) + 1
            found.append(replace(segment, value=free) if segment.value in taken else segment)
        return found

    def _store(self, case: str, kind: str, suffix: str, write: Callable[[Path], None] | None) -> None:
        """Replace a case's annotation. One that this object did not write moves to .replaced, so none is lost."""
        # The state goes first, so that a crash cannot leave an unreviewed annotation that counts as accepted.
        if self.cases()[case] == NEW:
            self.record(case, DRAFT)
        path = self._layout.folders[kind] / f"{case}{suffix}"
        with scratch_beside(path) as scratch:
            if write is not None:
                write(scratch / path.name)
            with locked(self.root):
                earlier = self.files(kind).get(case)
                if earlier is not None and (
                    write is None or earlier.is_dir() or self._written.get(earlier) != file_digest(earlier)
                ):
                    self._keep(earlier, copy=write is not None and earlier == path)
                if write is not None:
                    self._written[path] = file_digest(scratch / path.name)
                    os.replace(scratch / path.name, path)

    def _keep(self, earlier: Path, copy: bool) -> None:
        folders = (self.root / ".replaced" / earlier.parent.name / (str(k) if k else "") for k in itertools.count())
        folder = next(each for each in folders if not (each / earlier.name).exists())
        folder.mkdir(parents=True, exist_ok=True)
        for path in [path for path in earlier.parent.iterdir() if path == earlier or _is_data_of(path, earlier)]:
            (shutil.copy2 if copy else shutil.move)(path, folder / path.name)

    def save_drawing(self, case: str, drawing: Drawing) -> None:
        self._store(case, "landmarks", ".mrk.json", partial(write_drawing, drawing=drawing) if drawing.marks else None)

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
        self._store(case, "labels", suffix, partial(write_labels, segments=segments, scan=scan) if segments else None)


def _is_data_of(path: Path, header: Path) -> bool:
    return suffix_of(path) in (".img", ".raw", ".zraw") and path.name.startswith(f"{case_name(header)}.")
