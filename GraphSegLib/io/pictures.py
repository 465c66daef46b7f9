"""PNG, JPEG, TIFF and BMP. ITK reads the pixels as Slicer does, and Pillow says how they are meant to be shown."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ExifTags

from ..errors import GraphSegError
from ..geometry.image import Array, Image, affine_from
from .files import suffix_of, whole_file
from .itk import read_itk
from .stored import StoredImage

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
READERS = {"PNG": "PNGImageIO", "JPEG": "JPEGImageIO", "MPO": "JPEGImageIO", "TIFF": "TIFFImageIO", "BMP": "BMPImageIO"}
# SimpleITK has no pixel type for a PNG of this kind.
GREY_ALPHA = "grey with alpha"
# For each EXIF orientation, the matrix from a stored pixel's (x, y) to the upright one's.
ORIENTATIONS = {
    2: [[-1, 0], [0, 1]],
    3: [[-1, 0], [0, -1]],
    4: [[1, 0], [0, -1]],
    5: [[0, 1], [1, 0]],
    6: [[0, -1], [1, 0]],
    7: [[0, -1], [-1, 0]],
    8: [[0, 1], [-1, 0]],
}
# ITK applies the flips of a TIFF's orientation itself, which leaves only these transpositions.
LEFT_BY_ITK = {5: 5, 6: 7, 7: 5, 8: 7}


def _header(path: Path) -> tuple[str, Array]:
    """Return the picture's format, whatever its suffix, and the matrix that makes ITK's pixels upright."""
    try:
        with PIL.Image.open(path) as picture:
            kind, orientation = picture.format, picture.getexif().get(ExifTags.Base.Orientation, 1)
            kind = GREY_ALPHA if (kind, picture.mode) == ("PNG", "LA") else kind
    except (OSError, SyntaxError, PIL.Image.DecompressionBombError):
        # Pillow opens fewer kinds of TIFF than ITK, whose error covers the rest.
        return "", np.eye(2)
    orientation = LEFT_BY_ITK.get(orientation, 1) if kind == "TIFF" else orientation
    return kind or "", np.array(ORIENTATIONS.get(orientation, np.eye(2)), float)


def upright_matrix(path: Path) -> Array:
    """Return the (2, 2) matrix that makes a picture upright from how ITK and Slicer show it."""
    return _header(path)[1] if suffix_of(path) in PICTURE_SUFFIXES else np.eye(2)


def _read_grey_alpha(path: Path) -> StoredImage:
    try:
        with PIL.Image.open(path) as picture:
            return StoredImage(Image(np.asarray(picture), np.eye(3)[[1, 0, 2]]))
    except OSError as error:
        raise GraphSegError(f"{path} could not be read: {error}.") from error


def read_picture(path: Path) -> StoredImage:
    """Read a picture. Its dots per inch place it as in Slicer, but GraphSeg works on it upright and in pixels."""
    kind, matrix = _header(path)
    stored = _read_grey_alpha(path) if kind == GREY_ALPHA else read_itk(path, READERS.get(kind, ""))
    if len(stored.image.affine) > 3:
        return stored
    last = np.array(stored.image.array.shape[1::-1]) - 1
    to_pixels = affine_from(matrix, np.maximum(-matrix, 0) @ last) @ np.eye(3)[[1, 0, 2]]
    return replace(stored, to_pixels=to_pixels @ np.linalg.inv(stored.image.affine))


def palette_indices(path: Path) -> dict[tuple[int, ...], int]:
    """Return the index of each colour that a picture with a palette uses; nothing for any other picture."""
    with suppress(OSError), PIL.Image.open(path) as picture:
        if picture.mode == "P":
            colors, used = np.reshape(picture.getpalette() or [], (-1, 3)), np.unique(np.asarray(picture)).tolist()
            # A TIFF's palette has 16 bits, which writers fill in two ways.
            return {tuple(colors[index] * scale): index for index in used[::-1] for scale in (1, 256, 257)}
    return {}


def write_png(path: Path, pixels: Array) -> None:
    with whole_file(path) as temporary:
        PIL.Image.fromarray(pixels).save(temporary, compress_level=1)
