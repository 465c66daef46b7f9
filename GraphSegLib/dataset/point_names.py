"""Matching points that Slicer named automatically, after the list that holds them: F-1, F_1-1 or skull07-1."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..geometry.drawing import Drawing
from ..geometry.image import Array
from ..method.settings import MIN_CASES

NUMBERED = re.compile(r"(.*)[-_](\d+)")
DEFAULT_LIST = re.compile(r"(F|P|MarkupsFiducial|PointList)(_\d+)?")


def _numbering(points: Mapping[str, Array]) -> tuple[str, list[int]] | None:
    """Return the stem and the numbers of names that differ only in a number at their end."""
    found = [match for name in points if (match := NUMBERED.fullmatch(name))]
    if not found or len(found) < len(points) or len({match[1] for match in found}) > 1:
        return None
    return found[0][1], [int(match[2]) for match in found]


def _common_numbers(numbers: Sequence[list[int]]) -> list[list[int]] | None:
    """Return each list's own numbers if one list has them all; else its places, if all lists are equally long."""
    longest = max(map(len, numbers))
    if len({number for own in numbers for number in own}) == longest:
        return list(numbers)
    return [list(range(1, longest + 1))] * len(numbers) if all(len(own) == longest for own in numbers) else None


def with_common_names(drawings: Sequence[Drawing], problems: list[str]) -> list[Drawing]:
    """Rename the points to point-1, point-2 and so on if each case has numbered them after a list of its own."""
    drawn = [each for each in drawings if each.points]
    numberings = [found for each in drawn if (found := _numbering(each.points))]
    stems = Counter(stem for stem, _ in numberings)
    # Stems that each recur, such as left and right, are the user's own names.
    meant = all(count >= MIN_CASES and not DEFAULT_LIST.fullmatch(stem) for stem, count in stems.items())
    # Slicer goes on counting after a point is deleted, so even one list's name may carry other numbers.
    recounted = len({number for _, own in numberings for number in own}) > max(
        (len(own) for _, own in numberings), default=0
    )
    if (
        len(numberings) < len(drawn)
        or meant
        or (len(stems) < 2 and not (recounted and all(map(DEFAULT_LIST.fullmatch, stems))))
    ):
        return list(drawings)
    if (numbers := _common_numbers([own for _, own in numberings])) is None:
        problems.append(
            "The points' names differ between the cases, as Slicer's automatic names do, and so does their number; "
            "give each landmark one name in all cases."
        )
        return list(drawings)
    renamed = iter(numbers)
    return [
        replace(each, points={f"point-{k}": at for k, at in zip(next(renamed), each.points.values(), strict=True)})
        if each.points
        else each
        for each in drawings
    ]


def under_names_of(truth: Mapping[str, Array], found: Mapping[str, Array]) -> Mapping[str, Array]:
    """Return the `found` points by the names of `truth`: by name in any letter case, or else by automatic number."""
    names = {name.casefold(): name for name in truth} | {name: name for name in truth}
    if matched := {names[key]: at for name, at in found.items() for key in (name.casefold(), name) if key in names}:
        return matched
    ours, theirs = _numbering(truth), _numbering(found)
    if not ours or not theirs or not (numbers := _common_numbers([ours[1], theirs[1]])):
        return {}
    by_number = dict(zip(numbers[1], found.values(), strict=True))
    return {name: by_number[number] for name, number in zip(truth, numbers[0], strict=True) if number in by_number}
