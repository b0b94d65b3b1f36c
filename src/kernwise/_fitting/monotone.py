"""Monotone curves: each setting's posterior mode under the constraints.

The constraints move only the estimate. Its variance stays that of the unconstrained fit, because a
prior held to one side of zero would push the slope away from zero, and intervals would then miss
flat stretches.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import chdtri

from kernwise._posterior.mixture import Mixture
from kernwise._posterior.smoother import Smoother
from kernwise._terms.sum_basis import SumBasis, scoped
from kernwise._types import Array

_MARGIN = 1e-6  # standard errors by which a constraint is more than met, against rounding
_ADDED, _ROUNDS = 300, 60  # constraints added to the active set per round, and the most rounds
# The most tries of one constraint, and the violation, as a share of the slope, that is more than
# rounding.
_TRIES, _ROUGH = 3, 1e-4
_CONTRADICTED = 0.005  # the p-value below which the data contradict the shape


def _variants(basis: SumBasis, pieces: list[Any]) -> Array:
    """Return a template point for each curve of a term: each level, or each end of a numeric by."""
    blank = np.full((1, basis.data.shape[1]), np.nan)
    for piece in pieces:
        column = piece.times.column if piece.times else piece.group
        if column is not None:
            values = np.unique(basis.data[:, column])
            values = values[[0, -1]] if piece.times and piece.times.level is None else values
            points = blank.repeat(len(values), axis=0)
            points[:, column] = values
            return np.vstack([points, blank]) if piece.random else points
    return blank


def rising(basis: SumBasis, term: int) -> csr_array:
    """Return constraint rows on the coefficients, which are all positive only if a term rises.

    Within a cell the slope is a quadratic, and these are its coefficients in Bernstein's basis.
    """
    pieces: list[Any] = [p for p in basis.pieces if p.term == term and p.basis.columns]
    edges, column = np.unique(np.concatenate([p.basis.knots for p in pieces])), pieces[0].columns[0]
    variants, order = _variants(basis, pieces), (0,) * column + (1,)

    def slopes(places: Array) -> csr_array:
        points = variants.repeat(len(places), axis=0)
        points[:, column] = np.tile(places, len(variants))
        return basis.design(scoped(points, term, points.shape[1]), order)

    left, right = slopes(edges[:-1]), slopes(np.nextafter(edges[1:], -np.inf))
    middle = 2 * slopes((edges[:-1] + edges[1:]) / 2) - (left + right) / 2
    ends = np.append(np.isin(edges[1:-1], pieces[0].basis.breaks), True)
    return vstack([left, middle, right[np.tile(ends, len(variants))]], "csr")


def _multipliers(part: Smoother, rows: csr_array, spread: float) -> tuple[Array, Array, bool]:
    """Solve for the constraints' Lagrange multipliers, by nonnegative least squares.

    Returns the multipliers, each one's share of the squared distance that the fit moves, and
    whether the constraints are met.
    """
    from scipy.optimize import nnls

    free, count = rows @ part.solved.smooth[:, 0], len(part.slopes)
    values, multipliers, tried = free, np.zeros(len(free)), np.zeros(len(free), int)
    for _ in range(_ROUNDS):
        # A row that was taken up before, and is still not met, is within rounding of being met.
        worst = np.argsort(np.where(tried < _TRIES, values, np.inf))[:_ADDED]
        worst = worst[(values[worst] < -1e-13 * np.abs(free).max()) & (tried[worst] < _TRIES)]
        if not len(worst):
            break
        active = np.union1d(np.flatnonzero(multipliers), worst)
        tried[worst] += 1
        moves = part.solve(np.pad(rows[active].toarray().T, ((0, count), (0, 0)))).smooth
        covariance = rows[active] @ moves
        scale = 1 / np.sqrt(covariance.diagonal().clip(1e-20 * covariance.max() + 1e-300))
        sizes, turn = np.linalg.eigh(covariance * scale * scale[:, None])
        sizes = np.sqrt(sizes.clip(0) + max(1e-11, -2 * sizes[0]))  # floored at their rounding
        wanted = (_MARGIN * spread - free[active] * scale) @ turn / sizes
        try:
            found = nnls(sizes[:, None] * turn.T, wanted, maxiter=50 * len(scale))[0]
        except RuntimeError:  # out of steps, so the last round's values are judged as they are
            break
        multipliers[active] = found * scale
        values = free + rows @ (moves @ multipliers[active])
    return multipliers, -multipliers * free, values.min() >= -_ROUGH * np.abs(free).max()


def constrained(
    mixture: Mixture, shapes: dict[int, tuple[str, str]], variance: float
) -> tuple[Mixture, list[str]]:
    solver: Any = mixture.solver
    each = [
        rising(solver.basis, term) * (1 if way == "increasing" else -1)
        for term, (_, way) in shapes.items()
    ]
    rows, ends = vstack(each, "csr"), np.cumsum([part.shape[0] for part in each])
    settings, distances, dimensions, met = [], 0.0, 0.0, True
    for part, share in zip(mixture.parts, mixture.shares, strict=True):
        multipliers, moved, enough = _multipliers(part, rows, variance**0.5)
        kernel: Any = part.system.kernel
        factor: Any = part.factor
        settings.append((replace(kernel, shift=multipliers @ rows), part.ridge))
        distances += share * np.array([own.sum() for own in np.split(moved, ends[:-1])])
        dimensions, met = dimensions + share * factor.edf, met and enough
    notes = [] if met else ["The shape was met only roughly. Use fewer levels, or drop shape."]
    for (term, (name, way)), distance in zip(shapes.items(), np.ravel(distances), strict=True):
        own = [k for k, piece in enumerate(solver.basis.pieces) if piece.term == term]
        if distance > variance * chdtri(max(np.ravel(dimensions)[own].sum(), 1), _CONTRADICTED):
            notes.append(
                f"The data contradict shape={way!r} for {name!r}: they go the other way by more "
                "than noise allows, so the fit and its intervals are off there. Leave shape out."
            )
    return Mixture.of(solver, settings, mixture.shares), notes
