"""Finding the pose of a volume that may lie any way, by matching the training cases' mean grey values."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.filters import sample, smooth
from ..geometry.image import Array, Image, affine_from, lattice, unit
from .intensity import Pyramid
from .stencil import directions

SHELL_RADII, SHELL_SAMPLES = (0.3, 1.8), 56


@dataclass(frozen=True)
class PoseSearchSettings:
    """Lengths are shares of the shape's radius, and angles are in radians."""

    voxel: float = 0.1
    sigmas: tuple[float, ...] = (0.22, 0.12)
    """The blur of the first generations, and of the last."""
    shells: int = 6
    centre_step: float = 0.2
    centres: int = 30
    population: int = 8000
    generations: int = 6
    survivors: int = 60
    children: int = 12
    first_shift: float = 0.12
    first_angle: float = 0.17
    narrowing: float = 0.72
    poses: int = 3
    distinct_angle: float = 0.6
    tolerance: float = 0.06
    """A second pose is worth trying if its correlation is within this of the best."""


def _blurred(scan: Pyramid, radius: float, settings: PoseSearchSettings) -> list[Image]:
    grid = scan.grid.respaced(settings.voxel * radius)
    intensity = scan.render(grid)
    return [Image(smooth(intensity, sigma / settings.voxel), grid.affine) for sigma in settings.sigmas]


def _centred(values: Array) -> Array:
    return unit(values - values.mean(-1, keepdims=True))


@dataclass(frozen=True)
class PoseSearch:
    """The mean `greys`, a row for each blur, at (k, 3) `offsets` on shells around a shape of this `radius`."""

    radius: float
    offsets: Array
    greys: Array
    settings: PoseSearchSettings = field(default_factory=PoseSearchSettings)

    @classmethod
    def learn(cls, scans: Sequence[Pyramid], radius: float) -> "PoseSearch":
        """Learn from scans that are aligned to the mean shape."""
        offsets = np.vstack(
            [
                radius * r * directions(SHELL_SAMPLES, 3, 0.37 * k)
                for k, r in enumerate(np.linspace(*SHELL_RADII, PoseSearchSettings.shells))
            ]
        )
        greys = [[sample(each, offsets) for each in _blurred(scan, radius, PoseSearchSettings())] for scan in scans]
        return cls(radius, offsets, np.mean(greys, axis=0))

    def _starts(self, image: Image, count: int, rng: np.random.Generator) -> Array:
        """Draw centres where the mean grey values on the shells, which no rotation changes, match the shape's."""
        grid = image.grid.respaced(self.settings.centre_step * self.radius)
        places, shells = (
            grid.to_world(lattice(*map(np.arange, grid.shape))),
            (-1, self.settings.shells, len(self.offsets) // self.settings.shells // 2),
        )
        seen = self._greys_at(image, Rotation.identity(len(places)), places, 2).reshape(shells).mean(2)
        misfits = np.linalg.norm(seen - self.greys[0, ::2].reshape(shells).mean(2), axis=1)
        best = places[np.argsort(misfits)[: self.settings.centres]]
        return rng.choice(best, count) + rng.uniform(-0.5, 0.5, (count, 3)) * grid.spacing

    def _greys_at(self, image: Image, rotations: Rotation, centres: Array, stride: int = 1) -> Array:
        """Return the (n, k) grey values at the offsets under n poses."""
        matrices = (np.linalg.inv(image.affine)[:3, :3] @ rotations.as_matrix()).astype(np.float32)
        places = matrices @ self.offsets[::stride].T.astype(np.float32)
        places += (image.grid.to_index(centres) + 0.5)[..., None]
        return image.array.take(
            np.ravel_multi_index(tuple(places.astype(np.intp).swapaxes(0, 1)), image.array.shape, mode="clip")
        )

    def poses(self, scan: Pyramid) -> list[Array]:
        """Return the likeliest affines from the scan to the mean shape, the best first."""
        settings, rng, images = self.settings, np.random.default_rng(0), _blurred(scan, self.radius, self.settings)
        count = settings.population
        rotations, centres = Rotation.from_quat(rng.normal(size=(count, 4))), self._starts(images[0], count, rng)
        for generation in range(settings.generations + 1):
            blur = int(2 * generation > settings.generations)
            scores = _centred(self._greys_at(images[blur], rotations, centres)) @ _centred(self.greys[blur])
            best, spread = np.argsort(-scores), settings.narrowing**generation
            if generation == settings.generations:
                break
            # Each line of descent keeps its own best, so that a near miss does not crowd out the true pose.
            kept = best[: settings.survivors]
            if generation:
                kept = scores.reshape(len(kept), -1).argmax(1) + settings.children * np.arange(len(kept))
            parents, moved = (
                np.repeat(kept, settings.children),
                (np.arange(len(kept) * settings.children) % settings.children > 0)[:, None],
            )
            steps = rng.normal(0, spread, (2, len(parents), 3)) * moved
            rotations = Rotation.from_rotvec(settings.first_angle * steps[0]) * rotations[parents]
            centres = centres[parents] + settings.first_shift * self.radius * steps[1]
        chosen: list[int] = []
        for number in best[scores[best] >= scores[best[0]] - settings.tolerance]:
            if all(
                (rotations[number] * rotations[other].inv()).magnitude() > settings.distinct_angle for other in chosen
            ):
                chosen.append(number)
        return [np.linalg.inv(affine_from(rotations[k].as_matrix(), centres[k])) for k in chosen[: settings.poses]]
