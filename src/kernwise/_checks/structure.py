"""Checks of the model's terms: their shapes, their interactions, and whether they overlap."""

import itertools

import numpy as np
from scipy.linalg import lapack, solve_triangular

from kernwise._checks.groups import slopes_vary
from kernwise._checks.residuals import Column, Diagnosed, Finding, worst
from kernwise._types import Array

_PAIRED = 12  # the most columns whose pairs are tested
_MIMIC_ROWS = 20_000
_MIMICKED = 0.9  # the share of a column's or term's variance that others must explain to overlap it


def _bend_remedy(fit: Diagnosed, column: Column) -> str:
    if column.role == "linear" and fit.bagged:
        return "Add its square to linear, as another column."
    if column.role == "linear":
        return f"Move it from linear to x, as kw.smooth({column.name!r})."
    if column.role == "fitted":
        return "Try another link, or let the columns interact."
    if fit.model.settings["tune"] != "auto":
        return "Leave penalty, length_scale and tune on 'auto'."
    if column.distinct <= 8:
        return "Name it in x, without a shape, so that it gets a free curve."
    return f"Drop any shape, check any period, or add kw.smooth({column.name!r}, breaks=...)."


def shape(fit: Diagnosed) -> Finding:
    for note in fit.model.notes:
        if "contradict shape" in note or "finest basis" in note:
            return Finding(False, note)
    columns = [c for c in fit.columns if not c.levels and c.distinct > 2]
    columns += [fit.fitted] if fit.model.response and len(fit.columns) > 1 else []
    p_values = {}
    for column in columns:
        line = (column.values - column.values.mean())[:, None]
        trials = (line**2, column.features(4), column.features(12))
        p_values[column.name] = 3 * min(fit.pattern(own, line) for own in trials)
    if (name := worst(p_values)) is None:
        return Finding(True, "The residuals show no bend along any column.")
    column = next(column for column in columns if column.name == name)
    return Finding(False, f"The residuals bend along {name}. {_bend_remedy(fit, column)}")


def _products(a: Array, b: Array) -> Array:
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1)


def _interaction_remedy(a: Column, b: Column) -> str:
    if b.role == "random":
        return f"Use random={{{b.name!r}: [{a.name!r}]}}."
    if a.levels:
        return "Put a column that joins their labels in linear."
    if b.levels or b.distinct == 2:
        return f"Use kw.smooth({a.name!r}, by={b.name!r})."
    return f"Add kw.smooth({a.name!r}, {b.name!r}) to x."


def interaction(fit: Diagnosed) -> Finding | None:
    ordered = sorted(
        [c for c in fit.columns if c.name != fit.y][:_PAIRED],
        key=lambda c: (c.role == "random", c.levels > 0, c.distinct == 2),
    )
    pairs, p_values = {}, {}
    for a, b in itertools.combinations(ordered, 2):
        if any({a.name, b.name} <= own for own in fit.together) or (
            a.levels and b.role == "random"
        ):
            continue
        pairs[name := f"{a.name} depends on {b.name}"] = a, b
        if b.role == "random":
            p_values[name] = slopes_vary(fit, b, a.values).p_value
            continue
        main = np.hstack([a.features(4), b.features(4)])
        each = [fit.pattern(_products(a.features(k), b.features(k)), main) for k in (1, 3)]
        p_values[name] = 2 * min(each)
    if not pairs:
        return None
    if (found := worst(p_values)) is None:
        return Finding(True, "No column's effect seems to depend on another.")
    remedy = _interaction_remedy(*pairs[found])
    if fit.bagged and not pairs[found][0].levels:
        remedy = "Add their product to linear, as another column."
    return Finding(False, f"The effect of {found}. {remedy}")


class _Mimics:
    """Regressions on smooth functions of the columns (concurvity), from one Gram matrix."""

    def __init__(self, columns: list[Column], rows: slice) -> None:
        each = [
            np.column_stack([c.values] * (not c.levels) + [c.features(8)])[rows] for c in columns
        ]
        self.owners = np.repeat([c.name for c in columns], [own.shape[1] for own in each])
        features = np.hstack(each)
        features -= features.mean(axis=0)
        self.features, self.rows = features / (np.linalg.norm(features, axis=0) + 1e-300), rows
        self.gram = self.features.T @ self.features

    def share(self, values: Array, without: frozenset[str]) -> float:
        """Return the adjusted R² of ``values`` on the functions of all columns but ``without``."""
        values, used = (
            values[self.rows] - values[self.rows].mean(),
            ~np.isin(self.owners, [*without]),
        )
        if not (used.any() and values.any()):
            return 0.0
        lower, pivots, rank, _ = lapack.dpstrf(self.gram[np.ix_(used, used)], tol=1e-10, lower=True)
        if rank + 1 > len(values) / 2:
            return 0.0
        sums = (values @ self.features)[used][pivots[:rank] - 1]
        squares = np.square(solve_triangular(lower[:rank, :rank], sums, lower=True)).sum()
        return float(
            1 - (1 - squares / (values @ values)) * (len(values) - 1) / (len(values) - rank - 1)
        )


def overlap(fit: Diagnosed) -> Finding | None:
    fixed = [column for column in fit.columns if column.role != "random"]
    if len(fixed) < 2:
        return None
    targets = {c.name: (frozenset([c.name]), c.values) for c in fixed if c.levels in (0, 2)}
    mimics, shares = (
        _Mimics(fixed, slice(None, None, len(fit.observed) // _MIMIC_ROWS + 1)),
        dict[str, float](),
    )
    for name, (own, values) in [*targets.items(), *fit.effects().items()]:
        shares[name] = max(mimics.share(values, own), shares.get(name, 0.0))
    if not shares:
        return None
    name = max(shares, key=shares.__getitem__)
    if shares[name] < _MIMICKED:
        return Finding(True, "No term can be mimicked by the others.")
    return Finding(
        False,
        f"The other columns can mimic {shares[name]:.0%} of {name}, so its own effect is poorly "
        "told from theirs. Drop one of them, or ask only for values at rows like the data's.",
    )
