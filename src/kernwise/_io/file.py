"""A file that holds a table, perhaps compressed, and a part of it that can be read alone."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from kernwise._errors import KernwiseError, listing
from kernwise._io.table import Table
from kernwise._runtime.limits import UNPACKED_TABLE

Part = Callable[[], Iterator[Table]]

ZIP = b"PK\x03\x04"
_PACKINGS = {b"\x1f\x8b": "gzip", b"(\xb5/\xfd": "zstd", b"\xfd7zXZ": "xz", ZIP: "zip"}
_PACKINGS |= {b"BZh%d1AY&" % level: "bz2" for level in range(1, 10)}
_IN_WORKBOOKS = {"[Content_Types].xml", "mimetype"}


@dataclass(frozen=True)
class File:
    """A path, or bytes that came from standard input."""

    name: str
    content: bytes | None = None
    packing: str | None = None
    unpacked_size: int = 0

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            try:
                stream: IO[bytes] = (
                    stack.enter_context(open(self.name, "rb"))
                    if self.content is None
                    else io.BytesIO(self.content)
                )
            except OSError as error:
                raise KernwiseError(
                    f"Cannot open {self.name!r}: {error.strerror}. Check the path."
                ) from error
            yield stack.enter_context(self._unpacking(stream)) if self.packing else stream

    def _unpacking(self, stream: IO[bytes]) -> Any:
        if self.packing == "xz":
            return lzma.open(stream)
        if self.packing != "zip":
            import pyarrow

            return io.BufferedReader(pyarrow.CompressedInputStream(stream, self.packing))
        archive = zipfile.ZipFile(stream)
        names = [n for n in archive.namelist() if not Path(n).name.startswith(".") and n[-1] != "/"]
        if len(names) != 1:
            raise KernwiseError(
                f"{self.name!r} holds {len(names)} files ({listing(names)}). Unpack it, and name "
                "the one that holds the table."
            )
        return archive.open(names[0])

    def start(self) -> bytes:
        with self.open() as stream:
            return stream.read(16)

    def unpacked(self) -> "File":
        """Return a ``File`` that decompresses as it is read, or this one if it is not compressed.

        The content is decompressed once here to measure its size, and is not kept.
        """
        start = self.start()
        packing = next((own for mark, own in _PACKINGS.items() if start.startswith(mark)), None)
        if packing is None:
            return self
        file, size = replace(self, packing=packing), 0
        try:
            with self.open() as stream:
                if packing == "zip" and _IN_WORKBOOKS & {*zipfile.ZipFile(stream).namelist()}:
                    return self
            with file.open() as stream:
                while size <= UNPACKED_TABLE and (chunk := stream.read(2**22)):
                    size += len(chunk)
        except (
            OSError,
            EOFError,
            RuntimeError,
            zipfile.BadZipFile,
            lzma.LZMAError,
            zlib.error,
        ) as error:
            raise KernwiseError(
                f"Cannot unpack {self.name!r}: {error}. Check that the file is whole."
            ) from error
        if size > UNPACKED_TABLE:
            raise KernwiseError(
                f"{self.name!r} unpacks to more than the limit of {UNPACKED_TABLE:,} bytes. Unpack "
                "it first, or save it as Parquet."
            )
        return replace(file, unpacked_size=size)

    def seekable(self) -> "File":
        if not self.packing:
            return self
        with self.open() as stream:
            return File(self.name, stream.read())

    @property
    def size(self) -> int:
        if self.packing:
            return self.unpacked_size
        return Path(self.name).stat().st_size if self.content is None else len(self.content)
