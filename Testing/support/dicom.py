"""DICOM files written with pydicom, independently of the reader under test."""

import numpy as np
import pydicom
from pydicom import dcmwrite
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

PATIENT = {"PatientName": "Phantom^Secret", "PatientID": "ID-5550123", "PatientBirthDate": "19010203"}


def write_slice(path, pixels, position=(0, 0, 0), **tags):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    defaults = {
        "SOPClassUID": CTImageStorage,
        "SOPInstanceUID": generate_uid(),
        "SeriesInstanceUID": "1.2.3.4",
        "SeriesNumber": 1,
        "Modality": "CT",
        "ImagePositionPatient": [round(float(x), 4) for x in position],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [1, 1],
        "SliceThickness": 7,
        "Rows": pixels.shape[-2],
        "Columns": pixels.shape[-1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
        "RescaleSlope": 1,
        "RescaleIntercept": -2000,
    }
    for key, value in (defaults | PATIENT | tags).items():
        if value is not None:
            setattr(data, key, value)
    data.file_meta.MediaStorageSOPClassUID, data.file_meta.MediaStorageSOPInstanceUID = (
        data.SOPClassUID,
        data.SOPInstanceUID,
    )
    data.PixelData = (pixels - float(data.get("RescaleIntercept", 0))).astype("<u2").tobytes()
    data.preamble = bytes(128)
    if pydicom.__version__ < "3":
        data.is_little_endian, data.is_implicit_VR = True, False
    path.parent.mkdir(parents=True, exist_ok=True)
    dcmwrite(path, data)
    return path


def write_series(folder, image, keep=None, prefix="", **tags):
    """Write an upright image's slices under shuffled names without an extension."""
    grid = image.grid
    names = np.random.default_rng(0).permutation(len(image.array))
    axes = (grid.affine[:3, [2, 1]] / grid.spacing[[2, 1]]).T.ravel()
    geometry = {"PixelSpacing": grid.spacing[1:].round(6).tolist(), "ImageOrientationPatient": axes.round(8).tolist()}
    for k in range(len(image.array)) if keep is None else keep:
        write_slice(
            folder / f"{prefix}{names[k]}", image.array[k], grid.to_world(np.array([k, 0, 0])), **geometry | tags
        )
    return folder


def item(**tags):
    data = Dataset()
    for key, value in tags.items():
        setattr(data, key, value)
    return data


def write_frames(path, image, kept, intercepts):
    """Write some slices of an upright image as one Enhanced CT file, each with its own rescale."""
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=image.grid.spacing[1:].tolist(), SliceThickness=7)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
    )
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=image.grid.to_world(np.array([k, 0, 0])).tolist())],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=int(intercept))],
        )
        for k, intercept in zip(kept, intercepts, strict=True)
    ]
    single = "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "RescaleSlope", "RescaleIntercept"
    return write_slice(
        path,
        image.array[list(kept)] - np.array(intercepts)[:, None, None],
        SOPClassUID="1.2.840.10008.5.1.4.1.1.2.1",
        NumberOfFrames=len(groups),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=groups,
        **dict.fromkeys(single),
    )
