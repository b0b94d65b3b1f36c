"""One input: between the user's units and the scale on which the data run from -1/2 to 1/2."""

from dataclasses import dataclass

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._io.records import Unit
from kernwise._saving import saved
from kernwise._types import Array

# The warp's derivative is c x^(p - 1).
_POWERS = {"log": (1.0, 0.0), "sqrt": (0.5, 0.5)}
WARPS = tuple(_POWERS)


@saved("axis")
@dataclass(frozen=True)
class Axis:
    name: str
    unit: Unit
    warp: str | None
    low: float  # the least value in the data, in the user's units
    high: float
    shift: float = 0.0  # added before a logarithm, where the data hold zeros

    def _warped(self, values: Array) -> Array:
        if self.warp is None:
            return values
        least, strict = values.min(), self.warp == "log" and not self.shift
        if least < 0 or (least == 0 and strict):
            raise KernwiseError(
                f"warp={self.warp!r} cannot take {self.name} = {least:g}. Keep to values "
                + ("above zero, or use warp='sqrt'." if strict else "of zero or more.")
            )
        return np.log(values + self.shift) if self.warp == "log" else np.sqrt(values)

    @property
    def constant(self) -> bool:
        return self.high - self.low <= 4e-16 * abs(self.high)

    @property
    def frame(self) -> tuple[float, float]:
        """The middle and the width of the data, after the warp."""
        low, high = self._warped(np.array([self.low, self.high])).tolist()
        return (low + high) / 2, (abs(high) or 1.0) if self.constant else high - low

    def scaled(self, values: Array, out: Array | None = None) -> Array:
        middle, width = self.frame
        out = np.subtract(self._warped(values), middle, out=out)
        return np.divide(out, width, out=out)

    def unscaled(self, scaled: Array) -> Array:
        middle, width = self.frame
        warped = scaled * width + middle
        warped = warped * (np.abs(warped) > 1e-15 * (abs(middle) + width)) + 0.0  # so 0 stays 0
        if self.warp is not None:
            warped = (
                np.exp(warped) - self.shift
                if self.warp == "log"
                else np.where(warped > 1e-14 * width, warped, 0) ** 2
            )
        ends = np.where(scaled > 0, self.high, self.low)  # the data's ends are restored exactly
        return (
            np.where(np.abs(np.abs(scaled) - 0.5) < 1e-14, ends, warped)
            if not self.constant
            else warped
        )

    def stretch(self, scaled: Array) -> Array:
        """Return the derivative dx / du at scaled values u."""
        if self.warp is None:
            return np.full(len(scaled), self.frame[1])
        factor, power = _POWERS[self.warp]
        return self.frame[1] * (self.unscaled(scaled) + self.shift) ** (1 - power) / factor

    def chain(self, scaled: Array, order: int) -> dict[int, Array | float]:
        """Return {j: c_j} with d^order / dx^order = sum c_j d^j / du^j, by the chain rule."""
        width = self.frame[1]
        if self.warp is None or not order:
            return {order: width**-order}
        values, (factor, power) = self.unscaled(scaled) + self.shift, _POWERS[self.warp]
        if not values.all():
            raise KernwiseError(
                f"With warp='sqrt' the curve has no slope at {self.name} = 0. Ask at a value above "
                "zero, "
                "or give a range that starts above it."
            )
        # Differentiating c x^(p j - k) f^(j) keeps that form.
        counts = np.eye(order + 1)[0]
        for k in range(order):
            counts = counts * (power * np.arange(order + 1) - k) + factor * np.append(
                0, counts[:-1]
            )
        return {
            j: counts[j] * values ** (power * j - order) / width**j for j in range(1, order + 1)
        }
