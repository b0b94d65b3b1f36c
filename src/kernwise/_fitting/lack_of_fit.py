"""Whether residuals still hold detail, such as a cycle finer than a grid's cells."""

import numpy as np

from kernwise._io.rows import Block
from kernwise._io.ties import may_be_tied
from kernwise._solvers.dependence import INDEPENDENT, Dependence, Whitening
from kernwise._types import Array

# Bins ignored as chance when events are rare, and the fewest bins that are tested.
_CHANCE, _WIDEST = 3, 16
_HINT, _STANDS_OUT = 2.0, 3.3  # thresholds in standard errors: for all bins, and for one pair
_SURE = 4.5  # standard errors, allowing for the several sizes of bin that are tried


def whitened(block: Block, dependence: Dependence, residuals: Array, working: bool) -> Array:
    """Return residuals scaled for the tests, so that they have mean zero.

    ``working`` weights may depend on y. Then only the scores, weight times residual, have mean
    zero, so for independent rows those are returned.
    """
    if working and dependence == INDEPENDENT:
        return block.weighted(residuals)
    return Whitening(block, dependence)(residuals[:, None])[:, 0]


def _powers(groups: Array, residuals: Array, count: int = 0) -> tuple[Array, float]:
    """Each group's count, sum and sum of squares; and the sum of all fourth powers."""
    residuals = residuals / (np.abs(residuals).max() or 1.0)
    squares = residuals**2
    sums = [np.bincount(groups, each, count) for each in (None, residuals, squares)]
    return np.array(sums), float(squares @ squares)


def _alike(powers: Array, fourths: float, spared: int, sure: float = _SURE) -> bool:
    counts, sums, squares = powers
    rows = counts.sum()
    variance = 2 * max(
        squares @ squares - fourths,
        (counts @ counts - rows) * (squares.sum() / rows) ** 2,  # rare events seldom pair
    )
    products = np.sort(sums**2 - squares)[: len(sums) - spared] if spared else sums**2 - squares
    return bool(products.sum() > sure * np.sqrt(variance) + 1e-9)


def are_alike(groups: Array, residuals: Array) -> bool:
    """Return whether residuals in the same group are correlated, by Zheng's test.

    Without correlation their products have mean zero, whatever their variances.
    """
    return _alike(*_powers(groups, residuals), 0)


def hints_at_detail(bins: Array, residuals: Array, count: int) -> bool:
    """Return whether a looser test finds detail, on these bins or on ever wider ones.

    One pair of neighbouring bins that stands out is enough.
    """
    powers, fourths = _powers(bins, residuals, count)
    while powers.shape[1] >= _WIDEST:
        _, sums, squares = powers[:, 1:] + powers[:, :-1]
        if _alike(powers, fourths, 0, _HINT) or (sums**2 > _STANDS_OUT**2 * squares).any():
            return True
        powers = powers[:, ::2] + powers[:, 1::2]
    return False


def hides_detail(
    places: Array, residuals: Array, coarsest: int, rare: bool = False, counted: Array | None = None
) -> bool:
    """Return whether Zheng's test finds detail in whitened residuals, at any of several bin widths.

    ``places`` run from -1/2 to 1/2, and the widest bins number ``coarsest``.

    Where events may be ``rare``, a few that fall together by chance are no sign of detail.

    Tied rows are summed, and scaled by how many of them are ``counted``. That number must not
    depend on y, as the number of a subject's spans at risk does.
    """
    ordered = np.sort(places) if may_be_tied(places.round(12)) else places[:0]
    if np.count_nonzero(np.diff(ordered) < 1e-12) > 1e-5 * len(places):  # ties count as one row
        distinct = ordered[np.append(True, np.diff(ordered) >= 1e-12)]
        if len(distinct) <= 2 * coarsest:
            return False
        codes = distinct.searchsorted(places, "right") - 1
        counts = np.bincount(codes, counted).clip(1)
        places, residuals = distinct, np.bincount(codes, residuals) / np.sqrt(counts)
    if len(places) <= 2 * coarsest:
        return False
    bins = coarsest
    while 4 * bins <= len(places):
        bins *= 4
    groups = ((places + 0.5) * bins).astype(np.intp).clip(0, bins - 1)
    powers, fourths = _powers(groups, residuals, bins)
    while not _alike(powers, fourths, _CHANCE * rare):
        if powers.shape[1] == coarsest:
            return False
        powers = powers.reshape(3, -1, 4) @ np.ones(4)
    return True
