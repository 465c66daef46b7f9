"""Fitting one part of a model to one scan."""

from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import numpy as np

from ..appearance.evidence import Evidence, NotFoundError, RegionEvidence
from ..appearance.intensity import Pyramid
from ..correspondence.registration import Anchors, unfold
from ..geometry import masks
from ..geometry.filters import resample
from ..geometry.image import Array, Grid, Image, affine_from, lattice, transform
from ..geometry.isosurface import rasterise
from ..geometry.mesh import Mesh
from ..geometry.pose import fit_pose, plane_turn
from .model import Part, Region
from .search import Outcome, build_problem, solve_level

# A region this much smaller than the smallest in training is a false alarm.
MIN_SIZE_SHARE = 0.1
# Levels of the evidence's confidence. The last is times the region's size, as a share of the least in training,
# and over its strain.
CLEARLY_UPRIGHT, CLEARLY_TURNED, IMPLAUSIBLE = 0.85, 0.5, 0.15
# The median product of a landmark's shape energy and the border's distance from the graph, in voxels, on unseen cases.
USUAL_STRAIN = 0.4
MAX_TURNED_STRAIN = 3.0


@dataclass(frozen=True)
class PartFit:
    """A part's (n, d) `landmarks` and their `costs`; for a region, the log-odds `field` whose level 0 is its border."""

    part: Part
    landmarks: Array
    costs: Array
    field: Image | None
    confidence: float = 1.0
    bounds: tuple[float, float] | None = None
    strain: float = 1.0


def frame_scaling(frame: float | None, grid: Grid) -> Array:
    """Return the affine from a scan's coordinates to the model's."""
    scale = 1.0 if frame is None else frame / float(np.linalg.norm(grid.spacing * grid.shape))
    return affine_from(np.eye(grid.ndim) * scale)


@dataclass(frozen=True)
class RegionState:
    """A region's fitted `mesh` and log-odds `field`, the vertices that pins hold, and its `strain`."""

    mesh: Mesh
    field: Image
    pinned: Anchors
    strain: float


class Fitter:
    """One part on one scan. It works in the model's frame, which `pose` maps the scan to."""

    def __init__(self, part: Part, scan: Image, pose: Array, anchors: Anchors, solver: str | None) -> None:
        self.part, self.pose, self.solver = part, pose, solver
        self.anchors = anchors.moved(pose)
        assert part.appearance is not None
        self.evidence: Evidence = part.appearance.examine(Pyramid(scan.moved(pose)))

    def search(
        self, levels: int | None = None, landmarks: Array | None = None, anchors: Anchors | None = None
    ) -> Outcome:
        """Run the first `levels`, by default all, from the located shape unless `landmarks` are given."""
        anchors = anchors or self.anchors
        if landmarks is None:
            landmarks = self.evidence.locate(self.part.shape, anchors)
        for number, level in enumerate(self.part.levels[:levels]):
            problem = build_problem(self.evidence, self.part.shape, landmarks, number, level, anchors)
            outcome = solve_level(problem, level, anchors, self.solver)
            landmarks = outcome.landmarks
        return outcome

    def narrow_band(self, outcome: Outcome) -> RegionState:
        region, confidence = cast(Region, self.part.region), self.evidence.confidence
        mesh = unfold(Mesh(outcome.landmarks, region.cells))
        field = with_topology(cast(RegionEvidence, self.evidence).narrow_band(mesh), mesh, region, mesh.vertices[:0])
        size = masks.size(field.with_array(field.array > 0)) / region.sizes[0]
        strain = _strain(outcome, mesh, field)
        if confidence * min(size, 1.5) < IMPLAUSIBLE * min(strain, 2) and confidence < CLEARLY_UPRIGHT:
            raise NotFoundError
        return RegionState(mesh, field, Anchors(), strain)


def _strain(outcome: Outcome, mesh: Mesh, field: Image) -> float:
    """Return how far the graph had to bend, and the border to leave it: about 1 for a sound fit."""
    grid = field.grid.respaced(field.grid.spacing[::-1] * (field.ndim - 1))
    apart = masks.size(Image(rasterise(mesh, grid) != (resample(field, grid) > 0), grid.affine))
    gap = apart / mesh.area() / field.grid.spacing.mean()
    return float(np.sqrt(gap * outcome.shape_energies.mean() / USUAL_STRAIN))


def with_topology(field: Image, mesh: Mesh, region: Region, pins: Array) -> Image:
    """Drop the islands and fill the cavities that the graph does not have, unless (k, d) `pins` touch them."""
    if field.array.max() <= 0:
        raise NotFoundError
    field = field.crop(masks.bounding_box(field.array > 0, 3))
    inside = field.array > 0
    corners = lattice(*[np.array([-0.5, 0.5])] * field.ndim) @ field.affine[:-1, :-1].T
    touched = field.grid.nearest(pins[:, None] + corners).ravel()
    kept = masks.largest_parts(inside, region.parts, touched)
    if np.count_nonzero(kept) * field.grid.voxel_size < MIN_SIZE_SHARE * region.sizes[0]:
        raise NotFoundError
    gaps, sizes = masks.pieces(~kept)
    if len(sizes) > 2:
        filled = np.bincount(gaps[rasterise(mesh, field.grid)], minlength=len(sizes)) > 0.8 * sizes
        filled[[0, *gaps.flat[touched]]] = False
        kept |= filled[gaps]
    logits = np.where(inside != kept, np.where(inside, np.float32(-2), np.float32(2)), field.array)
    return field.with_array(logits).crop(masks.bounding_box(kept, 3))


def _as_it_lies(part: Part, scan: Image, anchors: Anchors, solver: str | None) -> Fitter:
    """Trust the header's orientation, unless a CT clearly shows a patient who lies prone or on one side."""
    upright = Fitter(part, scan, np.eye(scan.ndim + 1), anchors, solver)
    if scan.ndim == 2 or part.grey.window is None or upright.evidence.confidence > CLEARLY_UPRIGHT:
        return upright
    poses = [affine_from(plane_turn(quarters * np.pi / 2, 3).round()) for quarters in (1, 2, 3)]
    turned = [Fitter(part, scan, pose, anchors, solver) for pose in poses]
    best = max(turned, key=lambda fitter: fitter.evidence.confidence)
    if best.evidence.confidence < max(1.15 * upright.evidence.confidence, CLEARLY_TURNED):
        return upright
    # Turned, a lookalike can convince the locator, as a stomach full of contrast does for the spleen; not so the graph.
    with suppress(NotFoundError):
        if best.narrow_band(best.search()).strain < MAX_TURNED_STRAIN:
            return best
    return upright


def aligned_fitter(part: Part, image: Image, anchors: Anchors, solver: str | None) -> tuple[Fitter, Array | None]:
    """Return a fitter on the scan in the model's pose (3.3.3), and named points if finding that pose gave them."""
    scan = part.grey.apply(image, part.spacing)
    if part.freedom == "translation":
        return _as_it_lies(part, scan, anchors, solver), None
    trials = []
    for turn in part.turns:
        with suppress(NotFoundError):
            fitter = Fitter(part, scan, affine_from(turn), anchors, solver)
            trials.append((fitter.search(1), fitter.pose))
    if not trials:
        raise NotFoundError
    outcome, pose = min(trials, key=lambda trial: trial[0].energies.sum())
    correction = fit_pose(outcome.landmarks, part.shape.mean, part.freedom)
    fitter = Fitter(part, scan, correction @ pose, anchors, solver)
    return fitter, None if part.region else transform(correction, outcome.landmarks)
