"""Changing a template by hand (2.1.3). Each function returns a new template; sites are given by name."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import GraphSegError
from ..geometry.image import Array
from .template import Figure, Template

MIN_SITES = 2


def _find(template: Template, site: str) -> tuple[int, Figure, int]:
    """Return the site's number, its figure, and its medial site's place in that figure."""
    if site not in template.names:
        raise GraphSegError(f"The template has no site {site!r}.")
    number = template.names.index(site)
    figure, span = next(pair for pair in zip(template.figures, template.spans, strict=True) if number in pair[1])
    return number, figure, int(template.owners[number] - span[0])


def change_figure(template: Template, name: str, **changes: Any) -> Template:
    """Change a figure's `parent`, its `label`, or its sites."""
    if all(figure.name != name for figure in template.figures):
        raise GraphSegError(f"The template has no figure {name!r}.")
    return template.with_figures([replace(each, **changes) if each.name == name else each for each in template.figures])


def remove_figure(template: Template, name: str) -> Template:
    return template.with_figures([figure for figure in template.figures if figure.name != name])


def move_site(template: Template, site: str, point: Array) -> Template:
    """Move a site; its medial site's width follows the pair of boundary sites."""
    points, widths = template.points.copy(), template.widths.copy()
    points[number := _find(template, site)[0]] = point
    owner = template.owners[number]
    pair = (template.owners == owner) & ~template.is_medial & ~template.is_end
    widths[owner] = max(float(np.linalg.norm(points[pair] - points[owner], axis=1).mean()), 1e-3)
    return template.at(points, widths)


def _rows(figure: Figure) -> Array:
    """Return a row for each medial site: its position, its width, and its two boundary sites."""
    count = len(figure.medial)
    return np.c_[figure.medial, figure.widths, figure.boundary[1 : count + 1], figure.boundary[: count + 1 : -1]]


def _with_rows(template: Template, figure: Figure, rows: Array, numbers: list[int]) -> Template:
    ends = figure.boundary[[0, len(figure.medial) + 1]]
    boundary = np.vstack([ends[0], rows[:, 3:5], ends[1], rows[::-1, 5:7]])
    return change_figure(
        template, figure.name, medial=rows[:, :2], widths=rows[:, 2], boundary=boundary, numbers=tuple(numbers)
    )


def insert_site(template: Template, site: str) -> Template:
    """Add a medial site with its boundary sites, halfway from this one to the next."""
    _, figure, place = _find(template, site)
    rows, place = _rows(figure), min(place, len(figure.medial) - 2)
    numbers = [*figure.numbers[: place + 1], max(figure.numbers) + 1, *figure.numbers[place + 1 :]]
    return _with_rows(template, figure, np.insert(rows, place + 1, rows[place : place + 2].mean(0), 0), numbers)


def delete_site(template: Template, site: str) -> Template:
    """Remove a medial site with its boundary sites."""
    _, figure, place = _find(template, site)
    if len(figure.medial) <= MIN_SITES:
        raise GraphSegError(f"A figure needs {MIN_SITES} medial sites; remove the figure instead.")
    return _with_rows(
        template, figure, np.delete(_rows(figure), place, 0), [*figure.numbers[:place], *figure.numbers[place + 1 :]]
    )


def toggle_link(template: Template, first: str, second: str) -> Template:
    numbers = sorted(_find(template, site)[0] for site in (first, second))
    if first == second:
        raise GraphSegError("A link joins two different sites.")
    added, removed = (
        tuple(pair for pair in pairs if {*pair} != {first, second}) for pairs in (template.added, template.removed)
    )
    if numbers in template.links.tolist():
        return replace(template, added=added, removed=(*removed, (first, second)))
    return replace(template, added=(*added, (first, second)), removed=removed)
