"""Numbers and dates as people write them. Where a spelling has two readings, nothing is guessed."""

import datetime
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

MISSING = frozenset(
    [
        *("", "na", "n/a", "n.a.", "nan", "null", "none", "<na>", "nat", "–", "—", ".", "?", "\\n"),
        *(mark * count for mark in "-*" for count in range(1, 9)),
        *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
    ]
)
FLAGGED = re.compile(r"(?<=\d) ?[*#†‡]+$")  # a number's mark for an estimate or a footnote

_SPACES = re.compile(r"(?<=\d)[ '’\u00a0\u202f\u2009](?=\d{3}(?!\d))")
_NUMBER = {
    point: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\{group}\d{{3}})+)(?:\{point}\d*)?|\{point}\d+)"
        r"(?:e[+-]?\d+)?|[+-]?inf(?:inity)?",
        re.IGNORECASE | re.ASCII,
    )
    for point, group in (".,", ",.")
}


_SYMBOL = re.compile(r"(?<![^-+])[$€£¥]\s?|\s?[$€£¥%]$")


def symbol(text: str) -> str:
    """The sign of a currency or of percent that goes with a number, if any."""
    return found[0].strip() if (found := _SYMBOL.search(text)) else ""


def read_number(text: str, point: str) -> float | None:
    """The number that the text spells with this decimal mark, if any. 5% is 0.05."""
    bare = _SPACES.sub("", _SYMBOL.sub("", text.replace("−", "-"), count=1))
    bare = FLAGGED.sub("", bare)
    if not _NUMBER[point].fullmatch(bare):
        return None
    value = float(bare.replace("," if point == "." else ".", "").replace(point, "."))
    return value / 100 if text.endswith("%") else value


def looks_grouped(cells: list[str]) -> bool:
    """Whether points seem to group thousands, as when 1.070 stands beside 782.

    No program pads some numbers with decimal zeros and writes others without decimals.
    """
    return any(re.fullmatch(r"-?[1-9]\d*\.\d\d0", cell) for cell in cells) and any(
        re.fullmatch(r"-?[1-9]\d{0,2}", cell) for cell in cells
    )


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
    " %H.%M",
    " %H.%M.%S",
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
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_DATE_SHAPED = re.compile(r"\d+\D+\d|[a-z]{3}.*\d{4}", re.IGNORECASE)
_PERIOD = re.compile(r"(\d{4})[-/: ]?([QMW])(\d\d?)", re.IGNORECASE | re.ASCII)
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b")


def _clock(text: str) -> datetime.timedelta:
    if re.match(r"[-−]\d", text):
        return -_clock(text[1:])
    found = _CLOCK.fullmatch(text)
    if not found:
        raise ValueError(text)
    hours = int(found[1]) % 12 + 12 * (found[4].lower() == "p") if found[4] else int(found[1])
    return datetime.timedelta(hours=hours, minutes=int(found[2]), seconds=float(found[3] or 0))


def _minutes(text: str) -> datetime.timedelta:
    if re.match(r"[-−]\d", text):
        return -_minutes(text[1:])
    minutes, _, seconds = text.partition(":")
    return _clock(f"0:00:{seconds}") + datetime.timedelta(minutes=int(minutes[:9]))


def _iso(text: str) -> datetime.datetime:
    if re.search(r"[ T]\d\d[.,]\d", text):  # 08.10 is ten past eight, not a fraction
        raise ValueError(text)
    return datetime.datetime.fromisoformat(re.sub(r" ?UTC$", "Z", text))


def _period(text: str) -> datetime.datetime:
    """The start of a quarter, month or week, such as 2010Q1, Q1 2010, 2010M03 or 2010 W5."""
    if not (found := _PERIOD.fullmatch(re.sub(r"^(\D\d\d?)\W+(\d{4})$", r"\2\1", text))):
        raise ValueError(text)
    year, kind, count = int(found[1]), found[2].upper(), int(found[3])
    if kind == "W":
        return datetime.datetime.fromisocalendar(year, count, 1)
    return datetime.datetime(year, count if kind == "M" else 3 * count - 2, 1)


def compact_form(cells: Sequence[str]) -> str | None:
    """The format of dates written as bare digits, where there are too many to be chance."""
    form = _COMPACT.get(len(cells[0])) if cells and cells[0].startswith(("19", "20")) else None
    if form is None or len(few := set(cells[:2000]) - {""}) < (13 if form == "%Y%m" else 4):
        return None
    fits = (len(c) == len(cells[0]) and c.isdigit() and reads(date_reader(form), c) for c in few)
    return form if all(fits) else None


def reads(read: Callable[[str], Any], text: str) -> bool:
    try:
        read(text)
    except ValueError:
        return False
    return True


def date_reader(form: str) -> Callable[[str], Any]:
    """A reader for "iso", "clock", "period" or a strptime format. Other text is a ValueError."""
    if form in ("clock", "%H:%M", "%H:%M:%S"):
        return _clock
    if form in ("%M:%S", "%M:%S.%f"):
        return _minutes
    if form == "iso":
        return _iso
    if form == "period":
        return _period

    def read(text: str) -> datetime.datetime:
        timed = re.search(r"\s\d\d?[:.]\d", text) and "%H" not in form and "%I" not in form
        for time in _TIMES if timed else ("",):
            try:
                return datetime.datetime.strptime(_ORDINAL.sub("", text), form + time)
            except (ValueError, re.error):
                continue
        raise ValueError(text)

    return read


def date_forms(text: str) -> list[str]:
    """Every known form that reads this text."""
    forms = []
    for form in (
        ("period", "iso", "clock", *_DAYS) if len(text) < 60 and _DATE_SHAPED.search(text) else ()
    ):
        if not reads(date_reader(form), text):
            continue
        if form in ("period", "iso", "clock"):
            return [form]
        forms.append(form)
    return forms
