"""Between volume nodes and the library's images."""

from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

from GraphSegLib import GraphSegError
from GraphSegLib.geometry.image import Array, Grid, Image, lattice

from .nodes import FLIP, Node, addNode, flipped

REVERSED_AXES = [2, 1, 0, 3]
# A non-linear transform is sampled at this many points an axis: x, y, and more finely z, along which slices are uneven.
KNOTS = (24, 24, 96)


def toAffine(ijkToRas: Any) -> Array:
    return FLIP @ slicer.util.arrayFromVTKMatrix(ijkToRas)[:, REVERSED_AXES]


def toMatrix(affine: Array) -> Any:
    return slicer.util.vtkMatrixFromArray(FLIP @ affine[:, REVERSED_AXES])


def _mapped(source: Node | None, target: Node | None, points: Array) -> Array:
    """Map LPS points between the spaces of two transform nodes; None is the world."""
    transform, before, after = vtkGeneralTransform(), vtkPoints(), vtkPoints()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    before.SetData(numpy_to_vtk(flipped(points), deep=True))
    after.SetDataTypeToDouble()
    transform.TransformPoints(before, after)
    return flipped(vtk_to_numpy(after.GetData()))


def describeVolume(node: Node) -> dict[str, Any]:
    """Return the voxels as they lie in the world; under a non-linear transform, with what `worldImage` needs."""
    if node is None or node.GetImageData() is None or not node.GetImageData().GetNumberOfPoints():
        raise GraphSegError("The volume has no voxels; load a scan first.")
    node.GetIJKToRASMatrix(matrix := vtkMatrix4x4())
    parent = node.GetParentTransformNode()
    linear = parent is None or parent.IsTransformToWorldLinear()
    if parent is not None and linear:
        parent.GetMatrixTransformToWorld(toWorld := vtkMatrix4x4())
        vtkMatrix4x4.Multiply4x4(toWorld, matrix, matrix)
    units = node.GetVoxelValueUnits()
    modality = "CT" if units is not None and units.GetCodeValue() == "[hnsf'U]" else ""
    volume: dict[str, Any] = {"image": Image(slicer.util.arrayFromVolume(node), toAffine(matrix)), "modality": modality}
    if not linear:
        grid = volume["image"].grid
        grid = Grid(grid.shape[:3], grid.affine)
        moved = _mapped(parent, None, grid.to_world(lattice(*[np.linspace(0, n - 1, 9) for n in grid.shape])))
        low, high = moved.min(0), moved.max(0)
        world = Grid.covering(low, high, np.abs(grid.affine[:3, :3]).max(1))
        steps = np.maximum(high - low, 1) / (np.array(KNOTS) - 1)
        knots = Grid.covering(low - steps, high + steps, steps)
        places = knots.to_world(lattice(*map(np.arange, knots.shape)))
        volume |= {
            "world": world,
            "knots": knots,
            "offsets": (_mapped(None, parent, places) - places).reshape(*knots.shape, 3),
        }
    return volume


def volumeKey(node: Node) -> object:
    """Return a value that changes with the volume's voxels or its place in the world."""
    node.GetIJKToRASMatrix(matrix := vtkMatrix4x4())
    parent, data = node.GetParentTransformNode(), node.GetImageData()
    return (
        node.GetID(),
        data and data.GetMTime(),
        toAffine(matrix).tobytes(),
        parent and (parent.GetID(), parent.GetTransformToWorldMTime()),
    )


def addVolume(scene: Any, image: Image, name: str) -> Node:
    node = addNode(scene, "vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(toMatrix(image.affine))
    slicer.util.updateVolumeFromArray(node, image.array)
    return node
