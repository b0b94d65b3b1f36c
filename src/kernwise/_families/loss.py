"""The interface of a robust loss, and the working response that its fit iterates on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from kernwise._families.family import Predictor
from kernwise._io.rows import Block, Rows
from kernwise._types import Array


class Loss(Protocol):
    """A robust loss with a scale sigma. Its function psi is half the loss's derivative."""

    @property
    def name(self) -> str: ...

    @property
    def rounds(self) -> int:
        """The number of rounds of tuning under this loss, after the drafts."""

    def settings(self, residuals: Callable[[], Array]) -> dict[str, Any]:
        """What it adds to a fit's settings."""

    @property
    def models_noise(self) -> bool:
        """Whether its own residuals can show how the noise varies."""

    def psi(self, residuals: Array, sigma: float) -> Array: ...

    def curvature(self, residuals: Array, sigma: float) -> Array:
        """Return psi', the derivative of psi, at each residual."""

    def weight(self, residuals: Array, sigma: float) -> Array:
        """The influence of each row, as a share of what least squares would give it."""

    def centre(self, residuals: Array) -> float:
        """The shift that takes another loss's fit to this one's level."""

    def working(
        self, residuals: Array, sigma: float | None, share: float, floor: float
    ) -> "WorkingResponse":
        """Return the working response for standardised residuals. ``share`` is edf / n."""

    def debiased(
        self, working: "WorkingResponse", residuals: Array, share: float
    ) -> "WorkingResponse":
        """Return ``working`` corrected for the second-order bias of a tuned fit."""

    def start_penalty(self, penalty: float, residuals: Array, floor: float) -> float:
        """A given penalty, as it applies to the Huber fit that starts the loop."""

    def notes(self, residuals: Array, given_sigma: float | None, n: float) -> list[str]:
        """Return warnings for the user, from the last standardised residuals."""


@dataclass(frozen=True)
class WorkingResponse:
    """z = f + psi(r) / kappa, on which least squares takes one step of a robust fit."""

    loss: Loss
    sigma: float
    curvature: float  # kappa, the mean of psi'
    curvature_variance: float  # the variance of psi', over kappa^2
    spent: float = 0.0  # added to the divisor of the degrees of freedom, for estimating kappa
    height_variance: float = 0.0  # extra variance of the fit's level, beyond what psi shows

    @staticmethod
    def of(loss: Loss, sigma: float, curvatures: Array, least: float) -> "WorkingResponse":
        """Build one from each row's psi'. ``least`` is a floor on kappa, as a share of psi'(0)."""
        steepest = float(loss.curvature(np.zeros(1), sigma)[0])
        curvature = max(float(curvatures.mean()), steepest * min(least, len(curvatures) ** -0.5))
        return WorkingResponse(loss, sigma, curvature, float(curvatures.var()) / curvature**2)

    def psi(self, residuals: Array) -> Array:
        return self.loss.psi(residuals, self.sigma)

    def _replaced(self, fit: Predictor, shift: float, block: Block) -> Block:
        root = 1.0 if block.weight is None else np.sqrt(block.weight)
        fitted = fit(block) + shift / root if shift else fit(block)
        return replace(
            block, y=fitted + self.psi((block.y - fitted) * root) / (self.curvature * root)
        )

    def rows(self, rows: Rows, fit: Predictor, shift: float = 0.0) -> Rows:
        """The rows with z for y, about the fit moved by ``shift`` standardised units."""
        return rows.mapped(partial(self._replaced, fit, shift))
