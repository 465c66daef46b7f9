"""A planned resection: what is removed of a divided structure, and what remains."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.image import Array, Grid, Image
from ..geometry.scan import Scan
from ..geometry.sitk_images import from_sitk
from ..io.files import PathLike
from ..io.labels import read_labels
from ..subdivision.partition import quadric_on
from .division import Division
from .structure import Structure

type TumourLike = PathLike | sitk.Image | Image
REMNANT_COLOR, RESECTED_COLOR = (0.3, 0.72, 0.4), (0.85, 0.25, 0.25)


def _plane(point: ArrayLike, normal: ArrayLike) -> Array:
    """Return the (4, 4) quadric that is the distance beyond a plane."""
    origin, direction = np.asarray(point, float), np.asarray(normal, float)
    if (
        origin.shape != (3,)
        or direction.shape != (3,)
        or not np.isfinite(origin + direction).all()
        or not direction.any()
    ):
        raise GraphSegError("A cut is an LPS point on its plane and a normal, of three numbers each.")
    half = np.outer(np.r_[direction, -direction @ origin] / np.linalg.norm(direction) / 2, [0, 0, 0, 1])
    return half + half.T


def _tumour_mask(tumour: TumourLike, scan: Scan) -> Image | None:
    if isinstance(tumour, str | os.PathLike):
        found = read_labels(Path(tumour), scan)
        if found.grid is not None and not scan.image.grid.padded(1).contains(found.grid.corners).all():
            raise GraphSegError(f"{tumour} does not lie on the scan {scan.name}; is it this scan's tumour?")
        return masks.union([each.mask for each in found.segments]) if found.segments else None
    image = from_sitk(tumour) if isinstance(tumour, sitk.Image) else tumour
    return masks.cropped(image.with_array(image.array != 0)) if image.array.any() else None


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Made by `plan_resection`. It removes the parts with these `values`, and all beyond the plane `cut`."""

    division: Division
    values: tuple[int, ...]
    cut: Array | None
    tumour: Array | None
    """Which voxels of the whole's mask are tumour, if one was given."""

    def __repr__(self) -> str:
        return f"<Plan: {self.description}; {self.rows()[0]['share_percent']:.1f}% remains>"

    @property
    def description(self) -> str:
        scheme = self.division.scheme
        names = [part.name for part in scheme.parts if part.value in self.values]
        if len(names) > 1 and len({name.rpartition(" ")[0] for name in names}) == 1 and " " in names[0]:
            names = [names[0].replace(" ", "s ", 1), *(name.rpartition(" ")[2] for name in names[1:])]
        operation = [name.replace("-", " ") for name, own in scheme.operations.items() if {*own} == {*self.values}]
        removed = " and ".join([", ".join(names)] * bool(names) + ["all beyond a plane"] * (self.cut is not None))
        return f"{' '.join([*operation[:1], 'resection'])} of {removed or 'nothing'}"

    @cached_property
    def _removed(self) -> Array:
        labels = self.division.labels
        removed = np.zeros(labels.array.shape, bool)
        for value in self.values:
            removed |= labels.array == value
        return removed if self.cut is None else removed | (quadric_on(self.cut, labels.grid) > 0) & (labels.array > 0)

    def _sides(self) -> dict[str, Array]:
        return {"remnant": self.division.whole.mask.array & ~self._removed, "resected": self._removed}

    def rows(self) -> list[dict[str, Any]]:
        """Return the remnant's and the resected volume, less any tumour, with their shares of their sum."""
        voxel_ml, rows = self.division.labels.grid.voxel_size / 1000, list[dict[str, Any]]()
        for name, inside in self._sides().items():
            tumour = 0 if self.tumour is None else np.count_nonzero(inside & self.tumour)
            rows.append(
                {"name": name, "volume_ml": (np.count_nonzero(inside) - tumour) * voxel_ml, "share_percent": 0.0}
            )
            rows[-1] |= {} if self.tumour is None else {"tumour_ml": tumour * voxel_ml}
        total = sum(row["volume_ml"] for row in rows) or 1.0
        return [row | {"share_percent": 100 * row["volume_ml"] / total} for row in rows]

    @property
    def warnings(self) -> list[str]:
        left = self.rows()[0].get("tumour_ml", 0)
        return [f"{left:.1f} ml of tumour lies in the remnant."] if left >= 0.05 else []

    @cached_property
    def structures(self) -> list[Structure]:
        """The remnant, with the label 1, and what is resected, with 2; either only if it has any voxel."""

        def depth(sign: int, grid: Grid) -> Array | float:
            inner = self.division.partition.depth(self.values, grid)
            return sign * (inner if self.cut is None else np.maximum(inner, quadric_on(self.cut, grid)))

        found = [
            self.division.section(name, label, color, inside, partial(depth, sign))
            for (name, inside), label, color, sign in zip(
                self._sides().items(), (1, 2), (REMNANT_COLOR, RESECTED_COLOR), (-1, 1), strict=True
            )
        ]
        return list(filter(None, found))


def plan_resection(
    division: Division,
    resect: str | Collection[int] = (),
    *,
    cut: tuple[ArrayLike, ArrayLike] | None = None,
    tumour: TumourLike | None = None,
) -> Plan:
    """Plan to remove the parts of the operation `resect`, or those with these values, and all beyond a plane.

    `cut` is an LPS point on that plane and its normal, which points to the side that is removed. The `tumour`, a
    label file or a SimpleITK image, does not count as functioning tissue.
    """
    whole, inside = division.whole, None
    if tumour is not None:
        mask = _tumour_mask(tumour, whole.scan)
        inside = masks.painted([mask] if mask else [], whole.mask.grid) & whole.mask.array
        if mask and not inside.any():
            raise GraphSegError(f"The tumour lies wholly outside the {whole.name}; is it this scan's?")
    return Plan(division, division.scheme.chosen(resect), None if cut is None else _plane(*cut), inside)
