"""Images in memory that follow nibabel's conventions: its own, and NumPy arrays with an affine."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import GraphSegError
from ..geometry.image import Image
from .files import check_size
from .stored import StoredImage

MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


def is_array_image(source: Any) -> bool:
    return isinstance(source, np.ndarray | tuple) or hasattr(source, "dataobj")


def stored_from_array(source: Any) -> StoredImage:
    """Read a nibabel image, or (array, affine), where the affine maps the array's indices to RAS millimetres."""
    if isinstance(source, np.ndarray) or (isinstance(source, tuple) and len(source) != 2):
        raise GraphSegError("An array needs its affine, from its indices to RAS mm: give (array, affine).")
    array, affine = source if isinstance(source, tuple) else (source.dataobj, source.affine)
    check_size(Path("The image"), np.shape(array))
    array, affine = np.asarray(array), np.array(affine, float)
    array = array.reshape(array.shape[:3]) if math.prod(array.shape[3:]) == 1 else array
    if affine.shape == (4, 4) and array.ndim == 2:
        array = array[..., None]
    if array.ndim not in (2, 3) or affine.shape != (array.ndim + 1,) * 2 or array.dtype.kind not in "biuf":
        raise GraphSegError(
            f"The array has the shape {array.shape} and its affine {affine.shape}; "
            "GraphSeg takes one volume of numbers with a (4, 4) affine, or one 2D image with a (3, 3) affine."
        )
    units = getattr(getattr(source, "header", None), "get_xyzt_units", lambda: [""])()[0]
    affine[:-1] *= MM_PER_UNIT.get(units, 1.0) * np.array([-1, -1, 1])[: array.ndim, None]
    values = np.ascontiguousarray(
        array.T, {"b": np.uint8, "f": np.float32}.get(array.dtype.kind, array.dtype.newbyteorder("="))
    )
    return StoredImage(Image(values, affine[:, [*range(array.ndim)[::-1], array.ndim]]))
