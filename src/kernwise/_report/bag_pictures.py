"""Bags' labels beside their held-out predictions, for an outcome that is fitted by a sum."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from kernwise._present import plots
from kernwise._questions.points import PointQuestions
from kernwise._report.outcome_pictures import life_table, stacked_bars
from kernwise._types import Array

_THIRDS = ("low", "middle", "high")


def _by_risk(ax: Axes, fit: PointQuestions, log_hazards: Array) -> None:
    """Draw the life table of each third of the bags, by held-out hazard."""
    schema, ((places, rows),) = fit._schema, fit._model.blocks()
    follow_up: Any = schema.outcome.follow_up
    knots, k = np.array(follow_up.knots), schema.place(schema.y)
    spans = knots.searchsorted(schema.axes[k].unscaled(rows.x[:, k])) - 1
    thirds = np.nanquantile(log_hazards, [1 / 3, 2 / 3]).searchsorted(log_hazards[places])
    for third in np.unique(thirds).tolist():
        own = np.flatnonzero(thirds == third)
        lasting = life_table(rows.take(own), spans[own], np.diff(knots))[0, : spans[own].max() + 1]
        label, colour = f"{_THIRDS[third]} risk", colormaps["tab10"](third)
        ax.plot(knots[: len(lasting) + 1], [1, *lasting], color=colour, label=label)
    ax.set(xlabel=plots.literal(schema.y), ylabel="share without an event")
    plots.legend_above(ax)


def held_out_picture(ax: Axes | None, fit: PointQuestions, predicted: Array, own: Array) -> Axes:
    """``own`` holds each level's chance or a log hazard. Bags are in the order of the table."""
    schema, ((places, rows),), y = fit._schema, fit._model.blocks(), fit._schema.y
    ax = plots.axes_or_new(ax)
    if schema.outcome.follow_up:
        _by_risk(ax, fit, own[0])
    elif schema.outcome.classes:
        seen = np.unique(rows.y).astype(int).tolist()
        chances = np.array([own[:, places[rows.y == k]].mean(axis=1) for k in seen]).T
        stacked_bars(ax, fit, f"{y} observed", [schema.outcome.classes[k] for k in seen], chances)
    else:
        names = f"{y} predicted without the bag's fold", f"{y} observed"
        plots.plot_against(ax, predicted[places], rows.y + schema.level, names, diagonal=True)
    return ax
