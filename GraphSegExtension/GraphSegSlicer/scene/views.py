"""Pointing the slice and 3D views at something."""

from typing import Any

import numpy as np
import slicer

from GraphSegLib.frontend.geometry import Array

from .nodes import Node, flipped, nodesOfClass


def showVolume(volume: Node) -> None:
    if any(
        each.GetBackgroundVolumeID() != volume.GetID()
        for each in nodesOfClass(volume.GetScene(), "vtkMRMLSliceCompositeNode")
    ):
        slicer.util.setSliceViewerLayers(background=volume)
        slicer.app.applicationLogic().FitSliceToAll()


def lookAt(scene: Any, points: Array, slices: bool = True) -> None:
    """Move the slices to the middle of (n, 3) LPS points, and fill the 3D views with them."""
    centre, size = flipped(points.mean(0)), float(np.linalg.norm(np.ptp(points, axis=0)))
    if slices:
        slicer.vtkMRMLSliceNode.JumpAllSlices(scene, *centre, slicer.vtkMRMLSliceNode.OffsetJumpSlice)
    for camera in nodesOfClass(scene, "vtkMRMLCameraNode"):
        away = np.subtract(camera.GetPosition(), camera.GetFocalPoint())
        # Seen from the side, a flat thing would be a line.
        if np.ptp(points[:, 2]) < 1e-3 * size:
            away = np.array([0.0, 0.0, -1.0])
            camera.SetViewUp(0.0, 1.0, 0.0)
        camera.SetFocalPoint(*centre)
        camera.SetPosition(*(centre + away / np.linalg.norm(away) * max(2 * size, 50)))
        camera.ResetClippingRange()


def jumpSlices(scene: Any, point: Array) -> None:
    """Move every slice view through an LPS point, and centre it there."""
    slicer.vtkMRMLSliceNode.JumpAllSlices(scene, *flipped(point), slicer.vtkMRMLSliceNode.CenteredJumpSlice)


def sliceCentre(scene: Any) -> list[float]:
    """Return the RAS point in the middle of the red view."""
    matrix = scene.GetNodeByID("vtkMRMLSliceNodeRed").GetSliceToRAS()
    return [matrix.GetElement(axis, 3) for axis in range(3)]
