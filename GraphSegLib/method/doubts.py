"""Finding the places where a region's border is likely wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..appearance.evidence import Cue
from ..appearance.intensity import Source
from ..geometry import masks
from ..geometry.filters import resample, sample, smooth
from ..geometry.image import Array, Image
from ..geometry.isosurface import isosurface
from .interface import Doubt

UNIFORM, UNSURE = "its border crosses uniform tissue", "the image does not support its border clearly"


@dataclass(frozen=True)
class DoubtSettings:
    """A border point's risk of being grossly wrong is a logistic function of how flat the image is across it.

    Its `cue_weights` add what the networks make of the two sides; the last is for a neighbour beyond the border.
    Lengths are in working voxels, unless named.
    """

    voxels_across: tuple[float, ...] = (90, 48)
    """How many working voxels span the region's diameter, in 2D and in 3D, if its field is that fine."""
    grey_sigma: float = 0.6
    probes: tuple[float, ...] = (-2, -1, 0, 1, 2)
    min_spread: float = 0.025
    flat_spreads: float = 1.5
    flat_weight: float = 1.5
    bias: float = 0.7
    cue_weights: tuple[float, ...] = (0.5, -1.75, 3.85, -2.75, 0.85)
    cue_logit: float = 6.0
    plain_weight: float = 9.0
    plain_bias: float = -7.2
    """These two give the risk from flatness alone."""
    sigma_diameters: float = 0.06
    radius_diameters: float = 0.12
    noted_risk: float = 0.2
    serious_risk: float = 0.55
    max_places: int = 5


def _diameter(field: Image) -> float:
    return masks.diameter(masks.size(field.with_array(field.array > 0)), field.ndim)


def border_cues(scan: Source, field: Image, cues: Sequence[Cue], settings: DoubtSettings) -> tuple[Array, Array]:
    """Return (n, d) points all over the border that the scan shows; and their flatness and cues, (n, 1 + cues)."""
    step = np.maximum(field.grid.spacing[::-1], _diameter(field) / settings.voxels_across[field.ndim - 2])
    grid, voxel = field.grid.respaced(step, 3 * step.max()), step.min()
    logits = resample(field.padded(1, -np.abs(field.array).max()), grid)
    greys, border = (
        Image(smooth(scan.render(grid), settings.grey_sigma), grid.affine),
        isosurface(Image(smooth(logits, 0.8), grid.affine)),
    )
    if not len(border.cells):
        return border.vertices, np.zeros((0, 1 + len(cues)))
    normals = voxel * border.normals
    seen = scan.grid.contains(border.vertices + 3 * normals)
    points, normals = border.vertices[seen], normals[seen]
    spread = max(
        float(np.ptp(np.percentile(greys.array[logits >= min(logits.max(), 0)], [25, 75]))), settings.min_spread
    )
    profiles = np.array([sample(greys, points + each * normals) for each in settings.probes])
    flatness = 1 / (1 + (np.ptp(profiles, axis=0) / spread / settings.flat_spreads) ** 2)
    values = [
        np.full(len(points), -1.0)
        if each.odds is None
        else np.tanh(sample(each.odds, points + each.distance * normals) / settings.cue_logit)
        for each in cues
    ]
    return points, np.transpose([flatness, *values])


def _risks(values: Array, ndim: int, settings: DoubtSettings) -> Array:
    plain = expit(settings.plain_weight * values[:, 0] + settings.plain_bias)
    if values.shape[1] == 1:
        return plain
    cued = expit(values @ [settings.flat_weight, *settings.cue_weights] + settings.bias)
    # A radiograph's borders are often faint, and so are those between neighbours. Elsewhere an edge should show.
    return np.maximum(cued, plain * (ndim == 3) * (values[:, -1] < 0))


def border_doubts(scan: Source, field: Image, cues: Sequence[Cue], settings: DoubtSettings) -> list[Doubt]:
    """Return the patches of the border, level 0 of `field`, with the greatest risk; the worst first."""
    points, values = border_cues(scan, field, cues, settings)
    if not len(points):
        return []
    diameter = _diameter(field)
    sigma = max(settings.sigma_diameters * diameter, 1.5 * field.grid.spacing.min())
    grid = field.grid.respaced(sigma / 1.5, sigma)
    cells = grid.nearest(points)
    counts, risks, flatness = (
        smooth(np.bincount(cells, each, int(np.prod(grid.shape))).reshape(grid.shape), 1.5).flat[cells]
        for each in (None, _risks(values, field.ndim, settings), values[:, 0])
    )
    risks, radius, doubts = risks / counts, max(settings.radius_diameters * diameter, 2 * sigma), list[Doubt]()
    while len(doubts) < settings.max_places and risks[worst := risks.argmax()] > settings.noted_risk:
        reason = UNIFORM if flatness[worst] > counts[worst] / 2 else UNSURE
        doubts.append(Doubt(points[worst], radius, reason, bool(risks[worst] > settings.serious_risk)))
        risks[np.linalg.norm(points - points[worst], axis=1) < 2 * radius] = 0
    return doubts
