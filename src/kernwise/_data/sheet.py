"""Lines of text cells, from a delimited file or a worksheet, as tables."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from kernwise._data.cells import CellReader, as_category
from kernwise._data.read_options import ReadOptions
from kernwise._data.spellings import MISSING, decimal_evidence
from kernwise._data.table import Request, Table, folded
from kernwise._errors import KernwiseError
from kernwise._types import Array

Line = tuple[int, list[str]]  # a line's number, and its cells

HEAD = 200  # lines in which the header is sought
_CELLS = 400_000  # read at a time
_TOTAL = re.compile(
    r"((?P<total>((grand|sub)[ -]?)?totals?)|sum|summe|gesamt|mean|average)\b:?", re.IGNORECASE
)


@dataclass(frozen=True, order=True)
class Header:
    """A candidate for the header. The greatest is the likeliest."""

    matches: int  # requested columns that it names
    support: int  # following lines of its width
    index: int  # minus its position


@dataclass(frozen=True)
class Habits:
    """What the kind of file says about its numbers."""

    point_is_usual: bool  # where no cell shows the decimal mark
    point_is_sure: bool  # in a column without commas, whatever other columns hold
    may_split_numbers: bool = False  # an unquoted decimal comma would make an extra cell


def _has_row_names(names: list[str], body: list[list[str]], habits: Habits) -> bool:
    """R writes no name over its row names, which are distinct."""
    if not body or any(len(cells) != len(names) + 1 for cells in body):
        return False
    digits = [[cell.lstrip("-").isdigit() for cell in cells] for cells in body]
    split = any(all(row[k] and row[k + 1] for row in digits) for k in range(len(names)))
    filled, distinct = (
        any(cells[-1].strip() for cells in body),
        len({c[0] for c in body}) == len(body),
    )
    return filled and distinct and not (split and habits.may_split_numbers)


def _likely_decimal(body: list[list[str]]) -> str | None:
    """The mark that the file's columns of numbers show, if they agree."""
    marks: set[str] = set()
    for column in itertools.islice(itertools.zip_longest(*body, fillvalue=""), 50):
        cells = [cell.strip() for cell in column if cell.strip().lower() not in MISSING]
        if len(cells) > 2 and all(not cell.strip("+-0123456789.,") for cell in cells):
            marks |= decimal_evidence(cells)
    return marks.pop() if len(marks) == 1 else None


def find_header(head: list[Line], request: Request, options: ReadOptions) -> Header:
    wanted, best = set(map(folded, request.required)), Header(-1, 0, 0)
    filled = [
        (k, number, cells) for k, (number, cells) in enumerate(head) if any(map(str.strip, cells))
    ]
    for position, (k, number, cells) in enumerate(filled):
        if options.header_row in (None, number):
            named = sum(bool(cell.strip()) for cell in cells)
            alike = sum(
                len(later) - len(cells) in (0, 1)
                for *_, later in filled[position + 1 : position + 6]
            )
            best = max(
                best,
                Header(
                    len(wanted.intersection(map(folded, cells))), alike * named * (named > 1), -k
                ),
            )
            if best.matches == len(wanted) and best.support:
                break
    return best


def _check_totals(lines: list[Line], where: str) -> None:
    """A totals line holds numbers like any other, so it must be caught by its label."""
    firsts = [(number, cells[:1]) for number, cells in lines if _TOTAL.match(cells[0].strip())]
    for number, cells in lines[:2] + lines[-6:] + firsts[:20]:
        for k, cell in enumerate(cells):
            if not (found := _TOTAL.match(cell.strip())):
                continue
            alike = sum(len(other) > k and other[k] == cell for _, other in lines)
            # A label that is common, or that is a mere start ("total cholesterol"), is data.
            most = max(len(lines) // 10, 1) if found[0] == cell.strip() and found["total"] else 1
            if alike <= most < len(lines) and (found["total"] or found[0] == cell.strip()):
                raise KernwiseError(
                    f"Line {number} of {where} holds {cell.strip()!r} and looks like a totals row. "
                    f"Leave it out with skip_rows={number}, or rename the cell if it is data."
                )


def tables(
    lines: Iterator[Line], request: Request, options: ReadOptions, where: str, habits: Habits
) -> Iterator[Table]:
    if options.skip_rows:
        lines = (line for line in lines if line[0] not in options.skip_rows)
    head = list(itertools.islice(lines, HEAD + (options.header_row or 0)))
    header = find_header(head, request, options)
    if header.matches < 0:
        raise KernwiseError(
            f"There is no header in {where}. Check that it is not empty, and that header_row names "
            "a line that holds one."
        )
    names, head = head[-header.index][1], head[1 - header.index :]
    body = [cells for _, cells in head if any(cells)]
    if _has_row_names(names, body, habits):
        names = ["", *names]
    positions = request.match(names, where)
    likely, readers = _likely_decimal(body), {}
    for name, k in positions.items():
        sure = habits.point_is_sure and not any("," in "".join(cells[k : k + 1]) for cells in body)
        marks = options.decimal, None if sure else likely
        readers[name] = CellReader(
            name, name in request.either, *marks, options.date_format, habits.point_is_usual
        )
    rest, size, started = itertools.chain(head, lines), max(_CELLS // len(names), 1000), False
    while (batch := list(itertools.islice(rest, size))) or not started:
        started, batch = (
            True,
            [line for line in batch if "".join(line[1]).strip() and line[1] != names],
        )
        _check_totals(batch, where)
        for number, cells in batch:
            if len(cells) != len(names):
                _fit_width(cells, len(names), f"Line {number} of {where}", max(positions.values()))
        numbers = np.array([number for number, _ in batch], dtype=np.int64)
        found, place = {}, partial(_place, numbers, where)
        for name, k in positions.items():
            cells = [cells[k] for _, cells in batch]
            found[name] = (
                as_category(cells) if name in request.labels else readers[name](cells, place)
            )
        yield Table(
            {name: v for name, (v, _) in found.items()},
            {name: z for name, (_, z) in found.items() if z},
            numbers,
        )


def _place(numbers: Array, where: str, row: int) -> str:
    return f"line {numbers[row]} of {where}"


def _fit_width(cells: list[str], width: int, line: str, last: int) -> None:
    if "".join(cells[width:]).strip():
        raise KernwiseError(
            f"{line} has {len(cells)} cells, and the header has {width}. Quote any cell that holds "
            "the "
            "separator (a decimal comma, say), check the separator option, or name the line in "
            "skip_rows."
        )
    cells.extend([""] * (last + 1 - len(cells)))
