"""What a released version saved opens whole, and gives what it gave then."""

import hashlib
import json
import shutil
import sys
from dataclasses import is_dataclass

import numpy as np
import pytest
from support.released import RELEASES, describe_dataset, fitted_landmarks

import GraphSegLib as gs
from GraphSegLib.model.migrations import VERSION


def expected(release):
    return json.loads((release / "expected.json").read_text())


def test_every_format_has_its_files():
    assert {f"format-{number + 1}" for number in range(VERSION)} <= {release.name for release in RELEASES}


@pytest.mark.parametrize(
    "model",
    [path for release in RELEASES for path in sorted(release.glob("*.gsm"))],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_a_model_gives_its_masks_and_points_also_once_saved_again(model, tmp_path):
    then, scan = np.load(model.with_suffix(".expected.npz")), expected(model.parent)["models"][model.stem]["scan"]
    gs.load_model(model).save(tmp_path / "again.gsm")
    for path in model, tmp_path / "again.gsm":
        now = gs.segment(model.parent / scan, path)
        # Another processor may round a voxel on the border the other way.
        assert np.count_nonzero(now.labels != then["labels"]) <= 0.001 * np.count_nonzero(then["labels"])
        assert list(now.landmarks) == then["names"].tolist()
        assert np.linalg.norm(fitted_landmarks(now) - then["landmarks"], axis=1).mean() < 0.02


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)
def test_a_subdivision_gives_its_parts(release):
    then = json.loads((release / "subdivision/rows.json").read_text())
    whole = gs.segment(release / "unseen-3d.nii.gz", release / "volume.gsm")
    now = whole.divide(release / "subdivision/thirds.gsm").rows()
    volumes = [{row["name"]: row["volume_ml"] for row in rows} for rows in (now, then)]
    assert volumes[0] == pytest.approx(volumes[1], rel=0.005)


def test_the_digest_is_the_files():
    model = RELEASES[0] / "volume.gsm"
    assert hashlib.sha256(model.read_bytes()).hexdigest().startswith(gs.load_model(model).digest)


def test_no_constant_or_default_in_the_code_shapes_a_saved_models_result(monkeypatch):
    """Changes every module's numbers, and every dataclass's defaults, by a quarter."""

    def results():
        found = []
        for name, described in expected(RELEASES[0])["models"].items():
            session = gs.Session(RELEASES[0] / described["scan"], RELEASES[0] / f"{name}.gsm")
            result = session.result([[-72, 3, 0]] * (name != "template"))
            found.append((result.labels.tobytes(), np.array(list(result.landmarks.values())).round(3).tolist()))
        return found

    def changed(value):
        return type(value)(value * 1.25 + (value == 1)) if type(value) in (int, float) else value

    before = results()
    for package in "appearance", "correspondence", "graph", "loci", "method", "shape", "solvers":
        for module in [module for name, module in sys.modules.items() if name.startswith(f"GraphSegLib.{package}.")]:
            for name, value in list(vars(module).items()):
                if name.isupper():
                    monkeypatch.setattr(module, name, changed(value))
                elif is_dataclass(value) and value.__module__ == module.__name__ and value.__init__.__defaults__:
                    monkeypatch.setattr(
                        value.__init__, "__defaults__", tuple(map(changed, value.__init__.__defaults__))
                    )
    assert results() == before


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_dataset_keeps_every_mark(release, tmp_path):
    assert describe_dataset(shutil.copytree(release / "dataset", tmp_path / "dataset")) == expected(release)["dataset"]
