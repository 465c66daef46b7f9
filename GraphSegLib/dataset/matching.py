"""Pairing annotations with images whose names differ from theirs by a constant prefix or suffix."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

SEPARATORS = "/_-. "
# A word ends at a separator, and between a letter and a digit.
WORDS = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)


def _words(name: str) -> tuple[str, ...]:
    return tuple(str(int(word)) if word.isdecimal() else word.casefold() for word in WORDS.findall(name))


def _in_common(names: Sequence[tuple[str, ...]]) -> int:
    return sum(1 for _ in takewhile(lambda words: len({*words}) == 1, zip(*names, strict=False)))


def _varying(names: Collection[str]) -> dict[str, slice]:
    """Return which words of each name are left without those that all start or end with."""
    every = [_words(name) for name in names]
    start = _in_common(every)
    end = _in_common([each[start:][::-1] for each in every])
    return {name: slice(start, len(words) - end) for name, words in zip(names, every, strict=True)}


def _keys(cases: Collection[str]) -> dict[tuple[str, ...], set[str]]:
    """Return the cases by the words that may stand for them: the whole name, or the part that varies."""
    keys = defaultdict(set)
    for case, varying in _varying(cases).items():
        # A lone name has no varying part, so its number stands for it.
        numbers = tuple(word for word in _words(case) if word.isdecimal())[:1] * (len(cases) == 1)
        for key in filter(None, [_words(case), _words(case)[varying], numbers]):
            keys[key].add(case)
    return keys


def _owners(name: str, keys: Mapping[tuple[str, ...], set[str]]) -> dict[tuple[str, ...], tuple[set[str], int]]:
    """Return each pattern that the name has with a case's key cut out, with that key's cases and length."""
    words = _words(name)
    spans = [(a, b) for a in range(len(words)) for b in range(a + 1, len(words) + 1) if words[a:b] in keys]
    return {(*words[:a], "\0", *words[b:]): (keys[words[a:b]], b - a) for a, b in spans}


def match_names(cases: Collection[str], files: Mapping[str, Path], problems: list[str]) -> dict[str, dict[str, Path]]:
    """Give each file, by its name or its path within its folder, to its case.

    The files of a case are told apart by what varies among them: the structure's name, or nothing.
    """
    keys, chosen = _keys(cases), dict[str, tuple[str, tuple[str, ...]]]()
    options = {
        name: _owners(name, keys) or ({("\0", *_words(name)): ({*cases}, 0)} if len(cases) == 1 else {})
        for name in files
    }
    uses = Counter(pattern for own in options.values() for pattern in own)
    for name, own in options.items():
        # A name such as rib_2 holds a case's number too, but only the right pattern recurs in every case.
        ranks = {pattern: (length, uses[pattern], -pattern.index("\0")) for pattern, (_, length) in own.items()}
        if not own:
            problems.append(f"{files[name]} has no image whose name it shares.")
        elif len(owners := own[best := max(ranks, key=ranks.__getitem__)][0]) > 1:
            problems.append(f"{files[name]} could belong to {' or '.join(map(repr, sorted(owners)))}.")
        else:
            chosen[name] = next(iter(owners)), best
    patterns = {pattern: "".join(pattern).replace("\0", "") for _, pattern in chosen.values()}
    varying = _varying(set(patterns.values()))
    structures = {pattern: "".join(_words(text)[varying[text]]).strip(SEPARATORS) for pattern, text in patterns.items()}
    paired: dict[str, dict[str, Path]] = defaultdict(dict)
    for name, (case, pattern) in chosen.items():
        if (earlier := paired[case].setdefault(structures[pattern], files[name])) != files[name]:
            problems.append(f"{earlier} and {files[name]} are both for the case {case!r}.")
    if len(patterns) > 1 and (not all(structures.values()) or max(map(len, paired.values())) == 1):
        first, second = list({pattern: files[name] for name, (_, pattern) in chosen.items()}.values())[:2]
        problems.append(
            f"{first} and {second} are named in different ways, so it is unclear whether they mark the same; "
            "list each case's files in a CSV."
        )
    return dict(paired)
