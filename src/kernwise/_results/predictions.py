"""Intervals for a new observation."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from kernwise._design.groups import NEW
from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError
from kernwise._inference.answers import fresh_labels
from kernwise._inference.estimates import Caption, Estimates
from kernwise._io.records import Records
from kernwise._results import asking
from kernwise._results.asking import Places
from kernwise._types import Array

if TYPE_CHECKING:
    from kernwise._results.point_fit import Fit


def _weights(schema: Schema, found: Records) -> Array:
    usual = np.array([schema.mean_weight])
    weight = found.numbers.get(schema.weights or "", usual) / schema.mean_weight
    if weight.min() <= 0:
        raise KernwiseError(
            f"A new observation needs a weight above zero. Correct column {schema.weights!r}, "
            "or leave it out."
        )
    return weight


def _in_new_groups(schema: Schema, places: Places) -> Places:
    """Where a random column is left out, each row is from a group of its own."""
    omitted = [g.name for g in schema.groups if g.random and g.name not in places.given]
    full, strangers = places.full.copy(), dict(places.strangers)
    for name in omitted:
        full[schema.rows_of(name)] = NEW
        strangers[name] = fresh_labels(len(places)) % 2**40 + 2**33
    return replace(places, full=full, given=places.given | {*omitted}, strangers=strangers)


def _spread_left_out(fit: "Fit", places: Places) -> Array:
    """The variance over the data of what the omitted columns add."""
    parts = []
    for values, shares in fit._asker.predictors(places):
        parts.append((values - (values @ shares)[:, None]) ** 2 @ shares)
    return np.concatenate(parts)


def at_points(fit: "Fit", found: Records) -> Estimates:
    schema, model = fit._schema, fit._model
    places = _in_new_groups(schema, Places.of(schema, found))
    points = schema.points(places.full)
    unseen = np.arange(points.shape[1]) >= len(schema.axes)
    points = np.where(unseen & (points == NEW), np.nan, points)
    terms = np.nan_to_num(places.full[list(schema.kept)])
    noise = model.new_noise(points, terms, _weights(schema, found))
    if set(schema.every_column) - {c.name for c in schema.covariates} <= places.given and (
        not schema.twice_used
    ):
        noise = noise + fit._spread_left_out(places.given)
    else:
        noise = noise + _spread_left_out(fit, places)
    answers = fit._answers(places).with_noise(fresh_labels(len(noise)), noise)
    caption = Caption(f"new {schema.y}", asking.shown(found, schema.every_column))
    return fit._checked(answers, caption)
