"""Training the graph of the named points and drawn curves."""

from collections.abc import Sequence

import numpy as np

from ...appearance.profiles import Profiles
from ...appearance.votes import SPACINGS, Votes, frame_radius, train_votes
from ...correspondence.from_curves import pseudo_landmarks
from ...geometry.drawing import point_table
from ...geometry.graph import chain
from ...geometry.image import Array
from ...geometry.pose import align
from ...method.examples import Example
from ...method.interface import Contour
from ...method.settings import Settings
from ...progress import Progress, span
from ...shape.edges import learn_shape
from ...shape.topology import learn_graph
from ..model import Level, PointsModel
from .graphs import NamedEdges, change_between_pairs, edges_among, with_variants
from .preparation import choose_alignment, choose_grey, finest_spacing, load_scans
from .profile_training import plan_profiles, train_profiles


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


def train_points(
    examples: Sequence[Example], graph: NamedEdges | None, settings: Settings, progress: Progress
) -> PointsModel:
    names, shapes, contours = _named_shapes(examples)
    alignment = choose_alignment(shapes, "similarity" if len(names) > 2 else "translation")
    posed, ndim = alignment.apply(shapes), shapes.shape[2]
    if graph is not None:
        edges = edges_among(names, graph)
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
        change=change_between_pairs(examples, posed, edges),
        contours=tuple(contours),
    )
