"""The ``read`` option, which settles an ambiguous file."""

import codecs
import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from kernwise._errors import KernwiseError, one_of, whole_number
from kernwise._io.frames import label
from kernwise._io.spellings import read_number

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _listed(name: str, given: Any, kind: Any, what: str) -> list[Any]:
    found = list(given) if isinstance(given, list | tuple | set | frozenset | range) else [given]
    if not all(isinstance(each, kind) for each in found):
        raise KernwiseError(f"{name}={given!r} is not allowed. Give a list of {what}.")
    return found


def _lines(given: Any) -> range:
    """Parse one entry of ``skip_rows``: a line's number, or a range such as "3-7"."""
    ends = (
        re.fullmatch(r"\s*(\d{1,9})\s*-\s*(\d{1,9})\s*", given) if isinstance(given, str) else None
    )
    first = whole_number("skip_rows", int(ends[1]) if ends else given, 1, 10**12)
    last = (
        whole_number("the end of skip_rows", int(ends[2]), first, first + 10**6) if ends else first
    )
    return range(first, last + 1)


@dataclass(frozen=True)
class ReadOptions:
    """The validated ``read`` options. Lines count from 1, as in an editor or a spreadsheet."""

    sheet: str | int | None = None
    header_row: int | None = None
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    skip_rows: frozenset[int] = frozenset()
    na_values: frozenset[str] = frozenset()
    names: tuple[str, ...] = ()

    @property
    def missing_numbers(self) -> list[float]:
        found = (
            read_number(mark, point)
            for mark in self.na_values
            for point in (".", self.decimal or ".")
        )
        return [number for number in found if number is not None]

    def renamed(self, columns: Sequence[Any]) -> list[Any]:
        if self.names and len(self.names) != len(columns):
            raise KernwiseError(
                f"names lists {len(self.names)} columns, and the data have {len(columns)}. Give "
                "one name for each, in order."
            )
        return list(self.names or columns)

    @staticmethod
    def of(given: Any) -> "ReadOptions":
        if given is None:
            return ReadOptions()
        if not isinstance(given, Mapping):
            raise KernwiseError(
                f"read={given!r} is not a dict. Give one such as {{'decimal': ','}}."
            )
        names = [field.name for field in fields(ReadOptions)]
        options = {
            one_of("read option", key, names): v for key, v in given.items() if v is not None
        }
        for name in options.keys() & {"separator", "decimal", "date_format", "encoding"}:
            if not isinstance(options[name], str) or not options[name]:
                raise KernwiseError(f"{name}={options[name]!r} is not allowed. Give it as text.")
        if "header_row" in options:
            whole_number("header_row (the first line is 1)", options["header_row"], 1, 10**6)
        if "%" not in options.get("date_format", "%"):
            raise KernwiseError(
                f"date_format={options['date_format']!r} is not a format. Write it as '%d/%m/%Y'."
            )
        if "decimal" in options:
            one_of("decimal", options["decimal"], ".,")
        if "separator" in options:
            mark = options["separator"] = _SEPARATOR_NAMES.get(
                options["separator"], options["separator"]
            )
            if len(mark) != 1 or mark in '\r\n"':
                raise KernwiseError(
                    f"separator={mark!r} is not allowed. Give one character, or 'tab'."
                )
        if "encoding" in options:
            try:
                options["encoding"] = codecs.lookup(options["encoding"]).name
                "".encode(options["encoding"])
            except (LookupError, ValueError) as error:
                raise KernwiseError(
                    f"encoding={options['encoding']!r} is not known. Give a name such as 'utf-8' "
                    "or 'cp1252'."
                ) from error
        lines = _listed("skip_rows", options.get("skip_rows", ()), object, "lines")
        options["skip_rows"] = frozenset(line for each in lines for line in _lines(each))
        marks = options.get("na_values", ())
        marks = _listed("na_values", marks, str | numbers.Real, "marks or numbers")
        options["na_values"] = frozenset(map(label, marks))
        options["names"] = tuple(_listed("names", options.get("names", ()), str, "names"))
        return ReadOptions(**options)
