"""Noise whose size varies from row to row: a test for it, and a smooth model of it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, eigh
from scipy.sparse import csr_array, hstack
from scipy.special import chdtrc

from kernwise._families.spread import robust_spread
from kernwise._io.rows import Block
from kernwise._types import Array, Points

DETECTED = 0.02  # the p-value below which "auto" takes the noise to vary
_GROUPS, _INPUTS, _KNOTS = 16, 8, 24
_LEVEL = 10  # rows that a level needs for a noise of its own
_SIZE_ODDS = -1.0, 2.0  # the mean and standard deviation of a prior, in ``size_variance``
_RANGE = 14.0  # of the log variance, so that rows without noise keep a finite weight


@dataclass(frozen=True, eq=False)
class VarianceFunction:
    """A log variance that is a sum of piecewise linear functions, level beyond the data."""

    inputs: tuple[int, ...]
    knots: tuple[Array, ...]
    heights: tuple[Array, ...]
    dimension: float  # by which its own uncertainty divides the degrees of freedom

    def at(self, x: Points, terms: Array) -> Array:
        drivers = _drivers(x, terms)
        pieces = zip(self.inputs, self.knots, self.heights, strict=True)
        total = np.zeros(len(x))
        for k, knots, heights in pieces:  # the knots are quantiles, and stand for an omitted input
            known = np.interp(drivers[k], knots, heights)
            total += np.where(np.isnan(known), np.log(np.exp(heights).mean()), known)
        return np.exp(total)

    def __call__(self, block: Block) -> Array:
        return self.at(block.x, block.terms)

    def reweigh(self, block: Block) -> Block:
        return replace(block, weight=block.weighted(1 / self(block)))

    def times(self, factor: float) -> "VarianceFunction":
        return replace(self, heights=(self.heights[0] + np.log(factor), *self.heights[1:]))


def _drivers(x: Points, terms: Array) -> list[Array]:
    """What the noise may depend on: a point's inputs or a bag's log size, then the linear terms."""
    return [*x.T, *terms] if isinstance(x, np.ndarray) else [np.log(x.sizes), *terms]


def quantile_knots(x: Array, count: int) -> Array:
    ordered = np.sort(x)
    edges = ordered[np.arange(count + 1) * (len(x) - 1) // count]
    return edges[np.append(True, np.diff(edges) > 1e-6 * (edges[-2] - edges[1]))]


def unevenness(block: Block, covariates: int, residuals: Array) -> Array:
    """For each driver, a p-value: Neyman's smooth test on the bounded size of the residuals."""
    sizes = np.minimum(
        np.abs(residuals), 3 * robust_spread(residuals[:: len(residuals) // 5000 + 1])
    )
    sizes -= sizes.mean()
    variance, drivers = sizes @ sizes / len(sizes), _drivers(block.x, block.terms)
    p_values, inputs = np.full(len(drivers), np.inf), len(drivers) - len(block.terms)
    # A rare level's residuals are few, and small because its own coefficient fits them.
    common = [
        k
        for k in range(len(drivers) - covariates, len(drivers))
        if np.count_nonzero(drivers[k] != np.median(drivers[k])) >= _LEVEL
    ]
    for k in (*range(inputs), *common) if variance > 0 else ():
        column, group = drivers[k], np.zeros(len(block), np.uint8)
        edges = quantile_knots(column[:: len(column) // 20_000 + 1], _GROUPS)
        for edge in edges[:-1] + 1e-6 * np.diff(edges):  # so that near-ties stay together
            group += column > edge
        group = (
            np.maximum(group, 1) if 0 < (group == 0).sum() < len(group) / (2 * _GROUPS) else group
        )
        counts = np.bincount(group)
        sums, counts = np.bincount(group, sizes)[counts > 0], counts[counts > 0]
        if len(counts) > 1:
            rank = (counts.cumsum() - counts / 2) / len(sizes)
            waves = np.linalg.qr(
                np.cos(np.pi * np.outer(rank, np.arange(len(counts)))) * counts[:, None] ** 0.5
            )[0]
            squares = ((sums / counts**0.5) @ waves[:, 1:]) ** 2 / variance
            orders = np.array(sorted({min(order, len(squares)) for order in (1, 3, _GROUPS)}))
            tests = len(orders) * (inputs if k < inputs else len(common))
            p_values[k] = chdtrc(orders, squares.cumsum()[orders - 1]).min() * tests
    return p_values


def hats(column: Array, knots: Array) -> csr_array:
    """Each row's weights on the two knots beside it: (rows, knots)."""
    position = np.interp(column, knots, np.arange(len(knots)))
    left = np.minimum(position.astype(np.intp), len(knots) - 2)
    share, starts = position - left, np.arange(0, 2 * len(column) + 1, 2)
    weights, places = np.column_stack([1 - share, share]), np.column_stack([left, left + 1])
    return csr_array((weights.ravel(), places.ravel(), starts), (len(column), len(knots)))


def _roughness(count: int) -> Array:
    first, second = np.diff(np.eye(count), 1, axis=0), np.diff(np.eye(count), 2, axis=0)
    return second.T @ second + 0.02 * first.T @ first


def _distinct(drivers: list[Array], ranked: list[int]) -> list[int]:
    """Without drivers that sort the rows as a better one does, whose effects cannot be parted."""
    ranks: dict[int, Array] = {}
    for k in ranked if len(ranked) > 1 else ():
        few = drivers[k][:: len(drivers[k]) // 5000 + 1]
        rank = np.sort(few).searchsorted(few).astype(float)
        rank = (rank - rank.mean()) / (rank.std() or 1.0)
        if all(abs(np.mean(rank * other)) < 0.95 for other in ranks.values()):
            ranks[k] = rank
    return list(ranks) or ranked


def chosen_drivers(block: Block, p_values: Array) -> tuple[list[Array], list[int]]:
    """Every driver, and those on which the noise seems to depend."""
    drivers = _drivers(block.x, block.terms)
    ranked, own = np.argsort(p_values, kind="stable")[:_INPUTS], len(drivers) - len(block.terms)
    found = [k for k in ranked.tolist() if p_values[k] < 0.05 * own]
    return drivers, _distinct(drivers, found or [int(p_values[:own].argmin())])


def fit_variance(
    block: Block, residuals: Array, p_values: Array, cap: float
) -> VarianceFunction | None:
    """Gamma regression of squared residuals, each capped at ``cap`` local variances.

    The information matrix of that model is constant, so one decomposition serves every step,
    and at each the smoothness is chosen by the working model's restricted likelihood.
    """
    (drivers, inputs), n = chosen_drivers(block, p_values), len(residuals)
    count = min(max(n // (8 * len(inputs)), 1), max(_KNOTS // len(inputs), 7))
    knots = {k: edges for k in inputs if len(edges := quantile_knots(drivers[k], count)) > 1}
    squares = residuals**2
    if not knots or not squares.any():
        return None
    design = hstack([hats(drivers[k], edges) for k, edges in knots.items()], "csr")
    rough = block_diag(*(_roughness(len(edges)) for edges in knots.values()))
    transposed = design.T
    gram = (transposed @ design).toarray() + 1e-6 * np.eye(len(rough))
    penalties, turn = eigh(rough, gram)
    penalties = penalties.clip(0)
    strengths = np.geomspace(0.03, 1e6, 60)[:, None] * penalties
    penalised = penalties > 1e-9 * penalties.max()
    floor = robust_spread(residuals) ** 2 * np.exp(-_RANGE)
    # Steps are bounded, so a wild residual in the starting values would never be undone.
    response = np.log(squares.clip(floor, 1e3 * robust_spread(residuals) ** 2))
    for _ in range(12):
        rotated = (transposed @ response) @ turn
        misfit = max(response @ response - rotated @ rotated, 1e-12) + (
            rotated**2 * strengths / (1 + strengths)
        ).sum(axis=1)
        score = n * np.log(misfit) + np.log1p(1 / strengths[:, penalised]).sum(axis=1)
        shrink = 1 / (1 + strengths[score.argmin()])
        heights = turn @ (rotated * shrink)
        level = design @ heights
        ratios = np.maximum(squares, floor) * np.exp(-level)
        limit = cap * robust_spread(np.sqrt(ratios)) ** 2
        capped = np.minimum(ratios, limit)
        response = level + (capped - capped.mean()) / np.mean(ratios * (ratios < limit))
        response = (response - response.mean()).clip(-100, 100)  # residuals may be mere rounding
    parts = np.split(heights, np.cumsum([len(edges) for edges in knots.values()])[:-1])
    parts = [np.maximum(part - part.max(), -_RANGE) for part in parts]
    return VarianceFunction(
        tuple(knots), tuple(knots.values()), tuple(parts), float(shrink.sum()) - len(knots) + 1
    )


def size_variance(sizes: Array, residuals: Array, cap: float) -> VarianceFunction | None:
    """a + b / m for a bag of m points, or None where that hardly differs between the bags.

    The log odds of the second part, in the mean variance, is averaged over a normal prior.
    """
    if not (spread := robust_spread(residuals)):
        return None
    squares, usual = np.minimum(residuals**2, cap * spread**2), np.mean(1 / sizes)
    odds = _SIZE_ODDS[0] + _SIZE_ODDS[1] * (steps := np.linspace(-3, 3, 25))
    levels = 1 + np.exp(odds)[:, None] / (sizes * usual)
    scores = -(np.log(levels).sum(axis=1) + len(sizes) * np.log(levels**-1 @ squares) + steps**2)
    weights = np.exp((scores - scores.max()) / 2)
    knots = np.linspace(np.log(sizes.min()), np.log(sizes.max()), _KNOTS)
    heights = np.log1p(np.exp(np.average(odds, weights=weights) - knots) / usual)
    return VarianceFunction((0,), (knots,), (heights,), 1.0) if np.ptp(heights) > 0.1 else None
