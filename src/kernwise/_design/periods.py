"""Where in its cycle a row lies, by the number line or by the calendar and the local clock."""

import datetime
from dataclasses import dataclass

import numpy as np

from kernwise._design.axes import Axis
from kernwise._errors import KernwiseError
from kernwise._io.frames import zone_named
from kernwise._saving import saved
from kernwise._types import Array

CALENDAR = {"day": 1.0, "week": 7.0, "year": 365.0}  # in days
_JANUARY, _FEBRUARY = 31, 28  # days


def _local(days: Array, zone: str | None) -> Array:
    """Convert UTC days to days on the zone's local clock, including daylight saving."""
    if zone is None:
        return days
    clock, start = zone_named(zone), datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)

    def offsets(moments: Array) -> Array:
        distinct, places = np.unique(moments.clip(-7e5, 2.9e6), return_inverse=True)
        local = [(start + datetime.timedelta(day)).astimezone(clock) for day in distinct.tolist()]
        return np.array([t.utcoffset() for t in local], "m8[s]").astype(float)[places] / 86_400

    shift = offsets(np.floor(days))
    changing = shift != offsets(np.floor(days) + 1)
    shift[changing] = offsets(days[changing] + 1e-8)  # a millisecond, past any rounding
    return days + shift


def _day_of_year(days: Array) -> tuple[Array, Array]:
    """Return the day of a 365-day year, and its derivative in time.

    A leap February is squeezed into 28 days, so that other dates keep their places.
    """
    year = np.floor(days).astype("M8[D]").astype("M8[Y]")
    start = year.astype("M8[D]").astype(float)
    leap = (year + 1).astype("M8[D]").astype(float) - start - 365
    february = (days - start - _JANUARY) / (_FEBRUARY + 1)
    within = (february >= 0) & (february < 1)
    return days - start - leap * february.clip(0, 1), 1 - leap * within / (_FEBRUARY + 1)


@saved("period")
@dataclass(frozen=True)
class Period:
    axis: Axis
    cycle: float | str
    start: float = 0.0  # the share of the cycle at which the phase begins

    def __post_init__(self) -> None:
        kind = self.axis.unit.kind
        if (isinstance(self.cycle, str) and kind == "number") or (
            self.cycle == "year" and kind != "date"
        ):
            raise KernwiseError(
                f"period={self.cycle!r} is for dates, and {self.axis.name!r} holds a {kind}. "
                "Give the period as a number, in the column's units."
            )

    @property
    def length(self) -> float:
        """The length of the cycle, in the user's units."""
        return CALENDAR[self.cycle] if isinstance(self.cycle, str) else self.cycle

    @property
    def scaled_length(self) -> float:
        return self.length / self.axis.frame[1]

    def phase(self, scaled: Array) -> tuple[Array, Array | float]:
        """Return the phase, from -1/2 to 1/2, and its derivative along the scaled input."""
        middle, width = self.axis.frame
        values = scaled * width + middle
        rate: Array | float = 1.0
        if isinstance(self.cycle, str) and self.axis.unit.kind == "date":
            values = _local(values, self.axis.unit.zone)
            if self.cycle == "year":
                values, rate = _day_of_year(values)
        # A row at the start of a cycle must not be rounded to the end of the one before.
        slack = 1e-14 * (abs(middle) + width) / self.length
        turns = (values / self.length - self.start + slack) % 1
        return turns - 0.5, rate * width / self.length
