"""The annotated cases that training takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import GraphSegError
from ..geometry.drawing import Drawing
from ..geometry.image import Grid, Image
from .settings import MIN_CASES


@dataclass(frozen=True)
class Example:
    """One case. `image` loads the scan, so that a set need not fit in memory; `masks` are by label value."""

    name: str
    grid: Grid
    image: Callable[[], Image]
    masks: Mapping[int, Image] = field(default_factory=dict)
    drawing: Drawing = field(default_factory=Drawing)
    patient: str | None = None
    """Shared by scans of one patient."""
    ignored: Image | None = None
    """The voxels whose class is unknown."""
    neighbours: Mapping[int, Image] = field(default_factory=dict)
    """The case's other labels, which are not to be found but show what lies around those that are."""


def check_examples(examples: Sequence[Example], structures: Mapping[int, str]) -> None:
    """Refuse, before any long work, a structure that only a few of the cases have: its name may be a slip."""
    least = min(MIN_CASES, (len(examples) + 1) // 2)
    counts = {f"The structure {name!r}": sum(label in e.masks for e in examples) for label, name in structures.items()}
    for name in dict.fromkeys(name for e in examples for name in (*e.drawing.points, *e.drawing.curves)):
        counts[f"The landmark {name!r}"] = sum(name in e.drawing.points or name in e.drawing.curves for e in examples)
    problems = [
        f"{what} is marked in only {count} of the {len(examples)} training cases; it needs at least {least}."
        for what, count in counts.items()
        if count < least
    ]
    if problems:
        raise GraphSegError("\n".join(problems))
