"""``cdf`` and ``quantile``, under every family.

A quantile's interval holds the values of y whose chance may be the one asked for (Woodruff, 1952).
That needs no density, so it serves counts, atoms and survival curves alike.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from kernwise._errors import KernwiseError, listing, number
from kernwise._families.laws.law import At, Reading
from kernwise._families.links import LINKS
from kernwise._fitting.model import Model
from kernwise._inference.answers import Answers, fresh_labels
from kernwise._inference.estimates import Estimates
from kernwise._inference.predictive import Predictions
from kernwise._inference.shown import Caption
from kernwise._inference.transform import Transform
from kernwise._io.records import Records
from kernwise._questions import asking
from kernwise._questions.answerer import Answerer
from kernwise._questions.asking import Places
from kernwise._questions.measured import Evaluated, Measured
from kernwise._runtime.limits import require_memory
from kernwise._types import Array

_EDGE = 1e-12  # probabilities are kept this far from 0 and 1
_FAR = 60.0  # bounds the search for a quantile, on the unbounded scale of ``_Inverse._y``
# Normal scores of the quantiles from which a variance is computed.
_SCORES = np.linspace(-3.6, 3.6, 13)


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
    mean = at.size * response.mean(predictors[0]) if response else predictors[0]
    variance = response.distribution.dispersion if response else model.posterior.variance
    spread = np.sqrt(
        (np.exp(2 * predictors[1]) if len(predictors) > 1 else variance * factor) / at.weight
    )
    return (
        shape.cdf(at.y + 0 * mean, mean, spread + 0 * mean)
        if shape
        else ndtr((at.y - mean) / spread)
    )


def _precision(fit: Answerer, places: Places) -> Array:
    """Return the relative precision of each row's noise, under the fitted noise model."""
    schema, posterior = fit.schema, fit.model.posterior
    weight = places.extras.get("weight", np.ones(len(places)))
    if schema.spread or fit.model.law:
        return weight
    at = schema.points(places.full), np.nan_to_num(places.full[list(schema.kept)])
    if fit.model.response:
        return weight / posterior.noise.at(*at) if posterior.noise else weight
    return posterior.variance / np.maximum(posterior.noise_variance(*at, weight), 1e-300)


def _asker(fit: Answerer) -> Measured:
    model, law = fit.model, fit.model.law
    if "quantile" in model.settings or fit.schema.window:
        raise KernwiseError(
            "A fit to one quantile, or to stretches, has no distribution of y at a place. Fit "
            "without quantile or until, or ask for value()."
        )
    plain = Reading("chance of this {y} or less", partial(_plain_cdf, model, 1.0), LINKS["logit"])
    if (reading := law.cdf if law else plain) is None:
        raise KernwiseError(
            "Classes have no order, and so no quantiles. Use family='ordered', or ask for value()."
        )
    asker = replace(fit.measuring(reading), precision=partial(_precision, fit))
    if law is None and model.settings["link"] == "identity":
        asker = replace(
            asker, units=np.array([model.posterior.variance**0.5 + 1e-300, 1.0])[: len(fit.parts)]
        )
    estimated = not (law or fit.schema.spread or math.isinf(dof := model.posterior.dof))
    if estimated and not (model.response and model.response.distribution.fixed):
        return replace(asker, unsure=partial(_plain_cdf, model, math.exp((2 / dof) ** 0.5)))
    return asker


def _places(fit: Answerer, found: Records) -> Places:
    places, weights = Places.of(fit.schema, found), fit.schema.precisions(found)
    counts = fit.model.response and fit.model.response.distribution.whole
    precise = not (counts or fit.schema.weights in fit.schema.population)
    if weights is None or not precise:
        return places
    return replace(places, extras=places.extras | {"weight": weights})


def cdf(fit: Answerer, rows: Any) -> Estimates:
    schema, asker = fit.schema, _asker(fit)
    own = not (asker.reading.over_time or asker.reading.of_level)
    if own and schema.outcome.levels:
        raise KernwiseError("A y of two labels has only one chance. Ask for value().")
    found = asking.places(schema, rows, [schema.y, schema.weights, schema.outcome.std_error])
    places = _places(fit, found)
    if own and schema.y not in found.numbers:
        raise KernwiseError(f"cdf needs each row's own {schema.y!r}. Add that column.")
    places = replace(places, extras=places.extras | ({"y": found.numbers[schema.y]} if own else {}))
    shown = asking.shown(found, dict.fromkeys([*schema.shown, schema.y]))
    return fit.values(asker, places, Caption(fit.quantity(asker, (), places), shown))


@dataclass(frozen=True, eq=False)
class _Inverse:
    """The quantile function of y at some asked rows, found by inverting the cdf numerically."""

    fit: Answerer
    asker: Measured
    places: Places

    @cached_property
    def _evaluated(self) -> list[tuple[Array, Evaluated]]:
        follow_up, found = self.fit.schema.outcome.follow_up, []
        for rows, places in (
            self.places.alike()
            if self.places.lacking
            else [(np.arange(len(self.places)), self.places)]
        ):
            places, start = (
                self.at(places, np.full(len(places), self.limits[0] if follow_up else 0.0)),
                0,
            )
            for own in self.asker.evaluated(
                places, spans=len(follow_up.middles) if follow_up else 0
            ):
                found.append(
                    (rows[start : (start := start + len(own.at.y))], own._replace(asked=[]))
                )
                require_memory(
                    own.predictors.size / len(own.at.y) * len(rows),
                    "These quantiles",
                    "Ask for fewer rows.",
                )
        return found

    @cached_property
    def whole(self) -> bool:
        model = self.fit.model
        return bool(
            model.response.distribution.whole
            if model.response
            else getattr(model.law, "counts", False)
        )

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The lower and upper limits of y. Counts out of trials are taken to have no upper one."""
        model, follow_up = self.fit.model, self.fit.schema.outcome.follow_up
        if follow_up:
            return float(follow_up.edges[0]), float(follow_up.edges[-1])
        if shape := model.noise_shape:
            return shape.least, math.inf
        own: Any = model.law or (model.response and model.response.distribution)
        return (0.0, math.inf) if self.whole else own.limits if own else (-math.inf, math.inf)

    def at(self, places: Places, y: Array) -> Places:
        schema = self.fit.schema
        if not schema.outcome.follow_up:
            return replace(places, extras=places.extras | {"y": y})
        return places.moved(
            schema, {schema.place(schema.y): schema.axes[schema.place(schema.y)].scaled(y)}
        )

    def _y(self, place: Array) -> Array:
        """Map the real line onto the range of y, so that zero gives a typical value."""
        (low, high), sample = self.limits, self.fit.model.observed.sample
        if math.isfinite(high):
            return low + (high - low) * LINKS["logit"].mean(place)
        y = sample.y + self.fit.schema.level
        if math.isfinite(low):
            return low - self.whole + (float(np.mean(y - low)) + self.whole) * np.exp(place)
        return y.mean() + (y.std() or 1.0) * np.sinh(place)

    def _chance(self, own: Evaluated, y: Array, rows: Array) -> Array:
        """Return the cdf at ``y``. For counts it is interpolated linearly between integers."""
        at, function = At(*(each[rows] for each in own.at)), self.asker.reading.function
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
        beyond = math.inf if self.fit.schema.outcome.follow_up else self.limits[1]
        y = np.where(found.success, y, np.where(least > 0, self.limits[0], beyond))
        return np.ceil(y - 1e-7) + 0.0 if self.whole else y

    def __call__(self, scores: Array, rows: Array) -> Array:
        """Return the quantile at each normal score, for the asked row that ``rows`` numbers."""
        found = np.empty(len(rows))
        for numbers, own in self._evaluated:
            if (taken := np.isin(rows, numbers)).any():
                found[taken] = self._solved(own, scores[taken], numbers.searchsorted(rows[taken]))
        return found

    def quantiles(self, chances: Array, rows: Array, caption: Caption) -> "Quantiles":
        scores = ndtri(chances)
        y = np.minimum(
            self(scores, rows), self.limits[1] if math.isfinite(self.limits[1]) else 1e300
        )
        answers = self.asker.answers(self.asker.ask(self.at(self.places.take(rows), y)))
        rate = -np.sqrt(2 * np.pi) * np.exp(ndtri(answers.estimate.clip(_EDGE, 1 - _EDGE)) ** 2 / 2)
        answers = replace(answers.take(np.arange(len(rows)), rate), estimate=scores)
        return Quantiles(answers, caption, None, Transform().then(self, rows))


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


def _inverse(fit: Answerer, places: Places) -> _Inverse:
    asker, schema = _asker(fit), fit.schema
    if asker.reading.of_level or schema.outcome.levels:
        raise KernwiseError(
            "Levels have chances, and no quantiles or intervals for a new row. Ask for value()."
        )
    fit.cautions.at(schema.points(places.full))
    return _Inverse(fit, asker, places)


def centile_lines(fit: Answerer, chances: tuple[float, ...], at: Any) -> list[Array]:
    """Return the quantiles for each probability, without their errors, which cost far more."""
    places = Places.of(fit.schema, asking.places(fit.schema, at))
    inverse, rows = _inverse(fit, places), np.arange(len(places))
    return [inverse(np.full(len(rows), ndtri(chance)), rows) for chance in chances]


def quantile(fit: Answerer, p: Any, at: Any) -> Estimates:
    schema, chances = fit.schema, np.array([number("p", own, 0, 1) for own in np.ravel(p).tolist()])
    if not len(chances):
        raise KernwiseError("p names no chance. Give one between 0 and 1, or a list.")
    timeless = replace(schema, terms=tuple(t for t in schema.terms if t.columns != (schema.y,)))
    found = (
        None
        if at is None
        else asking.places(timeless, at, [schema.weights, schema.outcome.std_error])
    )
    places = _places(fit, found) if found else Places.nowhere(schema)
    shown = (
        asking.shown(found, [name for name in schema.shown if name != schema.y]) if found else {}
    )
    rows = np.tile(np.arange(len(places)), len(chances))
    columns = {name: own[rows] for name, own in shown.items()}
    columns = ({"p": chances.repeat(len(places))} if len(chances) > 1 else {}) | columns
    title = (
        f"{chances[0]:g} quantile of {schema.y}"
        if len(chances) == 1
        else f"quantiles of {schema.y}"
    )
    return _inverse(fit, places).quantiles(
        chances.repeat(len(places)), rows, Caption(title, columns)
    )


@dataclass(frozen=True, eq=False)
class _NewRows:
    """Predictive quantiles of a new y. Each normal score is widened by the fit's error."""

    inverse: _Inverse
    rows: Array
    # Adds errors beyond the fit's to the answers at some rows.
    further: Callable[[Answers, Array], Answers] = lambda answers, _: answers

    @property
    def limits(self) -> tuple[float, float]:
        return self.inverse.limits

    def take(self, rows: Array) -> "_NewRows":
        return replace(self, rows=self.rows[rows])

    def quantile(self, level: float, guess: Array) -> Array:
        own = self.inverse.quantiles(
            np.full(len(self.rows), level), self.rows, Caption("")
        )._answers
        own = self.further(own, self.rows)
        return self.inverse(own.estimate * np.sqrt(1 + own.covariance(False)), self.rows)


def _variance(inverse: _Inverse, rows: Array) -> Array:
    """Return the variance of y, computed from its quantiles.

    A survival time's upper tail is unknown, so its standard deviation is taken as half the distance
    between the quantiles at normal scores -1 and 1.
    """
    if inverse.fit.schema.outcome.follow_up:
        low, high = (
            inverse(np.full(len(rows), side), rows).clip(max=1e100) for side in (-1.0, 1.0)
        )
        return (high - low) ** 2 / 4
    y = inverse(_SCORES.repeat(len(rows)), np.tile(rows, len(_SCORES))).reshape(len(_SCORES), -1)
    y, shares = y.clip(-1e100, 1e100), softmax(-(_SCORES**2) / 2)
    return shares @ (y - shares @ y) ** 2


def prediction(
    fit: Answerer, found: Records, places: Places, caption: Caption, replicates: int
) -> Estimates:
    """Return prediction intervals for a family with several predictors (a ``Law``).

    The estimate is the mean or, for a survival time, the median.
    """
    places = replace(places, extras=_places(fit, found).extras)
    inverse, rows = _inverse(fit, places), np.arange(len(places))
    if replicates > 1 and fit.schema.outcome.follow_up:
        raise KernwiseError("Censored times have no mean. Give each time as a reading of its own.")
    if replicates > 1 and (omitted := {*fit.schema.every_column} - places.given):
        raise KernwiseError(f"Replicates share {listing(sorted(omitted))}. Give those in at.")
    if fit.schema.outcome.follow_up:
        centres: Estimates = inverse.quantiles(np.full(len(rows), 0.5), rows, caption)
    else:
        centres = fit.values(fit.on("response"), places, caption)
    noise = _variance(inverse, rows) / replicates
    answers = centres._tangent.with_noise(fresh_labels(len(rows)), noise)
    return Predictions(answers, caption, predictive=cast(Any, _NewRows(inverse, rows)))
