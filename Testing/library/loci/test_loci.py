from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from support.datasets import dice, write_dataset, write_image
from support.surfaces import is_watertight

import GraphSegLib as gs
from GraphSegLib.appearance.intensity import GreyScale
from GraphSegLib.cli.main import main
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.frontend.templates import template_model
from GraphSegLib.geometry.filters import resample, smooth
from GraphSegLib.geometry.image import Grid, Image, affine_from
from GraphSegLib.geometry.sitk_images import to_sitk
from GraphSegLib.loci import editing
from GraphSegLib.loci.cores import figure_from_click
from GraphSegLib.loci.figures import figures_from_mask
from GraphSegLib.loci.fit import fit_slice
from GraphSegLib.loci.posterior import Posterior
from GraphSegLib.loci.scale_space import ScaleSpace, scale_space_around
from GraphSegLib.loci.settings import LociSettings
from GraphSegLib.loci.template import Template, outlined_pixels
from GraphSegLib.loci.train import learn_loci

SETTINGS = LociSettings()
GRID = Grid.covering(np.full(2, -90.0), np.full(2, 90.0), 1.0)
X, Y = np.moveaxis(GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1)), -1, 0)


def horns(gap=4.0, width=6.0, shift=0.0, bulge=0.0):
    """Two curved figures, like ventricles; with no gap they touch."""
    half = width * np.sqrt(np.maximum(1 - ((Y - shift) / 36) ** 4, 0)) + bulge * np.exp(-(((Y - 15) / 6) ** 2)) * (
        X > 0
    )
    return np.abs(np.abs(X - shift) - gap / 2 - width - 0.012 * (Y - shift) ** 2) < half


def picture(mask, bright=False, noise=0.01):
    values = np.where(mask, 0.9 if bright else 0.25, 0.6 * (np.hypot(X, Y) < 80))
    return Image(smooth(values, 0.7) + np.random.default_rng(0).normal(0, noise, GRID.shape).astype("f4"), GRID.affine)


def template_of(mask):
    return Template(()).with_figures(figures_from_mask("horn", 1, Image(mask, GRID.affine)))


@pytest.mark.parametrize("sign", [1, -1])
def test_medialness_peaks_at_a_bars_half_width_and_has_its_polarity(sign):
    space, sigmas = (
        ScaleSpace(Image(sign * (np.abs(X) < 8.5).astype("f4"), GRID.affine), 1, 30, SETTINGS.scales),
        np.geomspace(3, 25, 60),
    )
    values, angles = space.medialness(np.zeros((60, 2)), sigmas)
    assert sigmas[(sign * values).argmax()] == pytest.approx(8.5, rel=0.12)
    assert np.abs(np.sin(angles)).max() < 0.01
    assert sign * space.boundariness(np.array([8.5, 0]), np.array(3.0), np.array([1.0, 0])) == pytest.approx(
        0.4, abs=0.03
    )


@pytest.mark.parametrize(("rotation", "zoom", "shift"), [(0, 1, 300), (0.7, 1, 0), (0, 2.5, 0), (2, 0.8, -40)])
def test_moving_template_and_image_together_leaves_the_posterior_unchanged(rotation, zoom, shift):
    template, image = template_of(horns(gap=-1)), picture(horns(gap=-1), noise=0)
    expect = replace(
        learn_loci([template], [image], grey=GreyScale((0, 1))).expected, offsets=np.zeros(len(template.points))
    )
    bent = template.at(
        template.points + np.random.default_rng(0).normal(0, 0.8, template.points.shape), template.widths * 1.1
    )
    pose = affine_from(
        zoom * np.array([[np.cos(rotation), -np.sin(rotation)], [np.sin(rotation), np.cos(rotation)]]), shift
    )
    grid = image.moved(pose).grid.respaced(zoom)
    moved = Image(resample(image.moved(pose), grid), grid.affine)
    before = Posterior(
        template, expect, scale_space_around(image, template, 10, expect.boundary_scales, SETTINGS.scales), SETTINGS
    )(bent.points, bent.widths)
    # The model itself stays put, so this also shows that the prior is invariant.
    after = Posterior(
        template,
        expect,
        scale_space_around(moved, template.moved(pose), 10 * zoom, expect.boundary_scales, SETTINGS.scales),
        SETTINGS,
    )(bent.moved(pose).points, bent.moved(pose).widths)
    assert after == pytest.approx(before, rel=0.03 if rotation else 1e-4)


@pytest.mark.parametrize("gap", [4, -2])
def test_a_mask_gives_two_figures_whether_or_not_they_touch(gap):
    template = template_of(horns(gap))
    assert [np.sign(figure.medial[:, 0]).tolist() for figure in template.figures] in (
        [[-1] * 12, [1] * 12],
        [[1] * 12, [-1] * 12],
    )
    assert (template.figures[1].parent is not None) == (gap < 0)
    assert dice(outlined_pixels(template, 1, GRID, 1.2), horns(gap)) > 0.96


@pytest.mark.parametrize("bright", [True, False])
def test_a_click_tracks_the_core_and_a_click_on_nothing_is_refused(bright):
    image = picture(horns(gap=14), bright)
    figure = figure_from_click("right", image, np.array([15.0, 3]), 9)
    assert dice(outlined_pixels(Template((figure,)), 1, GRID, 1.2), horns(gap=14) & (X > 0)) > 0.88
    with pytest.raises(gs.GraphSegError, match="no core"):
        figure_from_click("none", image, np.array([0.0, 55]), 8)


@pytest.mark.parametrize("bright", [True, False])
def test_one_example_finds_a_shifted_thinner_noisy_one_and_a_blank_is_refused(bright):
    model, truth = template_model([template_of(horns())], [picture(horns(), bright)]), horns(gap=7, width=4.5, shift=9)
    session = gs.Session(to_sitk(picture(truth, bright, noise=0.08)), model)
    assert dice(session.result().labels > 0, truth) > 0.9
    assert session.fit.fits[0].posteriors[-1] > session.fit.fits[0].posteriors[1] > session.fit.fits[0].posteriors[0]
    with pytest.raises(gs.GraphSegError, match="does not fit"):
        gs.segment(to_sitk(picture(0 * truth > 0)), model)


def test_the_border_follows_a_notch_between_the_sites_but_not_a_long_leak():
    model = template_model([template_of(horns())], [picture(horns())])
    notch, leak = np.hypot(X - 14, Y - 3) < 3, (np.abs(Y) < 1.5) & (X < -8) & (X > -60)
    labels = gs.segment(to_sitk(picture(horns() & ~notch | leak)), model).labels
    assert labels[notch & horns()].mean() < 0.2
    assert not labels[X < -35].any()


def test_a_stretched_and_sheared_copy_is_found():
    skew = affine_from(np.array([[1.25, 0.2], [0, 0.8]]), [6, -4])
    truth = resample(Image(horns(), GRID.affine).moved(skew), GRID) > 0.5
    fit = fit_slice(learn_loci([template_of(horns())], [picture(horns())], grey=GreyScale((0, 1))), picture(truth))
    assert dice(outlined_pixels(fit.template, 1, GRID, 1.2), truth) > 0.9


def test_an_abnormal_bulge_strains_the_links_there():
    fit = fit_slice(
        learn_loci([template_of(horns())], [picture(horns())], grey=GreyScale((0, 1))), picture(horns(bulge=5))
    )
    worst = fit.template.points[fit.template.links[fit.strains.argmax()]].mean(0)
    assert np.linalg.norm(worst - [11, 15]) < 14


def test_several_examples_relax_the_links_that_vary():
    shapes = [horns(bulge=size) for size in (0, 2, 4, 5)]
    model = learn_loci(list(map(template_of, shapes)), list(map(picture, shapes)), grey=GreyScale())
    varying = model.template.points[model.template.links].mean(1)[:, 0] > 0
    assert model.expected.link_weights[varying].mean() < 0.8 * model.expected.link_weights[~varying].mean()


def test_a_boundary_across_guiding_figures_outlines_the_gap_between_them():
    left, right = (replace(figure, label=0) for figure in template_of(horns(gap=10)).figures)
    inner = [
        min(
            (f.site_names[13:25], f.site_names[26:][::-1]),
            key=lambda names, f=f: abs(f.boundary[f.site_names.index(names[6]) - 12, 0]),
        )
        for f in (left, right)
    ]
    model = template_model(
        [Template((left, right), outline=(*inner[0], *inner[1][::-1]))], [picture(horns(gap=10))], {1: "gap"}
    )
    labels = gs.segment(to_sitk(picture(horns(gap=16))), model).labels
    assert int(labels[90].sum()) == pytest.approx(16, abs=2)


def test_edits_keep_the_other_sites_and_links():
    template = editing.toggle_link(template_of(horns()), "horn 1-a5", "horn 2-b5")

    def named_links(each):
        return {frozenset(each.names[site] for site in link) for link in each.links}

    edited = editing.insert_site(editing.delete_site(template, "horn 1-m2"), "horn 2-a9")
    assert {"horn 1-a5", "horn 2-b5"} in named_links(edited)
    assert set(edited.names) ^ set(template.names) == {
        f"horn {site}" for side in "mab" for site in (f"1-{side}2", f"2-{side}13")
    }
    assert named_links(editing.toggle_link(template, "horn 2-b5", "horn 1-a5")) == named_links(template_of(horns()))
    moved = editing.move_site(template, "horn 1-a6", template.points[template.names.index("horn 1-a6")] * 1.5)
    assert np.count_nonzero(moved.widths != template.widths) == 3
    family = editing.change_figure(template, "horn 1", parent="horn 2")
    assert [figure.name for figure in family.figures] == ["horn 2", "horn 1"]
    with pytest.raises(gs.GraphSegError, match="own ancestor"):
        editing.change_figure(family, "horn 2", parent="horn 1")


def test_one_case_trains_a_template_that_spreads_through_a_volume_and_stops(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_dataset(Path("set"), [0], 3, 2.0, labels=[1])
    phantom = make_phantom(50, 3, 2.0)
    write_image(phantom.image, Path("new.nrrd"))
    assert main(["train", "set", "-o", "organ.gsm", "--method", "loci", "--label", "organ"]) == 0
    assert main(["segment", "new.nrrd", "-m", "organ.gsm", "-o", "out", "--start-slice", "27"]) == 0
    assert {"surface.vtp", "curves.mrk.json", "labels.seg.nrrd"} <= {path.name for path in Path("out/new").iterdir()}
    result = gs.segment("new.nrrd", "organ.gsm")
    assert dice(result.labels > 0, phantom.labels.array == 1) > 0.88
    assert is_watertight(result.structures[0].surface)
    assert not result.structures[0].partial
    assert ndimage.label(result.labels)[1] == 1
