"""Files that Slicer itself writes and shows mean the same to GraphSeg."""

import json
import os

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import slicer
from scipy.spatial import KDTree
from support.datasets import dice, write_image

import GraphSegLib as gs
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.io.labels import read_labels
from GraphSegLib.io.markups import read_drawing


def save(node, path):
    node.AddDefaultStorageNode()
    node.GetStorageNode().SetFileName(str(path))
    assert node.GetStorageNode().WriteData(node)


@pytest.mark.parametrize("kind", ["ClosedCurve", "Curve"])
@pytest.mark.parametrize("seed", range(3))
def test_a_curve_is_the_spline_that_slicer_draws(host, tmp_path, kind, seed):
    angles, rng = np.linspace(0, 2 * np.pi, 7)[:-1], np.random.default_rng(seed)
    node = host.scene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}Node", "outline")
    for angle, radius in zip(angles + rng.uniform(-0.3, 0.3, 6), rng.uniform(30, 60, 6), strict=True):
        node.AddControlPoint(radius * np.cos(angle), radius * np.sin(angle), 0)
    save(node, tmp_path / "a.mrk.json")
    node.SetNumberOfPointsPerInterpolatingSegment(500)
    (curve,) = read_drawing(tmp_path / "a.mrk.json").curves.values()
    distances = KDTree(-slicer.util.arrayFromMarkupsCurvePoints(node)[:, :2]).query(curve.polyline().points[:, :2])[0]
    assert len(distances) > 30
    assert distances.max() < 0.15


def test_annotate_keeps_overlapping_segments_apart(host, volume, phantom, tmp_path):
    write_image(phantom.image, tmp_path / "images/a.nrrd")
    node, organ = host.scene.AddNewNodeByClass("vtkMRMLSegmentationNode"), phantom.labels.array == 1
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    drawn = {"organ": organ, "lesion": organ & (np.arange(organ.shape[2]) < organ.shape[2] // 2)}
    for name, mask in drawn.items():
        identifier = node.GetSegmentation().AddEmptySegment(name, name)
        slicer.util.updateSegmentBinaryLabelmapFromArray(np.uint8(mask), node, identifier, volume)
    (tmp_path / "labels").mkdir()
    save(node, path := tmp_path / "labels/a.seg.nrrd")

    annotator = host.logic.openDataset(tmp_path)
    annotator.case.segmentation.GetSegmentation().GetNthSegment(1).SetName("cyst")
    host.logic.closeDataset()
    sizes = {each.name: each.mask.array.sum() for each in read_labels(path).segments}
    assert sizes == {"organ": organ.sum(), "cyst": drawn["lesion"].sum()}


def test_annotate_leaves_an_nnunet_folder_as_it_is(host, phantom, tmp_path):
    for case in "a", "b":
        write_image(phantom.image, tmp_path / f"imagesTr/{case}_0000.nii.gz")
        write_image(phantom.labels, tmp_path / f"labelsTr/{case}.nii.gz")
    labels = {"background": 0, "organ": 1, "neighbour": 2}
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels, "channel_names": {"0": "CT"}}))
    before = sorted(tmp_path.rglob("*"))
    annotator = host.logic.openDataset(tmp_path)
    assert annotator.case.segmentation.GetSegmentation().GetNthSegment(0).GetName() == "organ"
    annotator.step(1)
    host.logic.closeDataset()
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_results_overlay_a_picture_with_dots_per_inch(host, tmp_path, suffix):
    phantom = make_phantom(50, 2, 1.0)
    grey = np.uint8(np.interp(phantom.image.array, [-200, 300], [0, 255]))
    for seed in range(4):
        case = make_phantom(seed, 2, 1.0)
        for folder, pixels in (
            ("images", np.interp(case.image.array, [-200, 300], [0, 255])),
            ("labels", case.labels.array),
        ):
            (tmp_path / folder).mkdir(exist_ok=True)
            PIL.Image.fromarray(np.uint8(pixels)).save(tmp_path / folder / f"{seed}.png")
    gs.train(tmp_path, label=1, effort=0.05).save(model := tmp_path / "model.gsm")
    PIL.Image.fromarray(grey).save(path := tmp_path / f"a{suffix}", dpi=(300, 300), quality=98)
    # Slicer reads pictures through ITK, but the host's build lacks those readers.
    sitk.WriteImage(sitk.JoinSeries(sitk.ReadImage(path)), tmp_path / "as read.nrrd")
    volume = host.logics["Volumes"].AddArchetypeVolume(str(tmp_path / "as read.nrrd"), "picture", 0)
    volume.GetStorageNode().SetFileName(str(path))
    assert volume.GetSpacing()[0] == pytest.approx(25.4 / 300, rel=1e-3)
    folder = gs.segment(path, model).save(tmp_path / "out")
    loaded = host.logics["Segmentations"].LoadSegmentationFromFile(str(folder / "labels.seg.nrrd"))
    for node in loaded, host.logic.segment(volume, model).segmentation:
        found = slicer.util.arrayFromSegmentBinaryLabelmap(node, node.GetSegmentation().GetNthSegmentID(0), volume)
        assert dice(found[0] > 0, phantom.labels.array == 1) > 0.9


@pytest.mark.parametrize("locked", ["replace", "unlink"])
def test_a_locked_message_arrives_once(host, tmp_path, monkeypatch, locked):
    from GraphSegSlicer.worker import mailbox

    real, refusals = getattr(os, locked), [PermissionError()] * 2

    def flaky(*arguments, **keywords):
        if refusals:
            raise refusals.pop()
        return real(*arguments, **keywords)

    mailbox.post(tmp_path, "answer", "first")
    monkeypatch.setattr(os, locked, flaky)
    received = [mailbox.collect(tmp_path, "answer") for _ in range(4)]
    refusals.append(PermissionError())
    mailbox.post(tmp_path, "answer", "second")
    received += [mailbox.collect(tmp_path, "answer") for _ in range(3)]
    assert list(filter(None, received)) == ["first", "second"]
