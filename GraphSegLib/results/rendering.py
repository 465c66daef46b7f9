"""A shaded view of surfaces, drawn without a graphics card."""

from collections.abc import Sequence

import numpy as np
import PIL.Image
import PIL.ImageDraw

from ..geometry.image import Array, unit
from ..geometry.mesh import Mesh
from ..io.label_values import Color

# Rows are the picture's right, its down and the direction of sight, in LPS.
FROM_FRONT = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
FROM_BEHIND = np.array([[-1.0, 0, 0], [0, 0, -1], [0, -1, 0]])
LIGHT, AMBIENT, OVERSAMPLING = unit(np.array([-0.35, -0.5, -1])), 0.3, 2


def render_surfaces(surfaces: Sequence[tuple[Mesh, Color]], view: Array, size: tuple[int, int]) -> PIL.Image.Image:
    """Paint the triangles that face the viewer, the farthest first, on a white picture of this width and height."""
    corners, colors = [], []
    for mesh, color in surfaces:
        cells = mesh.cells[mesh.cell_normals @ view[2] < 0]
        brightness = np.clip(unit(mesh.normals[cells].sum(1)) @ view.T @ LIGHT, 0, 1)
        corners.append((mesh.vertices @ view.T)[cells])
        colors.append(np.outer(AMBIENT + (1 - AMBIENT) * brightness, color))
    triangles, pixels = np.vstack(corners), OVERSAMPLING * np.array(size)
    low, high = triangles.min((0, 1))[:2], triangles.max((0, 1))[:2]
    places = (triangles[..., :2] - (low + high) / 2) * (0.86 * pixels / (high - low)).min() + pixels / 2
    order, picture = np.argsort(-triangles[..., 2].sum(1)), PIL.Image.new("RGB", tuple(pixels.tolist()), "white")
    pen = PIL.ImageDraw.Draw(picture)
    for outline, fill in zip(
        places[order].reshape(-1, 6).tolist(), np.rint(255 * np.vstack(colors)[order]).astype(int).tolist(), strict=True
    ):
        pen.polygon(outline, tuple(fill))
    return picture.reduce(OVERSAMPLING)
