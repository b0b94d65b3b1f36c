"""The residuals behind the checks, as pictures."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from kernwise._checks.noise import orders
from kernwise._checks.residuals import Column, Diagnosed, envelope
from kernwise._families.spread import robust_spread
from kernwise._present import plots
from kernwise._types import Array

_NAME, _LAGS, _LEVELS = "quantile residual", 20, 30


def _scores(fit: Diagnosed) -> Array:
    return fit.scores / (robust_spread(fit.scores) or 1.0) if fit.by_loss else fit.scores


def _quantiles(fit: Diagnosed, ax: Axes) -> None:
    ranks, usual, low, high = envelope(len(fit.scores))
    ax.fill_between(usual, low, high, color=plots.CURVE, alpha=0.2, lw=0, label="99% envelope")
    plots.add_points(ax, usual, np.sort(_scores(fit))[ranks], plots.CURVE)
    ax.set(xlabel="normal quantile", ylabel=_NAME)
    plots.with_glyphs(ax)
    plots.legend_above(ax)


def _against(fit: Diagnosed, column: Column, ax: Axes) -> None:
    scores, x = _scores(fit), plots.drawable(column.shown)
    if column.levels:
        x = column.values + np.random.default_rng(0).uniform(-0.25, 0.25, len(scores))
        codes, first = np.unique(column.values, return_index=True)
        names = [plots.literal(name)[:12] for name in column.shown[first]]
        count = len(names) if len(names) <= _LEVELS else 0
        ax.set_xticks(codes[:count], names[:count], rotation=90 if count > 6 else 0)
    plots.add_points(ax, x, scores)
    ax.axhline(0, color=plots.DATA, linewidth=0.8)
    places, means = plots.binned(column.values, scores, np.ones(len(scores)))
    order = np.argsort(column.values)
    nearest = order[column.values[order].searchsorted(places - 1e-12).clip(max=len(order) - 1)]
    style = "o" if column.levels else "-"
    ax.plot(
        places if column.levels else x[nearest],
        means,
        style,
        color=plots.MARK,
        label="binned means",
    )
    ax.set(xlabel=plots.literal(column.name), ylabel=_NAME)
    plots.with_glyphs(ax)
    if not column.levels:
        plots.label_axis(ax.xaxis, column.name, column.shown)
    plots.legend_above(ax)


def _mean_residuals(fit: Diagnosed, column: Column, ax: Axes) -> None:
    """Plot the first predictor's binned mean residuals, divided by their standard errors."""
    count = int(np.clip(len(fit.white) ** 0.5 / 3, 5, 20))
    bins = (
        column.values
        if column.distinct <= count or column.levels
        else np.floor(column.ranks * count)
    )
    _, codes, sizes = np.unique(bins, return_inverse=True, return_counts=True)
    # Unclipped, since an event in a short span is far out, and yet no outlier.
    gaps, weights = fit.gaps / fit.model.posterior.variance**0.5, fit.working.precision
    scores = np.bincount(codes, gaps * weights) / np.sqrt(np.bincount(codes, weights))
    middles = np.argsort(column.values, kind="stable")[sizes.cumsum() - (sizes + 1) // 2]
    x = plots.drawable(column.shown[middles])
    ax.axhspan(-1.96, 1.96, color=plots.CURVE, alpha=0.2, lw=0, label="95% by chance")
    ax.plot(
        [plots.literal(own)[:12] for own in x] if column.levels else x,
        scores,
        "o",
        color=plots.CURVE,
    )
    ax.set(xlabel=plots.literal(column.name), ylabel="mean residual, in standard errors")
    plots.legend_above(ax)


def _autocorrelation(fit: Diagnosed, ax: Axes) -> None:
    name, (order, follows) = list(orders(fit).items())[: 2 if fit.columns else 1][-1]
    ordered, series = fit.white[order], np.append(0, np.cumsum(~follows))
    lags = np.arange(1, min(_LAGS, len(order) // 2) + 1)
    found = [
        (ordered[k:] * ordered[:-k])[series[k:] == series[:-k]].sum() / len(order) for k in lags
    ]
    reach = 1.96 / np.sqrt(len(order))
    ax.axhspan(-reach, reach, color=plots.CURVE, alpha=0.2, lw=0, label="95% by chance")
    ax.vlines(lags, 0, found, color=plots.CURVE)
    ax.locator_params("x", integer=True)
    ax.set(xlabel=plots.literal(f"lag along {name}"), ylabel="autocorrelation")
    plots.with_glyphs(ax)
    plots.legend_above(ax)


def drawings(fit: Diagnosed) -> list[tuple[str, Callable[[Axes], None]]]:
    """Return the residual plots, each as a caption and a function that draws on an Axes."""
    if fit.model.law and fit.model.law.whole:  # whose quantile residuals are mostly random
        return [
            (
                f"Against {c.name}: the means should keep within the shading.",
                partial(_mean_residuals, fit, c),
            )
            for c in (fit.fitted, *fit.columns)
        ]
    return [
        (
            "Residuals keep within the envelope if the distribution is right.",
            partial(_quantiles, fit),
        ),
        *(
            (
                f"Against {column.name}: an even, level cloud is right.",
                partial(_against, fit, column),
            )
            for column in (fit.fitted, *fit.columns)
        ),
        ("Bars beyond the shading show serial correlation.", partial(_autocorrelation, fit)),
    ]
