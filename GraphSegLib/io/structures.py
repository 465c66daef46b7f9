"""Deciding which segments of different cases are the same structure."""

from collections import Counter
from collections.abc import Sequence
from statistics import mode

from ..errors import GraphSegError
from ..geometry.image import Image
from .labels import Segment


def _value_of_names(cases: Sequence[Sequence[Segment]]) -> dict[str, int]:
    """Give each segment name its usual value, or the next free one."""
    counts = Counter((segment.name, segment.value) for case in cases for segment in case if segment.name)
    values: dict[str, int] = {}
    for (name, value), _ in counts.most_common():
        if name not in values and value not in values.values():
            values[name] = value
    used = {segment.value for case in cases for segment in case}
    for name, _ in counts:
        if name not in values:
            values[name] = max(used | set(values.values())) + 1
    return values


def unify(cases: Sequence[Sequence[Segment]]) -> tuple[dict[int, str], list[dict[int, Image]]]:
    """Return each label value's name, and each case's masks by value. Named segments match by name, others by value."""
    values = _value_of_names(cases)
    # Binary masks are saved as 1 by some tools and as 255 by others.
    binary = (
        all(len(case) <= 1 for case in cases) and {s.value for case in cases for s in case} == {1, 255} and not values
    )
    usual = mode(segment.value for case in cases for segment in case) if binary else None
    masks = [
        {usual or values.get(segment.name or "", segment.value): segment.mask for segment in case} for case in cases
    ]
    names = {value: name for name, value in values.items()}
    return {value: names.get(value, str(value)) for value in sorted({value for case in masks for value in case})}, masks


def select(structures: dict[int, str], wanted: Sequence[str | int]) -> dict[int, str]:
    """Apply `--label` choices: a value N, N=NAME, or a segment's NAME. NAME also names a set's only, unnamed, label."""
    chosen = {}
    by_name = {name.casefold(): value for value, name in structures.items()}
    for choice in map(str, wanted):
        key, _, name = (text.strip() for text in choice.partition("="))
        if key.isdecimal() and int(key) in structures:
            value = int(key)
        elif key.casefold() in by_name:
            value = by_name[key.casefold()]
        elif len(structures) == len(wanted) == 1 and not key.isdecimal() and next(iter(by_name)).isdecimal():
            value, name = next(iter(structures)), name or key
        else:
            present = ", ".join(name if name == str(value) else f"{value}={name}" for value, name in structures.items())
            raise GraphSegError(f"No case has the label {key!r}; the labels are {present or 'none'}.")
        chosen[value] = name or structures[value]
    if len(set(chosen.values())) < len(chosen):
        raise GraphSegError("Two labels were given the same name.")
    return chosen or structures
