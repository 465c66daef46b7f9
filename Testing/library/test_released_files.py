"""What a released version saved opens whole, and gives what it gave then."""

import json
import shutil

import pytest
from support.released import RELEASES, describe_dataset, describe_result

import GraphSegLib as gs
from GraphSegLib.io.archive import VERSION


def expected(release):
    return json.loads((release / "expected.json").read_text())


def test_every_format_has_its_files():
    assert {f"format-{number + 1}" for number in range(VERSION)} <= {release.name for release in RELEASES}


@pytest.mark.parametrize(
    "model", [path for release in RELEASES for path in sorted(release.glob("*.gsm"))], ids=lambda path: path.stem
)
def test_a_model_gives_its_result(model):
    then = expected(model.parent)["models"][model.stem]
    now = describe_result(gs.segment(model.parent / then["scan"], model))
    assert now["landmarks"] == then["landmarks"]
    assert now["sizes"] == pytest.approx(then["sizes"], rel=0.02)
    assert now["points"] == {name: pytest.approx(at, abs=1) for name, at in then["points"].items()}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_dataset_keeps_every_mark(release, tmp_path):
    assert describe_dataset(shutil.copytree(release / "dataset", tmp_path / "dataset")) == expected(release)["dataset"]
