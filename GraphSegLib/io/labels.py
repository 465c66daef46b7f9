"""Label maps and Slicer's .seg.nrrd segmentations."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.filters import place_sitk
from ..geometry.image import Array, Grid, Image
from ..geometry.scan import Scan
from . import itk
from .images import spatial

MAX_LABELS = 128


@dataclass(frozen=True)
class Segment:
    """One label of a file: its value, its name if the file gives one, and its mask, cropped."""

    value: int
    name: str | None
    mask: Image


@dataclass(frozen=True)
class SegmentHeader:
    value: int
    name: str
    layer: int
    color: tuple[float, float, float]


def _whole_numbers(array: Array, path: Path) -> Array:
    if array.dtype.kind == "f":
        rounded = np.rint(np.nan_to_num(array))
        if np.abs(rounded - np.nan_to_num(array)).max() > 0.01:
            raise GraphSegError(
                f"{path} is not a label map: it holds fractions. Threshold it, or resample by nearest neighbour."
            )
        array = rounded.astype(np.int32)
    if array.min() < 0:
        raise GraphSegError(f"{path} is not a label map: it holds negative values.")
    return array


def _segments_of(layer: Image, names: dict[int, str], path: Path) -> list[Segment]:
    if not layer.array.any():
        return []
    layer = layer.crop(masks.bounding_box(layer.array))
    values = np.unique(layer.array[layer.array > 0]).tolist()
    if len(values) > MAX_LABELS:
        raise GraphSegError(
            f"{path} is not a label map: it holds {len(values)} different values, and the limit is {MAX_LABELS}."
        )
    return [Segment(value, names.get(value), masks.cropped(layer.with_array(layer.array == value))) for value in values]


def read_segments(path: Path, scan: Grid | None = None) -> tuple[list[Segment], Grid]:
    """Return a file's non-empty segments and its working grid.

    A picture has no geometry of its own, so it takes that of a `scan` of the same size.
    """
    image = itk.read(path)
    stored = spatial(image, path)
    array = _whole_numbers(stored.array, path)
    layers = list(np.moveaxis(array, -1, 0)) if image.GetNumberOfComponentsPerPixel() > 1 else [array]
    headers = list(takewhile(lambda key: image.HasMetaDataKey(f"{key}_Name"), (f"Segment{k}" for k in count())))
    if not headers and len(layers) > 1:
        layers = [np.max(layers[: 3 if len(layers) > 2 else 1], axis=0)]

    segments = []
    for number, values in enumerate(layers):
        layer = Scan.of("", Image(values, stored.affine)).image
        if image.GetDimension() == 2 and path.suffix.lower() in (".png", ".bmp", ".tif", ".tiff", ".jpg", ".jpeg"):
            if scan is not None and scan.shape != values.shape:
                raise GraphSegError(f"{path} has {values.shape[::-1]} pixels, but its image has {scan.shape[::-1]}.")
            layer = Image(values, np.eye(3)[[1, 0, 2]] if scan is None else scan.affine)
        # Before Slicer 4.11 each segment had a layer of its own, and neither key.
        names = {
            int(itk.tag(image, f"{key}_LabelValue") or 1): itk.tag(image, f"{key}_Name")
            for place, key in enumerate(headers)
            if int(itk.tag(image, f"{key}_Layer") or place) == number
        }
        segments += _segments_of(layer, names, path)
    return segments, layer.grid


def pack_layers(
    segments: Sequence[tuple[str, int, tuple[float, float, float], Image]], grid: Grid
) -> tuple[Array, list[SegmentHeader]]:
    """Paint (name, value, colour, mask) segments on `grid`, each in the first layer where it overlaps no other."""
    kind = np.min_scalar_type(max((value for _, value, _, _ in segments), default=1))
    layers, headers = [np.zeros(grid.shape, kind)], []
    for name, value, color, mask in segments:
        box, inside = masks.on_grid(mask, grid)
        layer = next((number for number, taken in enumerate(layers) if not taken[box][inside].any()), len(layers))
        if layer == len(layers):
            layers.append(np.zeros(grid.shape, kind))
        layers[layer][box][inside] = value
        headers.append(SegmentHeader(value, name, layer, color))
    return np.stack(layers, -1), headers


def write_segmentation(
    path: Path, layers: Array, grid: Grid, headers: Sequence[SegmentHeader], review: str = ""
) -> None:
    """Write (*grid.shape, layers) label values. NRRD keeps the segments' names and colours; NIfTI holds values only."""
    layered = layers.shape[-1] > 1
    image = sitk.GetImageFromArray(layers if layered else layers[..., 0], isVector=layered)
    place_sitk(image, grid)
    if path.name.endswith(".nrrd"):
        extent = " ".join(f"0 {length - 1}" for length in (*grid.shape[::-1], 1)[:3])
        for number, header in enumerate(headers):
            fields = {
                "ID": f"Segment_{header.value}",
                "Name": " ".join(header.name.split()),
                "NameAutoGenerated": 0,
                "LabelValue": header.value,
                "Layer": header.layer,
                "Color": " ".join(f"{part:.4f}" for part in header.color),
                "ColorAutoGenerated": 0,
                "Extent": extent,
                # Slicer shows this status as a flag beside the segment.
                "Tags": "Segmentation.Status:flagged|" if review else "",
            }
            for key, value in fields.items():
                image.SetMetaData(f"Segment{number}_{key}", str(value))
        image.SetMetaData("Segmentation_MasterRepresentation", "Binary labelmap")
        image.SetMetaData("Segmentation_ContainedRepresentationNames", "Binary labelmap|")
        image.SetMetaData("Segmentation_ReferenceImageExtentOffset", "0 0 0")
    if review:
        image.SetMetaData(
            "GraphSeg_Review" if path.name.endswith(".nrrd") else "ITK_FileNotes",
            f"REVIEW: {review}"[: None if path.name.endswith(".nrrd") else 79],
        )
    itk.write(image, path)
