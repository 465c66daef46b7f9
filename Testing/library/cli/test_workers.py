import os
from functools import partial
from pathlib import Path

from support.datasets import write_image

from GraphSegLib import GraphSegError
from GraphSegLib.api.workers import Workers
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.progress import silent


def test_a_call_that_kills_its_worker_costs_no_other():
    calls = [("", partial(abs, -1)), ("", partial(os._exit, 9)), ("", partial(abs, -3)), ("", partial(abs, -4))]
    outcomes = dict(Workers(jobs=2).run(calls, silent))
    assert isinstance(outcomes.pop(1), GraphSegError)
    assert outcomes == {0: 1, 2: 3, 3: 4}


def test_jobs_give_the_serial_results_and_resume(run):
    scans = [write_image(make_phantom(seed, 3, 3.5).image, Path(f"{seed}.nrrd")) for seed in range(50, 53)]
    run("segment", *scans, "-o", "serial", "-m", "organ.gsm")
    run("segment", scans[0], "-o", "parallel", "-m", "organ.gsm")
    assert run("segment", *scans, "-o", "parallel", "-m", "organ.gsm", "--jobs", 2).count("unchanged") == 1
    assert Path("serial/results.csv").read_text() == Path("parallel/results.csv").read_text()


def test_folds_train_in_parallel(run, slices):
    run("crossval", slices, "-o", "out", "--label", 1, "--folds", 2, "--effort", 0.02, "--jobs", 2)
    assert len(list(Path("out").glob("*/labels.seg.nrrd"))) == 8
