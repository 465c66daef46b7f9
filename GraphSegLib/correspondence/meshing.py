"""Even meshes of soft masks."""

from collections import defaultdict

import numpy as np

from ..geometry import curves
from ..geometry.filters import resample, sample, smooth
from ..geometry.graph import chain
from ..geometry.image import Array, Image, unit
from ..geometry.isosurface import isosurface
from ..geometry.mesh import Mesh


def _even_contours(outline: Mesh, count: int) -> Mesh:
    step = outline.area() / count
    vertices: list[Array] = []
    cells = []
    for loop in outline.loops():
        points = max(6, round(curves.length(outline.vertices[loop], True) / step))
        cells.append(chain(points, closed=True) + sum(map(len, vertices)))
        vertices.append(curves.evenly(outline.vertices[loop], True, points))
    return Mesh(np.vstack(vertices), np.vstack(cells))


def _balance_valence(mesh: Mesh) -> Mesh:
    """Flip edges where that brings vertices nearer to six neighbours, as even triangles need."""
    apex = {(a, b): c for cell in mesh.cells.tolist() for a, b, c in (cell, cell[1:] + cell[:1], cell[2:] + cell[:2])}
    valence: dict[int, int] = defaultdict(int)
    for a, _ in apex:
        valence[a] += 1
    for a, b in list(apex):
        if (a, b) not in apex:
            continue
        c, d = apex[a, b], apex[b, a]
        if (
            valence[a] + valence[b] - valence[c] - valence[d] > 2
            and (c, d) not in apex
            and min(valence[a], valence[b]) > 4
        ):
            del apex[a, b], apex[b, a]
            apex.update({(a, d): c, (d, c): a, (c, a): d, (d, b): c, (b, c): d, (c, d): b})
            for vertex, change in (a, -1), (b, -1), (c, 1), (d, 1):
                valence[vertex] += change
    return Mesh(mesh.vertices, np.array(sorted((a, b, c) for (a, b), c in apex.items() if a < b and a < c)))


def _relax(mesh: Mesh, field: Image, steps: int) -> Mesh:
    """Slide each vertex to the centre of the area around it, and back onto the field's level 0.5."""
    probe = field.grid.spacing.min() / 2
    for _ in range(steps):
        areas = np.linalg.norm(mesh.cell_normals, axis=1, keepdims=True)
        shift = mesh.gather(areas * mesh.vertices[mesh.cells].mean(1)) / mesh.gather(areas) - mesh.vertices
        normals = mesh.normals
        points = mesh.vertices + shift - normals * (shift * normals).sum(1, keepdims=True)
        inner, outer = sample(field, points - probe * normals), sample(field, points + probe * normals)
        outward = np.clip((inner + outer - 1) / np.maximum(inner - outer, 0.02), -1, 1) * probe
        mesh = mesh.at(points + unit(normals) * outward[:, None])
    return mesh


def even_mesh(field: Image, count: int) -> Mesh:
    """Mesh the level 0.5 of a soft mask with about `count` evenly spaced vertices."""
    border = isosurface(field, 0.5)
    if field.ndim == 2:
        return _even_contours(border, count)
    # Marching cubes puts about 1.5 vertices on a surface patch the size of a voxel's face.
    step = np.sqrt(1.5 * border.area() / count)
    field = field.with_array(smooth(field.array, 0.4 * step / field.grid.spacing))
    grid = field.grid.respaced(step)
    mesh = isosurface(Image(resample(field, grid), grid.affine), 0.5)
    for _ in range(3):
        mesh = _relax(_balance_valence(mesh), field, 12)
    return mesh
