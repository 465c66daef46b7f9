"""GraphSeg beside its peers, on an idle Linux machine: python Testing/benchmarks/peers.py [SET ...]

Needs the `bench` extra. Every method gets the same first fold of a cross-validation, the same cores, and a fresh
process for training and another for predicting. A scan's time runs from its file to the result on its own grid.
"""

import multiprocessing
import pickle
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path

from common import DATA, RESULTS, run_named, structure_scores, timed  # isort: skip

import numpy as np
from organs import EIGHT_ORGANS

from GraphSegLib.dataset.training_set import open_dataset
from GraphSegLib.evaluation.folds import split_folds

# For each set: its folders, the options that read them, how many folds it is split into, and the peers.
SETS = {
    "liver": ([DATA / "liver_ct", DATA / "liver_lits"], {"label": "liver"}, 3, ("unet", "atlases")),
    "abdomen": (DATA / "liver_ct", {"labels": "organs"}, 2, ("unet",)),
    "lungs": (DATA / "lungs", {"label": "lungs"}, 4, ("unet", "single_unet")),
    "cephalograms": (DATA / "cephalograms", {}, 4, ("shape_predictor",)),
    "mouse_skulls": (DATA / "mouse_skulls", {}, 2, ("point_atlases",)),
}
TIME_FACTOR = 3
"""A network trains this many times as long as GraphSeg did."""


def _peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _train(method, cases, seconds, finest, path):
    learn = import_module(f"methods.{method}").train
    model, taken = timed(lambda: learn(cases, seconds, finest))
    path.write_bytes(pickle.dumps(model))
    return taken, _peak_megabytes()


def _predict(method, path, examples):
    predict, model = import_module(f"methods.{method}").predict, pickle.loads(path.read_bytes())
    found, times = zip(*(timed(lambda case=case: predict(model, case.image())) for case in examples), strict=True)
    return found, float(np.median(times)), _peak_megabytes()


def _apart(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _scores(found, case):
    if not case.masks:
        return {
            "point_error": np.mean([np.linalg.norm(found[k][: len(at)] - at) for k, at in case.drawing.points.items()])
        }
    rows = structure_scores(found, case)
    if len(rows) > 1:
        eight = np.mean([row["dice"] for label, row in rows.items() if label in EIGHT_ORGANS])
        return {
            "eight_organs": eight,
            "dice": np.mean([row["dice"] for row in rows.values()]),
            "liver": rows[6]["dice"],
        }
    (row,) = rows.values()
    return {
        name: row[name] for name in (("dice", "mean_mm", "gross_ml") if case.grid.ndim == 3 else ("jaccard", "mean_mm"))
    }


def side_by_side(name):
    folders, options, folds, peers = SETS[name]
    cases = open_dataset(folders, **options)
    training, test = (cases.subset(each) for each in split_folds(cases, folds, 0, None)[0])
    RESULTS.mkdir(exist_ok=True)
    rows, allowed, finest = [], None, None
    for method in "ours", *peers:
        path = RESULTS / f"peer-{name}-{method}.pickle"
        seconds, training_peak = _apart(_train, method, training, allowed, finest, path)
        if method == "ours":
            allowed, finest = TIME_FACTOR * seconds, pickle.loads(path.read_bytes()).method.graphs[0].spacing
        found, per_scan, peak = _apart(_predict, method, path, test.examples)
        scores = list(map(_scores, found, test.examples))
        first = [next(iter(each.values())) for each in scores]
        rows.append(
            {"method": method, "trained_on": len(training.examples), "cases": len(scores)}
            | {key: float(np.mean([each[key] for each in scores])) for key in scores[0]}
            | {"worst": float(min(first) if test.structures else max(first))}
            | {"training_s": seconds, "training_mb": training_peak, "scan_s": per_scan, "scan_mb": peak}
        )
    return rows


if __name__ == "__main__":
    run_named({name: partial(side_by_side, name) for name in SETS})
