"""Converting images and their geometry to and from SimpleITK."""

import numpy as np
import SimpleITK as sitk

from .image import Array, Grid, Image, affine_from


def to_sitk(image: Image) -> sitk.Image:
    converted = sitk.GetImageFromArray(image.array, isVector=False)
    place_sitk(converted, image.grid)
    return converted


def place_sitk(image: sitk.Image, grid: Grid) -> None:
    """Give `image` the geometry of `grid`. ITK lists its axes in the opposite order."""
    image.SetSpacing(grid.spacing[::-1].tolist())
    image.SetOrigin(grid.affine[:-1, -1].tolist())
    image.SetDirection((grid.affine[:-1, :-1] / grid.spacing)[:, ::-1].ravel().tolist())


def sitk_affine(image: sitk.Image | sitk.ImageFileReader) -> Array:
    ndim = image.GetDimension()
    matrix = np.reshape(image.GetDirection(), (ndim, ndim)) * image.GetSpacing()
    return affine_from(matrix[:, ::-1], image.GetOrigin())


def from_sitk(image: sitk.Image) -> Image:
    return Image(sitk.GetArrayFromImage(image), sitk_affine(image))
