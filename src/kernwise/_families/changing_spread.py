"""Normal y with two predictors: its mean, and the log of its standard deviation.

The second predictor is s log(sigma / s), where s is the rows' usual standard deviation. So both
are in units of y, and the working rows of both have the variance s^2 over their weights.
The likelihood is unbounded where the mean passes through a row, so sigma is kept above s / n.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np

from kernwise._design.design import Design
from kernwise._families.family import Family, Predictor, Progress, working_rows
from kernwise._families.least_squares import outlier_notes
from kernwise._families.spread import FAR
from kernwise._io.rows import Block, Rows, Sums
from kernwise._saving import saved
from kernwise._types import Array, Points

_DRAFTS, _FINALS = 10, 2
_ROUGH = 0.3  # The fit has settled once a round moves it by fewer standard errors than this.
_EACH_LEVERAGE = 20_000  # Beyond this many rows, the mean leverage stands in for each row's own.
_STRIDE = 1.5  # The longest step in log sigma over which the quadratic approximation is trusted.
_RANGE = 14.0  # The bound on |log(sigma / s)|, so that rows without noise keep a finite weight.


def _ratio(predictor: Array, usual: float) -> Array:
    """Return sigma^2 / s^2, from the spread's predictor and s (``usual``)."""
    return np.exp(2 * np.clip(predictor / usual, -_RANGE, _RANGE))


def _zeros(block: Block) -> Array:
    return np.zeros((2, len(block)))


@saved("fitted spread")
@dataclass(frozen=True, eq=False)
class FittedSpread:
    """A row's noise variance, as a multiple of s^2."""

    predictor: Callable[[Points], Array]
    usual: float
    dimension: float

    def at(self, x: Points, terms: Array) -> Array:
        return _ratio(self.predictor(x), self.usual)

    def __call__(self, block: Block) -> Array:
        return self.at(block.x, block.terms)


@dataclass(frozen=True, eq=False)
class ChangingSpread(Family):
    usual: float = 1.0  # s, the usual standard deviation
    # Whether sigma is held constant, as in the first rounds, which find s by plain least squares.
    constant: bool = True
    left: Array | float = 1.0  # 1 - leverage: the share of a row's variance left in its residual
    tails: float = 1.0  # the variance of a squared residual, over that of a normal one
    refitted: bool = False  # whether the spread had been fitted before this round
    floor: float = 0.0  # 1 / n^2, which is added to each (residual / s)^2
    observed_curvature: bool = False
    fitted: FittedSpread | None = None

    @property
    def predictors(self) -> int:
        return 2

    @property
    def steps(self) -> Literal["scoring"]:
        return "scoring"

    @property
    def noise(self) -> FittedSpread | None:
        return self.fitted

    def started(self, rows: Rows) -> tuple[Self, Rows]:
        new = replace(self, usual=float(rows.sample.y.std()) or 1.0, floor=rows.n**-2)
        return new, new.working(rows, _zeros)

    def _scores(self, block: Block, predictors: Array) -> Array:
        """Residuals over their standard deviations."""
        precision = block.precision / _ratio(predictors[1], self.usual)
        return (block.y - predictors[0]) * np.sqrt(precision) / self.usual

    def _squares(self, block: Block, predictors: Array, reach: float = np.inf) -> Array:
        floor = self.floor / _ratio(predictors[1], self.usual)
        return self._scores(block, predictors).clip(-reach, reach) ** 2 + floor

    def _left(self, block: Block) -> Array | float:
        """Return 1 - leverage for each row, or its mean if it is known only for another sample."""
        return self.left if np.size(self.left) == len(block) else float(np.mean(self.left))

    def _curvature(self, block: Block, predictors: Array, tuning: bool = False) -> Array | float:
        """Return the curvature in log sigma for each row, up to a constant factor.

        It is the expected curvature. After steps have overshot, it is the larger of that and the
        observed one, except in tuning.
        """
        if tuning or not self.observed_curvature:
            return self._left(block)
        return np.maximum(self._left(block), self._squares(block, predictors))

    def cautious(self, wanted: bool) -> Self:
        return replace(self, observed_curvature=wanted)

    def _working(self, predictor: Predictor, tuning: bool, block: Block) -> Block:
        """Return the working rows of both predictors.

        The spread's score is that of the restricted likelihood, scaled by its own variance.
        """
        own = predictor(block)
        score, information = np.zeros((2, len(block))), np.zeros((2, 2, len(block)))
        information[0, 0] = block.precision / _ratio(own[1], self.usual)
        information[1, 1] = 2 * self._curvature(block, own, tuning) / self.tails
        score[0] = information[0, 0] * (block.y - own[0])
        if not self.constant:
            squares = self._squares(block, own, FAR if tuning else np.inf)
            score[1] = self.usual * (squares - self._left(block)) / self.tails
        return working_rows(block, own, score, information)

    def working(self, rows: Rows, predictor: Predictor, tuning: bool = False) -> Rows:
        return rows.mapped(partial(self._working, predictor, tuning))

    @property
    def tempers(self) -> bool:
        """True, since an outlier's quadratic approximation overstates the gain from a spike."""
        return True

    def step_sums(self, old: Predictor, new: Predictor, block: Block) -> Sums:
        """Return a step's squared length, and how far its gain falls short of the forecast.

        The log likelihood is quadratic in the mean, so only the spread's step can fall short.
        """
        start = old(block)
        mean, spread = (new(block) - start) / self.usual
        bend = 2 * self._curvature(block, start) * spread**2
        length = block.precision / _ratio(start[1], self.usual) @ mean**2 + bend.sum() / self.tails
        beyond_line = np.expm1(-2 * spread.clip(-_RANGE)) + 2 * spread
        shortfall = (self._squares(block, start) * beyond_line - bend).sum() / 2
        trusted = np.abs(spread).max() <= _STRIDE
        return (np.array([length, shortfall / self.tails if trusted else np.inf]),)

    def for_tuning(self) -> Design:
        return replace(self.design, noise="known", noise_sd=self.usual)

    def updated(self, fit: Progress) -> Self | None:
        tried = fit.rounds > 0 and (fit.final or self.refitted)
        settled = tried and fit.moved < _ROUGH * (4 if fit.final else 1)
        if settled or fit.rounds >= (_FINALS if fit.final else _DRAFTS):
            return None
        sample = fit.rows.sample
        each = fit.rows is sample and len(sample) <= _EACH_LEVERAGE
        left = 1 - np.minimum(fit.leverages() if each else fit.share, 0.99)
        squares = self._scores(sample, fit.predictor(sample)) ** 2
        if self.constant:
            ratio = max(float(squares.mean() / np.mean(left)), 1e-4)
            falling = ratio < 0.7 and fit.rounds < _DRAFTS // 2
            return replace(self, usual=self.usual * ratio**0.5, constant=falling, left=left)
        if not self.refitted:  # until then, uneven noise would pass for long tails
            return replace(self, left=left, refitted=True)
        tails = np.mean((squares - left) ** 2) / (2 * np.mean(left**2))
        return replace(self, left=left, tails=max(float(tails), 1.0))

    def finished(self, fit: Progress) -> Self:
        own = fit.edf - float(np.mean(1 - self.left)) * fit.rows.n
        dimension = max(own, 1.0) * self.tails
        return replace(self, fitted=FittedSpread(fit.further_predictor(1), self.usual, dimension))

    def variances(self, fit: Progress) -> tuple[Array, float]:
        assert self.fitted is not None
        dof = (fit.rows.n - fit.edf) / self.fitted.dimension
        return np.full(len(fit.squares(True)), self.usual**2), max(dof, 2.0)

    def scores(self, fit: Progress) -> Array:
        return self._scores(fit.rows.sample, fit.predictor(fit.rows.sample))

    def notes(self, fit: Progress, converged: bool) -> list[str]:
        unsettled = (
            "The fit did not converge, so its answers may be off. Give spread fewer terms, or "
            "leave it out."
        )
        return [unsettled] * (not converged) + outlier_notes(self.scores(fit))
