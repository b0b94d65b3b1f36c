"""What becomes of each column when the user names no inputs, or names text among them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernwise._design.smooth import Smooth, chosen
from kernwise._errors import KernwiseError, listing
from kernwise._io.cells import CellReader
from kernwise._io.records import Coded, is_category, measured, without_limits
from kernwise._io.sources import Source
from kernwise._io.table import Table, joined
from kernwise._runtime.limits import TERMS, at_most
from kernwise._types import Array

_FEW = 8  # A numeric column with at most this many distinct values gets a line.
_ENOUGH = 100  # With fewer rows a bend could go unnoticed, so only two values get a line.
_MANY = 5  # With more inputs than this, most are expected to do little.
# Text is an identifier if its levels exceed both this count and this share of the rows.
_LABELS, _OWN = 20, 0.8
_EMPTY = np.array(None)  # a cell of text with nothing in it
_EXAMINED, _EACH = 50_000, 4000  # rows sampled from a long table, and from each of its parts
_ID_WORDS = re.compile(
    r"(?i:(^|[\W_])(id|key|index|idx|uuid|rownames?)([\W_]|\d|$)|^(row|no\.?|#|unnamed.*)$)|[a-z]I[Dd]$"
)
_NUMBER_WORDS = re.compile(r"(?i)[\W_](no|nr|num|number)\.?$")  # these may also name a count


@dataclass(frozen=True)
class Inputs:
    terms: tuple[Smooth, ...]
    left_out: dict[str, str]  # each column that was left out, with the reason
    coded: bool  # whether some levels are numbers, which must be read again as text
    binary: bool  # whether y is 0 or 1

    @property
    def sparse(self) -> bool:
        return len(self.terms) > _MANY


def _labels(values: Array) -> list[str]:
    return [cell for cell in dict.fromkeys(values.tolist()) if cell is not None]


def _names_rows(labels: list[str], values: Array) -> bool:
    return len(labels) > max(_LABELS, _OWN * np.count_nonzero(values != _EMPTY))


def worded(table: Table, names: Collection[str]) -> list[str]:
    """Return the named columns that hold labels, and not numbers or dates in any spelling."""
    return [
        name
        for name in names
        if table.columns[name].dtype.kind == "O"
        and CellReader(name, may_be_words=True).kind_of(_labels(table.columns[name])[:1000])
        == "text"
    ]


def factors_among(table: Table, names: Collection[str]) -> list[str]:
    """Return the named columns that hold labels. Refuse any that differs in nearly every row."""
    for name in (found := worded(table, names)):
        labels = _labels(values := table.columns[name])
        if _names_rows(labels, values):
            raise KernwiseError(
                f"Column {name!r} holds text that differs in nearly every row, such as "
                f"{labels[0][:60]!r}, so it has no levels to compare. If those are meant as "
                "numbers, write them as plain numbers. Otherwise leave it out."
            )
    return found


def _is_text(table: Table, name: str) -> bool:
    """Whether a column holds labels. Dates or decimals as text do not, but strings of digits do."""
    if not is_category(values := table.columns[name]):
        return False
    labels = _labels(values)[:1000]
    kind = CellReader(name, may_be_text=True).kind_of(labels)
    return name in table.orders or kind == "text" or all(map(str.isdigit, labels))


def _ranks(table: Table, name: str) -> tuple[Array, Array | None]:
    """Return each row's code (-1 if missing), and the sorted distinct values (None for text)."""
    if _is_text(table, name):
        return Coded.of(table.columns[name]).codes, None
    distinct, codes = np.unique(measured(table, name)[0], return_inverse=True)
    return np.where(np.isnan(distinct)[codes], -1, codes), distinct[~np.isnan(distinct)]


def _copies(codes: Array, y: Array, ordered: bool) -> bool:
    """Whether a column and y map one to one, and monotonically if the column is ``ordered``."""
    both = (codes >= 0) & (y >= 0)
    pairs = np.unique(codes[both] * (y.max() + 1) + y[both])
    own, other = np.divmod(pairs, y.max() + 1)
    if both.sum() < 10 or not len(pairs) == len(np.unique(own)) == len(np.unique(other)) > 1:
        return False
    steps = np.sign(np.diff(other))
    return bool(np.ptp(steps) == 0) if ordered else 2 * len(pairs) < both.sum()


def _pattern(codes: Array, kind: str) -> bytes:
    """Return a key that is equal for columns that group the rows alike, or rank them alike.

    A reversed ranking counts as alike.
    """
    if kind == "levels":
        _, first, numbers = np.unique(codes, return_index=True, return_inverse=True)
        return kind.encode() + first[numbers].tobytes()
    return min(codes.tobytes(), np.where(codes < 0, codes, codes.max() - codes).tobytes())


def _role(table: Table, name: str, y: Array, earlier: dict[bytes, str]) -> tuple[str, str]:
    """Return (a kind of term, "") for a usable column, or else ("", the reason).

    The column's pattern is added to ``earlier``, so that later copies of it are found.
    """
    codes, values = _ranks(table, name)
    kind, why = _kind(table, name, codes, values, y)
    if kind and (first := earlier.setdefault(_pattern(codes, kind), name)) != name:
        return "", f"a copy of {first!r}"
    return kind, why


def _kind(table: Table, name: str, codes: Array, values: Array | None, y: Array) -> tuple[str, str]:
    count, filled = int(codes.max()) + 1, np.count_nonzero(codes >= 0)
    if count + (filled < len(codes)) < 2:
        return "", "constant" if count else "empty"
    if _copies(codes, y, values is not None):
        return "", "a copy of y"
    own = count > max(_LABELS, _OWN * filled)
    if values is None:
        return ("", "an identifier") if own else ("levels", "")
    if table.columns[name].dtype.kind in "iuf" and (values == values.round()).all():
        named = _ID_WORDS.search(name)
        if (named and (own or count == filled)) or (_NUMBER_WORDS.search(name) and count == filled):
            return "", "an identifier"
        if named and not name.lower().endswith("index") and count > 2:
            return "levels", ""
    few = _FEW if len(codes) >= _ENOUGH else 2
    return "levels" if count == 1 else "line" if count <= few else "smooth", ""


def _telling(table: Table, count: int) -> Table:
    """Sample evenly spaced rows, plus rows that show each column's gaps and its variation."""
    if len(table) <= count:
        return table
    rows: list[Any] = [np.linspace(0, len(table) - 1, count).astype(np.intp)]
    for own in table.columns.values():
        filled = own != _EMPTY if own.dtype.kind == "O" else own == own
        first = filled.argmax()
        rows.append([first, filled.argmin(), np.argmax(filled & (own != own[first]))])
    return table.take(np.unique(np.concatenate(rows)))


def _sampled(_: int, tables: Iterator[Table]) -> list[Table]:
    return [_telling(table, _EACH) for table in tables]


def inputs_of(source: Source, y: str, taken: Collection[str], optional: bool) -> Inputs:
    """Choose a term for each column except y and those ``taken``.

    Finding no usable column is an error, unless inputs are ``optional``.
    """
    table = source.whole_if_short()
    if table is None:
        table = joined([own for part in source.map(_sampled, "Sampling") for own in part])
    table = _telling(table, _EXAMINED)
    names = [name for name in table.columns if name != y and name not in taken]
    outcome, values = (
        _ranks(without_limits(table, y)[0], y) if len(table) else (np.array([-1]), None)
    )
    if outcome.max() < 1:
        raise KernwiseError(
            f"Column {y!r} has {'no' if outcome.max() else 'one'} value in all its rows, so "
            "there is nothing to explain. Name another column as y, or add rows that differ."
        )
    at_most(len(names), 10 * TERMS, "columns", f"Name up to {TERMS} inputs in x.")
    table = table.take(np.flatnonzero(outcome >= 0))
    earlier: dict[bytes, str] = {}
    roles = {name: _role(table, name, outcome[outcome >= 0], earlier) for name in names}
    copies = [name for name, (_, why) in roles.items() if why == "a copy of y"]
    if len(copies) == 1 and not any(kind for kind, _ in roles.values()):
        roles[copies[0]] = _role(
            table, copies[0], np.zeros(len(table), int), {}
        )  # y is an exact function of the only usable column
    terms = tuple(chosen(kind, name) for name, (kind, _) in roles.items() if kind)
    left_out = {name: why for name, (kind, why) in roles.items() if not kind}
    at_most(len(terms), TERMS, "usable columns", "Name the inputs in x, or drop some columns.")
    if not (terms or optional):
        why = "; ".join(f"{name!r} is {why}" for name, why in list(left_out.items())[:12])
        raise KernwiseError(
            f"No column can be an input: {why or f'the table has only {listing([y])}'}. Add "
            "columns that vary, or name one in x."
        )
    coded = any(t.kind == "levels" and table.columns[t.name].dtype.kind != "O" for t in terms)
    return Inputs(terms, left_out, coded, values is not None and values.tolist() == [0, 1])
