"""TPS files, as tpsDig writes them: the numbered landmarks, and any curves, of one specimen or of many."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..errors import GraphSegError
from ..geometry.image import Array
from ..geometry.scan import Scan
from .files import case_name, read_text


@dataclass
class Specimen:
    """The first of the `blocks` of positions holds the landmarks, and the others the curves."""

    ndim: int
    blocks: list[list[list[float]]] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    tags: dict[str, str] = field(default_factory=dict)

    def in_lps(self, block: int, scan: Scan | None, path: Path) -> Array:
        """Return a block's (k, 3) positions; NaN for a missing one. In 2D they count pixels from the bottom left."""
        positions = np.reshape(self.blocks[block], (-1, self.ndim))
        if scan is None or scan.image.ndim != self.ndim:
            raise GraphSegError(f"{path} has {self.ndim}D points, so it can only annotate a {self.ndim}D image.")
        if self.ndim == 3:
            return np.where(
                (positions == -1).all(1, keepdims=True), np.nan, positions * _number(self.tags.get("SCALE", "1"), path)
            )
        grid = scan.image.canonical().grid
        pixels = np.c_[grid.shape[0] - 1 - positions[:, 1], positions[:, 0]]
        return np.where((positions < 0).all(1, keepdims=True), np.nan, scan.to_lps(grid.to_world(pixels)))


def _number(text: str, path: Path) -> float:
    try:
        return np.nan if text.upper() == "NA" else float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise GraphSegError(f"{path} has {text!r} where a number belongs.") from None


@lru_cache(4)
def _parse(text: str, path: Path) -> dict[str, Specimen]:
    found: list[Specimen] = []
    for line in filter(None, map(str.strip, text.splitlines())):
        key, is_tag, value = (each.strip() for each in line.partition("="))
        if (key := key.upper()) in ("LM", "LM3"):
            found.append(Specimen(3 if key == "LM3" else 2))
        if not found or (key in ("LM", "LM3", "POINTS") and not value.isdecimal()):
            raise GraphSegError(f"{path} is no TPS file: it has {line[:40]!r} where a line such as LM=12 belongs.")
        if key in ("LM", "LM3", "POINTS"):
            found[-1].blocks.append([])
            found[-1].counts.append(int(value))
        elif is_tag:
            found[-1].tags[key] = value
        else:
            found[-1].blocks[-1].append([_number(word, path) for word in line.split()])
    specimens: dict[str, Specimen] = {}
    for number, each in enumerate(found, 1):
        name = case_name(Path((each.tags.get("IMAGE") or each.tags.get("ID") or str(number)).replace("\\", "/")))
        if list(map(len, each.blocks)) != each.counts or any(
            len(row) != each.ndim for block in each.blocks for row in block
        ):
            raise GraphSegError(f"{path} does not give {name!r} as many positions, of {each.ndim} numbers, as it says.")
        if specimens.setdefault(name, each) is not each:
            raise GraphSegError(f"{path} has two specimens for {name!r}.")
    return specimens


def read_specimens(path: Path) -> dict[str, Specimen]:
    """Return the specimens by the name of their IMAGE, or else by their ID."""
    return _parse(read_text(path), path)
