"""Memory, files and Dask partitions, each as "map over parts, and merge in a fixed order"."""

import glob
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._io import parquet
from kernwise._io.cells import by_options
from kernwise._io.file import File, Part
from kernwise._io.frames import frame_table
from kernwise._io.read_options import ReadOptions
from kernwise._io.rows import SAMPLE
from kernwise._io.spool import Spool
from kernwise._io.table import Request, Table, joined
from kernwise._runtime.progress import track
from kernwise._runtime.threads import slices

Result = TypeVar("Result")
Work = Callable[[int, Iterator[Table]], Result]  # takes a part's position and its tables

_TOGETHER = 16  # Dask partitions that are computed at once, without a client
_START = 5000  # the most rows in ``Source.start`` of a long table
_SCRAP = re.compile(r"(?:^|[/\\])_")  # starts the name of a writer's unfinished file or folder
_SMALL_TEXT = 40 * 2**20  # bytes of text that are parsed once and kept


def _held(table: Table) -> Iterator[Table]:
    yield table


def _on_part(work: Work[Result], position: int, part: Part) -> Result:
    return work(position, part())


def _typed(data: Any, request: Request, options: ReadOptions) -> Table:
    return by_options(frame_table(data, request, renamed=options.renamed), request, options)


def _on_partition(
    work: Work[Result], position: int, read: Callable[[Any], Table], frame: Any
) -> Result:
    return work(position, _held(read(frame)))


class _Opaque:
    """Hides a task's contents from Dask, which would search them for its own graph syntax."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call

    def __call__(self, *inputs: Any) -> Any:
        return self.call(*inputs)


@dataclass(frozen=True, eq=False)
class Source:
    parts: list[Any]  # each a ``Part``, or else a delayed partition of a Dask frame
    request: Request
    client: Any = None
    delayed: Any = None  # the reader of a partition, if the parts are Dask partitions
    small: bool = False  # known to be worth holding whole

    def __getstate__(self) -> dict[str, Any]:
        """Leave the client out of the pickle, since it cannot leave its own process."""
        return {key: own for key, own in vars(self).items() if key != "_head"} | {"client": None}

    def map(self, work: Work[Result], label: str, large: bool = False) -> Iterator[Result]:
        """Run ``work`` on each part, and yield the results in order.

        If they are ``large``, only a few are held at a time.
        """
        return track(self._results(work, large), len(self.parts), label)

    def total(
        self, work: Work[Result], merge: Callable[[Result, Result], Result], label: str
    ) -> Result:
        """The parts' results, merged in order."""
        if self.client is not None or not self.delayed:
            return reduce(merge, self.map(work, label, large=True))
        import dask

        return reduce(dask.delayed(_Opaque(merge), name="merge"), self._tasks(work)).compute()

    def _tasks(self, work: Work[Result]) -> Iterator[Any]:
        import dask

        for k, part in enumerate(self.parts):
            if self.delayed:
                call, inputs = partial(_on_partition, work, k, self.delayed), [part]
            else:
                call, inputs = partial(_on_part, work, k, part), []
            yield dask.delayed(_Opaque(call), name="kernwise")(*inputs)

    def _results(self, work: Work[Result], large: bool) -> Iterator[Result]:
        if self.client is None and not self.delayed:
            yield from (_on_part(work, k, part) for k, part in enumerate(self.parts))
            return
        tasks = self._tasks(work)
        if self.client is None:  # tasks that are computed together share the work upstream of them
            import dask

            while batch := list(islice(tasks, _TOGETHER if large else None)):
                yield from dask.compute(*batch)
            return
        waiting: deque[Any] = deque()
        ahead = 2 * sum(self.client.nthreads().values()) + 2
        for task in tasks:
            waiting.append(self.client.compute(task))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def tables(self) -> Iterator[Table]:
        """Every row, brought to this process a part at a time."""
        if self.client is None and not self.delayed:
            return (
                table for part in track(self.parts, len(self.parts), "Reading") for table in part()
            )
        return (table for part in self.map(_listed, "Reading", large=True) for table in part)

    def whole(self) -> Table:
        return joined(list(self.tables()))

    @cached_property
    def _head(self) -> tuple[Table, bool]:
        """The table, or else the start of one that is long; and whether it is whole."""
        if self.small:
            return self.whole(), True
        tables: list[Table] = []
        for part in self.map(partial(_listed, most=SAMPLE), "Reading", large=True):
            tables += part
            if sum(map(len, tables)) > SAMPLE:
                return max(tables, key=len).take(
                    np.arange(min(max(map(len, tables)), _START))
                ), False
        return joined(tables), True

    @property
    def start(self) -> Table:
        """Enough rows to show what kind each column is."""
        return self._head[0]

    def in_parts(self, rows: int) -> "Source":
        """Split a table that is held whole into a source whose parts have ``rows`` rows."""
        table = self.start
        return Source(
            [partial(_held, table.take(own)) for own in slices(len(table), rows)],
            self.request,
            self.client,
        )

    def whole_if_short(self) -> Table | None:
        """The table, unless it is long enough to be streamed."""
        return self._head[0] if self._head[1] else None


def _listed(_: int, tables: Iterator[Table], most: float = float("inf")) -> list[Table]:
    kept = []
    for table in tables:
        kept.append(table)
        if sum(map(len, kept)) > most:
            break
    return kept


@dataclass(frozen=True)
class ReadAs:
    """A path with its own ``read`` options, for questions, which have no such argument."""

    path: str
    read: dict[str, Any]

    def __fspath__(self) -> str:
        return self.path


class _Found(NamedTuple):
    files: list[File]


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _files(pattern: str) -> list[File]:
    if pattern == "-":
        return [File("standard input", sys.stdin.buffer.read())]
    pattern = os.path.expanduser(pattern)
    if os.path.isdir(pattern):
        return [File(name) for name in parquet.files_in(pattern)]
    if os.path.exists(pattern) and not os.path.isfile(pattern):  # a pipe can be read only once
        with File(pattern).open() as stream:
            return [File(pattern, stream.read())]
    names = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
    scraps = len(_SCRAP.findall(pattern))  # beyond those that the pattern itself names
    names = [name for name in names if len(_SCRAP.findall(name)) <= scraps]
    if not names:
        raise KernwiseError(
            f"There is no file {pattern!r}. Check the path; it is taken from {os.getcwd()!r}."
        )
    return [File(name) for name in names]


def rereadable(data: Any) -> Any:
    """Return the data in a form that ``open_source`` can open twice, even if it is a pipe."""
    return _Found(_files(os.fspath(data))) if is_path(data) else data


def open_source(data: Any, request: Request, read: Any = None, client: Any = None) -> Source:
    """Open the user's data as a ``Source``: a path, a glob, a Dask frame or a table in memory."""
    options = ReadOptions.of(data.read if isinstance(data, ReadAs) else read)
    if client is not None and not hasattr(client, "nthreads"):
        raise KernwiseError(
            f"client={client!r} is not a Dask client. Give a dask.distributed.Client."
        )
    if isinstance(data := rereadable(data), _Found):
        from kernwise._io import files  # and with it PyArrow, which a frame does not need

        found = data.files
        if client is not None:  # a worker has its own working folder
            found = [file if file.content else File(os.path.abspath(file.name)) for file in found]
        found = [file.unpacked() for file in found]
        opened = [files.parts(file, request, options) for file in found]
        parts = [part for own, _ in opened for part in own]
        if client is not None or not all(slow for _, slow in opened):
            return Source(parts, request, client)
        small = sum(file.size for file in found) < _SMALL_TEXT
        return Source(parts if small else Spool(parts).parts(), request, small=small)
    if hasattr(data, "to_delayed") and hasattr(data, "columns"):
        names = options.renamed(data.columns)
        needed = list(request.match(names).values())
        own = replace(options, names=tuple(str(names[k]) for k in needed))
        frames = data[[data.columns[k] for k in needed]].to_delayed()
        return Source(frames, request, client, partial(_typed, request=request, options=own))
    table = _typed(data, request, options)
    if client is None or len(table) <= SAMPLE:
        return Source([partial(_held, table)], request, small=True)
    return Source(
        [partial(_held, table.take(rows)) for rows in slices(len(table), SAMPLE // 2)],
        request,
        client,
    )
