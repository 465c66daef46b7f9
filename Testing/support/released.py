"""The files that released versions saved, and what must stay true of them."""

from pathlib import Path

import numpy as np

from GraphSegLib.dataset.training_set import open_dataset
from GraphSegLib.dataset.workspace import Workspace

RELEASES = sorted(path.parent for path in (Path(__file__).parents[1] / "fixtures").glob("*/expected.json"))


def fitted_landmarks(result):
    """Return where the graphs put the landmarks, before those of regions are moved onto the final border."""
    fitted = [*filter(None, [result.solution.points]), *result.solution.regions]
    return np.vstack([result.scan.to_lps(each.positions) for each in fitted])


def save_result(result, path):
    positions = np.float32(fitted_landmarks(result))
    np.savez_compressed(path, labels=result.labels, names=np.array(list(result.landmarks)), landmarks=positions)


def describe_dataset(root):
    workspace, cases = Workspace(root), open_dataset(root)
    return {
        "states": {case: [state, *workspace.missing(case)] for case, state in workspace.cases().items()},
        "edges": [list(edge) for edge in workspace.edges],
        "cases": {
            each.name: {
                "pixels": {cases.structures[value]: int(mask.array.sum()) for value, mask in each.masks.items()},
                "points": {name: at.tolist() for name, at in each.drawing.points.items()},
                "curves": {name: curve.points.tolist() for name, curve in each.drawing.curves.items()},
            }
            for each in cases.examples
        },
    }


def describe_scene(logic):
    import slicer

    (result,) = logic.results()
    mask = slicer.util.arrayFromSegmentBinaryLabelmap(
        result.segmentation, result.segmentation.GetSegmentation().GetNthSegmentID(0), result.volume
    )
    return {
        "measurements": result.measurements,
        "voxels": int(np.count_nonzero(mask)),
        "surface points": [node.GetPolyData().GetNumberOfPoints() for node in result.surfaces],
        "curve points": [node.GetNumberOfControlPoints() for node in result.curves],
        "pins": slicer.util.arrayFromMarkupsControlPoints(result.pins).tolist(),
        "edited": result.edited,
        "case": logic.annotator.case.name,
        "placed": sorted(logic.annotator.case.placed()),
    }
