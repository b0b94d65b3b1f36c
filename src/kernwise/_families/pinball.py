"""Quantiles: the pinball loss, convolved with a normal density of standard deviation sigma."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from kernwise._families.loss import WorkingResponse
from kernwise._families.spread import robust_spread
from kernwise._types import Array

_Z = 1.96  # order statistics bound a quantile at 95%, and the farther one sets its error
_ENOUGH = 10  # rows beyond a quantile for its error to be near normal


@dataclass(frozen=True)
class Pinball:
    level: float

    name, models_noise, rounds = "pinball", False, 3

    @property
    def tail(self) -> float:
        """The share of rows on the thinner side."""
        return min(self.level, 1 - self.level)

    def weight(self, residuals: Array, sigma: float) -> Array:
        return sigma / np.maximum(np.abs(residuals), sigma)

    def psi(self, residuals: Array, sigma: float) -> Array:
        return (self.level - ndtr(-residuals / sigma)) / 2

    def curvature(self, residuals: Array, sigma: float) -> Array:
        density = np.exp(-0.5 * np.minimum(np.abs(residuals) / sigma, 30) ** 2)
        return density / (sigma * math.sqrt(8 * math.pi))

    def centre(self, residuals: Array) -> float:
        return float(np.quantile(residuals, self.level))

    def _bandwidth(self, residuals: Array) -> float:
        """Half the spacing of the residuals' quantiles at Hall and Sheather's bandwidth."""
        z, n = ndtri(self.level), len(residuals)
        reach = (3.84 * 1.5 * math.exp(-z * z) / (2 * math.pi * (2 * z * z + 1) * n)) ** (1 / 3)
        reach = min(reach, 0.8 * self.tail)
        low, high = np.quantile(residuals, [self.level - reach, self.level + reach])
        # A spacing between a handful of rows can be nearly nothing, and the fit then chases them.
        thin = 2 / max(self.tail * n, 4) * robust_spread(residuals - np.median(residuals))
        return max(float(high - low) / 2, 0.2 * reach * robust_spread(residuals), thin)

    def working(
        self, residuals: Array, sigma: float | None, share: float, floor: float
    ) -> WorkingResponse:
        sigma = sigma or max(self._bandwidth(residuals), floor)
        # Fitting shrinks residuals toward zero, where the density is read. So use approximate
        # leave-one-out residuals.
        rough = max(self.curvature(residuals, sigma).mean(), 1e-300)
        left_out = residuals + share * self.psi(residuals, sigma) / rough
        least = min(0.02, self.tail / 2)
        found = WorkingResponse.of(self, sigma, self.curvature(left_out, sigma), least)
        # The density is estimated from few rows, which costs degrees of freedom.
        return replace(found, spent=2 * found.curvature_variance)

    def debiased(self, working: WorkingResponse, residuals: Array, share: float) -> WorkingResponse:
        """Move the level until the fit leaves the right share of the rows below it.

        A smoothed loss aims at another quantile wherever the density bends, most of all in a tail.
        The fit's height is then a sample quantile of its residuals, and is as uncertain as one.
        """
        sigma, curvature, n = working.sigma, working.curvature, len(residuals)
        # Fitted residuals are too small by as much as left-out ones are too large: go halfway.
        errors = residuals + share / 2 * working.psi(residuals) / curvature
        reach = _Z * math.sqrt(self.level * (1 - self.level) / n)
        levels = np.clip([self.level - reach, self.level, self.level + reach], 0, 1)
        low, middle, high = np.quantile(errors, levels, method="median_unbiased")
        moved = Pinball(float(ndtr((middle - errors) / sigma).mean()))
        found = moved.working(residuals - middle, sigma, share, 0.0)
        counted = np.mean(found.psi(errors - middle) ** 2) / (n * found.curvature**2)
        height = (max(high - middle, middle - low) / _Z) ** 2
        return replace(found, height_variance=max(float(height - counted), 0.0))

    def start_penalty(self, penalty: float, residuals: Array, floor: float) -> float:
        """Divide the penalty by this loss's curvature under normal noise, about 1 / (5 sd)."""
        return penalty * (5 * robust_spread(residuals) + floor)

    def settings(self, residuals: Callable[[], Array]) -> dict[str, Any]:
        gaps = residuals()
        return {"quantile": self.level, "noise_sd": robust_spread(gaps - np.median(gaps))}

    def notes(self, residuals: Array, given_sigma: float | None, n: float) -> list[str]:
        if self.tail * n >= _ENOUGH - 1e-9:
            return []
        return [
            f"Only about {self.tail * n:.2g} rows lie beyond the {self.level:g} quantile, so it is "
            "mostly an extrapolation, and its intervals may be too narrow. Ask for a less extreme "
            "one, or add rows."
        ]
