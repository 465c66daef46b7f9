"""The .gsm container: a zip of `model.json` and .npy arrays. Reading it runs no code."""

import dataclasses
import io
import json
import math
import types
import typing
import zipfile
import zlib
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..errors import GraphSegError
from .files import whole_file

FORMAT = "graphseg-model"
VERSION = 1
MAX_BYTES = 2**30
"""Unpacked; the bundled model is a five-hundredth of it."""
MAX_JSON_BYTES = 2**25

Root = TypeVar("Root")


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name := f"arrays/{len(arrays)}.npy"] = value
        return name
    if dataclasses.is_dataclass(value):
        fields = {field.name: _encode(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
        return {"type": type(value).__name__, **fields}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def pack(root: Any, compress: bool = True) -> bytes:
    """Return the file's bytes; equal models give equal bytes."""
    arrays: dict[str, np.ndarray] = {}
    content = {"format": FORMAT, "version": VERSION, "model": _encode(root, arrays)}
    buffer, method = io.BytesIO(), zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(content), method)
        for name, array in arrays.items():
            np.save(member := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(name), member.getvalue(), method)
    return buffer.getvalue()


def save(root: Any, path: Path) -> None:
    with whole_file(path) as temporary:
        temporary.write_bytes(pack(root))


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    data = io.BytesIO(archive.read(name))
    np.lib.format.read_magic(data)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(data)
    if fortran or dtype.kind not in "biuf":
        raise ValueError(f"{name} is not a plain array of numbers")
    # Unlike np.load, this allocates nothing on the header's word.
    array = np.frombuffer(data.read(), dtype, math.prod(shape)).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds values that are not finite")
    return array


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
        hints = typing.get_type_hints(kind)
        return kind(**{name: _decode(hints[name], item, archive) for name, item in value.items() if name != "type"})
    if kind in (int, float, str, bool) or origin is dict:
        if not isinstance(value, (int, float) if kind is float else origin or kind):
            raise ValueError(f"{value!r:.40} is no {kind.__name__}")
        return value
    return _read_array(archive, value)


def load(kind: type[Root], path: Path) -> Root:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > MAX_BYTES or archive.getinfo("model.json").file_size > MAX_JSON_BYTES:
                raise GraphSegError(f"{path} is too large for a model: it unpacks to {size / 2**20:,.0f} MB.")
            content = json.loads(archive.read("model.json"))
            if content["format"] != FORMAT:
                raise ValueError("it has another format")
            if content["version"] > VERSION:
                raise GraphSegError(
                    f"{path} has model format {content['version']}, but we read up to {VERSION}; update GraphSeg."
                )
            return typing.cast(Root, _decode(kind, content["model"], archive))
    except OSError as error:
        raise GraphSegError(f"{path} could not be read: {error.strerror or error}.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RuntimeError,
    ) as error:
        raise GraphSegError(f"{path} is not a GraphSeg model, or is damaged ({error}).") from error
