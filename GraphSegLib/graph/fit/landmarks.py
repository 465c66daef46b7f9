"""Fitting one landmark graph to a scan, from coarse to fine."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from ...appearance.evidence import Evidence, NotFoundError, PointEvidence
from ...correspondence.registration import Anchors
from ...geometry.image import Array, Grid, Image, lattice, transform
from ...geometry.pose import fit_pose
from ...method.interface import Pin
from ..model import LandmarkModel
from ..search import LevelFit, build_problem, solve_level
from ..settings import FitSettings


@dataclass(frozen=True)
class FitInput:
    """A scan in the model's frame, to which `scaling` maps it: its evidence in any pose, and its `anchors`.

    `trial_poses` returns the affines that are worth trying on it.
    """

    examine: Callable[[Array], Evidence]
    trial_poses: Callable[[], Sequence[Array]]
    scaling: Array
    anchors: Anchors
    settings: FitSettings
    solver: str | None


class LandmarkFit:
    """One graph on a scan in one `pose`. It works in the model's coordinates, which `to_model` maps the scan's to.

    The search starts from (n, d) `start` landmarks if they are given, and else from where the evidence locates them.
    """

    def __init__(self, model: LandmarkModel, given: FitInput, pose: Array, start: Array | None = None) -> None:
        self.graph, self.settings, self.pose, self._solver, self._start = (
            model,
            given.settings,
            pose,
            given.solver,
            start,
        )
        self.to_model = pose @ given.scaling
        self.anchors = given.anchors.moved(pose)
        self.evidence: Evidence = given.examine(pose)

    @cached_property
    def found(self) -> LevelFit:
        """The landmarks after the last level, without pins."""
        return self.search(self._start, self.anchors)

    @property
    def mismatch(self) -> Array:
        """How poorly the image supports each of the landmarks that were found, on a log scale."""
        return cast(PointEvidence, self.evidence).mismatch(self.found.landmarks, self.found.appearance_energies)

    def search(self, landmarks: Array | None, anchors: Anchors, levels: slice = slice(None)) -> LevelFit:
        """Run these `levels`, by default all."""
        if landmarks is None:
            landmarks = self.evidence.locate(self.graph.shape, anchors)
        for number in range(len(self.graph.levels))[levels]:
            fit = self.search_level(number, self.evidence, landmarks, anchors)
            landmarks = fit.landmarks
        return fit

    def search_level(self, number: int, evidence: Evidence, landmarks: Array, anchors: Anchors) -> LevelFit:
        level, settings = self.graph.levels[number], self.settings.search
        problem = build_problem(evidence, self.graph.shape, landmarks, number, level, anchors, settings)
        return solve_level(problem, level, anchors, settings, self._solver)

    def in_model(self, pins: Sequence[Pin]) -> Array:
        """Return the pins' (k, d) positions in the model's coordinates."""
        return transform(self.to_model, np.reshape([pin.position for pin in pins], (len(pins), len(self.pose) - 1)))

    def cost_map(self, landmark: int) -> Image:
        """Return a landmark's appearance cost around its place, at the coarsest level (thesis Fig. 3.12)."""
        landmarks, level = self.found.landmarks, self.graph.levels[0]
        reach = max(3 * self.graph.shape.spread[landmark].max(), 10 * level.step)
        grid = Grid.covering(
            landmarks[landmark] - reach, landmarks[landmark] + reach, reach / {2: 60, 3: 16}[landmarks.shape[1]]
        )
        points = grid.to_world(lattice(*map(np.arange, grid.shape)))
        costs = self.evidence.costs(0, landmarks, points[None], np.array([landmark]))
        return Image(costs.reshape(grid.shape).astype(np.float32), np.linalg.inv(self.to_model) @ grid.affine)


def find_pose(model: LandmarkModel, given: FitInput) -> tuple[Array, Array]:
    """Try each trial pose (3.3.3). Return the affine to the mean shape, and the landmarks under it."""
    trials = []
    for pose in given.trial_poses():
        with suppress(NotFoundError):
            fit = LandmarkFit(model, given, pose)
            trials.append((fit.search(None, fit.anchors, slice(1)), fit.pose))
    if not trials:
        raise NotFoundError
    best, pose = min(trials, key=lambda trial: trial[0].energies.sum())
    correction = fit_pose(best.landmarks, model.shape.mean, model.transform_type)
    return correction @ pose, transform(correction, best.landmarks)
