"""The result of segmenting one scan: masks, surfaces, curves, landmarks, measurements and status."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import SimpleITK as sitk

from ..geometry.drawing import Curve, Drawing
from ..geometry.image import Array, Image
from ..geometry.scan import Scan
from ..geometry.sitk_images import to_sitk
from ..io.files import PathLike, fingerprint_of, write_text
from ..io.images import content_digest
from ..io.label_values import Color, structure_color
from ..io.labels import pack_layers
from ..io.markups import write_drawing, write_lines
from ..io.pictures import write_png
from ..method.interface import Doubt, FittedLandmarks, Pin, Solution
from ..model.model import Model, Term
from ..model.subdivisions import load_subdivision
from ..subdivision.model import Subdivision
from .case_folder import finished_report, write_case
from .division import Division
from .formats import PRINTABLE_FILE, Formats
from .measurements import Measurement, measure_curves
from .outputs import Writers, division_writers, label_writer, surface_writers, write_all
from .preview import draw_preview
from .printable import Sheet, about_model, describe_corrections, printable_page
from .report import Report, new_report
from .resection import Plan, plan_resection
from .status import doubt_rows, doubts_of, review_notes
from .structure import CURVE_LEVELS, Structure
from .summary import check_own_summary, result_rows, write_summary


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Made by `segment`. Positions are LPS millimetres."""

    scan: Scan
    model: Model
    solution: Solution
    pins: Sequence[Pin] = ()
    """The corrections that it obeys."""

    def __repr__(self) -> str:
        return f"<Result {self.scan.name!r}: {', '.join([self.status, *(each.name for each in self.structures)])}>"

    @cached_property
    def structures(self) -> list[Structure]:
        names, found = list(self.model.structures.values()), []
        for each in self.solution.regions:
            name = each.region.name
            term = self.model.card.terms.get(name, Term(structure_color(names.index(name)), ""))
            color = cast(Color, term.color)
            found.append(
                Structure(name, each.region.label, color, each.field, self.scan, None, term.terminology, each.upright)
            )
        return found

    @cached_property
    def notes(self) -> list[str]:
        """A sentence for each reason to look twice."""
        return review_notes(self.scan, self.model.method, self.solution, self.structures)

    @cached_property
    def doubts(self) -> list[tuple[str, Doubt]]:
        """The places to check, at 3D LPS positions, each after its structure's name; the serious ones first."""
        return [
            (name, replace(each, position=self.scan.to_lps(each.position))) for name, each in doubts_of(self.solution)
        ]

    @property
    def doubt(self) -> float:
        """How likely the result is to need correction: a number to sort cases by, about 1 for a usual one."""
        fitted = [*self.solution.regions, *filter(None, [self.solution.points])]
        return max(each.doubt for each in fitted) + len(self.model.structures) - len(self.structures)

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
    def _layers(self) -> Array:
        layers = pack_layers([each.segment for each in self.structures], self.scan.image.grid, self._overlaps)[0]
        return layers.reshape(*self.scan.grid.shape, -1)

    @property
    def layers(self) -> Array:
        """The label values as `labels` has them, with one more axis; structures that may overlap get a layer each."""
        return np.moveaxis(self._layers.T, 0, -1) if self.scan.x_first else self._layers

    @property
    def labels(self) -> Array:
        """The label values on the input's grid; where structures overlap, the later layer's.

        They are indexed [k, j, i], or as the input is if that was a NumPy array or a nibabel image.
        """
        labels = self.layers[..., 0]
        for layer in np.moveaxis(self.layers, -1, 0)[1:]:
            labels = np.where(layer > 0, layer, labels)
        return labels

    def to_sitk(self) -> sitk.Image:
        """Return the `labels` as a SimpleITK image."""
        return to_sitk(Image(self.labels.T if self.scan.x_first else self.labels, self.scan.grid.affine))

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows of results.csv, one for each structure, as `pandas.DataFrame` takes them."""
        return result_rows([self.report()])

    def _by_name(self, fitted: FittedLandmarks | None) -> dict[str, Array]:
        return dict(zip(fitted.names, self.scan.to_lps(fitted.positions), strict=True)) if fitted else {}

    @property
    def points(self) -> dict[str, Array]:
        """Each named point's 3D position."""
        return self._by_name(self.solution.points)

    @cached_property
    def landmarks(self) -> dict[str, Array]:
        """The named points, then each region's corresponding landmarks, which lie on its border."""
        found = self.points
        for fitted, structure in zip(self.solution.regions, self.structures, strict=True):
            positions = structure.surface.closest(fitted.positions) if fitted.on_border else fitted.positions
            found |= self._by_name(replace(fitted, positions=positions))
        return found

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

    def divide(self, subdivision: Subdivision | PathLike = "couinaud") -> Division:
        """Return the liver's Couinaud segments, or the parts that another subdivision, or its file, gives."""
        return Division.of(self.structures, load_subdivision(subdivision))

    def printable(
        self, division: Division | None = None, plan: Plan | None = None, change: Sequence[Mapping[str, Any]] = ()
    ) -> str:
        """Return the report to sign, as one page of HTML. `change` has the rows of `size_changes`."""
        corrections = describe_corrections(self.pins)
        sheet = Sheet(self.scan.name, about_model(self.model), self.structures, self.notes, corrections)
        return printable_page(replace(sheet, division=plan.division if plan else division, plan=plan, change=change))

    def report(self, fingerprint: str = "") -> Report:
        """Return the content of report.json, before any file is written."""
        report, card = new_report(self.scan.name, self.status, self.notes, fingerprint), self.model.card
        if self.volume_ml is not None:
            report["volume_ml"] = self.volume_ml
        fitted = [("landmarks", self.solution.points), *((each.region.name, each) for each in self.solution.regions)]
        return report | {
            "structures": [each.measurements() for each in self.structures],
            "energy_bounds": {name: each.energy_bounds for name, each in fitted if each and each.energy_bounds},
            "doubts": doubt_rows(self.doubts),
            "points": list(self.points),
            "corrections": describe_corrections(self.pins),
            "counts": card.about.get("counts"),
            "dimensions": self.scan.image.ndim,
            "scan": self.scan.digest,
            "trained_on_this_case": self.scan.digest in card.seen,
            "label_folder": card.label_folder,
            "model": self.model.digest,
            "model_structures": {str(label): name for label, name in self.model.structures.items()},
        }

    def _write_preview(self, division: Division | None, path: Path) -> None:
        image, points = self.scan.image, self.solution.points
        regions = [(each.field, each.color) for each in [*self.structures, *(division.parts if division else [])]]
        dots = dict(zip(points.names, points.positions, strict=True)) if points else {}
        doubts, limits = (
            [each for _, each in doubts_of(self.solution) if each.serious],
            self.model.method.grey.limits(image),
        )
        write_png(path, draw_preview(image, limits, regions, dots, doubts, bool(self.notes)))

    def _writers(self, formats: Formats) -> Writers:
        writers: Writers = {}
        if self.structures:
            writers[formats.file("labels")] = label_writer(self.structures, self.notes, bool(self.pins), self._overlaps)
        if self.volume_ml is not None:
            writers |= surface_writers("surface", formats.surface, self.structures, together=True)
        if self.structures or (self.solution.points and self.solution.points.contours):
            writers["curves.mrk.json"] = lambda path: write_drawing(path, self.curves())
        return writers | {"landmarks.mrk.json": lambda path: write_drawing(path, Drawing(self.landmarks))}

    def write(
        self,
        folder: Path,
        formats: Formats,
        fingerprint: str,
        overwrite: bool,
        change: Sequence[Mapping[str, Any]] = (),
    ) -> Report:
        """Write the case's own folder, whole or not at all, and return its report."""
        report, writers, division, plan = self.report(fingerprint), self._writers(formats), None, None
        if formats.subdivision:
            division = self.divide(formats.subdivision)
            report |= {"parts": division.rows(), "parts_note": division.note}
            if formats.resect is not None:
                plan = plan_resection(division, formats.resect, tumour=formats.tumour)
                report |= {
                    "plan": plan.rows(),
                    "plan_note": " ".join([f"{plan.description.capitalize()}.", *plan.warnings]),
                }
            writers |= division_writers(division, plan, formats, self.notes, bool(self.pins))
        elif formats.measure:
            measured = self.measure(str(formats.measure))
            report["measurements"] = {measured.name: measured.value}
            writers["lines.mrk.json"] = lambda path: write_lines(path, measured.lines)
        writers["preview.png"] = partial(self._write_preview, division)
        if formats.report:
            writers[PRINTABLE_FILE] = lambda path: write_text(path, self.printable(division, plan, change))
        return write_case(folder, report, overwrite, lambda new: write_all(new, writers))

    def save(self, out: PathLike, *, overwrite: bool = False, **formats: Any) -> Path:
        """Write `out/<case>/` and the reports in `out`, as `graphseg segment` does; return the case's folder."""
        folder, chosen = Path(out) / self.scan.name, Formats(**formats)
        corrections = np.array([*self.landmarks.values()]).tobytes(), [pin.position.tolist() for pin in self.pins]
        fingerprint = fingerprint_of(
            self.model.digest, self.scan.digest, chosen, *map(content_digest, chosen.inputs), corrections
        )
        check_own_summary(folder.parent)
        if finished_report(folder, fingerprint, overwrite) is None or overwrite:
            self.write(folder, chosen, fingerprint, overwrite)
        write_summary(folder.parent)
        return folder
