"""Deciding which segments of different cases are the same structure."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from statistics import mode

from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.image import Image
from ..io.labels import Segment


def _key(segment: Segment) -> Hashable:
    """Return what identifies a segment across cases: its name in any letter case, else its colour, else None."""
    return (
        segment.name.casefold()
        if segment.name and not segment.name.isdecimal()
        else segment.color
        if not segment.name
        else None
    )


def _usual_values(cases: Sequence[Sequence[Segment]]) -> dict[Hashable, int]:
    """Give each name or colour its usual value, or the next free one."""
    counts = Counter((_key(segment), segment.value) for case in cases for segment in case if _key(segment))
    values: dict[Hashable, int] = {}
    for (key, value), _ in counts.most_common():
        if key not in values and value not in values.values():
            values[key] = value
    used = {segment.value for case in cases for segment in case}
    for key, _ in counts:
        if key not in values:
            values[key] = max(used | set(values.values())) + 1
    return values


def unify(
    cases: Sequence[Sequence[Segment]], colored_as: Sequence[Sequence[Segment]] = ()
) -> tuple[dict[int, str], list[dict[int, Image]]]:
    """Return each structure's name by its value, and each case's masks by value. One without a name has its number.

    Segments match by name, else by colour, else by value. A colour that the cases `colored_as` have gets their value.
    """
    values = _usual_values(cases)
    values |= {key: value for key, value in _usual_values(colored_as).items() if isinstance(key, tuple)}
    every = [segment for case in cases for segment in case]
    # Binary masks are saved as 1 by some tools and as 255 by others.
    binary = all(len(case) <= 1 for case in cases) and {each.value for each in every} == {1, 255} and not values
    usual = mode(each.value for each in every) if binary else None
    names: dict[int, str] = {}
    by_value = []
    for case in cases:
        own = defaultdict(list)
        for segment in case:
            own[value := usual or values.get(_key(segment), _plain_value(segment))].append(segment.mask)
            if names.get(value, "0").isdecimal():
                names[value] = segment.name or str(value)
        by_value.append(
            {
                value: found[0] if len(found) == 1 else masks.PackedMask(masks.union(found))
                for value, found in own.items()
            }
        )
    return dict(sorted(names.items())), by_value


def _plain_value(segment: Segment) -> int:
    """A .seg.nrrd names a plain label by its number, and Slicer may since have given it another value."""
    return int(segment.name) if segment.name and segment.name.isdecimal() and int(segment.name) else segment.value


def choices(wanted: Sequence[str | int] | str | int) -> list[str]:
    return list(map(str, [wanted] if isinstance(wanted, str | int) else wanted))


def merged(
    names: Mapping[int, str], cases: Sequence[Mapping[int, Image]]
) -> tuple[dict[int, str], list[dict[int, Image]]]:
    """Join the values that share a name, in any letter case, under the least of them."""
    least = {
        value: min(other for other in names if names[other].casefold() == name.casefold())
        for value, name in names.items()
    }
    joined = []
    for case in cases:
        own = defaultdict(list)
        for value, mask in case.items():
            own[least.get(value, value)].append(mask)
        joined.append(
            {
                value: found[0] if len(found) == 1 else masks.PackedMask(masks.union(found))
                for value, found in own.items()
            }
        )
    return {value: name for value, name in names.items() if least[value] == value}, joined


def select(structures: dict[int, str], wanted: Sequence[str | int] | str | int) -> dict[int, str]:
    """Apply `--label` choices: a value N, N=NAME, or a segment's NAME. NAME also names a set's only, unnamed, label.

    Several values may get one name; `merged` then makes them one structure.
    """
    chosen, wanted = {}, choices(wanted)
    by_name = {name.casefold(): value for value, name in structures.items()}
    for choice in wanted:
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
    return chosen or structures
