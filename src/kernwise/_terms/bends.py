"""Exponential functions on each side of a break, which decay away from it.

A jump is estimated at the very ends of two curves. There, one kernel for the whole range would
smooth over a local bend that few rows show. These functions allow for such a bend, as far as the
rows do not rule it out.
"""

from dataclasses import dataclass

import numpy as np

from kernwise._saving import saved
from kernwise._terms.basis import Basis
from kernwise._terms.prior import Prior, Root
from kernwise._terms.table import Setting
from kernwise._types import Array

_REACHES = np.array([0.05, 0.1, 0.2])  # decay lengths, as fractions of the data's range


@saved("bends")
@dataclass(frozen=True)
class Bends(Basis):
    column: int
    breaks: tuple[float, ...]

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    @property
    def size(self) -> int:
        return 1 + 2 * len(self.breaks) * len(_REACHES)

    def factor(self, column: int, x: Array, order: int) -> Array:
        stretch, found = np.searchsorted(self.breaks, x, "right"), [np.full(len(x), order == 0)]
        for k, place in enumerate(self.breaks):
            for side, own in ((1, stretch == k), (-1, stretch == k + 1)):
                decays = np.exp(-np.abs(x - place) / _REACHES[:, None]) * own
                found += list(decays * (side / _REACHES[:, None]) ** order)
        return np.column_stack(found)

    def seams(self, column: int, low: float, high: float) -> Array:
        return np.append(np.arange(low, high, _REACHES[0] / 2), self.breaks)


@saved("bend prior")
@dataclass(frozen=True)
class BendPrior(Prior):
    """Independent normal coefficients.

    The amplitude is the standard deviation of their sum at a break.
    """

    start = Setting(None)

    def root(self, shape: None, basis: Bends) -> Root:
        return Root(np.eye(basis.size)[:, 1:], len(_REACHES))
