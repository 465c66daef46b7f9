"""Label maps and Slicer's .seg.nrrd segmentations."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import SimpleITK as sitk

from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.image import Array, Grid, Image
from ..geometry.scan import Scan
from ..geometry.sitk_images import place_sitk
from .files import suffix_of
from .images import holds_dicom, read_stored, write_image
from .itk import write_itk
from .label_values import (
    Color,
    Layer,
    channel_layers,
    class_values,
    color_layer,
    scaled_labels,
    structure_color,
    whole_numbers,
)
from .nifti import write_nifti
from .pictures import palette_indices
from .stored import StoredImage

REVIEW_TAG = "Segmentation.Status:flagged|"


@dataclass(frozen=True)
class Segment:
    """One class of a label file: its value, its cropped mask, and its name, colour and terminology if it has them."""

    value: int
    name: str | None
    mask: Image
    color: Color | None = None
    terminology: str = ""


@dataclass(frozen=True)
class LabelFile:
    """The segments that are not empty, and the file's own working grid; a DICOM SEG has none."""

    segments: list[Segment]
    grid: Grid | None


def _segments_of(layer: Layer, grid: Grid, path: Path) -> list[Segment]:
    if not layer.values.any():
        return []
    labels = Image(layer.values.reshape(grid.shape), grid.affine)
    labels = labels.crop(masks.bounding_box(labels.array))
    return [
        Segment(value, None, masks.cropped(labels.with_array(labels.array == value)), layer.colors.get(value))
        for value in class_values(labels.array, path)
    ]


def _slicer_segments(stored: StoredImage, grid: Grid, path: Path) -> list[Segment]:
    """Return a .seg.nrrd's segments. Their values are unique only within a layer."""
    tags, described = stored.metadata, {}
    for number in (int(found[1]) for key in tags if (found := re.fullmatch(r"Segment(\d+)_Name", key))):
        own = {key.partition("_")[2]: text for key, text in tags.items() if key.startswith(f"Segment{number}_")}
        terminology = re.search(r"TerminologyEntry:([^|]*)", own.get("Tags", ""))
        try:
            # Before Slicer 4.11 each segment had a layer of its own, and neither key.
            place = int(own.get("Layer") or number), int(own.get("LabelValue") or 1)
            color = cast(Color, tuple(map(float, own.get("Color", "").split()))[:3] or None)
        except ValueError as error:
            raise GraphSegError(f"{path} has a damaged header for its segment {own['Name']!r}.") from error
        described[place] = Segment(0, own["Name"], stored.image, color, terminology[1] if terminology else "")
    return [
        replace(described.get((number, each.value), each), value=each.value, mask=each.mask)
        for number, values in enumerate(stored.channels)
        for each in _segments_of(Layer(whole_numbers(values, path)), grid, path)
    ]


def _picture_grid(own: Scan, scan: Scan | None, path: Path) -> Grid:
    """Return a picture's working grid: it has no geometry of its own, so it takes that of its `scan`."""
    if scan is None:
        return own.image.grid
    # A mask is drawn on the picture as that is shown, unless its size says that it was drawn as that is stored.
    shown, image = own.image.canonical(), scan.image
    target = image.canonical() if scan.is_picture else image
    if shown.array.shape == target.array.shape:
        return own.image.grid.moved(target.affine @ np.linalg.inv(shown.affine))
    if own.image.array.shape != image.array.shape:
        raise GraphSegError(
            f"{path} has {shown.array.shape[::-1]} pixels, but its image has {image.array.shape[::-1]}."
        )
    return image.grid


def _plane_grid(own: Scan, scan: Scan) -> Grid:
    """Return the grid of a 2D label map in its scan's working coordinates."""
    grid = own.image.grid
    if not scan.is_picture:
        return grid
    # Labels that were made in Slicer have the spacing of the picture's dots per inch; others count its pixels.
    to_index = np.eye(3)[[1, 0, 2]] if np.allclose(grid.spacing, 1) else np.linalg.inv(scan.grid.affine)
    return grid.moved(scan.image.affine @ to_index)


def _label_file(stored: StoredImage, scan: Scan | None, path: Path) -> LabelFile:
    own = stored.as_scan("", stored.channels[0])
    grid = own.image.grid
    if stored.to_pixels is not None:
        grid = _picture_grid(own, scan, path)
        return LabelFile(_segments_of(color_layer(stored.channels, palette_indices(path), path), grid, path), grid)
    if scan is not None and scan.image.ndim == grid.ndim == 2:
        grid = _plane_grid(own, scan)
    if any(re.fullmatch(r"Segment\d+_Name", key) for key in stored.metadata):
        return LabelFile(_slicer_segments(stored, grid, path), grid)
    layers = channel_layers(stored.channels, path)
    return LabelFile([segment for layer in layers for segment in _segments_of(layer, grid, path)], grid)


def _combined(named: Sequence[tuple[str, LabelFile]], path: Path) -> LabelFile:
    """Join the masks of a folder, each under its own name."""
    if len(named) == 1:
        return named[0][1]
    if any(len(each.segments) > 1 or not name for name, each in named) or len(dict(named)) < len(named):
        raise GraphSegError(f"{path} holds several series of labels; give each structure a subfolder of its own.")
    named = sorted(named, key=lambda each: each[0])
    segments = [replace(s, value=k, name=name) for k, (name, each) in enumerate(named, 1) for s in each.segments]
    return LabelFile(segments, named[0][1].grid)


def read_labels(path: Path, scan: Scan | None = None) -> LabelFile:
    """Read a label file, or a folder of DICOM, in the working coordinates of the `scan` that it belongs to."""
    if not holds_dicom(path):
        return _label_file(read_stored(path, scale=scaled_labels), scan, path)
    from .dicom.segmentation import read_dicom_segments, read_label_series

    if (found := read_dicom_segments(path, scan)) is not None:
        segments = [Segment(number, name, scan.from_space(mask) if scan else mask) for number, name, mask in found]
        return LabelFile([each for each in segments if each.mask.array.any()], None)
    if not (series := read_label_series(path)):
        raise GraphSegError(f"{path} holds no DICOM images; a case's labels are one file, or a folder of DICOM.")
    return _combined([(name, _label_file(stored, scan, path)) for name, stored in series], path)


def pack_layers(
    segments: Sequence[Segment], grid: Grid, overlaps: Mapping[int, Collection[int]] | None = None
) -> tuple[Array, list[int]]:
    """Return the segments' values as (*grid.shape, layers), and each one's layer: the first where it overlaps none.

    If `overlaps` lists the values that each value may overlap, only those are kept apart.
    """
    kind = np.min_scalar_type(max((each.value for each in segments), default=1))
    layers, numbers = [np.zeros(grid.shape, kind)], list[int]()
    for segment in segments:
        box, inside = masks.on_grid(segment.mask, grid)
        if overlaps is None:
            taken = {number for number, layer in enumerate(layers) if layer[box][inside].any()}
        else:
            taken = {
                number
                for number, other in zip(numbers, segments, strict=False)
                if other.value in overlaps[segment.value]
            }
        numbers.append(min(set(range(len(layers) + 1)) - taken))
        if numbers[-1] == len(layers):
            layers.append(np.zeros(grid.shape, kind))
        np.copyto(layers[numbers[-1]][box], kind.type(segment.value), where=inside)
    return layers[0][..., None] if len(layers) == 1 else np.stack(layers, -1), numbers


def _write_seg_nrrd(path: Path, array: Array, grid: Grid, segments: Iterable[tuple[Segment, int]], review: str) -> None:
    layered = array.shape[-1] > 1
    image = sitk.GetImageFromArray(array if layered else array[..., 0], isVector=layered)
    place_sitk(image, grid)
    for number, (segment, layer) in enumerate(segments):
        fields = {
            "ID": f"Segment_{segment.value}",
            "Name": " ".join((segment.name or str(segment.value)).split()),
            "NameAutoGenerated": 0,
            "LabelValue": segment.value,
            "Layer": layer,
            "Color": " ".join(f"{share:.4f}" for share in segment.color or structure_color(number)),
            "ColorAutoGenerated": 0,
            "Extent": " ".join(f"0 {length - 1}" for length in (*grid.shape[::-1], 1)[:3]),
            # Slicer shows this status as a flag beside the segment.
            "Tags": REVIEW_TAG * bool(review) + f"TerminologyEntry:{segment.terminology}|" * bool(segment.terminology),
        }
        for key, value in fields.items():
            image.SetMetaData(f"Segment{number}_{key}", str(value))
    image.SetMetaData("Segmentation_MasterRepresentation", "Binary labelmap")
    image.SetMetaData("Segmentation_ContainedRepresentationNames", "Binary labelmap|")
    image.SetMetaData("Segmentation_ReferenceImageExtentOffset", "0 0 0")
    if review:
        image.SetMetaData("GraphSeg_Review", review)
    write_itk(image, path)


def write_labels(
    path: Path,
    segments: Sequence[Segment],
    scan: Scan,
    notes: Sequence[str] = (),
    overlaps: Mapping[int, Collection[int]] | None = None,
    edited: bool = False,
) -> None:
    """Write segments on the scan's own grid, flagged if there are `notes`.

    Only .seg.nrrd and DICOM SEG keep names and overlaps; the latter also says whether a person has `edited` them.
    """
    array, layers = pack_layers(segments, scan.image.grid, overlaps)
    array, review = array.reshape(*scan.grid.shape, -1), " ".join(["REVIEW:", *notes]) if notes else ""
    if path.name.endswith(".seg.nrrd"):
        return _write_seg_nrrd(path, array, scan.grid, zip(segments, layers, strict=True), review)
    if path.suffix == ".dcm":
        from .dicom.seg_writer import write_seg

        described = [
            (layer, each.value, each.name or str(each.value), each.color or structure_color(k), each.terminology)
            for k, (each, layer) in enumerate(zip(segments, layers, strict=True))
        ]
        return write_seg(path, array, described, scan, review, edited)
    if array.shape[-1] > 1:
        raise GraphSegError(f"The structures overlap, which {path.name} cannot hold; only .seg.nrrd can.")
    image = Image(array[..., 0], scan.grid.affine)
    return write_nifti(path, image, scan.header, review) if suffix_of(path) == ".nii" else write_image(path, image)
