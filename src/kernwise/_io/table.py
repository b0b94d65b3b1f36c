"""A few named columns as NumPy arrays, whatever they came from."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from kernwise._errors import KernwiseError, UnknownColumn, listing, suggestion
from kernwise._types import Array

MISSING_LEVEL = "(missing)"  # the level of rows that lack a category, where those rows are kept


@dataclass(frozen=True)
class Request:
    """The columns to read, by the caller's names."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # read as text, so that 007 and 7 stay apart
    either: tuple[str, ...] = ()  # may hold categories, so text in them is no fault
    worded: tuple[str, ...] = ()  # numbers or dates, unless most of their cells are words
    limited: tuple[str, ...] = ()  # may hold limits such as <2: see ``Table``
    literal: tuple[str, ...] = ()  # labels that never mean "missing"
    every: bool = False  # also every other column that has a name, each as one of ``either``

    def may_be_text(self, name: str) -> bool:
        return name in self.either or (self.every and name not in self.required + self.optional)

    def match(self, available: Sequence[Any], where: str = "the data") -> dict[str, int]:
        """The position of each column found. Case and stray spaces do not matter."""
        names, found = [str(name) for name in available], {}
        for wanted in self.required + self.optional:
            hits = [k for k, name in enumerate(names) if name.strip() == wanted]
            hits = hits or [k for k, name in enumerate(names) if folded(name) == folded(wanted)]
            if len(hits) > 1:
                raise KernwiseError(
                    f"Several columns of {where} are named {wanted!r}. Rename all but one."
                )
            if hits:
                found[wanted] = hits[0]
            elif wanted in self.required:
                raise UnknownColumn(
                    f"There is no column {wanted!r} in {where}.{suggestion(wanted, names)} "
                    f"Use one of its columns: {listing(names, 30)}."
                )
        if len(set(found.values())) < len(found):
            twice = [name for name, k in found.items() if list(found.values()).count(k) > 1]
            raise KernwiseError(
                f"{listing(twice)} name the same column of {where}. Give it one role."
            )
        for k, name in enumerate(map(str.strip, names)) if self.every else ():
            if name and k not in found.values() and found.setdefault(name, k) != k:
                raise KernwiseError(
                    f"Several columns of {where} are named {name!r}. Rename all but one."
                )
        return found


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


@dataclass(frozen=True, eq=False)
class Table:
    """Columns hold numbers, datetime64 (in UTC, where a zone is named), timedelta64, or text.

    Text is an object array of str, with None for what is missing. Numbers among which are limits,
    such as <2, are complex: the imaginary part is -1 below a limit and 1 above it.
    """

    columns: dict[str, Array]
    zones: dict[str, str] = field(default_factory=dict)
    lines: Array | None = None  # each row's line in its file, for messages
    names: Array | None = None  # the bag that each row stands for, for messages
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of categoricals' levels

    @staticmethod
    def of(found: dict[str, tuple[Array, str | None]], lines: Array | None = None) -> "Table":
        """Build a table from each column's values and time zone."""
        zones = {name: zone for name, (_, zone) in found.items() if zone}
        return Table({name: values for name, (values, _) in found.items()}, zones, lines)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def place(self, row: int) -> str:
        if self.names is not None:
            return f"bag {str(self.names[row])!r}"
        return f"row {row} (counting from 0)" if self.lines is None else f"line {self.lines[row]}"

    def take(self, rows: Array | slice) -> "Table":
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, columns={k: v[rows] for k, v in self.columns.items()}, lines=lines)


class Ranked(tuple[str, ...]):
    """The levels of a categorical whose order is a ranking."""


def joined_orders(
    first: dict[str, tuple[str, ...]], second: dict[str, tuple[str, ...]]
) -> dict[str, tuple[str, ...]]:
    """Merge the level orders of two parts. Levels that only the second declares come last."""
    return {
        name: type(second.get(name) or first.get(name, ()))(
            dict.fromkeys((*first.get(name, ()), *second.get(name, ())))
        )
        for name in first | second
    }


def ordered_levels(levels: Iterable[str], order: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the levels in a categorical's own order, or else sorted."""
    rank = {MISSING_LEVEL: len(order) + 1} | {level: k for k, level in enumerate(order)}
    return tuple(sorted(levels, key=lambda level: (rank.get(level, len(order)), level)))


def disagreement(name: str, zoned: bool) -> KernwiseError:
    what = "times with and without a time zone" if zoned else "numbers, dates or text"
    return KernwiseError(
        f"Column {name!r} holds {what} in different parts of the data. Make them agree."
    )


def _is_empty(values: Array) -> bool:
    return values.dtype.kind == "f" and bool(np.isnan(values).all())


def joined(tables: Sequence[Table]) -> Table:
    """One table from the parts of a source. A part's empty column has no kind of its own."""
    tables = [table for table in tables if len(table)] or tables[:1]
    if len(tables) == 1:
        return tables[0]
    columns: dict[str, Array] = {}
    zones: dict[str, str] = {}
    for name in tables[0].columns:
        filled = [table for table in tables if not _is_empty(table.columns[name])] or tables
        kinds = [table.columns[name].dtype for table in filled]
        zoned = len({name in table.zones for table in filled}) > 1
        if (mixed := len({kind.kind in "OMm" and kind.kind for kind in kinds}) > 1) or zoned:
            raise disagreement(name, not mixed)
        gaps = np.array(None).astype(kinds[0] if kinds[0].kind in "OMm" else float)
        parts = [t.columns[name] if t in filled else gaps.repeat(len(t)) for t in tables]
        columns[name] = np.concatenate(parts)
        zones |= {name: filled[0].zones[name]} if name in filled[0].zones else {}
    lines = [table.lines for table in tables if table.lines is not None]
    orders = reduce(joined_orders, (table.orders for table in tables))
    return Table(columns, zones, np.concatenate(lines) if lines else None, None, orders)
