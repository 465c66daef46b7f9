"""From a stack of DICOM frames to a volume. Geometry comes from the frames' positions, never their thickness."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import GraphSegError
from ...geometry.image import Array, Image, affine_from
from ..files import check_size
from ..stored import StoredImage
from .ahead import stacks_read_ahead
from .planes import read_planes
from .series import MAX_GAP_MM, MAX_GAP_STEPS, Stack, find_stacks, is_aligned, is_even, usual_step


def _check_geometry(source: Path, stack: Stack) -> None:
    frames = stack.frames
    if not np.isfinite(frames[0].axes).all():
        raise GraphSegError(f"{source} does not give its pixels' size (PixelSpacing), so nothing can be measured.")
    if len(frames) == 1:
        return
    if missing := sum(frame.position is None for frame in frames):
        raise GraphSegError(
            f"{source} is missing the positions (ImagePositionPatient) of {missing} of its {len(frames)} slices, "
            "so they cannot be stacked; export the series again with its geometry."
        )
    gap, step = np.diff(stack.heights).max(), usual_step(stack.heights)
    if gap > max(MAX_GAP_MM, MAX_GAP_STEPS * step):
        raise GraphSegError(
            f"{source} lacks slices: it has a gap of {gap:.1f} mm where the usual step is {step:.2f} mm."
        )
    if not is_aligned(frames):
        raise GraphSegError(f"{source} has slices that are shifted sideways against each other.")


def _interpolated(planes: Array, places: Array) -> Array:
    even = np.empty((len(places), *planes.shape[1:]), np.float32)
    for plane, place in zip(even, places, strict=True):
        below = min(int(place), len(planes) - 2)
        plane[:] = (below + 1 - place) * planes[below] + (place - below) * planes[below + 1]
    return even


def read_stack(source: Path, stack: Stack) -> StoredImage:
    """Return the volume, on even steps: uneven and missing slices are interpolated, with a note."""
    _check_geometry(source, stack)
    first, count = stack.frames[0], len(stack.frames)
    check_size(source, (count, *first.shape))
    origin = np.zeros(3) if first.position is None else first.position
    planes, notes, acquired, step = read_planes(stack.frames), stack.notes, None, first.normal
    if count > 1:
        if not is_even(heights := stack.heights):
            even = np.linspace(heights[0], heights[-1], round(np.ptp(heights) / usual_step(heights)) + 1)
            check_size(source, (len(even), *first.shape))
            planes = _interpolated(planes, np.interp(even, heights, np.arange(count)))
            acquired, gaps = np.interp(heights, even, np.arange(len(even))), np.diff(heights)
            notes += (
                f"Slices are missing or uneven, {gaps.min():.3g} to {gaps.max():.3g} mm apart; "
                f"they were interpolated to steps of {even[1] - even[0]:.3g} mm.",
            )
        # Under gantry tilt this step is not the slices' normal; the sheared grid is kept as it is.
        step = (np.asarray(stack.frames[-1].position) - origin) / (len(planes) - 1)
    image = Image(planes, affine_from(np.c_[step, first.axes], origin))
    return StoredImage(image, first.modality, notes, acquired, frames=tuple((f.path, f.index) for f in stack.frames))


def read_dicom(source: Path, series: int | None = None, files: Sequence[Path] = ()) -> StoredImage:
    """Read one file, or a folder, or only its `files`. Of several volumes, `series` picks one, counting from 1."""
    if not (stacks := stacks_read_ahead(source) or find_stacks(source, files)):
        hint = " If they are in a zip file, unpack it first." * any(source.glob("*.[zZ][iI][pP]"))
        raise GraphSegError(f"{source} holds no DICOM images.{hint}")
    if (series is None and len(stacks) > 1) or (series or 1) > len(stacks):
        patients = list(dict.fromkeys(stack.frames[0].patient for stack in stacks))
        choices = [
            f"\n  {number}: "
            + f"patient {patients.index(stack.frames[0].patient) + 1}, " * (len(patients) > 1)
            + stack.describe()
            for number, stack in enumerate(stacks, 1)
        ]
        raise GraphSegError(f"{source} holds {len(stacks)} volume(s), so pick one with --series.", "".join(choices))
    return read_stack(source, stacks[(series or 1) - 1])
