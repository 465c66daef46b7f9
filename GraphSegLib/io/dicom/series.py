"""Sorting DICOM frames into stacks, each of them one volume. Phases stay apart, and passes of one scan are joined."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...geometry.image import Array
from ..files import dicom_files
from .frames import Frame

SAME_POSITION_MM = 0.01
# Slices that lie within this share of a step from even places are not interpolated.
EVEN_SHARE = 0.1
MAX_GAP_MM, MAX_GAP_STEPS = 12.0, 2.5
"""Missing slices are interpolated across gaps up to the greater of these."""
MAX_OVERLAP_MM, MAX_OVERLAP_SHARE = 40.0, 1 / 3
"""A pass continues another if they overlap by no more than both of these; the share is of the shorter pass."""
# Frames lie on one grid if rounding explains their difference: this share of a pixel's step.
GRID_TOLERANCE = 0.003
MIN_SWEEP = 4
PLANES = ("sagittal", "coronal", "axial")


@dataclass(frozen=True)
class Stack:
    """Frames in order along their normal, unless they lack positions. `phase` tells it from others of its series."""

    frames: Sequence[Frame]
    phase: str = ""
    notes: tuple[str, ...] = ()

    @cached_property
    def heights(self) -> Array:
        return _heights(self.frames)

    def describe(self) -> str:
        """Return a line for a list of series. It may tell of the patient."""
        first = self.frames[0]
        facts = [
            " ".join(
                filter(
                    None,
                    [first.modality, f"series {first.series_number}", first.description and f"{first.description!r}"],
                )
            )
        ]
        if first.position is not None and np.isfinite(first.axes).all():
            facts.append(PLANES[np.abs(first.normal).argmax()])
        facts.append(f"{first.thickness:g} mm thick" * (first.thickness > 0))
        date, time = min((frame.date, frame.time) for frame in self.frames)
        date, time = (
            re.sub(r"^(\d{4})(\d\d)(\d\d)", r"\1-\2-\3", date),
            re.sub(r"^(\d\d)(\d\d)(\d\d).*", r"\1:\2:\3", time),
        )
        return ", ".join(filter(None, [*facts, f"{date} {time}".strip(), self.phase, f"{len(self.frames)} images"]))


def _heights(frames: Sequence[Frame]) -> Array:
    return np.array([frame.position for frame in frames], float) @ frames[0].normal


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Any]) -> dict[Any, list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return groups


def _upwards(frames: Sequence[Frame]) -> list[Frame]:
    return [frames[k] for k in np.argsort(_heights(frames), kind="stable")]


def usual_step(heights: Array) -> float:
    return float(np.quantile(np.diff(heights), 0.5, method="lower")) if len(heights) > 1 else 0.0


def is_even(heights: Array) -> bool:
    """Tell whether ascending heights are distinct and evenly spaced, but for rounding to a tenth of a millimetre."""
    step = np.ptp(heights) / max(len(heights) - 1, 1)
    off = np.abs(heights - np.linspace(heights[0], heights[-1], len(heights))).max()
    distinct = np.all(np.diff(heights) > SAME_POSITION_MM)
    return bool(distinct and off <= max(EVEN_SHARE * step, min(0.1001, step / 4)))


def is_aligned(frames: Sequence[Frame]) -> bool:
    """Tell whether the corners of frames in order lie on one line, to a pixel."""
    corners, heights = np.array([frame.position for frame in frames], float), _heights(frames)
    shares = (heights - heights[0]) / max(np.ptp(heights), SAME_POSITION_MM)
    off = corners - corners[0] - shares[:, None] * (corners[-1] - corners[0])
    return bool(np.linalg.norm(off, axis=1).max() <= max(np.linalg.norm(frames[0].axes, axis=0).max(), 0.5))


def _runs(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Split frames wherever they stop or reverse, and return each run in order of position."""
    runs, direction = [[frames[0]]], 0.0
    for frame, step in zip(frames[1:], np.diff(_heights(frames)), strict=True):
        goes_on = abs(step) > SAME_POSITION_MM and step * direction >= 0
        runs[-1].append(frame) if goes_on else runs.append([frame])
        direction = step if goes_on else 0.0
    return [_upwards(run) for run in runs]


def _sweeps(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Split frames that no tag tells apart into the runs that the scanner made, each in order of position."""
    upwards = _upwards(frames)
    heights = _heights(upwards)
    in_order = sorted(upwards, key=lambda frame: (frame.order, frame.time))
    runs = _runs(in_order)
    numbered = len({frame.order for frame in frames}) == len(frames) and MIN_SWEEP * len(runs) <= len(frames)
    if is_even(heights):
        # Even steps are one sweep, however they are numbered, unless the runs strictly alternate.
        alternating = [upwards[start :: len(runs)] for start in range(len(runs))]
        return runs if numbered and all(run in alternating for run in runs) else [upwards]
    if numbered:
        return runs
    places = dict(zip(upwards, np.cumsum(np.r_[0, np.diff(heights) > SAME_POSITION_MM]).tolist(), strict=True))
    repeats = list(_grouped(in_order, places.get).values())
    if len(repeats) < len(frames):
        count = max(map(len, repeats))
        return [_upwards([each[k] for each in repeats if k < len(each)]) for k in range(count)]
    # Short and long steps that alternate are two sweeps, one a little above the other.
    is_two = len(frames) >= 2 * MIN_SWEEP and is_even(heights[::2]) and is_even(heights[1::2])
    return [upwards[::2], upwards[1::2]] if is_two else [upwards]


def _joined(stack: Stack, sweep: list[Frame]) -> Stack | None:
    """Return the stack continued by the sweep at either end; None if that covers the same place, or lies apart."""
    ours, theirs = stack.heights, _heights(sweep)
    step = max(usual_step(ours), usual_step(theirs))
    overlap = min(ours[-1], theirs[-1]) - max(ours[0], theirs[0])
    allowed = min(MAX_OVERLAP_MM, MAX_OVERLAP_SHARE * min(np.ptp(ours), np.ptp(theirs)))
    beyond = (theirs < ours[0] - step / 2 - SAME_POSITION_MM) | (theirs > ours[-1] + step / 2 + SAME_POSITION_MM)
    if not beyond.any() or not -max(MAX_GAP_MM, MAX_GAP_STEPS * step) <= overlap <= allowed:
        return None
    frames = _upwards([*stack.frames, *(frame for frame, new in zip(sweep, beyond, strict=True) if new)])
    notes = [f"Two passes that overlap by {overlap:.0f} mm were joined; check for a step there."] * bool(
        overlap > step / 2
    )
    return replace(stack, frames=frames, notes=(*stack.notes, *notes)) if is_aligned(frames) else None


def _stacks_of_series(frames: list[Frame]) -> list[Stack]:
    """Split the frames of one series, all on one grid, into its volumes."""
    if any(frame.position is None for frame in frames) or not np.isfinite(frames[0].axes).all():
        # Radiographs have no positions, and each is an image of its own.
        return (
            [Stack(frames)]
            if frames[0].modality in ("CT", "MR", "PT") or frames[-1].index
            else [Stack([each]) for each in frames]
        )
    upwards = _upwards(frames)
    # MR often takes every other slice in a second acquisition; in CT that would be a second phase.
    if (
        frames[0].modality != "CT"
        and is_even(heights := _heights(upwards))
        and frames[0].thickness < 1.5 * usual_step(heights)
    ):
        return [Stack(upwards)]
    # A tag that counts the slices says nothing of phases.
    counts = [len(set(values)) for values in zip(*(frame.phase for frame in frames), strict=True)]
    telling = [k for k, count in enumerate(counts) if 1 < count <= len(frames) // 2]
    phases = _grouped(frames, lambda frame: tuple(frame.phase[k] for k in telling))
    stacks: list[Stack] = []
    for phase in sorted(phases, key=lambda phase: [text.zfill(12) for _, text in phase]):
        for number, sweep in enumerate(sweeps := _sweeps(phases[phase]), 1):
            for place in reversed(range(len(stacks))):
                if joined := _joined(stacks[place], sweep):
                    stacks[place] = joined
                    break
            else:
                words = [*(f"{word} {text}" for word, text in phase), *[f"repeat {number}"] * (len(sweeps) > 1)]
                stacks.append(Stack(sweep, ", ".join(words)))
    return stacks


def _on_one_grid(frames: list[Frame]) -> list[list[Frame]]:
    groups: list[list[Frame]] = []
    for frame in frames:
        for group in groups:
            if not (np.abs(frame.axes - group[0].axes) > GRID_TOLERANCE * np.abs(group[0].axes).max()).any():
                group.append(frame)
                break
        else:
            groups.append([frame])
    return groups


def find_stacks(source: Path, files: Sequence[Path] = ()) -> list[Stack]:
    """Return the volumes of a file or a folder, by series number; single images only where there is no volume."""
    # Imported here, so that a process that is handed its stacks need not wait for pydicom.
    from .headers import read_frames

    frames = read_frames(source, files or dicom_files(source))
    sizes = Counter(frame.series for frame in frames)

    def series_of(frame: Frame) -> tuple[object, ...]:
        # Some anonymisers give every slice a series UID of its own.
        identity = frame.series if sizes[frame.series] > 1 else frame.description
        return frame.series_number, frame.patient, identity, frame.modality, frame.shape

    series = sorted(_grouped(frames, series_of).values(), key=lambda members: members[0].series_number)
    stacks = [stack for members in series for group in _on_one_grid(members) for stack in _stacks_of_series(group)]
    volumes = [stack for stack in stacks if len(stack.frames) > 2]
    placed = [stack for stack in volumes if stack.frames[0].position is not None or not stack.frames[0].is_capture]
    return placed or volumes or stacks
