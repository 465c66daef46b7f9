"""What the `graphseg` process does before its command, to start quickly and print only what is its own."""

import gc
import importlib.util
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ..io.dicom.ahead import reading_ahead
from ..progress import reuse_freed_memory, thread_count

# SciPy touches every name in NumPy, which would import these for a twentieth of a short run.
UNUSED_BY_SCIPY = ("f2py", "testing", "polynomial", "ctypeslib", "char", "rec")


def _silence_libraries() -> None:
    """Drop the diagnostics that MetaIO, libpng and others write straight to standard error, and keep ours."""
    if sys.stderr is not None:
        own = os.fdopen(os.dup(2), "w", buffering=1, encoding=sys.stderr.encoding, errors="backslashreplace")
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        sys.stderr = own


def _import_numpy() -> None:
    import numpy

    for name in UNUSED_BY_SCIPY:
        if name not in vars(numpy) and (spec := importlib.util.find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            sys.modules[spec.name] = vars(numpy)[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[spec.name])


@contextmanager
def starting(arguments: Namespace) -> Iterator[None]:
    _silence_libraries()
    reuse_freed_memory()
    here = arguments.command == "segment" and arguments.jobs == 1 and arguments.scheduler is None
    if here and len(arguments.images) == 1:
        # Searching for garbage takes a tenth of so short a run. A longer one would run out of memory without it.
        gc.disable()
    ahead = here and thread_count() > 1 and os.path.isdir(arguments.images[0])
    with reading_ahead(Path(arguments.images[0])) if ahead else nullcontext():
        _import_numpy()
        yield
