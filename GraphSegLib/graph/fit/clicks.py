"""Correcting a region with a point that lies inside or outside it: the whole piece of tissue there changes sides.

The piece is proposed generously, as the like tissue around the point, and the region's appearance then trims it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ...appearance.evidence import NotFoundError, RegionEvidence
from ...appearance.intensity import Source
from ...correspondence.registration import Target, deform
from ...geometry import masks
from ...geometry.filters import resample, sample, smooth, to_sitk
from ...geometry.image import Array, Grid, Image
from ...geometry.isosurface import isosurface
from ...geometry.mesh import Mesh
from ...method.interface import Pin
from ..model import RegionModel
from ..settings import ClickSettings, FitSettings
from .border import Border, widened, with_topology

Index = tuple[np.intp, ...]


@dataclass(frozen=True)
class Surroundings:
    """The working `grid` around a click, with the region's log-odds `before` it, and the voxels on the `wrong` side.

    `contrast` is each voxel's grey value less the region's, in the region's own spreads.
    """

    grid: Grid
    before: Array
    wrong: Array
    contrast: Array
    sign: int
    settings: ClickSettings

    @classmethod
    def of(cls, scan: Source, field: Image, click: Pin, diameter: float, fit: FitSettings) -> "Surroundings":
        settings, (low, high), sign = fit.clicks, scan.grid.bounds, 1 if click.kind == "inside" else -1
        step = settings.voxel_ratio * field.grid.spacing[::-1]
        reach = settings.reach_diameters * diameter + settings.margin * step.min()
        grid = Grid.covering(np.maximum(click.position - reach, low), np.minimum(click.position + reach, high), step)
        whole = field.grid.respaced(step)
        lower, usual, upper = np.percentile(
            scan.render(whole)[(odds := resample(field, whole)) >= min(odds.max(), 0)], [25, 50, 75]
        ).tolist()
        contrast = (smooth(scan.render(grid), settings.grey_sigma) - usual) / max(upper - lower, settings.min_spread)
        before = resample(field.padded(1, -fit.region.max_logit), grid)
        return cls(grid, before, sign * before <= 0, contrast, sign, settings)

    def distances(self, point: Array) -> Array:
        """Return how many voxels away from a point each voxel is."""
        return np.sqrt(sum(offset**2 for offset in self.grid.offsets(point))) / self.grid.spacing.min()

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


def _proposal(around: Surroundings, voxel: Index) -> tuple[Array, Array, Array]:
    """Return three masks, each within the next: what certainly goes with a voxel, what likely does, and what may."""
    settings, wrong, grey = around.settings, around.wrong, float(around.contrast[voxel])
    times = around.travel(voxel, grey, longest := max(wrong.shape))
    goal = np.unravel_index(np.where(wrong, np.inf, times).argmin(), times.shape)
    nearest = min(float(times[goal]), longest / 2)
    length = settings.length + settings.length_share * nearest
    likely, certain = wrong & (times < length), times <= min(settings.core, nearest)
    if times[goal] < longest:
        # The way to the other side, so that what is added hangs on the region, and what is removed leaves no cavity.
        certain |= times + around.travel(goal, grey, nearest + settings.core) < nearest + settings.core
    if abs(grey) > settings.distinct_spreads:
        # Tissue unlike the region's, such as a gallbladder or a tumour, ends at an edge of its own, if it ends nearby.
        alike = ndimage.binary_opening(wrong & (np.abs(around.contrast - grey) < abs(grey) / 2))
        own = _piece_at(alike | certain & wrong, voxel)
        if around.sign < 0 or times[own].max(initial=0) < settings.overshoot * length:
            certain |= own
    certain &= wrong
    certain[voxel] = True
    return certain, likely | certain, wrong & (times < settings.overshoot * length) | certain


def _changed(
    evidence: RegionEvidence, around: Surroundings, click: Pin, earlier: Sequence[Pin]
) -> tuple[Image, Image, Array]:
    """Return, on a window, the new log-odds, how much each voxel takes them, and which voxels certainly change."""
    settings, sign, voxel = around.settings, around.sign, around.meant(click)
    certain, likely, possible = _proposal(around, voxel)
    for other in earlier:
        if other.kind != click.kind:
            # What lies nearer to a pin or to an opposite click was settled by that.
            ours = around.distances(click.position) <= around.distances(other.position)
            ours[voxel] = True
            certain, likely, possible = certain & ours, likely & ours, possible & ours
    box = masks.bounding_box(likely, settings.margin)
    window, certain, claimed = (
        Image(around.before, around.grid.affine).crop(box),
        certain[box],
        np.float32(settings.initial_logit),
    )

    def impose(field: Image) -> Image:
        return field.with_array(np.where(certain, sign * claimed, field.array))

    guess = window.with_array(np.where(likely[box], sign * claimed, window.array))
    after = evidence.reconsidered(guess, sign * smooth(likely[box], 1), impose, settings.runs)
    solid = smooth((sign * after.array > 0) & possible[box], settings.solid_sigma) > settings.solid_level
    changed = _piece_at(solid | certain, tuple(np.subtract(voxel, [side.start for side in box])))
    share = np.clip(settings.rim_gain * smooth(changed, 1), 0, 1)
    blended = window.with_array(window.array + share * sign * np.maximum(sign * (after.array - window.array), 0))
    return blended, window.with_array(share), certain


def _following(mesh: Mesh, field: Image, share: Image, settings: ClickSettings) -> Mesh:
    """Return the mesh drawn onto the changed part of the border, so that its landmarks stay on the region."""
    drawn = deform(mesh, Target(isosurface(field), mesh, 1), settings.registration_reaches)
    near = sample(Image(smooth(np.pad(share.array, 4), 2), share.grid.padded(4).affine), mesh.vertices) > 1e-3
    return mesh.at(np.where(near[:, None], drawn.vertices, mesh.vertices))


def add_click(
    evidence: RegionEvidence, model: RegionModel, border: Border, click: Pin, earlier: Sequence[Pin], fit: FitSettings
) -> Border:
    """Return the border with the piece of tissue at a click added or removed. Pins are in the model's coordinates."""
    limit, sign = fit.region.max_logit, 1 if click.kind == "inside" else -1
    if sign * sample(border.field.padded(1, -limit), click.position[None])[0] > 0:
        return border
    diameter = masks.diameter(model.region.sizes[1], len(click.position))
    blended, share, certain = _changed(
        evidence, Surroundings.of(evidence.scan, border.field, click, diameter, fit), click, earlier
    )
    box = masks.bounding_box(share.array > 0.01, 3)
    field = widened(border.field, share.grid.window(box).bounds, -limit)
    part = field.crop(field.grid.box_around(share.grid.window(box).bounds))
    wanted = sign * resample(evidence.finished(blended.crop(box)).padded(1, -limit), part.grid)
    wanted = np.maximum(wanted, resample(share.with_array(limit * (2 * smooth(certain, 0.5) - 1)), part.grid))
    # The very point, too, must change sides.
    wanted = np.maximum(
        wanted,
        limit / 2 * (1 - sum(offset**2 for offset in part.grid.offsets(click.position)) / part.grid.spacing.max() ** 2),
    )
    part.array[:] += resample(share, part.grid) * sign * np.maximum(wanted - sign * part.array, 0)
    if field.array.max() <= 0:
        raise NotFoundError
    mesh = _following(border.mesh, field, share, fit.clicks)
    kept = np.array([pin.position for pin in [*earlier, click]])
    return replace(border, mesh=mesh, field=with_topology(field, mesh, kept, model, fit.region))
