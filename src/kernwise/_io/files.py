"""Delimited text, workbooks and Parquet files, each as parts that yield tables."""

import csv
import datetime
import io
import itertools
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from kernwise._errors import KernwiseError, listing
from kernwise._io import labelled, parquet, sheet
from kernwise._io.file import ZIP, File, Part
from kernwise._io.read_options import ReadOptions
from kernwise._io.table import Request, Table
from kernwise._io.totals import Line
from kernwise._runtime.limits import UNPACKED_TABLE, at_most

_SNIFFED = 2**22  # bytes from which the encoding is told


def parts(file: File, request: Request, options: ReadOptions) -> tuple[list[Part], bool]:
    """The file's parts, and whether they are slow to read. Its content tells its kind."""
    if (start := file.start()).startswith(b"PAR1"):
        return parquet.parts(file.seekable(), request, options), False
    if start.startswith((ZIP, b"\xd0\xcf\x11\xe0")):
        return [partial(_workbook, file.seekable(), request, options)], True
    if kind := labelled.kind_of(file, start):
        return [partial(labelled.tables, file.seekable(), kind, request, options)], True
    return [partial(_delimited, file, request, options)], True


def _split(text: Iterable[str], separator: str, strict: bool = False) -> Iterator[Line]:
    if separator == " ":
        text = (line.strip() for line in text)
    reader, start = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"{error}, in the row that starts at line {start}") from error


def _encoding(file: File) -> str:
    from charset_normalizer import from_bytes

    with file.open() as stream:
        # Whole lines, so that no character is cut. In UTF-16 a zero byte ends the last one.
        start = stream.read(_SNIFFED) + (rest := stream.readline(_SNIFFED))
    start += b"\0" * (len(start) % 2) if rest else b""
    likely = ["utf_8", "utf_16", "cp1252"]
    fits = from_bytes(start, cp_isolation=likely, threshold=10, preemptive_behaviour=False)
    if not fits:
        raise UnicodeError("no encoding fits it")
    return min(fits, key=lambda fit: fit.encoding == "cp1252").encoding  # which fits most bytes


def _delimited(file: File, request: Request, options: ReadOptions) -> Iterator[Table]:
    with file.open() as stream:
        try:
            text = io.TextIOWrapper(stream, options.encoding or _encoding(file), newline="")
            head = [
                line.removeprefix("\ufeff")
                for line in itertools.islice(text, sheet.HEAD + (options.header_row or 0))
            ]
            separator = options.separator or max(
                ",;\t| "[options.decimal == "," and not _quoted(head) :],
                key=lambda mark: _likeness(head, mark, request, options),
            )
            # Semicolons usually go with decimal commas, so there a lone 1.234 says nothing.
            habits = sheet.Habits(separator != ";", separator == ",", separator, _quoted(head))
            lines = _split(itertools.chain(head, text), separator, strict=True)
            yield from sheet.tables(lines, request, options, repr(file.name), habits)
        except (UnicodeError, csv.Error) as error:
            raise KernwiseError(
                f"Cannot read {file.name!r} as a table of text: {error}. Check the encoding "
                "option, "
                "look for an unclosed quote, or save it as CSV (UTF-8), xlsx or Parquet."
            ) from error


def _quoted(head: list[str]) -> bool:
    return any('"' in line for line in head)


def _likeness(
    head: list[str], separator: str, request: Request, options: ReadOptions
) -> tuple[int, int]:
    header = sheet.find_header(list(_split(head, separator)), request, options)
    return header.matches, header.support


def _cell_text(value: Any, options: ReadOptions) -> str:
    """A typed cell, spelled so that no option can misread it."""
    if isinstance(value, float):
        return (
            str(int(value))
            if value.is_integer()
            else repr(value).replace(".", options.decimal or ".")
        )
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        sign = "-" if value.days < 0 else ""
        return f"{sign}{int(minutes // 60)}:{int(minutes % 60):02}:{seconds:09.6f}"
    return str(value)


def _unmerged(worksheet: Any) -> list[list[Any]]:
    """The cells of a sheet. One that is merged downward holds for each of its rows."""
    grid: list[list[Any]] = worksheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in worksheet.merged_cell_ranges or ():
        for row in grid[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _workbook(file: File, request: Request, options: ReadOptions) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with file.open() as stream:
            if zipfile.is_zipfile(stream):
                size = sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist())
                at_most(
                    size,
                    UNPACKED_TABLE,
                    f"bytes in {file.name!r} when unpacked",
                    "Save it as CSV or Parquet.",
                )
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
            # A sheet that the spreadsheet program itself cannot show holds a macro's workings.
            shown = [
                s.name for s in book.sheets_metadata if s.visible != SheetVisibleEnum.VeryHidden
            ]
            names = _sheet_names(shown, options.sheet)
            grids = {name: _unmerged(book.get_sheet_by_name(name)) for name in names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise KernwiseError(
            f"Cannot read {file.name!r} as a workbook: {error}. Save it again as xlsx or CSV."
        ) from error

    def lines(name: str) -> Iterator[Line]:
        return enumerate(([_cell_text(cell, options) for cell in row] for row in grids[name]), 1)

    found = {
        n: sheet.find_header(list(itertools.islice(lines(n), sheet.HEAD)), request, options).matches
        for n in names
    }
    best = [name for name in names if found[name] == max(found.values())]
    if len(best) > 1 and found[best[0]] == len(set(request.required)):
        raise KernwiseError(
            f"Several sheets of {file.name!r} hold these columns: {listing(best)}. Name one with "
            "the sheet option."
        )
    yield from sheet.tables(
        lines(best[0]),
        request,
        options,
        f"sheet {best[0]!r} of {file.name!r}",
        sheet.Habits(True, True),
    )


def _sheet_names(names: list[str], wanted: str | int | None) -> list[str]:
    if wanted is None:
        return names
    named = [name for name in names if name.strip().casefold() == str(wanted).strip().casefold()]
    named = named or [name for k, name in enumerate(names, 1) if str(k) == str(wanted)]
    if not named:
        raise KernwiseError(
            f"There is no sheet {wanted!r}. Give a number from 1, or one of {listing(names)}."
        )
    return named[:1]
