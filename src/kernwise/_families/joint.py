"""The family that fits any law with several predictors, by Fisher scoring.

Working weights are divided by the first predictor's mean information, so a kernel's amplitude means
what it does under least squares. A weak ridge, worth a fiftieth of one row in all, pulls the
predictors toward their starting values. That keeps the fit finite where a level has no case of some
outcome.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, Self

import numpy as np

from kernwise._design.design import Design
from kernwise._families.family import Family, Predictor, Progress, working_rows
from kernwise._families.laws.law import Law
from kernwise._families.response import offset_of
from kernwise._io.rows import Block, Rows, Sums
from kernwise._types import Array

_DRAFTS, _FINALS = 8, 2
_ROUGH = 0.3  # The fit has settled once a round moves it by fewer standard errors than this.
_PULL = 0.02  # the strength of the ridge toward the start, in rows' worth of information
# A row is tempered once its quadratic forecasts this many times the gain that is possible.
_OVERSTATED = 2.0
_LEAST_WEIGHT = 1e-10  # the least working weight, as a share of a typical one
# Squared scores must exceed the information by this many standard errors to inflate the variance.
_SURE = 1.5
_NOTICED = 0.05  # degrees of freedom per row, below which the dispersion is not corrected


def with_offset(block: Block, predictors: Array) -> Array:
    """Return the predictors as (K, rows), with the offset added to the first."""
    found = np.array(predictors, ndmin=2)
    found[0] += offset_of(block)
    return found


def _promised(score: Array, information: Array) -> Array:
    """Return each row's score statistic s' I^-1 s: twice the gain its quadratic forecasts."""
    return np.vecdot(score.T, np.linalg.solve(information.T, score.T[:, :, None])[:, :, 0])


def _constants(values: Array, block: Block) -> Array:
    found = values[:, None].repeat(len(block), axis=1)
    return found if len(values) > 1 else found[0]


@dataclass(frozen=True, eq=False)
class Joint(Family):
    fitted: Law
    start: Array = field(default_factory=lambda: np.zeros(1))
    # Each row's ridge toward ``start``, for each predictor.
    pull: Array = field(default_factory=lambda: np.zeros(1))
    unit: float = 1.0
    # Each predictor's score variance, as a multiple of what the law expects.
    inflation: Array | float = 1.0
    observed_curvature: bool = False

    @property
    def law(self) -> Law:
        return self.fitted

    @property
    def predictors(self) -> int:
        return self.fitted.predictors

    @property
    def steps(self) -> Literal["scoring"]:
        return "scoring"

    @property
    def tempers(self) -> bool:
        return True

    @property
    def _repeats(self) -> bool:
        """Whether the weights are frequency weights, rather than precisions."""
        return self.fitted.whole or getattr(self.fitted, "counts", False)

    def observed(self, rows: Rows) -> tuple[Self, Rows]:
        return self, rows

    def _counts(self, block: Block) -> Array:
        return block.precision if self._repeats else block.precision / block.own_precision

    def started(self, rows: Rows) -> tuple[Self, Rows]:
        sample = rows.sample
        law, start = self.fitted.started(sample)
        start[0] -= np.mean(offset_of(sample))
        new = replace(self, fitted=law, start=start)
        usual = new._usual(sample, with_offset(sample, _constants(start, sample)))
        new = replace(new, pull=_PULL * usual / rows.n, unit=float(usual[0]))
        return new, new.working(rows, partial(_constants, start), True)

    def _usual(self, block: Block, predictors: Array) -> Array:
        return np.einsum("kkn->k", self.fitted.information(block, predictors)) / len(block)

    def _quadratic(self, block: Block, own: Array) -> tuple[Array, Array]:
        """Each row's score and information, at predictors without the offset."""
        predictors, counts = with_offset(block, own), self._counts(block)
        score, information = (
            self.fitted.score(block, predictors),
            self.fitted.information(block, predictors),
        )
        score = score * counts - self.pull[:, None] * (own - self.start[:, None])
        least = np.diag(self.pull + _LEAST_WEIGHT * self.unit * self.pull / self.pull[0])
        information = information * counts + least[:, :, None]
        # Outlying rows have more curvature than the expected information.
        if self.observed_curvature and not self.fitted.whole:
            information = information * np.maximum(
                _promised(score, information) / (2 * len(own)), 1.0
            )
        return score, information

    def cautious(self, wanted: bool) -> Self:
        return replace(self, observed_curvature=wanted)

    def _working(self, predictor: Predictor, tuning: bool, block: Block) -> Block:
        own = np.atleast_2d(predictor(block))
        score, information = self._quadratic(block, own)
        if tuning:  # Temper the rows, so that a few of them cannot decide the tuning.
            most = self._counts(block) * np.maximum(
                self.fitted.most_gain(block, with_offset(block, own)), 1
            )
            ratio = _promised(score, information) / most
            if self.fitted.whole:  # a rare event's quadratic overstates its evidence
                information = information * np.where(ratio > _OVERSTATED, ratio, 1.0)
            else:
                score = score / np.sqrt(np.maximum(ratio, 1.0))
        roots = np.sqrt(self.inflation * np.ones(len(own)))[:, None]
        found = working_rows(
            block,
            own,
            score / (self.unit * roots**2),
            information / (self.unit * roots * roots[:, None]),
        )
        excess = block.weight if self._repeats else block.excess
        return replace(
            found, further=found.further if len(own) > 1 else None, excess=excess, side=None
        )

    def working(self, rows: Rows, predictor: Predictor, tuning: bool = False) -> Rows:
        return rows.mapped(
            partial(
                self.cautious(self.observed_curvature and not tuning)._working, predictor, tuning
            )
        )

    def _objective(self, block: Block, own: Array) -> float:
        pulled = self.pull @ np.square(own - self.start[:, None]).sum(axis=1) / 2
        return float(
            self._counts(block) @ self.fitted.log_density(block, with_offset(block, own)) - pulled
        )

    def step_sums(self, old: Predictor, new: Predictor, block: Block) -> Sums:
        start, end = np.atleast_2d(old(block)), np.atleast_2d(new(block))
        (score, information), step = self._quadratic(block, start), end - start
        length = np.einsum("in,ijn,jn->", step, information, step)
        with np.errstate(all="ignore"):  # an overflow just means that the step is too long
            gain = self._objective(block, end) - self._objective(block, start)
        shortfall = np.vdot(step, score) - length / 2 - gain
        return (np.array([length, shortfall if math.isfinite(shortfall) else math.inf]),)

    def for_tuning(self) -> Design:
        return replace(self.design, noise="known", noise_sd=self.unit**-0.5)

    def _inflation(self, block: Block, predictors: Array) -> Array | float:
        """Return each predictor's variance inflation: its squared scores over their information.

        It is 1 unless the excess is significant, and always for labels and events.
        """
        if self.fitted.whole:
            return 1.0
        squares = self.fitted.score(block, predictors) ** 2
        gaps = squares - np.einsum("kkn->kn", self.fitted.information(block, predictors))
        sure = gaps.sum(axis=1) > _SURE * np.linalg.norm(gaps, axis=1)
        return np.where(sure, squares.sum(axis=1) / (squares - gaps).sum(axis=1), 1.0)

    def updated(self, fit: Progress) -> Self | None:
        close = fit.rounds > 0 and fit.moved < _ROUGH * (4 if fit.final else 1)
        if close or fit.rounds >= (_FINALS if fit.final else _DRAFTS):
            return None
        sample = fit.rows.sample
        predictors = with_offset(sample, fit.predictor(sample))
        unit = float(self._usual(sample, predictors)[0]) if not self.fitted.whole else self.unit
        return replace(self, unit=unit, inflation=self._inflation(sample, predictors))

    def _spent(self, fit: Progress) -> float:
        """Return the share by which maximum likelihood understates a continuous y's dispersion.

        That is the mean leverage of the rows that inform the first predictor.
        """
        if self._repeats or fit.share < _NOTICED:
            return 0.0
        leverages = fit.leverages()
        return min(float(leverages[leverages > 1e-3 * leverages.mean()].mean()), 0.9)

    def variances(self, fit: Progress) -> tuple[Array, float]:
        estimated = not (self._repeats or self.design.spread)
        variance = 1 / (self.unit * (1 - self._spent(fit)))
        dof = max(fit.rows.n - fit.edf, 2.0) if estimated else math.inf
        return np.full(len(fit.squares(True)), variance), dof

    def notes(self, fit: Progress, converged: bool) -> list[str]:
        return ["The fit did not converge, so its answers may be off. Use fewer terms."] * (
            not converged
        )
