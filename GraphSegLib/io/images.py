"""Reading scans."""

import hashlib
import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from ..errors import GraphSegError
from ..geometry.filters import from_sitk
from ..geometry.image import Image
from ..geometry.scan import Scan
from ..progress import threaded
from . import dicom, itk
from .files import PathLike, case_name

ScanLike: TypeAlias = PathLike | sitk.Image | Scan


def spatial(image: sitk.Image, source: object) -> Image:
    """Return a 2D or 3D image, dropping further axes of length 1. Channels stay as a last array axis."""
    size = image.GetSize()
    if len(size) < 2 or any(length > 1 for length in size[3:]):
        raise GraphSegError(f"{source} has the size {size}; GraphSeg takes one 2D image or one 3D volume.")
    with itk.itk_errors(Path(str(source)), "could not be read"):
        return from_sitk(image[(slice(None),) * 3 + (0,) * (len(size) - 3)] if len(size) > 3 else image)


def grey_scan(name: str, stored: Image, modality: str = "", source: object = None) -> Scan:
    """Return a stored image as a scan of finite grey values; errors name its `source`."""
    source = source or name
    array = stored.array
    if array.ndim == len(stored.affine):
        if array.ndim == 4 and min(array.shape[:3]) > 1 and array.shape[3] > 1:
            raise GraphSegError(f"{source} has {array.shape[3]} values a voxel; GraphSeg takes one.")
        # A second or fourth channel is transparency.
        array = array[..., :3].mean(-1, dtype=np.float32) if array.shape[-1] > 2 else array[..., 0]
    if array.dtype.kind == "c" or sorted(array.shape)[-2] < 2:
        raise GraphSegError(
            f"{source} is not a grey image: it has {array.dtype} values and the size {array.shape[::-1]}."
        )
    if array.dtype.kind == "f" and not np.isfinite(array.sum()):
        # Resampling tools write NaN outside the field of view.
        known = np.isfinite(array)
        array = np.where(known, array, array[known].min() if known.any() else 0)
    return Scan.of(name, Image(array, stored.affine), modality)


def read_scan(source: ScanLike, series: int | None = None) -> Scan:
    """Read an image file or a DICOM folder, or wrap a SimpleITK image."""
    if isinstance(source, Scan):
        return source
    if isinstance(source, sitk.Image):
        return grey_scan("scan", spatial(source, "The image"), source="The image")
    path = Path(source)
    if path.is_dir():
        stored, modality = dicom.read_folder(path, series)
    else:
        image = itk.read(path)
        stored, modality = spatial(image, path), itk.tag(image, dicom.MODALITY)
        if path.suffix.lower() in (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff") and image.GetDimension() == 2:
            # A picture's dots per inch describe a printout, not the patient.
            stored = Image(stored.array, np.eye(3)[[1, 0, 2]])
    return grey_scan(case_name(path), stored, modality, path)


def _file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def content_digest(path: Path) -> str:
    """Return a hash of the bytes of a file, with its detached voxel data, or of a folder's files."""
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    digest = hashlib.sha256()
    try:
        if path.suffix.lower() in (".mhd", ".nhdr") and path.is_file():
            data = re.search(
                r"^(?:ElementDataFile *=|data ?file:) *(.+)", path.read_text("utf-8", "replace"), re.MULTILINE
            )
            files += [path.parent / data[1].strip()] if data and (path.parent / data[1].strip()).is_file() else []
        for each in threaded(_file_digest, files):
            digest.update(each)
    except OSError as error:
        raise GraphSegError(f"{error.filename or path} could not be read: {error.strerror}.") from error
    return digest.hexdigest()
