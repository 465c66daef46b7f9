"""Corresponding landmarks on a set of masks, unattended (thesis 6.6.2)."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import mode

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from ..geometry import curves, masks
from ..geometry.filters import resample, smooth
from ..geometry.image import Array, Grid, Image, affine_from
from ..geometry.isosurface import isosurface, rasterise
from ..geometry.mesh import Mesh
from ..geometry.pose import align, fit_pose, rotation_angle
from ..progress import Progress, silent, span, threaded
from .meshing import even_mesh
from .registration import Anchors, Target, deform, hug, place, unfold
from .rotation import by_appearance, find_rotations, surroundings

VERTICES = {2: 160, 3: 3000}
# Shares of the structure's diameter: for a liver, gaps of 5 mm are closed on a grid of 1.5 mm.
CLOSING_RADIUS = 1 / 50
GRID_STEP = {2: 1 / 200, 3: 1 / 80}
# A long, thin structure has a small diameter, and would need far more steps than this.
MAX_GRID_LENGTH = {2: 1000, 3: 150}
FIRST_ROUND = np.geomspace(8, 1, 8).tolist()
SECOND_ROUND = np.geomspace(10, 0.35, 18).tolist()
# Masks are taken as they lie unless they are rotated further than this, in radians.
UPRIGHT = 0.45
# The first reference is the mean of up to so many masks, evenly spread over the set.
REFERENCE_CASES = 40


@dataclass(frozen=True)
class Correspondence:
    """(s, n, d) `shapes` that share `cells`. Named point k is vertex `anchors[k]`, or -1 if it is off the border."""

    shapes: Array
    cells: Array
    anchors: Array
    pieces: int


def _cleaned(field: Image, pieces: int) -> Image:
    inside = field.array > 0.5
    kept = masks.largest_pieces(inside, pieces)
    # Small holes are vessels or slips of the pen; a large one, as in a ring, belongs to the shape.
    holes, sizes = masks.pieces(ndimage.binary_fill_holes(kept) & ~kept)
    filled = ((sizes > 0) & (sizes < masks.MIN_PIECE_SHARE * kept.sum()))[holes]
    return field.with_array(np.where(filled, 1, np.where(inside & ~kept, 0, field.array)).astype(np.float32))


def _average(fields: Sequence[Image], poses: Sequence[Array], step: float, pieces: int) -> Image:
    """Return the mean of the aligned masks, or the most typical one if the mean loses or merges a piece."""
    moved = [field.moved(pose) for field, pose in zip(fields, poses, strict=True)]
    bounds = np.array([field.grid.bounds for field in moved])
    # One odd case must not make the grid huge.
    usual = np.median(bounds, axis=0) + np.array([[-0.2], [0.2]]) * np.median(np.ptp(bounds, axis=1), axis=0)
    grid = Grid.covering(np.maximum(bounds[:, 0].min(0), usual[0]), np.minimum(bounds[:, 1].max(0), usual[1]), step)
    stack = np.array([resample(field, grid) for field in moved])
    mean = smooth(stack.mean(0), 0.8)
    # The level that keeps the volume: at 0.5, thin lobes whose place varies would vanish.
    level = float(np.clip(np.quantile(mean, 1 - mean.mean()), 0.25, 0.5))
    options = [np.interp(mean, [0, level, 1], [0, 0.5, 1])]
    options += sorted(stack, key=lambda field: np.abs(field - mean).sum())
    chosen = next((field for field in options if masks.count_pieces(field > 0.5) == pieces), options[0])
    return _cleaned(Image(chosen, grid.affine), pieces)


def _normalising_poses(fields: Sequence[Image], rotations: Sequence[Array]) -> list[Array]:
    """Return affines that undo each mask's rotation and give it the average extent, about the origin."""
    upright = [affine_from(rotation.T) for rotation in rotations]
    measured = [masks.moments(f.with_array(f.array > 0.5).moved(p)) for f, p in zip(fields, upright, strict=True)]
    typical = np.mean([extent for _, extent in measured], axis=0)
    return [
        affine_from(np.diag(typical / extent), -centre * typical / extent) @ pose
        for (centre, extent), pose in zip(measured, upright, strict=True)
    ]


def _rotations(
    fields: Mapping[int, Image], surfaces: Sequence[Mesh], images: Sequence[Callable[[], Image]]
) -> list[Array]:
    """Return each surface's rotation against a typical one of those with a field; none at all if the poses agree."""
    spreads = np.array([np.cov(surface.vertices.T).ravel() for surface in surfaces])
    typical, identity = min(fields, key=cdist(spreads, spreads).sum(1).item), np.eye(surfaces[0].ndim)
    reference = even_mesh(fields[typical], 300)
    usual = surroundings(images[typical](), surfaces[typical], identity) if images else None

    def rotation(case: int) -> Array:
        found = find_rotations(reference, Target(surfaces[case], reference))
        best = (
            found[0]
            if usual is None or len(found) == 1
            else by_appearance(found, images[case](), surfaces[case], usual)
        )
        return best if rotation_angle(best) > UPRIGHT else identity

    return list(threaded(rotation, range(len(surfaces))))


def _anchor_vertices(reference: Mesh, shapes: Array, points: Array) -> Array:
    """Return the vertex that each named point keeps to across the cases, or -1."""
    distances = np.array([cdist(named, shape) for named, shape in zip(points, shapes, strict=True)])
    vertices = np.full(points.shape[1], -1)
    for point in np.flatnonzero(np.isfinite(distances).any((0, 2))):
        known = distances[np.isfinite(distances[:, point, 0]), point]
        if np.median(known.min(1)) < reference.edge_lengths().mean():
            vertices[point] = next(vertex for vertex in np.argsort(known.mean(0)) if vertex not in vertices)
    return vertices


def anchors_of(vertices: Array, points: Array) -> Anchors:
    """Pair the vertices with one case's (k, d) named points, leaving out the missing and the unanchored."""
    usable = (vertices >= 0) & np.isfinite(points).all(1)
    return Anchors(vertices[usable], points[usable])


def _equidistant(contours: Mesh, anchors: Anchors) -> Mesh:
    """Space the vertices of a 2D mesh evenly from one anchor to the next (3.3.2)."""
    vertices = contours.vertices.copy()
    for loop in contours.loops():
        fixed = np.flatnonzero(np.isin(loop, anchors.vertices))
        if len(fixed):
            order, fixed = np.roll(loop, -fixed[0]), fixed - fixed[0]
            order = np.r_[order, order[0]]
            for start, stop in zip(fixed, [*fixed[1:], len(loop)], strict=True):
                run = order[start : stop + 1]
                vertices[run] = curves.evenly(contours.vertices[run], False, len(run))
    return contours.at(vertices)


def correspond(
    regions: Sequence[Image],
    points: Array | None = None,
    progress: Progress = silent,
    images: Sequence[Callable[[], Image]] = (),
    detail: float = 1.0,
    upright: bool = False,
) -> Correspondence:
    """Register one reference mesh to every mask. Named (s, k, d) `points` on the border anchor it.

    `images` load the cases' scans, which tell the ends of a nearly symmetric shape apart. The mesh has up to
    the share `detail` of the usual number of vertices. Cases that are known to be `upright` are not rotated.
    """
    ndim = regions[0].ndim
    diameter = masks.diameter(float(np.median([masks.size(region) for region in regions])), ndim)
    finest = float(np.median([region.grid.spacing.min() for region in regions]))
    length = float(np.median([np.ptp(region.grid.bounds, axis=0).max() for region in regions]))
    step = max(diameter * GRID_STEP[ndim] / np.sqrt(detail), finest / 2, length / MAX_GRID_LENGTH[ndim])
    counts = list(threaded(lambda region: masks.count_pieces(region.array > 0), regions))
    pieces, cases = mode(counts), range(len(regions))

    def prepare(case: int) -> tuple[Image | None, Mesh]:
        field = masks.closed(region := regions[case], diameter * CLOSING_RADIUS, step)
        # Closing must not join what the labels keep apart.
        if masks.count_pieces(field.array > 0.5) < counts[case]:
            field = masks.closed(region, 0, step)
        field = _cleaned(field, pieces)
        return field if case in cases[:: math.ceil(len(cases) / REFERENCE_CASES)] else None, isosurface(field, 0.5)

    kept, surfaces = zip(*threaded(prepare, cases, span(progress, 0, 0.15), "closing the masks"), strict=True)
    fields = {case: field for case, field in enumerate(kept) if field}
    # No edge is shorter than one and a half of the data's voxels.
    resolvable = np.median([surface.area() for surface in surfaces]) / (1.5 * finest) ** (ndim - 1)
    count = int(np.clip(resolvable, 24 * (ndim - 1) ** 3, detail * VERTICES[ndim]))
    rotations = [np.eye(ndim)] * len(cases) if upright else _rotations(fields, surfaces, images)
    points = np.zeros((len(regions), 0, ndim)) if points is None else points

    poses = _normalising_poses([*fields.values()], [rotations[case] for case in fields])
    rough = even_mesh(_average([*fields.values()], poses, step, pieces), count // (ndim - 1) ** 2)

    def first_round(case: int) -> Array:
        target = Target(surfaces[case], rough)
        return deform(place(rough, target, rotations[case]), target, FIRST_ROUND).vertices

    shapes = np.array(list(threaded(first_round, cases, span(progress, 0.2, 0.4), "registering")))

    # The second round starts from the mean of the first, which owes nothing to any one case.
    mean = unfold(rough.at(align(shapes, "affine")[0].mean(0)))
    grid = Grid.covering(mean.vertices.min(0) - 4 * step, mean.vertices.max(0) + 4 * step, step)
    solid = smooth(rasterise(mean, grid), 1)
    reference = even_mesh(_cleaned(Image(solid, grid.affine), pieces), count)
    if masks.count_pieces(solid > 0.5) != pieces:
        reference = mean
    placed = [reference.moved(fit_pose(mean.vertices, shape, "affine")) for shape in shapes]
    nearest = cdist(reference.vertices, mean.vertices).argmin(1)
    vertices = _anchor_vertices(reference, shapes[:, nearest] + reference.vertices - mean.vertices[nearest], points)

    def second_round(case: int) -> Array:
        anchors = anchors_of(vertices, points[case])
        mesh = deform(placed[case], Target(surfaces[case], reference), SECOND_ROUND, anchors)
        mesh = hug(mesh, Target(surfaces[case], reference, density=8))
        if ndim == 2 and len(anchors.vertices):
            mesh.vertices[anchors.vertices] = anchors.positions
            mesh = _equidistant(mesh, anchors)
        return unfold(mesh).vertices

    shapes = np.array(list(threaded(second_round, cases, span(progress, 0.4, 1), "registering")))
    return Correspondence(shapes, reference.cells, vertices, pieces)
