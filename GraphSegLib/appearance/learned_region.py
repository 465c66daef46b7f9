"""The `learned` appearance of a region, as the graph fit sees it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..correspondence.registration import Anchors, RegistrationSettings, Target, deform, place
from ..geometry.filters import resample, sample, smooth
from ..geometry.image import Array, Grid, Image
from ..geometry.isosurface import isosurface, mesh_logits
from ..geometry.mesh import Mesh
from ..progress import threaded
from ..shape.edges import ShapeModel
from .cascade import Estimate, Pass, confident_share, without_strays
from .evidence import NotFoundError
from .intensity import Source


@dataclass(frozen=True)
class BorderSettings:
    """How the passes and the graph fit work together. Sigmas and the probe are in the second pass's voxels."""

    registration: RegistrationSettings = dataclasses.field(default_factory=RegistrationSettings)
    registration_reaches: tuple[float, ...] = (6, 2, 1)
    outline_runs: int = 2
    revision_runs: int = 3
    """How often the second pass runs again around a pin."""
    coarse_prior_weight: float = 0.15
    """How much the first pass's negative log-odds count in the second pass."""
    probe: float = 0.75
    unseen_cost: float = 1.0
    mesh_sigma: float = 1.2
    veto_weight: float = 0.6
    """How much the third pass's prior is lowered where the smoothed mesh's log-odds are below -`veto_margin`."""
    veto_margin: float = 3.0
    veto_sigma: float = 1.5


@dataclass(frozen=True)
class LearnedRegion:
    """Three passes, with the graph fit between the second and the third.

    The third starts from the second's log-odds and the graph's, which count for `graph_share`.
    `reference_confidence` is the first pass's confident share on a typical training scan.
    """

    locator: Pass
    outliner: Pass
    finisher: Pass
    cells: Array
    pieces: int
    reference_confidence: float
    graph_share: float
    settings: BorderSettings

    def examine(self, scan: Source) -> "LearnedRegionEvidence":
        located, cascade = self.locator.locate(scan), self.locator.layout.settings
        found = without_strays(located, self.pieces, cascade)
        confidence = confident_share(found.array, cascade) / self.reference_confidence
        return LearnedRegionEvidence(self, scan, confidence, partial(self._outline, scan, located, found))

    def _outline(self, scan: Source, located: Image, field: Image) -> Estimate:
        """Run the second pass several times, each able to follow a lobe one band further, and average the runs."""
        cascade = self.outliner.layout.settings
        for run in range(self.settings.outline_runs):
            outline = self.outliner.refine(scan, self._estimate_of(scan, field))
            # This pass sees little of where it is. Unchecked, it would grow into any neighbour that looks alike.
            logits = outline.array + self.settings.coarse_prior_weight * np.minimum(resample(located, outline.grid), 0)
            if run:
                logits = (logits + run * resample(field.padded(1, -cascade.max_logit), outline.grid)) / (run + 1)
            field = without_strays(outline.with_array(np.maximum(logits, -cascade.max_logit)), self.pieces, cascade)
        return self._estimate_of(scan, field)

    def _estimate_of(self, scan: Source, field: Image) -> Estimate:
        if field.array.max() <= 0:
            raise NotFoundError
        return Estimate.of(scan, field, self.outliner.layout.settings)


class LearnedRegionEvidence:
    def __init__(self, model: LearnedRegion, scan: Source, confidence: float, outline: Callable[[], Estimate]) -> None:
        self._model, self._scan, self.confidence, self._outline = model, scan, confidence, outline

    @cached_property
    def estimate(self) -> Estimate:
        """The second pass's outline, made on first use: a pose that the locator alone rules out costs no more."""
        return self._outline()

    @property
    def field(self) -> Image:
        return self.estimate.field

    def revised(self, guess: Image, impose: Callable[[Image], Image]) -> "LearnedRegionEvidence":
        estimate = replace(self.estimate, field=impose(guess))
        # Each run can follow the structure one band further.
        for _ in range(self._model.settings.revision_runs):
            field = resample(self._model.outliner.refine(self._scan, estimate), guess.grid)
            estimate = replace(estimate, field=impose(guess.with_array(field)))
        return LearnedRegionEvidence(self._model, self._scan, self.confidence, lambda: estimate)

    def fused_with(
        self, other: "LearnedRegionEvidence", warp: Callable[[Image, Grid], Array]
    ) -> "LearnedRegionEvidence":
        grid = self.field.grid.padded(4)
        field = Image((resample(self.field, grid) + warp(other.field, grid)) / 2, grid.affine)
        return LearnedRegionEvidence(
            self._model, self._scan, self.confidence, lambda: replace(self.estimate, field=field)
        )

    def locate(self, shape: ShapeModel, anchors: Anchors) -> Array:
        """Register the mean shape to the probable region; the landmarks' costs have no long-range pull."""
        mean, border = Mesh(shape.mean, self._model.cells), isosurface(self.field, closed=False)
        if len(border.cells) < 4:
            raise NotFoundError
        settings = self._model.settings
        target = Target(border, mean, 1, self._scan.grid, settings.registration)
        return deform(place(mean, target, anchors=anchors), target, settings.registration_reaches, anchors).vertices

    def costs(self, level: int, landmarks: Array, candidates: Array, which: Array) -> Array:
        """-log p just inside a candidate, plus -log(1 - p) just outside, along the landmark's normal."""
        normals, settings = Mesh(landmarks, self._model.cells).normals(), self._model.settings
        probe = normals[which, None] * self.field.grid.spacing.min() * settings.probe
        costs = sum(
            threaded(lambda side: np.log1p(np.exp(side * sample(self.field, candidates + side * probe))), [-1, 1])
        )
        # Beyond the scan's edge the image has no say.
        return np.where(self._scan.grid.contains(candidates), costs, settings.unseen_cost)

    def narrow_band(self, mesh: Mesh) -> Image:
        settings, limit = self._model.settings, self._model.finisher.layout.settings.max_logit
        grid, share = self.field.grid.padded(3), np.float32(self._model.graph_share)
        odds = mesh_logits(mesh, grid, settings.mesh_sigma, limit)
        veto = settings.veto_weight * np.minimum(smooth(odds, settings.veto_sigma) + settings.veto_margin, 0)
        prior = np.maximum((1 - share) * resample(self.field, grid) + share * odds + veto, -limit)
        return self._model.finisher.refine(self._scan, replace(self.estimate, field=Image(prior, grid.affine)))
