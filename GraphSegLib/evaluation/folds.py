"""Dividing a dataset into folds, so that no patient is both trained and tested on."""

import numpy as np

from ..dataset.training_set import TrainingSet
from ..errors import GraphSegError
from ..geometry.graph import components

# Scans whose thumbnails agree this well are copies, even if one was rescaled or compressed.
COPY_CORRELATION = 0.998


def _patients(cases: TrainingSet) -> list[int]:
    """Number the cases so that copies of a scan, and scans of one patient, share a number."""
    thumbnails = np.array([each.thumbnail for each in cases.annotations])
    patients = np.array([each.patient or each.name for each in cases.examples])
    same = (thumbnails @ thumbnails.T > COPY_CORRELATION) | (patients[:, None] == patients)
    return [int(number) for number in components(np.argwhere(same), len(same))]


def split_folds(
    cases: TrainingSet, folds: int | str, seed: int, train_size: int | None, least: int = 1
) -> list[tuple[list[int], list[int]]]:
    """Return each fold's training and test cases. Copies of one scan, and scans of one patient, share a fold."""
    patients = _patients(cases)
    scans = list(dict.fromkeys(patients))
    count = len(scans) if folds == "loo" else int(folds)
    if not 2 <= count <= len(scans):
        raise GraphSegError(
            f"{len(scans)} different scans cannot be split into {count} folds; choose 2 to {len(scans)}, or loo."
        )
    rng = np.random.default_rng(seed)
    fold_of = dict(zip(scans, rng.permutation(len(scans)) % count, strict=True))
    splits = []
    for fold in range(count):
        others = [int(case) for case in rng.permutation(len(patients)) if fold_of[patients[case]] != fold]
        if len(others) < (train_size or least) or (train_size or least) < least:
            raise GraphSegError(
                f"{count} folds leave {len(others)} cases to train on; {max(train_size or 0, least)} are needed."
            )
        splits.append(
            (sorted(others[:train_size]), [case for case, patient in enumerate(patients) if fold_of[patient] == fold])
        )
    return splits
