"""The text of ``--smooth`` and ``--random``, as the library's terms."""

import csv
from typing import Any

from kernwise._cli.arguments import ReadFlags, number_or_word
from kernwise._design.smooth import Smooth, smooth
from kernwise._errors import KernwiseError, one_of

_SINGLE = ("by", "pool", "shape", "nu", "name", "until", "total")
_LISTS = ("breaks", "length_scale", "period", "warp")  # which later bare values extend
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}


def _split(text: str) -> tuple[list[str], dict[str, list[str]]]:
    """The columns, and the values of each option. Quotes keep a comma within a name."""
    columns: list[str] = []
    given: dict[str, list[str]] = {}
    extended: list[str] | None = columns
    for part in next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), []):
        key, assigned, value = (word.strip() for word in part.partition("="))
        if assigned:
            key = one_of("--smooth option", key.lower().replace("-", "_"), _SINGLE + _LISTS)
        if not (value if assigned else key) or (key in given and key in _SINGLE and assigned):
            raise KernwiseError(
                f"--smooth {text!r} has an empty or a repeated part. Write it like "
                "'hour,period=24,by=workday'."
            )
        if assigned:
            given.setdefault(key, []).append(value)
            extended = given[key] if key in _LISTS else None
        elif extended is None:
            raise KernwiseError(
                f"In --smooth {text!r}, {key!r} follows an option. Put the columns first."
            )
        else:
            extended.append(key)
    return columns, given


def term_from(text: str, reading: ReadFlags) -> Smooth:
    columns, given = _split(text)
    options: dict[str, Any] = {key: values[0] for key, values in given.items() if key in _SINGLE}
    for key in options.keys() & {"pool", "total"}:
        options[key] = _FLAGS[one_of(key, options[key].lower(), _FLAGS)]
    if "nu" in options:
        options["nu"] = number_or_word(options["nu"])
    if "breaks" in given:
        options["breaks"] = reading.typed("breaks", given["breaks"])
    for key in given.keys() & {"period", "warp", "length_scale"}:
        pairs = [value.rpartition(":") for value in given[key]]
        values = [number_or_word(value) for _, _, value in pairs]
        if all(column for column, _, _ in pairs):
            options[key] = dict(zip((column for column, _, _ in pairs), values, strict=True))
        else:
            options[key] = values if len(values) > 1 else values[0]
    return smooth(*columns, **options)


def random_from(texts: list[str]) -> dict[tuple[str, ...], list[str]]:
    """COL or COL+COL, and then perhaps :SLOPE, with commas between several slopes.

    Quotes keep a plus sign within a name.
    """
    found: dict[tuple[str, ...], list[str]] = {}
    for text in texts:
        groups, _, slopes = " ".join(text.splitlines()).partition(":")
        columns = tuple(map(str.strip, next(csv.reader([groups], delimiter="+"), [])))
        found.setdefault(columns, []).extend(filter(None, map(str.strip, slopes.split(","))))
    return found


def spread_from(texts: list[str], reading: ReadFlags) -> bool | list[str | Smooth]:
    """A bare name stays one, as it may hold labels."""
    if len(texts) <= 1 and (word := "".join(texts).lower() or "true") in _FLAGS:
        return _FLAGS[word]
    return [term_from(text, reading) if {*text} & {",", "="} else text for text in texts]
