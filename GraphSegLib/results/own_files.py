"""Telling GraphSeg's tables and pages from a user's files of the same name, which are never replaced."""

from collections.abc import Collection
from pathlib import Path

from ..errors import WriteError
from ..io.files import reading
from ..io.tables import table_columns
from .pages import FOOTER


def _refusal(path: Path) -> WriteError:
    return WriteError(
        f"{path} was not written by GraphSeg, or has been changed since; move it away, or choose another folder."
    )


def check_own_table(path: Path, required: Collection[str], optional: Collection[str] = ()) -> None:
    """Refuse a CSV file unless it has our columns, and no others."""
    if (
        path.exists()
        and not {*required} <= {*table_columns(path)} <= {*required, *optional}
        and table_columns(path) != [""]
    ):
        raise _refusal(path)


def check_own_page(path: Path) -> None:
    with reading(path):
        if path.exists() and FOOTER.encode() not in path.read_bytes():
            raise _refusal(path)


def check_own_companion(path: Path, checked: Path) -> None:
    """Refuse a file, such as a plot, unless the table or page that it is written with is there too."""
    if path.exists() and not checked.exists():
        raise _refusal(path)
