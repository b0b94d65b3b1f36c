"""What each kind of outcome assumes: proportional hazards or odds, its zeros, and its centiles."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from kernwise._checks.residuals import RISK, Diagnosed, Finding, regression_p, worst
from kernwise._families.response import size_of

_CENTILES = (0.03, 0.1, 0.5, 0.9, 0.97)


def proportional_hazards(fit: Diagnosed) -> Finding | None:
    """Score-test whether each column's effect changes over time, as Grambsch and Therneau do."""
    if fit.family != "survival":
        return None
    time = next((column for column in fit.columns if column.name == fit.y), None)
    others = [
        c
        for c in (*fit.columns, *fit.bag_effect)
        if c.role != "random" and not any({fit.y, c.name} <= own for own in fit.together)
    ]
    if time is None or not (others := [column for column in others if column is not time]):
        return None
    early, p_values = time.features(1) - time.features(1).mean(), {}
    for column in others:
        own = column.features(1)
        p_values[column.name] = fit.pattern(own * early, np.hstack([own, early]))
    if (name := worst(p_values)) is None:
        return Finding(True, "No column's effect on the hazard seems to change in time.")
    remedy = f"Add kw.smooth({fit.y!r}, by={name!r}) to x."
    remedy = (
        "Fit early and late times apart, the late ones with entry." if fit.bag_effect else remedy
    )
    return Finding(False, f"The effect of {name} changes in time. {remedy}")


def proportional_odds(fit: Diagnosed) -> Finding | None:
    """Test whether a column moves the first and last cut points differently, as Brant's does."""
    law: Any = fit.model.law
    if fit.family != "ordered" or law.predictors < 2 or not (fit.columns or fit.bag_effect):
        return None
    chances, y = law.chances(fit.model.predictors(fit.observed)), fit.observed.y
    first, last = (
        ((y == k) - chances[k]) / np.mean(chances[k] * (1 - chances[k]))
        for k in (0, len(chances) - 1)
    )
    ones = np.ones((len(y), 1))
    p_values = {
        c.name: regression_p(first + last, c.features(2), ones)
        for c in (*fit.columns, *fit.bag_effect)
        if c.role != "random"
    }
    if (name := worst(p_values)) is None:
        return Finding(True, "Each column seems to move every cut point alike.")
    return Finding(
        False,
        f"The odds are not proportional: {name} moves some levels more than others. "
        "Use family='multinomial'.",
    )


def zeros(fit: Diagnosed) -> Finding | None:
    if fit.family not in ("poisson", "negative-binomial", "tweedie") or not (
        response := fit.model.response
    ):
        return None
    rows = fit.observed
    chances = response.with_weight(rows.own_precision).cdf(
        0 * rows.y, fit.fitted.values, size_of(rows)
    )
    seen, expected = np.count_nonzero(rows.y == 0), float(chances.sum())
    said = f"There are {seen:,} zeros, and the model expects {expected:,.0f}."
    if 2 * ndtr(-abs(seen - expected) / np.sqrt(chances @ (1 - chances) + 1)) > RISK:
        return Finding(True, said) if fit.family == "tweedie" else None
    return Finding(
        False, f"{said} Add zeros=True{', with the gamma family' * (fit.family == 'tweedie')}."
    )


def centiles(fit: Diagnosed) -> Finding | None:
    """Check that each centile has the right share of rows below it, overall and by column."""
    if fit.family != "box-cox":
        return None
    chances, p_values = ndtr(fit.scores), {}
    for level in _CENTILES:
        below, name = 1.0 * (chances < level), f"{100 * level:g}% centile"
        gap = abs(below.mean() - level) / np.sqrt(level * (1 - level) / len(below))
        p_values[f"{name} has {below.mean():.1%} of the rows below it"] = float(2 * ndtr(-gap))
        for column in fit.columns if len(below) * min(level, 1 - level) > 20 else ():
            drifts = f"{name} holds a share that changes with {column.name}"
            p_values[drifts] = regression_p(below, column.features(4), np.ones((len(below), 1)))
    if (found := worst(p_values)) is None:
        return Finding(True, "The centiles from 3% to 97% hold their shares of the rows.")
    return Finding(
        False, f"The {found}. Look at outliers(), or fit that centile alone with quantile=."
    )
