"""Serial loops under a short-lived thread pool, which survives forks and nested callers."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads its BLAS before the controller lists the libraries)
from threadpoolctl import ThreadpoolController

from kernwise._runtime.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

_turn = threading.Lock()


def _renew_lock() -> None:
    global _turn
    _turn = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """The lesser of the CPUs this process may use and the limit set through threadpoolctl."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cpus or 1, *(library.num_threads for library in _blas().lib_controllers)])


@contextmanager
def _claim_threads(wanted: int) -> Iterator[int]:
    """Take the threads from BLAS. Its limit is process-wide, so one caller holds it at a time."""
    count = min(wanted, thread_count()) if wanted > 1 else 1
    if count == 1 or not _turn.acquire(blocking=False):
        yield 1
        return
    try:
        with _blas().limit(limits=1):
            yield count
    finally:
        _turn.release()


def _ahead(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    with _claim_threads(len(items)) as count:
        if count == 1:
            yield from map(work, items)
            return
        with ThreadPoolExecutor(count) as pool:
            # Only a few tasks are ever queued, which bounds memory and the wait after Ctrl-C.
            queue: deque[Future[Result]] = deque()
            for item in items:
                queue.append(pool.submit(work, item))
                if len(queue) > 2 * count:
                    yield queue.popleft().result()
            while queue:
                yield queue.popleft().result()


def in_order(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> Iterator[Result]:
    """Map over items on threads. Results come in order, so sums do not depend on the threads."""
    if len(items) == 1:
        return map(work, items)
    return track(_ahead(work, items), len(items), label)


def slices(length: int, size: int) -> list[slice]:
    """Cut a range into pieces of at most ``size``."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
