import io
import json
import zipfile

import numpy as np
import pytest

import GraphSegLib as gs
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.sitk_images import to_sitk
from GraphSegLib.io.files import whole_file
from GraphSegLib.model import container
from GraphSegLib.results.case_folder import write_case
from GraphSegLib.results.report import new_report


@pytest.fixture
def saved(slice_model, tmp_path):
    slice_model.save(tmp_path / "model.gsm")
    return tmp_path / "model.gsm"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as old:
        members = {member: old.read(member) for member in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for member, data in members.items():
            new.writestr(member, change(data) if member == name else data)


def test_a_saved_model_gives_the_same_result_and_names_no_source(saved, slice_model, slices):
    image = to_sitk(make_phantom(50, 2, 1.5).image)
    assert np.array_equal(gs.segment(image, saved).labels, gs.segment(image, slice_model).labels)
    assert gs.load_model(saved).digest == slice_model.digest
    with zipfile.ZipFile(saved) as file:
        assert {name.rpartition(".")[2] for name in file.namelist()} == {"json", "npy"}
        assert slices.name not in (text := file.read("model.json").decode())
        assert "case0" not in text


def pickled(_):
    np.save(buffer := io.BytesIO(), np.array([{}], object))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("model.json", lambda data: json.dumps(json.loads(data) | {"version": 99}), "update GraphSeg"),
        ("model.json", lambda data: data.replace(b'"Votes"', b'"Popen"'), "damaged"),
        ("model.json", lambda data: b"[]", "not a GraphSeg model"),
        ("model.json", lambda data: data.replace(b'"about": {}', b'"about": [1]'), "damaged"),
        ("model.json", lambda data: data.replace(b'"about": {}', b'"about": {"data": 1}'), "damaged"),
        ("model.json", lambda data: data.replace(b'"veto_margin"', b'"margin"'), "damaged"),
        ("arrays/0.npy", lambda data: data.replace(b"), }", b"(, {"), "damaged"),
        ("arrays/0.npy", lambda data: data.replace(b"(5, 2)", b"(4, 2)"), "damaged"),
        ("arrays/0.npy", pickled, "plain array"),
        ("arrays/0.npy", lambda data: data.replace(b"(5, 2), }          ", b"(5, 20000000000), }"), "damaged"),
    ],
)
def test_newer_foreign_and_tampered_models_are_refused(saved, name, change, cause):
    rewrite(saved, name, change)
    with pytest.raises(gs.GraphSegError, match=cause):
        gs.load_model(saved)


def test_cut_corrupted_and_oversized_models_are_refused(saved, monkeypatch):
    data, rng = saved.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(100, len(data) - 9000, 8):
        for damaged in data[:place], data[:place] + bytes(64) + data[place + 64 :]:
            saved.write_bytes(damaged)
            with pytest.raises(gs.GraphSegError, match=r"model\.gsm"):
                gs.load_model(saved)
    saved.write_bytes(data)
    monkeypatch.setattr(container, "MAX_BYTES", 1000)
    with pytest.raises(gs.GraphSegError, match="too large"):
        gs.load_model(saved)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_earlier_files_and_nothing_else(tmp_path, failure):
    (tmp_path / "case").mkdir()
    for name in "table.csv", "case/report.json":
        (tmp_path / name).write_text("earlier")
    with pytest.raises((KeyboardInterrupt, gs.GraphSegError)), whole_file(tmp_path / "table.csv") as path:
        path.write_text("hal")
        raise failure

    def write(folder):
        (folder / "preview.png").write_text("hal")
        raise failure

    with pytest.raises((KeyboardInterrupt, gs.GraphSegError)):
        write_case(tmp_path / "case", new_report("case", "ok", []), True, write)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["earlier"] * 2
    assert len(list(tmp_path.iterdir())) == 2


def test_a_misspelt_name_is_answered_with_the_bundled_models():
    with pytest.raises(gs.GraphSegError, match=r"abdomn is neither a file nor a bundled model \(liver, abdomen\)"):
        gs.load_model("abdomn")
