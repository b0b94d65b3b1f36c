"""Text is slow to parse, so its tables are kept in a temporary file for the later passes."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator
from functools import partial
from typing import Any

from kernwise._errors import KernwiseError
from kernwise._io.file import Part
from kernwise._io.table import Table


class Spool:
    """A cache of parsed tables in a temporary file.

    The file has no name, so nothing else can open it, and it is deleted along with the fit.
    """

    def __init__(self, parts: list[Part]) -> None:
        self._parts, self._lock, self._owner = parts, threading.Lock(), os.getpid()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        # The file offsets of the tables of each part that has been read to its end.
        self._places: dict[int, list[int]] = {}

    def __reduce__(self) -> Any:
        return Spool, (self._parts,)

    def parts(self) -> list[Part]:
        return [partial(self._tables, k) for k in range(len(self._parts))]

    def _tables(self, k: int) -> Iterator[Table]:
        if os.getpid() != self._owner:  # a fork shares the file's position, but not the lock
            yield from self._parts[k]()
            return
        if k in self._places:
            yield from map(self._load, self._places[k])
            return
        places = []
        for table in self._parts[k]():
            places.append(self._keep(table))
            yield table
        self._places[k] = places

    def _load(self, place: int) -> Table:
        with self._lock:
            self._file.seek(place)
            return pickle.load(self._file)

    def _keep(self, table: Table) -> int:
        try:
            with self._lock:
                place = self._file.seek(0, 2)
                pickle.dump(table, self._file, 5)
                self._file.flush()
        except OSError as error:
            raise KernwiseError(
                f"Cannot keep the parsed rows in {tempfile.gettempdir()!r}: {error.strerror}. Set "
                "TMPDIR to a folder with room, or save the table as Parquet."
            ) from error
        return place
