"""Means of counts where the data show separation.

Far from the boundary the predictor's error is vast, because nothing limits how much further out
it may lie. A symmetric interval would take that for doubt on the near side too, where rows without
one event rule it out. So on that side the interval ends no later than Wilson's score interval does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from kernwise._inference.estimates import Estimates
from kernwise._types import Array

_EDGE = 1e-12  # by which a mean keeps from its limits


@dataclass(frozen=True)
class ScoreBound:
    mean: Callable[..., Array]  # the inverse link, with its derivatives
    of: Callable[[Array], Array]  # and the link
    binomial: bool  # or else a rate
    most: float  # the trials or exposure that one place can draw on: those of a degree of freedom

    def __call__(self, centre: Array, error: Array, reach: Array) -> tuple[Array, Array]:
        """From a symmetric interval on the link scale, of this ``reach`` on each side."""
        cut = 1.0 * self.binomial
        mean = self.mean(centre).clip(_EDGE, 1 - _EDGE if cut else None)
        with np.errstate(all="ignore"):  # a bound that is not a number leaves the symmetric one
            size = np.fmin(mean * (1 - cut * mean) / (self.mean(centre, 1) * error) ** 2, self.most)
            square = (reach / error) ** 2 / size
            middle, root = (
                mean + square / 2,
                np.sqrt(square * (mean * (1 - cut * mean) + square / 4)),
            )
            low, high = (self.of((middle + side * root) / (1 + cut * square)) for side in (-1, 1))
        upper = cut * mean > 0.5
        return (
            np.where(upper, np.fmax(centre - reach, low), centre - reach),
            np.where(upper, centre + reach, np.fmin(centre + reach, high)),
        )


class Separated(Estimates):
    """Their answers are on the link scale."""

    def __init__(self, *parts: Any, bound: ScoreBound, **named: Any) -> None:
        super().__init__(*parts, **named)
        self._bound = bound

    def _changed(self, **parts: Any) -> Self:
        return super()._changed(**{"bound": self._bound} | parts)

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        centre = self._answers.estimate
        ends = self._bound(centre, self._random_error, self._half_width)
        return self._transform.bounds(centre, *ends)
