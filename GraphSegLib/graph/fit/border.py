"""A region's border: cleaning it of what its mesh lacks, and measuring how well the two agree."""

from dataclasses import dataclass

import numpy as np

from ...appearance.evidence import NotFoundError
from ...correspondence.registration import Anchors
from ...geometry import masks
from ...geometry.filters import resample
from ...geometry.image import Array, Image, unit_corners
from ...geometry.isosurface import rasterise
from ...geometry.mesh import Mesh
from ..model import RegionModel
from ..search import LevelFit
from ..settings import RegionSettings


@dataclass(frozen=True)
class Border:
    """A region's fitted `mesh` and log-odds `field`, the vertices that pins hold, and its `misfit`."""

    mesh: Mesh
    field: Image
    pinned: Anchors
    misfit: float

    @property
    def size(self) -> float:
        return masks.size(self.field.with_array(self.field.array > 0))


def measure_misfit(found: LevelFit, mesh: Mesh, field: Image, usual: float) -> float:
    """Return how far the graph had to bend, and the border to leave it: about 1 for a sound fit."""
    grid = field.grid.respaced(field.grid.spacing[::-1] * (field.ndim - 1))
    apart = masks.size(Image(rasterise(mesh, grid) != (resample(field, grid) > 0), grid.affine))
    gap = apart / mesh.area() / field.grid.spacing.mean()
    return float(np.sqrt(gap * found.shape_energies.mean() / usual))


def with_topology(field: Image, mesh: Mesh, pins: Array, model: RegionModel, settings: RegionSettings) -> Image:
    """Drop the islands and fill the cavities that the graph does not have, unless (k, d) `pins` touch them."""
    if field.array.max() <= 0:
        raise NotFoundError
    field = field.crop(masks.bounding_box(field.array > 0, 3))
    inside = field.array > 0
    corners = (unit_corners(field.ndim) - 0.5) @ field.affine[:-1, :-1].T
    touched = field.grid.nearest(pins[:, None] + corners).ravel()
    kept = masks.largest_pieces(inside, model.pieces, settings.stray_share, touched)
    if np.count_nonzero(kept) * field.grid.voxel_size < settings.min_size_share * model.region.sizes[0]:
        raise NotFoundError
    gaps, sizes = masks.pieces(~kept)
    if len(sizes) > 2:
        filled = np.bincount(gaps[rasterise(mesh, field.grid)], minlength=len(sizes)) > settings.cavity_share * sizes
        filled[[0, *gaps.flat[touched]]] = False
        kept |= filled[gaps]
    corrected = np.float32(settings.corrected_logit)
    logits = np.where(inside != kept, np.where(inside, -corrected, corrected), field.array)
    return field.with_array(logits).crop(masks.bounding_box(kept, 3))


def widened(field: Image, bounds: Array, outside: float) -> Image:
    """Return the field on enough of its grid to hold the LPS box `bounds`."""
    corners = field.grid.to_index(bounds)
    before = np.maximum(-np.floor(corners.min(0)), 0).astype(int)
    after = np.maximum(np.ceil(corners.max(0)) + 1 - field.array.shape, 0).astype(int)
    grid = field.grid.window(tuple(slice(-a, n + b) for a, n, b in zip(before, field.array.shape, after, strict=True)))
    return Image(np.pad(field.array, np.c_[before, after], constant_values=outside), grid.affine)
