"""Least squares: y is its own working response, and only the weights are estimated."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from scipy.special import chdtri

from kernwise._families import skewed_noise
from kernwise._families.family import Family, Predictor, Progress
from kernwise._families.noise_model import NoiseModel, noiseless_spread
from kernwise._families.spread import robust_spread
from kernwise._families.variance import VarianceFunction
from kernwise._io.rows import Rows
from kernwise._types import Array

_ROUNDS = 4  # the most rounds of reweighting in each phase
# The least noise that can be solved for is this times sqrt(n) times y's standard deviation.
_ROUNDING = 3e-6
# Long length scales need an amplitude far above y's. So noise-free data in several inputs get up to
# _HEADROOM times the least noise, as long as that stays below _NEGLIGIBLE times y's standard
# deviation.
_HEADROOM, _NEGLIGIBLE = 10, 3e-4
_FEW = 4  # a floor on the noise's degrees of freedom, in an averaged fit
_STILL = 0.08  # Reweighting stops once the log variance changes by less than this, on average.
_RISK = 0.001  # the chance of a false alarm in ``_is_distorted``


def outlier_notes(residuals: Array) -> list[str]:
    spread = robust_spread(residuals[:: len(residuals) // 5000 + 1])
    sizes = np.abs(residuals)
    far = np.count_nonzero(sizes > (5 + 20 / len(sizes)) * spread)
    if far < max(1, len(sizes) / 5000):
        return []
    return [
        f"Some rows look like outliers: {far / len(sizes):.2%} of them lie over 5 robust standard "
        "deviations from the fit, and least squares follows them. See outliers(), and consider "
        "loss='welsch'."
    ]


@dataclass(frozen=True, eq=False)
class LeastSquares(Family):
    noise_model: NoiseModel
    exact: bool = False  # whether the data are free of noise
    unweighted: float = math.inf  # the residuals' mean square, before any reweighting
    distorted: bool = False  # whether reweighting was given up, because the model misses structure

    @property
    def steps(self) -> Literal["none", "mixed"]:
        return "none"

    @property
    def drafts(self) -> bool:
        return self.noise_model.estimated and self.noise_model.reweighs

    @property
    def noise(self) -> VarianceFunction | None:
        return self.noise_model.function

    @property
    def reweighted(self) -> bool:
        return self.noise_model.reweighs

    def started(self, rows: Rows) -> tuple[Self, Rows]:
        """Raise a known noise that is below rounding error, lest it drag the amplitude down too."""
        design = self.design
        if design.noise_sd is None or not design.tunes_penalty:
            return self, rows
        least, x = _ROUNDING * math.sqrt(rows.n), rows.sample.x
        if design.noise_sd == 0 and isinstance(x, np.ndarray) and x[0].size > 1:
            least = max(least, min(_HEADROOM * least, _NEGLIGIBLE))
        least *= float(rows.sample.y.std()) or 1e-100
        return replace(self, design=replace(design, noise_sd=max(design.noise_sd, least))), rows

    def settings(self, residuals: Callable[[], Array], penalty: float) -> dict[str, Any]:
        given = self.noise_model.design.noise_sd
        return super().settings(residuals, penalty) | ({} if given is None else {"noise_sd": given})

    def working(self, rows: Rows, predictor: Predictor, tuning: bool = False) -> Rows:
        return self.noise_model.weighted(rows)

    def residuals(self, fit: Progress) -> Array:
        return fit.rows.sample.y - fit.predictor(fit.rows.sample)

    def _is_distorted(self, fit: Progress, square: float) -> bool:
        """Whether weighting has raised the mean squared residual more than a correct model would.

        Under a correct model, the unweighted fit is ahead only by its optimism, 2 edf / n of the
        variance. Otherwise the large residuals are misfit, and weights let it grow where it is
        worst.
        """
        if self.design.noise != "auto" or not (weights := self.noise_model.weights):
            return False
        sample = fit.rows.sample
        levels = weights(sample.thinned(5000))
        dof = max(fit.edf * levels.mean() ** 2 / np.mean(levels**2), 1.0)
        optimism = 2 * fit.edf / len(sample)
        return (
            not sample.clusters
            and square > self.unweighted + optimism * square * chdtri(dof, _RISK) / dof
        )

    def updated(self, fit: Progress) -> Self | None:
        """Re-estimate the noise model for another round, or return None once it has converged."""
        before, sample = self.noise_model, fit.rows.sample
        if fit.final and not fit.rounds:
            return self
        if not self.drafts or fit.rounds >= _ROUNDS + fit.final:
            return None
        residuals = self.residuals(fit)
        if (
            not before.function
            and self.design.penalty is None
            and noiseless_spread(sample, residuals)
        ):
            # Without noise, a residual marks where the curve is hardest, and must keep its weight.
            return replace(self, exact=True, noise_model=replace(before, estimated=False))
        square = float(sample.weighted(residuals) @ residuals) / len(sample)
        if self._is_distorted(fit, square):
            return replace(self, distorted=True, noise_model=replace(before, reweighs=False))
        model = before.updated(fit, residuals)
        if not (model.weights or before.weights) and model.reweighs:
            return None
        if (new := model.weights) and (old := before.weights):
            few = sample.thinned(5000)
            if np.abs(np.log(new(few) / old(few))).mean() < _STILL:
                return None
        return replace(
            self, noise_model=model, unweighted=self.unweighted if before.weights else square
        )

    def finished(self, fit: Progress) -> Self:
        """If the rows were not reweighted, fit the noise model now, for the standard errors."""
        if self.reweighted:
            return self
        return replace(self, noise_model=self.noise_model.updated(fit, self.residuals(fit)))

    def _spent(self, fit: Progress) -> float:
        """Return the divisor of the degrees of freedom that allows for estimating the noise."""
        return 1.0 if self.noise is None else self.noise.dimension

    def variances(self, fit: Progress) -> tuple[Array, float]:
        design, n = self.design, fit.rows.n
        if design.noise_sd is not None:
            return np.full(len(fit.squares(True)), design.noise_sd**2), math.inf
        if design.noise == "plug-in":
            return fit.squares(False) / n, math.inf
        dof, spent = max(n - fit.edf, 1e-9), self._spent(fit)
        # An average treats the amplitude as a setting too, so the penalty counts in the sum.
        variances = fit.squares(design.averaged) / (n - fit.unpenalised if design.averaged else dof)
        if fit.dependence.correlation:
            spent *= 1 + 2 * fit.dependence.inflation  # the correlation is itself estimated
        if design.averaged:  # its settings differ on how much of the residuals is noise
            dof = max(dof, min(n - fit.unpenalised, _FEW))
        return variances, max(dof / spent, 2.0)

    def _evened(self, fit: Progress) -> Array | None:
        sample = fit.rows.sample
        if self.exact or np.abs(residuals := self.residuals(fit)).max() <= 1e-6 * np.ptp(sample.y):
            return None
        return self.noise_model.evened(sample, residuals)

    def scores(self, fit: Progress) -> Array | None:
        return self._evened(fit) if self.design.noise == "auto" else None

    def _fit_notes(self, fit: Progress) -> list[str]:
        if fit.edf < 0.85 * fit.rows.n or self.design.noise_sd is not None:
            return []
        return [
            f"The fit nearly interpolates: it uses {fit.edf:.1f} degrees of freedom on "
            f"{fit.rows.n:,.0f} rows, so the noise is poorly known. Add rows, raise penalty, "
            "or give the noise's standard deviation as noise: 0 for a simulator."
        ]

    def notes(self, fit: Progress, converged: bool) -> list[str]:
        notes, scores = self._fit_notes(fit), self.scores(fit)
        if self.distorted:
            notes.append(
                "The residuals are larger in some rows, and that is partly structure which the "
                "model misses, such as an interaction. So the rows were not weighted by their "
                "noise, though the errors allow for it. See check()."
            )
        if scores is None or fit.share >= 0.7 or skewed_noise.is_piled(fit.rows.sample.y):
            return notes
        return notes + outlier_notes(scores)
