"""The entry point of `graphseg`."""

import gc
import os
import sys
from collections.abc import Sequence

from ..errors import GraphSegError, UsageError
from ..progress import use_one_blas_thread
from .arguments import build_parser
from .printing import printable, say


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 if all was done, 1 if a case or the job failed; wrong usage exits with 2."""
    arguments = (parser := build_parser()).parse_args(argv)
    use_one_blas_thread()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    from . import commands

    try:
        return int(getattr(commands, arguments.command.replace("-", "_"))(arguments))
    except UsageError as error:
        parser.exit(2, f"graphseg {arguments.command}: error: {printable(error)}\n")
    except GraphSegError as error:
        say(error, error=True)
    except OSError as error:
        say(f"{error.filename or 'A file'} could not be used: {error.strerror or error}.", error=True)
    except MemoryError:
        say("There is not enough memory for this job.", error=True)
    except KeyboardInterrupt:
        say("Stopped; finished results are kept.", error=True)
    return 1


def _silence_libraries() -> None:
    """Drop the diagnostics that MetaIO, libpng and others write straight to standard error, and keep ours."""
    if sys.stderr is not None:
        own = os.fdopen(os.dup(2), "w", buffering=1, encoding=sys.stderr.encoding, errors="backslashreplace")
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        sys.stderr = own


def run() -> int:
    """Be the whole process. Searching the imported modules for garbage would take a tenth of a short run."""
    gc.set_threshold(200_000)
    _silence_libraries()
    status = main()
    gc.freeze()
    return status
