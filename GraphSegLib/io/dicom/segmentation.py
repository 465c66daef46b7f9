"""Labels in DICOM: a segmentation object (SEG), or a series whose values are labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from ...errors import GraphSegError
from ...geometry import masks
from ...geometry.image import Array, Image, affine_from
from ...geometry.scan import Scan
from ..files import check_size, dicom_files
from ..stored import StoredImage
from .frames import Frame, damage_in
from .headers import frames_of, read_dataset
from .pixels import read_pixels
from .planes import read_planes
from .series import find_stacks
from .volumes import read_stack


def _on_scan_slices(frames: Sequence[Frame], planes: Array, scan: Scan | None) -> Image | None:
    """Stack frames as the scan's slices are stacked; None if they do not lie on those."""
    if scan is None or scan.grid.ndim != 3:
        return None
    grid, positions = scan.grid, np.array([frame.position for frame in frames], float)
    axis = int(np.abs(frames[0].normal @ grid.affine[:3, :3] / grid.spacing).argmax())
    places = grid.to_index(positions)[:, axis]
    acquired = np.arange(grid.shape[axis]) if scan.acquired is None else scan.acquired
    sources = np.asarray(np.abs(places[:, None] - acquired).argmin(1))
    if np.abs(acquired[sources] - places).max() > 0.25:
        return None
    # An interpolated slice takes the frame of the nearest real one.
    nearest = np.abs(np.arange(grid.shape[axis])[:, None] - acquired).argmin(1)
    array = np.zeros((grid.shape[axis], *planes.shape[1:]), planes.dtype)
    for source, plane in zip(sources, planes, strict=True):
        array[nearest == source] |= plane
    step = grid.affine[:3, axis]
    return Image(array, affine_from(np.c_[step, frames[0].axes], positions[0] - places[0] * step))


def _on_own_slices(path: Path, frames: Sequence[Frame], planes: Array, step: float) -> Image:
    positions, normal = np.array([frame.position for frame in frames], float), frames[0].normal
    places = (positions - positions[0]) @ normal / step
    if np.abs(places - np.rint(places)).max() > 0.25:
        raise GraphSegError(f"{path} is a DICOM SEG whose frames lie neither on its image's slices nor evenly.")
    check_size(path, (round(np.ptp(places)) + 1, *planes.shape[1:]))
    array = np.zeros((round(np.ptp(places)) + 1, *planes.shape[1:]), planes.dtype)
    array[np.rint(places - places.min()).astype(int)] = planes
    return Image(array, affine_from(np.c_[step * normal, frames[0].axes], positions[places.argmin()]))


def _read_seg(path: Path, dataset: Dataset, scan: Scan | None) -> list[tuple[int, str | None, Image]]:
    frames, pixels = frames_of(path, dataset, {}), read_pixels(path)
    if any(frame.position is None for frame in frames):
        raise GraphSegError(f"{path} is a DICOM SEG without the positions of its frames.")
    heights = np.unique(np.round([frame.normal @ np.asarray(frame.position) for frame in frames], 2))
    step = float(np.diff(heights).min()) if len(heights) > 1 else frames[0].thickness or 1.0
    kind, found = dataset.get("SegmentationType"), []
    level = dataset.get("MaximumFractionalValue", 255) / 2 if kind == "FRACTIONAL" else 0
    for segment in dataset.SegmentSequence:
        number = int(segment.SegmentNumber)
        own = [frame for frame in frames if kind == "LABELMAP" or frame.segment == number]
        if number and own:
            planes = pixels[[frame.index for frame in own]]
            planes = planes == number if kind == "LABELMAP" else planes > level
            mask = _on_scan_slices(own, planes, scan) or _on_own_slices(path, own, planes, step)
            if mask.array.any():
                found.append((number, str(segment.get("SegmentLabel") or "") or None, masks.cropped(mask)))
    return found


def read_dicom_segments(source: Path, scan: Scan | None) -> list[tuple[int, str | None, Image]] | None:
    """Return the number, name and 3D mask of each segment if the file or folder holds a DICOM SEG; else None."""
    found = None
    for path in dicom_files(source):
        with damage_in(path):
            dataset = read_dataset(path)
            if dataset.get("Modality") == "RTSTRUCT":
                raise GraphSegError(
                    f"{path} is an RT structure set (RTSTRUCT), which holds contours; "
                    "load it in Slicer and save it as .seg.nrrd."
                )
            if dataset.get("Modality") == "SEG":
                found = [*(found or []), *_read_seg(path, dataset, scan)]
    return found


def read_label_series(source: Path) -> list[tuple[str, StoredImage]]:
    """Return each series of label images, with the name of its subfolder, or else its description."""
    found = []
    for stack in find_stacks(source):
        stored, first = read_stack(source, stack), stack.frames[0]
        if stored.acquired is not None:
            # Labels are not blended: take the nearest real slice.
            nearest = np.abs(np.arange(len(stored.image.array))[:, None] - stored.acquired).argmin(1)
            stored = replace(stored, image=stored.image.with_array(read_planes(stack.frames)[nearest]))
        found.append((first.path.parent.name if source in first.path.parent.parents else first.description, stored))
    return found
