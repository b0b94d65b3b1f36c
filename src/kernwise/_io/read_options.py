"""The ``read`` option, which settles an ambiguous file."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from kernwise._errors import KernwiseError, one_of, whole_number

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """Lines count from 1, as in an editor or a spreadsheet."""

    sheet: str | int | None = None
    header_row: int | None = None
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    skip_rows: frozenset[int] = frozenset()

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
        lines = options.get("skip_rows", ())
        lines = lines if isinstance(lines, list | tuple | set | range) else [lines]
        options["skip_rows"] = frozenset(
            whole_number("skip_rows", line, 1, 10**12) for line in lines
        )
        return ReadOptions(**options)
