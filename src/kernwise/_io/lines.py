"""Runs of lines as columns of text cells, which PyArrow parses and converts."""

import csv
import io
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kernwise._io.cells import CellReader, as_category
from kernwise._io.frames import Column, label
from kernwise._io.read_options import ReadOptions
from kernwise._io.table import Request
from kernwise._types import Array

Line = tuple[int, list[str]]  # a line's number, and its cells
_FIELD_LIMIT = threading.Lock()  # the csv module has one limit on a cell's size for all threads
_RUN = 2**22  # characters that are parsed at a time


@dataclass(frozen=True, eq=False)
class Lines:
    """A batch of lines, stored by column. Lines that are too short are padded with empty cells."""

    numbers: Array
    columns: list[Any]  # Arrow arrays, one for each name in the header
    ragged: dict[int, list[str]]  # the cells of each line of another width, by its number

    @staticmethod
    def of(lines: list[Line], width: int) -> "Lines":
        padded = (cells[:width] + [""] * (width - len(cells)) for _, cells in lines)
        columns = list(zip(*padded, strict=True)) or [()] * width
        return Lines(
            np.array([number for number, _ in lines], dtype=np.int64),
            [pa.array(cells, pa.string()) for cells in columns],
            {number: cells for number, cells in lines if len(cells) != width},
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def cells(self, row: int) -> list[str]:
        return self.ragged.get(self.numbers[row]) or [own[row].as_py() for own in self.columns]

    def holding(self, cells: list[str]) -> Array:
        """The rows that start with these cells, apart from spaces around them."""
        rows = np.arange(len(self))
        for column, cell in zip(self.columns, cells, strict=False):
            own = pc.utf8_trim_whitespace(column.take(rows) if len(rows) < len(self) else column)
            rows = rows[np.asarray(pc.equal(own, cell.strip()))]
        return rows

    def without(self, rows: Array) -> "Lines":
        if not len(rows):
            return self
        kept, gone = np.delete(np.arange(len(self)), rows), set(self.numbers[rows].tolist())
        ragged = {number: cells for number, cells in self.ragged.items() if number not in gone}
        return Lines(self.numbers[kept], [own.take(kept) for own in self.columns], ragged)


def split(
    text: Iterable[str], separator: str, until: int, start: int = 1, strict: bool = False
) -> tuple[list[Line], int]:
    """Split into cells the rows that start within the first ``until`` lines.

    Return them with their line numbers, and the number of the next line. Widths may differ.
    """
    lines = (line.strip() for line in text) if separator == " " else text
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    found, number = [], start
    with _FIELD_LIMIT:
        usual = csv.field_size_limit(2**31 - 1)
        try:
            while reader.line_num < until and (cells := next(reader, None)) is not None:
                found.append((number, cells))
                number = start + reader.line_num
        except csv.Error as error:
            raise csv.Error(f"{error}, in the row that starts at line {number}") from error
        finally:
            csv.field_size_limit(usual)
    return found, number


def _count(run: str) -> int:
    return run.count("\n") + (run[-1] != "\n")


def _grid(run: str, separator: str, width: int) -> list[Any] | None:
    """Parse a run of lines into Arrow columns.

    Return None if a line is ragged, is padded with spaces, or leaves a quote open.
    """
    if separator == " " or ('"' in run and (' "' in run or run.count('"') % 2)):
        return None
    names, content = list(map(str, range(width))), run.encode()
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(content) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        if '"' not in run or len(table) == _count(run):
            return [column.chunk(0) for column in table.combine_chunks().columns]
    return None


def runs(head: list[str], text: IO[str], separator: str, width: int, start: int) -> Iterator[Lines]:
    """Yield the text from line ``start`` on, in batches. ``head`` holds lines already read.

    PyArrow parses a batch that is a plain grid. It gives no line numbers for any other, so those
    go through ``split``, as the lines above the header do.
    """
    while run := "".join(head) + text.read(_RUN) + text.readline():
        head = []
        if columns := _grid(run, separator, width):
            yield Lines(start + np.arange(len(columns[0])), columns, {})
            start += len(columns[0])
        else:
            onward = itertools.chain(io.StringIO(run), text)
            lines, start = split(onward, separator, _count(run), start, strict=True)
            yield Lines.of(lines, width)


def read_column(
    column: Any,
    reader: CellReader,
    request: Request,
    options: ReadOptions,
    place: Callable[[int], str],
) -> Column:
    """Convert a column of text cells to values and a time zone.

    PyArrow casts plain numbers. Any other spelling is parsed once for each distinct cell.
    """
    labelled = reader.name in request.labels
    mark = None if labelled else reader.expected_mark(column[:2000].to_pylist())
    if mark and (values := _plain_numbers(column, mark, options.na_values)) is not None:
        reader.kind = "number"
        return values, None
    coded = column.dictionary_encode()
    cells, codes = coded.dictionary.to_pylist(), np.asarray(coded.indices)
    if options.na_values:
        cells = ["" if label(cell) in options.na_values else cell for cell in cells]
    if labelled:
        values, zone = as_category(cells, request.literal)
    else:
        values, zone = reader(cells, lambda k: place(int((codes == k).argmax())))
    return values[codes], zone


def _plain_numbers(column: Any, mark: str, missing: frozenset[str]) -> Array | None:
    """Cast a column to floats with PyArrow.

    Return None unless it holds some numbers, and otherwise only the usual marks for "missing".
    """
    if mark == ",":
        if pc.any(pc.match_substring(column, ".")).as_py():
            return None
        column = pc.replace_substring(column, ",", ".")
    gaps = pa.array(["", "NA", "N/A", "NULL", *missing])
    try:
        numbers = column.cast(pa.float64())
    except pa.ArrowInvalid:
        column = pc.utf8_trim_whitespace(column)
        try:
            numbers = pc.if_else(pc.is_in(column, gaps), None, column).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
    values = numbers.to_numpy(zero_copy_only=False, writable=True)
    return None if np.isnan(values).all() else values
