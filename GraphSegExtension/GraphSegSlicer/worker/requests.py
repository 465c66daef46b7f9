"""What Slicer can ask of the worker. Each request runs there, as a thin call into GraphSegLib, and gives its reply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import GraphSegLib as gs
from GraphSegLib.frontend.annotating import (
    Added,
    Wanted,
    Workspace,
    describe_pairing,
    open_dataset,
    scans_in,
    wanted_of,
)
from GraphSegLib.frontend.files import Segment, result_rows
from GraphSegLib.frontend.findings import (
    Findings,
    Levels,
    MeanShape,
    Measurement,
    Pin,
    TemplateFindings,
    Volume,
    demo_files,
    findings_of,
    measure_curves,
    measured_findings,
    template_findings,
)
from GraphSegLib.frontend.geometry import Array, Curve, Image, Scan
from GraphSegLib.frontend.surgery import (
    About,
    Choices,
    Corrected,
    PlanFindings,
    Planning,
    write_dicom_seg,
    write_report,
)
from GraphSegLib.progress import Progress


class WorkerState:
    """What stays warm between requests: the last scan, and its session."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.planning = Planning()
        self._scan: Scan
        self._session: tuple[object, gs.Session] | None = None

    def scan(self, volume: Volume | Scan | None) -> Scan:
        """Return the scan that came with the request, or else the last one."""
        if volume is not None:
            self._scan, self._session = volume.scan() if isinstance(volume, Volume) else volume, None
        return self._scan

    def session(self, volume: Volume | Scan | None, model: str | None, solver: str | None) -> gs.Session:
        scan, loaded = self.scan(volume), gs.load_model(model)
        if self._session is None or self._session[0] != (loaded.digest, solver):
            self._session = (loaded.digest, solver), gs.Session(scan, loaded, solver=solver, progress=self.progress)
        return self._session[1]


class Request[Reply]:
    """A `volume` of None stands for the one that the worker holds, and a `model` of None for the bundled one."""

    def run(self, state: WorkerState) -> Reply:
        raise NotImplementedError


@dataclass(frozen=True)
class SegmentRequest(Request[Findings]):
    volume: Volume | Scan | None
    model: str | None
    solver: str | None = None
    levels: Levels = 0
    pins: Sequence[Pin] = ()

    def run(self, state: WorkerState) -> Findings:
        return findings_of(state.session(self.volume, self.model, self.solver).result(self.pins), self.levels)


@dataclass(frozen=True)
class MeasureRequest(Request[Findings]):
    volume: Volume | None
    segments: Sequence[Segment]
    levels: Levels

    def run(self, state: WorkerState) -> Findings:
        return measured_findings(state.scan(self.volume), self.segments, self.levels)


@dataclass(frozen=True)
class PlanRequest(Request[PlanFindings]):
    volume: Volume | None
    choices: Choices
    withParts: bool

    def run(self, state: WorkerState) -> PlanFindings:
        return state.planning.findings(state.scan(self.volume), self.choices, self.withParts)


@dataclass(frozen=True)
class ReportRequest(Request[Path]):
    volume: Volume | None
    about: About
    result: Corrected
    choices: Choices | None
    path: Path

    def run(self, state: WorkerState) -> Path:
        scan = state.scan(self.volume)
        division, plan = state.planning.plan(scan, self.choices) if self.choices else (None, None)
        write_report(self.path, scan, self.about, self.result, division, plan)
        return self.path


@dataclass(frozen=True)
class DicomSegRequest(Request[list[Path]]):
    volume: Volume | None
    files: Sequence[Path]
    toPatient: Array
    results: Mapping[Path, Corrected]

    def run(self, state: WorkerState) -> list[Path]:
        scan = state.scan(self.volume)
        for path, result in self.results.items():
            write_dicom_seg(path, scan, self.files, self.toPatient, result)
        return list(self.results)


@dataclass(frozen=True)
class TemplateRequest(Request[TemplateFindings]):
    volume: Volume | None
    model: gs.Model
    at: Array | None

    def run(self, state: WorkerState) -> TemplateFindings:
        return template_findings(state.scan(self.volume), self.model, self.at)


@dataclass(frozen=True)
class LinesRequest(Request[Measurement]):
    volume: Volume | None
    kind: str
    curves: Sequence[Curve]

    def run(self, state: WorkerState) -> Measurement:
        return measure_curves(self.kind, self.curves, state.scan(self.volume))


@dataclass(frozen=True)
class PairRequest(Request[list[Findings]]):
    first: Volume
    second: Volume
    model: str | None

    def run(self, state: WorkerState) -> list[Findings]:
        results = gs.segment_pair(self.first.scan(), self.second.scan(), self.model, progress=state.progress)
        return [findings_of(result) for result in results]


@dataclass(frozen=True)
class BatchRequest(Request[list[dict[str, Any]]]):
    images: Sequence[Path]
    out: Path
    model: str | None
    options: Mapping[str, Any]

    def run(self, state: WorkerState) -> list[dict[str, Any]]:
        return result_rows(gs.segment_batch(self.images, self.out, self.model, progress=state.progress, **self.options))


@dataclass(frozen=True)
class CostMapRequest(Request[Image]):
    volume: Volume | None
    model: str | None
    landmark: str

    def run(self, state: WorkerState) -> Image:
        session = state.session(self.volume, self.model, None)
        return session.scan.in_space(session.cost_map(self.landmark))


@dataclass(frozen=True)
class MeanShapeRequest(Request[list[MeanShape]]):
    model: str | None

    def run(self, state: WorkerState) -> list[MeanShape]:
        return gs.load_model(self.model).method.mean_shapes()


class DatasetCheck(TypedDict):
    cases: int
    structures: dict[int, str]
    problems: list[str]
    pairing: str


@dataclass(frozen=True)
class CheckRequest(Request[DatasetCheck]):
    dataset: Path
    labels: str | None

    def run(self, state: WorkerState) -> DatasetCheck:
        try:
            pairing = describe_pairing(self.dataset, self.labels)
            cases = open_dataset(self.dataset, self.labels, progress=state.progress)
        except gs.GraphSegError as error:
            return {"cases": 0, "structures": {}, "problems": str(error).splitlines(), "pairing": ""}
        return {"cases": len(cases.examples), "structures": cases.structures, "problems": [], "pairing": pairing}


@dataclass(frozen=True)
class ProposalRequest(Request[tuple[Findings, Wanted]]):
    dataset: Path
    segment: SegmentRequest
    wanted: Wanted | None
    """What of the model the dataset wants, if that is known."""

    def run(self, state: WorkerState) -> tuple[Findings, Wanted]:
        wanted = self.wanted or wanted_of(Workspace(self.dataset), gs.load_model(self.segment.model))
        return self.segment.run(state), wanted


@dataclass(frozen=True)
class PreannotateRequest(Request[list[str]]):
    dataset: Path
    model: str | None

    def run(self, state: WorkerState) -> list[str]:
        return gs.preannotate(self.dataset, self.model, state.progress)


@dataclass(frozen=True)
class AddScansRequest(Request[Added]):
    dataset: Path
    folder: Path

    def run(self, state: WorkerState) -> Added:
        return gs.add_scans(self.dataset, scans_in(self.folder), state.progress)


@dataclass(frozen=True)
class CohortRequest(Request[list[dict[str, Any]]]):
    source: Path
    out: Path
    overwrite: bool

    def run(self, state: WorkerState) -> list[dict[str, Any]]:
        return gs.export_cohort(self.source, self.out, overwrite=self.overwrite, progress=state.progress)


@dataclass(frozen=True)
class TrainRequest(Request[Path]):
    dataset: Path
    out: Path
    options: Mapping[str, Any]

    def run(self, state: WorkerState) -> Path:
        gs.train(self.dataset, progress=state.progress, **self.options).save(self.out)
        return self.out


@dataclass(frozen=True)
class CrossvalRequest(Request[list[dict[str, Any]]]):
    dataset: Path
    out: Path
    options: Mapping[str, Any]

    def run(self, state: WorkerState) -> list[dict[str, Any]]:
        return gs.crossval(self.dataset, self.out, progress=state.progress, **self.options).rows


@dataclass(frozen=True)
class DemoRequest(Request[tuple[Image, Path]]):
    folder: Path

    def run(self, state: WorkerState) -> tuple[Image, Path]:
        return demo_files(self.folder, state.progress)
