"""Fitting a trained model to one scan."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from ..appearance.evidence import Evidence, NotFoundError, RegionEvidence
from ..appearance.intensity import Pyramid
from ..correspondence.from_masks import anchors_of
from ..correspondence.registration import Anchors, unfold
from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.image import Array, Grid, Image, affine_from, transform
from ..geometry.isosurface import rasterise
from ..geometry.mesh import Mesh
from ..geometry.pose import fit_pose
from ..progress import Progress, share, silent
from .model import Anatomy, Part, Region
from .search import Outcome, build_problem, solve_level

# A region this much smaller than the smallest in training is a false alarm.
MIN_SIZE_SHARE = 0.1


@dataclass(frozen=True)
class PartFit:
    """A part's (n, d) `landmarks` and their `costs`; for a region, the log-odds `field` whose level 0 is its border."""

    part: Part
    landmarks: Array
    costs: Array
    field: Image | None


def frame_scaling(frame: float | None, grid: Grid) -> Array:
    """Return the affine from a scan's coordinates to the model's."""
    scale = 1.0 if frame is None else frame / float(np.linalg.norm(grid.spacing * grid.shape))
    return affine_from(np.eye(grid.ndim) * scale)


class Fitter:
    """One part on one scan. It works in the model's frame, which `pose` maps the scan to."""

    def __init__(self, part: Part, scan: Image, pose: Array, anchors: Anchors, solver: str | None) -> None:
        self.part, self.pose, self.solver = part, pose, solver
        self.anchors = anchors.moved(pose)
        self.evidence: Evidence = part.appearance.examine(Pyramid(scan.moved(pose)))

    def search(self, first: int, last: int, landmarks: Array | None = None) -> Outcome:
        """Run the levels from `first` up to `last`, from the located shape unless `landmarks` are given."""
        if landmarks is None:
            landmarks = self.evidence.locate(self.part.shape, self.anchors)
        for number in range(first, last):
            level = self.part.levels[number]
            problem = build_problem(self.evidence, self.part.shape, landmarks, number, level, self.anchors)
            outcome = solve_level(problem, level, self.anchors, self.solver)
            landmarks = outcome.landmarks
        return outcome

    def finish(self, outcome: Outcome) -> PartFit:
        """Run a region's narrow-band step, and return to the scan's coordinates."""
        back, landmarks, field = np.linalg.inv(self.pose), outcome.landmarks, None
        if (region := self.part.region) is not None:
            mesh = unfold(Mesh(landmarks, region.cells))
            field = _with_topology(cast(RegionEvidence, self.evidence).narrow_band(mesh), mesh, region).moved(back)
            landmarks = mesh.vertices
        return PartFit(self.part, transform(back, landmarks), outcome.energies, field)


def _with_topology(field: Image, mesh: Mesh, region: Region) -> Image:
    """Drop the islands and fill the cavities that the graph does not have."""
    inside, enclosed = field.array > 0, rasterise(mesh, field.grid)
    kept = masks.largest_parts(inside, region.parts)
    if np.count_nonzero(kept) * field.grid.voxel_size < MIN_SIZE_SHARE * region.sizes[0]:
        raise NotFoundError
    gaps, sizes = masks.pieces(~kept)
    filled = np.bincount(gaps[enclosed], minlength=len(sizes)) > 0.8 * sizes
    filled[0] = False
    wrong = inside != (kept | filled[gaps])
    logits = np.where(wrong, np.where(inside, np.float32(-2), np.float32(2)), field.array)
    return field.with_array(logits).crop(masks.bounding_box(logits > 0, 3))


def aligned_fitter(part: Part, image: Image, anchors: Anchors, solver: str | None) -> tuple[Fitter, Array | None]:
    """Return a fitter on the scan in the model's pose (3.3.3), and the landmarks if finding that pose gave some."""
    scan = part.grey.apply(image, part.spacing)
    if part.freedom == "translation":
        return Fitter(part, scan, np.eye(image.ndim + 1), anchors, solver), None
    trials = []
    for turn in part.turns:
        try:
            fitter = Fitter(part, scan, affine_from(turn), anchors, solver)
            trials.append((fitter.search(0, 1), fitter.pose))
        except NotFoundError:
            continue
    if not trials:
        raise NotFoundError
    outcome, pose = min(trials, key=lambda trial: trial[0].energies.sum())
    correction = fit_pose(outcome.landmarks, part.shape.mean, part.freedom)
    return Fitter(part, scan, correction @ pose, anchors, solver), transform(correction, outcome.landmarks)


def fit(anatomy: Anatomy, image: Image, solver: str | None = None, progress: Progress = silent) -> list[PartFit]:
    """Fit every part. Positions are in the image's coordinates."""
    scaling = frame_scaling(anatomy.frame, image.grid)
    image, back = image.moved(scaling), np.linalg.inv(scaling)
    fits, points = [], np.zeros((0, image.ndim))
    for number, part in enumerate(anatomy.parts):
        report = share(progress, number, len(anatomy.parts), f"{part.name}: ")
        anchors = Anchors() if part.region is None else anchors_of(part.region.anchors, points)
        try:
            report(0, "locating")
            fitter, landmarks = aligned_fitter(part, image, anchors, solver)
            report(0.4, "fitting the graph")
            outcome = fitter.search(0, len(part.levels), landmarks if part.region is None else None)
            report(0.7, "refining the border")
            found = fitter.finish(outcome)
        except NotFoundError:
            raise GraphSegError(
                f"No {part.name} was found: the scan does not show it as the training scans did."
            ) from None
        if part.region is None:
            points = found.landmarks
        field = None if found.field is None else found.field.moved(back)
        fits.append(PartFit(part, transform(back, found.landmarks), found.costs, field))
    return fits
