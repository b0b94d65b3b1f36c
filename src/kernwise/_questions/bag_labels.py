"""Functions of a bag's predictor, such as its label's mean, cdf or quantile."""

from dataclasses import dataclass, replace

import numpy as np

from kernwise._families.laws.law import At, gradient_of
from kernwise._fitting.model import Model
from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Estimates
from kernwise._inference.shown import Caption
from kernwise._questions.measured import Evaluated
from kernwise._questions.quantile_function import QuantileFunction, cdf_of, unsure_cdf
from kernwise._types import Array

_DISPERSION = -1  # the label of the error that an estimated dispersion adds to every answer


@dataclass(frozen=True, eq=False)
class Predictors:
    """Some bags' predictors, with the linear columns left out taken from each training bag."""

    model: Model
    answers: Answers  # at the mean of those columns
    others: Array  # (terms, training bags): their centred terms
    shares: Array  # of the training bags

    @staticmethod
    def of(model: Model, answers: Answers, others: Array) -> "Predictors":
        if not others.any():
            return Predictors(model, answers, others[:, :1], np.ones(1))
        return Predictors(model, answers, others, model.observed.sample.shares)

    @property
    def values(self) -> Array:
        """The predictors, with shape (asked bags, training bags)."""
        return self.answers.estimate[:, None] + self.model.posterior.mixture.slopes @ self.others

    def mean_of(self, values: Array, rates: Array) -> Answers:
        """Average a function of the predictors, given its values and derivatives at them."""
        rates = rates * self.shares
        scaled = self.answers.take(np.arange(len(rates)), rates.sum(axis=1))
        question = replace(scaled.question, linear=scaled.question.linear + rates @ self.others.T)
        return scaled.derived(question, scaled.beside, values @ self.shares)


@dataclass(frozen=True, eq=False)
class Labels:
    """The distributions of some bags' labels."""

    predictors: Predictors
    size: Array  # trials or exposure
    precision: Array

    def _at(self, y: Array, rows: Array) -> At:
        columns = y, np.full(len(rows), -1), self.size[rows], self.precision[rows]
        return At(*(own[:, None] for own in columns))

    def chances(self, y: Array, rows: Array) -> Answers:
        """Estimate the chance of ``y`` or less, for the bags that ``rows`` numbers."""
        own = replace(self.predictors, answers=self.predictors.answers.take(rows))
        model, at, predictors = own.model, self._at(y, rows), own.values[None]
        _, cdf, _, gradient, *_ = cdf_of(model)
        unit = model.posterior.variance**0.5 + 1e-300 if model.settings["link"] == "identity" else 1
        if gradient:
            rates = gradient(predictors, at)
        else:
            rates = gradient_of(lambda moved: cdf(moved, at), predictors, np.array([unit]))
        found = own.mean_of(cdf(predictors, at), rates[0])
        if (unsure := unsure_cdf(model)) is None:
            return found
        shifts = unsure(predictors, at) @ own.shares - found.estimate
        return found.with_errors(np.full(len(rows), _DISPERSION), shifts)

    def quantiles(self, level: float, chances: Array, rows: Array, caption: Caption) -> Estimates:
        own, every = self.predictors, np.arange(len(self.size))
        evaluated = Evaluated(own.values[None], self._at(0.0 * every, every), own.shares, [])
        cdf = cdf_of(own.model).function
        function = QuantileFunction(own.model, level, cdf, [(every, evaluated)])
        return function.estimates(chances, rows, self.chances, caption)
