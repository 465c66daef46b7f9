"""Multi-atlas segmentation with SimpleITK: a global search, an affine, demons, and locally weighted voting."""

import numpy as np
import SimpleITK as sitk
from scipy.signal import fftconvolve

from GraphSegLib.appearance.intensity import GreyScale
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.filters import resample, smooth
from GraphSegLib.geometry.sitk_images import from_sitk, to_sitk

from .registration import on_grid, register

SPACING = 3.0
MARGIN = 30.0
"""An atlas is its structure with so many mm around it."""
GREY = GreyScale((-125, 275))


def train(cases, seconds, finest):
    atlases = []
    for case in cases.examples:
        (mask,) = case.masks.values()
        whole = case.grid.respaced(SPACING)
        grid = whole.window(whole.box_around(mask.grid.bounds + np.array([[-MARGIN], [MARGIN]])))
        atlases.append((on_grid(GREY.apply(case.image(), 1), grid), on_grid(mask.canonical().padded(6), grid)))
    return atlases, *cases.structures


def _best_shift(scan, atlas):
    """Return the shift from scan to atlas with the greatest correlation, found by trying all."""
    scan, atlas = (on_grid(each, each.grid.respaced(3 * SPACING)) for each in (scan, atlas))
    scan, pattern = scan.padded(8, float(scan.array.mean())), np.flip(atlas.array - atlas.array.mean())
    sums, squares = (fftconvolve(scan.array**power, np.ones_like(pattern), "valid") for power in (1, 2))
    scores = fftconvolve(scan.array, pattern, "valid") / np.sqrt(np.maximum(squares - sums**2 / pattern.size, 1))
    return atlas.affine[:3, 3] - scan.grid.to_world(np.array(np.unravel_index(scores.argmax(), scores.shape)))


def _registered(scan, atlas, mask):
    shift = _best_shift(scan, atlas)
    near = scan.crop(scan.grid.box_around(atlas.grid.padded(4).bounds - shift))
    warp = register(near, atlas, sitk.AffineTransform(np.eye(3).ravel(), shift, near.grid.bounds.mean(0)))
    return [from_sitk(sitk.Resample(to_sitk(each), to_sitk(scan), warp)).array for each in (atlas, mask)]


def predict(model, image):
    atlases, label = model
    scan = on_grid(GREY.apply(image, 1), image.grid.respaced(SPACING))
    votes, total = np.zeros((2, *scan.array.shape), np.float32)
    for atlas in atlases:
        greys, inside = _registered(scan, *atlas)
        weights = (smooth((greys - scan.array) ** 2, 1.5) + 1e-4) ** -2
        votes += weights * inside
        total += weights
    margins = votes / total - 0.5
    margins[(margins > 0) & ~masks.largest_pieces(margins > 0, 1)] = -0.5
    return {label: image.with_array(resample(scan.with_array(margins), image.grid) > 0)}
