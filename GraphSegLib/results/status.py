"""Reasons for a person to look twice at a result."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import ndimage

from ..geometry import masks
from ..geometry.filters import resample
from ..geometry.image import Array, Grid, Image
from ..geometry.scan import Scan
from ..method.interface import Doubt, FittedLandmarks, MethodModel, Solution
from ..progress import threaded
from .structure import Structure

# In mm. A CT's usual field of view is 500 mm, and no person is longer than this.
MAX_BODY = {"wide": 550.0, "deep": 450.0, "long": 2300.0}
# Tissue is denser than this many Hounsfield units; in a scan that is clipped to a window, than its lowest value.
TISSUE = -300


def partial_note(structure: Structure) -> str:
    kind = "scan" if structure.scan.image.ndim == 3 else "picture"
    return f"The edge of the {kind}, or padding in it, cuts the {structure.name}: its measurements are partial."


def _body_size(image: Image, centre: Array) -> dict[str, float]:
    """Return the width and depth of the body in the axial plane through `centre`, and the length of the CT."""
    low, high = image.grid.bounds
    step = float(np.max((high - low)[:2])) / 96
    plane = Grid.covering(np.r_[low[:2], centre[2]], np.r_[high[:2], centre[2]], step)
    values = resample(image, plane)[0]
    # Opening separates the body from the table, and from arms that lie against it.
    solid = ndimage.binary_fill_holes(values > max(TISSUE, values.min() + 1))
    body = masks.largest_pieces(ndimage.binary_opening(solid, iterations=6), 1)
    depth, width = (step * np.count_nonzero(body.any(axis)) for axis in (1, 0))
    return {"wide": width, "deep": depth, "long": float(high[2] - low[2])}


def _spacing_notes(scan: Scan, structures: Sequence[Structure]) -> list[str]:
    if scan.image.ndim == 2 or not structures:
        return []
    sizes = _body_size(scan.image, structures[0].field.grid.bounds.mean(0))
    return [
        f"By its header the body is {size / 10:.0f} cm {word}, which is hardly possible; check the scan's spacing."
        for word, size in sizes.items()
        if size > MAX_BODY[word]
    ][:1]


def doubts_of(solution: Solution) -> list[tuple[str, Doubt]]:
    """Return the places to check, the serious ones first, each with the name of its region."""
    fitted = [*((each.region.name, each) for each in solution.regions), ("landmarks", solution.points)]
    every = [(name, doubt) for name, each in fitted if each for doubt in each.doubts]
    return sorted(every, key=lambda each: not each[1].serious)


def doubt_rows(doubts: Sequence[tuple[str, Doubt]]) -> list[dict[str, Any]]:
    return [
        {
            "structure": name,
            **asdict(each),
            "position": each.position.round(1).tolist(),
            "radius": round(each.radius, 1),
        }
        for name, each in doubts
    ]


def _place(scan: Scan, position: Array) -> str:
    """Return a position as Slicer's Data Probe shows it, or a picture's pixel."""
    if scan.is_picture:
        return "pixel ({:.0f}, {:.0f})".format(*position)
    sides = zip(("RL", "AP", "IS"), scan.to_lps(position), strict=True)
    return f"({', '.join(f'{letters[int(value > 0)]} {abs(value):.0f}' for letters, value in sides)})"


def _doubt_notes(scan: Scan, name: str, fitted: FittedLandmarks) -> list[str]:
    if not (serious := [each for each in fitted.doubts if each.serious]):
        return []
    worst, more = serious[0], len(serious) - 1
    others = f", and at {more} more place{'s' * (more > 1)}" * bool(more)
    return [f"Check the {name} at {_place(scan, worst.position)}, where {worst.reason}{others}."]


def review_notes(scan: Scan, model: MethodModel, solution: Solution, structures: Sequence[Structure]) -> list[str]:
    """Return a sentence for each reason; none for a result that looks sound. `structures` are the solution's."""
    found = {each.label for each in structures}
    notes = [f"No {region.name} was found." for region in model.regions if region.label not in found]
    comparable = model.has_physical_scale and model.ndim == scan.image.ndim
    are_cut = threaded(lambda structure: structure.partial, structures)
    for fitted, structure, is_cut in zip(solution.regions, structures, are_cut, strict=True):
        (least, _, greatest), margin = fitted.region.sizes, fitted.region.size_margin
        too_small = structure.size < least / margin and not is_cut
        if is_cut and not fitted.region.usually_partial:
            notes.append(partial_note(structure))
        if comparable and (too_small or structure.size > greatest * margin):
            notes.append(
                f"The {structure.name} is far {'smaller' if too_small else 'larger'} than any in training; "
                "check the outline and the scan's spacing."
            )
        if fitted.unusual:
            notes.append(f"The {structure.name} looks unlike those in training; check the outline.")
        notes += _doubt_notes(scan, structure.name, fitted)
    if points := solution.points:
        notes += ["The landmarks look unlike those in training; check them."] * points.unusual
        notes += _doubt_notes(scan, "landmarks", points)
    return [*notes, *scan.notes, *(_spacing_notes(scan, structures) if model.grey.window else [])]
