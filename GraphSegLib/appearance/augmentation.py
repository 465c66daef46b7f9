"""Randomly changed views of a training case. They decide how well a few examples generalise."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm

from ..geometry.filters import Warp, random_field, resample, smooth
from ..geometry.image import Array, Grid, Image, affine_from, transform
from .intensity import Pyramid

UNENHANCED_SHARE = 0.2
# As a share of the coarse bend.
FINE_BEND = 0.45


def _less_enhanced(greys: Array, window: tuple[float, float], kept: float) -> Array:
    """Keep this share of what contrast agent adds to soft tissue, at 40 HU; bone stays as it is."""
    units = window[0] + greys * (window[1] - window[0])
    return greys - np.interp(units, [40, 240, 275], [0, 200 * (1 - kept), 0]) / (window[1] - window[0])


def random_pose(centre: Array, rotation: float, stretch: float, rng: np.random.Generator) -> Array:
    """Return an affine about `centre`, with deviations `rotation` in radians and `stretch` as a share."""
    ndim = len(centre)
    spin, deformation = np.triu(rng.normal(0, rotation, (ndim, ndim)), 1), rng.normal(0, stretch / 2, (ndim, ndim))
    matrix = expm(spin - spin.T) @ expm((deformation + deformation.T) / 2 + rng.normal(0, stretch) * np.eye(ndim))
    return affine_from(matrix, centre - matrix @ centre)


@dataclass(frozen=True)
class Variation:
    """How much views differ. `rotation` is in radians; `size` is the structure's diameter in mm."""

    size: float
    rotation: float
    calibrated: bool
    stretch: float = 0.09
    tissue_deviation: float = 0.0
    """How far the structure's brightness varies between patients."""
    lesion_contrast: float = 0.0
    """The surroundings' brightness less the structure's, which is where lesions tend; 0 for no lesions."""
    window: tuple[float, float] | None = None
    """The Hounsfield units of the grey values 0 and 1, if some views are to lose their contrast agent."""
    bright_share: float = 0.0
    """How often something very bright lies against the structure, as bowel full of contrast agent does."""


class View:
    """A case under another pose, field of view, grey curve and noise; the same on every grid."""

    def __init__(self, scan: Pyramid, pose: Array, variation: Variation, rng: np.random.Generator) -> None:
        self.scan, self.pose, self.variation = scan, pose, variation
        self._limits = scan.grid.bounds
        self._seed = int(rng.integers(2**31))
        strength = 0.12 if variation.calibrated else 0.25
        slopes = np.exp(rng.normal(0, 1.5 * strength, 6))
        knots = np.r_[0, np.cumsum(slopes)] / slopes.sum()
        if not variation.calibrated:
            knots = knots ** np.exp(rng.normal(0, 0.4)) * rng.uniform(0.8, 1.15) + rng.uniform(-0.08, 0.1)
        greys = np.linspace(0, 1, 1024)
        if variation.window is not None and rng.random() < UNENHANCED_SHARE:
            greys = _less_enhanced(greys, variation.window, rng.uniform(0.1, 0.6))
        self._curve = np.interp(6 * greys, np.arange(7), knots).astype(np.float32)
        self._noise = rng.uniform(0, 0.04) * (rng.random() < 0.5)
        self._blur = rng.uniform(0, 1) * (rng.random() < 0.3)
        self.warp: Warp | None = None
        self._shading = None
        if not variation.calibrated:
            coarse = self.grid.respaced(np.ptp(self.grid.bounds, axis=0).max() / 16)
            self._shading = Image(np.exp(rng.uniform(0, 0.15) * random_field(coarse.shape, 8, rng)), coarse.affine)

    def bend(self, amplitude: float, wavelength: float, rng: np.random.Generator) -> None:
        """Deform the view smoothly, by about `amplitude` mm along each axis; a volume on a finer scale too."""
        knots = self.grid.respaced(wavelength / 5, wavelength)

        def waves(length: float, sigma: float) -> Array:
            fields = [smooth(random_field(knots.shape, length, rng), sigma) for _ in knots.shape]
            return np.stack(fields, -1).clip(-2, 2)

        self.warp = Warp(amplitude * (waves(5, 1) + (FINE_BEND * waves(2, 0.6) if knots.ndim == 3 else 0)), knots)

    def cut_near(self, bounds: Array, rng: np.random.Generator) -> None:
        """End the field of view at each side, by chance, near or just inside the structure's `bounds`."""
        inward = np.array([[1], [-1]])
        cuts = bounds + inward * np.ptp(bounds, axis=0) * rng.uniform(-0.2, 0.15, bounds.shape)
        chance = np.r_[[0.08] * (len(bounds.T) - 1), 0.3]
        tighter = (rng.random(bounds.shape) < chance) & (inward * (cuts - self._limits) > 0)
        self._limits = np.where(tighter, cuts, self._limits)

    @property
    def grid(self) -> Grid:
        return self.scan.grid.window(self.scan.grid.box_around(self._limits)).moved(self.pose)

    def placed(self, points: Array) -> Array:
        """Return where the case's (n, d) points lie in this view."""
        posed = transform(self.pose, points)
        return self.warp.showing(posed) if self.warp else posed

    def _shown(self, pyramid: Pyramid, grid: Grid) -> Image:
        """Return as much of an image of the case as this view needs for `grid`."""
        reach = np.array([[-1], [1]]) * (self.warp.reach if self.warp else 0)
        return pyramid.level(grid.spacing, self._limits, grid.moved(np.linalg.inv(self.pose)).bounds + reach)

    def _drawn(self, image: Image, grid: Grid) -> Array:
        return resample(image.moved(self.pose), grid, self.warp)

    def _tissue(self, scan: Image) -> Image:
        """Change what the case itself looks like. On its own voxels that is far quicker than in the view's pose."""
        return scan

    def render(self, grid: Grid) -> Array:
        intensity = self._drawn(self._tissue(self._shown(self.scan, grid)), grid)
        if self._shading is not None:
            intensity = intensity * resample(self._shading, grid)
        intensity = self._curve.take((intensity * 1023).astype(np.intp), mode="clip")
        resolution_ratio = min(1.0, float(self.scan.grid.spacing.min() / grid.spacing.min()) * 1.3)
        intensity = smooth(intensity, self._blur * resolution_ratio)
        if self._noise:
            noise = np.random.default_rng(self._seed).random(grid.shape, np.float32) - 0.5
            intensity += noise * np.float32(3.5 * self._noise * resolution_ratio)
        return np.clip(intensity, 0, 1)
