"""Cross-validated accuracy with default settings: python Testing/benchmarks/accuracy.py [RUN ...]"""

from collections import defaultdict
from functools import partial

from common import RESULTS, RUNS, cross_validated, run_named, unseen_cases  # isort: skip

import numpy as np
from scipy.spatial.distance import cdist, pdist

from GraphSegLib.io.markups import read_drawing

FINGERTIPS = ("p20", "p24", "p28", "p32", "p36")


def hand_figures():
    close, confused = [], 0
    for _, case, _ in unseen_cases("hands"):
        found, truth = read_drawing(RESULTS / "hands" / case.name / "landmarks.mrk.json").points, case.drawing.points
        limit = 0.03 * pdist(list(truth.values())).max()
        close += [np.linalg.norm(found[name][:2] - at) <= limit for name, at in truth.items()]
        nearest = cdist([found[name][:2] for name in FINGERTIPS], [truth[name] for name in FINGERTIPS]).argmin(1)
        confused += np.count_nonzero(nearest != np.arange(5))
    return [
        {"measure": "points within 3%", "mean": float(np.mean(close))},
        {"measure": "confused fingertips", "mean": float(confused)},
    ]


def organ_end_figures(landmarks):
    errors = defaultdict(list)
    for row in landmarks:
        errors[row["landmark"]].append(row["point_error"])
    errors["every end"] = np.concatenate([*errors.values()])
    return [{"structure": name, "median": float(np.median(each))} for name, each in errors.items()]


def figures(run):
    shown = ("dice", "jaccard", "mean_mm", "max_mm", "sliver", "gross_ml", "point_error")
    evaluation = cross_validated(run)
    rows = [row for row in evaluation.summary() if row["measure"] in shown]
    if run == "organ-ends":
        return rows + organ_end_figures(evaluation.landmarks)
    return rows + hand_figures() if run == "hands" else rows


if __name__ == "__main__":
    run_named({run: partial(figures, run) for run in RUNS})
