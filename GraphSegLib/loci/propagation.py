"""Carrying a template through a stack of slices, until the structure ends."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..geometry import masks
from ..geometry.graph import chain
from ..geometry.image import Array, Grid, Image
from ..geometry.mesh import Mesh
from ..progress import threaded
from .locator import MIN_QUALITY, Locator, rim_of
from .optimiser import LociFit

FADED = 0.5
"""The structure has ended where the likelihood falls to this share of the first slice's."""
VANISHED, REGROWN = 0.06, 1.35
"""It has also ended where its area is this share of its greatest; or grows so much after it had halved."""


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
    locator: Locator, fits: Mapping[int, LociFit], slices: Sequence[Image], first: int, label: int, plane: Grid
) -> Array:
    """Return the log-odds of the structure `label` on `plane`, stacked in the order of `fits`."""
    shading = next(each for each in locator.shadings if each.label == label)
    rims = {number: rim_of(fit.template, locator.expect, label, slices[number], plane) for number, fit in fits.items()}
    odds = np.array([shading.odds(rim, rims[first]) for rim in rims.values()])
    # Past the structure's end a template may hold on to specks; they do not hang together with the first slice.
    on_first = np.array([number == first for number in fits])[:, None, None]
    return np.where((odds > 0) & ~masks.touching(odds > 0, on_first), -odds, odds)
