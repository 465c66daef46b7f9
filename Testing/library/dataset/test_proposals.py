"""Adding scans to a dataset, and a model's proposals for them."""

import numpy as np
import pytest
from support.datasets import write_image
from support.dicom import write_series

import GraphSegLib as gs
from GraphSegLib.api.annotating import scans_in
from GraphSegLib.dataset.proposals import by_doubt, withdraw
from GraphSegLib.dataset.workspace import Workspace
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.io.labels import Segment

PHANTOMS = [make_phantom(seed, 2, 1.5) for seed in range(50, 54)]


@pytest.fixture
def workspace(tmp_path):
    """Four cases; the third shows nothing that a model knows."""
    images = [each.image for each in PHANTOMS]
    images[2] = images[2].with_array(np.random.default_rng(0).normal(-500, 50, images[2].array.shape))
    gs.add_scans(tmp_path / "set", [write_image(image, tmp_path / f"{k}.nrrd") for k, image in enumerate(images)])
    return Workspace(tmp_path / "set")


def outline(workspace, case, number, name, value):
    scan = workspace.scan(case)
    workspace.save_labels(case, [Segment(value, name, scan.image.with_array(PHANTOMS[number].labels.array == 2))], scan)


def segments(workspace, case):
    return [(each.value, each.name) for each in workspace.segments(case, workspace.scan(case))]


def test_a_folder_is_added_without_names_and_a_second_copy_is_noticed(tmp_path):
    volume = make_phantom(0, 3, 6).image
    write_series(tmp_path / "scans/Smith", volume)
    write_image(volume, tmp_path / "scans/Smith again.nii.gz")
    write_image(make_phantom(1, 3, 6).image, tmp_path / "scans/Jones.nrrd")
    (tmp_path / "scans/broken.nii").write_text("x")
    added = gs.add_scans(tmp_path / "set", scans_in(tmp_path / "scans"))
    assert added.sources == {"case-001": str(tmp_path / "scans/Jones.nrrd"), "case-002": str(tmp_path / "scans/Smith")}
    assert added.skipped[0] == "Smith again.nii.gz is in the dataset already, as case-002."
    assert len(added.skipped) == 2
    assert not any(
        b"Smith" in path.read_bytes() or b"Secret" in path.read_bytes() for path in (tmp_path / "set").rglob("*.*")
    )
    assert scans_in(tmp_path / "scans/Smith") == [tmp_path / "scans/Smith"]


def test_a_case_is_renamed_with_its_work_and_removed_without_loss(workspace):
    outline(workspace, "case-001", 0, "neighbour", 1)
    (workspace.root / "pairs.json").write_text('[["case-001", "case-002"]]')
    workspace.rename_case("case-001", "first")
    assert (workspace.cases()["first"], segments(workspace, "first")) == ("draft", [(1, "neighbour")])
    assert "first" in (workspace.root / "pairs.json").read_text()
    with pytest.raises(gs.GraphSegError, match="is taken"):
        workspace.rename_case("first", "Case-002")
    workspace.remove_case("first")
    assert list(workspace.cases()) == ["case-002", "case-003", "case-004"]
    assert sorted(path.name for path in (workspace.root / ".replaced").rglob("first*")) == [
        "first.nrrd",
        "first.seg.nrrd",
    ]


def test_proposals_match_by_name_spare_peoples_work_and_can_be_withdrawn(workspace, slice_model):
    outline(workspace, "case-001", 0, "Neighbour", 1)
    workspace.record("case-001", "accepted")
    assert gs.preannotate(workspace.root, slice_model) == ["case-002", "case-003", "case-004"]
    assert (segments(workspace, "case-002"), workspace.points) == ([(1, "Neighbour")], [])
    assert [next(iter(by_doubt(workspace))), list(by_doubt(workspace))[-1]] == ["case-003", "case-001"]
    assert slice_model.digest in workspace.entries()["case-002"]["proposal"]["model"]

    outline(workspace, "case-002", 1, "Neighbour", 1)
    assert gs.preannotate(workspace.root, slice_model) == ["case-003", "case-004"]
    withdraw(workspace, list(workspace.cases()))
    assert list(workspace.cases().values()) == ["accepted", "draft", "new", "new"]
    assert list(workspace.files("labels")) == ["case-001", "case-002"]


def test_a_model_of_other_structures_proposes_nothing(workspace, slice_model):
    outline(workspace, "case-001", 0, "spleen", 1)
    with pytest.raises(gs.GraphSegError, match=r"finds organ, neighbour.*but this dataset has spleen"):
        gs.preannotate(workspace.root, slice_model)
    assert list(workspace.files("labels")) == ["case-001"]
