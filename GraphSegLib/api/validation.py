"""Cross-validation: every case is segmented by a model that never saw it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .. import __version__
from ..dataset.label_scheme import LabelScheme
from ..dataset.structures import choices
from ..dataset.training_set import Datasets, TrainingSet, dataset_roots, open_dataset
from ..errors import GraphSegError, WriteError
from ..evaluation import plots
from ..evaluation.folds import split_folds
from ..evaluation.outputs import Outputs
from ..evaluation.scores import HEADLINE, Evaluation, check_own_scores
from ..evaluation.scoring import score_outputs
from ..io.files import PathLike, read_json, whole_file, write_json
from ..io.tables import write_table
from ..method.examples import check_examples
from ..method.interface import FitOptions
from ..method.settings import Settings
from ..model.model import load_model
from ..progress import Progress, share, silent, span
from ..results.own_files import check_own_companion, check_own_table
from ..results.report import Report
from ..results.summary import check_own_summary, read_reports, write_summary
from .batch import CaseOptions, run_cases
from .training import train_on
from .workers import Workers


def _train_fold(cases: TrainingSet, settings: Settings, path: Path, progress: Progress = silent) -> None:
    train_on(cases, settings, progress).save(path)


def _adopt_plan(out: Path, plan: dict[str, Any], models: Sequence[Path], overwrite: bool) -> None:
    """Record the plan in `out`. The fold models there stay only if they were trained to the same plan."""
    record = out / "crossval.json"
    earlier = read_json(record) if record.exists() else {"folds": [], "dataset": None}
    if earlier == plan and not overwrite:
        return
    if not isinstance(earlier, dict) or not {"folds", "dataset"} <= earlier.keys():
        raise WriteError(f"{record} was not written by GraphSeg; choose another folder.")
    own = [out / f"fold-{fold + 1}.gsm" for fold in range(len(earlier["folds"]))]
    if foreign := [path for path in models if path.exists() and path not in own]:
        raise WriteError(f"{foreign[0]} is no model of a cross-validation here; choose another folder.")
    if not overwrite and (record.exists() or read_reports(out)):
        raise WriteError(
            f"{out} holds results of another dataset, other options or another version of GraphSeg; "
            "use --overwrite to replace them."
        )
    for path in own:
        path.unlink(missing_ok=True)
    write_json(record, plan)


def _train_folds(
    cases: TrainingSet,
    trainings: Sequence[list[int]],
    models: Sequence[Path],
    settings: Settings,
    workers: Workers,
    progress: Progress,
) -> None:
    untrained = [
        (f"fold {fold}", partial(_train_fold, cases.subset(training), settings, path))
        for fold, (training, path) in enumerate(zip(trainings, models, strict=True), 1)
        if not path.exists()
    ]
    for number, outcome in workers.run(untrained, progress):
        if isinstance(outcome, GraphSegError):
            raise GraphSegError(f"{untrained[number][0].capitalize()}: {outcome}")


def crossval(
    dataset: Datasets,
    out: PathLike,
    *,
    folds: int | str = 4,
    train_size: int | None = None,
    labels: str | None = None,
    label: Sequence[str | int] | str | int = (),
    graph: PathLike | None = None,
    only_annotated: bool = False,
    solver: str | None = None,
    overwrite: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Evaluation:
    """Do what `graphseg crossval` does. `folds` may be "loo"; `train_size` limits each fold's training cases."""
    chosen, workers = Settings(**settings), Workers(jobs, scheduler)
    chosen.check_apply([name for name, value in (("graph", graph), ("solver", solver)) if value is not None])
    dataset, out = list(map(workers.path, dataset_roots(dataset))), workers.path(out)
    check_own_summary(out)
    check_own_scores(out)
    cases = open_dataset(dataset, labels, label, graph, span(progress, 0, 0.02), chosen.least_cases, only_annotated)
    splits = split_folds(cases, folds, chosen.seed, train_size, chosen.least_cases)
    for training, _ in splits:
        check_examples(cases.subset(training).examples, cases.structures)
    names, models = [each.name for each in cases.examples], [out / f"fold-{k + 1}.gsm" for k in range(len(splits))]
    plan = {
        "folds": [{"train": [names[case] for case in a], "test": [names[case] for case in b]} for a, b in splits],
        "settings": chosen.as_json(),
        "dataset": cases.digest,
        "graphseg": __version__,
    }
    _adopt_plan(out, plan, models, overwrite)
    _train_folds(cases, [training for training, _ in splits], models, chosen, workers, span(progress, 0.02, 0.85))

    # The plan has made the folder this run's, so whatever an interrupted or earlier one left there is replaced.
    options, reports = CaseOptions(FitOptions(solver), overwrite=True), list[Report]()
    for fold, (_, test) in enumerate(splits):
        tasks = [(cases.annotations[case].files.image, out / names[case]) for case in test]
        report = share(span(progress, 0.85, 0.95), fold, len(splits))
        reports += [each for _, each in run_cases(tasks, load_model(models[fold]), options, workers, report)]
    write_summary(out, reports)
    outputs = Outputs(out, LabelScheme())
    outputs.reports |= {each["case"]: each for each in reports}
    wanted = [
        *(f"{value}={name}" for value, name in cases.structures.items()),
        *(each for each in choices(label) if "=" in each),
    ]
    evaluation = score_outputs(outputs, cases.annotations, wanted, span(progress, 0.95, 1), len(dataset) > 1)
    evaluation.failures = [each["notes"][0] for each in reports if each["status"] == "failed"]
    evaluation.save(out)
    return evaluation


def learning_curve(
    dataset: Datasets, out: PathLike, sizes: Sequence[int], *, progress: Progress = silent, **options: Any
) -> list[dict[str, Any]]:
    """Cross-validate with each number of training cases, into `out/size-N`; return and write the summary by size."""
    out, rows = Path(out), list[dict[str, Any]]()
    columns = ["training_cases", "structure", "measure", "cases", "mean", "sd", "median", "worst", "failed"]
    check_own_table(out / "learning_curve.csv", columns, ["missing"])
    check_own_companion(out / "learning_curve.png", out / "learning_curve.csv")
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
