"""Hits and false alarms of the review mark: python Testing/benchmarks/review_mark.py [RUN ...]

A cross-validated case is poor if one of its structures has a Dice error of over twice that structure's median.
"""

from functools import partial

from common import RESULTS, cross_validated, run_named, unseen_cases  # isort: skip

import numpy as np

from GraphSegLib.results.report import read_report


def tally(run):
    rows = [row for row in cross_validated(run).rows if "dice" in row]
    usual = {
        name: np.median([1 - row["dice"] for row in rows if row["structure"] == name])
        for name in {row["structure"] for row in rows}
    }
    poor = {row["case"] for row in rows if 1 - row["dice"] > 2 * usual[row["structure"]]}
    counts = {fit: {"ok": 0, "review": 0, "failed": 0} for fit in ("poor", "sound")}
    for _, case, _ in unseen_cases(run):
        report = read_report(RESULTS / run / case.name)
        counts["poor" if report["status"] == "failed" or case.name in poor else "sound"][report["status"]] += 1
    return [{"fits": fit, **each} for fit, each in counts.items()]


if __name__ == "__main__":
    run_named({run: partial(tally, run) for run in ("liver", "liver-5", "abdomen", "lungs", "lungs-10", "hippocampus")})
