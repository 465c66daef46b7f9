"""The .gsm container: a zip of `model.json` and .npy arrays. Reading it runs no code."""

import dataclasses
import hashlib
import io
import json
import types
import typing
import zipfile
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import GraphSegError
from .migrations import VERSION, migrated

FORMAT = "graphseg-model"
MAX_BYTES = 2**30
"""Unpacked; the bundled models are under a hundredth of it."""
MAX_JSON_BYTES = 2**25
NPY_PREFIX = 10
"""A .npy file starts with so many bytes, the last two of which are the length of its header."""
USES = {"Model": "a model (for -m)", "Subdivision": "a subdivision (for --measure)"}


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name := f"arrays/{len(arrays)}.npy"] = value
        return name
    if dataclasses.is_dataclass(value):
        fields = {field.name: _encode(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
        return {"type": type(value).__name__, **fields}
    if isinstance(value, dict):
        return {key: _encode(item, arrays) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def pack(root: Any) -> bytes:
    """Return the file's bytes; equal models give equal bytes."""
    arrays: dict[str, np.ndarray] = {}
    content = {"format": FORMAT, "version": VERSION, "model": _encode(root, arrays)}
    buffer, method = io.BytesIO(), zipfile.ZIP_DEFLATED
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(content), method)
        for name, array in arrays.items():
            np.save(member := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(name), member.getvalue(), method)
    return buffer.getvalue()


@lru_cache(256)
def _array_layout(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Parsing takes longer than reading a small array, and a model has hundreds of those in a few shapes."""
    np.lib.format.read_magic(data := io.BytesIO(header))
    return np.lib.format.read_array_header_1_0(data)


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    data = archive.read(name)
    start = NPY_PREFIX + int.from_bytes(data[NPY_PREFIX - 2 : NPY_PREFIX], "little")
    shape, fortran, dtype = _array_layout(data[:start])
    if fortran or dtype.kind not in "biuf":
        raise ValueError(f"{name} is not a plain array of numbers")
    # Unlike np.load, this allocates nothing on the header's word.
    array = np.frombuffer(data, dtype, offset=start).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds values that are not finite")
    return array


@cache
def _field_types(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _decode(kind: Any, value: Any, archive: zipfile.ZipFile) -> Any:
    """Build a `kind` from JSON. Only the classes that the root's annotations name can be made."""
    kind = getattr(kind, "__value__", kind)
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        if value is None and type(None) in options:
            return None
        options = tuple(option for option in options if option is not type(None))
        return _decode(
            options[0] if len(options) == 1 else {o.__name__: o for o in options}[value["type"]], value, archive
        )
    if origin is tuple:
        return tuple(_decode(options[0], item, archive) for item in value)
    if origin is typing.Literal:
        return options[options.index(value)]
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        # Every field must be in the file: a default that changes later must not change this model.
        return kind(**{name: _decode(hint, value[name], archive) for name, hint in _field_types(kind).items()})
    if origin is dict:
        return {key: _decode(options[1], item, archive) for key, item in value.items()}
    if kind is object:
        return value
    if kind in (int, float, str, bool):
        if not isinstance(value, (int, float) if kind is float else kind):
            raise ValueError(f"{value!r:.40} is no {kind.__name__}")
        return value
    return _read_array(archive, value)


def is_model_file(path: Path) -> bool:
    """Tell whether a file is a model, if perhaps a damaged one."""
    with path.open("rb") as file:
        return path.suffix.lower() == ".gsm" or b"model.json" in file.read(40)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def load[Root](kind: type[Root], path: Path) -> tuple[Root, str]:
    """Return the file's content, migrated to the present format, and the file's digest."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = max(sum(member.file_size for member in archive.infolist()), path.stat().st_size)
            if size > MAX_BYTES or archive.getinfo("model.json").file_size > MAX_JSON_BYTES:
                raise GraphSegError(f"{path} is too large for a model: it unpacks to {size / 2**20:,.0f} MB.")
            content = json.loads(archive.read("model.json"))
            if content["format"] != FORMAT:
                raise ValueError("it has another format")
            if content["version"] > VERSION:
                raise GraphSegError(
                    f"{path} has model format {content['version']}, but we read up to {VERSION}; update GraphSeg."
                )
            saved = migrated(content["model"], content["version"])
            if (found := saved.get("type", "Model")) != kind.__name__:
                raise GraphSegError(f"{path} holds {USES[found]}, not {USES[kind.__name__]}.")
            root = _decode(kind, saved, archive)
        return typing.cast(Root, root), digest_of(path.read_bytes())
    except (GraphSegError, MemoryError):
        raise
    except OSError as error:
        raise GraphSegError(f"{path} could not be read: {error.strerror or error}.") from error
    except Exception as error:
        # Zip, JSON and NumPy's header parser each have their own errors for damaged bytes.
        raise GraphSegError(f"{path} is not a GraphSeg model, or is damaged ({error}).") from error
