"""New observations that are not normal: their quantiles, mixed over the fit's error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Estimates
from kernwise._runtime.threads import slices
from kernwise._types import Array

_STEPS = np.linspace(-4.5, 4.5, 37)  # standard errors
_AT_ONCE = 200_000  # the most cdf values in one batch


@dataclass(frozen=True, eq=False)
class Predictive:
    """The predictive distribution of new rows, as a mixture over the uncertain predictor.

    Each row's predictor is one of several equally likely values, plus a normal error.
    """

    # Takes y, predictors of shape (..., rows), and the rows' numbers.
    cdf: Callable[[Array, Array, Array], Array]
    rows: Array
    predictors: Array  # (values, rows), equally likely
    errors: Array
    limits: tuple[Array, Array]  # of y
    whole: bool

    def take(self, rows: Array) -> "Predictive":
        low, high = self.limits
        return Predictive(
            self.cdf,
            self.rows[rows],
            self.predictors[:, rows],
            self.errors[rows],
            (low[rows], high[rows]),
            self.whole,
        )

    def with_errors(self, _: Any, errors: Array) -> "Predictive":
        """Return a copy with further independent ``errors`` in the predictor."""
        return replace(self, errors=np.hypot(self.errors, errors))

    def chance(self, y: Array) -> Array:
        """Return each row's predictive probability of ``y`` or less."""
        masses = np.exp(-(_STEPS**2) / 2)
        predictors = self.predictors + _STEPS[:, None, None] * np.minimum(self.errors, 1e3)
        return masses @ self.cdf(y, predictors, self.rows).mean(axis=1) / masses.sum()

    def _quantile(self, level: float, guess: Array) -> Array:
        """Return, for each row, the least y whose cdf reaches ``level``."""
        least, most = self.limits
        reach = np.abs(guess) + (1.0 if self.whole else 1e-300)
        low = np.where(np.isfinite(least), least - self.whole, guess - reach)
        high = np.minimum(np.ceil(guess + reach) if self.whole else guess + reach, most)
        for _ in range(80):
            short = (self.chance(high) < level) & (high < most)
            long = self.chance(low) >= level if np.isinf(least).any() else np.zeros_like(short)
            if not (short | long).any():
                break
            width = np.minimum(16 * (high - low), 1e250)
            low, high = low - long * width, np.minimum(high + short * width, most)
        if not self.whole and np.isfinite(least).all():  # y may have an atom at its least value
            high = np.where(self.chance(least) >= level, least, high)
        if not self.whole:
            return self._root(level, low, high)
        while (high - low > np.maximum(1, 1e-7 * np.abs(high))).any():
            enough = self.chance(middle := np.floor((low + high) / 2)) >= level
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high

    def _root(self, level: float, low: Array, high: Array) -> Array:
        """Solve cdf(y) = ``level`` between ``low`` and ``high``.

        Without a root, return ``high``.
        """
        from scipy.optimize.elementwise import find_root

        def short(y: Array, rows: Array) -> Array:
            return self.take(rows.astype(np.intp)).chance(y) - level

        tolerances = {"xrtol": 1e-7, "fatol": 1e-9}
        rows = np.arange(len(low))
        found = find_root(short, (low, high), args=(rows,), tolerances=tolerances, maxiter=120)
        return np.where(np.isfinite(found.x), found.x, high)

    def quantile(self, level: float, guess: Array) -> Array:
        runs = slices(len(guess), _AT_ONCE // (len(_STEPS) * len(self.predictors)))
        places = np.arange(len(guess))
        return np.concatenate([self.take(places[run])._quantile(level, guess[run]) for run in runs])


@dataclass(frozen=True, eq=False)
class Student:
    """A predictive distribution that is Student's t, with each row's own degrees of freedom."""

    errors: Array
    dof: Array

    limits = -np.inf, np.inf

    def take(self, rows: Array) -> "Student":
        return Student(self.errors[rows], self.dof[rows])

    def quantile(self, level: float, centre: Array) -> Array:
        return centre + stdtrit(self.dof, level) * self.errors


class Predictions(Estimates):
    """Estimates whose bounds are predictive quantiles.

    In arithmetic they are treated as normal, with the predictive variance.
    """

    def __init__(self, *parts: Any, predictive: Predictive, **named: Any) -> None:
        super().__init__(*parts, **named)
        self._predictive = predictive

    def _changed(self, **parts: Any) -> Self:
        return super()._changed(**{"predictive": self._predictive} | parts)

    def with_errors(self, further: Callable[[Answers, Array], Answers], errors: Array) -> Self:
        """Return a copy whose bounds allow for errors in the predictors beyond the fit's.

        ``errors`` are their standard deviations in the first predictor. For a law with several,
        ``further`` adds them to any answers at some of the rows.
        """
        return self._changed(predictive=self._predictive.with_errors(further, errors))

    def __getitem__(self, index: Any) -> Estimates:
        rows = np.atleast_1d(np.arange(len(self))[index])
        found: Any = super().__getitem__(index)
        return found._changed(predictive=self._predictive.take(rows))

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        rule, centre, predictive = self._rule, self._answers.estimate, self._predictive
        tail = (1 - (rule.level ** (1 / len(self)) if rule.simultaneous else rule.level)) / 2
        low, high = predictive.quantile(tail, centre), predictive.quantile(1 - tail, centre)
        unknown = self._answers.unknown
        low, high = (
            np.where(unknown, predictive.limits[0], low),
            np.where(unknown, predictive.limits[1], high),
        )
        return self._transform.bounds(centre, low, high)
