"""Keeping a result's parts, and its planned resection, in step with the result and with the user's choices."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.surgery import PlanFindings

from .scene import segments, views
from .scene.focus import focusOnShown
from .scene.nodes import Node, Observers, flipped
from .scene.plan import OWN_ROLES, TUMOUR_TAG, PlanNodes
from .scene.results import ResultNodes
from .scene.volumes import mapped
from .signals import Events
from .worker.process import Callback, Job, Later, Worker
from .worker.requests import PlanRequest
from .worker.volumes import volumeFor


class Planner(PlanNodes):
    """Methods that take a `callback` behave as those of Logic do; their value is this planner."""

    def __init__(self, result: ResultNodes, worker: Worker, later: Later, events: Events) -> None:
        super().__init__(result)
        self._worker, self._later, self._events, self._observers = worker, later, events, Observers()
        self._quiet = self._closed = self._pending = self._touched = False
        self._asked: object = self._state()
        self._watch()

    def close(self) -> None:
        self._observers.clear()
        self._closed = True

    def _state(self) -> object:
        """Return a value that changes with the handles and the plane."""
        return self.boundaries(), (plane := self.plane()) and np.round(plane, 3).tolist()

    def _watch(self) -> None:
        self._observers.clear()
        for node in filter(None, [self.result.one("handles"), self.cut]):
            for event in node.PointModifiedEvent, node.PointRemovedEvent, "ModifiedEvent":
                self._observers.add(node, event, lambda: self._later(0, self._onMoved))
        for event in segments.CHANGE_EVENTS if self.subdivision else []:
            for node in {node for node, _ in self.tumours()} - {self.result.segmentation}:
                self._observers.add(node, event, self.invalidate)
            for node in filter(None, map(self.result.one, OWN_ROLES)):
                self._observers.add(node, event, lambda: setattr(self, "_touched", self._touched or not self._quiet))

    @property
    def _isLive(self) -> bool:
        return not self._closed and self.result.node.GetScene() is not None and bool(self.subdivision)

    def _onMoved(self) -> None:
        if self._isLive and self._state() != self._asked:
            self.invalidate()

    def invalidate(self) -> None:
        """Say that the figures are out of date, and have them follow. Changes that come meanwhile go in one job."""
        if self._isLive and not self.result.scene.IsBatchProcessing():
            self.setFigures({})
            if not self._pending:
                self._pending = True
                self._later(0, lambda: self._isLive and self._pending and self.update(self._report))

    def _report(self, job: Job) -> None:
        self._pending &= not job.cancelled
        if job.error:
            self._events.failed.emit(job.error)

    def _keepEdits(self) -> None:
        """The parts are made anew, so a copy of any edits to them stays in the scene."""
        touched, self._touched = self._touched, False
        for role in OWN_ROLES if touched else ():
            if (node := self.result.one(role)) and self._content(node) != self.result.get(f"{role}Content"):
                segments.keepCopy(node, self.result.volume)

    @staticmethod
    def _content(node: Node) -> list[int]:
        return [int(np.count_nonzero(each.mask.array)) for each in segments.readSegments(node, inWorld=False)]

    def update(self, callback: Callback | None = None, withParts: bool = False) -> Any:
        """Divide the structure as it is now, and apply the plan. Its hidden parts get surfaces only `withParts`."""

        def request() -> PlanRequest:
            self._pending, self._asked = False, self._state()
            if not self._isLive:
                raise GraphSegError("The result has no parts; divide it first.")
            choices = self.choices()
            return PlanRequest(volumeFor(self._worker, self.result), choices, withParts)

        def finish(found: PlanFindings) -> "Planner":
            if self._isLive:
                self._keepEdits()
                self._quiet = True
                try:
                    self.show(found)
                finally:
                    self._quiet = False
                counts = np.bincount(found.labels.array[found.labels.array > 0])
                self.result.set("partsContent", counts[counts > 0].tolist())
                self.result.set(
                    "resectionContent",
                    [int(each.mask.array.sum()) for each in found.sides if each.label == 2 and each.mask],
                )
                self._watch()
                focusOnShown(self.result.scene)
                self._events.changed.emit()
            return self

        return self._worker.run(request, finish, callback, brief=self.parts is not None)

    def current(self) -> "Planner":
        """Wait until the figures and the nodes are up to date."""
        if self._isLive and (not self.figures or self._pending or self._touched or self._state() != self._asked):
            self.update()
        return self

    def divide(self, subdivision: str = "couinaud", callback: Callback | None = None) -> Any:
        self.whole(subdivision)
        if subdivision != self.subdivision:
            self.remove()
        self.result.set("subdivision", subdivision)
        return self.update(callback)

    def _changed(self, callback: Callback | None) -> Any:
        if not self._isLive:
            raise GraphSegError("The result has no parts; divide it first.")
        self.setFigures({})
        self._watch()
        return self.update(callback)

    def setResection(self, resect: str | Collection[int], callback: Callback | None = None) -> Any:
        """Plan an operation by its name, or the removal of the parts with these values."""
        self.result.set("resect", self.scheme.chosen(resect))
        return self._changed(callback)

    def markTumour(self, segment: Any, marked: bool = True, callback: Callback | None = None) -> Any:
        """Leave a vtkSegment on this volume out of the plan's volumes, or count it again."""
        if segment not in [each for _, each in self.possibleTumours()]:
            raise GraphSegError(f"{segment.GetName()!r} is the model's own segment, or belongs to another volume.")
        segment.SetTag(TUMOUR_TAG, "1") if marked else segment.RemoveTag(TUMOUR_TAG)
        return self._changed(callback)

    def addHandle(self, boundary: str) -> None:
        """Put a point on a boundary, and move the slices there. One shifts it when dragged; two or three tilt it."""
        if (places := self.current().figures.get("handles", {}).get(boundary)) is None:
            raise GraphSegError(f"There is no boundary {boundary!r}; divide the result first, and see `scheme`.")
        own = np.reshape(self.boundaries().get(boundary, []), (-1, 3))
        if len(own) < len(places):
            place = max(places, key=lambda at: np.linalg.norm(own - at, axis=1).min(initial=1e9))
            self.handles.AddControlPoint(flipped(place).tolist(), boundary)
        views.jumpSlices(self.result.scene, self.result.inWorld(np.array(self.boundaries()[boundary][-1])))
        self._watch()
        self._onMoved()

    def cutWith(
        self, ras: Sequence[float] | None, normal: Sequence[float] = (1, 0, 0), callback: Callback | None = None
    ) -> Any:
        """Also remove all on the side of a plane that its normal points to; without a point, cut no longer."""
        ends = flipped(np.cumsum([(0, 0, 0) if ras is None else ras, normal], axis=0))
        start, end = mapped(None, self.result.one("parent"), ends)
        self.setCut(None if ras is None else start, end - start)
        return self._changed(callback)

    def swapSides(self, callback: Callback | None = None) -> Any:
        if (plane := self.plane()) is None:
            raise GraphSegError("There is no plane to cut with.")
        self.setCut(plane[0], -plane[1])
        return self._changed(callback)
