"""Lines of totals or other summaries, which hold numbers like any other line."""

import re
from typing import NoReturn

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._io.table import Table

Line = tuple[int, list[str]]  # a line's number, and its cells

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


def check_labels(lines: list[Line], names: list[str], where: str, closing: bool) -> None:
    """Refuse a line with a summary's label. A label that is common in its column is data."""

    def labelled(cells: list[str], pattern: re.Pattern[str], most: int) -> str | None:
        for k, cell in enumerate(cells):
            beside = any(cells[:k]) and not "".join(names[k : k + 1]).strip()  # the table
            if pattern.fullmatch(cell.strip().rstrip(":")) and not beside:
                alike = sum(other[k : k + 1] == [cell] for _, other in lines)
                if alike <= most < len(lines):
                    return repr(cell.strip())
        return None

    firsts = [(number, cells[:1]) for number, cells in lines if _TOTAL.match(cells[0].strip())]
    for number, cells in firsts[:20] + lines[:2] + lines[-_LAST:]:
        if label := labelled(cells, _TOTAL, max(len(lines) // 10, 1)):
            _refuse(number, where, label, "rename the cell")
    for number, cells in lines[-1:] * closing:
        if label := labelled(cells, _CLOSING, 1):
            _refuse(number, where, label, "rename the cell")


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
