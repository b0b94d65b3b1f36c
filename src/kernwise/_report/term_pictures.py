"""One panel a term."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter

from kernwise._design.smooth import Smooth
from kernwise._families.response import size_of
from kernwise._fitting.model import Model
from kernwise._io.frames import zone_named
from kernwise._io.rows import Block
from kernwise._present import plots
from kernwise._questions import asking, contrasts
from kernwise._questions.asking import Places
from kernwise._questions.omitted import stands_alone
from kernwise._questions.points import PointQuestions
from kernwise._report import outcome_pictures, point_pictures
from kernwise._report.overview import by_relevance, columns_by_relevance
from kernwise._types import Array

_TICKS = {"day": "%H:%M", "week": "%a", "year": "%b"}
_PANELS, _BARS, _LINES = 12, 25, 7  # terms, apart from pairs; and levels in one panel
_ROWS, _LATTICE = 2000, 1600  # points that are drawn


def _filled(fit: PointQuestions, number: int, x: Array) -> Array:
    """Which training points have a value in each of a term's columns."""
    schema = fit._schema
    flags = [schema.flag(name) for name in schema.terms[number].columns if name in schema.fills]
    return np.asarray(~x[:, flags].any(axis=1))


def _partial_residuals(fit: PointQuestions, number: int) -> tuple[Array, Array, Array]:
    """Some training points, the term at each, and that plus what the whole fit leaves."""
    schema, sample, mixture = fit._schema, fit._model.observed.sample, fit._model.posterior.mixture
    rows = np.sort(sample.shuffled[_filled(fit, number, sample.x)[sample.shuffled]][:_ROWS])
    few = mixture.rows.sample.take(rows)
    full = schema.full_at(schema.widened(few.x))
    if (by := schema.terms[number].by) and by not in schema.labelled:
        full[schema.rows_of(by)] = np.nan
    own = fit._answerer.asker.estimates(
        fit._answerer.asker.term(Places(full, frozenset(schema.every_column)), number)
    )
    if fit._model.response or fit._model.law:
        return few.x, own, own + few.y - mixture.fitted()(few)
    return few.x, own, own + fit._model.residuals(sample.take(rows))


def _in_first_cycle(fit: PointQuestions, number: int, x: Array) -> Array:
    """The points, moved into the cycle that the panel shows. A stretch stands at its middle."""
    own, x = replace(fit._schema, terms=(fit._schema.terms[number],)), x.copy()
    if own.window:
        x[:, own.place(own.window.start)] += x[:, -1] / 2
    for k in map(own.place, own.inputs):
        if cycle := own.cycle(k):
            x[:, k] = ((x[:, k] + 0.5 + 1e-12) % cycle).round(10) - 0.5
    return x


def _surface(fit: PointQuestions, number: int, ax: Axes, title: str) -> Axes:
    schema, term = fit._schema, fit._schema.terms[number]
    x, own, partial = _partial_residuals(fit, number)
    if len(term.columns) > 2:
        return plots.plot_against(ax, own, partial, (title, "partial residual"), diagonal=True)
    grid, inputs = (
        contrasts.term_grid(fit._answerer, number, _LATTICE),
        schema.columns(_in_first_cycle(fit, number, x)),
    )
    lattice = {name: grid[name][:_LATTICE] for name in term.columns}
    values, points = (
        fit.term(term.name, lattice).estimate,
        schema.full(asking.places(schema, lattice))[1:].T,
    )
    plots.plot_estimates(
        ax, lattice, (values,) * 3, title, "", False, lambda: fit._answerer.support(points)
    )
    return plots.add_points(ax, inputs[term.columns[0]], inputs[term.columns[1]], "white")


def _observed_means(
    model: Model, rows: Block, x: Array, curve: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Proportions or rates in bins, moved by what the other columns add to the fit there."""
    size = size_of(rows) + np.zeros(len(rows))
    moved = np.interp(x, *curve) + model.residuals(rows) / size
    places, means = plots.binned(x, moved, size)
    limits: Any = model.response and model.response.distribution.limits
    return places, means.clip(*limits)


def _curves(fit: PointQuestions, number: int) -> list[plots.Trace]:
    """Under a family they are means, since its single residuals show little."""
    schema, term, model = fit._schema, fit._schema.terms[number], fit._model
    name = next(column for column in term.columns if schema.place(column) in schema.varied)
    k, size = schema.place(name), int(np.clip(6 * fit._answerer.asker.dimension, 200, 1500))
    grid, axis, curves = contrasts.term_grid(fit._answerer, number, size), schema.axes[k], []
    if model.response and stands_alone(schema, term):
        found = fit.value(grid)
    else:
        found = fit.term(term.name, grid)
        if model.response:  # with the rest of the predictor at its average
            found = (found + fit.average(scale="link")).transform(model.response.scale.mean)
    levels = grid.get(term.by or "", np.full(len(found), None))
    x, _, partial = (
        (model.observed.sample.x,) * 3 if model.response else _partial_residuals(fit, number)
    )
    codes = x[:, schema.place(term.by)] if term.by in grid else np.zeros(len(x))
    codes = np.where(_filled(fit, number, x), codes, -1)
    shown = _in_first_cycle(fit, number, x) if schema.summed else x
    for code, level in enumerate(dict.fromkeys(levels)):
        bounds = tuple(bound[levels == level] for bound in (found.estimate, found.low, found.high))
        places, points = schema.widened(shown)[codes == code, k], partial[codes == code]
        if model.response:
            rows = model.observed.sample.take(np.flatnonzero(codes == code))
            line = replace(schema, terms=(term,)).evenly(k, size), bounds[0]
            places, points = _observed_means(model, rows, places, line)
        places = axis.unit.restore(axis.unscaled(places))
        curves.append(plots.Trace(level, grid[name][levels == level], bounds, (places, points)))
    return curves


def _points_name(fit: PointQuestions) -> str:
    response, schema = fit._model.response, fit._schema
    if response is None:
        return "partial residuals"
    kind = (
        "proportions"
        if response.distribution.limits[1] == 1
        else "rates"
        if schema.outcome.exposure
        else "means"
    )
    own = {*schema.terms[0].columns, schema.terms[0].by}
    adjusted = len(schema.terms) > 1 or schema.outcome.offset or {*schema.every_column} - own
    return f"binned {kind}" + (", adjusted" if adjusted else "")


def _commonest(fit: PointQuestions, name: str, count: int) -> Array:
    """Of a column's levels, in their own order."""
    codes = fit._model.observed.sample.x[:, fit._schema.place(name)].astype(int)
    common = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:count])
    return np.array(fit._schema.levels[name], dtype=object)[common]


def _of_levels(fit: PointQuestions, term: Smooth, ax: Axes, title: str) -> Axes:
    """A bar for each level or pair of levels. Along a column of numbers, a line for each level."""
    schema = fit._schema
    factors = [name for name in term.columns if name in schema.labelled]
    numbers = [name for name in term.columns if name not in factors]
    most = _BARS if len(term.columns) == 1 else _LINES if numbers else int(_BARS**0.5)
    each = [_commonest(fit, name, most) for name in factors]
    each += [fit.grid(100, name)[name] for name in numbers]
    at = dict(zip(factors + numbers, map(np.ravel, np.meshgrid(*each, indexing="ij")), strict=True))
    found = fit.term(term.name, at)
    bounds = found.estimate, found.low, found.high
    if any(len(schema.levels[name]) > most for name in factors):
        title += " (commonest)"
    if not numbers:
        plots.plot_estimates(ax, at, bounds, "", "", True).set_xlabel(plots.wrapped(title))
        ax.tick_params(axis="y", labelsize="x-small" if len(found) > 12 else "small")
        return ax
    nothing, rows = (np.empty(0), np.empty(0)), np.arange(len(found)).reshape(len(each[0]), -1)
    curves = [
        plots.Trace(level, each[1], tuple(own[some] for own in bounds), nothing)
        for level, some in zip(each[0], rows, strict=True)
    ]
    return plots.plot_term(ax, curves, np.empty(0), (numbers[0], title, ""))


def panel(fit: PointQuestions, number: int, ax: Axes) -> Axes:
    schema, term, response = fit._schema, fit._schema.terms[number], fit._model.response
    title = f"{term.name}: effect on {fit._subject(None)}"
    columns = [name for name in term.columns if schema.place(name) in schema.varied]
    title = f"effect on {fit._subject(None)}" if term.kind != "smooth" or schema.sparse else title
    if fit._model.law and (fit._answerer.contrasts or (len(columns) == len(term.columns) == 1)):
        return outcome_pictures.term_panel(fit, number, ax)
    if {*term.columns} & {*schema.labelled}:
        return _of_levels(fit, term, ax, title)
    if len(columns) > 1:
        return _surface(fit, number, ax, title)
    if response:
        title = fit._subject(response.scale)
    breaks = schema.units[columns[0]].restore(np.array(term.breaks))
    plots.plot_term(ax, _curves(fit, number), breaks, (columns[0], title, _points_name(fit)))
    if schema.units[columns[0]].kind == "date" and term.period[0] in _TICKS:
        ax.xaxis.set_major_formatter(
            DateFormatter(
                _TICKS[str(term.period[0])], zone_named(schema.units[columns[0]].zone or "UTC")
            )
        )
    return ax


def drawn(fit: PointQuestions) -> list[int]:
    """The most relevant terms, and every pair."""
    terms, order = fit._schema.terms, by_relevance(fit)
    first = [k for k in order if terms[k].kind != "pair"][:_PANELS]
    return [k for k in order if k in first or terms[k].kind == "pair"]


def panels(fit: PointQuestions, ax: Any) -> Any:
    """Of a fit that chose its own inputs, only the most relevant terms."""
    numbers = drawn(fit) if fit._schema.left_out is not None else range(len(fit._schema.terms))
    axes = plots.panel_axes(ax, len(numbers))
    for number, own in zip(numbers, axes, strict=True):
        panel(fit, number, own)
    return axes[0] if len(axes) == 1 else axes


def overview(fit: PointQuestions, ax: Any = None) -> Any:
    """A panel for each term, or the one picture of one kernel."""
    schema = fit._schema
    if fit._model.law and (each := outcome_pictures.pictures(fit, columns_by_relevance(fit))):
        axes = plots.panel_axes(ax, len(each))
        for picture, own in zip(each, axes, strict=True):
            picture.draw(own)
        return axes[0] if len(axes) == 1 else axes
    if schema.terms and (schema.summed or (fit._model.response and len(schema.varied) == 1)):
        return panels(fit, ax)
    return point_pictures.overview(fit, ax)
