"""Between volume nodes and the library's images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.files import upright_matrix
from GraphSegLib.frontend.findings import Bend, Volume
from GraphSegLib.frontend.geometry import Array, Grid, Image, lattice, transform

from .nodes import FLIP, Node, addNode, flipped

REVERSED_AXES = [2, 1, 0, 3]
# A non-linear transform is sampled at this many points an axis: x, y, and more finely z, along which slices are uneven.
KNOTS = (24, 24, 96)


def toAffine(ijkToRas: Any) -> Array:
    return FLIP @ slicer.util.arrayFromVTKMatrix(ijkToRas)[:, REVERSED_AXES]


def toMatrix(affine: Array) -> Any:
    return slicer.util.vtkMatrixFromArray(FLIP @ affine[:, REVERSED_AXES])


def mapped(source: Node | None, target: Node | None, points: Array) -> Array:
    """Map LPS points between the spaces of two transform nodes; None is the world."""
    transform, before, after = vtkGeneralTransform(), vtkPoints(), vtkPoints()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    before.SetData(numpy_to_vtk(flipped(points), deep=True))
    after.SetDataTypeToDouble()
    transform.TransformPoints(before, after)
    return flipped(vtk_to_numpy(after.GetData()))


@dataclass(frozen=True)
class Placement:
    """Where a volume's voxels lie: at the LPS `affine`, and then moved by any non-linear transform node, `bend`."""

    affine: Array
    bend: Node | None = None

    @classmethod
    def of(cls, volume: Node) -> "Placement":
        """Return the volume's place in the world."""
        parent = volume.GetParentTransformNode()
        linear = linearToWorld(parent)
        return cls(ownAffine(volume), parent) if linear is None else cls(linear @ ownAffine(volume))

    def samples(self, volume: Node) -> Array:
        """Return where some voxels, spread through the volume, come to lie."""
        indices = lattice(*[np.linspace(0, n - 1, 9) for n in shapeOf(volume)])
        points = transform(self.affine, indices)
        return points if self.bend is None else mapped(self.bend, None, points)


def shapeOf(volume: Node) -> list[int]:
    return list(volume.GetImageData().GetDimensions()[::-1]) if volume.GetImageData() else [0, 0, 0]


def ownAffine(volume: Node) -> Array:
    """Return the volume's LPS affine without its parent transforms."""
    volume.GetIJKToRASMatrix(matrix := vtkMatrix4x4())
    return toAffine(matrix)


def linearToWorld(parent: Node | None) -> Array | None:
    """Return the LPS affine from a transform node's space to the world; None if that is not linear."""
    if parent is None:
        return np.eye(4)
    if not parent.IsTransformToWorldLinear():
        return None
    parent.GetMatrixTransformToWorld(matrix := vtkMatrix4x4())
    return FLIP @ slicer.util.arrayFromVTKMatrix(matrix) @ FLIP


def _bend(volume: Node, placement: Placement) -> Bend:
    moved = placement.samples(volume)
    low, high = moved.min(0), moved.max(0)
    steps = np.maximum(high - low, 1) / (np.array(KNOTS) - 1)
    knots = Grid.covering(low - steps, high + steps, steps)
    places = knots.to_world(lattice(*map(np.arange, knots.shape)))
    offsets = (mapped(None, placement.bend, places) - places).reshape(*knots.shape, 3)
    return Bend(Grid.covering(low, high, np.abs(placement.affine[:3, :3]).max(1)), knots, offsets)


def describeVolume(node: Node, placement: Placement | None = None) -> Volume:
    """Return the voxels where `placement` puts them, by default where they lie in the world."""
    if node is None or node.GetImageData() is None or not node.GetImageData().GetNumberOfPoints():
        raise GraphSegError("The volume has no voxels; load a scan first.")
    placement, units = placement or Placement.of(node), node.GetVoxelValueUnits()
    # Slicer ignores a picture's EXIF orientation, unless the user has since rotated the volume to make up for it.
    file = node.GetStorageNode() and node.GetStorageNode().GetFileName()
    asLoaded = file and np.all(placement.affine[[0, 1], [2, 1]] > 0.99 * np.abs(placement.affine[:3, [2, 1]]).sum(0))
    return Volume(
        Image(slicer.util.arrayFromVolume(node), placement.affine),
        "CT" if units is not None and units.GetCodeValue() == "[hnsf'U]" else "",
        None if placement.bend is None else _bend(node, placement),
        upright_matrix(Path(file)) if asLoaded else None,
    )


def volumeKey(node: Node, placement: Placement) -> object:
    """Return a value that changes with the volume's voxels or their place."""
    data = node.GetImageData()
    return node.GetID(), data and data.GetMTime(), np.rint(1000 * placement.samples(node) + 0.123).astype(int).tobytes()


def addVolume(scene: Any, image: Image, name: str) -> Node:
    node = addNode(scene, "vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(toMatrix(image.affine))
    slicer.util.updateVolumeFromArray(node, image.array)
    return node
