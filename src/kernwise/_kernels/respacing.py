"""A respacing of one input, which magnifies the neighbourhood of a centre.

A stationary kernel on u = asinh((x - centre) / width) is detailed near the centre and plain far
from it. Both x and u run from -1/2 to 1/2 over the data.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import Polynomial

from kernwise._saving import saved
from kernwise._types import Array


@saved("respacing")
@dataclass(frozen=True)
class Respacing:
    centre: float
    width: float
    within: "Respacing | None" = None  # another respacing, which is applied first

    @cached_property
    def _frame(self) -> tuple[float, float]:
        """The middle and the range of the asinh over the data."""
        low, high = (math.asinh((end - self.centre) / self.width) for end in (-0.5, 0.5))
        return (low + high) / 2, high - low

    def __call__(self, x: Array) -> Array:
        (middle, span), x = self._frame, self.within(x) if self.within else x
        return (np.arcsinh((x - self.centre) / self.width) - middle) / span

    def inverse(self, u: Array) -> Array:
        middle, span = self._frame
        x = self.centre + self.width * np.sinh(u * span + middle)
        return self.within.inverse(x) if self.within else x

    def derivative(self, x: Array, order: int = 1) -> Array:
        if self.within:
            outer, inner = Respacing(self.centre, self.width), self.within(x)
            rates = self.within.chain(x, order).items()
            return np.asarray(sum(rate * outer.derivative(inner, k) for k, rate in rates))
        t = (x - self.centre) / self.width
        value = (1 + t * t) ** (0.5 - order) / (self._frame[1] * self.width**order)
        if order == 1:
            return value
        top, line = Polynomial([1.0]), Polynomial([0.0, 1.0])
        for k in range(1, order):
            top = top.deriv() * (1 + line**2) - (2 * k - 1) * line * top
        return top(t) * value

    def zoom(self) -> float:
        """Return the magnification du / dx at the centre, without that of ``within``."""
        return 1 / (self._frame[1] * self.width)

    def chain(self, x: Array, order: int) -> dict[int, Array]:
        """Return {j: c_j} with d^order / dx^order = sum c_j d^j / du^j (Faà di Bruno)."""
        rates = {k: self.derivative(x, k) for k in range(1, order + 1)}
        rows: list[dict[int, Array]] = [{0: np.ones(x.shape)}]
        for n in range(1, order + 1):
            row: dict[int, Array] = {}
            for k in range(1, n + 1):
                for j, factor in rows[n - k].items():
                    row[j + 1] = row.get(j + 1, 0.0) + math.comb(n - 1, k - 1) * rates[k] * factor
            rows.append(row)
        return rows[order]
