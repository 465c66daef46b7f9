"""The Annotate tab: build a training set, case by case."""

from collections.abc import Callable
from functools import partial
from typing import Any

import qt

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.annotating import ACCEPTED, FAILED_DOUBT, Added, DuplicateError, by_doubt, proposal_of

from ..annotation import GRAPHS, Annotator
from ..logic import Logic
from ..proposing import EDITED_CASE
from ..scene import markups, segments
from ..scene.case import CaseNodes
from .common import PLACING, Panel, Widget, confirm, fill, label, nodeSelector, row, setItems, table
from .models import ModelChoice
from .segment import openSegmentEditor

# Alt+Left and Alt+Right are Slicer's own, and a second shortcut on them would disable both.
SHORTCUTS = {"Next": "Alt+PgDown", "Previous": "Alt+PgUp", "Accept": "Alt+Return"}


def _doubtCell(doubt: float | None) -> dict[str, str]:
    return {} if doubt is None else {"Doubt": "not found" if doubt == FAILED_DOUBT else f"{doubt:.2f}"}


class AnnotatePanel(Panel):
    def __init__(self, logic: Logic, models: ModelChoice) -> None:
        super().__init__(logic, logic.worker)
        self.models, self._guided = models, False
        self._shownCase: CaseNodes | None = None
        self._buildCases()
        self._buildProposals()
        self._buildLandmarks()
        self._buildGraph()
        self._buildOutlines()
        self.shortcuts = [qt.QShortcut(self.widget) for _ in SHORTCUTS]
        for shortcut, (name, keys) in zip(self.shortcuts, SHORTCUTS.items(), strict=True):
            # A shortcut of a visible widget works anywhere in its window, the views included.
            shortcut.setKey(qt.QKeySequence(keys))
            shortcut.connect("activated()", lambda name=name: self.buttons[name].click())
        self.finishLayout()

    def _caseButton(
        self, text: str, tip: str, action: Callable[[], Any], reason: Callable[[], str | None] = lambda: None
    ) -> Widget:
        tip = f"{tip} ({SHORTCUTS[text]})" if text in SHORTCUTS else tip

        def inView() -> None:
            self.annotator.show()
            action()

        return self.button(text, tip, inView, lambda: self._noCase() or reason())

    def _buildCases(self) -> None:
        form = self.section("Cases")
        self.folder, self.cases = label(), table(115)
        self.volume = nodeSelector("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode")
        form.addRow(
            row(
                self.button("Open or create...", "Choose a dataset, or an empty folder for a new one.", self._open),
                self.button("Open a list...", "Choose a CSV that lists each case's files.", self._openList),
                self.folder,
            )
        )
        form.addRow(
            row(
                self.volume,
                self.button("Add volume", "Copy its voxels, without patient tags.", self._add, self._cannotAdd),
                self.button("Add a folder...", "Copy every scan in a folder.", self._addFolder, self._noDataset),
            )
        )
        form.addRow(self.cases)
        form.addRow(
            row(
                self._caseButton("Previous", "Open the previous case.", lambda: self.annotator.step(-1)),
                self._caseButton("Next", "Open the next case.", lambda: self.annotator.step(1)),
                self._caseButton("Accept", "Train on this case; click again to make it a draft.", self._accept),
            )
        )
        self.caseName = qt.QLineEdit()
        self.caseName.placeholderText = "new name, then Enter"
        self.caseName.connect("returnPressed()", lambda: self.attempt(self._renameCase))
        form.addRow(
            row(
                self.caseName,
                self._caseButton("Remove case", "Take it out of the dataset.", self._removeCase),
                self.button("Export key...", "Save which scan each case came from.", self._exportKey, self._noCase),
                self.button(
                    "Export cohort...",
                    "Tables and markups of the accepted cases.",
                    lambda: self.exportCohort(self.annotator.workspace.source),
                    self._noCase,
                ),
            )
        )
        self.buttons["Accept"].checkable = True
        self.cases.connect(
            "cellClicked(int,int)",
            lambda line, _: self.attempt(lambda: self.annotator.openCase(self.cases.item(line, 0).text())),
        )
        self.volume.connect("currentNodeChanged(vtkMRMLNode*)", lambda node: self.refresh())

    def _buildProposals(self) -> None:
        form, self.proposal = self.section("Start from a model"), label()
        form.addRow(self.proposal)
        form.addRow(
            row(
                self._caseButton("Pre-annotate", "Fill in what this case lacks.", self._preannotate, self.busy),
                self._caseButton(
                    "Pre-annotate all", "Every case that nobody has worked on, in the background.", self._preannotateAll
                ),
                self._caseButton(
                    "Undo",
                    "Undo a proposal, a pin, or a change of edges or names.",
                    lambda: self.annotator.undo(),
                    lambda: None if self.annotator.workspace.can_undo else "Nothing to undo.",
                ),
            )
        )
        self.placing = {
            kind: self._caseButton(text, tip, partial(self._togglePins, kind)) for kind, (text, tip) in PLACING.items()
        }
        for button in self.placing.values():
            button.checkable = True
        form.addRow(row(*self.placing.values()))
        self.logic.events.casePinsMoved.connect(lambda: self.attempt(self._refit))
        self.models.changed.connect(self.refresh)

    def _buildLandmarks(self) -> None:
        form = self.section("Landmarks")
        self.guide, self.points, self.name = label(), table(125), qt.QLineEdit()
        self.name.placeholderText = "name"
        place = self._caseButton("Place landmarks", "Click in a view to place the next landmark.", self._togglePlacing)
        place.checkable = True
        form.addRow(row(place, self.guide))
        form.addRow(self.points)
        form.addRow(
            row(
                self._caseButton(
                    "Place again",
                    "Take it off this case.",
                    lambda: self.annotator.unplace(self._point()),
                    self._noPoint,
                ),
                self._caseButton(
                    "Missing",
                    "It cannot be seen in this case.",
                    lambda: self.annotator.unplace(self._point(), True),
                    self._noPoint,
                ),
                self._caseButton("Delete", "Delete it from every case.", self._delete, self._noPoint),
            )
        )
        add = self._caseButton(
            "Add", "Add a landmark of this name to the set.", lambda: self.annotator.addLandmark(self.name.text.strip())
        )
        rename = self._caseButton(
            "Rename",
            "Give it this name in every case.",
            self._rename,
            self._noPoint,
        )
        form.addRow(row(self.name, add, rename))
        self.points.connect("cellClicked(int,int)", lambda line, _: self.attempt(partial(self._select, line)))
        self.name.connect(
            "returnPressed()", lambda: self.buttons["Add" if self._noCase() or self._noPoint() else "Rename"].click()
        )

    def _buildGraph(self) -> None:
        form = self.section("Graph (optional: without edges, one is learned)")
        join = self._caseButton(
            "Join by clicking",
            "Click two landmarks to add or remove their edge.",
            lambda: self.annotator.joiner.toggle(),
        )
        join.checkable = True
        redo = self._caseButton(
            "Redo",
            "Redo a change of edges or names.",
            lambda: self.annotator.redo(),
            lambda: None if self.annotator.workspace.can_redo else "Nothing to redo.",
        )
        form.addRow(row(join, redo))
        form.addRow(
            row(
                *(
                    self._caseButton(kind.capitalize(), "Replace the edges.", partial(self._connect, kind))
                    for kind in GRAPHS
                )
            )
        )
        self.edges, self.ends = table(95), (qt.QComboBox(), qt.QComboBox())
        form.addRow(self.edges)
        toggle = self._caseButton(
            "Add or remove edge",
            "Add the edge between these two, or remove it.",
            lambda: self.annotator.toggleEdge(*(end.currentText for end in self.ends)),
        )
        form.addRow(row(*self.ends, toggle))
        self.edges.connect("cellClicked(int,int)", lambda line, _: self._chooseEdge(line))

    def _buildOutlines(self) -> None:
        form = self.section("Outlines")
        form.addRow(
            row(
                self._caseButton("Draw closed curve", "Click around the structure; right-click to end.", self._draw),
                self._caseButton(
                    "Spread landmarks",
                    "Space landmarks evenly between those on the curve.",
                    lambda: self.annotator.spreadLandmarks(),
                ),
                self._caseButton(
                    "Segment Editor",
                    "Paint this case's labels.",
                    lambda: openSegmentEditor(self.case.segmentation, self.case.volume),
                ),
            )
        )
        self.segmentation, self.segment = nodeSelector("vtkMRMLSegmentationNode", optional=True), qt.QComboBox()
        take = self._caseButton(
            "Take segment",
            "Copy this segment into the case's labels.",
            self._take,
            lambda: None if self.segment.count else "To take a segment, choose its segmentation.",
        )
        form.addRow(row(self.segmentation, self.segment, take))
        self.segmentation.connect("currentNodeChanged(vtkMRMLNode*)", lambda node: self.refresh())

    @property
    def annotator(self) -> Annotator:
        if self.logic.annotator is None:
            raise GraphSegError("Open or create a dataset first.")
        return self.logic.annotator

    @property
    def case(self) -> CaseNodes:
        if self.annotator.case is None:
            raise GraphSegError("Add a volume to the dataset first.")
        return self.annotator.case

    def _noDataset(self) -> str | None:
        return "Open or create a dataset first." if self.logic.annotator is None else None

    def _noCase(self) -> str | None:
        return self._noDataset() or ("Add a volume to the dataset first." if self.annotator.case is None else None)

    def _cannotAdd(self) -> str | None:
        if self.logic.annotator is None:
            return self._noDataset()
        node, case = self.volume.currentNode(), self.annotator.case
        return (
            "To add a case, load a scan and choose it here." if node is None or (case and node is case.volume) else None
        )

    def _noPoint(self) -> str | None:
        return None if self.annotator.selected else "Select a landmark in the list to change it."

    def _point(self) -> str:
        return str(self.annotator.selected)

    def update(self) -> None:
        annotator = self.logic.annotator
        case = annotator.case if annotator else None
        if case is not self._shownCase:
            # The last case's segmentation must not be one click from this case's labels.
            self._shownCase = case
            self.segmentation.setCurrentNode(None)
        source = self.segmentation.currentNode()
        states, names = (annotator.workspace.cases(), annotator.workspace.points) if annotator else ({}, [])
        placed, missing = (case.placed(), case.missing()) if case else ({}, [])
        self.folder.text = annotator.workspace.root.name if annotator else ""
        doubts = by_doubt(annotator.workspace) if annotator else {}
        fill(
            self.cases,
            [
                {"Case": name, "State": states[name]} | _doubtCell(doubt)
                for name, doubt in doubts.items()
                if name in states
            ],
        )
        proposal = proposal_of(annotator.workspace, case.name) if annotator and case else None
        self.proposal.text = f"Model: {self.models.name}, as chosen in the Segment tab." + (
            f" This case was proposed by {proposal['model']}." if proposal else ""
        )
        for kind, button in self.placing.items():
            button.checked = bool(case and self.logic.proposer and markups.isPlacing(self.logic.proposer.points(kind)))
        fill(
            self.points,
            [
                {"Landmark": n, "In this case": "placed" if n in placed else "missing" if n in missing else ""}
                for n in names
            ],
        )
        fill(self.edges, [{"From": a, "To": b} for a, b in (annotator.workspace.edges if annotator else [])])
        for end in self.ends:
            setItems(end, names)
        setItems(self.segment, [each.GetName() for each in segments.segmentsOf(source)] if source else [])
        self.buttons["Place landmarks"].checked = case is not None and markups.isPlacing(case.points)
        self.buttons["Join by clicking"].checked = annotator is not None and annotator.joiner.active
        self.buttons["Accept"].checked = case is not None and states.get(case.name) == "accepted"
        self.guide.text = ""
        if annotator is not None and case is not None:
            self.cases.selectRow(list(doubts).index(case.name) if case.name in doubts else -1)
            following = annotator.selected
            self.points.selectRow(names.index(following)) if following in names else self.points.clearSelection()
            verb = "Move" if following in placed else "Next"
            self.guide.text = f"{verb}: {following}" if following else "Each click adds a new landmark."
            if annotator.joiner.first:
                self.guide.text = f"Join {annotator.joiner.first} to..."
            self._stopAtLastPoint(following)

    def enter(self) -> None:
        if not self._noCase():
            self.annotator.show()

    def _stopAtLastPoint(self, following: str | None) -> None:
        """Once the list is filled in, a stray click must not add a landmark to the whole set."""
        if self._guided and following is None and markups.isPlacing(self.case.points):
            markups.stopPlacing()
            self.buttons["Place landmarks"].checked = False

    def _open(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(None, "Open a dataset, or an empty folder"):
            self.logic.openDataset(folder)

    def _add(self) -> None:
        try:
            self.annotator.addVolume(self.volume.currentNode(), again=False)
        except DuplicateError as error:
            if confirm(f"{error} Add it again?"):
                self.annotator.addVolume(self.volume.currentNode())

    def _openList(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(None, "Open a list of each case's files", "", "Tables (*.csv)"):
            self.logic.openDataset(path)

    def _addFolder(self) -> None:
        def tell(added: Added) -> None:
            self.say(" ".join([f"Added {len(added.new)} cases; skipped {len(added.skipped)}.", *added.skipped[:5]]))

        if folder := qt.QFileDialog.getExistingDirectory(None, "The folder of scans and DICOM folders"):
            self.logic.addFolder(folder, self.whenDone(tell))

    def _renameCase(self) -> None:
        self.annotator.renameCase(self.caseName.text.strip())
        self.caseName.text = ""

    def _removeCase(self) -> None:
        if confirm(f"Take {self.case.name} out of the dataset? Its files are kept."):
            self.annotator.removeCase()

    def _exportKey(self) -> None:
        if path := qt.QFileDialog.getSaveFileName(
            None, "Save the key, outside the dataset", "key.csv", "Tables (*.csv)"
        ):
            self.annotator.exportKey(path)
            self.say(f"Saved {path}.")

    def _select(self, line: int) -> None:
        self.annotator.show()
        self.annotator.select(self.points.item(line, 0).text())
        self._guided = True

    def _rename(self) -> None:
        self.annotator.rename(self._point(), self.name.text.strip())
        self.name.text = ""

    def _togglePins(self, kind: str) -> None:
        assert self.logic.proposer is not None
        node = self.logic.proposer.points(kind)
        markups.stopPlacing() if markups.isPlacing(node) else markups.startPlacing(node)

    def _refit(self) -> None:
        assert self.logic.proposer is not None
        if not self.logic.proposer.wouldReplaceWork() or confirm(f"{EDITED_CASE} Undo brings them back. Go on?"):
            self.logic.refitCase(self.models.path, discardEdits=True, callback=self.whenDone())
        else:
            self.logic.proposer.restorePins()

    def _preannotateAll(self) -> None:
        done = self.whenDone(lambda cases: self.say(f"{len(cases)} cases have a proposal. The most doubtful is first."))
        self.logic.preannotateAll(self.models.path, done)

    def _preannotate(self) -> None:
        self.logic.preannotate(
            self.models.path, self.whenDone(lambda title: self.say(f"Correct the proposal of {title}, then accept it."))
        )

    def _accept(self) -> None:
        accepting = self.annotator.workspace.cases()[self.case.name] != ACCEPTED
        lacking = self.annotator.lacking() if accepting else []
        if not lacking or confirm(f"This case lacks {', '.join(lacking)}. Accept it all the same?"):
            self.annotator.accept(accepting)

    def _togglePlacing(self) -> None:
        self.annotator.joiner.active, self._guided = False, self.annotator.selected is not None
        markups.stopPlacing() if markups.isPlacing(self.case.points) else markups.startPlacing(self.case.points)

    def _delete(self) -> None:
        if confirm("Delete the selected landmark, and its edges, from every case?"):
            self.annotator.delete(self._point())

    def _connect(self, kind: str) -> None:
        self.annotator.connect(kind)

    def _chooseEdge(self, line: int) -> None:
        for end, name in zip(self.ends, self.annotator.workspace.edges[line], strict=True):
            end.currentIndex = self.annotator.workspace.points.index(name)

    def _draw(self) -> None:
        markups.startPlacing(self.annotator.addCurve(), persistent=False)

    def _take(self) -> None:
        self.annotator.takeSegment(self.segmentation.currentNode(), self.segment.currentText)
