"""The Segment tab: segment a volume, correct the result, and export it."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.annotating import scans_in
from GraphSegLib.frontend.files import (
    MEASUREMENTS,
    PRINTABLE_FILE,
    SOLVERS,
    describe_change,
)

from ..correction import EDITED
from ..exporting import dicomSource
from ..logic import Logic
from ..scene import markups
from ..scene.nodes import Node
from ..scene.pins import POINT_KINDS
from ..scene.results import ResultNodes
from .common import PLACING, Panel, confirm, fill, label, nodeSelector, row, setItems, show, table, warningLabel
from .models import ModelChoice
from .plan import PlanSection

NEAREST = "the nearest"


def openSegmentEditor(segmentation: Node, volume: Node) -> None:
    markups.stopPlacing()
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)


class SegmentPanel(Panel):
    def __init__(self, logic: Logic, models: ModelChoice) -> None:
        super().__init__(logic, logic.worker)
        self.models = models
        form = self.section("Segment")
        self.volume = nodeSelector("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode")
        form.addRow("Volume:", self.volume)
        form.addRow("Model:", row(models.combo, self.button("Open...", "Use a model from a file.", models.browse)))
        segment = self.button(
            "Segment", "Find the model's structures in the volume.", self._segment, self._cannotSegment
        )
        segment.styleSheet = "font-weight: bold"
        form.addRow(
            row(segment, self.button("Load demo", "Load a phantom, with a model for it.", self._demo, self.busy))
        )
        self.card = qt.QPlainTextEdit()
        self.card.readOnly = True
        self.card.setFixedHeight(90)
        form.addRow(self.card)

        form = self.section("Result")
        self.measurements, self.remark, self.levels = table(100), label(), qt.QLineEdit("5")
        self.levels.toolTip = (
            "A number of axial curves, such as 5; or their S coordinates in mm, such as: at 120, 135.5"
        )
        self.byCost = qt.QCheckBox("Colour the surface by doubt (red: look here)")
        form.addRow(self.measurements)
        self.warning, self.change = warningLabel(), label()
        for widget in self.warning, self.change, self.remark:
            form.addRow(widget)
        form.addRow("Curve levels:", self.levels)
        form.addRow(self.byCost)
        form.addRow(
            self.button("Couinaud segments", "Divide the liver, to plan a resection.", self._divide, self._cannotExport)
        )
        self._buildCorrect()
        self.plan = PlanSection(self, lambda: self.logic.correction(self.result).planner if self.result else None)
        self.section("Export").addRow(
            row(
                self.button("Report...", "Save one page to print and sign.", self._report, self._cannotExport),
                self.button(
                    "Export...",
                    "Save the masks, surfaces, points and tables.",
                    self._export,
                    lambda: self._noResult() or self.busy(),
                ),
                self.button(
                    "DICOM SEG...",
                    "Save the segments for a PACS. They name the patient.",
                    self._exportDicom,
                    self._cannotExport,
                ),
            )
        )
        self._buildMore()

        self.chooseShownVolume(self.volume)
        logic.events.pinsMoved.connect(lambda result: self.attempt(lambda: self._refit(result)))
        models.combo.connect("activated(int)", lambda index: self.attempt(lambda: models.useListed(index)))
        self.levels.connect("editingFinished()", lambda: self.attempt(self._setLevels))
        self.byCost.connect("toggled(bool)", lambda checked: self.refresh())
        models.changed.connect(self.refresh)
        self.finishLayout()

    def _buildCorrect(self) -> None:
        form = self.section("Correct")
        self.placing = {
            kind: self.button(
                text, f"{tip} Click here again to stop.", partial(self._togglePlacing, kind), self._noResult
            )
            for kind, (text, tip) in PLACING.items()
        }
        for button in self.placing.values():
            button.checkable = True
        self.structure, self._structureTitle, self._doubt = qt.QComboBox(), label("Structure:"), -1
        self.structure.connect("activated(int)", lambda index: self.attempt(self._nameNextPoints))
        undo = self.button(
            "Undo",
            "Take back the last change of points, or else the last click on Segment.",
            self._undo,
            self._cannotUndo,
        )
        form.addRow(self._structureTitle, self.structure)
        form.addRow(row(*self.placing.values()))
        form.addRow(
            row(
                self.button("Next doubtful place", "Go to the next place to check.", self._nextDoubt, self._noResult),
                undo,
                self.button("Segment Editor", "Edit by hand; the measurements follow.", self._edit, self._noSegments),
            )
        )

    def _buildMore(self) -> None:
        form = self.section("More", collapsed=True)
        self.solver, self.measurement, self.jobs = qt.QComboBox(), qt.QComboBox(), qt.QSpinBox()
        self.solver.addItems(["automatic", *SOLVERS])
        self.measurement.addItems(list(MEASUREMENTS))
        self.jobs.setRange(1, 64)
        self.later = nodeSelector("vtkMRMLScalarVolumeNode", optional=True)
        self.later.connect("currentNodeChanged(vtkMRMLNode*)", lambda node: self.refresh())
        form.addRow("Solver:", self.solver)
        form.addRow(
            "Radiograph:",
            row(self.measurement, self.button("Measure", "Draw its lines.", self._measure, self._noResult)),
        )
        pair = self.button("Segment both", "Fit both scans jointly, and give the change.", self._pair, self._cannotPair)
        form.addRow("Later scan:", row(self.later, pair))
        batch = self.button("Segment a folder...", "Every scan in a folder, into another folder.", self._batch)
        form.addRow("Cases at once:", row(self.jobs, batch))
        form.addRow(self.button("Export a cohort...", "Tables and markups of a folder of results.", self._cohort))

    def _cohort(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(None, "The folder of results"):
            self.exportCohort(Path(folder))

    def _cannotPair(self) -> str | None:
        chosen = self.later.currentNode() not in (None, self.volume.currentNode())
        return self._cannotSegment() or (None if chosen else "To measure a change, choose a later scan of the patient.")

    def _measure(self) -> None:
        kind = self.measurement.currentText
        self.logic.measure(
            self._current(), kind, self.whenDone(lambda value: self.say(f"{kind.replace('-', ' ')}: {value:.2f}"))
        )

    def _pair(self) -> None:
        self.logic.segmentPair(self.volume.currentNode(), self.later.currentNode(), self.models.path, self.whenDone())

    def _batch(self) -> None:
        def tell(rows: list[dict[str, Any]]) -> None:
            counts = Counter({each["case"]: each["status"] for each in rows}.values())
            self.say(f"{counts['ok']} done, {counts['review']} to review, {counts['failed']} failed. See {out}.")

        folder = qt.QFileDialog.getExistingDirectory(None, "The folder of scans and DICOM folders")
        if folder and (out := qt.QFileDialog.getExistingDirectory(None, "The folder for the results")):
            images = [path for path in scans_in(Path(folder)) if path != Path(out)]
            self.logic.segmentFiles(images, out, self.models.path, jobs=self.jobs.value, callback=self.whenDone(tell))

    @property
    def result(self) -> ResultNodes | None:
        """The latest result of the chosen volume."""
        return next((each for each in reversed(self.logic.results()) if each.volume is self.volume.currentNode()), None)

    def _current(self) -> ResultNodes:
        if (result := self.result) is None:
            raise GraphSegError("Segment the volume first.")
        return result

    def _cannotSegment(self) -> str | None:
        return "Load a scan, or the demo, first." if self.volume.currentNode() is None else self.busy()

    def _noResult(self) -> str | None:
        return "Segment the volume first." if self.result is None else None

    def _noSegments(self) -> str | None:
        return self._noResult() or (
            None if self._current().segmentation else "This result has points only, no segment."
        )

    def _cannotExport(self) -> str | None:
        return self._noSegments() or self.busy()

    def _hasPinHistory(self) -> bool:
        return len(self._current().get("pinHistory")) > 1

    def _cannotUndo(self) -> str | None:
        return (
            self._noResult()
            or self.busy()
            or (None if self._hasPinHistory() or self.logic.earlierResult(self._current()) else "No pin to undo yet.")
        )

    def update(self) -> None:
        result = self.result
        if self.card.plainText != (card := self.models.model.describe()):
            self.card.plainText = card
        rows = result.rows() if result else []
        keys = [key for key in (rows[0] if rows else ()) if key not in ("Structure", "Note")]
        if len(rows) > len(keys):
            fill(self.measurements, [{key: each[key] for key in ("Structure", *keys)} for each in rows])
        else:
            # For a few structures, a column each reads better in a narrow panel.
            fill(self.measurements, [{"": key, **{each["Structure"]: each[key] for each in rows}} for key in keys])
        change = result.change() if result else []
        show(
            self.warning,
            " ".join(dict.fromkeys([*(result.notes if result else []), *(row["note"] for row in change)])).strip(),
        )
        show(self.change, " ".join(map(describe_change, change)))
        show(self.remark, result.remark if result else "")
        names = [*(each["name"] for each in result.measurements), *result.get("lacking", [])] if result else []
        setItems(self.structure, [NEAREST, *names])
        self.structure.visible = self._structureTitle.visible = len(names) > 1
        self.buttons["Couinaud segments"].visible = result is None or "liver" in map(str.casefold, names)
        for kind, button in self.placing.items():
            button.checked = result is not None and markups.isPlacing(result.one(POINT_KINDS[kind][0]))
        for title in "Result", "Correct", "Export":
            self.sections[title].visible = result is not None
        self.plan.update()
        if result is not None:
            result.colorByCost(self.byCost.checked)
            self.logic.correction(result)

    def enter(self) -> None:
        self.showChosen(self.volume)

    def _chosenLevels(self) -> int | list[float]:
        words = self.levels.text.replace(", ", " ").replace(";", " ").split()
        try:
            levels = (
                [float(word.replace(",", ".")) for word in words[1:]]
                if words[:1] == ["at"]
                else int("".join(words) or 0)
            )
        except ValueError:
            levels = -1
        if not 0 <= (levels if isinstance(levels, int) else len(levels)) <= 50:
            raise GraphSegError(
                "Give the curve levels as a number up to 50, such as 5, or as S coordinates: at 120, 135.5"
            )
        return levels

    def _segment(self) -> None:
        self.logic.segment(
            self.volume.currentNode(),
            self.models.path,
            levels=self._chosenLevels(),
            solver=self.solver.currentText if self.solver.currentIndex else None,
            callback=self.whenDone(),
        )

    def _demo(self) -> None:
        def use(demo: Any) -> None:
            self.volume.setCurrentNode(demo[0])
            self.models.use(demo[1])
            self.say("The phantom and its model are selected. Click Segment.")

        self.logic.loadDemo(self.whenDone(use))

    def _setLevels(self) -> None:
        if (result := self.result) is not None and (levels := self._chosenLevels()) != result.get("levels"):
            self.logic.setCurveLevels(result, levels, self.whenDone())

    def _nameNextPoints(self) -> None:
        for kind in PLACING:
            name = f"{self.structure.currentText.replace('%', '')}-" if self.structure.currentIndex > 0 else "pin "
            self._current().points(kind).SetControlPointLabelFormat(f"{name}%d")

    def _togglePlacing(self, kind: str) -> None:
        pins = self._current().points(kind)
        self.showChosen(self.volume)
        self._nameNextPoints()
        markups.stopPlacing() if markups.isPlacing(pins) else markups.startPlacing(pins)

    def _nextDoubt(self) -> None:
        result = self._current()
        self.showChosen(self.volume)
        # A new fit has new doubts, and takes the ring away.
        self._doubt = self._doubt + 1 if result.one("doubt") else 0
        if self._doubt >= len(result.doubts):
            result.showDoubt(None)
            self.say("That was the last doubtful place." if result.doubts else "No place is doubtful.")
            return
        result.showDoubt(self._doubt)
        doubt = result.doubts[self._doubt]
        self.say(f"Place {self._doubt + 1} of {len(result.doubts)}: the {doubt['structure']}, where {doubt['reason']}.")

    def _divide(self) -> None:
        self.logic.divide(self._current(), callback=self.whenDone())

    def _mayRefit(self, result: ResultNodes) -> bool:
        return not self.logic.correction(result).isEdited() or confirm(
            f"{EDITED} A copy of them stays in the scene. Go on?"
        )

    def _refit(self, result: ResultNodes) -> None:
        if self._mayRefit(result):
            self.logic.refit(result, discardEdits=True, callback=self.whenDone())
        else:
            self.logic.correction(result).restorePins()

    def _undo(self) -> None:
        if not self._mayRefit(result := self._current()):
            return
        if self._hasPinHistory():
            self.logic.undoPins(result, discardEdits=True, callback=self.whenDone())
        else:
            self.logic.undoSegment(result)

    def _edit(self) -> None:
        openSegmentEditor(self._current().segmentation, self._current().volume)

    def _saved(self, paths: Sequence[Path]) -> None:
        self.say(f"Saved {paths[0]}" + f" and {len(paths) - 1} more" * (len(paths) > 1) + ".")

    def _export(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(None, "Export to a folder"):
            self.replacingIfAsked(lambda overwrite: self._saved(self.logic.export(self._current(), folder, overwrite)))

    def _exportDicom(self) -> None:
        dicomSource(self._current())
        if folder := qt.QFileDialog.getExistingDirectory(None, "Export DICOM SEG to a folder"):
            self.replacingIfAsked(
                partial(self.logic.exportDicom, self._current(), folder, callback=self.whenDone(self._saved))
            )

    def _report(self) -> None:
        def opened(path: Path) -> None:
            self._saved([path])
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))

        if folder := qt.QFileDialog.getExistingDirectory(None, "Save the report in a folder"):
            path = Path(folder, PRINTABLE_FILE)
            self.replacingIfAsked(partial(self.logic.report, self._current(), path, callback=self.whenDone(opened)))
