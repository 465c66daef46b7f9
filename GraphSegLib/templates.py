"""Shape-loci templates as models: making one from examples, and fitting it to a slice or through a volume."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import mode

import numpy as np

from .appearance.cascade import SURE
from .appearance.intensity import GreyScale, looks_calibrated
from .errors import GraphSegError
from .fitting.examples import Example
from .fitting.fit import PartFit
from .fitting.model import Anatomy, Part, Region
from .geometry import masks
from .geometry.graph import chain
from .geometry.image import Array, Grid, Image
from .geometry.mesh import Mesh
from .geometry.scan import Scan
from .loci.figures import figures_from_mask
from .loci.locator import MIN_QUALITY, Locator, border_odds, plane_around
from .loci.optimiser import LociFit
from .loci.propagation import propagate, slice_odds
from .loci.template import Template
from .model import Model
from .progress import threaded
from .shape.edges import learn_shape

SEARCHED_SLICES = 24


class Slices:
    """A scan as a stack of 2D scans along its most nearly axial axis; a 2D scan is a stack of one."""

    def __init__(self, scan: Scan) -> None:
        self.volume = scan.image.canonical() if scan.image.ndim == 3 else scan.in_space(scan.image)
        self._scan = scan

    def __len__(self) -> int:
        return len(self.volume.array)

    def __getitem__(self, number: int) -> Scan:
        if self._scan.image.ndim == 2:
            return self._scan
        return Scan.of(
            self._scan.name,
            self.volume.crop((slice(number, number + 1), *(slice(0, n) for n in self.volume.array.shape[1:]))),
        )

    def number_at(self, point: Array) -> int:
        """Return the slice that holds a 3D LPS point."""
        return int(np.clip(np.rint(self.volume.grid.to_index(point)[0]), 0, len(self) - 1))

    def widest(self, regions: Sequence[Image]) -> int:
        """Return the slice that holds most of the masks, which are in the scan's working coordinates."""
        areas = np.zeros(len(self))
        for region in regions if len(self) > 1 else ():
            box, inside = masks.on_grid(region, self.volume.grid)
            areas[box[0]] += inside.sum((1, 2))
        return int(areas.argmax())

    def cut(self, region: Image, number: int) -> Image:
        return region if region.ndim == 2 else self[number].from_space(region)


def grey_around(points: Sequence[Array], images: Sequence[Image]) -> GreyScale:
    """Return the grey scale for a structure that lies at each image's `points`."""
    if not all(map(looks_calibrated, images)):
        return GreyScale()
    values = [image.array.flat[image.grid.nearest(each)] for each, image in zip(points, images, strict=True)]
    return GreyScale.for_structure(images, np.concatenate(values))


def template_model(
    templates: Sequence[Template], images: Sequence[Image], names: Mapping[int, str] | None = None
) -> Model:
    """Return the model of templates, with the same figures, on their 2D images. `names` are by label."""
    if not templates[0].figures or not templates[0].borders():
        raise GraphSegError(
            "The template outlines nothing; add a figure, or choose a boundary across its guiding figures."
        )
    locator = Locator.learn(templates, images, grey_around([each.points[each.is_medial] for each in templates], images))
    template, shapes, parts = locator.template, np.array([each.points for each in templates]), []
    figure_labels = np.repeat([figure.label for figure in template.figures], list(map(len, template.spans)))
    labels = template.labels
    for label in labels:
        borders = [sites for own, sites in template.borders() if own == label]
        size = sum(abs(Mesh(template.points[sites], chain(len(sites), True)).volume()) for sites in borders)
        name = (names or {}).get(label) or next(
            (each.name for each in template.figures if each.label == label), "outline"
        )
        # The first structure also lists the sites of the figures that only guide.
        sites = np.flatnonzero((figure_labels == label) | (figure_labels == 0) & (label == labels[0]))
        links = np.searchsorted(sites, template.links[np.isin(template.links, sites).all(1)])
        centred = shapes[:, sites] - shapes[:, sites].mean(1, keepdims=True)
        # One structure may lie inside another, as the cord does in the abdomen.
        region = Region(
            label, links[:0], len(borders), (size / 3, size, 3 * size), np.zeros(0, int), _nested(template, label)
        )
        site_names = tuple(template.names[site] for site in sites)
        parts.append(
            Part(
                name,
                site_names,
                learn_shape(centred, centred, links),
                locator.grey,
                np.zeros(2),
                None,
                (),
                "translation",
                np.eye(2)[None],
                region,
            )
        )
    return Model(
        Anatomy(tuple(parts), None, {"cases": len(templates), "settings": {"appearance": "shape loci"}}, locator)
    )


def _nested(template: Template, label: int) -> tuple[int, ...]:
    grid = Grid.covering(
        template.points.min(0), template.points.max(0), float(np.ptp(template.points, axis=0).max()) / 200
    )
    inside = {own: border_odds(template, own, grid) > 0 for own, _ in template.borders()}
    ours = inside[label]
    return tuple(
        own
        for own, theirs in inside.items()
        if own != label and (ours & theirs).sum() > 0.2 * min(ours.sum(), theirs.sum())
    )


def train_template(examples: Sequence[Example], structures: Mapping[int, str]) -> Model:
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
    return template_model(templates, [image for _, image in alike], structures)


class TemplateFit:
    """A template fitted to a scan. `fits` holds each slice's; in a volume they spread from the slice `start`."""

    def __init__(self, anatomy: Anatomy, scan: Scan, start: int | None = None) -> None:
        assert anatomy.locator is not None
        self._parts, self._scan, self.slices, locator = anatomy.parts, scan, Slices(scan), anatomy.locator
        self._locator = locator
        if start is not None and not 0 <= start < len(self.slices):
            raise GraphSegError(
                f"There is no slice {start}; the scan has {len(self.slices)}, counted from 0 at the feet."
            )
        images = self._images = [
            locator.grey.apply(self.slices[number].image, np.zeros(2)) for number in range(len(self.slices))
        ]
        tried = (
            [start]
            if start is not None
            else np.unique(np.linspace(0, len(images) - 1, SEARCHED_SLICES).round()).astype(int).tolist()
        )
        attempts = dict(zip(tried, threaded(lambda number: locator.attempt(images[number]), tried), strict=True))
        self.start = max(attempts, key=lambda number: attempts[number].posteriors[-1])
        if (quality := attempts[self.start].quality) < MIN_QUALITY:
            raise GraphSegError(
                f"The template does not fit this image: it finds {max(quality, 0):.0%} of its example's contrast."
            )
        self.fits = propagate(locator, images, self.start, attempts[self.start])

    def _field(self, label: int) -> Image:
        step = float(self.slices[self.start].image.grid.spacing.min()) / (2 if len(self.slices) == 1 else 1)
        plane = plane_around([fit.template for fit in self.fits.values()], label, step)
        odds = slice_odds(self._locator, self.fits, self._images, self.start, label, plane)
        if self._scan.image.ndim == 2:
            return Image(odds[0], plane.affine)
        stack = np.pad(odds, [(1, 1), (0, 0), (0, 0)], constant_values=-SURE)
        affine = self.slices[min(self.fits)].in_space(Image(stack[0], plane.affine)).affine
        # Slices follow each other along their normal; the in-plane coordinates already hold any tilt.
        affine[:3, 0] *= affine[:3, 0] @ self.slices.volume.affine[:3, 0]
        affine[:3, 3] -= affine[:3, 0]
        return Image(stack, affine)

    def pinned(self, pins: Sequence[tuple[str, Array]] = ()) -> list[PartFit]:
        if pins:
            raise GraphSegError("Pins correct graph models; correct a template's result in Segment Editor.")
        first: LociFit = self.fits[self.start]
        template = first.template
        strains = np.bincount(template.links.ravel(), np.repeat(first.strains, 2), len(template.points))
        points = template.points if self._scan.image.ndim == 2 else self.slices[self.start].to_lps(template.points)
        found = []
        for part in self._parts:
            assert part.region is not None
            sites = [template.names.index(name) for name in part.point_names]
            found.append(PartFit(part, points[sites], strains[sites], self._field(part.region.label), first.quality))
        return found
