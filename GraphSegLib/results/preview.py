"""The picture of a result: outlines and points on the scan, in three planes for a volume."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..appearance.intensity import GreyScale
from ..geometry.filters import resample
from ..geometry.image import Array, Grid, Image, affine_from
from ..io.label_values import Color

REVIEW_FRAME = (255, 140, 0)
PANEL_PIXELS = {2: 640, 3: 400}
POINT_COLOR = (1.0, 0.9, 0.2)
# The LPS directions of a panel's right and down: axial, coronal and sagittal, as radiologists view them.
PLANES: dict[int, list[tuple[Sequence[int], Sequence[int]]]] = {
    2: [((1, 0), (0, 1))],
    3: [((1, 0, 0), (0, 1, 0)), ((1, 0, 0), (0, 0, -1)), ((0, 1, 0), (0, 0, -1))],
}


def _panel_grid(centre: Array, width: float, right: Sequence[int], down: Sequence[int]) -> Grid:
    ndim = len(centre)
    pixels = PANEL_PIXELS[ndim]
    axes = np.array([down, right] if ndim == 2 else [np.cross(right, down), down, right], float).T * width / pixels
    return Grid(
        (1,) * (ndim - 2) + (pixels, pixels), affine_from(axes, centre - axes[:, -2:].sum(1) * (pixels - 1) / 2)
    )


def draw_preview(
    image: Image, scale: GreyScale, regions: Sequence[tuple[Image, Color]], points: Array, framed: bool
) -> Array:
    """Return an RGB picture. Each region is a field whose level 0 is drawn; (k, d) `points` are dots.

    A result to review is `framed` in orange.
    """
    bounds = np.vstack([*(field.grid.bounds for field, _ in regions), points])
    low, high = image.grid.bounds
    centre, width = (low + high) / 2, float((high - low).max())
    if image.ndim == 3:
        width = min(width, max(1.5 * np.ptp(bounds, axis=0).max(), width / 5))
        centre = (bounds.min(0) + bounds.max(0)) / 2
    # The planes pass through the structures themselves, which the middle of their box may miss.
    inner = np.vstack([points, *(field.grid.to_world(np.argwhere(field.array > 0)[::50]) for field, _ in regions)])
    focus = inner[np.linalg.norm(inner - inner.mean(0), axis=1).argmin()]
    dark, bright = scale.limits(image)

    panels = []
    for right, down in PLANES[image.ndim]:
        in_plane = np.abs(np.add(right, down)) > 0
        grid = _panel_grid(np.where(in_plane, centre, focus), width, right, down)
        shape = grid.shape[-2:]
        grey = np.clip((resample(image, grid) - np.float32(dark)) / np.float32(bright - dark or 1), 0, 1)
        for depth in image.grid.depths(grid):
            grey *= depth >= 0
        panel = np.repeat(grey.reshape(*shape, 1), 3, -1)
        for field, color in regions:
            inside = resample(field.padded(1, -1), grid).reshape(shape) > 0
            panel[ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)] = color
        for *_, row, column in np.rint(grid.to_index(points)).astype(int):
            panel[max(row - 2, 0) : max(row + 3, 0), max(column - 2, 0) : max(column + 3, 0)] = POINT_COLOR
        panels.append(panel)
    picture = np.rint(255 * np.hstack(panels)).astype(np.uint8)
    if framed:
        picture[:6] = picture[-6:] = picture[:, :6] = picture[:, -6:] = REVIEW_FRAME
    return picture
