"""What a structure's parts are called, which boundaries lie between them, and which of them belong together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..errors import GraphSegError, UsageError
from ..geometry.image import Array


@dataclass(frozen=True)
class Part:
    """`terminology` is one of Slicer's terminology entries, or empty; `color` may be empty too."""

    value: int
    name: str
    color: tuple[float, ...] = ()
    terminology: str = ""


@dataclass(frozen=True)
class Boundary:
    """One smooth surface between the parts with the values `first` and those with the values `second`."""

    name: str
    first: tuple[int, ...]
    second: tuple[int, ...]


@dataclass(frozen=True)
class Scheme:
    """The `parts` of the `structure` of that name, or of any if it is empty. The `name` is that of the output file.

    The first of the `boundaries` divides the whole, and each later one a side of an earlier one. `groups`, such as
    lobes, are measured too, and `operations` can be planned by name. The `note` goes with every result.
    """

    name: str
    structure: str
    parts: tuple[Part, ...]
    boundaries: tuple[Boundary, ...]
    groups: dict[str, tuple[int, ...]] = field(default_factory=dict)
    operations: dict[str, tuple[int, ...]] = field(default_factory=dict)
    note: str = "The parts are estimates from the structure's shape."

    @property
    def values(self) -> list[int]:
        return [part.value for part in self.parts]

    def check(self) -> None:
        """Refuse boundaries that do not lead from the whole to single parts, and values that no part has."""
        sides = [set(self.values)]
        for each in self.boundaries:
            if (
                {*each.first, *each.second} not in sides
                or {*each.first} & {*each.second}
                or not (each.first and each.second)
            ):
                raise GraphSegError(f"The boundary {each.name!r} divides neither the whole nor one side of another.")
            sides.remove({*each.first, *each.second})
            sides += [set(each.first), set(each.second)]
        if len(sides) < len(self.parts):
            raise GraphSegError(
                f"No boundary divides the parts {next(sorted(side) for side in sides if len(side) > 1)}."
            )
        if len({each.name for each in self.boundaries}) < len(self.boundaries):
            raise GraphSegError("Two boundaries have the same name.")
        for name, values in (*self.groups.items(), *self.operations.items()):
            if not {*values} <= {*self.values}:
                raise GraphSegError(f"{name!r} has the values {list(values)}, but the parts have {self.values}.")

    def chosen(self, resect: str | Collection[int]) -> tuple[int, ...]:
        """Return the values that an operation's name, a text such as "6,7", or a list of values stands for."""
        words = resect.replace(",", " ").split() if isinstance(resect, str) else list(map(str, resect))
        if (name := "-".join(words).lower()) in self.operations:
            return self.operations[name]
        if not {*words} <= {*map(str, self.values)}:
            choices = ", ".join([*self.operations, f"or values from {self.values[0]} to {self.values[-1]}"])
            raise UsageError(f"{' '.join(words)!r} cannot be resected; give {choices.removeprefix('or ')}.")
        return tuple(sorted(set(map(int, words))))


def boundaries_between(centres: Mapping[int, Array], values: Sequence[int] = ()) -> list[Boundary]:
    """Divide parts, again and again, at the widest gap between their centres along their longest axis."""
    if len(values := values or list(centres)) == 1:
        return []
    points = np.array([centres[value] for value in values])
    heights = points @ np.linalg.svd(points - points.mean(0))[2][0]
    order = np.argsort(heights)
    first, second = (
        sorted(values[k] for k in side) for side in np.split(order, [np.diff(heights[order]).argmax() + 1])
    )
    name = " against ".join(", ".join(map(str, side)) for side in (first, second))
    return [
        Boundary(name, tuple(first), tuple(second)),
        *boundaries_between(centres, first),
        *boundaries_between(centres, second),
    ]
