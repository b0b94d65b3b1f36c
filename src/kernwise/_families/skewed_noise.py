"""Noise whose variance comes from a few large rows on one side, such as that of a mostly-zero y.

The usual variance function takes those rows for outliers. And a row that is high raises the
variance fitted around it, so weights from any such fit would drag the mean down.
"""

import math

import numpy as np

from kernwise._families.variance import VarianceFunction, chosen_drivers, hats, quantile_knots
from kernwise._io.rows import Block
from kernwise._types import Array

_SKEWED = 1.0  # the skewness from which the variance is fitted by moments
_SURE = 3.0  # standard errors, in the test of the residuals' signs
_HARMLESS = 0.25  # standard errors by which weights may move the mean
_PILED = 0.1  # y is piled up if more than this share of the rows lie at one end
_MOST_KNOTS = 24


def skewness(residuals: Array) -> float:
    scaled = residuals / (np.abs(residuals).max() or 1.0)
    return float(np.mean(scaled**3) / max(np.mean(scaled**2), 1e-100) ** 1.5)


def is_skewed(residuals: Array) -> bool:
    """Whether the residuals have a large skewness, which a sign test confirms.

    A heavy tail is often skewed by chance, so most rows must also lie on its other side.
    """
    skew = skewness(residuals)
    imbalance = -np.sign(skew) * np.sign(residuals).sum() / math.sqrt(len(residuals))
    return bool(abs(skew) > _SKEWED and imbalance > _SURE)


def is_piled(y: Array) -> bool:
    """Whether many rows sit at one end of y's range, where the noise can go only one way."""
    return max(np.sum(y == y.min()), np.sum(y == y.max())) > max(_PILED * len(y), 2)


def moment_variance(block: Block, residuals: Array, p_values: Array) -> VarianceFunction | None:
    """Fit a variance function by local means of squared residuals, each with a large row added.

    Without that extra row, a stretch that happened to have no event would seem to have no noise.
    """
    drivers, inputs = chosen_drivers(block, p_values)
    squares, knots, heights, spent = (residuals / np.abs(residuals).max()) ** 2, {}, [], 0.0
    for k in inputs:
        squares = squares / squares.mean()
        large = float(np.mean(squares**2))  # the square of a row that carries the variance
        count = int(np.clip(math.sqrt(len(squares) / large) - 1, 1, _MOST_KNOTS))
        if len(edges := quantile_knots(drivers[k], count)) > 1:
            design = hats([drivers[k]], [edges])
            knots[k] = edges
            heights.append(np.log((squares @ design + large) / design.sum(axis=0)))
            squares, spent = squares / np.exp(design @ heights[-1]), spent + len(edges) * large / 2
    if not knots:
        return None
    return VarianceFunction(tuple(knots), tuple(knots.values()), tuple(heights), spent)


def weights_are_harmless(noise: VarianceFunction, residuals: Array) -> bool:
    """Whether weighting by this variance function would bias the mean only negligibly.

    Each knot moves the weighted mean by about skewness / sqrt(n) standard errors.
    """
    knots = sum(map(len, noise.knots))
    return knots * abs(skewness(residuals)) / math.sqrt(len(residuals)) < _HARMLESS
