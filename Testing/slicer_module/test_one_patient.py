"""What is shown, clicked and measured belongs to the chosen volume, wherever that is moved."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from support.datasets import dice
from support.scene import erase_top_half, voxels
from vtkmodules.util.numpy_support import vtk_to_numpy

from GraphSegLib import GraphSegError
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.image import Image


def add(host, image, name):
    from GraphSegSlicer.scene.volumes import addVolume

    return addVolume(host.scene, image, name)


def visible(result):
    return {bool(node.GetDisplayNode().GetVisibility()) for node in (result.segmentation, *result.curves, result.pins)}


def picture(view):
    """Return what a view shows now, without asking it to render."""
    grab = vtk.vtkWindowToImageFilter(input=view.window, should_rerender=False)
    grab.Update()
    return vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).astype(int)


def flank(host, phantom, outwards):
    return np.r_[-phantom.points["flank"][:2] + [outwards, 0], host.red.node.GetSliceOffset()]


def test_overlays_table_and_pins_follow_the_shown_volume(host, volume, phantom, model_file):
    panel, other = host.tabs.segment, make_phantom(51, 3, 3.5)
    first = host.logic.segment(volume, model_file)
    second = host.logic.segment(add(host, other.image, "B"), model_file)
    host.pump()
    assert (visible(first), visible(second), panel.result.node) == ({False}, {True}, second.node)

    panel.volume.setCurrentNode(volume)
    host.click(panel.buttons["Place pins"])
    assert (visible(first), visible(second)) == ({True}, {False})
    assert host.red.logic.GetSliceCompositeNode().GetBackgroundVolumeID() == volume.GetID()

    slicer.util.setSliceViewerLayers(background=second.volume)
    host.click_at(host.red, flank(host, other, 8))
    host.wait()
    assert (first.pins.GetNumberOfControlPoints(), panel.result.node) == (0, second.node)
    shown = panel.measurements.native.item(0, 1).text()
    assert float(shown) == pytest.approx(second.measurements[0]["volume_ml"], rel=1e-3)

    slicer.util.setSliceViewerLayers(background=add(host, other.image, "C"))
    host.pump()
    assert (visible(first), visible(second), panel.result, panel.measurements.rowCount) == ({False}, {False}, None, 0)


def test_a_segment_is_taken_only_for_its_own_image(host, volume, model_file, tmp_path):
    result, annotator = host.logic.segment(volume, model_file), host.logic.openDataset(tmp_path)
    annotator.addVolume(add(host, make_phantom(51, 3, 3.5).image, "B"))
    with pytest.raises(GraphSegError, match="belongs to another image"):
        annotator.takeSegment(result.segmentation, "organ")
    assert (visible(result), list((tmp_path / "labels").glob("*"))) == ({False}, [])
    annotator.addVolume(volume)
    annotator.takeSegment(result.segmentation, "organ")
    assert np.array_equal(voxels(annotator.case), voxels(result))


def moved_by(host, linear):
    moving = vtk.vtkTransform()
    moving.Translate(40, -25, 30)
    moving.RotateZ(20)
    if not linear:
        corners, moved = vtk.vtkPoints(), vtk.vtkPoints()
        for corner in np.random.default_rng(0).uniform(-90, 90, (12, 3)):
            corners.InsertNextPoint(corner)
            moved.InsertNextPoint(np.add(moving.TransformPoint(corner), 3 * np.sin(corner[::-1] / 40)))
        moving = vtk.vtkThinPlateSplineTransform(source_landmarks=corners, target_landmarks=moved)
        moving.SetBasisToR()
    parent = host.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    parent.SetAndObserveTransformToParent(moving)
    return parent, moving


@pytest.mark.parametrize("how", ["linear", "bent", "hardened", "removed"])
def test_a_result_follows_its_volume_and_can_still_be_refitted(host, volume, model_file, tmp_path, how):
    parent, moving = moved_by(host, linear=how != "bent")
    volume.SetAndObserveTransformNodeID(parent.GetID() if how == "removed" else None)
    result = host.logic.segment(volume, model_file)
    mask, curve = voxels(result), slicer.util.arrayFromMarkupsControlPoints(result.curves[2], world=True)
    volume.SetAndObserveTransformNodeID(None if how == "removed" else parent.GetID())
    if how == "hardened":
        volume.HardenTransform()
    host.pump()
    expected = np.array([(moving.GetInverse() if how == "removed" else moving).TransformPoint(at) for at in curve])
    assert np.allclose(slicer.util.arrayFromMarkupsControlPoints(result.curves[2], world=True), expected, atol=0.01)
    assert dice(voxels(result), mask) > (0.95 if how == "bent" else 0.999)
    assert result.notes == []

    pin = expected[0] + 0.15 * (expected[0] - expected.mean(0))
    result.pins.AddControlPointWorld(pin)
    host.wait()
    surface = result.surfaces[0]
    points = slicer.util.arrayFromModelPoints(surface)
    in_world = np.array([(surface.TransformPointToWorld(at, out := [0.0] * 3), out)[1] for at in points.tolist()])
    assert np.linalg.norm(in_world - pin, axis=1).min() < 3
    if how != "bent":
        exported = host.logics["Segmentations"].LoadSegmentationFromFile(str(host.logic.export(result, tmp_path)[0]))
        assert np.array_equal(
            slicer.util.arrayFromSegmentBinaryLabelmap(exported, "Segment_1", volume) > 0, voxels(result)
        )


def test_a_changed_spacing_marks_the_result(host, volume, model_file):
    result = host.logic.segment(volume, model_file)
    volume.SetSpacing(3, 3, 3)
    host.pump()
    assert "spacing changed" in host.tabs.segment.warning.text
    assert "spacing changed" in result.table.GetCellText(0, result.table.GetColumnIndex("Note"))


def test_a_pin_redraws_the_slice_and_place_mode_stays(host, volume, phantom, model_file):
    result, panel = host.logic.segment(volume, model_file, levels=0), host.tabs.segment
    for node in result.surfaces:
        node.GetDisplayNode().SetVisibility(False)
    result.pins.GetDisplayNode().SetOpacity(0)
    host.pump(0.3)
    before = picture(host.red)
    host.click(panel.buttons["Place pins"])
    for count, outwards in enumerate((12, -12), 1):
        host.click_at(host.red, flank(host, phantom, outwards))
        host.wait()
        assert result.pins.GetNumberOfDefinedControlPoints() == count
        assert panel.placing["border"].checked
        if count == 1:
            host.pump(0.2)
            assert np.count_nonzero(picture(host.red) != before) > 500
    for _ in range(2):
        host.click(panel.buttons["Undo"])
        host.wait()
    host.pump(0.2)
    assert np.count_nonzero(picture(host.red) != before) < 50


def test_undo_brings_back_edits_after_a_pin_or_a_second_segment(host, volume, phantom, model_file):
    panel = host.tabs.segment
    host.tabs.models.use(model_file)
    result = host.logic.segment(volume, model_file)
    edited = erase_top_half(result)
    host.answers.append(True)
    result.pins.AddControlPoint(flank(host, phantom, 8))
    host.wait()
    assert voxels(result).sum() > 1.5 * edited.sum()
    for name in "Undo", "Segment", "Undo":
        host.click(panel.buttons[name])
        host.wait()
        assert np.array_equal(voxels(panel.result), edited) == (name == "Undo")
        assert visible(result) == {name == "Undo"}
    assert result.measurements[0]["volume_ml"] == pytest.approx(edited.sum() * phantom.image.grid.voxel_size / 1000)


def test_closing_the_scene_during_a_refit_harms_nothing(host, volume, phantom, model_file):
    host.logic.segment(volume, model_file).pins.AddControlPoint(flank(host, phantom, 8))
    host.wait(lambda: host.logic.worker.job is not None)
    host.scene.Clear(0)
    other = make_phantom(51, 3, 3.5)
    result = host.logic.segment(add(host, other.image, "B"), model_file)
    host.pump(0.5)
    assert dice(voxels(result), other.labels.array == 1) > 0.95
    assert (len(host.logic.results()), result.pins.GetNumberOfControlPoints()) == (1, 0)


def test_a_cut_scan_is_marked_in_the_change_and_the_export(host, volume, phantom, model_file, tmp_path):
    cut = Image(phantom.image.array[: round(0.62 * len(phantom.image.array))], phantom.image.affine)
    (_, later), (change,) = host.logic.segmentPair(volume, add(host, cut, "later"), model_file)
    host.pump()
    assert (change["partial"], change["status"]) == (True, "review")
    assert "(partial: a scan cuts it)" in host.tabs.segment.change.text
    host.screenshot("pair")
    labels, table, _ = host.logic.export(later, tmp_path)
    assert "flagged" in sitk.ReadImage(labels).GetMetaData("Segment0_Tags")
    assert "partial" in table.read_text()


def test_the_change_follows_edits(host, volume, phantom, model_file):
    (earlier, later), _ = host.logic.segmentPair(volume, add(host, phantom.image, "later"), model_file)
    expected = 100 * (erase_top_half(later).sum() / voxels(earlier).sum() - 1)
    host.pump(0.5)
    host.wait()
    table = earlier.one("change")
    assert float(table.GetCellText(0, table.GetColumnIndex("change_percent"))) == pytest.approx(expected, abs=0.1)
    assert host.tabs.segment.change.text == f"organ: {expected:+.1f}%."
