"""A scan as a model's graphs read it. Regions that share a locator share this work too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ...appearance.evidence import Evidence
from ...appearance.intensity import Pyramid
from ...appearance.learned_region import LearnedRegion
from ...appearance.locator import Location, Locator, seeded_location
from ...appearance.profiles import Profiles
from ...appearance.votes import Votes
from ...errors import GraphSegError
from ...geometry import masks
from ...geometry.image import Array, Grid, Image, affine_from, field_of_view_error, transform
from ...method.interface import Region
from ..anatomy import Candidates, Choice
from ..model import Group, LandmarkModel, RegionModel

# Searching more voxels than this may take a gigabyte. A whole body has fewer on the liver's grid.
LARGE_SEARCH = 3e6
# A scan is coarse if the search has a voxel for fewer than so many of its own, and if even its finest spacing is this
# many times the model's.
COARSE_VOXELS, COARSE_SPACING = 4, 1.8
# No scanner's field of view has two sides of so many millimetres.
MAX_WIDTH = 1100
# Outlining a region of more of the locator's voxels may take a gigabyte. A typical region has at most 8,000.
LARGE_REGION = 40_000
# Such a region is refused if it is also this many times as large as any in training.
MAX_GROWTH = 3


def _check_extent(scan: Grid, graph: LandmarkModel, group: Group | None) -> None:
    """Refuse a small file that spans a huge space, as one whose spacing is in the wrong unit does."""
    spacing = group.locator.stage.layout.spacing if group else cast(Votes | Profiles, graph.appearance).search_spacing
    searched = math.prod(scan.respaced(spacing).shape)
    coarse = (
        searched > math.prod(scan.shape) / COARSE_VOXELS and scan.spacing.min() > COARSE_SPACING * graph.spacing.min()
    )
    too_wide = scan.ndim == 3 and np.median(scan.spacing * scan.shape) > MAX_WIDTH
    if searched > LARGE_SEARCH and (coarse or too_wide):
        raise field_of_view_error(np.ptp(scan.bounds, axis=0))


def _check_size(found: Image, region: Region, locator: Locator) -> None:
    """Refuse a scan whose largest region is far too large. A minor one may well be, and is only marked."""
    if region.label != locator.heads[0].label:
        return
    size = masks.size(found.with_array(found.array > 0))
    large = size > LARGE_REGION * locator.stage.layout.spacing.prod()
    if large and (growth := size / region.sizes[2]) > MAX_GROWTH:
        raise GraphSegError(
            f"The {region.name} would be {growth:.0f} times as large as any in training; is the spacing right?"
        )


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
        _check_extent(image.grid, graph, group)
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
        assert self._group is not None
        location = posed.locations[graph.region.label]
        if seed is not None:
            radius = masks.diameter(graph.region.sizes[0], len(seed)) / 2
            location = seeded_location(transform(pose, seed), radius, graph.appearance.outliner.layout, location)
        _check_size(location.found, graph.region, self._group.locator)
        return graph.appearance.examine(posed.scan, location)
