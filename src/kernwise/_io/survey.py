"""Column summaries from a first pass over the rows. Those of separate parts can be merged."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from kernwise._io.codes import code_note, serial_notes, suspect_ends
from kernwise._io.records import Records, Unit
from kernwise._io.table import disagreement, joined_orders, ordered_levels


def _plain(level: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", level).split()).casefold().rstrip(".")


@dataclass
class Survey:
    rows: int = 0  # usable ones
    incomplete: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    units: dict[str, Unit] = field(default_factory=dict)
    low: dict[str, float] = field(default_factory=dict)
    high: dict[str, float] = field(default_factory=dict)
    # The least value above zero if the lowest is zero, and otherwise the lowest.
    least_positive: dict[str, float] = field(default_factory=dict)
    sums: dict[str, float] = field(default_factory=dict)
    typical: dict[str, float] = field(default_factory=dict)  # a median of a few rows
    levels: dict[str, Counter[str]] = field(default_factory=dict)
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of categoricals' levels
    # By numeric column: how many usable rows lack a value.
    absent: Counter[str] = field(default_factory=Counter)
    limited: bool = False  # whether some cell of y is a limit
    # (column, value) pairs that may mean "missing".
    codes: set[tuple[str, float]] = field(default_factory=set)

    @staticmethod
    def of(records: Records) -> "Survey":
        survey = Survey(len(records), records.incomplete, Counter(records.missing))
        if not survey.rows:
            return survey
        survey.limited = records.sides is not None
        survey.units, survey.orders = dict(records.units), records.orders
        for name, values in records.numbers.items():
            if np.isnan(values.min()):
                values = values[~np.isnan(values)]
                survey.absent[name] = survey.rows - len(values)
            if not len(values):
                continue
            survey.low[name], survey.high[name] = float(values.min()), float(values.max())
            zero = survey.low[name] == 0
            least = values.min(where=values > 0, initial=np.inf) if zero else survey.low[name]
            survey.least_positive[name] = float(least)
            survey.sums[name] = float(values.sum())
            few = np.sort(values[:: len(values) // 100 + 1])
            survey.typical[name] = float(few[len(few) // 2])
            if records.units[name].kind == "number":
                ends = suspect_ends(values, survey.low[name], survey.high[name])
                survey.codes |= {(name, code) for code in ends}
        for name, coded in records.categories.items():
            counts = np.bincount(coded.codes, minlength=len(coded.levels)).tolist()
            survey.levels[name] = +Counter(dict(zip(coded.levels, counts, strict=True)))
        return survey

    def absorb(self, other: "Survey") -> "Survey":
        if self.rows and other.rows and self.units != other.units:
            name = next(
                n for n in self.units | other.units if self.units.get(n) != other.units.get(n)
            )
            pair = self.units.get(name, Unit()), other.units.get(name, Unit())
            raise disagreement(name, all(unit.kind == "date" for unit in pair))
        self.rows += other.rows
        self.incomplete += other.incomplete
        self.missing += other.missing
        self.absent += other.absent
        self.units |= other.units
        self.limited |= other.limited
        self.codes |= other.codes
        self.orders = joined_orders(self.orders, other.orders)
        self.typical = other.typical | self.typical
        for name in other.low:
            self.low[name] = min(self.low.get(name, np.inf), other.low[name])
            self.high[name] = max(self.high.get(name, -np.inf), other.high[name])
            least = self.least_positive.get(name, np.inf)
            self.least_positive[name] = min(least, other.least_positive[name])
            self.sums[name] = self.sums.get(name, 0.0) + other.sums[name]
        for name, counts in other.levels.items():
            self.levels.setdefault(name, Counter()).update(counts)
        return self

    def ordered(self, name: str) -> tuple[str, ...]:
        """Return the levels that a column holds, in their declared order or else sorted."""
        return ordered_levels(self.levels[name], self.orders.get(name, ()))

    def mean(self, name: str) -> float:
        return min(
            max(self.sums[name] / (self.rows - self.absent[name]), self.low[name]), self.high[name]
        )

    def centre(self, name: str, robust: bool) -> float:
        """Return the constant to subtract from a column: its mean or, if ``robust``, a median.

        Wild values would drag a mean so far that the other values lose digits.
        """
        return self.typical[name] if robust else self.mean(name)

    def notes(self, unit: str = "row", ignored: str = "") -> list[str]:
        where = ", ".join(f"{count:,} in {name!r}" for name, count in self.missing.items())
        dropped = f"Dropped {self.incomplete:,} {unit}{'s' if self.incomplete > 1 else ''}"
        most = (
            " That is most of them. If a value is written once for several rows, fill it down; if "
            "cells hold formulas, open the workbook and save it."
            if self.incomplete >= max(self.rows, 5)
            else ""
        )
        notes = [f"{dropped} with missing values ({where}).{most}"] if where else []
        for name, own in self.units.items():
            ends = self.low[name], self.high[name]
            notes += [code_note(name, end) for end in ends if (name, end) in self.codes]
            notes += serial_notes(name, *ends) if own.kind == "number" else []
        for name, levels in self.levels.items():
            seen: dict[str, str] = {}
            for level in levels if name != ignored else ():
                if (twin := seen.setdefault(_plain(level), level)) != level:
                    notes.append(
                        f"Column {name!r} holds both {twin!r} and {level!r}, which were kept "
                        "apart. If they are the same, spell them alike."
                    )
                    break
        return notes
