"""SPSS, Stata and SAS files, whose values may have labels and codes for "missing"."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernwise._errors import KernwiseError
from kernwise._io.cells import by_options
from kernwise._io.file import File
from kernwise._io.frames import frame_table, label
from kernwise._io.read_options import ReadOptions
from kernwise._io.table import Ranked, Request, Table

_MARKS = {b"$FL2": "sav", b"$FL3": "sav", b"<stata_dta>": "dta", b"HEADER RECORD***": "xport"}
# Formats that have no simple magic bytes.
_SUFFIXES = {".dta": "dta", ".sas7bdat": "sas7bdat", ".por": "por"}


def kind_of(file: File, start: bytes) -> str | None:
    marked = (kind for mark, kind in _MARKS.items() if start.startswith(mark))
    suffixes = (_SUFFIXES.get(suffix.lower()) for suffix in Path(file.name).suffixes)
    return next(marked, None) or next(filter(None, suffixes), None)


def _read(file: File, kind: str, **options: Any) -> tuple[dict[str, Any], Any]:
    try:
        import pyreadstat
    except ImportError as error:
        raise KernwiseError(
            f"{file.name!r} is an SPSS, Stata or SAS file. To read it, install the extra: "
            "pip install 'kernwise[readstat]'."
        ) from error
    try:
        with file.open() as stream:
            return getattr(pyreadstat, f"read_{kind}")(stream, output_format="dict", **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise KernwiseError(
            f"Cannot read {file.name!r} as an SPSS, Stata or SAS file: {error}. Check that it is "
            "whole, and check the encoding option."
        ) from error


def tables(file: File, kind: str, request: Request, options: ReadOptions) -> Iterator[Table]:
    """Yield the file's table.

    A column is categorical only if all its values have labels, since a numeric scale may label just
    its ends.
    """
    named = {"encoding": options.encoding} if options.encoding else {}
    stored = _read(file, kind, metadataonly=True, **named)[1].column_names
    positions = request.match(options.renamed(stored), repr(file.name))
    columns, about = _read(file, kind, usecols=[stored[k] for k in positions.values()], **named)
    found, orders = {}, {}
    for name, own in ((name, stored[k]) for name, k in positions.items()):
        labels = about.variable_value_labels.get(own, {})
        cells = [None if cell == "" or cell != cell else cell for cell in columns[own]]
        wants_numbers = not (request.may_be_text(name) or name in request.labels + request.worded)
        codes = {cell for cell in cells if cell is not None}
        if labels and not wants_numbers and codes <= labels.keys():
            order = (label(labels[code]) for code in sorted(codes))
            ranked = about.variable_measure.get(own) == "ordinal"
            orders[name] = (Ranked if ranked else tuple)(dict.fromkeys(order))
            cells = [labels.get(cell) for cell in cells]
        found[name] = cells
    yield by_options(replace(frame_table(found, request), orders=orders), request, options)
