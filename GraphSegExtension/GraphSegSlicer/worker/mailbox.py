"""Messages between Slicer and its worker: files in a folder that only this user can open."""

import os
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any


def post(folder: Path, name: str, message: Any) -> None:
    with (folder / f"{name}.part").open("wb") as file:
        pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)
    os.replace(folder / f"{name}.part", folder / name)


def collect(folder: Path, name: str) -> Any:
    """Return the message and remove it, or None if there is none yet."""
    with suppress(FileNotFoundError, PermissionError):
        os.replace(folder / name, taken := folder / f"{name}.taken")
        with taken.open("rb") as file:
            message = pickle.load(file)
        taken.unlink()
        return message
    return None
