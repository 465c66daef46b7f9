"""The log posterior of a deformed template (Eq. 11). Points may have leading axes, to weigh many moves at once."""

from dataclasses import dataclass

import numpy as np

from ..geometry.image import Array, transform, unit
from ..geometry.pose import fit_pose
from .scale_space import ScaleSpace
from .settings import LociSettings, PosteriorSettings, ScaleSettings
from .template import Template


@dataclass(frozen=True)
class Expectations:
    """What training showed at each site: its signed `contrasts`, and how far outward its edge lay, as `offsets` in mm.

    A boundary site's scale is `boundary_scales` times its figure's half-width. `link_weights` are 1 unless several
    examples showed which links vary. `greys` are the sites' (n, 3) profiles and `context` the widened ones; unless
    they are `calibrated`, they hold only up to a gain and an offset.
    """

    contrasts: Array
    offsets: Array
    boundary_scales: Array
    link_weights: Array
    greys: Array
    context: Array
    calibrated: bool


def link_vectors(template: Template, points: Array, widths: Array, boundary_scale: float) -> Array:
    """Return each link as a vector in scale space: its Euclidean direction, at its hyperbolic length (Eq. 6)."""
    sigmas = widths * np.where(template.is_medial, 1, boundary_scale)
    first, second = template.links.T
    steps = np.concatenate(
        [points[..., second, :] - points[..., first, :], (sigmas[..., second] - sigmas[..., first])[..., None]], -1
    )
    return unit(steps) * np.arccosh(1 + (steps**2).sum(-1) / (2 * sigmas[..., first] * sigmas[..., second]))[..., None]


def responses(
    template: Template,
    space: ScaleSpace,
    points: Array,
    widths: Array,
    boundary_scales: Array,
    offsets: Array,
    sites: Array,
    settings: ScaleSettings,
    blur: float = 1.0,
) -> Array:
    """Return medialness, boundariness or endness at the `sites`, signed as for a bright figure."""
    found = np.zeros((*points.shape[:-2], len(sites)), np.float32)
    medial, ends = template.is_medial[sites], template.is_end[sites]
    found[..., medial] = space.medialness(points[..., sites[medial], :], widths[..., sites[medial]])[0]
    border = sites[~medial]
    outward = unit(points[..., border, :] - points[..., template.owners[border], :])
    places = points[..., border, :] + offsets[border, None] * outward
    found[..., ~medial] = space.boundariness(places, blur * boundary_scales[border] * widths[..., border], outward)
    # Endness: an end also closes the figure at the figure's own scale, which a bump in its side does not.
    tips = ends[~medial]
    found[..., ends] += space.boundariness(
        places[..., tips, :],
        (boundary_scales / settings.boundary_scale * widths)[..., border[tips]],
        outward[..., tips, :],
    )
    return found


def profiles(
    template: Template, space: ScaleSpace, points: Array, scales: Array, sites: Array, settings: PosteriorSettings
) -> Array:
    """Return the (..., sites, 3) grey values along the sites' spokes; `scales` are those of all sites, in mm."""
    sigmas = scales[..., sites, None]
    inward = unit(points[..., template.owners[sites], :] - points[..., sites, :])
    steps = (sigmas * np.array(settings.profile))[..., None] * inward[..., None, :]
    return space.grey(points[..., sites, None, :] + steps, settings.profile_blur * sigmas)


class Posterior:
    """A template on an image. `apertures` is how far each site sees, as a share of its figure's half-width."""

    def __init__(self, template: Template, expected: Expectations, space: ScaleSpace, settings: LociSettings) -> None:
        self.template, self.expected, self.space, self.settings = template, expected, space, settings
        self.apertures = expected.boundary_scales / settings.scales.boundary_scale
        self.every = np.arange(len(template.points))
        self._terms = settings.posterior
        self._scales, self._weights = expected.contrasts.copy(), np.ones(len(template.points))
        least, greatest = self._terms.site_weights
        for span in template.spans:
            polarity = 1 if expected.contrasts[span].sum() > 0 else -1
            for kind in span[template.is_medial[span]], span[~template.is_medial[span]]:
                own = expected.contrasts[kind]
                usual = np.median(np.abs(own)) + 1e-6
                # A faint site's own sign is noise, and it should count for little.
                clear = np.abs(own) > self._terms.faint_share * usual
                self._scales[kind] = np.where(clear, np.sign(own), polarity) * usual
                self._weights[kind] = np.clip(np.abs(own) / usual, least, greatest)
        self._weights *= np.where(template.is_end, self._terms.end_weight, 1)
        self._gain, self._offset = np.ones(()), np.zeros(())

    def _profiles(self, points: Array, widths: Array, sites: Array, widening: float = 1.0) -> Array:
        scales = widening * self.expected.boundary_scales * widths
        return profiles(self.template, self.space, points, scales, sites, self._terms)

    def _likeness(self, squared_departures: Array) -> Array:
        return 1 / (1 + squared_departures / self._terms.grey_tolerance**2)

    def _gain_and_offset(self, found: Array, expected: Array) -> tuple[Array, Array]:
        """Return what gives (..., sites, 3) grey values the mean and spread of the expected ones."""
        least, greatest = self._terms.gains
        gain = np.clip(expected.std() / (found.std((-2, -1), keepdims=True) + 1e-6), least, greatest)
        return gain, expected.mean() - gain * found.mean((-2, -1), keepdims=True)

    def adapt(self, points: Array, widths: Array) -> None:
        """Take this image's gain and offset from where the sites now lie."""
        if not self.expected.calibrated:
            found = self._profiles(points, widths, self.every)
            self._gain, self._offset = self._gain_and_offset(found, self.expected.greys)

    def _strengths(self, ratios: Array) -> Array:
        # In calibrated images a stronger edge is no better: it is another one, such as bone's.
        if self.expected.calibrated:
            return np.tanh(ratios) + 0.5
        return np.sign(ratios) * np.log1p(self._terms.saturation * np.abs(ratios)) / np.log1p(self._terms.saturation)

    def edges(self, points: Array, widths: Array, sites: Array, blur: float = 1.0) -> Array:
        """Return how well the sites find edges and cores: about 1 at the training contrast, and little more beyond."""
        scales, offsets = self.expected.boundary_scales, self.expected.offsets
        found = responses(self.template, self.space, points, widths, scales, offsets, sites, self.settings.scales, blur)
        return self._weights[sites] * self._strengths(found / self._scales[sites])

    def likelihoods(self, points: Array, widths: Array, sites: Array, blur: float) -> tuple[Array, Array]:
        """Return each site's log likelihood from its edge or core, and that from its grey values."""
        greys = self._gain * self._profiles(points, widths, sites) + self._offset
        departures = (greys - self.expected.greys[sites]) ** 2
        # In calibrated images an edge counts only with the right tissue inside it.
        tissue = self._likeness(departures[..., 0]) if self.expected.calibrated else 1
        return tissue * self.edges(points, widths, sites, blur), self._likeness(departures.mean(-1))

    def matches(self, points: Array, widths: Array, sites: Array, blur: float = 1.0) -> Array:
        """Return the sites' log likelihoods."""
        edges, greys = self.likelihoods(points, widths, sites, blur)
        return edges + greys

    def resemblance(self, points: Array, widths: Array, sites: Array) -> Array:
        """Return how alike each site's wider surroundings are to the example's, from 0 to 1."""
        found = self._profiles(points, widths, sites, self._terms.context_widening)
        expected = self.expected.context[sites]
        gain, offset = (1, 0) if self.expected.calibrated else self._gain_and_offset(found, expected)
        return self._likeness(((gain * found + offset - expected) ** 2).mean(-1))

    def quality(self, points: Array, widths: Array) -> float:
        """Return how much of the training image's contrast, and of its grey values if calibrated, the sites find."""
        trained = self._weights * self._strengths(self.expected.contrasts / self._scales)
        if np.median(widths / self.template.widths) > self._terms.max_widening:
            return 0.0
        return float(self.likelihoods(points, widths, self.every, 1.0)[0].sum() / trained.sum())

    def _links(self, points: Array, widths: Array) -> Array:
        return link_vectors(self.template, points, widths, self.settings.scales.boundary_scale)

    def reference(self, points: Array, widths: Array) -> Array:
        """Return the model's links, rotated, scaled and widened with each figure, so that the prior ignores those."""
        template = self.template
        posed, scaled = template.points.copy(), template.widths.copy()
        for span in template.spans:
            medial = span[template.is_medial[span]]
            pose = fit_pose(template.points[medial], points[medial], "similarity")
            zoom, moved = np.sqrt(np.linalg.det(pose)), transform(pose, template.points)
            widening = np.exp(np.log(widths[medial] / template.widths[medial]).mean())
            stretches = np.where(template.is_end[span], 1, widening / zoom)
            spokes = (moved - moved[template.owners])[span] * stretches[:, None]
            posed[span], scaled[span] = moved[template.owners[span]] + spokes, template.widths[span] * widening
        # Between figures the model's own link counts, rotated with the whole.
        whole = template.moved(fit_pose(template.points, points, "similarity"))
        figures = np.repeat(np.arange(len(template.spans)), list(map(len, template.spans)))[template.links]
        within = figures[:, :1] == figures[:, 1:]
        return np.where(within, self._links(posed, scaled), self._links(whole.points, whole.widths))

    def strains(self, points: Array, widths: Array, reference: Array) -> Array:
        """Return each link's strain: its weighted squared difference from the model's (Eq. 5)."""
        # A link is measured in its figure's width, which is too lax for sites with a smaller aperture.
        weights = self.expected.link_weights / self.apertures[self.template.links].max(1) ** 2
        return weights * ((self._links(points, widths) - reference) ** 2).sum(-1)

    def __call__(self, points: Array, widths: Array) -> float:
        strains = self.strains(points, widths, self.reference(points, widths))
        return float(self.matches(points, widths, self.every).sum() - self._terms.prior_weight * strains.sum())
