"""The nodes of the case that is being annotated."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from GraphSegLib.frontend.files import Segment
from GraphSegLib.frontend.geometry import Array, Drawing, Scan

from . import markups, models, pins, segments, views
from .nodes import Node, Record, addNode
from .volumes import addVolume

ROLES = ("volume", "points", "edges", "segmentation", "curves", "openCurves", *pins.ROLES)


class CaseNodes:
    """The `volume`, its landmarks as `points`, the graph's `edges`, a `segmentation` and any drawn `curves`."""

    def __init__(self, record: Record, name: str, scan: Scan, found: Sequence[Segment]) -> None:
        self.name, self._record = name, record
        earlier = (last := record.one("volume")) and last.GetDisplayNode()
        # A window that the user has set stays for the next case.
        window = earlier and not earlier.GetAutoWindowLevel() and (earlier.GetWindow(), earlier.GetLevel())
        record.drop(*ROLES)
        image = scan.in_space(scan.image)
        self.grid, self.scan = image.grid, scan
        self.volume = addVolume(record.scene, image, name)
        if window:
            self.volume.GetDisplayNode().SetAutoWindowLevel(False)
            self.volume.GetDisplayNode().SetWindowLevel(*window)
        record.node.AddNodeReferenceID("volume", self.volume.GetID())
        (self.points,) = record.ensure("points", "vtkMRMLMarkupsFiducialNode", [f"{name} landmarks"])
        (self.edges,) = record.ensure("edges", "vtkMRMLModelNode", [f"{name} graph"])
        (self.segmentation,) = record.ensure("segmentation", "vtkMRMLSegmentationNode", [f"{name} labels"])
        self.points.GetDisplayNode().SetGlyphScale(2.0)
        segments.setReference(self.segmentation, self.volume, self.grid)
        self.segmentation.GetDisplayNode().SetOpacity2DFill(0.25)
        self.setSegments(found)
        views.showVolume(self.volume)
        outlined = [scan.in_space(each.mask).grid.corners for each in found if each.mask.array.any()]
        views.lookAt(record.scene, np.vstack(outlined or [self.grid.corners]))

    def setSegments(self, found: Sequence[Segment]) -> None:
        """Show just these segments, which are in the scan's working coordinates."""
        self.segmentation.GetSegmentation().RemoveAllSegments()
        for segment in found:
            self.setSegment(replace(segment, mask=self.scan.in_space(segment.mask)))

    def setSegment(self, segment: Segment) -> None:
        segments.setSegment(
            self.segmentation, replace(segment, mask=segments.onGrid(segment.mask, self.grid)), self.grid
        )

    @property
    def curves(self) -> list[Node]:
        return self._record.many("curves") + self._record.many("openCurves")

    def addCurve(self, name: str) -> Node:
        node = addNode(self._record.scene, "vtkMRMLMarkupsClosedCurveNode", name)
        node.SetName(name)
        node.SetCurveTypeToLinear()
        node.GetDisplayNode().SetPropertiesLabelVisibility(False)
        node.GetDisplayNode().SetGlyphScale(1.2)
        node.GetDisplayNode().SetSelectedColor(1.0, 0.85, 0.2)
        self._record.node.AddNodeReferenceID("curves", node.GetID())
        return node

    def names(self) -> list[str]:
        """Return the landmark name of each control point; it is empty for a point that was just added."""
        return [self.points.GetNthControlPointDescription(k) for k in range(self.points.GetNumberOfControlPoints())]

    def placed(self) -> dict[str, Array]:
        return {
            key: at
            for k, key in enumerate(self.names())
            if key and (at := markups.position(self.points, k)) is not None
        }

    def missing(self) -> list[str]:
        return [
            key
            for k, key in enumerate(self.names())
            if self.points.GetNthControlPointPositionStatus(k) == self.points.PositionMissing
        ]

    def drawing(self) -> Drawing:
        curves = {node.GetName(): markups.readCurve(node) for node in self.curves}
        return Drawing(
            self.placed(), {name: curve for name, curve in curves.items() if len(curve.points) > 1 + curve.closed}
        )

    def showPoints(self, names: Sequence[str], placed: Any, missing: Sequence[str]) -> None:
        markups.setPoints(self.points, [(name, placed.get(name)) for name in names])
        for index, name in enumerate(names):
            if name in missing and name not in placed:
                self.points.SetNthControlPointPositionMissing(index)

    def showEdges(self, edges: Sequence[tuple[str, str]]) -> None:
        placed = self.placed()
        numbers = {name: number for number, name in enumerate(placed)}
        pairs = [(numbers[a], numbers[b]) for a, b in edges if a in placed and b in placed]
        models.setEdges(self.edges, np.array(list(placed.values())), np.array(pairs, int))
