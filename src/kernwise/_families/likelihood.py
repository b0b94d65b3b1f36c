"""A distribution with its link, fitted by Fisher scoring.

A row's working weight is that of one typical trial times ``unit``, so a kernel's amplitude means
what it does under least squares. Raising a row's weight while keeping its score changes the steps,
and not where they end.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np

from kernwise._design.design import Design
from kernwise._families.family import Family, Predictor, Progress
from kernwise._families.noise_model import NoiseModel
from kernwise._families.overdispersion import overdispersion
from kernwise._families.response import Response, is_exact, offset_of, size_of
from kernwise._families.spread import FAR
from kernwise._families.variance import VarianceFunction
from kernwise._io.rows import Block, Rows, Sums
from kernwise._runtime.threads import in_order, slices
from kernwise._types import Array

_DRAFTS, _FINALS, _FIRTH_STEPS = 12, 2, 15
_ROUGH = 0.3  # The fit has settled once a round moves it by fewer standard errors than this.
# A row is tempered once its squared working residual is this many times its deviance.
_OVERSTATED = 2.0
_RARE = 0.2  # Events are rare if a typical row expects fewer than this.
_LEAST_WEIGHT = 1e-12  # the least working weight, as a share of a typical one
_RUN = 50_000  # rows in each slice of a long block
_SERIES = 50  # the fewest rows in which to test for serial correlation


def _totals(block: Block) -> Sums:
    sizes = size_of(block) + np.zeros(len(block))
    each = block.weighted(block.y), block.weighted(sizes), sizes, block.precision
    return (np.array([own.sum() for own in each]),)


def _reweighed(factor: float, block: Block) -> Block:
    return replace(block, weight=block.precision * factor)


def _level(predictor: float, block: Block) -> Array:
    return np.full(len(block), predictor)


def _own_means(response: Response, usual: float, block: Block) -> Array:
    """Return starting predictors from each row's own y, shrunk toward the overall mean."""
    size, family = size_of(block), response.distribution
    prior = 1.0 if family.name == "binomial" else size
    return response.link.of((block.y + prior * usual) / (size + prior)) - offset_of(block)


@dataclass(frozen=True, eq=False)
class Likelihood(Family):
    fitted: Response  # the distribution and link, with the estimated dispersion
    usual: float = math.nan  # the mean of y, for one trial or unit of exposure
    usual_size: float = 1.0
    events: float = math.inf  # a typical row's expected count of its rarer outcome
    trials: float = 1.0  # the mean number of trials in a row, which scales a given penalty
    unit: float = 1.0  # a typical weight, by which all are divided
    may_overdisperse: bool = False
    # Whether the noise is clustered or serial. Its total variance is then estimated, since the
    # shares of its parts could not be estimated otherwise.
    dependent: bool = False
    unknown: bool = False  # whether the dispersion is not yet known well enough to tune by
    changed: float = 0.0  # the mean change in the log weights at the last update
    firth: Array | float | None = None  # each row's leverage, where the data show separation
    sorted_out: bool = False  # whether the fit classifies every trial correctly, at one half
    spread: Predictor | None = None  # the variance of each row's random effects
    observed_curvature: bool = False
    # A variance model for the standard errors, where the mean does not set the variance.
    noise_model: NoiseModel | None = None

    @property
    def steps(self) -> Literal["scoring"]:
        return "scoring"

    @property
    def response(self) -> Response:
        return self.fitted

    @property
    def _binomial(self) -> bool:
        return self.fitted.distribution.name == "binomial"

    @property
    def _noise(self) -> float:
        """The noise variance sigma^2 of a working row of unit weight."""
        return self.fitted.variance / self.unit

    def observed(self, rows: Rows) -> tuple[Self, Rows]:
        """Rescale the weights of counts so that they sum to Kish's effective sample size."""
        weight = rows.sample.weight
        if weight is None or not self.fitted.distribution.whole or not self.design.tunes_penalty:
            return self, rows
        return self, rows.mapped(partial(_reweighed, float(weight.sum() / (weight @ weight))))

    def _start(self, sample: Block) -> Predictor:
        """Return the starting predictor: each row's own shrunken y, or else a constant.

        Rows with an event or two say too little to start from. Under the Gaussian family a large
        row would start with a weight to match, and keep it.
        """
        family, link = self.fitted.distribution, self.fitted.link
        if family.name != "gaussian" and self.events >= 1:
            return partial(_own_means, self.fitted, self.usual)
        return partial(_level, float(link.of(np.array(self.usual)) - np.mean(offset_of(sample))))

    def _with_dispersion(self, sample: Block, predictor: Array, share: float) -> Self:
        response, size = self.fitted, size_of(sample)
        if not response.distribution.fixed:
            mean = response.mean(predictor)
            weight = sample.precision / sample.precision.mean()
            family = response.distribution.fitted(sample.y, mean, size, weight, share)
            response = replace(response, distribution=family)
        if self.may_overdisperse and share:
            found = overdispersion(
                self.fitted, sample, predictor, share, self.design.penalty is None
            )
            response = replace(response, overdispersion=found)
        sizes, usual = np.array([self.usual_size]), np.array([self.usual])
        typical = Block(None, np.empty((0, 1)), usual * sizes, size=sizes)
        unit = float(response.working(typical, response.link.of(usual))[1][0])
        return replace(self, fitted=response, unit=unit, unknown=False)

    def started(self, rows: Rows) -> tuple[Self, Rows]:
        sample, design, family = rows.sample, self.design, self.fitted.distribution
        events, sizes, trials, weight = rows.total(_totals)[0].tolist()
        usual, single = events / sizes, self._binomial and sample.size is None
        if family.name == "gaussian" and usual <= 0 and self.fitted.link.name == "log":
            usual = float(np.abs(sample.y).mean())
        rarer = min(usual, family.limits[1] - usual)
        new = replace(
            self,
            usual=usual,
            events=float(np.mean(size_of(sample))) * rarer if family.whole else math.inf,
            usual_size=1.0 if self._binomial else sizes / weight,
            trials=trials / rows.n if self._binomial and not single else 1.0,
            may_overdisperse=family.fixed and not single and design.noise_sd is None,
            dependent=bool(sample.clusters) or design.noise == "ar1",
        )
        new = new._with_dispersion(sample, self.fitted.link.of(np.full(len(sample), usual)), 0.0)
        new = replace(new, unknown=new.may_overdisperse or not family.fixed)
        return new, new.working(rows, new._start(sample), True)

    def _penalised(self, block: Block) -> Block:
        """Firth's penalty: half an event and half a failure for each free coefficient."""
        if self.firth is None:
            return block
        extra = self.firth / block.precision
        size = size_of(block) + extra if self._binomial else block.size
        return replace(block, y=block.y + extra / 2, size=size)

    def _spread(self, block: Block) -> Array | None:
        return None if self.spread is None else self.spread(block)

    def _curving(self, block: Block, predictor: Array, residual: Array, weight: Array) -> Array:
        """Return each row's observed curvature over its expected curvature, and at least 1."""
        step = 1e-5 * np.minimum(weight**-0.5, 1 + np.abs(predictor))
        moved, its_weight = self.fitted.working(block, predictor + step, self._spread(block))
        return np.clip((residual - moved * its_weight / weight) / step, 1.0, 1e6)

    def _tempered(
        self, block: Block, predictor: Array, residual: Array, weight: Array
    ) -> tuple[Array, Array]:
        """Working residuals and weights on which a few rows cannot decide the tuning.

        A rare event's quadratic promises far more than its deviance for a spike at it, so its
        weight is raised. A row that is still far out has a tail that the family lacks, and is
        clipped.
        """
        response = self.fitted
        rows = np.flatnonzero(weight * residual**2 > _OVERSTATED * response.variance)
        few, own, residual, weight = (
            block.take(rows),
            predictor[rows],
            residual.copy(),
            weight.copy(),
        )
        if len(rows) and response.distribution.whole:
            deviance = response.deviance(few, own) * response.weight_of(few, own)
            promised = weight[rows] * residual[rows] ** 2 / np.maximum(deviance, response.variance)
            factor = np.where(promised > _OVERSTATED, promised, 1.0)
            residual[rows], weight[rows] = residual[rows] / factor, weight[rows] * factor
        reach = FAR * np.sqrt(response.variance / weight[rows])
        residual[rows] = residual[rows].clip(-reach, reach)
        return residual, weight

    def _runs(self, block: Block) -> list[slice]:
        """Split a long block into slices that fit the processor's cache, one for each task."""
        return slices(len(block), _RUN if self.spread is None else len(block))

    def _quadratic(self, block: Block, predictor: Array, tuning: bool) -> tuple[Array, Array]:
        """Each row's working residual and weight."""
        if len(runs := self._runs(block)) > 1:
            parts = in_order(
                lambda rows: self._quadratic(block.take(rows), predictor[rows], tuning),
                runs,
                "Weighing rows",
            )
            residuals, weights = zip(*parts, strict=True)
            return np.concatenate(residuals), np.concatenate(weights)
        residual, weight = self.fitted.working(block, predictor, self._spread(block))
        if tuning:
            return self._tempered(block, predictor, residual, weight)
        if not self.observed_curvature:
            return residual, weight
        factor = self._curving(block, predictor, residual, weight)
        return residual / factor, weight * factor

    def _working(self, predictor: Predictor, tuning: bool, block: Block) -> Block:
        own, block = predictor(block), self._penalised(block)
        residual, weight = self._quadratic(block, own + offset_of(block), tuning)
        weight = weight / self.unit
        if weight.min() < _LEAST_WEIGHT:
            floored = np.maximum(weight, _LEAST_WEIGHT)
            residual, weight = residual * (weight / floored), floored
        # A count's weight says how much it matters, and does not change its variance.
        excess = block.weight if self.fitted.distribution.whole else block.excess
        return replace(
            block, y=own + residual, weight=weight, size=None, offset=None, excess=excess
        )

    def working(self, rows: Rows, predictor: Predictor, tuning: bool = False) -> Rows:
        return rows.mapped(partial(self._working, predictor, tuning))

    @property
    def tempers(self) -> bool:
        return True

    def step_sums(self, old: Predictor, new: Predictor, block: Block) -> Sums:
        start = old(block)
        step, start, block = new(block) - start, start + offset_of(block), self._penalised(block)
        if len(runs := self._runs(block)) == 1:
            return (self._step_sums(block, start, step),)
        parts = in_order(
            lambda rows: self._step_sums(block.take(rows), start[rows], step[rows]),
            runs,
            "Stepping",
        )
        return (np.sum(list(parts), axis=0),)

    def _step_sums(self, block: Block, start: Array, step: Array) -> Array:
        response = self.fitted
        (residual, weight), spread = self._quadratic(block, start, False), self._spread(block)
        length = weight @ step**2
        if np.abs(step).max() < 0.02 and response.link.name != "identity":
            return np.array([length / response.variance, 0.0])  # the quadratic is accurate here
        before, after = (response.log_density(block, at, spread) for at in (start, start + step))
        shortfall = (
            weight @ (step * residual)
            - length / 2
            - response.weight_of(block, start) @ (after - before)
        )
        return np.array([length, shortfall]) / response.variance

    def for_tuning(self) -> Design:
        """Return the options for tuning on the working rows.

        Tempering removes most of the variance of rare events, so their noise is never estimated.
        """
        given = self.design.penalty
        free = (self.unknown and self.events >= 1) or (self.dependent and self.events >= _RARE)
        return replace(
            self.design,
            support=self.fitted.distribution,
            noise="ar1" if self.design.noise == "ar1" else "constant" if free else "known",
            noise_sd=None if free else math.sqrt(self._noise),
            penalty=given and given * self.trials / self.unit,
        )

    def _has_settled(self, fit: Progress) -> bool:
        moved, given = max(fit.moved, 5 * self.changed), self.design.penalty is not None
        if not fit.final:
            enough = fit.rounds > (self.firth is not None)
            return fit.rounds >= _DRAFTS or (enough and moved < _ROUGH)
        close = fit.rounds > 0 and moved < (1e-3 if given else 4 * _ROUGH)
        return close or fit.rounds >= (_DRAFTS if given else _FINALS)

    def updated(self, fit: Progress) -> Self | None:
        """Re-estimate the dispersion for another round, or return None once it has converged."""
        if self._has_settled(fit):
            return None
        if self.fitted.distribution.fixed and not self.may_overdisperse:
            return self
        sample = fit.rows.sample
        predictor = fit.predictor(sample) + offset_of(sample)
        new = self._with_dispersion(sample, predictor, min(fit.share, 0.95))
        old, now = (
            np.log(own.working(sample, predictor)[1] / own.variance)
            for own in (self.fitted, new.fitted)
        )
        return replace(new, changed=float(np.abs(now - old).mean()))

    def tolerance(self, fit: Progress) -> float:
        exact = fit.final and self.design.penalty is not None
        return 1e-7 if exact else super().tolerance(fit)

    def cautious(self, wanted: bool) -> Self:
        return replace(self, observed_curvature=wanted)

    def given_spread(self, spread: Callable[[float], Predictor]) -> Self:
        return replace(self, spread=spread(self._noise))

    @property
    def may_run_away(self) -> bool:
        unbounded = self.fitted.link.name != "identity" and self.fitted.distribution.whole
        return unbounded and self.firth is None

    def kept_finite(self, fit: Progress) -> tuple[Self, Predictor]:
        """Return a copy with Firth's penalty, and a new starting predictor.

        The leverages come from the unpenalised functions alone. A kernel has its own prior, and
        would bend just to raise a leverage.
        """
        rows, predictor = fit.rows, self._start(fit.rows.sample)
        new = replace(self, firth=min(fit.unpenalised / rows.n, 0.95), spread=None)
        for _ in range(_FIRTH_STEPS if rows is rows.sample else 0):
            before, (predictor, leverages) = new.firth, fit.free_fit(new.working(rows, predictor))
            new = replace(new, firth=leverages)
            if np.abs(leverages - before).sum() < 0.02 * fit.unpenalised:
                break
        return replace(new, spread=self.spread), self._start(rows.sample)

    @property
    def noise(self) -> VarianceFunction | None:
        return self.noise_model.function if self.noise_model else None

    @property
    def reweighted(self) -> bool:
        return self.noise is None

    def finished(self, fit: Progress) -> Self:
        sample = fit.rows.sample
        if self._binomial:
            middle = self.fitted.link.of(np.array(0.5))
            likely = size_of(sample) * (fit.predictor(sample) + offset_of(sample) > middle)
            return replace(self, sorted_out=bool((sample.y == likely).all()))
        if self.noise_model is None:
            return self
        mean = size_of(sample) * self.fitted.mean(fit.predictor(sample) + offset_of(sample))
        return replace(self, noise_model=self.noise_model.updated(fit, sample.y - mean))

    @property
    def is_separated(self) -> bool:
        return self.firth is not None or self.sorted_out

    def variances(self, fit: Progress) -> tuple[Array, float]:
        left, squares = max(fit.rows.n - fit.edf, 2.0), fit.squares(not self.dependent)
        if not self.dependent:
            known = self.fitted.distribution.fixed and not any(self.fitted.overdispersion)
            left = max(left / self.noise.dimension, 2.0) if self.noise else left
            return np.full(len(squares), self._noise), math.inf if known else left
        spent = 1 + 2 * fit.dependence.inflation if fit.dependence.correlation else 1
        return squares / left, max(left / spent, 2.0)

    def scores(self, fit: Progress) -> Array | None:
        sample = fit.rows.sample
        if self.design.noise == "ar1" or len(sample) < _SERIES or self.firth is not None:
            return None
        few = sample.take(slice(None, None, len(sample) // 5000 + 1))
        predictor = (fit.predictor(sample) + offset_of(sample))[:: len(sample) // 5000 + 1]
        return None if is_exact(self.fitted, few, predictor) else fit.working_residuals()

    def notes(self, fit: Progress, converged: bool) -> list[str]:
        notes, name, sample = [], self.fitted.distribution.name, fit.rows.sample
        if self.firth is not None:
            always = "the same" if self._binomial else "zero"
            notes.append(
                f"The data show separation: over some levels or some stretch, y is always "
                f"{always}, so the best fit there is infinite. Firth's penalty has kept it finite. "
                "Answers there show a direction, and their size is rough. Merge such levels, or "
                "add rows."
            )
        if not converged:
            notes.append(
                "The fit did not converge, so its answers may be off. Use the family's usual link, "
                "or fewer terms."
            )
        if any(self.fitted.overdispersion) and not self.design.tied:  # ties would explain it
            mean = self.fitted.mean(fit.predictor(sample) + offset_of(sample))
            inflation = float(self.fitted.inflation(mean, size_of(sample)).mean())
            other = "family='negative-binomial'" if name == "poisson" else "a random effect"
            notes.append(
                f"y is overdispersed: its variance is {inflation:.3g} times the {name} one, "
                f"and the intervals allow for that. Consider {other}. To forbid it, use noise=1."
            )
        return notes
