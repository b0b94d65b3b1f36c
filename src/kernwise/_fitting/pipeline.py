"""The whole fit: rounds of tuning, between which the noise model and the loss are updated."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kernwise._families.losses import LOSSES, Loss, Pinball, robust_spread
from kernwise._fitting import checks
from kernwise._fitting.likelihood import LOWEST
from kernwise._fitting.posterior import ClusterScores, Posterior, bias_allowance
from kernwise._fitting.recipe import Recipe
from kernwise._fitting.robust import Pull, settle, tamed
from kernwise._fitting.smoother import Smoother
from kernwise._fitting.tuning import tune
from kernwise._fitting.variance import DETECTED, VarianceFunction, fit_variance, unevenness
from kernwise._io.rows import Rows
from kernwise._types import Array

_EACH_LEVERAGE = 5000  # rows up to which residuals are corrected one by one


@dataclass(frozen=True, eq=False)
class Fitted:
    posterior: Posterior
    pull: Pull | None
    notes: list[str]


class _Rounds:
    """The state that one round hands to the next."""

    def __init__(self, rows: Rows, recipe: Recipe) -> None:
        self.rows, self.recipe, self.sample = rows, recipe, rows.sample
        self.noise: VarianceFunction | None = None
        self.pull: Pull | None = None
        self.converged = True
        self.models_noise = recipe.noise in ("auto", "varying")
        self.reweighs = recipe.noise == "varying" or recipe.penalty is None
        start, self.floor = tamed(rows) if recipe.loss is not None else (rows, 0.0)
        self.drafting = recipe.loss is not None or (self.models_noise and self.reweighs)
        self.tuned = tune(start, recipe, draft=self.drafting)
        self.curve = self.smoother.curve() if recipe.loss is not None or self.models_noise else None

    @property
    def smoother(self) -> Smoother:
        return self.tuned.smoother

    @property
    def share(self) -> float:
        return self.smoother.dimension / self.rows.n

    def weighted(self, rows: Rows) -> Rows:
        return rows.mapped(self.noise.reweigh) if self.noise and self.reweighs else rows

    def residuals(self) -> Array:
        """On the sample, in the units of y."""
        assert self.curve is not None
        return self.sample.y - self.curve(self.sample)

    def standardised(self, residuals: Array) -> Array:
        weight = self.weighted(self.sample).sample.weight
        return residuals if weight is None else residuals * np.sqrt(weight)

    def update_noise(self, residuals: Array, cap: float) -> None:
        sample, ratio = self.sample, self.smoother.system.dependence.ratio
        if sample.cluster is not None:  # take out each cluster's own level
            totals = np.bincount(sample.cluster, sample.precision)
            levels = (
                np.bincount(sample.cluster, sample.weighted(residuals))
                * ratio
                / (1 + ratio * totals)
            )
            residuals = residuals - levels[sample.cluster]
        if sample.weight is not None:
            residuals = residuals * np.sqrt(sample.weight)
        p_values = unevenness(sample, self.recipe.covariates, residuals)
        if (
            self.noise is None
            and self.recipe.noise == "auto"
            and (p_values.min() > DETECTED or self.share > 0.7)
        ):
            return
        if len(sample) <= _EACH_LEVERAGE and not sample.clusters:
            residuals = residuals / np.sqrt(
                1 - np.minimum(self.smoother.leverages(self.smoother.rows.sample), 0.9)
            )
        self.noise = fit_variance(sample, residuals, p_values, cap)
        if (
            self.noise is not None
        ):  # keep the mean weight at one, so that a penalty keeps its meaning
            levels = self.noise(sample)
            self.noise = self.noise.times(
                np.average(1 / levels, weights=sample.weight)
                if self.reweighs
                else 1 / levels.mean()
            )

    def least_squares(self) -> Array:
        """Reweigh until the noise model stands still. Gives the last residuals."""
        for _ in range(4):
            residuals, before = self.residuals(), self.noise
            self.update_noise(residuals, 25.0)
            if self.noise is None or not self.reweighs:
                break
            if (
                before is not None
                and np.abs(np.log(self.noise(self.sample) / before(self.sample))).mean() < 0.08
            ):
                self.noise = before
                break
            self._refit(screen=self.drafting and not self.tuned.unfinished)
        if not self.tuned.unfinished:
            return residuals
        self.drafting = False
        self._refit(screen=False)
        return self.least_squares()

    def _refit(self, screen: bool) -> None:
        self.tuned = tune(
            self.weighted(self.rows), self.recipe, self.tuned.choice, self.drafting, screen
        )
        self.curve = self.smoother.curve()

    def robust_round(self, loss: Loss, sigma: float | None, last: bool) -> float:
        """Update sigma, tune on the pseudo-responses and settle. Gives the residuals' spread."""
        assert self.curve is not None
        residuals = self.residuals()
        if self.models_noise and self.reweighs and not isinstance(loss, Pinball):
            self.noise = None  # an early round's misfit can pass for uneven noise, so test afresh
            self.update_noise(residuals, 6.0)
        rows, residuals = self.weighted(self.rows), self.standardised(residuals)
        fresh = self.pull is None or type(self.pull.loss) is not type(loss)
        shift = loss.centre(residuals) if fresh else 0.0
        pull = Pull.of(loss, residuals - shift, sigma, self.share, self.floor)
        recipe = self.recipe
        if recipe.penalty is None and not fresh:
            pull = pull.unbiased(residuals, self.share)
        self.pull = pull
        if recipe.penalty is not None:
            # Before its own rounds, a quantile fit borrows the curvature of a normal density.
            scale = (
                5 * robust_spread(residuals) + self.floor
                if loss is not recipe.loss and isinstance(recipe.loss, Pinball)
                else 1
            )
            least = min(recipe.penalty, LOWEST)  # without noise, a quantile's curvature is vast
            recipe = replace(recipe, penalty=max(recipe.penalty * scale / pull.curvature, least))
        self.tuned = tune(
            pull.responses(rows, self.curve, shift), recipe, self.tuned.choice, self.drafting
        )
        spread = max(robust_spread(residuals), self.floor)
        tolerance = spread * math.sqrt(self.share) * (0.003 if last else 0.1)
        if last and recipe.given and self.smoother.system.solver.name in ("dense", "state-space"):
            tolerance *= 1e-5
        self.curve, self.converged = settle(self.smoother, rows, pull, tolerance)
        return spread

    def robust(self, loss: Loss) -> Array:
        """Start from Huber's convex loss, until the spread stops falling."""
        spread = math.inf
        for _ in range(12):
            before, spread = spread, self.robust_round(LOSSES["huber"], None, False)
            if robust_spread(self.standardised(self.residuals())) > 0.8 * spread and (
                before < math.inf or self.noise is None
            ):
                break
        self.drafting = False
        for last in (False,) * (1 + isinstance(loss, Pinball)) + (True,):
            self.robust_round(loss, self.recipe.loss_scale, last)
        assert self.pull is not None and self.curve is not None
        system, responses = (
            self.smoother.system,
            self.pull.responses(self.weighted(self.rows), self.curve),
        )
        system = system.solver.on(responses).system(system.kernel, system.dependence)
        self.tuned = replace(self.tuned, smoother=Smoother(system, self.smoother.ridge))
        residuals = self.residuals()
        if self.models_noise and not self.reweighs:
            self._unweighted_noise(residuals, self.pull)
        return residuals

    def _unweighted_noise(self, residuals: Array, pull: Pull) -> None:
        """Where rows keep their weights, the loss's curvature varies with the noise too."""
        self.update_noise(residuals, 6.0)
        if self.noise is None:
            return
        sizes, residuals = np.sqrt(self.noise(self.sample)), self.standardised(residuals)
        knots = np.geomspace(sizes.min(), sizes.max() * 1.001, 12)
        table = [pull.loss.curvature(residuals / sizes * size, pull.sigma).mean() for size in knots]
        local = pull.loss.pull(residuals, pull.sigma) / np.maximum(
            np.interp(sizes, knots, table), 0.05 * pull.curvature
        )
        self.update_noise(local / np.sqrt(self.sample.precision), 25.0)
        squares = np.mean((pull.loss.pull(residuals, pull.sigma) / pull.curvature) ** 2)
        if self.noise is not None and squares > 0:
            self.noise = self.noise.times(np.mean(local**2 / self.noise(self.sample)) / squares)


def _posterior(rounds: _Rounds) -> Posterior:
    smoother, recipe, n = rounds.smoother, rounds.recipe, rounds.rows.n
    freedom = max(n - smoother.dimension, 1e-9)
    variance = smoother.residual_squares / freedom
    if rounds.pull is not None:  # Huber's correction for the curvature's own sampling error
        variance *= 1 + rounds.share * rounds.pull.doubt
    spent = 1.0 if rounds.noise is None else rounds.noise.dimension
    if rounds.pull is not None and isinstance(recipe.loss, Pinball):
        spent += 2 * rounds.pull.doubt  # the density is read from few rows
    freedom /= spent
    if correlation := smoother.system.dependence.correlation:
        # The variance of a mean goes as (1 + phi) / (1 - phi), and phi is itself estimated.
        freedom /= 1 + 2 * (1 + correlation) / (1 - correlation)
    if recipe.noise == "plug-in":
        variance, freedom = smoother.residual_squares / n, math.inf
    if recipe.noise_sd is not None:
        variance, freedom = recipe.noise_sd**2, math.inf
    clusters = ClusterScores.of(smoother) if rounds.sample.clusters else None
    unweighted = rounds.noise is not None and not rounds.reweighs and clusters is None
    factor, local = (
        bias_allowance(smoother.dimension, recipe) if recipe.penalty is None else (1.0, 0.0)
    )
    return Posterior(
        smoother,
        variance,
        clusters.freedom if clusters else max(freedom, 2.0),
        factor * variance / smoother.ridge,
        local,
        rounds.noise,
        rounds.reweighs,
        clusters,
        smoother.factor.sandwich(rounds.noise) if unweighted else None,
        recipe.seed,
    )


def fit_rows(rows: Rows, recipe: Recipe) -> Fitted:
    """Fit rows by a recipe."""
    rounds, residuals = _Rounds(rows, recipe), None
    if recipe.loss is not None:
        residuals = rounds.robust(recipe.loss)
    elif rounds.models_noise:
        residuals = rounds.least_squares()
    smoother = rounds.smoother
    notes = rounds.tuned.notes + checks.interpolation(smoother) + checks.long_memory(smoother)
    if not rounds.converged:
        notes.append(
            "The robust fit did not converge, so its answers may be off. Raise loss_scale or "
            "penalty, or use loss='huber'."
        )
    if residuals is not None and np.abs(residuals).max() > 1e-6 * np.ptp(rounds.sample.y):
        residuals = rounds.standardised(residuals)
        if rounds.noise is not None and not rounds.reweighs:
            residuals = residuals / np.sqrt(rounds.noise(rounds.sample))
        if rounds.pull is not None:
            notes += checks.one_sided(residuals, rounds.pull)
            notes += checks.few_rows_pull(residuals, recipe, rows.n)
            residuals = rounds.pull.loss.pull(residuals, rounds.pull.sigma)
        elif recipe.noise == "auto" and rounds.share < 0.7:
            notes += checks.gross_rows(residuals)
        if recipe.noise == "auto" and not rounds.sample.clusters:
            notes += checks.serial_correlation(smoother, recipe, smoother.rows.sample, residuals)
    return Fitted(_posterior(rounds), rounds.pull, notes)
