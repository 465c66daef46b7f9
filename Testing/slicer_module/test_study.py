"""The guide docs/study.md: from ten unlabelled scans and one outline to a cross-validated model and a cohort."""

import csv
import shutil

import numpy as np
import pytest
import slicer
from host.pythonqt import dialog_answers
from PySide6 import QtCore, QtTest
from support.datasets import dice, in_3d, write_image

import GraphSegLib as gs
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.io.markups import read_drawing

PHANTOMS = {f"case-{k + 1:03}": make_phantom(k, 3, 5) for k in range(10)}


def ras(lps):
    return in_3d(np.asarray(lps, float)) * [-1, -1, 1]


def painted(case):
    identifier = case.segmentation.GetSegmentation().GetNthSegmentID(0)
    return slicer.util.arrayFromSegmentBinaryLabelmap(case.segmentation, identifier, case.volume) > 0


def click_row(host, table, number):
    host.click(table.native.viewport(), table.native.visualItemRect(table.native.item(number, 0)).center())


def type_into(host, edit, text):
    edit.native.window().activateWindow()
    host.click(edit)
    edit.text = text
    QtTest.QTest.keyClick(edit.native, QtCore.Qt.Key_Return)
    host.pump()


def test_from_one_outline_to_a_table_of_the_cohort(host, tmp_path):
    for number, phantom in enumerate(PHANTOMS.values()):
        write_image(phantom.image, tmp_path / f"scans/Patient^{number}.nii.gz")
    panel, train, dataset = host.tabs.annotate, host.tabs.train, tmp_path / "study"

    def answer(button, path):
        dialog_answers.append(path)
        host.click(button)
        host.wait()

    host.open_tab("Annotate")
    answer(panel.buttons["Open or create..."], dataset)
    answer(panel.buttons["Add a folder..."], tmp_path / "scans")
    annotator = host.logic.annotator
    assert list(annotator.workspace.cases()) == list(PHANTOMS)
    answer(panel.buttons["Export key..."], dataset / "key.csv")
    assert "outside the dataset" in panel.status.text
    answer(panel.buttons["Export key..."], tmp_path / "key.csv")
    assert "case-003," + str(tmp_path / "scans/Patient^2.nii.gz") in (tmp_path / "key.csv").read_text()

    identifier = panel.case.segmentation.GetSegmentation().AddEmptySegment("", "organ")
    truth = np.uint8(PHANTOMS["case-001"].labels.array == 1)
    slicer.util.updateSegmentBinaryLabelmapFromArray(truth, panel.case.segmentation, identifier, panel.case.volume)
    panel.case.volume.GetDisplayNode().SetAutoWindowLevel(False)
    panel.case.volume.GetDisplayNode().SetWindowLevel(350, 40)
    host.click(panel.buttons["Accept"])
    host.click(panel.buttons["Pre-annotate all"])
    host.wait()
    assert "finds liver, but this dataset has organ" in panel.status.text

    host.open_tab("Train")
    host.wait()
    train.effort.value = 0.1
    answer(train.buttons["Train..."], tmp_path / "first.gsm")
    host.open_tab("Annotate")
    host.click(panel.buttons["Pre-annotate all"])
    host.wait()
    doubts = [float(panel.cases.item(k, 2).text()) for k in range(9)]
    assert doubts == sorted(doubts, reverse=True)
    host.click(panel.buttons["Next"])
    assert panel.case.name == panel.cases.item(0, 0).text()
    assert panel.case.volume.GetDisplayNode().GetWindow() == 350
    assert "first.gsm" in panel.proposal.text

    phantom, before = PHANTOMS[panel.case.name], painted(panel.case)
    assert dice(before, phantom.labels.array == 1) > 0.75
    levels = phantom.image.grid.to_world(np.argwhere(before))[:, 2]
    assert host.red.node.GetSliceOffset() == pytest.approx((levels.min() + levels.max()) / 2, abs=0.1)
    at = phantom.points["flank"] + [14, 0, 0]
    host.red.node.SetSliceOffset(at[2])
    host.click(panel.buttons["This is outside"])
    host.click_at(host.red, ras(at))
    host.wait()
    assert [each.flat[phantom.image.grid.nearest(at)] for each in (before, painted(panel.case))] == [True, False]
    host.screenshot("proposals")
    host.click(panel.buttons["Undo"])
    assert np.array_equal(painted(panel.case), before)
    for _ in range(3):
        host.click(panel.buttons["Accept"])
        host.click(panel.buttons["Next"])

    host.open_tab("Train")
    host.wait()
    assert "4 cases are ready" in train.problems.plainText
    train.effort.value, train.folds.value = 0.04, 2
    host.click(train.buttons["Cross-validate"])
    host.wait()
    assert train.scores.rowCount >= 4
    host.open_tab("Annotate")
    answer(panel.buttons["Export cohort..."], tmp_path / "cohort")
    rows = list(csv.DictReader((tmp_path / "cohort/cohort.csv").read_text().splitlines()))
    assert len(rows) == len(list((tmp_path / "cohort/markups").iterdir())) == 4
    assert float(rows[0]["organ_volume_ml"]) == pytest.approx(truth.sum() * phantom.image.grid.voxel_size / 1000)
    assert not any(b"Patient" in path.read_bytes() for path in dataset.rglob("*.*") if path.is_file())


def test_the_list_drives_placement(host, tmp_path):
    from GraphSegSlicer.scene import volumes

    panel, phantom = host.tabs.annotate, PHANTOMS["case-001"]
    host.open_tab("Annotate")
    annotator = host.logic.openDataset(tmp_path)
    annotator.addVolume(volume := volumes.addVolume(host.scene, phantom.image, "CT"))
    for name in "abc":
        annotator.addLandmark(name)
    level = host.red.node.GetSliceOffset()
    click_row(host, panel.points, 1)
    host.click(panel.buttons["Place landmarks"])
    host.click_at(host.red, [10, 20, level])
    assert (list(panel.case.placed()), panel.guide.text) == (["b"], "Next: c")
    click_row(host, panel.points, 1)
    host.click_at(host.red, [-30, 20, level])
    assert list(panel.case.placed()) == ["b"]
    assert ras(annotator.workspace.drawing("case-001").points["b"]) == pytest.approx([-30, 20, level], abs=1)

    annotator.place("a", [0, 0, 33])
    click_row(host, panel.points, 0)
    assert host.red.node.GetSliceOffset() == pytest.approx(33)
    type_into(host, panel.name, "apex")
    assert annotator.workspace.points == ["apex", "b", "c"]
    host.answers.append(False)
    host.click(panel.buttons["Accept"])
    assert ("lacks c." in host.questions[-1], annotator.workspace.cases()) == (True, {"case-001": "draft"})

    type_into(host, panel.caseName, "first")
    assert (panel.case.name, list(panel.case.placed())) == ("first", ["apex", "b"])
    panel.volume.setCurrentNode(volume)
    host.answers += [False, True]
    host.click(panel.buttons["Add volume"])
    assert "already, as first" in host.questions[-1]
    host.click(panel.buttons["Remove case"])
    assert (annotator.workspace.cases(), annotator.case) == ({}, None)


def test_a_result_of_points_is_exported(host, slices, tmp_path):
    from GraphSegSlicer.scene import volumes

    dataset = shutil.copytree(slices, tmp_path / "set", ignore=shutil.ignore_patterns("labels"))
    gs.train(dataset, appearance="profiles").save(tmp_path / "points.gsm")
    phantom = make_phantom(50, 2, 1.5)
    volume = volumes.addVolume(host.scene, Scan.of("", phantom.image).in_space(phantom.image), "slice")
    paths = host.logic.export(host.logic.segment(volume, tmp_path / "points.gsm"), tmp_path / "out")
    assert [path.name for path in paths] == ["landmarks.mrk.json", "landmarks.csv"]
    for path in paths:
        assert read_drawing(path).points["spine"][:2] == pytest.approx(phantom.points["spine"], abs=4)
