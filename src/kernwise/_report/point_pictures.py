"""Pictures of a fit to points."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from kernwise._design.schema import Schema
from kernwise._errors import collected_warnings
from kernwise._families.response import size_of
from kernwise._inference.estimates import Estimates
from kernwise._inference.shown import Caption
from kernwise._io.rows import Block
from kernwise._present.plots import add_points, binned, plot_against
from kernwise._questions.asking import Places
from kernwise._questions.optima import ABOVE_ZERO
from kernwise._questions.points import PointQuestions
from kernwise._types import Array, Order


def _at(schema: Schema, points: Array) -> Places:
    return Places.nowhere(schema).moved(schema, dict(enumerate(points.T)))


def section(fit: PointQuestions, along: list[int], order: Order = ()) -> Estimates:
    """f or a slope along one or two inputs, with the others at their medians."""
    schema, model, asker = fit._schema, fit._model, fit._answerer.on("response")
    count = 200 if len(along) == 1 else 40
    if len(schema.varied) == 1:  # enough to draw every turn
        count = min(max(count, int(4 * model.posterior.mixture.dimension)), 1500)
    side = np.linspace(-0.5, 0.5, count)
    if any(order) and schema.axes[along[0]].warp == "sqrt" and schema.axes[along[0]].low == 0:
        side = np.linspace(ABOVE_ZERO, 0.5, count)
    middle = np.median(schema.widened(model.observed.sample.x), axis=0)[: len(schema.axes)]
    points = np.tile(middle, (len(side) ** len(along), 1))
    for k, values in zip(along, np.meshgrid(*[side] * len(along), indexing="ij"), strict=True):
        points[:, k] = values.ravel()
    places = _at(schema, points)
    inputs = {schema.names[k]: schema.columns(points)[schema.names[k]] for k in along}
    caption = Caption(
        fit._answerer.quantity(asker, order),
        inputs,
        any(order),
        partial(fit._answerer.support, points),
    )
    with collected_warnings():  # about the corners of the box
        found = (
            Estimates(asker.answers(asker.ask(places, order)), caption)
            if any(order)
            else fit._answerer.values(asker, places, caption)
        )
    return found.interval(simultaneous=len(along) == 1)


def against_fitted(ax: Axes | None, rows: Block, expected: Array, subject: str) -> Axes:
    """Under a family, whose single rows show little."""
    size = size_of(rows) + np.zeros(len(rows))
    fitted, observed = binned(expected / size, rows.y / size, size)
    names = f"fitted {subject}", "observed, in bins of rows"
    return plot_against(ax, fitted, observed, names, diagonal=True)


def overview(fit: PointQuestions, ax: Axes | None) -> Axes:
    schema, model, asker = fit._schema, fit._model, fit._answerer.asker
    sample = model.observed.sample
    sample = sample.take(np.sort(sample.shuffled[:3000]))
    residuals, observed = model.residuals(sample), sample.y + schema.level
    drawable = bool(schema.inputs) and len(schema.varied) <= 2
    if model.response and not drawable:
        return against_fitted(
            ax,
            model.observed.sample,
            model.expected(model.observed.sample),
            fit._subject(model.response.scale),
        )
    if not drawable:
        return plot_against(
            ax, observed - residuals, observed, (f"fitted {schema.y}", schema.y), diagonal=True
        )
    ax = section(fit, schema.varied).plot(ax)
    points = schema.widened(sample.x)
    inputs = [schema.columns(points)[schema.names[k]] for k in schema.varied]
    if len(inputs) == 2:
        return add_points(ax, inputs[0], inputs[1], "white")
    if not (schema.covariates or schema.outcome.offset):
        return add_points(ax, inputs[0], observed)
    observed = residuals + asker.estimates(asker.ask(_at(schema, points)))
    return add_points(ax, inputs[0], observed, label="rows, adjusted for the other columns")
