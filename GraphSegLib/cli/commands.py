"""One function for each command. Each returns the exit status."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import GraphSegLib as gs

from ..errors import UsageError
from ..io.files import read_json, scratch_beside
from ..method.settings import Settings
from ..results.formats import Formats
from .printing import print_table, progress_bar, say

if TYPE_CHECKING:
    from ..evaluation.scores import Evaluation


def _print_pairing(arguments: Namespace) -> None:
    from ..dataset.training_set import describe_pairing

    say(describe_pairing(arguments.dataset, arguments.labels))


def _training_options(arguments: Namespace) -> dict[str, Any]:
    """Return the options that were given. One that does not apply is refused even at its default value."""
    given = {each.name: value for each in fields(Settings) if (value := getattr(arguments, each.name)) is not None}
    Settings(**given).check_apply([*given, *(name for name in ("graph", "solver") if getattr(arguments, name, None))])
    _print_pairing(arguments)
    return given | {name: getattr(arguments, name) for name in ("labels", "label", "graph", "only_annotated")}


def _print_evaluation(evaluation: "Evaluation") -> int:
    print_table(evaluation.rows)
    say("")
    print_table(evaluation.summary())
    for note in [*evaluation.notes, *evaluation.failures]:
        say(note, error=True)
    return int(bool(evaluation.failures))


def demo(arguments: Namespace) -> int:
    with progress_bar() as progress:
        evaluation = gs.demo(arguments.out, progress)
    say(
        f"Trained on phantoms; an unseen one scores Dice {evaluation.values('dice')[0]:.3f}. "
        f"Open {arguments.out / 'report.html'}"
    )
    return 0


def segment(arguments: Namespace) -> int:
    names = "pins inside outside solver series start_slice measure tumour report overwrite jobs scheduler"
    options = {name: getattr(arguments, name) for name in names.split()}
    options["resect"] = arguments.resect and " ".join(arguments.resect)
    with progress_bar() as progress:
        formats = {"labels": arguments.labels_format, "surface": arguments.surface_format}
        reports = gs.segment_batch(
            arguments.images, arguments.out, arguments.model, progress=progress, **formats, **options
        )
    for report in reports:
        if report["status"] == "failed":
            say(report["error"], error=True)
            continue
        sizes = [f"{each['name']} {each['volume_ml']:.1f} ml" for each in report["structures"] if "volume_ml" in each]
        sizes += [f"{name} {value:.3f}" for name, value in report["measurements"].items()]
        remarks = [*(f"REVIEW: {note}" for note in report["notes"]), *["(unchanged)"] * report.get("kept", False)]
        say(" ".join([f"{report['case']}:", ", ".join(sizes) or "done", *remarks]))
        for rows, note in (
            (report.get("parts"), report.get("parts_note")),
            (report.get("plan"), report.get("plan_note")),
        ):
            if rows:
                print_table([{key: value for key, value in row.items() if key != "label"} for row in rows], decimals=1)
                say(note)
    say(f"Report: {arguments.out / 'report.html'}")
    return int(any(report["status"] == "failed" for report in reports))


def pair(arguments: Namespace) -> int:
    from ..api.pairs import write_pair
    from ..results.change import change_rows

    with progress_bar() as progress:
        model = gs.load_model(arguments.model)
        formats = Formats(report=arguments.report)
        reports = write_pair(
            arguments.images, arguments.out, model, arguments.series, formats, arguments.overwrite, progress
        )
    if rows := change_rows(*reports):
        print_table([{key: value for key, value in row.items() if key != "note"} for row in rows])
    for report in reports:
        for note in report["notes"]:
            say(f"{report['case']}: REVIEW: {note}")
    say(f"Report: {arguments.out / 'report.html'}")
    return 0


def _check_model_output(out: Path, overwrite: bool) -> None:
    """Find out now, not after training, whether the model can be written."""
    from ..model.container import is_model_file

    if out.is_dir() or (out.exists() and not overwrite):
        raise gs.GraphSegError(
            f"{out} is a folder; name a .gsm file." if out.is_dir() else f"{out} exists; use --overwrite to replace it."
        )
    if out.exists() and not is_model_file(out):
        raise gs.GraphSegError(f"{out} is no GraphSeg model, so it is not replaced; name a .gsm file.")
    with scratch_beside(out):
        pass


def train_subdivision(arguments: Namespace) -> int:
    if arguments.out.suffix.lower() != ".gsm":
        raise UsageError("--measure knows a subdivision by its suffix, so name a .gsm file.")
    _check_model_output(arguments.out, arguments.overwrite)
    options = {name: value for name in ("scheme", "effort", "seed") if (value := getattr(arguments, name)) is not None}
    with progress_bar() as progress:
        trained = gs.train_subdivision(arguments.folder, arguments.out, progress=progress, **options)
    say(
        f"Learned {len(trained.scheme.parts)} parts from {trained.cases} cases. Use them with --measure {arguments.out}"
    )
    return 0


def train(arguments: Namespace) -> int:
    out, options = arguments.out, _training_options(arguments)
    _check_model_output(out, arguments.overwrite)
    about = {} if arguments.card is None else read_json(arguments.card)
    if not isinstance(about, dict) or not all(isinstance(text, str) for text in about.values()):
        raise gs.GraphSegError(
            f'{arguments.card} is not a card: it needs the form {{"data": "text", "limits": "text"}}.'
        )
    with progress_bar() as progress:
        model = gs.train(arguments.dataset, progress=progress, **options).with_card(about)
    model.save(out)
    say(f"{model.describe()}\nSaved {out}")
    graph = out.with_suffix(".graph.json")
    # An existing graph file may hold the user's edits.
    if (
        arguments.method != "loci"
        and arguments.graph is None
        and not any((root / "graph.json").exists() for root in arguments.dataset)
        and not graph.exists()
    ):
        model.save_graph(graph)
        say(f"The learned graph is in {graph}; to change it, edit it and train with --graph.")
    return 0


def crossval(arguments: Namespace) -> int:
    options = _training_options(arguments) | {
        name: getattr(arguments, name) for name in ("folds", "solver", "overwrite", "jobs", "scheduler")
    }
    if arguments.train_sizes:
        with progress_bar() as progress:
            rows = gs.learning_curve(
                arguments.dataset, arguments.out, arguments.train_sizes, progress=progress, **options
            )
        print_table(rows)
        return int(any(row["failed"] for row in rows))
    with progress_bar() as progress:
        evaluation = gs.crossval(arguments.dataset, arguments.out, progress=progress, **options)
    status = _print_evaluation(evaluation)
    say(f"Scores: {arguments.out / 'evaluation.html'}\nOutlines: {arguments.out / 'report.html'}")
    return status


def evaluate(arguments: Namespace) -> int:
    _print_pairing(arguments)
    with progress_bar() as progress:
        evaluation = gs.evaluate(
            arguments.out, arguments.dataset, labels=arguments.labels, label=arguments.label, progress=progress
        )
    status = _print_evaluation(evaluation)
    # A rater's folder is data, not a place for our files.
    if any(arguments.out.glob("*/report.json")):
        evaluation.save(arguments.out)
        say(f"Scores: {arguments.out / 'evaluation.html'}")
    return status


def compare(arguments: Namespace) -> int:
    with progress_bar() as progress:
        tests = gs.compare(
            arguments.first,
            arguments.second,
            arguments.dataset,
            labels=arguments.labels,
            label=arguments.label,
            progress=progress,
        )
    if not tests:
        raise gs.GraphSegError(f"{arguments.first} and {arguments.second} have fewer than two scored cases in common.")
    print_table(tests)
    return 0


def export(arguments: Namespace) -> int:
    options = {name: getattr(arguments, name) for name in ("labels", "label", "overwrite")}
    with progress_bar() as progress:
        rows = gs.export_cohort(arguments.source, arguments.out, progress=progress, **options)
    for row in rows:
        if row["note"]:
            say(f"{row['case']}: {row['note']}")
    say(f"Exported {len(rows)} cases: {arguments.out / 'cohort.csv'}")
    return 0


def info(arguments: Namespace) -> int:
    say(gs.load_model(arguments.model).describe())
    return 0
