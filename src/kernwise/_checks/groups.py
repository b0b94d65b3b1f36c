"""Random effects that were not declared, and that the residuals show.

Left out, they are noise that rows share, and intervals are too narrow. So they join the model.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from kernwise._checks.residuals import Column, Diagnosed
from kernwise._design.point_design import PointDesign
from kernwise._design.smooth import name_of
from kernwise._fitting.lack_of_fit import are_alike
from kernwise._types import Array

# The level of the test for a random slope: lax, since the average gives a needless one little
# weight.
_DOUBT = 0.15
_INFLATED = 1.2  # slopes are harmless unless their variance is this many times that from noise
# The most levels of a column whose effect may vary; the most slopes for one grouping.
_LEVELS, _SLOPES = 5, 3


class Variation(NamedTuple):
    p_value: float
    inflation: float


def slopes_vary(fit: Diagnosed, groups: Column, values: Array) -> Variation:
    """The score test that the residuals' slope along some values is the same in every group."""
    codes, weight = groups.values.astype(int), fit.working.precision
    means = np.bincount(codes, weight * values) / np.bincount(codes, weight).clip(1e-300)
    within = (values - means[codes]) * np.sqrt(weight)
    squares, sums = np.bincount(codes, within**2), np.bincount(codes, within * fit.white)
    if not (shown := squares > 1e-9 * weight.sum()).any():
        return Variation(1.0, 1.0)
    # The groups' own levels have taken a degree of freedom from each.
    spent = 1 - min(fit.model.posterior.mixture.dimension / len(codes), 0.9)
    statistic = spent * (sums[shown] ** 2 / squares[shown]).sum()
    return Variation(float(chdtrc(shown.sum(), statistic)), statistic / max(shown.sum() - 1, 1))


def _varying(fit: Diagnosed, groups: Column) -> tuple[str, ...]:
    """The columns whose effects may differ between these groups."""
    tests = [
        (slopes_vary(fit, groups, values), column.name)
        for column in fit.columns
        if column.role != "random" and column.levels <= _LEVELS and not column.phases
        if not any({column.name, groups.name} <= own for own in fit.together)
        for values in (column.features(_LEVELS).T if column.levels else [column.values])
    ]
    found = (
        name
        for test, name in sorted(tests)
        if test.p_value * len(tests) < _DOUBT and test.inflation > _INFLATED
    )
    return tuple(dict.fromkeys(found))[:_SLOPES]


def _nested(fit: Diagnosed, groups: list[Column], design: PointDesign) -> list[tuple[str, str]]:
    """Pairs of groupings whose combinations have effects of their own."""
    found, plain = [], [column for column in groups if column.name not in design.combined]
    for a, b in itertools.combinations(plain, 2):
        present, cells = np.unique(a.values * b.levels + b.values, return_inverse=True)
        known = any(len(present) == column.distinct for column in groups)
        if not known and len(present) < len(cells) and are_alike(cells, fit.white):
            found.append((a.name, b.name))
    return found


def amended(design: PointDesign, fit: Diagnosed) -> tuple[PointDesign, list[str]] | None:
    """Return the design with further random effects and notes for the user, or None if none show.

    Nested groups come first, since their effects would pass for slopes.
    """
    groups = [column for column in fit.columns if column.role == "random"]
    if design.found_slopes:
        return None
    if not (nested := {name_of(pair): pair for pair in _nested(fit, groups, design)}):
        slopes = {column.name: found for column in groups if (found := _varying(fit, column))}
        return (replace(design, found_slopes=slopes), []) if slopes else None
    notes = [
        f"Rows with the same {a!r} and {b!r} share an effect that neither explains, as when the "
        "labels of nested groups are reused. So each combination was taken as a group. To say so, "
        f"add {(a, b)!r} to random."
        for a, b in nested.values()
    ]
    random, combined = design.random | dict.fromkeys(nested, ()), design.combined | nested
    return replace(design, random=random, combined=combined), notes
