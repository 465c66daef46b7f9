"""Correcting a region with pins: points that the user knows to lie on its border (thesis 7.3).

A pin changes the result only near itself, over a distance that grows with how far off the border was.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..appearance.cascade import SURE
from ..appearance.evidence import RegionEvidence
from ..correspondence.registration import Anchors, unfold
from ..geometry.filters import resample, sample, smooth
from ..geometry.image import Array, Grid, Image
from ..geometry.isosurface import isosurface, rasterise
from ..geometry.mesh import Mesh, unit
from .fit import Fitter, RegionState, with_topology
from .search import build_problem, solve_level

BUMP_WIDTH = 0.3
"""The width of the patch that a pin drags along, as a share of how far it drags."""
REACH = 1.0
"""How far around its path a pin changes the border, likewise."""
MIN_REACH_VOXELS = 9
LEAN = 4.0
"""The log-odds that the dragged patch starts with: the image may still overrule it."""


@dataclass(frozen=True)
class Drag:
    """A pin, the border's point `start` that it pulls, and whether that is `outward`."""

    pin: Array
    start: Array
    outward: bool
    voxel: float

    @property
    def length(self) -> float:
        return float(np.linalg.norm(self.pin - self.start))

    @property
    def reach(self) -> float:
        return REACH * self.length + MIN_REACH_VOXELS * self.voxel

    def distances(self, grid: Grid, short: float = 0.0) -> Array:
        """Return each voxel's distance to the path, which ends `short` of the pin."""
        direction = unit(self.pin - self.start)
        offsets = _offsets(grid, self.start)
        along = sum(offset * np.float32(part) for offset, part in zip(offsets, direction, strict=True))
        squares = sum(offset**2 for offset in offsets)
        kept = np.clip(along, 0, max(self.length - short, 0))
        return np.sqrt(np.maximum(squares - 2 * along * kept + kept**2, 0))

    def impose(self, field: Image, width: float) -> Image:
        """Put the path, as a rod of radius `width` that just touches the pin, on the side that the user meant."""
        rod = np.clip((width - self.distances(field.grid, width)) * (SURE / 2 / self.voxel), -SURE, SURE).astype(
            np.float32
        )
        return field.with_array(np.maximum(field.array, rod) if self.outward else np.minimum(field.array, -rod))


def _offsets(grid: Grid, point: Array) -> list[Array]:
    """Return x, y and z of an upright grid's voxels less `point`, as arrays that broadcast."""
    steps = zip(np.ogrid[tuple(map(slice, grid.shape))], grid.to_index(point), grid.spacing, strict=True)
    return [((index - place) * step).astype(np.float32) for index, place, step in steps][::-1]


def _widened(field: Image, bounds: Array) -> Image:
    """Return the field on enough of its grid to hold the LPS box `bounds`."""
    corners = field.grid.to_index(bounds)
    before = np.maximum(-np.floor(corners.min(0)), 0).astype(int)
    after = np.maximum(np.ceil(corners.max(0)) + 1 - field.array.shape, 0).astype(int)
    grid = field.grid.window(tuple(slice(-a, n + b) for a, n, b in zip(before, field.array.shape, after, strict=True)))
    return Image(np.pad(field.array, np.c_[before, after], constant_values=-SURE), grid.affine)


def _dragged(mesh: Mesh, vertex: int, drag: Drag, held: Array) -> tuple[Mesh, Array]:
    """Return the mesh with a bump that brings `vertex` to the pin, and the distances from it along the mesh."""
    ends = tuple(mesh.edges.T.astype(np.int32))  # SciPy 1.13's dijkstra takes no wider index.
    lengths = sparse.csr_array((mesh.edge_lengths() + 1e-9, ends), shape=(len(mesh.vertices),) * 2)
    along = csgraph.dijkstra(lengths, directed=False, indices=vertex)
    shares = np.exp(-0.5 * (along / (BUMP_WIDTH * drag.length + 2 * drag.voxel)) ** 2)
    shares[held] = 0
    return mesh.at(mesh.vertices + shares[:, None] * (drag.pin - mesh.vertices[vertex])), along


def _through(field: Image, pins: Array) -> Image:
    """Return the field with the least local change that puts its level 0 on every pin."""
    logits, width = field.array.copy(), 1.5 * field.grid.spacing.max()
    for _ in range(3):
        for pin in pins:
            box = field.grid.box_around(np.array([pin - 3 * width, pin + 3 * width]))
            grid = field.grid.window(box)
            bump = np.exp(-sum(offset**2 for offset in _offsets(grid, pin)) / (2 * width**2))
            here, height = (sample(Image(values, grid.affine), pin[None])[0] for values in (logits[box], bump))
            logits[box] -= here / height * bump
    return field.with_array(logits)


def _refit(fitter: Fitter, state: RegionState, whole: Image, drag: Drag, vertex: int) -> tuple[Mesh, Image]:
    """Run the graph fit and the narrow-band step again near the pin; return the mesh and the field there."""
    ends = np.array([drag.pin, drag.start])
    before = whole.crop(whole.grid.box_around(np.array([ends.min(0) - drag.reach, ends.max(0) + drag.reach])))
    mesh, along = _dragged(state.mesh, vertex, drag, state.pinned.vertices)
    swept = smooth(rasterise(mesh, before.grid) != rasterise(state.mesh, before.grid), 1)
    sign, width = np.float32(LEAN if drag.outward else -LEAN), min(drag.length / 2, 2 * drag.voxel)
    guess = before.with_array(before.array + (sign - before.array) * swept)
    evidence = cast(RegionEvidence, fitter.evidence).revised(guess, lambda field: drag.impose(field, width))

    free = along < drag.reach
    free[[vertex, *state.pinned.vertices]] = False
    fixed, number = Anchors(np.flatnonzero(~free), mesh.vertices[~free]), len(fitter.part.levels) - 1
    level = fitter.part.levels[number]
    problem = build_problem(evidence, fitter.part.shape, mesh.vertices, number, level, fixed)
    landmarks = solve_level(problem, level, fixed, fitter.solver).landmarks
    mesh = mesh.at(np.where(free[:, None], unfold(mesh.at(landmarks)).vertices, mesh.vertices))

    after = drag.impose(before.with_array(resample(evidence.narrow_band(mesh), before.grid)), width)
    # The user asked for more here, or for less; and the change fades out towards the edge of the pin's reach.
    change = (np.maximum if drag.outward else np.minimum)(after.array - before.array, 0)
    fade = np.clip((drag.reach - drag.distances(before.grid)) / (3 * drag.voxel), 0, 1)
    return mesh, before.with_array(before.array + fade * change)


def add_pin(fitter: Fitter, state: RegionState, pin: Array) -> RegionState:
    """Return the region refitted through one more pin, given in the fitter's frame; earlier pins hold."""
    assert fitter.part.region is not None
    border = isosurface(state.field).vertices
    start = border[np.linalg.norm(border - pin, axis=1).argmin()]
    voxel = float(state.field.grid.spacing.mean())
    outward = not state.field.grid.contains(pin) or sample(state.field, pin[None])[0] < 0
    drag = Drag(pin, start, bool(outward), voxel)

    distances = np.linalg.norm(state.mesh.vertices - start, axis=1)
    distances[state.pinned.vertices] = np.inf
    vertex = int(distances.argmin())
    pinned = Anchors(np.r_[state.pinned.vertices, vertex], np.vstack([*state.pinned.positions, pin]))

    margin = min(drag.reach, drag.length / 2 + 6 * voxel)
    field = _widened(state.field, np.array([pin - margin, pin + margin]))
    if drag.length > voxel:
        mesh, local = _refit(fitter, state, field, drag, vertex)
        corner = np.rint(field.grid.to_index(local.affine[:-1, -1])).astype(int)
        field.array[tuple(map(slice, corner, corner + local.array.shape))] = local.array
    else:
        mesh = _dragged(state.mesh, vertex, drag, state.pinned.vertices)[0]
    field = with_topology(_through(field, pinned.positions), mesh, fitter.part.region, pinned.positions)
    return replace(state, mesh=mesh, field=_through(field, pinned.positions), pinned=pinned)
