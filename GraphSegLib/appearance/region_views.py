"""Views of a case with labelled structures, whose own tissue changes too: by fat, contrast agent and lesions."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from ..geometry import masks
from ..geometry.filters import resample, sample, smooth
from ..geometry.image import Array, Grid, Image
from .anomalies import Extremity, blob_beside, diffuse_lesions, focal_lesions
from .augmentation import Variation, View, random_pose
from .intensity import GreyScale, Pyramid

# By dimension: solid lesions that fill half of a structure teach a radiograph's model to leak.
FOCAL_SHARE, DIFFUSE_SHARE = 0.35, {2: 0.0, 3: 0.15}
FADED_SHARE, MAX_FADING = {2: 0.0, 3: 0.1}, 0.6
"""How often, and how far, a whole structure fades towards its surroundings, as a fatty one does."""
LOOKALIKE_SHARE = 0.2
"""How often another structure takes on the grey value of the one that a view is centred on."""
ROTATION = 0.12
ENOUGH_CASES, GUESSED_TISSUE, GUESSED_BRIGHT = 6, 0.1, 0.4
# By dimension: a view is deformed by up to this share of the structure's diameter, over this share of it.
BENDS = {2: (0.07, 0.55), 3: (0.11, 0.7)}

type Box = tuple[slice, ...]


class Truth:
    """One structure of a case: how much of each voxel it fills, its diameter, points inside, and its grey value."""

    def __init__(self, filled: Image, scan: Pyramid) -> None:
        self.filled, ndim = Pyramid(filled, compact=True), filled.ndim
        self.volume = float(filled.array.sum()) * filled.grid.voxel_size
        self.occupied = self.filled.grid.window(masks.bounding_box(self.filled.image.array > 0))
        self.size = masks.diameter(self.volume, ndim)
        coarse = self.filled.level(np.full(ndim, self.size / 20))
        self.inside = coarse.grid.to_world(np.argwhere(coarse.array >= coarse.array.max() / 2))
        self.grey = float(np.median(sample(scan.level(scan.grid.spacing, self.occupied.bounds), self.inside)))

    def blurred(self, grid: Grid) -> Array:
        """Return `filled` on a grid, with an edge as soft as the scanner's."""
        return smooth(self.filled.render(grid), 0.6 * self.filled.grid.spacing / grid.spacing)


@dataclass(frozen=True)
class LabelledScan:
    """A training scan with its structures by label value, and the voxels whose class is unknown."""

    scan: Pyramid
    truths: Mapping[int, Truth]
    ignored: Pyramid | None = None


def scarcity(cases: int) -> float:
    """Return how much of the variation between patients so few cases fail to show: 1 for one, 0 for enough."""
    return max(1 - (cases - 1) / (ENOUGH_CASES - 1), 0.0)


def measure_variation(
    cases: Sequence[LabelledScan], label: int, grey: GreyScale, unenhanced: bool = False
) -> Variation:
    """Return how much the structure differs between the cases that have it."""
    inner, outer, sizes = [], [], []
    for case in cases:
        if (truth := case.truths.get(label)) is not None:
            level = truth.filled.level(np.full(case.scan.grid.ndim, truth.size / 30))
            intensity, inside = case.scan.render(level.grid), level.array >= level.array.max() / 2
            sizes.append(truth.size)
            inner.append(np.median(intensity[inside]))
            outer.append(np.median(intensity[~inside] if not inside.all() else intensity))
    lacking = scarcity(len(sizes))
    return Variation(
        size=float(np.median(sizes)),
        rotation=ROTATION,
        calibrated=grey.window is not None,
        stretch=float(np.clip(max(1.3 * np.log(sizes).std(), 0.2 * lacking), 0.09, 0.16)),
        tissue_deviation=float(np.hypot(np.std(inner), GUESSED_TISSUE * lacking)),
        lesion_contrast=float(np.median(np.subtract(outer, inner))),
        window=grey.window if unenhanced else None,
        bright_share=GUESSED_BRIGHT * lacking * (grey.window is not None),
    )


def _tissue_change(truth: Truth, variation: Variation, rng: np.random.Generator) -> Image | float:
    """Return what is added to a structure's grey values."""
    shift, chance = rng.normal(0, variation.tissue_deviation) * (rng.random() < 0.5), rng.random()
    if chance > 1 - FADED_SHARE[ndim := truth.filled.grid.ndim] and variation.lesion_contrast:
        return variation.lesion_contrast * MAX_FADING * rng.uniform(0.4, 1)
    if not variation.lesion_contrast or chance > FOCAL_SHARE + DIFFUSE_SHARE[ndim]:
        return shift
    size, grid = variation.size, truth.filled.grid.respaced(variation.size / 30)
    lesions = focal_lesions(truth.inside, grid, size, rng) if chance < FOCAL_SHARE else diffuse_lesions(grid, size, rng)
    return lesions.with_array((shift + variation.lesion_contrast * lesions.array).astype(np.float32))


class RegionView(View):
    """Its pose and field of view are chosen around the structure `centred`; it may be `bent` too."""

    def __init__(
        self,
        case: LabelledScan,
        variations: Mapping[int, Variation],
        centred: int,
        bent: bool,
        rng: np.random.Generator,
    ) -> None:
        inside, variation = case.truths[centred].inside, variations[centred]
        pose = random_pose(inside.mean(0), variation.rotation, variation.stretch, rng)
        super().__init__(case.scan, pose, variation, rng)
        if bent:
            amplitude, wavelength = (share * variation.size for share in BENDS[inside.shape[1]])
            self.bend(amplitude * rng.uniform(0.4, 1), wavelength, rng)
        self.cut_near(np.array([inside.min(0), inside.max(0)]), rng)
        self.case, self._extremities = case, dict[int, Extremity]()
        self._changes = {label: _tissue_change(truth, variations[label], rng) for label, truth in case.truths.items()}
        own = self._changes[centred]
        grey = case.truths[centred].grey + (float(np.median(own.array)) if isinstance(own, Image) else own)
        self._lookalikes = {
            label: (rng.normal(grey, 0.025), rng.uniform(0.6, 0.9))
            for label in case.truths
            if label != centred and rng.random() < LOOKALIKE_SHARE
        }
        bright = variation.bright_share and rng.random() < variation.bright_share
        self._bright = blob_beside(inside, variation.size, rng) if bright else None

    def shows(self, label: int) -> bool:
        """Tell whether the structure is labelled, and mostly within the field of view."""
        truth, (low, high) = self.case.truths.get(label), self._limits
        return truth is not None and bool(((truth.inside >= low) & (truth.inside <= high)).all(1).mean() > 0.3)

    def bounds_of(self, label: int) -> Array:
        """Return about where the structure lies in this view."""
        return self.case.truths[label].filled.grid.moved(self.pose).bounds

    def drawn_out(self, label: int, rng: np.random.Generator) -> "RegionView":
        """Return this view with one end of a structure longer than it is."""
        truth, view = self.case.truths[label], copy(self)
        view._extremities = {label: Extremity.draw(self.scan, truth.filled, truth.inside, truth.size, rng)}
        return view

    def extremity_base(self, label: int) -> Array | None:
        """Return the place from which the structure was drawn out, if it was."""
        return self.placed(self._extremities[label].start) if label in self._extremities else None

    def _box(self, region: Grid, grid: Grid) -> Box:
        reach = (self.warp.reach if self.warp else 0) + 2 * grid.spacing.max()
        return grid.box_around(region.moved(self.pose).bounds, reach)

    def truth(self, label: int, grid: Grid) -> Array:
        """Return the share of each voxel that the structure fills."""
        truth, own = np.zeros(grid.shape, np.float32), self.case.truths[label]
        window = grid.window(box := self._box(own.occupied, grid))
        truth[box] = self._drawn(self._shown(own.filled, window), window)
        if (extremity := self._extremities.get(label)) is not None:
            box = self._box(extremity.tissue.grid, grid)
            truth[box] = np.maximum(truth[box], self._drawn(extremity.truth.level(grid.spacing), grid.window(box)))
        return truth

    def known(self, grid: Grid) -> Array | bool:
        """Tell which voxels have a known class."""
        return self.case.ignored is None or self._drawn(self._shown(self.case.ignored, grid), grid) < 0.5

    def _change(self, label: int, grid: Grid) -> Array | float:
        change = self._changes[label]
        return resample(change, grid) if isinstance(change, Image) else change

    def _tissue(self, scan: Image) -> Image:
        intensity, grid = scan.array.copy(), scan.grid
        if self._bright is not None:
            window = grid.window(box := grid.box_around(self._bright.grid.bounds))
            taken = sum(truth.blurred(window) for truth in self.case.truths.values())
            intensity[box] += resample(self._bright, window) * np.maximum(1 - 2 * taken, 0) * (1 - intensity[box])
        for label, truth in self.case.truths.items():
            if not (self._changes[label] or label in self._lookalikes):
                continue
            window = grid.window(box := grid.box_around(truth.occupied.padded(2).bounds))
            if label in self._lookalikes:
                grey, share = self._lookalikes[label]
                intensity[box] += share * (grey - intensity[box]) * truth.filled.render(window) ** 2
            else:
                intensity[box] += self._change(label, window) * truth.blurred(window)
        for label, extremity in self._extremities.items():
            window = grid.window(box := grid.box_around(extremity.tissue.grid.padded(2).bounds))
            filled, own = extremity.truth.render(window), self.case.truths[label].filled.render(window)
            tissue = extremity.tissue.render(window) + self._change(label, window) * smooth(filled, 0.6)
            # The tissue brings its own edge along.
            intensity[box] += np.minimum(2.5 * smooth(filled, 0.7), 1) * (1 - own) * (tissue - intensity[box])
        return scan.with_array(intensity)
