"""The `learned` appearance of a region, as the graph fit sees it."""

from dataclasses import dataclass, replace

import numpy as np

from ..correspondence.registration import Anchors, Target, deform, place
from ..geometry.filters import resample, sample, smooth
from ..geometry.image import Array, Grid, Image
from ..geometry.isosurface import isosurface, rasterise
from ..geometry.mesh import Mesh
from ..shape.edges import ShapeModel
from .cascade import SURE, Estimate, Pass, without_strays
from .evidence import NotFoundError
from .intensity import Source

MIX = 0.5
REACHES = (8, 5, 3, 2, 1.4, 1, 0.7, 0.5)


def mesh_odds(mesh: Mesh, grid: Grid) -> Array:
    """Return log-odds that pass through 0 on the mesh and are sure two voxels from it."""
    return (2 * smooth(rasterise(mesh, grid), 1.2) - 1) * np.float32(SURE)


@dataclass(frozen=True)
class LearnedRegion:
    """Three passes; the graph fit comes between the second, which runs `outline_runs` times, and the third.

    The third starts from the graph's outline and the second's, the graph counting for `graph_share`.
    """

    locator: Pass
    outliner: Pass
    finisher: Pass
    cells: Array
    parts: int
    outline_runs: int = 2
    graph_share: float = 0.5

    def examine(self, scan: Source) -> "LearnedRegionEvidence":
        field = self.locator.locate(scan)
        for _ in range(self.outline_runs):
            field = self.outliner.refine(scan, Estimate.of(scan, self._found(field)))
        return LearnedRegionEvidence(self, scan, Estimate.of(scan, self._found(field)))

    def _found(self, field: Image) -> Image:
        if field.array.max() <= 0:
            raise NotFoundError
        return without_strays(field, self.parts)


class LearnedRegionEvidence:
    def __init__(self, model: LearnedRegion, scan: Source, estimate: Estimate) -> None:
        self._model, self._scan, self._estimate, self.field = model, scan, estimate, estimate.field

    def revised(self, guess: Image) -> "LearnedRegionEvidence":
        field = self._model.outliner.refine(self._scan, replace(self._estimate, field=guess))
        field = guess.with_array((1 - MIX) * resample(field, guess.grid) + MIX * guess.array)
        return LearnedRegionEvidence(self._model, self._scan, replace(self._estimate, field=field))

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
        inner, outer = sample(self.field, candidates - probe), sample(self.field, candidates + probe)
        costs = np.logaddexp(0, -inner) + np.logaddexp(0, outer)
        # Beyond the scan's edge the image has no say.
        return np.where(self._scan.grid.contains(candidates), costs, 1.0)

    def narrow_band(self, mesh: Mesh) -> Image:
        grid = self.field.grid.padded(3)
        share = np.float32(self._model.graph_share)
        prior = (1 - share) * resample(self.field, grid) + share * mesh_odds(mesh, grid)
        return self._model.finisher.refine(self._scan, replace(self._estimate, field=Image(prior, grid.affine)))

    def without_graph(self) -> Image:
        """Return what the passes alone would give, to measure what the graph fit adds."""
        return self._model.finisher.refine(self._scan, self._estimate)
