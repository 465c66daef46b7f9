"""Couinaud's segments, and corrections by clicks, on unseen livers: python Testing/benchmarks/surgery.py [STUDY ...]"""

import tempfile
from pathlib import Path

from common import DATA, gs, run_named, timed, unseen_cases  # isort: skip

import numpy as np
from clicking import LEAST_ML, User
from support.datasets import dice

from GraphSegLib.geometry import masks
from GraphSegLib.io.images import read_scan
from GraphSegLib.model.model import BUNDLED_FOLDER
from GraphSegLib.results.division import Division
from GraphSegLib.results.structure import Structure

SEGMENTS = DATA / "liver_lits/segments"
# This shape has another name, but is of the patient of lits_7 and lits_10.
RECURRING = "lits_66.nii.gz"


def _mean_dice(division, truth):
    return sum(dice(masks.painted([part.mask], truth.grid), truth.array == part.label) for part in division.parts) / 8


def couinaud():
    """From scan to segments, with the patients left out of both models."""
    with tempfile.TemporaryDirectory() as folder:
        for path in (DATA / "liver_shapes").glob("*.nii.gz"):
            if not (SEGMENTS / path.name).exists() and path.name != RECURRING:
                Path(folder, path.name).symlink_to(path)
        subdivision = gs.train_subdivision(folder, scheme=BUNDLED_FOLDER / "couinaud.scheme.json")
    rows = []
    for annotation, case, model in unseen_cases("liver"):
        if (path := SEGMENTS / f"{case.name}.nii.gz").exists():
            truth = read_scan(path)
            outlined = Structure.from_mask("liver", 1, *case.masks.values(), truth)
            division = gs.segment(annotation.files.image, model).divide(subdivision)
            share = next(row["share_percent"] for row in division.rows() if row["name"] == "right lobe")
            rows.append(
                {
                    "case": case.name,
                    "dice": _mean_dice(division, truth.image),
                    "from_true_liver": _mean_dice(Division.of([outlined], subdivision), truth.image),
                    "right_lobe_error": float(
                        abs(share - 100 * np.mean(truth.image.array[truth.image.array > 0] >= 5))
                    ),
                }
            )
    return [*rows, {"case": "mean", **{key: float(np.mean([row[key] for row in rows])) for key in list(rows[0])[1:]}}]


def clicks():
    """Up to three imprecise clicks, each in the middle of the largest gross error, where those exceed 10 ml."""
    rng, rows = np.random.default_rng(0), []
    for annotation, case, model in unseen_cases("liver"):
        session, user, states = gs.Session(annotation.files.image, model), User(*case.masks.values(), rng), []
        while True:
            liver, seconds = timed(lambda s=session, user=user: s.result(**user.clicks).structures[0].mask)
            user.look(liver)
            states.append((user.gross_ml, user.dice, seconds))
            if states[0][0] < 10 or user.gross_ml < LEAST_ML or len(states) > 3:
                break
            user.click()
        if len(states) > 1:
            gross, overlaps, seconds = np.transpose(states).tolist()
            row = {"case": case.name, "gross_before": gross[0], "gross_after": gross[-1], "seconds": seconds[1]}
            rows.append(row | {"worst_dice_change": float(np.diff(overlaps).min())})
    return rows


if __name__ == "__main__":
    run_named({study.__name__: study for study in (couinaud, clicks)})
