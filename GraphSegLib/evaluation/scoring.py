"""Scoring outputs against a dataset's annotations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..dataset import structures
from ..dataset.annotations import Annotation
from ..dataset.point_names import under_names_of
from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.drawing import Drawing
from ..geometry.image import Image
from ..progress import Progress, silent, span, threaded
from .metrics import curve_distance, mask_scores
from .outputs import Output, Outputs
from .scores import ALL, Evaluation


def _is_named(name: str) -> bool:
    return not name.isdecimal()


def match_structures(wanted: Mapping[int, str], known: Mapping[int, str], is_only_one: bool) -> dict[int, int]:
    """Return the `known` value for each `wanted` one: by name in any letter case, and by value where one has no name.

    Two lone structures also match unless both have names, if the wanted one `is_only_one` or the known one has a name.
    """
    by_name = {name.casefold(): value for value, name in known.items() if _is_named(name)}
    matched = {value: by_name[name.casefold()] for value, name in wanted.items() if name.casefold() in by_name}
    for value, name in wanted.items():
        free = value not in matched and value in known and value not in matched.values()
        if free and not (_is_named(name) and _is_named(known[value])):
            matched[value] = value
    if not matched and len(wanted) == len(known) == 1:
        ((ours, our_name),), ((theirs, their_name),) = wanted.items(), known.items()
        if not (_is_named(our_name) and _is_named(their_name)) and (is_only_one or _is_named(their_name)):
            return {ours: theirs}
    return matched


def _region_rows(
    case: Annotation, truth: Mapping[int, Image], found: Mapping[int, Image], names: Mapping[int, str]
) -> list[dict[str, Any]]:
    """Score the structures `names`; both sets of masks are by the dataset's values."""
    groups = {name: [value] for value, name in names.items() if value in truth}
    if len(names) > 1 and groups:
        groups[ALL] = list(names)
    known = True if case.ignored is None else ~masks.painted([case.ignored], case.grid)
    rows = []
    for name, values in groups.items():
        ours, theirs = (
            masks.painted([side[v] for v in values if v in side], case.grid) & known for side in (found, truth)
        )
        rows.append({"structure": name, **mask_scores(ours, theirs, case.grid.spacing), "missing": int(not ours.any())})
    return rows


def _mark_scores(truth: Drawing, found: Drawing) -> tuple[list[dict[str, Any]], dict[str, float]]:
    """Return the rows for the points and for each curve, and each point's error."""
    points, rows = under_names_of(truth.points, found.points), list[dict[str, Any]]()
    errors = {name: float(np.linalg.norm(points[name] - at)) for name, at in truth.points.items() if name in points}
    if truth.points:
        mean = float(np.mean(list(errors.values()) or [np.inf]))
        rows.append({"structure": "landmarks", "point_error": mean, "missing": len(truth.points) - len(errors)})
    traced = {name.casefold(): curve for name, curve in found.curves.items()}
    for name, curve in truth.curves.items():
        own = traced.get(name.casefold())
        distance = np.inf if own is None else curve_distance(own, curve)
        rows.append({"structure": name, "curve_distance": distance, "missing": int(own is None)})
    return rows, errors


def _listed(names: Mapping[int, str]) -> str:
    return ", ".join(f"{value}={name}" if _is_named(name) else name for value, name in names.items())


def _paired_masks(
    outputs: Outputs,
    annotations: Sequence[Annotation],
    read: Sequence[Output | None],
    label: Sequence[str | int] | str | int,
) -> tuple[Evaluation, list[dict[int, Image]], list[dict[int, Image]]]:
    """Return an evaluation that names what is scored, and each case's true and found masks by the dataset's values."""
    true_segments, modelled = [each.segments for each in annotations], outputs.model_structures
    present, truths = structures.unify(true_segments)
    known, found = structures.unify([output.segments if output else [] for output in read], true_segments)
    for value, name in (modelled or {}).items():
        if name.casefold() not in map(str.casefold, known.values()):
            known[value if value not in known else max(known) + 1] = name
    wanted, truths = structures.merged(chosen := structures.select(present, label), truths)
    if modelled is None and len(chosen) > len(wanted):
        # Another rater's values are joined as the dataset's are.
        known, found = structures.merged(known | {value: chosen[value] for value in known if value in chosen}, found)
    matched = match_structures(wanted, known, len(present) == 1)
    if wanted and known and not matched:
        raise GraphSegError(
            f"{outputs.folder} has {_listed(known)}, but the dataset has {_listed(wanted)}; "
            "say which is which with --label N=NAME."
        )
    evaluation = Evaluation()
    # A model is not scored on structures that it never learned; a rater is on all.
    for value, name in wanted.items():
        if value in matched or label or modelled is None:
            evaluation.names[value] = known[matched[value]] if value in matched and not _is_named(name) else name
    guessed = {v: known[k] for v, k in matched.items() if _is_named(known[k]) and not _is_named(wanted[v])}
    if guessed and len(present) > len(known) and not label:
        evaluation.notes.append(
            f"The dataset's labels have no names, so they were matched by value: {_listed(guessed)}. "
            "If that is wrong, give --label N=NAME."
        )
    return (
        evaluation,
        truths,
        [{ours: case[theirs] for ours, theirs in matched.items() if theirs in case} for case in found],
    )


def _remarks(
    outputs: Outputs, annotations: Sequence[Annotation], read: Sequence[Output | None], rows: Sequence[dict[str, Any]]
) -> list[str]:
    names = [each.files.name for each in annotations]
    stale = [each.files.name for each in annotations if outputs.is_stale(each)]
    absent = [name for name, output in zip(names, read, strict=True) if output is None]
    lacking = [row for row in rows if row["missing"] and row["case"] not in absent and row["structure"] != ALL]
    points = [row for row in lacking if "point_error" in row]
    remarks = {
        "have no result and count as total misses": [name for name in absent if name not in stale],
        "have a result of another image than the dataset's, and count as total misses; segment them again": stale,
        "lack a structure or a curve, which counts as a total miss": [
            row["case"] for row in lacking if row not in points
        ],
        f"are missing {sum(row['missing'] for row in points)} points in all, which their errors leave out": [
            row["case"] for row in points
        ],
        "were trained on, so their scores say nothing of new patients": [
            name for name in names if name in outputs.reports and outputs.reports[name].get("trained_on_this_case")
        ],
    }
    return [
        f"{len(set(cases))} of {len(names)} cases, such as {cases[0]}, {remark}."
        for remark, cases in remarks.items()
        if cases
    ]


def score_outputs(
    outputs: Outputs,
    annotations: Sequence[Annotation],
    label: Sequence[str | int] | str | int = (),
    progress: Progress = silent,
    partly_labelled: bool = False,
) -> Evaluation:
    """Score every annotated case; `label` chooses the structures as `--label` does.

    If the cases are `partly_labelled`, finding a structure that one lacks is no error.
    """
    read = list(threaded(outputs.read, annotations, span(progress, 0, 0.3), "reading"))
    if not any(read) and not any(each.files.name in outputs.reports for each in annotations):
        raise GraphSegError(
            f"{outputs.folder} holds no result for any case of the dataset, such as {annotations[0].files.name!r}."
        )
    evaluation, truths, found = _paired_masks(outputs, annotations, read, label)

    def score(number: int) -> tuple[list[dict[str, Any]], dict[str, float]]:
        case, output = annotations[number], read[number]
        rows, errors = _mark_scores(case.drawing, output.drawing if output else Drawing())
        scored = {
            value: mask for value, mask in found[number].items() if value in truths[number] or not partly_labelled
        }
        return _region_rows(case, truths[number], scored, evaluation.names) + rows, errors

    scored = threaded(score, range(len(read)), span(progress, 0.3, 1), "scoring")
    for case, (rows, errors) in zip(annotations, scored, strict=True):
        name = case.files.name
        evaluation.rows += [{"case": name, **row} for row in rows]
        evaluation.landmarks += [{"case": name, "landmark": key, "point_error": error} for key, error in errors.items()]
    evaluation.notes += _remarks(outputs, annotations, read, evaluation.rows)
    return evaluation
