"""Fitting a template (2.3): poses, then medial sites with their boundary sites in concert, then all sites."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..geometry.graph import chain
from ..geometry.image import Array, lattice, transform
from ..geometry.mesh import unit
from ..geometry.pose import fit_pose, radius
from ..solvers import Problem, dpcc
from .posterior import K_INTERNAL, Posterior
from .template import Template

# Each round of the medial sites' search, as its step in half-widths.
MEDIAL_STEPS = (0.6, 0.4, 0.25, 0.15)
BENDING, WIDENING = 0.3, 0.25
"""The deviations of a medial link, as a share of its length, and of the log width along it."""
ITERATIONS = 10
POSE_DEVIATION = 0.14
"""Of a pose's log zoom, its turn in radians, and its shears."""
GENERATIONS, POPULATION, SURVIVORS = 5, 300, 30
CONTEXT_WEIGHT = 3.0


@dataclass(frozen=True)
class LociFit:
    """The deformed template, the posterior by iteration, and each link's strain: high where it is abnormal."""

    template: Template
    posteriors: list[float]
    strains: Array
    quality: float


def _turned(vectors: Array, angles: Array) -> Array:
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

    def _sight(self, sites: Array) -> float:
        """Return how far these sites see, in mm."""
        return float(np.median((self.widths * self.posterior.expected.grains)[sites]))

    def _posed(self, sites: Array, centre: Array, moves: Array) -> tuple[Array, Array]:
        """Return all points and widths after each of (m, 7) moves: shift, zoom, turn, two shears and widening."""
        template, (zoom, turn, stretch, shear, widening) = self.template, moves.T[2:, :, None]
        arms = self.points[sites] - centre
        spokes = (self.points - self.points[template.owners])[sites] * ~template.is_end[sites, None]
        widening = np.exp(2.5 * widening * self.posterior.expected.grains[sites])
        arms = arms + (widening - 1)[..., None] * spokes
        arms = arms + stretch[..., None] * arms * [1, -1] + shear[..., None] * arms[..., ::-1]
        points, widths = np.tile(self.points, (len(moves), 1, 1)), np.tile(self.widths, (len(moves), 1))
        points[:, sites] = centre + moves[:, None, :2] + np.exp(zoom)[..., None] * _turned(arms, turn)
        widths[:, sites] *= np.exp(zoom) * widening
        return points, widths

    def pose(self, seen: Array, carried: Array, reach: float, freedom: float) -> None:
        """Find the best affine pose of the sites `seen` within `reach` mm, and apply it to the sites `carried`.

        A grid of shifts starts a population, whose best members are varied at random, ever less.
        """
        width, centre, posterior = self._sight(seen), self.points[seen].mean(0), self.posterior
        usual = np.r_[
            reach, reach, np.full(5, POSE_DEVIATION * freedom * min(4 * width / radius(self.points[seen]), 1))
        ]
        seen = seen[:: len(seen) // 30 + 1]
        read = np.union1d(seen, self.template.owners[seen])

        def scores(moves: Array) -> Array:
            points, widths = self._posed(read, centre, moves)
            prior = ((moves / usual) ** 2) @ np.r_[0.08, 0.08, np.full(5, 0.01)]
            edges = posterior.edges(points, widths, seen, blur=2).mean(1)
            return edges + CONTEXT_WEIGHT * posterior.resemblance(points, widths, seen) - prior

        count, rng = int(np.clip(reach / width, 1, 7)), np.random.default_rng(0)
        shifts = np.linspace(-reach, reach, 2 * count + 1)
        moves = np.pad(lattice(shifts, shifts), [(0, 0), (0, 5)])
        ranks = scores(moves)
        for spread in np.geomspace(1, 0.25, GENERATIONS):
            best = np.argsort(-ranks)[: max(round(SURVIVORS * freedom * spread**2), 2)]
            varied = np.resize(moves[best], (round(POPULATION * freedom**2), 7))
            varied += rng.normal(0, spread * usual / np.r_[2 * count, 2 * count, np.ones(5)], varied.shape)
            varied = np.clip(varied, -2.2 * usual, 2.2 * usual)
            moves, ranks = np.vstack([moves[best], varied]), np.r_[ranks[best], scores(varied)]
        points, widths = self._posed(carried, centre, moves[[ranks.argmax()]])
        self.points, self.widths = points[0], widths[0]

    def localise(self, reach: float) -> None:
        """Pose the top figures together, then each alone; each family of children follows likewise (3.2, 3.4)."""
        parents = self.template.parents

        def family(figures: list[int]) -> list[int]:
            return figures + [
                k for figure in figures for k in family([c for c, p in enumerate(parents) if p == figure])
            ]

        for parent in None, *range(len(parents)):
            if children := [figure for figure, each in enumerate(parents) if each == parent]:
                width = self._sight(self._sites(children))
                if parent is None or len(children) > 1:
                    self.pose(
                        self._sites(children), self._sites(family(children)), reach if parent is None else width, 1
                    )
                for child in children if parent is not None or len(children) > 1 else ():
                    width = self._sight(self._sites([child]))
                    self.pose(self._sites([child]), self._sites(family([child])), 0.7 * width, 0.7)
        self._record()

    def _in_concert(self, span: Array, step: float) -> None:
        """Choose each medial site's place and width, its boundary sites following, by exact DP along the figure."""
        template = self.template
        medial, owners = span[template.is_medial[span]], template.owners[span] - span[0]
        model = transform(fit_pose(template.points[medial], self.points[medial], "similarity"), template.points)
        tangents, usual = (unit(np.gradient(sites[medial], axis=0)) for sites in (self.points, model))
        turns = np.arctan2(tangents[:, 1], tangents[:, 0]) - np.arctan2(usual[:, 1], usual[:, 0])
        zoom = np.linalg.norm(model[span] - model[medial].mean(0)) / np.linalg.norm(
            template.points[span] - template.points[medial].mean(0)
        )
        spokes = _turned(model[span] - model[medial][owners], turns[owners])
        gaps = np.linalg.norm(np.diff(model[medial], axis=0), axis=1) + 1e-6

        moves = lattice(np.arange(-3, 4), np.arange(-2, 3), np.arange(-2, 3))
        sight, grain = self._sight(medial), self.posterior.expected.grains[medial[0]]
        gaps = np.minimum(gaps, 1.5 * sight)
        across, along = step * min(sight, 2 * gaps.mean()), step * gaps.mean()
        centres = (
            self.points[medial]
            + moves[:, None, :1] * across * tangents[:, ::-1] * [1, -1]
            + moves[:, None, 1:2] * along * tangents
        )
        widening = np.log(self.widths[medial] / template.widths[medial]) + 0.35 * step * grain * moves[:, 2:]
        points, widths = np.tile(self.points, (len(moves), 1, 1)), np.tile(self.widths, (len(moves), 1))
        points[:, span] = (
            centres[:, owners]
            + spokes * np.where(template.is_end[span], 1, np.exp(widening[:, owners]) / zoom)[..., None]
        )
        widths[:, span] = template.widths[span] * np.exp(widening[:, owners])

        matches = self.posterior.matches(points, widths, span, 1 + step)
        costs = -np.transpose(matches @ (owners[:, None] == np.arange(len(medial)))) + 0.003 * (moves**2).sum(1)
        deviations = np.c_[BENDING * gaps, BENDING * gaps, np.full(len(gaps), WIDENING * grain)]
        candidates = np.concatenate([centres, widening[..., None]], -1).swapaxes(0, 1)
        means = np.c_[np.diff(model[medial], axis=0), np.zeros(len(gaps))]
        chosen = dpcc.solve(
            Problem(candidates, costs, chain(len(medial)), means, 0.25 * np.eye(3) / deviations[:, None] ** 2)
        )
        self.points[span], self.widths[span] = points[chosen[owners], span], widths[chosen[owners], span]

    def fit_medial_sites(self, steps: tuple[float, ...]) -> None:
        for step in steps:
            for span in self.template.spans:
                self._in_concert(span, step)
            self._record()

    def fit_all_sites(self) -> None:
        """Move sites that share no term at once, each to the best of a few steps, while the posterior rises."""
        template, posterior = self.template, self.posterior
        count, links = len(self.points), template.links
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
        for step in np.geomspace(0.3, 0.03, ITERATIONS):
            reference = posterior.reference(self.points, self.widths)
            for color in range(colors.max() + 1):
                chosen = colors == color
                points = (
                    self.points
                    + moves[:, None, :2] * (step * self.widths * posterior.expected.grains * chosen)[:, None]
                )
                widths = self.widths * np.exp(
                    moves[:, 2:] * step / 2 * posterior.expected.grains * chosen[template.owners]
                )
                gains = (
                    moved @ posterior.matches(points, widths, posterior.every).T
                    - K_INTERNAL * touching @ posterior.strains(points, widths, reference).T
                )
                best = np.where(chosen, gains.argmax(1), 0)
                self.points, self.widths = points[best, posterior.every], widths[best[template.owners], posterior.every]
            self.history.append(posterior(self.points, self.widths))

    def result(self) -> LociFit:
        strains = self.posterior.strains(self.points, self.widths, self.posterior.reference(self.points, self.widths))
        return LociFit(
            self.template.at(self.points, self.widths),
            self.history,
            strains,
            self.posterior.quality(self.points, self.widths),
        )


def optimise(posterior: Posterior, start: Template, reach: float) -> LociFit:
    """Fit from `start`, which lies within `reach` mm of the structure; with 0, it has its pose already."""
    optimiser = Optimiser(posterior, start)
    if reach:
        optimiser.localise(reach)
    optimiser.fit_medial_sites(MEDIAL_STEPS if reach else MEDIAL_STEPS[1:])
    optimiser.fit_all_sites()
    return optimiser.result()
