"""A structure divided into its parts, such as a liver into Couinaud's segments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.image import Array, Grid, Image
from ..io.label_values import Color, structure_color
from ..progress import threaded
from ..subdivision.model import Subdivision
from ..subdivision.partition import Partition
from ..subdivision.scheme import Scheme
from .structure import Structure


def whole_among(names: Sequence[str], scheme: Scheme) -> int:
    """Return the place among `names` of the structure that a scheme divides. A single one may go by its number."""
    if scheme.structure.casefold() in (folded := [name.casefold() for name in names]):
        return folded.index(scheme.structure.casefold())
    if len(names) == 1 and (names[0].isdecimal() or not scheme.structure):
        return 0
    wanted = f"a structure named {scheme.structure!r}" if scheme.structure else "a single structure"
    raise GraphSegError(f"The subdivision {scheme.name!r} needs {wanted}, not {', '.join(names) or 'points alone'}.")


@dataclass(frozen=True, eq=False, repr=False)
class Division:
    """Made by `Result.divide`. Its `parts` tile the structure `whole` exactly."""

    whole: Structure
    partition: Partition
    moved: tuple[str, ...] = ()
    """The boundaries that the user has moved."""

    @classmethod
    def of(cls, structures: Sequence[Structure], subdivision: Subdivision) -> "Division":
        whole = structures[whole_among([each.name for each in structures], subdivision.scheme)]
        if whole.field.ndim != 3:
            raise GraphSegError("Only a structure in a volume can be divided into parts.")
        return cls(whole, subdivision.partition(whole.mask, whole.upright))

    def __repr__(self) -> str:
        return f"<Division {self.scheme.name!r} of {self.whole.name}: {len(self.scheme.parts)} parts>"

    @property
    def scheme(self) -> Scheme:
        return self.partition.scheme

    @property
    def note(self) -> str:
        cut = f" The {self.whole.name} is cut off, so its shape, and with it every boundary, is unreliable."
        return self.scheme.note + cut * self.whole.partial

    def through(self, points: Mapping[str, ArrayLike]) -> "Division":
        """Return the division with each named boundary moved through one or more LPS points."""
        positions = {name: np.asarray(each, float) for name, each in points.items()}
        if any(each.shape[-1:] != (3,) or not np.isfinite(each).all() for each in positions.values()):
            raise GraphSegError("A boundary is moved through LPS positions, of three numbers each.")
        return replace(
            self, partition=self.partition.through(positions), moved=tuple(dict.fromkeys([*self.moved, *points]))
        )

    @cached_property
    def labels(self) -> Image:
        """The parts' values on the voxels of the whole's mask."""
        mask = self.whole.mask
        return mask.with_array(self.partition.labels(mask.array, mask.grid))

    @cached_property
    def _sizes(self) -> dict[int, float]:
        labels = self.labels
        return {v: np.count_nonzero(labels.array == v) * labels.grid.voxel_size for v in self.scheme.values}

    def rows(self) -> list[dict[str, Any]]:
        """Return the volume, and the share of the whole, of each part and then of each group of parts."""
        named: list[tuple[str, int | None, Sequence[int]]] = [
            (part.name, part.value, (part.value,)) for part in self.scheme.parts
        ]
        named += [(name, None, values) for name, values in self.scheme.groups.items()]
        sizes = [sum(self._sizes[value] for value in values) for *_, values in named]
        return [
            {"name": name, "label": label, "volume_ml": size / 1000, "share_percent": 100 * size / self.whole.size}
            for (name, label, _), size in zip(named, sizes, strict=True)
        ]

    def section(
        self, name: str, label: int, color: Color, inside: Array, depth: Callable[[Grid], Array | float]
    ) -> Structure | None:
        """Return the voxels `inside` as a structure, whose border is the whole's and level 0 of `depth`, in mm."""
        if not inside.any():
            return None
        voxels, field = self.labels.with_array(inside).crop(masks.bounding_box(inside)), self.whole.field
        field = field.crop(
            field.grid.box_around(
                voxels.grid.bounds + 2 * np.outer([-1, 1], [field.grid.spacing.max() + voxels.grid.spacing.max()] * 3)
            )
        )
        slope = self._peak / 2 / field.grid.spacing.min()
        field = field.with_array(np.clip(slope * depth(field.grid), -self._peak, field.array).astype(np.float32))
        return Structure(name, label, color, field, self.whole.scan, voxels)

    @cached_property
    def _peak(self) -> float:
        return float(self.whole.field.array.max())

    @cached_property
    def parts(self) -> list[Structure]:
        """The parts that have any voxel."""
        labels = self.labels.array

        def structure(number: int) -> Structure | None:
            part = self.scheme.parts[number]
            color = cast(Color, part.color or structure_color(number))
            found = self.section(
                part.name, part.value, color, labels == part.value, partial(self.partition.depth, [part.value])
            )
            return found and replace(found, terminology=part.terminology)

        return list(filter(None, threaded(structure, range(len(self.scheme.parts)))))
