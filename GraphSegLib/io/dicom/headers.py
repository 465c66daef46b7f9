"""Reading the frames' descriptions from their files."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from ...errors import GraphSegError
from ...geometry.image import Array, unit
from ..files import check_size
from .frames import Frame, PlainPixels, damage_in

# Scanners bend the standard in many harmless ways, and pydicom would print a warning for each.
warnings.filterwarnings("ignore", module="pydicom")

# What tells apart images of one series at one place, with the word that a list of series uses for it.
PHASE_TAGS = {
    "AcquisitionNumber": "acquisition",
    "FrameAcquisitionNumber": "acquisition",
    "TemporalPositionIdentifier": "time point",
    "TemporalPositionIndex": "time point",
    "EchoNumbers": "echo",
    "EffectiveEchoTime": "echo time",
    "StackID": "stack",
    "ConvolutionKernel": "kernel",
}
# The calibrated spacing comes first; the others are the detector's.
SPACING_TAGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
# By transfer syntax, what precedes the length of 16-bit pixel data (PS3.5, 7.1).
PIXEL_HEADERS = {ImplicitVRLittleEndian: b"\xe0\x7f\x10\0", ExplicitVRLittleEndian: b"\xe0\x7f\x10\0OW\0\0"}
NO_IMAGES = ("SEG", "RTDOSE")

type Known = dict[object, DataElement]


def read_dataset(source: Path | BinaryIO, pixels: bool = False) -> Dataset:
    dataset = pydicom.dcmread(source, stop_before_pixels=not pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset


_tag = cache(Tag)


class _Tags:
    """A frame's values: its own functional groups first, then the shared ones, then the file's.

    The slices of a series repeat most values, and converting them is slow, so those `known` are looked up.
    """

    def __init__(self, dataset: Dataset, known: Known, groups: Iterable[Dataset] = ()) -> None:
        self._known, self._characters = known, str(getattr(dataset.get_item(_tag("SpecificCharacterSet")), "value", ""))
        self._sources = [
            *(each.value[0] for group in groups for each in group if each.VR == "SQ" and each.value),
            dataset,
        ]

    def value(self, *keywords: str) -> Any:
        for keyword in keywords:
            tag = _tag(keyword)
            for source in self._sources:
                if (raw := source.get_item(tag)) is not None and not (element := self._converted(source, raw)).is_empty:
                    return element.value
        return None

    def _converted(self, source: Dataset, raw: DataElement | RawDataElement) -> DataElement:
        if not isinstance(raw, RawDataElement):
            return raw
        if (key := (int(raw.tag), raw.VR, raw.value, raw.is_little_endian, self._characters)) not in self._known:
            self._known[key] = source[raw.tag]
        return self._known[key]

    def text(self, *keywords: str) -> str:
        value = self.value(*keywords)
        return (
            " ".join(map(str, value)) if isinstance(value, MultiValue) else "" if value is None else str(value).strip()
        )

    def number(self, default: float, *keywords: str) -> float:
        value = self.value(*keywords)
        return default if value is None else float(value)

    def vector(self, length: int, *keywords: str) -> Array | None:
        for keyword in keywords:
            values = np.array(self.value(keyword) or [], float)
            if values.shape == (length,) and np.isfinite(values).all() and (values.any() or length == 3):
                return values
        return None


def _frame(path: Path, index: int, tags: _Tags, shares_position: bool) -> Frame:
    spacing, cosines = tags.vector(2, *SPACING_TAGS), tags.vector(6, "ImageOrientationPatient")
    directions = np.eye(3)[[1, 0]] if cosines is None else unit(cosines.reshape(2, 3)[::-1])
    position, step = tags.vector(3, "ImagePositionPatient"), tags.number(0, "SpacingBetweenSlices")
    if shares_position and position is not None:
        # Without functional groups, a file gives its first frame's position and the step to the others.
        position = position + index * step * np.cross(*directions[::-1]) if step else None
    if spacing is None and tags.text("Modality") in ("CT", "MR") and position is not None and not _is_capture(tags):
        spacing = np.full(2, np.nan)
    return Frame(
        path=path,
        index=index,
        shape=(int(tags.value("Rows")), int(tags.value("Columns"))),
        axes=directions.T * (1 if spacing is None else np.abs(spacing)),
        position=position,
        thickness=tags.number(0, "SliceThickness"),
        rescale=(tags.number(1, "RescaleSlope") or 1, tags.number(0, "RescaleIntercept")),
        modality=tags.text("Modality"),
        patient=tags.text("PatientID", "PatientName"),
        series=tags.text("SeriesInstanceUID"),
        series_number=int(tags.number(0, "SeriesNumber")),
        description=tags.text("SeriesDescription"),
        date=tags.text("FrameAcquisitionDateTime", "AcquisitionDate", "SeriesDate", "StudyDate")[:8],
        time=tags.text("FrameAcquisitionDateTime")[8:] or tags.text("AcquisitionTime", "ContentTime", "SeriesTime"),
        phase=tuple((word, tags.text(keyword)) for keyword, word in PHASE_TAGS.items()),
        order=(int(tags.number(0, "InstanceNumber")), index),
        identity=tags.text("SOPInstanceUID") or str(path),
        is_capture=_is_capture(tags),
        segment=int(tags.number(0, "ReferencedSegmentNumber")),
    )


def _is_capture(tags: _Tags) -> bool:
    return tags.text("SOPClassUID").startswith(SECONDARY_CAPTURE)


def frames_of(path: Path, dataset: Dataset, known: Known) -> list[Frame]:
    """Return the frames of an image; none for a localiser, or for a file without pixels such as a report."""
    tags = _Tags(dataset, known)
    if not tags.value("Rows") or not tags.value("Columns") or "LOCALIZER" in tags.text("ImageType"):
        return []
    count = int(tags.number(1, "NumberOfFrames")) or 1
    check_size(path, (count, max(int(tags.value("Rows")) * int(tags.value("Columns")), 2**14)))
    shared, own = (dataset.get(f"{kind}FunctionalGroupsSequence") or [] for kind in ("Shared", "PerFrame"))
    return [
        _frame(path, k, _Tags(dataset, known, [*own[k : k + 1], *shared]), shares_position=count > 1 and k >= len(own))
        for k in range(count)
    ]


def _plain_pixels(file: BinaryIO, syntax: UID, tags: _Tags, frame: Frame) -> PlainPixels | None:
    """Describe the pixels at which `file` stands, if they are the one uncompressed frame of a usual CT or MR."""
    header = PIXEL_HEADERS.get(syntax, b"?") + (2 * frame.shape[0] * frame.shape[1]).to_bytes(4, "little")
    kind = tags.text("PhotometricInterpretation"), tags.value("BitsAllocated")
    if kind != ("MONOCHROME2", 16) or file.read(len(header)) != header:
        return None
    return PlainPixels(
        file.tell(), "<i2" if tags.value("PixelRepresentation") else "<u2", 16 - int(tags.number(16, "BitsStored"))
    )


def _frames_in(path: Path, known: Known) -> list[Frame]:
    """Return a file's frames, without reading their pixels."""
    with damage_in(path), path.open("rb") as file:
        frames = frames_of(path, dataset := read_dataset(file), known)
        if len(frames) != 1:
            return frames
        syntax = dataset.file_meta.TransferSyntaxUID
        return [replace(frames[0], plain=_plain_pixels(file, syntax, _Tags(dataset, known), frames[0]))]


def read_frames(source: Path, files: Sequence[Path]) -> list[Frame]:
    """Return the frames of the images among the `files` of a folder, or of one file."""
    frames: dict[object, Frame] = {}
    known: Known = {}
    for path in files:
        try:
            found = _frames_in(path, known)
        except GraphSegError:
            # In a folder this is a stray file; if it was a slice, its absence is noticed.
            if source.is_dir():
                continue
            raise
        for frame in found:
            # A copy of a file counts once.
            frames.setdefault((frame.identity, frame.series, frame.order, frame.phase, str(frame.position)), frame)
    return [frame for frame in frames.values() if frame.modality not in NO_IMAGES]
