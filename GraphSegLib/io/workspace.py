"""A dataset that is being annotated: its cases, their states, and the one template of landmarks and edges.

Every change is on disk when its method returns.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..correspondence.from_curves import Drawing
from ..errors import GraphSegError
from ..geometry.filters import to_sitk
from ..geometry.image import Array, Grid, Image
from . import itk
from .dataset import ACCEPTED, DRAFT, NEW, STATES_FILE, by_case, read_states
from .files import IMAGE_SUFFIX, MARKUP_SUFFIX, PathLike, write_json
from .graph_file import read_graph, write_graph
from .labels import SegmentHeader, write_segmentation
from .markups import read_drawing, write_drawing

Edge = tuple[str, str]


@dataclass(frozen=True)
class _Change:
    do: Callable[[], None]
    undo: Callable[[], None]


class Workspace:
    def __init__(self, root: PathLike) -> None:
        """Open the dataset, or make one in a new or empty folder."""
        self.root = Path(root).absolute()
        try:
            (self.root / "images").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise GraphSegError(f"{self.root} cannot hold a dataset: {error.strerror}.") from error
        self._states = read_states(self.root)
        self._done: list[_Change] = []
        self._undone: list[_Change] = []
        self.points: list[str] = []
        self.edges: list[Edge] = []
        if (self.root / "graph.json").exists():
            self.points, self.edges = read_graph(self.root / "graph.json")
        self.points = list(
            dict.fromkeys([*self.points, *(name for case in self.cases() for name in self.drawing(case).points)])
        )

    def files(self, folder: str) -> dict[str, Path]:
        return by_case(self.root / folder, MARKUP_SUFFIX if folder == "landmarks" else IMAGE_SUFFIX, [])

    def cases(self) -> dict[str, str]:
        """Return each case's state. An annotation made elsewhere counts as accepted."""
        annotated = self.files("labels") | self.files("landmarks")
        return {
            case: self._states.get(case, {}).get("state", ACCEPTED if case in annotated else NEW)
            for case in self.files("images")
        }

    def missing(self, case: str) -> list[str]:
        """Return the landmarks that were marked as not visible in the case."""
        return list(self._states.get(case, {}).get("missing", []))

    def record(self, case: str, state: str | None = None, missing: Iterable[str] | None = None) -> None:
        entry = {
            "state": state or self.cases()[case],
            "missing": self.missing(case) if missing is None else list(missing),
        }
        if entry != self._states.get(case):
            write_json(self.root / STATES_FILE, self._states | {case: entry})
            self._states[case] = entry

    def add_case(self, image: Image, name: str | None = None) -> str:
        """Store voxels and geometry, and nothing else. The default name says nothing of the patient."""
        taken = {case.casefold() for case in self.cases()}
        name = name or next(each for number in range(1, len(taken) + 2) if (each := f"case-{number:03}") not in taken)
        if name.casefold() in taken or not re.fullmatch(r"\w([\w -]*\w)?", name):
            raise GraphSegError(
                f"{name!r} cannot name a new case: it is taken, or has more than letters, digits, spaces, - and _."
            )
        itk.write(to_sitk(image), self.root / "images" / f"{name}.nrrd")
        self.record(name, NEW)
        return name

    def drawing(self, case: str) -> Drawing:
        path = self.files("landmarks").get(case)
        return Drawing() if path is None else read_drawing(path)

    def _store(self, case: str, path: Path, write: Callable[[Path], None] | None) -> None:
        # The state goes first, so that a crash cannot leave an unreviewed annotation that counts as accepted.
        if self.cases()[case] == NEW:
            self.record(case, DRAFT)
        earlier = self.files(path.parent.name).get(case)
        if write is not None:
            write(path)
        if earlier is not None and (earlier != path or write is None):
            (self.root / ".replaced" / path.parent.name).mkdir(parents=True, exist_ok=True)
            earlier.replace(self.root / ".replaced" / path.parent.name / earlier.name)

    def save_drawing(self, case: str, drawing: Drawing) -> None:
        write = partial(write_drawing, drawing=drawing) if drawing.points or drawing.curves else None
        self._store(case, self.root / "landmarks" / f"{case}.mrk.json", write)

    def save_labels(self, case: str, layers: Array, grid: Grid, headers: Sequence[SegmentHeader]) -> None:
        write = partial(write_segmentation, layers=layers, grid=grid, headers=headers) if layers.any() else None
        self._store(case, self.root / "labels" / f"{case}.seg.nrrd", write)

    def _set_template(self, points: Sequence[str], edges: Iterable[Edge]) -> None:
        pairs = {frozenset(edge): edge for edge in edges if edge[0] != edge[1] and {*edge} <= {*points}}
        write_graph(self.root / "graph.json", points, list(pairs.values()))
        self.points, self.edges = list(points), list(pairs.values())

    def _change(self, do: Callable[[], None], undo: Callable[[], None]) -> None:
        do()
        self._done.append(_Change(do, undo))
        self._undone.clear()

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def undo(self) -> None:
        """Take back the last change of edges, or the last renaming or deletion of a landmark."""
        if self._done:
            self._done[-1].undo()
            self._undone.append(self._done.pop())

    def redo(self) -> None:
        if self._undone:
            self._undone[-1].do()
            self._done.append(self._undone.pop())

    def _check(self, *names: str, new: bool = False) -> None:
        for name in names:
            if new and (name in self.points or not name or name != name.strip()):
                raise GraphSegError(f"{name!r} cannot name a landmark: it is empty or taken.")
            if not new and name not in self.points:
                raise GraphSegError(f"The dataset has no landmark {name!r}.")

    def add_points(self, *names: str) -> None:
        """Add landmarks to the template; cases that were annotated before simply lack them."""
        self._check(*names, new=True)
        self._set_template([*self.points, *names], self.edges)

    def set_edges(self, edges: Sequence[Edge]) -> None:
        self._check(*(name for edge in edges for name in edge))
        before = self.edges
        self._change(lambda: self._set_template(self.points, edges), lambda: self._set_template(self.points, before))

    def toggle_edge(self, first: str, second: str) -> None:
        others = [edge for edge in self.edges if {*edge} != {first, second}]
        self.set_edges(others if len(others) < len(self.edges) else [*others, (first, second)])

    def _rewrite(self, change: Callable[[str, Mapping[str, Array]], dict[str, Array]]) -> None:
        for case, drawing in {case: self.drawing(case) for case in self.cases()}.items():
            if list(points := change(case, drawing.points)) != list(drawing.points):
                self.save_drawing(case, replace(drawing, points=points))

    def _rename(self, old: str, new: str) -> None:
        self._check(new, new=True)

        def named(name: str) -> str:
            return new if name == old else name

        self._rewrite(lambda _, points: {named(name): at for name, at in points.items()})
        for case in [case for case in self.cases() if old in self.missing(case)]:
            self.record(case, missing=map(named, self.missing(case)))
        self._set_template([named(name) for name in self.points], [(named(a), named(b)) for a, b in self.edges])

    def rename_point(self, old: str, new: str) -> None:
        """Rename a landmark in the template and in every case."""
        self._check(old)
        self._change(partial(self._rename, old, new), partial(self._rename, new, old))

    def delete_point(self, name: str) -> None:
        """Remove a landmark, with its edges, from the template and from every case. No other edge changes."""
        self._check(name)
        place, edges, positions = self.points.index(name), self.edges, dict[str, dict[str, Array]]()

        def without(case: str, points: Mapping[str, Array]) -> dict[str, Array]:
            positions[case] = {name: points[name]} if name in points else {}
            return {key: at for key, at in points.items() if key != name}

        def delete() -> None:
            self._rewrite(without)
            self._set_template([point for point in self.points if point != name], self.edges)

        def restore() -> None:
            self._check(name, new=True)
            self._rewrite(lambda case, points: {**points, **positions.get(case, {})})
            self._set_template([*self.points[:place], name, *self.points[place:]], edges)

        self._change(delete, restore)
