"""The last, local search for named points: correlation with each one's mean patch.

It beats the votes where anatomy is rigid and sharp, as bone is; training keeps it only then.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..geometry.filters import sample, smooth
from ..geometry.image import Array, Grid, Image, lattice
from .intensity import Source

HALF_WIDTH = {2: 6, 3: 3}


def _window(shape: tuple[int, ...]) -> Array:
    """Return the weights, which sum to 1, of a patch's voxels: its middle counts most."""
    weights = np.exp(-1.5 * (lattice(*[np.linspace(-1, 1, n) for n in shape]) ** 2).sum(1))
    return (weights / weights.sum()).reshape(shape)


def _correlated(blocks: Array, kernels: Array) -> Array:
    """Correlate (n, ...) blocks with kernels, wherever those fit inside."""
    shape, axes = blocks.shape[1:], tuple(range(1, blocks.ndim))
    full = np.fft.irfftn(np.fft.rfftn(blocks, shape, axes) * np.fft.rfftn(kernels, shape, axes).conj(), shape, axes)
    return full[(slice(None), *(slice(n - k + 1) for n, k in zip(shape, kernels.shape[1:], strict=True)))]


@dataclass(frozen=True)
class Patches:
    """The (n, ...) `means` of the patches around the landmarks, with a deviation of 1, in voxels of `spacing` mm.

    A correlation of 0 costs `weight`. Patches are blurred by `sigma` voxels, and flat below a contrast of `floor`.
    """

    spacing: float
    means: Array
    search_voxels: int = 4
    weight: float = 40.0
    sigma: float = 0.6
    floor: float = 0.004

    def _blocks(self, scan: Source, landmarks: Array, half: int) -> Array:
        """Return the grey values up to `half` voxels around each landmark, indexed [landmark, x, y, z]."""
        margin, ndim = (half + 2) * self.spacing, landmarks.shape[1]
        grid = Grid.covering(np.nanmin(landmarks, 0) - margin, np.nanmax(landmarks, 0) + margin, self.spacing)
        image = Image(smooth(scan.render(grid), self.sigma), grid.affine)
        offsets = lattice(*[np.arange(-half, half + 1) * self.spacing] * ndim)
        return sample(image, np.nan_to_num(landmarks)[:, None] + offsets).reshape(-1, *[2 * half + 1] * ndim)

    @classmethod
    def learn(cls, scans: Sequence[Source], shapes: Array, spacing: float) -> "Patches":
        """Learn from scans and (s, n, d) shapes, both aligned to the mean shape."""
        (count, ndim), blank = shapes.shape[1:], cls(spacing, np.zeros(0))
        window = _window((2 * HALF_WIDTH[ndim] + 1,) * ndim)

        def standardised(patches: Array) -> Array:
            centred = patches - (patches @ window.ravel())[:, None]
            return centred / np.sqrt(centred**2 @ window.ravel() + blank.floor**2)[:, None]

        total = np.zeros((count, window.size))
        for scan, shape in zip(scans, shapes, strict=True):
            total += standardised(blank._blocks(scan, shape, HALF_WIDTH[ndim]).reshape(count, -1)) * np.isfinite(
                shape[:, :1]
            )
        return cls(spacing, standardised(total).reshape(count, *window.shape).astype(np.float32))

    def costs(self, scan: Source, landmarks: Array, candidates: Array, which: Array) -> Array:
        """Return the (k, m) costs of the landmarks `which` at (k, m, d) `candidates` near them."""
        window = _window(self.means.shape[1:])[None]
        blocks = self._blocks(scan, landmarks[which], len(window.T) // 2 + self.search_voxels).astype(float)
        variances = _correlated(blocks**2, window) - _correlated(blocks, window) ** 2
        correlations = _correlated(blocks, self.means[which] * window) / np.sqrt(variances + self.floor**2)
        places = (candidates - landmarks[which, None]) / self.spacing + self.search_voxels
        found = [
            ndimage.map_coordinates(*each, order=2, mode="nearest")
            for each in zip(correlations, places.swapaxes(1, 2), strict=True)
        ]
        return self.weight * (1 - np.array(found))
