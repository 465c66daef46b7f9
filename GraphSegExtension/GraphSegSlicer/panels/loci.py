"""The Loci tab: make a template on one slice, and find the structure on other slices and in other patients."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.files import visible
from GraphSegLib.frontend.templates import editing

from ..logic import Logic
from ..scene import markups, segments, views
from ..templating import TemplateEditor
from .common import Panel, Widget, confirm, label, nodeSelector, row, setItems

SETTING = "GraphSeg/TemplateLibrary"
NO_PARENT = "none"


class LociPanel(Panel):
    def __init__(self, logic: Logic) -> None:
        super().__init__(logic, logic.worker)
        self._library = Path(folder) if (folder := qt.QSettings().value(SETTING)) else None
        self._buildFigures()
        self._buildEditing()
        self._buildFitting()
        self.finishLayout()

    def _edit(self, text: str, tip: str, action: Callable[[], Any], needsFigure: bool = True) -> Widget:
        return self.button(text, tip, action, self._noFigure if needsFigure else self._noEditor)

    def _buildFigures(self) -> None:
        form = self.section("Make a template")
        self.volume = nodeSelector("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode")
        form.addRow(
            row(
                self.volume,
                self.button("New template", "Start one on the red view's slice.", self._new, self._noVolume),
            )
        )
        self.width = qt.QDoubleSpinBox()
        self.width.setRange(1, 500)
        self.width.value = 10.0
        form.addRow(
            "Rough width (mm):",
            row(self.width, self._edit("Click a figure", "Click its middle in a view.", self._click, False)),
        )
        self.segmentation, self.segment = nodeSelector("vtkMRMLSegmentationNode", optional=True), qt.QComboBox()
        take = self._edit(
            "From segment",
            "Add the figures of this segment.",
            lambda: self.editor.addSegment(self._segmentation(), self.segment.currentText),
            False,
        )
        form.addRow(row(self.segmentation, self.segment, take))
        self.chooseShownVolume(self.volume)
        self.segmentation.connect("currentNodeChanged(vtkMRMLNode*)", lambda node: self.refresh())

    def _buildEditing(self) -> None:
        form = self.section("Edit (drag a site to move it)")
        self.figure, self.parent, self.site = qt.QComboBox(), qt.QComboBox(), qt.QComboBox()
        self.structure, self.boundary = qt.QLineEdit("structure"), label()
        form.addRow(
            "Figure:",
            row(
                self.figure,
                self._edit(
                    "Remove", "Remove it.", lambda: self.editor.apply(editing.remove_figure, self.figure.currentText)
                ),
            ),
        )
        form.addRow(
            "Parent:",
            row(self.parent, self._edit("Set parent", "The figure is then sought from its parent.", self._setParent)),
        )
        name = self._edit(
            "Set structure",
            "With no name, the figure only guides.",
            lambda: self.editor.setStructure(self.figure.currentText, self.structure.text.strip()),
        )
        form.addRow("Structure:", row(self.structure, name))
        insert = self._edit(
            "Insert", "Add a site after it.", lambda: self.editor.apply(editing.insert_site, self.site.currentText)
        )
        delete = self._edit(
            "Delete", "Delete it and its pair.", lambda: self.editor.apply(editing.delete_site, self.site.currentText)
        )
        form.addRow(
            "Site:",
            row(
                self.site,
                insert,
                delete,
                self._edit(
                    "On boundary", "Add it to, or take it off, a boundary across figures.", self._toggleBoundary
                ),
            ),
        )
        form.addRow(self.boundary)
        link = self._edit(
            "Link by clicking", "Click two sites to add or remove their link.", lambda: self.editor.joiner.toggle()
        )
        link.checkable = True
        undo = self.button(
            "Undo",
            "Take back the last change.",
            lambda: self.editor.undo(),
            lambda: self._noEditor() or (None if self.editor.canUndo else "Nothing to undo."),
        )
        form.addRow(row(link, undo, self._edit("Save...", "Save it, by default in the library.", self._save)))
        self.figure.connect("activated(int)", lambda index: self.refresh())

    def _buildFitting(self) -> None:
        form = self.section("Find the structure")
        self.templates = qt.QComboBox()
        form.addRow(
            row(
                self._edit(
                    "Fit this template",
                    "Fit it to the volume, from the red view's slice outwards.",
                    lambda: self._fit(self.editor.model()),
                )
            )
        )
        form.addRow(
            "Library:",
            row(
                self.templates, self.button("Folder...", "A local or shared folder of templates.", self._chooseLibrary)
            ),
        )
        fit = self.button(
            "Fit from library",
            "Fit it to the volume, from the red view's slice outwards.",
            lambda: self._fit(self._chosen()),
            self._noChoice,
        )
        load = self.button(
            "Edit from library",
            "Lay it on the new template's slice.",
            lambda: self.editor.load(self._chosen()),
            lambda: self._noChoice() or self._noEditor(),
        )
        form.addRow(row(fit, load))

    @property
    def editor(self) -> TemplateEditor:
        if self.logic.templateEditor is None:
            raise GraphSegError("Start a new template first.")
        return self.logic.templateEditor

    def _noVolume(self) -> str | None:
        return "Load a scan first." if self.volume.currentNode() is None else None

    def _noEditor(self) -> str | None:
        return "Start a new template first." if self.logic.templateEditor is None else None

    def _noFigure(self) -> str | None:
        return self._noEditor() or (None if self.editor.template.figures else "Add a figure first.")

    def _noChoice(self) -> str | None:
        return self._noVolume() or (None if self.templates.count else "Choose a library folder that holds templates.")

    def _segmentation(self) -> Any:
        if self.segmentation.currentNode() is None:
            raise GraphSegError("Choose a segmentation first.")
        return self.segmentation.currentNode()

    def _chosen(self) -> Path:
        return Path(str(self._library), self.templates.currentText)

    def update(self) -> None:
        editor, source = self.logic.templateEditor, self.segmentation.currentNode()
        figures = {figure.name: figure for figure in editor.template.figures} if editor else {}
        setItems(self.segment, [each.GetName() for each in segments.segmentsOf(source)] if source else [])
        setItems(self.figure, list(figures))
        setItems(self.parent, [NO_PARENT, *(name for name in figures if name != self.figure.currentText)])
        setItems(self.site, figures[self.figure.currentText].site_names if figures else [])
        held = visible(self._library) if self._library and self._library.is_dir() else []
        setItems(self.templates, [path.name for path in held if path.suffix == ".gsm"])
        self.buttons["Link by clicking"].checked = editor is not None and editor.joiner.active
        lines = (
            [
                f"{f.name}: {editor.names.get(f.label, 'guides only')}{f', child of {f.parent}' if f.parent else ''}"
                for f in figures.values()
            ]
            if editor
            else []
        )
        self.boundary.text = "\n".join(
            lines + [f"Boundary: {', '.join(editor.template.outline)}"] * bool(editor.template.outline)
            if editor
            else []
        )

    def enter(self) -> None:
        self.showChosen(self.volume)

    def _new(self) -> None:
        if self._noFigure() or confirm("Discard the template that is being edited?"):
            self.logic.editTemplate(self.volume.currentNode(), views.sliceCentre(self.logic.scene))

    def _click(self) -> None:
        self.editor.width = self.width.value
        views.showVolume(self.editor.volume)
        markups.startPlacing(self.editor.clicks, persistent=False)

    def _setParent(self) -> None:
        self.editor.apply(
            editing.change_figure,
            self.figure.currentText,
            parent=self.parent.currentText if self.parent.currentIndex else None,
        )

    def _toggleBoundary(self) -> None:
        outline, site = list(self.editor.template.outline), self.site.currentText
        self.editor.setBoundary(
            [name for name in outline if name != site] if site in outline else [*outline, site],
            self.structure.text.strip() or "structure",
        )

    def _chooseLibrary(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(None, "The folder of templates"):
            self._library = Path(folder)
            qt.QSettings().setValue(SETTING, folder)

    def _save(self) -> None:
        if path := qt.QFileDialog.getSaveFileName(
            None, "Save the template as", str(self._library or ""), "GraphSeg models (*.gsm)"
        ):
            self.editor.save(path if (named := path.endswith(".gsm")) else f"{path}.gsm", overwrite=named)
            self._library = self._library or Path(path).parent

    def _fit(self, template: Any) -> None:
        done = self.whenDone(
            lambda _: self.say("Red links are abnormally deformed. The Annotate tab can take the segment as a label.")
        )
        self.logic.fitTemplate(self.volume.currentNode(), template, views.sliceCentre(self.logic.scene), done)
