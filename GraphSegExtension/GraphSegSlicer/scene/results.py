"""The nodes of one segmentation result."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.files import change_rows, write_labels, write_surfaces, write_table
from GraphSegLib.frontend.findings import Findings
from GraphSegLib.frontend.geometry import Array, Grid, Scan

from . import markups, models, segments, tables, views
from .following import FollowingRecord
from .nodes import Node, Record, addNode, removeNode
from .volumes import linearToWorld

KIND = "result"
COLUMNS = {
    "name": "Structure",
    "volume_ml": "Volume (ml)",
    "area_mm2": "Area (mm2)",
    "mean_intensity": "Mean HU or grey value",
    "length_mm": "Head-to-foot length (mm)",
}


class ResultNodes(FollowingRecord):
    """`segmentation`, `surfaces`, `curves`, `table`, `landmarks` and `pins` of a result."""

    @classmethod
    def create(cls, volume: Node, model: str | None, solver: str | None, levels: Any) -> "ResultNodes":
        nodes = cls(Record.createNode(volume.GetScene(), KIND))
        nodes.node.SetNodeReferenceID("volume", volume.GetID())
        for key, value in ("model", model), ("solver", solver), ("levels", levels), ("pinHistory", [[]]):
            nodes.set(key, value)
        nodes.follow()
        return nodes

    segmentation = property(lambda self: self.one("segmentation"))
    surfaces = property(lambda self: self.many("surfaces"))
    curves = property(lambda self: self.many("curves") + self.many("openCurves"))
    table = property(lambda self: self.one("table"))
    landmarks = property(lambda self: self.one("landmarks"), doc="The model's named points, if it has any.")
    measurements = property(lambda self: self.get("measurements", []), doc="As in report.json.")
    notes = property(
        lambda self: [*filter(None, [self.mismatch]), *self.get("notes", [])], doc="Reasons to look twice."
    )
    edited = property(
        lambda self: self.get("edited", False), doc="Whether the segments were changed since the last fit."
    )

    @property
    def pins(self) -> Node:
        if (node := self.one("pins")) is None:
            (node,) = self.ensure("pins", "vtkMRMLMarkupsFiducialNode", ["GraphSeg pins"])
            node.SetControlPointLabelFormat("pin %d")
            node.GetDisplayNode().SetSelectedColor(0.2, 1.0, 0.3)
            node.GetDisplayNode().SetPointLabelsVisibility(False)
        return node

    def rows(self) -> list[dict[str, Any]]:
        remark = " ".join([*self.notes, "Edited by hand." if self.edited else "", self.get("counts", "")]).strip()
        return [
            {title: each[key] for key, title in COLUMNS.items() if key in each} | {"Note": remark}
            for each in self.measurements
        ]

    def show(self, findings: Findings) -> None:
        name, grid = self.volume.GetName(), findings.grid
        if findings.outlines and self.segmentation is None:
            (node,) = self.ensure("segmentation", "vtkMRMLSegmentationNode", [f"{name} segmentation"])
            segments.setReference(node, self.volume, grid)
            node.GetDisplayNode().SetOpacity2DFill(0.25)
        for outline in findings.outlines:
            if outline.mask is not None:
                segments.setSegment(self.segmentation, outline.segment, grid)

        solid = [outline for outline in findings.outlines if outline.surface is not None]
        colors = {
            segments.labelOf(each): each.GetColor()
            for each in (segments.segmentsOf(self.segmentation) if solid else [])
        }
        for node, outline in zip(
            self.ensure("surfaces", "vtkMRMLModelNode", [f"{o.name} surface" for o in solid]), solid, strict=True
        ):
            assert outline.surface is not None
            models.setSurface(node, outline.surface, outline.costs)
            node.GetDisplayNode().SetColor(colors.get(outline.label, outline.color))
        markups.setCurves(self, findings.curves, editable=False)
        if findings.points:
            (node,) = self.ensure("landmarks", "vtkMRMLMarkupsFiducialNode", [f"{name} landmarks"])
            markups.setPoints(node, list(findings.points.items()))
            node.SetLocked(True)

        self.set("measurements", [outline.measurements for outline in findings.outlines])
        if not self.edited:
            self.set("notes", findings.notes)
            self.set("counts", findings.counts)
        self.set("grid", [grid.shape, grid.affine.tolist()])
        if self.segmentation is not None and not self.edited:
            segments.setFlagged(self.segmentation, bool(self.notes))
        self.showTables()

    def showTables(self) -> None:
        if self.segmentation is not None:
            (table,) = self.ensure("table", "vtkMRMLTableNode", [f"{self.volume.GetName()} measurements"])
            tables.setRows(table, self.rows())
        if (table := self.one("change")) is not None:
            tables.setRows(table, self.change())

    def pairWith(self, later: "ResultNodes") -> None:
        """Keep a table of the change to a later result, which follows both."""
        table = addNode(self.scene, "vtkMRMLTableNode", "Change")
        for each, (role, node) in product(
            (self, later), {"earlier": self.node, "later": later.node, "change": table}.items()
        ):
            each.node.SetNodeReferenceID(role, node.GetID())
        self.showTables()

    def change(self) -> list[dict[str, Any]]:
        """Return the change between the pair that this result is one of, as both are now; nothing if there is none."""
        pair = [ResultNodes(node) for role in ("earlier", "later") if (node := self.one(role)) is not None]
        if len(pair) < 2 or any(each.volume is None for each in pair):
            return []
        return change_rows(*({"notes": each.notes, "structures": each.measurements} for each in pair))

    def remove(self) -> None:
        for node in *self.owned(), *(each for role in ("table", "bend", "follower") for each in self.many(role)):
            removeNode(node)
        self.scene.RemoveNode(self.node)

    def jumpTo(self, findings: Findings) -> None:
        places: list[Array] = [*findings.points.values(), *(curve.points for curve in findings.curves.values())]
        places += [outline.surface.vertices for outline in findings.outlines if outline.surface is not None]
        views.showVolume(self.volume)
        views.lookAt(self.scene, np.vstack(places))

    def colorByCost(self, shown: bool) -> None:
        """Colour the surfaces by how poorly each landmark fits: red is where to look."""
        for node in self.surfaces:
            node.GetDisplayNode().SetScalarVisibility(shown and not self.edited)

    def export(self, folder: Path, overwrite: bool = False) -> list[Path]:
        """Write the mask, the surface and the table as they are now; return their paths."""
        found = segments.readSegments(self.segmentation, inWorld=False) if self.segmentation is not None else []
        if not found:
            raise GraphSegError("This result has no segment to export.")
        paths = [
            folder / "labels.seg.nrrd",
            folder / "measurements.csv",
            *[folder / "surface.stl"] * bool(self.surfaces),
        ]
        if not overwrite and (existing := [path for path in paths if path.exists()]):
            raise GraphSegError(f"{existing[0]} exists; choose another folder.")
        # A non-linear transform cannot be kept on a grid, so the files then stay in the frame of the fit.
        toWorld = linearToWorld(self.segmentation.GetParentTransformNode())
        toWorld, (shape, affine) = np.eye(4) if toWorld is None else toWorld, self.get("grid")
        scan = Scan.blank(Grid(tuple(shape), toWorld @ affine))
        moved = [replace(each, mask=scan.from_space(each.mask.moved(toWorld))) for each in found]
        write_labels(paths[0], moved, scan, self.notes)
        write_table(paths[1], self.rows())
        if self.surfaces:
            write_surfaces(
                paths[2], {k: models.readSurface(node).moved(toWorld) for k, node in enumerate(self.surfaces, 1)}
            )
        return paths
