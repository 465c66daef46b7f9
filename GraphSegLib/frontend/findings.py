"""Volumes as a viewer holds them, and results as it shows them. Positions are 3D LPS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from operator import call
from pathlib import Path
from typing import Any, cast

import numpy as np
from scipy.spatial import KDTree

from ..api.demonstration import MODEL_FILE, TRAINING_CASES, demo
from ..api.segmentation import Session
from ..evaluation.phantoms import Phantom, make_phantom
from ..geometry.drawing import Curve
from ..geometry.filters import Warp, resample
from ..geometry.image import Array, Grid, Image, affine_from
from ..geometry.mesh import Mesh
from ..geometry.scan import Scan
from ..io.images import grey_scan
from ..io.label_values import Color
from ..io.labels import Segment
from ..io.stored import StoredImage
from ..loci.fit import LociFit
from ..loci.slices import Slices
from ..method.interface import Doubt, FittedRegion, MeanShape, Pin, PinKind
from ..model.model import Model
from ..progress import Progress, threaded
from ..results.measurements import Measurement, measure_curves
from ..results.printable import About, about_model
from ..results.result import Result
from ..results.status import doubt_rows
from ..results.structure import CURVE_LEVELS, Structure

__all__ = [
    "CURVE_LEVELS",
    "Bend",
    "Findings",
    "Levels",
    "MeanShape",
    "Measurement",
    "Outline",
    "Pin",
    "PinKind",
    "TemplateFindings",
    "Volume",
    "demo_files",
    "demo_truth",
    "doubt_rows",
    "findings_of",
    "measure_curves",
    "measured_findings",
    "template_findings",
]


type Levels = int | Sequence[float]
"""A number of axial curves, or their heights."""


@dataclass(frozen=True)
class Bend:
    """A non-linear transform: each voxel of the grid `world` comes from `offsets` away, which are given on `knots`."""

    world: Grid
    knots: Grid
    offsets: Array


@dataclass(frozen=True)
class Volume:
    """Voxels where a viewer shows them, unless they are bent. A picture's (2, 2) matrix makes it `upright`."""

    image: Image
    modality: str = ""
    bend: Bend | None = None
    upright: Array | None = None

    def scan(self) -> Scan:
        scan = grey_scan("The volume", StoredImage(self.image, self.modality))
        if self.bend is not None:
            bent = resample(scan.in_space(scan.image), self.bend.world, Warp(self.bend.offsets, self.bend.knots))
            scan = Scan.of(scan.name, Image(bent, self.bend.world.affine), scan.modality)
        return scan if self.upright is None or scan.image.ndim == 3 else scan.reframed(affine_from(self.upright))


@dataclass(frozen=True)
class Outline:
    """One structure. `mask` is None where the viewer already has it, `surface` in 2D.

    `costs` has each vertex's doubt, from 0 to 1; None after an edit.
    """

    name: str
    label: int
    color: Color
    mask: Image | None
    surface: Mesh | None
    costs: Array | None
    measurements: dict[str, Any]
    terminology: str

    @property
    def segment(self) -> Segment:
        return Segment(self.label, self.name, cast(Image, self.mask), self.color, self.terminology)


@dataclass(frozen=True)
class Findings:
    """What was found in a scan, whose voxels lie on `grid`. `counts` says what the model counts as its structures."""

    grid: Grid
    outlines: list[Outline]
    curves: dict[str, Curve]
    points: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    counts: str = ""
    doubts: list[tuple[str, Doubt]] = field(default_factory=list)
    upright: dict[int, Array] = field(default_factory=dict)
    """By label, the affine that turns a structure upright, if the volume misstates its pose."""
    lacking: list[str] = field(default_factory=list)
    """The model's structures that were not found."""
    about: About | None = None
    doubt: float = 1.0


@dataclass(frozen=True)
class TemplateFindings:
    """A template's findings; and on its first slice, its `sites`, their `links`' `strains`, and its `posteriors`."""

    findings: Findings
    sites: Array
    links: Array
    strains: Array
    posteriors: list[float]


def _outline(structure: Structure, mask: Image | None) -> Outline:
    surface = structure.surface if structure.field.ndim == 3 else None
    return Outline(
        structure.name,
        structure.label,
        structure.color,
        mask,
        surface,
        None,
        structure.measurements(),
        structure.terminology,
    )


def _doubt_levels(fitted: FittedRegion, vertices: Array) -> Array:
    """Return 1 at places that need review, less at those worth a look, and less still where landmarks fit poorly."""
    usual, poor = np.percentile(fitted.costs, [30, 99])
    costs = fitted.costs[KDTree(fitted.positions).query(vertices, eps=0.5)[1]]
    levels = 0.3 * np.clip((costs - usual) / (poor - usual + 1e-9), 0, 1)
    for each in fitted.doubts:
        nearness = np.clip(2 - np.linalg.norm(vertices - each.position, axis=1) / each.radius, 0, 1)
        levels = np.maximum(levels, nearness * (1 if each.serious else 0.55))
    return levels


def findings_of(result: Result, levels: Levels = CURVE_LEVELS) -> Findings:
    scan, counts = result.scan, result.model.card.about.get("counts", "")
    vertices = list(threaded(lambda each: each.surface.vertices, result.structures))
    jobs: list[Callable[[], Any]] = [
        lambda: dict(result.curves(levels).curves),
        lambda: [_outline(each, scan.in_space(each.mask)) for each in result.structures],
        lambda: list(map(_doubt_levels, result.solution.regions, vertices)),
    ]
    curves, plain, costs = threaded(call, jobs)
    outlines = [replace(each, costs=own) for each, own in zip(plain, costs, strict=True)]
    upright = {each.label: each.upright for each in result.structures if each.upright is not None}
    lacking = [name for name in result.model.structures.values() if name not in [each.name for each in outlines]]
    return Findings(
        scan.in_space(scan.image).grid,
        outlines,
        curves,
        result.points,
        result.notes,
        counts,
        result.doubts,
        upright,
        lacking,
        about_model(result.model),
        result.doubt,
    )


def structures_of(scan: Scan, segments: Sequence[Segment]) -> list[Structure]:
    def structure(each: Segment) -> Structure:
        plain = Structure.from_mask(each.name or "", each.value, scan.from_space(each.mask), scan)
        return replace(plain, color=each.color or plain.color, terminology=each.terminology)

    return list(threaded(structure, segments))


def measured_findings(scan: Scan, segments: Sequence[Segment], levels: Levels) -> Findings:
    """Return the surfaces, curves and measurements of segments that were edited by hand."""
    structures = structures_of(scan, segments)
    curves = {name: curve for each in structures for name, curve in each.outlines(levels).items()}
    return Findings(scan.in_space(scan.image).grid, [_outline(each, None) for each in structures], curves)


def template_findings(scan: Scan, model: Model, at: Array | None) -> TemplateFindings:
    """Fit a template from the slice through a point, or else from the best one."""
    session = Session(scan, model, start_slice=None if at is None else Slices(scan).number_at(at))
    fit = cast(LociFit, session.fit)
    first = fit.fits[fit.start]
    sites = fit.slices[fit.start].to_lps(first.template.points)
    return TemplateFindings(findings_of(session.result()), sites, first.template.links, first.strains, first.posteriors)


def demo_files(folder: Path, progress: Progress) -> tuple[Image, Path]:
    """Return the demo's unseen phantom and its model's file, running the demo in `folder` the first time."""
    if not (folder / "evaluation.csv").exists():
        demo(folder, progress)
    return demo_truth().image, folder / MODEL_FILE


def demo_truth() -> Phantom:
    return make_phantom(TRAINING_CASES)
