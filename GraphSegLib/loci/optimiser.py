"""Fitting a template (2.3): poses, then medial sites with their boundary sites in concert, then all sites."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..geometry.graph import chain
from ..geometry.image import Array, lattice, transform, unit
from ..geometry.pose import fit_pose, radius
from ..solvers import dpcc
from ..solvers.problem import Problem
from .posterior import Posterior
from .template import Template


@dataclass(frozen=True)
class SliceFit:
    """The deformed template, the posterior by iteration, and each link's strain: high where it is abnormal."""

    template: Template
    posteriors: list[float]
    strains: Array
    quality: float


def _rotated(vectors: Array, angles: Array) -> Array:
    x, y, cos, sin = vectors[..., 0], vectors[..., 1], np.cos(angles), np.sin(angles)
    return np.stack([cos * x - sin * y, sin * x + cos * y], -1)


class Optimiser:
    def __init__(self, posterior: Posterior, start: Template) -> None:
        self.posterior, self.template = posterior, posterior.template
        self.points, self.widths = start.points.copy(), start.widths.copy()
        self.history: list[float] = []
        self._record()

    def _record(self) -> None:
        self.posterior.adapt(self.points, self.widths)
        self.history.append(self.posterior(self.points, self.widths))

    def _sites(self, figures: list[int]) -> Array:
        return np.concatenate([self.template.spans[figure] for figure in figures])

    def _aperture(self, sites: Array) -> float:
        """Return how far these sites see, in mm."""
        return float(np.median((self.widths * self.posterior.apertures)[sites]))

    def _posed(self, sites: Array, centre: Array, moves: Array) -> tuple[Array, Array]:
        """Return all points and widths after each of (m, 7) moves: shift, zoom, rotation, two shears and widening."""
        template, (zoom, angle, stretch, shear, widening) = self.template, moves.T[2:, :, None]
        arms = self.points[sites] - centre
        spokes = (self.points - self.points[template.owners])[sites] * ~template.is_end[sites, None]
        widening = np.exp(self.posterior.settings.pose.widening_gain * widening * self.posterior.apertures[sites])
        arms = arms + (widening - 1)[..., None] * spokes
        arms = arms + stretch[..., None] * arms * [1, -1] + shear[..., None] * arms[..., ::-1]
        points, widths = np.tile(self.points, (len(moves), 1, 1)), np.tile(self.widths, (len(moves), 1))
        points[:, sites] = centre + moves[:, None, :2] + np.exp(zoom)[..., None] * _rotated(arms, angle)
        widths[:, sites] *= np.exp(zoom) * widening
        return points, widths

    def pose(self, seen: Array, carried: Array, reach: float, extent: float) -> None:
        """Find the best affine pose of the sites `seen` within `reach` mm, and apply it to the sites `carried`.

        A grid of shifts starts a population, whose best members are varied at random, ever less.
        `extent`, up to 1, scales the range of deformations and the population.
        """
        width, centre, posterior = self._aperture(seen), self.points[seen].mean(0), self.posterior
        settings = posterior.settings.pose
        sharpness = min(settings.full_range_apertures * width / radius(self.points[seen]), 1)
        usual = np.r_[reach, reach, np.full(5, settings.deviation * extent * sharpness)]
        priors = np.r_[np.full(2, settings.shift_prior), np.full(5, settings.deformation_prior)]
        seen = seen[:: len(seen) // settings.sites + 1]
        read = np.union1d(seen, self.template.owners[seen])

        def scores(moves: Array) -> Array:
            points, widths = self._posed(read, centre, moves)
            edges = posterior.edges(points, widths, seen, settings.blur).mean(1)
            context = posterior.resemblance(points, widths, seen).mean(1)
            return edges + settings.context_weight * context - ((moves / usual) ** 2) @ priors

        count, rng = int(np.clip(reach / width, 1, settings.max_shifts)), np.random.default_rng(0)
        shifts = np.linspace(-reach, reach, 2 * count + 1)
        moves = np.pad(lattice(shifts, shifts), [(0, 0), (0, 5)])
        ranks = scores(moves)
        for spread in np.geomspace(1, settings.last_spread, settings.generations):
            best = np.argsort(-ranks)[: max(round(settings.survivors * extent * spread**2), 2)]
            varied = np.resize(moves[best], (round(settings.population * extent**2), 7))
            varied += rng.normal(0, spread * usual / np.r_[2 * count, 2 * count, np.ones(5)], varied.shape)
            varied = np.clip(varied, -settings.max_deviations * usual, settings.max_deviations * usual)
            moves, ranks = np.vstack([moves[best], varied]), np.r_[ranks[best], scores(varied)]
        points, widths = self._posed(carried, centre, moves[[ranks.argmax()]])
        self.points, self.widths = points[0], widths[0]

    def localise(self, reach: float) -> None:
        """Pose the top figures together, then each alone; each family of children follows likewise (3.2, 3.4)."""
        parents, narrower = self.template.parents, self.posterior.settings.pose.child_range

        def family(figures: list[int]) -> list[int]:
            return figures + [
                k for figure in figures for k in family([c for c, p in enumerate(parents) if p == figure])
            ]

        for parent in None, *range(len(parents)):
            if children := [figure for figure, each in enumerate(parents) if each == parent]:
                width = self._aperture(self._sites(children))
                if parent is None or len(children) > 1:
                    self.pose(
                        self._sites(children), self._sites(family(children)), reach if parent is None else width, 1
                    )
                for child in children if parent is not None or len(children) > 1 else ():
                    width = self._aperture(self._sites([child]))
                    self.pose(self._sites([child]), self._sites(family([child])), narrower * width, narrower)
        self._record()

    def _spokes(self, span: Array, model: Array, tangents: Array) -> tuple[Array, float]:
        """Return the posed `model`'s vectors from medial to own sites, bent to follow `tangents`, and its zoom."""
        template = self.template
        medial, owners = span[template.is_medial[span]], template.owners[span] - span[0]
        usual = unit(np.gradient(model[medial], axis=0))
        angles = np.arctan2(tangents[:, 1], tangents[:, 0]) - np.arctan2(usual[:, 1], usual[:, 0])
        posed, plain = (np.linalg.norm(each[span] - each[medial].mean(0)) for each in (model, template.points))
        return _rotated(model[span] - model[medial][owners], angles[owners]), float(posed / plain)

    def _medial_candidates(self, medial: Array, tangents: Array, gap: float, step: float) -> tuple[Array, Array, Array]:
        """Return the (m, 3) moves in steps, and the medial sites' (m, k, 2) places and (m, k) log widenings."""
        settings = self.posterior.settings.sites
        moves = lattice(*(np.arange(-count, count + 1) for count in settings.medial_moves))
        across = step * min(self._aperture(medial), 2 * gap) * tangents[:, ::-1] * [1, -1]
        centres = self.points[medial] + moves[:, None, :1] * across + moves[:, None, 1:2] * step * gap * tangents
        widening = settings.widening_step * step * self.posterior.apertures[medial[0]] * moves[:, 2:]
        return moves, centres, np.log(self.widths[medial] / self.template.widths[medial]) + widening

    def _medial_chain(self, medial: Array, model: Array, gaps: Array, candidates: Array, costs: Array) -> Problem:
        """Return the problem along a figure whose (k, m, 3) candidates are places with their log widenings."""
        settings = self.posterior.settings.sites
        widening = np.full(len(gaps), settings.widening * self.posterior.apertures[medial[0]])
        deviations = np.c_[settings.bending * gaps, settings.bending * gaps, widening]
        means = np.c_[np.diff(model[medial], axis=0), np.zeros(len(gaps))]
        precisions = settings.link_weight * np.eye(3) / deviations[:, None] ** 2
        return Problem(candidates, costs, chain(len(medial)), means, precisions)

    def _fit_figure(self, span: Array, step: float) -> None:
        """Choose each medial site's place and width, its boundary sites following, by exact DP along the figure."""
        template, settings = self.template, self.posterior.settings.sites
        medial, owners = span[template.is_medial[span]], template.owners[span] - span[0]
        model = transform(fit_pose(template.points[medial], self.points[medial], "similarity"), template.points)
        tangents = unit(np.gradient(self.points[medial], axis=0))
        gaps = np.linalg.norm(np.diff(model[medial], axis=0), axis=1) + 1e-6
        gaps = np.minimum(gaps, settings.max_gap_apertures * self._aperture(medial))

        spokes, zoom = self._spokes(span, model, tangents)
        moves, centres, widening = self._medial_candidates(medial, tangents, gaps.mean(), step)
        points, widths = np.tile(self.points, (len(moves), 1, 1)), np.tile(self.widths, (len(moves), 1))
        stretches = np.where(template.is_end[span], 1, np.exp(widening[:, owners]) / zoom)
        points[:, span] = centres[:, owners] + spokes * stretches[..., None]
        widths[:, span] = template.widths[span] * np.exp(widening[:, owners])

        matches = self.posterior.matches(points, widths, span, 1 + step) @ (owners[:, None] == np.arange(len(medial)))
        costs = settings.move_cost * (moves**2).sum(1) - matches.T
        candidates = np.concatenate([centres, widening[..., None]], -1).swapaxes(0, 1)
        chosen = dpcc.solve(self._medial_chain(medial, model, gaps, candidates, costs))
        self.points[span], self.widths[span] = points[chosen[owners], span], widths[chosen[owners], span]

    def fit_medial_sites(self, steps: tuple[float, ...]) -> None:
        for step in steps:
            for span in self.template.spans:
                self._fit_figure(span, step)
            self._record()

    def fit_all_sites(self) -> None:
        """Move sites that share no term at once, each to the best of a few steps, while the posterior rises."""
        template, posterior = self.template, self.posterior
        count, links, settings = len(self.points), template.links, posterior.settings.sites
        # A site's move changes its own term and its links; a medial site's also those of its boundary sites.
        moved = sparse.csr_array(
            (np.ones(2 * count), (np.r_[posterior.every, template.owners], np.tile(posterior.every, 2)))
        ).sign()
        touching = (
            moved
            @ sparse.csr_array(
                (np.ones(links.size), (links.ravel(), np.repeat(np.arange(len(links)), 2))), shape=(count, len(links))
            )
        ).sign()
        clashes, colors = (touching @ touching.T + moved @ moved.T).tolil().rows, np.full(count, -1)
        for site in range(count):
            colors[site] = min(set(range(len(clashes[site]) + 1)) - set(colors[clashes[site]]))
        moves = np.vstack([np.c_[lattice(*[np.array([0, -1, 1])] * 2), np.zeros(9)], [[0, 0, 1], [0, 0, -1]]])
        for step in np.geomspace(settings.first_step, settings.last_step, settings.iterations):
            reference = posterior.reference(self.points, self.widths)
            for color in range(colors.max() + 1):
                chosen = colors == color
                points = self.points + moves[:, None, :2] * (step * self.widths * posterior.apertures * chosen)[:, None]
                widths = self.widths * np.exp(moves[:, 2:] * step / 2 * posterior.apertures * chosen[template.owners])
                gains = (
                    moved @ posterior.matches(points, widths, posterior.every).T
                    - posterior.settings.posterior.prior_weight
                    * touching
                    @ posterior.strains(points, widths, reference).T
                )
                best = np.where(chosen, gains.argmax(1), 0)
                self.points, self.widths = points[best, posterior.every], widths[best[template.owners], posterior.every]
            self.history.append(posterior(self.points, self.widths))

    def result(self) -> SliceFit:
        strains = self.posterior.strains(self.points, self.widths, self.posterior.reference(self.points, self.widths))
        return SliceFit(
            self.template.at(self.points, self.widths),
            self.history,
            strains,
            self.posterior.quality(self.points, self.widths),
        )


def optimise(posterior: Posterior, start: Template, reach: float) -> SliceFit:
    """Fit from `start`, which lies within `reach` mm of the structure; with 0, it has its pose already."""
    optimiser = Optimiser(posterior, start)
    if reach:
        optimiser.localise(reach)
    optimiser.fit_medial_sites(posterior.settings.sites.medial_steps[0 if reach else 1 :])
    optimiser.fit_all_sites()
    return optimiser.result()
