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

_FEW = 8  # distinct values, up to which a column of numbers gets a line
_MANY = 5  # inputs, beyond which most are expected to do little
_LABELS, _OWN = 20, 0.8  # levels, and a share of the rows, from which text names the rows
_EMPTY = np.array(None)  # a cell of text with nothing in it
_EXAMINED, _EACH = 50_000, 4000  # rows that stand for a long table; and for each of its parts
_ID_WORDS = re.compile(
    r"(?i:(^|[\W_])(id|key|index|idx|uuid|rownames?)([\W_]|\d|$)|^(row|no\.?|#|unnamed.*)$)|[a-z]I[Dd]$"
)
_NUMBER_WORDS = re.compile(r"(?i)[\W_](no|nr|num|number)\.?$")  # which may also name a count


@dataclass(frozen=True)
class Inputs:
    terms: tuple[Smooth, ...]
    left_out: dict[str, str]  # with the reason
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
    """Those of some columns that hold labels, and not numbers or dates in any spelling."""
    return [
        name
        for name in names
        if table.columns[name].dtype.kind == "O"
        and CellReader(name, may_be_words=True).kind_of(_labels(table.columns[name])[:1000])
        == "text"
    ]


def factors_among(table: Table, names: Collection[str]) -> list[str]:
    """The same, each of which must have levels that rows share."""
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
    """A frame may hold dates or decimals as text. Whole numbers that it holds so are codes."""
    if not is_category(values := table.columns[name]):
        return False
    labels = _labels(values)[:1000]
    kind = CellReader(name, may_be_text=True).kind_of(labels)
    return name in table.orders or kind == "text" or all(map(str.isdigit, labels))


def _ranks(table: Table, name: str) -> tuple[Array, Array | None]:
    """A code for each row, or -1 where it is missing; and the distinct values, unless text."""
    if _is_text(table, name):
        return Coded.of(table.columns[name]).codes, None
    distinct, codes = np.unique(measured(table, name)[0], return_inverse=True)
    return np.where(np.isnan(distinct)[codes], -1, codes), distinct[~np.isnan(distinct)]


def _copies(codes: Array, y: Array, ordered: bool) -> bool:
    """Whether each is a function of the other: a rising or falling one, unless they are labels."""
    both = (codes >= 0) & (y >= 0)
    pairs = np.unique(codes[both] * (y.max() + 1) + y[both])
    own, other = np.divmod(pairs, y.max() + 1)
    if both.sum() < 10 or not len(pairs) == len(np.unique(own)) == len(np.unique(other)) > 1:
        return False
    steps = np.sign(np.diff(other))
    return bool(np.ptp(steps) == 0) if ordered else 2 * len(pairs) < both.sum()


def _pattern(codes: Array, kind: str) -> bytes:
    """The same for columns that order the rows alike or in reverse, or that group them alike."""
    if kind == "levels":
        _, first, numbers = np.unique(codes, return_index=True, return_inverse=True)
        return kind.encode() + first[numbers].tobytes()
    return min(codes.tobytes(), np.where(codes < 0, codes, codes.max() - codes).tobytes())


def _role(table: Table, name: str, y: Array, earlier: dict[bytes, str]) -> tuple[str, str]:
    """A kind of term, or else nothing and the reason. ``earlier`` gains the column's pattern."""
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
    return "levels" if count == 1 else "line" if count <= _FEW else "smooth", ""


def _telling(table: Table, count: int) -> Table:
    """Evenly spaced rows, and one more for each column that those would show as constant."""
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
    """From every column but y and those ``taken``. If they are ``optional``, there may be none."""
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
        )  # y is exact in it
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
