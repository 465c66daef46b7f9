"""Writing triangulated surfaces, in LPS."""

import errno
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry.isosurface import to_polydata
from ..geometry.mesh import Mesh
from .files import whole_file

# Slicer looks for this in a model file's header.
SPACE_NOTE = "GraphSeg output. SPACE=LPS"


def _writer(suffix: str, data: Any) -> Any:
    from vtkmodules.vtkCommonCore import vtkStringArray

    writer: Any
    if suffix == ".vtp":
        from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

        space = vtkStringArray()
        space.SetName("SPACE")
        space.InsertNextValue("LPS")
        data.GetFieldData().AddArray(space)
        writer = vtkXMLPolyDataWriter()
        writer.SetCompressionLevel(1)
    elif suffix == ".ply":
        from vtkmodules.vtkIOPLY import vtkPLYWriter

        writer = vtkPLYWriter()
        writer.AddComment(SPACE_NOTE)
    else:
        from vtkmodules.vtkIOGeometry import vtkOBJWriter, vtkSTLWriter

        writer = vtkSTLWriter() if suffix == ".stl" else vtkOBJWriter()
        if suffix == ".stl":
            writer.SetFileTypeToBinary()
            writer.SetHeader(SPACE_NOTE)
    return writer


def write_surfaces(path: Path, meshes: Mapping[int, Mesh]) -> None:
    """Write the meshes as one file; in VTP, the cell array `label` tells them apart."""
    from vtkmodules.util.numpy_support import numpy_to_vtk

    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes.values())])
    cells = np.vstack([mesh.cells + start for mesh, start in zip(meshes.values(), starts, strict=False)])
    data = to_polydata(np.vstack([mesh.vertices for mesh in meshes.values()], dtype=np.float32), cells)
    data.GetPolys().ConvertTo32BitStorage()
    labels = numpy_to_vtk(
        np.repeat(np.array(list(meshes), np.int32), [len(mesh.cells) for mesh in meshes.values()]), deep=True
    )
    labels.SetName("label")
    data.GetCellData().AddArray(labels)
    with whole_file(path) as temporary:
        writer = _writer(path.suffix, data)
        writer.SetInputData(data)
        writer.SetFileName(str(temporary))
        writer.AddObserver("ErrorEvent", lambda *_: None)
        if not writer.Write() or writer.GetErrorCode():
            raise OSError(errno.EIO, "the disk is full or cannot be written")
