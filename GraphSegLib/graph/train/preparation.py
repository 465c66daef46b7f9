"""Bringing training cases to one scale, pose and grey scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...appearance.intensity import GreyScale, Pyramid
from ...appearance.pose_search import PoseSearch
from ...appearance.votes import frame_radius
from ...geometry import masks
from ...geometry.filters import sample
from ...geometry.image import Array, Image, thinned, transform
from ...geometry.pose import TransformType, align, nearest_rotation, radius, rotation_angle
from ...method.examples import Example
from ...progress import Progress, threaded
from ..model import frame_scaling, without_margin

# Augmentation covers this much rotation, in radians.
COVERED_ROTATION = 0.35
# Beyond this, scans are aligned first and several rotations are tried. A volume's header already makes the patient
# upright, and an organ that tilts within the body should not tilt the scan.
MAX_UNALIGNED_ROTATION = {2: COVERED_ROTATION, 3: 0.8}
MAX_ROTATIONS = 24
MARGIN_LEVEL, MIN_CLEAR_SHARE = 0.06, 0.7


def without_margins(examples: Sequence[Example]) -> tuple[Sequence[Example], float | None]:
    """Cut the pictures' blank margins off, and return their level; unless the structures stand on blank ground."""

    def trimmed(example: Example) -> Example:
        return replace(example, grid=load(example).grid, image=partial(load, example))

    def load(example: Example) -> Image:
        return without_margin(example.image(), MARGIN_LEVEL)

    def is_clear(example: Example) -> bool:
        outlines = [each.grid.to_world(np.argwhere(each.array)) for each in example.masks.values()]
        return bool(example.grid.padded(-2).contains(np.vstack([*outlines, *_drawn(example)])).all())

    smaller = list(threaded(trimmed, examples))
    return (smaller, MARGIN_LEVEL) if np.mean(list(map(is_clear, smaller))) > MIN_CLEAR_SHARE else (examples, None)


def _drawn(example: Example) -> list[Array]:
    return [*example.drawing.points.values(), *(curve.points for curve in example.drawing.curves.values())]


def choose_frame(examples: Sequence[Example]) -> float | None:
    """Return the typical diagonal if the cases are pictures without a spacing that show the structure framed alike."""
    if any(example.grid.ndim != 2 or not np.allclose(example.grid.spacing, 1) for example in examples):
        return None

    def extent(example: Example) -> float:
        return np.sqrt(sum(map(masks.size, example.masks.values()))) or radius(np.vstack(_drawn(example))) or 1.0

    diagonals = np.array([np.linalg.norm(example.grid.shape) for example in examples])
    extents = np.array([extent(example) for example in examples])
    framed = np.log(extents / diagonals).std() <= np.log(extents).std() + 0.03
    return float(np.median(diagonals)) if framed else None


def in_frame(example: Example, frame: float | None) -> Example:
    scaling = frame_scaling(frame, example.grid)
    return replace(
        example,
        grid=example.grid.moved(scaling),
        image=lambda: example.image().moved(scaling),
        masks={label: mask.moved(scaling) for label, mask in example.masks.items()},
        neighbours={label: mask.moved(scaling) for label, mask in example.neighbours.items()},
        ignored=example.ignored and example.ignored.moved(scaling),
        drawing=example.drawing.mapped(partial(transform, scaling)),
    )


@dataclass(frozen=True)
class Alignment:
    """The type of transform that aligns scans, each training case's pose, and the `rotations` to try on a scan."""

    transform_type: TransformType
    poses: Array
    rotations: Array

    def search(self, scans: Sequence[Pyramid], posed: Array) -> PoseSearch | None:
        """Return a search for the pose if rotated volumes need one: no short list of rotations covers all in 3D."""
        needed = len(self.rotations) > 1 and scans[0].grid.ndim == 3
        return PoseSearch.learn(scans, frame_radius(np.nanmean(posed, 0), scans[0].grid)) if needed else None

    def apply(self, shapes: Array) -> Array:
        return np.array([transform(pose, shape) for pose, shape in zip(self.poses, shapes, strict=True)])


def choose_alignment(shapes: Array, least: TransformType, upright: bool = False) -> Alignment:
    """Align with at least the transform type `least` (thesis 3.3.3).

    Rotate too where the poses differ, unless the scans are known to be `upright`.
    """
    identity = np.eye(shapes.shape[2])
    seen = [nearest_rotation(pose[:-1, :-1]) for pose in align(shapes, "rigid")[1]]
    angle = np.quantile([rotation_angle(rotation) for rotation in seen], 0.9)
    rotated = not upright and angle > MAX_UNALIGNED_ROTATION[len(identity)]
    rotations = [identity]
    if rotated:
        # The rotations halfway between two cases fill the gaps that a small set leaves.
        for rotation in seen + [nearest_rotation(a + b + 1e-3 * identity) for a in seen[:30] for b in seen[:30]]:
            if (
                len(rotations) < MAX_ROTATIONS
                and min(rotation_angle(rotation @ other.T) for other in rotations) > COVERED_ROTATION
            ):
                rotations.append(rotation)
    transform_type: TransformType = "rigid" if rotated and least == "translation" else least
    return Alignment(transform_type, align(shapes, transform_type)[1], np.array(rotations))


def finest_spacing(examples: Sequence[Example]) -> Array:
    """Return the finest useful spacing along (x, y, z): the data's finest, and across thick slices half a slice."""
    spacings = [np.abs(example.grid.affine[:-1, :-1]).max(1) for example in examples]
    typical = np.quantile(spacings, 0.2, axis=0)
    return np.maximum(typical.min(), typical / 2)


def choose_grey(examples: Sequence[Example], probes: Sequence[Array], calibrated: bool) -> GreyScale:
    """Return the grey scale for a structure that lies at each case's (k, d) `probes`."""
    if not calibrated:
        return GreyScale()

    def measure(case: int) -> tuple[Image, Array]:
        image = examples[case].image()
        return image.with_array(thinned(image.array).copy()), sample(image, probes[case])

    images, values = zip(*threaded(measure, range(len(examples))), strict=True)
    return GreyScale.for_structure(images, np.concatenate(values))


def load_scans(
    examples: Sequence[Example], grey: GreyScale, spacing: Array, poses: Array, progress: Progress
) -> list[Pyramid]:
    def load(case: int) -> Pyramid:
        return Pyramid(grey.apply(examples[case].image(), spacing).moved(poses[case]), compact=True)

    return list(threaded(load, range(len(examples)), progress, "reading"))
