"""Loading and saving subdivisions, which are .gsm files too."""

from pathlib import Path

from ..io.files import PathLike, whole_file
from ..subdivision.model import Subdivision
from . import container
from .model import BUNDLED_FOLDER


def load_subdivision(source: Subdivision | PathLike = "couinaud") -> Subdivision:
    """Read a subdivision from its file, or the bundled "couinaud"."""
    if isinstance(source, Subdivision):
        return source
    return container.load(Subdivision, BUNDLED_FOLDER / "couinaud.gsm" if source == "couinaud" else Path(source))[0]


def save_subdivision(subdivision: Subdivision, path: PathLike) -> None:
    with whole_file(Path(path)) as temporary:
        temporary.write_bytes(container.pack(subdivision))
