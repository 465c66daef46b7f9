"""The `learned` appearance of a region, as the graph fit sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..correspondence.registration import Anchors, Target, deform, place
from ..geometry.filters import resample, sample, smooth
from ..geometry.image import Array, Grid, Image
from ..geometry.isosurface import isosurface, rasterise
from ..geometry.mesh import Mesh
from ..progress import threaded
from ..shape.edges import ShapeModel
from .cascade import SURE, Estimate, Pass, sureness, without_strays
from .evidence import NotFoundError
from .intensity import Source

REACHES = (6, 2, 1)
VETO_MARGIN = 3.0
REVISIONS = 3


def mesh_odds(mesh: Mesh, grid: Grid) -> Array:
    """Return log-odds that pass through 0 on the mesh and are sure two voxels from it."""
    return (2 * smooth(rasterise(mesh, grid), 1.2) - 1) * np.float32(SURE)


@dataclass(frozen=True)
class LearnedRegion:
    """Three passes; the graph fit comes between the second, which runs `outline_runs` times, and the third.

    The third starts from the second's log-odds and the graph's, which count for `graph_share`; what lies clearly
    outside the graph is marked down by `veto`. `sureness` is the locator's on a typical training scan, and
    `restraint` how much its doubts count against the second pass.
    """

    locator: Pass
    outliner: Pass
    finisher: Pass
    cells: Array
    parts: int
    sureness: float
    graph_share: float
    veto: float = 0.6
    outline_runs: int = 2
    restraint: float = 0.15

    def examine(self, scan: Source) -> "LearnedRegionEvidence":
        located = self.locator.locate(scan)
        found = without_strays(located, self.parts)
        return LearnedRegionEvidence(
            self, scan, sureness(found) / self.sureness, partial(self._outline, scan, located, found)
        )

    def _outline(self, scan: Source, located: Image, field: Image) -> Estimate:
        """Run the second pass several times, each able to follow a lobe one band further, and average the runs."""
        for run in range(self.outline_runs):
            outline = self.outliner.refine(scan, _estimate_of(scan, field))
            # This pass sees little of where it is. Unchecked, it would grow into any neighbour that looks alike.
            logits = outline.array + self.restraint * np.minimum(resample(located, outline.grid), 0)
            if run:
                logits = (logits + run * resample(field.padded(1, -SURE), outline.grid)) / (run + 1)
            field = without_strays(outline.with_array(np.maximum(logits, -SURE)), self.parts)
        return _estimate_of(scan, field)


def _estimate_of(scan: Source, field: Image) -> Estimate:
    if field.array.max() <= 0:
        raise NotFoundError
    return Estimate.of(scan, field)


class LearnedRegionEvidence:
    def __init__(self, model: LearnedRegion, scan: Source, confidence: float, outline: Callable[[], Estimate]) -> None:
        self._model, self._scan, self.confidence, self._outline = model, scan, confidence, outline

    @cached_property
    def _estimate(self) -> Estimate:
        """Made on first use: a pose that the locator alone rules out costs no more."""
        return self._outline()

    @property
    def field(self) -> Image:
        return self._estimate.field

    def revised(self, guess: Image, impose: Callable[[Image], Image]) -> "LearnedRegionEvidence":
        estimate = replace(self._estimate, field=impose(guess))
        # Each run can follow the structure one band further.
        for _ in range(REVISIONS):
            field = resample(self._model.outliner.refine(self._scan, estimate), guess.grid)
            estimate = replace(estimate, field=impose(guess.with_array(field)))
        return LearnedRegionEvidence(self._model, self._scan, self.confidence, lambda: estimate)

    def seconded(
        self, other: "LearnedRegionEvidence", carry: Callable[[Image, Grid], Array]
    ) -> "LearnedRegionEvidence":
        grid = self.field.grid.padded(4)
        field = Image((resample(self.field, grid) + carry(other.field, grid)) / 2, grid.affine)
        return LearnedRegionEvidence(
            self._model, self._scan, self.confidence, lambda: replace(self._estimate, field=field)
        )

    def locate(self, shape: ShapeModel, anchors: Anchors) -> Array:
        """Register the mean shape to the probable region; the landmarks' costs have no long-range pull."""
        template, border = Mesh(shape.mean, self._model.cells), isosurface(self.field, closed=False)
        if len(border.cells) < 4:
            raise NotFoundError
        target = Target(border, template, density=1, view=self._scan.grid)
        return deform(place(template, target, anchors=anchors), target, REACHES, anchors).vertices

    def costs(self, level: int, landmarks: Array, candidates: Array, which: Array) -> Array:
        """-log p just inside a candidate, plus -log(1 - p) just outside, along the landmark's normal."""
        probe = Mesh(landmarks, self._model.cells).normals()[which, None] * self.field.grid.spacing.min() * 0.75
        costs = sum(
            threaded(lambda side: np.log1p(np.exp(side * sample(self.field, candidates + side * probe))), [-1, 1])
        )
        # Beyond the scan's edge the image has no say.
        return np.where(self._scan.grid.contains(candidates), costs, 1.0)

    def narrow_band(self, mesh: Mesh) -> Image:
        grid = self.field.grid.padded(3)
        odds, share = mesh_odds(mesh, grid), np.float32(self._model.graph_share)
        veto = np.minimum(smooth(odds, 1.5) + VETO_MARGIN, 0)
        prior = np.maximum((1 - share) * resample(self.field, grid) + share * odds + self._model.veto * veto, -SURE)
        return self._model.finisher.refine(self._scan, replace(self._estimate, field=Image(prior, grid.affine)))

    def without_graph(self) -> Image:
        """Return what the passes alone would give, to measure what the graph fit adds."""
        return self._model.finisher.refine(self._scan, self._estimate)
