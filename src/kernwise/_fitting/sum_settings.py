"""What a sum adds to a fit's settings, in the user's units."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from kernwise._design.schema import Schema
from kernwise._fitting.piece_tables import weigh_piece
from kernwise._fitting.pipeline import Fitted
from kernwise._fitting.sum_state import State
from kernwise._terms.curve import Prior
from kernwise._terms.piece_priors import RandomPriors, Scales
from kernwise._terms.slopes import Slopes
from kernwise._types import Array

_FEW, _MANY = 5, 300  # groups. With many, the prior does not move their covariance.


def of_kernels(schema: Schema, state: State) -> dict[str, Any]:
    """Each term has settings of its own, so only the roughest nu is given."""
    nus = [held[0].nu for held in state.held if held and isinstance(held[0], Prior | Scales)]
    gaussian = all(term.nu == math.inf for term in schema.terms)
    return {
        "kernel": "gaussian" if gaussian else "matern",
        "nu": math.inf if gaussian else min([nu for nu in nus if nu < math.inf], default=4.5),
        "length_scale": None,
        "trend": True,
    }


def _in_users_units(schema: Schema, basis: Slopes) -> Array:
    """From coefficients to an intercept at zero, or at the first date, and slopes for each unit."""
    turn = np.eye(basis.size)
    for k, slope in enumerate(basis.slopes, 1):
        origin, width = 0.0, 1.0
        if slope.level is None:
            middle, width = (axis := schema.axes[slope.column]).frame
            origin = -0.5 if axis.unit.kind == "date" else -middle / width
        turn[0, k], turn[k, k] = (origin - slope.centre) / slope.scale, 1 / (slope.scale * width)
    return turn


def _most_likely(state: State) -> State:
    """With the random effects' covariances at the top of the likelihood, as others report them."""
    few = [
        k
        for k, summand in enumerate(state.summands)
        if isinstance(summand.priors, RandomPriors) and summand.piece.levels < _MANY
    ]
    state = state.under(replace(state.design, tune="reml")) if few else state
    for k in few * 3:
        weigh_piece(state, k, True)
    return state


def of_groups(schema: Schema, fitted: Fitted, series: str | None) -> dict[str, Any]:
    spreads, correlations, state = {}, {}, _most_likely(fitted.search)
    for summand, root in zip(state.summands, state.roots, strict=True):
        if isinstance(summand.priors, RandomPriors):
            piece: Any = summand.piece
            name = schema.groups[piece.group - len(schema.axes)].name
            root = _in_users_units(schema, piece.basis) @ root
            sizes = np.linalg.norm(root, axis=1)
            spreads[name] = (sizes * fitted.posterior.variance**0.5).tolist()
            if len(root) > 1:
                correlations[name] = (root[1:] @ root[0] / (sizes[1:] * sizes[0])).tolist()
    found = {"random": spreads, "random_correlation": correlations, "series": series}
    return {key: value for key, value in found.items() if value}


def few_groups(schema: Schema) -> list[str]:
    return [
        f"Column {group.name!r} has only {len(group.levels)} groups, so their spread is poorly "
        "known. If these very groups are of interest, put the column in linear."
        for group in schema.groups
        if group.random and len(group.levels) < _FEW
    ]
