"""What the worker answers. Positions are 3D LPS."""

from dataclasses import dataclass, field
from typing import Any

from GraphSegLib.correspondence.from_curves import Curve
from GraphSegLib.geometry.image import Array, Grid, Image
from GraphSegLib.geometry.mesh import Mesh


@dataclass(frozen=True)
class Outline:
    """One structure. `mask` is None where the scene already has it, `surface` in 2D, and `costs` after an edit."""

    name: str
    label: int
    color: tuple[float, float, float]
    mask: Image | None
    surface: Mesh | None
    costs: Array | None
    measurements: dict[str, Any]


@dataclass(frozen=True)
class Findings:
    """What was found in a scan, whose voxels lie on `grid`."""

    grid: Grid
    outlines: list[Outline]
    curves: dict[str, Curve]
    points: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    counts: str = ""


@dataclass(frozen=True)
class GraphView:
    """A part's mean shape, and each edge's standard deviation in mm."""

    name: str
    points: Array
    edges: Array
    deviations: Array
