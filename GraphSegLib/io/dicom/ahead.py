"""Sorting a DICOM folder in a second process, while the first still imports SciPy. Threads cannot overlap those."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .series import Stack

_readers: dict[Path, subprocess.Popen[bytes]] = {}


@contextmanager
def reading_ahead(folder: Path) -> Iterator[None]:
    # The reader must run this very copy of the library, and nothing from the working folder.
    paths = os.pathsep.join([str(Path(__file__).parents[3]), *filter(None, sys.path[1:])])
    command, environment = [sys.executable, "-P", "-m", __name__, str(folder)], os.environ | {"PYTHONPATH": paths}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as reader:
        _readers[folder] = reader
        try:
            yield
        finally:
            _readers.clear()
            reader.kill()


def stacks_read_ahead(folder: Path) -> list["Stack"]:
    """Return none if the folder was not read ahead, or if that failed; reading it again then tells why."""
    if (reader := _readers.pop(folder, None)) is None:
        return []
    pickled = reader.communicate()[0]
    return [] if reader.returncode else pickle.loads(pickled)


if __name__ == "__main__":
    from .series import find_stacks

    pickle.dump(find_stacks(Path(sys.argv[1])), sys.stdout.buffer)
