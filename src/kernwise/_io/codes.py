"""Numbers that stand for something else: a code for "missing", or a spreadsheet's date."""

import re

import numpy as np

from kernwise._types import Array

_NINES = re.compile(r"9{2,}(\.9+)?|9\.9+")
_SERIALS = 20_000, 60_000  # the days of 1954 to 2064, as spreadsheets count them
_DATED = re.compile(r"(?<![a-z])(date|datum|fecha|timestamp)(?![a-z])|datetime", re.IGNORECASE)


def _is_far(code: float, rest: Array) -> bool:
    """Whether ``code`` is far enough from the other values to be a code for "missing".

    The more it looks like one, as 999 or -1 do, the smaller the gap that is needed.
    """
    low, high = rest.min(), rest.max()
    gap = max(low - code, code - high) / max(high - low, 1e-300)
    if _NINES.fullmatch(f"{abs(code):.7g}"):
        return bool(gap > 0.1)
    if code == 9 or (code < 0 <= low and code.is_integer()):
        return bool(gap > 0.4)
    return bool(code and gap > (3 if code < 0 else 20))


def suspect_ends(values: Array, low: float, high: float) -> list[float]:
    """Return those of a column's two extremes that are repeated, and far from its other values."""
    few, found = values[:: len(values) // 2000 + 1], []
    for code in dict.fromkeys([low, high]):
        rest = few[few != code]
        # A glance at a few rows spares most columns the passes over all.
        if len(np.unique(rest[:: len(rest) // 200 + 1])) > 3 and _is_far(code, rest):
            same = values == code
            found += [code] if same.sum() > 1 and _is_far(code, values[~same]) else []
    return found


def code_note(name: str, code: float) -> str:
    return (
        f"Column {name!r} holds {code:.7g} several times, far from its other values, and it was "
        f"fitted as a number. If it is a code for a missing value, use na_values={code:.7g} among "
        "the read options."
    )


def serial_notes(name: str, low: float, high: float) -> list[str]:
    if not (_DATED.search(name) and _SERIALS[0] < low <= high < _SERIALS[1]):
        return []
    return [
        f"Column {name!r} holds numbers such as {low:.0f}, which look like a spreadsheet's count "
        "of days. They were fitted as plain numbers. To ask by date, format them as dates."
    ]
