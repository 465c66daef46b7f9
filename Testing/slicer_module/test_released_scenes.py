import json
import shutil

import pytest
from support.released import RELEASES, describe_scene


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_scene_opens_whole_and_can_be_corrected_further(host, release, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(release, tmp_path / "release"))
    assert host.scene.ReadFromMRB(str(folder / "scene.mrb"))
    host.pump(0.6)
    then = json.loads((folder / "expected.json").read_text())["scene"]
    assert describe_scene(host.logic) == then

    (result,) = host.logic.results()
    result.set("model", str(folder / result.get("model")))
    host.logic.undoPins(result)
    assert result.pins.GetNumberOfControlPoints() == 0
    assert 0.9 < result.measurements[0]["volume_ml"] / then["measurements"][0]["volume_ml"] < 1
