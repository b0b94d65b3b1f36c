"""Bends on each side of a break, which die away from it.

A jump is read at the very end of two curves, where one kernel for the whole range would smooth
over a bend that it has too few rows to see. These leave it as much room as the rows do.
"""

from dataclasses import dataclass

import numpy as np

from kernwise._terms.piece_priors import Root
from kernwise._types import Array

_REACHES = np.array([0.05, 0.1, 0.2])  # in ranges


@dataclass(frozen=True)
class Bends:
    column: int
    breaks: tuple[float, ...]

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    @property
    def size(self) -> int:
        return 1 + 2 * len(self.breaks) * len(_REACHES)

    @property
    def constant(self) -> Array:
        return np.eye(self.size)[0]

    def factor(self, column: int, x: Array, order: int) -> Array:
        stretch, found = np.searchsorted(self.breaks, x, "right"), [np.full(len(x), order == 0)]
        for k, place in enumerate(self.breaks):
            for side, own in ((1, stretch == k), (-1, stretch == k + 1)):
                decays = np.exp(-np.abs(x - place) / _REACHES[:, None]) * own
                found += list(decays * (side / _REACHES[:, None]) ** order)
        return np.column_stack(found)

    def finish(self, product: Array) -> Array:
        return product


class BendPriors:
    """Independent heights. The amplitude is the standard deviation of their sum at a break."""

    start = "independent"

    def root(self, prior: str, basis: Bends, whole: bool = False) -> Root:
        return Root(np.eye(basis.size)[:, 1:], len(_REACHES))
