"""Where a batch's calls run: in this process, in several, or on a Dask cluster."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from .errors import GraphSegError
from .progress import Progress, share, use_one_blas_thread

Calls = Sequence[tuple[str, Callable[..., Any]]]
"""Named functions that can be pickled, and that may be given a progress callback."""

DIED = "its worker died, perhaps for lack of memory."


def _serve_parent() -> None:
    """End with the parent, even if that is killed and cannot say so."""

    def watch() -> None:
        if (parent := multiprocessing.parent_process()) is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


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


def _on_cluster(calls: Calls, address: str) -> Iterator[tuple[int, Any]]:
    try:
        import distributed
    except ImportError:
        raise GraphSegError('A scheduler needs Dask: install GraphSeg with pip install ".[cluster]".') from None
    try:
        client = distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GraphSegError(f"The scheduler {address} could not be reached ({error}).") from error
    with client:
        # The scheduler reruns a dead worker's calls. A few at a time keeps the copies of the model few.
        numbers, finished = dict[Any, int](), distributed.as_completed(loop=client.loop)
        waiting = list(enumerate(calls))[::-1]
        while waiting or numbers:
            while waiting and len(numbers) < 2 * max(sum(client.nthreads().values()), 1):
                number, (_, call) = waiting.pop()
                finished.add(future := client.submit(call, pure=False))
                numbers[future] = number
            future = next(finished)
            died = isinstance(future.exception(), distributed.KilledWorker)
            yield numbers.pop(future), GraphSegError(DIED) if died else future.result()


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs < 1:
            raise GraphSegError("The number of jobs must be at least 1.")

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
