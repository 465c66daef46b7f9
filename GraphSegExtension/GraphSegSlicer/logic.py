"""All that the module does, on nodes and without Qt."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from GraphSegLib import GraphSegError
from GraphSegLib.evaluation.measurements import Measurement
from GraphSegLib.geometry.image import Image
from GraphSegLib.io.files import PathLike
from GraphSegLib.model import Model, load_model

from .annotation import Annotator
from .correction import Correction, volumeFor
from .scene import markups, models, tables, views
from .scene.nodes import Node, Observers, Record, addNode, flipped
from .scene.results import KIND, ResultNodes
from .scene.volumes import addVolume, describeVolume
from .templating import TemplateEditor
from .worker.messages import Findings, GraphView
from .worker.process import Callback, Later, Worker


def _text(path: PathLike | None) -> str | None:
    return None if path is None else str(Path(path).absolute())


class Logic:
    """Methods that take a `callback` wait and return their value without one.

    With one they return a Job at once, and pass it to the callback when it is done. `model` is a .gsm
    file, or None for the bundled liver model. Errors are raised, or put in the Job, as one sentence.
    """

    def __init__(self, scene: Any, later: Later) -> None:
        self.scene, self._later = scene, later
        # Two processes, so that a scan can be segmented while a model trains.
        self.worker, self.trainer = Worker(later), Worker(later)
        self.annotator: Annotator | None = None
        self.templateEditor: TemplateEditor | None = None
        self._corrections: dict[str, Correction] = {}
        self._observers = Observers()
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
        self.worker.listeners.clear()
        self.trainer.listeners.clear()
        self._forgetScene()
        self.trainer.cancel()

    def results(self) -> list[ResultNodes]:
        """Return the scene's results, the latest last, including those of a scene that was loaded."""
        return [nodes for node in Record.findNodes(self.scene, KIND) if (nodes := ResultNodes(node)).volume is not None]

    def correction(self, nodes: ResultNodes) -> Correction:
        if nodes.node.GetID() not in self._corrections:
            self._corrections[nodes.node.GetID()] = Correction(nodes, self.worker, self._later)
        return self._corrections[nodes.node.GetID()]

    def _find(
        self,
        volume: Node,
        model: PathLike | None,
        solver: str | None,
        levels: Any,
        finish: Callable[[Findings], Any],
        callback: Callback | None,
    ) -> Any:
        settings = {"model": _text(model), "solver": solver, "pins": [], "levels": levels}
        return self.worker.run(
            "segment", lambda: {"volume": volumeFor(self.worker, volume), **settings}, finish, callback
        )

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

        return self._find(volume, model, solver, levels, partial(self._show, volume, model, solver, levels), callback)

    def _show(
        self, volume: Node, model: PathLike | None, solver: str | None, levels: Any, findings: Findings
    ) -> ResultNodes:
        if volume.GetScene() is None:
            raise GraphSegError("The volume is no longer in the scene.")
        nodes = ResultNodes.create(volume, _text(model), solver, levels)
        self.correction(nodes).show(findings).jumpTo(findings)
        return nodes

    def segmentPair(
        self, first: Node, second: Node, model: PathLike | None = None, callback: Callback | None = None
    ) -> Any:
        """Segment two volumes of one patient jointly; the value is (both ResultNodes, rows of the change)."""

        def finish(
            answer: tuple[list[Findings], list[dict[str, Any]]],
        ) -> tuple[list[ResultNodes], list[dict[str, Any]]]:
            tables.setRows(addNode(self.scene, "vtkMRMLTableNode", "Change"), answer[1])
            return [
                self._show(volume, model, None, 5, found)
                for volume, found in zip((first, second), answer[0], strict=True)
            ], answer[1]

        return self.worker.run(
            "pair",
            lambda: {"first": describeVolume(first), "second": describeVolume(second), "model": _text(model)},
            finish,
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
        arguments = {"images": list(map(_text, images)), "out": _text(out), "model": _text(model), "options": options}
        return self.trainer.run("batch", lambda: arguments, list, callback)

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

        def arguments() -> dict[str, Any]:
            return {
                "volume": volumeFor(self.worker, nodes.volume),
                "kind": kind,
                "curves": list(map(markups.readCurve, nodes.curves)),
            }

        return self.worker.run("measureLines", arguments, finish, callback)

    def refit(self, nodes: ResultNodes, *, discardEdits: bool = False, callback: Callback | None = None) -> Any:
        """Refit through the points of `nodes.pins`. Edits by hand are discarded only if that is asked for."""
        return self.correction(nodes).refit(discardEdits, callback)

    def undoPins(self, nodes: ResultNodes, *, discardEdits: bool = False, callback: Callback | None = None) -> Any:
        return self.correction(nodes).undo(discardEdits, callback)

    def setCurveLevels(
        self, nodes: ResultNodes, levels: int | Sequence[float], callback: Callback | None = None
    ) -> Any:
        nodes.set("levels", levels)
        return self.correction(nodes).update(callback)

    def export(self, nodes: ResultNodes, folder: PathLike, overwrite: bool = False) -> list[Path]:
        """Write the mask, the surface and the table, with any edits."""
        if self.correction(nodes).isEdited():
            self.correction(nodes).measure()
        return nodes.export(Path(folder), overwrite)

    def loadDemo(self, callback: Callback | None = None) -> Any:
        """Add a phantom; the value is (its volume node, a model file for it). The first time, that model is trained."""

        def finish(answer: tuple[Image, str]) -> tuple[Node, str]:
            views.showVolume(volume := addVolume(self.scene, answer[0], "GraphSeg phantom"))
            return volume, answer[1]

        folder = Path(slicer.app.temporaryPath or tempfile.gettempdir()) / "GraphSegDemo"
        return self.worker.run("demo", lambda: {"folder": str(folder)}, finish, callback)

    def editTemplate(self, volume: Node, ras: Sequence[float] = (0, 0, 0)) -> TemplateEditor:
        """Start a shape-loci template on the volume's axial slice through a point."""
        if self.templateEditor is not None:
            self.templateEditor.close()
        self.templateEditor = TemplateEditor(self.scene, volume, flipped(ras), self._later)
        return self.templateEditor

    def fitTemplate(
        self,
        volume: Node,
        template: PathLike | Model,
        ras: Sequence[float] | None = None,
        callback: Callback | None = None,
    ) -> Any:
        """Fit a template, from the slice through a point or else the best one; the value is its ResultNodes.

        Their roles `strain` and `posterior` hold the links, coloured by their deformation, and the posterior's plot.
        """

        def finish(answer: tuple[Findings, Any, Any]) -> ResultNodes:
            findings, fit, sites = answer
            nodes = self._show(volume, None, None, 5, findings)
            nodes.set("template", True)
            models.setEdges(
                nodes.ensure("strain", "vtkMRMLModelNode", ["Link deformation"])[0],
                sites,
                fit.template.links,
                fit.strains,
            )
            rows = [{"iteration": str(number), "log posterior": value} for number, value in enumerate(fit.posteriors)]
            nodes.node.SetNodeReferenceID(
                "posterior", tables.addChart(self.scene, "Posterior", rows, "log posterior", bars=False).GetID()
            )
            return nodes

        def arguments() -> dict[str, Any]:
            model = template if isinstance(template, Model) else load_model(template)
            if model.anatomy.locator is None:
                raise GraphSegError(f"{template} is a graph model, not a template; use it in the Segment tab.")
            return {
                "volume": volumeFor(self.worker, volume),
                "model": model,
                "at": None if ras is None else flipped(ras),
            }

        return self.worker.run("fitTemplate", arguments, finish, callback)

    def openDataset(self, folder: PathLike) -> Annotator:
        """Open a dataset for annotation, or make one."""
        self.closeDataset()
        self.annotator = Annotator(self.scene, folder, self._later)
        return self.annotator

    def resumeDataset(self) -> Annotator | None:
        """Go on with the dataset and case that a loaded scene had open, if the folder is still there."""
        folder = Annotator.savedFolder(self.scene)
        if folder is not None and self.annotator is None and (folder / "images").is_dir():
            self.openDataset(folder)
        return self.annotator

    def closeDataset(self, removeNodes: bool = True) -> None:
        if self.annotator is not None:
            self.annotator.close(removeNodes)
            self.annotator = None

    def preannotate(self, model: PathLike | None, callback: Callback | None = None) -> Any:
        """Fill in what the open case lacks with the model's proposal. It stays a draft until it is accepted."""
        if (annotator := self.annotator) is None or (case := annotator.case) is None:
            raise GraphSegError("Open a dataset and a case first.")

        def finish(findings: Findings) -> None:
            if self.annotator is not annotator or annotator.case is not case:
                raise GraphSegError("The case was closed before its pre-annotation was ready.")
            annotator.propose(findings)

        return self._find(case.volume, model, None, 0, finish, callback)

    def _onDataset(
        self, job: str, dataset: PathLike, finish: Callable[[Any], Any], callback: Callback | None, **arguments: Any
    ) -> Any:
        if self.annotator is not None:
            self.annotator.save()
        return self.trainer.run(job, lambda: {"dataset": _text(dataset), **arguments}, finish, callback)

    def checkDataset(self, dataset: PathLike, labels: str | None = None, callback: Callback | None = None) -> Any:
        """The value has the number of `cases`, the `structures` by label value, and a list of `problems`."""
        return self._onDataset("check", dataset, dict, callback, labels=labels)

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
        return self._onDataset("train", dataset, str, callback, out=_text(out), options=options)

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

        return self._onDataset("crossval", dataset, finish, callback, out=_text(out), options=options)

    def showMeanShape(self, model: PathLike | None = None, callback: Callback | None = None) -> Any:
        """Add a node for each mean shape's graph, its edges coloured by how much they vary (thesis Fig. 3.7)."""

        def finish(graphs: list[GraphView]) -> list[Node]:
            nodes, shown, start = [], [], 0.0
            for graph in graphs:
                # Each mean is about its own centre, so they stand side by side.
                shown.append(graph.points + np.array([start - graph.points[:, 0].min(), 0, 0]))
                start += 1.15 * np.ptp(graph.points[:, 0])
                nodes.append(addNode(self.scene, "vtkMRMLModelNode", f"{graph.name} mean shape"))
                models.setEdges(nodes[-1], shown[-1], graph.edges, graph.deviations, projected=False)
            views.lookAt(self.scene, np.vstack(shown), slices=False)
            return nodes

        return self.worker.run("graphs", lambda: {"model": _text(model)}, finish, callback)

    def showCostMap(
        self, volume: Node, landmark: str, model: PathLike | None = None, callback: Callback | None = None
    ) -> Any:
        """Lay a landmark's appearance cost over a volume (thesis Fig. 3.12), as a node, blue where it fits."""

        def finish(costs: Image) -> Node:
            node = addVolume(self.scene, costs, f"{landmark} cost")
            node.GetDisplayNode().SetAndObserveColorNodeID(models.heatColors(self.scene).GetID())
            views.showVolume(volume)
            slicer.util.setSliceViewerLayers(foreground=node, foregroundOpacity=0.5)
            views.lookAt(self.scene, costs.grid.corners)
            return node

        settings = {"model": _text(model), "landmark": landmark}
        return self.worker.run(
            "costMap", lambda: {"volume": volumeFor(self.worker, volume), **settings}, finish, callback
        )
