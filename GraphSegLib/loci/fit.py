"""Fitting a shape-loci model to a slice, and from there through a volume until the structure ends."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..appearance.intensity import Pyramid
from ..errors import GraphSegError
from ..geometry.filters import resample
from ..geometry.image import Array, Grid, Image, affine_from
from ..geometry.mesh import polygon_area
from ..geometry.scan import Scan
from ..method.doubts import border_doubts
from ..method.interface import Doubt, FitOptions, FittedRegion, Pin, Solution
from ..method.overlaps import reconcile
from ..progress import Progress, silent, span, threaded
from .model import LociModel, measure_body
from .optimiser import SliceFit, optimise
from .posterior import Posterior
from .scale_space import scale_space_around
from .slices import Slices
from .template import Template, plane_around
from .thresholding import BorderZone, Threshold


def coarse_registration(model: LociModel, image: Image) -> tuple[Template, float]:
    """Return the template placed by the body in a 0..1 image (2.3.1), and how many mm it may still be off."""
    settings = model.settings.pose
    (centre, extent), (least, greatest) = measure_body(image, settings.body_level), settings.body_zooms
    zoom = float(np.clip(np.sqrt(extent.prod() / model.body[1].prod()), least, greatest))
    reach = max(settings.reach_share * float(model.body[1].mean()), float(np.median(model.template.widths)))
    return model.template.moved(affine_from(zoom * np.eye(2), centre - zoom * model.body[0])), reach


def fit_slice(model: LociModel, image: Image, near: Template | None = None) -> SliceFit:
    """Fit to a 0..1 image, from anywhere or from a template that is `near` its place already."""
    start, reach = coarse_registration(model, image) if near is None else (near, 0.0)
    space = scale_space_around(image, start, reach, model.expected.boundary_scales, model.settings.scales)
    return optimise(Posterior(near or model.template, model.expected, space, model.settings), start, reach)


def _area(fit: SliceFit) -> float:
    return sum(polygon_area(fit.template.points[sites]) for _, sites in fit.template.borders())


def _propagate(model: LociModel, images: Sequence[Image], first: int, found: SliceFit) -> dict[int, SliceFit]:
    """Return the fit on each of the 0..1 `images` that holds the structure, starting from `found` on the `first`."""
    settings = model.settings.stack
    least_quality = max(settings.faded_share * found.quality, settings.min_quality)

    def walk(step: int) -> dict[int, SliceFit]:
        fits, latest, areas = {}, found, [_area(found)]
        for number in range(first + step, len(images) if step > 0 else -1, step):
            latest = fit_slice(model, images[number], latest.template)
            area, least = _area(latest), min(areas[int(np.argmax(areas)) :])
            regrown = least < max(areas) / 2 and area > settings.regrowth * least
            if latest.quality < least_quality or area < settings.vanished_share * max(areas) or regrown:
                break
            fits[number] = latest
            areas.append(area)
        return fits

    below, above = threaded(walk, [-1, 1])
    return dict(sorted({**below, first: found, **above}.items()))


class LociFit:
    """A template fitted to a scan. `fits` holds each slice's; in a volume they spread from the slice `start`."""

    def __init__(self, model: LociModel, scan: Scan, options: FitOptions, progress: Progress = silent) -> None:
        self._model, self._scan, self.slices = model, scan, Slices(scan)
        count, settings = len(self.slices), model.settings.stack
        tried = np.unique(np.linspace(0, count - 1, settings.searched_slices).round()).astype(int).tolist()
        if options.start_slice is not None:
            if not 0 <= options.start_slice < count:
                raise GraphSegError(
                    f"There is no slice {options.start_slice}; the scan has {count}, counted from 0 at the feet."
                )
            tried = [options.start_slice]
        images = self._images = [model.grey.apply(self.slices[number].image, np.zeros(2)) for number in range(count)]
        fitted = threaded(lambda number: fit_slice(model, images[number]), tried, span(progress, 0, 0.5), "searching")
        self.start, best = max(zip(tried, fitted, strict=True), key=lambda trial: trial[1].posteriors[-1])
        if best.quality < settings.min_quality:
            raise GraphSegError(
                f"The template does not fit this image: it finds {max(best.quality, 0):.0%} of its example's contrast."
            )
        self.fits = _propagate(model, images, self.start, best)

    def _logits(self, threshold: Threshold, plane: Grid) -> Array:
        """Return the log-odds of a threshold's structure on `plane`, stacked in the order of `fits`."""
        scales, settings = self._model.expected.boundary_scales, self._model.settings
        zones = {
            number: BorderZone.of(fit.template, scales, threshold.label, self._images[number], plane, settings)
            for number, fit in self.fits.items()
        }
        logits = np.array([threshold.logits(zone, zones[self.start]) for zone in zones.values()])
        # Past the structure's end a template may hold on to specks; they do not hang together with the first slice.
        inside, on_first = logits > 0, np.array([number == self.start for number in zones])[:, None, None]
        return np.where(inside & ~ndimage.binary_propagation(inside & on_first, mask=inside), -logits, logits)

    def _field(self, threshold: Threshold) -> Image:
        step = float(self.slices[self.start].image.grid.spacing.min()) / (2 if len(self.slices) == 1 else 1)
        plane = plane_around([fit.template for fit in self.fits.values()], threshold.label, step)
        logits = self._logits(threshold, plane)
        if self._scan.image.ndim == 2:
            return Image(logits[0], plane.affine)
        stack = np.pad(logits, [(1, 1), (0, 0), (0, 0)], constant_values=-self._model.settings.threshold.max_logit)
        affine = self.slices[min(self.fits)].in_space(Image(stack[0], plane.affine)).affine
        # Slices follow each other along their normal; the in-plane coordinates already hold any tilt.
        affine[:3, 0] *= affine[:3, 0] @ self.slices.volume.affine[:3, 0]
        affine[:3, 3] -= affine[:3, 0]
        return Image(stack, affine)

    def _doubts(self, field: Image) -> list[Doubt]:
        if field.array.max() <= 0:
            return []
        # A stack's field lies along its slices, which may be thick or tilted.
        grid = field.grid.respaced(max(field.grid.spacing.min(), field.grid.voxel_size ** (1 / field.ndim)))
        scan = Pyramid(self._model.grey.apply(self._scan.image, grid.spacing))
        return border_doubts(
            scan,
            Image(resample(field.padded(1, field.array.min()), grid), grid.affine),
            [],
            self._model.settings.doubts,
        )

    def solution(self, pins: Sequence[Pin] = ()) -> Solution:
        model, first = self._model, self.fits[self.start]
        model.check_options(FitOptions(), bool(pins))
        template = first.template
        strains = np.bincount(template.links.ravel(), np.repeat(first.strains, 2), len(template.points))
        points = template.points if self._scan.image.ndim == 2 else self.slices[self.start].to_lps(template.points)
        regions = [
            FittedRegion(
                names=[template.names[site] for site in model.sites_of(region)],
                positions=points[model.sites_of(region)],
                costs=strains[model.sites_of(region)],
                region=region,
                field=(field := self._field(threshold)),
                doubts=self._doubts(field),
                unusual=first.quality < model.settings.stack.review_quality,
            )
            for region, threshold in zip(model.regions, model.thresholds, strict=True)
        ]
        return Solution(reconcile(regions, self._scan.image.grid, model.settings.threshold.max_logit))
