"""One contract for every appearance model, then their components."""

import numpy as np
import pytest
from support.datasets import dice, quickly, write_dataset

import GraphSegLib as gs
from GraphSegLib.appearance.augmentation import Variation, View
from GraphSegLib.appearance.intensity import GreyScale, Pyramid, looks_calibrated
from GraphSegLib.appearance.network import logistic_gradient, train_network
from GraphSegLib.appearance.profiles import Descriptor, ProfileLevel
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.image import Image
from GraphSegLib.geometry.mesh import Mesh
from GraphSegLib.geometry.sitk_images import to_sitk


@pytest.mark.parametrize("appearance", ["learned", "profiles"])
@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("regions", [True, False], ids=["regions", "points"])
def test_an_unseen_case_is_found_and_costs_least_where_it_is(tmp_path, appearance, ndim, regions):
    spacing = {2: 1.5, 3: 4.0}[ndim]
    dataset = write_dataset(tmp_path, range(6), ndim, spacing, labels=[1] * regions, points=not regions)
    model = gs.train(dataset, **quickly(appearance))
    phantom = make_phantom(50, ndim, spacing)
    result = gs.segment(to_sitk(phantom.image), model)
    if regions:
        assert dice(result.labels == 1, phantom.labels.array == 1) > 0.93
    else:
        assert (
            np.mean([np.linalg.norm(result.landmarks[name][:ndim] - at) for name, at in phantom.points.items()])
            < 2 * spacing
        )

    graph = model.method.graphs[0]
    whole = gs.Session(to_sitk(phantom.image), model).fit
    fit = whole.regions[0] if regions else whole.points
    landmarks = fit.found.landmarks
    away = Mesh(landmarks, graph.cells).normals if regions else np.eye(ndim)[0]
    costs = fit.evidence.costs(
        len(graph.levels) - 1, landmarks, np.stack([landmarks, landmarks + 12 * away], 1), np.arange(len(landmarks))
    )
    assert np.isfinite(costs).all()
    assert np.mean(costs[:, 0] < costs[:, 1]) >= 0.8


def test_the_network_learns_what_no_line_separates():
    rng = np.random.default_rng(0)
    features = rng.integers(-127, 128, (4000, 3)).astype(np.int8)
    targets = ((features[:, :1] > 0) ^ (features[:, 1:2] > 0)).astype(np.float32)
    network = train_network(features[:3000], targets[:3000], (32, 16, 1), logistic_gradient, 600, rng)
    assert np.mean((network(features[3000:]) > 0) == targets[3000:]) > 0.96


def test_both_ways_to_profile_energies_agree():
    rng = np.random.default_rng(0)
    level = ProfileLevel.learn(Descriptor.typical(1, 2), rng.random((9, 4, 8, 5)).astype(np.float32))
    profiles = rng.random((7, 8, 5)).astype(np.float32)
    assert np.allclose(
        level.cost_maps(profiles, np.arange(4)), level.distances(np.tile(profiles, (4, 1, 1, 1))), rtol=1e-3
    )


def test_ct_is_calibrated_even_when_windowed_and_other_scans_are_scaled_singly():
    image = make_phantom(0, 2).image
    windowed, arbitrary = image.with_array(image.array.clip(-125, 275)), image.with_array((image.array + 1100.0) * 37)
    assert [looks_calibrated(each) for each in (image, windowed, arbitrary)] == [True, True, False]

    def seen(grey, image):
        return Pyramid(grey.apply(image, np.full(2, 5.0))).image.array

    assert np.array_equal(seen(GreyScale((-125, 275)), image), seen(GreyScale((-125, 275)), windowed))
    assert np.allclose(seen(GreyScale(), image), seen(GreyScale(), arbitrary), atol=1e-3)


def test_some_views_lose_their_contrast_agent_and_keep_fat_muscle_and_bone():
    units = np.repeat([-100.0, 40, 140, 275], 8)[:, None] * np.ones(32)
    scan = Pyramid(Image(((units + 125) / 400).astype("f4"), np.eye(3)[[1, 0, 2]]))

    def greys(window):
        variation = Variation(10, 0, True, window=window)
        views = [View(scan, np.eye(3), variation, np.random.default_rng(seed)) for seed in range(200)]
        return np.array([view.render(scan.grid).mean(1)[4::8] for view in views]) * 400 - 125

    plain, mixed = greys(None), greys((-125, 275))
    assert mixed.mean(0)[[0, 1, 3]] == pytest.approx(plain.mean(0)[[0, 1, 3]], abs=5)
    assert np.mean(plain[:, 2] - plain[:, 1] < 55) < 0.01
    assert 0.1 < np.mean(mixed[:, 2] - mixed[:, 1] < 55) < 0.3


def test_a_network_that_is_shown_swapped_features_leans_on_the_others():
    rng = np.random.default_rng(0)
    truth = rng.random((4000, 1)) < 0.5
    features = (np.where(truth, 25, -25) + rng.normal(0, 20, (4000, 2))).astype(np.int8)
    slopes = []
    for swaps in None, np.array([[True]]):
        network = train_network(features, np.float32(truth), (8, 1), logistic_gradient, 400, rng, swaps=swaps)
        first, second, neither = network(np.array([[10, 0], [0, 10], [0, 0]])).ravel()
        slopes.append((first - neither) / (second - neither))
    assert slopes[0] > 0.7 > 0.6 > slopes[1]
