"""A folder of label maps that divide one structure into parts, and the file that describes those parts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.image import Image
from ..io.files import IMAGE_SUFFIX, read_json, reading, visible
from ..io.labels import Segment, pack_layers, read_labels
from ..method.settings import MIN_CASES
from ..progress import Progress, silent, threaded
from ..subdivision.scheme import Boundary, Part, Scheme, boundaries_between
from .structures import unify

# The result's other files have these names.
RESERVED_NAMES = ("labels", "surface", "resection")


def label_files(folder: Path) -> list[Path]:
    """Return the label maps in a folder, or in its `labels` folder."""
    folder = folder / "labels" if (folder / "labels").is_dir() else folder
    with reading(folder):
        return [path for path in visible(folder) if IMAGE_SUFFIX.search(path.name)]


def _label_map(path: Path, parts: Mapping[int, Image]) -> Image:
    if not parts or next(iter(parts.values())).ndim != 3:
        raise GraphSegError(f"{path} is {'not 3D' if parts else 'empty'}; a subdivision learns from labelled volumes.")
    grid = masks.union(list(parts.values())).grid
    layers = pack_layers([Segment(value, None, mask) for value, mask in parts.items()], grid)[0]
    if layers.shape[-1] > 1:
        raise GraphSegError(f"{path} has segments that overlap, but parts must tile their structure.")
    return Image(layers[..., 0], grid.affine)


def _name(text: str) -> str:
    if not (name := " ".join(text.split())):
        raise ValueError("a name is empty")
    return name


def read_scheme(path: Path) -> Scheme:
    content = read_json(path)
    try:
        parts = tuple(
            Part(
                int(each["value"]),
                _name(each["name"]),
                tuple(map(float, each.get("color", ()))),
                str(each.get("terminology", "")),
            )
            for each in content["parts"]
        )
        boundaries = [
            Boundary(_name(name), *(tuple(map(int, side)) for side in sides))
            for name, sides in content.get("boundaries", {}).items()
        ]
        # JSON's keys have no order, but a boundary must follow the one whose side it divides.
        boundaries.sort(key=lambda each: (-len(each.first + each.second), min(each.first + each.second)))
        groups, operations = (
            {_name(name): tuple(map(int, values)) for name, values in content.get(key, {}).items()}
            for key in ("groups", "operations")
        )
        operations = {"-".join(name.lower().split()): values for name, values in operations.items()}
        texts = [content.get(key, default).strip() for key, default in (("name", "parts"), ("structure", ""))]
        scheme = Scheme(
            texts[0], texts[1], parts, tuple(boundaries), groups, operations, str(content.get("note", Scheme.note))
        )
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise GraphSegError(
            f'{path} is no scheme: it needs the form {{"parts": [{{"value": 1, "name": "..."}}]}} ({error}).'
        ) from error
    for part in scheme.parts:
        if len(part.color) not in (0, 3) or not all(0 <= share <= 1 for share in part.color):
            raise GraphSegError(f"{path} gives {part.name!r} a color that is not three numbers from 0 to 1.")
    if len({*(part.name for part in scheme.parts), *scheme.groups}) < len(scheme.parts) + len(scheme.groups):
        raise GraphSegError(f"{path} gives two parts or groups the same name.")
    if not re.fullmatch(r"[\w-]+", scheme.name) or scheme.name.lower() in RESERVED_NAMES:
        raise GraphSegError(f"{path} has the name {scheme.name!r}, which cannot be that of an output file.")
    return scheme


def open_subdivided(
    files: Sequence[Path], scheme: Scheme | None, progress: Progress = silent
) -> tuple[list[Image], Scheme]:
    """Return the cases' label maps, and the scheme with whatever it lacked derived from them."""
    if len(files) < MIN_CASES:
        raise GraphSegError(f"There are {len(files)} label maps; a subdivision needs at least {MIN_CASES}.")
    names, by_value = unify([each.segments for each in threaded(read_labels, files, progress, "reading")])
    cases = list(map(_label_map, files, by_value))
    scheme = scheme or Scheme("parts", "", tuple(Part(*each) for each in names.items()), ())
    if sorted(scheme.values) != list(names) or len(names) < 2:
        raise GraphSegError(
            f"The label maps have the values {list(names)}; they need at least two, and those of any scheme."
        )
    if not scheme.boundaries:
        found = [{value: masks.moments(mask)[0] for value, mask in case.items()} for case in by_value]
        centres = {
            value: np.mean([own[value] - np.mean(list(own.values()), 0) for own in found if value in own], 0)
            for value in names
        }
        scheme = replace(scheme, boundaries=tuple(boundaries_between(centres)))
    scheme.check()
    return cases, scheme
