"""Reading scans: choosing the codec for a file, and making its values grey."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import SimpleITK as sitk

from ..errors import GraphSegError, UsageError
from ..geometry.image import Array, Image
from ..geometry.padding import without_nan
from ..geometry.scan import Scan
from ..geometry.sitk_images import to_sitk
from ..progress import threaded
from . import itk
from .arrays import is_array_image, stored_from_array
from .files import (
    PathLike,
    case_name,
    dicom_files,
    dicom_root,
    file_digest,
    fingerprint_of,
    is_dicom,
    reading,
    suffix_of,
)
from .itk import read_itk, stored_from_sitk, write_itk
from .nifti import NIFTI_SUFFIXES, read_nifti, write_nifti
from .pictures import PICTURE_SUFFIXES, read_picture
from .stored import StoredImage, rescaled


class NibabelImage(Protocol):
    dataobj: Any
    affine: Any


type ScanLike = PathLike | sitk.Image | NibabelImage | Array | tuple[Array, Array] | Scan

ARCHIVE_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".tgz")
# Their voxels lie in other files.
DETACHED_SUFFIXES = (".mhd", ".nhdr", ".hdr", ".img")


def holds_dicom(path: Path) -> bool:
    """Tell whether a path is a folder or a DICOM file, as opposed to an image of another format."""
    other = suffix_of(path) in (".nii", *itk.READERS, *PICTURE_SUFFIXES)
    with reading(path):
        return path.is_dir() or (not other and is_dicom(path))


def read_stored(
    path: Path, series: int | None = None, scale: Callable[[Array, float, float], Array] = rescaled
) -> StoredImage:
    """Read an image file or a DICOM folder with the codec that suits it. `scale` is that of `read_nifti`."""
    path, suffix = dicom_root(path), suffix_of(path)
    check_series(path, series)
    with reading(path):
        path.stat()
        if holds_dicom(path):
            # Imported here, because pydicom takes a tenth of a second.
            from .dicom.volumes import read_dicom

            return read_dicom(path, series)
        if suffix in ARCHIVE_SUFFIXES:
            raise GraphSegError(f"{path} is an archive; unpack it, and name the folder or the image in it.")
        if suffix in NIFTI_SUFFIXES:
            return read_nifti(path, scale)
        return read_picture(path) if suffix in PICTURE_SUFFIXES else read_itk(path)


def check_series(path: Path, series: int | None) -> None:
    if series is not None and series < 1:
        raise UsageError("--series counts from 1.")
    if series is not None and path.exists() and not holds_dicom(path):
        raise UsageError(f"--series picks a volume of a DICOM folder, but {path} is not DICOM.")


def grey_scan(name: str, stored: StoredImage, source: object = None) -> Scan:
    """Return a stored image as a scan of finite grey values; errors name its `source`."""
    source, channels = source or name, stored.channels
    array = channels[0]
    if len(channels) > 1 and ((array.ndim == 3 and min(array.shape) > 1) or len(channels) > 4):
        raise GraphSegError(f"{source} has {len(channels)} values a voxel; GraphSeg takes one 3D volume of one value.")
    if array.dtype.kind == "c" or sorted(array.shape)[-2] < 2:
        raise GraphSegError(
            f"{source} is not a grey image: it has {array.dtype} values and the size {array.shape[::-1]}."
        )
    if not np.isfinite(stored.image.affine).all() or not abs(np.linalg.det(stored.image.affine)) > 0:
        raise GraphSegError(f"{source} has a spacing of 0, or no valid position in its header.")
    # A second or fourth channel is transparency.
    grey = stored.image.array[..., :3].mean(-1, dtype=np.float32) if len(channels) > 2 else array
    return stored.as_scan(name, without_nan(grey))


def read_scan(source: ScanLike, series: int | None = None, name: str | None = None) -> Scan:
    """Read an image file, a DICOM folder or its DICOMDIR, or wrap an image in memory; perhaps under another `name`."""
    if name is not None and not re.fullmatch(r"[^./\\\0][^/\\\0]*", name):
        raise UsageError(f"{name!r} cannot name a scan, since it could not be the name of its results' folder.")
    if isinstance(source, str | os.PathLike):
        return grey_scan(name or case_name(Path(source)), read_stored(Path(source), series), source)
    if series is not None:
        raise UsageError("--series picks a volume of a DICOM folder, but the image is in memory.")
    if isinstance(source, Scan):
        return source if name is None else replace(source, name=name)
    if isinstance(source, sitk.Image):
        return grey_scan(name or "scan", stored_from_sitk(source, "The image"), "The image")
    if not is_array_image(source):
        raise GraphSegError(
            f"A {type(source).__name__} is no image; give a path, a SimpleITK or nibabel image, or (array, affine)."
        )
    file = getattr(source, "get_filename", lambda: None)()
    scan = grey_scan(name or (case_name(Path(file)) if file else "scan"), stored_from_array(source), "The image")
    return replace(scan, x_first=True)


def write_image(path: Path, image: Image, header: object = None) -> None:
    """Write the format that the suffix names. `header` is that of the scan that the image lies on."""
    if suffix_of(path) == ".nii":
        write_nifti(path, image, header)
    else:
        write_itk(to_sitk(image), path)


def content_digest(path: Path) -> str:
    """Return a hash that changes with a file, with the voxels that it keeps elsewhere, or with a folder's images."""
    path = dicom_root(path)
    with reading(path):
        files = [path]
        if path.is_dir():
            files = dicom_files(path) or sorted(each for each in path.iterdir() if each.is_file())
        digests = list(threaded(file_digest, files))
    if path.is_file() and suffix_of(path) in DETACHED_SUFFIXES:
        image = read_stored(path).image
        digests += [hashlib.sha256(np.ascontiguousarray(each).data).hexdigest() for each in (image.array, image.affine)]
    return fingerprint_of(digests)
