"""Fitting a model's named points."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ...appearance.evidence import NotFoundError
from ...correspondence.registration import Anchors
from ...geometry.image import Array, transform
from ...geometry.isosurface import isosurface
from ...geometry.pose import radius
from ...method.interface import Doubt, FittedPoints, FittedRegion, Pin
from ..anatomy import Candidates
from ..model import PointsModel
from ..search import search_grids
from .landmarks import FitInput, LandmarkFit, find_pose


class PointsFit(LandmarkFit):
    def __init__(self, model: PointsModel, given: FitInput) -> None:
        if model.transform_type == "translation":
            super().__init__(model, given, np.eye(len(given.scaling)))
        else:
            super().__init__(model, given, *find_pose(model, given))
        self.model, scale = model, model.mismatch_scale
        self._confidences = np.ones(len(model.landmark_names)) if scale is None else scale.confidences(self.mismatch)
        if np.median(self._confidences) < self.settings.points.found_confidence:
            raise NotFoundError

    def _doubts(self, positions: Array, held: Sequence[int]) -> list[Doubt]:
        """Return the points, at these positions in the scan, that match the image least; none that a pin holds."""
        settings, names = self.settings.points, self.model.landmark_names
        size = settings.radius_share * (radius(positions) or 10 * self.model.spacing.min())
        return [
            Doubt(
                positions[k],
                size,
                f"{names[k]} does not look as in training",
                bool(self._confidences[k] < settings.serious_confidence),
            )
            for k in np.argsort(self._confidences)[: self.settings.doubts.max_places]
            if self._confidences[k] < settings.noted_confidence and k not in held
        ]

    def candidates(self, which: Array, count: int) -> list[Candidates]:
        """Return where each of some landmarks was found, and then the best other places, in the model's frame."""
        landmarks, level, settings = self.found.landmarks, self.model.levels[0], self.settings.search
        grids = search_grids(self.model.shape.near(landmarks, False), landmarks, level, settings)
        places = np.concatenate([landmarks[:, None], grids], 1)[which]
        found = []
        for own, costs in zip(places, self.evidence.costs(0, landmarks, places, which), strict=True):
            best, free = [0], np.ones(len(own), bool)
            while (
                free := free & (np.linalg.norm(own - own[best[-1]], axis=1) > settings.distinct_steps * level.step)
            ).any() and len(best) < count:
                best.append(int(np.where(free, costs, np.inf).argmin()))
            # The points' own graph has vouched for the first.
            excess = np.maximum(costs[best] - costs[0], 0) / max(level.rho, 1) / 2 + (np.array(best) > 0)
            found.append(Candidates(transform(np.linalg.inv(self.pose), own[best]), excess))
        return found

    def obey(self, which: Array, candidates: Sequence[Candidates], chosen: Array) -> None:
        """Search again if the graph between the structures has chosen other candidates for the landmarks `which`."""
        moved = {
            k: each.positions[m]
            for k, each, m in zip(which, candidates, chosen, strict=True)
            if 0 < m < len(each.costs)
        }
        if moved:
            held = Anchors(np.array(list(moved)), np.array(list(moved.values()))).moved(self.pose)
            start = self.search(self.found.landmarks, held, slice(1)).landmarks
            self.found = self.search(start, self.anchors, slice(1, None))

    def pinned(self, pins: Sequence[Pin] = ()) -> FittedPoints:
        """Return the points, with the one that each pin names, or else its nearest, fixed on that pin."""
        found, names, held = self.found, self.model.landmark_names, []
        if pins:
            positions = self.in_model(pins)
            nearest = np.linalg.norm(positions[:, None] - found.landmarks, axis=-1).argmin(1)
            held = [names.index(pin.name) if pin.name in names else k for pin, k in zip(pins, nearest, strict=True)]
            found = self.search(found.landmarks, Anchors(np.array(held), positions))
        return FittedPoints(
            names=names,
            positions=(placed := transform(np.linalg.inv(self.to_model), found.landmarks)),
            unusual=bool(np.median(self._confidences) < self.settings.points.review_confidence),
            doubt=float(1 / max(self._confidences.mean(), 0.05)),
            doubts=self._doubts(placed, held),
            costs=found.energies,
            energy_bounds=found.bounds,
            contours=self.model.contours,
        )


def on_border(
    points: FittedPoints, region: FittedRegion, anchors: Array, pins: Sequence[Pin]
) -> tuple[FittedPoints, FittedRegion]:
    """Move each point k that no pin holds, with the region's landmark `anchors[k]` if any, onto the region's border."""
    moving = anchors >= 0
    for pin in pins:
        moving[np.linalg.norm(points.positions - pin.position, axis=1).argmin()] = False
    if not moving.any() or region.field.array.max() <= 0:
        return points, region
    border, positions, landmarks = isosurface(region.field).vertices, points.positions.copy(), region.positions.copy()
    positions[moving] = landmarks[anchors[moving]] = border[KDTree(border).query(positions[moving])[1]]
    return replace(points, positions=positions), replace(region, positions=landmarks)
