"""Progress bars and tables in the terminal."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ..io.tables import cell_text, columns_of
from ..progress import Progress


def printable(text: object) -> str:
    """Keep control characters in a name from acting on the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else "?" for character in str(text))


def say(text: object, error: bool = False) -> None:
    print(printable(text), file=sys.stderr if error else sys.stdout, flush=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show a bar on standard error; in a log file it is redrawn only now and then."""
    from tqdm import tqdm

    interval = 0.1 if sys.stderr.isatty() else 20
    layout = "{percentage:3.0f}%|{bar:24}| {elapsed}<{remaining} {desc}"
    with tqdm(
        total=1.0, bar_format=layout, leave=False, mininterval=interval, maxinterval=60, miniters=0, smoothing=0
    ) as bar:

        def update(fraction: float, message: str) -> None:
            bar.set_description_str(printable(message), refresh=False)
            bar.update(max(min(fraction, 0.9999) - bar.n, 0))

        yield update


def print_table(rows: Sequence[Mapping[str, Any]], decimals: int | None = None) -> None:
    columns = columns_of(rows)
    lines = [columns, *([cell_text(row.get(column), decimals) for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    aligners = [str.ljust if isinstance(rows[0].get(column), str) else str.rjust for column in columns]
    for line in lines:
        say("  ".join(align(cell, width) for align, cell, width in zip(aligners, line, widths, strict=True)).rstrip())
