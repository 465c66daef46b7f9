"""A scan as a model's graphs read it. Regions that share a locator share this work too."""

from ...appearance.evidence import Evidence
from ...appearance.intensity import Pyramid
from ...appearance.learned_region import LearnedRegion
from ...appearance.locator import Location
from ...geometry.image import Array, Image
from ..model import Group, LandmarkModel, RegionModel


class Examination:
    """An `image` in the model's frame, read with the grey scale and spacing of `graph`, and located by any `group`."""

    def __init__(self, image: Image, graph: LandmarkModel, group: Group | None) -> None:
        self._image, self._group = graph.grey.apply(image, graph.spacing), group
        self._posed: dict[bytes, tuple[Pyramid, dict[int, Location]]] = {}

    def evidence(self, graph: LandmarkModel, pose: Array) -> Evidence:
        if (known := self._posed.get(pose.tobytes())) is None:
            scan = Pyramid(self._image.moved(pose))
            known = scan, self._group.locate(scan) if self._group else {}
            # Only regions that share a locator ask for one pose twice.
            if len(known[1]) > 1:
                self._posed[pose.tobytes()] = known
        if not isinstance(graph.appearance, LearnedRegion):
            return graph.appearance.examine(known[0])
        assert isinstance(graph, RegionModel)
        return graph.appearance.examine(known[0], known[1][graph.region.label])
