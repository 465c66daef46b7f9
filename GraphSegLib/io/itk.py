"""SimpleITK's readers and writers, with limits and readable errors."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import SimpleITK as sitk

from ..errors import GraphSegError
from .files import whole_file

MAX_VOXELS = 2**31
"""About six whole-body scans of 512 x 512 x 1,300."""


@contextmanager
def itk_errors(path: Path, problem: str) -> Iterator[None]:
    """Turn ITK's error, which is mostly source locations, into one sentence; keep its warnings off the terminal."""
    shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    except RuntimeError as error:
        cause = re.sub(r"^.*ERROR: (\w+ ?\(\w+\): )?", "", str(error).strip().splitlines()[-1]).rstrip(". ")
        cause = "it is damaged, or in no known image format" if "Unable to determine" in cause else cause
        raise GraphSegError(f"{path} {problem}: {cause}.") from error
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)


def check_size(path: Path, size: Sequence[int]) -> None:
    if math.prod(size) > MAX_VOXELS:
        raise GraphSegError(f"{path} has {math.prod(size):,} voxels; the limit is {MAX_VOXELS:,}.")


def _check_nifti_length(path: Path, header: sitk.ImageFileReader) -> None:
    """ITK fills the missing end of a cut NIfTI file with zeros instead of failing."""
    if not header.HasMetaDataKey("bitpix") or path.suffix.lower() not in (".nii", ".gz"):
        return
    needed = (
        int(float(header.GetMetaData("vox_offset")))
        + math.prod(header.GetSize()) * int(header.GetMetaData("bitpix")) // 8
    )
    stored = path.stat().st_size
    if path.suffix.lower() == ".gz":
        import gzip

        with path.open("rb") as file:
            file.seek(-4, os.SEEK_END)
            # A gzip file ends with its unpacked length, which spares unpacking it twice.
            if int.from_bytes(file.read(), "little") == needed % 2**32:
                return
        try:
            with gzip.open(path) as unpacked:
                stored = unpacked.seek(needed)
        except (EOFError, OSError):
            stored = 0
    if stored < needed:
        raise GraphSegError(f"{path} could not be read: the file is cut short.")


def read(path: Path) -> sitk.Image:
    if not path.exists():
        raise GraphSegError(f"{path} does not exist.")
    # Without this ITK refuses a NIfTI whose axes are orthogonal only to rounding.
    os.environ.setdefault("ITK_NIFTI_SFORM_PERMISSIVE", "1")
    with itk_errors(path, "could not be read"):
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        check_size(path, (*reader.GetSize(), reader.GetNumberOfComponents()))
        _check_nifti_length(path, reader)
        return reader.Execute()


def write(image: sitk.Image, path: Path) -> None:
    with whole_file(path) as temporary, itk_errors(path, "could not be written"):
        sitk.WriteImage(image, str(temporary), useCompression=True, compressionLevel=1)


def tag(image: sitk.Image | sitk.ImageFileReader, key: str) -> str:
    return str(image.GetMetaData(key)).strip(" \0") if image.HasMetaDataKey(key) else ""
