"""A law with several predictors, fitted by Fisher scoring.

Working weights are over the first predictor's usual information, so a kernel's amplitude means
what it does under least squares. Every row is pulled toward its start by a fiftieth of one row in
all, which keeps the fit finite where a level has no case of some outcome.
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
_ROUGH = 0.3  # standard errors between one fit and the next
_PULL = 0.02  # rows
_OVERSTATED = 2.0  # what a row's quadratic promises, over what it could gain
_LEAST_WEIGHT = 1e-10  # of a usual one
_SURE = 1.5  # standard errors, by which scores must outgrow their information


def with_offset(block: Block, predictors: Array) -> Array:
    """(K, rows). An offset belongs to the first."""
    found = np.array(predictors, ndmin=2)
    found[0] += offset_of(block)
    return found


def _promised(score: Array, information: Array) -> Array:
    """Twice what each row's quadratic would gain from predictors of its own."""
    return np.vecdot(score.T, np.linalg.solve(information.T, score.T[:, :, None])[:, :, 0])


def _constants(values: Array, block: Block) -> Array:
    found = values[:, None].repeat(len(block), axis=1)
    return found if len(values) > 1 else found[0]


@dataclass(frozen=True, eq=False)
class Joint(Family):
    fitted: Law
    start: Array = field(default_factory=lambda: np.zeros(1))
    pull: Array = field(default_factory=lambda: np.zeros(1))  # a curvature in each row
    unit: float = 1.0
    inflation: Array | float = 1.0  # of each predictor's scores, over what the law expects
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
        """Whether a row's weight says how much it counts, and is no precision."""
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
        if self.observed_curvature and not self.fitted.whole:  # far rows curve more than expected
            information = information * np.maximum(
                _promised(score, information) / (2 * len(own)), 1.0
            )
        return score, information

    def cautious(self, wanted: bool) -> Self:
        return replace(self, observed_curvature=wanted)

    def _working(self, predictor: Predictor, tuning: bool, block: Block) -> Block:
        own = np.atleast_2d(predictor(block))
        score, information = self._quadratic(block, own)
        if tuning:  # so that a few rows cannot decide it
            most = self._counts(block) * np.maximum(
                self.fitted.most_gain(block, with_offset(block, own)), 1
            )
            ratio = _promised(score, information) / most
            if self.fitted.whole:  # a rare event has less to say than its quadratic makes out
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
        with np.errstate(all="ignore"):  # a step that overflows is one to shorten
            gain = self._objective(block, end) - self._objective(block, start)
        shortfall = np.vdot(step, score) - length / 2 - gain
        return (np.array([length, shortfall if math.isfinite(shortfall) else math.inf]),)

    def for_tuning(self) -> Design:
        return replace(self.design, noise="known", noise_sd=self.unit**-0.5)

    def _inflation(self, block: Block, predictors: Array) -> Array | float:
        """Where y strays from its law, scores vary more than it expects. Labels cannot."""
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

    def variances(self, fit: Progress) -> tuple[Array, float]:
        estimated = not (self._repeats or self.design.spread)
        return np.full(len(fit.squares(True)), 1 / self.unit), max(
            fit.rows.n - fit.edf, 2.0
        ) if estimated else math.inf

    def notes(self, fit: Progress, converged: bool) -> list[str]:
        return ["The fit did not converge, so its answers may be off. Use fewer terms."] * (
            not converged
        )
