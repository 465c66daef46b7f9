"""The scores of a run, and their tables and page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry.image import Array
from ..io.files import PathLike, whole_file, write_text
from ..io.tables import write_table
from ..results import pages
from ..results.own_files import check_own_companion, check_own_page, check_own_table
from . import plots
from .metrics import MASK_MEASURES
from .statistics import grouped, summarise

ALL = "all"
"""The name of the structures' union."""


HEADLINE = ("dice", "jaccard", "mean_mm", "max_mm", "point_error", "curve_distance")


@dataclass
class Evaluation:
    """`rows` has one entry for each case and structure, `landmarks` one for each case and named point.

    A row's `missing` counts the points that were not given, or is 1 for a structure or curve that was not.
    `names` has the rows' name for each of the dataset's label values.
    """

    rows: list[dict[str, Any]] = field(default_factory=list)
    landmarks: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)

    def summary(self) -> list[dict[str, Any]]:
        """Return the mean, deviation, median and worst of each measure, by structure."""
        return summarise(self.rows, "structure")

    def values(self, measure: str, structure: str | None = None) -> Array:
        """Return a measure's value in each case, by default for the last structure that has it: the union."""
        groups = {name: cases for (name, each), cases in grouped(self.rows, "structure").items() if each == measure}
        return np.array(list(groups[structure or (ALL if ALL in groups else next(iter(groups)))].values()))

    def save(self, out: PathLike) -> None:
        """Write evaluation.csv and evaluation.html, with errors by landmark and box plots where they apply."""
        check_own_scores(out := Path(out))
        write_table(out / "evaluation.csv", self.rows)
        blocks = [pages.element("p", note, "alert") for note in [*self.notes, *self.failures]]
        for key, rows in ("structure", self.rows), ("landmark", self.landmarks):
            if rows:
                blocks += [
                    pages.element("h2", f"By {key}"),
                    *_box_plot(out, rows, key),
                    pages.table(summarise(rows, key)),
                ]
        if self.landmarks:
            write_table(out / "landmark_errors.csv", self.landmarks)
        write_text(
            out / "evaluation.html",
            pages.page("GraphSeg evaluation", [*blocks, pages.element("h2", "By case"), pages.table(self.rows)]),
        )


def _box_plot(out: Path, rows: Sequence[dict[str, Any]], key: str) -> list[str]:
    if not plots.available():
        return []
    panels: dict[str, dict[str, list[float]]] = {}
    for (name, measure), cases in grouped(rows, key).items():
        if measure in HEADLINE:
            panels.setdefault(measure, {})[name] = list(cases.values())
    with whole_file(out / f"by_{key}.png") as temporary:
        temporary.write_bytes(plots.box_plots(panels))
    return [
        pages.figure(
            f"by_{key}.png",
            "Median, quartiles and outliers over the cases. Distances are in mm, or in pixels for pictures.",
        )
    ]


def check_own_scores(out: Path) -> None:
    """Refuse a folder in which saving an evaluation would replace a file of the user's."""
    measures = [*MASK_MEASURES, *HEADLINE, "missing"]
    check_own_table(out / "evaluation.csv", ["case", "structure"], measures)
    check_own_table(out / "landmark_errors.csv", ["case", "landmark", "point_error"])
    check_own_page(out / "evaluation.html")
    for key in "structure", "landmark":
        check_own_companion(out / f"by_{key}.png", out / "evaluation.html")
