"""The `learned` appearance of a region, as the graph fit sees it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..correspondence.registration import Anchors, RegistrationSettings, Target, deform, place
from ..geometry import masks
from ..geometry.filters import resample, sample, smooth
from ..geometry.image import Array, Grid, Image
from ..geometry.isosurface import isosurface, mesh_logits
from ..geometry.mesh import Mesh
from ..progress import threaded
from ..shape.edges import ShapeModel
from .cascade import Estimate, Pass, without_strays
from .evidence import Cue, NotFoundError
from .intensity import Source
from .leaks import LeakGuard
from .locator import Location


@dataclass(frozen=True)
class BorderSettings:
    """How the passes and the graph fit work together. Sigmas and the probe are in the second pass's voxels."""

    registration: RegistrationSettings = dataclasses.field(default_factory=RegistrationSettings)
    registration_reaches: tuple[float, ...] = (6, 2, 1)
    repeated: bool = True
    """Whether the second pass runs more than once."""
    front_runs: int = 8
    """How often the second pass may run again where the border still moves."""
    front_change: float = 3.0
    front_sigma: float = 0.8
    front_level: float = 0.4
    front_share: float = 0.001
    """The border moves where log-odds flip by `front_change`, in solid patches that exceed this share of the region."""
    revision_runs: int = 3
    """How often the second pass runs again around a pin."""
    coarse_prior_weight: float = 0.1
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
    """The two passes that follow the locator, with the graph fit between them.

    The last starts from the second's log-odds and the graph's, which count for `graph_share`.
    """

    outliner: Pass
    finisher: Pass
    cells: Array
    pieces: int
    graph_share: float
    settings: BorderSettings
    guard: LeakGuard | None = None

    def examine(self, scan: Source, location: Location) -> "LearnedRegionEvidence":
        return LearnedRegionEvidence(self, scan, location, partial(self._outline, scan, location))

    def _run(self, scan: Source, location: Location, field: Image, within: Array | None = None) -> tuple[Array, Image]:
        """Run the second pass from `field`, perhaps only `within` bounds; return the log-odds before and after."""
        outline = self.outliner.refine(scan, self._estimate_of(scan, field, location), within)
        before = resample(field.padded(1, -self.outliner.layout.settings.max_logit), outline.grid)
        box = outline.grid.box_around(outline.grid.bounds if within is None else within)
        # This pass sees little of where it is. Unchecked, it would grow into any neighbour that looks alike.
        doubt = np.minimum(resample(location.odds, outline.grid.window(box)), 0)
        outline.array[box] += self.settings.coarse_prior_weight * doubt
        return before, outline

    def _cleaned(self, field: Image) -> Image:
        cascade = self.outliner.layout.settings
        return without_strays(field.with_array(np.maximum(field.array, -cascade.max_logit)), self.pieces, cascade)

    def _front(self, before: Array, after: Image) -> Array | None:
        """Return the bounds within which a run moved the border far, so that the next may move it further."""
        settings, inside = self.settings, after.array > 0
        flipped = (np.abs(after.array - before) > settings.front_change) & (inside != (before > 0))
        moved = smooth(flipped, settings.front_sigma) > settings.front_level
        if np.count_nonzero(moved) <= settings.front_share * np.count_nonzero(inside):
            return None
        return after.grid.window(masks.bounding_box(moved)).bounds + np.array([[-1], [1]]) * self.outliner.layout.band

    def _outline(self, scan: Source, location: Location) -> Estimate:
        """Follow the border, one band a run, until it rests; then average that with one more run."""
        before, after = self._run(scan, location, location.found)
        if not self.settings.repeated:
            return self._estimate_of(scan, self._cleaned(after), location)
        for _ in range(self.settings.front_runs):
            if (front := self._front(before, after)) is None:
                break
            before, after = self._run(scan, location, self._cleaned(after), front)
        before, after = self._run(scan, location, self._cleaned(after))
        outline = self._cleaned(after.with_array((after.array + before) / 2))
        if self.guard and (pruned := self.guard.pruned(scan, outline, location.found, self.cells)) is not outline:
            outline = self._cleaned(pruned)
        return self._estimate_of(scan, outline, location)

    def _estimate_of(self, scan: Source, field: Image, location: Location) -> Estimate:
        if field.array.max() <= 0:
            raise NotFoundError
        return Estimate.of(scan, field, location.rivals, self.outliner.layout.settings)


def _on(field: Image, grid: Grid, limit: float) -> Image:
    return Image(resample(field.padded(1, -limit), grid), grid.affine)


class LearnedRegionEvidence:
    def __init__(self, model: LearnedRegion, scan: Source, location: Location, outline: Callable[[], Estimate]) -> None:
        self._model, self.scan, self.location, self._outline = model, scan, location, outline
        self.confidence, self.plausibility = location.confidence, location.plausibility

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
            field = resample(self._model.outliner.refine(self.scan, estimate), guess.grid)
            estimate = replace(estimate, field=impose(guess.with_array(field)))
        return LearnedRegionEvidence(self._model, self.scan, self.location, lambda: estimate)

    def reconsidered(self, guess: Image, claim: Array, impose: Callable[[Image], Image], runs: int) -> Image:
        limit, rivals = self._model.outliner.layout.settings.max_logit, self.estimate.rivals
        if rivals is not None:
            # The user has overruled what the first pass thought of the neighbours here.
            rivals = guess.with_array(np.clip(resample(rivals, guess.grid) - limit * claim, -limit, limit))
        estimate = replace(self.estimate, field=impose(guess), rivals=rivals)
        for _ in range(runs):
            field = _on(self._model.outliner.refine(self.scan, estimate), guess.grid, limit)
            estimate = replace(estimate, field=impose(field))
        return estimate.field

    def cues(self) -> list[Cue]:
        first, second = self.location.odds, self.field.padded(1, -self._model.outliner.layout.settings.max_logit)
        return [Cue(first, 2.5), Cue(first, -2), Cue(second, 1.5), Cue(second, -1.5), Cue(self.location.rivals, 2)]

    def finished(self, field: Image) -> Image:
        if field.array.max() <= 0:
            return field
        return self._model.finisher.refine(self.scan, replace(self.estimate, field=field))

    def fused_with(
        self, other: "LearnedRegionEvidence", warp: Callable[[Image, Grid], Array]
    ) -> "LearnedRegionEvidence":
        grid = self.field.grid.padded(4)
        field = Image((resample(self.field, grid) + warp(other.field, grid)) / 2, grid.affine)
        return LearnedRegionEvidence(self._model, self.scan, self.location, lambda: replace(self.estimate, field=field))

    def locate(self, shape: ShapeModel, anchors: Anchors) -> Array:
        """Register the mean shape to the probable region; the landmarks' costs have no long-range pull."""
        mean, border = Mesh(shape.mean, self._model.cells), isosurface(self.field, closed=False)
        if len(border.cells) < 4:
            raise NotFoundError
        settings = self._model.settings
        target = Target(border, mean, 1, self.scan.grid, settings.registration)
        return deform(place(mean, target, anchors=anchors), target, settings.registration_reaches, anchors).vertices

    def costs(self, level: int, landmarks: Array, candidates: Array, which: Array) -> Array:
        """-log p just inside a candidate, plus -log(1 - p) just outside, along the landmark's normal."""
        normals, settings = Mesh(landmarks, self._model.cells).normals, self._model.settings
        probe = normals[which, None] * self.field.grid.spacing.min() * settings.probe
        costs = sum(
            threaded(lambda side: np.log1p(np.exp(side * sample(self.field, candidates + side * probe))), [-1, 1])
        )
        # Beyond the scan's edge the image has no say.
        return np.where(self.scan.grid.contains(candidates), costs, settings.unseen_cost)

    def narrow_band(self, mesh: Mesh) -> Image:
        settings, limit = self._model.settings, self._model.finisher.layout.settings.max_logit
        grid, share = self.field.grid.padded(3), np.float32(self._model.graph_share)
        odds = mesh_logits(mesh, grid, settings.mesh_sigma, limit)
        veto = settings.veto_weight * np.minimum(smooth(odds, settings.veto_sigma) + settings.veto_margin, 0)
        prior = np.maximum((1 - share) * resample(self.field, grid) + share * odds + veto, -limit)
        return self._model.finisher.refine(self.scan, replace(self.estimate, field=Image(prior, grid.affine)))
