import numpy as np
import pytest
from support.datasets import dice
from support.surfaces import is_watertight

from GraphSegLib import GraphSegError
from GraphSegLib.correspondence.from_curves import pseudo_landmarks
from GraphSegLib.correspondence.from_masks import correspond
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.drawing import Curve
from GraphSegLib.geometry.image import Grid, Image
from GraphSegLib.geometry.isosurface import rasterise
from GraphSegLib.geometry.mesh import Mesh


def organs(phantoms):
    return [masks.cropped(phantom.labels.with_array(phantom.labels.array == 1)) for phantom in phantoms]


@pytest.mark.parametrize(("ndim", "rotation"), [(2, 0), (2, 1.1), (3, 0), (3, 1.1)])
def test_one_even_unfolded_mesh_fits_every_mask_and_keeps_its_landmarks_in_place(ndim, rotation):
    phantoms = [make_phantom(seed, ndim, 1.2 * ndim - 1, seed * rotation) for seed in range(4)]
    matched = correspond(organs(phantoms))
    for region, shape in zip(organs(phantoms), matched.shapes, strict=True):
        mesh = Mesh(shape, matched.cells)
        assert is_watertight(mesh)
        assert mesh.volume() > 0
        assert not mesh.folded_cells().any()
        assert mesh.edge_lengths().std() < 0.35 * mesh.edge_lengths().mean()
        assert dice(rasterise(mesh, region.grid), region.array) > 0.975
    for name in "tip", "flank":
        distances = np.linalg.norm(matched.shapes - np.array([p.points[name] for p in phantoms])[:, None], axis=-1)
        assert distances.max(0).min() < 8


def test_named_points_anchor_an_outline_with_even_steps_between():
    phantoms = [make_phantom(seed, 2, 1.0) for seed in range(4)]
    points = np.array([[phantom.points[name] for name in ("tip", "flank", "spine")] for phantom in phantoms])
    points[3, 1] = np.nan
    matched = correspond(organs(phantoms), points)
    tip, flank, spine = matched.anchors
    assert spine == -1
    assert np.allclose(matched.shapes[:3, [tip, flank]], points[:3, :2], atol=0.3)
    steps = np.linalg.norm(np.diff(matched.shapes[0, min(tip, flank) : max(tip, flank)], axis=0), axis=1)
    assert steps.std() < 0.05 * steps.mean()


def test_recurring_pieces_and_rings_are_kept_and_strays_are_not():
    grid = Grid.covering(np.zeros(2), np.full(2, 119.0), 1)
    y, x = np.indices(grid.shape)
    regions = []
    for k in range(4):
        ring = np.abs(np.hypot(x - 35, y - 50 - 2 * k) - 20) < 6
        regions.append(
            Image(ring | (np.hypot(x - 90 - k, y - 60) < 15) | (np.hypot(x - 20 * k - 9, y - 110) < 2), grid.affine)
        )
    matched = correspond(regions)
    assert matched.pieces == 2
    assert len(Mesh(matched.shapes[0], matched.cells).loops()) == 3
    assert matched.shapes[..., 1].max() < 100


def arc(start, stop, count, radius):
    angles = np.linspace(start, stop, count)
    return radius * np.c_[np.cos(angles), np.sin(angles)]


def test_pseudo_landmarks_are_equidistant_between_anchors_however_the_curve_was_drawn():
    drawn = [Curve(arc(0, 3, 200, 50), False), Curve(arc(3, 0, 77, 60), False), None]
    points = np.array([arc(1, 1, 1, 50), arc(1.3, 1.3, 1, 60), arc(1, 1, 1, 55)])
    names, shapes = pseudo_landmarks("rim", drawn, "abc", ["notch"], points)
    notch = names.index("notch")
    angles = np.arctan2(shapes[1, :, 1], shapes[1, :, 0])
    assert np.allclose(angles[: notch + 1], np.linspace(0, 1.3, notch + 1), atol=0.01)
    assert np.allclose(angles[notch:], np.linspace(1.3, 3, len(names) - notch), atol=0.01)
    assert np.isfinite(shapes[2, :, 0]).tolist() == [name == "notch" for name in names]


def test_closed_curves_start_at_their_anchor_and_swapped_anchors_are_refused():
    drawn = [Curve(arc(0, 6.25, 100, 50) * [1, 0.6], True), Curve(arc(8.25, 2, 90, 50) * [1, 0.6], True)]
    points = np.array([arc(0.5, 4.5, 3, 50) * [1, 0.6]] * 2)
    names, shapes = pseudo_landmarks("rim", drawn, "ab", ["p", "q", "r"], points)
    assert names[0] == "p"
    assert np.allclose(shapes[0], shapes[1], atol=0.5)
    points[1] = points[1, [0, 2, 1]]
    with pytest.raises(GraphSegError, match=r"In b, .* another order"):
        pseudo_landmarks("rim", drawn, "ab", ["p", "q", "r"], points)


def test_the_image_tells_the_ends_of_a_symmetric_shape_apart():
    angles = np.pi * np.array([0, 1, 0, 0, 1, 0])
    phantoms = [make_phantom(seed, 2, 1.5, angle + 1e-3) for seed, angle in enumerate(angles)]
    ellipses = [each.labels.with_array(each.labels.array == 2) for each in phantoms]
    shapes = correspond(ellipses, images=[lambda each=each: each.image for each in phantoms]).shapes
    inner = [np.linalg.norm(shape - each.points["flank"], axis=1) for shape, each in zip(shapes, phantoms, strict=True)]
    assert np.corrcoef(inner).min() > 0.5
