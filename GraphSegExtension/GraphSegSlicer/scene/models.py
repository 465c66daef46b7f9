"""Surfaces and graphs as model nodes."""

from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from GraphSegLib.frontend.geometry import Array, Mesh, to_polydata

from .nodes import Node, flipped

COST = "cost"
DEVIATION = "deviation"
COLORS = "GraphSeg low to high"


def heatColors(scene: Any) -> Node:
    """Return a colour scale from blue through yellow to red."""
    node = scene.GetFirstNodeByName(COLORS)
    if node is None:
        node = scene.AddNewNodeByClass("vtkMRMLProceduralColorNode", COLORS)
        for place, color in (0, (0.2, 0.45, 0.8)), (128, (1.0, 0.9, 0.4)), (255, (0.85, 0.1, 0.1)):
            node.GetColorTransferFunction().AddRGBPoint(place, *color)
    return node


def _named(values: Array, name: str) -> Any:
    array = numpy_to_vtk(values.astype(np.float32), deep=True)
    array.SetName(name)
    return array


def _colorBy(node: Node, name: str, limits: Any, onCells: bool) -> None:
    display = node.GetDisplayNode()
    display.SetActiveScalar(name, int(onCells))
    display.SetAndObserveColorNodeID(heatColors(node.GetScene()).GetID())
    display.SetScalarRangeFlag(display.UseManualScalarRange)
    display.SetScalarRange(*limits)


def setSurface(node: Node, surface: Mesh, costs: Array | None) -> None:
    data = to_polydata(flipped(surface.vertices), surface.cells)
    data.GetPointData().SetNormals(_named(flipped(surface.normals), "Normals"))
    if costs is not None:
        data.GetPointData().AddArray(_named(costs, COST))
    node.SetAndObservePolyData(data)
    if costs is None:
        node.GetDisplayNode().SetScalarVisibility(False)
    else:
        _colorBy(node, COST, (0, 1), onCells=False)


def readSurface(node: Node) -> Mesh:
    data = node.GetPolyData()
    return Mesh(
        flipped(vtk_to_numpy(data.GetPoints().GetData())),
        vtk_to_numpy(data.GetPolys().GetConnectivityArray()).reshape(-1, 3),
    )


def setEdges(node: Node, points: Array, edges: Array, deviations: Array | None = None, projected: bool = True) -> None:
    """Draw all edges as one model, which stays quick where a node for each would not."""
    data = to_polydata(flipped(np.reshape(points, (-1, 3))), np.reshape(edges, (-1, 2)))
    if deviations is not None:
        data.GetCellData().AddArray(_named(deviations, DEVIATION))
    node.SetAndObservePolyData(data)
    node.SetSelectable(False)
    display = node.GetDisplayNode()
    display.SetColor(0.2, 0.9, 0.9)
    display.SetLighting(False)
    display.SetLineWidth(2)
    display.SetVisibility2D(projected)
    display.SetSliceDisplayModeToProjection()
    display.SetSliceIntersectionThickness(2)
    if deviations is not None and len(deviations):
        _colorBy(node, DEVIATION, np.percentile(deviations, [20, 99]), onCells=True)
        display.SetScalarVisibility(True)
