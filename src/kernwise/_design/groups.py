"""Columns of labels that terms depend on, and the order in which serial noise runs."""

from dataclasses import dataclass

import numpy as np

from kernwise._io.records import Records
from kernwise._io.rows import SERIES_GAP
from kernwise._saving import saved
from kernwise._types import Array

NEW = -1  # the code of a group that the fit has not seen


@saved("grouping")
@dataclass(frozen=True)
class Grouping:
    name: str
    levels: tuple[str, ...]
    random: bool  # If so, omitting it asks about a typical group, and new levels are allowed.
    slopes: tuple[str, ...] = ()  # the columns whose slopes vary by its groups
    position: int | None = None  # its position among the linear columns, if it is one of them
    parts: tuple[str, ...] = ()  # the columns whose combinations are its groups, if several
    found_slopes: tuple[str, ...] = ()  # further random slopes, which the fit found

    @property
    def every_slope(self) -> tuple[str, ...]:
        return self.slopes + self.found_slopes

    def codes(self, records: Records) -> Array | float:
        """Return each row's level code, or NaN if the records lack this column."""
        coded = records.categories.get(self.name)
        if coded is None:
            return np.nan
        if not self.random:
            return coded.within(self.levels, self.name)
        rank = {level: k for k, level in enumerate(self.levels)}
        return np.array([rank.get(level, NEW) for level in coded.levels])[coded.codes]


def _repeats(*columns: Array) -> int:
    return len(columns[0]) - len(np.unique(np.column_stack(columns), axis=0))


def serial_clock(time: Array, groups: dict[Grouping, Array]) -> tuple[Array, str | None]:
    """Return each row's time, with separate series moved far apart, and the series' column.

    A random column's groups are series of their own, and so are the levels of ``by`` if they cover
    the same times. In either case, most times must occur only once in a series.
    """
    tied, few = _repeats(time), len(time) / 10
    separate = [
        group
        for group, codes in groups.items()
        if (group.random or tied > few)
        and _repeats(time, codes) <= few
        and 2 * len(group.levels) <= len(time)
    ]
    if not separate:
        return time, None
    finest = max(separate, key=lambda group: len(group.levels))
    return time + 2 * SERIES_GAP * groups[finest], finest.name
