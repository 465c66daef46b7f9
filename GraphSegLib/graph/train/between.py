"""Training the graph between structures: the regions that share a locator, their neighbours and the named points."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np

from ...appearance.region_views import LabelledScan
from ...errors import GraphSegError
from ...geometry.image import Array, transform
from ..anatomy import Anatomy, learn_anatomy
from ..hierarchy import centre_name
from .graphs import NamedEdges


@dataclass(frozen=True)
class Between:
    """The model's `landmarks` that are no region's, with their (n, d) positions by case, and which are `named`.

    `edges` are the user's between a region and anything else, a region being its centre; if none, all are learned.
    """

    landmarks: Sequence[str] = ()
    shapes: Mapping[str, Array] = field(default_factory=dict)
    named: Collection[str] = ()
    edges: NamedEdges = ()


def edges_between(graph: NamedEdges, regions: Collection[str], landmarks: Collection[str]) -> list[tuple[str, str]]:
    """Return the edges that join a region, by its name or by one of its landmarks, to another structure."""

    def node(name: str) -> str:
        owners = (each for each in (name, name.rpartition("-")[0], name.removesuffix(" centre")) if each in regions)
        return name if name in landmarks else centre_name(next(owners, name))

    joined = ((node(a), node(b)) for a, b in graph)
    return list(dict.fromkeys((a, b) for a, b in joined if a != b and not {a, b} <= {*landmarks}))


def check_joinable(edges: NamedEdges, groups: Sequence[Collection[str]], landmarks: Collection[str]) -> None:
    """Refuse an edge that no graph could hold. `groups` has the names of the regions that share a locator."""
    for a, b in edges:
        if not any({a, b} <= {*map(centre_name, group), *landmarks} for group in groups):
            raise GraphSegError(
                f"The graph joins {a!r} to {b!r}. Edges between structures need the learned appearance, "
                "no hierarchy, and regions that lie in one pose."
            )


def train_anatomy(
    cases: Mapping[str, LabelledScan], poses: Array, outputs: Mapping[int, str], pieces: Sequence[int], between: Between
) -> Anatomy | None:
    """Learn from the `cases` by name, which lie in `poses`. `outputs` names the locator's labels; neighbours, ""."""
    centres = list(map(centre_name, outputs.values()))
    own = [edge for edge in between.edges if {*edge} <= {*centres, *between.landmarks}]
    wanted = {name for edge in own for name in edge} if between.edges else between.named
    points = [k for k, name in enumerate(between.landmarks) if name in wanted]
    names = [*centres, *(between.landmarks[k] for k in points)]
    positions = np.full((len(cases), len(names), poses.shape[1] - 1), np.nan)
    for row, pose, (name, case) in zip(positions, poses, cases.items(), strict=True):
        for node, label in enumerate(outputs):
            if label in case.truths:
                row[node] = case.truths[label].inside.mean(0)
        if name in between.shapes:
            row[len(outputs) :] = transform(pose, between.shapes[name][points])
    regions = range(len(outputs))
    pairs = [*combinations(regions, 2), *product(regions, range(len(outputs), len(names)))]
    if between.edges:
        pairs = sorted({(min(pair), max(pair)) for pair in ([names.index(end) for end in edge] for edge in own)})
    sizes = [
        np.median([case.truths[label].volume for case in cases.values() if label in case.truths]) for label in outputs
    ]
    return learn_anatomy(pieces, np.array(sizes), points, positions, pairs)
