"""Fitting every graph of a model to one scan."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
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
from ...progress import Progress, share, silent, span, threaded
from ..hierarchy import centre_name, window_around
from ..model import GraphModel, Group, LandmarkModel, RegionModel, frame_scaling
from .examination import Examination
from .landmarks import FitInput, LandmarkFit
from .pairs import join_regions, search_together
from .points import PointsFit, on_border
from .region import RegionFit, posed_region


def _not_found(names: Sequence[str]) -> GraphSegError:
    return GraphSegError(f"No {' or '.join(names)} was found; the scan does not show it as the training scans did.")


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
        points, groups = None, model.grouped
        if model.points is not None:
            progress(0, "landmarks: locating")
            try:
                self.points = PointsFit(model.points, self._input(model.points, self._examine(model.points), None))
                points = self.points.pinned()
            except NotFoundError:
                raise _not_found([model.points.name]) from None
        for number, (group, graphs) in enumerate(groups, bool(points)):
            self.regions += self._fit_group(group, graphs, points, share(progress, number, len(groups) + bool(points)))
        self.regions.sort(key=lambda fit: model.regions.index(fit.model.region))
        found = [fit.model.region for fit in self.regions]
        lacking = [region for region in model.regions if region not in found]
        # A patient may lack one kidney; a scan that lacks most structures, by number and by size, shows something else.
        if len(lacking) > len(found) and sum(each.sizes[1] for each in lacking) > sum(each.sizes[1] for each in found):
            raise _not_found([region.name for region in lacking])

    def _examine(self, graph: LandmarkModel, group: Group | None = None, image: Image | None = None) -> Examination:
        return Examination((image or self._image).moved(self._scaling), graph, group)

    def _input(self, graph: LandmarkModel, examination: Examination, points: FittedPoints | None) -> FitInput:
        anchors = (
            anchors_of(graph.anchors, points.positions) if points and isinstance(graph, RegionModel) else Anchors()
        )
        examine, settings = partial(examination.evidence, graph), self._model.settings
        return FitInput(examine, self._scaling, anchors.moved(self._scaling), settings, self._solver)

    def _fit_group(
        self, group: Group | None, graphs: Sequence[RegionModel], points: FittedPoints | None, progress: Progress
    ) -> list[RegionFit]:
        """Fit the regions that share a locator, in the pose that the largest of them finds."""
        largest, image = max(graphs, key=lambda graph: graph.region.sizes[1]), self._image
        progress(0, f"{largest.name}: locating")
        if largest.window is not None and points is not None:
            centre = points.positions[points.names.index(centre_name(largest.name))]
            image = window_around(image, centre, largest.window / self._scaling[0, 0])
        examination = self._examine(largest, group, image)
        try:
            first = posed_region(largest, self._input(largest, examination, points))
        except NotFoundError:
            return []

        def outlined(graph: RegionModel) -> RegionFit | None:
            fit = first if graph is largest else RegionFit(graph, self._input(graph, examination, points), first.pose)
            try:
                fit.border()
            except NotFoundError:
                return None
            return fit

        progress(0.3, "fitting the border")
        by_size = sorted(graphs, key=lambda graph: -graph.region.sizes[1])
        return list(filter(None, threaded(outlined, by_size, span(progress, 0.3, 1), "fitting the border")))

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
        settings = self._model.settings.region
        regions = reconcile(regions, self._image.grid, settings.max_logit)
        points = self.points.pinned(owned[self.points]) if self.points else None
        if self.points and points and settings.points_on_border:
            for number, fit in enumerate(self.regions):
                points, regions[number] = on_border(points, regions[number], fit.model.anchors, owned[self.points])
        return Solution(regions, points)
