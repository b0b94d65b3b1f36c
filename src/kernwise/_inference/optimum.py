"""Where a surface is highest: a global search, and a confidence set by inverting two tests.

A point stays in the set if its gradient is not significantly different from zero (one-sided at
the edge of the box), and its height is not significantly below the best. Neither test needs a
Hessian. Everything here is on the unit cube, and maximises.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernwise._inference import critical
from kernwise._inference.answers import Answering
from kernwise._kernels.questions import Question
from kernwise._types import Array

_RIVALS, _LEADERS = 60, 6  # peaks that are refined for the tests, and to find the best alone
_STARTS = 6  # local searches with several inputs
_HEIGHT_SHARE = 0.25  # of the allowed error, for the test of height
_EDGE = 1e-9
_RIM = 0.03  # of the cube: so near to where there are no data, a point is at an edge


@dataclass(frozen=True, eq=False)
class Landscape:
    """``ask(points, axes)`` is the surface, differentiated once along each of the axes."""

    ask: Callable[[Array, tuple[int, ...]], Question]
    inputs: int
    differentiable: bool
    detail: int  # grid points that resolve it along one input
    allowed: Callable[[Array], Array] | None = None  # which points count, unless all do
    rows: Array | None = None  # some that do

    def design(self, seed: int) -> Array:
        """Points that cover what is allowed of the cube."""
        points = self._whole(seed)
        if self.allowed is None or self.rows is None:
            return points
        points = np.vstack([points, self.rows])
        return points[self.allowed(points)]

    def at_edge(self, points: Array, axis: int, side: int) -> Array:
        edge = side * (points[:, axis] - 0.5) >= 0.5 - _EDGE
        if self.allowed is None:
            return edge
        return edge | ~self.allowed(points + side * _RIM * np.eye(self.inputs)[axis])

    def _whole(self, seed: int) -> Array:
        if self.inputs > 3:
            from scipy.stats import qmc

            return (qmc.Sobol(self.inputs, rng=seed).random(2048) * 1.1 - 0.05).clip(0, 1)
        side = np.linspace(
            0, 1, (self.detail, min(max(41, self.detail // 16), 81), 15)[self.inputs - 1]
        )
        return np.stack(np.meshgrid(*[side] * self.inputs, indexing="ij"), axis=-1).reshape(
            -1, self.inputs
        )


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


def _peaks_within(
    posterior: Answering, surface: Landscape, allowed: Callable[[Array], Array], peaks: Array
) -> Array:
    """A search by ever smaller steps, which can stop at an edge of any shape."""
    rng = np.random.default_rng(0)
    for reach in np.geomspace(0.05, 2e-4, 14):
        steps = reach * rng.normal(size=(len(peaks), 12 * surface.inputs, surface.inputs))
        steps[:, 0] = 0
        trials = (peaks[:, None] + steps).clip(0, 1)
        flat = trials.reshape(-1, surface.inputs)
        heights = np.where(allowed(flat), posterior.mean(surface.ask(flat, ())), -np.inf)
        peaks = trials[np.arange(len(peaks)), heights.reshape(len(peaks), -1).argmax(axis=1)]
    return peaks


def _peaks_in_box(
    posterior: Answering, surface: Landscape, design: Array, heights: Array, count: int
) -> Array:
    from scipy.optimize import minimize
    from scipy.spatial import KDTree

    neighbours = KDTree(design).query(design, min(3**surface.inputs, 27, len(design)))[1]
    tops = np.flatnonzero(heights >= heights[neighbours].max(axis=1))
    if surface.allowed is not None:
        starts = design[tops[np.argsort(-heights[tops])[: min(count, _STARTS)]]]
        return _peaks_within(posterior, surface, surface.allowed, starts)
    top, span = heights.max(), np.ptp(heights) or 1.0

    def along(point: Array, axes: tuple[int, ...]) -> float:
        return float(posterior.mean(surface.ask(point[None], axes))[0])

    def downhill(point: Array) -> Array:
        return -np.array([along(point, (k,)) for k in range(surface.inputs)]) / span

    def climbed(start: Array) -> Array:
        """A search that fails, as at a corner of the fit, keeps the better of its two ends."""
        found = minimize(
            lambda point: (top - along(point, ())) / span,
            start,
            jac=downhill if surface.differentiable else None,
            method="L-BFGS-B",
            bounds=[(0, 1)] * surface.inputs,
            options={"ftol": 1e-13, "gtol": 1e-7, "maxiter": 100},
        )
        return found.x if found.success or along(found.x, ()) > along(start, ()) else start

    starts = design[tops[np.argsort(-heights[tops])[: min(count, _STARTS)]]]
    return np.array([climbed(start) for start in starts])


def _peaks(posterior: Answering, surface: Landscape, design: Array, count: int) -> Array:
    """The highest local maxima of a fit, best first."""
    search = _peaks_on_line if surface.inputs == 1 else _peaks_in_box
    found = search(posterior, surface, design, posterior.mean(surface.ask(design, ())), count)
    return found[np.argsort(-posterior.mean(surface.ask(found, ())), kind="stable")]


def highest(posterior: Answering, surface: Landscape, design: Array) -> Array:
    return _peaks(posterior, surface, design, _LEADERS)[0]


class Tests:
    """The two tests, widened to admit the fit's own optimum."""

    def __init__(
        self,
        posterior: Answering,
        surface: Landscape,
        design: Array,
        level: float,
        strict: bool,
        tied: Callable[[Array], Array] | None = None,
    ):
        """If ``strict``, no point stays whose own interval lies wholly below the best one's.

        ``tied`` says which points may be exactly level with the first, whatever the tests say.
        """
        self._tied = tied
        self._reach, self._strict = critical.two_sided(level, posterior.dof), strict
        self.surface, self._own, self._rough = surface, posterior, posterior.for_optima()
        self._undersmoothed = self._rough is not posterior  # so its optimum is not the fit's own
        self.peaks = _peaks(self._rough, surface, design, _RIVALS)
        self.location = (
            highest(posterior, surface, design) if self._undersmoothed else self.peaks[0]
        )
        self._best = surface.ask(self.peaks[:1], ())
        self._flat = critical.two_sided(level ** (1 / surface.inputs), posterior.dof)
        self._design = design
        self._risk = (1 - level) * (_HEIGHT_SHARE if surface.differentiable else 1)

    @cached_property
    def _top(self) -> float:
        return float(self._own.mean(self.surface.ask(self.location[None], ()))[0])

    @cached_property
    def _lower(self) -> float:
        """How many standard errors a point may lie below the best."""
        dof, seed = self._own.dof, self._own.seed
        # The least favourable truth has every plausible point level with the best.
        rivals = np.vstack([self.peaks[:20], self._design[:: len(self._design) // 40 + 1]])
        apart = np.abs(rivals - self.peaks[0]).max(axis=1) > 1e-3
        rivals = rivals[apart & (self._drop(rivals)[0] < 4)]
        alone = critical.two_sided(1 - self._risk, dof)
        if not len(rivals):
            return alone
        covariance = self._rough.answer(self._below_best(rivals), True)[1]
        normal = critical.Correlated(1.0, np.zeros(len(rivals)), covariance)
        errors = np.sqrt(covariance.diagonal().clip(0))
        draws = critical.largest_t([normal], errors, dof, seed, True, 2000)
        return max(alone, float(np.quantile(draws, 1 - self._risk)))

    def _below_best(self, points: Array) -> Question:
        return self._best.take(np.zeros(len(points), np.intp)) + self.surface.ask(points, ()).take(
            slice(None), -1.0
        )

    def _drop(self, points: Array) -> tuple[Array, Array]:
        """How far each point is below the best, in standard errors; and those."""
        drop, variance = self._rough.answer(self._below_best(points), False)
        error = np.sqrt(variance.clip(0))
        # Right beside the best, both the drop and its error are rounding.
        beside = np.abs(points - self.peaks[0]).max(axis=1) < 1e-6
        return np.where(beside, 0, critical.standardised(drop, error)), error

    def _level(self, points: Array, axis: int) -> Array:
        question = self.surface.ask(points, (axis,))
        slope, variance = self._rough.answer(question, False)
        reach = self._flat * np.sqrt(variance.clip(0))
        own = self._own.mean(question) if self._undersmoothed else slope
        could_fall = np.minimum(slope - reach, own - reach / 20) <= 0
        could_rise = np.maximum(slope + reach, own + reach / 20) >= 0
        top, bottom = (self.surface.at_edge(points, axis, side) for side in (1, -1))
        return (could_fall | top) & (could_rise | bottom)

    def accepts(self, points: Array) -> Array:
        kept = np.flatnonzero((np.abs(points - 0.5) <= 0.5 + _EDGE).all(axis=1))
        if self.surface.allowed is not None and len(kept):
            kept = kept[self.surface.allowed(points[kept])]
        tied = kept[:0]
        if self._tied and len(kept):
            tied = kept[self._tied(np.vstack([self.location, points[kept]]))[1:]]
        for axis in range(self.surface.inputs * self.surface.differentiable):
            kept = kept[self._level(points[kept], axis)] if len(kept) else kept
        accepted = np.abs(points - self.location).max(axis=1) <= _EDGE
        if len(kept):
            drop, error = self._drop(points[kept])
            accepted[kept] |= drop <= self._lower
            if self._undersmoothed:
                own_drop = self._top - self._own.mean(self.surface.ask(points[kept], ()))
                accepted[kept] |= own_drop <= error / 4
        if self._strict and accepted.any():
            asked = self.surface.ask(np.vstack([self.location, points[accepted]]), ())
            heights, variances = self._own.answer(asked, False)
            reach = self._reach * np.sqrt(variances.clip(0)) + 1e-9 * np.abs(heights)
            accepted[accepted] = heights[1:] + reach[1:] >= heights[0] - reach[0]
        accepted[tied] = True
        return accepted
