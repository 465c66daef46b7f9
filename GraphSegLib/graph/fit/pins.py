"""Correcting a region with pins: points that the user knows to lie on its border (thesis 7.3).

A pin changes the result only near itself, over a distance that grows with how far off the border was.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ...appearance.evidence import Evidence, RegionEvidence
from ...correspondence.registration import Anchors, unfold
from ...geometry.filters import resample, sample, smooth
from ...geometry.image import Array, Grid, Image, unit
from ...geometry.isosurface import isosurface, rasterise
from ...geometry.mesh import Mesh
from ...method.interface import Pin
from ..model import RegionModel
from ..settings import PinSettings
from .border import Border, widened, with_topology
from .landmarks import LandmarkFit


@dataclass(frozen=True)
class Drag:
    """A pin, the border's point `start` that it pulls, and whether that is `outward`."""

    pin: Array
    start: Array
    outward: bool
    voxel: float
    settings: PinSettings
    max_logit: float

    @property
    def length(self) -> float:
        return float(np.linalg.norm(self.pin - self.start))

    @property
    def reach(self) -> float:
        return self.settings.reach_share * self.length + self.settings.reach_voxels * self.voxel

    def distances(self, grid: Grid, short: float = 0.0) -> Array:
        """Return each voxel's distance to the path, which ends `short` of the pin."""
        direction = unit(self.pin - self.start)
        offsets = grid.offsets(self.start)
        along = sum(offset * np.float32(cosine) for offset, cosine in zip(offsets, direction, strict=True))
        squares = sum(offset**2 for offset in offsets)
        kept = np.clip(along, 0, max(self.length - short, 0))
        return np.sqrt(np.maximum(squares - 2 * along * kept + kept**2, 0))

    def impose(self, field: Image) -> Image:
        """Put the path, as a thin rod that just touches the pin, on the side that the user meant."""
        width, limit = min(self.length / 2, self.settings.rod_voxels * self.voxel), self.max_logit
        depths = (width - self.distances(field.grid, width)) * (limit / 2 / self.voxel)
        rod = np.clip(depths, -limit, limit).astype(np.float32)
        return field.with_array(np.maximum(field.array, rod) if self.outward else np.minimum(field.array, -rod))

    def blend(self, before: Image, after: Image) -> Array:
        """Return `before` with the changes of `after` that go the pin's way, fading out at the edge of its reach."""
        change = (np.maximum if self.outward else np.minimum)(after.array - before.array, 0)
        fade = np.clip((self.reach - self.distances(before.grid)) / (self.settings.fade_voxels * self.voxel), 0, 1)
        return before.array + fade * change


def _dragged(mesh: Mesh, vertex: int, drag: Drag, held: Array) -> tuple[Mesh, Array]:
    """Return the mesh with a bump that brings `vertex` to the pin, and the distances from it along the mesh."""
    ends = tuple(mesh.edges.T.astype(np.int32))  # SciPy 1.13's dijkstra takes no wider index.
    lengths = sparse.csr_array((mesh.edge_lengths() + 1e-9, ends), shape=(len(mesh.vertices),) * 2)
    along = csgraph.dijkstra(lengths, directed=False, indices=vertex)
    width = drag.settings.bump_share * drag.length + drag.settings.bump_voxels * drag.voxel
    shares = np.exp(-0.5 * (along / width) ** 2)
    shares[held] = 0
    return mesh.at(mesh.vertices + shares[:, None] * (drag.pin - mesh.vertices[vertex])), along


def through(field: Image, pins: Array, settings: PinSettings) -> Image:
    """Return the field with the least local change that puts its level 0 on every pin."""
    logits, width = field.array.copy(), settings.touch_voxels * field.grid.spacing.max()
    for _ in range(3):
        for pin in pins:
            box = field.grid.box_around(np.array([pin - 3 * width, pin + 3 * width]))
            grid = field.grid.window(box)
            bump = np.exp(-grid.squared_distances(pin) / (2 * width**2))
            here, height = (sample(Image(values, grid.affine), pin[None])[0] for values in (logits[box], bump))
            logits[box] -= here / height * bump
    return field.with_array(logits)


def _swept(before: Image, old: Mesh, new: Mesh, drag: Drag) -> Image:
    """Return a first guess at the log-odds, in which all between the old and the dragged mesh has changed sides."""
    swept = smooth(rasterise(new, before.grid) != rasterise(old, before.grid), 1)
    target = np.float32(drag.settings.initial_logit * (1 if drag.outward else -1))
    return before.with_array(before.array + (target - before.array) * swept)


def _refit_mesh(fit: LandmarkFit, evidence: Evidence, mesh: Mesh, free: Array) -> Mesh:
    """Run the last level of the graph search for the vertices that are `free` to move."""
    fixed = Anchors(np.flatnonzero(~free), mesh.vertices[~free])
    landmarks = fit.search_level(len(fit.graph.levels) - 1, evidence, mesh.vertices, fixed).landmarks
    return mesh.at(np.where(free[:, None], unfold(mesh.at(landmarks)).vertices, mesh.vertices))


def _refit(fit: LandmarkFit, border: Border, before: Image, drag: Drag, vertex: int) -> tuple[Mesh, Array]:
    """Fit the graph and the narrow band again around a pin. Return the mesh, and the log-odds on `before`'s grid."""
    mesh, along = _dragged(border.mesh, vertex, drag, border.pinned.vertices)
    evidence = cast(RegionEvidence, fit.evidence).revised(_swept(before, border.mesh, mesh, drag), drag.impose)
    free = along < drag.reach
    free[[vertex, *border.pinned.vertices]] = False
    mesh = _refit_mesh(fit, evidence, mesh, free)
    after = drag.impose(before.with_array(resample(evidence.narrow_band(mesh), before.grid)))
    return mesh, drag.blend(before, after)


def add_pin(fit: LandmarkFit, model: RegionModel, border: Border, pin: Array, earlier: Sequence[Pin]) -> Border:
    """Return the border refitted through one more pin, given in the model's coordinates; `earlier` ones hold."""
    settings, surface = fit.settings, isosurface(border.field).vertices
    start = surface[np.linalg.norm(surface - pin, axis=1).argmin()]
    voxel = float(border.field.grid.spacing.mean())
    outward = not border.field.grid.contains(pin) or sample(border.field, pin[None])[0] < 0
    drag = Drag(pin, start, bool(outward), voxel, settings.pins, settings.region.max_logit)

    distances = np.linalg.norm(border.mesh.vertices - start, axis=1)
    distances[border.pinned.vertices] = np.inf
    vertex = int(distances.argmin())
    pinned = Anchors(np.r_[border.pinned.vertices, vertex], np.vstack([*border.pinned.positions, pin]))

    margin = min(drag.reach, drag.length / 2 + 6 * voxel)
    field = widened(border.field, np.array([pin - margin, pin + margin]), -drag.max_logit)
    if drag.length > voxel:
        ends = np.array([pin, start])
        box = field.grid.box_around(np.array([ends.min(0) - drag.reach, ends.max(0) + drag.reach]))
        mesh, field.array[box] = _refit(fit, border, field.crop(box), drag, vertex)
    else:
        mesh = _dragged(border.mesh, vertex, drag, border.pinned.vertices)[0]
    touching = np.array([pin, *(each.position for each in earlier)])
    field = with_topology(through(field, pinned.positions, settings.pins), mesh, touching, model, settings.region)
    return replace(border, mesh=mesh, field=through(field, pinned.positions, settings.pins), pinned=pinned)
