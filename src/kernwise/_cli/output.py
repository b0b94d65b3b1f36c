"""Results as JSON and CSV."""

import csv
import datetime
import json
import math
import sys
from typing import Any

_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, datetime.datetime):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value / datetime.timedelta(days=1)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def rows_of(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def print_json(result: dict[str, Any]) -> None:
    """Infinity becomes null, dates ISO text, and durations days."""
    print(json.dumps(_plain(result), indent=2, allow_nan=False))


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run text that starts like a formula
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA) else value
    return value if isinstance(value, float) else _plain(value)


def print_csv(rows: list[dict[str, Any]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows(
        [_cell(value) for value in line] for line in [*rows[:1], *(row.values() for row in rows)]
    )


def print_sentences(sentences: list[str]) -> None:
    import textwrap

    from kernwise._present.tables import printable

    for sentence in sentences:
        print(
            textwrap.fill(
                printable(sentence),
                96,
                initial_indent="- ",
                subsequent_indent="  ",
                break_on_hyphens=False,
            )
        )
