"""Nothing that GraphSeg did not write is replaced, and no result is stale."""

import csv
import re
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.datasets import write_image
from support.dicom import write_series

import GraphSegLib as gs
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.io.images import content_digest
from GraphSegLib.results.report import read_report

UNSEEN = make_phantom(50, 3, 3.5)
BLANK = UNSEEN.image.with_array(np.full_like(UNSEEN.image.array, -100))


def segment(run, *words, status=0):
    return run("segment", *words, *["-o", "out"] * ("-o" not in words), "-m", "organ.gsm", status=status)


def rows(path="out/results.csv"):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_results_go_into_the_input_folder_without_moving_it(run, volume_model):
    slices = {path: path.stat().st_ino for path in write_series(Path("pat"), UNSEEN.image).iterdir()}

    def arrive(fraction, message):
        Path("pat/late.txt").write_text("arrived")

    segment(run, "pat", "-o", ".")
    assert "unchanged" in segment(run, "pat", "-o", ".")
    gs.segment_batch(["pat"], ".", volume_model, overwrite=True, progress=arrive)
    assert {path: path.stat().st_ino for path in slices} == slices
    assert Path("pat/late.txt").exists()


@pytest.mark.parametrize("name", ["results.csv", "report.html", "ct/labels.seg.nrrd", "ct/report.json"])
def test_a_users_own_file_is_never_replaced(run, name):
    Path("out/ct").mkdir(parents=True)
    Path("out", name).write_text("case,status,mine")
    assert "not written by GraphSeg" in segment(
        run, write_image(UNSEEN.image, Path("ct.nrrd")), "--overwrite", status=1
    )
    assert Path("out", name).read_text() == "case,status,mine"


def test_a_result_that_was_corrected_by_hand_is_the_users(run):
    segment(run, write_image(UNSEEN.image, Path("ct.nrrd")))
    corrected = write_image(UNSEEN.labels, Path("out/ct/labels.seg.nrrd")).read_bytes()
    assert "has been changed since" in segment(run, "ct.nrrd", "--overwrite", status=1)
    segment(run, "ct.nrrd", "--overwrite", "--labels-format", "nifti", "--surface-format", "ply")
    assert Path("out/ct/labels.seg.nrrd").read_bytes() == corrected
    assert not Path("out/ct/surface.vtp").exists()


def test_a_failure_replaces_the_result_stays_in_the_table_and_names_no_folder(run):
    segment(run, path := write_image(UNSEEN.image, Path("Doe_Jane/a.nrrd").absolute()))
    write_image(BLANK, path)
    segment(run, path, status=1)
    assert Path("out/a/labels.seg.nrrd").exists()
    assert "Doe_Jane" in segment(run, path, "--overwrite", status=1)
    for phase in 1, 2:
        write_series(Path("Doe_Jane/ct"), BLANK, range(4), str(phase), AcquisitionNumber=phase, SeriesDescription="Doe")
    assert "'Doe'" in segment(run, "Doe_Jane/ct", status=1)
    segment(run, write_image(UNSEEN.image, Path("b.nrrd")))
    assert [(row["case"], row["status"]) for row in rows()] == [("a", "failed"), ("b", "ok"), ("ct", "failed")]
    assert [each.name for each in Path("out/a").iterdir()] == ["report.json"]
    assert not any(b"Doe" in each.read_bytes() for each in Path("out").rglob("*.*"))
    segment(run, write_image(UNSEEN.image, path))
    assert rows()[0]["status"] == "ok"


def test_two_runs_into_one_folder_lose_nothing(tmp_path, volume_model):
    def run(seed):
        image = make_phantom(seed, 3, 3.5).image
        scans = [write_image(image, tmp_path / f"{seed}/{name}.nrrd") for name in ("ct", f"own{seed}")]
        return gs.segment_batch(scans, tmp_path / "out", volume_model)[0]

    with ThreadPoolExecutor(2) as pool:
        lost, won = sorted(pool.map(run, [50, 51]), key=lambda report: report["status"])
    assert "--overwrite" in lost["error"]
    assert read_report(tmp_path / "out/ct")["volume_ml"] == won["volume_ml"]
    assert {row["case"] for row in rows(tmp_path / "out/results.csv")} == {"ct", "own50", "own51"}


@pytest.mark.parametrize(("header", "data"), [("a.mhd", "a.raw"), ("a.nhdr", "a.raw"), ("a.hdr", "a.img")])
def test_a_changed_data_file_is_noticed(tmp_path, header, data):
    before = content_digest(write_image(UNSEEN.image, tmp_path / header))
    (tmp_path / data).write_bytes((tmp_path / data).read_bytes()[::-1])
    assert content_digest(tmp_path / header) != before


def test_a_model_names_no_folder_and_evaluate_still_finds_its_labels(run, slices):
    dataset = shutil.copytree(slices, Path("set"), ignore=shutil.ignore_patterns("landmarks"))
    (dataset / "labels").rename(dataset / "by_Dr_Roe")
    run("train", dataset, "--labels", "by_Dr_Roe", "--label", 1, "--appearance", "profiles", "-o", "a.gsm")
    run("segment", dataset / "images/case0.nrrd", "-m", "a.gsm", "-o", "out")
    assert b"Roe" not in zipfile.ZipFile("a.gsm").read("model.json") + Path("out/case0/report.json").read_bytes()
    assert gs.evaluate("out", dataset).rows[0]["dice"] > 0.9


@pytest.mark.parametrize(
    "words",
    [
        "train set -o a.gsm --method loci --appearance learned",
        "train set -o a.gsm --method loci --graph graph.json",
        "train set -o a.gsm --rho balance",
        "train set -o a.gsm --appearance profiles --effort 2",
        "crossval set -o out --method loci --solver dp",
        "segment ct.nrrd -o out --series 0",
        "segment ct.nrrd -o out --series 2",
        "segment ct.nrrd -o out --start-slice 3",
        "segment ct.nrrd -o out --measure joint-gap",
        "segment ct.nrrd -o out --jobs 2 --scheduler 127.0.0.1:1",
    ],
)
def test_an_option_that_does_not_apply_is_a_usage_error(run, words):
    write_image(BLANK, Path("ct.nrrd"))
    with pytest.raises(SystemExit, match="2"):
        run(*words.split())
    assert not Path("out").exists()


def test_a_pair_picks_its_series_and_shows_a_cut_scan_wherever_it_shows_the_change(run):
    write_series(Path("study"), UNSEEN.image)
    write_series(Path("study"), UNSEEN.image, range(18), "b", SeriesNumber=2, SeriesInstanceUID="1.2.5")
    printed = run("pair", "study", "study", "--series", 1, 2, "-m", "organ.gsm", "-o", "out")
    assert re.search(r"organ .* yes +review", printed)
    assert "study_series2: REVIEW: The edge of the scan" in printed
    (row,) = rows("out/change.csv")
    assert (row["partial"], row["status"], row["note"][:12]) == ("True", "review", "Second scan:")
