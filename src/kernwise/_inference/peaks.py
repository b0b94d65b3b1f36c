"""Find the highest points of a fitted surface, by a scan of a design and then local searches."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from kernwise._inference.answers import Answering
from kernwise._inference.landscape import Landscape
from kernwise._types import Array

Function = Callable[[Array], Array]  # takes an array of points

_STARTS = 6  # local searches with several inputs
# The finite-difference step; the margin by which a search stays within limits.
_STEP, _INSIDE = 1e-6, 1e-7


def _peaks_on_line(
    posterior: Answering, surface: Landscape, design: Array, heights: Array, count: int
) -> Array:
    padded = np.pad(heights, 1, constant_values=-np.inf)
    tops = np.flatnonzero((heights >= padded[:-2]) & (heights > padded[2:]))
    peaks, step = design[tops[np.argsort(-heights[tops])[:count]]], design[1, 0]
    for _ in range(3):
        trials = (peaks + step * np.linspace(-1, 1, 33)).clip(0, 1)
        found = posterior.mean(surface.ask(trials.reshape(-1, 1), ())).reshape(trials.shape)
        peaks, step = np.take_along_axis(trials, found.argmax(axis=1)[:, None], axis=1), step / 16
    return peaks


def _by_steps(height: Function, allowed: Function | None, peaks: Array) -> Array:
    """Refine peaks by random search with shrinking steps, which can stop at any shape of edge."""
    rng, inputs = np.random.default_rng(0), peaks.shape[1]
    for reach in np.geomspace(0.05, 2e-4, 14):
        steps = reach * rng.normal(size=(len(peaks), 12 * inputs, inputs))
        steps[:, 0] = 0
        trials = (peaks[:, None] + steps).clip(0, 1)
        flat = trials.reshape(-1, inputs)
        heights = np.where(allowed(flat), height(flat), -np.inf) if allowed else height(flat)
        peaks = trials[np.arange(len(peaks)), heights.reshape(len(peaks), -1).argmax(axis=1)]
    return peaks


def hilltops(design: Array, heights: Array, count: int = _STARTS) -> Array:
    """The highest points of a design that are no lower than their neighbours."""
    from scipy.spatial import KDTree

    near = min(3 ** design.shape[1], 27, len(design))
    neighbours = KDTree(design).query(design, np.arange(near) + 1)[1]
    tops = np.flatnonzero(heights >= heights[neighbours].max(axis=1))
    return design[tops[np.argsort(-heights[tops])[:count]]]


def _height(posterior: Answering, surface: Landscape, points: Array) -> Array:
    return posterior.mean(surface.ask(points, ()))


def _peaks_in_box(
    posterior: Answering, surface: Landscape, design: Array, heights: Array, count: int
) -> Array:
    from scipy.optimize import minimize

    starts = hilltops(design, heights, min(count, _STARTS))
    if surface.allowed is not None:
        return _by_steps(partial(_height, posterior, surface), surface.allowed, starts)
    top, span = heights.max(), np.ptp(heights) or 1.0

    def along(point: Array, axes: tuple[int, ...]) -> float:
        return float(posterior.mean(surface.ask(point[None], axes))[0])

    def downhill(point: Array) -> Array:
        return -np.array([along(point, (k,)) for k in range(surface.inputs)]) / span

    def climbed(start: Array) -> Array:
        """Climb by L-BFGS-B. If that fails, as at a kink, keep the higher of its start and end."""
        found = minimize(
            lambda point: (top - along(point, ())) / span,
            start,
            jac=downhill if surface.differentiable else None,
            method="L-BFGS-B",
            bounds=[(0, 1)] * surface.inputs,
            options={"ftol": 1e-13, "gtol": 1e-7, "maxiter": 100},
        )
        return found.x if found.success or along(found.x, ()) > along(start, ()) else start

    return np.array([climbed(start) for start in starts])


def _best_first(posterior: Answering, surface: Landscape, each: list[Array]) -> Array:
    found = np.vstack([surface.lifted(points, level) for level, points in enumerate(each)])
    if not len(found):
        return found
    return found[np.argsort(-_height(posterior, surface, found), kind="stable")]


def peaks(posterior: Answering, surface: Landscape, design: Array, count: int) -> Array:
    """The highest local maxima of a fit, best first."""
    search, each = _peaks_on_line if surface.inputs == 1 else _peaks_in_box, []
    for own in map(surface.on_level, range(surface.levels)):
        heights = _height(posterior, own, design)
        each.append(search(posterior, own, design, heights, count) if own.inputs else design)
    return _best_first(posterior, surface, each)


def _slid(height: Function, margins: Function, start: Array) -> Array:
    """Maximise ``height`` from ``start`` by SLSQP, subject to no margin being below zero."""
    from scipy.optimize import minimize

    @lru_cache(2)
    def at(*point: float) -> tuple[Array, Array]:
        steps = np.where(np.array(point) > 0.5, -_STEP, _STEP)
        points = point + np.vstack([0 * steps, np.diag(steps)])
        values = np.vstack([-height(points), margins(points) - _INSIDE])
        return values[:, 0].copy(), (values[:, 1:] - values[:, :1]) / steps

    met = {"type": "ineq", "fun": lambda p: at(*p)[0][1:], "jac": lambda p: at(*p)[1][1:]}
    found = minimize(
        lambda point: at(*point)[0][0],
        start,
        jac=lambda point: at(*point)[1][0],
        method="SLSQP",
        bounds=[(0, 1)] * len(start),
        constraints=met,
        options={"ftol": 1e-9, "maxiter": 30},
    )
    return np.nan_to_num(found.x).clip(0, 1)


def _nearest(margins: Function, surface: Landscape, design: Array) -> Array:
    """Return the points nearest to meeting the limits: local maxima of the least margin."""

    def worst(points: Array) -> Array:
        return margins(points).min(axis=0)

    if not surface.inputs:
        return design
    return _by_steps(worst, surface.allowed, hilltops(design, worst(design), 3))


def _within(posterior: Answering, surface: Landscape, design: Array, margins: Function) -> Array:
    def allowed(points: Array) -> Array:
        inside = margins(points).min(axis=0) >= 0
        return inside & surface.allowed(points) if surface.allowed else inside

    if not (inside := allowed(design)).any():
        inside = allowed(design := _nearest(margins, surface, design))
    if not (surface.inputs and inside.any()):
        return design[inside]
    heights = _height(posterior, surface, design)
    top, span = heights.max(), np.ptp(heights) or np.abs(heights).max() or 1.0

    def height(points: Array) -> Array:
        return (_height(posterior, surface, points) - top) / span

    starts = hilltops(design[inside], heights[inside], 3)
    ends = np.array([_slid(height, margins, start) for start in starts])
    if (failed := ~allowed(ends) | (height(ends) < height(starts))).any():
        ends[failed] = _by_steps(height, allowed, starts[failed])
    return ends


def _on_level(margins: Function, surface: Landscape, level: int) -> Function:
    return lambda points: margins(surface.lifted(points, level))


def peaks_within(
    posterior: Answering, surface: Landscape, design: Array, margins: Function
) -> Array:
    """Return the highest local maxima at which no margin is below zero, best first, if any."""
    each = [
        _within(posterior, surface.on_level(k), design, _on_level(margins, surface, k))
        for k in range(surface.levels)
    ]
    return _best_first(posterior, surface, each)


def nearest_miss(surface: Landscape, design: Array, margins: Function) -> Array:
    each = [
        surface.lifted(_nearest(_on_level(margins, surface, k), surface, design), k)
        for k in range(surface.levels)
    ]
    return (found := np.vstack(each))[margins(found).min(axis=0).argmax()]
