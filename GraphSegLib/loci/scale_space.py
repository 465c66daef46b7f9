"""An image's scale-normalised derivatives at any position and scale (Eq. 9)."""

import numpy as np

from ..geometry.filters import resample, smooth
from ..geometry.image import Array, Image
from ..geometry.pose import radius
from .settings import ScaleSettings
from .template import Template

# Derivative orders by array axis, [y, x]: Lx, Ly, Lxx, Lxy, Lyy.
ORDERS = ((0, 1), (1, 0), (0, 2), (1, 1), (2, 0))


class ScaleSpace:
    """Levels from `finest` to `coarsest` sigma in mm, each sampled only as finely as it needs."""

    def __init__(self, image: Image, finest: float, coarsest: float, settings: ScaleSettings) -> None:
        self._per_octave = settings.levels_per_octave
        count = max(int(np.ceil(self._per_octave * np.log2(coarsest / finest))), 1) + 1
        self.sigmas = finest * 2 ** (np.arange(count) / self._per_octave)
        self.grid, self._origin = image.grid, image.grid.bounds[0]
        pixel, blur = float(image.grid.spacing.min()), 0.0
        tables, greys = [], []
        self._steps, self._shapes = np.zeros(count), np.zeros((count, 2), int)
        for level, sigma in enumerate(self.sigmas):
            step = max(sigma / settings.samples_per_sigma, min(pixel, sigma))
            # Some of the blur comes before resampling, against aliasing.
            before = np.sqrt(max(step**2 - blur**2, 0)) * (step > 1.2 * pixel)
            grid, blur = self.grid.respaced(step), float(np.hypot(blur, before))
            image = Image(
                resample(image.with_array(smooth(image.array, before / image.grid.spacing)), grid), grid.affine
            )
            rest, centred = np.sqrt(sigma**2 - blur**2) / step, image.array - image.array.mean()
            table = [smooth(centred, rest, order) * np.float32((sigma / step) ** sum(order)) for order in ORDERS]
            greys.append(smooth(image.array, rest).reshape(-1, 1))
            tables.append(np.stack(table, -1).reshape(-1, len(ORDERS)))
            self._steps[level], self._shapes[level] = step, grid.shape
        self._starts = np.cumsum([0, *map(len, tables)])
        self._derivatives, self._greys = np.concatenate(tables), np.concatenate(greys)

    def _on_level(self, table: Array, points: Array, level: Array) -> Array:
        height, width = self._shapes[level, 0], self._shapes[level, 1]
        x = np.clip((points[..., 0] - self._origin[0]) / self._steps[level], 0, width - 1.001)
        y = np.clip((points[..., 1] - self._origin[1]) / self._steps[level], 0, height - 1.001)
        column, row = x.astype(np.intp), y.astype(np.intp)
        across, down = (x - column).astype(np.float32)[..., None], (y - row).astype(np.float32)[..., None]
        corner = self._starts[level] + row * width + column
        a, b, c, d = (table.take(corner + step, 0, mode="clip") for step in (0, 1, width, width + 1))
        upper = a + across * (b - a)
        return upper + down * (c + across * (d - c) - upper)

    def _at(self, table: Array, points: Array, sigmas: Array) -> Array:
        place = np.clip(self._per_octave * np.log2(sigmas / self.sigmas[0]), 0, len(self.sigmas) - 1.001)
        level = place.astype(np.intp)
        finer, coarser = (self._on_level(table, points, each) for each in (level, level + 1))
        return finer + (place - level).astype(np.float32)[..., None] * (coarser - finer)

    def at(self, points: Array, sigmas: Array) -> Array:
        """Return sigma Lx, sigma Ly, sigma^2 Lxx, sigma^2 Lxy and sigma^2 Lyy at (..., 2) points."""
        return self._at(self._derivatives, points, sigmas)

    def grey(self, points: Array, sigmas: Array) -> Array:
        return self._at(self._greys, points, sigmas)[..., 0]

    def medialness(self, points: Array, sigmas: Array) -> tuple[Array, Array]:
        """Return Eq. 8, positive in a bright figure and negative in a dark one, and the angle across the figure."""
        xx, xy, yy = np.moveaxis(self.at(points, sigmas)[..., 2:], -1, 0)
        sign = np.where(xx + yy < 0, -1, 1)
        return -((xx + yy) / 2 + sign * np.hypot((xx - yy) / 2, xy)), np.arctan2(2 * sign * xy, sign * (xx - yy)) / 2

    def boundariness(self, points: Array, sigmas: Array, outward: Array) -> Array:
        """Return Eq. 10 along the unit vectors `outward`, positive at the edge of a bright figure."""
        return -(self.at(points, sigmas)[..., :2] * outward).sum(-1)


def scale_space_around(
    image: Image, template: Template, reach: float, boundary_scales: Array, settings: ScaleSettings
) -> ScaleSpace:
    """Return the scale space of a 0..1 image as far as the template can go, which is `reach` mm and a margin."""
    widest, points = template.widths.max(), template.points
    margin = reach + settings.margin_widths * widest + settings.margin_radii * radius(points)
    near = image.crop(image.grid.box_around(np.array([points.min(0) - margin, points.max(0) + margin])))
    finest = float((boundary_scales * template.widths).min()) / settings.finest_share
    finest = max(finest, settings.finest_pixels * image.grid.spacing.min())
    return ScaleSpace(near, finest, max(settings.coarsest_widths * widest, 2 * finest), settings)
