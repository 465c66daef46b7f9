"""A template with what it learned from its example images. Its fields are saved in the model file."""

from dataclasses import dataclass

import numpy as np

from ..appearance.intensity import GreyScale
from ..errors import UsageError
from ..geometry import masks
from ..geometry.image import Array, Image
from ..method.interface import FitOptions, MeanShape, Region
from .posterior import Expectations
from .settings import LociSettings
from .template import Template
from .thresholding import Threshold


@dataclass(frozen=True)
class LociModel:
    """The `template`, what is `expected` at its sites, and the centre and extent of the `body` that it lay in.

    Each of the `regions` has one of the `thresholds`.
    """

    template: Template
    expected: Expectations
    body: Array
    grey: GreyScale
    regions: tuple[Region, ...]
    thresholds: tuple[Threshold, ...]
    settings: LociSettings

    @property
    def ndim(self) -> int:
        return 2

    @property
    def has_physical_scale(self) -> bool:
        return True

    def check_options(self, options: FitOptions, pinned: bool) -> None:
        if options.solver is not None:
            raise UsageError("--solver applies to graph models, but this is a shape-loci template.")
        if pinned:
            raise UsageError("Pins correct graph models; correct a template's result in Segment Editor.")

    def sites_of(self, region: Region) -> Array:
        """Return the numbers of a region's sites. The first region also has those of the figures that only guide."""
        template = self.template
        labels = np.repeat([figure.label for figure in template.figures], list(map(len, template.spans)))
        return np.flatnonzero((labels == region.label) | (labels == 0) & (region == self.regions[0]))

    def mean_shapes(self) -> list[MeanShape]:
        template, shapes = self.template, []
        for region in self.regions:
            sites = self.sites_of(region)
            own = np.isin(template.links, sites).all(1)
            links, deviations = np.searchsorted(sites, template.links[own]), self.expected.link_weights[own] ** -0.5
            names = [template.names[site] for site in sites]
            shapes.append(MeanShape(region.name, names, template.points[sites], links, deviations))
        return shapes

    def describe(self) -> list[str]:
        return [
            f"{shape.name}: label {region.label}, {len(shape.points)} sites, {len(shape.edges)} links; "
            + self.grey.describe()
            for region, shape in zip(self.regions, self.mean_shapes(), strict=True)
        ]


def measure_body(image: Image, level: float) -> Array:
    """Return the centre and the extent, (2, 2), of all that is brighter than `level` in a 0..1 image."""
    body = image.array > level
    return np.array(masks.moments(image.with_array(body if body.any() else ~body)))
