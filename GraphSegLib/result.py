"""The result of segmenting one scan: masks, surfaces, curves, landmarks and measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .correspondence.from_curves import Curve, Drawing
from .evaluation.measurements import Measurement, measure_curves
from .fitting.fit import PartFit
from .geometry.image import Array
from .geometry.scan import Scan
from .io.files import PathLike
from .io.labels import SegmentHeader
from .model import Model
from .structure import CURVE_LEVELS, Structure, structure_color


@dataclass(frozen=True, eq=False)
class Result:
    """Made by `segment`. Positions are LPS millimetres."""

    scan: Scan
    model: Model
    fits: Sequence[PartFit]

    @cached_property
    def structures(self) -> list[Structure]:
        colors = {label: structure_color(number) for number, label in enumerate(self.model.structures)}
        return [
            Structure(fit.part.name, region.label, colors[region.label], fit.field, self.scan)
            for fit in self.fits
            if (region := fit.part.region) and fit.field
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
            taken = {header.layer for header in headers if header.value in self.model.regions[each.label].overlaps}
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

    def curves(self, levels: int | Sequence[float] = CURVE_LEVELS) -> Drawing:
        """Return the drawn curves that the model learned, and the structures' outlines."""
        found = {
            contour.name: Curve(self.scan.to_lps(fit.landmarks[contour.landmarks]), contour.closed)
            for fit in self.fits
            for contour in fit.part.contours
        }
        for each in self.structures:
            found |= each.outlines(levels)
        return Drawing(curves=found)

    def measure(self, kind: str) -> Measurement:
        """Return one of `MEASUREMENTS`, such as "cardiothoracic-ratio", with its lines in 3D LPS."""
        return measure_curves(kind, list(self.curves().curves.values()), self.scan)

    def save(self, out: PathLike, *, overwrite: bool = False, **formats: Any) -> Path:
        """Write `out/<case>/` and the reports in `out`, as `graphseg segment` does; return the case's folder."""
        from .saving import Formats, save_result

        return save_result(self, Path(out), Formats(**formats), overwrite)
