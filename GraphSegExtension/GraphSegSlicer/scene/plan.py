"""The nodes of a result's parts and of its planned resection. With the user's choices, they are saved in the scene."""

from functools import lru_cache
from typing import Any

import numpy as np

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.files import Segment
from GraphSegLib.frontend.geometry import Array, Image, masks
from GraphSegLib.frontend.surgery import Choices, PlanFindings, Scheme, load_subdivision, whole_among

from . import markups, segments, tables
from .nodes import Node, Record, flipped, nodesOfClass
from .results import ResultNodes
from .volumes import linearToWorld

TUMOUR_TAG = "GraphSeg.Tumour"
COLUMNS = {"name": "Part", "volume_ml": "Volume (ml)", "share_percent": "Share (%)", "tumour_ml": "Tumour (ml)"}
OWN_ROLES = ("parts", "resection")
PLANE_MM = 260.0


class PlanNodes:
    """The segmentations `parts` and `resection`, the `handles` that move boundaries, and any plane `cut`."""

    def __init__(self, result: ResultNodes) -> None:
        self.result = result

    parts = property(lambda self: self.result.one("parts"))
    resection = property(lambda self: self.result.one("resection"))
    cut = property(lambda self: self.result.one("cut"))
    subdivision = property(lambda self: self.result.get("subdivision"), doc="None until the result is divided.")
    resect = property(lambda self: sorted(self.result.get("resect", [])), doc="The values of the parts to remove.")
    figures = property(lambda self: self.result.get("figures", {}), doc="Empty while they are out of date.")
    rows = property(lambda self: self.figures.get("rows", []), doc="Each part's and each lobe's volume and share.")
    planRows = property(lambda self: self.figures.get("planRows", []), doc="The remnant's, and the resected.")

    @property
    def scheme(self) -> Scheme:
        return _scheme(self.subdivision or "couinaud")

    @property
    def handles(self) -> Node:
        """Points that boundaries pass through, each labelled with its boundary's name."""
        if (node := self.result.one("handles")) is None:
            (node,) = self.result.ensure("handles", "vtkMRMLMarkupsFiducialNode", ["GraphSeg boundaries"])
            node.GetDisplayNode().SetSelectedColor(1.0, 1.0, 1.0)
            node.GetDisplayNode().SetGlyphScale(3.5)
        return node

    def setCut(self, point: Array | None, normal: Array) -> None:
        """Put the plane at an LPS point of the result's frame, or remove it."""
        if point is None:
            return self.result.drop("cut")
        (node,) = self.result.ensure("cut", "vtkMRMLMarkupsPlaneNode", ["GraphSeg cut"])
        node.SetPlaneType(node.PlaneTypePointNormal)
        node.SetOrigin(flipped(point).tolist())
        node.SetNormal(flipped(normal).tolist())
        node.SetSize(PLANE_MM, PLANE_MM)
        display = node.GetDisplayNode()
        display.SetPropertiesLabelVisibility(False)
        display.SetScaleHandleVisibility(False)
        display.SetRotationHandleVisibility(True)
        display.SetTranslationHandleVisibility(True)
        display.SetInteractionHandleScale(1.5)
        display.SetFillOpacity(0.15)
        return display.SetHandlesInteractive(True)

    def plane(self) -> tuple[Array, Array] | None:
        if self.cut is None or not self.cut.GetNumberOfDefinedControlPoints():
            return None
        self.cut.GetOrigin(origin := [0.0] * 3)
        self.cut.GetNormal(normal := [0.0] * 3)
        return flipped(origin), flipped(normal)

    def boundaries(self) -> dict[str, list[list[float]]]:
        found: dict[str, list[list[float]]] = {}
        for name, at in markups.readPoints(node, inWorld=False) if (node := self.result.one("handles")) else []:
            found.setdefault(name, []).append(np.round(at, 3).tolist())
        return found

    def whole(self, subdivision: str | None = None) -> Any:
        """Return the result's segment that its subdivision, or another, divides."""
        own = (
            [each for each in segments.segmentsOf(self.result.segmentation) if not each.HasTag(TUMOUR_TAG)]
            if self.result.segmentation
            else []
        )
        return own[whole_among([each.GetName() for each in own], _scheme(subdivision or self.subdivision))]

    def possibleTumours(self) -> list[tuple[Node, Any]]:
        """Return each segment on this volume, with its node, that no model has made."""
        records = [ResultNodes(node) for node in Record.findNodes(self.result.scene, "result")]
        derived = [each.one(role) for each in records for role in OWN_ROLES]
        fitted = {
            each.segmentation: each.get("fitted", [row["label"] for row in each.measurements]) for each in records
        }
        return [
            (node, segment)
            for node in nodesOfClass(self.result.scene, "vtkMRMLSegmentationNode")
            if node not in derived
            and not node.GetAttribute(segments.COPY)
            and segments.sourceVolume(node) in (self.result.volume, None)
            for segment in segments.segmentsOf(node)
            if segments.labelOf(segment) not in fitted.get(node, [])
        ]

    def tumours(self) -> list[tuple[Node, Any]]:
        return [(node, segment) for node, segment in self.possibleTumours() if segment.HasTag(TUMOUR_TAG)]

    def _inFrame(self, node: Node, segment: Any) -> Image | None:
        mask, parents = (
            segments.readMask(node, segment, inWorld=False),
            (node.GetParentTransformNode(), self.result.one("parent")),
        )
        if mask is None or parents[0] is parents[1]:
            return mask
        theirs, ours = map(linearToWorld, parents)
        if theirs is None or ours is None:
            raise GraphSegError(f"Put {node.GetName()!r} under the same transform as the result's segmentation.")
        return mask.moved(np.linalg.inv(ours) @ theirs)

    def choices(self) -> Choices:
        result, segment = self.result, self.whole()
        if (mask := segments.readMask(result.segmentation, segment, inWorld=False)) is None:
            raise GraphSegError(f"The segment {segment.GetName()!r} is empty.")
        tumours = [(node, found) for node, each in self.tumours() if (found := self._inFrame(node, each))]
        # Painting a tumour in the same segmentation takes its voxels from the organ.
        painted = [found for node, found in tumours if node is result.segmentation]
        whole = Segment(
            segments.labelOf(segment) or 1, segment.GetName(), masks.union([mask, *painted]) if painted else mask
        )
        upright = result.get("upright", {}).get(str(whole.value))
        boundaries = {name: np.array(points) for name, points in self.boundaries().items()}
        return Choices(
            self.subdivision,
            whole,
            upright and np.array(upright),
            self.resect,
            boundaries,
            self.plane(),
            [segments.onGrid(found, result.grid) for _, found in tumours],
        )

    def tableRows(self) -> list[dict[str, Any]]:
        notes = [(self.rows, self.figures.get("note")), (self.planRows, self.planText)]
        return [
            {title: row[key] for key, title in COLUMNS.items() if key in row} | {"Note": note}
            for rows, note in notes
            for row in rows
        ]

    @property
    def planText(self) -> str:
        return " ".join([f"{self.figures.get('description', '').capitalize()}.", *self.figures.get("warnings", [])])

    def setFigures(self, figures: dict[str, Any]) -> None:
        self.result.set("figures", figures)
        (table,) = self.result.ensure(
            "partsTable", "vtkMRMLTableNode", [f"{self.result.volume.GetName()} {self.scheme.name}"]
        )
        tables.setRows(table, self.tableRows())

    def show(self, found: PlanFindings) -> None:
        result, grid = self.result, self.result.grid
        result.showDoubt(None)
        segments.setLabelmap(
            result.ensureSegmentation("parts", self.scheme.name, grid, 0.3), found.labels, found.parts, grid
        )
        if removed := [each for each in found.sides if each.label == 2]:
            segments.setSegment(
                result.ensureSegmentation("resection", "resection", grid, 0.45), removed[0].segment, grid
            )
        else:
            result.drop("resection")
        result.setSurfaces("partSurfaces", found.parts, {})
        result.setSurfaces("sideSurfaces", found.sides, {})
        # The parts take the place of the whole, in 3D and in the slices' fill; in 3D a plan's sides take theirs.
        for node in result.many("partSurfaces"):
            node.GetDisplayNode().SetVisibility3D(not found.sides)
        for label, (_, node) in result.labelledSurfaces("surfaces").items():
            node.GetDisplayNode().SetVisibility3D(label != segments.labelOf(self.whole()))
        identifier = result.segmentation.GetSegmentation().GetSegmentIdBySegment(self.whole())
        result.segmentation.GetDisplayNode().SetSegmentVisibility2DFill(identifier, False)
        handles = {name: points.round(3).tolist() for name, points in found.handles.items()}
        self.setFigures(
            {
                "rows": found.rows,
                "note": found.note,
                "planRows": found.plan_rows,
                "description": found.description,
                "warnings": found.warnings,
                "handles": handles,
            }
        )

    def remove(self) -> None:
        """Take the parts and the plan away, and show the whole again."""
        result = self.result
        result.drop(*OWN_ROLES, "partSurfaces", "sideSurfaces", "partsTable", "handles", "cut")
        for key in "subdivision", "resect", "figures":
            result.node.UnsetParameter(key)
        for node in result.surfaces:
            node.GetDisplayNode().SetVisibility3D(True)
        if result.segmentation is not None:
            result.segmentation.GetDisplayNode().SetAllSegmentsVisibility2DFill(True)


@lru_cache(4)
def _scheme(subdivision: str) -> Scheme:
    return load_subdivision(subdivision).scheme
