"""Keeping one result up to date: refits through its pins, and measurements after edits by hand."""

from collections.abc import Callable
from typing import Any

import numpy as np

from GraphSegLib import GraphSegError

from .scene import markups, segments
from .scene.nodes import Node, Observers
from .scene.results import ResultNodes
from .scene.volumes import describeVolume, volumeKey
from .worker.messages import Findings
from .worker.process import Callback, Job, Later, Worker

EDITED = "The segments were edited by hand, and a refit would discard that."
# A stroke of the brush changes a segment many times; measure once it pauses.
PAUSE_MS = 300


def volumeFor(worker: Worker, volume: Node | None) -> dict[str, Any] | None:
    """Return the volume for a job's arguments, or None if the worker holds it already."""
    if volume is None or volume.GetScene() is None:
        raise GraphSegError("The volume is no longer in the scene.")
    if worker.scanKey == volumeKey(volume):
        return None
    described, worker.scanKey = describeVolume(volume), volumeKey(volume)
    return described


class Correction:
    """Watches a result. `pinsMoved` is called when the user adds, drags or deletes a pin."""

    def __init__(self, nodes: ResultNodes, worker: Worker, later: Later) -> None:
        self.nodes, self._worker, self._later = nodes, worker, later
        self.pinsMoved: Callable[[], None] = lambda: None
        self._observers = Observers()
        self._quiet, self._touched, self._stale = False, False, False
        self._strokes = 0
        self.watch()
        # The scene may have been saved before its last edit was noticed.
        if nodes.segmentation is not None:
            self._onChange()

    def watch(self) -> None:
        self._observers.clear()
        if (segmentation := self.nodes.segmentation) is not None:
            for event in segments.CHANGE_EVENTS:
                self._observers.add(segmentation, event, self._onChange)
        pins = self.nodes.pins
        for event in pins.PointPositionDefinedEvent, pins.PointEndInteractionEvent, pins.PointRemovedEvent:
            self._observers.add(pins, event, lambda: self._quiet or self._later(0, self._onPins))

    def close(self) -> None:
        self._observers.clear()
        self._quiet = True

    def _pins(self) -> list[list[Any]]:
        return [[label, np.round(at, 3).tolist()] for label, at in markups.readPoints(self.nodes.pins)]

    def _onPins(self) -> None:
        if not self._quiet and self._pins() != self.nodes.get("pinHistory")[-1]:
            self.pinsMoved()

    def _onChange(self) -> None:
        if not self._quiet:
            self._touched = True
            stroke = self._strokes = self._strokes + 1
            self._later(PAUSE_MS, lambda: self._follow() if stroke == self._strokes and not self._quiet else None)

    def _follow(self) -> None:
        if self.isEdited() and self._stale:
            self.measure(_ignore)

    def _noticeEdit(self) -> bool:
        """Tell whether the segments' voxels have changed since this was last asked."""
        touched, self._touched = self._touched, False
        if not touched or self.nodes.segmentation is None:
            return False
        content = [
            [label, segments.checksum(mask)] for _, label, _, mask in segments.readSegments(self.nodes.segmentation)
        ]
        if content == self.nodes.get("content"):
            return False
        self.nodes.set("content", content)
        self.nodes.set("edited", True)
        self._stale = True
        return True

    def isEdited(self) -> bool:
        self._noticeEdit()
        return bool(self.nodes.edited)

    def show(self, findings: Findings) -> ResultNodes:
        if self.nodes.node.GetScene() is None or self.nodes.volume is None:
            raise GraphSegError("The result is no longer in the scene.")
        self._quiet = True
        try:
            self.nodes.show(findings)
            if not self.nodes.edited:
                self.nodes.set(
                    "content", [[each.label, segments.checksum(each.mask)] for each in findings.outlines if each.mask]
                )
        finally:
            self._quiet = False
        self.watch()
        return self.nodes

    def refit(self, discardEdits: bool = False, callback: Callback | None = None) -> Any:
        nodes, used = self.nodes, list[list[Any]]()
        if nodes.get("template"):
            raise GraphSegError("Pins correct graph models; correct a template's result in Segment Editor.")
        if self.isEdited() and not discardEdits:
            raise GraphSegError(EDITED)

        edits = nodes.get("content") if nodes.edited else None

        def arguments() -> dict[str, Any]:
            used.extend(self._pins())
            settings = {key: nodes.get(key) for key in ("model", "solver", "levels")}
            return {"volume": volumeFor(self._worker, nodes.volume), "pins": [tuple(pin) for pin in used], **settings}

        def finish(findings: Findings) -> ResultNodes:
            if self.isEdited() and nodes.get("content") != edits:
                raise GraphSegError(EDITED)
            self._stale = False
            nodes.set("edited", False)
            if used != (history := nodes.get("pinHistory"))[-1]:
                nodes.set("pinHistory", [*history[-50:], used])
            return self.show(findings)

        return self._worker.run("segment", arguments, finish, callback)

    def restorePins(self) -> None:
        """Put the pins back as they were at the last fit."""
        markups.setPoints(self.nodes.pins, self.nodes.get("pinHistory")[-1])

    def undo(self, discardEdits: bool = False, callback: Callback | None = None) -> Any:
        if self.isEdited() and not discardEdits:
            raise GraphSegError(EDITED)
        if len(history := self.nodes.get("pinHistory")) < 2:
            raise GraphSegError("There is no change of pins to undo.")
        self.nodes.set("pinHistory", history[:-1])
        self.restorePins()
        return self.refit(discardEdits, callback)

    def measure(self, callback: Callback | None = None) -> Any:
        """Make surfaces, curves and table follow the segments as they are now."""
        self._stale = False

        def arguments() -> dict[str, Any]:
            masks = [(name, label, mask) for name, label, _, mask in segments.readSegments(self.nodes.segmentation)]
            return {
                "volume": volumeFor(self._worker, self.nodes.volume),
                "masks": masks,
                "levels": self.nodes.get("levels"),
            }

        return self._worker.run("measure", arguments, self.show, callback)

    def update(self, callback: Callback | None = None) -> Any:
        """Draw the result again with its present settings, keeping any edits."""
        return (
            self.measure(callback) if self.isEdited() or self.nodes.get("template") else self.refit(callback=callback)
        )


def _ignore(job: Job) -> None:
    """Nobody waits for a measurement; the worker's listeners hear of it."""
