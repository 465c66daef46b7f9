"""Another kind of image fails, and a result that is likely wrong says where."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from support import radiographs
from support.datasets import dice, quickly, write_image

import GraphSegLib as gs
from GraphSegLib.appearance.intensity import Pyramid
from GraphSegLib.appearance.learned_region import LearnedRegionEvidence
from GraphSegLib.appearance.locator import Locator
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.filters import random_field
from GraphSegLib.geometry.image import Image
from GraphSegLib.geometry.margins import content_box
from GraphSegLib.geometry.sitk_images import to_sitk
from GraphSegLib.graph.settings import RegrowthSettings


@pytest.fixture(scope="module", params=["learned", "profiles"])
def points_model(request, slices, tmp_path_factory):
    dataset = shutil.copytree(
        slices, tmp_path_factory.mktemp("points") / "set", ignore=shutil.ignore_patterns("labels")
    )
    return gs.train(dataset, **quickly(request.param, 0.08))


def test_named_points_fail_on_another_kind_of_image_and_pass_on_their_own(points_model):
    image = make_phantom(50, 2, 1.5).image
    assert gs.segment(to_sitk(image), points_model).notes == []
    clouds = 150 * random_field(image.array.shape, 9, np.random.default_rng(0))
    with pytest.raises(gs.GraphSegError, match="another kind of image"):
        gs.segment(to_sitk(image.with_array(clouds)), points_model)


def test_a_hidden_point_is_the_first_doubt_until_it_is_pinned(points_model):
    phantom = make_phantom(50, 2, 1.5)
    near = sum(offset**2 for offset in phantom.image.grid.offsets(phantom.points["spine"])) < 24**2
    clouds = 200 * random_field(near.shape, 4, np.random.default_rng(0))
    session = gs.Session(to_sitk(phantom.image.with_array(np.where(near, clouds, phantom.image.array))), points_model)
    assert session.result().doubts[0][1].reason.startswith("spine")
    assert not any("spine" in each.reason for _, each in session.result({"spine": phantom.points["spine"]}).doubts)


def without_regrowth(method):
    return replace(method, settings=replace(method.settings, regrowth=RegrowthSettings(steps=0)))


def test_a_border_through_uniform_tissue_is_marked_with_its_place(volume_model, tmp_path, monkeypatch):
    phantom = make_phantom(50, 3, 3.5)
    assert not [each for _, each in gs.segment(to_sitk(phantom.image), volume_model).doubts if each.serious]
    x, y, _ = phantom.image.grid.offsets(phantom.points["flank"])
    rng, organ = np.random.default_rng(0), phantom.image.array[phantom.labels.array == 1]
    grown = np.where(
        (x < 45) & (y > 0) & (phantom.labels.array == 0),
        rng.choice(organ, phantom.labels.array.shape),
        phantom.image.array,
    )
    # Located as if that tissue were not there, and not followed further, the border stays within it.
    fields = volume_model.method.groups[0].locator.fields(Pyramid(volume_model.method.grey.apply(phantom.image, 3.5)))
    monkeypatch.setattr(Locator, "fields", lambda *_: fields)
    (graph,) = volume_model.method.region_models
    appearance = replace(graph.appearance, settings=replace(graph.appearance.settings, repeated=False))
    method = replace(without_regrowth(volume_model.method), region_models=(replace(graph, appearance=appearance),))
    result = gs.segment(to_sitk(phantom.image.with_array(grown)), replace(volume_model, method=method))
    report = json.loads((result.save(tmp_path) / "report.json").read_text())
    assert report["status"] == "review"
    assert any(note.startswith("Check the organ at (R ") and "uniform tissue" in note for note in report["notes"])
    across, behind, _ = report["doubts"][0]["position"] - phantom.points["flank"]
    assert across < 50
    assert behind > 0
    preview = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "scan/preview.png"))[10:-10, 10:-10]
    assert (preview == (255, 140, 0)).all(-1).sum() > 100


def test_an_end_that_the_networks_lose_is_regrown_and_stays_marked(volume_model, monkeypatch):
    phantom, narrow_band = make_phantom(50, 3, 3.5), LearnedRegionEvidence.narrow_band
    cut = phantom.points["flank"] + [22, 0, 0]
    lost = (phantom.labels.array == 1) & (phantom.image.grid.offsets(cut)[0] < -4)

    def cut_short(evidence, mesh):
        field = narrow_band(evidence, mesh)
        return field.with_array(np.minimum(field.array, np.maximum(field.grid.offsets(cut)[0], -8)))

    monkeypatch.setattr(LearnedRegionEvidence, "narrow_band", cut_short)
    without = replace(volume_model, method=without_regrowth(volume_model.method))
    assert not gs.segment(to_sitk(phantom.image), without).labels[lost].any()
    result = gs.segment(to_sitk(phantom.image), volume_model)
    assert result.labels[lost].mean() > 0.8
    assert dice(result.labels > 0, phantom.labels.array == 1) > 0.95
    assert "it was extended through tissue that looks the same" in result.notes[-1]


@pytest.mark.parametrize("seed", range(5))
def test_a_margin_is_found_whatever_its_grey_and_noise(seed):
    rng, picture = np.random.default_rng(seed), np.float32(radiographs.chest(seed).image.array)
    picture += 40 * random_field(picture.shape, 20, rng)
    widths = rng.integers(0, 80, (2, 2))
    framed = np.pad(picture, widths, constant_values=rng.uniform(0, 255))
    box = content_box(framed + rng.normal(0, 2, framed.shape), 0.06)
    assert (
        np.abs(
            [[side.start, length - side.stop] for side, length in zip(box, framed.shape, strict=True)] - widths
        ).max()
        <= 1
    )


def test_a_picture_in_a_wide_black_frame_gives_the_same_outline(tmp_path):
    def picture(seed):
        phantom, rng = make_phantom(seed, 2, 1.5), np.random.default_rng(seed)
        ground = 60 + 25 * random_field(phantom.labels.array.shape, 10, rng)
        greys = np.where(phantom.image.array < -500, ground, (phantom.image.array.clip(-150, 250) + 150) * 0.6)
        return Image(np.uint8(greys.clip(0, 255)), np.eye(3)[[1, 0, 2]]), phantom.labels.array == 1

    for seed in range(5):
        image, truth = picture(seed)
        write_image(image, tmp_path / f"images/{seed}.png")
        write_image(image.with_array(np.uint8(255 * truth)), tmp_path / f"labels/{seed}.png")
    model, (image, truth) = gs.train(tmp_path, effort=0.04), picture(50)
    plain, framed = (
        gs.segment(sitk.GetImageFromArray(np.pad(image.array, width)), model).labels > 0 for width in (0, 45)
    )
    assert dice(plain, truth) > 0.93
    assert dice(framed, np.pad(plain, 45)) > 0.995
