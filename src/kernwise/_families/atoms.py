"""Values that many rows share in an otherwise continuous y, such as zeros or a ceiling.

A quantile stands still while it crosses such an atom, and has a corner on each side. So y's axis is
cut open there, and the atom's rows are spread evenly over the gap. Quantiles of the result are
smooth, and closing the gap again gives those of y (as in Machado and Santos Silva, 2005).
"""

from dataclasses import dataclass, replace

import numpy as np

from kernwise._families.links import Link
from kernwise._io.rows import Block
from kernwise._saving import saved
from kernwise._types import Array

# An atom holds at least this share of the rows, and this many times the count of any value that is
# too rare to be one.
_HEAVY, _STANDS_OUT = 0.04, 4
_BESIDE = 0.15  # An atom's gap is as dense as this share of the other rows, taken nearest to it.
_GOLDEN = (5**0.5 - 1) / 2


def _no_inverse(y: Array) -> Array:
    raise NotImplementedError


@saved("atoms")
@dataclass(frozen=True, eq=False)
class Atoms:
    values: Array  # in rising order
    widths: Array  # the width of each atom's gap
    ends: tuple[bool, bool]  # whether the first is y's least value, and the last its greatest

    @staticmethod
    def of(y: Array) -> "Atoms | None":
        values, counts = np.unique(y, return_counts=True)
        heavy = counts >= max(_HEAVY * len(y), 5)
        if not heavy.any() or np.count_nonzero(~heavy) < 10:
            return None
        heavy &= counts > _STANDS_OUT * counts[~heavy].max()
        others = np.repeat(values[~heavy], counts[~heavy])
        if not heavy.any():
            return None
        reaches = np.quantile(np.abs(others - values[heavy, None]), _BESIDE, axis=1)
        sides = np.where((values[heavy] > values[0]) & (values[heavy] < values[-1]), 2, 1)
        widths = sides * reaches * counts[heavy] / (_BESIDE * len(others))
        return Atoms(values[heavy], widths.clip(max=np.ptp(y)), (bool(heavy[0]), bool(heavy[-1])))

    @property
    def _gaps(self) -> tuple[Array, Array]:
        """Return where each atom's gap starts and where it ends, on the opened axis."""
        ends = self.values + self.widths.cumsum()
        return ends - self.widths, ends

    def opened(self, block: Block) -> Block:
        """Return the block with y on the opened axis, and each atom's rows spread over its gap.

        The rows are placed by a golden-ratio sequence in their order along x, so that every stretch
        of x covers the whole gap.
        """
        y = block.y + np.append(0, self.widths.cumsum())[self.values.searchsorted(block.y)]
        order = block.ranked if isinstance(block.x, np.ndarray) else np.arange(len(block))
        for value, width in zip(self.values, self.widths, strict=True):
            rows = order[block.y[order] == value]
            y[rows] += width * ((np.arange(len(rows)) + 0.5) * _GOLDEN % 1)
        return replace(block, y=y)

    def closed(self, opened: Array, order: int = 0) -> Array:
        """Map values on the opened axis back to y's axis, or give a derivative of that map."""
        starts, ends = self._gaps
        # Nothing lies beyond an atom at an end of y's range, so its gap goes on without limit.
        within = opened[..., None] > np.append(-np.inf if self.ends[0] else starts[0], starts[1:])
        within &= opened[..., None] < np.append(ends[:-1], np.inf if self.ends[1] else ends[-1])
        if order:
            return np.where(within.any(axis=-1), 0.0, float(order == 1))
        passed = (opened[..., None] >= ends) @ self.widths
        return np.where(within.any(axis=-1), within @ self.values, opened - passed)

    def link(self, level: float) -> Link:
        """Return a link whose mean closes the gaps. It cannot map y back to the predictor.

        It works in the user's units, in which y has ``level`` added.
        """
        return Link("atoms", _no_inverse, replace(self, values=self.values + level).closed)
