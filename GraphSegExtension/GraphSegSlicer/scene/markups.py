"""Between markups nodes and LPS points."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import slicer

from GraphSegLib.frontend.geometry import Array, Curve

from .nodes import Node, Observers, Record, flipped


def position(node: Node, index: int, inWorld: bool = True) -> Array | None:
    """Return the control point's LPS position, in the world or in the node's own space; None if it is not placed."""
    if node.GetNthControlPointPositionStatus(index) != node.PositionDefined:
        return None
    read = node.GetNthControlPointPositionWorld if inWorld else node.GetNthControlPointPosition
    read(index, point := [0.0, 0.0, 0.0])
    return flipped(point)


def readPoints(node: Node, inWorld: bool = True) -> list[tuple[str, Array]]:
    found = (
        (node.GetNthControlPointLabel(k), position(node, k, inWorld)) for k in range(node.GetNumberOfControlPoints())
    )
    return [(label, at) for label, at in found if at is not None]


def setPoints(node: Node, points: list[tuple[str, Any]]) -> None:
    """Replace the control points; a position of None leaves one to be placed."""
    with slicer.util.NodeModify(node):
        node.RemoveAllControlPoints()
        for label, at in points:
            index = node.AddControlPoint([0.0, 0.0, 0.0] if at is None else flipped(at).tolist(), label)
            # Slicer reuses control point IDs, so the description holds our key.
            node.SetNthControlPointDescription(index, label)
            if at is None:
                node.UnsetNthControlPointPosition(index)


def asHighlight(node: Node, radius: float) -> None:
    """Show the node's points as translucent orange discs that take no clicks."""
    node.SetLocked(True)
    node.SetSelectable(False)
    display = node.GetDisplayNode()
    display.SetGlyphTypeFromString("Circle2D")
    display.SetUseGlyphScale(False)
    display.SetGlyphSize(2 * radius)
    display.SetSelectedColor(1.0, 0.55, 0.0)
    display.SetOpacity(0.25)
    display.SetPointLabelsVisibility(False)


def readCurve(node: Node, inWorld: bool = True) -> Curve:
    """Return the curve as it is drawn. One of a type that no file can name becomes the points along it."""
    kind, closed = node.GetCurveTypeAsString(node.GetCurveType()), bool(node.GetCurveClosed())
    points = np.reshape([at for _, at in readPoints(node, inWorld)], (-1, 3))
    if kind in ("linear", "spline") or len(points) < 3:
        return Curve(points, closed, kind == "spline")
    along = flipped(slicer.util.arrayFromMarkupsCurvePoints(node, inWorld))
    return Curve(along[:-1] if closed else along, closed)


def setCurves(record: Record, curves: Mapping[str, Curve], editable: bool) -> None:
    """Make the record's curve nodes show these curves."""
    for role, className, closed in (
        ("curves", "vtkMRMLMarkupsClosedCurveNode", True),
        ("openCurves", "vtkMRMLMarkupsCurveNode", False),
    ):
        chosen = {name: curve for name, curve in curves.items() if curve.closed == closed}
        for node, (name, curve) in zip(record.ensure(role, className, list(chosen)), chosen.items(), strict=True):
            node.SetName(name)
            node.SetCurveTypeToCardinalSpline() if curve.spline else node.SetCurveTypeToLinear()
            node.SetNumberOfPointsPerInterpolatingSegment(10 if curve.spline or editable else 1)
            node.SetLocked(not editable)
            node.GetDisplayNode().SetPropertiesLabelVisibility(False)
            node.GetDisplayNode().SetGlyphScale(1.5 if editable else 0.7)
            node.GetDisplayNode().SetSelectedColor(1.0, 0.85, 0.2)
            slicer.util.updateMarkupsControlPointsFromArray(node, flipped(curve.points))


class Joiner:
    """While `active`, clicking two control points of a node passes their keys to `join`."""

    def __init__(self, join: Callable[[str, str], None], changed: Callable[[], None]) -> None:
        self.active, self._join, self._changed = False, join, changed
        self.first: str | None = None

    def toggle(self) -> None:
        stopPlacing()
        self.active, self.first = not self.active, None

    def watch(self, node: Node, observers: Observers) -> None:
        self.first = None
        observers.add(
            node.GetDisplayNode(), slicer.vtkMRMLMarkupsDisplayNode.JumpToPointEvent, lambda: self._clicked(node)
        )

    def _clicked(self, node: Node) -> None:
        if self.active and (index := node.GetDisplayNode().GetActiveControlPoint()) >= 0:
            first, key = self.first, node.GetNthControlPointDescription(index)
            self.first = key if first is None else None
            if first is not None and first != key:
                self._join(first, key)
            self._changed()


def startPlacing(node: Node, persistent: bool = True) -> None:
    """Make clicks in the views add points to the node."""
    application = slicer.app.applicationLogic()
    application.GetSelectionNode().SetReferenceActivePlaceNodeClassName(node.GetClassName())
    application.GetSelectionNode().SetActivePlaceNodeID(node.GetID())
    application.GetInteractionNode().SetPlaceModePersistence(int(persistent))
    application.GetInteractionNode().SetCurrentInteractionMode(slicer.vtkMRMLInteractionNode.Place)


def stopPlacing() -> None:
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()


def stopPlacingOn(node: Node) -> None:
    """Keep further clicks from adding points to the node."""
    if (selection := slicer.app.applicationLogic().GetSelectionNode()).GetActivePlaceNodeID() == node.GetID():
        stopPlacing()
        selection.SetActivePlaceNodeID(None)


def isPlacing(node: Node | None) -> bool:
    application = slicer.app.applicationLogic()
    placing = application.GetInteractionNode().GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.Place
    return placing and node is not None and application.GetSelectionNode().GetActivePlaceNodeID() == node.GetID()
