"""Between segmentation nodes and the library's masks."""

import zlib
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import reference as vtkReference
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from GraphSegLib.geometry import masks
from GraphSegLib.geometry.image import Grid, Image

from .nodes import Node
from .volumes import toAffine, toMatrix

TERMINOLOGY = "Segmentation category and type - 3D Slicer General Anatomy list"
LABEL_TAG = "GraphSeg.Label"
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


def setReferenceGrid(node: Node, grid: Grid) -> None:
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


def setSegment(node: Node, label: int, name: str, color: tuple[float, ...], mask: Image, reference: Grid) -> Any:
    """Set the voxels of the segment with this label, adding it if need be. `mask` is a window on `reference`."""
    data = _oriented(mask.grid, reference)
    data.GetPointData().SetScalars(numpy_to_vtk(np.ascontiguousarray(mask.array).view(np.uint8).ravel(), deep=True))
    segmentation = node.GetSegmentation()
    segment = next((each for each in segmentsOf(node) if labelOf(each) == label), None)
    if segment is not None:
        identifier = segmentation.GetSegmentIdBySegment(segment)
        segmentation.SeparateSegmentLabelmap(identifier)
        segment.SetLabelValue(1)
        segment.GetRepresentation("Binary labelmap").ShallowCopy(data)
        return segment
    segment = slicer.vtkSegment()
    segment.SetName(name)
    segment.SetColor(color)
    segment.SetTag(LABEL_TAG, str(label))
    _applyTerminology(segment)
    segment.AddRepresentation("Binary labelmap", data)
    segmentation.AddSegment(segment)
    return segment


def readMask(node: Node, segment: Any) -> Image | None:
    """Return the segment's voxels as they lie in the world, cropped; None if it is empty."""
    data, identifier = slicer.vtkOrientedImageData(), node.GetSegmentation().GetSegmentIdBySegment(segment)
    node.CreateBinaryLabelmapRepresentation()
    slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentBinaryLabelmapRepresentation(node, identifier, data, True)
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


def readSegments(node: Node) -> list[tuple[str, int, tuple[float, float, float], Image]]:
    """Return the name, label, colour and mask of each segment that is not empty. New segments get the next labels."""
    found, segments = [], segmentsOf(node)
    taken: set[int] = set()
    for segment in segments:
        if (label := labelOf(segment)) is None or label in taken:
            label = max(labelOf(each) or 0 for each in segments) + 1
            segment.SetTag(LABEL_TAG, str(label))
        taken.add(label)
        if (mask := readMask(node, segment)) is not None:
            found.append((segment.GetName(), label, segment.GetColor(), mask))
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
