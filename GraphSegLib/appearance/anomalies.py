"""Simulated lesions and long extremities: what patients have, but a few training cases seldom show."""

from dataclasses import dataclass

import numpy as np

from ..geometry.filters import random_field, sample, smooth
from ..geometry.image import Array, Grid, Image, lattice, unit
from .intensity import Pyramid

COURSES = 12
# Of a focal lesion, as a share of the structure's diameter, by dimension.
MAX_RADIUS = {2: 0.28, 3: 0.35}


def focal_lesions(inside: Array, grid: Grid, size: float, rng: np.random.Generator) -> Image:
    """Return the strength, 0..1, of a few round lesions at (n, d) points `inside` a structure of diameter `size`."""
    strength = np.zeros(grid.shape, np.float32)
    roughness = 0.1 * rng.random() * random_field(grid.shape, size / 10 / grid.spacing, rng)
    for _ in range(rng.integers(1, 6)):
        radii = size * np.exp(rng.uniform(np.log(0.04), np.log(MAX_RADIUS[grid.ndim])) + rng.normal(0, 0.15, grid.ndim))
        centre = rng.choice(inside)
        box = grid.box_around(centre + np.outer([-1.4, 1.4], radii))
        offsets = zip(grid.window(box).offsets(centre), radii.astype(np.float32), strict=True)
        distance = np.sqrt(sum((offset / radius) ** 2 for offset, radius in offsets)) + roughness[box]
        strength[box] += (rng.uniform(-0.2, 1.0) - strength[box]) * np.clip(4 * (1.1 - distance), 0, 1)
    return Image(strength, grid.affine)


def diffuse_lesions(grid: Grid, size: float, rng: np.random.Generator) -> Image:
    """Return the strength, 0..1, of many lesions that fill from a sixth to over half of `grid`."""
    wavelength = size * np.exp(rng.uniform(np.log(0.08), np.log(MAX_RADIUS[grid.ndim]))) / grid.spacing
    field = smooth(random_field(grid.shape, wavelength, rng), wavelength / 5)
    depth = (field - np.quantile(field, rng.uniform(0.4, 0.85))) / field.std()
    return Image(np.clip(rng.uniform(2, 6) * depth, 0, 1) * np.float32(rng.uniform(0.3, 0.9)), grid.affine)


def blob_beside(inside: Array, size: float, rng: np.random.Generator) -> Image:
    """Return how much of each voxel a rough ball fills that lies against a structure with these (n, d) points."""
    way, radius = unit(rng.normal(size=inside.shape[1:])), size * rng.uniform(0.2, 0.6)
    centre = inside[((inside - inside.mean(0)) @ way).argsort()[-len(inside) // 20]] + 0.6 * radius * way
    grid = Grid.covering(centre - 1.6 * radius, centre + 1.6 * radius, size / 30)
    distance = np.sqrt(grid.squared_distances(centre)) / radius
    distance += 0.12 * random_field(grid.shape, radius / grid.spacing, rng).clip(-2, 2)
    return Image(np.clip(10 * (1 - distance), 0, 1).astype(np.float32), grid.affine)


@dataclass(frozen=True)
class Extremity:
    """An end of a structure, drawn out over its neighbours: how much of each voxel it fills, and its `tissue`."""

    truth: Pyramid
    tissue: Pyramid
    start: Array
    """Where the structure used to end."""

    @classmethod
    def draw(cls, scan: Pyramid, truth: Pyramid, inside: Array, size: float, rng: np.random.Generator) -> "Extremity":
        """Stretch and bend one of the ends that lie farthest out among the (n, d) points `inside` the structure."""
        offsets, image = inside - inside.mean(0), scan.image
        tips = (offsets @ rng.normal(size=(scan.grid.ndim, 4))).argmax(0)
        tip = max(inside[tips], key=lambda point: float(np.linalg.norm(point - inside.mean(0))))
        depth, length = size * rng.uniform(0.12, 0.3), size * rng.uniform(0.1, 0.5)
        cap = inside[np.linalg.norm(inside - tip, axis=1) < 1.5 * depth]
        axis = unit(unit(tip - cap.mean(0)) + unit(tip - inside.mean(0)))
        base, bends = tip - depth * axis, rng.normal(0, 0.6 * length, (COURSES, len(axis)))
        bends -= np.outer(bends @ axis, axis)

        def progress(points: Array, reach: float) -> Array:
            return np.maximum((points - base) @ axis / reach, 0)[:, None]

        along = progress(cap, depth)
        courses = cap + along * length * axis + along**2 * bends[:, None]
        # The course through the most similar tissue stays within the body, and is the hardest to see.
        unlike = np.abs(sample(image, courses) - np.median(sample(image, cap))) + ~scan.grid.contains(courses)
        moved, bend = (each[(unlike @ along).argmin()] for each in (courses, bends))
        grid = Grid.covering(moved.min(0) - size / 15, moved.max(0) + size / 15, scan.grid.spacing[::-1])
        points = grid.to_world(lattice(*map(np.arange, grid.shape)))
        along = progress(points, depth + length)
        sources = points - along * length * axis - along**2 * bend
        near = np.clip(4 * (1.5 - np.linalg.norm(sources - tip, axis=1) / depth), 0, 1)
        filled = sample(truth.image, sources) * near * (along[:, 0] > 0)
        filled, tissue = (each.reshape(grid.shape).astype(np.float32) for each in (filled, sample(image, sources)))
        return cls(Pyramid(Image(filled, grid.affine).padded(8)), Pyramid(Image(tissue, grid.affine)), tip)
