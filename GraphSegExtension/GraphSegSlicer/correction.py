"""Keeping one result up to date: refits through its pins, and measurements after edits by hand."""

from typing import Any

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.files import Segment
from GraphSegLib.frontend.findings import Findings

from .planning import Planner
from .scene import segments
from .scene.focus import focusOnShown
from .scene.nodes import Node, Observers, removeNode
from .scene.pins import Saved, asPins, readPins, showPins, watchPins
from .scene.results import ResultNodes
from .signals import Events
from .worker.process import Callback, Job, Later, Worker
from .worker.requests import MeasureRequest, SegmentRequest
from .worker.volumes import volumeFor

EDITED = "The segments were edited by hand, and a refit would replace those edits."
# A stroke of the brush changes a segment many times; measure once it pauses.
PAUSE_MS = 300


class Correction:
    """Watches a result. Its history has the pins of each fit, and a copy of any edits that a fit replaced."""

    def __init__(self, nodes: ResultNodes, worker: Worker, later: Later, events: Events) -> None:
        self.nodes, self._worker, self._later, self._events = nodes, worker, later, events
        self._observers = Observers()
        self._quiet = self._closed = self._touched = self._stale = False
        self._strokes = 0
        self._mismatch: str | None = None
        nodes.follow()
        self.planner = Planner(nodes, worker, later, events)
        self.watch()
        # The scene may have been saved before its last edit was noticed.
        if nodes.segmentation is not None:
            self._onChange()

    def watch(self) -> None:
        self._observers.clear()
        if (segmentation := self.nodes.segmentation) is not None:
            for event in segments.CHANGE_EVENTS:
                self._observers.add(segmentation, event, self._onChange)
        for event in self.nodes.volume.TransformModifiedEvent, "ModifiedEvent":
            self._observers.add(self.nodes.volume, event, self._onVolume)
        watchPins(self.nodes, self._observers, lambda: self._quiet or self._later(0, self._onPins))

    def close(self) -> None:
        self._observers.clear()
        self.planner.close()
        self._closed = True

    @property
    def _isLive(self) -> bool:
        """Timers and replies may arrive after the result has left the scene."""
        return not self._closed and self.nodes.node.GetScene() is not None and self.nodes.volume is not None

    def _onVolume(self) -> None:
        if self._isLive and not self.nodes.scene.IsBatchProcessing():
            self.nodes.follow()
            self._later(0, self._showMismatch)

    def _showMismatch(self) -> None:
        if self._isLive and (mismatch := self.nodes.mismatch) != self._mismatch:
            self._mismatch = mismatch
            self.nodes.showTables()
            self._events.changed.emit()

    def _pins(self) -> Saved:
        return readPins(self.nodes, self.nodes.get("pinHistory")[-1])

    def _onPins(self) -> None:
        if self._isLive and self._pins() != self.nodes.get("pinHistory")[-1]:
            self._events.pinsMoved.emit(self.nodes)

    def _onChange(self) -> None:
        if not self._quiet:
            self._touched = True
            stroke = self._strokes = self._strokes + 1
            self._later(PAUSE_MS, lambda: self._follow() if stroke == self._strokes and self._isLive else None)

    def _follow(self) -> None:
        if self.isEdited() and self._stale:
            self.measure(self._report)

    def _segments(self) -> list[Segment]:
        return segments.readSegments(self.nodes.segmentation, inWorld=False)

    def _content(self) -> list[list[int]]:
        return [[each.value, segments.checksum(each.mask)] for each in self._segments()]

    def _noticeEdit(self) -> bool:
        """Tell whether the segments' voxels have changed since this was last asked."""
        touched, self._touched = self._touched, False
        if not touched or self.nodes.segmentation is None:
            return False
        if sorted(content := self._content()) == sorted(self.nodes.get("content", [])):
            return False
        self.nodes.set("content", content)
        self.nodes.set("edited", True)
        self._stale = True
        self.planner.invalidate()
        return True

    def isEdited(self) -> bool:
        self._noticeEdit()
        return bool(self.nodes.edited)

    def show(self, findings: Findings) -> ResultNodes:
        if not self._isLive:
            raise GraphSegError("The result is no longer in the scene.")
        self._quiet = True
        try:
            self.nodes.show(findings)
            if not self.nodes.edited:
                content = [[each.label, segments.checksum(each.mask)] for each in findings.outlines if each.mask]
                # Segments that the user has added, such as a tumour, outlast a refit.
                added = content and len(segments.segmentsOf(self.nodes.segmentation)) > len(content)
                self.nodes.set("content", self._content() if added else content)
                self.planner.invalidate()
        finally:
            self._quiet = False
        self.watch()
        focusOnShown(self.nodes.scene)
        return self.nodes

    def _report(self, job: Job) -> None:
        if job.error:
            self._events.failed.emit(job.error)

    def keepEdits(self) -> Node | None:
        """If the segments were edited, leave a copy of them in the scene, not shown, and return it."""
        if not self.isEdited() or (edited := self.nodes.segmentation) is None:
            return None
        return segments.keepCopy(edited, self.nodes.volume)

    def refit(self, discardEdits: bool = False, callback: Callback | None = None, isUndo: bool = False) -> Any:
        nodes, used = self.nodes, list[list[Any]]()
        if nodes.get("template"):
            raise GraphSegError("Pins correct graph models; correct a template's result in Segment Editor.")
        if self.isEdited() and not discardEdits:
            raise GraphSegError(EDITED)
        edits = nodes.get("content") if nodes.edited else None

        def request() -> SegmentRequest:
            used.extend(self._pins())
            pins, volume = asPins(used), volumeFor(self._worker, nodes)
            return SegmentRequest(volume, nodes.get("model"), nodes.get("solver"), nodes.get("levels"), pins)

        def finish(findings: Findings) -> ResultNodes:
            if self._isLive:
                if self.isEdited() and nodes.get("content") != edits:
                    raise GraphSegError(EDITED)
                history, kept = nodes.get("pinHistory"), self.keepEdits()
                if used != history[-1] or (kept is not None and not isUndo):
                    nodes.set("pinHistory", [*history, used])
                    nodes.node.SetNodeReferenceID(f"edits{len(history)}", kept and kept.GetID())
                self._stale = False
                nodes.set("edited", False)
            return self.show(findings)

        return self._worker.run(request, finish, callback)

    def restorePins(self) -> None:
        """Put the pins back as they were at the last fit."""
        showPins(self.nodes, self.nodes.get("pinHistory")[-1])

    def undo(self, discardEdits: bool = False, callback: Callback | None = None) -> Any:
        """Take back the last fit, and bring back the edits that it replaced."""
        if self.isEdited() and not discardEdits:
            raise GraphSegError(EDITED)
        if len(history := self.nodes.get("pinHistory")) < 2:
            raise GraphSegError("There is no change of pins to undo.")
        kept = self.nodes.one(f"edits{len(history) - 1}")
        self.nodes.set("pinHistory", history[:-1])
        self.restorePins()
        if kept is None or self.nodes.segmentation is None:
            return self.refit(discardEdits, callback, isUndo=True)
        self.keepEdits()
        self.nodes.segmentation.GetSegmentation().DeepCopy(kept.GetSegmentation())
        removeNode(kept)
        self._touched = True
        self.isEdited()
        return self.measure(callback)

    def measure(self, callback: Callback | None = None) -> Any:
        """Make surfaces, curves and table follow the segments as they are now."""
        self._stale = False
        return self._worker.run(
            lambda: MeasureRequest(volumeFor(self._worker, self.nodes), self._segments(), self.nodes.get("levels")),
            self.show,
            callback,
        )

    def update(self, callback: Callback | None = None) -> Any:
        """Draw the result again with its present settings, keeping any edits."""
        return (
            self.measure(callback) if self.isEdited() or self.nodes.get("template") else self.refit(callback=callback)
        )
