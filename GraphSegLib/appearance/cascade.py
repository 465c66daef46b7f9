"""The learned appearance of a region: passes from coarse to fine, each correcting the one before.

A pass gives the log-odds that each voxel is inside. The first, the locator, searches the whole scan;
the others work in a band around the border found so far, and see that estimate among their features.
"""

import dataclasses
from dataclasses import dataclass
from functools import partial, reduce
from operator import call

import numpy as np
from scipy import ndimage
from scipy.special import expit

from ..geometry import masks
from ..geometry.filters import resample, smooth
from ..geometry.image import Array, Grid, Image
from ..progress import threaded
from .intensity import Source
from .network import Network, class_log_odds
from .stencil import Channel, Features, FeatureSettings, image_sources, reach, squash


@dataclass(frozen=True)
class CascadeSettings:
    """The numbers that a pass was trained with. Fields that end in `logit` are log-odds, and sigmas are in voxels."""

    features: FeatureSettings = dataclasses.field(default_factory=FeatureSettings)
    max_logit: float = 8.0
    doubtful_logit: float = 4.0
    """Voxels between those that the network decided are decided too if they interpolate to less than this."""
    confident_logit: float = 3.0
    possible_logit: float = -1.0
    core_logit: float = 2.0
    """Above this, voxels give the structure's grey values; nearer to 0, they always lie in the band."""
    attached_logit: float = -2.0
    attached_window: int = 5
    stray_share: float = 0.04
    band_level: float = 0.02
    brightness_floor: float = 0.02
    contrast_sigma: float = 0.6
    contrast_floor: float = 0.04
    position_extents: float = 3.0
    spread_gain: float = 8.0
    empty_logit: float = -5.0
    """The first pass looks no closer where a sparse look gives every structure less than this."""
    rival_margin: int = 24
    """Rivals are kept for so many voxels around a region: further than the later passes follow its border."""
    outer_margin: int = 2
    """The first pass makes its feature images for up to so many voxels beyond the scan."""


def confident_share(logits: Array, settings: CascadeSettings) -> float:
    """Return the share of what a pass found that it is confident of. It is low on scans unlike the training scans."""
    possible = int(np.count_nonzero(logits > settings.possible_logit))
    return int(np.count_nonzero(logits > settings.confident_logit)) / max(possible, 1)


def without_strays(field: Image, pieces: int, settings: CascadeSettings) -> Image:
    """Clear the log-odds apart from the largest `pieces`, and crop to those."""
    inside = field.array > 0
    if not inside.any():
        return field
    # Nothing beyond the doubtful voxels can stay, and a small structure fills little of the field.
    field = field.crop(masks.bounding_box(field.array > settings.attached_logit, settings.attached_window))
    inside = field.array > 0
    kept = masks.largest_pieces(inside, pieces, settings.stray_share)
    # Doubtful voxels that hang on the structure stay: the next pass may confirm a thin lobe there.
    attached = ndimage.binary_propagation(kept, mask=field.array > settings.attached_logit)
    near = ndimage.maximum_filter(attached, settings.attached_window)
    logits = np.where(attached, field.array, np.minimum(field.array, settings.attached_logit))
    return field.with_array(np.where(near, logits, np.float32(-settings.max_logit))).crop(masks.bounding_box(near, 1))


@dataclass(frozen=True)
class Estimate:
    """An earlier pass's log-odds `field`, with where this patient's structure is and what its grey values are.

    `brightness` is the structure's own nearby, against which neither the patient's nor the coil's matters.
    `rivals` are the first pass's greatest log-odds of any other structure, if the model knows others.
    """

    field: Image
    centre: Array
    extent: Array
    median: float
    spread: float
    brightness: Image
    rivals: Image | None

    @classmethod
    def of(cls, source: Source, field: Image, rivals: Image | None, settings: CascadeSettings) -> "Estimate":
        logits, intensity = field.array, source.render(field.grid)
        centre, extent = masks.moments(field.with_array(logits >= min(0, logits.max())))
        low, median, high = np.percentile(
            intensity[logits >= min(settings.core_logit, logits.max())], [25, 50, 75]
        ).tolist()
        inside, sigma = expit(logits), extent.mean() / 2 / field.grid.spacing
        deviation = np.clip(intensity - median, low - high, high - low) * inside
        brightness = field.with_array(
            median + smooth(deviation, sigma) / (smooth(inside, sigma) + settings.brightness_floor)
        )
        return cls(field, centre, extent, median, high - low, brightness, rivals)


@dataclass(frozen=True)
class Layout:
    """Where a pass looks: voxels of `spacing` (x, y, z), within about `band` mm of the previous border."""

    spacing: Array
    channels: tuple[Channel, ...]
    band: float
    settings: CascadeSettings

    def whole_scan(self, source: Source) -> Features:
        """Return the features of a pass that has no earlier estimate."""
        core, margin = source.grid.respaced(self.spacing), np.minimum(reach(self.channels), self.settings.outer_margin)
        sources = image_sources(source.render(core.padded(margin)), self.settings.features)
        return Features(self.channels, sources, core, margin=margin)

    def band_around(self, source: Source, prior: Image) -> tuple[Image, Array]:
        """Return the prior on the grid that this pass labels, in step with the scan's voxels, and the band on it."""
        (first, last), settings = source.grid.bounds, self.settings
        inner = prior.grid.window(
            masks.bounding_box(prior.array >= min(settings.possible_logit, prior.array.max()))
        ).bounds
        start = first + np.floor((inner[0] - self.band - first) / self.spacing) * self.spacing
        core = Grid.covering(np.maximum(start, first), np.minimum(inner[1] + self.band, last), self.spacing)
        logits = resample(prior, core)
        nearness = smooth(logits > 0, self.band / 2 / core.spacing)
        band = (np.abs(nearness - 0.5) < 0.5 - settings.band_level) | (np.abs(logits) < settings.core_logit)
        return Image(logits, core.affine), band

    def features(self, source: Source, estimate: Estimate, core: Grid) -> Features:
        """Return the features, on any window `core` of this pass's grid, of a pass that follows `estimate`."""
        grid, settings = core.padded(reach(self.channels)), self.settings
        priors = (partial(resample, each, grid) for each in (estimate.field, estimate.brightness))
        intensity, logits, brightness = threaded(call, [partial(source.render, grid), *priors])
        contrast = np.subtract(smooth(intensity, settings.contrast_sigma), brightness, out=brightness)
        contrast = squash(np.divide(contrast, settings.contrast_floor + estimate.spread / 2, out=contrast))

        def extras(indices: Array) -> Array:
            position = (core.to_world(indices) - estimate.centre) / (settings.position_extents * estimate.extent)
            greys = [2 * estimate.median - 1, settings.spread_gain * estimate.spread - 1]
            return np.c_[position, np.tile(greys, (len(indices), 1))]

        sources = image_sources(intensity, settings.features) | {
            "contrast": lambda: contrast,
            "likeness": lambda: 1 - 2 * np.abs(contrast),
            "odds": lambda: logits / settings.max_logit,
            "inside": lambda: np.tanh(logits / 2),
        }
        if (rivals := estimate.rivals) is not None:
            sources["rivals"] = lambda: np.tanh(resample(rivals, grid) / 4)
        return Features(self.channels, sources, core, extras)


def every_other(array: Array) -> Array:
    return array[(slice(None, None, 2),) * array.ndim]


def _doubled(sparse: Array, shape: tuple[int, ...]) -> Array:
    """Return the array of this shape whose every other voxel is given."""
    return resample(Image(sparse, np.diag([2.0] * sparse.ndim + [1])), Grid(shape, np.eye(sparse.ndim + 1)))


@dataclass(frozen=True)
class Pass:
    """With `softmax`, the network's outputs are classes that exclude each other; else each is a log-odds already."""

    layout: Layout
    network: Network
    softmax: bool = False

    def _log_odds(self, features: Features, voxels: Array) -> Array:
        """Return the (outputs, n) log-odds at flat indices."""
        limit = self.layout.settings.max_logit

        def answer(chunk: Array) -> Array:
            values = self.network(chunk)
            return (class_log_odds(values.T).T if self.softmax else values).clip(-limit, limit)

        return features.predict(answer, voxels).T

    def _sparse(self, features: Features, step: int, band: Array, known: list[Array]) -> list[Array]:
        """Return each output's log-odds on every `step`th voxel: asked in the `band`, and elsewhere as `known`."""
        places = np.ravel_multi_index(tuple(step * each for each in np.nonzero(band)), features.core.shape)
        for logits, answers in zip(known, self._log_odds(features, places), strict=True):
            logits[band] = answers
        return known

    def decide(self, features: Features, band: Array, known: list[Array], exact: int) -> list[Image]:
        """Return each output's log-odds. The `band`, and those that are `known` outside it, have every other voxel.

        The network is asked in the band, and then at the other voxels where the first `exact` leave a doubt.
        """
        core, limit = features.core, self.layout.settings.doubtful_logit
        fields = [_doubled(each, core.shape) for each in self._sparse(features, 2, band, known)]
        doubtful = reduce(np.logical_or, (np.abs(logits) < limit for logits in fields[:exact]))
        every_other(doubtful)[band] = False
        return [Image(logits, core.affine) for logits in self._sparse(features, 1, doubtful, fields)]

    def nothing(self, band: Array) -> list[Array]:
        """Return log-odds, shaped like `band`, that deny every structure."""
        return [np.full(band.shape, -self.layout.settings.max_logit, np.float32) for _ in self.network.biases[-1]]

    def locate(self, source: Source, exact: int) -> list[Image]:
        """Return each output's log-odds over the whole scan; all but the first `exact` only roughly."""
        features = self.layout.whole_scan(source)
        even = every_other(np.ones(features.core.shape, bool))
        rough = self._sparse(features, 4, every_other(even), self.nothing(every_other(even)))
        possible = ndimage.maximum_filter(reduce(np.maximum, rough) > self.layout.settings.empty_logit, 3)
        band = _doubled(possible, even.shape) > 0.5
        every_other(band)[...] = False
        return self.decide(features, band, [_doubled(each, even.shape) for each in rough], exact)

    def refine(self, source: Source, estimate: Estimate, within: Array | None = None) -> Image:
        """Return the log-odds, decided anew in the band around the estimate's border; if given, `within` bounds."""
        logits, band = self.layout.band_around(source, estimate.field)
        box = logits.grid.box_around(logits.grid.bounds if within is None else within)
        features = self.layout.features(source, estimate, logits.grid.window(box))
        limit = np.float32(self.layout.settings.max_logit)
        known = np.where(every_other(logits.array[box]) > 0, limit, -limit)
        logits.array[box] = self.decide(features, every_other(band[box]), [known], 1)[0].array
        return logits
