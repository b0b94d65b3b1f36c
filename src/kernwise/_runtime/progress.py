"""One progress bar for a call that turns out to be long."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")

PATIENCE = 1.0  # seconds before a bar appears


class _Bar:
    """A progress bar that shows whichever loop last advanced."""

    def __init__(self, wanted: bool | None, stack: ExitStack) -> None:
        usual = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.wanted, self.shown = wanted, usual if wanted is None else wanted
        self._stack, self._start, self._thread = stack, time.monotonic(), threading.get_ident()
        self._progress: Any = None
        self._logged: set[str] = set()

    def update(self, label: str, done: int, total: int | None) -> None:
        if time.monotonic() - self._start < PATIENCE or threading.get_ident() != self._thread:
            return
        if self._progress is None:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            self._live = console.is_terminal or console.is_jupyter
            progress = Progress(console=console, transient=True, disable=not self._live)
            self._progress = self._stack.enter_context(progress)
            progress.add_task(label)
        task = self._progress.tasks[0]
        task.description, task.completed, task.total = label, done, total
        if not self._live and label not in self._logged:  # a log gets a line for each step
            self._logged.add(label)
            print(f"{label} ...", file=sys.stderr, flush=True)


_bar: ContextVar[_Bar | None] = ContextVar("progress", default=None)
_said: dict[str, object] = {}


@contextmanager
def showing_progress(wanted: bool | None) -> Iterator[None]:
    """Turn the bar on or off for a stretch of work. None means on a terminal or in a notebook."""
    with ExitStack() as stack:
        stack.callback(_bar.reset, _bar.set(_Bar(wanted, stack)))
        yield


def announce(message: str) -> None:
    """Say once, on standard error, why there is a wait."""
    if ((bar := _bar.get()) and bar.wanted is False) or sys.stderr is None:
        return
    if _said.setdefault(message, mine := object()) is mine:  # atomic, so only one thread prints
        print(message, file=sys.stderr, flush=True)


def track(items: Iterable[Item], total: int | None, label: str) -> Iterator[Item]:
    """Yield the items, drawing a bar on standard error once the work has taken a while."""
    with ExitStack() as stack:
        bar = _bar.get() or _Bar(None, stack)
        for done, item in enumerate(items, 1):
            if bar.shown:
                bar.update(label, done, total)
            yield item
