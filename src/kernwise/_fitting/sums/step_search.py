"""Where a curve may have a step: a scan over bins of its input, and then a look at the rows."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from kernwise._terms.steps import StepPlace
from kernwise._types import Array

# Bins along an input, and the windows' widths in bins on each side of a step.
BINS, _WINDOWS = 512, (4, 8, 16, 32, 64, 128)
# The standard errors that make a step suspect, and the share of its height that half the window
# must show.
_SUSPECT, _ALIKE = 3.5, 0.25
_RISE, _RISE_ROWS = 16, 25  # bins and rows, on each side of a step, over which a fit may spread it
_MISSED = 2.3  # standard errors of a step in the residuals
# Rows trimmed on each side as outliers, and the share of its height that a step must then keep.
_WILD, _ROBUST = 2, 0.6
_WIDER = (1, 2, 4)  # widths of the windows in which the rows are tested, relative to the scan's
_SIDE = 4  # distinct values on each side, without which a curve can turn as it likes
_STEADY = 0.6  # the share of its height over a cubic that a step must keep over a quintic
_MERGED = 8 * BINS  # cells into which more rows than that are merged, until a step is found
_EXACTLY = 8  # merged cells on each side of that step, among whose rows it is then placed


class FittedCurve(NamedTuple):
    """The fitted curve: its values on the bins, and a function that evaluates it anywhere."""

    on_bins: Array
    at: Callable[[Array], Array]


class LikelyStep(NamedTuple):
    edge: int  # the bin that follows it
    place: StepPlace
    t: float
    height: float


def binned(places: Array, count: int = BINS) -> Array:
    """The bin of each place from -1/2 to 1/2. One within rounding of an edge goes above it."""
    return ((places + (0.5 + 1e-11)) * count).astype(np.intp).clip(0, count - 1)


@cache
def _contrast(window: int) -> Array:
    """Weights that give the height of a step in their middle, whatever cubic lies under it."""
    x = np.linspace(-1, 1, 2 * window)
    return np.linalg.pinv(np.column_stack([x > 0, np.vander(x, 4)]))[0]


def _heights(curve: Array, weights: Array, sums: Array, window: int) -> tuple[Array, Array, Array]:
    """Estimate a step before each bin: its height in the fit and in the residuals, and 1 / se."""
    own, contrast = slice(_WINDOWS[-1] - window, _WINDOWS[-1] + BINS + window), _contrast(window)
    squares = contrast[window:] ** 2
    before = np.correlate(weights[own][:-window], squares[::-1])
    after = np.correlate(weights[own][window:], squares)
    both = before + after + 1e-100
    left = np.correlate(sums[own], contrast) * (2 * squares.sum()) / both
    return np.correlate(curve[own], contrast), left, np.sqrt(before * after / both) / squares.sum()


def _suspects(curve: Array, weights: Array, sums: Array, rise: float) -> list[tuple[int, int]]:
    """The bins that may follow a step, with their windows, from the surest down.

    Each bin has the fitted curve, and its rows' weights and weighted residuals, at unit noise.
    A smooth bend also passes for a step in a wide window. But the fit holds it all, and shows
    nothing like it in narrower ones, down to the window that holds a quick ``rise``.
    """
    curve = np.pad(curve, _WINDOWS[-1], "reflect", reflect_type="odd")
    weights, sums = np.pad(weights, _WINDOWS[-1]), np.pad(sums, _WINDOWS[-1])
    fitted, left, precision = np.swapaxes(
        [_heights(curve, weights, sums, w) for w in _WINDOWS], 0, 1
    )
    heights = fitted + left
    scores, signs = np.abs(heights) * precision, np.sign(heights)
    for k in range(1, len(_WINDOWS)):
        narrow, least = (
            min(k - 1, int(np.searchsorted(_WINDOWS, rise))),
            _ALIKE * np.abs(heights[k]),
        )
        steep = (signs[k] * fitted[narrow:k] > least).all(axis=0)
        missed = (signs[k] * left[: k + 1] * precision[: k + 1]).max(axis=0) > _MISSED
        scores[k] *= (steep | missed) & (signs[k] * heights[k - 1] > least)
    found: list[tuple[int, int]] = []
    best = scores[1:].max(axis=0)
    while best.max() > _SUSPECT and len(found) < 3:
        edge = int(best.argmax())
        window = _WINDOWS[1 + int(np.argmax(scores[1:, edge] > _SUSPECT))]
        widest = _WINDOWS[1 + int(scores[1:, edge].argmax())]
        found.append((edge, window))
        best[max(edge - widest, 0) : edge + widest + 1] = 0
    return found


def _trimmed_mean(values: Array, weights: Array) -> float:
    kept = np.argsort(np.abs(values - np.median(values)) * np.sqrt(weights))[:-_WILD]
    return float(np.average(values[kept], weights=weights[kept]))


def _place(rows: Array) -> StepPlace | None:
    """Return the best single change point in rows of (x, weight, value), or None.

    A change that is due to a few outliers does not count.
    """
    x, weights, values = rows[:, np.argsort(rows[0], kind="stable")]
    totals = weights.cumsum()
    sums = (weights * (values - np.average(values, weights=weights))).cumsum()
    splits = np.flatnonzero(np.diff(x) > 0)
    splits = splits[(splits >= 2 * _WILD) & (splits < len(x) - 2 * _WILD - 1)]
    if not len(splits):
        return None
    sizes = totals[splits] * (totals[-1] - totals[splits]) / totals[-1] + 1e-300
    best = int(np.argmax(sums[splits] ** 2 / sizes))
    k, height = splits[best] + 1, -sums[splits[best]] / sizes[best]
    trimmed = _trimmed_mean(values[k:], weights[k:]) - _trimmed_mean(values[:k], weights[:k])
    if trimmed * height < _ROBUST * height**2:
        return None
    return StepPlace(float(x[k - 1]), float(x[k]), float(np.ptp(x)) / np.count_nonzero(np.diff(x)))


def _clearness(rows: Array, place: StepPlace) -> tuple[float, float]:
    """Return the t statistic and the height of a step added to a cubic.

    Tied rows count as one, since they share a curve's misfit.
    """
    x, weights, values = rows
    x, codes = np.unique(x, return_inverse=True)
    if min(np.count_nonzero(x <= place.below), np.count_nonzero(x >= place.above)) < _SIDE:
        return 0.0, 0.0
    roots = np.sqrt(np.bincount(codes, weights))
    means = np.bincount(codes, weights * values) / roots
    powers = np.vander((x - place.above) / np.ptp(x), 6, increasing=True) * roots[:, None]
    columns = np.column_stack([powers, (x >= place.above) * roots, means])
    factor = np.asarray(np.linalg.qr(columns, "r"))
    (step, left), (fine_step, fine_left) = factor[4:, -2:].T, factor[6:, -2:].T
    height = step @ left / (step @ step + 1e-300)
    if fine_step @ fine_left * height < _STEADY * height**2 * (fine_step @ fine_step):
        return 0.0, 0.0  # a bend that the cubic misses
    explained = height**2 * (step @ step)
    return float(explained * (len(x) - 5) / max(left @ left - explained, 1e-300)) ** 0.5, height


def _merged(cells: Array, x: Array, weights: Array, residuals: Array) -> tuple[Array, ...]:
    """Return the occupied cells, each with its mean x, total weight and mean residual."""
    sums = np.array([np.bincount(cells, weights * own) for own in (x, 1.0, residuals)])
    used = np.flatnonzero(sums[1])
    return used, sums[0, used] / sums[1, used], sums[1, used], sums[2, used] / sums[1, used]


def step_places(
    x: Array, evened: Array, weights: Array, residuals: Array, curve: FittedCurve, clear: float
) -> Iterator[LikelyStep]:
    """Yield the steps whose t statistic is above ``clear``.

    ``evened`` is x on the scale of the bins, and the weights are precisions.
    """

    def rows_at(some: Array, x: Array, weights: Array, residuals: Array) -> Array:
        return np.array([x[some], weights[some], curve.at(x[some]) + residuals[some]])

    cells = binned(evened, _MERGED)
    bins, rise = cells * BINS // _MERGED, max(_RISE, _RISE_ROWS * BINS / len(x))
    totals, sums = (np.bincount(bins, own, BINS) for own in (weights, weights * residuals))
    if not (suspects := _suspects(curve.on_bins, totals, sums, rise)):
        return
    every = cells, x, weights, residuals
    # Ties fill few cells, and a step among so few would pass for some outliers.
    many = len(x) > _MERGED and np.count_nonzero(np.bincount(cells)) > _MERGED / 2
    few_cells, *few = _merged(*every) if many else every
    for edge, window in suspects:
        apart = np.abs(few_cells * BINS // _MERGED + 0.5 - edge)
        reach = max(window, 5 * _SIDE * BINS / len(x))
        near = np.flatnonzero(apart < _WIDER[-1] * reach)
        rows = rows_at(near, *few)
        middle = rows[:, apart[near] < reach / 2]
        if not (middle.size and (place := _place(middle))):
            continue
        t, height = max(_clearness(rows[:, apart[near] < times * reach], place) for times in _WIDER)
        if t > clear and many:
            span = _EXACTLY * max(place.above - place.below, place.gap)
            around = np.flatnonzero(np.abs(x - (place.below + place.above) / 2) < span)
            place = _place(rows_at(around, *every[1:])) or place
        yield from [LikelyStep(edge, place, t, height)] * (t > clear)
