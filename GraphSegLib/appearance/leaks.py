"""Telling a leak from a lobe. Both reach beyond a stiffly fitted mean shape, but a leak hangs on by a narrow neck."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..correspondence.registration import Target, deform, place
from ..geometry import masks
from ..geometry.filters import resample, smooth
from ..geometry.image import Array, Image
from ..geometry.isosurface import isosurface, rasterise
from ..geometry.mesh import Mesh
from .intensity import Source


@dataclass(frozen=True)
class LeakGuard:
    """The (n, 3) vertices of the `mean` shape. Lengths are in the outline's voxels, and shares are of its volume."""

    mean: Array
    reaches: tuple[float, ...] = (8, 4)
    sigma: float = 1.5
    near_level: float = 0.02
    body_level: float = 0.1
    min_share: float = 0.004
    neck: float = 0.4
    """A neck is narrow if its area is under this many times the piece's volume to the power 2/3."""
    unlike_neck: float = 1.35
    unlike_grey: float = 0.125
    """For a piece whose grey value differs from the region's by `unlike_grey`, that limit is `unlike_neck` higher."""

    def pruned(self, scan: Source, outline: Image, located: Image, cells: Array) -> Image:
        """Return the log-odds `outline` without the leaks that it has grown since it was `located`."""
        grid, inside, outside = outline.grid, outline.array > 0, outline.array.min()
        near = smooth(resample(located.padded(1, outside), grid) > 0, self.sigma) > self.near_level
        least, mean = self.min_share * np.count_nonzero(inside), Mesh(self.mean, cells)
        if np.count_nonzero(inside & ~near) < least or np.count_nonzero(inside & near) < least:
            return outline
        trunk = isosurface(outline.with_array(np.where(near, outline.array, outside)), closed=False)
        target = Target(trunk, mean, 1, scan.grid)
        body = smooth(rasterise(deform(place(mean, target), target, self.reaches), grid), self.sigma) > self.body_level
        pieces, sizes = masks.pieces(inside & ~body)
        necks = np.bincount(
            ndimage.grey_dilation(pieces, footprint=ndimage.generate_binary_structure(3, 1))[inside & body],
            minlength=len(sizes),
        )
        greys = scan.render(grid)
        usual, leaks = np.median(greys[inside & body]), np.zeros(len(sizes), bool)
        for piece in np.flatnonzero(sizes > least):
            unlike = min(abs(np.median(greys[pieces == piece]) - usual) / self.unlike_grey, 1)
            leaks[piece] = necks[piece] < (self.neck + self.unlike_neck * unlike) * sizes[piece] ** (2 / 3)
        if not leaks.any():
            return outline
        return outline.with_array(np.where(ndimage.maximum_filter(leaks[pieces], 3), outside, outline.array))
