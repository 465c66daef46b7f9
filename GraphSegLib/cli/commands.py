"""One function for each command. Each returns the exit status."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

import GraphSegLib as gs

from ..io.files import read_json, scratch_beside
from .printing import print_table, progress_bar, say

if TYPE_CHECKING:
    from ..evaluating import Evaluation


def _training_options(arguments: Namespace) -> dict[str, Any]:
    return {
        name: getattr(arguments, name)
        for name in (
            "labels",
            "label",
            "graph",
            "method",
            "appearance",
            "calibrated",
            "unenhanced",
            "rho",
            "effort",
            "seed",
            "variants",
        )
    }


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
    options = {
        name: getattr(arguments, name)
        for name in ("pins", "solver", "series", "start_slice", "measure", "overwrite", "jobs", "scheduler")
    }
    with progress_bar() as progress:
        formats = {"labels": arguments.labels_format, "surface": arguments.surface_format}
        reports = gs.segment_batch(
            arguments.images, arguments.out, arguments.model, progress=progress, **formats, **options
        )
    for report in reports:
        if report["status"] == "failed":
            say(report["notes"][0], error=True)
            continue
        sizes = [f"{each['name']} {each['volume_ml']:.1f} ml" for each in report["structures"] if "volume_ml" in each]
        sizes += [f"{name} {value:.3f}" for name, value in report["measurements"].items()]
        remarks = [*(f"REVIEW: {note}" for note in report["notes"]), *["(unchanged)"] * report.get("kept", False)]
        say(" ".join([f"{report['case']}:", ", ".join(sizes) or "done", *remarks]))
    say(f"Report: {arguments.out / 'report.html'}")
    return int(any(report["status"] == "failed" for report in reports))


def pair(arguments: Namespace) -> int:
    with progress_bar() as progress:
        rows = gs.segment_follow_up(
            arguments.images[0],
            arguments.images[1],
            arguments.out,
            arguments.model,
            overwrite=arguments.overwrite,
            progress=progress,
        )
    if rows:
        print_table(rows)
    say(f"Report: {arguments.out / 'report.html'}")
    return 0


def train(arguments: Namespace) -> int:
    out = arguments.out
    if out.is_dir() or (out.exists() and not arguments.overwrite):
        raise gs.GraphSegError(
            f"{out} is a folder; name a .gsm file." if out.is_dir() else f"{out} exists; use --overwrite to replace it."
        )
    about = {} if arguments.card is None else read_json(arguments.card)
    if not isinstance(about, dict) or not all(isinstance(text, str) for text in about.values()):
        raise gs.GraphSegError(
            f'{arguments.card} is not a card: it needs the form {{"data": "text", "limits": "text"}}.'
        )
    # Find out now, not after training, whether the model can be written.
    with scratch_beside(out):
        pass
    with progress_bar() as progress:
        model = gs.train(arguments.dataset, progress=progress, **_training_options(arguments)).with_card(about)
    model.save(out)
    say(f"{model.describe()}\nSaved {out}")
    graph = out.with_suffix(".graph.json")
    # An existing graph file may hold the user's edits.
    if (
        arguments.method == "graph"
        and arguments.graph is None
        and not (arguments.dataset / "graph.json").exists()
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
    with progress_bar() as progress:
        evaluation = gs.evaluate(
            arguments.out, arguments.dataset, labels=arguments.labels, label=arguments.label, progress=progress
        )
    status = _print_evaluation(evaluation)
    # A rater's folder is data, not a place for our files.
    if (arguments.out / "results.csv").exists():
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


def info(arguments: Namespace) -> int:
    say(gs.load_model(arguments.model).describe())
    return 0
