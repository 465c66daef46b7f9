"""GraphSegLogic on real nodes, as the console uses it."""

import re
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from host.pythonqt import dialog_answers
from support import radiographs
from support.datasets import dice, write_image, write_radiographs
from support.scene import erase_top_half, voxels

from GraphSegLib import GraphSegError
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.filters import resample
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.geometry.sitk_images import to_sitk
from GraphSegLib.io.labels import read_labels
from GraphSegLib.io.markups import read_drawing

ROOT = Path(__file__).parents[2]


def test_nodes_agree_with_the_truth_and_with_each_other(host, volume, phantom, model_file):
    result = host.logic.segment(volume, model_file, levels=3)
    truth = phantom.labels.array == 1
    assert dice(voxels(result), truth) > 0.96
    assert float(result.table.GetCellText(0, 1)) == pytest.approx(
        voxels(result).sum() * phantom.image.grid.voxel_size / 1000, abs=0.01
    )
    assert result.measurements[0]["mean_intensity"] == pytest.approx(phantom.image.array[voxels(result)].mean())
    assert len(result.curves) == 3
    host.logic.setCurveLevels(result, [-10.0, 4.0])
    assert [set(slicer.util.arrayFromMarkupsControlPoints(curve)[:, 2]) for curve in result.curves] == [{-10}, {4}]


@pytest.mark.parametrize("linear", [True, False])
def test_results_lie_where_a_transformed_volume_appears(host, volume, phantom, model_file, linear):
    plain = host.logic.segment(volume, model_file)
    moving = vtk.vtkTransform()
    moving.Translate(40, -25, 300)
    moving.RotateZ(8)
    moving.Scale(1, 1, 1.1)
    transform = moving
    if not linear:
        corners, moved = vtk.vtkPoints(), vtk.vtkPoints()
        for corner in np.random.default_rng(0).uniform(-90, 90, (12, 3)):
            corners.InsertNextPoint(corner)
            moved.InsertNextPoint(np.add(moving.TransformPoint(corner), 5 * np.sin(corner[::-1] / 40)))
        transform = vtk.vtkThinPlateSplineTransform(source_landmarks=corners, target_landmarks=moved)
        transform.SetBasisToR()
    parent = host.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    parent.SetAndObserveTransformToParent(transform)
    volume.SetAndObserveTransformNodeID(parent.GetID())
    result = host.logic.segment(volume, model_file)
    found = slicer.util.arrayFromModelPoints(result.surfaces[0])
    expected = np.array(
        [transform.TransformPoint(point) for point in slicer.util.arrayFromModelPoints(plain.surfaces[0])[::20]]
    )
    assert np.linalg.norm(expected[:, None] - found, axis=-1).min(1).mean() < 2
    assert dice(voxels(result), phantom.labels.array == 1) > 0.93
    assert result.measurements[0]["volume_ml"] == pytest.approx(1.1 * plain.measurements[0]["volume_ml"], rel=0.06)


def test_edits_are_followed_exported_and_never_discarded_unasked(host, volume, phantom, model_file, tmp_path):
    result = host.logic.segment(volume, model_file)
    host.tabs.refresh()
    whole, mask = result.measurements[0]["volume_ml"], erase_top_half(result)
    host.pump(0.5)
    host.wait()
    assert result.measurements[0]["volume_ml"] == pytest.approx(mask.sum() * phantom.image.grid.voxel_size / 1000)
    for points in (
        slicer.util.arrayFromModelPoints(result.surfaces[0]),
        *map(slicer.util.arrayFromMarkupsControlPoints, result.curves),
    ):
        assert points[:, 2].max() < 2
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(host.logic.export(result, tmp_path)[0])) > 0, mask)
    with pytest.raises(GraphSegError, match="exists"):
        host.logic.export(result, tmp_path)

    with pytest.raises(GraphSegError, match="edited by hand"):
        host.logic.refit(result)
    host.answers.append(False)
    result.pins.AddControlPoint(70, 0, 0)
    host.wait()
    assert (result.pins.GetNumberOfControlPoints(), host.answers) == (0, [])
    assert np.array_equal(voxels(result), mask)
    host.logic.refit(result, discardEdits=True)
    assert result.measurements[0]["volume_ml"] == whole
    assert voxels(result).sum() > 1.5 * mask.sum()

    jobs = []
    host.logic.refit(result, callback=jobs.append)
    erase_top_half(result)
    host.wait()
    assert "edited by hand" in jobs[0].error
    assert np.array_equal(voxels(result), mask)


def test_segments_that_share_a_layer_stay_apart(host, slice_model, tmp_path):
    from GraphSegSlicer.scene.segments import readSegments
    from GraphSegSlicer.scene.volumes import addVolume

    slice_model.save(model := tmp_path / "two.gsm")
    image = make_phantom(50, 2, 1.5).image
    volume = addVolume(host.scene, Scan.of("", image).in_space(image), "slice")
    result, annotator = host.logic.segment(volume, model), host.logic.openDataset(tmp_path / "set")
    areas = {each["name"]: each["area_mm2"] for each in result.measurements}
    assert host.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert result.segmentation.GetSegmentation().GetNumberOfLayers() == 1
    annotator.addVolume(volume)
    for name in areas:
        annotator.takeSegment(result.segmentation, name)
    assert host.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    annotator.save()

    assert not host.logic.correction(result).isEdited()
    for path in host.logic.export(result, tmp_path / "out")[0], tmp_path / "set/labels/case-001.seg.nrrd":
        assert {each.name: masks.size(each.mask) for each in read_labels(path).segments} == pytest.approx(areas)
    host.logic.refit(result)
    assert [masks.size(each.mask) for each in readSegments(result.segmentation)] == pytest.approx(list(areas.values()))


def test_cancel_removes_the_private_copy_and_the_next_job_works(host, volume, model_file):
    jobs = []
    host.logic.segment(volume, model_file, callback=jobs.append)
    host.logic.worker.poll()
    folder = host.logic.worker.folder
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    host.tabs.segment.buttons["Cancel"].click()
    assert jobs[0].cancelled
    assert not folder.exists()
    assert host.logic.results() == []
    assert host.logic.segment(volume, model_file).measurements


def test_failures_are_sentences(host, volume, model_file, tmp_path):
    slicer.util.updateVolumeFromArray(volume, np.random.default_rng(0).integers(-1000, -990, (30, 30, 30), np.int16))
    host.tabs.models.use(model_file)
    host.tabs.segment.buttons["Segment"].click()
    host.wait()
    assert host.tabs.segment.status.text.startswith("The volume: No organ was found")
    with pytest.raises(GraphSegError, match=r"none\.gsm could not be read"):
        host.logic.segment(volume, tmp_path / "none.gsm")
    jobs = []
    host.logic.segment(volume, callback=jobs.append)
    host.logic.worker.poll()
    host.logic.worker._process.kill()
    host.wait()
    assert "stopped unexpectedly" in jobs[0].error


def test_a_crash_of_slicer_leaves_no_worker_files():
    program = (
        "import os, time; from GraphSegSlicer.worker.process import Worker; w = Worker(None); w.start(); "
        "print(w.folder, flush=True); time.sleep(1); os._exit(1)"
    )
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT / "GraphSegExtension", capture_output=True, text=True, check=False
    )
    folder, deadline = Path(run.stdout.strip()), time.monotonic() + 30
    assert folder.name.startswith("graphseg-")
    while folder.exists():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_landmark_list_serves_every_case(host, volume, tmp_path):
    annotator = host.logic.openDataset(tmp_path)
    for _ in range(2):
        annotator.addVolume(volume)
        for number, name in enumerate("abcd"):
            annotator.place(name, [10 * number, number**2, 5])
    # The open case's landmarks, and its three kinds of pins.
    assert host.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsDisplayNode") == 4
    annotator.connect("closed contour")
    ring = annotator.workspace.edges
    annotator.delete("b")
    assert annotator.workspace.edges == [("c", "d"), ("d", "a")]
    assert list(annotator.workspace.drawing("case-001").points) == ["a", "c", "d"]
    annotator.undo()
    assert (annotator.workspace.edges, annotator.workspace.points) == (ring, list("abcd"))
    assert annotator.workspace.drawing("case-001").points["b"].tolist() == [-10, -1, 5]
    annotator.redo()
    annotator.rename("c", "chin")
    annotator.addLandmark("late")
    annotator.unplace("d", missing=True)
    annotator.case.points.RemoveNthControlPoint(0)
    annotator.case.points.SetNthControlPointPosition(0, 7, 7, 7)
    annotator.step(1)
    assert (list(annotator.case.placed()), annotator.nextPoint()) == (["a", "chin", "d"], "late")
    annotator.step(-1)
    assert (list(annotator.case.placed()), annotator.case.missing(), annotator.nextPoint()) == (["chin"], ["d"], "a")
    annotator.case.points.SetNthControlPointPosition(1, 8, 8, 8)
    host.scene.Clear(0)
    assert read_drawing(tmp_path / "landmarks/case-002.mrk.json").points["chin"].tolist() == [-8, -8, 8]


def test_a_closed_curve_with_anchors_gives_the_same_even_landmarks_in_every_case(host, volume, tmp_path):
    annotator = host.logic.openDataset(tmp_path)
    for radius, direction in (30, 1), (40, -1):
        annotator.addVolume(volume)
        angles = direction * np.linspace(0, 2 * np.pi, 90, endpoint=False)
        annotator.addCurve(np.c_[radius * np.cos(angles), radius * np.sin(angles), 0 * angles])
        annotator.place("east", [radius, 0, 0])
        annotator.place("north", [0, radius, 0])
        annotator.spreadLandmarks()
    first, second = (
        np.array(list(annotator.workspace.drawing(case).points.values())) for case in ("case-001", "case-002")
    )
    assert np.allclose(first / 30, second / 40, atol=0.01)
    steps = [
        np.linalg.norm(annotator.case.placed()[a] - annotator.case.placed()[b]) for a, b in annotator.workspace.edges
    ]
    assert len(steps) == 40
    assert np.ptp(steps) < 0.1


def test_only_accepted_cases_are_trained_on(host, volume, phantom, model_file, tmp_path):
    annotator = host.logic.openDataset(tmp_path)
    result = host.logic.segment(volume, model_file)
    for number in range(5):
        annotator.addVolume(volume)
        if number < 2:
            annotator.takeSegment(result.segmentation, "organ")
        elif number < 4:
            host.logic.preannotate(model_file)
        if number < 2:
            annotator.accept()
    assert list(annotator.workspace.cases().values()) == ["accepted", "accepted", "draft", "draft", "new"]
    assert host.logic.checkDataset(tmp_path)["cases"] == 2
    annotator.openCase("case-003")
    annotator.accept()
    checked = host.logic.checkDataset(tmp_path)
    assert (checked["cases"], checked["structures"], checked["problems"]) == (3, {1: "organ"}, [])
    (segment,) = read_labels(tmp_path / "labels/case-003.seg.nrrd").segments
    assert dice(resample(segment.mask, phantom.image.grid) > 0.5, phantom.labels.array == 1) > 0.96


def test_slicer_opens_what_the_command_line_writes(host, volume, phantom, volume_model, tmp_path):
    import GraphSegLib as gs

    result = gs.segment(to_sitk(phantom.image), volume_model)
    folder = result.save(tmp_path)
    node = host.logics["Segmentations"].LoadSegmentationFromFile(str(folder / "labels.seg.nrrd"))
    assert node.GetSegmentation().GetNthSegment(0).GetName() == "organ"
    assert np.array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(node, "Segment_1", volume) > 0, result.labels > 0)
    surface = host.logics["Models"].AddModel(str(folder / "surface.vtp"))
    assert np.allclose(
        slicer.util.arrayFromModelPoints(surface) * [-1, -1, 1], result.structures[0].surface.vertices, atol=1e-3
    )
    for name in "curves", "landmarks":
        host.logics["Markups"].LoadMarkups(str(folder / f"{name}.mrk.json"))
    assert host.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsClosedCurveNode") == 5
    assert np.allclose(
        slicer.util.arrayFromMarkupsControlPoints(slicer.util.getNode("landmarks*"))[0] * [-1, -1, 1],
        result.landmarks["organ-1"],
        atol=1e-2,
    )


def test_the_self_test_the_demo_button_and_the_console_examples(host, tmp_path, monkeypatch, capsys):
    import GraphSeg

    GraphSeg.GraphSegTest().runTest()
    assert "Test passed" in capsys.readouterr().out
    for name in "Load demo", "Segment":
        host.tabs.segment.buttons[name].click()
        host.wait()
    assert host.tabs.segment.result.measurements[0]["name"] == "organ"

    host.scene.Clear(0)
    monkeypatch.chdir(tmp_path)
    names = {"getNode": slicer.util.getNode, "slicer": slicer}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/slicer-console.md").read_text(), re.DOTALL):
        exec(example, names)
    host.wait(lambda: names["job"].done)
    assert names["job"].value.measurements
    assert (tmp_path / "organ.gsm").exists()
    names["logic"].close()


def test_pairs_batches_and_measurements_run_from_the_module(host, volume, phantom, model_file, tmp_path):
    from GraphSegSlicer.scene.volumes import addVolume

    later = addVolume(host.scene, phantom.image.moved(np.diag([0.95, 1, 1, 1])), "later")
    results, (change,) = host.logic.segmentPair(volume, later, model_file)
    assert [each.volume for each in results] == [volume, later]
    assert change["change_percent"] == pytest.approx(-5, abs=1.5)

    write_image(phantom.image, tmp_path / "in/a.nrrd")
    (tmp_path / "in/b.nrrd").write_text("oops")
    host.tabs.models.use(model_file)
    dialog_answers.extend([tmp_path / "in", tmp_path / "out"])
    host.tabs.segment.attempt(host.tabs.segment._batch)
    host.wait()
    assert host.tabs.segment.status.text.startswith("1 done, 0 to review, 1 failed")

    chests = write_radiographs(tmp_path / "chests", "chest", range(4))
    model = host.logic.train(chests, tmp_path / "lungs.gsm", label=["right lung", "left lung"], appearance="profiles")
    image = radiographs.chest(0).image
    result = host.logic.segment(
        addVolume(host.scene, Scan.of("", image).in_space(image), "chest"), model, solver="dual"
    )
    ratio = host.logic.measure(result, "cardiothoracic-ratio")
    right, left, thorax = (line.GetLineLengthWorld() for line in result.many("lines"))
    assert ratio == pytest.approx((right + left) / thorax)
    assert 0.3 < ratio < 0.6
