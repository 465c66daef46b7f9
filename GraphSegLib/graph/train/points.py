"""Training the graph of the named points and drawn curves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from ...appearance.intensity import Pyramid
from ...appearance.patches import Patches
from ...appearance.profiles import Profiles
from ...appearance.vote_training import train_votes, vote_plan
from ...appearance.votes import Votes, frame_radius
from ...correspondence.from_curves import pseudo_landmarks
from ...correspondence.registration import Anchors
from ...geometry.drawing import point_table
from ...geometry.graph import chain
from ...geometry.image import Array
from ...geometry.pose import align
from ...method.examples import Example
from ...method.interface import Contour
from ...method.settings import Settings
from ...progress import Progress, span, threaded
from ...shape.edges import learn_shape
from ...shape.topology import learn_graph
from ..fit.landmarks import FitInput, LandmarkFit
from ..model import Level, MismatchScale, PointsModel
from ..settings import FitSettings
from .graphs import NamedEdges, change_between_pairs, edges_among, with_variants
from .preparation import choose_alignment, choose_grey, finest_spacing, load_scans
from .profile_training import plan_profiles, train_profiles

CALIBRATION_CASES, PATCH_CASES = 6, 30
# Landmarks that match a negative nearly as well, as those of a symmetric phantom do, cannot be judged by their match.
MIN_CHANCE_GAP = 0.3


def named_shapes(examples: Sequence[Example]) -> tuple[list[str], Array, list[Contour]]:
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


def _fit(model: PointsModel, scan: Pyramid) -> LandmarkFit:
    """Return the model's fit to an aligned scan."""
    identity, appearance = np.eye(scan.grid.ndim + 1), cast(Votes | Profiles, model.appearance)
    given = FitInput(lambda pose: appearance.examine(scan), list, identity, Anchors(), FitSettings(), None)
    return LandmarkFit(model, given, identity)


def _with_patches(model: PointsModel, scans: Sequence[Pyramid], shapes: Array) -> PointsModel:
    """Add the search by mean patches if, on cases that are left out of those, it beats the votes."""
    if not isinstance(votes := model.appearance, Votes):
        return model
    spacing, held = float(model.spacing.min()), list(range(0, len(scans), 3))[:CALIBRATION_CASES]
    level = replace(model.levels[-1], step=spacing / 2, radius=3 * spacing)

    def extended(cases: Sequence[int]) -> PointsModel:
        patches = Patches.learn([scans[case] for case in cases], shapes[list(cases)], spacing)
        return replace(model, appearance=replace(votes, patches=patches), levels=(*model.levels, level, level))

    trial = extended([case for case in range(len(scans)) if case not in held][:PATCH_CASES])

    def gain(case: int) -> float:
        fit = _fit(trial, scans[case])
        found = [fit.search(None, fit.anchors, slice(len(model.levels))), fit.found]
        before, after = (np.nanmean(np.linalg.norm(each.landmarks - shapes[case], axis=1)) for each in found)
        return float(before - after)

    return extended(range(len(scans))) if sum(threaded(gain, held)) > 0 else model


def _mismatch_scale(model: PointsModel, scans: Sequence[Pyramid]) -> MismatchScale | None:
    """Measure how well the landmarks match on some aligned training scans, and on their negatives, upside down."""
    some = scans[:: len(scans) // CALIBRATION_CASES + 1]
    negatives = [Pyramid(each.image.with_array(1 - np.flip(each.image.array))) for each in some[:2]]
    measured = np.array(list(threaded(lambda scan: _fit(model, scan).mismatch, [*some, *negatives])))
    usual, chance = np.median(measured[: len(some)], axis=0), float(measured[len(some) :].mean())
    return MismatchScale(usual, chance) if chance > usual.mean() + MIN_CHANCE_GAP else None


def train_points(
    examples: Sequence[Example],
    names: Sequence[str],
    shapes: Array,
    contours: Sequence[Contour],
    graph: NamedEdges,
    settings: Settings,
    progress: Progress,
) -> PointsModel:
    """Train on the cases and on what `named_shapes` makes of them."""
    alignment = choose_alignment(shapes, "similarity" if len(names) > 2 else "translation")
    posed, ndim = alignment.apply(shapes), shapes.shape[2]
    if not len(edges := edges_among(names, graph)):
        drawn = [contour.landmarks[chain(len(contour.landmarks), contour.closed)] for contour in contours]
        edges = learn_graph(posed, np.vstack([np.zeros((0, 2), int), *drawn]))

    finest = finest_spacing(examples)
    frame = frame_radius(np.nanmean(posed, 0), examples[0].grid)
    spacing = np.maximum(finest, frame * vote_plan(ndim, bool(settings.calibrated)).spacings[-1] / 1.5)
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
        first, *finer = (appearance.voters[number] for number in appearance.settings.rounds)
        levels = (
            Level(first.spacing / 2, first.reach / 2, 3, 150, 0.25),
            *(Level(voter.spacing / (5 - ndim), voter.reach * 0.6, 0, 150, 0.25) for voter in finer),
        )
    placed = align(shapes if len(alignment.rotations) == 1 else posed, "translation")[0]
    model = PointsModel(
        landmark_names=tuple(names),
        shape=learn_shape(posed, placed, edges, settings.variants),
        grey=grey,
        spacing=spacing,
        appearance=appearance,
        levels=tuple(with_variants(level, settings.variants) for level in levels),
        transform_type=alignment.transform_type,
        rotations=alignment.rotations,
        pose_search=alignment.search(scans, posed),
        change=change_between_pairs(examples, posed, edges),
        contours=tuple(contours),
        mismatch_scale=None,
    )
    return _with_patches(replace(model, mismatch_scale=_mismatch_scale(model, scans)), scans, posed)
