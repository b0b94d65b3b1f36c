"""A column of text cells, as numbers, dates or categories."""

import datetime
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from kernwise._errors import KernwiseError, warn
from kernwise._io.frames import Column, as_text, from_moments
from kernwise._io.read_options import ReadOptions
from kernwise._io.spellings import (
    FLAGGED,
    MISSING,
    compact_form,
    date_forms,
    date_reader,
    decimal_evidence,
    read_number,
    reads,
    symbol,
)
from kernwise._io.table import Request, Table
from kernwise._types import Array

_NO_CATEGORY = ("", "na", "n/a", "#n/a", "nan", "<na>", "null")  # "None" or "-" can name a group
_DASHES = ("-", "–", "—")
_LIMIT = re.compile(r"\s*([<>≤≥])=?")
_SKIP = (
    "Correct the cell or leave it empty. "
    "If its whole line is units, totals or a note, name the line in skip_rows."
)


def as_category(cells: Sequence[str], literal: Sequence[str] = ()) -> Column:
    """Convert text cells to labels, or None where missing. ``literal`` labels are never missing."""
    none = {*_NO_CATEGORY} - {own.lower() for own in literal}
    return as_text(
        np.array([None if c.strip().lower() in none else c for c in cells], dtype=object)
    ), None


@dataclass
class CellReader:
    """Reads one column, batch by batch, by the spelling that its first batch shows."""

    name: str
    may_be_text: bool = False
    decimal: str | None = None
    likely_decimal: str | None = None  # the decimal mark that the rest of the file shows
    date_format: str | None = None
    point_is_usual: bool = True  # whether 1.234 has a decimal point, where no other cell settles it
    # Whether the cells come from a file, whose read options can settle a spelling.
    in_file: bool = False
    kind: str | None = None
    may_be_words: bool = False  # text only where most cells are neither numbers nor dates
    may_be_limits: bool = False
    dashed: bool = False  # whether the warning about dashes has been given

    @staticmethod
    def asked(request: Request, name: str, *spelling: Any) -> "CellReader":
        """Return the reader for one column of a request."""
        reader = CellReader(name, request.may_be_text(name), *spelling)
        return replace(
            reader, may_be_words=name in request.worded, may_be_limits=name in request.limited
        )

    def __call__(self, cells: Sequence[str], place: Callable[[int], str]) -> Column:
        if not (self.may_be_limits and re.search("[<>≤≥]", "".join(cells))):
            return self._plain(cells, place)
        marks = [_LIMIT.match(cell) for cell in cells]
        bare = [
            cell[mark.end() :] if mark else cell for cell, mark in zip(cells, marks, strict=True)
        ]
        # Labels such as <50 and >50 come without any plain number.
        plain = any(
            not mark and cell.strip()[-1:].isdigit()
            for cell, mark in zip(cells, marks, strict=True)
        )
        if not (
            self.kind == "number"
            or (
                plain
                and self.kind_of(
                    [c.strip() for c in bare[:1000] if c.strip().lower() not in MISSING]
                )
                == "number"
            )
        ):
            return self._plain(cells, place)
        sides = np.array([0 if not mark else -1 if mark[1] in "<≤" else 1 for mark in marks])
        return self._plain(bare, place)[0] + 1j * sides, None

    def expected_mark(self, start: Sequence[str]) -> str | None:
        """The decimal mark, if a column that starts with these cells may be plain numbers."""
        if self.kind in ("text", "date") or self.date_format:
            return None
        if self.kind is None and compact_form(start):
            return None
        return self.decimal or self.likely_decimal or ("." if self.point_is_usual else None)

    def _plain(self, cells: Sequence[str], place: Callable[[int], str]) -> Column:
        self._cells, self._place = cells, place
        if self.kind == "text":
            return as_category(cells)
        if self.kind is None and not self.date_format and (form := compact_form(cells)):
            self.kind, self.date_format = "date", form
        if self.expected_mark(cells) == ".":
            with suppress(ValueError):  # plain numbers, which are read far faster
                values = np.array(["nan" if c.lower() in MISSING else c for c in cells], float)
                # Python alone allows an underscore in a number.
                if "_" not in "".join(cells) and not np.isnan(values).all():
                    self.kind = "number"
                    return self._with_dashes(values), None
        distinct = [c for c in dict.fromkeys(cells) if c.strip().lower() not in MISSING]
        self.kind = self.kind or self.kind_of([cell.strip() for cell in distinct[:1000]])
        if self.kind == "text":
            return as_category(cells)
        return self._dates(distinct) if self.kind == "date" else self._numbers(distinct)

    def _refuse(self, cell: str, trouble: str, remedy: str) -> NoReturn:
        where = self._place(self._cells.index(cell))
        raise KernwiseError(
            f"Column {self.name!r} holds {cell.strip()[:60]!r} at {where}, {trouble}. {remedy}"
        )

    def kind_of(self, cells: list[str]) -> str | None:
        if not cells:
            return None
        few = cells[:: len(cells) // 8 + 1]
        if self.date_format and 2 * sum(reads(date_reader(self.date_format), c) for c in few) > len(
            few
        ):
            return "date"
        numbers = [c for c in cells if any(read_number(c, point) is not None for point in ".,")]
        # A stray word among measurements is a fault. Levels such as 0, 1, 2 and "3+" are not.
        measured = len(numbers) > 12 or sum(not c.isdigit() for c in numbers) > 4
        if len(numbers) == len(cells) or (
            len(numbers) > len(cells) / 2 and (measured or not self.may_be_text)
        ):
            return "number"
        dated = 2 * sum(bool(date_forms(cell)) for cell in few) > len(few)
        if dated and (
            len(cells) > 12 or not self.may_be_text
        ):  # a few, such as seasons, are levels
            return "date"
        worded = self.may_be_words and not {c.lower() for c in cells} <= {"true", "false"}
        return "text" if self.may_be_text or (worded and not dated) else "number"

    def _numbers(self, distinct: list[str]) -> Column:
        if self.decimal is None:
            evidence = decimal_evidence(cell.strip() for cell in distinct[:5000])
            self.decimal = evidence.pop() if len(evidence) == 1 else self.likely_decimal
        if self.decimal is None and self.point_is_usual and "," not in "".join(distinct):
            self.decimal = "."
        if distinct and {cell.strip().lower() for cell in distinct} <= {"true", "false"}:
            return np.array(
                [{"true": 1, "false": 0}.get(c.strip().lower(), np.nan) for c in self._cells],
                dtype=float,
            ), None
        known = {}
        for cell in distinct:
            readings = {read_number(cell.strip(), point) for point in self.decimal or ".,"}
            readings = readings - {None} or {None}
            if len(readings) > 1:
                self._refuse(
                    cell,
                    "where the mark could be a decimal mark or group thousands",
                    "Settle it with the decimal option: '.' or ','.",
                )
            known[cell] = readings.pop()
            if known[cell] is None:
                marks = (
                    " Check the decimal option too." if re.fullmatch(r"[-+\d., ]+", cell) else ""
                )
                dates = (
                    " If it is a date, give date_format."
                    if re.search(r"\d[^\d.,]|-\d", cell)
                    else ""
                )
                self._refuse(
                    cell,
                    "which is text, not a number",
                    _SKIP + marks + dates + " Categories go in linear.",
                )
        if flagged := next((cell for cell in known if FLAGGED.search(cell.strip())), None):
            warn(
                f"Column {self.name!r} holds numbers with a flag, such as {flagged.strip()!r} at "
                f"{self._place(self._cells.index(flagged))}. They were read without it."
            )
        signs = {symbol(cell.strip()): cell for cell in reversed(known) if known[cell]}
        if len(signs.keys() - {""}) > 1 or signs.keys() == {"", "%"}:
            one, two, *_ = signs.values()
            self._refuse(one, f"and {two.strip()!r} elsewhere", "Write every cell in one unit.")
        return self._with_dashes(
            np.array([known.get(cell, np.nan) for cell in self._cells], dtype=float)
        ), None

    def _with_dashes(self, values: Array) -> Array:
        """Warn once if a dash was read as missing, since statistics offices print one for zero."""
        gaps = () if self.dashed else np.flatnonzero(np.isnan(values)).tolist()
        if (row := next((k for k in gaps if self._cells[k].strip() in _DASHES), None)) is not None:
            self.dashed = True
            warn(
                f"Column {self.name!r} holds {self._cells[row].strip()!r} at {self._place(row)}, "
                "which was read as missing. If it means zero, write 0. If not, use na_values."
            )
        return values

    def _dates(self, distinct: list[str]) -> Column:
        forms = [self.date_format, "iso"] if self.date_format else date_forms(distinct[0].strip())
        readings: dict[str, list[Any]] = {}
        furthest = 0
        for form in forms:
            read, values = date_reader(form), []
            try:
                for cell in distinct:
                    values.append(read(cell.strip()))
                readings[form] = values
            except ValueError:
                furthest = max(furthest, len(values))
        if not readings and re.fullmatch(r"\d{5}([.,]\d+)?", distinct[furthest].strip()):
            trouble = "which among dates may be a spreadsheet's count of days"
            self._refuse(distinct[furthest], trouble, "Format that cell as a date.")
        if not readings:
            self._refuse(
                distinct[furthest],
                "which is not a date spelled like the others",
                f"{_SKIP} The date_format option sets the spelling.",
            )
        (form, values), *others = readings.items()
        others = [] if self.date_format else others  # a workbook's own dates come as ISO
        for other, rival in others:
            for cell, one, two in zip(distinct, values, rival, strict=True):
                if one != two:
                    self._refuse(
                        cell,
                        f"which could be {one:%Y-%m-%d} or {two:%Y-%m-%d}",
                        f"Settle it with the date_format option: {form!r} or {other!r}. "
                        "Outside a file, spell it as 2020-01-31.",
                    )
        if form == "clock" and not self.date_format and self.in_file:
            for cell, value in zip(distinct, values, strict=True):
                if cell.count(":") == 1 and abs(value) > datetime.timedelta(days=1):
                    self._refuse(
                        cell,
                        "which could be hours and minutes, or minutes and seconds",
                        "Settle it with the date_format option: '%H:%M' or '%M:%S'.",
                    )
        self.date_format = None if others else form
        for cell, value in zip(distinct, values, strict=True) if "%y" in form else ():
            if value.year > datetime.date.today().year + 10:
                self._refuse(
                    cell,
                    f"which could be in {value.year - 100} or {value.year}",
                    "Write years with four digits.",
                )
        known = dict(zip(distinct, values, strict=True))
        moments = [known.get(cell) for cell in self._cells]
        if values and isinstance(values[0], datetime.timedelta):
            return np.array(moments, dtype="m8[us]"), None
        try:
            return from_moments(self.name, moments)
        except OverflowError:
            self._refuse(min(distinct), "or another date beyond the calendar's range", _SKIP)


def without_codes(table: Table, options: ReadOptions) -> Table:
    """Return the table with the numbers in ``na_values`` replaced by NaN."""
    columns, codes = dict(table.columns), options.missing_numbers
    for name, values in table.columns.items() if codes else ():
        if values.dtype.kind in "iuf":
            with np.errstate(over="ignore"):  # a code has the column's own precision
                coded = np.isin(values, np.array(codes, np.result_type(values, 1.0)))
            columns[name] = np.where(coded, np.nan, values) if coded.any() else values
    return replace(table, columns=columns)


def by_options(table: Table, request: Request, options: ReadOptions) -> Table:
    """Apply ``na_values``, ``decimal`` and ``date_format`` to a table that came with types."""
    found = {name: (values, table.zones.get(name)) for name, values in table.columns.items()}
    spelled = options.decimal or options.date_format
    for name, (values, _) in found.items() if spelled or options.na_values else ():
        if values.dtype.kind == "O":
            codes, distinct = options.missing_numbers, set(values.tolist()) - {None}
            gone = options.na_values | {c for c in distinct if read_number(c, ".") in codes}
            cells = ["" if cell is None or cell in gone else cell for cell in values.tolist()]
            read = CellReader.asked(request, name, options.decimal, None, options.date_format)
            found[name] = np.array([cell or None for cell in cells], dtype=object), None
            if name not in request.labels and (spelled or not request.may_be_text(name)):
                found[name] = read(cells, table.place)
    return without_codes(replace(Table.of(found), names=table.names, orders=table.orders), options)
