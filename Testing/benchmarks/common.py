"""What the benchmarks share. They read GRAPHSEG_DATA, and keep their runs in GRAPHSEG_RESULTS to resume."""

import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from GraphSegLib.progress import use_one_blas_thread

use_one_blas_thread()

import GraphSegLib as gs
from GraphSegLib.cli.printing import print_table
from GraphSegLib.evaluation.metrics import mask_scores
from GraphSegLib.geometry import masks
from GraphSegLib.io.files import read_json
from GraphSegLib.io.tables import write_table

DATA = Path(os.environ["GRAPHSEG_DATA"])
RESULTS = Path(os.environ.get("GRAPHSEG_RESULTS", "benchmark-results"))

NAMED, ENDS = "liver_ct with its organs, and liver_lits", "liver_ct with its organs' ends"
RUNS = {
    "liver": (NAMED, {"label": "liver"}),
    "abdomen": (NAMED, {}),
    "liver-5": ("liver_ct", {"label": "liver", "train_size": 5}),
    "liver-profiles": ("liver_ct", {"label": "liver", "appearance": "profiles"}),
    "lungs": ("lungs", {"label": "lungs"}),
    "lungs-10": ("lungs", {"label": "lungs", "train_size": 10}),
    "lungs-profiles": ("lungs", {"label": "lungs", "appearance": "profiles"}),
    "cephalograms": ("cephalograms", {}),
    "hands": ("hands", {"folds": "loo"}),
    "organ-ends": (ENDS, {}),
    "mouse_skulls": ("mouse_skulls", {}),
    "hippocampus": ("hippocampus", {"label": ["1=anterior", "2=posterior"]}),
}


def folders(dataset):
    from organs import ends_dataset, named_datasets

    return {NAMED: named_datasets, ENDS: ends_dataset}.get(dataset, lambda: DATA / dataset)()


def cross_validated(run):
    dataset, options = RUNS[run]
    return gs.crossval(folders(dataset), RESULTS / run, **options)


def unseen_cases(run):
    """Yield each case of a run as (annotation, example, the model that never saw it)."""
    from GraphSegLib.dataset.training_set import open_dataset

    if not (RESULTS / run / "evaluation.csv").exists():
        cross_validated(run)
    dataset, options = RUNS[run]
    cases = open_dataset(folders(dataset), options.get("labels"), options.get("label", ()))
    for number, fold in enumerate(read_json(RESULTS / run / "crossval.json")["folds"], 1):
        model = gs.load_model(RESULTS / run / f"fold-{number}.gsm")
        yield from (
            (a, e, model) for a, e in zip(cases.annotations, cases.examples, strict=True) if e.name in fold["test"]
        )


def structure_scores(found, case):
    """Return each labelled structure's scores, from masks by label value. One that is not found is all gross error."""
    rows = {}
    for label, truth in case.masks.items():
        rows[label] = {"dice": 0.0, "gross_ml": masks.size(truth) / 1000}
        if label in found and found[label].array.any():
            grid = masks.union([truth, masks.cropped(found[label])]).grid
            rows[label] = mask_scores(masks.painted([found[label]], grid), masks.painted([truth], grid), grid.spacing)
    return rows


def yardstick():
    """Return the seconds of one U-Net pass on this machine. TORCH_PYTHON names a Python that has torch."""
    command = [os.environ.get("TORCH_PYTHON", sys.executable), DATA.parent / "yardstick.py"]
    environment = {key: value for key, value in os.environ.items() if not key.endswith("_THREADS")}
    return float(subprocess.run(command, capture_output=True, check=True, env=environment).stdout)


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def report(name, rows):
    print(f"\n{name}")
    print_table(rows)
    write_table(RESULTS / f"{name}.csv", rows)
    sys.stdout.flush()


def run_named(studies):
    """Run the studies named on the command line, by default all."""
    for name in sys.argv[1:] or studies:
        report(f"{Path(sys.argv[0]).stem}-{name}", studies[name]())
