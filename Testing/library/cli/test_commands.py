import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from support.datasets import dice, write_image
from support.dicom import PATIENT, write_series

from GraphSegLib.cli.main import main
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.drawing import Drawing
from GraphSegLib.geometry.sitk_images import from_sitk, to_sitk
from GraphSegLib.io.markups import write_drawing

UNSEEN = make_phantom(50, 3, 3.5)


def table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def segment(run, *words, status=0):
    return run("segment", *words, "-o", "out", "-m", "organ.gsm", status=status)


def test_a_dicom_folder_gives_every_file_and_leaks_no_patient_tag(run):
    write_series(Path("ct"), UNSEEN.image)
    assert re.search(r"ct: organ 2\d\d\.\d ml", segment(run, "ct"))
    names = {"labels.seg.nrrd", "surface.vtp", "curves.mrk.json", "landmarks.mrk.json", "report.json", "preview.png"}
    assert {path.name for path in Path("out/ct").iterdir()} == names
    labels = sitk.ReadImage("out/ct/labels.seg.nrrd")
    assert labels.GetMetaData("Segment0_Name") == "organ"
    assert from_sitk(labels).grid.matches(UNSEEN.image.grid)
    assert dice(from_sitk(labels).array == 1, UNSEEN.labels.array == 1) > 0.96
    volume = from_sitk(labels).array.sum() * UNSEEN.image.grid.voxel_size / 1000
    assert float(table("out/results.csv")[0]["volume_ml"]) == pytest.approx(volume)
    assert 'src="ct/preview.png"' in Path("out/report.html").read_text()
    picture = sitk.GetArrayFromImage(sitk.ReadImage("out/ct/preview.png")).astype(int)
    assert all((panel[..., 0] - panel[..., 2] > 100).sum() > 500 for panel in np.hsplit(picture, 3))
    written = b"".join(path.read_bytes() for path in Path("out").rglob("*.*"))
    assert not any(value.encode() in written for value in PATIENT.values())


def test_another_axis_order_gives_the_same_mask_on_its_own_grid_in_the_formats_asked_for(run):
    write_image(UNSEEN.image, Path("plain.nrrd"))
    sitk.WriteImage(sitk.DICOMOrient(to_sitk(UNSEEN.image), "IRP"), "turned.mha")
    segment(run, "plain.nrrd", "turned.mha", "--labels-format", "nifti", "--surface-format", "stl")
    plain, turned = (from_sitk(sitk.ReadImage(f"out/{name}/labels.nii.gz")) for name in ("plain", "turned"))
    assert turned.grid.matches(from_sitk(sitk.ReadImage("turned.mha")).grid)
    assert np.array_equal(turned.canonical().array, plain.array)
    assert Path("out/plain/surface.stl").stat().st_size > 10_000


def test_a_bad_case_stops_no_other_and_names_stay_text(run):
    write_image(UNSEEN.image, Path("a/=1+1 <b>#é.nrrd"))
    for folder in "a", "b":
        write_image(UNSEEN.image, Path(folder, "ct.nrrd"))
    Path("bad.nii.gz").write_text("oops")
    assert "bad.nii.gz could not be read" in segment(
        run, "bad.nii.gz", "a/=1+1 <b>#é.nrrd", "a/ct.nrrd", "b/ct.nrrd", status=1
    )
    assert {row["case"]: row["status"] for row in table("out/results.csv")} == {
        "'=1+1 <b>#é": "ok",
        "a_ct": "ok",
        "b_ct": "ok",
        "bad": "failed",
    }
    assert [path.name for path in Path("out/bad").iterdir()] == ["report.json"]
    page = Path("out/report.html").read_text("utf-8")
    assert "<b>" not in page
    assert page.index("failed") < page.index("a_ct")


def test_a_rerun_keeps_what_is_finished_and_replaces_nothing_unasked(run):
    write_image(UNSEEN.image, Path("ct.nrrd"))
    segment(run, "ct.nrrd")
    labels = Path("out/ct/labels.seg.nrrd")
    first, written = labels.read_bytes(), labels.stat().st_mtime_ns
    Path("out/ct/notes.txt").write_text("mine")
    assert "unchanged" in segment(run, "ct.nrrd")
    write_drawing(Path("pins.mrk.json"), Drawing({"pin": UNSEEN.points["flank"] - [12, 0, 0]}))
    assert "--overwrite" in segment(run, "ct.nrrd", "--pins", "pins.mrk.json", status=1)
    assert labels.stat().st_mtime_ns == written
    segment(run, "ct.nrrd", "--pins", "pins.mrk.json", "--overwrite")
    assert labels.read_bytes() != first
    assert Path("out/ct/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("words", [[], ["segment", "a.nii"], ["crossval", "d", "-o", "o", "--folds", "1"]])
def test_wrong_usage_exits_with_2(words):
    with pytest.raises(SystemExit, match="2"):
        main(words)


def test_scores_of_training_cases_are_marked(run, volumes):
    segment(run, volumes / "images/case0.nrrd")
    printed = run("evaluate", "out", volumes)
    assert "5 of 6 cases, such as case1, have no result" in printed
    assert "1 of 6 cases, such as case0, were trained on" in printed
    assert [float(row["dice"]) > 0.95 for row in table("out/evaluation.csv")] == [True] + [False] * 5


def test_a_second_rater_is_scored_by_landmark(run, slices):
    Path("rater").mkdir()
    for path in (slices / "landmarks").iterdir():
        content = json.loads(path.read_text())
        content["markups"][0]["controlPoints"][1]["position"][0] += 5
        Path("rater", path.name).write_text(json.dumps(content))
    dataset = shutil.copytree(slices, "set", ignore=shutil.ignore_patterns("labels"))
    assert re.search(r"landmarks +point_error +8 +1\.000", run("evaluate", "rater", dataset))


def test_the_bundled_card(run):
    assert all(word in run("info") for word in ("Beyond the Cranial Vault", "Dice", "Limits", "not a medical device"))
