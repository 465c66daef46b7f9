"""Registering an atlas to a scan with SimpleITK: an affine, and then demons."""

import SimpleITK as sitk

from GraphSegLib.geometry.filters import resample, shrink
from GraphSegLib.geometry.image import Image
from GraphSegLib.geometry.sitk_images import to_sitk


def on_grid(image, grid):
    return Image(resample(shrink(image, grid.spacing), grid), grid.affine)


def optimised(scan, atlas, start, shrinks=(4, 2)):
    """Return the transform of the kind of `start` that correlates the two images best, and that correlation."""
    voxel, method = float(scan.grid.spacing.min()), sitk.ImageRegistrationMethod()
    method.SetInitialTransform(start)
    method.SetMetricAsCorrelation()
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([min(shrink**3 / 100, 0.5) for shrink in shrinks], 1)
    method.SetOptimizerAsRegularStepGradientDescent(1.3 * voxel, voxel / 60, 60, gradientMagnitudeTolerance=1e-9)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel(shrinks)
    method.SetSmoothingSigmasPerLevel([0.6 * shrink * voxel for shrink in shrinks])
    method.SetInterpolator(sitk.sitkLinear)
    return method.Execute(to_sitk(scan), to_sitk(atlas)), -method.GetMetricValue()


def register(scan, atlas, start):
    """Return the transform from the scan's points to the atlas's, going on from the affine `start`."""
    fixed, affine = to_sitk(scan), optimised(scan, atlas, start)[0]
    placed, field = sitk.Resample(to_sitk(atlas), fixed, affine, useNearestNeighborExtrapolator=True), None
    for factor, iterations in (4, 80), (2, 50), (1, 12):
        sigma = 0.4 * factor * float(scan.grid.spacing.min())
        small = [sitk.Shrink(sitk.SmoothingRecursiveGaussian(each, sigma), [factor] * 3) for each in (fixed, placed)]
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(iterations)
        demons.SetStandardDeviations(1.2)
        start = [] if field is None else [sitk.Resample(field, small[0], useNearestNeighborExtrapolator=True)]
        field = demons.Execute(*small, *start)
    return sitk.CompositeTransform([affine, sitk.DisplacementFieldTransform(field)])
