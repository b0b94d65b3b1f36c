"""Numbers and dates as people write them. Where a spelling has two readings, nothing is guessed."""

import datetime
import re
from collections.abc import Callable, Iterable
from typing import Any

MISSING = frozenset(
    [
        "",
        "na",
        "n/a",
        "n.a.",
        "#n/a",
        "nan",
        "null",
        "none",
        "<na>",
        "nat",
        "-",
        "--",
        "–",
        "—",
        ".",
        "?",
        "\\n",
    ]
)

_SPACES = re.compile(r"(?<=\d)[ '’\u00a0\u202f\u2009](?=\d{3}(?!\d))")
_NUMBER = {
    point: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\{group}\d{{3}})+)(?:\{point}\d*)?|\{point}\d+)"
        r"(?:e[+-]?\d+)?|[+-]?inf(?:inity)?",
        re.IGNORECASE | re.ASCII,
    )
    for point, group in (".,", ",.")
}


def read_number(text: str, point: str) -> float | None:
    """The number that the text spells with this decimal mark, if any."""
    text = _SPACES.sub("", text.replace("−", "-"))
    if not _NUMBER[point].fullmatch(text):
        return None
    return float(text.replace("," if point == "." else ".", "").replace(point, "."))


def decimal_evidence(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell needs in order to be a number."""
    marks = set()
    for cell in cells:
        readable = [point for point in ".," if read_number(cell, point) is not None]
        if len(readable) == 1:
            marks.add(readable[0])
    return marks


_CLOCK = re.compile(
    r"(\d{1,5}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?", re.IGNORECASE | re.ASCII
)
_TIMES = (
    "",
    " %H:%M",
    " %H:%M:%S",
    " %H:%M:%S.%f",
    " %I:%M %p",
    " %I:%M:%S %p",
    ", %H:%M",
    ", %H:%M:%S",
)
_DAYS = [
    *(f"%Y{s}%m{s}%d" for s in "-/."),
    *(f"%{a}{s}%{b}{s}%{year}" for s in "/.-" for a, b in ("dm", "md") for year in "Yy"),
    *(f"%y{s}%m{s}%d" for s in "-/"),
    *(form.replace("%b", month) for month in ("%b", "%B") for form in (
        "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %y", "%d%b%Y", "%d/%b/%Y", "%d. %b %Y",
        "%b %d, %Y", "%b %d %Y",
        "%a, %d %b %Y", "%A, %b %d, %Y", "%A, %d %b %Y", "%b %Y", "%b-%Y", "%Y-%b-%d", "%Y %b",
    )),
    "%Y-%m", "%Y/%m", "%m/%Y", "%Y年%m月%d日",
]  # fmt: skip
_DATE_SHAPED = re.compile(r"\d+\D+\d|[a-z]{3}.*\d{4}", re.IGNORECASE)
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b")


def _clock(text: str) -> datetime.timedelta:
    found = _CLOCK.fullmatch(text)
    if not found:
        raise ValueError(text)
    hours = int(found[1]) % 12 + 12 * (found[4].lower() == "p") if found[4] else int(found[1])
    return datetime.timedelta(hours=hours, minutes=int(found[2]), seconds=float(found[3] or 0))


def date_reader(form: str) -> Callable[[str], Any]:
    """A reader for "iso", "clock" or a strptime format. It raises ValueError on other text."""
    if form == "clock":
        return _clock
    if form == "iso":
        return lambda text: datetime.datetime.fromisoformat(re.sub(r" ?UTC$", "Z", text))

    def read(text: str) -> datetime.datetime:
        for time in _TIMES[: 1 if "%H" in form or "%I" in form else None]:
            try:
                return datetime.datetime.strptime(_ORDINAL.sub("", text), form + time)
            except (ValueError, re.error):
                continue
        raise ValueError(text)

    return read


def date_forms(text: str) -> list[str]:
    """Every known form that reads this text."""
    forms = []
    for form in ("iso", "clock", *_DAYS) if len(text) < 60 and _DATE_SHAPED.search(text) else ():
        try:
            date_reader(form)(text)
        except ValueError:
            continue
        if form in ("iso", "clock"):
            return [form]
        forms.append(form)
    return forms
