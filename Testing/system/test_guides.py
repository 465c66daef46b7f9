"""The demo, the training guide and each recipe, as the manual has them, on phantoms."""

import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from benchmarks import scr
from PIL import Image as Picture
from support import radiographs
from support.datasets import write_image, write_radiographs

from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.image import affine_from


@pytest.fixture
def follow(run):
    """Run the commands of a page, or of one section, with little training; return what each kind last printed."""

    def follow(page, section="", effort=0.02):
        text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
        text = text.split(f"## {section}")[1].split("\n## ")[0] if section else text
        commands = [
            shlex.split(line)[1:]
            for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
            for line in block.splitlines()
        ]
        return {
            words[0]: run(
                *words, *["--effort", effort] * (words[0] in ("train", "crossval") and "profiles" not in words)
            )
            for words in commands
        }

    return follow


def column(path, name):
    return [float(row[name]) for row in csv.DictReader(Path(path).read_text().splitlines()) if row.get(name)]


def prepare(kind, cases):
    write_radiographs(Path(kind), kind, range(cases))
    write_radiographs(Path("unseen"), kind, [50])
    return getattr(radiographs, kind)(50)


def test_the_demo(run):
    assert float(re.search(r"Dice (\S+)\.", run("demo", "-o", "demo"))[1]) > 0.97
    assert Path("demo/report.html").exists()
    assert "holds other files" in run("demo", "-o", ".", status=1)


def test_the_training_guide_works_as_written(run, follow):
    for seed in [*range(12), 50]:
        phantom = radiographs.chest(seed)
        write_image(phantom.image, Path(f"chest/images/{seed}.png" if seed < 50 else "new/patient.png"))
        if seed < 50:
            lungs = np.uint8(phantom.masks["right lung"] | phantom.masks["left lung"]) * 255
            write_image(phantom.image.with_array(lungs), Path(f"chest/labels/{seed}.png"))
    printed = follow("training.md")
    assert np.mean(column("chest-cv/evaluation.csv", "dice")) > 0.93
    for fold in json.loads(Path("chest-cv/crossval.json").read_text())["folds"]:
        assert (len(fold["train"]), len({*fold["train"], *fold["test"]})) == (9, 12)
    assert not any(
        json.loads(path.read_text())["trained_on_this_case"] for path in Path("chest-cv").glob("*/report.json")
    )
    assert Path("chest-cv/by_structure.png").exists()
    assert Path("chest-curve/learning_curve.png").exists()
    assert "p_wilcoxon" in printed["compare"]
    assert "lungs: label 255" in printed["info"]
    assert json.loads(Path("lungs.graph.json").read_text())["edges"][0] == ["lungs-1", "lungs-2"]
    assert "--overwrite" in run("train", "chest", "-o", "lungs.gsm", status=1)


def test_lungs_heart_clavicles_and_the_cardiothoracic_ratio(follow):
    masks = prepare("chest", 6).masks
    follow("recipes.md", "Lungs, heart and clavicles", effort=0.02)
    assert min(column("out/evaluation.csv", "dice")) > 0.85
    follow("recipes.md", "The cardiothoracic ratio")
    heart, chest = (
        np.ptp(np.flatnonzero(mask.any(0))) for mask in (masks["heart"], masks["right lung"] | masks["left lung"])
    )
    assert column("ratio/results.csv", "cardiothoracic_ratio")[0] == pytest.approx(heart / chest, abs=0.025)
    assert [each["type"] for each in json.loads(Path("ratio/chest50/lines.mrk.json").read_text())["markups"]] == [
        "Line"
    ] * 3


def test_hand_bones(follow):
    prepare("hand", 6)
    follow("recipes.md", "Hand bones")
    scores = column("out/evaluation.csv", "dice")
    assert len(scores) == 12
    assert min(scores) > 0.8


def test_the_knee(follow):
    curves = prepare("knee", 8).drawing.curves
    follow("recipes.md", "The knee", effort=0.08)
    assert max(column("out/evaluation.csv", "curve_distance")) < 1.2
    gap = (curves["tibia"].points - curves["femur"].points)[:, 1].min()
    assert column("out/results.csv", "joint_gap")[0] == pytest.approx(gap, abs=1.5)


def test_the_change_between_two_scans(run):
    image = make_phantom(50, 3, 3.5).image
    write_image(image, Path("january/ct.nrrd"))
    write_image(image.moved(affine_from(np.diag([0.95, 1, 1]))), Path("june/ct.nrrd"))
    run("pair", "january/ct.nrrd", "june/ct.nrrd", "-o", "out", "-m", "organ.gsm")
    assert column("out/change.csv", "change_percent")[0] == pytest.approx(-5, abs=1.5)
    assert Path("out/june_ct/labels.seg.nrrd").exists()


def test_the_scr_protocol_reads_that_databases_layout(tmp_path):
    (tmp_path / "jsrt").mkdir()
    for seed in range(8):
        phantom = radiographs.chest(seed)
        pixels = np.asarray(Picture.fromarray(phantom.image.array).resize((2048, 2048)), ">u2")
        (4095 - 16 * pixels).astype(">u2").tofile(tmp_path / f"jsrt/JPCLN00{seed}.IMG")
        for name, mask in phantom.masks.items():
            (folder := tmp_path / f"scr/fold{1 + seed % 2}/masks/{name}").mkdir(parents=True, exist_ok=True)
            Picture.fromarray(np.uint8(mask) * 255).resize((1024, 1024), Picture.Resampling.NEAREST).save(
                folder / f"JPCLN00{seed}.gif"
            )
    table = scr.run(tmp_path / "jsrt", tmp_path / "scr", tmp_path / "out", effort=0.02)
    assert [row["structure"] for row in table] == ["lungs", "heart", "clavicles"]
    assert table[0]["mean"] > 88
