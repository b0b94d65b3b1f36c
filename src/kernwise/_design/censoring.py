"""Values that are known only to lie beyond a limit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernwise._errors import KernwiseError, number, one_of
from kernwise._io.records import Records
from kernwise._saving import saved
from kernwise._types import Array


@saved("limits of y")
@dataclass(frozen=True)
class Censoring:
    """The limits of y. Each is a number, or a column that flags the rows censored at their y."""

    below: float | str | None = None
    above: float | str | None = None

    @staticmethod
    def of(option: Any) -> "Censoring":
        if not isinstance(option, Mapping) or not option:
            raise KernwiseError(
                f"censored={option!r:.60} names no limit. Write it as {{'below': 2}} or "
                "{'above': 'flag'}. For times to an event, give status too."
            )
        found = {
            one_of("The side in censored", side, ("below", "above")): own
            if isinstance(own, str)
            else number("censored", own, -np.inf)
            for side, own in option.items()
        }
        low, high = found.get("below"), found.get("above")
        if isinstance(low, float) and isinstance(high, float) and low >= high:
            raise KernwiseError("In censored, below must be less than above. Swap or correct them.")
        return Censoring(low, high)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(own for own in (self.below, self.above) if isinstance(own, str))

    def faults(self, found: Records) -> list[tuple[str, Array, str]]:
        reason = "A flag of censoring must be 0 or 1, or true or false. Correct it."
        return [(name, ~np.isin(found.numbers[name], (0, 1)), reason) for name in self.columns]

    def applied(self, found: Records, y: str) -> tuple[Array, Array]:
        """Return y clipped to its limits, and each row's side: -1 below, 1 above, 0 uncensored."""
        values = found.numbers[y]
        sides = np.zeros(len(values)) if found.sides is None else found.sides
        for side, limit in ((-1, self.below), (1, self.above)):
            if isinstance(limit, str):
                sides = np.where(found.numbers[limit] == 1, side, sides)
            elif limit is not None:
                beyond = side * values >= side * limit
                values, sides = np.where(beyond, limit, values), np.where(beyond, side, sides)
        return values, sides
