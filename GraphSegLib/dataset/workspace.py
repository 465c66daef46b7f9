"""A dataset that is being annotated, with the one list of landmarks and edges that all of its cases share.

Every change is on disk when its method returns, and starts from what is on disk then.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..errors import GraphSegError
from ..geometry.image import Array
from ..io.files import PathLike, locked
from ..io.graph_file import read_graph, write_graph
from .case_store import CaseStore

type Edge = tuple[str, str]


@dataclass(frozen=True)
class _Change:
    do: Callable[[], None] | None
    undo: Callable[[], None]


class Workspace(CaseStore):
    def __init__(self, root: PathLike) -> None:
        super().__init__(root)
        self._done: list[_Change] = []
        self._undone: list[_Change] = []
        marked = sorted({*self.files("landmarks")} & {*self.cases()})
        self._unlisted = list(dict.fromkeys(name for case in marked for name in self.drawing(case).points))

    def _graph(self) -> tuple[list[str], list[Edge]]:
        points, edges = read_graph(self.root / "graph.json") if (self.root / "graph.json").exists() else ([], [])
        return list(dict.fromkeys([*points, *self._unlisted])), edges

    @property
    def points(self) -> list[str]:
        return self._graph()[0]

    @property
    def edges(self) -> list[Edge]:
        return self._graph()[1]

    def _edit_graph(self, edit: Callable[[list[str], list[Edge]], tuple[list[str], list[Edge]]]) -> None:
        with locked(self.root):
            points, edges = edit(*self._graph())
            pairs = {frozenset(edge): edge for edge in edges if edge[0] != edge[1] and {*edge} <= {*points}}
            write_graph(self.root / "graph.json", points, list(pairs.values()))
            self._unlisted = []

    def _exchange_edges(self, old: Sequence[Edge], new: Sequence[Edge]) -> None:
        """Go from one list of edges to another, keeping those that a second window has added since."""
        known = {frozenset(edge) for edge in (*old, *new)}
        self._edit_graph(lambda points, edges: (points, [*new, *(edge for edge in edges if {*edge} not in known)]))

    def _change(self, do: Callable[[], None], undo: Callable[[], None]) -> None:
        do()
        self._done.append(_Change(do, undo))
        self._undone.clear()

    def remember(self, undo: Callable[[], None]) -> None:
        """Let `undo` take back a change that has been made by other means, and that cannot be redone."""
        self._done.append(_Change(None, undo))
        self._undone.clear()

    def forget_changes(self) -> None:
        self._done.clear()
        self._undone.clear()

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def undo(self) -> None:
        """Take back the last change of edges, renaming or deletion of a landmark, or proposal."""
        if self._done:
            self._done[-1].undo()
            change = self._done.pop()
            self._undone = [*self._undone, change] if change.do else []

    def redo(self) -> None:
        if self._undone and (do := self._undone[-1].do):
            do()
            self._done.append(self._undone.pop())

    def _check(self, *names: str, new: bool = False) -> None:
        for name in names:
            if new and (name in self.points or not name or name != name.strip()):
                raise GraphSegError(f"{name!r} cannot name a landmark: it is empty or taken.")
            if not new and name not in self.points:
                raise GraphSegError(f"The dataset has no landmark {name!r}.")

    def add_points(self, *names: str) -> None:
        """Add landmarks to the list; cases that were annotated before simply lack them."""
        self._check(*names, new=True)
        if names:
            self._edit_graph(lambda points, edges: ([*points, *names], edges))

    def set_edges(self, edges: Sequence[Edge]) -> None:
        self._check(*(name for edge in edges for name in edge))
        before = self.edges
        self._change(partial(self._exchange_edges, before, edges), partial(self._exchange_edges, edges, before))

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
        self._edit_graph(lambda points, edges: (list(map(named, points)), [(named(a), named(b)) for a, b in edges]))

    def rename_point(self, old: str, new: str) -> None:
        """Rename a landmark in the list and in every case."""
        self._check(old)
        self._change(partial(self._rename, old, new), partial(self._rename, new, old))

    def delete_point(self, name: str) -> None:
        """Remove a landmark, with its edges, from the list and from every case. No other edge changes."""
        self._check(name)
        place, edges, positions = self.points.index(name), self.edges, dict[str, dict[str, Array]]()

        def without(case: str, points: Mapping[str, Array]) -> dict[str, Array]:
            positions[case] = {name: points[name]} if name in points else {}
            return {key: at for key, at in points.items() if key != name}

        def delete() -> None:
            self._rewrite(without)
            self._edit_graph(lambda points, now: ([point for point in points if point != name], now))

        def restore() -> None:
            self._check(name, new=True)
            self._rewrite(lambda case, points: {**points, **positions.get(case, {})})
            self._edit_graph(lambda points, now: ([*points[:place], name, *points[place:]], [*edges, *now]))

        self._change(delete, restore)
