"""The size of the noise from row to row, as it is estimated between rounds of a fit by a loss."""

from dataclasses import dataclass, replace

import numpy as np

from kernwise._design.design import Design
from kernwise._families import skewed_noise
from kernwise._families.family import Progress
from kernwise._families.spread import robust_spread
from kernwise._families.variance import (
    DETECTED,
    VarianceFunction,
    fit_variance,
    size_variance,
    telling_rows,
    unevenness,
)
from kernwise._io.rows import Block, Rows
from kernwise._types import Array

CAP = 25.0  # the cap on a squared residual, in local variances
_EACH_LEVERAGE = 5000  # Up to this many rows, each residual is corrected for its leverage.
_EXACT = 1e-5  # Residuals below this share of y's spread are the fit's own error, not noise.


def noiseless_spread(block: Block, residuals: Array) -> float:
    """Return the size of the residuals if the data look free of noise, and otherwise zero."""
    step = len(residuals) // 5000 + 1
    tiny = _EXACT * float(block.y[::step].std())
    if robust_spread(residuals[::step]) > tiny:
        return 0.0
    return max(tiny, float(np.abs(residuals).max()), 1e-300)


@dataclass(frozen=True, eq=False)
class NoiseModel:
    design: Design
    covariates: int  # how many of the last linear terms are the user's own columns
    estimated: bool
    reweighs: bool  # If false, the rows keep their weights and only the errors are corrected.
    # Whether variance follows bag size. Small bags are expected to be noisier, so no test is
    # needed.
    by_size: bool = False
    skewed: bool = False
    function: VarianceFunction | None = None

    @staticmethod
    def of(design: Design, covariates: int, by_size: bool) -> "NoiseModel":
        estimated = design.noise in ("auto", "varying")
        return NoiseModel(
            design, covariates, estimated, design.reweighs, by_size and design.noise == "auto"
        )

    @property
    def weights(self) -> VarianceFunction | None:
        return self.function if self.reweighs else None

    def weighted(self, rows: Rows) -> Rows:
        return rows.mapped(self.weights.reweigh) if self.weights else rows

    def standardised(self, block: Block, residuals: Array) -> Array:
        weight = (self.weights.reweigh(block) if self.weights else block).weight
        return residuals if weight is None else residuals * np.sqrt(weight)

    def evened(self, block: Block, residuals: Array) -> Array:
        """Return residuals standardised by the noise model, even if rows were not reweighted."""
        found = replace(self, reweighs=True).standardised(block, residuals)
        return found if block.excess is None else found / np.sqrt(block.excess)

    def _own_parts(self, fit: Progress, residuals: Array) -> Array:
        """Return the residuals less each cluster's level, scaled to unit weight."""
        sample = fit.rows.sample
        if sample.cluster is not None:
            totals = np.bincount(sample.cluster, sample.precision)
            sums = np.bincount(sample.cluster, sample.weighted(residuals))
            residuals = residuals - (sums * fit.dependence.absorbed(totals))[sample.cluster]
        return residuals if sample.weight is None else residuals * np.sqrt(sample.own_precision)

    def _noticing_skew(
        self, sample: Block, residuals: Array, function: VarianceFunction
    ) -> "NoiseModel":
        if skewed_noise.is_piled(sample.y):
            return replace(self, skewed=True, reweighs=False)
        if self.design.penalty is not None:
            return self
        each = residuals, residuals / np.sqrt(function(sample))
        return replace(self, skewed=any(map(skewed_noise.is_skewed, each)))

    def updated(self, fit: Progress, residuals: Array, cap: float = CAP) -> "NoiseModel":
        """Refit the variance function, with squared residuals capped at ``cap`` local variances."""
        if not self.estimated:
            return self
        sample, residuals, first = (
            fit.rows.sample,
            self._own_parts(fit, residuals),
            not self.function,
        )
        rows = telling_rows(sample)
        sample, residuals = (
            sample if isinstance(rows, slice) else sample.take(rows),
            residuals[rows],
        )
        p_values = unevenness(sample, self.covariates, residuals)
        unseen = p_values.min() > DETECTED or fit.share > 0.7
        new = replace(self, by_size=self.by_size and unseen)
        if first and self.design.noise == "auto" and unseen and not new.by_size:
            return new
        if len(sample) <= _EACH_LEVERAGE and not sample.clusters:
            residuals = residuals / np.sqrt(1 - np.minimum(fit.leverages(), 0.9))
        if new.by_size:
            function = size_variance(sample.x.sizes, residuals, cap)
        else:
            function = None if self.skewed else fit_variance(sample, residuals, p_values, cap)
        if first and function and not self.design.robust and not new.by_size:
            new = new._noticing_skew(sample, residuals, function)
        if new.skewed:
            function = skewed_noise.moment_variance(sample, residuals, p_values)
            if function and first and new.reweighs:
                scores = residuals / np.sqrt(function(sample))
                new = replace(new, reweighs=skewed_noise.weights_are_harmless(function, scores))
        return replace(new, function=function).normalised(fit.rows.sample.thinned(_EACH_LEVERAGE))

    def normalised(self, sample: Block) -> "NoiseModel":
        """Return a copy scaled to a mean weight of one, so that a penalty keeps its meaning.

        If the rows are not reweighted, it is scaled to a mean variance of one instead.
        """
        if self.function is None:
            return self
        levels = self.function(sample)
        factor = (
            np.average(1 / levels, weights=sample.weight) if self.reweighs else 1 / levels.mean()
        )
        return replace(self, function=self.function.times(float(factor)))
