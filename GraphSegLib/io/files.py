"""File names, and writing files whole or not at all."""

import hashlib
import json
import math
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import GraphSegError, WriteError

type PathLike = str | os.PathLike[str]

IMAGE_SUFFIX = re.compile(r"\.((nii|hdr|img)(\.gz)?|(seg\.)?nrrd|nhdr|mha|mhd|png|tiff?|jpe?g|bmp|dcm)$", re.IGNORECASE)
MARKUP_SUFFIX = re.compile(r"\.((mrk\.)?json|fcsv|csv|tps)$", re.IGNORECASE)

MAX_VOXELS = 2**31
"""About six whole-body scans of 512 x 512 x 1,300."""


# A lock is held for milliseconds, so an older one was left by a process that died.
STALE_LOCK_SECONDS = 10


def suffix_of(path: Path) -> str:
    """Return the format's suffix in lower case, less any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def dicom_root(path: Path) -> Path:
    """Return the folder that a DICOMDIR file lists; any other path as it is."""
    return path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path


def is_dicom(path: Path) -> bool:
    """Tell by its first bytes whether a file is DICOM; old ones lack the preamble."""
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\2\0", b"\b\0") and start[3:4] == b"\0")


def dicom_files(source: Path) -> list[Path]:
    """Return the DICOM files in a folder and its subfolders, or the file itself."""
    return (
        sorted(path for path in source.rglob("*") if path.is_file() and is_dicom(path)) if source.is_dir() else [source]
    )


def case_name(path: Path) -> str:
    """Return the file's or folder's name less its format suffix."""
    path = Path(os.path.abspath(dicom_root(path)))
    stem = path.name if path.is_dir() else MARKUP_SUFFIX.sub("", IMAGE_SUFFIX.sub("", path.name))
    return stem if stem.strip(". ") else "scan"


def check_size(path: Path, size: Sequence[int]) -> None:
    if math.prod(size) > MAX_VOXELS:
        raise GraphSegError(f"{path} has {math.prod(size):,} voxels; the limit is {MAX_VOXELS:,}.")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's errors into a sentence about `path`."""
    try:
        yield
    except FileNotFoundError as error:
        raise GraphSegError(f"{error.filename or path} could not be read: it does not exist.") from error
    except OSError as error:
        raise GraphSegError(f"{path} could not be read: {error.strerror or error}.") from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other GraphSeg processes from changing the folder meanwhile. Making a folder is atomic on any disk."""
    lock, seen, since = folder / ".graphseg-lock", None, 0.0
    while True:
        try:
            lock.mkdir(parents=True)
            break
        except FileExistsError:
            with suppress(FileNotFoundError):
                if (made := lock.stat().st_mtime_ns) != seen:
                    seen, since = made, time.monotonic()
                elif time.monotonic() - since > STALE_LOCK_SECONDS:
                    lock.rmdir()
            time.sleep(0.01)
        except OSError as error:
            raise WriteError(f"{folder} could not be written: {error.strerror}.") from error
    try:
        yield
    finally:
        shutil.rmtree(lock, ignore_errors=True)


def fingerprint_of(*facts: object) -> str:
    """Return a hash that changes with any of the facts, to tell whether earlier work can be kept."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def visible(folder: Path) -> list[Path]:
    """List a folder without the hidden files that systems leave in it."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith(".") and path.name != "__MACOSX")


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yield a hidden folder on the same disk as `path`, and remove it afterwards."""
    scratch = path.parent / f".graphseg-{uuid.uuid4().hex[:12]}"
    try:
        scratch.mkdir(parents=True)
        yield scratch
    except OSError as error:
        raise WriteError(f"{path} could not be written: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it becomes `path` only if the block succeeds."""
    with scratch_beside(path) as scratch:
        yield scratch / path.name
        # ITK and VTK can miss a full disk as they close a file. One more byte would then not fit either.
        with (scratch / path.name).open("r+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            file.write(b"\0")
            file.truncate(size)
        os.replace(scratch / path.name, path)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    write_text(path, json.dumps(content, indent=indent, ensure_ascii=False) + "\n")


def read_text(path: Path) -> str:
    try:
        with reading(path):
            return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise GraphSegError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'.") from error


def read_json(path: Path) -> Any:
    try:
        with reading(path):
            return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise GraphSegError(f"{path} is not valid JSON: {error}.") from error
