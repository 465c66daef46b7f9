"""Radiographs in a black frame, which training has not seen: python Testing/benchmarks/frames.py [STUDY ...]"""

from common import gs, run_named, unseen_cases  # isort: skip

import numpy as np
import SimpleITK as sitk
from support.datasets import dice

from GraphSegLib.geometry import masks
from GraphSegLib.geometry.filters import resample
from GraphSegLib.geometry.image import affine_from


def lungs():
    """Each picture is shrunk to 60% within its own size."""
    scores = []
    for _, case, model in unseen_cases("lungs"):
        shrunk = affine_from(0.6 * np.eye(2), 0.4 * case.grid.bounds.mean(0))
        picture = resample(case.image().padded(1).moved(shrunk), case.grid).astype(np.uint8)
        truth = masks.painted([mask.moved(shrunk) for mask in case.masks.values()], case.grid)
        overlap = dice(gs.segment(sitk.GetImageFromArray(picture), model).labels > 0, truth)
        scores.append(overlap / (2 - overlap))
    return [{"measure": "jaccard", "mean": float(np.mean(scores)), "worst": min(scores)}]


def cephalograms():
    """Each picture gets a margin of a quarter of its size, half on each side."""
    errors = []
    for _, case, model in unseen_cases("cephalograms"):
        margins = np.array(case.grid.shape) // 8
        found = gs.segment(sitk.GetImageFromArray(np.pad(case.image().array, np.c_[margins, margins])), model).points
        offsets = [found[name][:2] - margins[::-1] - at for name, at in case.drawing.points.items()]
        errors.append(float(np.linalg.norm(offsets, axis=1).mean()))
    return [{"measure": "point_error", "mean": float(np.mean(errors)), "worst": max(errors)}]


if __name__ == "__main__":
    run_named({study.__name__: study for study in (lungs, cephalograms)})
