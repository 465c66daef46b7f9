"""A result as a viewer holds it after corrections: its parts, a planned resection, its report and its DICOM SEG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.filters import sample
from ..geometry.image import Array, Image, transform
from ..geometry.scan import Scan
from ..io.files import write_text
from ..io.images import grey_scan
from ..io.labels import Segment, write_labels
from ..model.subdivisions import load_subdivision
from ..progress import threaded
from ..results.division import Division, whole_among
from ..results.printable import About, Sheet, about_model, describe_corrections, printable_page
from ..results.resection import Plan, plan_resection
from ..results.structure import Structure
from ..subdivision.scheme import Scheme
from .findings import Outline, structures_of

__all__ = [
    "About",
    "Choices",
    "Corrected",
    "PlanFindings",
    "Planning",
    "Scheme",
    "about_model",
    "describe_corrections",
    "load_subdivision",
    "whole_among",
    "write_dicom_seg",
    "write_report",
]

# A volume and its DICOM files agree if their values correlate this well.
MIN_AGREEMENT = 0.95


@dataclass(frozen=True)
class Choices:
    """The user's plan for the structure `whole`. `boundaries` has the (k, 3) points that each must pass through."""

    subdivision: str
    whole: Segment
    upright: Array | None = None
    resect: Sequence[int] = ()
    boundaries: Mapping[str, Array] = field(default_factory=dict)
    cut: tuple[Array, Array] | None = None
    tumours: Sequence[Image] = ()


@dataclass(frozen=True)
class PlanFindings:
    """The parts' `labels`, their outlines without masks, and those of the remnant and the resected tissue, `sides`."""

    labels: Image
    parts: list[Outline]
    rows: list[dict[str, Any]]
    note: str
    handles: dict[str, Array]
    sides: list[Outline]
    plan_rows: list[dict[str, Any]]
    description: str
    warnings: list[str]


class Planning:
    """It keeps the last division, so that a new plan for the same structure is quick."""

    def __init__(self) -> None:
        self._for: tuple[Scan, str, Image] | None = None
        self._estimated: Division
        self._moved: tuple[object, Division] | None = None

    def _division(self, scan: Scan, choices: Choices) -> Division:
        mask, last = choices.whole.mask, self._for
        if not (
            last
            and last[:2] == (scan, choices.subdivision)
            and last[2].grid.matches(mask.grid)
            and np.array_equal(last[2].array, mask.array)
        ):
            whole = replace(structures_of(scan, [choices.whole])[0], upright=choices.upright)
            self._estimated = Division.of([whole], load_subdivision(choices.subdivision))
            self._for, self._moved = (scan, choices.subdivision, mask), None
        key = {name: np.asarray(points).tolist() for name, points in choices.boundaries.items()}
        if self._moved is None or self._moved[0] != key:
            self._moved = key, self._estimated.through(choices.boundaries)
        return self._moved[1]

    def plan(self, scan: Scan, choices: Choices) -> tuple[Division, Plan | None]:
        division = self._division(scan, choices)
        if not choices.resect and choices.cut is None:
            return division, None
        tumour = masks.union(choices.tumours) if choices.tumours else None
        return division, plan_resection(division, choices.resect, cut=choices.cut, tumour=tumour)

    def findings(self, scan: Scan, choices: Choices, with_parts: bool) -> PlanFindings:
        """A plan's two sides hide the parts in 3D, so those then get surfaces only `with_parts`."""
        division, plan = self.plan(scan, choices)
        sides = plan.structures if plan else []
        solid = [*sides, *division.parts] if with_parts or not sides else sides
        shown = dict(zip(solid, threaded(lambda each: each.surface, solid), strict=True))

        def outline(each: Structure) -> Outline:
            return Outline(
                each.name,
                each.label,
                each.color,
                each.voxels if each in sides else None,
                shown.get(each),
                None,
                {},
                each.terminology,
            )

        handles = {each.name: division.partition.handles(each.name) for each in division.scheme.boundaries}
        figures = (plan.rows(), plan.description, plan.warnings) if plan else ([], "", [])
        return PlanFindings(
            division.labels,
            list(map(outline, division.parts)),
            division.rows(),
            division.note,
            handles,
            list(map(outline, sides)),
            *figures,
        )


@dataclass(frozen=True)
class Corrected:
    """A result's `segments` as they are now, with its reasons for review and what the user did to it."""

    name: str
    segments: Sequence[Segment]
    notes: Sequence[str]
    corrections: Sequence[str]
    change: Sequence[Mapping[str, Any]] = ()


def write_report(
    path: Path, scan: Scan, model: About, result: Corrected, division: Division | None, plan: Plan | None
) -> None:
    structures = structures_of(scan, result.segments)
    write_text(
        path,
        printable_page(
            Sheet(result.name, model, structures, result.notes, result.corrections, division, plan, result.change)
        ),
    )


def write_dicom_seg(path: Path, scan: Scan, files: Sequence[Path], to_patient: Array, result: Corrected) -> None:
    """Write segments that lie on `scan`, which was loaded from these DICOM `files` and is moved back by an affine."""
    from ..io.dicom.seg_writer import check_can_write_seg
    from ..io.dicom.volumes import read_dicom

    check_can_write_seg()
    source = grey_scan(result.name, read_dicom(files[0].parent, files=files))
    grid = result.segments[0].mask.grid.padded(3)
    places = grid.to_world(np.random.default_rng(0).random((2000, 3)) * (np.array(grid.shape) - 1))
    values = (
        sample(scan.in_space(scan.image), places),
        sample(source.in_space(source.image), transform(to_patient, places)),
    )
    if not np.corrcoef(*values)[0, 1] > MIN_AGREEMENT:
        raise GraphSegError(
            "The volume no longer matches its DICOM images; load it from DICOM again, and segment that."
        )
    moved = [replace(each, mask=source.from_space(each.mask.moved(to_patient))) for each in result.segments]
    write_labels(path, moved, source, result.notes, edited=bool(result.corrections))
