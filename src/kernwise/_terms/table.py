"""A term's settings with their posterior weights, and the few that are drawn to stand for them.

A term's *amplitude* is the standard deviation of its part beyond its free functions, in units of
the noise. Every term has the same prior on it, unless they are many: see ``shared_amplitudes``.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kernwise._saving import saved
from kernwise._types import Array

DRAWS = 16  # settings drawn for an average
AMPLITUDE_STEP = 0.43  # the grid's step in the log amplitude
_LOUD = 30.0  # the amplitude beyond which its prior falls
_NEGLIGIBLE = 7.0  # how far below the best a log posterior is negligible


@saved("setting")
class Setting(NamedTuple):
    """One covariance for a term's coefficients."""

    shape: Any  # a kernel's smoothness, length scales and focus; or a random effect's parameters
    log_amplitude: float = 0.0


def log_amplitude_prior(log_amplitude: Array) -> Array:
    """Return the log prior density of a log amplitude, up to a constant.

    It is uniform in the amplitude below one, uniform in its logarithm up to _LOUD, and then falls.
    """
    return -np.logaddexp(0, -log_amplitude) - np.logaddexp(0, log_amplitude - math.log(_LOUD))


@dataclass(frozen=True, eq=False)
class SettingTable:
    """The scores of a term's settings: a row for each shape, and a column for each amplitude."""

    shapes: Sequence[Any]
    log_amplitudes: Array  # (shapes, amplitudes)
    log_evidence: Array  # (shapes, amplitudes), including the amplitude's log prior
    log_priors: Array  # of the shapes

    @cached_property
    def scores(self) -> Array:
        """Log posterior weights, up to a constant."""
        return self.log_evidence + self.log_priors[:, None]

    @cached_property
    def weights(self) -> Array:
        weights = np.exp(np.maximum(self.scores - self.scores.max(), -500))
        return weights / weights.sum()

    @property
    def total(self) -> float:
        """The log evidence of the whole table."""
        return float(self.scores.max() - np.log(self.weights.max()))

    def _at(self, place: int) -> Setting:
        row, column = divmod(place, self.scores.shape[1])
        return Setting(self.shapes[row], float(self.log_amplitudes[row, column]))

    @property
    def best(self) -> Setting:
        return self._at(int(self.scores.argmax()))

    def among(self, eligible: Sequence[bool]) -> "SettingTable":
        """Return a copy in which only the ``eligible`` shapes have any weight."""
        return replace(self, log_priors=np.where(eligible, self.log_priors, -np.inf))

    def draw(self, count: int) -> list[Setting]:
        """Systematic resampling: the settings at evenly spaced quantiles of the weights."""
        places = self.weights.ravel().cumsum().searchsorted((np.arange(count) + 0.5) / count)
        return [self._at(place) for place in places.tolist()]

    def resampled(self, count: int) -> dict[Hashable, float]:
        """Return about ``count`` representative shapes, with log priors that keep the total weight.

        A shape with at least 1 / count of the weight keeps its own prior. The rest are resampled.
        """
        each = self.weights.sum(axis=1)
        heavy = each >= 1 / count
        light = np.where(heavy, 0.0, each)
        wanted = max(round(count * light.sum()), 3)
        steps = (np.arange(wanted) + 0.5) * light.sum() / wanted
        drawn = np.bincount(light.cumsum().searchsorted(steps), minlength=len(each))[: len(each)]
        shares = np.where(heavy, each, drawn * light.sum() / wanted)
        kept = np.flatnonzero(shares > 1e-12)
        log_priors = self.log_priors[kept] + np.log(shares[kept] / each[kept])
        return dict(zip([self.shapes[k] for k in kept.tolist()], log_priors.tolist(), strict=True))


def scan(score: Callable[[float], float], start: float, grid: Array, floor: float) -> Array:
    """Evaluate a smooth, costly score over a grid, by interpolating a few points near its peak.

    Steps outward stop where the score is negligible beside the peak, or beside ``floor``.
    """
    from scipy.interpolate import CubicSpline

    if len(grid) == 1:
        return np.array([score(float(grid[0]))])
    low, high = float(grid[0]), float(grid[-1])
    start = min(max(start, low), high)
    seen = {start: score(start)}
    for side in (1, -1):
        place, step, rising = start, 0.4, True
        while (rising or seen[place] > max(floor, *seen.values()) - _NEGLIGIBLE) and (
            place != (high if side > 0 else low)
        ):
            before, place = place, min(max(place + side * step, low), high)
            seen[place] = score(place)
            rising, step = seen[place] > seen[before], step * 1.5
    for _ in range(4):  # close in on a peak that is narrower than those steps
        places = sorted(seen)
        curve = CubicSpline(places, [seen[place] for place in places])
        found = np.where((grid >= places[0]) & (grid <= places[-1]), curve(grid), -np.inf)
        top = float(grid[found.argmax()])
        nearest = min(places, key=lambda place: abs(place - top))
        settled = found.max() - seen[nearest] < 0.3 or abs(top - nearest) < grid[1] - grid[0]
        if settled or found.max() < floor - _NEGLIGIBLE:
            break
        seen[top] = score(top)
    return found
