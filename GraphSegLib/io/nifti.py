"""NIfTI-1, NIfTI-2 and Analyze, as one file or as a header with its .img.

ITK's reader would take another file of the same stem, skip the checksum and square a sheared grid.
"""

import gzip
import math
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from ..errors import GraphSegError
from ..geometry.image import Array, Image, affine_from
from .files import case_name, check_size, suffix_of, whole_file
from .stored import StoredImage, rescaled

NIFTI_SUFFIXES = (".nii", ".hdr", ".img")
# Each field that is used, with its type and offset in NIfTI-1, then in NIfTI-2.
FIELDS = {
    "sizeof_hdr": ("i4", 0, "i4", 0),
    "magic": ("S3", 344, "S3", 4),
    "dim": ("8i2", 40, "8i8", 16),
    "datatype": ("i2", 70, "i2", 12),
    "bitpix": ("i2", 72, "i2", 14),
    "pixdim": ("8f4", 76, "8f8", 104),
    "vox_offset": ("f4", 108, "i8", 168),
    "scl": ("2f4", 112, "2f8", 176),
    "xyzt_units": ("u1", 123, "i4", 500),
    "descrip": ("S80", 148, "S80", 240),
    "codes": ("2i2", 252, "2i4", 344),
    "quatern": ("3f4", 256, "3f8", 352),
    "qoffset": ("3f4", 268, "3f8", 376),
    "srow": ("(3,4)f4", 280, "(3,4)f8", 400),
}
PLACING_FIELDS = ("pixdim", "xyzt_units", "codes", "quatern", "qoffset", "srow")
DATATYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
COLOR_CHANNELS = {128: 3, 2304: 4}
MM_PER_UNIT = {1: 1000.0, 3: 0.001}
SCANNER_CODE = 1
RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
CHUNK_BYTES = 2**22


def _header_type(size: int) -> np.dtype:
    formats, offsets = zip(*(each[:2] if size == 348 else each[2:] for each in FIELDS.values()), strict=True)
    return np.dtype({"names": list(FIELDS), "formats": formats, "offsets": offsets, "itemsize": size})


def _partner(path: Path, suffix: str) -> Path:
    """Return the header or the voxel file of a pair, which is `path` or lies beside it."""
    if suffix_of(path) in (suffix, ".nii"):
        return path
    beside = [
        each for each in path.parent.iterdir() if suffix_of(each) == suffix and case_name(each) == case_name(path)
    ]
    alike = [each for each in beside if len(each.name) == len(path.name)]
    if not beside:
        raise GraphSegError(f"{path} could not be read: it needs a {suffix} file of the same name beside it.")
    return (alike or beside)[0]


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as file:
        try:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
        except EOFError as error:
            raise GraphSegError(f"{path} could not be read: the file is cut short.") from error
        except (gzip.BadGzipFile, zlib.error) as error:
            raise GraphSegError(f"{path} could not be read: its compressed data are damaged.") from error


def _read_header(path: Path) -> Any:
    with _opened(path) as file:
        start = file.read(540)
    for size, order in product((348, 540), "<>"):
        if len(start) >= size and np.frombuffer(start, f"{order}i4", 1)[0] == size:
            return np.frombuffer(start, _header_type(size).newbyteorder("<" if order == "<" else ">"), 1)[0]
    raise GraphSegError(f"{path} could not be read: it has no NIfTI header.")


def _read_voxels(path: Path, header: Any) -> Array:
    """Return the values, unscaled, as [k, j, i, channel]."""
    code, rank = int(header["datatype"]), int(header["dim"][0])
    size = [*header["dim"][1 : rank + 1].tolist(), 1]
    if not 2 <= rank <= 7 or min(size) < 1 or code not in DATATYPES | COLOR_CHANNELS:
        raise GraphSegError(f"{path} has the size {tuple(size[:-1])} and the data type {code}; that is no grey image.")
    colors = COLOR_CHANNELS.get(code, 1)
    check_size(path, [*size, colors])
    kind = np.dtype(DATATYPES.get(code, "u1")).newbyteorder(header.dtype["datatype"].byteorder)
    values = np.empty(math.prod(size) * colors, kind)
    with _opened(path) as file:
        least = header.dtype.itemsize + 4 if suffix_of(path) == ".nii" else 0
        file.seek(max(int(np.nan_to_num(header["vox_offset"]).clip(0, 2**40)), least))
        for start in range(0, values.nbytes, CHUNK_BYTES):
            chunk = values.view(np.uint8)[start : start + CHUNK_BYTES]
            if cast(Any, file).readinto(chunk) < len(chunk):
                raise EOFError
        # Reaching the end makes gzip verify its checksum.
        file.seek(0, os.SEEK_END)
    values = values.astype(kind.newbyteorder("="), copy=False).reshape(-1, *size[2::-1], colors)
    return np.moveaxis(values, 0, -1).reshape(*size[2::-1], -1)


def is_sheared(matrix: Array) -> bool:
    axes = matrix / np.linalg.norm(matrix, axis=0)
    return not np.allclose(axes.T @ axes, np.eye(len(axes)), atol=1e-3)


def _qform(header: Any, spacing: Array) -> Array:
    from scipy.spatial.transform import Rotation

    vector = header["quatern"].astype(float)
    rest = 1 - vector @ vector
    rotation = Rotation.from_quat([*vector, np.sqrt(rest) if rest > 1e-7 else 0]).as_matrix()
    return affine_from(rotation * spacing * [1, 1, -1 if header["pixdim"][0] < 0 else 1], header["qoffset"])


def _placement(header: Any) -> tuple[Array, tuple[str, ...]]:
    """Return the affine from (i, j, k) to LPS mm, and any doubt of it. Of qform and sform, take what Slicer takes."""
    spacing = np.abs(np.nan_to_num(header["pixdim"][1:4].astype(float)))
    spacing[spacing == 0] = 1
    if header["magic"] not in (b"n+1", b"ni1", b"n+2", b"ni2"):
        return affine_from(np.diag(spacing)), ()
    (qform_code, sform_code), sform = header["codes"], np.vstack([header["srow"], [0, 0, 0, 1]])
    affine = _qform(header, spacing) if qform_code > 0 and np.isfinite(header["quatern"]).all() else None
    unit, notes = MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0), list[str]()
    if sform_code > 0 and np.isfinite(sform).all() and abs(np.linalg.det(sform)) > 0:
        if affine is None or sform_code == SCANNER_CODE or is_sheared(sform[:3, :3]):
            affine = sform
        sizes = np.linalg.norm(sform[:3, :3], axis=0)
        # Under gantry tilt, the qform may give the slices' distance along their normal.
        upright = np.r_[sizes[:2], abs(np.linalg.det(sform)) / sizes[:2].prod()]
        if not (
            np.isclose(spacing, sizes, rtol=0.01) | np.isclose(spacing, upright, rtol=0.01) | (header["dim"][1:4] == 1)
        ).all():
            said = [" x ".join(f"{unit * step:.3g}" for step in each) for each in (spacing, sizes)]
            notes.append(
                f"The header's qform gives the voxel size as {said[0]} mm, but its sform as {said[1]} mm. "
                f"The {'sform' if affine is sform else 'qform'} was used; check the spacing."
            )
    lps = affine_from(np.diag(spacing)) if affine is None else RAS @ affine
    return np.diag([unit, unit, unit, 1]) @ lps, tuple(notes)


def read_nifti(path: Path, scale: Callable[[Array, float, float], Array] = rescaled) -> StoredImage:
    """Read the named file. `scale` applies the header's slope and intercept to the stored values."""
    header = _read_header(_partner(path, ".hdr"))
    values, (affine, notes) = _read_voxels(_partner(path, ".img"), header), _placement(header)
    slope, intercept = np.nan_to_num(header["scl"]).tolist()
    values = scale(values, slope, intercept) if slope else values
    affine = affine[:, [2, 1, 0, 3]]
    if header["dim"][0] == 2 and not affine[2, 1:3].any():
        values, affine = values[0], affine[[0, 1, 3], 1:]
    placing = {name: header[name].tolist() for name in PLACING_FIELDS} if header["magic"] else None
    return StoredImage(Image(values[..., 0] if values.shape[-1] == 1 else values, affine), notes=notes, header=placing)


def _placing_fields(affine: Array) -> dict[str, Any]:
    """Return the fields that give an [k, j, i] affine as both qform and sform."""
    from scipy.spatial.transform import Rotation

    if len(affine) == 3:
        affine = affine_from(np.c_[[0, 0, 1], np.vstack([affine[:2, :2], [0, 0]])], [*affine[:2, 2], 0])
    ras = RAS @ affine[:, [2, 1, 0, 3]]
    spacing, handedness = np.linalg.norm(ras[:3, :3], axis=0), np.sign(np.linalg.det(ras))
    quaternion = Rotation.from_matrix(ras[:3, :3] / spacing * [1, 1, handedness]).as_quat(canonical=True)
    values = [handedness, *spacing, 1, 1, 1, 1], 2, [SCANNER_CODE] * 2, quaternion[:3], ras[:3, 3], ras[:3]
    return dict(zip(PLACING_FIELDS, values, strict=True))


def write_nifti(path: Path, image: Image, placing: object = None, description: str = "") -> None:
    """Write NIfTI-1. With the `placing` of the file that the image lies on, every program puts both in one place."""
    if placing is None and is_sheared(image.affine[:-1, :-1]):
        raise GraphSegError(
            "This scan's grid is sheared by gantry tilt, which Slicer ignores in NIfTI; write the labels as NRRD."
        )
    array, header = np.ascontiguousarray(image.array), np.zeros((), _header_type(348))
    values = {
        "sizeof_hdr": 348,
        "magic": b"n+1",
        "dim": [array.ndim, *array.shape[::-1], *[1] * (7 - array.ndim)],
        "datatype": next(code for code, kind in DATATYPES.items() if array.dtype == kind),
        "bitpix": 8 * array.itemsize,
        "vox_offset": 352,
        "scl": [1, 0],
        "descrip": description.encode("ascii", "replace")[:79],
    }
    for name, value in (values | (placing if isinstance(placing, dict) else _placing_fields(image.affine))).items():
        header[name] = value
    data = b"".join([header.tobytes(), bytes(4), array.data])
    with whole_file(path) as temporary:
        temporary.write_bytes(gzip.compress(data, 1, mtime=0) if path.suffix.lower() == ".gz" else data)
