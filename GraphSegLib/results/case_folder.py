"""A case's folder. GraphSeg replaces only the files that its report lists, and only while they are as it wrote them."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import GraphSegError, WriteError
from ..io.files import dicom_root, file_digest, locked, scratch_beside, write_json
from .report import REPORT_FILE, Report, new_report, read_report


def _own_files(folder: Path, report: Report | None) -> list[str]:
    listed = [path for path in folder.iterdir() if report and path.name in report["files"] and path.is_file()]
    checksums = report["checksums"] if report else {}
    return [path.name for path in listed if path.name not in checksums or checksums[path.name] == file_digest(path)]


def _check_replaceable(folder: Path, fingerprint: str, overwrite: bool) -> Report | None:
    """Return the folder's report, if it has one that a result with this fingerprint may replace."""
    if folder.exists() and not folder.is_dir():
        raise WriteError(f"{folder} is a file, where the case's folder belongs; choose another output folder.")
    report = read_report(folder)
    if report and report["status"] != "failed" and report["fingerprint"] != fingerprint and not overwrite:
        raise WriteError(
            f"{folder} holds a result that this input, model and options did not give; use --overwrite to replace it."
        )
    return report


def finished_report(folder: Path, fingerprint: str, overwrite: bool) -> Report | None:
    """Return the report of this very result if it is there already. Refuse, at once, to replace another unasked."""
    report = _check_replaceable(folder, fingerprint, overwrite)
    if report is None or report["status"] == "failed" or report["fingerprint"] != fingerprint:
        return None
    return report if all((folder / name).exists() for name in report["files"]) else None


def _move_into(folder: Path, new: Path, report: Report, earlier: Report | None) -> None:
    """Replace the files of an existing folder one by one, leaving all others where they are."""
    own = _own_files(folder, earlier)
    for name in [*report["files"], *[REPORT_FILE] * (earlier is None)]:
        if name not in own and os.path.lexists(folder / name):
            raise WriteError(
                f"{folder / name} was not written by GraphSeg, or has been changed since; "
                "move it away, or choose another output folder."
            )
    # Should this process die now, the case must not look finished.
    interrupted = new_report(folder.name, "failed", ["The run was interrupted while it wrote this case."])
    write_json(folder / REPORT_FILE, interrupted | {"files": sorted({*own, *report["files"]})})
    for name in set(own) - set(report["files"]):
        (folder / name).unlink()
    for name in *report["files"], REPORT_FILE:
        os.replace(new / name, folder / name)


def write_case(folder: Path, report: Report, overwrite: bool, write: Callable[[Path], None] | None = None) -> Report:
    """Put a report, and the files that `write` makes in an empty folder, into `folder`: all of them, or none."""
    with scratch_beside(folder) as scratch:
        (new := scratch / "new").mkdir()
        if write is not None:
            write(new)
        checksums = {path.name: file_digest(path) for path in sorted(new.iterdir())}
        report = report | {"case": folder.name, "files": list(checksums), "checksums": checksums}
        write_json(new / REPORT_FILE, report)
        with locked(folder.parent):
            earlier = _check_replaceable(folder, report["fingerprint"], overwrite)
            _move_into(folder, new, report, earlier) if folder.exists() else new.rename(folder)
    return report


def _without_paths(message: str, paths: Iterable[Path]) -> str:
    """Leave only the last name of each path: the folders above it may be named after the patient."""
    for path in paths:
        if len(path.parts) > 1:
            message = message.replace(os.path.join(path.parent, ""), "")
    return message


def record_failure(folder: Path, error: GraphSegError, sources: Sequence[Path], overwrite: bool) -> Report:
    """Return a failed case's report. It is saved, in place of any result that `overwrite` gives up.

    A failure to write is not the case's, so it leaves the folder as it is.
    """
    paths = [*map(dicom_root, sources), *sources, folder]
    report = new_report(
        folder.name, "failed", [_without_paths(error.message, sorted(paths, key=lambda path: -len(path.parts)))]
    )
    if not isinstance(error, WriteError):
        with suppress(WriteError):
            write_case(folder, report, overwrite)
    return report | {"error": str(error)}
