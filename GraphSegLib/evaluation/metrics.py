"""How far a result is from the truth: overlap, surface distances and the SLIVER07 score (thesis 5.2, 5.6, 6.6.4)."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..geometry import curves, masks
from ..geometry.drawing import Curve
from ..geometry.image import Array

SECOND_OBSERVER = {"overlap_error": 6.4, "volume_error": 4.7, "mean_mm": 1.0, "rms_mm": 1.8, "max_mm": 19.0}
"""The errors that earn 75 points each (Table 6.5); the first two are percentages."""
MASK_MEASURES = ("dice", "jaccard", *SECOND_OBSERVER, "sliver", "pixel_error", "gross_ml")
GROSS_MM = 8
"""Volume that is missed or added further than this from the other mask is a lost lobe or a leak."""


def border_voxels(mask: Array) -> Array:
    """Return the indices of the voxels that share a face or an edge with the background."""
    return np.argwhere(mask ^ ndimage.binary_erosion(mask, ndimage.generate_binary_structure(mask.ndim, 2)))


def border_errors(found: Array, truth: Array, spacing: Array) -> tuple[Array, Array, Array]:
    """Return each border voxel's distance to the other mask's border; and the indices grossly added, and missed."""
    distances, gross = [], []
    borders = [border_voxels(mask) * spacing for mask in (found, truth)]
    for wrong, own, other in (found & ~truth, *borders), (truth & ~found, *borders[::-1]):
        tree, voxels = KDTree(other, balanced_tree=False), np.argwhere(wrong)
        distances.append(tree.query(own, workers=-1)[0])
        gross.append(voxels[np.isinf(tree.query(voxels * spacing, distance_upper_bound=GROSS_MM, workers=-1)[0])])
    return np.concatenate(distances), gross[0], gross[1]


def mask_scores(found: Array, truth: Array, spacing: Array) -> dict[str, float]:
    """Score two masks on one grid. If either is empty, the other is a total miss."""
    pixel_error = np.count_nonzero(found != truth) / truth.size
    if not (found.any() and truth.any()):
        return {
            "dice": 0.0,
            "jaccard": 0.0,
            **dict.fromkeys(SECOND_OBSERVER, np.inf),
            "sliver": 0.0,
            "pixel_error": pixel_error,
            **({"gross_ml": np.inf} if truth.ndim == 3 else {}),
        }
    box = masks.bounding_box(found | truth)
    found, truth = found[box], truth[box]
    ours, theirs, both = np.count_nonzero(found), np.count_nonzero(truth), np.count_nonzero(found & truth)
    jaccard, (distances, *gross) = both / (ours + theirs - both), border_errors(found, truth, spacing)
    errors = {
        "overlap_error": 100 - 100 * jaccard,
        "volume_error": 100 * abs(ours - theirs) / theirs,
        "mean_mm": float(distances.mean()),
        "rms_mm": float(np.linalg.norm(distances) / np.sqrt(len(distances))),
        "max_mm": float(distances.max()),
    }
    points = [max(100 - 25 * errors[name] / limit, 0) for name, limit in SECOND_OBSERVER.items()]
    return {
        "dice": 2 * both / (ours + theirs),
        "jaccard": jaccard,
        **errors,
        "sliver": float(np.mean(points)),
        "pixel_error": pixel_error,
        **({"gross_ml": float(sum(map(len, gross)) * spacing.prod() / 1000)} if truth.ndim == 3 else {}),
    }


def curve_distance(found: Curve, truth: Curve) -> float:
    """Return the mean distance from each curve to the closest point of the other."""
    pairs = (found, truth), (truth, found)
    return float(
        np.mean([curves.project(b.points, b.closed, curves.evenly(a.points, a.closed, 200))[1] for a, b in pairs])
    )
