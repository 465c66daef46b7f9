"""Applications of the thesis's chapter 6: python Testing/benchmarks/applications.py [STUDY ...]"""

from common import DATA, RESULTS, gs, run_named, unseen_cases  # isort: skip

import numpy as np
from matplotlib.figure import Figure
from support.datasets import write_radiographs

from GraphSegLib.io.images import read_scan
from GraphSegLib.results.measurements import measure_curves
from GraphSegLib.results.structure import Structure


def bland_altman(pairs, name, path):
    """Plot the differences of (n, 2) paired measurements against their means, with the bias and limits of agreement."""
    figure, differences = Figure((6, 4), layout="constrained"), pairs[:, 0] - pairs[:, 1]
    axes = figure.subplots()
    axes.plot(pairs.mean(1), differences, ".")
    for deviations, style in (0, "-"), (-1.96, "--"), (1.96, "--"):
        axes.axhline(differences.mean() + deviations * differences.std(ddof=1), color="grey", linestyle=style)
    axes.set(xlabel=f"{name}, mean of both", ylabel="automatic less true")
    figure.savefig(path)


def cardiothoracic():
    """The ratio from cross-validated lungs against that from the true masks. It also draws the lines of some cases."""
    pairs, cases = [], []
    for annotation, case, model in unseen_cases("lungs"):
        scan = read_scan(annotation.files.image)
        truth = measure_curves(
            "cardiothoracic-ratio", list(Structure.from_mask("", 1, case.masks[255], scan).outlines().values()), scan
        )
        found = gs.segment(scan, model).measure("cardiothoracic-ratio")
        pairs.append((found.value, truth.value))
        cases.append((scan, found, truth))
    errors = np.abs(np.diff(pairs))[:, 0]
    bland_altman(np.array(pairs), "cardiothoracic ratio", RESULTS / "cardiothoracic-agreement.png")
    figure = Figure((18, 13), layout="constrained")
    for axes, number in zip(figure.subplots(3, 6).flat, [*range(0, 96, 8), *np.argsort(errors)[-6:]], strict=True):
        scan, *measured = cases[number]
        axes.imshow(scan.image.array, cmap="gray")
        axes.set(title=f"{scan.name}: {pairs[number][0]:.2f}, true {pairs[number][1]:.2f}", xticks=[], yticks=[])
        for measurement, color in zip(measured, ("red", "lime"), strict=True):
            for line in measurement.lines.values():
                axes.plot(*line[:, :2].T, color=color, marker=".")
    figure.savefig(RESULTS / "cardiothoracic-lines.png", dpi=85)
    return [
        {
            "mean_error": float(errors.mean()),
            "sd": float(errors.std()),
            "median": float(np.median(errors)),
            "worst": float(errors.max()),
        }
    ]


def _dice_rows(name, evaluation):
    return [{"model": name, **row} for row in evaluation.summary() if row["measure"] == "dice"]


def abdomen():
    """A hierarchical model of liver, spleen and kidneys."""
    labels = ["1=spleen", "2=right kidney", "3=left kidney", "6=liver"]
    evaluation = gs.crossval(
        DATA / "liver_ct",
        RESULTS / "organs-hierarchical",
        labels="organs",
        label=labels,
        variants="hierarchical",
        folds=2,
        effort=0.3,
    )
    return _dice_rows("hierarchical", evaluation)


def hand_bones():
    """Eleven bones among lookalikes, on phantoms, with and without the graph of centres."""
    dataset, rows = write_radiographs(RESULTS / "hand-phantoms", "hand", range(20)), []
    for name, variants in ("hierarchical", "hierarchical"), ("each bone alone", ()):
        evaluation = gs.crossval(dataset, RESULTS / f"hand-{name}", folds=2, appearance="profiles", variants=variants)
        scores = [row["dice"] for row in evaluation.rows if "dice" in row and row["structure"] != "all"]
        rows.append(
            {
                "model": name,
                "mean_dice": float(np.mean(scores)),
                "bones_under_0.5": int(np.sum(np.less(scores, 0.5))),
                "bones": len(scores),
            }
        )
    return rows


if __name__ == "__main__":
    run_named({study.__name__: study for study in (cardiothoracic, abdomen, hand_bones)})
