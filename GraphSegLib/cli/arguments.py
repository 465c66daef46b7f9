"""The command line's grammar."""

import argparse
from pathlib import Path

from .. import __version__
from ..method.settings import APPEARANCES, METHODS, RHO_METHODS, VARIANTS
from ..results.formats import FORMATS, MEASUREMENTS, PRINTABLE_FILE, SUBDIVISIONS
from ..solvers import SOLVERS


def _folds(text: str) -> int | str:
    if text != "loo" and not (text.isdecimal() and int(text) > 1):
        raise argparse.ArgumentTypeError("give a number of at least 2, or loo")
    return text if text == "loo" else int(text)


def _series(text: str) -> int | None:
    if text != "-" and not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError("give a volume's number, counted from 1")
    return None if text == "-" else int(text)


def _add_labels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--labels", metavar="FOLDER", help="the dataset's folder of label maps (default: labels)")
    parser.add_argument(
        "--label",
        nargs="+",
        action="extend",
        default=[],
        metavar="N|N=NAME|NAME",
        help="the structures to use (default: all); values that get one name are joined",
    )


def _add_effort(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--effort", type=float, metavar="X", help="train the networks X times as long (default: 1)")
    parser.add_argument("--seed", type=int, metavar="N", help="the random seed (default: 0)")


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset",
        type=Path,
        nargs="+",
        metavar="DATASET",
        help="a folder of images with labels or landmarks, or a CSV that lists each case's files",
    )
    _add_labels(parser)
    parser.add_argument("--only-annotated", action="store_true", help="leave out images that have no annotation")
    parser.add_argument(
        "--graph",
        type=Path,
        metavar="FILE",
        help="which landmarks are joined (default: DATASET/graph.json, else learned)",
    )
    parser.add_argument("--method", choices=METHODS, help="default: graph")
    parser.add_argument(
        "--appearance",
        choices=APPEARANCES,
        help="networks (default), or the thesis's Gaussians",
    )
    parser.add_argument(
        "--calibrated",
        action=argparse.BooleanOptionalAction,
        help="grey values mean the same in every scan (default: if CT)",
    )
    parser.add_argument(
        "--unenhanced",
        action=argparse.BooleanOptionalAction,
        help="in CT, also prepare for scans without contrast agent (default: yes)",
    )
    parser.add_argument("--rho", choices=RHO_METHODS, help="how profiles are weighed against shape")
    parser.add_argument(
        "--variant",
        dest="variants",
        choices=VARIANTS,
        action="append",
        help="a proposal of the thesis that is not the default; may be repeated",
    )
    _add_effort(parser)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="graphseg",
        description="Segment scans, and train from a few examples. Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"graphseg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")

    demo = command("demo", "make phantoms, train on them and segment an unseen one")
    demo.add_argument("-o", "--out", type=Path, default=Path("graphseg-demo"), help="default: graphseg-demo")

    segment = command("segment", "segment scans; by default, the liver in CT")
    segment.add_argument(
        "images", nargs="+", type=Path, metavar="IMAGE", help="an image file, a DICOM folder or its DICOMDIR"
    )
    segment.add_argument(
        "--measure",
        metavar="KIND",
        help=f"add a measurement: {', '.join([*SUBDIVISIONS, *MEASUREMENTS])}, or a subdivision's .gsm file",
    )
    segment.add_argument(
        "--resect",
        nargs="+",
        metavar="OPERATION|N",
        help="plan a resection: right, left, extended-right, extended-left, left-lateral, or segments' numbers",
    )
    segment.add_argument("--tumour", type=Path, metavar="FILE", help="a label map that the plan's volumes leave out")
    segment.add_argument("--pins", type=Path, metavar="FILE.mrk.json", help="points that the border must pass through")
    for option, action in ("--inside", "add"), ("--outside", "remove"):
        segment.add_argument(option, type=Path, metavar="FILE.mrk.json", help=f"points in tissue to {action}")
    segment.add_argument(
        "--start-slice", type=int, metavar="K", help="where a template starts in a volume, from 0 at the feet"
    )
    segment.add_argument(
        "--series", type=_series, metavar="N", help="which volume of a DICOM folder that holds several"
    )
    for kind, (default, *others) in FORMATS.items():
        segment.add_argument(
            f"--{kind}-format", choices=[default, *others], default=default, help=f"default: {default}"
        )

    pair = command("pair", "segment two scans of one patient jointly, and give the change in volume")
    pair.add_argument("images", nargs=2, type=Path, metavar="IMAGE")
    pair.add_argument(
        "--series",
        nargs=2,
        type=_series,
        default=[None, None],
        metavar="N",
        help="each input's volume, or - if it has one",
    )
    for each in segment, pair:
        each.add_argument("--report", action="store_true", help=f"also write {PRINTABLE_FILE}, one page to sign")
        each.add_argument(
            "-m", "--model", type=Path, metavar="MODEL.gsm", help="a file, or the bundled liver (default) or abdomen"
        )

    train = command("train", "train a model on a dataset")
    _add_training(train)
    train.add_argument("-o", "--out", type=Path, required=True, metavar="MODEL.gsm")
    train.add_argument("--card", type=Path, metavar="FILE", help="JSON with texts for the model card")

    divide = command("train-subdivision", "learn to divide a structure into parts, from label maps alone")
    divide.add_argument("folder", type=Path, metavar="FOLDER", help="label maps with a value for each part")
    divide.add_argument("-o", "--out", type=Path, required=True, metavar="PARTS.gsm")
    divide.add_argument("--scheme", type=Path, metavar="FILE", help="JSON with the parts' names, boundaries and groups")
    _add_effort(divide)

    crossval = command("crossval", "measure how well a model trained on a dataset does on unseen cases")
    _add_training(crossval)
    crossval.add_argument("--folds", type=_folds, default=4, metavar="K|loo", help="default: 4")
    crossval.add_argument(
        "--train-sizes", type=int, nargs="+", metavar="N", help="draw a learning curve over these numbers of cases"
    )

    for each in segment, pair, crossval:
        each.add_argument("-o", "--out", type=Path, required=True, help="the folder for the results")
    for each in segment, crossval:
        each.add_argument("--solver", choices=SOLVERS, help="default: the one that suits the graph")
        each.add_argument(
            "--jobs", type=int, default=1, metavar="N", help="work on N cases or folds at once (default: 1)"
        )
        each.add_argument(
            "--scheduler", metavar="ADDRESS", help="hand the work to this Dask scheduler; storage must be shared"
        )
    for each in segment, pair, train, divide, crossval:
        each.add_argument("--overwrite", action="store_true", help="replace what an earlier run wrote")

    evaluate = command("evaluate", "score results, or another rater's annotations, against a dataset")
    evaluate.add_argument("out", type=Path, metavar="OUT")
    compare = command("compare", "test whether two runs or raters differ")
    compare.add_argument("first", type=Path, metavar="FIRST")
    compare.add_argument("second", type=Path, metavar="SECOND")
    for each in evaluate, compare:
        each.add_argument("dataset", type=Path, metavar="DATASET")
        _add_labels(each)

    export = command("export", "write a cohort's measurements and corresponding landmarks, for statistics")
    export.add_argument("source", type=Path, nargs="+", metavar="RESULTS|DATASET")
    export.add_argument("-o", "--out", type=Path, required=True, help="the folder for the tables and markups")
    export.add_argument("--overwrite", action="store_true", help="replace an earlier export")
    _add_labels(export)

    info = command("info", "show a model's card")
    info.add_argument(
        "model", type=Path, nargs="?", metavar="MODEL.gsm", help="a file, or the bundled liver (default) or abdomen"
    )
    return parser
