"""Finding how a shape is rotated against a reference."""

from collections.abc import Sequence
from itertools import permutations, product

import numpy as np
from scipy.spatial import KDTree

from ..geometry.filters import sample
from ..geometry.image import Array, Image, affine_from, lattice, transform, unit
from ..geometry.mesh import Mesh
from ..geometry.pose import fit_pose, nearest_rotation, plane_rotation, radius, rotation_angle
from .registration import Target

# A rotation that fits the shape within this factor of the best is as good, as for a nearly symmetric shape.
AS_GOOD = 1.5
# The image then decides, if its correlation with the reference's is higher by this much.
CLEARLY_BETTER = 0.25


def find_rotations(reference: Mesh, target: Target) -> list[Array]:
    """Return the rotation of the target against the reference: none, unless one fits clearly better.

    After it come any very different rotations that fit about as well.
    """
    ndim = reference.ndim
    ours, theirs = (np.linalg.eigh(np.cov(points.T))[1] for points in (reference.vertices, target.points))
    swaps = [
        np.eye(ndim)[list(order)] * signs
        for order in permutations(range(ndim))
        for signs in product([1, -1], repeat=ndim)
    ]
    rotations = [np.eye(ndim)] + [rotation for swap in swaps if np.linalg.det(rotation := theirs @ swap @ ours.T) > 0]
    # The least rotations that align the long axes: about that axis, a shape often leaves its rotation open.
    rotations += [
        nearest_rotation(sign * np.outer(theirs[:, -1], ours[:, -1]) + 1e-3 * np.eye(ndim)) for sign in (1, -1)
    ]
    stride = len(reference.vertices) // 300 + 1
    points, tree = reference.vertices[::stride], KDTree(target.points)
    others = target.points[:: len(target.points) // 300 + 1]
    centred = (points - points.mean(0)) * np.sqrt(others.var(0).sum() / points.var(0).sum())

    def settle(rotation: Array, level: bool = False) -> tuple[float, Array]:
        pose = affine_from(rotation, others.mean(0))
        for _ in range(8):
            moved = transform(pose, centred)
            (there, forward), (back, backward) = tree.query(moved), KDTree(moved).query(others)
            pairs = np.vstack([centred, centred[backward]]), np.vstack([target.points[forward], others])
            pose = fit_pose(*pairs, "similarity")
            if level:
                pose[:3, :3] = np.cbrt(np.linalg.det(pose[:3, :3])) * affine_from(nearest_rotation(pose[:2, :2]))
        return there.mean() + back.mean(), pose[:-1, :-1] / abs(np.linalg.det(pose[:-1, :-1])) ** (1 / ndim)

    def handicapped(outcome: tuple[float, Array]) -> float:
        # A near-symmetric shape fits as well upside down; the upright reading is then the likelier.
        return outcome[0] * float(np.interp(rotation_angle(outcome[1]), [0, 0.8, np.pi], [1, 1.8, 2.1]))

    settled = list(map(settle, rotations))
    misfit, best = min(settled, key=handicapped)
    rivals = [each for own, each in settled if own < AS_GOOD * misfit and rotation_angle(each @ best.T) > np.pi / 2]
    if ndim == 2 or rotation_angle(best) < np.pi / 4:
        return [best, *rivals]
    # Patients roll about their own long axis; a tilted reading must fit clearly better than that.
    starts = [plane_rotation(eighths * np.pi / 4, 3) for eighths in range(8)]
    level_misfit, level_rotation = min((settle(start, level=True) for start in starts), key=lambda outcome: outcome[0])
    return [level_rotation if level_misfit < 1.4 * misfit else best, *rivals]


def surroundings(image: Image, surface: Mesh, rotation: Array) -> Array:
    """Return the image in and around a surface as a unit vector, read along axes that are rotated with it."""
    steps = lattice(*[np.linspace(-2, 2, 48 // (surface.ndim - 1))] * surface.ndim) * radius(surface.vertices)
    values = sample(image, surface.vertices.mean(0) + steps @ rotation.T)
    return unit(values - values.mean())


def by_appearance(rotations: Sequence[Array], image: Image, surface: Mesh, usual: Array) -> Array:
    """Return the first rotation, unless another makes the surroundings clearly more like the `usual` ones."""
    scores = np.array([surroundings(image, surface, rotation) @ usual for rotation in rotations])
    scores[0] += CLEARLY_BETTER
    return rotations[int(scores.argmax())]
