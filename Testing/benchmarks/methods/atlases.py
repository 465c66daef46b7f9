"""Multi-atlas segmentation with SimpleITK: a global search, an affine, demons, and locally weighted voting."""

import numpy as np
import SimpleITK as sitk
from scipy.signal import fftconvolve

from GraphSegLib.appearance.intensity import GreyScale
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.filters import resample, shrink, smooth
from GraphSegLib.geometry.image import Image
from GraphSegLib.geometry.sitk_images import from_sitk, to_sitk

SPACING = 3.0
MARGIN = 30.0
"""An atlas is its structure with so many mm around it."""
GREY = GreyScale((-125, 275))


def _on(image, grid):
    return Image(resample(shrink(image, grid.spacing), grid), grid.affine)


def train(cases, seconds):
    atlases = []
    for case in cases.examples:
        (mask,) = case.masks.values()
        whole = case.grid.respaced(SPACING)
        grid = whole.window(whole.box_around(mask.grid.bounds + np.array([[-MARGIN], [MARGIN]])))
        atlases.append((_on(GREY.apply(case.image(), 1), grid), _on(mask.canonical().padded(6), grid)))
    return atlases


def _best_shift(scan, atlas):
    """Return the shift from scan to atlas with the greatest correlation, found by trying all."""
    scan, atlas = (_on(each, each.grid.respaced(3 * SPACING)) for each in (scan, atlas))
    scan, pattern = scan.padded(8, float(scan.array.mean())), np.flip(atlas.array - atlas.array.mean())
    sums, squares = (fftconvolve(scan.array**power, np.ones_like(pattern), "valid") for power in (1, 2))
    scores = fftconvolve(scan.array, pattern, "valid") / np.sqrt(np.maximum(squares - sums**2 / pattern.size, 1))
    return atlas.affine[:3, 3] - scan.grid.to_world(np.array(np.unravel_index(scores.argmax(), scores.shape)))


def _registered(scan, atlas, mask):
    shift = _best_shift(scan, atlas)
    near = scan.crop(scan.grid.box_around(atlas.grid.padded(4).bounds - shift))
    fixed, moving = to_sitk(near), to_sitk(atlas)
    method = sitk.ImageRegistrationMethod()
    method.SetInitialTransform(sitk.AffineTransform(np.eye(3).ravel(), shift, near.grid.bounds.mean(0)))
    method.SetMetricAsCorrelation()
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([0.5, 0.08], 1)
    method.SetOptimizerAsRegularStepGradientDescent(4.0, 0.05, 60, gradientMagnitudeTolerance=1e-9)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([4, 2])
    method.SetSmoothingSigmasPerLevel([8, 3])
    method.SetInterpolator(sitk.sitkLinear)
    affine = method.Execute(fixed, moving)
    placed, field = sitk.Resample(moving, fixed, affine, useNearestNeighborExtrapolator=True), None
    for factor, iterations in (4, 80), (2, 50), (1, 12):
        small = [
            sitk.Shrink(sitk.SmoothingRecursiveGaussian(each, 0.4 * SPACING * factor), [factor] * 3)
            for each in (fixed, placed)
        ]
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(iterations)
        demons.SetStandardDeviations(1.2)
        start = [] if field is None else [sitk.Resample(field, small[0], useNearestNeighborExtrapolator=True)]
        field = demons.Execute(*small, *start)
    warp = sitk.CompositeTransform([affine, sitk.DisplacementFieldTransform(field)])
    return [from_sitk(sitk.Resample(to_sitk(each), to_sitk(scan), warp)).array for each in (atlas, mask)]


def predict(atlases, image):
    scan = _on(GREY.apply(image, 1), image.grid.respaced(SPACING))
    votes, total = np.zeros((2, *scan.array.shape), np.float32)
    for atlas in atlases:
        greys, inside = _registered(scan, *atlas)
        weights = (smooth((greys - scan.array) ** 2, 1.5) + 1e-4) ** -2
        votes += weights * inside
        total += weights
    margins = votes / total - 0.5
    margins[(margins > 0) & ~masks.largest_pieces(margins > 0, 1)] = -0.5
    return resample(scan.with_array(margins), image.grid) > 0
