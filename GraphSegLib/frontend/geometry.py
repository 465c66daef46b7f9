"""Images, meshes and drawings, in LPS millimetres."""

from ..correspondence.from_curves import between_anchors
from ..geometry import graph, masks
from ..geometry.drawing import Curve, Drawing
from ..geometry.image import Array, Grid, Image, affine_from, lattice, transform
from ..geometry.isosurface import to_polydata
from ..geometry.mesh import Mesh
from ..geometry.scan import Scan

__all__ = [
    "Array",
    "Curve",
    "Drawing",
    "Grid",
    "Image",
    "Mesh",
    "Scan",
    "affine_from",
    "between_anchors",
    "graph",
    "lattice",
    "masks",
    "to_polydata",
    "transform",
]
