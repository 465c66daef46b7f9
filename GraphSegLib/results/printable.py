"""The report to sign: one page, with its pictures inside, of a result as it has been corrected."""

import base64
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, TypedDict

import numpy as np
import PIL.Image

from .. import __version__
from ..appearance.intensity import GreyScale
from ..errors import GraphSegError
from ..geometry.filters import resample
from ..method.interface import Pin
from ..model.model import Model
from ..progress import threaded
from . import pages
from .division import Division
from .preview import PLANES, draw_panel, panel_grid, write_on
from .rendering import FROM_BEHIND, FROM_FRONT, render_surfaces
from .resection import Plan
from .structure import Structure

SLICES, SLICE_PIXELS, SURFACE_PIXELS = 8, 320, (480, 360)
PIN_WORDS = {"border": "border pin", "inside": "inside point", "outside": "outside point"}
STYLE = """
@page { size: A4; margin: 11mm; }
body { font-size: 11px; line-height: 1.3; max-width: 188mm; margin: 1em auto; padding: 0; print-color-adjust: exact; }
@media print { body { margin: 0 auto; } }
h1 { font-size: 17px; margin: 0; } h2 { font-size: 12px; margin: .7em 0 0; } p { margin: .25em 0; }
table { margin: .15em 0; width: 100%; } th, td { padding: .05em .5em; } .alert { padding: .1em .6em; }
.columns { columns: 2; } .columns > div { break-inside: avoid; display: flow-root; }
.pictures { display: flex; flex-wrap: wrap; justify-content: center; margin-top: .4em; }
.surfaces img { height: 42mm; margin: 0 4mm; } .single img { height: 110mm; }
.slices img { width: 25%; }
.sign { margin-top: 2.2em; border-top: 1px solid; width: 60%; } footer { margin-top: .4em; }
"""


def describe_corrections(pins: Sequence[Pin], edited: bool = False) -> list[str]:
    counts = Counter(PIN_WORDS[pin.kind] for pin in pins)
    return [f"{count} {word}{'s' * (count > 1)}" for word, count in counts.items()] + ["edited by hand"] * edited


class About(TypedDict):
    """What the page needs of a model: its title, what it counts, and its window in HU if it is for CT."""

    title: str
    counts: str
    window: tuple[float, float] | None


def about_model(model: Model) -> About:
    return {"title": model.title, "counts": model.card.about.get("counts", ""), "window": model.method.grey.window}


@dataclass(frozen=True)
class Sheet:
    """What the page tells of the scan `name`."""

    name: str
    model: About
    structures: Sequence[Structure]
    notes: Sequence[str]
    corrections: Sequence[str]
    division: Division | None = None
    plan: Plan | None = None
    change: Sequence[Mapping[str, Any]] = ()


def _volumes(sheet: Sheet) -> list[str]:
    calibrated = sheet.model["window"] is not None
    rows, medians, unit = [], {}, "HU" if calibrated else "grey value"
    for each in sheet.structures:
        low, medians[each.name.casefold()], high = each.quartiles()
        size = {"ml": each.size / 1000} if each.field.ndim == 3 else {"mm²": each.size}
        greys = {f"median {unit}": f"{medians[each.name.casefold()]:.0f}", "quartiles": f"{low:.0f} to {high:.0f}"}
        rows.append({"structure": each.name + " (partial)" * each.partial, **size, **greys})
    blocks = [pages.element("h2", "Measurements"), pages.table(rows, decimals=1)]
    if calibrated and {"liver", "spleen"} <= {*medians}:
        blocks.append(
            pages.element("p", f"Liver less spleen: {medians['liver'] - medians['spleen']:+.0f} HU, by their medians.")
        )
    return [*blocks, pages.element("p", sheet.model["counts"])]


def _shares(rows: Sequence[Mapping[str, Any]]) -> str:
    titles = {"name": "", "volume_ml": "ml", "share_percent": "%", "tumour_ml": "tumour, ml"}
    return pages.table([{title: row[key] for key, title in titles.items() if key in row} for row in rows], decimals=1)


def _tables(sheet: Sheet) -> list[list[str]]:
    sections = [_volumes(sheet)]
    if sheet.change:
        rows = [
            {k.replace("_percent", " %"): v for k, v in row.items() if k not in ("status", "note", "partial")}
            for row in sheet.change
        ]
        sections.append([pages.element("h2", "Change between the two scans"), pages.table(rows, decimals=1)])
    if plan := sheet.plan:
        less = "; volumes and shares are less the tumour" * (plan.tumour is not None)
        sections.append(
            [
                pages.element("h2", "Plan"),
                pages.element("p", f"{plan.description.capitalize()}{less}."),
                _shares(plan.rows()),
            ]
        )
    if division := sheet.division:
        sections.append(
            [
                pages.element("h2", f"Parts of the {division.whole.name}"),
                _shares(division.rows()),
                pages.element("p", division.note),
            ]
        )
    return sections


def _embedded(picture: PIL.Image.Image, text: str) -> str:
    picture.save(data := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return pages.picture(f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}", text)


def _with_sides(
    picture: PIL.Image.Image, sides: str = "RL", inks: Sequence[str] = ("white", "black")
) -> PIL.Image.Image:
    write_on(picture, (8, picture.height / 2), sides[0], "lm", picture.width // 16, inks)
    write_on(picture, (picture.width - 8, picture.height / 2), sides[1], "rm", picture.width // 16, inks)
    return picture


def _pictures(sheet: Sheet) -> list[str]:
    image, division = sheet.structures[0].scan.image, sheet.division
    limits = GreyScale(sheet.model["window"]).limits(image)
    others = [each for each in sheet.structures if division is None or each.label != division.whole.label]
    parts = [*others, *(division.parts if division else [])]
    solids = [*others, *sheet.plan.structures] if sheet.plan else parts
    regions = [(each.field, each.color) for each in parts]
    bounds = np.vstack([each.surface.vertices for each in ([division.whole] if division else sheet.structures)])
    (low, high), centre = (bounds.min(0), bounds.max(0)), image.grid.bounds.mean(0)
    if image.ndim == 2:
        grid = panel_grid(centre, float(np.ptp(image.grid.bounds, axis=0).max()), PLANES[2][0], 2 * SLICE_PIXELS)
        return [pages.group("pictures single", [_embedded(draw_panel(image, limits, grid, regions), "The outlines")])]
    width, heights = (
        1.15 * max(high[0] - low[0], 4 / 3 * (high[1] - low[1])),
        np.linspace(high[2], low[2], 2 * SLICES + 1)[1::2],
    )

    def axial(height: float) -> str:
        grid = panel_grid(np.r_[(low[:2] + high[:2]) / 2, height], width, PLANES[3][0], SLICE_PIXELS)
        panel = draw_panel(image, limits, grid, regions, 0.22).crop(
            (0, SLICE_PIXELS // 8, SLICE_PIXELS, SLICE_PIXELS * 7 // 8)
        )
        write_on(panel, (6, 4), f"S {height:.0f} mm", "la", 15)
        for each in division.parts if division else []:
            if (inside := np.argwhere(resample(each.field.padded(1, -1), grid)[0] > 0)).size > SLICE_PIXELS:
                row, column = inside[np.linalg.norm(inside - inside.mean(0), axis=1).argmin()].tolist()
                write_on(panel, (column, row - SLICE_PIXELS // 8), str(each.label), "mm", 15)
        return _embedded(_with_sides(panel), f"The axial slice at {height:.0f} mm")

    surfaces = [(each.surface, each.color) for each in solids]
    views = [
        _embedded(
            _with_sides(render_surfaces(surfaces, view, SURFACE_PIXELS), sides, ("black", "white")), "The surface"
        )
        for view, sides in ((FROM_FRONT, "RL"), (FROM_BEHIND, "LR"))
    ]
    caption = (
        "Axial slices from head to foot, and the surface from the front and from behind. R and L are the patient's."
    )
    caption += " Green remains; red is resected." * bool(sheet.plan)
    return [
        pages.group("pictures slices", list(threaded(axial, heights.tolist()))),
        pages.group("pictures surfaces", views),
        pages.element("p", caption),
    ]


def printable_page(sheet: Sheet) -> str:
    if not sheet.structures:
        raise GraphSegError("The report is of outlined structures, but this result has only points.")
    moved = [f"moved: {', '.join(sheet.division.moved)}"] if sheet.division and sheet.division.moved else []
    title, corrections = sheet.model["title"], "; ".join([*sheet.corrections, *moved]) or "none"
    facts = f"Run on {date.today()} with GraphSeg {__version__}. Model: {title}. Corrections: {corrections}."
    notes = dict.fromkeys(
        [*sheet.notes, *(sheet.plan.warnings if sheet.plan else []), *(row["note"] for row in sheet.change)]
    )
    blocks = [
        pages.element("p", facts),
        *[pages.element("p", " ".join(notes), "alert")] * any(notes),
        pages.group("columns", [pages.group("", section) for section in _tables(sheet)]),
        *_pictures(sheet),
        pages.element("p", "Checked by, date and signature", "sign"),
    ]
    return pages.page(f"Report on {sheet.name}", blocks, STYLE)
