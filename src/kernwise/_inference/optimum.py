"""The confidence set of a surface's highest point, by inverting tests.

A point stays in the set if its gradient is not significantly different from zero (one-sided at
the edge of the box), and its height is not significantly below the best. Neither test needs a
Hessian. Everything here is on the unit cube, and maximises.

Under limits, a point must also not significantly violate one. Its gradient may be balanced by that
of a limit that may bind there (Karush-Kuhn-Tucker), and its height is compared with the best point
that significantly meets every limit.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from kernwise._inference import critical
from kernwise._inference.answers import Answering
from kernwise._inference.landscape import EDGE, Landscape, Limits
from kernwise._inference.peaks import nearest_miss, peaks, peaks_within
from kernwise._kernels.questions import Question
from kernwise._types import Array

_RIVALS, _LEADERS = 60, 6  # peaks that are refined: for the tests, and when only the best is needed
_HEIGHT_SHARE = 0.25  # the share of the error rate that the test of height gets
_STEP = 1e-3  # the finite-difference step for a limit's slope


def highest(posterior: Answering, surface: Landscape, design: Array) -> Array:
    return peaks(posterior, surface, design, _LEADERS)[0]


class Tests:
    """The tests of gradient and height, widened so that the fit's own optimum always passes."""

    def __init__(
        self,
        posterior: Answering,
        surface: Landscape,
        design: Array,
        level: float,
        strict: bool,
        tied: Callable[[Array], Array] | None = None,
    ):
        """Find the peaks.

        If ``strict``, reject any point whose interval lies wholly below the best's.

        ``tied`` masks the points that may tie exactly with the first, which are always accepted.
        """
        self._tied = tied
        self._reach, self._strict = critical.two_sided(level, posterior.dof), strict
        self.surface, self._own, self._rough = surface, posterior, posterior.for_optima()
        self._undersmoothed = self._rough is not posterior  # so its optimum is not the fit's own
        self._design = np.vstack([surface.lifted(design, k) for k in range(surface.levels)])
        # The confidence level for each axis, or for a limit that binds.
        self._each = level ** (1 / max(surface.inputs, 1))
        self._flat = critical.two_sided(self._each, posterior.dof)
        self._risk = (1 - level) * (_HEIGHT_SHARE if surface.differentiable else 1)
        self.safe: Array | None  # the best place that surely meets the limits, if there is one
        if surface.limits is None:
            self.peaks = peaks(self._rough, surface, design, _RIVALS)
            found = highest(posterior, surface, design) if self._undersmoothed else self.peaks[0]
            self.location = self.safe = self.hopeful = found
        else:
            self._under(surface.limits, design)
        self._best = surface.ask(self.peaks[:1], ())

    def _under(self, limits: Limits, design: Array) -> None:
        """Find the best places that surely, probably and possibly meet the limits."""
        self._bounds = limits.reach(self._each)

        def margins(benefit: int) -> Callable[[Array], Array]:
            def each(points: Array) -> Array:
                estimates, errors = limits.margins(points)
                return estimates + benefit * (1 - 1e-6) * self._bounds * errors

            return each

        if not len(probable := peaks_within(self._own, self.surface, design, margins(0))):
            limits.refuse(nearest_miss(self.surface, design, margins(0)))
        sure, possible = (
            peaks_within(self._rough, self.surface, design, margins(k)) for k in (-1, 1)
        )
        self.peaks = np.vstack([sure[:1], possible, probable])
        self.location, self.hopeful = probable[0], self.peaks[len(sure[:1])]
        self.safe = sure[0] if len(sure) else None

    @cached_property
    def _lower(self) -> float:
        """The critical value of the height test, in standard errors below the best point."""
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
        """Return each point's drop below the best in standard errors, and those standard errors."""
        drop, variance = self._rough.answer(self._below_best(points), False)
        error = np.sqrt(variance.clip(0))
        # Right beside the best, both the drop and its error are rounding.
        beside = np.abs(points - self.peaks[0]).max(axis=1) < 1e-6
        return np.where(beside, 0, critical.standardised(drop, error)), error

    def _slopes(self, points: Array, axis: int) -> tuple[Array, Array]:
        """Return lower and upper confidence bounds on the slope along ``axis``.

        At an edge of the box the test is one-sided, so one bound is infinite.
        """
        question = self.surface.ask(points, (axis,))
        slope, variance = self._rough.answer(question, False)
        reach = self._flat * np.sqrt(variance.clip(0))
        own = self._own.mean(question) if self._undersmoothed else slope
        top, bottom = (self.surface.at_edge(points, axis, side) for side in (1, -1))
        return (
            np.where(top, -np.inf, np.minimum(slope - reach, own - reach / 20)),
            np.where(bottom, np.inf, np.maximum(slope + reach, own + reach / 20)),
        )

    def _level(self, points: Array) -> Array:
        """Return a mask of the points whose gradient is not significantly different from zero."""
        kept = np.arange(len(points))
        for axis in range(self.surface.inputs * self.surface.differentiable):
            if len(kept):
                least, most = self._slopes(points[kept], axis)
                kept = kept[(least <= 0) & (most >= 0)]
        return np.isin(np.arange(len(points)), kept)

    def _balanced(self, limits: Limits, points: Array, bounds: Array) -> Array:
        """Return a mask of the points that may meet the Karush-Kuhn-Tucker condition for one bound.

        That is, the gradient plus a non-negative multiple of the margin's gradient may be zero.

        The two errors are added, since the responses' noises may be correlated in any way.
        """
        fewest, most = np.zeros(len(points)), np.full(len(points), np.inf)  # of the multiple
        own = bounds, np.arange(len(points))
        for axis in range(self.surface.inputs):
            ends = (self.surface.step(points, axis, step).clip(0, 1) for step in (-_STEP, _STEP))
            rise, error = (each[own] for each in limits.rises(*ends))
            reach = self._bounds[bounds, 0] * error
            low, high = self._slopes(points, axis)
            # Each pair asks that start + multiple * rate be at most zero.
            for start, rate in ((low, rise - reach), (-high, -rise - reach)):
                turn = critical.standardised(-start, np.abs(rate))
                most = np.where(rate >= 0, np.minimum(most, turn), most)
                fewest = np.where(rate < 0, np.maximum(fewest, -turn), fewest)
        return fewest <= most

    def _stationary(self, points: Array) -> Array:
        if (limits := self.surface.limits) is None:
            return self._level(points)
        margins, errors = limits.margins(points)
        possible = (margins >= -self._bounds * errors).all(axis=0)
        binding = margins <= self._bounds * errors + 1e-6
        kept = possible & (binding.sum(axis=0) > 1)  # which can balance almost any gradient
        kept[possible] |= self._level(points[possible])
        if (one := possible & ~kept & binding.any(axis=0)).any():
            kept[one] = self._balanced(limits, points[one], binding[:, one].argmax(axis=0))
        return kept

    def _high(self, points: Array) -> Array:
        """Return a mask of the points that are not significantly lower than the best."""
        if self.safe is None:
            return np.ones(len(points), bool)
        drop, error = self._drop(points)
        kept = drop <= self._lower
        if self._undersmoothed:
            own = self._own.mean(self.surface.ask(np.vstack([self.safe, points]), ()))
            kept |= own[0] - own[1:] <= error / 4
        if self._strict and kept.any():
            asked = self.surface.ask(np.vstack([self.safe, points[kept]]), ())
            heights, variances = self._own.answer(asked, False)
            reach = self._reach * np.sqrt(variances.clip(0)) + 1e-9 * np.abs(heights)
            kept[kept] = heights[1:] + reach[1:] >= heights[0] - reach[0]
        return kept

    def _best_level(self, points: Array) -> Array:
        """Return where a point may be as high as the same inputs are on the best place's level."""
        if self.surface.levels == 1 or self.safe is None:
            return np.ones(len(points), bool)
        twins = np.column_stack([points[:, :-1], np.full(len(points), self.safe[-1])])
        gap = self.surface.ask(twins, ()) + self.surface.ask(points, ()).take(slice(None), -1.0)
        drop, variance = self._own.answer(gap, False)
        kept = (drop <= self._lower * np.sqrt(variance.clip(0))) | (points[:, -1] == twins[:, -1])
        if limits := self.surface.limits:  # a twin counts only if it surely meets them
            margins, errors = limits.margins(twins)
            kept |= (margins < self._bounds * errors).any(axis=0)
        return kept

    def accepts(self, points: Array) -> Array:
        kept = np.flatnonzero((np.abs(points - 0.5) <= 0.5 + EDGE).all(axis=1))
        if self.surface.allowed is not None and len(kept):
            kept = kept[self.surface.allowed(points[kept])]
        accepted = np.abs(points - self.location).max(axis=1) <= EDGE
        if self._tied and len(kept):
            accepted[kept] |= self._tied(np.vstack([self.location, points[kept]]))[1:]
        for test in (self._best_level, self._stationary, self._high):
            kept = kept[test(points[kept])] if len(kept) else kept
        accepted[kept] = True
        return accepted
