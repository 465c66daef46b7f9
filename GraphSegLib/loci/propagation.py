"""Carrying a template through a stack of slices, until the structure ends."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from ..appearance.learned_region import mesh_odds
from ..geometry.filters import resample, smooth
from ..geometry.graph import chain
from ..geometry.image import Array, Grid, Image
from ..geometry.mesh import Mesh
from ..progress import threaded
from .locator import MIN_QUALITY, Locator, border_odds
from .optimiser import LociFit

FADED = 0.5
"""The structure has ended where the likelihood falls to this share of the first slice's."""
VANISHED, REGROWN = 0.06, 1.35
"""It has also ended where its area is this share of its greatest; or grows so much after it had halved."""
RIM_SHARE = 0.4
"""A rim belongs to the structure from this share of its contrast with its surroundings."""


def _area(fit: LociFit) -> float:
    return sum(
        abs(Mesh(fit.template.points[sites], chain(len(sites), True)).volume()) for _, sites in fit.template.borders()
    )


def propagate(locator: Locator, slices: Sequence[Image], first: int, found: LociFit) -> dict[int, LociFit]:
    """Return the fit on each of the 0..1 `slices` that holds the structure, starting from `found` on slice `first`."""

    def walk(step: int) -> dict[int, LociFit]:
        fits, latest, areas = {}, found, [_area(found)]
        for number in range(first + step, len(slices) if step > 0 else -1, step):
            latest = locator.attempt(slices[number], latest.template)
            area, least = _area(latest), min(areas[int(np.argmax(areas)) :])
            regrown = least < max(areas) / 2 and area > REGROWN * least
            if latest.quality < max(FADED * found.quality, MIN_QUALITY) or area < VANISHED * max(areas) or regrown:
                break
            fits[number] = latest
            areas.append(area)
        return fits

    below, above = threaded(walk, [-1, 1])
    return dict(sorted({**below, first: found, **above}.items()))


def slice_odds(
    fits: Mapping[int, LociFit], slices: Sequence[Image], first: int, label: int, plane: Grid
) -> dict[int, Array]:
    """Return each slice's log-odds of the structure `label` on `plane`.

    A figure keeps the dents of its example, as a kidney's hilum, after they have closed. So within a figure's
    convex hull, what has the structure's grey values counts too.
    """
    greys = {number: smooth(resample(slices[number], plane), 1) for number in fits}
    odds = {number: border_odds(fit.template, label, plane) for number, fit in fits.items()}
    low, high = np.percentile(greys[first][odds[first] >= min(2, odds[first].max())], [3, 97])
    for number, fit in fits.items():
        if number == first:
            continue
        hulls = [
            (points := fit.template.points[sites])[ConvexHull(points, qhull_options="QJ").vertices]
            for own, sites in fit.template.borders()
            if own == label
        ]
        within = np.max([mesh_odds(Mesh(hull, chain(len(hull), True)), plane) for hull in hulls], axis=0)
        alike = np.minimum(greys[number] - low, high - greys[number]) / (0.1 * (high - low) + 0.005) + 1
        odds[number] = np.maximum(odds[number], np.minimum(within + 3, alike)).astype(np.float32)
    return _trimmed(odds, greys, first)


def _trimmed(odds: Mapping[int, Array], greys: Mapping[int, Array], first: int) -> dict[int, Array]:
    """Cut away rims that look like the surroundings: a figure shrinks more slowly than a structure's end does."""
    inside = odds[first] > 0
    lower, own, upper = np.percentile(greys[first][inside], [25, 50, 75])
    around = np.median(greys[first][ndimage.binary_dilation(inside, iterations=3) & ~inside])
    if abs(own - around) <= upper - lower:
        return dict(odds)
    trimmed = {first: odds[first]}
    for number in odds.keys() - {first}:
        share = (greys[number] - around) / (own - around)
        values = np.minimum(odds[number], 10 * (share - RIM_SHARE))
        holes = ndimage.binary_fill_holes(values > 0) & (values <= 0)
        trimmed[number] = np.where(holes, odds[number], values).astype(np.float32)
    return trimmed
