"""Training: from annotated cases to one graph for the named points and one for each region."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ...appearance.cascade_training import measure_variation, plan_layouts, train_cascade
from ...appearance.intensity import Pyramid, looks_calibrated
from ...appearance.learned_region import BorderSettings, LearnedRegion
from ...appearance.profiles import Profiles
from ...appearance.votes import SPACINGS, Votes, frame_radius, train_votes
from ...correspondence.from_curves import pseudo_landmarks
from ...correspondence.from_masks import correspond
from ...errors import GraphSegError, UsageError
from ...geometry import masks
from ...geometry.drawing import point_table
from ...geometry.filters import resample, shrink
from ...geometry.graph import chain, unique_edges
from ...geometry.image import Array, Image
from ...geometry.mesh import Mesh
from ...geometry.pose import align, radius
from ...method.examples import Example, check_examples
from ...method.interface import Contour, Region
from ...method.settings import MIN_CASES, Settings
from ...progress import Progress, share, silent, span, threaded
from ...shape.change import learn_change
from ...shape.edges import learn_shape
from ...shape.topology import learn_graph
from ..hierarchy import windowed, with_centres
from ..model import GraphModel, Level, PointsModel, RegionModel
from ..settings import FitSettings, PairSettings
from .preparation import choose_alignment, choose_frame, choose_grey, finest_spacing, in_frame, load_scans
from .profile_training import plan_profiles, train_profiles

NamedEdges = Sequence[tuple[str, str]]


# A contour can take any region's outline, but a surface of fixed topology would close real tunnels, such as vessels.
GRAPH_SHARE = {2: 0.6, 3: 0.15}
# The step and the reach of a region's graph search, in the second pass's voxels.
SEARCH = {2: (0.6, 4.8), 3: (0.8, 0.8)}
CANDIDATE_MARGIN = 30.0
OUTLIER_RANGES = 4.0
# Regions that share less of the smaller one than this only touch.
MIN_OVERLAP = 0.05


def _edges_among(names: Sequence[str], graph: NamedEdges) -> Array:
    numbers = {name: number for number, name in enumerate(names)}
    for a, b in graph:
        if (a in numbers) != (b in numbers):
            inside, outside = (a, b) if a in numbers else (b, a)
            raise GraphSegError(
                f"The graph joins {inside!r} to {outside!r}, which is no landmark of the same structure."
            )
    return unique_edges(np.array([(numbers[a], numbers[b]) for a, b in graph if a in numbers]))


def _named_shapes(examples: Sequence[Example]) -> tuple[list[str], Array, list[Contour]]:
    """Return the named points and the curves' pseudo-landmarks: names, (s, n, d) positions, and the curves."""
    drawings, cases = [example.drawing for example in examples], [example.name for example in examples]
    named, points = point_table(drawings, examples[0].grid.ndim)
    columns = dict(zip(named, points.swapaxes(0, 1), strict=True))
    contours = []
    for curve in dict.fromkeys(name for drawing in drawings for name in drawing.curves):
        drawn = [drawing.curves.get(curve) for drawing in drawings]
        labels, positions = pseudo_landmarks(curve, drawn, cases, named, points)
        columns.update(zip(labels, positions.swapaxes(0, 1), strict=True))
        order = np.array([list(columns).index(label) for label in labels])
        contours.append(Contour(curve, order, next(each for each in drawn if each is not None).closed))
    return list(columns), np.stack(list(columns.values()), 1), contours


def with_variants(level: Level, variants: Sequence[str]) -> Level:
    margin, outlier = "variable-candidates" in variants, "outlier-candidate" in variants
    return replace(level, margin=CANDIDATE_MARGIN if margin else None, outlier=OUTLIER_RANGES if outlier else None)


def _change_between_pairs(examples: Sequence[Example], shapes: Array, edges: Array) -> float | None:
    pairs = [
        (a, b)
        for a, b in combinations(range(len(examples)), 2)
        if examples[a].patient is not None and examples[a].patient == examples[b].patient
    ]
    return learn_change(shapes[np.array(pairs, int).reshape(-1, 2)], edges, PairSettings().smoothness)


def train_points(
    examples: Sequence[Example], graph: NamedEdges | None, settings: Settings, progress: Progress
) -> PointsModel:
    names, shapes, contours = _named_shapes(examples)
    alignment = choose_alignment(shapes, "similarity" if len(names) > 2 else "translation")
    posed, ndim = alignment.apply(shapes), shapes.shape[2]
    if graph is not None:
        edges = _edges_among(names, graph)
    else:
        drawn = [contour.landmarks[chain(len(contour.landmarks), contour.closed)] for contour in contours]
        edges = learn_graph(posed, np.vstack([np.zeros((0, 2), int), *drawn]))

    finest = finest_spacing(examples)
    frame = frame_radius(np.nanmean(posed, 0), examples[0].grid)
    spacing = np.maximum(finest, frame * SPACINGS[ndim][-1] / 1.5)
    grey = choose_grey(examples, [shape[np.isfinite(shape).all(1)] for shape in shapes], bool(settings.calibrated))
    scans = load_scans(examples, grey, spacing, alignment.poses, span(progress, 0, 0.05))
    report = span(progress, 0.05, 1)
    appearance: Votes | Profiles
    if settings.appearance == "profiles":
        plan = plan_profiles(frame, float(finest.min()), ndim)
        appearance, levels = train_profiles(scans, posed, edges, *plan, settings.rho, False, report)
    else:
        size_spread = float(np.log(np.abs(np.linalg.det(alignment.poses))).std() / ndim)
        rng = np.random.default_rng(settings.seed)
        appearance = train_votes(scans, posed, bool(settings.calibrated), size_spread, settings.effort, rng, report)
        first, *finer = appearance.voters
        levels = (
            Level(first.spacing / 2, first.reach / 2, 3, 150, 0.25),
            *(Level(voter.spacing / (5 - ndim), voter.reach * 0.6, 0, 150, 0.25) for voter in finer),
        )
    placed = align(shapes if len(alignment.rotations) == 1 else posed, "translation")[0]
    return PointsModel(
        landmark_names=tuple(names),
        shape=learn_shape(posed, placed, edges, settings.variants),
        grey=grey,
        spacing=spacing,
        appearance=appearance,
        levels=tuple(with_variants(level, settings.variants) for level in levels),
        transform_type=alignment.transform_type,
        rotations=alignment.rotations,
        change=_change_between_pairs(examples, posed, edges),
        contours=tuple(contours),
    )


def train_region(
    examples: Sequence[Example],
    label: int,
    name: str,
    points: Array,
    graph: NamedEdges,
    settings: Settings,
    progress: Progress,
) -> RegionModel:
    """Train the graph of one label. The cases' named (s, k, d) `points` anchor its outline."""
    regions = [example.masks[label] for example in examples]
    matched = correspond(regions, points, span(progress, 0, 0.15), [example.image for example in examples])
    alignment = choose_alignment(matched.shapes, "translation")
    posed = alignment.apply(matched.shapes)
    aligned, ndim = align(posed, "similarity")[0], posed.shape[2]
    names = tuple(f"{name}-{number + 1}" for number in range(posed.shape[1]))
    edges = _edges_among(names, graph)
    edges = edges if len(edges) else Mesh(aligned[0], matched.cells).edges

    sizes, finest = [masks.size(region) for region in regions], finest_spacing(examples)
    scan_size = float(np.median([np.prod(example.grid.shape) * example.grid.voxel_size for example in examples]))
    layouts = plan_layouts(float(np.median(sizes)), scan_size, finest, bool(settings.calibrated))
    spacing = layouts[-1].spacing
    inner = [region.grid.to_world(np.argwhere(region.array)[:: region.array.size // 20_000 + 1]) for region in regions]
    grey = choose_grey(examples, inner, bool(settings.calibrated))
    scans = load_scans(examples, grey, spacing, alignment.poses, span(progress, 0.15, 0.2))
    report = span(progress, 0.2, 1)
    appearance: LearnedRegion | Profiles
    if settings.appearance == "profiles":
        plan = plan_profiles(radius(aligned.mean(0)), float(finest.min()), ndim)
        appearance, levels = train_profiles(scans, posed, edges, *plan, settings.rho, True, report)
    else:
        margin = 3 * layouts[0].spacing.max()
        truths = [
            Pyramid(_soft(region, spacing, margin).moved(pose))
            for region, pose in zip(regions, alignment.poses, strict=True)
        ]
        ignored = [
            Pyramid(_soft(each.ignored, spacing, margin).moved(pose)) if each.ignored else None
            for each, pose in zip(examples, alignment.poses, strict=True)
        ]
        variation = measure_variation(scans, truths, grey, settings.unenhanced)
        rng = np.random.default_rng(settings.seed)
        passes, confidence = train_cascade(
            scans, truths, ignored, layouts, variation, matched.pieces, settings.effort, rng, report
        )
        appearance = LearnedRegion(
            passes[0],
            passes[1],
            passes[2],
            matched.cells,
            matched.pieces,
            confidence,
            GRAPH_SHARE[ndim],
            BorderSettings(),
        )
        step, reach = (voxels * float(layouts[1].spacing.min()) for voxels in SEARCH[ndim])
        levels = (Level(step, reach, 0, 60, 1.0),)
    return RegionModel(
        landmark_names=names,
        shape=learn_shape(aligned, posed, edges, settings.variants),
        grey=grey,
        spacing=spacing,
        appearance=appearance,
        levels=tuple(with_variants(level, settings.variants) for level in levels),
        transform_type=alignment.transform_type,
        rotations=alignment.rotations,
        change=_change_between_pairs(examples, posed, edges),
        region=Region(name, label, tuple(np.quantile(sizes, [0, 0.5, 1]).tolist())),
        cells=matched.cells,
        pieces=matched.pieces,
        anchors=matched.anchors,
    )


def _soft(mask: Image, spacing: Array, margin: float) -> Image:
    return shrink(mask.canonical().padded(int(margin / mask.grid.spacing.min()) + 2), spacing)


def _overlapping_labels(examples: Sequence[Example], labels: Sequence[int]) -> list[tuple[int, int]]:
    def shared(a: Image, b: Image) -> float:
        both = np.count_nonzero(a.array & (resample(b, a.grid) > 0.5)) * a.grid.voxel_size
        return both / min(masks.size(a), masks.size(b))

    return [
        (a, b)
        for a, b in combinations(labels, 2)
        if any(shared(e.masks[a], e.masks[b]) > MIN_OVERLAP for e in examples if a in e.masks and b in e.masks)
    ]


def train_graph_model(
    examples: Sequence[Example],
    structures: Mapping[int, str],
    graph: NamedEdges | None = None,
    settings: Settings = Settings(),  # noqa: B008 - it is frozen
    progress: Progress = silent,
) -> GraphModel:
    """Train on the cases' drawings and on their masks of `structures`, which names each label value."""
    check_examples(examples, structures, MIN_CASES)
    frame = choose_frame(examples)
    examples = [in_frame(example, frame) for example in examples]
    if settings.calibrated is None:
        settings = replace(settings, calibrated=all(threaded(lambda e: looks_calibrated(e.image()), examples)))

    if settings.unenhanced and not (settings.calibrated and structures):
        raise UsageError("--unenhanced applies only to regions in CT.")
    if "hierarchical" in settings.variants and not structures:
        raise UsageError("--variant hierarchical applies only to regions, but the dataset has only points.")

    hierarchical = "hierarchical" in settings.variants
    names, points = point_table([example.drawing for example in examples], examples[0].grid.ndim)
    if hierarchical:
        examples = [with_centres(example, structures) for example in examples]
    drawn = [example for example in examples if example.drawing.points or example.drawing.curves]
    count = len(structures) + bool(drawn)
    named = train_points(drawn, graph, settings, share(progress, 0, count, "landmarks: ")) if drawn else None
    overlaps, regions = _overlapping_labels(examples, list(structures)), []
    for number, (label, name) in enumerate(structures.items(), bool(drawn)):
        cases = [case for case, example in enumerate(examples) if label in example.masks]
        chosen, window = [examples[case] for case in cases], None
        if hierarchical:
            chosen, window = windowed(chosen, label, name)
        report = share(progress, number, count, f"{name}: ")
        model = train_region(chosen, label, name, points[cases], graph or (), settings, report)
        vertices = dict(zip(names, model.anchors, strict=True))
        anchors = np.array([vertices.get(point, -1) for point in (named.landmark_names if named else ())], int)
        region = replace(model.region, overlaps=tuple(a + b - label for a, b in overlaps if label in (a, b)))
        regions.append(replace(model, region=region, anchors=anchors, window=window))
    return GraphModel(named, tuple(regions), frame, FitSettings())
