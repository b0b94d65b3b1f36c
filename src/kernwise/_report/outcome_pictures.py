"""The picture that each kind of outcome calls for: survival curves, stacked chances or centiles."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from kernwise._errors import collected_warnings
from kernwise._io.rows import Block
from kernwise._present import plots
from kernwise._present.report import Picture
from kernwise._questions.centiles import centile_lines
from kernwise._questions.points import PointQuestions
from kernwise._types import Array

_CENTILES = (0.03, 0.1, 0.5, 0.9, 0.97)
_INPUTS, _LEVELS, _POINTS = 6, 4, 60  # that have pictures; that have curves; and on a grid


def life_table(rows: Block, codes: Array, lengths: Array) -> Array:
    """From rows of spans: at each span's end, the chance of no event and then that of each event.

    It is Kaplan and Meier's estimate, with the events and the time at risk of each span together.
    """
    at_risk = np.bincount(codes, rows.weighted(rows.size), len(lengths)).clip(1e-300)  # type: ignore[arg-type]
    kinds = range(1, max(int(rows.y.max()), 1) + 1)
    hazards = (
        np.array(
            [np.bincount(codes, rows.weighted(1.0 * (rows.y == k)), len(lengths)) for k in kinds]
        )
        * lengths
        / at_risk
    )
    none = np.exp(-(total := hazards.sum(axis=0)).cumsum())
    each = (-np.diff(none, prepend=1.0) * hazards / total.clip(1e-300)).cumsum(axis=1)
    return np.vstack([none, each])


def _band(ax: Axes, x: Array, found: Any, k: int, label: str) -> Any:
    colour = colormaps["tab10"](k % 10)
    ax.fill_between(x, found.low, found.high, color=colour, alpha=0.2, lw=0)
    ax.plot(x, found.estimate, color=colour, label=f" {plots.literal(label)[:24]}")
    return colour


def _survival(fit: PointQuestions, by: str | None, ax: Axes) -> None:
    schema, rows = fit._schema, fit._model.observed.sample
    follow_up: Any = schema.outcome.follow_up
    knots, k = np.array(follow_up.knots), schema.place(schema.y)
    spans = knots.searchsorted(schema.axes[k].unscaled(rows.x[:, k])) - 1
    times = np.linspace(knots[0], knots[-1], _POINTS)
    marks: dict[str, Any] = {"marker": ".", "linestyle": "", "markersize": 5}
    if by is None:
        observed = life_table(rows, spans, np.diff(knots))
        events = follow_up.events if len(follow_up.events) > 1 else [None]
        for j, event in enumerate(events):
            at = {schema.y: times} | ({follow_up.status: event} if event else {})
            colour = _band(ax, times, fit.value(at), j, event or "fitted")
            ax.plot(knots[1:], observed[j + 1 if event else 0], color=colour, **marks)
        ax.plot([], [], color=plots.DATA, label="life table", **marks)
    for j, level in enumerate(schema.levels[by] if by else ()):
        _band(ax, times, fit.value({schema.y: times, by: level}), j, level)
    competing = by is None and len(follow_up.events) > 1
    ax.set(
        xlabel=plots.literal(schema.y),
        ylabel="chance of the event" if competing else "chance of no event",
    )
    plots.legend_above(ax)


def _legend_of_levels(fit: PointQuestions) -> tuple[Array, list[str]]:
    """Return each level's colour and label."""
    levels = fit._schema.outcome.classes
    colours = (
        colormaps["viridis"](np.linspace(0.1, 0.95, len(levels)))
        if fit._model.settings["family"] == "ordered"
        else colormaps["tab20"](2 * np.arange(len(levels)) % 20)
    )
    return colours, [f" {plots.literal(level)[:20]}" for level in levels]


def _as_chances(ax: Axes, fit: PointQuestions) -> None:
    ax.set(ylim=(0, 1), ylabel=plots.wrapped(f"chance of each {fit._schema.y}"))
    plots.legend_above(ax)


def stacked_bars(ax: Axes, fit: PointQuestions, name: str, x: Any, chances: Array) -> None:
    """Draw a bar for each label in x. ``chances`` is (levels of y, bars)."""
    bars = [plots.literal(label)[:12] for label in x]
    layers = zip(chances, chances.cumsum(axis=0) - chances, *_legend_of_levels(fit), strict=True)
    for own, below, colour, label in layers:
        ax.bar(bars, own, bottom=below, color=colour, label=label)
    ax.set_xlabel(plots.literal(name))
    _as_chances(ax, fit)


def _stacked(fit: PointQuestions, name: str, ax: Axes) -> None:
    schema, labelled = fit._schema, name in fit._schema.labelled
    x = np.array(schema.levels[name][:20], object) if labelled else fit.grid(_POINTS, name)[name]
    chances = np.array([fit._mean({name: x, schema.y: level}) for level in schema.outcome.classes])
    if labelled:
        stacked_bars(ax, fit, name, x, chances)
        return
    colours, labels = _legend_of_levels(fit)
    ax.stackplot(plots.drawable(x), chances, colors=colours, labels=labels)
    plots.label_axis(ax.xaxis, name, x)
    ax.margins(x=0)
    _as_chances(ax, fit)


def _centiles(fit: PointQuestions, name: str, ax: Axes) -> None:
    schema, rows, grid = fit._schema, fit._model.observed.sample, fit.grid(_POINTS, name)
    plots.add_points(
        ax, schema.columns(rows.x)[name], rows.y / (1 if rows.size is None else rows.size)
    )
    x = plots.drawable(grid[name])
    for level, own in zip(_CENTILES, centile_lines(fit._answerer, _CENTILES, grid), strict=True):
        ax.plot(x, own, color=plots.CURVE, linewidth=2 if level == 0.5 else 1)
        ax.annotate(f" {100 * level:g}%", (x[-1], own[-1]), fontsize="x-small", va="center")
    ax.margins(x=0.08)
    plots.label_axis(ax.xaxis, name, grid[name])
    ax.set_ylabel(plots.wrapped(f"centiles of {schema.y}"))
    plots.with_glyphs(ax)


def _quietly(draw: Callable[[Axes], None], ax: Axes) -> None:
    with collected_warnings():  # about a grid, which is no question of the user's
        draw(ax)


def pictures(fit: PointQuestions, names: list[str]) -> list[Picture]:
    """For a fit with a law. ``names`` are its columns, with the most relevant first."""
    schema, each = fit._schema, []
    factors = [n for n in names if n in schema.labelled]
    if schema.outcome.follow_up:
        each = [
            (
                "The fitted curve, averaged over the rows, beside their life table.",
                partial(_survival, fit, None),
            )
        ]
        few = [name for name in factors if len(schema.levels[name]) <= _LEVELS][:2]
        each += [
            (
                f"The fitted curve for each level of {name}, averaged over the rows.",
                partial(_survival, fit, name),
            )
            for name in few
        ]
    elif schema.outcome.classes:
        shown = [name for name in names if name in factors or name in schema.inputs][:_INPUTS]
        each = [
            (f"By {name}, with the other columns averaged.", partial(_stacked, fit, name))
            for name in shown
        ]
    else:
        shown = [name for name in names if name in schema.inputs][:_INPUTS]
        others = ", over the other columns" * (len(names) > 1)
        each = [
            (f"Centiles along {name}{others}.", partial(_centiles, fit, name)) for name in shown
        ]
    return [Picture(caption, partial(_quietly, draw)) for caption, draw in each]


def term_panel(fit: PointQuestions, number: int, ax: Axes) -> Axes:
    """A curve on the link scale: one for each class or event, or for each level of its ``by``."""
    term = fit._schema.terms[number]
    with collected_warnings():
        found = fit.term(term.name)
    if term.columns == (fit._schema.y,):  # in log time, the band at the very start has no bottom
        found = found[
            found._caption.inputs[fit._schema.y] > found._caption.inputs[fit._schema.y].min()
        ]
    inputs, name = found._caption.inputs, term.columns[0]
    others = [own for column, own in inputs.items() if column != name]
    if len(term.columns) > 1 or name in fit._schema.labelled:
        first = (
            np.flatnonzero(inputs[fit._schema.asked[0]] == inputs[fit._schema.asked[0]][0])
            if fit._answerer.contrasts
            else slice(None)
        )
        return found[first].plot(ax)
    joined = [", ".join(own) for own in zip(*others, strict=True)]
    labels = np.array(joined) if joined else np.full(len(found), None)
    nothing, bounds = (np.empty(0), np.empty(0)), (found.estimate, found.low, found.high)
    curves = [
        plots.Trace(level, inputs[name][rows], tuple(own[rows] for own in bounds), nothing)
        for level in dict.fromkeys(labels.tolist())
        for rows in [labels == level]
    ]
    breaks = fit._schema.units[name].restore(np.array(term.breaks))
    return plots.plot_term(ax, curves, breaks, (name, f"effect on {fit._subject(None)}", ""))
