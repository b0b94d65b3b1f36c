"""Quantiles: the pinball loss, convolved with a normal density of standard deviation sigma."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from kernwise._families.contract import WorkingResponse
from kernwise._families.spread import robust_spread
from kernwise._types import Array

_ENOUGH = 10  # rows beyond a quantile for its error to be near normal


@dataclass(frozen=True)
class Pinball:
    level: float

    name, models_noise = "pinball", False

    @property
    def stages(self) -> tuple["Pinball", ...]:
        return self, self, self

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
        # A fit draws residuals toward zero, where the density is read. Put them back.
        rough = max(self.curvature(residuals, sigma).mean(), 1e-300)
        left_out = residuals + share * self.psi(residuals, sigma) / rough
        least = min(0.02, self.tail / 2)
        found = WorkingResponse.of(self, sigma, self.curvature(left_out, sigma), least)
        return replace(found, spent=2 * found.curvature_variance)  # few rows show the density

    def debiased(self, working: WorkingResponse, residuals: Array, share: float) -> WorkingResponse:
        """Move the level against a bias that an area would add up.

        Each row draws the fit toward itself, and so toward the median. Smoothing the loss, and the
        fit's own error, blur the density and push the fit down its slope.
        """
        sigma, curvature = working.sigma, working.curvature
        psi = self.psi(residuals, sigma)
        left_out = residuals + share * psi / curvature
        near = self.curvature(left_out, sigma)
        inward = 2 * share * np.mean(self.psi(left_out, sigma) * near) / curvature
        blur = 1 + share * np.mean(psi**2) / (curvature * sigma) ** 2
        downhill = blur * np.mean(left_out * near)
        tilt = np.clip(inward + downhill, -self.tail / 2, self.tail / 2)
        return replace(working, loss=Pinball(self.level + float(tilt)))

    def start_penalty(self, penalty: float, residuals: Array, floor: float) -> float:
        """Over this loss's curvature under normal noise, which is a fifth of one over its sd."""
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
