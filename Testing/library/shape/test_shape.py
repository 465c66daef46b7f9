import numpy as np
import pytest

from GraphSegLib.geometry.graph import chain
from GraphSegLib.geometry.image import affine_from, transform
from GraphSegLib.shape.edges import learn_shape
from GraphSegLib.shape.topology import learn_graph

NO_EDGES = np.zeros((0, 2), int)


def noisy_shapes(cases, seed=0):
    rng = np.random.default_rng(seed)
    return np.arange(7)[:, None] * [10.0, 3] + rng.normal(size=(cases, 7, 2)) @ [[2, 1], [0, 1]]


def test_many_cases_give_the_sample_mean_and_covariance():
    shapes = noisy_shapes(2000)
    model = learn_shape(shapes, shapes, chain(7))
    assert np.allclose(model.edge_means[2], (shapes[:, 3] - shapes[:, 2]).mean(0))
    assert np.allclose(model.covariances[2], np.cov((shapes[:, 3] - shapes[:, 2]).T), atol=0.1)


def test_the_edge_weight_is_counted_in_each_component():
    shapes = noisy_shapes(5)
    model = learn_shape(shapes, shapes, np.vstack([chain(4, True), chain(3) + 4]))
    assert model.weights.tolist() == pytest.approx([0.75] * 4 + [1, 1])


def test_a_missing_landmark_is_left_out_of_that_case_only():
    shapes = noisy_shapes(6)
    holed = shapes.copy()
    holed[0, 0] = np.nan
    means = learn_shape(holed, holed, chain(7)).edge_means
    assert np.allclose(means[0], (shapes[1:, 1] - shapes[1:, 0]).mean(0))
    assert np.allclose(means[1], (shapes[:, 2] - shapes[:, 1]).mean(0))


def test_identical_collinear_shapes_give_usable_gaussians():
    shapes = np.tile(np.outer(np.arange(4.0), [1, 0, 0]), (3, 1, 1))
    assert np.linalg.eigvalsh(learn_shape(shapes, shapes, chain(4)).precisions()).min() > 0


def test_posing_the_model_with_the_shape_keeps_the_energy():
    shapes, pose = noisy_shapes(9), affine_from(np.array([[0, -2.0], [2, 0.3]]), 40)
    model = learn_shape(shapes, shapes, chain(7))

    def energy(model, shape):
        residuals = np.diff(shape, axis=0) - model.edge_means
        return np.einsum("ti,tij,tj", residuals, model.precisions(), residuals)

    assert energy(model.posed(pose), transform(pose, shapes[0])) == pytest.approx(energy(model, shapes[0]))


def test_the_learned_graph_follows_fingers_that_move_apart():
    rng = np.random.default_rng(0)
    fingers = np.array([[0.0, 0], [0, 10], [0, 20], [8, 0], [8, 10], [8, 20]])
    shapes = np.tile(fingers, (40, 1, 1))
    shapes[:, :, 0] += np.repeat(rng.normal(0, 0.2, (40, 2)), 3, axis=1) * fingers[:, 1]
    assert learn_graph(shapes, NO_EDGES).tolist() == [[0, 1], [0, 3], [1, 2], [3, 4], [4, 5]]
    assert [2, 5] in learn_graph(shapes, np.array([[2, 5]])).tolist()
