"""Intervals that a symmetric one would get wrong: under separation, and for a doubtful ratio."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from kernwise._inference.answers import Answers, apply
from kernwise._types import Array

_EDGE = 1e-12  # by which a mean keeps from its limits


class Ends(Protocol):
    def __call__(self, centre: Array, error: Array, reach: Array) -> tuple[Array, Array]:
        """In place of the interval that has this ``reach`` on each side."""

    def take(self, rows: Array) -> "Ends": ...


@dataclass(frozen=True)
class ScoreEnds:
    """For means of counts where the data show separation, on the link scale.

    Far from the boundary the predictor's error is vast, because nothing limits how much further
    out it may lie. On the near side, rows without one event rule that doubt out. So there the
    interval ends no later than Wilson's score interval does.
    """

    mean: Callable[..., Array]  # the inverse link, with its derivatives
    of: Callable[[Array], Array]  # and the link
    binomial: bool  # or else a rate
    most: float  # the trials or exposure that one place can draw on: those of a degree of freedom

    def __call__(self, centre: Array, error: Array, reach: Array) -> tuple[Array, Array]:
        cut = 1.0 * self.binomial
        mean = self.mean(centre).clip(_EDGE, 1 - _EDGE if cut else None)
        variance = mean * (1 - cut * mean)
        with np.errstate(all="ignore"):  # a bound that is not a number leaves the symmetric one
            size = np.fmin(variance / (self.mean(centre, 1) * error) ** 2, self.most)
            square = (reach / error) ** 2 / size
            middle, root = mean + square / 2, np.sqrt(square * (variance + square / 4))
            low, high = (self.of((middle + side * root) / (1 + cut * square)) for side in (-1, 1))
        upper = cut * mean > 0.5
        return (
            np.where(upper, np.fmax(centre - reach, low), centre - reach),
            np.where(upper, centre + reach, np.fmin(centre + reach, high)),
        )

    def take(self, rows: Array) -> "ScoreEnds":
        return self


class FiellerEnds(NamedTuple):
    """Every r for which the numerator less r times the divisor may be zero."""

    variance: Array  # of the divisor, over its square
    covariance: Array  # of the linearised ratio with the divisor, over the divisor

    @staticmethod
    def of(ratio: Answers, divisor: Answers) -> "FiellerEnds":
        relative = apply("*", divisor, np.ones(len(ratio)) / divisor.estimate)
        variance, both = relative.covariance(False), apply("+", ratio, relative).covariance(False)
        return FiellerEnds(variance, (both - variance - ratio.covariance(False)) / 2)

    def __call__(self, centre: Array, error: Array, reach: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):  # where the error is zero or infinite, the reach stands
            square = np.nan_to_num((reach / error) ** 2)
            sure, lean = 1 - square * self.variance, square * self.covariance
            root = np.sqrt(lean**2 + sure * reach**2)
            low, high = (centre + (side * root - lean) / sure for side in (-1, 1))
        return np.where(sure > 0, low, -np.inf), np.where(sure > 0, high, np.inf)

    def take(self, rows: Array) -> "FiellerEnds":
        return FiellerEnds(self.variance[rows], self.covariance[rows])
