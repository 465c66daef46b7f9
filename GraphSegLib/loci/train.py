"""Making a shape-loci model from templates on their images, or from masks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import mode

import numpy as np

from ..appearance.intensity import GreyScale, looks_calibrated
from ..errors import GraphSegError
from ..geometry.image import Array, Grid, Image
from ..geometry.mesh import polygon_area
from ..geometry.pose import align
from ..geometry.scan import Scan
from ..method.examples import Example
from ..method.interface import Region
from .figures import figures_from_mask
from .model import LociModel, measure_body
from .posterior import Expectations, link_vectors, profiles, responses
from .scale_space import scale_space_around
from .settings import LociSettings
from .slices import Slices
from .template import Template, outlined_pixels, plane_around
from .thresholding import BorderZone, Threshold

# However wide its figure is, a boundary site's scale is at most this many pixels.
EDGE_PIXELS = 2.0
# One outline says little about size: a region may be this many times smaller or larger.
SIZE_RANGE = 3.0


def grey_around(points: Sequence[Array], images: Sequence[Image]) -> GreyScale:
    """Return the grey scale for a structure that lies at each image's `points`."""
    if not all(map(looks_calibrated, images)):
        return GreyScale()
    values = [image.array.flat[image.grid.nearest(each)] for each, image in zip(points, images, strict=True)]
    return GreyScale.for_structure(images, np.concatenate(values))


def _measure(template: Template, image: Image, scales: Array, settings: LociSettings) -> list[Array]:
    """Return each site's contrast, the offset within a pixel at which its edge is strongest, and its two profiles."""
    points, widths, sites = template.points, template.widths, np.arange(len(template.points))
    space = scale_space_around(image, template, 0, scales, settings.scales)
    shifts = np.linspace(-1, 1, 9) * min(image.grid.spacing.max(), float(np.median(widths)) / 2)
    found = np.array(
        [
            responses(template, space, points, widths, scales, np.full(len(sites), shift), sites, settings.scales)
            for shift in shifts
        ]
    )
    best = (found * np.sign(found[len(shifts) // 2])).argmax(0)
    greys = [
        profiles(template, space, points, zoom * scales * widths, sites, settings.posterior)
        for zoom in (1, settings.posterior.context_widening)
    ]
    return [found[best, sites], np.where(template.is_medial, 0, shifts[best]), *greys]


def _mean_template(templates: Sequence[Template], boundary_scale: float) -> tuple[Template, Array]:
    """Return the mean of the templates, and its links' weights: low for those that vary."""
    points = np.array([each.points for each in templates])
    widths = np.mean([each.widths for each in templates], axis=0)
    mean = templates[0].at(align(points, "translation")[0].mean(0) + points.mean((0, 1)), widths)
    variances = np.array([link_vectors(mean, t.points, t.widths, boundary_scale) for t in templates]).var(0).sum(1)
    typical = variances.mean() + 1e-9
    return mean, 2 * typical / (variances + typical) if len(templates) > 2 else np.ones(len(variances))


def _regions(template: Template, names: Mapping[int, str], settings: LociSettings) -> tuple[Region, ...]:
    points = template.points
    grid = Grid.covering(points.min(0), points.max(0), float(np.ptp(points, axis=0).max()) / 200)
    inside = {label: outlined_pixels(template, label, grid, settings.threshold.mesh_sigma) for label in template.labels}
    regions = []
    for label, ours in inside.items():
        size = sum(polygon_area(points[sites]) for own, sites in template.borders() if own == label)
        name = names.get(label) or next((each.name for each in template.figures if each.label == label), "outline")
        # One structure may lie inside another, as the cord does in the abdomen.
        nested = tuple(
            other
            for other, theirs in inside.items()
            if other != label and (ours & theirs).sum() > 0.2 * min(ours.sum(), theirs.sum())
        )
        regions.append(Region(name, label, (size / SIZE_RANGE, size, size * SIZE_RANGE), nested))
    return tuple(regions)


def learn_loci(
    templates: Sequence[Template],
    images: Sequence[Image],
    names: Mapping[int, str] | None = None,
    grey: GreyScale | None = None,
) -> LociModel:
    """Learn from templates with the same figures, each on its 2D image. `names` are the structures', by label."""
    first, settings = templates[0], LociSettings()
    if not first.figures or not first.borders():
        raise GraphSegError(
            "The template outlines nothing; add a figure, or choose a boundary across its guiding figures."
        )
    grey = grey or grey_around([each.points[each.is_medial] for each in templates], images)
    pairs = [(each, grey.apply(image, np.zeros(2))) for each, image in zip(templates, images, strict=True)]
    usual = np.concatenate([np.full(len(span), np.median(first.widths[span])) for span in first.spans])
    scales = np.minimum(settings.scales.boundary_scale, EDGE_PIXELS * images[0].grid.spacing.mean() / usual)
    measured = [_measure(each, image, scales, settings) for each, image in pairs]
    contrasts, offsets, greys, context = (np.mean(each, axis=0) for each in zip(*measured, strict=True))
    mean, weights = _mean_template(templates, settings.scales.boundary_scale)
    expected = Expectations(contrasts, offsets, scales, weights, greys, context, grey.window is not None)
    thresholds = []
    for label in mean.labels:
        zones = [
            BorderZone.of(
                each, scales, label, image, plane_around([each], label, image.grid.spacing.min() / 2), settings
            )
            for each, image in pairs
        ]
        thresholds.append(Threshold.learn(label, zones, expected.calibrated))
    body = np.mean([measure_body(image, settings.pose.body_level) for _, image in pairs], axis=0)
    return LociModel(mean, expected, body, grey, _regions(mean, names or {}, settings), tuple(thresholds), settings)


def train_loci_model(examples: Sequence[Example], structures: Mapping[int, str]) -> LociModel:
    """Make a template from masks: in a volume, on the slice that shows most of them."""
    if not structures:
        raise GraphSegError("A template is made from masks, but the dataset has only points.")
    made = []
    for example in examples:
        slices = Slices(Scan.of(example.name, example.image()))
        number = slices.widest(list(example.masks.values()))
        cuts = {label: slices.cut(mask, number) for label, mask in sorted(example.masks.items())}
        figures = [
            figure
            for label, cut in cuts.items()
            if cut.array.any()
            for figure in figures_from_mask(structures[label], label, cut)
        ]
        if lacking := [structures[label] for label, cut in cuts.items() if not cut.array.any()]:
            raise GraphSegError(
                f"In {example.name}, the fullest slice lacks {lacking[0]!r}; make a template for each structure."
            )
        made.append((figures, slices[number].image))
    usual = mode(tuple(figure.name for figure in figures) for figures, _ in made)
    alike = [(figures, image) for figures, image in made if tuple(figure.name for figure in figures) == usual]
    parents = [figure.parent for figure in alike[0][0]]
    templates = [
        Template(()).with_figures([replace(f, parent=p) for f, p in zip(figures, parents, strict=True)])
        for figures, _ in alike
    ]
    return learn_loci(templates, [image for _, image in alike], structures)
