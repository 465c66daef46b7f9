"""Between markups nodes and LPS points."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer

from GraphSegLib.correspondence.from_curves import Curve
from GraphSegLib.geometry.image import Array

from .nodes import Node, Record, flipped


def position(node: Node, index: int) -> Array | None:
    """Return the control point's LPS position in the world, or None if it is not placed."""
    if node.GetNthControlPointPositionStatus(index) != node.PositionDefined:
        return None
    node.GetNthControlPointPositionWorld(index, point := [0.0, 0.0, 0.0])
    return flipped(point)


def readPoints(node: Node) -> list[tuple[str, Array]]:
    found = ((node.GetNthControlPointLabel(k), position(node, k)) for k in range(node.GetNumberOfControlPoints()))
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


def readCurve(node: Node) -> Curve:
    return Curve(np.reshape([at for _, at in readPoints(node)], (-1, 3)), bool(node.GetCurveClosed()))


def setCurves(record: Record, curves: Mapping[str, Curve], editable: bool) -> None:
    """Make the record's curve nodes show these curves."""
    for role, className, closed in (
        ("curves", "vtkMRMLMarkupsClosedCurveNode", True),
        ("openCurves", "vtkMRMLMarkupsCurveNode", False),
    ):
        chosen = {name: curve for name, curve in curves.items() if curve.closed == closed}
        for node, (name, curve) in zip(record.ensure(role, className, list(chosen)), chosen.items(), strict=True):
            node.SetName(name)
            # Splines overshoot between close points.
            node.SetCurveTypeToLinear()
            node.SetNumberOfPointsPerInterpolatingSegment(1)
            node.SetLocked(not editable)
            node.GetDisplayNode().SetPropertiesLabelVisibility(False)
            node.GetDisplayNode().SetGlyphScale(1.5 if editable else 0.7)
            node.GetDisplayNode().SetSelectedColor(1.0, 0.85, 0.2)
            slicer.util.updateMarkupsControlPointsFromArray(node, flipped(curve.points))


def startPlacing(node: Node, persistent: bool = True) -> None:
    """Make clicks in the views add points to the node."""
    application = slicer.app.applicationLogic()
    application.GetSelectionNode().SetReferenceActivePlaceNodeClassName(node.GetClassName())
    application.GetSelectionNode().SetActivePlaceNodeID(node.GetID())
    application.GetInteractionNode().SetPlaceModePersistence(int(persistent))
    application.GetInteractionNode().SetCurrentInteractionMode(slicer.vtkMRMLInteractionNode.Place)


def stopPlacing() -> None:
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()


def isPlacing(node: Node | None) -> bool:
    application = slicer.app.applicationLogic()
    placing = application.GetInteractionNode().GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.Place
    return placing and node is not None and application.GetSelectionNode().GetActivePlaceNodeID() == node.GetID()
