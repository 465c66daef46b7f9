"""The log posterior of a deformed template (Eq. 11). Points may have leading axes, to weigh many moves at once."""

from dataclasses import dataclass

import numpy as np

from ..geometry.image import Array, transform
from ..geometry.mesh import unit
from ..geometry.pose import fit_pose
from .scale_space import ScaleSpace
from .template import BOUNDARY_SCALE, Template

K_INTERNAL = 0.3
END_WEIGHT = 2.0
MAX_WIDENING = 4.0
"""Figures that swell more than this have taken something else, such as the whole body, for themselves."""
GREY_TOLERANCE = 0.12
PROFILE = np.array([1.2, -1.2, -4.0])
"""Where a site reads grey values: so many times its scale towards its medial site."""
CONTEXT = 3.0
"""The search for a pose reads the profile this many times as wide."""
SATURATION = 0.3
"""How soon a stronger edge than the example's stops being a better one."""


@dataclass(frozen=True)
class Expectations:
    """What training showed at each site: its signed `contrasts`, and how far outward its edge lay, as `offsets` in mm.

    A boundary site's scale is `finenesses` times its figure's half-width. `link_weights` are 1 unless several examples
    showed which links vary. `greys` are the sites' (n, 3) profiles and `context` the widened ones; unless they are
    `calibrated`, they hold only up to a gain and an offset.
    """

    contrasts: Array
    offsets: Array
    finenesses: Array
    link_weights: Array
    greys: Array
    context: Array
    calibrated: bool

    @property
    def grains(self) -> Array:
        """How far a site sees, as a share of its figure's half-width."""
        return self.finenesses / BOUNDARY_SCALE


def link_vectors(template: Template, points: Array, widths: Array) -> Array:
    """Return each link as a vector in scale space: its Euclidean direction, at its hyperbolic length (Eq. 6)."""
    sigmas = widths * np.where(template.is_medial, 1, BOUNDARY_SCALE)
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
    finenesses: Array,
    offsets: Array,
    sites: Array,
    blur: float = 1.0,
) -> Array:
    """Return medialness, boundariness or endness at the `sites`, signed as for a bright figure."""
    found = np.zeros((*points.shape[:-2], len(sites)), np.float32)
    medial, ends = template.is_medial[sites], template.is_end[sites]
    found[..., medial] = space.medialness(points[..., sites[medial], :], widths[..., sites[medial]])[0]
    border = sites[~medial]
    outward = unit(points[..., border, :] - points[..., template.owners[border], :])
    places = points[..., border, :] + offsets[border, None] * outward
    found[..., ~medial] = space.boundariness(places, blur * finenesses[border] * widths[..., border], outward)
    # Endness: an end also closes the figure at the figure's own scale, which a bump in its side does not.
    tips = ends[~medial]
    found[..., ends] += space.boundariness(
        places[..., tips, :], (finenesses / BOUNDARY_SCALE * widths)[..., border[tips]], outward[..., tips, :]
    )
    return found


def profiles(template: Template, space: ScaleSpace, points: Array, scales: Array, sites: Array) -> Array:
    """Return the (..., sites, 3) grey values along the sites' spokes; `scales` are those of all sites, in mm."""
    sigmas = scales[..., sites, None]
    inward = unit(points[..., template.owners[sites], :] - points[..., sites, :])
    return space.grey(points[..., sites, None, :] + (sigmas * PROFILE)[..., None] * inward[..., None, :], 0.8 * sigmas)


def _likeness(squared_departures: Array) -> Array:
    return 1 / (1 + squared_departures / GREY_TOLERANCE**2)


def _levels(found: Array, expected: Array) -> tuple[Array, Array]:
    """Return the gain and offset that give (..., sites, 3) grey values the mean and spread of the expected ones."""
    gain = np.clip(expected.std() / (found.std((-2, -1), keepdims=True) + 1e-6), 0.4, 2.5)
    return gain, expected.mean() - gain * found.mean((-2, -1), keepdims=True)


def _saturated(ratios: Array) -> Array:
    return np.sign(ratios) * np.log1p(SATURATION * np.abs(ratios)) / np.log1p(SATURATION)


class Posterior:
    """A template on an image. Without `medial`, only the boundary sites see the image, as a baseline."""

    def __init__(self, template: Template, expected: Expectations, space: ScaleSpace, medial: bool = True) -> None:
        self.template, self.expected, self.space = template, expected, space
        self._scales, self._weights = expected.contrasts.copy(), np.ones(len(template.points))
        for span in template.spans:
            polarity = 1 if expected.contrasts[span].sum() > 0 else -1
            for kind in span[template.is_medial[span]], span[~template.is_medial[span]]:
                own = expected.contrasts[kind]
                usual = np.median(np.abs(own)) + 1e-6
                # A faint site's own sign is noise, and it should count for little.
                self._scales[kind] = np.where(np.abs(own) > 0.35 * usual, np.sign(own), polarity) * usual
                self._weights[kind] = np.clip(np.abs(own) / usual, 0.4, 1.2)
        self._seeing = medial | ~template.is_medial
        self._weights *= np.where(template.is_end, END_WEIGHT, 1) * self._seeing
        self._levels = np.ones(()), np.zeros(())
        self.every = np.arange(len(template.points))

    def _profiles(self, points: Array, widths: Array, sites: Array, widening: float = 1.0) -> Array:
        return profiles(self.template, self.space, points, widening * self.expected.finenesses * widths, sites)

    def adapt(self, points: Array, widths: Array) -> None:
        """Take this image's gain and offset from where the sites now lie."""
        if not self.expected.calibrated:
            self._levels = _levels(self._profiles(points, widths, self.every), self.expected.greys)

    def _strengths(self, ratios: Array) -> Array:
        # In calibrated images a stronger edge is no better: it is another one, such as bone's.
        return np.tanh(ratios) + 0.5 if self.expected.calibrated else _saturated(ratios)

    def edges(self, points: Array, widths: Array, sites: Array, blur: float = 1.0) -> Array:
        """Return how well the sites find edges and cores: about 1 at the training contrast, and little more beyond."""
        expected = self.expected
        found = responses(self.template, self.space, points, widths, expected.finenesses, expected.offsets, sites, blur)
        return self._weights[sites] * self._strengths(found / self._scales[sites])

    def _terms(self, points: Array, widths: Array, sites: Array, blur: float) -> tuple[Array, Array]:
        gain, offset = self._levels
        departures = (gain * self._profiles(points, widths, sites) + offset - self.expected.greys[sites]) ** 2
        # In calibrated images an edge counts only with the right tissue inside it.
        tissue = _likeness(departures[..., 0]) if self.expected.calibrated else 1
        return tissue * self.edges(points, widths, sites, blur), self._seeing[sites] * _likeness(departures.mean(-1))

    def matches(self, points: Array, widths: Array, sites: Array, blur: float = 1.0) -> Array:
        """Return the sites' log likelihoods."""
        edges, greys = self._terms(points, widths, sites, blur)
        return edges + greys

    def resemblance(self, points: Array, widths: Array, sites: Array) -> Array:
        """Return how alike the sites' wider surroundings are to the example's, from 0 to 1."""
        found, expected = self._profiles(points, widths, sites, CONTEXT), self.expected.context[sites]
        gain, offset = (1, 0) if self.expected.calibrated else _levels(found, expected)
        return _likeness(((gain * found + offset - expected) ** 2).mean(-1)) @ self._seeing[sites] / len(sites)

    def quality(self, points: Array, widths: Array) -> float:
        """Return how much of the training image's contrast, and of its grey values if calibrated, the sites find."""
        trained = self._weights * self._strengths(self.expected.contrasts / self._scales)
        if np.median(widths / self.template.widths) > MAX_WIDENING:
            return 0.0
        return float(self._terms(points, widths, self.every, 1.0)[0].sum() / trained.sum())

    def reference(self, points: Array, widths: Array) -> Array:
        """Return the model's links, turned, scaled and widened with each figure, so that the prior ignores those."""
        template = self.template
        posed, scaled = template.points.copy(), template.widths.copy()
        for span in template.spans:
            medial = span[template.is_medial[span]]
            pose = fit_pose(template.points[medial], points[medial], "similarity")
            zoom, widening = (
                np.sqrt(np.linalg.det(pose)),
                np.exp(np.log(widths[medial] / template.widths[medial]).mean()),
            )
            moved = transform(pose, template.points)
            spokes = (moved - moved[template.owners])[span] * np.where(template.is_end[span], 1, widening / zoom)[
                :, None
            ]
            posed[span], scaled[span] = moved[template.owners[span]] + spokes, template.widths[span] * widening
        vectors = link_vectors(template, posed, scaled)
        # Between figures the model's own link counts, turned with the whole.
        whole = template.moved(fit_pose(template.points, points, "similarity"))
        figures = np.repeat(np.arange(len(template.spans)), list(map(len, template.spans)))[template.links]
        return np.where(figures[:, :1] == figures[:, 1:], vectors, link_vectors(template, whole.points, whole.widths))

    def strains(self, points: Array, widths: Array, reference: Array) -> Array:
        """Return each link's weighted squared difference from the model's (Eq. 5)."""
        # A link is measured in its figure's width, which is too lax for sites that see only a part of that.
        weights = self.expected.link_weights / self.expected.grains[self.template.links].max(1) ** 2
        return weights * ((link_vectors(self.template, points, widths) - reference) ** 2).sum(-1)

    def __call__(self, points: Array, widths: Array) -> float:
        strains = self.strains(points, widths, self.reference(points, widths))
        return float(self.matches(points, widths, self.every).sum() - K_INTERNAL * strains.sum())
