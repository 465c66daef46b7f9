"""The `profiles` appearance: Gaussians on spherical profiles of locally orderless images (thesis 3.6)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy import ndimage

from ..correspondence.registration import Anchors
from ..geometry.filters import smooth
from ..geometry.image import Array, Grid, Image, lattice
from ..geometry.isosurface import mesh_logits
from ..geometry.mesh import Mesh
from ..progress import threaded
from ..shape.edges import ShapeModel
from .evidence import Cue
from .intensity import Source
from .stencil import directions

# The pooled covariance counts as this many cases. Normalised profiles alone are rank-deficient (Appendix B).
PRIOR_CASES = 6.0


@dataclass(frozen=True)
class ProfileSettings:
    """How profiles locate a shape, and how the narrow band then moves its border. Sigmas are in voxels."""

    locating_landmarks: int = 96
    locating_spreads: float = 0.7
    unseen_quantile: float = 0.9
    """Beyond the scan's edge, a candidate costs this quantile of the landmarks' best costs."""
    max_logit: float = 8.0
    mesh_sigma: float = 1.2
    band_sigma: float = 2.0
    band_level: float = 0.98
    grey_sigma: float = 0.6
    grey_bins: int = 64
    max_log_ratio: float = 3.0
    log_ratio_sigma: float = 0.7
    log_ratio_weight: float = 2.0


@dataclass(frozen=True)
class Descriptor:
    """Profiles at (f, d) voxel `offsets` on a grid of `spacing` mm.

    There is one feature image for each inner scale (in voxels), derivative up to `order`, and moment.
    """

    spacing: float
    offsets: Array
    scales: tuple[float, ...] = (0.5, 1.0, 2.0)
    order: int = 1
    moments: tuple[int, ...] = (1, 2)

    @classmethod
    def typical(cls, spacing: float, ndim: int, radius: float = 3, samples: int = 8) -> "Descriptor":
        """Return the thesis's settings (Tables 5.1, 6.4): second derivatives in 2D, six samples in 3D."""
        units = directions(samples, 2) if ndim == 2 else np.vstack([np.eye(3), -np.eye(3)])
        return cls(spacing, np.rint(radius * units).astype(int), order=2 if ndim == 2 else 1)

    def orderless_images(self, intensity: Array) -> Array:
        """Return the feature images, last axis; the outer scale is twice the inner."""
        orders = [o for o in product(range(self.order + 1), repeat=intensity.ndim) if sum(o) <= self.order]
        images = []
        for scale, derivative in product(self.scales, orders):
            response = smooth(intensity, scale, derivative)
            mean = smooth(response, 2 * scale)
            if 1 in self.moments:
                images.append(mean)
            if 2 in self.moments:
                images.append(np.sqrt(np.maximum(smooth(response**2, 2 * scale) - mean**2, 0)))
        return np.stack(images, -1)


class ProfileImage:
    """The profiles of one scan within the LPS box `bounds`."""

    def __init__(self, descriptor: Descriptor, scan: Source, bounds: Array) -> None:
        margin = int(np.abs(descriptor.offsets).max() + 3 * max(descriptor.scales))
        self.grid = Grid.covering(bounds[0], bounds[1], descriptor.spacing)
        self._padded = self.grid.padded(margin)
        images = descriptor.orderless_images(scan.render(self._padded))
        self._rows = images.reshape(-1, images.shape[-1])
        self._offsets, self._strides = descriptor.offsets, np.array(images.strides[:-1]) // images.strides[-2]

    def at(self, points: Array, offsets: Array | None = None) -> Array:
        """Return the (..., f, J) profiles at (..., d) points, each with absolute values that sum to 1."""
        steps = (self._offsets if offsets is None else offsets) @ self._strides
        profiles = self._rows.take(self._padded.nearest(points)[..., None] + steps, 0, mode="clip")
        profiles /= np.abs(profiles).sum(-2, keepdims=True) + np.float32(1e-6)
        return profiles


@dataclass(frozen=True)
class ProfileLevel:
    """For each landmark and feature image, the (n, J, f) mean profile and its (n, J, f, f) whitening matrix."""

    descriptor: Descriptor
    means: Array
    whiteners: Array

    @classmethod
    def learn(cls, descriptor: Descriptor, samples: Array) -> "ProfileLevel":
        """Estimate the Gaussians of Eq. 3.53 from (s, n, f, J) profiles, NaN where a landmark is missing."""
        profiles = samples.transpose(1, 3, 0, 2)
        counts = np.isfinite(profiles[..., :1]).sum(2, keepdims=True)
        means = np.nansum(profiles, 2, keepdims=True) / np.maximum(counts, 1)
        residuals = np.nan_to_num(profiles - means)
        scatter, degrees_of_freedom = residuals.swapaxes(2, 3) @ residuals, np.maximum(counts - 1, 0)
        pooled = scatter.sum(0) / np.maximum(degrees_of_freedom.sum(0), 1)
        size = pooled.shape[-1]
        floor = np.eye(size) * (0.02 * np.trace(pooled, axis1=1, axis2=2)[:, None, None] / size + 1e-7)
        covariances = (scatter + PRIOR_CASES * pooled) / (degrees_of_freedom + PRIOR_CASES) + floor
        whiteners = np.linalg.inv(np.linalg.cholesky(covariances)).swapaxes(2, 3)
        return cls(descriptor, means[:, :, 0].astype(np.float32), whiteners.astype(np.float32))

    def distances(self, profiles: Array, landmarks: Array | slice = slice(None)) -> Array:
        """Return the (n, m) energies (Eq. 3.53) of (n, m, f, J) profiles."""
        centred = np.ascontiguousarray(profiles.transpose(0, 3, 1, 2))
        centred -= self.means[landmarks, :, None]
        whitened = centred @ self.whiteners[landmarks]
        return np.einsum("njmf,njmf->nm", whitened, whitened)

    def costs(self, scan: Source, candidates: Array, which: Array, unseen_quantile: float) -> Array:
        points = candidates.reshape(-1, candidates.shape[-1])
        image = ProfileImage(self.descriptor, scan, np.array([points.min(0), points.max(0)]))
        step = max(1, 2000 // candidates.shape[1])
        chunks = [slice(start, start + step) for start in range(0, len(candidates), step)]
        costs = np.concatenate(
            list(threaded(lambda chunk: self.distances(image.at(candidates[chunk]), which[chunk]), chunks))
        )
        # Beyond the scan's edge the image has no say: a candidate there is as good as a fair match.
        seen = scan.grid.contains(candidates)
        fair = np.quantile(costs.min(1), unseen_quantile)
        return np.where(seen, costs, fair)

    def cost_maps(self, profiles: Array, landmarks: Array) -> Array:
        """Return the (k, v) energies of `landmarks` at the same (v, f, J) profiles, as two matrix products."""
        precisions = self.whiteners[landmarks] @ self.whiteners[landmarks].swapaxes(2, 3)
        pulls = np.einsum("kjab,kjb->kja", precisions, self.means[landmarks])
        squares = (profiles[:, :, None] * profiles[:, None]).reshape(len(profiles), -1)
        quadratic = precisions.transpose(0, 2, 3, 1).reshape(len(landmarks), -1) @ squares.T
        linear = pulls.swapaxes(1, 2).reshape(len(landmarks), -1) @ profiles.reshape(len(profiles), -1).T
        return quadratic - 2 * linear + (pulls * self.means[landmarks]).sum((1, 2))[:, None]


def sample_profiles(descriptors: Sequence[Descriptor], scan: Source, landmarks: Array) -> list[Array]:
    """Return one case's (n, f, J) profiles for each descriptor, NaN where a landmark is missing."""
    known = np.isfinite(landmarks[:, 0])
    points = np.where(known[:, None], landmarks, np.nanmean(landmarks, 0))
    bounds = np.array([points.min(0), points.max(0)])
    return [np.where(known[:, None, None], ProfileImage(d, scan, bounds).at(points), np.nan) for d in descriptors]


@dataclass(frozen=True)
class Profiles:
    """One set of Gaussians for each level of the fit, coarse to fine."""

    levels: tuple[ProfileLevel, ...]
    settings: ProfileSettings = field(default_factory=ProfileSettings)

    @property
    def search_spacing(self) -> float:
        return self.levels[0].descriptor.spacing

    def examine(self, scan: Source) -> "ProfileEvidence":
        return ProfileEvidence(self, scan)


class ProfileEvidence:
    confidence = plausibility = 1.0

    def __init__(self, model: Profiles, scan: Source) -> None:
        self._levels, self._settings, self.scan = model.levels, model.settings, scan

    def locate(self, shape: ShapeModel, anchors: Anchors) -> Array:
        """Slide the mean shape over the scan, each of some landmarks taking its best match nearby."""
        level = self._levels[0]
        low, high = self.scan.grid.bounds
        image = ProfileImage(level.descriptor, self.scan, np.array([low, high]))
        grid = Grid.covering(low, high, level.descriptor.spacing * (shape.mean.shape[1] - 1))
        centres = grid.to_world(lattice(*map(np.arange, grid.shape)))
        chosen = np.unique(np.linspace(0, len(shape.mean) - 1, self._settings.locating_landmarks).astype(int))
        chunks = np.array_split(centres, len(centres) // 1000 + 1)
        maps = np.hstack([level.cost_maps(image.at(chunk), chosen) for chunk in chunks])
        total = np.zeros(len(centres))
        for landmark, costs in zip(chosen, maps, strict=True):
            window = (
                2 * np.rint(self._settings.locating_spreads * shape.spread[landmark, ::-1] / grid.spacing).astype(int)
                + 1
            )
            nearby = ndimage.minimum_filter(costs.reshape(grid.shape), window).ravel()
            typical = np.median(nearby)
            places = centres + shape.mean[landmark]
            total += np.where(grid.contains(places), np.minimum(nearby[grid.nearest(places)] - typical, 0), 0)
        return shape.mean + centres[smooth(total.reshape(grid.shape), 1).argmin()]

    def costs(self, level: int, landmarks: Array, candidates: Array, which: Array) -> Array:
        return self._levels[level].costs(self.scan, candidates, which, self._settings.unseen_quantile)

    def mismatch(self, landmarks: Array, energies: Array) -> Array:
        return np.log(energies + 1e-3)

    def revised(self, guess: Image, impose: Callable[[Image], Image]) -> "ProfileEvidence":
        return self

    def reconsidered(self, guess: Image, claim: Array, impose: Callable[[Image], Image], runs: int) -> Image:
        return impose(guess)

    def cues(self) -> list[Cue]:
        return []

    def finished(self, field: Image) -> Image:
        return field

    def fused_with(self, other: "ProfileEvidence", warp: Callable[[Image, Grid], Array]) -> "ProfileEvidence":
        return self

    def narrow_band(self, mesh: Mesh) -> Image:
        """Move the border by up to about a voxel, by this scan's own grey values just inside and outside it."""
        spacing, settings = self._levels[-1].descriptor.spacing, self._settings
        grid = Grid.covering(mesh.vertices.min(0) - 8 * spacing, mesh.vertices.max(0) + 8 * spacing, spacing)
        odds, count = mesh_logits(mesh, grid, settings.mesh_sigma, settings.max_logit), settings.grey_bins
        bins = np.clip(smooth(self.scan.render(grid), settings.grey_sigma) * count, 0, count - 1).astype(np.intp)
        nearness, limit = smooth(odds, settings.band_sigma), settings.band_level * settings.max_logit
        inner, outer = (
            smooth(np.bincount(bins[side], minlength=count) / max(int(side.sum()), 1), 1) + 1e-3
            for side in ((odds > 0) & (nearness < limit), (odds < 0) & (nearness > -limit))
        )
        ratios = np.clip(np.log(inner / outer), -settings.max_log_ratio, settings.max_log_ratio)[bins]
        return Image(odds + settings.log_ratio_weight * smooth(ratios, settings.log_ratio_sigma), grid.affine)
