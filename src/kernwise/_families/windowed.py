"""The windowed losses sigma^2 V(u^2 / sigma^2), with V'(0) = 1, so that psi(u) is u near zero."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import bdtr, ndtri

from kernwise._errors import KernwiseError
from kernwise._families.loss import WorkingResponse
from kernwise._families.spread import FAR, robust_spread
from kernwise._types import Array

_LEAST_CURVATURE = 0.02


@dataclass(frozen=True)
class Windowed:
    """A robust loss, defined by the derivative V' of its windowing function."""

    name: str
    window: Callable[[Array], Array]  # V'(s)
    efficient: float  # sigma, in standard deviations, that is 95% efficient for normal noise

    models_noise, rounds = True, 2

    def weight(self, residuals: Array, sigma: float) -> Array:
        return self.window(np.minimum(np.abs(residuals) / sigma, 1e100) ** 2)

    def psi(self, residuals: Array, sigma: float) -> Array:
        return residuals * self.weight(residuals, sigma)

    def curvature(self, residuals: Array, sigma: float) -> Array:
        """Return psi' by a central difference, which also smooths the corner of Huber's loss."""
        step = 0.01 * sigma
        return (self.psi(residuals + step, sigma) - self.psi(residuals - step, sigma)) / (2 * step)

    def centre(self, residuals: Array) -> float:
        return 0.0

    def working(
        self, residuals: Array, sigma: float | None, share: float, floor: float
    ) -> WorkingResponse:
        spread = robust_spread(residuals) / math.sqrt(max(1 - share, 0.1))
        sigma = sigma or self.efficient * max(spread, floor)
        return WorkingResponse.of(self, sigma, self.curvature(residuals, sigma), _LEAST_CURVATURE)

    def debiased(self, working: WorkingResponse, residuals: Array, share: float) -> WorkingResponse:
        return working  # a symmetric loss has no such bias

    def start_penalty(self, penalty: float, residuals: Array, floor: float) -> float:
        return penalty

    def settings(self, residuals: Callable[[], Array]) -> dict[str, Any]:
        return {}

    def notes(self, residuals: Array, given_sigma: float | None, n: float) -> list[str]:
        spread, notes = robust_spread(residuals), []
        far = residuals[np.abs(residuals) > FAR * spread]
        above = int(np.count_nonzero(far > 0))
        fewer, feels_far_rows = (
            min(above, len(far) - above),
            self.weight(np.array([6.0]), 1)[0] >= 1e-4,
        )
        if feels_far_rows and fewer <= 0.35 * len(far) and 2 * bdtr(fewer, len(far), 0.5) <= 0.01:
            notes.append(
                f"The outliers are one-sided: {above} lie above the fit and {len(far) - above} "
                f"below. The {self.name} loss keeps a bias toward them that more rows will not "
                "remove. Use loss='welsch', which ignores them."
            )
        if given_sigma and given_sigma < self.efficient * spread / 4:
            notes.append(
                f"loss_scale={given_sigma:g} is far below the noise, for which "
                f"{self.efficient * spread:.2g} is usual, and intervals may be too narrow. Raise "
                "it or, for a median, use quantile=0.5."
            )
        return notes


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
    psi = noise * window((noise / sigmas[:, None]) ** 2)
    efficiency = (psi @ noise) ** 2 / ((psi**2).sum(axis=1) * (noise @ noise) + 1e-300)
    scale = np.interp(0.95, np.maximum.accumulate(efficiency), sigmas)
    return Windowed("custom", window, float(scale))
