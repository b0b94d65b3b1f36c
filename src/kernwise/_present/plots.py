"""Plots on Matplotlib axes. None of them changes Matplotlib's settings."""

import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from kernwise._errors import KernwiseError
from kernwise._present.fonts import with_glyphs
from kernwise._present.tables import plain, printable
from kernwise._types import Array

CURVE, RISE, FALL, MARK, DATA = "#1f5fa8", "#1b9e77", "#d95f02", "#a01a58", "#707780"
_DRAWN, _BINS = 3000, 40  # data points, and bins of them
_LINE = 38  # letters that fit along a y axis


def literal(text: str) -> str:
    """Users' text, kept from being read as mathematics."""
    return printable(text).replace("$", r"\$")


def wrapped(text: str) -> str:
    return textwrap.fill(literal(text), _LINE)


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def panel_axes(ax: Any, count: int) -> Array:
    """So many Axes: new ones, or the first of those given."""
    if ax is None:
        from matplotlib import pyplot

        across = 2 if count == 4 else min(count, 3)
        down = -(-count // across)
        figure = pyplot.figure(figsize=(4.8 * across, 3.8 * down), layout="constrained")
        ax = [figure.add_subplot(down, across, k + 1) for k in range(count)]
    if np.size(ax) < count:
        raise KernwiseError(f"This plot has {count} panels. Give that many Axes, or none.")
    return np.ravel(ax)[:count]


def drawable(values: Any) -> Array:
    """Durations in days, which Matplotlib cannot place itself."""
    values = np.asarray(values)
    if values.dtype.kind == "m" or hasattr(values.flat[0], "total_seconds"):
        return values.astype("m8[us]") / np.timedelta64(1, "D")
    return values


def _ordered(values: Array) -> bool:
    return not isinstance(values[0], str)


def label_axis(axis: Any, name: str, values: Array) -> None:
    from matplotlib import dates

    axis.set_label_text(literal(name) + (" (days)" if values.dtype.kind == "m" else ""))
    if values.dtype.kind == "f" and np.abs(values).max() >= 1e4:  # whose labels are long
        axis.get_major_locator().set_params(nbins=5)
    if values.dtype.kind in "MO":
        zone = getattr(values[0], "tzinfo", None)
        axis.set_major_locator(ticks := dates.AutoDateLocator(zone, minticks=3, maxticks=8))
        axis.set_major_formatter(dates.ConciseDateFormatter(ticks, tz=zone))


def _curve(ax: Axes, x: Array, bounds: tuple[Array, ...], label: str, signed: bool) -> None:
    order = np.argsort(x)
    x, (estimate, low, high) = drawable(x[order]), (values[order] for values in bounds)
    ax.fill_between(x, low, high, color=CURVE, alpha=0.2, linewidth=0, label=label)
    ax.plot(x, estimate, color=CURVE, label="estimate")
    if signed:
        ax.axhline(0, color=DATA, linewidth=0.8)
        for sure, colour, word in ((low > 0, RISE, "above"), (high < 0, FALL, "below")):
            if sure.any():
                ax.plot(
                    x,
                    np.where(sure, estimate, np.nan),
                    color=colour,
                    linewidth=3,
                    label=f"surely {word} zero",
                )
    legend_above(ax)


def _surface(ax: Axes, first: Array, second: Array, estimate: Array, title: str) -> None:
    (across, i), (up, j) = (
        np.unique(drawable(values), return_inverse=True) for values in (first, second)
    )
    if len(across) * len(up) == len(estimate):
        heights = np.zeros((len(up), len(across)))
        heights[j, i] = estimate
        drawn: Any = ax.contourf(across, up, heights, levels=14, cmap="viridis")
    else:
        drawn = ax.scatter(across[i], up[j], c=estimate, cmap="viridis")
    with_glyphs(ax.figure.colorbar(drawn, ax=ax, label=literal(title)).ax)


def _bars(ax: Axes, inputs: dict[str, Array], bounds: tuple[Array, ...], signed: bool) -> None:
    estimate, low, high = bounds
    rows = np.arange(len(estimate))
    ax.hlines(rows, low, high, color=CURVE)
    ax.plot(estimate, rows, "o", color=CURVE, markersize=4)
    if signed:
        ax.axvline(0, color=DATA, linewidth=0.8)
    if len(rows) <= 40:
        names = (
            zip(*(values.tolist() for values in inputs.values()), strict=True)
            if inputs
            else zip(rows.tolist())
        )
        ax.set_yticks(rows, [literal(", ".join(map(plain, name)))[:60] for name in names])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_ylabel(literal(", ".join(inputs))[:60])


def plot_estimates(
    ax: Axes | None,
    inputs: dict[str, Array],
    bounds: tuple[Array, ...],
    title: str,
    label: str,
    signed: bool,
    among_data: Callable[[], Array] | None = None,
) -> Axes:
    """``bounds`` are the estimates and the two ends of their intervals."""
    ax = axes_or_new(ax)
    varied = {name: values for name, values in inputs.items() if (values != values[0]).any()}
    names, columns = list(varied), list(varied.values())
    if len(varied) == 1 and _ordered(columns[0]) and len(columns[0]) > 5:
        _curve(ax, columns[0], bounds, label, signed)
        ax.set_ylabel(wrapped(title))
    elif len(varied) == 2 and all(map(_ordered, columns)) and len(columns[0]) > 15:
        shown = bounds[0] if among_data is None else np.where(among_data(), bounds[0], np.nan)
        _surface(ax, columns[0], columns[1], bounds[0] if np.isnan(shown).all() else shown, title)
        label_axis(ax.yaxis, names[1], columns[1])
    else:
        _bars(ax, varied or inputs, bounds, signed)
        ax.set_xlabel(f"{literal(title)} ({label})")
        return with_glyphs(ax)
    label_axis(ax.xaxis, names[0], columns[0])
    return with_glyphs(ax)


def add_points(ax: Axes, x: Array, y: Array, colour: Any = DATA, label: str = "") -> Axes:
    """Scatter rows, thinned evenly where they are many."""
    step = len(x) // _DRAWN + 1
    size, opacity = (14, 0.7) if len(x) < 500 else (5, 0.35)
    ax.scatter(
        drawable(x[::step]),
        drawable(y[::step]),
        s=size,
        color=colour,
        alpha=opacity,
        linewidths=0.4 if colour == "white" else 0,
        edgecolors=DATA,
        zorder=1,
        label=label or None,
    )
    if label:
        legend_above(ax)
    return ax


def binned(x: Array, y: Array, weights: Array) -> tuple[Array, Array]:
    """Weighted means of both, over runs of rows in order of x. Tied rows stay together."""
    count = int(np.clip(len(x) ** 0.5, 5, _BINS))
    distinct, codes = np.unique(x, return_inverse=True)
    if len(distinct) > _BINS or (weights.max() == 1 and len(distinct) > count):
        before = np.cumsum(np.bincount(codes)) - np.bincount(codes)
        codes = np.unique(before * count // len(x), return_inverse=True)[1][codes]
    totals = np.bincount(codes, weights)
    return np.bincount(codes, weights * x) / totals, np.bincount(codes, weights * y) / totals


def mark_optimum(
    ax: Axes,
    spot: list[Any],
    label: str,
    pieces: list[tuple[Any, Any]] | None = None,
    cloud: list[Array] | None = None,
    name: str = "optimum",
) -> Axes:
    """Mark some locations, with their set as spans of one input or points over two."""
    for k, piece in enumerate(pieces or ()):
        ax.axvspan(*drawable(piece), color=MARK, alpha=0.18, label=None if k else label)
    if cloud is not None:
        ax.scatter(
            drawable(cloud[0]),
            drawable(cloud[1]),
            s=7,
            color="white",
            edgecolors=MARK,
            linewidths=0.4,
            label=label,
        )
    if len(spot[0]):
        ax.plot(*map(drawable, spot), "D", color=MARK, label=name, clip_on=False)
    legend_above(ax)
    return ax


def hatch(ax: Axes, columns: list[Array], slack: Array) -> None:
    """Where the slack of some limits is below zero: along one input, or on a lattice of two."""
    if not (failed := slack < 0).any():
        return
    style: dict[str, Any] = {"facecolor": (1, 1, 1, 0.45), "edgecolor": DATA, "linewidth": 0}
    if len(columns) == 1:
        across = ax.get_xaxis_transform()
        ax.fill_between(
            drawable(columns[0]), 0, 1, failed.tolist(), transform=across, hatch="//", **style
        )
    else:
        shape = (round(len(failed) ** 0.5),) * 2
        x, y, z = (drawable(own).reshape(shape) for own in (*columns, slack))
        ax.contourf(x, y, z, [z.min() - 1, 0], colors=[style["facecolor"]], hatches=["//"]).set(
            **style
        )
    ax.fill_between([], [], hatch="//", label="limits fail", **style)


def mark_levels(ax: Axes, heights: Array, inside: Array, met: Array | None, label: str) -> Axes:
    """On a plot of one bar a level: those in an optimum's set, and those that fail the limits."""
    rows = np.arange(len(heights))
    ax.plot(heights[inside], rows[inside], "D", color=MARK, label=f"in the {label}")
    for k, row in enumerate([] if met is None else rows[~met]):
        name = None if k else "limits fail"
        ax.axhspan(row - 0.5, row + 0.5, fill=False, hatch="//", color=DATA, lw=0, label=name)
    legend_above(ax)
    return ax


def plot_against(
    ax: Axes | None, x: Array, y: Array, names: tuple[str, str], diagonal: bool
) -> Axes:
    """A scatter with a reference line: equality, or zero."""
    ax = add_points(axes_or_new(ax), x, y, CURVE)
    if diagonal:
        ax.axline((float(x.mean()),) * 2, slope=1, color=DATA, linewidth=0.8)
    else:
        ax.axhline(0, color=DATA, linewidth=0.8)
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
    return with_glyphs(ax)


def plot_shares(ax: Axes, names: list[str], shares: Array) -> Axes:
    """Bars, with the first at the top."""
    ax.barh(np.arange(len(names)), 100 * shares, color=CURVE)
    ax.set_yticks(np.arange(len(names)), [literal(name) for name in names])
    ax.set(xlabel="share of the explained variation (%)", ylim=(len(names) - 0.4, -0.6))
    return with_glyphs(ax)


def plot_relevance(ax: Axes, columns: dict[str, Array]) -> Axes:
    """From the columns of ``relevance``: each share alone, and with its interactions."""
    share, total = columns["share"], columns["total"]
    plot_shares(ax, [name[:28] for name in columns["feature"]], share)
    rows, low, high = np.arange(len(share)), columns["total_low"], columns["total_high"]
    ax.hlines(rows, 100 * low, 100 * high, color="black", linewidth=1, label="95% interval")
    if (total - share).max() > 1e-3:
        ax.barh(
            rows,
            100 * (total - share),
            left=100 * share,
            color=CURVE,
            alpha=0.4,
            label="in interactions",
        )
    ax.set_xlabel("share of the fit's variance (%)")
    ax.tick_params(axis="y", labelsize="small")
    legend_above(ax)
    return ax


class Trace(NamedTuple):
    """A term's curve for one level, with that level's partial residuals."""

    level: str | None
    x: Array
    bounds: tuple[Array, ...]
    rows: tuple[Array, Array]


def plot_term(ax: Axes, curves: list[Trace], breaks: Array, names: tuple[str, str, str]) -> Axes:
    """``names`` are those of the two axes, and of the points."""
    from matplotlib import colormaps

    for k, (level, x, (estimate, low, high), rows) in enumerate(curves):
        colour = CURVE if level is None else colormaps["tab20"](2 * k % 20 + k // 10)
        if len(rows[0]):
            add_points(ax, *rows, DATA if level is None else colour)
        stretches = (x[:, None] >= breaks).sum(axis=1) if len(breaks) else np.zeros(len(x))
        for own in (stretches == stretch for stretch in np.unique(stretches)):
            ax.fill_between(drawable(x[own]), low[own], high[own], color=colour, alpha=0.2, lw=0)
            (line,) = ax.plot(drawable(x[own]), estimate[own], color=colour)
        line.set_label("estimate" if level is None else f" {literal(level)[:24]}")
    ax.fill_between(
        [], [], color=CURVE if len(curves) == 1 else DATA, alpha=0.2, lw=0, label="95% interval"
    )
    if names[2]:
        ax.scatter([], [], s=14, color=DATA, linewidths=0, label=names[2])
    legend_above(ax)
    label_axis(ax.xaxis, names[0], curves[0].x)
    ax.set_ylabel(wrapped(names[1]))
    return with_glyphs(ax)


def legend_above(ax: Axes) -> None:
    """Where it covers nothing."""
    labels = ax.get_legend_handles_labels()[1]
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3 if max(map(len, labels)) < 16 else 2,
        frameon=False,
        fontsize="small",
        columnspacing=1,
        handlelength=1.2,
        borderaxespad=0.1,
    )
    with_glyphs(ax)
