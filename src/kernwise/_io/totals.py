"""Detect lines of totals or other summaries, which would otherwise be read as data."""

import re
from typing import NoReturn

import numpy as np
import pyarrow.compute as pc

from kernwise._errors import KernwiseError
from kernwise._io.lines import Lines
from kernwise._io.table import Table

_LAST = 6  # lines in which a block of summaries is sought
_TOTAL = re.compile(r"(\S+ |grand|sub-?)?total(s|e)?|totaal|gesamt\w*|mean", re.IGNORECASE)
# These also name people, places and ratings, so they count only in a file's last line.
_CLOSING = re.compile(
    r"(totals?|sum|mean)\b.*|summe|somme|suma|[σ∑]|average|avg\.?|mittelwert|moyenne|median|overall"
    r"|all|count|(min|max)(imum)?|s\.?d\.?|std|st(d|andard)?\.? ?dev(iation)?\.?",
    re.IGNORECASE,
)


def _refuse(number: int, where: str, sign: str, otherwise: str) -> NoReturn:
    raise KernwiseError(
        f"Line {number} of {where} holds {sign} and looks like a totals row. Leave it and any like "
        f"it out with skip_rows={number}, or {otherwise} if it is data."
    )


def check_labels(lines: Lines, names: list[str], where: str, closing: bool) -> None:
    """Refuse a line with a summary's label. A label that is common in its column is data."""

    def check(row: int, width: int | None, pattern: re.Pattern[str], most: int) -> None:
        cells = lines.cells(row)[:width]
        for k, (cell, name, column) in enumerate(zip(cells, names, lines.columns, strict=False)):
            # A note beside the table, in a column without a name.
            beside = any(cells[:k]) and not name.strip()
            labelled = pattern.fullmatch(cell.strip().rstrip(":")) and not beside
            if labelled and pc.sum(pc.equal(column, cell)).as_py() <= most < len(lines):
                _refuse(lines.numbers[row], where, repr(cell.strip()), "rename the cell")

    # Numbers and dates are spared the search.
    count, first = len(lines), pc.ascii_ltrim(lines.columns[0], "0123456789.,-+/: ")
    worded = np.flatnonzero(np.asarray(pc.binary_length(first)) > 3)
    marked = pc.match_substring_regex(first.take(worded), _TOTAL.pattern, ignore_case=True)
    for row in worded[np.asarray(marked)][:20]:
        check(row, 1, _TOTAL, max(count // 10, 1))
    for row in [*range(count)[:2], *range(count)[-_LAST:]]:
        check(row, None, _TOTAL, max(count // 10, 1))
    if closing and count:
        check(count - 1, None, _CLOSING, 1)


def check_arithmetic(table: Table, where: str) -> None:
    """Refuse a closing line that holds the sums or means of those above, whatever its label."""
    columns = [values for values in table.columns.values() if values.dtype.kind == "f"]
    if len(columns) < 2 or table.lines is None:
        return
    values = np.array(columns).T
    for start in range(max(len(values) - _LAST, 4), len(values)):
        above, below = values[:start], values[start:]
        counts = np.isfinite(above).sum(axis=0)
        if counts.min() < 4 or np.nanmax(np.abs(values)) > 1e60:
            return
        sums, spreads = np.nansum(above, axis=0), np.nanstd(above, axis=0)
        # Half a unit of the last digit written, unless that is so coarse that chance would match.
        digits = sum(np.abs(below - below.round(d)) > 1e-12 for d in range(9))
        slack = np.minimum(0.5001 * 10.0**-digits, 0.01 * spreads) + 1e-9 * np.abs(below)
        for name, wanted in (("sums", sums), ("means", sums / counts)):
            if (equal := (np.abs(below - wanted) <= slack).all(axis=1)).any() and spreads.all():
                number = int(table.lines[start + equal.argmax()])
                _refuse(number, where, f"the {name} of the lines above", "move it up")
