"""Delimited text, workbooks and Parquet files, each as parts that yield tables."""

import csv
import datetime
import io
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from kernwise._errors import KernwiseError, listing
from kernwise._io import labelled, parquet, sheet
from kernwise._io.file import ZIP, File, Part
from kernwise._io.lines import Line, Lines, runs, split
from kernwise._io.read_options import ReadOptions
from kernwise._io.table import Request, Table
from kernwise._runtime.limits import UNPACKED_TABLE, at_most

_SNIFFED = 2**22  # bytes from which the encoding is detected
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251", "cp932"]


def parts(file: File, request: Request, options: ReadOptions) -> tuple[list[Part], bool]:
    """Return the file's parts, and whether they are slow to read.

    The format is detected from the file's content.
    """
    if (start := file.start()).startswith(b"PAR1"):
        return parquet.parts(file.seekable(), request, options), False
    if start.startswith((ZIP, b"\xd0\xcf\x11\xe0")):
        return [partial(_workbook, file.seekable(), request, options)], True
    if kind := labelled.kind_of(file, start):
        return [partial(labelled.tables, file.seekable(), kind, request, options)], True
    return [partial(_delimited, file, request, options)], True


def _encoding(file: File) -> str:
    from charset_normalizer import from_bytes

    with file.open() as stream:
        # Whole lines, so that no character is cut. In UTF-16 a zero byte ends the last one.
        start = stream.read(_SNIFFED) + (rest := stream.readline(_SNIFFED))
    start += b"\0" * (len(start) % 2) if rest else b""
    fits = from_bytes(start, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    if not fits:
        raise UnicodeError("no encoding fits it")
    # A table has too few words for the library's ranking by language, which takes µg for Japanese.
    return min(
        fits,
        key=lambda fit: (
            not fit.encoding.startswith("utf"),
            fit.chaos,
            -fit.multi_byte_usage,
            _ENCODINGS.index(fit.encoding),
        ),
    ).encoding


def _delimited(file: File, request: Request, options: ReadOptions) -> Iterator[Table]:
    with file.open() as stream:
        try:
            text = io.TextIOWrapper(stream, options.encoding or _encoding(file))
            top = [line.removeprefix("\ufeff") for line in islice(text, sheet.head_size(options))]
            quoted = any('"' in line for line in top)
            heads = {
                mark: split(top, mark, len(top))[0]
                for mark in options.separator or ",;\t| "[options.decimal == "," and not quoted :]
            }
            separator = max(heads, key=lambda m: sheet.find_header(heads[m], request, options)[:2])
            # Semicolons usually go with decimal commas, so there a lone 1.234 says nothing.
            habits = sheet.Habits(separator != ";", separator == ",", separator, quoted)

            def body(start: int, width: int) -> Iterator[Lines]:
                return runs(top[start - 1 :], text, separator, width, start)

            where = repr(file.name)
            yield from sheet.tables(heads[separator], body, request, options, where, habits)
        except (UnicodeError, csv.Error) as error:
            raise KernwiseError(
                f"Cannot read {file.name!r} as a table of text: {error}. Check the encoding "
                "option, look for an unclosed quote, or save it as CSV (UTF-8), xlsx or Parquet."
            ) from error


def _cell_text(value: Any, options: ReadOptions) -> str:
    """Return a workbook's typed cell as text that no read option can misread."""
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
    """Return a sheet's cells by row. A cell that is merged downward is repeated in each row."""
    grid: list[list[Any]] = worksheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in worksheet.merged_cell_ranges or ():
        for row in grid[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _workbook(file: File, request: Request, options: ReadOptions) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with file.open() as stream:
            entries = zipfile.ZipFile(stream).infolist() if zipfile.is_zipfile(stream) else []
            size, what = sum(own.file_size for own in entries), f"bytes in {file.name!r} unpacked"
            at_most(size, UNPACKED_TABLE, what, "Save it as CSV or Parquet.")
            # OpenDocument files report no merged cells.
            merges = all(own.filename != "mimetype" for own in entries)
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
            # A sheet that the spreadsheet program itself cannot show holds a macro's workings.
            shown = [
                s.name for s in book.sheets_metadata if s.visible != SheetVisibleEnum.VeryHidden
            ]
            names = _sheet_names(shown, options.sheet)
            grids = {
                n: _unmerged(book.get_sheet_by_name(n, load_merged_cells=merges)) for n in names
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise KernwiseError(
            f"Cannot read {file.name!r} as a workbook: {error}. Save it again as xlsx or CSV."
        ) from error

    def lines(name: str, start: int, stop: int | None) -> list[Line]:
        rows = enumerate(grids[name][start - 1 : stop], start)
        return [(number, [_cell_text(cell, options) for cell in row]) for number, row in rows]

    heads = {name: lines(name, 1, sheet.head_size(options)) for name in names}
    found = {name: sheet.find_header(heads[name], request, options).matches for name in names}
    best, *rivals = (name for name in names if found[name] == max(found.values()))
    if rivals and found[best] == len(set(request.required)):
        raise KernwiseError(
            f"Several sheets of {file.name!r} hold these columns: {listing([best, *rivals])}. "
            "Name one with the sheet option."
        )
    yield from sheet.tables(
        heads[best],
        lambda start, width: iter([Lines.of(lines(best, start, None), width)]),
        request,
        options,
        f"sheet {best!r} of {file.name!r}",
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
