"""Couinaud's segments, and corrections by clicks, on unseen livers: python Testing/benchmarks/surgery.py [STUDY ...]"""

import tempfile
from pathlib import Path

from common import DATA, gs, run_named, timed, unseen_cases  # isort: skip

import numpy as np
from scipy import ndimage
from support.datasets import dice

from GraphSegLib.evaluation.metrics import GROSS_MM
from GraphSegLib.geometry import masks
from GraphSegLib.io.images import read_scan
from GraphSegLib.model.model import BUNDLED_FOLDER

SEGMENTS = DATA / "liver_lits/segments"
# This shape has another name, but is of the patient of lits_7 and lits_10.
RECURRING = "lits_66.nii.gz"
CLICK_ERROR_MM = 2.0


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
            truth, division = read_scan(path).image, gs.segment(annotation.files.image, model).divide(subdivision)
            overlaps = [
                dice(masks.painted([part.mask], truth.grid), truth.array == part.label) for part in division.parts
            ]
            share = next(row["share_percent"] for row in division.rows() if row["name"] == "right lobe")
            error = abs(share - 100 * np.mean(truth.array[truth.array > 0] >= 5))
            rows.append({"case": case.name, "dice": sum(overlaps) / 8, "right_lobe_error": float(error)})
    return [*rows, {"case": "mean", **{key: float(np.mean([row[key] for row in rows])) for key in list(rows[0])[1:]}}]


def gross_errors(found, truth, spacing):
    """Return what is missed, and what is added, far from the other mask."""
    return {
        kind: own & (ndimage.distance_transform_edt(~other, spacing) > GROSS_MM)
        for kind, own, other in (("inside", truth, found), ("outside", found, truth))
    }


def clicks():
    """Up to three imprecise clicks, each in the middle of the largest gross error, where those exceed 10 ml."""
    rng, rows = np.random.default_rng(0), []
    for annotation, case, model in unseen_cases("liver"):
        session, (mask,) = gs.Session(annotation.files.image, model), case.masks.values()
        grid = masks.union([mask, session.result().structures[0].mask]).grid.padded(4).respaced(2.5)
        truth, given, states = masks.painted([mask], grid), {"inside": [], "outside": []}, []
        for _ in range(4):
            liver, seconds = timed(lambda session=session, given=given: session.result(**given).structures[0].mask)
            errors = gross_errors(found := masks.painted([liver], grid), truth, grid.spacing)
            gross = sum(map(np.count_nonzero, errors.values())) * grid.voxel_size / 1000
            states.append((gross, dice(found, truth), seconds))
            if states[0][0] < 10 or gross < 0.5:
                break
            pieces = {kind: masks.largest_pieces(each, 1) for kind, each in errors.items() if each.any()}
            kind = max(pieces, key=lambda kind, pieces=pieces: pieces[kind].sum())
            middle = np.unravel_index(ndimage.distance_transform_edt(pieces[kind]).argmax(), grid.shape)
            given[kind].append(grid.to_world(np.array(middle, float)) + rng.normal(0, CLICK_ERROR_MM / np.sqrt(3), 3))
        if len(states) > 1:
            gross, overlaps, seconds = np.transpose(states).tolist()
            rows.append(
                {
                    "case": case.name,
                    "gross_before": gross[0],
                    "gross_after": gross[-1],
                    "worst_dice_change": float(np.diff(overlaps).min()),
                    "seconds": seconds[1],
                }
            )
    return rows


if __name__ == "__main__":
    run_named({study.__name__: study for study in (couinaud, clicks)})
