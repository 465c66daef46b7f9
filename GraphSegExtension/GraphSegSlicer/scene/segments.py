"""Between segmentation nodes and the library's masks."""

import zlib
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import reference as vtkReference
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.files import Color, Segment, structure_color
from GraphSegLib.frontend.findings import Outline
from GraphSegLib.frontend.geometry import Grid, Image, Scan, masks

from .nodes import Node, Record
from .volumes import describeVolume, toAffine, toMatrix

TERMINOLOGY = "Segmentation category and type - 3D Slicer General Anatomy list"
LABEL_TAG, COPY = "GraphSeg.Label", "GraphSeg.Copy"
# Which of these an edit fires depends on the tool, and saving a scene fires some without any edit.
CHANGE_EVENTS = [
    getattr(slicer.vtkSegmentation, name)
    for name in (
        "SourceRepresentationModified",
        "RepresentationModified",
        "SegmentModified",
        "SegmentAdded",
        "SegmentRemoved",
    )
]


def _oriented(grid: Grid, reference: Grid) -> Any:
    """Return an empty labelmap whose extent is `grid`'s place in `reference`."""
    data = slicer.vtkOrientedImageData()
    data.SetImageToWorldMatrix(toMatrix(reference.affine))
    corner = np.rint(reference.to_index(grid.affine[:3, 3])).astype(int)
    data.SetExtent(
        [int(end) for start, n in zip(corner[::-1], grid.shape[::-1], strict=True) for end in (start, start + n - 1)]
    )
    return data


def setReference(node: Node, volume: Node, grid: Grid) -> None:
    """Say which volume the segmentation is drawn on, and on which grid."""
    node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), volume.GetID())
    converter = slicer.vtkSegmentationConverter
    geometry = converter.SerializeImageGeometry(_oriented(grid, grid))
    node.GetSegmentation().SetConversionParameter(converter.GetReferenceImageGeometryParameterName(), geometry)


def _applyTerminology(segment: Any) -> None:
    """Give a segment the standard code and colour of its name, if Slicer knows the name."""
    logic, entry = slicer.modules.terminologies.logic(), slicer.vtkSlicerTerminologyEntry()
    if logic.FindTypeInTerminologyBy3dSlicerLabel(TERMINOLOGY, segment.GetName().lower().replace("_", " "), entry):
        segment.SetTag(segment.GetTerminologyEntryTagName(), logic.SerializeTerminologyEntry(entry))
        modifier = entry.GetTypeModifierObject()
        coded = modifier if modifier is not None and modifier.GetCodeValue() else entry.GetTypeObject()
        segment.SetColor([part / 255 for part in coded.GetRecommendedDisplayRGBValue()])


def segmentsOf(node: Node) -> list[Any]:
    segmentation = node.GetSegmentation()
    return [segmentation.GetNthSegment(number) for number in range(segmentation.GetNumberOfSegments())]


def labelOf(segment: Any) -> int | None:
    """Return the label value that GraphSeg gave the segment; Slicer's own changes as layers are merged."""
    value = vtkReference("")
    return int(str(value)) if segment.GetTag(LABEL_TAG, value) else None


def _newSegment(label: int, name: str, color: Color, terminology: str) -> Any:
    segment = slicer.vtkSegment()
    segment.SetName(name)
    segment.SetColor(color)
    segment.SetTag(LABEL_TAG, str(label))
    if terminology:
        segment.SetTag(segment.GetTerminologyEntryTagName(), terminology)
    else:
        _applyTerminology(segment)
    return segment


def setSegment(node: Node, given: Segment, reference: Grid) -> None:
    """Set the voxels of the segment with this value, adding it if need be. Its mask is a window on `reference`."""
    data, voxels = _oriented(given.mask.grid, reference), np.ascontiguousarray(given.mask.array).view(np.uint8)
    data.GetPointData().SetScalars(numpy_to_vtk(voxels.ravel(), deep=True))
    segmentation = node.GetSegmentation()
    if (segment := next((each for each in segmentsOf(node) if labelOf(each) == given.value), None)) is not None:
        identifier = segmentation.GetSegmentIdBySegment(segment)
        segmentation.SeparateSegmentLabelmap(identifier)
        segment.SetLabelValue(1)
        segment.GetRepresentation("Binary labelmap").ShallowCopy(data)
        # Only this event makes the slice views draw the new voxels.
        segmentation.InvokeEvent(slicer.vtkSegmentation.RepresentationModified, identifier)
        return
    color = given.color or structure_color(segmentation.GetNumberOfSegments())
    segment = _newSegment(given.value, given.name or str(given.value), color, given.terminology)
    segment.AddRepresentation("Binary labelmap", data)
    segmentation.AddSegment(segment)


def setFlagged(node: Node, flagged: bool) -> None:
    """Raise Slicer's flag beside every segment, or lower it."""
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    for segment in segmentsOf(node):
        if flagged != (logic.GetSegmentStatus(segment) == logic.Flagged):
            logic.SetSegmentStatus(segment, logic.Flagged if flagged else logic.NotStarted)


def readMask(node: Node, segment: Any, inWorld: bool) -> Image | None:
    """Return the segment's voxels cropped, in the world or in the node's own space; None if it is empty."""
    data, identifier = slicer.vtkOrientedImageData(), node.GetSegmentation().GetSegmentIdBySegment(segment)
    node.CreateBinaryLabelmapRepresentation()
    slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentBinaryLabelmapRepresentation(node, identifier, data, inWorld)
    if data.IsEmpty() or data.GetPointData().GetScalars() is None:
        return None
    # This is the whole layer, which segments share after Segment Editor made them or a scene was saved.
    array = (
        vtk_to_numpy(data.GetPointData().GetScalars()).reshape(data.GetDimensions()[::-1]) == segment.GetLabelValue()
    )
    data.GetImageToWorldMatrix(matrix := vtkMatrix4x4())
    box = tuple(slice(start, start + n) for start, n in zip(data.GetExtent()[4::-2], array.shape, strict=True))
    mask = Image(array, Grid(array.shape, toAffine(matrix)).window(box).affine)
    return mask.crop(masks.bounding_box(array)) if array.any() else None


def readSegments(node: Node, inWorld: bool = True) -> list[Segment]:
    """Return each segment that is not empty. New segments get the next label values."""
    found, segments = [], segmentsOf(node)
    taken: set[int] = set()
    for segment in segments:
        if (label := labelOf(segment)) is None or label in taken:
            label = max(labelOf(each) or 0 for each in segments) + 1
            segment.SetTag(LABEL_TAG, str(label))
        taken.add(label)
        if (mask := readMask(node, segment, inWorld)) is not None:
            segment.GetTag(segment.GetTerminologyEntryTagName(), terminology := vtkReference(""))
            found.append(Segment(label, segment.GetName(), mask, segment.GetColor(), str(terminology)))
    return found


def checksum(mask: Image) -> int:
    """Return a number that changes with the mask's voxels, but not with the box that holds them."""
    tight = mask.crop(masks.bounding_box(mask.array))
    return zlib.crc32(
        np.packbits(tight.array).tobytes(), zlib.crc32(np.rint(10 * tight.affine[:, 3] + 0.123).astype(int).tobytes())
    )


def onGrid(mask: Image, grid: Grid) -> Image:
    """Return the mask as a window on `grid`."""
    box, inside = masks.on_grid(mask, grid)
    return Image(inside, grid.window(box).affine)


def sourceVolume(node: Node) -> Node | None:
    results = map(Record, Record.findNodes(node.GetScene(), "result"))
    volume = next((each.one("volume") for each in results if each.one("segmentation") is node), None)
    return volume or node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())


def isDrawnOn(node: Node, scan: Scan) -> bool:
    """Tell whether a segmentation can be the scan's: by its volume's voxels, or without one, by its grid."""
    grid = scan.in_space(scan.image).grid
    if (volume := sourceVolume(node)) is not None and volume.IsA("vtkMRMLScalarVolumeNode"):
        source = describeVolume(volume).scan()
        corners = source.in_space(source.image).grid.bounds
        return source.digest == scan.digest and np.allclose(corners, grid.bounds, atol=grid.spacing.min() / 2)
    for each in readSegments(node)[:1]:
        # The steps along the axes on which the scan has more than one voxel.
        places = grid.to_index(each.mask.grid.to_world(np.vstack([np.zeros(3), np.eye(3)[np.array(grid.shape) > 1]])))
        return bool(np.allclose(places, np.rint(places), atol=0.02))
    return True


def namedSegment(node: Node, name: str, scan: Scan, anyImage: bool = False) -> Segment | None:
    """Return a segment for use on `scan`; unless `anyImage` will do, refuse one that was drawn on another."""
    if not anyImage and not isDrawnOn(node, scan):
        raise GraphSegError(f"{node.GetName()!r} belongs to another image, or to this one in another place.")
    return next((each for each in readSegments(node) if each.name == name), None)


def setLabelmap(node: Node, labels: Image, described: Sequence[Outline], reference: Grid) -> None:
    """Make the node's segments the `described` values of one label map, which is a window on `reference`."""
    data, segmentation = _oriented(labels.grid, reference), node.GetSegmentation()
    data.GetPointData().SetScalars(numpy_to_vtk(labels.array.ravel(), deep=True))
    known = segmentsOf(node)
    layers = {each.GetRepresentation("Binary labelmap") for each in known}
    if len(layers) == 1 and [(labelOf(each), each.GetLabelValue()) for each in known] == [
        (each.label,) * 2 for each in described
    ]:
        layers.pop().ShallowCopy(data)
        segmentation.InvokeEvent(slicer.vtkSegmentation.RepresentationModified, segmentation.GetNthSegmentID(0))
        return
    segmentation.RemoveAllSegments()
    for each in described:
        (segment := _newSegment(each.label, each.name, each.color, each.terminology)).SetLabelValue(each.label)
        segment.AddRepresentation("Binary labelmap", data)
        segmentation.AddSegment(segment)


def removeSegments(node: Node, labels: Collection[int]) -> None:
    for each in segmentsOf(node):
        if labelOf(each) in labels:
            node.GetSegmentation().RemoveSegment(each)


def keepCopy(node: Node, volume: Node) -> Node:
    """Leave a copy of segments that were edited by hand in the scene, not shown."""
    copy = node.GetScene().AddNewNodeByClass("vtkMRMLSegmentationNode", f"{node.GetName()} as edited")
    copy.GetSegmentation().DeepCopy(node.GetSegmentation())
    copy.SetNodeReferenceID(copy.GetReferenceImageGeometryReferenceRole(), volume.GetID())
    copy.SetAttribute(COPY, "1")
    return copy
