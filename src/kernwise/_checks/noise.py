"""Checks of the noise: its distribution, its size, its independence, and rows that stand out."""

import math

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from kernwise._checks.residuals import RISK, Column, Diagnosed, Finding, regression_p, worst
from kernwise._families.spread import robust_spread
from kernwise._types import Array

_TESTED = 2000  # rows, beyond which a departure too small to matter would be significant
_ROW_ORDER = "the rows' order"
_SERIAL = 3.0  # the gain in log evidence that shows serial correlation


def _better_family(fit: Diagnosed, skew: float) -> str:
    y = (fit.observed.y + fit.level).round(9)
    if fit.family != "gaussian":
        return {
            "poisson": "Try family='negative-binomial'.",
            "binomial": "Add a random effect for what the trials of a row share.",
            "gamma": "Try a Gaussian fit to the logarithm of y.",
        }.get(
            fit.family, "If zeros are a kind apart, add zeros=True. Otherwise try another family."
        )
    if np.isin(y, (0, 1)).all():
        return "y is 0 or 1: use family='binomial'."
    if (y % 1 == 0).all() and y.min() >= 0 and skew > 0:
        return "y looks like a count: use family='poisson' or 'negative-binomial'."
    if y.min() > 0 and y.max() < 1:
        return "y looks like a share: use family='beta'."
    if y.min() > 0 and skew > 0.5 and y.std() > 0.3 * y.mean():
        return "y is positive and skewed: use family='gamma'."
    if np.mean(np.abs(fit.scores) > 3 * robust_spread(fit.scores)) > 0.008:
        return "The tails are heavy: use loss='welsch'."
    return "Values and slopes are little harmed. For new rows, fit quantiles with quantile=."


def distribution(fit: Diagnosed) -> Finding | None:
    from scipy.stats import shapiro, skew

    if fit.by_loss or fit.binary or len(fit.scores) < 8 or (fit.model.law and fit.model.law.whole):
        return None
    scores = fit.scores[:: len(fit.scores) // _TESTED + 1]
    if shapiro(scores).pvalue > RISK:
        return Finding(True, f"The residuals suit the {fit.family} distribution.")
    remedy = _better_family(fit, float(skew(scores)))
    return Finding(False, f"The residuals do not suit the {fit.family} distribution. {remedy}")


def _too_wide(fit: Diagnosed) -> float | None:
    """Return the ratio of the residuals' variance to the model's, if significantly above one."""
    response, rows = fit.model.response, fit.observed
    if fit.model.posterior.dof < math.inf or fit.model.law:
        return None
    squares, trust = fit.scores**2, np.ones(len(rows))
    if response is not None:
        size = 1.0 if rows.size is None else rows.size
        mean = response.mean(fit.fitted.values)
        squares = response.distribution.pearson(rows.y, mean, size) / (1 - fit.leverages)
        trust = 1 / (1 + 0.5 / response.distribution.variance(mean, size))
    ratio = float(trust @ squares / trust.sum())
    return ratio if chdtrc(trust.sum(), ratio * trust.sum()) < RISK / 2 else None


def dispersion(fit: Diagnosed) -> Finding | None:
    if fit.binary or "quantile" in fit.model.settings or (fit.model.law and fit.model.law.whole):
        return None
    settings = fit.model.settings
    remedy = {
        "gaussian": "Use noise='varying'."
        if settings["noise"] != "varying"
        else "Use spread=True.",
        "poisson": "Use family='negative-binomial'.",
        "binomial": "Add a term that is missing, or a random effect for what a row's trials share.",
    }.get(fit.family, "Use spread=True, or try another family.")
    if ratio := _too_wide(fit):
        stated = settings["noise"] in ("known", "plug-in")
        remedy = "Leave the option noise out, so that it is estimated." if stated else remedy
        return Finding(False, f"The variance is {ratio:.2g} times what the model allows. {remedy}")
    if fit.model.law or fit.spread_fitted:
        remedy = "Give spread a term for it." if fit.spread_fitted else "Add spread=True."
        remedy = "Try another family." if fit.spread_fitted and fit.bagged else remedy
    sizes = np.minimum(np.abs(fit.scores), 3 * robust_spread(fit.scores))
    columns, ones = (
        [c for c in (*fit.columns, fit.fitted) if c.role != "random"],
        np.ones((len(sizes), 1)),
    )
    p_values = {
        c.name: 2 * min(regression_p(sizes, c.features(k), ones) for k in (1, 4)) for c in columns
    }
    if (name := worst({name: 2 * p for name, p in p_values.items()})) is None:
        return Finding(True, "The residuals' size is as the model has it.")
    y, gaps = fit.observed.y + fit.level, np.abs(fit.model.residuals(fit.observed))
    grows = gaps[fit.fitted.ranks > 0.5].sum() > 1.5 * gaps[fit.fitted.ranks < 0.5].sum()
    if fit.family == "gaussian" and np.isin(y.round(9), (0, 1)).all():
        remedy = "y is 0 or 1: use family='binomial'."
    elif fit.family == "gaussian" and 0 <= y.min() < y.mean() / 2 and grows:
        remedy = "Use family='poisson' for counts, or 'gamma' for amounts."
    return Finding(False, f"The residuals' size changes with {name}. {remedy}")


def orders(fit: Diagnosed) -> dict[str, tuple[Array, Array]]:
    """Return candidate orders for serial correlation, by name.

    Each is the sorted row numbers, and a mask of the neighbouring pairs that are in one series.
    """
    count, positions = len(fit.observed), fit.model.positions
    rows = (
        np.arange(count) if positions is None or len(positions) != count else np.argsort(positions)
    )
    # Rows that were sorted by y have residuals in order too, whatever the model.
    steps = np.diff(fit.observed.y[rows])
    by_y = (steps >= 0).all() or (steps <= 0).all()
    found = {} if by_y else {_ROW_ORDER: (rows, np.ones(count - 1, bool))}
    groups = [column for column in fit.columns if column.role == "random"]
    for column in (column for column in fit.columns if column.role == "input"):
        order = np.argsort(column.values, kind="stable")
        if column.distinct > 0.9 * count:
            found[column.name] = order, np.ones(count - 1, bool)
        for group in groups[:1]:
            order = np.lexsort((column.values, group.values))
            found[f"{column.name}, within each {group.name}"] = (
                order,
                np.diff(group.values[order]) == 0,
            )
    return found


def _neighbours_p(fit: Diagnosed, order: Array, follows: Array) -> float:
    """Return a one-sided p-value for positive lag-one autocorrelation.

    It allows for the negative correlation, about one over a group's size, that fitting each group's
    level induces.
    """
    ordered = fit.white[order]
    products = (ordered[1:] * ordered[:-1])[follows]
    offset = 0.0 if follows.all() else 0.5 * (1 - follows.mean())
    return (
        float(ndtr(-(products.mean() + offset) * math.sqrt(len(products))))
        if len(products)
        else 1.0
    )


def serial(fit: Diagnosed) -> Finding | None:
    settings, name = fit.model.settings, fit.model.serial_input
    if name is None and (
        "clusters" in settings
        or fit.model.law
        or len(fit.white) < 20
        or not any(c.role == "input" for c in fit.columns)
    ):
        return None
    name = name or worst({name: _neighbours_p(fit, *own) for name, own in orders(fit).items()})
    untied: list[Column] = [
        c for c in fit.columns if c.role == "input" and c.distinct == len(c.values)
    ]
    if name is None and settings["noise"] != "ar1":  # a curve may have taken the noise for signal
        name = next((column.name for column in untied if fit.serial_gain(column) > _SERIAL), None)
    if name is None:
        return Finding(True, "Neighbouring residuals are not alike.")
    remedy = f"If {name.partition(', within')[0]} is time, put it first in x and use noise='ar1'"
    remedy += " in place of spread." if fit.spread_fitted else "."
    if settings["noise"] == "ar1":
        remedy = "Add a term with a period, or use cluster on long stretches in place of 'ar1'."
    if name == _ROW_ORDER:
        remedy = (
            "Something that the model lacks changes down the table. Add its column: to random if "
            "it is a batch or a site, and to x if it is a time."
        )
    return Finding(False, f"Neighbouring residuals are alike, along {name}. {remedy}")


def influence(fit: Diagnosed) -> Finding | None:
    """Check for outliers that are beyond chance, and together move the fit by a standard error."""
    if fit.by_loss or fit.model.law:
        return None
    scores, leverages, response = fit.scores, fit.leverages, fit.model.response
    if response is None:
        scores = scores / max(robust_spread(scores), 0.5 * scores.std())
    elif response.distribution.whole:  # a count is judged by the nearer end of its step
        ends = [response.normal_scores(fit.observed, fit.fitted.values, end) for end in (0.0, 1.0)]
        scores = np.clip(0, *ends) / np.sqrt(1 - leverages)
    limit = -ndtri(RISK / (2 * len(scores))) * (1 + 10 / len(scores))
    moved = np.abs(scores) * np.sqrt(leverages / (1 - leverages))
    far = np.flatnonzero(np.abs(scores) > limit)
    if moved[far].sum() < 1:
        return Finding(True, "No outlying row moves the fit by much.")
    positions, far = fit.model.positions, far[np.argsort(-moved[far])]
    whole = len(scores) == fit.model.observed.n
    rows = (far if positions is None or not whole else positions[far])[:5].tolist()
    named = f" The worst, counting from 0: {', '.join(map(str, rows))}." if whole else ""
    remedy = "See outliers(), and correct them"
    remedy += " or use loss='welsch'." if response is None else " or fit without them."
    if response is None and np.isin((fit.observed.y + fit.level).round(9), (0, 1)).all():
        remedy = "y is 0 or 1: use family='binomial'."
    return Finding(False, f"Outlying rows move the fit: {len(far):,} of them.{named} {remedy}")
