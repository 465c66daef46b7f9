"""All that the module does, on nodes and without Qt."""

import tempfile
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import slicer

import GraphSegLib as gs
from GraphSegLib import GraphSegError
from GraphSegLib.frontend.annotating import Added
from GraphSegLib.frontend.files import PathLike, is_bundled
from GraphSegLib.frontend.findings import CURVE_LEVELS, Findings, Levels, MeanShape, Measurement, TemplateFindings
from GraphSegLib.frontend.geometry import Image
from GraphSegLib.frontend.surgery import about_model
from GraphSegLib.frontend.templates import is_template

from . import exporting
from .annotation import Annotator
from .correction import Correction
from .planning import Planner
from .proposing import EDITED_CASE, Proposer
from .scene import markups, models, tables, views
from .scene.focus import SOURCE_ROLE, Focus, focusOnShown
from .scene.nodes import Node, Observers, Record, addNode, flipped
from .scene.pins import POINT_KINDS
from .scene.results import KIND, ResultNodes
from .scene.volumes import Placement, addVolume, describeVolume, volumeKey
from .signals import Events
from .templating import TemplateEditor
from .worker.process import Callback, Later, Worker
from .worker.requests import (
    AddScansRequest,
    BatchRequest,
    CheckRequest,
    CohortRequest,
    CostMapRequest,
    CrossvalRequest,
    DemoRequest,
    DicomSegRequest,
    LinesRequest,
    MeanShapeRequest,
    PairRequest,
    ReportRequest,
    Request,
    SegmentRequest,
    TemplateRequest,
    TrainRequest,
)
from .worker.volumes import volumeFor


def _text(model: PathLike | None) -> str | None:
    """Return a model as the worker and a saved scene need it: a bundled one's name, or a whole path."""
    return None if model is None else str(model if is_bundled(model) else Path(model).absolute())


class Logic:
    """Methods that take a `callback` wait and return their value without one.

    With one they return a Job at once, and pass it to the callback when it is done. `model` is a .gsm
    file, "abdomen", or None for the bundled liver model. Errors are raised, or put in the Job, as one sentence.
    """

    def __init__(self, scene: Any, later: Later) -> None:
        self.scene, self._later = scene, later
        # Two processes, so that a scan can be segmented while a model trains.
        self.worker, self.trainer = Worker(later), Worker(later)
        self.annotator: Annotator | None = None
        self.proposer: Proposer | None = None
        self.templateEditor: TemplateEditor | None = None
        self.events = Events()
        # By node, not by its ID: a closed scene's IDs are used again.
        self._corrections: dict[Node, Correction] = {}
        self._observers, self._focus = Observers(), Focus(scene, self.events.volumeShown.emit)
        self._observers.add(scene, scene.StartCloseEvent, self._forgetScene)

    def _forgetScene(self) -> None:
        self.closeDataset(removeNodes=False)
        if self.templateEditor is not None:
            self.templateEditor.close(removeNodes=False)
            self.templateEditor = None
        for correction in self._corrections.values():
            correction.close()
        self._corrections.clear()
        # The worker holds the scan in memory.
        self.worker.cancel()

    def cancel(self) -> None:
        self.worker.cancel()
        self.trainer.cancel()

    def close(self) -> None:
        self._observers.clear()
        self._focus.close()
        self.worker.changed.disconnectAll()
        self.trainer.changed.disconnectAll()
        self.events.disconnectAll()
        self._forgetScene()
        self.trainer.cancel()

    def results(self) -> list[ResultNodes]:
        """Return the scene's results, the latest last, including those of a scene that was loaded."""
        found = [] if self.scene.IsClosing() else Record.findNodes(self.scene, KIND)
        return [nodes for node in found if (nodes := ResultNodes(node)).volume is not None]

    def correction(self, nodes: ResultNodes) -> Correction:
        if nodes.node not in self._corrections:
            if nodes.node.GetScene() is None or nodes.volume is None:
                raise GraphSegError("The result is no longer in the scene.")
            self._corrections[nodes.node] = Correction(nodes, self.worker, self._later, self.events)
        return self._corrections[nodes.node]

    def earlierResult(self, nodes: ResultNodes) -> ResultNodes | None:
        """Return the result that the volume had before this one."""
        own = [each for each in self.results() if each.volume is nodes.volume]
        return next((earlier for earlier, later in pairwise(own) if later.node is nodes.node), None)

    @staticmethod
    def _ifUnmoved[Reply](volumes: Sequence[Node], finish: Callable[[Reply], Any]) -> Callable[[Reply], Any]:
        """Guard `finish` against volumes that were removed, changed or moved while the worker ran."""

        def keys() -> list[object]:
            return [each and each.GetScene() and volumeKey(each, Placement.of(each)) for each in volumes]

        before = keys()

        def guarded(reply: Reply) -> Any:
            if keys() != before:
                raise GraphSegError("The volume was changed, moved or removed meanwhile; segment it again.")
            return finish(reply)

        return guarded

    def segment(
        self,
        volume: Node,
        model: PathLike | None = None,
        *,
        levels: int | Sequence[float] = 5,
        solver: str | None = None,
        callback: Callback | None = None,
    ) -> Any:
        """Segment a volume into ResultNodes. `levels` is the number of axial curves, or their S coordinates."""
        return self.worker.run(
            lambda: SegmentRequest(volumeFor(self.worker, volume), _text(model), solver, levels),
            self._ifUnmoved([volume], lambda findings: self._show(volume, findings, model, solver, levels)),
            callback,
        )

    def _show(
        self,
        volume: Node,
        findings: Findings,
        model: PathLike | None,
        solver: str | None = None,
        levels: Levels = CURVE_LEVELS,
        isTemplate: bool = False,
    ) -> ResultNodes:
        """Add a result. An earlier one of the same structures stays in the scene, hidden, for Undo to bring back."""
        nodes, names = (
            ResultNodes.create(volume, _text(model), solver, levels),
            [each.name for each in findings.outlines],
        )
        nodes.set("template", isTemplate)
        for other in self.results():
            alike = [each["name"] for each in other.measurements] == names and other.get("model") == nodes.get("model")
            if other.volume is volume and other.node is not nodes.node and alike and other.one("replacedBy") is None:
                other.node.SetNodeReferenceID("replacedBy", nodes.node.GetID())
        self.correction(nodes).show(findings).jumpTo(findings)
        return nodes

    def segmentPair(
        self, first: Node, second: Node, model: PathLike | None = None, callback: Callback | None = None
    ) -> Any:
        """Segment two volumes of one patient jointly; the value is (both ResultNodes, rows of the change).

        Later, either result's `change()` gives those rows as the results are then.
        """

        def finish(found: list[Findings]) -> tuple[list[ResultNodes], list[dict[str, Any]]]:
            later, earlier = self._show(second, found[1], model), self._show(first, found[0], model)
            earlier.pairWith(later)
            return [earlier, later], earlier.change()

        return self.worker.run(
            lambda: PairRequest(describeVolume(first), describeVolume(second), _text(model)),
            self._ifUnmoved([first, second], finish),
            callback,
        )

    def segmentFiles(
        self,
        images: Sequence[PathLike],
        out: PathLike,
        model: PathLike | None = None,
        *,
        callback: Callback | None = None,
        **options: Any,
    ) -> Any:
        """Do what `graphseg segment` does, without loading the scans; the value is the rows of results.csv."""
        request = BatchRequest([Path(each).absolute() for each in images], Path(out).absolute(), _text(model), options)
        return self.trainer.run(lambda: request, list, callback)

    def measure(self, nodes: ResultNodes, kind: str, callback: Callback | None = None) -> Any:
        """Draw the lines of "cardiothoracic-ratio" or "joint-gap" on a 2D result; the value is the measurement's."""

        def finish(measured: Measurement) -> float:
            for node, ends in zip(
                nodes.ensure("lines", "vtkMRMLMarkupsLineNode", list(measured.lines)),
                measured.lines.values(),
                strict=True,
            ):
                markups.setPoints(node, [("", end) for end in ends])
            return measured.value

        def request() -> LinesRequest:
            curves = [markups.readCurve(node, inWorld=False) for node in nodes.curves]
            return LinesRequest(volumeFor(self.worker, nodes), kind, curves)

        return self.worker.run(request, finish, callback)

    def _withPlan(self, nodes: ResultNodes, value: Any, callback: Callback | None) -> Any:
        """A caller who waits for a correction also waits for the plan to follow it."""
        if callback is None:
            self.correction(nodes).planner.current()
        return value

    def refit(self, nodes: ResultNodes, *, discardEdits: bool = False, callback: Callback | None = None) -> Any:
        """Refit to the points of `nodes.pins`, `inside` and `outside`. That replaces edits by hand only if asked to."""
        return self._withPlan(nodes, self.correction(nodes).refit(discardEdits, callback), callback)

    def undoPins(self, nodes: ResultNodes, *, discardEdits: bool = False, callback: Callback | None = None) -> Any:
        """Take back the last refit. Edits by hand that it replaced come back."""
        return self._withPlan(nodes, self.correction(nodes).undo(discardEdits, callback), callback)

    def undoSegment(self, nodes: ResultNodes) -> ResultNodes:
        """Remove a result, keeping a copy of any edits, and return the volume's earlier one with its corrections."""
        if (earlier := self.earlierResult(nodes)) is None:
            raise GraphSegError("The volume has no earlier result.")
        self.correction(nodes).keepEdits()
        self._corrections.pop(nodes.node).close()
        for kind in POINT_KINDS:
            markups.stopPlacingOn(nodes.points(kind))
        nodes.remove()
        focusOnShown(self.scene)
        return earlier

    def setCurveLevels(
        self, nodes: ResultNodes, levels: int | Sequence[float], callback: Callback | None = None
    ) -> Any:
        nodes.set("levels", levels)
        return self.correction(nodes).update(callback)

    def planner(self, nodes: ResultNodes) -> Planner:
        """Return what holds a result's parts and plans its resection, up to date with any edits."""
        return self._settled(nodes).planner.current()

    def divide(self, nodes: ResultNodes, subdivision: PathLike = "couinaud", callback: Callback | None = None) -> Any:
        """Divide the liver into Couinaud's segments, or a structure as a .gsm file says; the value is the Planner."""
        name = "couinaud" if subdivision == "couinaud" else str(Path(subdivision).absolute())
        return self.correction(nodes).planner.divide(name, callback)

    def _settled(self, nodes: ResultNodes) -> Correction:
        if (correction := self.correction(nodes)).isEdited():
            correction.measure()
        return correction

    def export(self, nodes: ResultNodes, folder: PathLike, overwrite: bool = False) -> list[Path]:
        """Write the masks, the surfaces and the tables, with any edits, parts and plan."""
        if (planner := self._settled(nodes).planner).subdivision:
            planner.update(withParts=True)
        return exporting.exportFiles(nodes, Path(folder), overwrite)

    def report(
        self, nodes: ResultNodes, path: PathLike, overwrite: bool = False, callback: Callback | None = None
    ) -> Any:
        """Write the page to print and sign, as HTML, of the result as it is now; the value is its path."""
        exporting.checkAbsent([path := Path(path).absolute()], overwrite)
        planner, about = self.planner(nodes), nodes.get("about") or about_model(gs.load_model(nodes.get("model")))
        result, choices = (
            exporting.corrected(nodes, exporting.segmentSets(nodes)["labels"]),
            planner.choices() if planner.subdivision else None,
        )
        return self.worker.run(
            lambda: ReportRequest(volumeFor(self.worker, nodes), about, result, choices, path), Path, callback
        )

    def exportDicom(
        self, nodes: ResultNodes, folder: PathLike, overwrite: bool = False, callback: Callback | None = None
    ) -> Any:
        """Write labels.dcm, and a DICOM SEG for any parts and plan; the value is their paths. They name the patient."""
        source = exporting.dicomSource(self.planner(nodes).result)
        results = {
            Path(folder, f"{stem}.dcm").absolute(): exporting.corrected(nodes, found)
            for stem, found in exporting.segmentSets(nodes).items()
        }
        exporting.checkAbsent(results, overwrite)
        return self.worker.run(lambda: DicomSegRequest(volumeFor(self.worker, nodes), *source, results), list, callback)

    def loadDemo(self, callback: Callback | None = None) -> Any:
        """Add a phantom; the value is (its volume node, a model file for it). The first time, that model is trained."""

        def finish(answer: tuple[Image, Path]) -> tuple[Node, str]:
            views.showVolume(volume := addVolume(self.scene, answer[0], "GraphSeg phantom"))
            return volume, str(answer[1])

        folder = Path(slicer.app.temporaryPath or tempfile.gettempdir()) / "GraphSegDemo"
        return self.worker.run(lambda: DemoRequest(folder), finish, callback)

    def editTemplate(self, volume: Node, ras: Sequence[float] = (0, 0, 0)) -> TemplateEditor:
        """Start a shape-loci template on the volume's axial slice through a point."""
        if self.templateEditor is not None:
            self.templateEditor.close()
        self.templateEditor = TemplateEditor(self.scene, volume, flipped(ras), self._later, self.events)
        views.showVolume(volume)
        return self.templateEditor

    def fitTemplate(
        self,
        volume: Node,
        template: PathLike | gs.Model,
        ras: Sequence[float] | None = None,
        callback: Callback | None = None,
    ) -> Any:
        """Fit a template, from the slice through a point or else the best one; the value is its ResultNodes.

        Their roles `strain` and `posterior` hold the links, coloured by their deformation, and the posterior's plot.
        """

        def finish(fit: TemplateFindings) -> ResultNodes:
            nodes = self._show(volume, fit.findings, None, isTemplate=True)
            (links,) = nodes.ensure("strain", "vtkMRMLModelNode", ["Link deformation"])
            models.setEdges(links, fit.sites, fit.links, fit.strains)
            rows = [{"iteration": str(number), "log posterior": value} for number, value in enumerate(fit.posteriors)]
            chart = tables.addChart(self.scene, "Posterior", rows, "log posterior", bars=False)
            nodes.node.SetNodeReferenceID("posterior", chart.GetID())
            return nodes

        def request() -> TemplateRequest:
            model = template if isinstance(template, gs.Model) else gs.load_model(template)
            if not is_template(model):
                raise GraphSegError(f"{template} is a graph model, not a template; use it in the Segment tab.")
            return TemplateRequest(volumeFor(self.worker, volume), model, None if ras is None else flipped(ras))

        return self.worker.run(request, self._ifUnmoved([volume], finish), callback)

    def openDataset(self, folder: PathLike) -> Annotator:
        """Open a dataset for annotation, or make one."""
        self.closeDataset()
        self.annotator = Annotator(self.scene, folder, self._later, self.events)
        self.proposer = Proposer(self.annotator, self.worker, self.trainer, self._later, self.events)
        return self.annotator

    def resumeDataset(self) -> Annotator | None:
        """Go on with the dataset and case that a loaded scene had open, if the folder is still there."""
        folder = Annotator.savedFolder(self.scene)
        if folder is not None and self.annotator is None and folder.exists():
            self.openDataset(folder)
        return self.annotator

    def closeDataset(self, removeNodes: bool = True) -> None:
        if self.annotator is not None and self.proposer is not None:
            self.proposer.close()
            self.annotator.close(removeNodes)
            self.annotator = self.proposer = None

    @property
    def _proposer(self) -> Proposer:
        if self.proposer is None:
            raise GraphSegError("Open a dataset and a case first.")
        return self.proposer

    def preannotate(self, model: PathLike | None, callback: Callback | None = None) -> Any:
        """Fill in what the open case lacks with the model's proposal, as a draft; the value is the model's title."""
        return self._proposer.propose(_text(model), False, callback)

    def preannotateAll(self, model: PathLike | None, callback: Callback | None = None) -> Any:
        """Do that for every case that nobody has worked on; the value lists them. `annotator.undo` takes it back."""
        return self._proposer.proposeAll(_text(model), callback)

    def refitCase(self, model: PathLike | None, *, discardEdits: bool = False, callback: Callback | None = None) -> Any:
        """Refit the open case to the points of `proposer.points(kind)`. That replaces other work only if asked to."""
        if self._proposer.wouldReplaceWork() and not discardEdits:
            raise GraphSegError(EDITED_CASE)
        return self._proposer.propose(_text(model), True, callback)

    def addFolder(self, folder: PathLike, callback: Callback | None = None) -> Any:
        """Add every scan in a folder to the open dataset; the value has the `new` cases, and what was `skipped`."""
        if (annotator := self.annotator) is None:
            raise GraphSegError("Open or create a dataset first.")

        def finish(added: Added) -> Added:
            annotator.sources |= added.sources
            if self.annotator is annotator and annotator.case is None and added.new:
                annotator.openCase(added.new[0])
            return added

        return self._onDataset(AddScansRequest(annotator.workspace.source, Path(folder).absolute()), finish, callback)

    def exportCohort(
        self, source: PathLike, out: PathLike, overwrite: bool = False, callback: Callback | None = None
    ) -> Any:
        """Do what `graphseg export` does, from a dataset or a folder of results; the value is the table's rows."""
        exporting.checkAbsent([Path(out, "cohort.csv")], overwrite)
        return self._onDataset(CohortRequest(Path(source).absolute(), Path(out).absolute(), overwrite), list, callback)

    def _onDataset[Reply](
        self, request: Request[Reply], finish: Callable[[Reply], Any], callback: Callback | None
    ) -> Any:
        if self.annotator is not None:
            self.annotator.save()
        return self.trainer.run(lambda: request, finish, callback)

    def checkDataset(self, dataset: PathLike, labels: str | None = None, callback: Callback | None = None) -> Any:
        """The value has the number of `cases`, the `structures` by label value, and a list of `problems`."""
        return self._onDataset(CheckRequest(Path(dataset).absolute(), labels), dict, callback)

    def train(
        self,
        dataset: PathLike,
        out: PathLike,
        *,
        overwrite: bool = False,
        callback: Callback | None = None,
        **options: Any,
    ) -> Any:
        """Train and save a model; the value is its path. `options` are those of `GraphSegLib.train`."""
        if Path(out).exists() and not overwrite:
            raise GraphSegError(f"{out} exists; choose another name.")
        return self._onDataset(TrainRequest(Path(dataset).absolute(), Path(out).absolute(), options), str, callback)

    def crossval(self, dataset: PathLike, out: PathLike, *, callback: Callback | None = None, **options: Any) -> Any:
        """Cross-validate into the folder `out`; the value is (rows, table node, chart node)."""

        def finish(rows: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], Node, Node]:
            tables.setRows(table := addNode(self.scene, "vtkMRMLTableNode", "Cross-validation"), rows)
            measure = next(
                name for name in ("dice", "point_error", "curve_distance") if any(name in row for row in rows)
            )
            cases: dict[str, dict[str, Any]] = {}
            for row in (row for row in rows if measure in row):
                cases.setdefault(row["case"], {"case": row["case"]})[f"{row['structure']} {measure}"] = row[measure]
            chart = tables.addChart(
                self.scene, "Cross-validation", list(cases.values()), measure.replace("_", " "), bars=True
            )
            return rows, table, chart

        return self._onDataset(
            CrossvalRequest(Path(dataset).absolute(), Path(out).absolute(), options), finish, callback
        )

    def showMeanShape(self, model: PathLike | None = None, callback: Callback | None = None) -> Any:
        """Add a node for each mean shape's graph, its edges coloured by how much they vary (thesis Fig. 3.7)."""

        def finish(graphs: list[MeanShape]) -> list[Node]:
            nodes, shown, start = [], [], 0.0
            for graph in graphs:
                # Each mean is about its own centre, so they stand side by side.
                points = np.pad(graph.points, [(0, 0), (0, 3 - graph.points.shape[1])])
                shown.append(points + np.array([start - points[:, 0].min(), 0, 0]))
                start += 1.15 * np.ptp(graph.points[:, 0])
                nodes.append(addNode(self.scene, "vtkMRMLModelNode", f"{graph.name} mean shape"))
                models.setEdges(nodes[-1], shown[-1], graph.edges, graph.deviations, projected=False)
            views.lookAt(self.scene, np.vstack(shown), slices=False)
            return nodes

        return self.worker.run(lambda: MeanShapeRequest(_text(model)), finish, callback)

    def showCostMap(
        self, volume: Node, landmark: str, model: PathLike | None = None, callback: Callback | None = None
    ) -> Any:
        """Lay a landmark's appearance cost over a volume (thesis Fig. 3.12), as a node, blue where it fits."""

        def finish(costs: Image) -> Node:
            node = addVolume(self.scene, costs, f"{landmark} cost")
            node.GetDisplayNode().SetAndObserveColorNodeID(models.heatColors(self.scene).GetID())
            node.SetNodeReferenceID(SOURCE_ROLE, volume.GetID())
            views.showVolume(volume)
            slicer.util.setSliceViewerLayers(foreground=node, foregroundOpacity=0.5)
            views.lookAt(self.scene, costs.grid.corners)
            return node

        return self.worker.run(
            lambda: CostMapRequest(volumeFor(self.worker, volume), _text(model), landmark), finish, callback
        )
