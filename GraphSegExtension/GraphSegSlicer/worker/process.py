"""Slicer's end of the worker: it queues jobs, reports their progress and cancels them."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import GraphSegLib
from GraphSegLib import GraphSegError

from ..signals import Signal
from . import mailbox

if TYPE_CHECKING:
    from .requests import Request

type Later = Callable[[int, Callable[[], Any]], None]
"""Calls a function from the event loop after so many milliseconds."""
type Callback = Callable[["Job"], None]

POLL_MS = 5


@dataclass
class Job:
    """One piece of work. When it is `done`, it has a `value`, or an `error` sentence, or was `cancelled`."""

    request: Callable[[], "Request[Any]"]
    finish: Callable[[Any], Any]
    callback: Callback | None
    brief: bool = False
    """Whether it is too short to show progress for."""
    fraction: float = 0.0
    message: str = "starting"
    done: bool = False
    cancelled: bool = False
    value: Any = None
    error: str | None = None


def _end(process: "subprocess.Popen[bytes]", folder: Path) -> None:
    process.kill()
    process.wait()
    # PythonSlicer is only a launcher; the interpreter behind it ends itself when this folder goes.
    shutil.rmtree(folder, ignore_errors=True)


class Worker:
    """A process that starts on first use and stays, so that imports and the last scan's features are warm."""

    def __init__(self, later: Later) -> None:
        self._later, self._jobs = later, deque[Job]()
        self._process: subprocess.Popen[bytes] | None = None
        self._stop: Callable[[], Any] = lambda: None
        self._sent = self._polling = False
        self.folder = Path()
        self.scanKey: object = None
        """Identifies the scan that the process holds."""
        self.changed = Signal[[]]()

    @property
    def job(self) -> Job | None:
        return self._jobs[0] if self._jobs else None

    def start(self) -> None:
        if self._process is not None and self._process.poll() is None:
            return
        self._halt()
        self.folder = Path(tempfile.mkdtemp(prefix="graphseg-"))
        roots = [str(Path(__file__).parents[2]), str(Path(GraphSegLib.__file__).parents[1])]
        program = "import sys; sys.path[:0] = sys.argv[3:]; from GraphSegSlicer.worker.serve import serve; serve()"
        with (self.folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [
                    shutil.which("PythonSlicer") or sys.executable,
                    "-c",
                    program,
                    str(self.folder),
                    str(os.getpid()),
                    *roots,
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=roots[0],
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        self._stop = weakref.finalize(self, _end, self._process, self.folder)

    def _halt(self) -> None:
        self._stop()
        self._process, self._sent, self.scanKey = None, False, None

    def run[Reply](
        self,
        request: Callable[[], "Request[Reply]"],
        finish: Callable[[Reply], Any],
        callback: Callback | None,
        brief: bool = False,
    ) -> Any:
        """Make the request when it is due, run it in the process, and call `finish` on its reply here.

        With a callback, return the Job at once and call back when it is done; without, wait and return its value.
        """
        job = Job(request, finish, callback, brief)
        self._jobs.append(job)
        if callback is not None:
            self._schedule()
            self.changed.emit()
            return job
        try:
            while not job.done:
                self.poll()
                time.sleep(0.003)
        except KeyboardInterrupt:
            self.cancel()
            raise
        if job.error is not None or job.cancelled:
            raise GraphSegError(job.error or "The job was cancelled.")
        return job.value

    def cancel(self) -> None:
        """End the process and every job, and remove the temporary files."""
        self._halt()
        jobs, self._jobs = self._jobs, deque()
        for job in jobs:
            job.cancelled = True
            self._close(job)

    def _schedule(self) -> None:
        def tick() -> None:
            self._polling = False
            try:
                self.poll()
            finally:
                self._schedule()

        if self._jobs and not self._polling:
            self._polling = True
            self._later(POLL_MS if self._sent else 0, tick)

    def poll(self) -> None:
        if (job := self.job) is None:
            return
        try:
            if (answer := self._advance(job)) is None:
                return
            self._sent = False
            self._jobs.popleft()
            if answer.error is not None:
                self.scanKey = None
                logging.getLogger(__name__).debug(answer.trace)
                raise GraphSegError(answer.error)
            job.value = job.finish(answer.value)
        except GraphSegError as error:
            job.error = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("GraphSeg could not finish a job")
            job.error, self.scanKey = f"The job could not be finished ({type(error).__name__}: {error}).", None
        if self.job is job:
            self._jobs.popleft()
        self._close(job)

    def _advance(self, job: Job) -> mailbox.Answer | None:
        if not self._sent:
            self.start()
            mailbox.post(self.folder, "request", job.request())
            self._sent = True
        if (progress := mailbox.collect(self.folder, "progress")) is not None:
            job.fraction, job.message = progress
            self.changed.emit()
        answer: mailbox.Answer | None = mailbox.collect(self.folder, "answer")
        if answer is None and self._process is not None and self._process.poll() is not None:
            last = (self.folder / "log").read_text(errors="replace").strip().splitlines()[-1:]
            self._halt()
            raise GraphSegError(
                f"The worker stopped unexpectedly: {last[0] if last else 'it may have run out of memory'}."
            )
        return answer

    def _close(self, job: Job) -> None:
        job.done = True
        if job.callback is not None:
            job.callback(job)
        self.changed.emit()
