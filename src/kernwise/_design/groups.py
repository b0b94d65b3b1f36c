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
    random: bool  # then it is a typical group when left out, and may be a new one
    slopes: tuple[str, ...] = ()  # the columns whose slopes vary by its groups
    position: int | None = None  # among the linear columns, if it is one of those
    parts: tuple[str, ...] = ()  # the columns whose combinations are its groups, if several
    found_slopes: tuple[str, ...] = ()  # others that vary by its groups, as the data showed

    @property
    def every_slope(self) -> tuple[str, ...]:
        return self.slopes + self.found_slopes

    def codes(self, records: Records) -> Array | float:
        """NaN where the records lack it."""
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
    """Each row's time, with separate series far apart; and the column that names them.

    A random column's groups are series of their own, and so are the levels of ``by`` if they
    cover the same times. Either must hold most times once.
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
