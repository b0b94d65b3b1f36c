"""Noise whose size varies from row to row: a test for it, and a smooth model of it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, eigh
from scipy.sparse import csr_array
from scipy.special import chdtrc

from kernwise._families.spread import robust_spread
from kernwise._io.rows import Block
from kernwise._saving import saved
from kernwise._types import Array, Points

DETECTED = 0.02  # the p-value below which "auto" takes the noise to vary
_GROUPS, _INPUTS, _KNOTS = 16, 8, 24
_TELLING = 16_000  # about the most rows from which the noise is modelled
_LEVEL = 10  # rows that a level needs for a noise of its own
_SIZE_ODDS = -1.0, 2.0  # the mean and standard deviation of a prior, in ``size_variance``
_SETTLED = 1e-4  # the change in the log variance at which its fit has converged
_RANGE = 14.0  # the widest range of the log variance, so rows without noise keep a finite weight


def _between(x: Array, knots: Array, heights: Array) -> Array:
    """Interpolate linearly between the knots, and stay constant beyond them."""
    if len(knots) > 2:
        return np.interp(x, knots, heights)
    rate = (heights[1] - heights[0]) / (knots[1] - knots[0])
    return heights[0] + rate * (x.clip(*knots) - knots[0])


@saved("variance function")
@dataclass(frozen=True, eq=False)
class VarianceFunction:
    """A log variance that is a sum of piecewise linear functions, constant beyond the data."""

    inputs: tuple[int, ...]
    knots: tuple[Array, ...]
    heights: tuple[Array, ...]
    dimension: float  # its effective dimension, which divides the degrees of freedom of sigma^2

    def at(self, x: Points, terms: Array) -> Array:
        drivers = _drivers(x, terms)
        pieces = zip(self.inputs, self.knots, self.heights, strict=True)
        total = np.zeros(len(x))
        # An omitted (NaN) input is averaged over its knots, which are quantiles of the data.
        for k, knots, heights in pieces:
            known = _between(drivers[k], knots, heights)
            known[np.isnan(known)] = np.log(np.exp(heights).mean())
            total += known
        return np.exp(total)

    def __call__(self, block: Block) -> Array:
        return self.at(block.x, block.terms)

    def reweigh(self, block: Block) -> Block:
        return replace(block, weight=block.weighted(1 / self(block)))

    def times(self, factor: float) -> "VarianceFunction":
        return replace(self, heights=(self.heights[0] + np.log(factor), *self.heights[1:]))


def _drivers(x: Points, terms: Array) -> list[Array]:
    """Return the *drivers*, the columns that the noise may depend on.

    They are a point's inputs or a bag's log size, and then the linear terms.
    """
    return [*x.T, *terms] if isinstance(x, np.ndarray) else [np.log(x.sizes), *terms]


def quantile_knots(x: Array, count: int) -> Array:
    ordered = np.sort(x)
    edges = ordered[np.arange(count + 1) * (len(x) - 1) // count]
    return edges[np.append(True, np.diff(edges) > 1e-6 * (edges[-2] - edges[1]))]


def _raised(column: Array) -> Array | None:
    """Return a mask of the rows at a column's higher value, or None if it has over two values."""
    low, high = column.min(), column.max()
    raised = column == high
    return raised if np.count_nonzero(raised | (column == low)) == len(column) else None


def _unusual_rows(column: Array, raised: Array | None) -> int:
    if raised is None:
        return int(np.count_nonzero(column != np.median(column[:: len(column) // 5000 + 1])))
    return min(count := int(np.count_nonzero(raised)), len(column) - count)


def _groups(column: Array) -> Array:
    """Return each row's bin, among about ``_GROUPS`` quantile bins of the column."""
    edges = quantile_knots(column[:: len(column) // 20_000 + 1], _GROUPS)
    group, column = np.zeros(len(column), np.uint8), np.ascontiguousarray(column)
    for edge in edges[:-1] + 1e-6 * np.diff(edges):  # so that near-ties stay together
        group += (column > edge).view(np.uint8)
    return group


def telling_rows(block: Block) -> Array | slice:
    """Choose enough rows to estimate the noise to a few percent, and all those of rare levels."""
    if len(block) <= _TELLING:
        return slice(None)
    step = len(block) // _TELLING + 1
    chosen = np.zeros(len(block), bool)
    chosen[::step] = True
    for column in block.terms:
        few = column[::step]
        if (unusual := few != np.partition(few, len(few) // 2)[len(few) // 2]).mean() < 0.02:
            chosen |= column != few[~unusual][0]
    return np.flatnonzero(chosen)


def unevenness(block: Block, covariates: int, residuals: Array) -> Array:
    """Return a Bonferroni-adjusted p-value for heteroscedasticity along each driver.

    It is Neyman's smooth test on the capped absolute residuals. Untested drivers get infinity.
    """
    sizes = np.minimum(
        np.abs(residuals), 3 * robust_spread(residuals[:: len(residuals) // 5000 + 1])
    )
    sizes -= sizes.mean()
    variance, drivers = sizes @ sizes / len(sizes), _drivers(block.x, block.terms)
    p_values, inputs = np.full(len(drivers), np.inf), len(drivers) - len(block.terms)
    # A rare level's residuals are few, and small because its own coefficient fits them.
    raised = {k: _raised(drivers[k]) for k in range(len(drivers) - covariates, len(drivers))}
    common = [k for k, own in raised.items() if _unusual_rows(drivers[k], own) >= _LEVEL]
    for k in (*range(inputs), *common) if variance > 0 else ():
        two_valued = raised.get(k)
        group = _groups(drivers[k]) if two_valued is None else two_valued.view(np.uint8)
        if 0 < len(group) - np.count_nonzero(group) < len(group) / (2 * _GROUPS):
            group = np.maximum(group, 1)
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


def hats(columns: list[Array], knots: list[Array]) -> csr_array:
    """Return the sparse design matrix of linear B-splines in each column: (rows, all knots)."""
    weights = np.empty((len(columns[0]), len(columns), 2))
    places, start = np.empty(weights.shape, np.int32), 0
    for k, (column, own) in enumerate(zip(columns, knots, strict=True)):
        position = _between(column, own, np.arange(len(own), dtype=float))
        left = np.minimum(position.astype(np.int32), len(own) - 2)
        weights[:, k, 1], places[:, k, 0] = position - left, start + left
        start += len(own)
    weights[..., 0], places[..., 1] = 1 - weights[..., 1], places[..., 0] + 1
    starts = np.arange(0, weights.size + 1, 2 * len(columns), dtype=np.int32)
    return csr_array((weights.ravel(), places.ravel(), starts), (len(weights), start))


def _roughness(count: int) -> Array:
    first, second = np.diff(np.eye(count), 1, axis=0), np.diff(np.eye(count), 2, axis=0)
    return second.T @ second + 0.02 * first.T @ first


def _distinct(drivers: list[Array], ranked: list[int]) -> list[int]:
    """Drop each driver whose rank correlation with a better one is too high to separate them."""
    ranks: dict[int, Array] = {}
    for k in ranked if len(ranked) > 1 else ():
        few = drivers[k][:: len(drivers[k]) // 5000 + 1]
        rank = np.sort(few).searchsorted(few).astype(float)
        rank = (rank - rank.mean()) / (rank.std() or 1.0)
        if all(abs(np.mean(rank * other)) < 0.95 for other in ranks.values()):
            ranks[k] = rank
    return list(ranks) or ranked


def chosen_drivers(block: Block, p_values: Array) -> tuple[list[Array], list[int]]:
    """Return every driver, and the indices of those on which the noise seems to depend."""
    drivers = _drivers(block.x, block.terms)
    ranked, own = np.argsort(p_values, kind="stable")[:_INPUTS], len(drivers) - len(block.terms)
    found = [k for k in ranked.tolist() if p_values[k] < 0.05 * max(own, 1)]
    return drivers, _distinct(drivers, found or [int(p_values[: own or None].argmin())])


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
    design = hats([drivers[k] for k in knots], list(knots.values()))
    rough = block_diag(*(_roughness(len(edges)) for edges in knots.values()))
    transposed = design.T
    gram = (dense := design.toarray()).T @ dense + 1e-6 * np.eye(len(rough))
    penalties, turn = eigh(rough, gram)
    penalties = penalties.clip(0)
    strengths = np.geomspace(0.03, 1e6, 60)[:, None] * penalties
    penalised = penalties > 1e-9 * penalties.max()
    floor = robust_spread(residuals) ** 2 * np.exp(-_RANGE)
    # Steps are bounded, so a wild residual in the starting values would never be undone.
    response = np.log(squares.clip(floor, 1e3 * robust_spread(residuals) ** 2))
    level = np.inf
    for _ in range(12):
        rotated = (transposed @ response) @ turn
        misfit = max(response @ response - rotated @ rotated, 1e-12) + (
            rotated**2 * strengths / (1 + strengths)
        ).sum(axis=1)
        score = n * np.log(misfit) + np.log1p(1 / strengths[:, penalised]).sum(axis=1)
        shrink = 1 / (1 + strengths[score.argmin()])
        heights = turn @ (rotated * shrink)
        before, level = level, design @ heights
        if np.abs(level - before).max() < _SETTLED:
            break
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
    """Fit the variance a + b / m for a bag of m points, or return None if it hardly varies.

    The log ratio of the second part to the first is its posterior mean under a normal prior.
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
