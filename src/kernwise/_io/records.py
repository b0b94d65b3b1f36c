"""Columns in their roles: checked, as numbers or category codes, without incomplete rows."""

import datetime
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from kernwise._errors import KernwiseError, listing
from kernwise._io.cells import CellReader
from kernwise._io.frames import as_text, from_moments, label, zone_named
from kernwise._io.spellings import read_number
from kernwise._io.table import MISSING_LEVEL, Ranked, Request, Table, folded, ordered_levels
from kernwise._saving import saved
from kernwise._types import Array

_DAY = 86_400_000_000  # microseconds
_LARGEST = 1e60  # beyond this, fourth powers overflow


@saved("unit")
@dataclass(frozen=True)
class Unit:
    """How a column's values map to numbers. Dates and durations count days."""

    kind: str = "number"  # or "date", "duration"
    zone: str | None = None

    def restore(self, numbers: Array) -> Array:
        if self.kind == "number":
            return numbers
        ticks = (
            np.round(np.nan_to_num(numbers).clip(-7e5, 2.9e6) * (_DAY / 10)).astype(np.int64) * 10
        )
        ticks[np.isnan(numbers)] = np.iinfo(np.int64).min  # which is not a time
        if self.kind == "duration":
            return ticks.astype("m8[us]")
        if self.zone is None:
            return ticks.astype("M8[us]")
        zone = zone_named(self.zone)
        moments = ticks.astype("M8[us]").tolist()
        return np.array(
            [m and m.replace(tzinfo=datetime.UTC).astimezone(zone) for m in moments], dtype=object
        )


def measured(table: Table, name: str, expected: Unit | None = None) -> tuple[Array, Unit]:
    """Return a column as floats, with NaN where missing, and its unit.

    Times without a zone take that of ``expected``.
    """
    values, zone = table.columns[name], table.zones.get(name)
    if (
        expected
        and expected.kind != "number"
        and values.dtype.kind == "f"
        and np.isnan(values).all()
    ):
        return values, expected  # an empty column has no kind of its own
    if values.dtype.kind == "O":
        cells = [cell or "" for cell in values.tolist()]
        dated = expected is not None and expected.kind == "date"
        compact = "%Y%m%d" if dated and all(len(c) == 8 and c.isdigit() for c in cells) else None
        values, zone = CellReader(name, date_format=compact)(cells, table.place)
    kind = {"M": "date", "m": "duration"}.get(values.dtype.kind, "number")
    if expected is not None:
        if kind != expected.kind or (zone and not expected.zone):
            found = "date with a time zone" if zone else kind
            raise KernwiseError(
                f"Column {name!r} was fitted as a {expected.kind}, and here holds a {found}. Give "
                "values of the same kind."
            )
        if expected.zone and not zone:
            local = [
                m and m.replace(tzinfo=zone_named(expected.zone))
                for m in values.astype("M8[us]").tolist()
            ]
            values = from_moments(name, local)[0]
        zone = expected.zone
    if kind == "number":
        return np.asarray(values.real, dtype=float), Unit()
    ticks = values.astype(f"{values.dtype.kind}8[us]")
    return np.where(np.isnat(ticks), np.nan, ticks.astype(np.int64) / _DAY), Unit(kind, zone)


@dataclass(frozen=True, eq=False)
class Coded:
    """Categories: labels in order, and each row's position among them, or -1 where missing."""

    levels: tuple[str, ...]
    codes: Array

    @staticmethod
    def of(values: Array, order: tuple[str, ...] = ()) -> "Coded":
        if values.dtype.kind == "O":
            cells = values.tolist()
            place = {cell: k for k, cell in enumerate(dict.fromkeys(cells))}
            labels, codes = (
                list(place),
                np.fromiter(map(place.__getitem__, cells), np.intp, len(cells)),
            )
        else:
            distinct, codes = np.unique(values, return_inverse=True)
            labels = as_text(distinct).tolist()
        levels = ordered_levels(set(labels) - {None}, order)
        rank = {level: k for k, level in enumerate(levels)}
        return Coded(levels, np.array([rank.get(text, -1) for text in labels], np.intp)[codes])

    @staticmethod
    def combined(parts: "list[Coded]") -> "Coded":
        """Cross several columns into one, with a level like ``north+b`` for each combination."""
        each = np.column_stack([part.codes for part in parts])
        present, codes = np.unique(each, axis=0, return_inverse=True)
        lacking = int((present < 0).any(axis=1).sum())
        order = np.argsort((present < 0).any(axis=1), kind="stable")
        levels = tuple(
            "+".join(p.levels[k].replace("+", "\\+") for p, k in zip(parts, row, strict=True))
            for row in present[order[: len(order) - lacking]].tolist()
        )
        ranks = np.argsort(order)
        return Coded(levels, np.where(ranks < len(levels), ranks, -1)[codes])

    def with_missing_level(self) -> "Coded":
        if not (self.codes < 0).any():
            return self
        levels = tuple(dict.fromkeys([*self.levels, MISSING_LEVEL]))
        return Coded(levels, np.where(self.codes < 0, levels.index(MISSING_LEVEL), self.codes))

    def among(self, levels: tuple[str, ...], any_case: bool = False) -> Array:
        """Each row's position among other levels, or -1. ``any_case`` lets its spelling differ."""
        rank = {label(level): k for k, level in enumerate(levels)}  # as an older file spelled them
        rank |= {level: k for k, level in enumerate(levels)}
        alike = {folded(level): k for k, level in enumerate(levels) if any_case}
        each = [rank.get(level, alike.get(folded(level), -1)) for level in self.levels]
        return np.array(each, np.intp)[self.codes]

    def within(self, levels: tuple[str, ...], name: str) -> Array:
        """Return each row's position among ``levels``, and refuse any level not among them."""
        if ((codes := self.among(levels)) < 0).any():
            unseen = self.levels[self.codes[codes.argmin()]]
            raise KernwiseError(
                f"Column {name!r} holds the level {unseen!r}, which the fit has not seen. Use one "
                f"of {listing(levels)}."
            )
        return codes


@dataclass(frozen=True)
class Roles:
    numbers: tuple[str, ...] = ()
    either: tuple[str, ...] = ()  # numbers, or categories where they are text
    labels: tuple[str, ...] = ()
    weights: str | None = None  # one of ``numbers``. A zero deletes its row.
    outcome: str | None = (
        None  # one of ``numbers``, which may instead hold labels such as Yes and No
    )

    # Crossed categorical columns, each with the columns that it combines.
    combined: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Columns whose missing cells do not drop the row: they stay as NaN, or as a level.
    gapped: tuple[str, ...] = ()
    limited: bool = False  # whether the first of ``numbers`` may hold limits, such as <2
    literal: tuple[str, ...] = ()  # as for a ``Request``

    def request(self) -> Request:
        labels = (*self.labels, *(part for parts in self.combined.values() for part in parts))
        return Request(
            tuple(dict.fromkeys(self.numbers + self.either + labels)),
            (),
            tuple(set(labels) - {*self.numbers, *self.either}),
            (*self.either, *filter(None, [self.outcome])),
            limited=self.numbers[: self.limited],
            literal=self.literal,
        )


@dataclass(frozen=True, eq=False)
class Records:
    numbers: dict[str, Array]
    units: dict[str, Unit]
    categories: dict[str, Coded]
    kept: Array | None = None  # a mask of the table's rows that these are; None means all
    missing: dict[str, int] = field(default_factory=dict)  # empty cells by column
    incomplete: int = 0
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)  # as for a ``Table``
    # -1 or 1 where y's cell is a limit that the row lies below or above, and otherwise 0.
    sides: Array | None = None

    def __len__(self) -> int:
        return len(
            next(iter([*self.numbers.values(), *(c.codes for c in self.categories.values())]))
        )

    def product(self, names: tuple[str, ...]) -> Array | None:
        """Return the product of the named numeric columns, or None if none is named."""
        return reduce(np.multiply, map(self.numbers.__getitem__, names)) if names else None

    def take(self, rows: Array) -> "Records":
        categories = {
            name: replace(coded, codes=coded.codes[rows]) for name, coded in self.categories.items()
        }
        numbers = {name: v[rows] for name, v in self.numbers.items()}
        sides = None if self.sides is None else self.sides[rows]
        return replace(self, numbers=numbers, categories=categories, sides=sides)


def is_category(values: Array) -> bool:
    """Whether a column is categorical.

    Text is, unless it is many numbers with a stray word, which is an error in the data.
    """
    if values.dtype.kind != "O":
        return False
    labels = set(values.tolist()) - {None}
    numeric = sum(read_number(text, ".") is not None for text in labels)
    return not max(12, 0.8 * len(labels)) < numeric < len(labels)


def _are_words(values: Array) -> bool:
    """Whether a column holds text alone, and not numbers, dates or true and false."""
    labels = set(values.tolist()) - {None} if values.dtype.kind == "O" else set()
    words = {text for text in labels if not text.lstrip("+-.")[:1].isdigit()}
    return bool(labels) and words == labels and not {w.lower() for w in words} <= {"true", "false"}


def _are_levels(table: Table, name: str) -> bool:
    order = table.orders.get(name, ())
    return (isinstance(order, Ranked) and len(order) > 2) or _are_words(table.columns[name])


def without_limits(table: Table, name: str) -> tuple[Table, Array | None]:
    """Return the table with censored cells such as <2 read as numbers, and their sides or None."""
    values = table.columns[name]
    if values.dtype.kind == "O" and name not in table.orders:
        cells = [cell or "" for cell in values.tolist()]
        if any(cell[:1] in "<>≤≥" for cell in {*cells} - {""}):
            values = CellReader(name, True, may_be_limits=True)(cells, table.place)[0]
    if values.dtype.kind != "c":
        return table, None
    return replace(table, columns=table.columns | {name: values.real}), values.imag


def records(
    table: Table, roles: Roles, remedy: str | None, units: dict[str, Unit] | None = None
) -> Records:
    """Convert a table's columns according to their roles.

    Incomplete rows are dropped or, given a ``remedy``, refused with it in the message.
    """
    sides = None
    if roles.limited:
        table, sides = without_limits(table, roles.numbers[0])
    text = [name for name in roles.either if is_category(table.columns[name])]
    text += [name for name in [roles.outcome] if name and _are_levels(table, name)]
    found = {
        n: measured(table, n, (units or {}).get(n))
        for n in roles.numbers + roles.either
        if n not in text or (n in roles.numbers and n != roles.outcome)
    }
    numbers = {name: values for name, (values, _) in found.items()}

    def coded(name: str) -> Coded:
        own = Coded.of(table.columns[name], table.orders.get(name, ()))
        return own.with_missing_level() if name in roles.gapped else own

    categories = {name: coded(name) for name in (*text, *roles.labels)}
    categories |= {name: Coded.combined([*map(coded, own)]) for name, own in roles.combined.items()}
    live = None
    if roles.weights is not None:
        weights = numbers[roles.weights]
        if (weights < 0).any():
            raise KernwiseError(
                f"Column {roles.weights!r} holds a negative weight at "
                f"{table.place(int((weights < 0).argmax()))}. Give weights of zero or more."
            )
        live = weights != 0
    gaps = {name: own.codes < 0 for name, own in categories.items()}
    for name, values in numbers.items():
        if len(values) and not -_LARGEST < values.min() <= values.max() < _LARGEST:
            wild = (
                np.abs(values) >= _LARGEST if live is None else live & (np.abs(values) >= _LARGEST)
            )
            if wild.any():
                row = int(wild.argmax())
                raise KernwiseError(
                    f"Column {name!r} holds {values[row]:g} at {table.place(row)}, and infinite or "
                    "vast values "
                    "cannot be used. Correct it, leave it empty, or rescale the column."
                )
            gaps |= {} if name in roles.gapped else {name: np.isnan(values)}
    gaps = {
        name: rows
        for name, gap in gaps.items()
        if (rows := gap if live is None else gap & live).any()
    }
    if gaps and remedy is not None:
        name, gap = next(iter(gaps.items()))
        raise KernwiseError(
            f"Column {name!r} has a missing value (NaN) at {table.place(int(gap.argmax()))}. "
            f"{remedy}"
        )
    units = {name: unit for name, (_, unit) in found.items()}
    result = Records(numbers, units, categories, orders=table.orders, sides=sides)
    if not gaps and (live is None or live.all()):
        return result
    incomplete = np.any([np.zeros(len(table), bool), *gaps.values()], axis=0)
    kept = ~incomplete if live is None else live & ~incomplete
    missing = {name: int(gap.sum()) for name, gap in gaps.items()}
    return replace(result.take(kept), kept=kept, missing=missing, incomplete=int(incomplete.sum()))
