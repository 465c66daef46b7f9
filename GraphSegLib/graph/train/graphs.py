"""What the graphs of named points and of regions have in common."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ...geometry.graph import unique_edges
from ...geometry.image import Array
from ...method.examples import Example
from ...shape.change import learn_change
from ..model import Level
from ..settings import PairSettings

type NamedEdges = Sequence[tuple[str, str]]

CANDIDATE_MARGIN = 30.0
OUTLIER_RANGES = 4.0


def edges_among(names: Sequence[str], graph: NamedEdges) -> Array:
    numbers = {name: number for number, name in enumerate(names)}
    return unique_edges(np.array([(numbers[a], numbers[b]) for a, b in graph if a in numbers and b in numbers]))


def with_variants(level: Level, variants: Sequence[str]) -> Level:
    margin, outlier = "variable-candidates" in variants, "outlier-candidate" in variants
    return replace(level, margin=CANDIDATE_MARGIN if margin else None, outlier=OUTLIER_RANGES if outlier else None)


def change_between_pairs(examples: Sequence[Example], shapes: Array, edges: Array) -> float | None:
    pairs = [
        (a, b)
        for a, b in combinations(range(len(examples)), 2)
        if examples[a].patient is not None and examples[a].patient == examples[b].patient
    ]
    return learn_change(shapes[np.array(pairs, int).reshape(-1, 2)], edges, PairSettings().smoothness)
