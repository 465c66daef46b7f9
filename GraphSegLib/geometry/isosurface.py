"""Between images and meshes, through VTK."""

from typing import Any

import numpy as np

from .filters import sample, smooth
from .graph import chain, paths
from .image import Array, Grid, Image
from .mesh import Mesh

LEVEL_ROUNDS = 6
SLAB_SLICES = 16


def to_polydata(vertices: Array, cells: Array) -> Any:
    """Return a vtkPolyData of (n, 2 or 3) vertices, joined by segments or by triangles."""
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

    points, connectivity, data = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(np.pad(vertices, [(0, 0), (0, 3 - vertices.shape[1])]), deep=True))
    connectivity.SetData(cells.shape[1], numpy_to_vtk(cells.astype(np.int64).ravel(), deep=True))
    data.SetPoints(points)
    (data.SetPolys if cells.shape[1] == 3 else data.SetLines)(connectivity)
    return data


def _rewound(segments: Array, count: int) -> Array:
    """Wind each contour as most of its segments are: VTK reverses one in a saddle pixel."""
    ordered = segments[np.argsort(segments[:, 0], kind="stable")]
    return np.vstack([order[chain(len(order), closed)] for order, closed in paths(ordered, count)])


def isosurface(field: Image, level: float = 0.0, closed: bool = True) -> Mesh:
    """Return the border of the region above `level`. If `closed`, the image's edge caps it."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges2D, vtkFlyingEdges3D

    ndim, values = field.ndim, field.array.astype(np.float32) - np.float32(level)
    # A value at the level itself would put several vertices on one voxel.
    least = np.float32(1e-3 * np.abs(values).max(initial=1e-6))
    values = np.where(values > 0, np.maximum(values, least), np.minimum(values, -least))
    affine = field.affine
    if closed:
        interior = values
        values, affine = -np.abs(np.pad(values, 1, mode="edge")), field.grid.padded(1).affine
        values[(slice(1, -1),) * ndim] = interior

    data = vtkImageData()
    data.SetDimensions(*values.shape[::-1], *[1] * (3 - ndim))
    data.GetPointData().SetScalars(numpy_to_vtk(values.ravel(), deep=True))
    contour: Any = vtkFlyingEdges3D() if ndim == 3 else vtkFlyingEdges2D()
    if ndim == 3:
        contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    contour.SetInputData(data)
    contour.SetValue(0, 0.0)
    contour.Update()
    output = contour.GetOutput()
    if not output.GetNumberOfCells():
        return Mesh(np.zeros((0, ndim)), np.zeros((0, ndim), int))
    cells = vtk_to_numpy((output.GetPolys() if ndim == 3 else output.GetLines()).GetConnectivityArray())
    vertices = vtk_to_numpy(output.GetPoints().GetData())[:, :ndim].astype(float)
    cells = cells.reshape(-1, ndim) if ndim == 3 else _rewound(cells.reshape(-1, 2), len(vertices))
    return Mesh(vertices, cells.astype(int)).moved(affine[:, [*range(ndim)[::-1], ndim]])


def enclosing(field: Image, volume: float, tolerance: float) -> Mesh:
    """Return the closed isosurface near level 0 that encloses `volume`, to within the share `tolerance`."""
    surface, level = isosurface(field), 0.0
    if len(surface.cells) and volume and abs(error := surface.volume() - volume) > tolerance * volume:
        steps = surface.normals * field.grid.spacing.min() / 2
        slope = np.mean(sample(field, surface.vertices - steps) - sample(field, surface.vertices + steps))
        rate = slope / field.grid.spacing.min() / surface.area()
        for _ in range(LEVEL_ROUNDS):
            level = min(level + rate * error, 0.9 * float(field.array.max()))
            surface, before = isosurface(field, level), error
            if abs(error := surface.volume() - volume) <= tolerance * volume or error == before:
                break
            rate *= np.clip(before / (before - error), 0.3, 3)
    return surface


def rasterise(mesh: Mesh, grid: Grid) -> Array:
    """Return which voxel centres a closed mesh encloses."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil

    points = np.pad(grid.to_index(mesh.vertices)[:, ::-1], [(0, 0), (0, 3 - grid.ndim)])
    inside, heights = np.empty((1, *grid.shape)[-3:], bool), points[mesh.cells, 2]
    lowest, highest = heights.min(1), heights.max(1)
    # VTK goes through all cells for every slice, so each slab gets only its own.
    for start in range(0, len(inside), SLAB_SLICES):
        slab, stencil = inside[start : start + SLAB_SLICES], vtkPolyDataToImageStencil()
        stencil.SetInputData(to_polydata(points, mesh.cells[(highest >= start - 1) & (lowest <= start + len(slab))]))
        stencil.SetOutputWholeExtent(0, slab.shape[2] - 1, 0, slab.shape[1] - 1, start, start + len(slab) - 1)
        stencil.SetTolerance(0)
        painter = vtkImageStencilToImage()
        painter.SetInputConnection(stencil.GetOutputPort())
        painter.SetOutputScalarTypeToUnsignedChar()
        painter.Update()
        slab[:] = vtk_to_numpy(painter.GetOutput().GetPointData().GetScalars()).reshape(slab.shape) > 0
    return inside.reshape(grid.shape)


def mesh_logits(mesh: Mesh, grid: Grid, sigma: float, limit: float) -> Array:
    """Return log-odds on `grid` that pass through 0 on the mesh, and level off at `limit` over `sigma` voxels."""
    return (2 * smooth(rasterise(mesh, grid), sigma) - 1) * np.float32(limit)
