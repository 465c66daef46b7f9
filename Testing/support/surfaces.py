"""Checks of surfaces that do not rely on how they were made."""

import numpy as np
from scipy.spatial import KDTree


def count_crossings(mesh):
    """Count the edges that pierce a triangle that they share no vertex with."""
    corners = mesh.vertices[mesh.cells]
    centres = corners.mean(1)
    reach = 2 * np.linalg.norm(corners - centres[:, None], axis=-1).max()
    pairs = KDTree(centres).query_pairs(reach, output_type="ndarray")
    crossings = 0
    for chunk in np.array_split(np.vstack([pairs, pairs[:, ::-1]]), len(pairs) // 200_000 + 1):
        ours, theirs = mesh.cells[chunk[:, 0]], mesh.cells[chunk[:, 1]]
        a, b, c = mesh.vertices[theirs].swapaxes(0, 1)
        normal = np.cross(b - a, c - a)
        for ends in (ours[:, [0, 1]], ours[:, [1, 2]], ours[:, [2, 0]]):
            p, q = mesh.vertices[ends].swapaxes(0, 1)
            apart = ~(ends[:, :, None] == theirs[:, None]).any((1, 2))
            hit = np.flatnonzero(apart & (((p - a) * normal).sum(1) * ((q - a) * normal).sum(1) < -1e-14))
            p, q = p[hit], q[hit]
            rotations = np.array(
                [((q - p) * np.cross(u[hit] - p, v[hit] - p)).sum(1) for u, v in ((a, b), (b, c), (c, a))]
            )
            crossings += int(((rotations > 1e-9).all(0) | (rotations < -1e-9).all(0)).sum())
    return crossings


def is_watertight(mesh):
    """Tell whether every side is used once in each direction: closed, manifold and consistently wound."""
    starts, ends = mesh.cells.astype(np.int64).T[:2]
    if mesh.ndim == 3:
        here, following = mesh.cells.astype(np.int64).ravel(), np.roll(mesh.cells, -1, 1).astype(np.int64).ravel()
        starts, ends = here * len(mesh.vertices) + following, following * len(mesh.vertices) + here
    return len(np.unique(starts)) == len(starts) and np.array_equal(np.sort(starts), np.sort(ends))
