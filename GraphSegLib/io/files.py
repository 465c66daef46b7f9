"""File names, and writing files whole or not at all."""

import csv
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import GraphSegError

PathLike = str | os.PathLike[str]

IMAGE_SUFFIX = re.compile(r"\.(nii(\.gz)?|(seg\.)?nrrd|nhdr|mha|mhd|png|tiff?|jpe?g|bmp|dcm)$", re.IGNORECASE)
MARKUP_SUFFIX = re.compile(r"\.((mrk\.)?json|fcsv|csv)$", re.IGNORECASE)


def case_name(path: Path) -> str:
    """Return the file's or folder's name less its format suffix."""
    name = Path(os.path.abspath(path)).name
    stem = name if path.is_dir() else MARKUP_SUFFIX.sub("", IMAGE_SUFFIX.sub("", name))
    return stem if stem.strip(". ") else "scan"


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
        raise GraphSegError(f"{path} could not be written: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it becomes `path` only if the block succeeds."""
    with scratch_beside(path) as scratch:
        yield scratch / path.name
        os.replace(scratch / path.name, path)


@contextmanager
def whole_folder(path: Path, ours: re.Pattern[str]) -> Iterator[Path]:
    """Yield a folder to fill; it replaces `path` only if the block succeeds. Old files not named like `ours` stay."""
    with scratch_beside(path) as scratch:
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new
        if path.exists():
            for kept in (entry for entry in path.iterdir() if not ours.fullmatch(entry.name)):
                (shutil.copytree if kept.is_dir() else shutil.copy2)(kept, new / kept.name)
            path.rename(old)
        try:
            new.rename(path)
        except BaseException:
            if old.exists() and not path.exists():
                old.rename(path)
            raise


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    write_text(path, json.dumps(content, indent=indent, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise GraphSegError(f"{path} could not be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise GraphSegError(f"{path} is not valid JSON: {error}.") from error


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write CSV that a spreadsheet opens as text and numbers, never as formulas."""

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return round(value, 5)
        return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")) else value

    columns = list(dict.fromkeys(column for row in rows for column in row))
    # Spreadsheets need the byte-order mark to read UTF-8; plain tables go without, for scripts.
    plain = all(str(value).isascii() for row in rows for value in row.values())
    with (
        whole_file(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig", errors="replace") as file,
    ):
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({column: cell(value) for column, value in row.items()} for row in rows)
