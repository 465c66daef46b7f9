"""Cross-validation: every case is segmented by a model that never saw it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .batch import Options, run_cases
from .errors import GraphSegError
from .evaluating import HEADLINE, Evaluation, score_folder
from .evaluation import plots
from .fitting.examples import MIN_CASES, Settings
from .fitting.training import check_examples
from .io.files import PathLike, read_json, whole_file, write_json, write_table
from .model import load_model
from .progress import Progress, share, silent, span
from .saving import write_summary
from .training import TrainingSet, open_dataset
from .workers import Workers


def split(
    cases: TrainingSet, folds: int | str, seed: int, train_size: int | None, least: int = MIN_CASES
) -> list[tuple[list[int], list[int]]]:
    """Return each fold's training and test cases. Copies of one scan, and scans of one patient, share a fold."""
    digests = [e.patient or a.digest for a, e in zip(cases.annotations, cases.examples, strict=True)]
    scans = list(dict.fromkeys(digests))
    count = len(scans) if folds == "loo" else int(folds)
    if not 2 <= count <= len(scans):
        raise GraphSegError(
            f"{len(scans)} different scans cannot be split into {count} folds; choose 2 to {len(scans)}, or loo."
        )
    rng = np.random.default_rng(seed)
    fold_of = dict(zip(scans, rng.permutation(len(scans)) % count, strict=True))
    splits = []
    for fold in range(count):
        others = [int(case) for case in rng.permutation(len(digests)) if fold_of[digests[case]] != fold]
        if len(others) < (train_size or least) or (train_size or least) < least:
            raise GraphSegError(
                f"{count} folds leave {len(others)} cases to train on; {max(train_size or 0, least)} are needed."
            )
        splits.append(
            (sorted(others[:train_size]), [case for case, digest in enumerate(digests) if fold_of[digest] == fold])
        )
    return splits


def _train_fold(cases: TrainingSet, settings: Settings, path: Path, progress: Progress = silent) -> None:
    cases.train(settings, progress).save(path)


def _run(
    cases: TrainingSet,
    out: Path,
    folds: int | str,
    train_size: int | None,
    settings: Settings,
    options: Options,
    overwrite: bool,
    workers: Workers,
    progress: Progress,
) -> Evaluation:
    splits = split(cases, folds, settings.seed, train_size, settings.least_cases)
    for training, _ in splits:
        check_examples(cases.subset(training).examples, cases.structures, settings.least_cases)
    names = [example.name for example in cases.examples]
    plan = {
        "folds": [{"train": [names[case] for case in a], "test": [names[case] for case in b]} for a, b in splits],
        "settings": vars(settings),
        "dataset": cases.digest,
    }
    record, models = out / "crossval.json", [out / f"fold-{fold + 1}.gsm" for fold in range(len(splits))]
    if overwrite or not record.exists() or read_json(record) != plan:
        if not overwrite and (
            record.exists() or any(path.exists() for path in [*models, *(out / name for name in names)])
        ):
            raise GraphSegError(
                f"{out} holds results of another dataset or other options; use --overwrite to replace them."
            )
        for path in models:
            path.unlink(missing_ok=True)
        write_json(record, plan)

    untrained = [
        (f"fold {fold + 1}", partial(_train_fold, cases.subset(training), settings, models[fold]))
        for fold, (training, _) in enumerate(splits)
        if not models[fold].exists()
    ]
    for _, outcome in workers.run(untrained, span(progress, 0, 0.85)):
        if isinstance(outcome, GraphSegError):
            raise outcome
    failures = []
    for fold, (_, test) in enumerate(splits):
        tasks = [(cases.annotations[case].files.image, out / names[case]) for case in test]
        report = share(span(progress, 0.85, 0.95), fold, len(splits))
        failures += [
            each
            for _, each in run_cases(tasks, load_model(models[fold]), options, overwrite, workers, report)
            if each["status"] == "failed"
        ]
    write_summary(out, failures)
    labels = [f"{value}={name}" for value, name in cases.structures.items()]
    evaluation = score_folder(out, cases.annotations, labels, span(progress, 0.95, 1))
    evaluation.failures = [failure["notes"][0] for failure in failures]
    evaluation.save(out)
    return evaluation


def crossval(
    dataset: PathLike,
    out: PathLike,
    *,
    folds: int | str = 4,
    train_size: int | None = None,
    labels: str | None = None,
    label: Sequence[str | int] = (),
    graph: PathLike | None = None,
    solver: str | None = None,
    overwrite: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Evaluation:
    """Do what `graphseg crossval` does. `folds` may be "loo"; `train_size` limits each fold's training cases."""
    if scheduler is not None:
        dataset, out = Path(dataset).absolute(), Path(out).absolute()
    chosen = Settings(**settings)
    cases = open_dataset(dataset, labels, label, graph, span(progress, 0, 0.02), chosen.least_cases)
    return _run(
        cases,
        Path(out),
        folds,
        train_size,
        chosen,
        Options(solver),
        overwrite,
        Workers(jobs, scheduler),
        span(progress, 0.02, 1),
    )


def learning_curve(
    dataset: PathLike, out: PathLike, sizes: Sequence[int], *, progress: Progress = silent, **options: Any
) -> list[dict[str, Any]]:
    """Cross-validate with each number of training cases, into `out/size-N`; return and write the summary by size."""
    out, rows = Path(out), list[dict[str, Any]]()
    # The largest goes first, so that a size that the dataset cannot give is refused at once.
    for done, size in enumerate(sorted(set(sizes), reverse=True)):
        report = share(progress, done, len(set(sizes)), f"{size} cases: ")
        evaluation = crossval(dataset, out / f"size-{size}", train_size=size, progress=report, **options)
        rows = [
            {"training_cases": size, **row, "failed": len(evaluation.failures)}
            for row in evaluation.summary()
            if row["measure"] in HEADLINE
        ] + rows
    write_table(out / "learning_curve.csv", rows)
    if plots.available():
        lines: dict[str, list[tuple[float, float]]] = {}
        for row in rows:
            if row["measure"] == rows[0]["measure"]:
                lines.setdefault(row["structure"], []).append((row["training_cases"], row["mean"]))
        with whole_file(out / "learning_curve.png") as temporary:
            temporary.write_bytes(plots.line_plot(lines, "training cases", f"mean {rows[0]['measure']}"))
    return rows
