"""A model's proposals for the dataset that is being annotated, and their correction by pins and clicks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.annotating import Wanted, is_untouched, proposal_of, withdraw, write_proposal
from GraphSegLib.frontend.findings import Findings

from .annotation import Annotator
from .scene import pins, segments
from .scene.case import CaseNodes
from .scene.nodes import Node, Observers
from .signals import Events
from .worker.process import Callback, Later, Worker
from .worker.requests import PreannotateRequest, ProposalRequest, SegmentRequest

EDITED_CASE = "This case's segments are not the model's latest proposal, and a refit would replace them."


class Proposer:
    """`worker` fits the open case, and `background` all the others."""

    def __init__(self, annotator: Annotator, worker: Worker, background: Worker, later: Later, events: Events) -> None:
        self._annotator, self._worker, self._background, self._later, self._events = (
            annotator,
            worker,
            background,
            later,
            events,
        )
        self._observers, self._closed = Observers(), False
        self._wanted: tuple[object, Wanted] | None = None
        self._used: pins.Saved = []
        self._fitted: object = None
        annotator.opened.connect(self._onCase)
        if annotator.case is not None:
            self._onCase()

    def close(self) -> None:
        self._observers.clear()
        self._closed = True

    @property
    def _case(self) -> CaseNodes:
        if self._closed or self._annotator.case is None:
            raise GraphSegError("Open a dataset and a case first.")
        return self._annotator.case

    def points(self, kind: str) -> Node:
        """Return the open case's markups node for "border", "inside" or "outside"."""
        return pins.pinNode(self._annotator.record, kind)

    def _onCase(self) -> None:
        self._observers.clear()
        self._used, self._fitted, self._wanted = [], None, None
        pins.watchPins(self._annotator.record, self._observers, lambda: self._later(0, self._onPins))

    def _onPins(self) -> None:
        if (
            not self._closed
            and self._annotator.case
            and pins.readPins(self._annotator.record, self._used) != self._used
        ):
            self._events.casePinsMoved.emit()

    def restorePins(self) -> None:
        pins.showPins(self._annotator.record, self._used)

    def _content(self) -> object:
        return [(each.name, segments.checksum(each.mask)) for each in segments.readSegments(self._case.segmentation)]

    def wouldReplaceWork(self) -> bool:
        """Tell whether the open case has segments that are not, or no longer, as a model made them."""
        self._annotator.save()
        content = self._content()
        return (
            bool(content) and content != self._fitted and not is_untouched(self._annotator.workspace, self._case.name)
        )

    def _restorer(self) -> Callable[[], None]:
        """Return what puts the open case back as it is now."""
        workspace, case, name, used, fitted = (
            self._annotator.workspace,
            self._case,
            self._case.name,
            self._used,
            self._fitted,
        )
        found, drawing, state = workspace.segments(name, case.scan), workspace.drawing(name), workspace.cases()[name]
        proposal, scan = proposal_of(workspace, name), case.scan.without_voxels()

        def restore() -> None:
            workspace.save_labels(name, found, scan)
            workspace.save_drawing(name, drawing)
            workspace.record(name, state, proposal=proposal)
            if self._annotator.case is case:
                self._used, self._fitted = used, fitted
                self.restorePins()

        return restore

    def propose(self, model: str | None, refit: bool = False, callback: Callback | None = None) -> Any:
        """Fill in what the open case lacks; or `refit` the model's structures to the case's pins, in their place."""
        annotator, case, used = self._annotator, self._case, list[list[Any]]()
        annotator.save()
        before = self._content()

        def request() -> ProposalRequest:
            used.extend(pins.readPins(annotator.record, self._used) if annotator.case is case else [])
            known, self._worker.scanKey = self._worker.scanKey is case, case
            wanted = self._wanted[1] if refit and self._wanted and self._wanted[0] == model else None
            return ProposalRequest(
                annotator.workspace.source,
                SegmentRequest(None if known else case.scan, model, pins=pins.asPins(used)),
                wanted,
            )

        def finish(answer: tuple[Findings, Wanted]) -> str:
            if self._closed or annotator.case is not case:
                raise GraphSegError("The case was closed before its pre-annotation was ready.")
            annotator.save()
            if refit and self._content() not in (before, self._fitted):
                raise GraphSegError(EDITED_CASE)
            (findings, wanted), restore = answer, self._restorer()
            found = [replace(each.segment, mask=case.scan.from_space(each.segment.mask)) for each in findings.outlines]
            title, clean = findings.about["title"] if findings.about else "", not self.wouldReplaceWork()
            write_proposal(
                annotator.workspace,
                case.name,
                case.scan,
                *wanted.renamed(found, findings.points),
                title,
                findings.doubt,
                refit,
            )
            annotator.workspace.remember(restore)
            annotator.reloadCase()
            self._used, self._wanted, self._fitted = used, (model, wanted), self._content() if clean or refit else None
            return title

        return self._worker.run(request, finish, callback)

    def proposeAll(self, model: str | None, callback: Callback | None = None) -> Any:
        """Propose for every case that nobody has worked on; the value lists those cases."""
        annotator, workspace = self._annotator, self._annotator.workspace
        annotator.save()

        def finish(cases: list[str]) -> list[str]:
            if not self._closed:
                workspace.remember(partial(withdraw, workspace, cases))
                annotator.save()
                if annotator.case and annotator.case.name in cases and is_untouched(workspace, annotator.case.name):
                    annotator.reloadCase()
                self._events.changed.emit()
            return cases

        return self._background.run(lambda: PreannotateRequest(workspace.source, model), finish, callback)
