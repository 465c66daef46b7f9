"""The result of segmenting one scan: masks, surfaces, curves, landmarks and measurements."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .correspondence.from_curves import Curve, Drawing
from .fitting.fit import PartFit
from .fitting.model import Region
from .geometry import curves, masks
from .geometry.filters import resample
from .geometry.image import Array, Grid, Image
from .geometry.isosurface import isosurface
from .geometry.mesh import Mesh
from .geometry.scan import Scan
from .io.files import PathLike
from .io.labels import SegmentHeader
from .model import Model

CURVE_LEVELS = 5
CURVE_POINTS = 80


def structure_color(number: int) -> tuple[float, float, float]:
    """Return well separated colours, the first a warm red."""
    return colorsys.hsv_to_rgb((0.03 + 0.382 * number) % 1, 0.7, 0.95)


@dataclass(frozen=True, eq=False)
class Structure:
    """One region of a result. Its mask, surface and curves all are level 0 of `field`, and so agree."""

    name: str
    region: Region
    color: tuple[float, float, float]
    field: Image
    scan: Scan

    @property
    def label(self) -> int:
        return self.region.label

    @cached_property
    def box(self) -> tuple[slice, ...]:
        """The part of the scan that holds the structure."""
        return self.scan.image.grid.box_around(self.field.grid.bounds)

    @cached_property
    def mask(self) -> Image:
        """The scan's voxels within `box` that belong to the structure."""
        grid = self.scan.image.grid.window(self.box)
        inside = np.empty(grid.shape, bool)
        # A slab at a time, so that the float copy stays small.
        for start in range(0, len(inside), 32):
            slab = inside[start : start + 32]
            window = grid.window((slice(start, start + len(slab)), *(slice(0, n) for n in slab.shape[1:])))
            np.greater(resample(self.field.padded(1, -8) if self._oblique else self.field, window), 0, out=slab)
        return Image(inside, grid.affine)

    @cached_property
    def _oblique(self) -> bool:
        return bool(
            np.count_nonzero(np.abs(np.linalg.solve(self.field.affine, self.scan.image.affine)[:-1, :-1]) > 1e-6)
            > self.field.ndim
        )

    @cached_property
    def surface(self) -> Mesh:
        """The closed border: triangles in 3D, segments in 2D."""
        return isosurface(self.field)

    @property
    def size(self) -> float:
        """The volume in mm^3, or the area in 2D."""
        return masks.size(self.mask)

    @cached_property
    def partial(self) -> bool:
        """Whether the scan's edge cuts the structure."""
        ends = zip(self.box, self.scan.image.array.shape, strict=True)
        faces = [
            (axis, end)
            for axis, (box, n) in enumerate(ends)
            for end, cut in ((0, box.start == 0), (-1, box.stop == n))
            if cut
        ]
        return any(self.mask.array.take(end, axis).any() for axis, end in faces)

    def outlines(self, heights: Sequence[float] | None = None) -> dict[str, Curve]:
        """Return closed 3D LPS curves: the contours in 2D; in 3D, those on axial `heights`, by default a few slices."""
        if self.field.ndim == 2:
            loops = [self.scan.to_lps(loop) for loop in _loops(self.field)]
        else:
            low, high = self.field.grid.bounds
            plane = Grid.covering(low[:2], high[:2], self.field.grid.spacing.min())
            loops = []
            for height in self._default_heights() if heights is None else heights:
                level = Grid.covering(np.r_[low[:2], height], np.r_[high[:2], height], plane.spacing[0])
                found = (
                    _loops(Image(resample(self.field, level)[0], plane.affine)) if low[2] <= height <= high[2] else []
                )
                loops += [np.c_[loop, np.full(len(loop), height)] for loop in found]
        names = [self.name] if len(loops) == 1 else [f"{self.name} {number + 1}" for number in range(len(loops))]
        return {name: Curve(loop, True) for name, loop in zip(names, loops, strict=True)}

    def _default_heights(self) -> list[float]:
        """Return heights through the centres of the scan's slices, where a viewer shows the curves."""
        vertices, grid = self.surface.vertices, self.scan.image.grid
        points = np.tile(vertices.mean(0), (CURVE_LEVELS, 1))
        points[:, 2] = np.linspace(vertices[:, 2].min(), vertices[:, 2].max(), CURVE_LEVELS + 2)[1:-1]
        return np.unique(grid.to_world(np.rint(grid.to_index(points)))[:, 2]).tolist()

    def measurements(self) -> dict[str, Any]:
        values = self.scan.image.array[self.box]
        measured: dict[str, Any] = {"name": self.name, "label": self.label}
        if self.field.ndim == 3:
            measured |= {"volume_ml": self.size / 1000, "length_mm": float(np.ptp(self.surface.vertices[:, 2]))}
        else:
            measured["area_mm2"] = self.size
        return measured | {"mean_intensity": float(values[self.mask.array].mean(dtype=float)), "partial": self.partial}


def _loops(field: Image) -> list[Array]:
    """Return a 2D field's contours with evenly spaced points, the longest first."""
    border = isosurface(field)
    loops = sorted((border.vertices[loop] for loop in border.loops() if len(loop) > 4), key=len, reverse=True)
    return [curves.evenly(loop, True, int(np.clip(len(loop) // 2, 8, CURVE_POINTS))) for loop in loops]


@dataclass(frozen=True, eq=False)
class Result:
    """Made by `segment`. Positions are LPS millimetres."""

    scan: Scan
    model: Model
    fits: Sequence[PartFit]

    @cached_property
    def structures(self) -> list[Structure]:
        regions = [(fit.part.name, fit.part.region, fit.field) for fit in self.fits if fit.part.region and fit.field]
        return [
            Structure(name, region, structure_color(k), field, self.scan)
            for k, (name, region, field) in enumerate(regions)
        ]

    @property
    def volume_ml(self) -> float | None:
        """The structures' total volume; None in 2D, and for points alone."""
        return (
            sum(each.size for each in self.structures) / 1000 if self.structures and self.scan.image.ndim == 3 else None
        )

    @cached_property
    def headers(self) -> list[SegmentHeader]:
        """Each structure's label and layer; structures that may overlap lie in different layers."""
        headers: list[SegmentHeader] = []
        for each in self.structures:
            taken = {header.layer for header in headers if header.value in each.region.overlaps}
            headers.append(SegmentHeader(each.label, each.name, min(set(range(len(taken) + 1)) - taken), each.color))
        return headers

    @cached_property
    def layers(self) -> Array:
        """The label values on the input's grid, (*shape, layers)."""
        count = max((header.layer for header in self.headers), default=0) + 1
        layers = np.zeros(
            (*self.scan.image.array.shape, count), np.min_scalar_type(max(self.model.structures, default=1))
        )
        for each, header in zip(self.structures, self.headers, strict=True):
            np.copyto(layers[..., header.layer][each.box], each.label, where=each.mask.array)
        return layers.reshape(*self.scan.grid.shape, count)

    @property
    def labels(self) -> Array:
        """The label values on the input's grid, indexed [k, j, i]; where structures overlap, the later layer's."""
        labels = self.layers[..., 0]
        for layer in np.moveaxis(self.layers, -1, 0)[1:]:
            labels = np.where(layer > 0, layer, labels)
        return labels

    @cached_property
    def landmarks(self) -> dict[str, Array]:
        """Each landmark's 3D position by name."""
        return {
            name: at
            for fit in self.fits
            for name, at in zip(fit.part.point_names, self.scan.to_lps(fit.landmarks), strict=True)
        }

    def curves(self, heights: Sequence[float] | None = None) -> Drawing:
        """Return the drawn curves that the model learned, and the structures' outlines."""
        found = {
            contour.name: Curve(self.scan.to_lps(fit.landmarks[contour.landmarks]), contour.closed)
            for fit in self.fits
            for contour in fit.part.contours
        }
        for each in self.structures:
            found |= each.outlines(heights)
        return Drawing(curves=found)

    def save(self, out: PathLike, *, overwrite: bool = False, **formats: Any) -> Path:
        """Write `out/<case>/` and the reports in `out`, as `graphseg segment` does; return the case's folder."""
        from .saving import Formats, save_result

        return save_result(self, Path(out), Formats(**formats), overwrite)
