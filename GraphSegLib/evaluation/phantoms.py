"""Synthetic CT-like scans with a known organ, for the demo and the tests."""

from dataclasses import dataclass

import numpy as np

from ..geometry.filters import random_field, smooth
from ..geometry.image import Array, Grid, Image
from ..geometry.pose import plane_rotation

# Ellipsoids as (centre, radii), in mm along x, y, z.
ORGAN = (((-28, 0, 0), (38, 36, 34)), ((8, -18, 12), (36, 17, 17)))
NEIGHBOUR = ((48, 18, 4), (19, 22, 25))
SPINE = ((4, 44, 0), (11, 11, 500))
BODY = ((0, 0, 0), (88, 68, 500))
POINTS = {
    "dome": (-28, -36, 0),
    "tip": (44, -18, 12),
    "flank": (-66, 0, 0),
    "spine": (4, 44, 0),
    "neighbour": (48, 18, 4),
}


@dataclass(frozen=True)
class Phantom:
    """`labels` is 1 in a lobed organ and 2 in a neighbour of much the same brightness; `points` are named places."""

    image: Image
    labels: Image
    points: dict[str, Array]


def make_phantom(seed: int, ndim: int = 3, spacing: float = 2.5, angle: float = 0.0) -> Phantom:
    """Return a phantom of random size, shape, contrast and noise, rotated by `angle` radians about the long axis."""
    rng = np.random.default_rng(seed)
    half = np.array([100.0, 100.0 if angle else 80.0, 62.0])[:ndim]
    grid = Grid.covering(-half, half, np.array([spacing, spacing, 1.2 * spacing])[:ndim])
    rotation = plane_rotation(angle, ndim)
    scale, shift, phases = rng.uniform(0.88, 1.1, ndim), rng.uniform(-6, 6, ndim), rng.uniform(0, 2 * np.pi, ndim)

    def anatomical(points: Array) -> Array:
        upright = (points @ rotation - shift) / scale
        return upright + 3 * np.sin(np.roll(upright, 1, -1) / 18 + phases)

    places = anatomical(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)))

    def within(centre: tuple[int, ...], radii: tuple[int, ...]) -> Array:
        return np.linalg.norm((places - centre[:ndim]) / radii[:ndim], axis=-1) < 1

    organ = within(*ORGAN[0]) | within(*ORGAN[1])
    neighbour, brightness = within(*NEIGHBOUR) & ~organ, rng.uniform(70, 130)
    values = np.where(within(*BODY), -40 + 35 * random_field(grid.shape, 14 / grid.spacing, rng), -1000)
    for region, value in (within(*SPINE), 400), (neighbour, brightness + rng.uniform(-15, 15)), (organ, brightness):
        values[region] = value
    values = smooth(values, 0.6) + rng.normal(0, rng.uniform(8, 18), grid.shape)

    wanted = np.array(list(POINTS.values()), float)[:, :ndim]
    found = np.zeros_like(wanted)
    for _ in range(30):
        found += ((wanted - anatomical(found)) * scale) @ rotation.T
    labels = Image((organ + 2 * neighbour).astype(np.uint8), grid.affine)
    return Phantom(Image(values.astype(np.int16), grid.affine), labels, dict(zip(POINTS, found, strict=True)))
