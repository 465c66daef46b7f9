"""What the tabs share: buttons that say why they are disabled, and a line for progress and errors."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.files import ExistsError, cell_text, columns_of

from ..annotation import Annotator
from ..logic import Logic
from ..scene import views
from ..scene.nodes import Node
from ..worker.process import Callback, Job, Worker

type Widget = Any
PLACING = {
    "border": ("Place pins", "Click where the border really is."),
    "inside": ("This is inside", "Click on tissue that is missing; its whole piece is added."),
    "outside": ("This is outside", "Click on tissue that does not belong; its whole piece is removed."),
}
type Reason = Callable[[], str | None]
"""Says why something cannot be done now, or nothing if it can."""


def label(text: str = "") -> Widget:
    widget = qt.QLabel()
    widget.setTextFormat(qt.Qt.PlainText)
    widget.wordWrap = True
    widget.text = text
    return widget


def show(widget: Widget, text: str) -> None:
    """Set a label's text, and hide it if there is none."""
    widget.text, widget.visible = text, bool(text)


def warningLabel() -> Widget:
    """Return a label in orange, which is for real warnings alone."""
    (widget := label()).styleSheet = "color: #b35900; font-weight: bold"
    return widget


def row(*widgets: Widget) -> Widget:
    layout = qt.QHBoxLayout()
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def nodeSelector(*classNames: str, optional: bool = False) -> Widget:
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = list(classNames)
    selector.addEnabled = selector.removeEnabled = False
    selector.noneEnabled = optional
    selector.showChildNodeTypes = False
    selector.setMRMLScene(slicer.mrmlScene)
    return selector


def table(height: int) -> Widget:
    widget = qt.QTableWidget()
    widget.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
    widget.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
    widget.setSelectionMode(qt.QAbstractItemView.SingleSelection)
    widget.verticalHeader().hide()
    widget.verticalHeader().defaultSectionSize = 22
    widget.setFixedHeight(height)
    return widget


def fill(widget: Widget, rows: Sequence[Mapping[str, Any]]) -> None:
    columns = columns_of(rows)
    widget.rowCount, widget.columnCount = len(rows), len(columns)
    widget.setHorizontalHeaderLabels(columns)
    for number, each in enumerate(rows):
        for place, column in enumerate(columns):
            widget.setItem(number, place, qt.QTableWidgetItem(cell_text(each.get(column))))
    widget.resizeColumnsToContents()
    widget.horizontalHeader().stretchLastSection = False
    widget.horizontalHeader().stretchLastSection = True


def setItems(combo: Widget, items: Sequence[str]) -> None:
    """Change a combo box's items, keeping its choice if that is still among them."""
    if [combo.itemText(number) for number in range(combo.count)] != list(items):
        chosen = combo.currentText
        combo.clear()
        combo.addItems(list(items))
        combo.currentIndex = list(items).index(chosen) if chosen in items else min(0, len(items) - 1)


def confirm(question: str) -> bool:
    return bool(slicer.util.confirmYesNoDisplay(question))


class Panel:
    """One tab. Subclasses build their sections, then call `finishLayout`."""

    def __init__(self, logic: Logic, worker: Worker) -> None:
        self.logic, self._workers = logic, [worker, logic.worker, logic.trainer]
        self.widget = qt.QWidget()
        self._layout = qt.QVBoxLayout(self.widget)
        self.buttons: dict[str, Widget] = {}
        self.sections: dict[str, Widget] = {}
        self._reasons: list[tuple[Widget, str, Reason, Widget]] = []
        self._hints: list[Widget] = []
        self._shownJob: Job | None = None
        self.status, self.progress = label(), qt.QProgressBar()
        for each in dict.fromkeys(self._workers):
            each.changed.connect(self._onWorker)
        logic.events.changed.connect(self.refresh)
        logic.events.failed.connect(lambda text: self.say(text, error=True) if self.widget.visible else None)

    def section(self, title: str, collapsed: bool = False) -> Widget:
        """Add a section and return its form. Beneath it stands why its buttons are disabled."""
        box = ctk.ctkCollapsibleButton()
        box.text = title
        self._layout.addWidget(box)
        self.sections[title] = box
        layout, form = qt.QVBoxLayout(box), qt.QFormLayout()
        layout.addLayout(form)
        self._hints.append(label())
        self._hints[-1].styleSheet = "font-style: italic"
        layout.addWidget(self._hints[-1])
        box.collapsed = collapsed
        return form

    def button(self, text: str, tip: str, action: Callable[[], Any], reason: Reason = lambda: None) -> Widget:
        button = self.buttons[text] = qt.QPushButton(text)
        button.connect("clicked()", lambda: self.attempt(action))
        self._reasons.append((button, tip, reason, self._hints[-1]))
        return button

    def chooseShownVolume(self, selector: Widget) -> None:
        """Keep a selector and the slice views on one volume while the tab is up."""

        def chosen() -> None:
            if self.widget.visible:
                self.showChosen(selector)
            self.refresh()

        def shown(volume: Node) -> None:
            # A case of the dataset has its own tab, and a choice in this one outlasts a visit there.
            if not Annotator.isCaseVolume(volume) and volume.GetClassName() in selector.nodeTypes:
                selector.setCurrentNode(volume)

        selector.connect("currentNodeChanged(vtkMRMLNode*)", lambda node: chosen())
        self.logic.events.volumeShown.connect(shown)

    def showChosen(self, selector: Widget) -> None:
        volume = selector.currentNode()
        if volume is not None and volume.GetImageData() is not None and not self.logic.scene.IsBatchProcessing():
            views.showVolume(volume)

    def finishLayout(self) -> None:
        self.cancelButton = self.buttons["Cancel"] = qt.QPushButton("Cancel")
        self.cancelButton.connect("clicked()", self._cancel)
        # At the top, where a long tab cannot push it out of sight.
        self._layout.insertLayout(0, row(self.progress, self.cancelButton))
        self._layout.insertWidget(1, self.status)
        self._layout.addStretch(1)
        self._onWorker()
        self.refresh()

    def _cancel(self) -> None:
        next((worker for worker in self._workers if worker.job), self._workers[0]).cancel()

    def busy(self) -> str | None:
        return "Wait for the running job, or cancel it." if (job := self._workers[0].job) and not job.brief else None

    def say(self, text: str, error: bool = False) -> None:
        self.status.text = text
        self.status.styleSheet = "color: #d1242f; font-weight: bold" if error else ""
        self.status.visible = bool(text)

    def attempt(self, action: Callable[[], Any]) -> None:
        """Run an action of the user's; what goes wrong becomes a sentence."""
        self.say("")
        try:
            action()
        except (GraphSegError, OSError) as error:
            self.say(str(error), error=True)
        except Exception as error:
            logging.getLogger(__name__).exception("GraphSeg failed")
            self.say(f"That did not work ({type(error).__name__}: {error}).", error=True)
        self.refresh()

    def replacingIfAsked(self, write: Callable[[bool], Any]) -> None:
        try:
            write(False)
        except ExistsError as error:
            if confirm(f"{error} Replace?"):
                write(True)

    def exportCohort(self, source: Path) -> None:
        if out := qt.QFileDialog.getExistingDirectory(None, "An empty folder for the cohort's tables and markups"):
            done = self.whenDone(lambda rows: self.say(f"Exported {len(rows)} cases to {out}."))
            self.replacingIfAsked(partial(self.logic.exportCohort, source, out, callback=done))

    def whenDone(self, use: Callable[[Any], Any] = lambda value: None) -> Callback:
        def callback(job: Job) -> None:
            if job.cancelled or job.error:
                self.say(job.error or "Cancelled.", error=not job.cancelled)
            else:
                self.attempt(lambda: use(job.value))

        return callback

    def _onWorker(self) -> None:
        job = next((worker.job for worker in self._workers if worker.job and not worker.job.brief), None)
        self.progress.visible = self.cancelButton.visible = job is not None
        if job is not None:
            self.progress.value = round(100 * job.fraction)
            self.progress.format = f"%p% {job.message.replace('%', '')}"
        if job is not self._shownJob:
            self._shownJob = job
            self.refresh()

    def enter(self) -> None:
        """The tab has come up."""

    def update(self) -> None:
        """Show the present state in the widgets."""

    def refresh(self) -> None:
        self.update()
        reasons = [reason() for _, _, reason, _ in self._reasons]
        for (button, tip, _, _), reason in zip(self._reasons, reasons, strict=True):
            button.enabled, button.toolTip = not reason, reason or tip
        for hint in self._hints:
            hint.text = next(
                (reason for entry, reason in zip(self._reasons, reasons, strict=True) if reason and entry[3] is hint),
                "",
            )
            hint.visible = bool(hint.text)
