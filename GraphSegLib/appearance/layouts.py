"""Where each pass of a region looks, and at what resolution. All of it is derived from the data's sizes."""

import numpy as np

from ..geometry.image import Array
from .cascade import CascadeSettings, Layout
from .stencil import Recipe, build_channels

# Rows are (feature image, blur, {radius: samples}), in voxels.
LOCATE: Recipe = (
    ("intensity", 0, {1: 0, 2.2: 20}),
    ("intensity", 0.9, {3.4: 24, 5: 28}),
    ("intensity", 1.8, {7.5: 28, 10.5: 28, 14: 28}),
    ("edges", 0, {1.2: 6, 2.5: 12}),
    ("edges", 1.5, {4.5: 14, 9: 14}),
)
CONTEXT: Recipe = (
    ("intensity", 0, {1: 0, 2.2: 24}),
    ("intensity", 0.9, {3.3: 28, 4.8: 28}),
    ("intensity", 1.8, {7: 28, 10: 28}),
    ("edges", 0, {1.2: 6, 2.5: 16}),
    ("edges", 1.2, {4.5: 16}),
)
OUTLINE: Recipe = (
    ("intensity", 0, {1.2: 8, 2.4: 14}),
    ("intensity", 1.2, {4.2: 18, 7: 18}),
    ("intensity", 2.5, {10: 18}),
    ("contrast", 0, {1: 0, 2.2: 18, 3.4: 18}),
    ("likeness", 1, {2: 8, 4.5: 16, 7: 16}),
    ("edges", 0, {1.2: 6, 2.5: 12}),
    ("odds", 0, {2: 8}),
    ("inside", 1.5, {4.5: 14, 9: 18}),
)
NARROW_BAND: Recipe = (
    ("intensity", 0, {1: 0, 2.2: 14}),
    ("intensity", 1.2, {4: 16, 7: 16}),
    ("contrast", 0, {1: 0, 2.2: 20, 3.4: 20}),
    ("likeness", 1, {2: 8, 5: 16}),
    ("edges", 0, {1.2: 6, 2.5: 12}),
    ("odds", 0, {2: 8, 4: 12}),
    ("inside", 2, {7: 16}),
)
# In a volume, the body's outline tells a structure from a lookalike elsewhere, such as an enlarged neighbour.
FAR: Recipe = (("intensity", 4, {19: 24, 26: 24}),)
RIVALS: Recipe = (("rivals", 0, {2: 8}), ("rivals", 1.5, {5: 12}))
# Where grey values are arbitrary, every pass also sees the image with its local contrast evened out.
UNCALIBRATED: Recipe = (
    ("detail", 0, {1.2: 8, 2.5: 12, 4: 12}),
    ("detail", 1.2, {6.5: 16}),
    ("relief", 1, {3: 8, 7: 12, 12: 16}),
)
# A ring needs fewer samples than a sphere, so in 2D the outer ones reach further.
WIDENING = {2: 1.8, 3: 1.0}
# How many voxels the structure fills in the first and in the last pass, by dimension.
COARSE_VOXELS = {2: 900, 3: 8000}
FINE_VOXELS = {2: 40_000, 3: 300_000}
# A small structure in a large scan is located on a coarser grid, to keep the search cheap.
SEARCH_VOXELS = {2: 20_000, 3: 400_000}
MIN_LOCATED_VOXELS = {2: 60, 3: 200}


def _spacing(voxel: float, finest: Array) -> Array:
    """Return the spacing, as even as the data's `finest` allows, whose voxel has the size `voxel`."""
    step = voxel ** (1 / len(finest))
    for _ in range(20):
        step *= (voxel / np.maximum(step, finest).prod()) ** (1 / len(finest))
    return np.maximum(step, finest)


def context_layout(spacing: Array, calibrated: bool) -> Layout:
    return Layout(spacing, build_channels(CONTEXT + UNCALIBRATED * (not calibrated), spacing), 0.0, CascadeSettings())


def plan_layouts(
    structure_size: float, scan_size: float, finest: Array, calibrated: bool, rivals: bool = False
) -> list[Layout]:
    """Derive the passes' grids from the typical sizes of structure and scan and the data's `finest` spacing.

    With `rivals`, the second pass sees where the locator finds other structures.
    """
    ndim = len(finest)
    search = min(scan_size / SEARCH_VOXELS[ndim], structure_size / MIN_LOCATED_VOXELS[ndim])
    fine = _spacing(structure_size / FINE_VOXELS[ndim], finest)
    coarse = _spacing(max(structure_size / COARSE_VOXELS[ndim], search), np.full(ndim, 1.5 * finest.min()))
    coarse = np.maximum(coarse, fine)
    middle = _spacing(np.sqrt(fine.prod() * coarse.prod()), finest)
    extra, settings = UNCALIBRATED * (not calibrated), CascadeSettings()
    layouts = [Layout(coarse, build_channels(LOCATE + FAR * (ndim == 3) + extra, coarse), 0.0, settings)]
    for step, recipe, band in (middle, OUTLINE + RIVALS * rivals, 6.0), (fine, NARROW_BAND, 4.0):
        wide = WIDENING[ndim]
        rows = [
            (name, blur * (1 + wide) / 2, {r * wide if r > 4 else r: n for r, n in shells.items()})
            for name, blur, shells in recipe + extra
        ]
        layouts.append(Layout(step, build_channels(tuple(rows), step), band * float(step.min()), settings))
    return layouts
