"""The distribution of y at asked rows or bags, and its quantiles.

A quantile's interval holds the values of y whose chance may be the one asked for (Woodruff, 1952).
That needs no density, so it serves counts, atoms and survival curves alike.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import logit, ndtr, ndtri

from kernwise._design.follow_up import FollowUp
from kernwise._errors import KernwiseError, number
from kernwise._families.laws.law import At, Reading
from kernwise._families.links import LINKS
from kernwise._fitting.model import SHAPED, Model
from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Estimates
from kernwise._inference.shown import Caption
from kernwise._inference.transform import Transform
from kernwise._questions.measured import Evaluated
from kernwise._types import Array, Points

_EDGE = 1e-12  # probabilities are kept this far from 0 and 1
_STEEPEST = 20.0  # bounds the rise of the log odds over two deviations, as at an edge of y
_FAR = 60.0  # bounds the search for a quantile, on the unbounded scale of ``QuantileFunction._y``


def _moments(model: Model, factor: float, predictors: Array, at: At) -> tuple[Array, Array]:
    """Return a Gaussian or robust fit's mean and standard deviation of y."""
    response = model.response
    mean = at.size * response.mean(predictors[0]) if response else predictors[0]
    variance = response.distribution.dispersion if response else model.posterior.variance
    variance = np.exp(2 * predictors[1]) if len(predictors) > 1 else variance * factor
    return mean, np.sqrt(variance / at.weight)


def _plain_cdf(model: Model, factor: float, predictors: Array, at: At) -> Array:
    """Return the cdf of y for a model of the mean, with its dispersion multiplied by ``factor``."""
    shape, response = model.noise_shape, model.response
    if response and not shape:
        own = replace(response.distribution, dispersion=response.distribution.dispersion * factor)
        return (
            replace(response, distribution=own)
            .with_weight(at.weight)
            .cdf(at.y, predictors[0], at.size)
        )
    mean, spread = _moments(model, factor, predictors, at)
    return (
        shape.cdf(at.y + 0 * mean, mean, spread + 0 * mean)
        if shape
        else ndtr((at.y - mean) / spread)
    )


def _log_odds(chance: Array) -> Array:
    return logit(np.clip(chance, 1e-300, 1 - 1e-16))


def _moved(chance: Array, change: Array) -> Array:
    """Return the change in a chance that a change in its log odds makes, to first order."""
    return chance * (1 - chance) * change


def _empirical_rates(model: Model, predictors: Array, at: At) -> Array:
    """Return the gradient of a cdf that was made from residuals, smoothed over their gaps."""
    cdf, (mean, spread) = partial(_plain_cdf, model, 1.0), _moments(model, 1.0, predictors, at)
    width = model.observed.n**-0.2
    above, below = (
        _log_odds(cdf(predictors, at._replace(y=at.y + side * spread))) for side in (width, -width)
    )
    density = _moved(
        cdf(predictors, at), (above - below).clip(max=_STEEPEST * width) / (2 * width * spread)
    )
    along = at.size * model.response.scale.mean(predictors[0], 1) if model.response else 1.0
    return -np.array([density * along, density * (at.y - mean)])[: len(predictors)]


def _unsure_cdf(model: Model, predictors: Array, at: At) -> Array:
    """Return the cdf moved by one standard error of the noise's own distribution.

    That is the error of its dispersion or, if it was made from residuals, of their shares.
    """
    chance = _plain_cdf(model, 1.0, predictors, at)
    if model.noise_shape:
        count = min(model.observed.n, SHAPED)
        return chance + _moved(chance, (count * chance * (1 - chance) + 0.25) ** -0.5)
    other = _plain_cdf(model, math.exp((2 / model.posterior.dof) ** 0.5), predictors, at)
    return chance + _moved(chance, _log_odds(other) - _log_odds(chance))


def cdf_of(model: Model) -> Reading:
    """Return the reading of P(Y <= y), or raise an error if the model has none."""
    if "quantile" in model.settings:
        raise KernwiseError(
            "A fit to one quantile has no distribution of y. Fit without quantile, or ask for "
            "value()."
        )
    plain = Reading("chance of this {y} or less", partial(_plain_cdf, model, 1.0), LINKS["logit"])
    if model.noise_shape:
        plain = plain._replace(gradient=partial(_empirical_rates, model))
    if (reading := model.law.cdf if model.law else plain) is None:
        raise KernwiseError(
            "Classes have no order, and so no quantiles. Use family='ordered', or ask for value()."
        )
    return reading


def unsure_cdf(model: Model) -> Callable[[Array, At], Array] | None:
    """Return ``_unsure_cdf``, or None if the predictors hold all that was estimated."""
    fixed = model.response and model.response.distribution.fixed
    given = model.law or fixed or math.isinf(model.posterior.dof)
    return partial(_unsure_cdf, model) if model.noise_shape or not given else None


def noise_precision(model: Model, at: tuple[Points, Array], weight: Array) -> Array:
    """Return the relative precision of new rows' noise, under the fitted noise model."""
    posterior = model.posterior
    if model.response:
        return weight / posterior.noise.at(*at) if posterior.noise else weight
    return posterior.variance / np.maximum(posterior.noise_variance(*at, weight), 1e-300)


def asked_chances(
    p: Any, y: str, count: int, shown: dict[str, Array]
) -> tuple[Array, Array, Caption]:
    """Cross the chances ``p`` with ``count`` rows. Return each answer's chance and row."""
    chances = np.array([number("p", own, 0, 1) for own in np.ravel(p).tolist()])
    if not len(chances):
        raise KernwiseError("p names no chance. Give one between 0 and 1, or a list.")
    rows, each = np.tile(np.arange(count), len(chances)), chances.repeat(count)
    columns = {name: own[rows] for name, own in shown.items()}
    if len(chances) == 1:
        return each, rows, Caption(f"{chances[0]:g} quantile of {y}", columns)
    return each, rows, Caption(f"quantiles of {y}", {"p": each} | columns)


class Quantiles(Estimates):
    """Quantiles whose intervals are formed on the probability's normal score, then mapped to y."""

    @cached_property
    def _rate(self) -> Array:
        """The slope of the quantile in its normal score.

        It is a difference over one standard error each way, since a count's quantile moves in
        steps.
        """
        centre, error = (
            self._answers.estimate,
            np.sqrt(self._answers.covariance(False)).clip(1e-5, 3),
        )
        with np.errstate(invalid="ignore"):  # a time that is never reached has no error
            rise = self._transform(centre + error) - self._transform(centre - error)
        return np.nan_to_num(rise / (2 * error), nan=1e150, posinf=1e150)

    @property
    def p_value(self) -> Array:
        """The p-values for the hypothesis that each quantile is zero."""
        return Estimates(self._tangent, self._caption, self._rule).p_value


@dataclass(frozen=True, eq=False)
class QuantileFunction:
    """The quantile function of y at some asked rows, found by inverting the cdf numerically."""

    model: Model
    level: float  # the constant that the fit subtracted from y
    cdf: Callable[[Array, At], Array]
    evaluated: list[tuple[Array, Evaluated]]  # batches of the rows: their numbers and predictors
    follow_up: FollowUp | None = None

    @cached_property
    def whole(self) -> bool:
        model = self.model
        return bool(
            model.response.distribution.whole
            if model.response
            else getattr(model.law, "counts", False)
        )

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The lower and upper limits of y. Counts out of trials are taken to have no upper one."""
        model, follow_up = self.model, self.follow_up
        if follow_up:
            return float(follow_up.edges[0]), float(follow_up.edges[-1])
        if shape := model.noise_shape:
            return shape.least, math.inf
        own: Any = model.law or (model.response and model.response.distribution)
        return (0.0, math.inf) if self.whole else own.limits if own else (-math.inf, math.inf)

    def _y(self, place: Array) -> Array:
        """Map the real line onto the range of y, so that zero gives a typical value."""
        (low, high), sample = self.limits, self.model.observed.sample
        if math.isfinite(high):
            return low + (high - low) * LINKS["logit"].mean(place)
        y = sample.y + self.level
        if math.isfinite(low):
            return low - self.whole + (float(np.mean(y - low)) + self.whole) * np.exp(place)
        return y.mean() + (y.std() or 1.0) * np.sinh(place)

    def _chance(self, own: Evaluated, y: Array, rows: Array) -> Array:
        """Return the cdf at ``y``. For counts it is interpolated linearly between integers."""
        at, function = At(*(each[rows] for each in own.at)), self.cdf
        predictors = own.predictors[..., rows, :]

        def below(values: Array) -> Array:
            return function(predictors, at._replace(y=values[:, None])) @ own.shares

        if not self.whole:
            return below(y)
        floor = np.floor(y)
        return (lower := below(floor)) + (y - floor) * (below(floor + 1) - lower)

    def _solved(self, own: Evaluated, scores: Array, rows: Array) -> Array:
        from scipy.optimize.elementwise import find_root

        def short(place: Array, wanted: Array, which: Array) -> Array:
            return (
                ndtri(
                    self._chance(own, self._y(place), which.astype(np.intp)).clip(_EDGE, 1 - _EDGE)
                )
                - wanted
            )

        reach = np.full(len(rows), _FAR if math.isfinite(self.limits[0]) else _FAR / 3)
        scores = scores.clip(-6.5, 6.5)
        found = find_root(
            short, (-reach, reach / 3), args=(scores, rows), tolerances={"xatol": 1e-9, "xrtol": 0}
        )
        least, y = found.f_bracket[0], self._y(np.nan_to_num(found.x))
        beyond = math.inf if self.follow_up else self.limits[1]
        y = np.where(found.success, y, np.where(least > 0, self.limits[0], beyond))
        return np.ceil(y - 1e-7) + 0.0 if self.whole else y

    def __call__(self, scores: Array, rows: Array) -> Array:
        """Return the quantile at each normal score, for the asked row that ``rows`` numbers."""
        found = np.empty(len(rows))
        for numbers, own in self.evaluated:
            if (taken := np.isin(rows, numbers)).any():
                found[taken] = self._solved(own, scores[taken], numbers.searchsorted(rows[taken]))
        return found

    def estimates(
        self, chances: Array, rows: Array, ask: Callable[[Array, Array], Answers], caption: Caption
    ) -> Quantiles:
        """Return quantiles with their intervals. ``ask(y, rows)`` estimates the cdf."""
        scores, most = ndtri(chances), min(self.limits[1], 1e300)
        answers = ask(np.minimum(self(scores, rows), most), rows)
        rate = -np.sqrt(2 * np.pi) * np.exp(ndtri(answers.estimate.clip(_EDGE, 1 - _EDGE)) ** 2 / 2)
        answers = replace(answers.take(np.arange(len(rows)), rate), estimate=scores)
        return Quantiles(answers, caption, None, Transform().then(self, rows))
