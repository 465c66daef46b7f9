"""Figures from outlines and masks."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from ..geometry import curves, masks
from ..geometry.image import Array, Image, unit
from ..geometry.isosurface import isosurface
from ..geometry.mesh import polygon_area
from .template import Figure

SITES = 12
OUTLINE_POINTS = 240
# A cut must make the sites this much more medial, on a scale where a true medial axis has 1.
CUT_GAIN = 0.06


def figure_from_outline(name: str, outline: Array, count: int = SITES) -> Figure:
    """Sample a closed outline equidistantly along the axis between its two furthest points (2.1.3)."""
    points = curves.evenly(outline, True, OUTLINE_POINTS)
    ends = np.array(np.unravel_index(cdist(points, points).argmax(), (OUTLINE_POINTS,) * 2))
    # Start at the top, or the left, so that two examples of a figure run the same way.
    first, last = ends[np.argsort(points[ends] @ [0.3, 1])]
    points, last = np.roll(points, -first, 0), (last - first) % OUTLINE_POINTS
    sides = [points[: last + 1], np.vstack([points[:1], points[: last - 1 : -1]])]
    lengths, shares = [curves.length(side, False) for side in sides], np.linspace(0, 1, count + 2)[1:-1]
    along = [shares * length for length in lengths]
    for _ in range(4):
        pair = [curves.points_at(side, False, at) for side, at in zip(sides, along, strict=True)]
        axis = curves.evenly(np.vstack([points[0], (pair[0] + pair[1]) / 2, points[last]]), False, count + 2)[1:-1]
        # Even steps keep round ends sampled, and the nearest points keep a pair opposite; go halfway.
        along = [
            (shares * n + np.sort(curves.project(side, False, axis)[0])) / 2
            for side, n in zip(sides, lengths, strict=True)
        ]
    a, b = (curves.points_at(side, False, at) for side, at in zip(sides, along, strict=True))
    widths = np.maximum(np.linalg.norm(a - b, axis=1) / 2, 1e-3)
    return Figure(
        name, (a + b) / 2, widths, np.vstack([points[0], a, points[last], b[::-1]]), tuple(range(1, count + 1))
    )


def _medial_quality(outline: Array) -> float:
    """Return how nearly one figure's sites are the centres of discs that fill the outline's width."""
    figure = figure_from_outline("", outline)
    return float(curves.project(outline, True, figure.medial)[1].sum() / figure.widths.sum())


def _notches(outline: Array) -> list[int]:
    """Return the deepest point of each clear dent."""
    hull = np.sort(ConvexHull(outline).vertices)
    least, notches = polygon_area(outline) / curves.length(outline, True) * 0.8, []
    for start, stop in zip(hull, [*hull[1:], hull[0] + len(outline)], strict=True):
        run = np.arange(start, stop + 1) % len(outline)
        depths = np.abs((outline[run] - outline[start]) @ (unit(outline[run[-1]] - outline[start])[::-1] * [1, -1]))
        notches += [int(run[depths.argmax()])] * bool(depths.max() > least)
    return sorted(notches)


def split_outline(outline: Array) -> list[Array]:
    """Cut an outline between two dents wherever that gives clearly better figures, as for ventricles that touch."""
    outline = curves.evenly(outline, True, OUTLINE_POINTS)
    best, quality = [outline], _medial_quality(outline) + CUT_GAIN
    for first, second in combinations(_notches(outline), 2):
        halves = [outline[first : second + 1], np.vstack([outline[second:], outline[: first + 1]])]
        areas = [polygon_area(half) for half in halves]
        if min(areas) > 0.2 * sum(areas) and sum(areas) < 1.05 * polygon_area(outline):
            gained = float(np.average([_medial_quality(half) for half in halves], weights=areas))
            best, quality = (halves, gained) if gained > quality else (best, quality)
    return best if len(best) == 1 else [piece for half in best for piece in split_outline(half)]


def figures_from_mask(name: str, label: int, mask: Image) -> list[Figure]:
    """Return the figures of a 2D mask, from left to right. Those cut from one piece hang on its largest."""
    field = masks.occupancy(mask, mask.grid.spacing.min() / 2, 2 * mask.grid.spacing.max())
    inside = ndimage.binary_fill_holes(masks.largest_pieces(field.array > 0.5, masks.count_pieces(field.array > 0.5)))
    border = isosurface(
        field.with_array(np.where(inside, np.maximum(field.array, 0.51), np.minimum(field.array, 0.49))), 0.5
    )
    pieces = [
        (piece, loop[0]) for loop in border.loops() if len(loop) > 8 for piece in split_outline(border.vertices[loop])
    ]
    pieces.sort(key=lambda each: each[0][:, 0].mean())
    names = [name if len(pieces) == 1 else f"{name} {number + 1}" for number in range(len(pieces))]
    figures = []
    for number, (piece, origin) in enumerate(pieces):
        largest = max(
            (k for k, (_, other) in enumerate(pieces) if other == origin), key=lambda k: polygon_area(pieces[k][0])
        )
        figures.append(
            replace(
                figure_from_outline(names[number], piece),
                label=label,
                parent=names[largest] if largest != number else None,
            )
        )
    return figures
