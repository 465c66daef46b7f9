"""Three journeys through the panels, with real mouse and key events."""

import json

import numpy as np
import pytest
import slicer
from host.pythonqt import dialog_answers
from support.datasets import in_3d

import GraphSegLib as gs
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.scan import Scan


def ras(lps):
    return in_3d(np.asarray(lps, float)) * [-1, -1, 1]


def surface_points(result):
    return slicer.util.arrayFromModelPoints(result.surfaces[0]).copy()


def gap(result, point):
    return np.linalg.norm(surface_points(result) - point, axis=1).min()


def test_segment_and_correct_a_real_ct(host, data, tmp_path):
    volume = host.logics["Volumes"].AddArchetypeVolume(str(data / "liver_ct/images/btcv_0008.nii.gz"), "CT", 0)
    panel = host.tabs.segment
    assert panel.volume.currentNode() is volume
    assert not panel.buttons["Place pins"].enabled
    assert panel.buttons["Place pins"].toolTip == "Segment the volume first."
    host.click(panel.buttons["Segment"])
    host.wait()
    result = panel.result
    segment = result.segmentation.GetSegmentation().GetNthSegment(0)
    assert segment.GetName() == "liver"
    assert "SCT^10200004^Liver" in segment.GetTerminology()
    assert 1200 < result.measurements[0]["volume_ml"] < 1400
    assert "vessels" in result.table.GetCellText(0, result.table.GetColumnIndex("Note"))
    before, level = surface_points(result), host.red.node.GetSliceOffset()
    assert before[:, 2].min() < level < before[:, 2].max()

    in_slice = before[np.abs(before[:, 2] - level) < 2]
    pin = np.r_[in_slice[in_slice[:, 0].argmax(), :2] - [12, 0], level]
    host.click(panel.buttons["Place pins"])
    host.click_at(host.red, pin)
    host.wait()
    assert gap(result, pin) < 2
    host.click(panel.buttons["Place pins"])
    host.drag(host.red, pin, pin - [8, 0, 0])
    host.wait()
    assert gap(result, pin - [8, 0, 0]) < 2
    far = before[np.linalg.norm(before - pin, axis=1) > 90]
    assert max(gap(result, point) for point in far[::500]) < 1e-3

    for _ in range(2):
        host.click(panel.buttons["Undo"])
        host.wait()
    assert np.allclose(surface_points(result), before, atol=1e-3)
    host.click(panel.byCost, panel.byCost.native.rect().topLeft() + type(panel.byCost.native.pos())(8, 10))
    assert result.surfaces[0].GetDisplayNode().GetScalarVisibility()
    host.screenshot("segment")

    dialog_answers.append(tmp_path)
    host.click(panel.buttons["Export..."])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["labels.seg.nrrd", "measurements.csv", "surface.stl"]
    host.click(panel.buttons["Segment Editor"])
    assert host.opened[-3:] == ["SegmentEditor", result.segmentation, volume]


def add_slice(host, seed):
    from GraphSegSlicer.scene import views, volumes

    phantom = make_phantom(seed, 2, 1.0)
    node = volumes.addVolume(host.scene, Scan.of("", phantom.image).in_space(phantom.image), f"Private^Name {seed}")
    views.showVolume(node)
    return node, {name: ras(at) for name, at in phantom.points.items()}


def test_annotate_join_edges_train_and_segment(host, tmp_path):
    panel, dataset = host.tabs.annotate, tmp_path / "set"
    host.open_tab("Annotate")
    dialog_answers.append(dataset)
    host.click(panel.buttons["Open or create..."])
    for seed in range(4):
        node, points = add_slice(host, seed)
        panel.volume.setCurrentNode(node)
        host.click(panel.buttons["Add volume"])
        host.click(panel.buttons["Place landmarks"])
        for number, at in enumerate(points.values()):
            assert seed == 0 or panel.guide.text == f"Next: {['dome', 'L2', 'L3', 'L4', 'L5'][number]}"
            host.click_at(host.red, at)
        if seed == 0:
            host.click(panel.buttons["Join by clicking"])
            for name in (
                "dome",
                "tip",
                "dome",
                "flank",
                "tip",
                "neighbour",
                "spine",
                "neighbour",
                "spine",
                "tip",
                "tip",
                "spine",
            ):
                host.click_at(host.red, points[name])
            host.click(panel.buttons["Join by clicking"])
            host.click(
                panel.points.native.viewport(),
                panel.points.native.visualItemRect(panel.points.native.item(0, 0)).center(),
            )
            panel.name.text = "dome"
            host.click(panel.buttons["Rename"])
        host.click(panel.buttons["Accept"])
    edges = [["dome", "L2"], ["dome", "L3"], ["L2", "L5"], ["L4", "L5"]]
    assert json.loads((dataset / "graph.json").read_text())["edges"] == edges
    assert not any(b"Private" in path.read_bytes() or "Private" in path.name for path in dataset.rglob("*.*"))

    host.drag(host.red, points["spine"], points["spine"] + [10, 0, 0])
    assert (
        np.linalg.norm(slicer.util.arrayFromModelPoints(panel.case.edges) - points["spine"] - [10, 0, 0], axis=1).min()
        < 1
    )
    host.drag(host.red, points["spine"] + [10, 0, 0], points["spine"])
    host.screenshot("annotate")
    host.window.activateWindow()
    host.mouse("key alt+Next")
    assert panel.case.name == "case-001"

    train = host.tabs.train
    host.open_tab("Train")
    host.wait()
    assert train.problems.plainText.startswith("4 cases are ready to train on.\n")
    train.effort.value = 0.06
    dialog_answers.append(tmp_path / "points.gsm")
    host.click(train.buttons["Train..."])
    host.wait()
    gs.load_model(host.tabs.models.path).save_graph(tmp_path / "used.json")
    assert set(map(frozenset, json.loads((tmp_path / "used.json").read_text())["edges"])) == set(map(frozenset, edges))
    train.effort.value = 0.02
    host.click(train.buttons["Cross-validate"])
    host.wait()
    assert train.scores.rowCount == 4
    train.volume.setCurrentNode(panel.case.volume)
    for name in "Show cost map", "Show mean shape":
        host.click(train.buttons[name])
        host.wait()
    assert train.status.text == ""
    host.screenshot("train")

    node, points = add_slice(host, 50)
    host.open_tab("Segment")
    host.tabs.segment.volume.setCurrentNode(node)
    host.click(host.tabs.segment.buttons["Segment"])
    host.wait()
    found = slicer.util.arrayFromMarkupsControlPoints(host.tabs.segment.result.landmarks)
    assert np.linalg.norm(found - list(points.values()), axis=1).mean() < 4


def test_save_close_reload_and_go_on(host, volume, phantom, model_file, tmp_path):
    panel = host.tabs.segment
    dialog_answers.append(model_file)
    host.click(panel.buttons["Open..."])
    host.click(panel.buttons["Segment"])
    host.wait()
    first = np.r_[ras(phantom.points["flank"])[:2] + np.array([9, 0]), host.red.node.GetSliceOffset()]
    host.click(panel.buttons["Place pins"])
    host.click_at(host.red, first)
    host.wait()
    host.click(panel.buttons["Place pins"])
    measured = panel.result.measurements
    annotator = host.logic.openDataset(tmp_path / "set")
    for _ in range(2):
        annotator.addVolume(volume)
    annotator.place("apex", [1, 2, 3])

    assert host.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert not panel.result.edited
    host.scene.Clear(0)
    host.load_module()
    assert host.tabs.segment.result is None
    assert host.scene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    host.pump(0.6)

    assert host.logic.annotator.case.name == "case-002"
    assert host.logic.annotator.case.placed()["apex"].tolist() == [-1, -2, 3]
    assert len(slicer.util.getNodes("case-002 landmarks*")) == 1
    host.logic.closeDataset()
    panel = host.tabs.segment
    result = panel.result
    assert result.measurements == measured
    assert not result.edited
    slicer.util.setSliceViewerLayers(background=result.volume)
    host.application.FitSliceToAll()
    second = np.r_[ras(phantom.points["dome"])[:2] + np.array([0, 9]), host.red.node.GetSliceOffset()]
    host.click(panel.buttons["Place pins"])
    host.click_at(host.red, second)
    host.wait()
    assert max(gap(result, first), gap(result, second)) < 3
    host.click(panel.buttons["Undo"])
    host.wait()
    assert result.measurements[0]["volume_ml"] == pytest.approx(measured[0]["volume_ml"], rel=1e-3)


def test_a_template_from_one_click_becomes_a_training_label(host, volume, phantom, tmp_path):
    panel, middle = host.tabs.loci, ras(phantom.points["neighbour"])
    host.red.node.JumpSliceByOffsetting(*middle)
    host.open_tab("Loci")
    host.click(panel.buttons["New template"])
    panel.width.value = 40.0
    host.click(panel.buttons["Click a figure"])
    host.click_at(host.red, middle)
    editor = panel.editor
    assert len(editor.template.figures) == 1, panel.status.text

    def site(name):
        return slicer.util.arrayFromMarkupsControlPoints(editor.sites)[editor.template.names.index(f"figure 1-{name}")]

    start, links = site("a6"), len(editor.template.links)
    host.drag(host.red, start, start + np.array([0, 6, 0]))
    assert editor.template.points[editor.template.names.index("figure 1-a6")] == pytest.approx(
        -start[:2] - [0, 6], abs=1
    )
    host.click(panel.buttons["Undo"])
    host.click(panel.buttons["Link by clicking"])
    for name in "start", "end":
        host.click_at(host.red, site(name))
    host.click(panel.buttons["Insert"])
    assert len(editor.template.links) == links + 6

    dialog_answers.append(tmp_path / "neighbour.gsm")
    host.click(panel.buttons["Save..."])
    host.click(panel.buttons["Fit from library"])
    host.wait()
    host.screenshot("loci")
    (result,) = host.logic.results()
    truth = np.count_nonzero(phantom.labels.array == 2) * phantom.image.grid.voxel_size / 1000
    assert result.measurements[0]["volume_ml"] == pytest.approx(truth, rel=0.3)
    assert result.one("strain").GetPolyData().GetNumberOfLines() == links + 6
    assert result.one("posterior").GetNumberOfPlotSeriesNodes() == 1
    annotator = host.logic.openDataset(tmp_path / "set")
    annotator.addVolume(volume)
    annotator.takeSegment(result.segmentation, "structure")
    annotator.accept()
    assert annotator.workspace.cases() == {"case-001": "accepted"}


def test_the_abdomen_is_in_the_model_list(host, data):
    host.logics["Volumes"].AddArchetypeVolume(str(data / "liver_ct/images/btcv_0001.nii.gz"), "CT", 0)
    panel = host.tabs.segment
    host.tabs.models.useListed(1)
    host.click(panel.buttons["Segment"])
    host.wait()
    assert panel.result.get("model") == "abdomen"
    assert panel.measurements.rowCount == panel.result.segmentation.GetSegmentation().GetNumberOfSegments() > 10
    assert "SCT^78961009^Spleen" in panel.result.segmentation.GetSegmentation().GetNthSegment(0).GetTerminology()
    host.screenshot("abdomen")
