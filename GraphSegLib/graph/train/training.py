"""Training: from annotated cases to one graph for the named points and one for each region."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ...appearance.intensity import looks_calibrated
from ...appearance.region_views import scarcity
from ...errors import UsageError
from ...geometry import masks
from ...geometry.drawing import point_table
from ...geometry.image import Image
from ...method.examples import Example, check_examples
from ...method.settings import MIN_CASES, Settings
from ...progress import Progress, share, silent, span, threaded
from ..hierarchy import windowed, with_centres
from ..model import GraphModel, Group, RegionModel
from ..settings import FitSettings, RegionSettings, RegrowthSettings
from .between import Between, check_joinable, edges_between
from .graphs import NamedEdges
from .points import named_shapes, train_points
from .preparation import choose_frame, in_frame, without_margins
from .regions import MatchedRegion, Overlaps, examples_of, train_together, train_with_profiles

# Regions that share less of the smaller one than this only touch.
MIN_OVERLAP = 0.05
MAX_NEIGHBOURS = 16


def _overlapping_labels(examples: Sequence[Example], labels: Sequence[int]) -> list[set[int]]:
    def shared(*pair: Image) -> float:
        small, large = sorted(pair, key=masks.size)
        return float(masks.painted([large], small.grid)[small.array].mean())

    cases = [{**example.neighbours, **example.masks} for example in examples]
    return [
        {a, b}
        for a, b in combinations(labels, 2)
        if any(shared(case[a], case[b]) > MIN_OVERLAP for case in cases if a in case and b in case)
    ]


def _neighbours(examples: Sequence[Example]) -> list[int]:
    """Return the largest of the labels that are not to be found, but that enough cases have to learn them."""
    sizes = defaultdict(list)
    for example in examples:
        for label, mask in example.neighbours.items():
            sizes[label].append(masks.size(mask))
    usable = [label for label in sizes if len(sizes[label]) >= min(MIN_CASES, len(examples))]
    return sorted(usable, key=lambda label: -np.median(sizes[label]))[:MAX_NEIGHBOURS]


def _train_regions(
    regions: Sequence[MatchedRegion], overlaps: Overlaps, between: Between, settings: Settings, progress: Progress
) -> tuple[list[Group], list[RegionModel]]:
    """Learned regions share a locator, unless each needs a window or a rotation of its own."""
    if settings.appearance == "profiles":
        check_joinable(between.edges, [], between.landmarks)
        reports = [share(progress, k, len(regions), f"{each.region.name}: ") for k, each in enumerate(regions)]
        return [], [train_with_profiles(each, settings, report) for each, report in zip(regions, reports, strict=True)]
    windowed, members = "hierarchical" in settings.variants, defaultdict(list)
    for each in regions:
        members[each.region.label if windowed or each.alignment.transform_type != "translation" else None].append(each)
    joined = [] if windowed else [[each.region.name for each in together] for together in members.values()]
    check_joinable(between.edges, joined, between.landmarks)
    groups, models = [], []
    for number, together in enumerate(members.values()):
        neighbours = [] if windowed else _neighbours(examples_of(together))
        group, trained = train_together(
            together,
            neighbours,
            overlaps,
            Between() if windowed else between,
            settings,
            share(progress, number, len(members)),
        )
        groups.append(group)
        models += trained
    return groups, models


def train_graph_model(
    examples: Sequence[Example],
    structures: Mapping[int, str],
    graph: NamedEdges | None = None,
    settings: Settings = Settings(),  # noqa: B008 - it is frozen
    progress: Progress = silent,
) -> GraphModel:
    """Train on the cases' drawings and on their masks of `structures`, which names each label value."""
    check_examples(examples, structures)
    if settings.calibrated is None:
        settings = replace(settings, calibrated=all(threaded(lambda e: looks_calibrated(e.image()), examples)))
    margin_level = None
    if examples[0].grid.ndim == 2 and not settings.calibrated:
        examples, margin_level = without_margins(examples)
    frame = choose_frame(examples)
    examples = [in_frame(example, frame) for example in examples]

    if settings.unenhanced and not (settings.calibrated and structures):
        raise UsageError("--unenhanced applies only to regions in CT.")
    if "hierarchical" in settings.variants and not structures:
        raise UsageError("--variant hierarchical applies only to regions, but the dataset has only points.")

    hierarchical = "hierarchical" in settings.variants
    names, points = point_table([example.drawing for example in examples], examples[0].grid.ndim)
    if hierarchical:
        examples = [with_centres(example, structures) for example in examples]
    drawn = [example for example in examples if example.drawing.points or example.drawing.curves]
    start = 1 / (1 + len(structures)) * bool(drawn)
    landmarks, shapes, contours = named_shapes(drawn) if drawn else ([], np.zeros((0, 0, 0)), [])
    by_case = {example.name: shapes[case] for case, example in enumerate(drawn)}
    between = Between(landmarks, by_case, names, edges_between(graph or (), structures.values(), landmarks))
    report = span(progress, 0, start, "landmarks: ")
    named = train_points(drawn, landmarks, shapes, contours, graph or (), settings, report) if drawn else None
    matched, windows, progress = list[MatchedRegion](), {}, span(progress, start, 1)
    sizes = {
        label: np.median([masks.size(e.masks[label]) for e in examples if label in e.masks]) for label in structures
    }
    for number, (label, name) in enumerate(sorted(structures.items(), key=lambda item: -sizes[item[0]])):
        cases = [case for case, example in enumerate(examples) if label in example.masks]
        chosen = [examples[case] for case in cases]
        if hierarchical:
            chosen, windows[label] = windowed(chosen, label, name)
        report = share(span(progress, 0, 0.15), number, len(structures), f"{name}: ")
        matched.append(
            MatchedRegion.of(chosen, label, name, points[cases], graph or (), next(iter(matched), None), report)
        )
    overlaps = _overlapping_labels(examples, [*structures, *_neighbours(examples)])
    groups, trained = _train_regions(matched, overlaps, between, settings, span(progress, 0.15, 1))
    models, regions = {each.region.label: each for each in trained}, []
    for label in structures:
        vertices = dict(zip(names, models[label].anchors, strict=True))
        anchors = np.array([vertices.get(point, -1) for point in (named.landmark_names if named else ())], int)
        shared = tuple(other for other in structures if {label, other} in overlaps)
        region = replace(models[label].region, overlaps=shared)
        regions.append(replace(models[label], region=region, anchors=anchors, window=windows.get(label)))
    # A locator that has seen few cases is unsure of most others, so its doubt marks a case, but hardly refuses it.
    judging = RegionSettings(implausible=RegionSettings.implausible * (1 - scarcity(len(examples))) ** 4)
    # Only in CT does an even grey value mean one tissue, and only networks that know enough cases can trim it.
    regrows = groups and settings.calibrated and examples[0].grid.ndim == 3 and not scarcity(len(examples))
    fitting = FitSettings(region=judging, regrowth=RegrowthSettings() if regrows else RegrowthSettings(steps=0))
    return GraphModel(named, tuple(regions), tuple(groups), frame, margin_level, fitting)
