"""The jobs, as they run in the worker. Each is a thin call into GraphSegLib."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

import GraphSegLib as gs
from GraphSegLib.correspondence.from_curves import Curve
from GraphSegLib.demonstration import MODEL_FILE
from GraphSegLib.evaluation.measurements import Measurement, measure_curves
from GraphSegLib.evaluation.report import result_rows
from GraphSegLib.geometry.filters import Warp, resample
from GraphSegLib.geometry.image import Array, Grid, Image
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.io.files import visible
from GraphSegLib.io.images import grey_scan, read_scan
from GraphSegLib.loci.optimiser import LociFit
from GraphSegLib.progress import Progress
from GraphSegLib.review import review_notes
from GraphSegLib.segmenting import PinsLike, Session
from GraphSegLib.structure import CURVE_LEVELS, Structure
from GraphSegLib.templates import Slices, TemplateFit
from GraphSegLib.training import open_dataset

from .messages import Findings, GraphView, Outline

Levels = int | Sequence[float]


def _outline(structure: Structure, mask: Image | None, costs: Array | None) -> Outline:
    surface = structure.surface if structure.field.ndim == 3 else None
    return Outline(structure.name, structure.label, structure.color, mask, surface, costs, structure.measurements())


def _findings(result: gs.Result, levels: Levels) -> Findings:
    outlines = []
    for structure, fit in zip(result.structures, (fit for fit in result.fits if fit.part.region), strict=True):
        costs = fit.costs[KDTree(fit.landmarks).query(structure.surface.vertices, eps=0.5)[1]]
        outlines.append(_outline(structure, result.scan.in_space(structure.mask), costs))
    named = [name for fit in result.fits if not fit.part.region for name in fit.part.point_names]
    points = {name: result.landmarks[name] for name in named}
    counts = result.model.card.get("about", {}).get("counts", "")
    return Findings(
        result.scan.in_space(result.scan.image).grid,
        outlines,
        dict(result.curves(levels).curves),
        points,
        review_notes(result),
        counts,
    )


def worldScan(volume: dict[str, Any]) -> Scan:
    """Return what `describeVolume` gave as a scan, resampled if a non-linear transform bends it."""
    scan = grey_scan("The volume", volume["image"], volume["modality"])
    if "offsets" not in volume:
        return scan
    world: Grid = volume["world"]
    bent = resample(scan.in_space(scan.image), world, Warp(volume["offsets"], volume["knots"]))
    return Scan.of(scan.name, Image(bent, world.affine), scan.modality)


class Jobs:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._scan: Scan
        self._session: tuple[object, Session] | None = None

    def _take(self, volume: dict[str, Any] | None) -> Scan:
        """Return the scan that came with the job, or else the last one."""
        if volume is not None:
            self._scan, self._session = worldScan(volume), None
        return self._scan

    def _sessionFor(self, volume: dict[str, Any] | None, model: str | None, solver: str | None) -> Session:
        scan, loaded = self._take(volume), gs.load_model(model)
        if self._session is None or self._session[0] != (loaded.digest, solver):
            self._session = (loaded.digest, solver), Session(scan, loaded, solver=solver, progress=self._progress)
        return self._session[1]

    def segment(
        self, volume: dict[str, Any] | None, model: str | None, solver: str | None, pins: PinsLike, levels: Levels
    ) -> Findings:
        return _findings(self._sessionFor(volume, model, solver).result(pins), levels)

    def measure(self, volume: dict[str, Any] | None, masks: list[tuple[str, int, Image]], levels: Levels) -> Findings:
        scan = self._take(volume)
        structures = [Structure.from_mask(name, label, scan.from_space(mask), scan) for name, label, mask in masks]
        curves = {name: curve for each in structures for name, curve in each.outlines(levels).items()}
        return Findings(scan.in_space(scan.image).grid, [_outline(each, None, None) for each in structures], curves)

    def fitTemplate(
        self, volume: dict[str, Any] | None, model: gs.Model, at: Array | None
    ) -> tuple[Findings, LociFit, Array]:
        """Return the findings, the fit on the first slice, and its sites in 3D."""
        scan = self._take(volume)
        session = Session(scan, model, start_slice=None if at is None else Slices(scan).number_at(at))
        fit = session.fit
        assert isinstance(fit, TemplateFit)
        first = fit.fits[fit.start]
        return _findings(session.result(), CURVE_LEVELS), first, fit.slices[fit.start].to_lps(first.template.points)

    def measureLines(self, volume: dict[str, Any] | None, kind: str, curves: list[Curve]) -> Measurement:
        return measure_curves(kind, curves, self._take(volume))

    def pair(
        self, first: dict[str, Any], second: dict[str, Any], model: str | None
    ) -> tuple[list[Findings], list[dict[str, Any]]]:
        results = gs.segment_pair(worldScan(first), worldScan(second), model, progress=self._progress)
        return [_findings(result, CURVE_LEVELS) for result in results], gs.size_changes(*results)

    def batch(self, images: list[str], out: str, model: str | None, options: dict[str, Any]) -> list[dict[str, Any]]:
        return result_rows(gs.segment_batch(images, out, model, progress=self._progress, **options))

    def costMap(self, volume: dict[str, Any] | None, model: str | None, landmark: str) -> Image:
        session = self._sessionFor(volume, model, None)
        return session.scan.in_space(session.cost_map(landmark))

    def graphs(self, model: str | None) -> list[GraphView]:
        views = []
        for part in gs.load_model(model).anatomy.parts:
            deviations = np.sqrt(np.trace(part.shape.covariances, axis1=1, axis2=2))
            points = np.pad(part.shape.mean, [(0, 0), (0, 3 - part.shape.mean.shape[1])])
            views.append(GraphView(part.name, points, part.shape.edges, deviations))
        return views

    def check(self, dataset: str, labels: str | None) -> dict[str, Any]:
        try:
            cases = open_dataset(dataset, labels, progress=self._progress)
        except gs.GraphSegError as error:
            return {"cases": 0, "structures": {}, "problems": str(error).splitlines()}
        return {"cases": len(cases.examples), "structures": cases.structures, "problems": []}

    def train(self, dataset: str, out: str, options: dict[str, Any]) -> str:
        gs.train(dataset, progress=self._progress, **options).save(out)
        return out

    def crossval(self, dataset: str, out: str, options: dict[str, Any]) -> list[dict[str, Any]]:
        return list(gs.crossval(dataset, out, progress=self._progress, **options).rows)

    def demo(self, folder: str) -> tuple[Image, str]:
        out = Path(folder)
        if not (out / "evaluation.csv").exists():
            gs.demo(out, self._progress)
        return read_scan(visible(out / "unseen" / "images")[0]).image, str(out / MODEL_FILE)
