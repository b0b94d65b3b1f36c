"""A file that holds a table, and a part of it that can be read alone."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kernwise._errors import KernwiseError
from kernwise._io.table import Table

Part = Callable[[], Iterator[Table]]


@dataclass(frozen=True)
class File:
    """A path, or bytes that came from standard input."""

    name: str
    content: bytes | None = None

    def open(self) -> IO[bytes]:
        try:
            return open(self.name, "rb") if self.content is None else io.BytesIO(self.content)
        except OSError as error:
            raise KernwiseError(
                f"Cannot open {self.name!r}: {error.strerror}. Check the path."
            ) from error

    @property
    def size(self) -> int:
        return Path(self.name).stat().st_size if self.content is None else len(self.content)
