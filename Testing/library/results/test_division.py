"""A structure's parts, and plans to resect them."""

import csv
import json

import numpy as np
import pytest
from support.datasets import SCHEME, dice, thirds, write_image, write_thirds
from support.surfaces import is_watertight

import GraphSegLib as gs
from GraphSegLib.dataset.subdivided import read_scheme
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.image import Grid, affine_from, lattice
from GraphSegLib.geometry.sitk_images import to_sitk
from GraphSegLib.io.labels import read_labels
from GraphSegLib.model.model import BUNDLED_FOLDER
from GraphSegLib.model.subdivisions import load_subdivision
from GraphSegLib.subdivision.partition import quadric_on

PHANTOM = make_phantom(50, 3, 3.5)
VOXEL_ML = PHANTOM.image.grid.voxel_size / 1000


@pytest.fixture(scope="module")
def result(volume_model):
    return gs.segment(to_sitk(PHANTOM.image), volume_model)


@pytest.fixture(scope="module")
def division(result, subdivision_file):
    return result.divide(subdivision_file)


def on_scan(structure):
    return masks.painted([structure.mask], PHANTOM.image.grid)


@pytest.mark.parametrize("seed", range(5))
def test_a_quadric_on_a_sheared_grid_is_its_formula(seed):
    rng = np.random.default_rng(seed)
    grid, matrix = Grid((3, 4, 5), affine_from(rng.normal(size=(3, 3)), rng.normal(0, 50, 3))), rng.normal(size=(4, 4))
    points = np.c_[grid.to_world(lattice(*map(np.arange, grid.shape))), np.ones(60)]
    expected = np.einsum("ni,ij,nj->n", points, matrix, points)
    assert quadric_on((matrix + matrix.T) / 2, grid).ravel() == pytest.approx(expected, rel=1e-4, abs=0.01)


def test_the_parts_tile_the_whole_and_each_has_a_sound_surface(result, division):
    assert np.array_equal(sum(map(on_scan, division.parts)), result.labels > 0)
    for part in division.parts:
        assert dice(on_scan(part), thirds(PHANTOM).array == part.label) > 0.85
        assert is_watertight(part.surface)
        assert part.surface.volume() == pytest.approx(part.size, rel=0.01)
    *parts, body = division.rows()
    assert sum(row["volume_ml"] for row in parts) == pytest.approx(result.volume_ml)
    assert body["share_percent"] == pytest.approx(100 - parts[2]["share_percent"])


def test_a_patient_who_lies_otherwise_than_the_header_says_gets_the_same_parts(
    volume_model, subdivision_file, division
):
    prone = gs.segment(to_sitk(PHANTOM.image.moved(affine_from(np.diag([-1, -1, 1])))), volume_model)
    for ours, theirs in zip(prone.divide(subdivision_file).rows(), division.rows(), strict=True):
        assert ours["share_percent"] == pytest.approx(theirs["share_percent"], abs=2)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_boundary_passes_through_its_points_and_the_others_stay(division, count):
    handles = division.partition.handles("waist")[:count]
    assert np.mean(division.through({"waist": handles}).labels.array != division.labels.array) < 1e-4
    points = handles - [[14, 0, 0], [9, 0, 0], [17, 0, 0]][:count]
    moved = division.through({"waist": points})
    for point in points:
        assert abs(moved.partition.depth([3], Grid.covering(point, point, 1)).item()) < 0.1
    before, after = division.labels.array, moved.labels.array
    assert np.count_nonzero(after == 3) > 1.3 * np.count_nonzero(before == 3)
    assert np.array_equal(after[after != 3], before[after != 3])
    with pytest.raises(gs.GraphSegError, match="choose from 'waist', 'equator'"):
        division.through({"vein": points})


def test_a_plan_counts_parts_a_cut_and_the_tumour(result, division):
    organ, (x, y, z) = result.labels > 0, PHANTOM.image.grid.offsets(PHANTOM.points["flank"])
    tumour = (x - 25) ** 2 + y**2 + z**2 < 14**2
    plan = gs.plan_resection(
        division,
        [2],
        cut=(PHANTOM.points["flank"] + [20, 0, 0], (-3, 0, 0)),
        tumour=to_sitk(PHANTOM.image.with_array(np.uint8(tumour))),
    )
    removed = on_scan(division.parts[1]) | organ & (x < 20)
    remnant, resected = plan.rows()
    assert remnant["volume_ml"] == pytest.approx((organ & ~removed & ~tumour).sum() * VOXEL_ML)
    assert resected["volume_ml"] == pytest.approx((removed & ~tumour).sum() * VOXEL_ML)
    assert remnant["share_percent"] == pytest.approx(100 * (organ & ~removed & ~tumour).sum() / (organ & ~tumour).sum())
    assert "ml of tumour lies in the remnant" in plan.warnings[0]
    for side in plan.structures:
        assert is_watertight(side.surface)
        assert side.surface.volume() == pytest.approx(side.size, rel=0.01)
    assert gs.plan_resection(division, "whole Body").description == "whole body resection of parts 1, 2"
    with pytest.raises(gs.GraphSegError, match="'4' cannot be resected; give whole-body, or values from 1 to 3"):
        gs.plan_resection(division, "4")


def test_the_files_of_parts_plan_and_report(volume_model, subdivision_file, tmp_path):
    scan = write_image(PHANTOM.image, tmp_path / "<b>scan.nrrd")
    tumour = write_image(PHANTOM.image.with_array(np.uint8(thirds(PHANTOM).array == 2)), tmp_path / "tumour.nrrd")
    options = {"measure": subdivision_file, "resect": "2,3", "tumour": tumour, "surface": "stl", "report": True}
    (report,) = gs.segment_batch([scan], tmp_path / "out", volume_model, **options)
    folder = tmp_path / "out/<b>scan"
    assert [each.name for each in read_labels(folder / "thirds.seg.nrrd").segments] == ["part 1", "part 2", "part 3"]
    assert {"thirds-3-part_3.stl", "resection-1-remnant.stl", "resection.seg.nrrd"} <= set(report["files"])
    rows = list(csv.DictReader((tmp_path / "out/results.csv").read_text().splitlines()))
    assert [row["structure"] for row in rows] == ["organ", "part 1", "part 2", "part 3", "body", "remnant", "resected"]
    assert "estimates" in rows[1]["note"]
    page = (folder / "printable.html").read_text()
    assert "Report on &lt;b&gt;scan" in page
    assert f">{report['plan'][0]['share_percent']:.1f}<" in page
    assert page.count("data:image/jpeg") == 10
    assert gs.segment_batch([scan], tmp_path / "out", volume_model, **options)[0]["kept"]
    write_image(PHANTOM.image.with_array(np.uint8(thirds(PHANTOM).array == 3)), tumour)
    assert "--overwrite" in gs.segment_batch([scan], tmp_path / "out", volume_model, **options)[0]["error"]


def test_the_report_of_a_pair_has_the_change_and_that_of_a_correction_says_so(volume_model, tmp_path):
    grown = PHANTOM.image.moved(affine_from(np.diag([1.05, 1, 1.05])))
    scans = [write_image(image, tmp_path / f"{k}.nrrd") for k, image in enumerate([PHANTOM.image, grown])]
    (change,) = gs.segment_follow_up(*scans, tmp_path / "out", volume_model, report=True)
    assert f">{change['change_percent']:.1f}<" in (tmp_path / "out/1/printable.html").read_text()
    pinned = gs.segment(scans[0], volume_model, pins=[PHANTOM.points["flank"] + [5, 0, 0]])
    assert "Corrections: 1 border pin." in pinned.printable()
    median = np.median(PHANTOM.image.array[pinned.labels > 0])
    assert f"<td>{median:.0f}</td>" in pinned.printable()


def test_options_that_cannot_work_are_refused_before_any_work(volume_model, subdivision_file, tmp_path):
    scan = write_image(PHANTOM.image, tmp_path / "scan.nrrd")
    for options, cause in (
        ({"measure": "couinaud"}, "needs a structure named 'liver', not organ"),
        ({"measure": subdivision_file, "resect": "right"}, "cannot be resected"),
        ({"tumour": scan}, "plan one with --resect"),
        ({"labels": "dicom-seg"}, "is not DICOM|needs the Python package highdicom"),
    ):
        with pytest.raises(gs.GraphSegError, match=cause):
            gs.segment_batch([scan], tmp_path / "out", volume_model, **options)
    with pytest.raises(gs.GraphSegError, match=r"holds a subdivision \(for --measure\)"):
        gs.load_model(subdivision_file)
    assert not (tmp_path / "out").exists()


def test_without_a_scheme_the_boundaries_are_derived_and_a_wrong_scheme_is_named(result, tmp_path):
    folder = write_thirds(tmp_path, range(4))
    parts = result.divide(gs.train_subdivision(folder, effort=0.03)).parts
    assert min(dice(on_scan(part), thirds(PHANTOM).array == part.label) for part in parts) > 0.8
    for change, cause in (
        ({"boundaries": {"waist": [[1, 2], [3]]}}, r"No boundary divides the parts \[1, 2\]"),
        ({"boundaries": {"waist": [[1], [3]]}}, "divides neither"),
        ({"groups": {"all": [1, 9]}}, "'all' has the values"),
        ({"name": "../labels"}, "cannot be that of an output file"),
        ({"parts": [1, 2]}, "is no scheme"),
        ({"parts": [{"value": 1, "name": "red", "color": [255, 0, 0]}]}, "three numbers from 0 to 1"),
        ({"groups": {"part 1": [1]}}, "the same name"),
    ):
        (folder / "scheme.json").write_text(json.dumps(SCHEME | change))
        with pytest.raises(gs.GraphSegError, match=cause):
            gs.train_subdivision(folder, scheme=folder / "scheme.json")


def test_a_scheme_means_the_same_in_any_order_of_its_keys(tmp_path):
    for name, ordered in ("a", False), ("b", True):
        (tmp_path / name).write_text(json.dumps(SCHEME, sort_keys=ordered))
    assert read_scheme(tmp_path / "a") == read_scheme(tmp_path / "b")


def test_the_bundled_segments_are_those_of_their_scheme_file():
    assert load_subdivision().scheme == read_scheme(BUNDLED_FOLDER / "couinaud.scheme.json")
