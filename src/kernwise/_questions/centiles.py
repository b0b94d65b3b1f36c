"""``cdf``, ``quantile`` and the predictions of a law, for fits to points."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from scipy.special import ndtri, softmax

from kernwise._errors import KernwiseError, listing
from kernwise._inference.answers import Answers, fresh_labels
from kernwise._inference.estimates import Estimates
from kernwise._inference.predictive import Predictions
from kernwise._inference.shown import Caption
from kernwise._io.records import Records
from kernwise._questions import asking
from kernwise._questions.answerer import Answerer
from kernwise._questions.asking import Places
from kernwise._questions.measured import Evaluated, Measured
from kernwise._questions.quantile_function import (
    QuantileFunction,
    Quantiles,
    asked_chances,
    cdf_of,
    noise_precision,
    unsure_cdf,
)
from kernwise._runtime.limits import require_memory
from kernwise._types import Array

# Normal scores of the quantiles from which a variance is computed.
_SCORES = np.linspace(-3.6, 3.6, 13)


def _precision(fit: Answerer, places: Places) -> Array:
    """Return the relative precision of each row's noise."""
    schema, weight = fit.schema, places.extras.get("weight", np.ones(len(places)))
    if schema.spread or fit.model.law:
        return weight
    at = schema.points(places.full), np.nan_to_num(places.full[list(schema.kept)])
    return noise_precision(fit.model, at, weight)


def _asker(fit: Answerer) -> Measured:
    model = fit.model
    if fit.schema.window:
        raise KernwiseError(
            "A fit to stretches has no distribution of y at a place. Fit without until, or ask "
            "for value()."
        )
    asker = replace(fit.measuring(cdf_of(model)), precision=partial(_precision, fit))
    if model.law is None and model.settings["link"] == "identity":
        asker = replace(
            asker, units=np.array([model.posterior.variance**0.5 + 1e-300, 1.0])[: len(fit.parts)]
        )
    fitted = fit.schema.spread and not model.noise_shape  # whose error its predictor holds
    return asker if fitted else replace(asker, unsure=unsure_cdf(model))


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
    """The distribution of y at some asked rows of a fit to points."""

    fit: Answerer
    asker: Measured
    places: Places

    def _evaluated(self) -> list[tuple[Array, Evaluated]]:
        follow_up, found = self.fit.schema.outcome.follow_up, []
        for rows, places in (
            self.places.alike()
            if self.places.lacking
            else [(np.arange(len(self.places)), self.places)]
        ):
            places, start = (
                self.at(places, np.full(len(places), follow_up.edges[0] if follow_up else 0.0)),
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

    def at(self, places: Places, y: Array) -> Places:
        schema = self.fit.schema
        if not schema.outcome.follow_up:
            return replace(places, extras=places.extras | {"y": y})
        return places.moved(
            schema, {schema.place(schema.y): schema.axes[schema.place(schema.y)].scaled(y)}
        )

    @cached_property
    def function(self) -> QuantileFunction:
        schema = self.fit.schema
        cdf, follow_up = self.asker.reading.function, schema.outcome.follow_up
        return QuantileFunction(self.fit.model, schema.level, cdf, self._evaluated(), follow_up)

    def _chances(self, y: Array, rows: Array) -> Answers:
        return self.asker.answers(self.asker.ask(self.at(self.places.take(rows), y)))

    def quantiles(self, chances: Array, rows: Array, caption: Caption) -> Quantiles:
        return self.function.estimates(chances, rows, self._chances, caption)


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
    return [inverse.function(np.full(len(rows), ndtri(chance)), rows) for chance in chances]


def quantile(fit: Answerer, p: Any, at: Any) -> Estimates:
    schema = fit.schema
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
    asked = asked_chances(p, schema.y, len(places), shown)
    return _inverse(fit, places).quantiles(*asked)


@dataclass(frozen=True, eq=False)
class _NewRows:
    """Predictive quantiles of a new y. Each normal score is widened by the fit's error."""

    inverse: _Inverse
    rows: Array
    # Adds errors beyond the fit's to the answers at some rows.
    further: Callable[[Answers, Array], Answers] = lambda answers, _: answers

    @property
    def limits(self) -> tuple[float, float]:
        return self.inverse.function.limits

    def take(self, rows: Array) -> "_NewRows":
        return replace(self, rows=self.rows[rows])

    def with_errors(self, further: Callable[[Answers, Array], Answers], _: Array) -> "_NewRows":
        return replace(self, further=further)

    def quantile(self, level: float, guess: Array) -> Array:
        own = self.inverse.quantiles(
            np.full(len(self.rows), level), self.rows, Caption("")
        )._answers
        own = self.further(own, self.rows)
        return self.inverse.function(own.estimate * np.sqrt(1 + own.covariance(False)), self.rows)


def _variance(inverse: _Inverse, rows: Array) -> Array:
    """Return the variance of y, computed from its quantiles.

    A survival time's upper tail is unknown, so its standard deviation is taken as half the distance
    between the quantiles at normal scores -1 and 1.
    """
    if inverse.fit.schema.outcome.follow_up:
        low, high = (
            inverse.function(np.full(len(rows), side), rows).clip(max=1e100) for side in (-1.0, 1.0)
        )
        return (high - low) ** 2 / 4
    y = inverse.function(_SCORES.repeat(len(rows)), np.tile(rows, len(_SCORES))).reshape(
        len(_SCORES), -1
    )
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
