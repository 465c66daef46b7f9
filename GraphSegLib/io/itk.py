"""NRRD, MetaImage and the pixels of pictures through SimpleITK, with limits and readable errors."""

import errno
import locale
import math
import re
import sys
import zlib
from functools import partial
from itertools import takewhile
from operator import call
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import GraphSegError
from ..geometry.image import Image, affine_from
from ..geometry.sitk_images import from_sitk
from ..progress import threaded
from .files import check_size, suffix_of, whole_file
from .stored import StoredImage

# Named outright, these read a suffix in any case, and no other reader prints its doubts about the file.
READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
# For each format: the header line that says that the data are compressed, and the one that ends the header.
COMPRESSION = {".nrrd": (rb"^encoding: *gz", rb"\s*$"), ".mha": (rb"^CompressedData *= *[Tt]", rb"ElementDataFile")}
ANY_HEADER = 32

# Set once for the process: ITK would print warnings about sound files, such as a TIFF with tags of its own.
sitk.ProcessObject.SetGlobalWarningDisplay(False)
if sys.platform == "win32":
    # Under any other locale, ITK cannot open a path that is not ASCII.
    locale.setlocale(locale.LC_CTYPE, ".UTF-8")


def _cause(error: RuntimeError) -> str:
    """Return the sentence in ITK's error, which is mostly source locations."""
    cause = re.sub(r"^.*ERROR: (\w+ ?\(\w+\): )?", "", str(error).strip().splitlines()[-1]).rstrip(". ")
    return "it is in no known image format" if "Unable to determine" in cause else cause


def _is_sound(path: Path) -> bool:
    """Tell whether a file's own compressed data, if it has any, are whole and match their checksum. ITK does not."""
    if suffix_of(path) not in COMPRESSION:
        return True
    compressed, last_line = COMPRESSION[suffix_of(path)]
    with path.open("rb") as file:
        header = b"".join(takewhile(lambda line: not re.match(last_line, line), file))
        if not re.search(compressed, header, re.MULTILINE) or not file.peek():
            return True
        stream = zlib.decompressobj(zlib.MAX_WBITS + ANY_HEADER)
        try:
            # A label map unpacks to hundreds of times its size, and small blocks of that stay in the cache.
            for block in iter(partial(file.read, 2**12), b""):
                stream.decompress(block)
        except zlib.error:
            return False
    return stream.eof


def stored_from_sitk(image: sitk.Image, source: object) -> StoredImage:
    """Return a 2D or 3D image; a fourth axis becomes its channels."""
    size, metadata = image.GetSize(), {key: image.GetMetaData(key).strip(" \0") for key in image.GetMetaDataKeys()}
    if len(size) < 2 or math.prod(size[4:]) > 1 or (len(size) > 3 and image.GetNumberOfComponentsPerPixel() > 1):
        raise GraphSegError(f"{source} has the size {size}; GraphSeg takes one 2D image or one 3D volume.")
    stored = from_sitk(image)
    if len(size) > 3:
        volumes = np.moveaxis(stored.array.reshape(-1, *size[2::-1]), 0, -1)
        affine = affine_from(stored.affine[:3, -4:-1], stored.affine[:3, -1])
        stored = Image(volumes[..., 0] if size[3] == 1 else volumes, affine)
    return StoredImage(stored, metadata.get("0008|0060", ""), metadata=metadata)


def read_itk(path: Path, reader_name: str = "") -> StoredImage:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(reader_name or READERS.get(path.suffix.lower(), ""))
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        check_size(path, (*reader.GetSize(), reader.GetNumberOfComponents()))
        image, sound = threaded(call, [reader.Execute, partial(_is_sound, path)])
    except RuntimeError as error:
        raise GraphSegError(f"{path} could not be read: {_cause(error)}.") from error
    if not sound:
        raise GraphSegError(f"{path} could not be read: its compressed data are damaged.")
    return stored_from_sitk(image, path)


def write_itk(image: sitk.Image, path: Path) -> None:
    with whole_file(path) as temporary:
        try:
            sitk.WriteImage(image, str(temporary), useCompression=True, compressionLevel=1)
        except RuntimeError as error:
            raise OSError(errno.EIO, _cause(error)) from error
        if not _is_sound(temporary):
            raise OSError(errno.ENOSPC, "it was cut short, as on a full disk")
