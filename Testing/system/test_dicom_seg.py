"""DICOM SEG, as dcmqi reads it."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
from support.dicom import PATIENT, write_frames, write_series

import GraphSegLib as gs
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.image import Image
from GraphSegLib.io.images import read_scan
from GraphSegLib.io.labels import Segment, read_labels, write_labels
from GraphSegLib.model.model import Term

PHANTOM = make_phantom(50, 3, 3.5)
COUNT = len(PHANTOM.image.array)
KIDNEY = "list~SCT^123037004^Anatomical Structure~SCT^64033007^Kidney~SCT^7771000^Left~list~^^~^^"


def read_by_dcmqi(path, folder):
    """Return each segment's description and mask."""
    folder.mkdir()
    program = Path(sys.executable).with_name("segimage2itkimage")
    subprocess.run([program, "--inputDICOM", path, "--outputDirectory", folder, "-t", "nrrd"], check=True)
    described = [
        each for group in json.loads((folder / "meta.json").read_text())["segmentAttributes"] for each in group
    ]
    return [(each, read_labels(folder / f"{each['labelID']}.nrrd").segments[0].mask) for each in described]


@pytest.mark.parametrize("kind", ["series", "upside down", "enhanced"])
def test_another_reader_gets_the_mask_the_codes_and_the_source(volume_model, tmp_path, kind):
    source = tmp_path / "ct"
    if kind == "enhanced":
        write_frames(source / "all", PHANTOM.image, range(COUNT)[::-1], [-2000] * COUNT)
    else:
        flip = np.diag([1, 1, -1, 1.0]) + np.outer([0, 0, PHANTOM.image.array.shape[2] - 1, 0], [0, 0, 0, 1])
        flipped = Image(PHANTOM.image.array[..., ::-1], PHANTOM.image.affine @ flip)
        write_series(source, PHANTOM.image if kind == "series" else flipped, StudyInstanceUID="1.2.3")
    model = replace(volume_model, card=replace(volume_model.card, terms={"organ": Term((1, 0, 0), KIDNEY)}))
    result = gs.segment(source, model)
    folder = result.save(tmp_path / "out", labels="dicom-seg", report=True)
    ((described, mask),) = read_by_dcmqi(folder / "labels.dcm", tmp_path / "read")
    assert np.array_equal(masks.painted([mask], result.scan.grid), result.labels > 0)
    codes = [described[f"SegmentedPropertyType{key}CodeSequence"]["CodeValue"] for key in ("", "Modifier")]
    assert (described["SegmentLabel"], codes) == ("organ", ["64033007", "7771000"])

    seg = pydicom.dcmread(folder / "labels.dcm")
    referred = {each.ReferencedSOPInstanceUID for each in seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence}
    assert referred == {pydicom.dcmread(path).SOPInstanceUID for path in source.iterdir()}
    named = [
        path.name for path in (tmp_path / "out").rglob("*.*") if PATIENT["PatientID"].encode() in path.read_bytes()
    ]
    assert named == ["labels.dcm"]


def test_overlapping_segments_on_a_series_that_lacks_a_slice(tmp_path):
    kept = [k for k in range(COUNT) if k != COUNT // 2]
    scan = read_scan(write_series(tmp_path / "ct", PHANTOM.image, kept))
    layers = {"both é": PHANTOM.labels.array > 0, "organ": PHANTOM.labels.array == 1}
    segments = [Segment(5 * k, name, scan.image.with_array(mask)) for k, (name, mask) in enumerate(layers.items(), 1)]
    write_labels(tmp_path / "labels.dcm", segments, scan, scan.notes)
    for (described, mask), (name, truth) in zip(
        read_by_dcmqi(tmp_path / "labels.dcm", tmp_path / "read"), layers.items(), strict=True
    ):
        assert described["SegmentLabel"] == name
        assert np.array_equal(masks.painted([mask], scan.grid)[kept], truth[kept])
    assert "REVIEW" in pydicom.dcmread(tmp_path / "labels.dcm").SeriesDescription


def test_without_highdicom_the_error_says_what_is_needed(volume_model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "highdicom", None)
    with pytest.raises(gs.GraphSegError, match=r"Slicer 5\.12 and later include it, but 5\.10 does not"):
        gs.segment_batch(
            [write_series(tmp_path / "ct", PHANTOM.image)], tmp_path / "out", volume_model, labels="dicom-seg"
        )
