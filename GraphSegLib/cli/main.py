"""The entry point of `graphseg`."""

import gc
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from ..errors import GraphSegError, UsageError
from ..progress import use_one_blas_thread
from .arguments import build_parser
from .printing import printable, say
from .startup import starting


def main(
    argv: Sequence[str] | None = None, start: Callable[[Namespace], AbstractContextManager[object]] = nullcontext
) -> int:
    """Return 0 if all was done, 1 if a case or the job failed; wrong usage exits with 2."""
    arguments = (parser := build_parser()).parse_args(argv)
    use_one_blas_thread()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    try:
        with start(arguments):
            from . import commands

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


def run() -> int:
    """Be the whole process."""
    status = main(start=starting)
    # Else Python would search all the imported modules for garbage before it ends.
    gc.freeze()
    return status
