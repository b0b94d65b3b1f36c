"""A monotone function of each answer. An interval is formed first, and its ends are mapped."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kernwise._errors import KernwiseError, warn
from kernwise._types import Array

Step = Callable[[Array, Array], Array]  # takes the values, and one parameter for each row
# Steps of a bisection; how far an inverse is sought, in standard errors.
_HALVINGS, _REACH = 60, 50.0


def _applied(function: Callable[[Array], Any], values: Array, _: Array) -> Array:
    try:
        return np.broadcast_to(np.asarray(function(values), dtype=float), values.shape)
    except (TypeError, ValueError) as error:
        raise KernwiseError(
            f"The function failed on an array: {error}. Write it with NumPy, to take an array and "
            "return one number for each entry."
        ) from error


def _bisected(holds: Callable[[Array], Array], inner: Array, outer: Array) -> Array:
    """Bisect for the last point from ``inner`` toward ``outer`` at which ``holds`` is true."""
    for _ in range(_HALVINGS):
        middle = (inner + outer) / 2
        good = holds(middle)
        inner, outer = np.where(good, middle, inner), np.where(good, outer, middle)
    return inner


@dataclass(frozen=True, eq=False)
class Transform:
    steps: tuple[tuple[Step, Array], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.steps)

    def then(self, step: Step, numbers: Array) -> "Transform":
        return Transform((*self.steps, (step, numbers)))

    def through(self, function: Callable[[Array], Any], count: int) -> "Transform":
        return self.then(partial(_applied, function), np.zeros(count))

    def take(self, rows: Array) -> "Transform":
        return replace(self, steps=tuple((step, numbers[rows]) for step, numbers in self.steps))

    def __call__(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            for step, numbers in self.steps:
                values = step(values, numbers)
        return values

    def rate(self, values: Array, errors: Array) -> Array:
        """The derivative, by a difference that is small beside the answers' errors."""
        if not self.steps:
            return np.ones(len(values))
        step = (
            np.minimum(1e-4 * errors, 1e-4 * (1 + np.abs(values))) + 1e-12 * np.abs(values) + 1e-200
        )
        above, own, below = self(values + step), self(values), self(values - step)
        rises = np.array([above - own, own - below])
        known = np.isfinite(rises)
        return np.where(known, rises, 0).sum(axis=0) / (step * known.sum(axis=0).clip(1))

    def bounds(self, values: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """Map an interval's ends, clipping each to the function's domain."""
        ends = []
        for end in (low, high):
            mapped = self(end)
            if np.isnan(mapped).any():
                near = np.clip(
                    end, values - 1e6 * (1 + abs(values)), values + 1e6 * (1 + abs(values))
                )
                edge = _bisected(lambda at: ~np.isnan(self(at)), values, near)
                mapped = np.where(np.isnan(mapped), self(edge), mapped)
            ends.append(mapped)
        return np.minimum(*ends), np.maximum(*ends)

    def inverse(self, wanted: Array, values: Array, errors: Array) -> Array:
        """Return the values that map to ``wanted``, or if none does, a far one on that side."""
        reach = _REACH * np.minimum(errors, 1e6) + np.abs(values) + 1
        own, rising = self(values), self.rate(values, errors) >= 0
        far = values + np.where((wanted > own) == rising, reach, -reach)
        return _bisected(lambda at: (self(at) - wanted) * (own - wanted) > 0, values, far)

    def check(self, values: Array, low: Array, high: Array) -> None:
        if not np.isfinite(self(values)).all():
            raise KernwiseError(
                "The function has no finite value at some of these estimates. Transform only "
                "answers that lie within its domain."
            )
        known = np.isfinite(high - low)
        low, high = np.where(known, low, values), np.where(known, high, values)
        mapped = np.array([self(low + share * (high - low)) for share in np.linspace(0, 1, 33)])
        with np.errstate(invalid="ignore"):
            rises = np.diff(mapped, axis=0)
        if ((rises > 0).any(axis=0) & (rises < 0).any(axis=0)).any():
            raise KernwiseError(
                "The function both rises and falls within an interval, so the interval's ends "
                "cannot be mapped through it. Give a monotone function."
            )
        if np.isnan(mapped).any():
            warn("Some intervals reach beyond the function's domain, and were cut at its edge.")
