"""Threads go either to a short-lived pool over serial loops, or to BLAS for one large step.

NumPy and SciPy each bring a BLAS whose idle threads spin. Small calls that alternate between them
run several times slower on threads than without, so BLAS is otherwise held to one thread.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import scipy.linalg  # noqa: F401  (loads its BLAS before the controller lists the libraries)
from threadpoolctl import ThreadpoolController

from kernwise._runtime.limits import processor_quota
from kernwise._runtime.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_WORTH_THREADS = 3e9  # multiplications in one call to BLAS


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Hold:
    """Holds BLAS to one thread. The limit is process-wide, so the last caller restores it."""

    def __init__(self) -> None:
        self.callers = 0
        self.own: list[int] = []  # the user's limits
        self.lowered = ExitStack()
        self.renew_locks()

    def renew_locks(self) -> None:
        self.guard, self.turn = threading.RLock(), threading.Lock()

    def limits(self) -> list[int]:
        with self.guard:
            return (
                self.own if self.callers else [own.num_threads for own in _blas().lib_controllers]
            )

    def lower(self) -> None:
        with self.guard:
            if self.callers and max(self.own, default=1) > 1:
                self.lowered.enter_context(_blas().limit(limits=1))

    def __enter__(self) -> None:
        with self.guard:
            self.own = self.limits()
            self.callers += 1
            if self.callers == 1:
                self.lower()

    def __exit__(self, *_: object) -> None:
        with self.guard:
            self.callers -= 1
            if not self.callers:
                self.lowered.close()
                self.turn = threading.Lock()  # an abandoned loop may still hold the old lock


_hold = _Hold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_hold.renew_locks)


def serial_blas(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Hold BLAS to one thread during a function, except where it lends the threads back."""

    @wraps(function)
    def held(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
        with _hold:
            return function(*positional, **named)

    return held


def thread_count() -> int:
    """The lesser of the CPUs this process may use and the limit set through threadpoolctl."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cpus or 1, processor_quota(), *_hold.limits()])


@contextmanager
def _claim_threads(wanted: int) -> Iterator[int]:
    """Yield how many threads to use. One caller gets several at a time, and the others one."""
    count, turn = min(wanted, thread_count()) if wanted > 1 else 1, _hold.turn
    if count == 1 or not turn.acquire(blocking=False):
        yield 1
        return
    try:
        yield count
    finally:
        turn.release()


def threaded_blas(multiplications: float) -> AbstractContextManager[None]:
    """Lend BLAS the threads for one step, if it is large enough to gain from them."""
    return _lending() if multiplications > _WORTH_THREADS else nullcontext()


@contextmanager
def _lending() -> Iterator[None]:
    with _claim_threads(2) as count:
        if count == 1:
            yield
            return
        with _hold.guard:
            _hold.lowered.close()
        try:
            yield
        finally:
            _hold.lower()


def _ahead(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    with _claim_threads(len(items)) as count:
        if count == 1:
            yield from map(work, items)
            return
        with ThreadPoolExecutor(count) as pool:
            # Only a few tasks are ever queued, which bounds memory and the wait after Ctrl-C.
            queue: deque[Future[Result]] = deque()
            for item in items:
                queue.append(pool.submit(copy_context().run, serial_blas(work), item))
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
