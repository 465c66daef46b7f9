"""The Segment tab's section for Couinaud's segments and a resection. It unfolds once a result is divided."""

from collections.abc import Callable
from typing import Any

import qt

from GraphSegLib import GraphSegError

from ..planning import Planner
from ..scene import markups
from ..scene.nodes import flipped
from ..scene.plan import TUMOUR_TAG
from .common import Panel, label, row, setItems, show, table, warningLabel

TITLE = "Plan a resection"
NO_OPERATION = "ticked segments"


class PlanSection:
    """`planner` returns that of the panel's result, if there is one."""

    def __init__(self, panel: Panel, planner: Callable[[], Planner | None]) -> None:
        self._panel, self._planner, self._updating = panel, planner, False
        form = panel.section(TITLE)
        self.parts, self.operation, self.boundary, self.tumours = (
            table(250),
            qt.QComboBox(),
            qt.QComboBox(),
            qt.QListWidget(),
        )
        self.outcome, self.warning, self.note, self._tumourTitle = label(), warningLabel(), label(), label("Tumour:")
        self.outcome.styleSheet = "font-weight: bold"
        self.tumours.setFixedHeight(50)
        self.tumours.toolTip = "Ticked segments do not count as functioning liver."
        drag = panel.button(
            "Drag boundary", "Put a point on it, to drag onto its vein. More points tilt it.", self._addHandle
        )
        reset = panel.button("Reset", "Return every boundary to its estimate.", self._reset)
        self.cutButton = panel.button(
            "Cut with a plane", "Also remove all beyond a plane; drag its handles.", self._toggleCut
        )
        self.cutButton.checkable = True
        self._swap = panel.button(
            "Swap sides", "Remove the plane's other side.", lambda: self._current().swapSides(panel.whenDone())
        )
        form.addRow("Resect:", self.operation)
        for widget in self.outcome, self.warning, self.parts:
            form.addRow(widget)
        form.addRow(self._tumourTitle, self.tumours)
        form.addRow(row(self.boundary, drag, reset))
        form.addRow(
            row(
                self.cutButton,
                self._swap,
                panel.button("Remove segments", "Take the parts and the plan away.", lambda: self._current().remove()),
            )
        )
        form.addRow(self.note)
        self.operation.connect("activated(int)", lambda index: panel.attempt(lambda: self._operate(index)))
        self.parts.connect("cellChanged(int,int)", lambda *_: None if self._updating else panel.attempt(self._tick))
        self.tumours.connect(
            "itemChanged(QListWidgetItem*)", lambda *_: None if self._updating else panel.attempt(self._markTumours)
        )

    def _current(self) -> Planner:
        if (planner := self._planner()) is None:
            raise GraphSegError("Segment the volume first.")
        return planner

    def _operate(self, index: int) -> None:
        planner = self._current()
        planner.setResection([(), *planner.scheme.operations.values()][index], self._panel.whenDone())

    def _tick(self) -> None:
        planner = self._current()
        ticked = [
            value
            for k, value in enumerate(planner.scheme.values)
            if self.parts.item(k, 0).checkState() == qt.Qt.Checked
        ]
        planner.setResection(ticked, self._panel.whenDone())

    def _markTumours(self) -> None:
        planner = self._current()
        for number, (_, segment) in enumerate(planner.possibleTumours()[: self.tumours.count]):
            if (marked := self.tumours.item(number).checkState() == qt.Qt.Checked) != segment.HasTag(TUMOUR_TAG):
                planner.markTumour(segment, marked, self._panel.whenDone())

    def _addHandle(self) -> None:
        markups.stopPlacing()
        self._current().addHandle(self.boundary.currentText)

    def _reset(self) -> None:
        self._current().handles.RemoveAllControlPoints()

    def _toggleCut(self) -> None:
        planner = self._current()
        places = list(planner.current().figures["handles"].values())
        # Start on the boundary that most operations follow, the second of Couinaud's.
        start = flipped(planner.result.inWorld(places[min(1, len(places) - 1)][0])).tolist()
        planner.cutWith(None if planner.cut else start, callback=self._panel.whenDone())

    def _fillParts(self, planner: Planner) -> None:
        scheme, rows = planner.scheme, {each["name"]: each for each in planner.rows}
        names = [*(part.name for part in scheme.parts), *scheme.groups]
        self.parts.rowCount, self.parts.columnCount = len(names), 3
        self.parts.setHorizontalHeaderLabels(["Tick to resect", "ml", "% of the whole"])
        for number, name in enumerate(names):
            figures = [
                f"{rows[name][key]:.{digits}f}" if name in rows else ""
                for key, digits in (("volume_ml", 0), ("share_percent", 1))
            ]
            for column, text in enumerate([name, *figures]):
                # The items stay: one of them may be sending the signal that led here.
                if self.parts.item(number, column) is None:
                    self.parts.setItem(number, column, qt.QTableWidgetItem())
                self.parts.item(number, column).setText(text)
            if number < len(scheme.parts):
                self.parts.item(number, 0).setCheckState(_state(scheme.values[number] in planner.resect))
        self.parts.horizontalHeader().stretchLastSection = True

    def _fillTumours(self, planner: Planner) -> None:
        found = planner.possibleTumours()
        if self.tumours.count != len(found):
            self.tumours.clear()
            self.tumours.addItems([""] * len(found))
        for number, (node, segment) in enumerate(found):
            self.tumours.item(number).setText(f"{segment.GetName()} ({node.GetName()})")
            self.tumours.item(number).setCheckState(_state(segment.HasTag(TUMOUR_TAG)))
        self.tumours.visible = self._tumourTitle.visible = bool(found)

    def update(self) -> None:
        planner = self._planner()
        self._panel.sections[TITLE].visible = divided = bool(planner and planner.subdivision)
        if planner is None or not divided:
            return
        scheme, self._updating = planner.scheme, True
        try:
            self._fillParts(planner)
            self._fillTumours(planner)
        finally:
            self._updating = False
        setItems(self.operation, [NO_OPERATION, *(name.replace("-", " ") for name in scheme.operations)])
        chosen = [sorted(values) == planner.resect for values in scheme.operations.values()]
        self.operation.currentIndex = chosen.index(True) + 1 if any(chosen) else 0
        setItems(
            self.boundary,
            [each.name for each in sorted(scheme.boundaries, key=lambda each: -min(len(each.first), len(each.second)))],
        )
        self.cutButton.checked = self._swap.visible = planner.cut is not None
        lines = [
            f"{each['name'].capitalize()}: {each['volume_ml']:.0f} ml, {each['share_percent']:.1f}%"
            for each in planner.planRows
        ]
        tumour = sum(each.get("tumour_ml", 0) for each in planner.planRows)
        self.outcome.text = "\n".join(lines + [f"Both leave out the tumour, {tumour:.0f} ml."] * bool(tumour)) or (
            "Choose what to resect." if planner.figures else "..."
        )
        show(self.warning, " ".join(planner.figures.get("warnings", [])))
        self.note.text = planner.figures.get("note", scheme.note)


def _state(checked: bool) -> Any:
    return qt.Qt.Checked if checked else qt.Qt.Unchecked
