"""One segmented region: its mask, surface, outlines and measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..geometry import curves, masks
from ..geometry.antialiasing import smooth_field
from ..geometry.drawing import Curve
from ..geometry.filters import resample
from ..geometry.image import Array, Grid, Image
from ..geometry.isosurface import enclosing, isosurface
from ..geometry.mesh import Mesh
from ..geometry.scan import Scan
from ..io.label_values import Color, structure_color
from ..io.labels import Segment
from ..progress import threaded

CURVE_LEVELS = 5
CURVE_POINTS = 80
MASK_SLAB_VOXELS = 2**20
VOLUME_TOLERANCE = 0.005
"""A surface encloses its mask's volume to within this share."""


@dataclass(frozen=True, eq=False)
class Structure:
    """One region of a result. Its mask, surface and curves all are level 0 of `field`, and so agree."""

    name: str
    label: int
    color: Color
    field: Image
    scan: Scan
    voxels: Image | None = None
    """The mask itself, if it was not made from the field."""
    terminology: str = ""
    upright: Array | None = None
    """The affine that turns the patient upright, if the scan's header misstates the pose."""

    @classmethod
    def from_mask(cls, name: str, label: int, mask: Image, scan: Scan) -> "Structure":
        """Wrap a mask that was drawn or edited; its surface is smooth, and follows it to within about a voxel."""
        return cls(name, label, structure_color(0), smooth_field(mask), scan, mask)

    @cached_property
    def box(self) -> tuple[slice, ...]:
        """The box of the scan that holds the structure."""
        return self.scan.image.grid.box_around((self.voxels or self.field).grid.bounds)

    @cached_property
    def mask(self) -> Image:
        """The scan's voxels within `box` that belong to the structure."""
        grid = self.scan.image.grid.window(self.box)
        if self.voxels is not None:
            return Image(masks.painted([self.voxels], grid), grid.affine)
        source, inside = self.field.padded(1, -np.abs(self.field.array).max()), np.empty(grid.shape, bool)

        # A slab at a time, so that the float copy stays small.
        thickness = MASK_SLAB_VOXELS // inside[0].size + 1

        def fill(start: int) -> None:
            slab = inside[start : start + thickness]
            window = grid.window((slice(start, start + len(slab)), *(slice(0, n) for n in slab.shape[1:])))
            np.greater(resample(source, window), 0, out=slab)

        list(threaded(fill, range(0, len(inside), thickness)))
        return Image(inside, grid.affine)

    @property
    def segment(self) -> Segment:
        return Segment(self.label, self.name, self.mask, self.color, self.terminology)

    @cached_property
    def surface(self) -> Mesh:
        """The closed border: triangles in 3D, segments in 2D."""
        return isosurface(self.field) if self.field.ndim == 2 else enclosing(self.field, self.size, VOLUME_TOLERANCE)

    @cached_property
    def size(self) -> float:
        """The volume in mm^3, or the area in 2D."""
        return masks.size(self.mask)

    @cached_property
    def partial(self) -> bool:
        """Whether the scan's edge, or padding within it, cuts the structure."""
        ends = zip(self.box, self.scan.image.array.shape, strict=True)
        faces = [
            (axis, end)
            for axis, (box, n) in enumerate(ends)
            for end, cut in ((0, box.start == 0), (-1, box.stop == n))
            if cut
        ]
        return any(self.mask.array.take(end, axis).any() for axis, end in faces) or self.scan.padding.cuts(self.surface)

    def outlines(self, levels: int | Sequence[float] = CURVE_LEVELS) -> dict[str, Curve]:
        """Return closed 3D LPS curves: in 2D the contours; in 3D those on so many axial slices, or at these heights."""
        if self.field.ndim == 2:
            loops = [self.scan.to_lps(loop) for loop in _loops(self.field)]
        else:
            low, high = self.field.grid.bounds
            plane = Grid.covering(low[:2], high[:2], self.field.grid.spacing.min())
            loops = []
            for height in self._heights(levels) if isinstance(levels, int) else levels:
                level = Grid.covering(np.r_[low[:2], height], np.r_[high[:2], height], plane.spacing[0])
                found = (
                    _loops(Image(resample(self.field, level)[0], plane.affine)) if low[2] <= height <= high[2] else []
                )
                loops += [np.c_[loop, np.full(len(loop), height)] for loop in found]
        names = [self.name] if len(loops) == 1 else [f"{self.name} {number + 1}" for number in range(len(loops))]
        return {name: Curve(loop, True) for name, loop in zip(names, loops, strict=True)}

    def _heights(self, count: int) -> list[float]:
        """Return heights through the centres of the scan's slices, where a viewer shows the curves."""
        vertices, grid = self.surface.vertices, self.scan.image.grid
        points = np.tile(vertices.mean(0), (count, 1))
        points[:, 2] = np.linspace(vertices[:, 2].min(), vertices[:, 2].max(), count + 2)[1:-1]
        return np.unique(grid.to_world(np.rint(grid.to_index(points)))[:, 2]).tolist()

    def quartiles(self) -> list[float]:
        """Return the lower quartile, the median and the upper quartile of the scan's values inside."""
        return np.percentile(self.scan.padding.measured(self.box, self.mask.array), [25, 50, 75]).tolist()

    def measurements(self) -> dict[str, Any]:
        measured: dict[str, Any] = {"name": self.name, "label": self.label}
        if self.field.ndim == 3:
            measured |= {"volume_ml": self.size / 1000, "length_mm": float(np.ptp(self.surface.vertices[:, 2]))}
        else:
            measured["area_mm2"] = self.size
        mean = float(self.scan.padding.measured(self.box, self.mask.array).mean(dtype=float))
        return measured | {"mean_intensity": mean, "partial": self.partial}


def _loops(field: Image) -> list[Array]:
    """Return a 2D field's contours with evenly spaced points, the longest first."""
    border = isosurface(field)
    loops = sorted((border.vertices[loop] for loop in border.loops() if len(loop) > 4), key=len, reverse=True)
    return [curves.evenly(loop, True, int(np.clip(len(loop) // 2, 8, CURVE_POINTS))) for loop in loops]
