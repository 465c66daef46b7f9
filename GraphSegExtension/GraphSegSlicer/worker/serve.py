"""The worker's end: it runs one job after another until Slicer, or its folder, is gone."""

import os
import shutil
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

from GraphSegLib import GraphSegError
from GraphSegLib.progress import reuse_freed_memory, use_one_blas_thread

from . import mailbox


def _isRunning(process: int) -> bool:
    try:
        if sys.platform == "win32":
            import _winapi

            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, process)
            running = _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
            _winapi.CloseHandle(handle)
            return running
        os.kill(process, 0)
    except OSError:
        return False
    return True


def _watch(folder: Path, slicer: int) -> None:
    """Leave neither a process nor a copy of a scan behind, even if Slicer crashes."""
    while (folder / "alive").exists() and _isRunning(slicer):
        time.sleep(0.1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def serve() -> None:
    folder = Path(sys.argv[1])
    (folder / "alive").touch()
    threading.Thread(target=_watch, args=(folder, int(sys.argv[2])), daemon=True).start()
    use_one_blas_thread()
    reuse_freed_memory()
    from .requests import WorkerState

    def progress(fraction: float, message: str) -> None:
        # A report of progress may be lost; the next will do.
        with suppress(OSError):
            mailbox.post(folder, "progress", (fraction, message))

    state = WorkerState(progress)
    while True:
        if (request := mailbox.collect(folder, "request")) is None:
            time.sleep(0.01)
            continue
        try:
            answer = mailbox.Answer(request.run(state))
        except GraphSegError as error:
            answer = mailbox.Answer(error=str(error))
        except Exception as error:
            answer = mailbox.Answer(None, f"The job failed ({type(error).__name__}: {error}).", traceback.format_exc())
        with suppress(OSError):
            (folder / "progress").unlink()
        mailbox.post(folder, "answer", answer)
