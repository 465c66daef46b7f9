"""Hierarchical models (thesis 6.4): a graph finds the regions' centres, then each region is sought near its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..geometry import masks
from ..geometry.drawing import Drawing
from ..geometry.image import Array, Image
from ..method.examples import Example


def centre_name(structure: str) -> str:
    return f"{structure} centre"


def with_centres(example: Example, structures: Mapping[int, str]) -> Example:
    centres = {centre_name(structures[label]): masks.moments(mask)[0] for label, mask in example.masks.items()}
    return replace(example, drawing=Drawing({**example.drawing.points, **centres}, example.drawing.curves))


def window_around(image: Image, centre: Array, reach: Array) -> Image:
    return image.crop(image.grid.box_around(np.array([centre - reach, centre + reach])))


def windowed(examples: Sequence[Example], label: int, name: str) -> tuple[list[Example], Array]:
    """Crop the cases to a window that holds the region with room to spare; return them and its half-widths."""
    centres = [example.drawing.points[centre_name(name)] for example in examples]
    extents = [np.abs(e.masks[label].grid.bounds - centre).max(0) for e, centre in zip(examples, centres, strict=True)]
    largest = np.max(extents, axis=0)
    reach = largest + 0.6 * largest.min()

    def crop(example: Example, centre: Array) -> Example:
        grid = example.grid.window(example.grid.box_around(np.array([centre - reach, centre + reach])))
        return replace(example, grid=grid, image=lambda: window_around(example.image(), centre, reach))

    return list(map(crop, examples, centres)), reach
