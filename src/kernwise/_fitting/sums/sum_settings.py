"""What a sum adds to a fit's settings, in the user's units."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from kernwise._design.groups import Grouping
from kernwise._design.point_design import PointDesign
from kernwise._design.schema import Schema
from kernwise._errors import listing
from kernwise._fitting.sums.conditional import weigh
from kernwise._fitting.sums.state import State
from kernwise._terms.prior import Effort
from kernwise._terms.slopes import Slopes
from kernwise._types import Array

# Numbers of groups: below the first a warning is given, and from the second the prior does not move
# their covariance.
_FEW, _MANY = 5, 300


def _length_scale(schema: Schema, state: State) -> float | None:
    """Return the length scale of a lone curve, in the user's units, or None for other sums.

    Such a curve is a sum only because it has a linear column of many levels.
    """
    declared = len(state.terms) - state.added
    if not schema.absorbed or declared > 2 or not state.terms[0].piece.plain_curve:
        return None
    return state.terms[0].prior.stationary(state.weights[0]).shape.length * schema.axes[0].frame[1]


def of_kernels(schema: Schema, state: State) -> dict[str, Any]:
    """Return a sum's kernel settings. Each term has its own, so only the roughest nu is given."""
    if not schema.terms:
        return {"kernel": None, "nu": None, "length_scale": None, "trend": True}
    pairs = zip(state.terms, state.settings, strict=True)
    nus = [nu for term, setting in pairs if (nu := term.prior.smoothness(setting.shape))]
    gaussian = all(term.nu == math.inf for term in schema.terms)
    return {
        "kernel": "gaussian" if gaussian else "matern",
        "nu": math.inf if gaussian else min([nu for nu in nus if nu < math.inf], default=4.5),
        "length_scale": _length_scale(schema, state),
        "trend": True,
    }


def _in_users_units(schema: Schema, basis: Slopes, group: Grouping) -> Array:
    """Return the matrix that maps a group's coefficients to effects in the user's units.

    Those are an intercept at zero, or at the first date, and slopes per unit. Slopes that were not
    declared are left out, so the intercept lies at the mean of their columns.
    """
    declared = [s for s in basis.slopes if s.column in map(schema.place, group.slopes)]
    turn = np.eye(1 + len(declared), basis.size)
    for k, slope in enumerate(declared, 1):
        origin, width = 0.0, 1.0
        if slope.level is None:
            middle, width = (axis := schema.axes[slope.column]).frame
            origin = -0.5 if axis.unit.kind == "date" else -middle / width
        turn[0, k], turn[k, k] = (origin - slope.centre) / slope.scale, 1 / (slope.scale * width)
    return turn


def _most_likely(state: State) -> State:
    """Return the state with the random effects' covariances at their REML estimates.

    Other software reports those, with no prior.
    """
    few = [k for k, t in enumerate(state.terms) if t.is_random_effect and t.piece.levels < _MANY]
    state = state.moved(design=replace(state.design, tune="reml")) if few else state
    for k in few * 3:
        weigh(state, k, Effort.FULL)
    return state


def of_groups(schema: Schema, state: State, variance: float, series: str | None) -> dict[str, Any]:
    spreads, correlations, state = {}, {}, _most_likely(state)
    for term, setting in zip(state.terms, state.settings, strict=True):
        if term.is_random_effect and not term.piece.predictor:
            piece: Any = term.piece
            name = (group := schema.groups[piece.group - len(schema.axes)]).name
            root = _in_users_units(schema, piece.basis, group) @ term.root(setting)
            sizes = np.linalg.norm(root, axis=1)
            spreads[name] = (sizes * variance**0.5).tolist()
            if len(root) > 1:
                correlations[name] = (root[1:] @ root[0] / (sizes[1:] * sizes[0])).tolist()
    found = {"random": spreads, "random_correlation": correlations, "series": series}
    found["random_slopes_found"] = {
        g.name: [*g.found_slopes] for g in schema.groups if g.found_slopes
    }
    return {key: value for key, value in found.items() if value}


def unpaired(design: PointDesign) -> list[str]:
    names = [name for term in design.terms if term.shape or term.until for name in term.columns]
    note = (
        f"No interaction was sought for {listing(names)}, since one could undo a shape and has no "
        "means over stretches. To let such a term differ by a column, name that column in its by."
    )
    return [note] if names and design.pairs else []


def few_groups(schema: Schema) -> list[str]:
    return [
        f"Column {group.name!r} has only {len(group.levels)} groups, so their spread is poorly "
        "known. If these very groups are of interest, put the column in linear."
        for group in schema.groups
        if group.random and len(group.levels) < _FEW
    ]
