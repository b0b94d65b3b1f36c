"""Maximise a smooth score over a log length scale and a log ridge.

The steps depend on the scores alone, so solvers that agree on those agree on the choice.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._types import Array

Profile = Callable[[Array], Array]  # scores at some log ridges
Table = Callable[[list[float], Array], Array]  # a row of them for each log length scale
Bounds = tuple[float, float]

_WINDOW, _SCAN = np.arange(8) * 0.5, np.linspace(0, 1, 16)


def found_by(result: Any, what: str) -> Array:
    """Return an optimiser's best point, or raise if it is not finite.

    Running out of steps is expected, and is no error.
    """
    if not (np.isfinite(result.x).all() and np.isfinite(result.fun)):
        raise KernwiseError(
            f"The search for {what} failed: no trial gave a finite score. Look for vast or "
            "repeated values in the data, or give that option a number."
        )
    return result.x


def vertex(places: list[float], scores: list[float]) -> tuple[float, float]:
    """Return the peak (place, score) of the parabola through the best score and its neighbours."""
    best = scores.index(max(scores))
    if best in (0, len(places) - 1):
        return places[best], scores[best]
    (a, b, c), (fa, fb, fc) = places[best - 1 : best + 2], scores[best - 1 : best + 2]
    left, right = (fb - fa) / (b - a), (fc - fb) / (c - b)
    bend = (right - left) / (c - a)
    slope = left + bend * (b - a)
    return (b - slope / (2 * bend), fb - slope**2 / (4 * bend)) if bend < 0 else (b, fb)


def climb(
    score: Callable[[float], float], starts: Iterable[float], bounds: Bounds, tolerance: float
) -> float:
    """Maximise a costly score by successive parabolic interpolation, and return the best place."""
    seen = {x: score(x) for x in sorted({min(max(x, bounds[0]), bounds[1]) for x in starts})}
    for _ in range(8):
        places = sorted(seen)
        best = max(places, key=seen.__getitem__)
        if best in (places[0], places[-1]) and len(places) > 1:
            neighbour = places[1] if best == places[0] else places[-2]
            trial = min(max(best + 1.5 * (best - neighbour), bounds[0]), bounds[1])
        else:
            trial = vertex(places, [seen[x] for x in places])[0]
        if min(abs(trial - x) for x in places) < tolerance:
            break
        seen[trial] = score(trial)
    return max(seen, key=seen.__getitem__)


def refine_ridge(profile: Profile, guess: float, bounds: Bounds) -> tuple[float, float]:
    """The best log ridge near a guess, and its score."""
    if bounds[0] == bounds[1]:
        return bounds[0], float(profile(np.array(bounds[:1]))[0])
    for _ in range(24):
        places = min(max(guess - _WINDOW[-1] / 2, bounds[0]), bounds[1] - _WINDOW[-1]) + _WINDOW
        guess, score = vertex(places.tolist(), profile(places).tolist())
        if places[0] < guess < places[-1] or not bounds[0] + 1e-9 < guess < bounds[1] - 1e-9:
            break
    return guess, score


def search(table: Table, scales: Bounds, ridges: Bounds) -> tuple[float, float, float]:
    """The best log scale and log ridge, and their score."""
    coarse = np.linspace(*scales, int(np.ceil((scales[1] - scales[0]) / 1.3)) + 1).tolist()
    places = ridges[0] + (ridges[1] - ridges[0]) * _SCAN[: 1 if ridges[0] == ridges[1] else None]
    scans = [vertex(places.tolist(), row) for row in table(coarse, places).tolist()]

    @cache
    def refined(scale: float) -> tuple[float, float]:
        guess = float(np.interp(scale, coarse, [scan[0] for scan in scans]))
        return refine_ridge(lambda at: table([scale], at)[0], guess, ridges)

    best = max(range(len(coarse)), key=lambda i: scans[i][1])
    starts = [coarse[best] + step for step in (-0.6, 0.0, 0.6)]
    scale = climb(lambda scale: refined(scale)[1], starts, scales, 0.08)
    return scale, *refined(scale)
