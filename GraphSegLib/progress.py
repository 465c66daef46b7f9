"""Progress reporting, and the thread pool that long loops share."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

type Progress = Callable[[float, str], None]
"""Called with the fraction done and what is happening. Raise from it to cancel."""

# Each thread holds a scan's features, so their number bounds the memory.
MAX_THREADS = 8

# By the numbers of glibc's malloc.h: M_TOP_PAD, M_MMAP_THRESHOLD and M_ARENA_MAX.
ALLOCATOR_OPTIONS = {-2: 2**26, -3: 2**25, -8: 1}

_thread = threading.local()


def use_one_blas_thread() -> None:
    """Call before importing NumPy. Our own threads share the cores; BLAS threads beside them only spin."""
    for name in "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS":
        os.environ.setdefault(name, "1")


def reuse_freed_memory() -> None:
    """Keep Linux from handing each temporary array back to the system, which costs a twentieth of a run."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "mallopt"):
        for option in ALLOCATOR_OPTIONS.items():
            library.mallopt(*option)


def silent(fraction: float, message: str) -> None:
    """Report nothing."""


def span(progress: Progress, start: float, stop: float, prefix: str = "") -> Progress:
    """Return a callback that maps a subtask's 0..1 to `start`..`stop` of the whole."""
    return lambda fraction, message: progress(start + fraction * (stop - start), prefix + message)


def share(progress: Progress, index: int, count: int, prefix: str = "") -> Progress:
    """Return the callback for subtask `index` of `count` equal ones."""
    return span(progress, index / count, (index + 1) / count, prefix)


def in_parallel(progress: Progress, count: int) -> list[Progress]:
    """Return the callbacks for so many equal subtasks that run at once."""
    done, lock = [0.0] * count, threading.Lock()

    def report(index: int, fraction: float, message: str) -> None:
        with lock:
            done[index] = fraction
            progress(sum(done) / count, message)

    return [partial(report, index) for index in range(count)]


def thread_count() -> int:
    """Return how many threads share a loop: one for each core that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(MAX_THREADS, cores or 1)


@contextmanager
def thread_map(count: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Give a `map` that runs up to `count` items at once. NumPy, SciPy and ITK release the GIL, so threads scale."""
    # Within one of the pool's threads the cores are taken already.
    if getattr(_thread, "in_pool", False) or (count := min(count, thread_count())) < 2:
        yield map
        return
    pool = ThreadPoolExecutor(count, initializer=lambda: setattr(_thread, "in_pool", True))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def threaded[Item, Outcome](
    work: Callable[[Item], Outcome], items: Sequence[Item], progress: Progress = silent, message: str = ""
) -> Iterator[Outcome]:
    """Yield `work(item)` in order, while threads work on the next items."""
    with thread_map(len(items)) as run:
        for done, outcome in enumerate(run(work, items), 1):
            progress(done / len(items), message)
            yield outcome
