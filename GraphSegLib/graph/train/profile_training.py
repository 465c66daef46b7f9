"""Training the `profiles` appearance of a graph, and its rho."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...appearance.evidence import Evidence
from ...appearance.intensity import Pyramid
from ...appearance.profiles import Descriptor, ProfileLevel, Profiles, sample_profiles
from ...geometry.image import Array
from ...geometry.pose import align
from ...progress import Progress, span, threaded
from ...shape.edges import ShapeModel, edge_vectors, learn_shape
from ..model import Level
from .rho import LeftOut, choose_rho

# Each level's voxel as a share of the shape's radius, by dimension.
SPACINGS = {2: (1 / 22, 1 / 45, 1 / 90), 3: (1 / 14, 1 / 28, 1 / 45)}
CANDIDATES = {2: 150, 3: 200}
LEFT_OUT_CASES = {2: 16, 3: 4}


def plan_profiles(frame: float, finest: float, ndim: int) -> tuple[list[Descriptor], list[Level]]:
    """Derive the levels from the shape's radius `frame` and the data's `finest` spacing."""
    spacings = [max(frame * share, finest * least) for share, least in zip(SPACINGS[ndim], (1.5, 1, 1), strict=True)]
    descriptors = [Descriptor.typical(spacing, ndim) for spacing in spacings]
    radius = 6 if ndim == 2 else 3
    levels = [Level(step, radius * step, 0, CANDIDATES[ndim], 12) for step in spacings]
    first = spacings[0]
    return descriptors, [Level(first, 3 * first, 3, 2 * CANDIDATES[ndim], 12), *levels[1:]]


def expected_energies(
    shape: ShapeModel, aligned: Array, profiles: Profiles, samples: Sequence[Array], levels: Sequence[Level]
) -> list[tuple[float, float]]:
    """Return each level's mean shape and appearance energy over the training cases (Eqs. 4.43, 4.44)."""
    residuals = edge_vectors(aligned, shape.edges) - shape.edge_means
    return [
        (
            float(
                np.nansum(np.einsum("sti,tij,stj->st", residuals, shape.precisions(level.step), residuals))
                / len(aligned)
            ),
            float(np.nanmean(model.distances(seen.swapaxes(0, 1)), 1).sum()),
        )
        for level, model, seen in zip(levels, profiles.levels, samples, strict=True)
    ]


def train_profiles(
    scans: Sequence[Pyramid],
    shapes: Array,
    edges: Array,
    descriptors: Sequence[Descriptor],
    levels: Sequence[Level],
    method: str,
    sliding: bool,
    progress: Progress,
) -> tuple[Profiles, tuple[Level, ...]]:
    """Learn from scans and their (s, n, d) shapes. With `sliding`, landmarks may slide along the border unpunished."""
    cases = range(len(scans))
    sampled = threaded(
        lambda c: sample_profiles(descriptors, scans[c], shapes[c]), cases, span(progress, 0, 0.3), "sampling"
    )
    samples = [np.array(level) for level in zip(*sampled, strict=True)]
    profiles = Profiles(tuple(map(ProfileLevel.learn, descriptors, samples)))

    aligned, placed = align(shapes, "similarity")[0], align(shapes, "translation")[0]
    expected = expected_energies(learn_shape(aligned, placed, edges), aligned, profiles, samples, levels)

    def evidence(case: int, number: int) -> Evidence:
        return Profiles((ProfileLevel.learn(descriptors[number], np.delete(samples[number], case, 0)),)).examine(
            scans[case]
        )

    # A case that alone holds some landmark cannot be left out.
    spare = [case for case in cases if np.isfinite(np.delete(shapes, case, 0)).any(0).all()]
    left_out = [
        LeftOut(
            shapes[case],
            learn_shape(np.delete(aligned, case, 0), np.delete(placed, case, 0), edges),
            partial(evidence, case),
        )
        for case in spare[:: len(spare) // (LEFT_OUT_CASES[shapes.shape[2]] + 1) + 1]
    ]
    return profiles, choose_rho(left_out, levels, method, expected, sliding, span(progress, 0.4, 1))
