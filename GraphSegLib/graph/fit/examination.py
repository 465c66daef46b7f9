"""A scan as a model's graphs read it. Regions that share a locator share this work too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...appearance.evidence import Evidence
from ...appearance.intensity import Pyramid
from ...appearance.learned_region import LearnedRegion
from ...appearance.locator import Location, seeded_location
from ...geometry import masks
from ...geometry.image import Array, Image, affine_from, transform
from ..anatomy import Candidates, Choice
from ..model import Group, LandmarkModel, RegionModel


@dataclass(frozen=True)
class Posed:
    """The `scan` in one pose, each region's location there by its label value, and the graph's `choice`."""

    scan: Pyramid
    locations: dict[int, Location]
    choice: Choice | None


class Examination:
    """An `image` in the model's frame, read with the grey scale and spacing of `graph`, and located by any `group`.

    `points` are the candidates of the named points that the group's graph has.
    """

    def __init__(
        self, image: Image, graph: LandmarkModel, group: Group | None, points: Sequence[Candidates] = ()
    ) -> None:
        self._image, self._group, self._points = graph.grey.apply(image, graph.spacing), group, points
        self._posed: dict[bytes, Posed] = {}

    def trial_poses(self, graph: LandmarkModel) -> list[Array]:
        search = graph.pose_search
        return search.poses(Pyramid(self._image)) if search else list(map(affine_from, graph.rotations))

    def posed(self, pose: Array) -> Posed:
        if (known := self._posed.get(pose.tobytes())) is None:
            scan = Pyramid(self._image.moved(pose))
            points = [replace(each, positions=transform(pose, each.positions)) for each in self._points]
            known = Posed(scan, *self._group.locate(scan, points)) if self._group else Posed(scan, {}, None)
            # Only structures that share a locator ask for one pose twice.
            if len(known.locations) + len(points) > 1:
                self._posed[pose.tobytes()] = known
        return known

    def evidence(self, graph: LandmarkModel, pose: Array, seed: Array | None = None) -> Evidence:
        """With a `seed`, a point inside the region, that takes the place of what the locator found."""
        posed = self.posed(pose)
        if not isinstance(graph.appearance, LearnedRegion):
            return graph.appearance.examine(posed.scan)
        assert isinstance(graph, RegionModel)
        location = posed.locations[graph.region.label]
        if seed is not None:
            radius = masks.diameter(graph.region.sizes[0], len(seed)) / 2
            location = seeded_location(transform(pose, seed), radius, graph.appearance.outliner.layout, location)
        return graph.appearance.examine(posed.scan, location)
