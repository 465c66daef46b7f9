"""From a patient's DICOM folder to the printed report; and the plan through edits, transforms and a saved scene."""

import numpy as np
import pydicom
import pytest
import slicer
from host.pythonqt import dialog_answers, opened_urls
from PySide6 import QtCore
from support.scene import erase_top_half, voxels

import GraphSegLib as gs
from GraphSegLib.geometry import masks
from GraphSegLib.io.images import read_scan
from GraphSegLib.io.labels import read_labels


def load_dicom(host, folder):
    """Do what Slicer's DICOM module does: add the volume, and note its instances in the database."""
    from GraphSegSlicer.scene import views, volumes

    scan = read_scan(folder)
    files = {str(pydicom.dcmread(path, stop_before_pixels=True).SOPInstanceUID): str(path) for path, _ in scan.frames}
    host.dicom_files |= files
    views.showVolume(volume := volumes.addVolume(host.scene, scan.image, "2: Abdomen <venous>"))
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(files))
    return volume


def tick(host, view, item):
    host.click(view.viewport(), view.visualItemRect(item).topLeft() + QtCore.QPoint(10, 10))
    host.wait()


def add_segment(host, volume, mask, name, node=None):
    if node is None:
        node = host.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Lesions")
        node.CreateDefaultDisplayNodes()
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    identifier = node.GetSegmentation().AddEmptySegment("", name)
    slicer.util.updateSegmentBinaryLabelmapFromArray(np.uint8(mask), node, identifier, volume)
    return node.GetSegmentation().GetSegment(identifier)


def remnant(planner):
    return planner.planRows[0]["volume_ml"]


def test_from_dicom_to_the_printed_report(host, data, tmp_path):
    volume, panel = load_dicom(host, data / "liver_dicom/images/ircadb_01"), host.tabs.segment
    host.pump()
    assert [title for title, box in panel.sections.items() if box.visible] == ["Segment", "More"]
    host.click(panel.buttons["Segment"])
    host.wait()
    result, total = panel.result, panel.result.measurements[0]["volume_ml"]
    host.click(panel.buttons["Next doubtful place"])
    assert panel.status.text.startswith("Place 1 of" if result.doubts else "No place is doubtful")
    host.screenshot("doubt")

    host.click(panel.buttons["Couinaud segments"])
    host.wait()
    planner, table = host.logic.planner(result), panel.plan.parts.native
    assert sum(row["volume_ml"] for row in planner.rows[:8]) == pytest.approx(total)
    assert "Couinaud hepatic segment VIII" in planner.parts.GetSegmentation().GetNthSegment(7).GetTerminology()
    assert "estimates" in panel.plan.note.text
    assert not panel.warning.visible
    host.screenshot("segments")
    for number in 4, 5, 6, 7:
        tick(host, table, table.item(number, 0))
    assert panel.plan.operation.currentText == "right"
    assert remnant(planner) == pytest.approx(total - planner.rows[8]["volume_ml"])
    assert f"Remnant: {remnant(planner):.0f} ml" in panel.plan.outcome.text

    before = remnant(planner)
    assert panel.plan.boundary.currentText == "middle hepatic vein"
    host.click(panel.buttons["Drag boundary"])
    host.wait()
    assert remnant(planner) == pytest.approx(before, abs=1)
    handle = slicer.util.arrayFromMarkupsControlPoints(planner.handles)[0]
    host.drag(host.red, handle, np.add(handle, [12, 0, 0]))
    host.wait(lambda: host.logic.worker.job is None and planner.planRows)
    assert before + 40 < remnant(planner) < before + 200

    (lesion := np.zeros(slicer.util.arrayFromVolume(volume).shape, bool))[85:95, 250:280, 110:140] = True
    add_segment(host, volume, lesion, "metastasis")
    panel.refresh()
    tick(host, panel.plan.tumours.native, panel.plan.tumours.native.item(0))
    assert planner.planRows[1]["tumour_ml"] == pytest.approx(
        (lesion & voxels(result)).sum() * np.prod(volume.GetSpacing()) / 1000
    )
    host.screenshot("plan")

    before, surface = remnant(planner), slicer.util.arrayFromModelPoints(result.surfaces[0])
    level = host.red.node.GetSliceOffset()
    in_slice = surface[np.abs(surface[:, 2] - level) < 2]
    host.click(panel.buttons["This is outside"])
    host.click_at(host.red, np.r_[np.add(in_slice[in_slice[:, 0].argsort()[:40], :2].mean(0), [5, 0]), level])
    host.wait(lambda: host.logic.worker.job is None and result.get("pinHistory")[-1] and planner.planRows)
    host.click(panel.buttons["This is outside"])
    assert result.measurements[0]["volume_ml"] < total
    assert sum(row["volume_ml"] for row in planner.rows[:8]) == pytest.approx(result.measurements[0]["volume_ml"])

    for answers in [], [False], [True]:
        host.answers += answers
        dialog_answers.append(tmp_path)
        host.click(panel.buttons["Report..."])
        host.wait()
        assert not host.answers
    assert [url.toLocalFile() for url in opened_urls[-2:]] == [str(tmp_path / "printable.html")] * 2
    page = (tmp_path / "printable.html").read_text()
    assert "Report on 2: Abdomen &lt;venous&gt;" in page
    assert "Corrections: 1 outside point; moved: middle hepatic vein." in page
    assert f">{remnant(planner):.1f}<" in page

    for button in "DICOM SEG...", "Export...":
        dialog_answers.append(tmp_path)
        host.click(panel.buttons[button])
        host.wait()
    scan = read_scan(data / "liver_dicom/images/ircadb_01")
    (liver,) = read_labels(tmp_path / "labels.dcm", scan).segments
    assert np.array_equal(masks.painted([liver.mask], scan.grid), voxels(result))
    assert len(read_labels(tmp_path / "couinaud.dcm", scan).segments) == len(list(tmp_path.glob("couinaud-*.stl"))) == 8

    before = remnant(planner)
    host.click(panel.buttons["Cut with a plane"])
    host.wait()
    host.screenshot("cut")
    right = remnant(planner)
    host.click(panel.buttons["Swap sides"])
    host.wait()
    assert right + remnant(planner) == pytest.approx(before, abs=0.5)


@pytest.fixture
def planned(host, volume, model_file, subdivision_file):
    result = host.logic.segment(volume, model_file)
    return result, host.logic.divide(result, subdivision_file).setResection([3])


def test_the_plan_follows_edits_and_survives_saving(host, planned, volume, tmp_path):
    result, planner = planned
    planner.handles.AddControlPoint(15, 0, 0, "waist")
    planner.cutWith([55, 0, 0])
    before, kept = remnant(planner), erase_top_half(result)
    planner = host.logic.planner(result)
    assert sum(row["volume_ml"] for row in planner.planRows) == pytest.approx(
        kept.sum() * np.prod(volume.GetSpacing()) / 1000
    )
    assert remnant(planner) < 0.7 * before
    rows, boundaries = planner.planRows, planner.boundaries()

    assert host.scene.WriteToMRB(str(tmp_path / "plan.mrb"))
    host.scene.Clear(0)
    assert host.scene.ReadFromMRB(str(tmp_path / "plan.mrb"))
    host.wait()
    planner = host.logic.planner(host.logic.results()[0])
    assert (planner.planRows, planner.boundaries(), planner.resect) == (rows, boundaries, [3])
    assert remnant(planner.update()) == pytest.approx(rows[0]["volume_ml"], abs=0.1)
    assert host.scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 3


def test_a_tumour_that_is_painted_over_the_organ_counts_once_and_outlasts_a_refit(host, planned, volume):
    result, planner = planned
    organ, total = voxels(result), result.measurements[0]["volume_ml"]
    (lesion := np.zeros_like(organ))[13:17, 20:26, 16:22] = True
    identifier = result.segmentation.GetSegmentation().GetNthSegmentID(0)
    slicer.util.updateSegmentBinaryLabelmapFromArray(np.uint8(organ & ~lesion), result.segmentation, identifier, volume)
    planner.markTumour(add_segment(host, volume, lesion, "tumour", result.segmentation))
    for _ in range(2):
        rows = host.logic.planner(result).planRows
        assert rows[0]["tumour_ml"] == pytest.approx(lesion.sum() * np.prod(volume.GetSpacing()) / 1000)
        assert sum(row["volume_ml"] + row["tumour_ml"] for row in rows) == pytest.approx(total)
        assert "tumour lies in the remnant" in planner.planText
        host.logic.refit(result, discardEdits=True)
    with pytest.raises(gs.GraphSegError, match="the model's own segment"):
        planner.markTumour(result.segmentation.GetSegmentation().GetNthSegment(0))


def test_edits_to_the_parts_are_kept_in_a_copy_and_mistakes_are_named(host, planned, volume, tmp_path):
    result, planner = planned
    identifier = planner.parts.GetSegmentation().GetNthSegmentID(0)
    slicer.util.updateSegmentBinaryLabelmapFromArray(np.uint8(voxels(result)), planner.parts, identifier, volume)
    planner.setResection("whole body")
    assert host.scene.GetFirstNodeByName("CT thirds as edited") is not None
    with pytest.raises(gs.GraphSegError, match="load the scan through the DICOM module"):
        host.logic.exportDicom(result, tmp_path)
    with pytest.raises(gs.GraphSegError, match="needs a structure named 'liver'"):
        host.logic.divide(result)
    assert planner.planRows
    planner.remove()
    assert (planner.parts, result.surfaces[0].GetDisplayNode().GetVisibility3D()) == (None, True)
