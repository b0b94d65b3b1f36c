"""The windowed losses sigma^2 V(u^2 / sigma^2), with V'(0) = 1, and the smoothed pinball loss.

Each gives psi, half the loss's derivative, so that least squares has psi(u) = u.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from kernwise._errors import KernwiseError
from kernwise._types import Array

_NORMAL_MAD = 0.6744897501960817


def robust_spread(residuals: Array) -> float:
    """The median absolute residual as a standard deviation. If that is zero, the mean one."""
    sizes = np.abs(residuals)
    middle = len(sizes) // 2
    return float(np.partition(sizes, middle)[middle] / _NORMAL_MAD or 1.25 * sizes.mean())


@dataclass(frozen=True)
class Windowed:
    """A loss given by V'."""

    name: str
    window: Callable[[Array], Array]  # V'(s)
    efficient: float  # sigma, in standard deviations, that is 95% efficient for normal noise

    def weight(self, residuals: Array, sigma: float) -> Array:
        return self.window(np.minimum(np.abs(residuals) / sigma, 1e100) ** 2)

    def pull(self, residuals: Array, sigma: float) -> Array:
        return residuals * self.weight(residuals, sigma)

    def curvature(self, residuals: Array, sigma: float) -> Array:
        """psi', as a difference over a window, which also smooths Huber's corner."""
        step = 0.01 * sigma
        return (self.pull(residuals + step, sigma) - self.pull(residuals - step, sigma)) / (
            2 * step
        )

    def sigma(self, residuals: Array, share: float) -> float:
        """The automatic sigma, where the fit has used this share of the rows' freedom."""
        return self.efficient * robust_spread(residuals) / math.sqrt(max(1 - share, 0.1))

    def centre(self, residuals: Array) -> float:
        return 0.0


@dataclass(frozen=True)
class Pinball:
    """The pinball loss, convolved with a normal density of standard deviation sigma."""

    level: float
    name: str = "pinball"

    @property
    def tail(self) -> float:
        """The share of rows on the thinner side."""
        return min(self.level, 1 - self.level)

    def weight(self, residuals: Array, sigma: float) -> Array:
        """The pull of each row, as a share of what least squares would give it."""
        return sigma / np.maximum(np.abs(residuals), sigma)

    def pull(self, residuals: Array, sigma: float) -> Array:
        return (self.level - ndtr(-residuals / sigma)) / 2

    def curvature(self, residuals: Array, sigma: float) -> Array:
        return np.exp(-0.5 * np.minimum(np.abs(residuals) / sigma, 30) ** 2) / (
            sigma * math.sqrt(8 * math.pi)
        )

    def sigma(self, residuals: Array, share: float) -> float:
        """Half the spacing of the residuals' quantiles at Hall and Sheather's bandwidth."""
        z = ndtri(self.level)
        reach = (
            3.84 * 1.5 * math.exp(-z * z) / (2 * math.pi * (2 * z * z + 1) * len(residuals))
        ) ** (1 / 3)
        reach = min(reach, 0.8 * self.tail)
        low, high = np.quantile(residuals, [self.level - reach, self.level + reach])
        # A spacing between a handful of rows can be nearly nothing, and the fit then chases them.
        thin = (
            2 / max(self.tail * len(residuals), 4) * robust_spread(residuals - np.median(residuals))
        )
        return max(float(high - low) / 2, 0.2 * reach * robust_spread(residuals), thin)

    def centre(self, residuals: Array) -> float:
        """The shift that puts a fit at this quantile."""
        return float(np.quantile(residuals, self.level))


Loss = Windowed | Pinball


def _huber(s: Array) -> Array:
    return 1 / np.sqrt(np.maximum(s, 1))


def _welsch(s: Array) -> Array:
    return np.exp(-0.5 * np.minimum(s, 1000))


def _cauchy(s: Array) -> Array:
    return 1 / (1 + s / 2)


def _fair(s: Array) -> Array:
    return 1 / (1 + np.sqrt(s))


LOSSES = {
    loss.name: loss
    for loss in (
        Windowed("huber", _huber, 1.345),
        Windowed("welsch", _welsch, 2.11),
        Windowed("cauchy", _cauchy, 1.686),
        Windowed("fair", _fair, 1.4),
    )
}


def _given_window(derivative: Callable[[Array], Any], s: Array) -> Array:
    with np.errstate(all="ignore"):  # a formula with branches may divide by zero in the unused one
        return np.broadcast_to(np.asarray(derivative(s), dtype=float), s.shape)


def custom(value: Callable[[Array], Any], derivative: Callable[[Array], Any]) -> Windowed:
    """A loss from a windowing function and its derivative, which are checked against each other."""
    window = partial(_given_window, derivative)
    s = np.geomspace(1e-3, 1e3, 32)
    try:
        slope = (np.asarray(value(s * 1.0001)) - value(s * 0.9999)) / (0.0002 * s)
        claimed, at_zero = window(s), window(np.zeros(2))[0]
    except (TypeError, ValueError) as error:
        raise KernwiseError(
            f"loss=(V, dV) failed on an array: {error}. Write both with NumPy functions."
        ) from error
    if not (
        0 < at_zero < math.inf
        and (claimed >= 0).all()
        and np.allclose(slope, claimed, 0.01, 1e-4 * at_zero)
    ):
        raise KernwiseError(
            "In loss=(V, dV), dV must be the derivative of V, finite, never negative, "
            "and positive at zero. Both are functions of s = (residual / sigma)^2."
        )
    noise, sigmas = ndtri((np.arange(2000) + 0.5) / 2000), np.geomspace(0.05, 50, 300)
    pulls = noise * window((noise / sigmas[:, None]) ** 2)
    efficient = (pulls @ noise) ** 2 >= 0.95 * (pulls**2).sum(axis=1) * (noise @ noise) + 1e-300
    return Windowed("custom", window, float(sigmas[efficient.argmax() if efficient.any() else -1]))
