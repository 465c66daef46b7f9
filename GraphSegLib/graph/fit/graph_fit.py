"""Fitting every graph of a model to one scan."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np

from ...appearance.evidence import NotFoundError
from ...correspondence.from_masks import anchors_of
from ...correspondence.registration import Anchors
from ...errors import GraphSegError
from ...geometry.image import Image, transform
from ...geometry.scan import Scan
from ...method.interface import FitOptions, FittedPoints, Pin, Solution
from ...method.overlaps import reconcile
from ...progress import Progress, share, silent
from ..hierarchy import centre_name, window_around
from ..model import GraphModel, LandmarkModel, PointsModel, RegionModel, frame_scaling
from .landmarks import FitInput, LandmarkFit
from .pairs import join_regions, search_together
from .points import PointsFit
from .region import RegionFit, posed_region


class GraphFit:
    """The named points are fitted first, since they anchor the regions. A region that is not found is left out."""

    def __init__(self, model: GraphModel, scan: Scan, options: FitOptions, progress: Progress = silent) -> None:
        if scan.image.ndim != model.ndim:
            hint = " If it is one slice of a DICOM series, name the series' folder." * (scan.image.ndim == 2)
            raise GraphSegError(
                f"The scan is {scan.image.ndim}D, but the model was trained on {model.ndim}D images.{hint}"
            )
        self._model, self._image, self._solver = model, scan.image, options.solver
        self._scaling = frame_scaling(model.frame, scan.image.grid)
        self.points: PointsFit | None = None
        self.regions: list[RegionFit] = []
        points, lacking = None, list[str]()
        for number, graph in enumerate(model.graphs):
            report = share(progress, number, len(model.graphs), f"{graph.name}: ")
            report(0, "locating")
            try:
                if isinstance(graph, PointsModel):
                    self.points = PointsFit(graph, self._input(graph, scan.image, Anchors()))
                    points = self.points.pinned()
                elif isinstance(graph, RegionModel):
                    self.regions.append(self._fit_region(graph, points, report))
            except NotFoundError:
                # A patient may lack one kidney; a scan that lacks most structures shows something else.
                lacking.append(graph.name)
                if graph is model.points or 2 * len(lacking) > len(model.region_models):
                    raise GraphSegError(
                        f"No {' or '.join(lacking)} was found; the scan does not show it as the training scans did."
                    ) from None

    def _input(self, graph: LandmarkModel, image: Image, anchors: Anchors) -> FitInput:
        scaled = graph.grey.apply(image.moved(self._scaling), graph.spacing)
        return FitInput(scaled, self._scaling, anchors.moved(self._scaling), self._model.settings, self._solver)

    def _fit_region(self, graph: RegionModel, points: FittedPoints | None, progress: Progress) -> RegionFit:
        image, anchors = self._image, Anchors() if points is None else anchors_of(graph.anchors, points.positions)
        if graph.window is not None and points is not None:
            centre = points.positions[points.names.index(centre_name(graph.name))]
            image = window_around(image, centre, graph.window / self._scaling[0, 0])
        fit = posed_region(graph, self._input(graph, image, anchors))
        progress(0.4, "fitting the border")
        fit.border()
        return fit

    @property
    def _fits(self) -> list[PointsFit | RegionFit]:
        return [*([self.points] if self.points else []), *self.regions]

    def join(self, other: "GraphFit") -> None:
        """Refit this scan together with another of the same patient, under the same model."""
        if self.points and other.points:
            self.points.found, other.points.found = search_together(self.points, other.points)[0]
        for ours, theirs in product(self.regions, other.regions):
            if ours.model.region.label == theirs.model.region.label:
                join_regions(ours, theirs)

    def cost_map(self, landmark: str) -> Image:
        for fit in self._fits:
            if landmark in fit.graph.landmark_names:
                return fit.cost_map(fit.graph.landmark_names.index(landmark))
        raise GraphSegError(f"The model has no landmark {landmark!r}.")

    def _owner(self, pin: Pin) -> LandmarkFit:
        """Return the fit whose structure or landmark the pin names, else the nearest region, else the points."""
        for fit in self._fits:
            if fit.graph.name in (pin.name, pin.name.rpartition("-")[0]) or pin.name in fit.graph.landmark_names:
                return fit

        def distance(fit: LandmarkFit) -> float:
            landmarks = transform(np.linalg.inv(fit.to_model), fit.found.landmarks)
            return float(np.linalg.norm(landmarks - pin.position, axis=1).min())

        return min(self.regions or self._fits, key=distance)

    def solution(self, pins: Sequence[Pin] = ()) -> Solution:
        owned: dict[LandmarkFit, list[Pin]] = defaultdict(list)
        for pin in pins:
            owned[self._owner(pin)].append(pin)
        try:
            regions = [fit.pinned(owned[fit]) for fit in self.regions]
        except NotFoundError:
            raise GraphSegError("These pins leave nothing of the structure; remove the last one.") from None
        points = self.points.pinned(owned[self.points]) if self.points else None
        return Solution(reconcile(regions, self._image.grid, self._model.settings.region.max_logit), points)
