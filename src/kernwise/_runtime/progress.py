"""Progress bars for loops that turn out to be long."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

PATIENCE = 1.0  # seconds before a bar appears
_wanted: ContextVar[bool | None] = ContextVar("progress", default=None)
_said: dict[str, object] = {}


@contextmanager
def showing_progress(wanted: bool | None) -> Iterator[None]:
    """Turn bars on or off for a stretch of work. None means on a terminal or in a notebook."""
    token = _wanted.set(wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


def announce(message: str) -> None:
    """Say once, on standard error, why there is a wait."""
    if _wanted.get() is False or sys.stderr is None:
        return
    if _said.setdefault(message, mine := object()) is mine:  # one step, so two threads cannot tie
        print(message, file=sys.stderr, flush=True)


def track(items: Iterable[Item], total: int | None, label: str) -> Iterator[Item]:
    """Yield the items, drawing a bar on standard error once they have taken a while."""
    wanted = _wanted.get()
    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not wanted:
        yield from items
        return
    start, bar = time.monotonic(), None
    with ExitStack() as stack:
        for done, item in enumerate(items, 1):
            if bar is None and time.monotonic() - start > PATIENCE:
                from rich.console import Console
                from rich.progress import Progress

                console = Console(stderr=True)
                bar = stack.enter_context(Progress(console=console, transient=console.is_terminal))
                task = bar.add_task(label, total=total)
            if bar is not None:
                bar.update(task, completed=done)
            yield item
