"""A template with what it learned from its example images, and its fit to a new one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..appearance.intensity import GreyScale
from ..appearance.learned_region import mesh_odds
from ..geometry import masks
from ..geometry.filters import resample
from ..geometry.graph import chain
from ..geometry.image import Array, Grid, Image, affine_from
from ..geometry.mesh import Mesh
from ..geometry.pose import align, radius
from .optimiser import LociFit, optimise
from .posterior import CONTEXT, Expectations, Posterior, link_vectors, profiles, responses
from .scale_space import ScaleSpace
from .shading import Rim, Shading
from .template import BOUNDARY_SCALE, Template

EDGE_PIXELS = 2.0

MIN_QUALITY = 0.4
"""A fit whose likelihood is below this share of the example's has not found the structure."""


def scale_space(image: Image, template: Template, reach: float, finenesses: Array) -> ScaleSpace:
    """Return the scale space of a 0..1 image where the template can go."""
    widest, margin = template.widths.max(), reach + 5 * template.widths.max() + 0.3 * radius(template.points)
    near = image.crop(
        image.grid.box_around(np.array([template.points.min(0) - margin, template.points.max(0) + margin]))
    )
    finest = max(float((finenesses * template.widths).min()) / 1.5, 0.8 * image.grid.spacing.min())
    return ScaleSpace(near, finest, max(2.5 * widest, 2 * finest))


def _body(image: Image) -> Array:
    """Return the centre and the extent of all that is not background, for a coarse registration."""
    body = image.array > 0.15
    return np.array(masks.moments(image.with_array(body if body.any() else ~body)))


def _measure(template: Template, image: Image, finenesses: Array) -> list[Array]:
    """Return each site's contrast, the offset within a pixel at which its edge is strongest, and its two profiles."""
    space, sites = scale_space(image, template, 0, finenesses), np.arange(len(template.points))
    shifts = np.linspace(-1, 1, 9) * min(image.grid.spacing.max(), float(np.median(template.widths)) / 2)
    found = np.array(
        [
            responses(template, space, template.points, template.widths, finenesses, np.full(len(sites), each), sites)
            for each in shifts
        ]
    )
    best = (found * np.sign(found[len(shifts) // 2])).argmax(0)
    greys = [
        profiles(template, space, template.points, zoom * finenesses * template.widths, sites) for zoom in (1, CONTEXT)
    ]
    return [found[best, sites], np.where(template.is_medial, 0, shifts[best]), *greys]


@dataclass(frozen=True)
class Locator:
    """The `template`, what to `expect` at its sites, and the centre and extent of the `body` that it lay in.

    Each structure has one of the `shadings`.
    """

    template: Template
    expect: Expectations
    body: Array
    grey: GreyScale
    shadings: tuple[Shading, ...]

    @classmethod
    def learn(cls, templates: Sequence[Template], images: Sequence[Image], grey: GreyScale) -> "Locator":
        """Learn from the same figures on one or several images."""
        images = [grey.apply(image, np.zeros(2)) for image in images]
        # A wide figure's edge is no vaguer than a thin one's.
        usual = np.concatenate(
            [np.full(len(span), np.median(templates[0].widths[span])) for span in templates[0].spans]
        )
        finenesses = np.minimum(BOUNDARY_SCALE, EDGE_PIXELS * images[0].grid.spacing.mean() / usual)
        measured = [_measure(*pair, finenesses) for pair in zip(templates, images, strict=True)]
        contrasts, offsets, greys, context = (np.mean(each, axis=0) for each in zip(*measured, strict=True))
        aligned = align(np.array([each.points for each in templates]), "translation")[0]
        centre = np.mean([each.points for each in templates], axis=(0, 1))
        mean = templates[0].at(aligned.mean(0) + centre, np.mean([each.widths for each in templates], axis=0))
        variances = np.array([link_vectors(mean, each.points, each.widths) for each in templates]).var(0).sum(1)
        typical = variances.mean() + 1e-9
        weights = 2 * typical / (variances + typical) if len(templates) > 2 else np.ones(len(variances))
        expect = Expectations(contrasts, offsets, finenesses, weights, greys, context, grey.window is not None)
        shadings = []
        for label in mean.labels:
            rims = [
                rim_of(each, expect, label, image, plane_around([each], label, image.grid.spacing.min() / 2))
                for each, image in zip(templates, images, strict=True)
            ]
            shadings.append(Shading.learn(label, rims, expect.calibrated))
        return cls(mean, expect, np.mean([_body(image) for image in images], axis=0), grey, tuple(shadings))

    def placed(self, image: Image) -> Template:
        """Return the template after the coarse registration of the bodies (2.3.1)."""
        centre, extent = _body(image)
        zoom = float(np.clip(np.sqrt(extent.prod() / self.body[1].prod()), 0.85, 1.15))
        return self.template.moved(affine_from(zoom * np.eye(2), centre - zoom * self.body[0]))

    def attempt(self, image: Image, start: Template | None = None, medial: bool = True) -> LociFit:
        """Fit to a 0..1 image, from anywhere or from a `start` that is close already."""
        reach = 0.0 if start else max(0.45 * float(self.body[1].mean()), float(np.median(self.template.widths)))
        shape, start = start or self.template, start or self.placed(image)
        return optimise(
            Posterior(shape, self.expect, scale_space(image, start, reach, self.expect.finenesses), medial),
            start,
            reach,
        )


def smooth_border(sites: Array) -> Array:
    """Return a closed spline through boundary sites."""
    from scipy.interpolate import CubicSpline

    loop = np.vstack([sites, sites[:1]])
    along = np.r_[0, np.cumsum(np.sqrt(np.linalg.norm(np.diff(loop, axis=0), axis=1)) + 1e-6)]
    return CubicSpline(along, loop, bc_type="periodic")(np.linspace(0, along[-1], 4 * len(sites), endpoint=False))


def border_odds(template: Template, label: int, grid: Grid) -> Array:
    """Return log-odds whose level 0 is the border of the structure `label`."""
    borders = [smooth_border(template.points[sites]) for own, sites in template.borders() if own == label]
    return np.max([mesh_odds(Mesh(border, chain(len(border), True)), grid) for border in borders], axis=0)


def plane_around(templates: Sequence[Template], label: int, step: float) -> Grid:
    """Return a grid that holds the structure `label` of all the templates, with room for its border to move."""
    points = np.vstack([each.points[each.sites_around(label)] for each in templates])
    return Grid.covering(points.min(0) - 36 * step, points.max(0) + 36 * step, step)


def rim_of(template: Template, expect: Expectations, label: int, image: Image, plane: Grid) -> Rim:
    sight = np.median((template.widths * expect.grains)[template.sites_around(label)])
    return Rim.of(resample(image, plane), border_odds(template, label, plane) > 0, sight / plane.spacing[0])
