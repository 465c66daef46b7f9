"""A dataset that is being annotated loses nothing."""

from dataclasses import replace

import numpy as np
import pytest

from GraphSegLib.dataset.workspace import Workspace
from GraphSegLib.errors import GraphSegError
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.drawing import Drawing
from GraphSegLib.io.images import write_image
from GraphSegLib.io.markups import read_drawing

PHANTOM = make_phantom(0, 2, 3)
POINT = Drawing({"a": np.ones(3)})


def test_two_windows_keep_each_others_edges_states_and_annotations(tmp_path):
    first, second = Workspace(tmp_path), Workspace(tmp_path)
    cases = [each.add_case(PHANTOM.image, again=True) for each in (first, second)]
    first.add_points("a", "b")
    second.add_points("c")
    first.toggle_edge("a", "b")
    second.toggle_edge("b", "c")
    first.save_drawing(cases[0], POINT)
    second.record(cases[1], missing=["c"])
    assert Workspace(tmp_path).cases() == {"case-001": "draft", "case-002": "new"}
    assert len(first.edges) == 2
    first.undo()
    assert (second.points, second.edges) == (["a", "b", "c"], [("b", "c")])
    second.save_drawing(cases[0], Drawing({"b": np.ones(3)}))
    assert list(read_drawing(tmp_path / ".replaced/landmarks/case-001.mrk.json").points) == ["a"]


def test_an_nnunet_folder_stays_one(tmp_path):
    write_image(tmp_path / "imagesTr/a_0000.nii.gz", PHANTOM.image)
    write_image(tmp_path / "labelsTr/a.nii.gz", PHANTOM.labels)
    (tmp_path / "dataset.json").write_text('{"labels": {"background": 0, "organ": 1, "neighbour": 2}}')
    workspace = Workspace(tmp_path)
    scan = workspace.scan("a")
    _, neighbour = workspace.segments("a", scan)
    workspace.save_labels(workspace.add_case(PHANTOM.image, "b", again=True), [replace(neighbour, value=1)], scan)
    assert sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")) == [
        "imagesTr/a_0000.nii.gz",
        "imagesTr/b_0000.nii.gz",
        "labelsTr/a.nii.gz",
        "labelsTr/b.nii.gz",
    ]
    assert not (tmp_path / "images").exists()
    assert [(each.value, each.name) for each in workspace.segments("b", scan)] == [(2, "neighbour")]
    with pytest.raises(GraphSegError, match="does not list the segment 'cyst'"):
        workspace.save_labels("b", [replace(neighbour, name="cyst")], scan)
