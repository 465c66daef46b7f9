"""The files of a result, and the choices that the commands offer."""

from ..errors import ExistsError
from ..io.files import PathLike, visible
from ..io.label_values import Color, structure_color
from ..io.labels import Segment, write_labels
from ..io.markups import write_drawing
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
    "APPEARANCES",
    "BUNDLED_MODELS",
    "MEASUREMENTS",
    "PRINTABLE_FILE",
    "SOLVERS",
    "VARIANTS",
    "Color",
    "ExistsError",
    "PathLike",
    "Segment",
    "cell_text",
    "change_rows",
    "columns_of",
    "describe_change",
    "is_bundled",
    "result_rows",
    "structure_color",
    "surface_files",
    "upright_matrix",
    "visible",
    "write_drawing",
    "write_labels",
    "write_surfaces",
    "write_table",
]
