"""Recovering a lost lobe. Where a border crosses uniform tissue, the fit tries the click that a user would make."""

from dataclasses import replace

import numpy as np

from ...appearance.evidence import RegionEvidence
from ...geometry.image import Array, unit
from ...geometry.isosurface import isosurface
from ...method.doubts import UNIFORM, border_cues, border_doubts
from ...method.interface import Doubt, Pin
from ..model import RegionModel
from ..settings import FitSettings
from .border import Border
from .clicks import add_click

REGROWN = "it was extended through tissue that looks the same"


def _beyond(border: Border, doubt: Doubt, radii: float) -> Array:
    """Return the point that lies so many of the doubt's radii outside the border."""
    surface, distance = isosurface(border.field), radii * doubt.radius
    apart = np.linalg.norm(surface.vertices - doubt.position, axis=1)
    return doubt.position + distance * unit(surface.normals[apart <= max(distance, apart.min())].mean(0))


def regrown(
    evidence: RegionEvidence, model: RegionModel, border: Border, doubts: list[Doubt], settings: FitSettings
) -> tuple[Border, list[Doubt]]:
    """Return the border and its doubts, extended if that brings it onto an edge of the image.

    A leak that ends halfway through a neighbour looks like a lost lobe, so the place stays marked for review.
    """
    own, best, grown_at = settings.regrowth, (border, doubts), list[Doubt]()

    def flat_points(border: Border) -> Array:
        return border_cues(evidence.scan, border.field, [], settings.doubts)[1][:, 0] > own.flatness

    for step in range(own.steps):
        if (doubt := next((each for each in doubts if each.serious and each.reason == UNIFORM), None)) is None:
            break
        if not step:
            flat = flat_points(border)
            least, gain = flat.sum(), max(own.min_border_share * len(flat), own.min_flat_share * flat.sum())
        border = add_click(evidence, model, border, Pin("", _beyond(border, doubt, own.radii), "inside"), [], settings)
        doubts = border_doubts(evidence.scan, border.field, evidence.cues(), settings.doubts)
        grown_at.append(replace(doubt, reason=REGROWN))
        if (count := flat_points(border).sum()) < least - gain:
            least, best = count, (border, [grown_at[0], *doubts][: settings.doubts.max_places])
    return best
