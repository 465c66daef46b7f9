"""Messages between Slicer and its worker: files in a folder that only this user can open.

On Windows, a virus scanner or the other process may hold a file for a moment; no message is lost over that.
"""

import os
import pickle
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

POST_SECONDS = 10

# Messages that were handed over, but whose files could not be removed yet.
_delivered: set[Path] = set()


@dataclass(frozen=True)
class Answer:
    """A request's reply as `value`; or its `error` as a sentence, with the traceback for the log."""

    value: Any = None
    error: str | None = None
    trace: str = ""


def post(folder: Path, name: str, message: Any) -> None:
    deadline = time.monotonic() + POST_SECONDS
    while True:
        try:
            with (folder / f"{name}.part").open("wb") as file:
                pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)
            return os.replace(folder / f"{name}.part", folder / name)
        except PermissionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def collect(folder: Path, name: str) -> Any:
    """Return the message and remove it, or None if there is none, or it cannot be read yet."""
    taken, message = folder / f"{name}.taken", None
    with suppress(FileNotFoundError, PermissionError):
        if taken in _delivered or not taken.exists():
            os.replace(folder / name, taken)
            _delivered.discard(taken)
        with taken.open("rb") as file:
            message = pickle.load(file)
        _delivered.add(taken)
        taken.unlink()
        _delivered.discard(taken)
    return message
