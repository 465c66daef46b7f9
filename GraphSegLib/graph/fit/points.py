"""Fitting a model's named points."""

from collections.abc import Sequence

import numpy as np

from ...correspondence.registration import Anchors
from ...geometry.image import transform
from ...method.interface import FittedPoints, Pin
from ..model import PointsModel
from .landmarks import FitInput, LandmarkFit, find_pose


class PointsFit(LandmarkFit):
    def __init__(self, model: PointsModel, given: FitInput) -> None:
        if model.transform_type == "translation":
            super().__init__(model, given, np.eye(given.image.ndim + 1))
        else:
            super().__init__(model, given, *find_pose(model, given))
        self.model = model

    def pinned(self, pins: Sequence[Pin] = ()) -> FittedPoints:
        """Return the points, with the one that each pin names, or else its nearest, fixed on that pin."""
        found, names = self.found, self.model.landmark_names
        if pins:
            positions = self.in_model(pins)
            nearest = np.linalg.norm(positions[:, None] - found.landmarks, axis=-1).argmin(1)
            held = [names.index(pin.name) if pin.name in names else k for pin, k in zip(pins, nearest, strict=True)]
            found = self.search(found.landmarks, Anchors(np.array(held), positions))
        return FittedPoints(
            names=names,
            positions=transform(np.linalg.inv(self.to_model), found.landmarks),
            costs=found.energies,
            energy_bounds=found.bounds,
            contours=self.model.contours,
        )
