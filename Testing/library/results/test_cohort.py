"""Results to take away: cohorts, and images and results in memory."""

import csv
import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial import KDTree
from support.datasets import dice, write_image

import GraphSegLib as gs
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.filters import sample
from GraphSegLib.geometry.isosurface import isosurface
from GraphSegLib.geometry.sitk_images import to_sitk

PHANTOM = make_phantom(50, 3, 3.5)


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def as_gpa_reads(folder):
    """Return the files' positions, from the keys that SlicerMorph's GPA module uses."""
    lists = [json.loads(path.read_text())["markups"][0]["controlPoints"] for path in sorted(folder.iterdir())]
    assert all(point["description"] != "Semi" for points in lists for point in points)
    return np.array([[point["position"] for point in points] for points in lists])


def for_nibabel(image):
    return image.array.T, np.diag([*[-1] * 2, *[1] * (image.ndim - 1)]) @ image.affine[
        :, [*range(image.ndim)[::-1], image.ndim]
    ]


def test_a_cohort_of_results(slice_model, tmp_path):
    phantoms = [make_phantom(seed, 2, 1.5) for seed in (50, 51)]
    scans = [write_image(each.image, tmp_path / f"p{k}.nrrd") for k, each in enumerate(phantoms)]
    (broken := tmp_path / "broken.nrrd").write_text("x")
    reports = gs.segment_batch([*scans, broken], tmp_path / "out", slice_model)
    gs.export_cohort(tmp_path / "out", out := tmp_path / "cohort")
    failed, first, _ = table(out / "cohort.csv")
    assert (failed["status"], failed["organ_area_mm2"]) == ("failed", "")
    assert float(first["organ_area_mm2"]) == pytest.approx(reports[0]["structures"][0]["area_mm2"])
    assert [float(first[f"spine_{axis}"]) for axis in "xy"] == pytest.approx(phantoms[0].points["spine"], abs=4)
    assert sorted(path.name for path in (out / "markups/1-points").iterdir()) == ["p0.mrk.json", "p1.mrk.json"]
    assert as_gpa_reads(out / "markups/1-points").shape == (2, 5, 3)
    assert len(table(out / "landmarks.csv")) == sum(as_gpa_reads(each).size for each in (out / "markups").iterdir()) / 3

    with pytest.raises(gs.GraphSegError, match="--overwrite"):
        gs.export_cohort(tmp_path / "out", out)
    gs.export_cohort(tmp_path / "out", out, overwrite=True)
    (out / "markups/notes.txt").write_text("mine")
    with pytest.raises(gs.GraphSegError, match="no export wrote"):
        gs.export_cohort(tmp_path / "out", out, overwrite=True)


def test_the_users_own_masks_get_corresponding_points_on_their_surfaces(volumes, tmp_path):
    rows = gs.export_cohort(volumes, tmp_path / "cohort", label="organ")
    shapes, phantoms = as_gpa_reads(tmp_path / "cohort/markups"), [make_phantom(seed, 3, 3.5) for seed in range(6)]
    for row, shape, phantom in zip(rows, shapes, phantoms, strict=True):
        mask = phantom.labels.with_array(phantom.labels.array == 1)
        assert row["organ_volume_ml"] == pytest.approx(mask.array.sum() * mask.grid.voxel_size / 1000)
        assert KDTree(isosurface(mask, 0.5).vertices).query(shape)[0].max() < 3.5
    tip = np.linalg.norm(shapes[0] - phantoms[0].points["tip"], axis=1).argmin()
    assert (
        max(np.linalg.norm(shape[tip] - each.points["tip"]) for shape, each in zip(shapes, phantoms, strict=True)) < 12
    )


def test_a_results_landmarks_lie_on_its_final_surface(volume_model):
    result = gs.segment(to_sitk(PHANTOM.image), volume_model, pins=[PHANTOM.points["flank"] - [20, 0, 0]])
    assert np.abs(sample(result.structures[0].field, np.array(list(result.landmarks.values())))).max() < 1.5


def test_arrays_and_nibabel_images_give_labels_in_their_own_order(volume_model, tmp_path):
    plain, (array, affine) = gs.segment(to_sitk(PHANTOM.image), volume_model), for_nibabel(PHANTOM.image)
    nibabel.save(nibabel.Nifti1Image(array, affine), tmp_path / "p7.nii.gz")
    results = [
        gs.segment(array, volume_model, affine=affine, name="p7"),
        gs.segment((array.astype(">f8")[..., None], affine), volume_model, name="p7"),
        gs.segment(nibabel.load(tmp_path / "p7.nii.gz"), volume_model),
    ]
    for result in results:
        assert dice(result.labels > 0, plain.labels.T > 0) > 0.999
        assert repr(result) == "<Result 'p7': ok, organ>"
        assert np.array_equal(sitk.GetArrayFromImage(result.to_sitk()), result.labels.T)
        assert result.to_sitk().GetOrigin() == pytest.approx(to_sitk(PHANTOM.image).GetOrigin())
    assert [(row["case"], row["structure"], row["volume_ml"]) for row in results[0].rows()] == [
        ("p7", "organ", results[0].volume_ml)
    ]
    for given, options, cause in (
        (array, {}, "needs its affine"),
        ((array, np.eye(3)), {}, "has the shape"),
        (array, {"affine": affine, "name": "../x"}, "cannot name"),
    ):
        with pytest.raises(gs.GraphSegError, match=cause):
            gs.segment(given, volume_model, **options)


def test_one_case_in_memory_trains_a_model():
    phantom, unseen = make_phantom(0, 2, 1.5), make_phantom(50, 2, 1.5)
    (array, affine), labels = for_nibabel(phantom.image), (phantom.labels.array == 1).T
    model = gs.train([gs.Case(array, labels, affine, phantom.points)], label="organ", effort=0.08)
    result = gs.segment(for_nibabel(unseen.image), model)
    assert dice(result.labels.T == 1, unseen.labels.array == 1) > 0.9
    assert np.linalg.norm(result.points["spine"][:2] - unseen.points["spine"]) < 5
    with pytest.raises(gs.GraphSegError, match=r"^labels/case-002.nrrd is empty"):
        gs.train([(array, labels, affine), (to_sitk(phantom.image), np.zeros_like(labels.T))])
    with pytest.raises(gs.GraphSegError, match="cannot name"):
        gs.train([gs.Case(array, labels, affine, name="../x")])
