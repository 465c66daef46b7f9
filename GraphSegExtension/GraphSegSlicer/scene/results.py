"""The nodes of one segmentation result."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from GraphSegLib.frontend.files import Color, change_rows
from GraphSegLib.frontend.findings import Findings, Outline, doubt_rows
from GraphSegLib.frontend.geometry import Array, Grid

from . import markups, models, segments, tables, views
from .following import FollowingRecord
from .nodes import Node, Record, addNode, removeNode
from .pins import pinNode

KIND = "result"
COLUMNS = {
    "name": "Structure",
    "volume_ml": "Volume (ml)",
    "area_mm2": "Area (mm2)",
    "mean_intensity": "Mean HU or grey value",
    "length_mm": "Head-to-foot length (mm)",
}


class ResultNodes(FollowingRecord):
    """`segmentation`, `surfaces`, `curves`, `table` and `landmarks` of a result; its `pins`, `inside` and `outside`."""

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

    pins = property(lambda self: self.points("border"))
    inside = property(lambda self: self.points("inside"))
    outside = property(lambda self: self.points("outside"))
    doubts = property(lambda self: self.get("doubts", []), doc="The places to check, as in report.json.")

    def points(self, kind: str) -> Node:
        """Return the markups node for "border", "inside" or "outside"."""
        return pinNode(self, kind)

    def showDoubt(self, number: int | None) -> None:
        """Highlight one of the `doubts`, or none, and move the slices there."""
        if number is None:
            return self.drop("doubt")
        (node,), doubt = self.ensure("doubt", "vtkMRMLMarkupsFiducialNode", ["GraphSeg doubt"]), self.doubts[number]
        markups.setPoints(node, [("", doubt["position"])])
        markups.asHighlight(node, doubt["radius"])
        return views.jumpSlices(self.scene, self.inWorld(np.array(doubt["position"])))

    def setSurfaces(self, role: str, outlines: Sequence[Outline], colors: Mapping[int | None, Color]) -> None:
        solid = [outline for outline in outlines if outline.surface is not None]
        names = [f"{outline.name} surface" for outline in solid]
        if list(self.labelledSurfaces(role)) != [outline.label for outline in solid]:
            self.drop(role)
        self.set(role, [(outline.label, outline.name) for outline in solid])
        for node, outline in zip(self.ensure(role, "vtkMRMLModelNode", names), solid, strict=True):
            assert outline.surface is not None
            models.setSurface(node, outline.surface, outline.costs)
            node.GetDisplayNode().SetColor(colors.get(outline.label, outline.color))

    def labelledSurfaces(self, role: str) -> dict[int, tuple[str, Node]]:
        """Return the name and the node of each of a role's surfaces, by its label."""
        known = self.get(role) or [(each["label"], each["name"]) for each in self.measurements]
        return {label: (name, node) for (label, name), node in zip(known, self.many(role), strict=False)}

    def ensureSegmentation(self, role: str, name: str, grid: Grid, fill: float = 0.25) -> Node:
        if (node := self.one(role)) is None:
            (node,) = self.ensure(role, "vtkMRMLSegmentationNode", [f"{self.volume.GetName()} {name}"])
            segments.setReference(node, self.volume, grid)
            node.GetDisplayNode().SetOpacity2DFill(fill)
        return node

    @property
    def grid(self) -> Grid:
        shape, affine = self.get("grid")
        return Grid(tuple(shape), np.array(affine))

    @property
    def remark(self) -> str:
        """What to know of the figures, besides the warnings in `notes`."""
        return " ".join(["Edited by hand."] * self.edited + [self.get("counts", "")]).strip()

    def rows(self) -> list[dict[str, Any]]:
        remark = " ".join([*self.notes, self.remark]).strip()
        return [
            {title: each[key] for key, title in COLUMNS.items() if key in each} | {"Note": remark}
            for each in self.measurements
        ]

    def show(self, findings: Findings) -> None:
        name, grid = self.volume.GetName(), findings.grid
        for outline in findings.outlines:
            if outline.mask is not None:
                segments.setSegment(
                    self.ensureSegmentation("segmentation", "segmentation", grid), outline.segment, grid
                )
        if not self.edited and self.segmentation is not None:
            # A structure that only a point inside had brought back goes with that point.
            segments.removeSegments(
                self.segmentation, {*self.get("fitted", [])} - {each.label for each in findings.outlines}
            )
            self.set("fitted", [outline.label for outline in findings.outlines])

        shown = segments.segmentsOf(self.segmentation) if self.segmentation else []
        self.setSurfaces("surfaces", findings.outlines, {segments.labelOf(each): each.GetColor() for each in shown})
        markups.setCurves(self, findings.curves, editable=False)
        if findings.points:
            (node,) = self.ensure("landmarks", "vtkMRMLMarkupsFiducialNode", [f"{name} landmarks"])
            markups.setPoints(node, list(findings.points.items()))
            node.SetLocked(True)

        self.set("measurements", [outline.measurements for outline in findings.outlines])
        if not self.edited:
            self.set("notes", findings.notes)
            self.set("counts", findings.counts)
            self.set("about", findings.about)
            self.set("lacking", findings.lacking)
            self.set("doubts", doubt_rows(findings.doubts))
            self.set("upright", {label: affine.tolist() for label, affine in findings.upright.items()})
            self.showDoubt(None)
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
        for node in (
            *self.owned(),
            *(each for role in ("table", "partsTable", "bend", "follower") for each in self.many(role)),
        ):
            removeNode(node)
        self.scene.RemoveNode(self.node)

    def jumpTo(self, findings: Findings) -> None:
        places: list[Array] = [*findings.points.values(), *(curve.points for curve in findings.curves.values())]
        places += [outline.surface.vertices for outline in findings.outlines if outline.surface is not None]
        views.showVolume(self.volume)
        views.lookAt(self.scene, np.vstack(places))

    def colorByCost(self, shown: bool) -> None:
        """Colour the surfaces by doubt: red is where to look."""
        for node in self.surfaces:
            node.GetDisplayNode().SetScalarVisibility(shown and not self.edited)
