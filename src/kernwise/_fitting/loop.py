"""The fitting loop: rounds of tuning, between which the noise model and the loss are updated."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from kernwise._design.design import Design
from kernwise._families.contract import Family, Loss, WorkingResponse
from kernwise._families.spread import robust_spread
from kernwise._families.windowed import LOSSES
from kernwise._fitting import skewed_noise
from kernwise._fitting.likelihood import LOWEST
from kernwise._fitting.mixture import Mixture
from kernwise._fitting.one_kernel import is_given
from kernwise._fitting.robust import iterate, lattice_step, tamed
from kernwise._fitting.smoother import FittedValues
from kernwise._fitting.tuned import Round
from kernwise._fitting.tuning import tune
from kernwise._fitting.variance import (
    DETECTED,
    VarianceFunction,
    fit_variance,
    size_variance,
    unevenness,
)
from kernwise._io.rows import Block, Rows
from kernwise._terms.contract import Term
from kernwise._terms.embedding_sum import EmbeddingSum
from kernwise._terms.sum import Sum
from kernwise._types import Array

_EACH_LEVERAGE = 5000  # rows up to which residuals are corrected one by one
_EXACT = 1e-5  # of the spread of y: residuals that are the fit's own error, not noise
_CAP, _ROBUST_CAP = 25.0, 6.0  # on a squared residual, in local variances


class Loop:
    """The state that one round hands to the next."""

    def __init__(self, rows: Rows, term: Term | Sum, family: Family, design: Design) -> None:
        self.rows, self.term, self.family, self.design = rows, term, family, design
        self.sample = rows.sample
        self.noise: VarianceFunction | None = None
        self.working: WorkingResponse | None = None
        self.converged, self.skewed, self.exact = True, False, False
        self.step = 0.0  # between the values of y, where that is more than its noise
        self.models_noise = design.noise in ("auto", "varying")
        self.reweighs = design.noise == "varying" or design.penalty is None
        # Small bags are expected to be noisier, so that needs no test.
        self.by_size = isinstance(term, EmbeddingSum) and design.noise == "auto"
        self.by_size = self.by_size and bool(np.ptp(self.sample.x.sizes))
        start, self.floor = tamed(rows) if family.stages else (rows, 0.0)
        self.drafting = bool(family.stages) or (self.models_noise and self.reweighs)
        self.tuned = tune(start, term, design, Round(draft=self.drafting, focus=not family.stages))
        if self.drafting and design.penalty is None:
            self._notice_exact(start.sample)

    def run(self) -> Array | None:
        """Gives the last residuals, unless nothing needed them."""
        if self.family.stages:
            return self._robust()
        return self._least_squares() if self.models_noise or self.drafting else None

    @property
    def mixture(self) -> Mixture:
        return self.tuned.mixture

    @cached_property
    def fitted(self) -> FittedValues:
        """Of the first round, until a later one replaces it."""
        return self.mixture.fitted()

    @property
    def share(self) -> float:
        """Of the rows' degrees of freedom, that which the fit uses."""
        return self.mixture.dimension / self.rows.n

    def _weighted(self, rows: Rows) -> Rows:
        return rows.mapped(self.noise.reweigh) if self.noise and self.reweighs else rows

    def _residuals(self) -> Array:
        """On the sample, in the units of y."""
        return self.sample.y - self.fitted(self.sample)

    def standardised(self, residuals: Array) -> Array:
        weight = self._weighted(self.sample).sample.weight
        return residuals if weight is None else residuals * np.sqrt(weight)

    def _own_parts(self, residuals: Array) -> Array:
        """Without each cluster's level, and at unit weight."""
        sample, dependence = self.sample, self.mixture.solver.dependence
        if sample.cluster is not None:
            totals = np.bincount(sample.cluster, sample.precision)
            sums = np.bincount(sample.cluster, sample.weighted(residuals))
            residuals = residuals - (sums * dependence.absorbed(totals))[sample.cluster]
        return residuals if sample.weight is None else residuals * np.sqrt(sample.weight)

    def _update_noise(self, residuals: Array, cap: float) -> None:
        if not self.models_noise:
            return
        sample, residuals, first = self.sample, self._own_parts(residuals), self.noise is None
        p_values = unevenness(sample, self.term.covariates, residuals)
        unseen = p_values.min() > DETECTED or self.share > 0.7
        self.by_size = self.by_size and unseen
        if first and self.design.noise == "auto" and unseen and not self.by_size:
            return
        if len(sample) <= _EACH_LEVERAGE and not sample.clusters:
            leverages = self.mixture.typical.leverages(self.mixture.rows.sample)
            residuals = residuals / np.sqrt(1 - np.minimum(leverages, 0.9))
        if self.by_size:
            self.noise = size_variance(sample.x.sizes, residuals, cap)
        else:
            self.noise = None if self.skewed else fit_variance(sample, residuals, p_values, cap)
        if first and self.noise and not self.family.stages and not self.by_size:
            self._notice_skew(residuals, residuals / np.sqrt(self.noise(sample)))
        if self.skewed:
            self.noise = skewed_noise.moment_variance(sample, residuals, p_values)
            if self.noise and first:
                scores = residuals / np.sqrt(self.noise(sample))
                self.reweighs &= skewed_noise.weights_are_harmless(self.noise, scores)
        if self.noise is not None:  # keep the mean weight at one, so a penalty keeps its meaning
            levels = self.noise(sample)
            mean_weight = np.average(1 / levels, weights=sample.weight)
            self.noise = self.noise.times(mean_weight if self.reweighs else 1 / levels.mean())

    def _notice_exact(self, start: Block) -> None:
        """Without noise, a residual marks where the curve is hardest, and must keep its weight."""
        residuals, tiny = start.y - self.fitted(start), _EXACT * float(start.y.std())
        if robust_spread(residuals[:: len(residuals) // 5000 + 1]) <= tiny:
            self.exact, self.models_noise = True, False
            self.floor = max(self.floor, tiny, float(np.abs(residuals).max()))

    def _notice_skew(self, residuals: Array, scores: Array) -> None:
        """``scores`` are the residuals over their local spread."""
        if skewed_noise.is_piled(self.sample.y):
            self.skewed, self.reweighs = True, False
        elif self.design.penalty is None:
            self.skewed = skewed_noise.is_skewed(residuals) or skewed_noise.is_skewed(scores)

    def _least_squares(self) -> Array:
        """Reweigh until the noise model stands still."""
        for _ in range(4):
            residuals, before = self._residuals(), self.noise
            self._update_noise(residuals, _CAP)
            if self.noise is None or not self.reweighs:
                break
            if (
                before
                and np.abs(np.log(self.noise(self.sample) / before(self.sample))).mean() < 0.08
            ):
                self.noise = before
                break
            self._refit(screen=self.drafting and not self.tuned.unfinished)
        if not self.tuned.unfinished:
            return residuals
        self.drafting = False
        self._refit(screen=False)
        return self._least_squares()

    def _refit(self, screen: bool) -> None:
        round_ = Round(self.tuned, self.drafting, screen)
        self.tuned = tune(self._weighted(self.rows), self.term, self.design, round_)
        self.fitted = self.mixture.fitted()

    def _working_design(self, loss: Loss, residuals: Array, curvature: float) -> Design:
        """The mean curvature rescales a given penalty."""
        given, own = self.design.penalty, self.family.stages[0]
        if given is None:
            return self.design
        penalty = given if loss is own else own.start_penalty(given, residuals, self.floor)
        least = min(given, LOWEST)  # without noise, a quantile's curvature is vast
        return replace(self.design, penalty=max(penalty / curvature, least))

    def _robust_round(self, loss: Loss, sigma: float | None, last: bool) -> float:
        """Update sigma, tune on the working response and iterate. Gives the residuals' spread."""
        residuals = self._residuals()
        if self.models_noise and self.reweighs and loss.models_noise:
            self.noise = None  # an early round's misfit can pass for uneven noise, so test afresh
            self._update_noise(residuals, _ROBUST_CAP)
        rows, residuals = self._weighted(self.rows), self.standardised(residuals)
        fresh = self.working is None or type(self.working.loss) is not type(loss)
        shift = loss.centre(residuals) if fresh else 0.0
        working = loss.working(residuals - shift, sigma, self.share, self.floor)
        if self.design.penalty is None and not fresh:
            working = loss.debiased(working, residuals, self.share)
        self.working, design = working, self._working_design(loss, residuals, working.curvature)
        round_ = Round(self.tuned, self.drafting)
        self.tuned = tune(working.rows(rows, self.fitted, shift), self.term, design, round_)
        spread = max(robust_spread(residuals), self.floor)
        tolerance = spread * math.sqrt(self.share) * (0.003 if last else 0.1)
        if last and self.mixture.solver.rank is None and is_given(self.term, design):
            tolerance *= 1e-5
        self.fitted, self.converged = iterate(self.mixture, rows, working, tolerance)
        return spread

    def _robust(self) -> Array:
        """Start from Huber's convex loss, until the spread stops falling."""
        spread, step = math.inf, lattice_step(self.sample.y)
        if step > robust_spread(self._residuals()):
            # Most rows could be fitted exactly, which would leave no spread and vast weights.
            self.step, self.floor, self.models_noise = step, step / 2, False
        for _ in range(12):
            before, spread = spread, self._robust_round(LOSSES["huber"], None, False)
            steady = robust_spread(self.standardised(self._residuals())) > 0.8 * spread
            if steady and (before < math.inf or self.noise is None):
                break
        self.drafting, stages = False, self.family.stages
        for k, loss in enumerate(stages, 1):
            self._robust_round(loss, self.design.loss_scale, k == len(stages))
        assert self.working is not None
        responses = self.working.rows(self._weighted(self.rows), self.fitted)
        self.tuned = replace(self.tuned, mixture=self.mixture.on(responses))
        residuals = self._residuals()
        if self.models_noise and not self.reweighs:
            self._unweighted_noise(residuals, self.working)
        return residuals

    def _unweighted_noise(self, residuals: Array, working: WorkingResponse) -> None:
        """Where rows keep their weights, the loss's curvature varies with the noise too."""
        self._update_noise(residuals, _ROBUST_CAP)
        if self.noise is None:
            return
        sizes, residuals = np.sqrt(self.noise(self.sample)), self.standardised(residuals)
        knots, psi = np.geomspace(sizes.min(), sizes.max() * 1.001, 12), working.psi(residuals)
        table = [working.loss.curvature(residuals / sizes * s, working.sigma).mean() for s in knots]
        local = psi / np.maximum(np.interp(sizes, knots, table), 0.05 * working.curvature)
        self._update_noise(local / np.sqrt(self.sample.precision), _CAP)
        squares = np.mean((psi / working.curvature) ** 2)
        if self.noise is not None and squares > 0:
            self.noise = self.noise.times(np.mean(local**2 / self.noise(self.sample)) / squares)
