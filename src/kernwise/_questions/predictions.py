"""Intervals for a new observation."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from kernwise._design.groups import NEW
from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError
from kernwise._families.links import LINKS
from kernwise._families.noise_shape import NoiseShape
from kernwise._families.response import Response
from kernwise._fitting.model import Model
from kernwise._inference.answers import Answers, fresh_labels
from kernwise._inference.estimates import Estimates
from kernwise._inference.predictive import Predictions, Predictive, Student
from kernwise._inference.shown import Caption
from kernwise._io.records import Records
from kernwise._questions import asking, centiles, estimates, scales
from kernwise._questions.answerer import Answerer
from kernwise._questions.asking import Places
from kernwise._questions.omitted import equally_likely
from kernwise._types import Array, Points

_STANDING = 20  # quantiles of the predictor that represent the omitted columns


def _weights(schema: Schema, found: Records) -> Array:
    given = None if schema.outcome.sampled else schema.precisions(found)
    weight = np.ones(1) if given is None else given
    if weight.min() <= 0:
        raise KernwiseError(
            f"A new observation needs a weight above zero. Correct column {schema.weights!r}, "
            "or leave it out."
        )
    return weight


def _totalled(schema: Schema, found: Records) -> Array | None:
    """Return the length of each new row's window if y is a total over it, and otherwise None."""
    if (window := schema.window) is None:
        return None
    given = {window.start, window.end} <= found.numbers.keys()
    if not given and (window.total or window.end in found.numbers):
        raise KernwiseError(
            f"A new row is read over a stretch. Give both {window.start!r} and {window.end!r}."
        )
    if given and (fault := window.fault(found)):
        raise KernwiseError(f"In row {fault[0]} of the question, {fault[1]}")
    return window.lengths(found) if window.total else None


def _in_new_groups(schema: Schema, places: Places) -> Places:
    """Put each row that gives no value for a random column in a new group of its own."""
    omitted = [g.name for g in schema.groups if g.random and g.name not in places.given]
    full, strangers, lacking = places.full.copy(), dict(places.strangers), dict(places.lacking)
    for name in (group.name for group in schema.groups if group.random):
        if (rows := lacking.pop(name, np.full(len(places), name in omitted))).any():
            full[schema.rows_of(name)[0], rows] = NEW
            fresh = fresh_labels(len(places)) % 2**40 + 2**33
            strangers[name] = np.where(rows, fresh, strangers.get(name, 0))
    return replace(
        places, full=full, given=places.given | {*omitted}, strangers=strangers, lacking=lacking
    )


def _spread_left_out(fit: Answerer, places: Places) -> Array:
    """Return, for each row, the variance over the data of what the omitted columns add to f."""
    parts = []
    for values, shares in fit.asker.predictors(places):
        parts.append((values - (values @ shares)[:, None]) ** 2 @ shares)
    return np.concatenate(parts)


def require_response(model: Model, scale: str) -> None:
    if scales.link_for(model, scale) is None and (
        model.response or (model.law and scale == "link")
    ):
        raise KernwiseError(
            "A new observation is on the scale of y. Leave scale out, or ask for value()."
        )


def _cdf(response: Response, size: Array, weight: Array, y: Array, at: Array, rows: Array) -> Array:
    return response.with_weight(weight[rows]).cdf(y, at, size[rows])


def _shaped_cdf(
    shape: NoiseShape,
    mean: Callable[[Array], Array],
    size: Array,
    spread: Array,
    y: Array,
    at: Array,
    rows: Array,
) -> Array:
    return shape.cdf(y, size[rows] * mean(at), spread[rows])


def _shaped(
    model: Model, values: Array, errors: Array, size: Array, noise: Array
) -> Predictive | None:
    """Return the predictive distribution of a Gaussian or robust fit whose noise is not normal.

    ``noise`` is the noise's variance. Return None if the fit has no noise shape.
    """
    if (shape := model.noise_shape) is None:
        return None
    mean = model.response.mean if model.response else LINKS["identity"].mean
    cdf = partial(_shaped_cdf, shape, mean, size, np.sqrt(noise))
    limits = np.full(len(size), shape.least), np.full(len(size), np.inf)
    return Predictive(cdf, np.arange(len(size)), values, errors, limits, False)


def _among_ties(model: Model, fit: Array, noise: Array) -> Student:
    """Join errors of few degrees of freedom to a row's own noise, which has many (Satterthwaite).

    The few are the clusters', and apply to the fit's variance and to the shared noise.
    """
    posterior, total = model.posterior, fit + noise
    shared = np.minimum(posterior.variance * posterior.mixture.solver.dependence.ratio, noise)
    within = model.observed.n - model.settings["clusters"]
    doubt = (fit + shared) ** 2 / posterior.dof + (noise - shared) ** 2 / within
    return Student(np.sqrt(total), total**2 / doubt.clip(1e-300) + 1e-300)


def by_loss(
    model: Model,
    answers: Answers,
    caption: Caption,
    own: Array,
    noise: Array,
    others: Array | float,
) -> Estimates:
    """Return prediction intervals for a fit that has a loss and no family.

    ``noise`` is the noise variance for a normal interval, and ``own`` is that in the noise model.
    ``others`` is the variance that the omitted columns add.
    """
    found = estimates.checked(
        model, answers.with_noise(fresh_labels(len(noise)), noise + others), caption
    )
    errors = np.sqrt((answers.covariance(False) + others).clip(0))
    predictive = _shaped(model, answers.estimate[None], errors, np.ones(len(own)), own)
    if predictive is None and "shared_noise_probability" in model.settings:
        predictive = cast(Any, _among_ties(model, errors**2, noise))
    return Predictions(found._answers, caption, predictive=predictive) if predictive else found


def under_family(
    model: Model,
    means: Estimates,
    errors: Array,
    predictors: Iterable[tuple[Array, Array]],
    size: Array,
    weight: Array,
    at: tuple[Points, Array],
    replicates: int = 1,
) -> Predictions:
    """Return prediction intervals under a family, as quantiles of the predictive distribution.

    ``errors`` are the predictor's standard errors, and ``predictors`` yields its values over the
    omitted columns. ``at`` holds the rows' points and linear terms.
    """
    response, noise = model.response, model.posterior.noise
    assert response is not None
    weight = weight / noise.at(*at) if noise else weight
    values = np.hstack([equally_likely(*part, _STANDING) for part in predictors])
    family, weight = response.distribution, np.broadcast_to(weight, len(size))
    limits = family.limits[0] * size, family.limits[1] * size
    cdf = partial(_cdf, response, size, weight)
    predictive = Predictive(cdf, np.arange(len(size)), values, errors, limits, family.whole)
    each = response.mean(values)
    own = response.with_weight(weight).distribution.variance(each, size) * response.inflation(
        each, size
    )
    answers = means._tangent.with_noise(
        fresh_labels(len(size)), own.mean(axis=0) / replicates + (size * each).var(axis=0)
    )
    shaped = _shaped(model, values, errors, size, family.dispersion / weight)
    return Predictions(answers, means._caption, predictive=shaped or predictive)


def at_points(
    fit: Answerer,
    found: Records,
    linear_spread: Callable[[Collection[str]], float],
    replicates: int = 1,
) -> Estimates:
    """Return prediction intervals at the rows ``found``.

    ``linear_spread`` maps the given columns to the variance that the other linear columns add.

    With ``replicates``, the standard errors are those of their mean, and the bounds are
    meaningless. Replicates share their groups, their cluster and the columns that are left out.
    """
    schema, model, weight = fit.schema, fit.model, _weights(fit.schema, found)
    places = _in_new_groups(schema, Places.of(schema, found))
    ends = [schema.window.end] if schema.window else []
    caption = Caption(f"new {schema.y}", asking.shown(found, [*schema.shown, *ends]))
    if model.law:
        return centiles.prediction(fit, found, places, caption, replicates)
    lengths = _totalled(schema, found)
    if schema.window and lengths is not None:
        places = replace(places, extras=places.extras | {"size": lengths})
        weight = weight * schema.window.precision(lengths) if schema.window.divides else weight
    points = schema.points(places.full)
    unseen = np.arange(points.shape[1]) >= len(schema.axes)
    at = (
        np.where(unseen & (points == NEW), np.nan, points),
        np.nan_to_num(places.full[list(schema.kept)]),
    )
    if model.response is not None:
        means = fit.values(fit.on("response"), places, caption)
        errors = np.sqrt(fit.asker.answers(fit.asker.ask(places)).covariance(False))
        predictors = fit.asker.predictors(places)
        return under_family(model, means, errors, predictors, places.size, weight, at, replicates)
    weight = weight * replicates
    own, noise = model.own_noise(*at, weight), model.new_noise(*at, weight)
    if schema.spread:  # average the variance itself over the omitted columns, not its log
        each = fit.on("link", "spread").predictors(places)
        own = noise = np.concatenate([np.exp(2 * logs) @ shares for logs, shares in each]) / weight
    whole = {
        *schema.names,
        *(group.name for group in schema.groups),
    } <= places.given and not places.lacking
    others = linear_spread(places.given) if whole else _spread_left_out(fit, places)
    answers = fit.answers(fit.asker, places)
    if lengths is None:
        return by_loss(model, answers, caption, own, noise, others)
    answers = answers.with_noise(fresh_labels(len(noise)), noise + others)
    return estimates.checked(model, answers.take(np.arange(len(lengths)), lengths), caption)
