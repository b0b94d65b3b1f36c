"""Lines of text cells, from a delimited file or a worksheet, as tables."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from kernwise._errors import KernwiseError, warn
from kernwise._io.cells import CellReader, without_codes
from kernwise._io.lines import Line, Lines, read_column
from kernwise._io.read_options import ReadOptions
from kernwise._io.spellings import MISSING, date_forms, decimal_evidence, looks_grouped, read_number
from kernwise._io.table import Request, Table, folded
from kernwise._io.totals import check_arithmetic, check_labels
from kernwise._types import Array

# (first line's number, width) -> the batches of lines from there on.
Body = Callable[[int, int], Iterator[Lines]]


def head_size(options: ReadOptions) -> int:
    """Return the number of lines at the top in which the header is sought."""
    return 200 + (options.header_row or 0) + min(len(options.skip_rows), 10_000)


class Header(NamedTuple):
    """A candidate for the header line. Candidates compare as tuples, and the greatest wins."""

    matches: int  # requested columns that it names
    support: int  # the following lines of its width, times its count of names
    line: int  # minus its line number, so that the earliest wins a tie


@dataclass(frozen=True)
class Habits:
    """What the file's format implies about how its numbers are written."""

    point_is_usual: bool  # assume a decimal point where no cell shows the mark
    point_is_sure: bool  # assume it in any column without commas, whatever other columns hold
    separator: str = ""
    quoted: bool = False

    @property
    def may_split_numbers(self) -> bool:
        """Whether a decimal comma would make an extra cell."""
        return self.separator == "," and not self.quoted


def _has_row_names(names: list[str], body: list[list[str]], habits: Habits) -> bool:
    """Whether the first column is row names, over which R writes no header.

    Those are distinct words or row numbers, usually in quotes.
    """
    if not body or any(len(cells) != len(names) + 1 for cells in body):
        return False
    digits = [[cell.lstrip("-").isdigit() for cell in cells] for cells in body]
    split = any(all(row[k] and row[k + 1] for row in digits) for k in range(len(names)))
    filled, distinct = (
        any(cells[-1].strip() for cells in body),
        len({c[0] for c in body}) == len(body),
    )
    firsts = [cells[0].strip() for cells in body]
    if all(first.isdecimal() for first in firsts):
        named = habits.quoted or int(firsts[-1][:18]) - int(firsts[0][:18]) == len(body) - 1
    else:
        named = habits.quoted or any(re.search("[^-+.,0-9eE]", first) for first in firsts)
    return filled and distinct and named and not (split and habits.may_split_numbers)


def _likely_decimal(body: list[list[str]]) -> str | None:
    """Return the decimal mark that the file's numeric columns show, or None unless they agree."""
    marks: set[str] = set()
    for column in itertools.islice(itertools.zip_longest(*body, fillvalue=""), 50):
        cells = [cell.strip() for cell in column if cell.strip().lower() not in MISSING]
        if len(cells) > 2 and all(not cell.strip("+-0123456789.,") for cell in cells):
            marks |= decimal_evidence(cells)
    return marks.pop() if len(marks) == 1 else None


def _is_data(number: int, cells: list[str], options: ReadOptions) -> bool:
    """Whether a line has a cell for each of ``names``, and a number or date among them."""
    if number <= (options.header_row or 0) or cells[0].lstrip().startswith("#"):
        return False
    width = len(options.names)
    fits = len(cells) >= width and not any(map(_is_measured, cells[width:]))
    return fits and any(map(_is_measured, cells))


def _is_measured(cell: str) -> bool:
    numeric = any(read_number(cell.strip(), point) is not None for point in ".,")
    return numeric or bool(date_forms(cell.strip()))


def _filled(head: list[Line], options: ReadOptions) -> list[Line]:
    return [
        (k, cells) for k, cells in head if k not in options.skip_rows and "".join(cells).strip()
    ]


def find_header(head: list[Line], request: Request, options: ReadOptions) -> Header:
    wanted, best = set(map(folded, request.required)), Header(-1, 0, 0)
    filled = _filled(head, options)
    if options.names:  # the given names act as a header just above the first line of data
        data = [(number, cells) for number, cells in filled if _is_data(number, cells, options)]
        support = sum(sum(map(_is_measured, cells)) for _, cells in data[:6])
        matches = len(wanted.intersection(map(folded, options.names)))
        return Header(matches, support, 1 - data[0][0]) if data else best
    for position, (number, cells) in enumerate(filled):
        if options.header_row in (None, number):
            named = sum(bool(cell.strip()) for cell in cells)
            alike = sum(
                len(later) - len(cells) in (0, 1)
                for *_, later in filled[position + 1 : position + 6]
            )
            matches = len(wanted.intersection(map(folded, cells)))
            best = max(best, Header(matches, alike * named * (named > 1), -number))
            if best.matches == len(wanted) and best.support:
                break
    return best


def _aligned(
    names: list[str], body: list[list[str]], request: Request, habits: Habits
) -> list[str]:
    """Return the header with one name for each column, allowing for row names or a comment mark."""
    if not names[0].lstrip().startswith("#") or folded(names[0]) in map(folded, request.required):
        return ["", *names] if _has_row_names(names, body, habits) else names
    first = names[0].strip().lstrip("#")  # a comment mark, as NumPy and gnuplot write
    own, widths = [first, *names[1:]] if first else names[1:], Counter(map(len, body))
    if max(widths, key=widths.__getitem__, default=0) <= len(own):
        return own
    # Otherwise a lone # is a column's name. Between spaces, only row numbers can confirm that.
    counted = [cells[0].strip() for cells in body] == [str(k + 1) for k in range(len(body))]
    if not first and (habits.separator != " " or counted):
        return names
    raise KernwiseError(
        f"The header {' '.join(names)[:80]!r} names fewer columns than its lines hold, so nothing "
        "shows which is which. Give a name for each column, in order, with the names option."
    )


def _check_splits(head: list[Line], width: int, wanted: Collection[int], where: str) -> None:
    """Refuse a file in which an unquoted comma may have split a number across two cells.

    The spill can go unnoticed if the next column is empty.
    """
    lines = [(number, cells) for number, cells in head if any(cells) and not any(cells[width:])]
    if width - 1 in wanted or any(re.search(r"\d\.\d", "".join(cells)) for _, cells in lines):
        return
    narrowest = min((len(cells) for _, cells in lines), default=0)
    for usual, tail in ((width, r"\d+"), (narrowest, r"\d{3}")):
        wide = [(number, cells) for number, cells in lines if len(cells) > usual]
        for k in wanted if wide else ():
            if all(re.fullmatch(rf"-?\d+,{tail}", ",".join(c[k : k + 2])) for _, c in wide):
                raise KernwiseError(
                    f"Line {wide[0][0]} of {where} has an extra cell, so "
                    f"{','.join(wide[0][1][k : k + 2])!r} may be one number. If so, save the file "
                    "with quotes or semicolons. If not, say so with decimal='.'."
                )


def _data_in(
    runs: Iterator[Lines], header: list[str], options: ReadOptions, where: str
) -> Iterator[Lines]:
    """Drop the lines that are skipped, are blank, or repeat the header as joined files do.

    A header that follows a blank line or a title starts a second table, which is refused.
    """
    last = header  # the line above each run
    for run in runs:
        lines = run.without(np.flatnonzero(np.isin(run.numbers, [*options.skip_rows])))
        for row in (repeats := lines.holding(header)):
            above = [cell for cell in (lines.cells(row - 1) if row else last) if cell.strip()]
            if not above or (len(above) == 1 < len(header) and not _is_measured(above[0])):
                raise KernwiseError(
                    f"Line {lines.numbers[row]} of {where} starts a second table. Save each in a "
                    "file of its own or, to pool them, leave that header out with "
                    f"skip_rows={lines.numbers[row]}."
                )
        last = lines.cells(len(lines) - 1) if len(lines) else last
        empty = lines.holding([""] * len(lines.columns))
        blank = [k for k in empty if not "".join(lines.ragged.get(lines.numbers[k], ())).strip()]
        if len(data := lines.without(np.array([*repeats, *blank], dtype=int))):
            yield data


def tables(
    head: list[Line], rest: Body, request: Request, options: ReadOptions, where: str, habits: Habits
) -> Iterator[Table]:
    header = find_header(head, request, options)
    if header.matches < 0 and options.names:
        raise KernwiseError(
            f"No line of {where} holds data in {len(options.names)} cells, as names asks. Give one "
            "name for each column, in order."
        )
    if header.matches < 0:
        raise KernwiseError(
            f"There is no header in {where}. Check that it is not empty, and that header_row names "
            "a line that holds one."
        )
    names = list(options.names) or dict(head)[-header.line]
    start = next((k for k, _ in head if k > -header.line), head[-1][0] + 1)
    head = [line for line in _filled(head, options) if line[0] >= start]
    body = [cells for _, cells in head]
    written, names = names, names if options.names else _aligned(names, body, request, habits)
    positions = request.match(names, where)
    if habits.may_split_numbers and options.decimal is None:
        _check_splits(head, len(names), positions.values(), where)
    likely, readers = _likely_decimal(body), {}
    for name, k in positions.items():
        some = ["".join(cells[k : k + 1]).strip() for cells in body]
        sure = habits.point_is_sure and "," not in "".join(some)
        marks = options.decimal, None if sure else likely
        usual = habits.point_is_usual and (habits.point_is_sure or not looks_grouped(some))
        readers[name] = CellReader.asked(request, name, *marks, options.date_format, usual, True)
    noted, filled = False, _data_in(rest(start, len(names)), written, options, where)
    lines: Lines | None = next(filled, Lines.of([], len(names)))
    first = True
    while lines is not None:
        following = next(filled, None)
        check_labels(lines, names, where, following is None)
        for number, cells in lines.ragged.items():
            line = f"Line {number} of {where}"
            if not _ends_in_note(cells, len(names)):
                _check_width(cells, len(names), line, habits)
            elif not noted:
                noted, note = True, " ".join(cells[len(names) :])[:60]
                warn(f"{line} ends in a note, {note!r}. Notes after the last column are left out.")
        place = partial(_place, lines.numbers, where)
        found = {
            name: read_column(lines.columns[k], readers[name], request, options, place)
            for name, k in positions.items()
        }
        table = without_codes(Table.of(found, lines.numbers), options)
        if first and following is None:
            check_arithmetic(table, where)
        yield table
        lines, first = following, False


def _place(numbers: Array, where: str, row: int) -> str:
    return f"line {numbers[row]} of {where}"


def _ends_in_note(cells: list[str], width: int) -> bool:
    """Whether a line's extra cells are a note.

    They must be words after a last cell that is a number, a date or a mark for "missing", so that
    they cannot be the rest of that cell.
    """
    extra, last = "".join(cells[width:]).strip(), "".join(cells[width - 1 : width])
    if not extra or re.search(r"\d", extra) or extra.lower() in MISSING:
        return False
    return _is_measured(last) or (bool(last.strip()) and last.strip().lower() in MISSING)


def _check_width(cells: list[str], width: int, line: str, habits: Habits) -> None:
    if habits.separator == " " and len(cells) < width:
        raise KernwiseError(
            f"{line} has {len(cells)} cells, and the header has {width}. Between spaces, nothing "
            "shows which is missing. Write NA in empty cells, quote names that hold a space, or "
            "name the line in skip_rows."
        )
    if "".join(cells[width:]).strip():
        raise KernwiseError(
            f"{line} has {len(cells)} cells, and the header has {width}. Name every column, in the "
            "file or with the names option; quote any cell that holds the separator (a decimal "
            "comma, say); check the separator option; or name the line in skip_rows."
        )
