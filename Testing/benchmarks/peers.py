"""GraphSeg beside its peers, on an idle Linux machine: python Testing/benchmarks/peers.py [SET ...]

Needs the `bench` extra. Every method gets the first fold of the cross-validation, all cores, and a fresh process for
training and another for predicting. A scan's time runs from its file to the result on its own grid.
"""

import multiprocessing
import pickle
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path

from common import DATA, RESULTS, RUNS, run_named, timed  # isort: skip

import numpy as np

from GraphSegLib.dataset.training_set import open_dataset
from GraphSegLib.evaluation.folds import split_folds
from GraphSegLib.evaluation.metrics import mask_scores
from GraphSegLib.geometry.filters import resample

PEERS = {"liver": ("unet", "atlases"), "lungs": ("unet",), "cephalograms": ("shape_predictor",)}
TIME_FACTOR = 3
"""A network trains this many times as long as GraphSeg did."""


def _peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _train(method, cases, seconds, path):
    learn = import_module(f"methods.{method}").train
    model, taken = timed(lambda: learn(cases, seconds))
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
        errors = [np.linalg.norm(found[name][:2] - at) for name, at in case.drawing.points.items()]
        return {"point_error": np.mean(errors)}
    (truth,) = case.masks.values()
    scores = mask_scores(found, resample(truth, case.grid) > 0.5, case.grid.spacing)
    shown = ("dice", "mean_mm", "max_mm", "sliver") if found.ndim == 3 else ("jaccard", "mean_mm")
    return {name: scores[name] for name in shown}


def side_by_side(run):
    dataset, options = RUNS[run]
    cases = open_dataset(DATA / dataset, label=options.get("label", ()))
    training, test = (cases.subset(each) for each in split_folds(cases, 4, 0, None)[0])
    RESULTS.mkdir(exist_ok=True)
    rows = []
    for method in "ours", *PEERS[run]:
        path, allowed = RESULTS / f"peer-{run}-{method}.pickle", TIME_FACTOR * rows[0]["training_s"] if rows else None
        seconds, training_peak = _apart(_train, method, training, allowed, path)
        found, per_scan, peak = _apart(_predict, method, path, test.examples)
        scores = list(map(_scores, found, test.examples))
        rows.append(
            {"method": method, "cases": len(scores)}
            | {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}
            | {"training_s": seconds, "training_mb": training_peak, "scan_s": per_scan, "scan_mb": peak}
        )
    return rows


if __name__ == "__main__":
    run_named({run: partial(side_by_side, run) for run in PEERS})
