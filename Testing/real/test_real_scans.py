"""A short set of checks on real scans, found through GRAPHSEG_DATA."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest
from support.datasets import dice
from support.surfaces import count_crossings, is_watertight

import GraphSegLib as gs
from GraphSegLib.geometry.image import affine_from
from GraphSegLib.geometry.isosurface import rasterise
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.io.images import read_scan
from GraphSegLib.io.labels import read_labels

DATA = Path(os.environ["GRAPHSEG_DATA"])
DICOM = DATA / "liver_dicom"


@pytest.fixture(scope="module")
def result():
    return gs.segment(DICOM / "images/ircadb_01")


def test_another_hospitals_liver_is_found_and_scored_as_the_reference_does(result, tmp_path):
    result.save(tmp_path)
    (ours,) = gs.evaluate(tmp_path, DICOM).rows
    reference = runpy.run_path(str(DATA.parent / "score.py"))["score"](tmp_path, DICOM)["ircadb_01"]
    assert {name: ours[name] for name in reference} == pytest.approx(reference, rel=1e-5)
    assert ours["dice"] >= 0.955


def test_its_surface_is_sound(result):
    (liver,) = result.structures
    assert is_watertight(liver.surface)
    assert liver.surface.volume() > 0
    assert count_crossings(liver.surface) == 0
    assert dice(rasterise(liver.surface, liver.mask.grid), liver.mask.array) > 0.99


def test_it_is_found_lying_prone(result):
    prone = result.scan.image.moved(affine_from(np.diag([-1, -1, 1])))
    assert dice(gs.segment(Scan.of("prone", prone)).labels > 0, result.labels > 0) > 0.98


def test_a_pelvis_and_an_mr_are_refused():
    image = read_scan(DATA / "liver_ct/images/btcv_0002.nii.gz").image
    with pytest.raises(gs.GraphSegError, match="No liver was found"):
        gs.segment(Scan.of("pelvis", image.with_array(image.array[:70])))
    with pytest.raises(gs.GraphSegError, match="Hounsfield"):
        gs.segment(DATA / "hippocampus/images/hippocampus_001.nii.gz")


def test_two_phases_in_one_series_are_told_apart():
    with pytest.raises(gs.GraphSegError, match="holds 2 volume"):
        read_scan(DATA / "dicom_two_phases")
    phases = [read_scan(DATA / "dicom_two_phases", series).image for series in (1, 2)]
    assert [(len(each.array), round(each.grid.spacing[0], 2)) for each in phases] == [(8, 2.5)] * 2


def test_the_second_raters_error_is_the_published_one():
    evaluation = gs.evaluate(DATA / "cephalograms/second_rater", DATA / "cephalograms")
    assert evaluation.values("point_error").mean() == pytest.approx(5.7, abs=0.06)


def test_the_abdomen_has_its_values_codes_and_sides(tmp_path):
    result = gs.segment(DICOM / "images/ircadb_01", "abdomen")
    saved = {each.name: each for each in read_labels(result.save(tmp_path) / "labels.seg.nrrd").segments}
    assert [saved[name].value for name in ("spleen", "right kidney", "left kidney", "liver")] == [1, 2, 3, 6]
    assert "SCT^64033007^Kidney~SCT^7771000^Left" in saved["left kidney"].terminology
    right, spine, left = (
        saved[name].mask.grid.bounds[:, 0].mean() for name in ("right kidney", "aorta", "left kidney")
    )
    assert right < spine < left
    assert dice(result.labels == 6, read_scan(DICOM / "labels/ircadb_01.nii.gz").image.array > 0) > 0.955
