"""Datasets that are being annotated, the files of a result, and the choices that the commands offer."""

from ..dataset.layout import ACCEPTED, DRAFT
from ..dataset.training_set import open_dataset
from ..dataset.workspace import Workspace
from ..io.files import IMAGE_SUFFIX, PathLike, visible
from ..io.label_values import Color, structure_color
from ..io.labels import Segment, write_labels
from ..io.pictures import upright_matrix
from ..io.surfaces import write_surfaces
from ..io.tables import cell_text, columns_of, write_table
from ..method.settings import APPEARANCES, VARIANTS
from ..model.model import BUNDLED_MODELS, is_bundled
from ..results.change import change_rows, describe_change
from ..results.formats import MEASUREMENTS, PRINTABLE_FILE
from ..results.outputs import surface_files
from ..results.summary import result_rows
from ..solvers import SOLVERS

__all__ = [
    "ACCEPTED",
    "APPEARANCES",
    "BUNDLED_MODELS",
    "DRAFT",
    "IMAGE_SUFFIX",
    "MEASUREMENTS",
    "PRINTABLE_FILE",
    "SOLVERS",
    "VARIANTS",
    "Color",
    "PathLike",
    "Segment",
    "Workspace",
    "cell_text",
    "change_rows",
    "columns_of",
    "describe_change",
    "is_bundled",
    "open_dataset",
    "result_rows",
    "structure_color",
    "surface_files",
    "upright_matrix",
    "visible",
    "write_labels",
    "write_surfaces",
    "write_table",
]
