"""Correcting a region with a point that lies inside or outside it: the whole piece of tissue there changes sides.

The piece is proposed generously, as the like tissue around the point, and the region's appearance then trims it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ...appearance.evidence import NotFoundError, RegionEvidence
from ...appearance.intensity import Source
from ...correspondence.registration import Target, deform
from ...geometry import masks
from ...geometry.filters import resample, sample, smooth
from ...geometry.image import Array, Grid, Image
from ...geometry.isosurface import isosurface
from ...geometry.mesh import Mesh
from ...geometry.sitk_images import to_sitk
from ...method.interface import Pin
from ..model import RegionModel
from ..settings import ClickSettings, FitSettings
from .border import Border, widened, with_topology

type Index = tuple[np.intp, ...]


@dataclass(frozen=True)
class Surroundings:
    """The working `grid` around a click, with the region's log-odds `before` it, and the voxels on the `wrong` side.

    The region has the median grey value `usual`, and the interquartile range `spread`.
    """

    grid: Grid
    before: Array
    wrong: Array
    scan: Source
    usual: float
    spread: float
    sign: int
    settings: ClickSettings

    @classmethod
    def of(cls, scan: Source, field: Image, click: Pin, diameter: float, fit: FitSettings) -> "Surroundings":
        settings, (low, high), sign = fit.clicks, scan.grid.bounds, 1 if click.kind == "inside" else -1
        step = np.maximum(field.grid.spacing[::-1], diameter / settings.voxels_across[field.ndim - 2])
        reach = settings.reach_diameters * diameter + settings.margin * step.min()
        grid = Grid.covering(np.maximum(click.position - reach, low), np.minimum(click.position + reach, high), step)
        whole = field.grid.respaced(step)
        lower, usual, upper = np.percentile(
            scan.render(whole)[(odds := resample(field, whole)) >= min(odds.max(), 0)], [25, 50, 75]
        ).tolist()
        before = resample(field.padded(1, -fit.region.max_logit), grid)
        return cls(
            grid, before, sign * before <= 0, scan, usual, max(upper - lower, settings.min_spread), sign, settings
        )

    def contrast_on(self, grid: Grid) -> Array:
        """Return each voxel's grey value less the region's, in the region's own spreads."""
        return (smooth(self.scan.render(grid), self.settings.grey_sigma) - self.usual) / self.spread

    @cached_property
    def contrast(self) -> Array:
        return self.contrast_on(self.grid)

    def distances(self, point: Array) -> Array:
        """Return how many voxels away from a point each voxel is."""
        return np.sqrt(self.grid.squared_distances(point)) / self.grid.spacing.min()

    def meant(self, click: Pin) -> Index:
        """Return the voxel that a click means: one on a thin lobe may just miss it."""
        distances = self.distances(click.position)
        costs = np.abs(self.contrast) * (self.sign > 0) + distances / 2 + 9 * ~self.wrong
        return np.unravel_index(
            np.where(distances <= max(self.settings.snap, distances.min()), costs, np.inf).argmin(), costs.shape
        )

    def travel(self, start: Index, grey: float, longest: float) -> Array:
        """Return how long a front takes from `start`, at a voxel a unit of time through tissue of contrast `grey`."""
        speed = (
            1 / (1 + np.square(np.square((self.contrast - grey) / self.settings.alike_spreads)))
            + self.settings.least_speed
        )
        speed *= np.where(ndimage.binary_dilation(self.wrong), np.float32(self.grid.spacing.min()), np.float32(1e-3))
        times = sitk.FastMarching(
            to_sitk(Image(speed, self.grid.affine)), [list(map(int, start[::-1]))], 1.0, float(longest)
        )
        return np.minimum(sitk.GetArrayFromImage(times), 4 * longest)


def _piece_at(mask: Array, voxel: Index) -> Array:
    pieces = masks.pieces(mask)[0]
    return (pieces == pieces[voxel]) & mask


@dataclass(frozen=True)
class Piece:
    """What goes with a clicked `voxel` for `certain`, what is `likely` to, and what is `possible`: ever more.

    If its tissue is unlike the region's and has an edge of its own, `grey` is its contrast, and `span` how far that
    lies from what is beyond its edge.
    """

    voxel: Index
    certain: Array
    likely: Array
    possible: Array
    grey: float | None
    span: float

    @classmethod
    def at(cls, around: Surroundings, click: Pin, earlier: Sequence[Pin]) -> "Piece":
        settings, voxel, free = around.settings, around.meant(click), around.wrong.copy()
        for other in earlier:
            # What lies nearer to a pin, or to an opposite click, was settled by that.
            free &= other.kind == click.kind or around.distances(click.position) <= around.distances(other.position)
        free[voxel], grey = True, float(around.contrast[voxel])
        times = around.travel(voxel, grey, longest := max(free.shape))
        goal = np.unravel_index(np.where(around.wrong, np.inf, times).argmin(), times.shape)
        nearest = min(float(times[goal]), longest / 2)
        length, distinct = settings.length + settings.length_share * nearest, False
        certain = times <= max(min(1, nearest), settings.core_share * nearest)
        if times[goal] < longest:
            # The way to the other side: what is added must hang on the region, and what is removed leave no cavity.
            certain |= times + around.travel(goal, grey, nearest + settings.path) < nearest + settings.path
        if abs(grey) > settings.distinct_spreads:
            # Unlike tissue, such as a gallbladder or a tumour, goes as a whole, if it ends nearby.
            own = _piece_at(
                ndimage.binary_opening(free & (_likeness(around.contrast, grey, abs(grey)) > 0)) | certain & free, voxel
            )
            if distinct := bool(around.sign < 0 or times[own].max() < settings.overshoot * length):
                certain |= own
        likely, possible = (free & ((times < each * length) | certain) for each in (1, settings.overshoot))
        span, adding = abs(grey), distinct and around.sign > 0
        if adding and (beyond := ndimage.maximum_filter(certain, 5) & ~certain & around.wrong).any():
            # What is added ends at its surroundings, which may differ from it more than the region does.
            span = max(span, abs(grey - float(np.median(around.contrast[beyond]))))
        return cls(voxel, certain & free, likely, possible, grey if distinct else None, span)


def _likeness(contrast: Array, grey: float, span: float) -> Array:
    """Return 1 for the contrast `grey`, and 0 where it is half of `span` from that."""
    return 1 - 2 * np.abs(contrast - grey) / span


def _trimmed(evidence: RegionEvidence, around: Surroundings, piece: Piece) -> tuple[Image, Image]:
    """Return, on a window, the log-odds once the appearance has had its say, and how much each voxel takes them."""
    settings, sign, box = around.settings, around.sign, masks.bounding_box(piece.likely, around.settings.margin)
    window, claimed = Image(around.before, around.grid.affine).crop(box), np.float32(sign * settings.initial_logit)
    certain, likely = piece.certain[box], piece.likely[box]

    def impose(field: Image) -> Image:
        return field.with_array(np.where(certain, claimed, field.array))

    guess = window.with_array(np.where(likely, claimed, window.array))
    after = evidence.reconsidered(guess, sign * smooth(likely, 1), impose, settings.runs)
    solid = smooth((sign * after.array > 0) & piece.possible[box], settings.solid_sigma) > settings.solid_level
    changed = _piece_at(solid | certain, tuple(np.subtract(piece.voxel, [side.start for side in box])))
    share = np.clip(settings.rim_gain * smooth(changed, 1), 0, 1)
    blended = window.array + share * sign * np.maximum(sign * (after.array - window.array), 0)
    box = masks.bounding_box(share > 0.01, 3)
    return window.with_array(blended).crop(box), window.with_array(share).crop(box)


def _certainty(around: Surroundings, piece: Piece, click: Pin, grid: Grid) -> Array:
    """Return values on a fine grid that exceed 0, up to 1, where voxels change sides whatever the appearance says."""
    certain = Image(piece.certain, around.grid.affine).crop(masks.bounding_box(piece.certain, 3))
    values = 2 * resample(certain.with_array(smooth(certain.array, 0.5)), grid) - 1
    if piece.grey is not None:
        near = 2 * resample(certain.with_array(ndimage.maximum_filter(certain.array, 3)), grid) - 1
        values = np.maximum(values, np.minimum(near, _likeness(around.contrast_on(grid), piece.grey, piece.span)))
    point = 1 - grid.squared_distances(click.position) / grid.spacing.max() ** 2
    return np.maximum(values, point / 2)


def _following(mesh: Mesh, field: Image, share: Image, settings: ClickSettings) -> Mesh:
    """Return the mesh drawn onto the changed part of the border, so that its landmarks stay on the region."""
    drawn = deform(mesh, Target(isosurface(field), mesh, 1), settings.registration_reaches)
    near = sample(Image(smooth(np.pad(share.array, 4), 2), share.grid.padded(4).affine), mesh.vertices) > 1e-3
    return mesh.at(np.where(near[:, None], drawn.vertices, mesh.vertices))


def is_obeyed(field: Image, click: Pin) -> bool:
    """Tell whether a click lies on the side of the border that it names."""
    inside = field.grid.contains(click.position) and sample(field, click.position[None])[0] > 0
    return bool(inside) == (click.kind == "inside")


def add_click(
    evidence: RegionEvidence, model: RegionModel, border: Border, click: Pin, earlier: Sequence[Pin], fit: FitSettings
) -> Border:
    """Return the border with the piece of tissue at a click added or removed. Pins are in the model's coordinates."""
    limit, sign = fit.region.max_logit, 1 if click.kind == "inside" else -1
    if is_obeyed(border.field, click):
        return border
    diameter = masks.diameter(model.region.sizes[1], len(click.position))
    around = Surroundings.of(evidence.scan, border.field, click, diameter, fit)
    blended, share = _trimmed(evidence, around, piece := Piece.at(around, click, earlier))
    field = widened(border.field, share.grid.bounds, -limit)
    part = field.crop(field.grid.box_around(share.grid.bounds))
    finished = sign * resample(evidence.finished(blended).padded(1, -limit), part.grid)
    wanted = np.maximum(finished, limit * _certainty(around, piece, click, part.grid))
    part.array[:] += resample(share, part.grid) * sign * np.maximum(wanted - sign * part.array, 0)
    if field.array.max() <= 0:
        raise NotFoundError
    mesh = _following(border.mesh, field, share, fit.clicks)
    kept = np.array([pin.position for pin in [*earlier, click]])
    return replace(border, mesh=mesh, field=with_topology(field, mesh, kept, model, fit.region))
