"""Pictures of a result on its scan: one plane with outlines and marks, and the preview of three."""

from collections.abc import Mapping, Sequence

import numpy as np
import PIL.Image
import PIL.ImageDraw
from scipy import ndimage

from ..geometry.filters import resample
from ..geometry.image import Array, Grid, Image, affine_from
from ..io.label_values import Color
from ..method.interface import Doubt

REVIEW_COLOR = (255, 140, 0)
PANEL_PIXELS = {2: 640, 3: 400}
POINT_COLOR = (255, 230, 51)
# The LPS directions of a panel's right and down: axial, coronal and sagittal, as radiologists view them.
type Plane = tuple[Sequence[int], Sequence[int]]
PLANES: dict[int, list[Plane]] = {
    2: [((1, 0), (0, 1))],
    3: [((1, 0, 0), (0, 1, 0)), ((1, 0, 0), (0, 0, -1)), ((0, 1, 0), (0, 0, -1))],
}
type Regions = Sequence[tuple[Image, Color]]
"""Fields whose level 0 is drawn."""
# A volume with up to so many named points shows each on a slice of its own.
MAX_POINT_PANELS, POINT_COLUMNS, POINT_PIXELS = 60, 6, 200


def panel_grid(centre: Array, width: float, plane: Plane, pixels: int) -> Grid:
    ndim, (right, down) = len(centre), plane
    axes = np.array([down, right] if ndim == 2 else [np.cross(right, down), down, right], float).T * width / pixels
    return Grid(
        (1,) * (ndim - 2) + (pixels, pixels), affine_from(axes, centre - axes[:, -2:].sum(1) * (pixels - 1) / 2)
    )


def draw_panel(
    image: Image, limits: tuple[float, float], grid: Grid, regions: Regions, tint: float = 0.0
) -> PIL.Image.Image:
    """Return the scan on one plane, black to white between `limits`, with the regions outlined and tinted."""
    shape, (dark, bright) = grid.shape[-2:], limits
    grey = np.clip((resample(image, grid) - np.float32(dark)) / np.float32(bright - dark or 1), 0, 1)
    for depth in image.grid.depths(grid):
        grey *= depth >= 0
    panel = np.repeat(grey.reshape(*shape, 1), 3, -1)
    for field, color in regions:
        # The margin leaves room for the outline.
        box = grid.box_around(field.grid.padded(1).bounds, 2 * grid.spacing[-1])
        window, pixels = grid.window(box), panel[box[-2:]]
        inside = resample(field, window) > 0
        for depth in field.grid.depths(window):
            inside &= depth >= 0
        if (inside := inside.reshape(pixels.shape[:2])).any():
            if tint:
                pixels[inside] += np.float32(tint) * (color - pixels[inside])
            pixels[(inside if tint else ndimage.binary_dilation(inside)) & ~ndimage.binary_erosion(inside)] = color
    return PIL.Image.fromarray(np.rint(255 * panel).astype(np.uint8))


def write_on(
    picture: PIL.Image.Image,
    place: tuple[float, float],
    text: str,
    anchor: str,
    size: int,
    inks: Sequence[str] = ("white", "black"),
) -> None:
    PIL.ImageDraw.Draw(picture).text(
        place, " ".join(text.split()), inks[0], anchor=anchor, font_size=size, stroke_width=2, stroke_fill=inks[1]
    )


def _mark(picture: PIL.Image.Image, grid: Grid, points: Array, doubts: Sequence[Doubt]) -> None:
    """Draw dots on the points, and rings around the doubts, that lie in or near the plane."""
    pen, pixel = PIL.ImageDraw.Draw(picture), float(grid.spacing[-1])
    for *height, row, column in grid.to_index(points):
        if np.abs(height).sum() <= grid.shape[-1] / 80:
            pen.rectangle((column - 2, row - 2, column + 2, row + 2), POINT_COLOR)
    for each in doubts:
        *height, row, column = grid.to_index(each.position)
        if np.abs(height).sum() <= (radius := max(each.radius / pixel, 8)):
            pen.circle((column, row), radius, outline=REVIEW_COLOR, width=2)


def _point_panels(
    image: Image,
    limits: tuple[float, float],
    regions: Regions,
    points: Mapping[str, Array],
    doubts: Sequence[Doubt],
    width: float,
) -> Array:
    """Return the axial slice through each named point, with its name, in rows of `POINT_COLUMNS`."""
    sheet = PIL.Image.new("RGB", (POINT_COLUMNS * POINT_PIXELS, -(-len(points) // POINT_COLUMNS) * POINT_PIXELS))
    for number, (name, at) in enumerate(points.items()):
        grid = panel_grid(at, width / 2, PLANES[3][0], POINT_PIXELS - 2)
        _mark(panel := draw_panel(image, limits, grid, regions), grid, at[None], doubts)
        write_on(panel, (4, 4), name, "la", 14)
        sheet.paste(panel, (number % POINT_COLUMNS * POINT_PIXELS + 1, number // POINT_COLUMNS * POINT_PIXELS + 1))
    return np.asarray(sheet)


def draw_preview(
    image: Image,
    limits: tuple[float, float],
    regions: Regions,
    points: Mapping[str, Array],
    doubts: Sequence[Doubt],
    framed: bool,
) -> Array:
    """Return an RGB picture whose planes pass through the worst of the `doubts`, or else through the structures.

    Named `points` are dots. A result to review is `framed` in orange.
    """
    dots = np.reshape(list(points.values()), (-1, image.ndim))
    bounds = np.vstack([*(field.grid.bounds for field, _ in regions), dots])
    low, high = image.grid.bounds
    centre, width = (low + high) / 2, float((high - low).max())
    if image.ndim == 3:
        width = min(width, max(1.5 * np.ptp(bounds, axis=0).max(), width / 5))
        centre = (bounds.min(0) + bounds.max(0)) / 2
    # The middle of the structures' box may miss them all.
    inner = np.vstack([dots, *(field.grid.to_world(np.argwhere(field.array > 0)[::50]) for field, _ in regions)])
    focus = doubts[0].position if doubts else inner[np.linalg.norm(inner - inner.mean(0), axis=1).argmin()]
    panels = []
    for plane in PLANES[image.ndim]:
        grid = panel_grid(np.where(np.add(*plane) != 0, centre, focus), width, plane, PANEL_PIXELS[image.ndim])
        _mark(panel := draw_panel(image, limits, grid, regions), grid, dots, doubts)
        panels.append(np.asarray(panel))
    picture = np.hstack(panels)
    if image.ndim == 3 and points:
        shown = dict(list(points.items())[:MAX_POINT_PANELS])
        picture = np.vstack([picture, _point_panels(image, limits, regions, shown, doubts, width)])
    if framed:
        picture[:6] = picture[-6:] = picture[:, :6] = picture[:, -6:] = REVIEW_COLOR
    return picture
