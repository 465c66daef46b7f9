from itertools import product

import numpy as np
import pytest
from scipy.stats import special_ortho_group
from support.surfaces import count_crossings, is_watertight

from GraphSegLib.geometry import curves, graph
from GraphSegLib.geometry.filters import random_field
from GraphSegLib.geometry.image import Grid, Image, affine_from, transform
from GraphSegLib.geometry.isosurface import isosurface, rasterise
from GraphSegLib.geometry.mesh import Mesh
from GraphSegLib.geometry.pose import align, fit_pose


def ball(ndim, radius=10.0):
    grid = Grid.covering(np.full(ndim, -14.0), np.full(ndim, 14.0), 1.0)
    return Image(
        radius - np.linalg.norm(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)), axis=-1), grid.affine
    )


@pytest.mark.parametrize(("ndim", "seed"), list(product([2, 3], range(6))))
def test_the_border_of_any_field_is_watertight_outward_and_encloses_its_voxels(ndim, seed):
    rng = np.random.default_rng(seed)
    values = random_field((24, *[24 // (ndim - 1)] * (ndim - 1)), 1 + seed / 2, rng).round(1)
    field = Image(values, affine_from(rng.normal(size=(ndim, ndim)) / 3 + np.diag(rng.choice([-2, 2], ndim)), 500))
    border = isosurface(field)
    assert is_watertight(border)
    assert border.volume() > 0
    assert np.array_equal(rasterise(border, field.grid), values > 0)
    assert ndim == 2 or count_crossings(border) == 0


@pytest.mark.parametrize(("ndim", "volume", "area"), [(2, 314.2, 62.8), (3, 4189, 1257)])
def test_a_ball_has_its_volume_area_and_normals(ndim, volume, area):
    border = isosurface(ball(ndim))
    assert (border.volume(), border.area()) == pytest.approx((volume, area), rel=0.01)
    assert ((border.normals * border.vertices).sum(1) > 9.5).all()


def test_the_checks_notice_holes_folds_and_crossings():
    border = isosurface(ball(3, 9.7))
    assert not border.folded_cells().any()
    assert not is_watertight(Mesh(border.vertices, border.cells[1:]))
    vertices = border.vertices.copy()
    vertices[500] += 0.4 * np.cross(vertices[500], [0, 0, 1])
    assert border.at(vertices).folded_cells().any()
    small = isosurface(ball(3, 3.3))
    assert count_crossings(
        Mesh(
            np.vstack([small.vertices, small.vertices + 1.11]),
            np.vstack([small.cells, small.cells + len(small.vertices)]),
        )
    )


@pytest.mark.parametrize(("ndim", "freedom"), list(product([2, 3], ["translation", "rigid", "similarity", "affine"])))
def test_a_pose_is_recovered_despite_missing_points(ndim, freedom):
    rng = np.random.default_rng(3)
    rotation = special_ortho_group.rvs(ndim, random_state=1)
    matrix = {
        "translation": np.eye(ndim),
        "rigid": rotation,
        "similarity": 1.7 * rotation,
        "affine": rotation * [1, 2, 3][:ndim],
    }[freedom]
    source, pose = rng.normal(size=(12, ndim)), affine_from(matrix, 5)
    target = transform(pose, source)
    target[2] = source[5] = np.nan
    assert np.allclose(fit_pose(source, target, freedom), pose, atol=1e-6)
    aligned, _ = align(np.array([source, target, target + 3]), freedom)
    assert np.nanmax(np.nanstd(aligned, axis=0)) < 1e-5


def test_collinear_points_give_a_finite_pose():
    line = np.c_[np.arange(5.0), np.zeros(5), np.zeros(5)]
    assert np.allclose(fit_pose(line, line + 1, "affine"), affine_from(np.eye(3), 1), atol=1e-6)


def test_curves_are_measured_by_arc_length():
    square = np.array([[0.0, 0], [4, 0], [4, 4], [0, 4]])
    assert curves.evenly(square, True, 8)[[1, 7]].tolist() == [[2, 0], [0, 2]]
    assert np.allclose(curves.project(square, True, np.array([[5.0, 1], [-2, 3]])), [[5, 13], [1, 2]])


def test_graph_constructions():
    points = np.array([[0.0, 0, 7], [1, 0, 7], [0, 2, 7], [3, 3, 7]])
    assert len(graph.triangulation(points)) == 5
    assert graph.triangulation(np.outer([0, 2, 1], [1.0, 1, 0])).tolist() == [[0, 2], [1, 2]]
    assert graph.spanning_tree(np.linalg.norm(points[:, None] - points, axis=-1)).tolist() == [[0, 1], [0, 2], [2, 3]]
    (ring, closed), (line, also_closed) = graph.paths(np.vstack([graph.chain(4, True), [[5, 4], [4, 6]]]), 7)
    assert (sorted(ring), closed, line.tolist(), also_closed) == ([0, 1, 2, 3], True, [5, 4, 6], False)
