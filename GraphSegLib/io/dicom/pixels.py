"""Decoding the pixels of DICOM files."""

import tempfile
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian

from ...geometry.image import Array
from .frames import damage_in, without_unused_bits
from .headers import SECONDARY_CAPTURE, read_dataset

PIXEL_TAGS = (
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PhotometricInterpretation", "PlanarConfiguration"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelData"),
    *(f"{color}PaletteColorLookupTable{item}" for color in ("Red", "Green", "Blue") for item in ("Descriptor", "Data")),
)


def _decoded_by_gdcm(dataset: Dataset) -> Array:
    """Decode a copy that holds only the pixels, so that GDCM neither rescales them nor stumbles over the geometry."""
    copy = Dataset({dataset[key].tag: dataset[key] for key in PIXEL_TAGS if key in dataset})
    copy.SOPClassUID, copy.SOPInstanceUID = f"{SECONDARY_CAPTURE}.3", "1.2"
    copy.PhotometricInterpretation = copy.PhotometricInterpretation.replace("MONOCHROME1", "MONOCHROME2")
    copy.file_meta, copy.preamble = FileMetaDataset(), bytes(128)
    syntax = dataset.file_meta.TransferSyntaxUID
    copy.file_meta.TransferSyntaxUID = syntax if syntax.is_compressed else ExplicitVRLittleEndian
    if pydicom.__version__ < "3":
        copy.is_little_endian, copy.is_implicit_VR = True, False
    with tempfile.TemporaryDirectory(prefix="graphseg-") as folder:
        pydicom.dcmwrite(path := Path(folder, "pixels.dcm"), copy)
        return np.asarray(sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO")))


def read_pixels(path: Path) -> Array:
    """Return a file's stored values as [frame, row, column], bright where they are shown bright; colour as grey."""
    with damage_in(path):
        dataset = read_dataset(path, pixels=True)
        photometry, shape = dataset.PhotometricInterpretation, (dataset.Rows, dataset.Columns)
        # Slicer's pydicom has no decoder for lossless JPEG, but its ITK has.
        if dataset.file_meta.TransferSyntaxUID.is_compressed or not photometry.startswith("MONOCHROME"):
            pixels = _decoded_by_gdcm(dataset)
        else:
            pixels = dataset.pixel_array
            pixels = without_unused_bits(
                pixels, dataset.BitsAllocated - dataset.get("BitsStored", dataset.BitsAllocated)
            )
        if not photometry.startswith("MONOCHROME"):
            pixels = pixels.mean(-1, dtype=np.float32)
        if photometry == "MONOCHROME1":
            pixels = (-1 if dataset.PixelRepresentation else 2**dataset.BitsStored - 1) - pixels
        return np.asarray(pixels, pixels.dtype.newbyteorder("=")).reshape(-1, *shape)
