"""Pictures of a fit to points."""

import numpy as np
from matplotlib.axes import Axes

from kernwise._design.schema import Schema
from kernwise._inference.estimates import Caption, Estimates
from kernwise._present.plots import add_points, plot_against
from kernwise._results.asker import Asker
from kernwise._results.asking import Places, quantity
from kernwise._types import Array, Order


def _at(schema: Schema, points: Array) -> Places:
    return Places.nowhere(schema).moved(schema, dict(enumerate(points.T)))


def section(asker: Asker, along: list[int], order: Order = ()) -> Estimates:
    """f or a slope along one or two inputs, with the others at their medians."""
    schema, model = asker.schema, asker.model
    count = 200 if len(along) == 1 else 40
    if len(schema.varied) == 1:  # enough to draw every turn
        count = min(max(count, int(4 * model.posterior.mixture.dimension)), 1500)
    side = np.linspace(-0.5, 0.5, count)
    if any(order) and schema.axes[along[0]].warp == "sqrt" and schema.axes[along[0]].low == 0:
        side = np.linspace(-0.47, 0.5, count)  # which has no slope at zero
    middle = np.median(schema.widened(model.observed.sample.x), axis=0)
    points = np.tile(middle, (len(side) ** len(along), 1))
    for k, values in zip(along, np.meshgrid(*[side] * len(along), indexing="ij"), strict=True):
        points[:, k] = values.ravel()
    answers = asker.answers(asker.ask(_at(schema, points), order))
    inputs = {schema.names[k]: schema.columns(points)[schema.names[k]] for k in along}
    return Estimates(answers, Caption(quantity(schema, order), inputs, any(order))).interval(
        simultaneous=len(along) == 1
    )


def overview(asker: Asker, ax: Axes | None) -> Axes:
    schema, model = asker.schema, asker.model
    sample = model.observed.sample
    sample = sample.take(np.sort(sample.shuffled[:3000]))
    residuals, observed = model.residuals(sample), sample.y + schema.level
    if len(schema.varied) > 2:
        return plot_against(
            ax, observed - residuals, observed, (f"fitted {schema.y}", schema.y), diagonal=True
        )
    ax = section(asker, schema.varied).plot(ax)
    points = schema.widened(sample.x)
    inputs = [schema.columns(points)[schema.names[k]] for k in schema.varied]
    if len(inputs) == 2:
        return add_points(ax, inputs[0], inputs[1], "white")
    if schema.covariates:  # show the rows as they would be at the linear columns' means
        observed = residuals + asker.estimates(asker.ask(_at(schema, points)))
    return add_points(ax, inputs[0], observed)
