"""Asymmetric intervals: Wilson's under separation, and Fieller's for an uncertain divisor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from kernwise._inference.answers import Answers, apply
from kernwise._types import Array

_EDGE = 1e-12  # means are kept this far from their limits


class Ends(Protocol):
    def __call__(self, centre: Array, error: Array, reach: Array) -> tuple[Array, Array]:
        """Return the (low, high) that replace the symmetric interval ``centre`` ± ``reach``."""

    def take(self, rows: Array) -> "Ends": ...


@dataclass(frozen=True)
class ScoreEnds:
    """Interval ends on the link scale, for a binomial or count mean under separation.

    Under separation the predictor's standard error is vast, because nothing limits how extreme it
    may be. But many rows without an event do rule out moderate values, so on that side the
    interval extends no further than Wilson's score interval.
    """

    mean: Callable[..., Array]  # the inverse link, with its derivatives
    of: Callable[[Array], Array]  # the link
    binomial: bool  # False for a rate
    # The cap on a point's effective trials or exposure: the total per degree of freedom.
    most: float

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
    """Fieller's interval: every r for which numerator - r * divisor may be zero."""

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
