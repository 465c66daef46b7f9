"""Fitting one region: its pose, its graph, then its border."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...appearance.evidence import NotFoundError, RegionEvidence
from ...correspondence.registration import Anchors, unfold
from ...geometry.filters import sample
from ...geometry.image import Array, affine_from, transform
from ...geometry.mesh import Mesh
from ...geometry.pose import plane_rotation
from ...method.doubts import border_doubts
from ...method.interface import Doubt, FittedRegion, Pin
from ..model import RegionModel
from ..search import LevelFit
from .border import Border, measure_misfit, with_topology
from .clicks import add_click, is_obeyed
from .landmarks import FitInput, LandmarkFit, find_pose
from .pins import add_pin, through
from .regrowth import regrown

# A locator that is sure of no voxel has still found something.
MIN_CONFIDENCE = 0.01


class RegionFit(LandmarkFit):
    """It remembers the border after each pin, so that adding, moving or undoing the last one is quick.

    A `minor` region shares its locator with a larger one.
    """

    evidence: RegionEvidence

    def __init__(self, model: RegionModel, given: FitInput, pose: Array, minor: bool = False) -> None:
        super().__init__(model, given, pose)
        self.model, self._leniency = model, given.settings.region.minor_leniency if minor else 1.0
        self._borders: list[Border] = []
        self._pins: list[Pin] = []
        self._first_doubts: list[Doubt] = []

    def narrow_band(self, found: LevelFit, evidence: RegionEvidence) -> Border:
        """Decide each voxel near the fitted landmarks; raise NotFoundError if the outcome is implausible."""
        settings, mesh = self.settings.region, unfold(Mesh(found.landmarks, self.model.cells))
        field = with_topology(evidence.narrow_band(mesh), mesh, mesh.vertices[:0], self.model, settings)
        border = Border(mesh, field, Anchors(), measure_misfit(found, mesh, field, settings.usual_misfit))
        plausibility = max(evidence.confidence, MIN_CONFIDENCE) * min(
            border.size / self.model.region.sizes[0], settings.max_counted_size
        )
        needed = settings.implausible * min(border.misfit, settings.max_counted_misfit)
        if plausibility * self._leniency < needed and evidence.confidence < settings.upright_confidence:
            raise NotFoundError
        return border

    def border(self) -> Border:
        """Return the border without pins, fitting it on first use."""
        if not self._borders:
            border = self.narrow_band(self.found, self.evidence)
            self._start_from(*regrown(self.evidence, self.model, border, self._doubts_of(border), self.settings))
        return self._borders[0]

    def _doubts_of(self, border: Border) -> list[Doubt]:
        return border_doubts(self.evidence.scan, border.field, self.evidence.cues(), self.settings.doubts)

    def _start_from(self, border: Border, doubts: list[Doubt]) -> None:
        # A region that is doubtful as a whole is most likely wrong at its worst place.
        if doubts and self._is_unusual(border):
            doubts = [replace(doubts[0], serious=True), *doubts[1:]]
        self._borders, self._pins, self._first_doubts = [border], [], doubts

    def adopt(self, found: LevelFit, evidence: RegionEvidence, border: Border) -> None:
        """Go on from a fit that was made together with another scan."""
        self.found, self.evidence = found, evidence
        self._start_from(border, self._doubts_of(border))

    def _apply(self, pin: Pin, turn: int) -> None:
        """Make `pin` the one that follows the first `turn` pins, unless it is that already."""
        known = self._pins[turn : turn + 1]
        if known and known[0].kind == pin.kind and np.allclose(known[0].position, pin.position, atol=1e-3, rtol=0):
            return
        del self._pins[turn:], self._borders[1 + turn :]
        if pin.kind == "border":
            border = add_pin(self, self.model, self._borders[-1], pin.position, self._pins)
        else:
            border = add_click(self.evidence, self.model, self._borders[-1], pin, self._pins, self.settings)
            border = replace(border, field=through(border.field, border.pinned.positions, self.settings.pins))
        self._borders.append(border)
        self._pins.append(pin)

    def _corrected(self, given: Sequence[Pin]) -> Border:
        """Return the border under these pins, going on from those that it has been fitted to already."""
        self.border()
        turn, waiting = 0, []
        for pin in (replace(pin, position=at) for pin, at in zip(given, self.in_model(given), strict=True)):
            # Points from separate files have no order, and one that changes nothing yet may answer a later one.
            if pin.kind != "border" and is_obeyed(self._borders[turn].field, pin):
                waiting.append(pin)
            else:
                self._apply(pin, turn)
                turn += 1
        for later, pin in enumerate(waiting, turn):
            self._apply(pin, later)
        return self._borders[len(given)]

    def depth(self, point: Array, pins: Sequence[Pin]) -> float:
        """Return the log-odds that a point of the scan is inside, under these pins."""
        field, at = self._corrected(pins).field, transform(self.to_model, point)
        return float(sample(field, at[None])[0]) if field.grid.contains(at) else -np.inf

    def _is_unusual(self, border: Border) -> bool:
        settings = self.settings.region
        return self.evidence.confidence < settings.review_confidence or border.misfit > settings.review_misfit

    def _doubts(self, border: Border, pins: Sequence[Pin]) -> list[Doubt]:
        """Return the doubts of the unpinned border, in the scan, less those that the pins have dealt with."""
        back, places = np.linalg.inv(self.to_model), self.in_model(pins)

        def dealt_with(doubt: Doubt) -> bool:
            before, after = (sample(own.field, doubt.position[None])[0] for own in (self.border(), border))
            return abs(after - before) >= 1 or np.linalg.norm(places - doubt.position, axis=1).min() < 2 * doubt.radius

        return [each.moved(back) for each in self._first_doubts if not (pins and dealt_with(each))]

    def pinned(self, pins: Sequence[Pin] = ()) -> FittedRegion:
        """Return the region as the pins, taken in order, correct it."""
        back, border = np.linalg.inv(self.to_model), self._corrected(pins)
        return FittedRegion(
            names=self.model.landmark_names,
            positions=transform(back, border.mesh.vertices),
            costs=self.found.energies,
            energy_bounds=self.found.bounds,
            doubts=self._doubts(border, pins),
            doubt=float(np.sqrt(border.misfit / max(self.evidence.confidence, 0.05))),
            on_border=True,
            region=self.model.region,
            field=border.field.moved(back),
            upright=None if np.allclose(self.pose, np.eye(len(self.pose))) else self.pose,
            unusual=self._is_unusual(border),
        )


def posed_region(model: RegionModel, given: FitInput) -> RegionFit:
    """Return a region's fit in the pose that suits the scan.

    Where training needed no alignment, trust the header, unless a CT clearly shows a patient prone or on one side.
    """
    if model.transform_type != "translation":
        return RegionFit(model, given, find_pose(model, given)[0])
    upright, settings = RegionFit(model, given, np.eye(len(given.scaling))), given.settings.region
    sure = max(upright.evidence.confidence, upright.evidence.plausibility) > settings.upright_confidence
    if sure or len(model.spacing) == 2 or model.grey.window is None:
        return upright

    def support(fit: RegionFit) -> float:
        return (fit.evidence.confidence + fit.evidence.plausibility) / 2

    poses = [affine_from(plane_rotation(quarters * np.pi / 2, 3).round()) for quarters in (1, 2, 3)]
    best = max((RegionFit(model, given, pose) for pose in poses), key=support)
    needed = max(settings.rotated_advantage * support(upright), settings.rotated_confidence)
    # Rotated, a lookalike can convince the first pass, as a stomach full of contrast does for the spleen.
    with suppress(NotFoundError):
        if support(best) >= needed and best.border().misfit < settings.rotated_misfit:
            return best
    return upright
