"""Annotating a dataset in the scene. The folder is the record: each change is written to it moments later."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.annotating import ACCEPTED, DRAFT, Workspace, by_doubt
from GraphSegLib.frontend.files import PathLike, Segment, write_table
from GraphSegLib.frontend.geometry import Array, Scan, between_anchors, graph

from .scene import markups, segments, views
from .scene.case import ROLES, CaseNodes
from .scene.focus import focusOnShown
from .scene.nodes import Node, Observers, Record
from .scene.volumes import describeVolume
from .signals import Events, Signal
from .worker.process import Later

KIND = "annotation"
SAVE_MS = {"points": 100, "labels": 1000}

GRAPHS: dict[str, Callable[[Array], Array]] = {
    "chain": lambda points: graph.chain(len(points)),
    "closed contour": lambda points: graph.chain(len(points), closed=True),
    "triangulate": graph.triangulation,
    "spanning tree": lambda points: graph.spanning_tree(cdist(points, points)),
}


class Annotator:
    """`workspace` is the dataset, and `case` the nodes of the open case. Positions given to methods are RAS."""

    def __init__(self, scene: Any, folder: PathLike, later: Later, events: Events) -> None:
        self.workspace, self._later, self._events = Workspace(folder), later, events
        resumed = self.savedFolder(scene) == self.workspace.source
        self._record = Record(next(iter(Record.findNodes(scene, KIND)), None) or Record.createNode(scene, KIND))
        self.case: CaseNodes | None = None
        self.joiner = markups.Joiner(lambda *ends: events.attempt(partial(self.toggleEdge, *ends)), events.changed.emit)
        self._observers, self._unsaved, self._quiet = Observers(), set[str](), False
        self.sources: dict[str, str] = {}
        """Where the cases that were added since the dataset was opened came from. The dataset does not keep that."""
        self.selected: str | None = None
        """The landmark that the next click places; with None, that adds a new one."""
        self.opened = Signal[[]]()
        cases = list(by_doubt(self.workspace))
        self._record.set("folder", str(self.workspace.source))
        if cases:
            self.openCase(self._record.get("case") if resumed and self._record.get("case") in cases else cases[0])

    record = property(lambda self: self._record)

    @staticmethod
    def savedFolder(scene: Any) -> Path | None:
        return next((Path(Record(node).get("folder")).absolute() for node in Record.findNodes(scene, KIND)), None)

    @staticmethod
    def isCaseVolume(volume: Node) -> bool:
        return any(Record(node).one("volume") is volume for node in Record.findNodes(volume.GetScene(), KIND))

    def close(self, removeNodes: bool = True) -> None:
        self.save()
        self._observers.clear()
        self.case = None
        if removeNodes:
            self._record.drop(*ROLES)
            self._record.scene.RemoveNode(self._record.node)

    @property
    def _open(self) -> CaseNodes:
        if self.case is None:
            raise GraphSegError("The dataset has no case yet; add a volume first.")
        return self.case

    def addVolume(self, volume: Node, name: str | None = None, again: bool = True) -> str:
        """Add a volume's voxels, without any patient tag, as a new case, and open it.

        Unless `again`, a scan that the dataset has already is refused.
        """
        described = describeVolume(volume)
        scan = described.scan()
        if described.upright is not None and not np.array_equal(described.upright, np.eye(2)):
            scan = Scan.of("", scan.image)
        self.openCase(name := self.workspace.add_case(scan.in_space(scan.image), name, again))
        self.sources[name] = (volume.GetStorageNode() and volume.GetStorageNode().GetFileName()) or volume.GetName()
        return name

    def renameCase(self, new: str) -> None:
        self.save()
        self.workspace.rename_case(old := self._open.name, new)
        self.workspace.forget_changes()
        self.sources = {new if case == old else case: source for case, source in self.sources.items()}
        self.openCase(new)

    def removeCase(self) -> None:
        """Take the open case out of the dataset; its files stay in the dataset's folder .replaced."""
        self.save()
        self.workspace.remove_case(self._open.name)
        self.workspace.forget_changes()
        self.sources.pop(self._open.name, None)
        self._observers.clear()
        self.case = None
        self.openCase(cases[0]) if (cases := list(by_doubt(self.workspace))) else self._record.drop(*ROLES)

    def exportKey(self, path: PathLike) -> None:
        """Write the table from case to source. It may name patients, so it does not belong in the dataset."""
        if Path(path).resolve().is_relative_to(self.workspace.root.resolve()):
            raise GraphSegError("The key may name patients; save it outside the dataset's folder.")
        if not self.sources:
            raise GraphSegError("The dataset keeps no sources. Add the same folder of scans again to match them up.")
        write_table(
            Path(path), [{"case": case, "source": self.sources.get(case, "")} for case in self.workspace.cases()]
        )

    def openCase(self, name: str) -> None:
        self.save()
        if name not in self.workspace.cases():
            raise GraphSegError(f"The dataset has no case {name!r}.")
        scan = self.workspace.scan(name)
        found, drawing = self.workspace.segments(name, scan), self.workspace.drawing(name)
        self._observers.clear()
        markups.stopPlacing()
        self.case = CaseNodes(self._record, name, scan, found)
        self._record.set("case", name)
        markups.setCurves(self._record, drawing.curves, editable=True)
        self._reload()
        self._watch()
        self.select(self.nextPoint(), jump=False)
        self.opened.emit()
        focusOnShown(self._record.scene)

    def reloadCase(self) -> None:
        """Show the open case's annotation as the folder has it, leaving the views as they are."""
        with self._unwatched():
            self._open.setSegments(self.workspace.segments(self._open.name, self._open.scan))
        self._reload()
        self._watch()
        self.select(self.nextPoint(), jump=False)

    def show(self) -> None:
        """Bring the open case into the views."""
        views.showVolume(self._open.volume)

    def step(self, offset: int) -> None:
        """Open the next case, or with -1 the previous one. Among proposals, the more doubtful comes first."""
        cases, name = list(doubts := by_doubt(self.workspace)), self._open.name
        # A case that has just been accepted has left its place among the proposals.
        done = offset > 0 and doubts[name] is None and doubts[cases[0]] is not None
        self.openCase(cases[0 if done else (cases.index(name) + offset) % len(cases)])

    def _watch(self) -> None:
        case, observers = self._open, self._observers
        observers.clear()
        for node in case.points, *case.curves:
            for event in (
                node.PointModifiedEvent,
                node.PointRemovedEvent,
                node.PointPositionDefinedEvent,
                "ModifiedEvent",
            ):
                observers.add(node, event, partial(self._touched, "points"))
        observers.add(case.points, case.points.PointPositionDefinedEvent, self._onPlaced)
        self.joiner.watch(case.points, observers)
        for event in segments.CHANGE_EVENTS:
            observers.add(case.segmentation, event, partial(self._touched, "labels"))
        self._savedLabels = self._labelContent(segments.readSegments(case.segmentation))

    def select(self, name: str | None, jump: bool = True) -> None:
        """Choose the landmark that the next click places; if it is placed already, move the slices to it."""
        self.selected, case = name, self._open
        if name in case.names():
            case.points.SetControlPointPlacementStartIndex(case.names().index(name))
            if jump and (at := case.placed().get(name or "")) is not None:
                views.jumpSlices(self._record.scene, at)

    def _onPlaced(self) -> None:
        if not self._quiet and markups.isPlacing(self._open.points):
            self._later(0, partial(self._events.attempt, partial(self._redirect, self._open)))

    def _redirect(self, case: CaseNodes) -> None:
        """Slicer gives a click to a point that is not placed yet; hand it on to the selected one."""
        if case is not self.case:
            return
        node, names, saved = case.points, case.names(), self.workspace.drawing(case.name).points
        clicked = [k for k, key in enumerate(names) if key not in saved and markups.position(node, k) is not None]
        if clicked and self.selected in names and names[index := clicked[-1]] != self.selected:
            node.GetNthControlPointPosition(index, point := [0.0] * 3)
            node.SetNthControlPointPosition(names.index(self.selected), *point)
            node.UnsetNthControlPointPosition(index) if names[index] else node.RemoveNthControlPoint(index)
        self.save()
        self.select(self.nextPoint(self.selected), jump=False)
        self._events.changed.emit()

    def _touched(self, what: str) -> None:
        if self._quiet or self.case is None:
            return
        if what == "points":
            self.case.showEdges(self.workspace.edges)
        if what not in self._unsaved:
            self._unsaved.add(what)
            self._later(SAVE_MS[what], partial(self._events.attempt, self.save))

    @staticmethod
    def _labelContent(found: Sequence[Segment]) -> list[Any]:
        return [(each.name, each.value, segments.checksum(each.mask)) for each in found]

    def save(self) -> None:
        """Write what has changed. Changes are saved by themselves; this only does it at once."""
        if (case := self.case) is None or not self._unsaved:
            return
        # Deleting a node from the scene must not delete its annotation.
        if "points" in self._unsaved and case.points.GetScene() is not None:
            self._savePoints(case)
        if "labels" in self._unsaved and case.segmentation.GetScene() is not None:
            found = segments.readSegments(case.segmentation)
            if (content := self._labelContent(found)) != self._savedLabels:
                working = [replace(each, mask=case.scan.from_space(each.mask)) for each in found]
                self.workspace.save_labels(case.name, working, case.scan)
                self._savedLabels = content
        self._unsaved.clear()
        self._events.changed.emit()

    def _savePoints(self, case: CaseNodes) -> None:
        node, workspace = case.points, self.workspace
        with self._unwatched():
            for index, key in enumerate(case.names()):
                label = node.GetNthControlPointLabel(index).strip()
                if not key and markups.position(node, index) is not None:
                    automatic = not label or label in workspace.points or label.startswith(node.GetName())
                    label = (
                        next(name for k in count(1) if (name := f"L{k}") not in workspace.points)
                        if automatic
                        else label
                    )
                    workspace.add_points(label)
                elif key in workspace.points and label != key and label and label not in workspace.points:
                    workspace.rename_point(key, label)
                elif key:
                    label = key
                else:
                    continue
                node.SetNthControlPointLabel(index, label)
                node.SetNthControlPointDescription(index, label)
        drawing, saved = case.drawing(), workspace.drawing(case.name)
        if not drawing.matches(saved):
            workspace.save_drawing(case.name, drawing)
        if case.missing() != workspace.missing(case.name):
            workspace.record(case.name, missing=case.missing())
        # A point deleted in a view is only taken off this case, and waits to be placed again.
        if not set(workspace.points) <= set(case.names()):
            self._reload()

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        before, self._quiet = self._quiet, True
        try:
            yield
        finally:
            self._quiet = before

    def _reload(self) -> None:
        if (case := self.case) is not None:
            with self._unwatched():
                case.showPoints(
                    self.workspace.points, self.workspace.drawing(case.name).points, self.workspace.missing(case.name)
                )
                case.showEdges(self.workspace.edges)
        self._events.changed.emit()

    def _changeList(self, change: Callable[[], None]) -> None:
        self.save()
        change()
        self._reload()
        if self.case is not None and self.selected not in self.workspace.points:
            self.select(self.nextPoint(), jump=False)

    def lacking(self) -> list[str]:
        """Return the landmarks that are neither placed nor marked as missing."""
        done = {*self._open.placed(), *self._open.missing()}
        return [name for name in self.workspace.points if name not in done]

    def nextPoint(self, after: str | None = None) -> str | None:
        """Return the first landmark that is lacking, or the first of those that follow another."""
        names, lacking = self.workspace.points, self.lacking()
        later = names[names.index(after) :] if after in names else names
        return next((name for name in (*later, *names) if name in lacking), None)

    def _index(self, name: str) -> int:
        self.save()
        if name not in self._open.names():
            raise GraphSegError(f"The dataset has no landmark {name!r}.")
        return self._open.names().index(name)

    def place(self, name: str, ras: Sequence[float]) -> None:
        """Place or move a landmark, adding it to the list if it is new."""
        if name not in self.workspace.points:
            self.addLandmark(name)
        self._open.points.SetNthControlPointPositionWorld(self._index(name), *map(float, ras))
        self.save()

    def unplace(self, name: str, missing: bool = False) -> None:
        """Take a landmark off this case: to be placed again, or for good as not visible in it."""
        node, index = self._open.points, self._index(name)
        (node.SetNthControlPointPositionMissing if missing else node.UnsetNthControlPointPosition)(index)
        self._unsaved.add("points")
        self.save()
        self.select(self.nextPoint(name), jump=False)

    def addLandmark(self, name: str) -> None:
        self._changeList(partial(self.workspace.add_points, name))
        if self.case is not None:
            self.select(name)

    def rename(self, old: str, new: str) -> None:
        self._changeList(partial(self.workspace.rename_point, old, new))

    def delete(self, name: str) -> None:
        """Delete a landmark from every case."""
        self._changeList(partial(self.workspace.delete_point, name))

    def toggleEdge(self, first: str, second: str) -> None:
        self._changeList(partial(self.workspace.toggle_edge, first, second))

    def undo(self) -> None:
        self._changeList(self.workspace.undo)
        if self.case is not None:
            self.reloadCase()

    def redo(self) -> None:
        self._changeList(self.workspace.redo)

    def connect(self, kind: str) -> None:
        """Replace the edges by one of `GRAPHS`, over this case's placed landmarks in their order."""
        self.save()
        if len(placed := self._open.placed()) < 2:
            raise GraphSegError("Place at least two landmarks first.")
        names = list(placed)
        edges = [(names[a], names[b]) for a, b in GRAPHS[kind](np.array(list(placed.values())))]
        self._changeList(partial(self.workspace.set_edges, edges))

    def addCurve(self, ras: Sequence[Sequence[float]] = ()) -> Node:
        """Add a closed curve to the case, empty to be drawn or through these points."""
        self.save()
        taken = [node.GetName() for node in self._open.curves]
        node = self._open.addCurve(next(name for k in count(1) if (name := f"outline {k}") not in taken))
        self._watch()
        for point in ras:
            node.AddControlPoint(*map(float, point))
        return node

    def spreadLandmarks(self) -> None:
        """Put equidistant landmarks on each closed curve between those that lie on it, and join them (thesis 3.3.2)."""
        self.save()
        case, workspace = self._open, self.workspace
        drawing, edges = case.drawing(), list(workspace.edges)
        if not (closed := [curve for curve in drawing.curves.values() if curve.closed]):
            raise GraphSegError("Draw a closed curve first.")
        placed = dict(drawing.points)
        for curve in closed:
            found = between_anchors(curve, drawing.points, workspace.points)
            names, placed = list(found), placed | found
            if new := [name for name in names if name not in workspace.points]:
                workspace.add_points(*new)
                edges += [(names[a], names[b]) for a, b in graph.chain(len(names), closed=True)]
        if edges != workspace.edges:
            workspace.set_edges(edges)
        case.showPoints(workspace.points, placed, case.missing())
        self.save()

    def takeSegment(self, segmentation: Node, name: str, anyImage: bool = False) -> None:
        """Copy a named segment into this case's labels. It must be drawn on this case's image, unless `anyImage`."""
        case = self._open
        found = segments.namedSegment(segmentation, name, case.scan, anyImage)
        if found is None or not segments.onGrid(found.mask, case.grid).array.any():
            raise GraphSegError(f"The segment {name!r} is empty, or lies outside this case's image.")
        labels = {each.name: each.value for each in segments.readSegments(case.segmentation)}
        taken = [segments.labelOf(each) or 0 for each in segments.segmentsOf(case.segmentation)]
        case.setSegment(replace(found, value=labels.get(name, max(taken, default=0) + 1)))
        self._unsaved.add("labels")
        self.save()

    def accept(self, accepted: bool = True) -> None:
        """Mark the open case as fit to train on, or as a draft again."""
        self.save()
        name = self._open.name
        if accepted and name not in self.workspace.files("labels") | self.workspace.files("landmarks"):
            raise GraphSegError("This case has no annotation to accept yet.")
        self.workspace.record(name, ACCEPTED if accepted else DRAFT)
        self._events.changed.emit()
