"""Training a subdivision on label maps; it needs no images."""

from collections.abc import Sequence

import numpy as np

from ..appearance.augmentation import random_pose
from ..appearance.network import softmax_gradient, train_network
from ..appearance.sampling import draw_examples
from ..appearance.stencil import Recipe, build_channels
from ..geometry.image import Array, Image
from ..progress import Progress, silent, span
from .model import Subdivision, SubdivisionSettings, coarse_occupancy, shape_features, to_frame
from .scheme import Scheme

# Rows are (feature image, blur, {radius: samples}), in voxels.
RECIPE: Recipe = (
    ("inside", 0.8, {2: 12, 4: 20}),
    ("inside", 1.5, {6.5: 32, 9.5: 36}),
    ("inside", 2.8, {13: 40, 18: 40, 24: 40}),
)
HIDDEN, VIEWS, SAMPLES, STEPS = (192, 96), 800, 600_000, 6000
ROTATION, STRETCH, DROPOUT = 0.1, 0.1, 0.2


def learn_subdivision(
    cases: Sequence[Image], scheme: Scheme, effort: float = 1.0, seed: int = 0, progress: Progress = silent
) -> Subdivision:
    """Learn from 3D label maps whose values are those of the scheme's parts, and 0 outside."""
    settings, rng = SubdivisionSettings(), np.random.default_rng(seed)
    channels, count = build_channels(RECIPE, np.full(3, settings.voxel)), max(round(VIEWS * effort), len(cases))
    wholes = [coarse_occupancy(case.with_array(case.array > 0), settings) for case in cases]

    def examples(case: int, per_view: int, rng: np.random.Generator) -> tuple[Array, Array]:
        pose = random_pose(np.zeros(3), ROTATION, STRETCH, rng)
        pose = to_frame(wholes[case].moved(pose)) @ pose
        features, inside = shape_features(wholes[case].moved(pose), channels, settings)
        voxels = rng.choice(inside, per_view)
        points = features.core.to_world(np.transpose(np.unravel_index(voxels, features.core.shape)))
        values = cases[case].array.flat[cases[case].grid.moved(pose).nearest(points)]
        return features.at(voxels[values > 0]), (values[values > 0, None] == scheme.values).astype(np.float32)

    views, per_view = [view % len(cases) for view in range(count)], round(SAMPLES * effort / count) + 1
    features, targets = draw_examples(examples, views, per_view, rng, span(progress, 0, 0.5))
    layers, steps = (*HIDDEN, len(scheme.parts)), round(STEPS * effort)
    network = train_network(features, targets, layers, softmax_gradient, steps, rng, span(progress, 0.5, 1), DROPOUT)
    return Subdivision(scheme, channels, network, len(cases))
