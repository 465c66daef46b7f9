"""Where a batch's calls run: in this process, in several, or on a Dask cluster."""

import math
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import GraphSegError, UsageError
from ..io.files import PathLike
from ..progress import Progress, reuse_freed_memory, share, use_one_blas_thread

type Calls = Sequence[tuple[str, Callable[..., Any]]]
"""Named functions that can be pickled, and that may be given a progress callback."""

DIED = "its worker died, perhaps for lack of memory."
POLL_SECONDS = 0.05
# How long a cluster that has lost all of its workers may take to restart one.
WORKERLESS_SECONDS = 60


def _serve_parent() -> None:
    """End with the parent, even if that is killed and cannot say so."""

    def watch() -> None:
        if (parent := multiprocessing.parent_process()) is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    reuse_freed_memory()


def _in_processes(calls: Calls, jobs: int) -> Iterator[tuple[int, Any]]:
    """Each job has a pool of its own, so that a death is pinned on the one call that it was running."""
    use_one_blas_thread()
    waiting, idle = list(range(len(calls)))[::-1], list[ProcessPoolExecutor]()
    running: dict[Future[Any], tuple[int, ProcessPoolExecutor]] = {}
    retried: set[int] = set()
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                pool = (
                    idle.pop() if idle else ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _serve_parent)
                )
                try:
                    running[pool.submit(calls[waiting[-1]][1])] = waiting[-1], pool
                    waiting.pop()
                except BrokenExecutor:
                    pool.shutdown()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                number, pool = running.pop(future)
                idle.append(pool)
                if not isinstance(future.exception(), BrokenExecutor):
                    yield number, future.result()
                elif number in retried:
                    yield number, GraphSegError(DIED)
                else:
                    retried.add(number)
                    waiting.append(number)
    finally:
        for pool in [*idle, *(pool for _, pool in running.values())]:
            pool.shutdown(wait=not running, cancel_futures=True)


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise GraphSegError('A scheduler needs Dask: install GraphSeg with pip install ".[cluster]".') from None
    try:
        return distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GraphSegError(f"The scheduler {address} could not be reached ({error}).") from error


def _on_cluster(calls: Calls, address: str) -> Iterator[tuple[int, Any]]:
    """Dask blames every call that a dying worker held. Such a call runs again alone, and only then counts as fatal."""
    with _connect(address) as client:
        from distributed import KilledWorker

        waiting, suspects = list(range(len(calls)))[::-1], list[int]()
        running: dict[Any, tuple[int, bool]] = {}
        last_worker = math.inf
        while waiting or suspects or running:
            if client.status != "running":
                raise GraphSegError(f"The scheduler {address} has gone; finished results are kept.")
            threads = sum(client.nthreads().values())
            last_worker = time.monotonic() if threads else last_worker
            if time.monotonic() - last_worker > WORKERLESS_SECONDS:
                raise GraphSegError(f"All workers of {address} have died; finished results are kept.")
            # A few at a time keeps the copies of the model few.
            alone = bool(suspects) or any(is_alone for _, is_alone in running.values())
            while (queue := suspects if alone else waiting) and len(running) < (1 if alone else 2 * max(threads, 1)):
                number = queue.pop()
                running[client.submit(calls[number][1], pure=False)] = number, alone
            time.sleep(POLL_SECONDS)
            for future in [future for future in running if future.done()]:
                number, was_alone = running.pop(future)
                if not future.cancelled() and not isinstance(future.exception(), KilledWorker):
                    yield number, future.result()
                elif was_alone:
                    yield number, GraphSegError(DIED)
                else:
                    suspects.append(number)


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs < 1:
            raise UsageError("The number of jobs must be at least 1.")
        if self.jobs > 1 and self.scheduler is not None:
            raise UsageError("--jobs does not apply with --scheduler, whose workers decide how many run at once.")

    def path(self, path: PathLike) -> Path:
        """Return the path as the workers need it: a cluster's have another working folder."""
        return Path(path) if self.scheduler is None else Path(path).absolute()

    def run(self, calls: Calls, progress: Progress) -> Iterator[tuple[int, Any]]:
        """Yield each call's number and its value as it finishes; a GraphSegError if its worker kept dying."""
        if self.scheduler is None and (self.jobs == 1 or len(calls) < 2):
            for number, (name, call) in enumerate(calls):
                yield number, call(share(progress, number, len(calls), f"{name}: "))
            return
        outcomes = _in_processes(calls, self.jobs) if self.scheduler is None else _on_cluster(calls, self.scheduler)
        for done, (number, value) in enumerate(outcomes, 1):
            yield number, value
            progress(done / len(calls), calls[number][0])
