"""`python -m GraphSegLib` is the `graphseg` command."""

import sys

from .cli.main import run

if __name__ == "__main__":
    sys.exit(run())
