"""Writing segments as a DICOM SEG. It refers to its source images, and so alone among our files names the patient."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.dataset import Dataset
from pydicom.uid import generate_uid

from ... import __version__
from ...errors import GraphSegError
from ...geometry.image import Array, unit
from ...geometry.scan import Scan
from ..files import whole_file
from .frames import damage_in
from .headers import read_dataset

TISSUE = "SCT^85756007^Tissue"
# A source must have these, but they may be empty. Anonymisers often remove them.
EMPTY_TAGS = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
)
MAX_LABEL, MAX_DESCRIPTION = 64, 1024


def check_can_write_seg() -> None:
    if find_spec("highdicom") is None:
        raise GraphSegError(
            "DICOM SEG needs the Python package highdicom. Slicer 5.12 and later include it, but 5.10 does not; "
            "elsewhere, run: pip install highdicom"
        )


def _description(number: int, name: str, color: Sequence[float], terminology: str, edited: bool) -> Any:
    import highdicom as hd

    def code(text: str) -> Any:
        scheme, value, meaning = [*text.split("^"), "", ""][:3]
        return hd.sr.CodedConcept(value, scheme, meaning[:MAX_LABEL]) if scheme and value else None

    category, kind, modifier = map(code, [*terminology.split("~"), "", "", ""][1:4])
    described = hd.seg.SegmentDescription(
        number,
        " ".join(name.replace("\\", "/").split())[:MAX_LABEL],
        category or code(TISSUE),
        kind or code(TISSUE),
        "SEMIAUTOMATIC" if edited else "AUTOMATIC",
        hd.AlgorithmIdentificationSequence("GraphSeg", code("DCM^123110^Artificial Intelligence"), __version__),
        display_color=hd.color.CIELabColor.from_rgb(*(round(255 * share) for share in color)),
    )
    if kind and modifier:
        described.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [modifier]
    return described


def _source(path: Path) -> Dataset:
    with damage_in(path):
        dataset = read_dataset(path)
        # Its texts are copied into a file with another character set.
        dataset.decode()
        for keyword in EMPTY_TAGS:
            dataset.setdefault(keyword, "")
        return dataset


def write_seg(
    path: Path,
    layers: Array,
    described: Sequence[tuple[int, int, str, Sequence[float], str]],
    scan: Scan,
    review: str,
    edited: bool,
) -> None:
    """Write (*grid.shape, layers) values. `described` has each segment's layer, value, name, colour and terminology."""
    check_can_write_seg()
    import highdicom as hd

    if not scan.frames:
        raise GraphSegError(f"DICOM SEG refers to its source images, but {scan.name} was not read from DICOM.")
    sources = [_source(each) for each in dict.fromkeys(each for each, _ in scan.frames)]
    for keyword in "StudyInstanceUID", "FrameOfReferenceUID":
        # A SEG needs these. If the images lack one, every export of them gets the same.
        shared = sources[0].get(keyword) or generate_uid(entropy_srcs=[keyword, str(sources[0].get("SOPInstanceUID"))])
        for each in sources:
            setattr(each, keyword, shared)
    real = layers if scan.acquired is None else layers[np.rint(scan.acquired).astype(int)]
    if (count := int(sources[0].get("NumberOfFrames") or 1)) > 1:
        # A SEG has a plane for each frame of its source, also for those of other phases.
        real, own = np.zeros((count, *real.shape[1:]), real.dtype), real
        real[[index for _, index in scan.frames]] = own
    if layers.shape[-1] == 1:
        numbers = np.zeros(max(value for _, value, *_ in described) + 1, np.min_scalar_type(len(described)))
        numbers[[value for _, value, *_ in described]] = range(1, len(described) + 1)
        pixels = numbers[real[..., 0]]
    else:
        pixels = np.stack([real[..., layer] == value for layer, value, *_ in described], -1)
    try:
        seg = hd.seg.Segmentation(
            sources,
            pixels,
            "BINARY",
            [_description(k, name, color, codes, edited) for k, (_, _, name, color, codes) in enumerate(described, 1)],
            series_instance_uid=hd.UID(),
            series_number=900,
            sop_instance_uid=hd.UID(),
            instance_number=1,
            manufacturer="GraphSeg",
            manufacturer_model_name="GraphSeg",
            software_versions=__version__,
            device_serial_number="0",
            series_description=f"GraphSeg {path.stem}{', REVIEW' * bool(review)} (research use)"[:MAX_LABEL],
            content_label="GRAPHSEG",
            content_creator_name="GraphSeg^",
        )
    except (ValueError, AttributeError, TypeError, KeyError) as error:
        raise GraphSegError(
            "The source images lack what a DICOM SEG must refer to.", f"highdicom says: {error}"
        ) from error
    # Readers space the planes by their thickness, and a CT's slices are often thicker than their step.
    step = round(abs(float(unit(np.cross(*scan.grid.affine[:3, 1:3].T)) @ scan.grid.affine[:3, 0])), 6)
    for measures in seg.SharedFunctionalGroupsSequence[0].get("PixelMeasuresSequence", []):
        measures.SliceThickness = measures.SpacingBetweenSlices = step
    seg.SpecificCharacterSet = "ISO_IR 192"
    if review:
        seg.ImageComments = review[:MAX_DESCRIPTION]
    with whole_file(path) as temporary:
        seg.save_as(temporary)
