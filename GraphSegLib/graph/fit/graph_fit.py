"""Fitting every graph of a model to one scan."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from typing import cast

import numpy as np

from ...appearance.evidence import NotFoundError
from ...correspondence.from_masks import anchors_of
from ...correspondence.registration import Anchors
from ...errors import GraphSegError, UsageError
from ...geometry.image import Image, transform
from ...geometry.scan import Scan
from ...method.interface import FitOptions, FittedPoints, Pin, Solution
from ...method.overlaps import reconcile
from ...progress import Progress, share, silent, span, threaded
from ..hierarchy import centre_name, window_around
from ..model import GraphModel, Group, LandmarkModel, RegionModel, frame_scaling, without_margin
from .examination import Examination
from .landmarks import FitInput, LandmarkFit
from .pairs import join_regions, search_together
from .points import PointsFit, on_border
from .region import RegionFit, posed_region


def _not_found(names: Sequence[str]) -> GraphSegError:
    return GraphSegError(f"No {' or '.join(names)} was found; the scan does not show it as the training scans did.")


def _names(pin: Pin, structure: str) -> bool:
    """Tell whether a pin is named after a structure, as "liver" and "liver-2" are."""
    return structure.casefold() in (pin.name.casefold(), pin.name.casefold().rpartition("-")[0])


class GraphFit:
    """The named points are fitted first, since they anchor the regions. A region that is not found is left out."""

    def __init__(self, model: GraphModel, scan: Scan, options: FitOptions, progress: Progress = silent) -> None:
        if scan.image.ndim != model.ndim:
            hint = " If it is one slice of a DICOM series, name the series' folder." * (scan.image.ndim == 2)
            raise GraphSegError(
                f"The scan is {scan.image.ndim}D, but the model was trained on {model.ndim}D images.{hint}"
            )
        self._model, self._image, self._solver = model, without_margin(scan.image, model.margin_level), options.solver
        self._view, self._scaling = scan.image.grid, frame_scaling(model.frame, self._image.grid)
        self.points: PointsFit | None = None
        self.regions: list[RegionFit] = []
        # By name, what fits a region that was not found from a point inside it.
        self._lacking: dict[str, Callable[[tuple[float, ...]], RegionFit]] = {}
        groups, first = model.grouped, int(model.points is not None)
        if model.points is not None:
            progress(0, "landmarks: locating")
            try:
                self.points = PointsFit(model.points, self._input(model.points, self._examine(model.points), None))
            except NotFoundError:
                raise GraphSegError(
                    "The landmarks were not found; this is another kind of image than the model was trained on."
                ) from None
        for number, (group, graphs) in enumerate(groups, first):
            self.regions += self._fit_group(group, graphs, share(progress, number, len(groups) + first))
        self.regions.sort(key=lambda fit: model.regions.index(fit.model.region))
        found = [fit.model.region for fit in self.regions]
        lacking = [region for region in model.regions if region not in found]
        # A patient may lack one kidney; a scan that lacks most structures, by number and by size, shows something else.
        if len(lacking) > len(found) and sum(each.sizes[1] for each in lacking) > sum(each.sizes[1] for each in found):
            raise _not_found([region.name for region in lacking])

    def _examine(self, graph: LandmarkModel, group: Group | None = None, image: Image | None = None) -> Examination:
        """Read the scan for a graph. If a group's graph has named points, it chooses among their candidates too."""
        image = (image or self._image).moved(self._scaling)
        if not (self.points and group and group.anatomy and len(nodes := group.anatomy.points)):
            return Examination(image, graph, group)
        candidates = self.points.candidates(nodes, group.anatomy.settings.candidates)
        examination = Examination(image, graph, group, candidates)
        if graph.transform_type == "translation" and (choice := examination.posed(np.eye(image.ndim + 1)).choice):
            self.points.obey(nodes, candidates, choice.points)
        return examination

    def _input(self, graph: LandmarkModel, examination: Examination, points: FittedPoints | None) -> FitInput:
        anchors = (
            anchors_of(graph.anchors, points.positions) if points and isinstance(graph, RegionModel) else Anchors()
        )
        examine, poses = partial(examination.evidence, graph), partial(examination.trial_poses, graph)
        return FitInput(examine, poses, self._scaling, anchors.moved(self._scaling), self._model.settings, self._solver)

    def _fit_group(self, group: Group | None, graphs: Sequence[RegionModel], progress: Progress) -> list[RegionFit]:
        """Fit the regions that share a locator, in the pose that the largest of them finds."""
        largest, image = max(graphs, key=lambda graph: graph.region.sizes[1]), self._image
        progress(0, f"{largest.name}: locating")
        if largest.window is not None and self.points:
            centre = self.points.pinned().positions[self.points.model.landmark_names.index(centre_name(largest.name))]
            image = window_around(image, centre, largest.window / self._scaling[0, 0])
        examination = self._examine(largest, group, image)
        points = self.points.pinned() if self.points else None
        try:
            first = posed_region(largest, self._input(largest, examination, points))
        except NotFoundError:
            return []

        def minor(graph: RegionModel, seed: tuple[float, ...] | None = None) -> RegionFit:
            given = self._input(graph, examination, points)
            if seed is not None:
                inside = transform(self._scaling, np.array(seed))
                given = replace(given, examine=partial(examination.evidence, graph, seed=inside))
            if group and group.locator.context:
                given = replace(given, settings=given.settings.for_small_regions())
            return RegionFit(graph, given, first.pose, minor=True)

        def outlined(graph: RegionModel) -> RegionFit | None:
            fit = first if graph is largest else minor(graph)
            try:
                fit.border()
            except NotFoundError:
                self._lacking[graph.name] = lru_cache(1)(partial(minor, graph))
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

    def _owner(self, pin: Pin, regions: Sequence[RegionFit], depths: Sequence[float]) -> LandmarkFit:
        """Return the fit whose structure or landmark the pin names, else the nearest region, else the points."""
        fits = [*([self.points] if self.points and pin.kind == "border" else []), *regions]
        if not fits:
            raise UsageError("Points inside and outside correct regions, but this model finds only points.")
        for fit in fits:
            if _names(pin, fit.graph.name) or pin.name in fit.graph.landmark_names:
                return fit
        if pin.kind != "border" and max(depths) > 0:
            return regions[int(np.argmax(depths))]

        def distance(fit: LandmarkFit) -> float:
            landmarks = transform(np.linalg.inv(fit.to_model), fit.found.landmarks)
            return float(np.linalg.norm(landmarks - pin.position, axis=1).min())

        return min(regions or fits, key=distance)

    def _assigned(self, pins: Sequence[Pin]) -> tuple[list[RegionFit], dict[LandmarkFit, list[Pin]]]:
        """Return the regions, with any that a point inside brings back, and each fit's pins."""
        regions, lacking, owned = list(self.regions), dict(self._lacking), defaultdict[LandmarkFit, list[Pin]](list)
        for pin in pins:
            if name := next((name for name in lacking if _names(pin, name)), None):
                if pin.kind != "inside":
                    raise GraphSegError(f"No {name} was found; put a point inside it first.")
                regions.append(lacking.pop(name)(tuple(pin.position)))
            depths = [] if pin.kind == "border" else [fit.depth(pin.position, owned[fit]) for fit in regions]
            owned[owner := self._owner(pin, regions, depths)].append(pin)
            # What is inside one region is outside those that may not overlap it.
            for fit, depth in zip(regions, depths if pin.kind == "inside" else [], strict=False):
                if (
                    fit is not owner
                    and depth > 0
                    and cast(RegionFit, owner).model.region.label not in fit.model.region.overlaps
                ):
                    owned[fit].append(replace(pin, kind="outside"))
        return sorted(regions, key=lambda fit: self._model.regions.index(fit.model.region)), owned

    def solution(self, pins: Sequence[Pin] = ()) -> Solution:
        try:
            fits, owned = self._assigned(pins)
            regions = list(threaded(lambda fit: fit.pinned(owned[fit]), fits))
        except NotFoundError:
            raise GraphSegError("These pins leave nothing of the structure; remove the last one.") from None
        settings = self._model.settings.region
        regions = reconcile(regions, self._view, settings.max_logit)
        points = self.points.pinned(owned[self.points]) if self.points else None
        if self.points and points and settings.points_on_border:
            for number, fit in enumerate(fits):
                points, regions[number] = on_border(points, regions[number], fit.model.anchors, owned[self.points])
        return Solution(regions, points)
