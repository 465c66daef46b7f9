"""A shape template: figures of medial and boundary sites, and the links between sites (2.1)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from ..errors import GraphSegError
from ..geometry.graph import chain, unique_edges
from ..geometry.image import Array, Grid, transform
from ..geometry.isosurface import mesh_logits
from ..geometry.mesh import polygon


@dataclass(frozen=True)
class Figure:
    """(k, 2) `medial` sites with their half-`widths`, and the (2k + 2, 2) `boundary` around them.

    The boundary runs from one end along side a, through the other end, and back along side b. `numbers` name the
    medial sites, and outlast edits. The figure belongs to the structure `label`; with 0 it only guides the others.
    """

    name: str
    medial: Array
    widths: Array
    boundary: Array
    numbers: tuple[int, ...]
    label: int = 1
    parent: str | None = None

    @property
    def site_names(self) -> list[str]:
        m, a, b = ([f"{side}{number}" for number in self.numbers] for side in "mab")
        return [f"{self.name}-{site}" for site in (*m, "start", *a, "end", *b[::-1])]

    @property
    def owners(self) -> Array:
        """The medial site of each site."""
        medial = np.arange(len(self.medial))
        return np.r_[medial, 0, medial, medial[-1], medial[::-1]]


@dataclass(frozen=True)
class Template:
    """Sites are numbered figure by figure, medial ones first; parents come before their children.

    The usual links follow from the figures; `added` and `removed` hold the user's changes, as pairs of site names.
    An `outline` of boundary sites, which may cross figures, is the border of the structure `outline_label` (3.3).
    """

    figures: tuple[Figure, ...]
    added: tuple[tuple[str, ...], ...] = ()
    removed: tuple[tuple[str, ...], ...] = ()
    outline: tuple[str, ...] = ()
    outline_label: int = 1

    @cached_property
    def names(self) -> list[str]:
        return [name for figure in self.figures for name in figure.site_names]

    @cached_property
    def spans(self) -> list[Array]:
        """The site numbers of each figure."""
        counts = [3 * len(figure.medial) + 2 for figure in self.figures]
        return np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])

    @cached_property
    def points(self) -> Array:
        return np.vstack([sites for figure in self.figures for sites in (figure.medial, figure.boundary)])

    @cached_property
    def widths(self) -> Array:
        """The half-width of each site's medial site."""
        return np.concatenate([figure.widths[figure.owners] for figure in self.figures])

    @cached_property
    def owners(self) -> Array:
        return np.concatenate([span[figure.owners] for figure, span in zip(self.figures, self.spans, strict=True)])

    @cached_property
    def is_medial(self) -> Array:
        return self.owners == np.arange(len(self.owners))

    @cached_property
    def is_end(self) -> Array:
        return np.array([name.endswith(("-start", "-end")) for name in self.names])

    @cached_property
    def parents(self) -> list[int | None]:
        numbers = {figure.name: number for number, figure in enumerate(self.figures)}
        return [numbers.get(figure.parent or "") for figure in self.figures]

    def boundary_of(self, figure: int) -> Array:
        return self.spans[figure][len(self.figures[figure].medial) :]

    def _numbered(self, pairs: tuple[tuple[str, ...], ...]) -> set[tuple[int, ...]]:
        numbers = {name: number for number, name in enumerate(self.names)}
        return {tuple(sorted(numbers[name] for name in pair)) for pair in pairs if {*pair} <= numbers.keys()}

    @cached_property
    def links(self) -> Array:
        """Medial-medial, medial-boundary, boundary-boundary and figure-figure links, (l, 2)."""
        usual = []
        for number, (span, parent) in enumerate(zip(self.spans, self.parents, strict=True)):
            border = self.boundary_of(number)
            usual += [
                span[chain(len(span) - len(border))],
                np.c_[self.owners[border], border],
                border[chain(len(border), True)],
            ]
            if parent is not None:
                distances = cdist(self.points[border], self.points[other := self.boundary_of(parent)])
                closest = np.argsort(distances.min(1))[:2]
                usual.append(np.c_[border[closest], other[distances[closest].argmin(1)]])
        links = {*map(tuple, unique_edges(np.vstack(usual)).tolist())} - self._numbered(self.removed) | self._numbered(
            self.added
        )
        return np.array(sorted(links), int).reshape(-1, 2)

    def borders(self) -> list[tuple[int, Array]]:
        """Return the closed borders of the structures, each as its label and its site numbers."""
        own = [(figure.label, self.boundary_of(number)) for number, figure in enumerate(self.figures) if figure.label]
        chosen = [self.names.index(name) for name in self.outline if name in self.names]
        return own + [(self.outline_label, np.array(chosen))] * (len(chosen) > 2)

    @property
    def labels(self) -> list[int]:
        return list(dict.fromkeys(label for label, _ in self.borders()))

    def sites_around(self, label: int) -> Array:
        return np.concatenate([sites for own, sites in self.borders() if own == label])

    def at(self, points: Array, widths: Array) -> "Template":
        """Return the template with its sites at (n, 2) `points`, and the medial ones' `widths` from those (n,)."""
        figures = []
        for figure, span in zip(self.figures, self.spans, strict=True):
            medial, border = np.split(span, [len(figure.medial)])
            figures.append(replace(figure, medial=points[medial], widths=widths[medial], boundary=points[border]))
        return replace(self, figures=tuple(figures))

    def moved(self, affine: Array) -> "Template":
        return self.at(transform(affine, self.points), self.widths * np.sqrt(abs(np.linalg.det(affine))))

    def with_figures(self, figures: list[Figure]) -> "Template":
        """Return the template with these figures, put in an order where parents come first."""
        names = [figure.name for figure in figures]
        if len(set(names)) < len(names):
            raise GraphSegError("Two figures have the same name.")
        waiting = [figure if figure.parent in names else replace(figure, parent=None) for figure in figures]
        ordered: list[Figure] = []
        while ready := [figure for figure in waiting if figure.parent in (None, *(each.name for each in ordered))]:
            ordered += ready
            waiting = [figure for figure in waiting if all(figure is not each for each in ready)]
        if waiting:
            raise GraphSegError(f"The figure {waiting[0].name!r} would be its own ancestor.")
        return replace(self, figures=tuple(ordered))


def _spline_through(sites: Array) -> Array:
    """Return points on the closed spline through (k, 2) boundary sites."""
    from scipy.interpolate import CubicSpline

    loop = np.vstack([sites, sites[:1]])
    along = np.r_[0, np.cumsum(np.sqrt(np.linalg.norm(np.diff(loop, axis=0), axis=1)) + 1e-6)]
    return CubicSpline(along, loop, bc_type="periodic")(np.linspace(0, along[-1], 4 * len(sites), endpoint=False))


def outlined_pixels(template: Template, label: int, grid: Grid, sigma: float) -> Array:
    """Return the pixels of `grid` inside the border of the structure `label`, smoothed over `sigma` pixels."""
    borders = [polygon(_spline_through(template.points[sites])) for own, sites in template.borders() if own == label]
    return np.max([mesh_logits(border, grid, sigma, 1) for border in borders], axis=0) > 0


def plane_around(templates: Sequence[Template], label: int, step: float) -> Grid:
    """Return a grid that holds the structure `label` of all the templates, with room for its border to move."""
    points = np.vstack([each.points[each.sites_around(label)] for each in templates])
    return Grid.covering(points.min(0) - 36 * step, points.max(0) + 36 * step, step)
