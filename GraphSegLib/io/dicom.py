"""Sorting a folder of DICOM files into volumes. Geometry comes from the slices' positions, never their thickness."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import GraphSegError
from ..geometry.filters import from_sitk, sitk_affine
from ..geometry.image import Array, Image
from ..progress import threaded
from . import itk

MODALITY = "0008|0060"
SERIES = "0020|000e"
SERIES_NUMBER = "0020|0011"
INSTANCE = "0020|0013"
IDENTITY = "0008|0018"
IMAGE_TYPE = "0008|0008"
# What can tell apart images at one position, in order of preference.
PHASES = {"0020|0012": "acquisition", "0020|0100": "time point", "0018|0086": "echo"}
TAGS = (MODALITY, SERIES, SERIES_NUMBER, INSTANCE, IDENTITY, IMAGE_TYPE, *PHASES)

SAME_POSITION_MM = 0.01
MAX_GAP_MM = 12.0
"""Missing slices are interpolated across gaps up to this, or up to 2.5 usual steps."""


@dataclass(frozen=True)
class Slice:
    path: Path
    size: tuple[int, ...]
    affine: Array
    tags: dict[str, str]

    @cached_property
    def height(self) -> float:
        normal = np.cross(self.affine[:3, 2], self.affine[:3, 1])
        return float(self.affine[:3, 3] @ normal / np.linalg.norm(normal))


@dataclass(frozen=True)
class Stack:
    """Slices at distinct positions, in order. `title` describes it without patient details."""

    slices: list[Slice]
    title: str

    @property
    def depth(self) -> int:
        return sum(each.size[2] for each in self.slices)


def _read_header(path: Path) -> Slice | None:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError:
        # What GDCM cannot read as an image is a stray file: an index, a report, a viewer.
        return None
    return Slice(path, reader.GetSize(), sitk_affine(reader), {key: itk.tag(reader, key) for key in TAGS})


def _read_headers(folder: Path) -> list[Slice]:
    slices: dict[object, Slice] = {}
    with itk.itk_errors(folder, "could not be read"):
        for found in threaded(_read_header, sorted(path for path in folder.rglob("*") if path.is_file())):
            if found is not None and "LOCALIZER" not in found.tags[IMAGE_TYPE]:
                # A copy of a file counts once.
                slices.setdefault((found.tags[IDENTITY] or found.path, *found.tags.values(), found.height), found)
    return list(slices.values())


def _repeats(slices: list[Slice]) -> bool:
    return bool(np.any(np.diff(sorted(each.height for each in slices)) < SAME_POSITION_MM))


def _split_phases(slices: list[Slice]) -> dict[str, list[Slice]]:
    if not _repeats(slices):
        return {"": slices}
    phases: dict[str, list[Slice]] = defaultdict(list)
    for key, word in PHASES.items():
        phases.clear()
        for each in slices:
            phases[f", {word} {each.tags[key]}"].append(each)
        if 2 * len(phases) <= len(slices) and not any(map(_repeats, phases.values())):
            return dict(sorted(phases.items()))
    phases.clear()
    seen: dict[float, int] = defaultdict(int)
    for each in sorted(slices, key=lambda each: each.tags[INSTANCE].zfill(12)):
        seen[round(each.height, 2)] += 1
        phases[f", repeat {seen[round(each.height, 2)]}"].append(each)
    return phases


def find_stacks(folder: Path) -> list[Stack]:
    """Return the folder's volumes; single images count only where there is no volume."""
    groups: dict[object, list[Slice]] = defaultdict(list)
    for each in _read_headers(folder):
        groups[each.tags[SERIES], each.size, *np.round(each.affine[:3, 1:3], 3).ravel()].append(each)
    stacks = []
    for slices in sorted(groups.values(), key=lambda slices: slices[0].tags[SERIES_NUMBER].zfill(12)):
        tags = slices[0].tags
        series = " ".join(filter(None, [tags[MODALITY], "series", tags[SERIES_NUMBER]]))
        for phase, members in _split_phases(slices).items():
            stacks.append(
                Stack(sorted(members, key=lambda each: each.height), f"{series}{phase}, {len(members)} images")
            )
    return [stack for stack in stacks if stack.depth > 2] or stacks


def _regular(folder: Path, array: Array, heights: Array) -> Array:
    """Return the slices at even steps, interpolating where they are uneven or missing."""
    gaps = np.diff(heights)
    usual = float(np.quantile(gaps, 0.5, method="lower"))
    if np.abs(heights - np.linspace(heights[0], heights[-1], len(heights))).max() < 0.1 * usual:
        return array
    if gaps.max() > max(MAX_GAP_MM, 2.5 * usual):
        raise GraphSegError(
            f"{folder} lacks slices: it has a gap of {gaps.max():.1f} mm where the usual step is {usual:.2f} mm."
        )
    count = round((heights[-1] - heights[0]) / usual) + 1
    itk.check_size(folder, (count, *array.shape[1:]))
    places = np.interp(np.linspace(heights[0], heights[-1], count), heights, np.arange(len(heights)))
    even = np.empty((count, *array.shape[1:]), np.float32)
    for plane, place in zip(even, places, strict=True):
        below = min(int(place), len(array) - 2)
        plane[:] = (below + 1 - place) * array[below] + (place - below) * array[below + 1]
    return even


def read_folder(folder: Path, series: int | None = None) -> tuple[Image, str]:
    """Return the folder's volume and its modality. Where there are several, `series` picks one, counting from 1."""
    stacks = find_stacks(folder)
    if not stacks:
        raise GraphSegError(f"{folder} holds no DICOM images.")
    if (series is None and len(stacks) > 1) or not 1 <= (series or 1) <= len(stacks):
        choices = "; ".join(f"{number}: {stack.title}" for number, stack in enumerate(stacks, 1))
        raise GraphSegError(f"{folder} holds {len(stacks)} volume(s), so pick one with --series ({choices}).")
    slices = stacks[(series or 1) - 1].slices
    first, modality = slices[0], slices[0].tags[MODALITY]
    if len(slices) == 1:
        return from_sitk(itk.read(first.path)), modality
    itk.check_size(folder, (*first.size, len(slices)))
    if first.size[2] > 1:
        raise GraphSegError(f"{folder} holds several multi-frame files; name one of them instead of the folder.")

    def read_slice(each: Slice) -> sitk.Image:
        with itk.itk_errors(each.path, "could not be read"):
            return sitk.ReadImage(str(each.path), imageIO="GDCMImageIO")

    # Slices are read singly because each may have its own rescale, and so its own pixel type.
    images = list(threaded(read_slice, slices))
    array = np.concatenate([sitk.GetArrayViewFromImage(image) for image in images])
    array = _regular(folder, array, np.array([each.height for each in slices]))
    affine = first.affine.copy()
    # Under gantry tilt this step is not the slices' normal; the sheared grid is kept as it is.
    affine[:3, 0] = (slices[-1].affine[:3, 3] - first.affine[:3, 3]) / (len(array) - 1)
    return Image(array, affine), modality
