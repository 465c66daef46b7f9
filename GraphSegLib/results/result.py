"""The result of segmenting one scan: masks, surfaces, curves, landmarks, measurements and status."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import call
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..geometry.drawing import Curve, Drawing
from ..geometry.image import Array
from ..geometry.scan import Scan
from ..io.files import PathLike, fingerprint_of
from ..io.label_values import Color, structure_color
from ..io.labels import pack_layers, write_labels
from ..io.markups import write_drawing, write_lines
from ..io.pictures import write_png
from ..io.surfaces import write_surfaces
from ..method.interface import FittedLandmarks, Solution
from ..model.model import Model, Term
from ..progress import threaded
from .case_folder import finished_report, write_case
from .formats import Formats
from .measurements import Measurement, measure_curves
from .preview import draw_preview
from .report import Report, new_report
from .status import review_notes
from .structure import CURVE_LEVELS, Structure
from .summary import check_own_summary, write_summary


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Made by `segment`. Positions are LPS millimetres."""

    scan: Scan
    model: Model
    solution: Solution

    def __repr__(self) -> str:
        return f"<Result {self.scan.name!r}: {', '.join([self.status, *(each.name for each in self.structures)])}>"

    @cached_property
    def structures(self) -> list[Structure]:
        names, found = list(self.model.structures.values()), []
        for each in self.solution.regions:
            name = each.region.name
            term = self.model.card.terms.get(name, Term(structure_color(names.index(name)), ""))
            color = cast(Color, term.color)
            found.append(Structure(name, each.region.label, color, each.field, self.scan, terminology=term.terminology))
        return found

    @cached_property
    def notes(self) -> list[str]:
        """A sentence for each reason to look twice."""
        return review_notes(self.scan, self.model.method, self.solution, self.structures)

    @property
    def status(self) -> str:
        return "review" if self.notes else "ok"

    @property
    def volume_ml(self) -> float | None:
        """The structures' total volume; None in 2D, and for points alone."""
        return (
            sum(each.size for each in self.structures) / 1000 if self.structures and self.scan.image.ndim == 3 else None
        )

    @property
    def _overlaps(self) -> dict[int, tuple[int, ...]]:
        return {region.label: region.overlaps for region in self.model.method.regions}

    @cached_property
    def layers(self) -> Array:
        """The label values on the input's grid, (*shape, layers); structures that may overlap get a layer each."""
        layers = pack_layers([each.segment for each in self.structures], self.scan.image.grid, self._overlaps)[0]
        return layers.reshape(*self.scan.grid.shape, -1)

    @property
    def labels(self) -> Array:
        """The label values on the input's grid, indexed [k, j, i]; where structures overlap, the later layer's."""
        labels = self.layers[..., 0]
        for layer in np.moveaxis(self.layers, -1, 0)[1:]:
            labels = np.where(layer > 0, layer, labels)
        return labels

    def _by_name(self, fitted: FittedLandmarks | None) -> dict[str, Array]:
        return dict(zip(fitted.names, self.scan.to_lps(fitted.positions), strict=True)) if fitted else {}

    @property
    def points(self) -> dict[str, Array]:
        """Each named point's 3D position."""
        return self._by_name(self.solution.points)

    @cached_property
    def landmarks(self) -> dict[str, Array]:
        """The named points, then each region's corresponding landmarks."""
        return self.points | {name: at for each in self.solution.regions for name, at in self._by_name(each).items()}

    def curves(self, levels: int | Sequence[float] = CURVE_LEVELS) -> Drawing:
        """Return the drawn curves that the model learned, and the structures' outlines."""
        found = {}
        if points := self.solution.points:
            for contour in points.contours:
                found[contour.name] = Curve(self.scan.to_lps(points.positions[contour.landmarks]), contour.closed)
        for each in self.structures:
            found |= each.outlines(levels)
        return Drawing(curves=found)

    def measure(self, kind: str) -> Measurement:
        """Return one of `MEASUREMENTS`, such as "cardiothoracic-ratio", with its lines in 3D LPS."""
        return measure_curves(kind, list(self.curves().curves.values()), self.scan)

    def report(self, fingerprint: str = "") -> Report:
        """Return the content of report.json, before any file is written."""
        report, card = new_report(self.scan.name, self.status, self.notes, fingerprint), self.model.card
        if self.volume_ml is not None:
            report["volume_ml"] = self.volume_ml
        fitted = [("landmarks", self.solution.points), *((each.region.name, each) for each in self.solution.regions)]
        return report | {
            "structures": [each.measurements() for each in self.structures],
            "energy_bounds": {name: each.energy_bounds for name, each in fitted if each and each.energy_bounds},
            "counts": card.about.get("counts"),
            "dimensions": self.scan.image.ndim,
            "scan": self.scan.digest,
            "trained_on_this_case": self.scan.digest in card.seen,
            "label_folder": card.label_folder,
            "model": self.model.digest,
            "model_structures": {str(label): name for label, name in self.model.structures.items()},
        }

    def _write_files(self, formats: Formats, measured: Measurement | None, folder: Path) -> None:
        def voxels() -> None:
            if segments := [each.segment for each in self.structures]:
                write_labels(folder / formats.file("labels"), segments, self.scan, self.notes, self._overlaps)

        def geometry() -> None:
            if self.volume_ml is not None:
                write_surfaces(folder / formats.file("surface"), {each.label: each.surface for each in self.structures})
            if (curves := self.curves()).curves:
                write_drawing(folder / "curves.mrk.json", curves)
            write_drawing(folder / "landmarks.mrk.json", Drawing(self.landmarks))
            if measured is not None:
                write_lines(folder / "lines.mrk.json", measured.lines)

        def preview() -> None:
            image, points = self.scan.image, self.solution.points
            regions = [(each.field, each.color) for each in self.structures]
            dots = points.positions if points else np.zeros((0, image.ndim))
            write_png(
                folder / "preview.png", draw_preview(image, self.model.method.grey, regions, dots, bool(self.notes))
            )

        list(threaded(call, [voxels, geometry, preview]))

    def write(self, folder: Path, formats: Formats, fingerprint: str, overwrite: bool) -> Report:
        """Write the case's own folder, whole or not at all, and return its report."""
        measured = None if formats.measure is None else self.measure(formats.measure)
        report = self.report(fingerprint) | {"measurements": {measured.name: measured.value} if measured else {}}
        return write_case(folder, report, overwrite, partial(self._write_files, formats, measured))

    def save(self, out: PathLike, *, overwrite: bool = False, **formats: Any) -> Path:
        """Write `out/<case>/` and the reports in `out`, as `graphseg segment` does; return the case's folder."""
        folder, chosen = Path(out) / self.scan.name, Formats(**formats)
        positions = np.array(list(self.landmarks.values())).tobytes()
        fingerprint = fingerprint_of(self.model.digest, self.scan.digest, chosen, positions)
        check_own_summary(folder.parent)
        if finished_report(folder, fingerprint, overwrite) is None or overwrite:
            self.write(folder, chosen, fingerprint, overwrite)
        write_summary(folder.parent)
        return folder
