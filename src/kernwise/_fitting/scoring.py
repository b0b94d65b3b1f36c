"""The fitting loop for a family: Fisher scoring, between rounds of tuning on its working response.

A row's working weight is that of one typical trial times ``unit``, so a kernel's amplitude means
what it does under least squares.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from kernwise._design.design import Design
from kernwise._families.contract import Predictor
from kernwise._families.response import Response, offset_of, size_of
from kernwise._fitting.group_spread import random_spread
from kernwise._fitting.linearised import Linearised
from kernwise._fitting.mixture import Mixture
from kernwise._fitting.overdispersion import overdispersion
from kernwise._fitting.sum_average import moved_to
from kernwise._fitting.tuned import Round, Tuned
from kernwise._fitting.tuning import tune
from kernwise._io.rows import Block, Rows, Sums, spanning_columns
from kernwise._terms.contract import Term
from kernwise._terms.sum import Sum
from kernwise._types import Array

_PILOT = 20_000  # rows on which a sum of several times as many is first fitted
_DRAFTS, _STEPS, _HALVINGS = 12, 60, 20
_ROUGH, _CLOSE, _EXACT = 0.3, 0.03, 1e-7  # standard errors between one fit and the next
_RUNAWAY = 0.5  # a step on the link scale that no row's likelihood notices, if it is separated
_OVERSHOT = 2  # steps that had to be cut short, after which the rows' own curvatures are used


def _totals(block: Block) -> Sums:
    sizes = size_of(block) + np.zeros(len(block))
    return (np.array([block.weighted(block.y).sum(), block.weighted(sizes).sum(), sizes.sum()]),)


def _level(predictor: float, block: Block) -> Array:
    return np.full(len(block), predictor)


def _own_means(response: Response, usual: float, block: Block) -> Array:
    """Each row's, drawn toward the usual one."""
    size, family = size_of(block), response.distribution
    prior = 1.0 if family.name == "binomial" else size
    mean = np.maximum(
        (block.y + prior * usual) / (size + prior), usual / 2 if family.name == "gaussian" else 0
    )
    return response.link.of(mean) - offset_of(block)


def _blend(old: Predictor, new: Predictor, share: float, block: Block) -> Array:
    return (1 - share) * old(block) + share * new(block)


def _stored(values: Array, _: Block) -> Array:
    return values


def _with_pseudo_data(leverage: Array | float, binomial: bool, block: Block) -> Block:
    """Firth's penalty: half an event for each degree of freedom, and half a failure."""
    extra = leverage / block.precision
    return replace(
        block, y=block.y + extra / 2, size=size_of(block) + extra if binomial else block.size
    )


class Scoring:
    """The state that one round hands to the next."""

    tuned: Tuned
    unit: float

    def __init__(self, rows: Rows, term: Term | Sum, response: Response, design: Design) -> None:
        self.observed = self.rows = rows
        self.term, self.response, self.design = term, response, design
        self.sample, family = rows.sample, response.distribution
        events, sizes, trials = rows.total(_totals)[0].tolist()
        self.usual, self.binomial = events / sizes, family.name == "binomial"
        self.usual_size = 1.0 if self.binomial else sizes / rows.sample.precision.mean() / rows.n
        self.trials = trials if self.binomial and self.sample.size is not None else rows.n
        single = self.binomial and self.sample.size is None
        self.may_overdisperse = family.fixed and not single and design.noise_sd is None
        self.separated, self.converged, self.halved = False, True, 0
        self.spread: Predictor | None = None
        if family.name == "gaussian" and self.usual <= 0 and response.link.name == "log":
            self.usual = float(np.abs(self.sample.y).mean())
        self.pilot = _pilot(rows, term, response, design)
        if self.pilot:
            self.response, self.unit = self.pilot.response, self.pilot.unit
            self.predictor = self._kept(self.pilot.mixture.fitted())
            self.tuned = moved_to(self._working(), self.pilot.tuned, self._design())
            return
        self.predictor = self._start()
        self._set_dispersion(response.link.of(np.full(len(self.sample), self.usual)), 0.0)
        self.unit = self._unit()
        # Until there is a fit, the dispersion is not known well enough to tune by.
        unknown = self.may_overdisperse or not family.fixed
        first = Round(draft=True, focus=False)
        tempered = replace(self._linearised(), for_tuning=family.whole)
        self.tuned = tune(rows.mapped(tempered), term, self._design(unknown), first)

    @property
    def mixture(self) -> Mixture:
        return self.tuned.mixture

    @property
    def noise(self) -> float:
        """sigma^2, of a working row of unit weight."""
        return self.response.variance / self.unit

    @property
    def share(self) -> float:
        return min(self.mixture.dimension / self.rows.n, 0.95)

    def _at(self, block: Block) -> Array:
        return self.predictor(block) + offset_of(block)

    def _start(self) -> Predictor:
        """A row with an event or two says too little to start from."""
        family, link = self.response.distribution, self.response.link
        events = np.mean(size_of(self.sample)) * min(self.usual, family.limits[1] - self.usual)
        if not family.whole or events >= 1:
            return partial(_own_means, self.response, self.usual)
        return partial(
            _level, float(link.of(np.array(self.usual)) - np.mean(offset_of(self.sample)))
        )

    def _kept(self, predictor: Predictor) -> Predictor:
        """As its values, where the sample is every row."""
        whole = self.observed is self.sample
        return partial(_stored, predictor(self.sample)) if whole else predictor

    def _unit(self) -> float:
        size, usual = np.array([self.usual_size]), np.array([self.usual])
        typical = Block(None, np.empty((0, 1)), usual * size, size=size)
        return float(self.response.working(typical, self.response.link.of(usual))[1][0])

    def _linearised(self) -> Linearised:
        return Linearised(self.response, self.predictor, self.spread, self.unit)

    def _working(self) -> Rows:
        return self.rows.mapped(self._linearised())

    @property
    def estimates_noise(self) -> bool:
        """How dependent noise is shared out cannot be found with its size held at the family's."""
        return bool(self.sample.clusters) or self.design.noise == "ar1"

    def _design(self, unknown: bool = False) -> Design:
        given, free = self.design.penalty, unknown or self.estimates_noise
        return replace(
            self.design,
            support=self.response.distribution,
            noise="ar1" if self.design.noise == "ar1" else "constant" if free else "known",
            noise_sd=None if free else math.sqrt(self.noise),
            penalty=given and given * self.trials / (self.rows.n * self.unit),
        )

    def _set_dispersion(self, predictor: Array, share: float) -> None:
        sample, response = self.sample, self.response
        mean, size = response.mean(predictor), size_of(sample)
        family = response.distribution.fitted(sample.y, mean, size, sample.precision, share)
        self.response = replace(response, distribution=family)
        if self.may_overdisperse and share:
            found = overdispersion(response, sample, predictor, share, self.design.penalty is None)
            self.response = replace(self.response, overdispersion=found)

    def _step(self) -> tuple[float, float]:
        """Move to the mixture's fit, or as far as the likelihood is near its quadratic.

        Gives the step in standard errors, and its largest on the link scale.
        """
        about = replace(self._linearised(), cautious=self.halved > _OVERSHOT)
        fitted = self._kept(self.mixture.fitted())
        new: Predictor = fitted
        for halving in range(_HALVINGS):
            new = partial(_blend, self.predictor, fitted, 0.5**halving) if halving else fitted
            length, shortfall = self.rows.total(partial(about.step_sums, new))[0]
            if shortfall <= 0.4 * length + 1e-9 * self.rows.n:
                break
        self.halved += bool(halving)
        largest = float(np.abs(new(self.sample) - self.predictor(self.sample)).max())
        self.predictor = self._kept(new)
        return math.sqrt(length / max(self.mixture.dimension, 1)) * 2**halving, largest

    def _relinearise(self) -> None:
        if isinstance(self.term, Sum) and any(s.piece.random for s in self.term.summands):
            self.spread = random_spread(self.mixture.typical, self.noise)
        about = replace(self._linearised(), cautious=self.halved > _OVERSHOT)
        self.tuned = replace(self.tuned, mixture=self.mixture.on(self.rows.mapped(about)))

    def _iterate(self, tolerance: float) -> float:
        """With the settings held. Gives how far the first step moves the working fit.

        That is in standard errors, and tells whether tuning again could change anything.
        """
        first, runaway = None, 0
        bounded = self.response.link.name == "identity" or not self.response.distribution.whole
        for _ in range(_STEPS):
            length, largest = self._step()
            # Near the end, each of Newton's steps is the last one's length times its largest.
            near = self.pilot is not None and not self.halved and self.spread is None
            left = length * (min(largest, 1.0) if near else 1.0)
            first = left if first is None else first
            self.converged = left <= tolerance
            if self.converged and (largest < _RUNAWAY or bounded or self.separated):
                break
            runaway += length < _CLOSE / 3 and largest >= _RUNAWAY and not bounded
            if runaway > 3 and not self.separated:
                self.separated, self.predictor = True, self._start()
                self._penalise(self.share)
            self._relinearise()
        return first or 0.0

    def _penalise(self, leverage: Array | float) -> None:
        self.rows = self.observed.mapped(partial(_with_pseudo_data, leverage, self.binomial))

    def _update(self) -> float:
        """The dispersion, and any penalty on separation. Gives the change in a log weight."""
        before = self._linearised()
        if self.separated and isinstance(rows := self.mixture.rows, Block):
            self._penalise(self.mixture.typical.leverages(rows))
        self._set_dispersion(self._at(self.sample), self.share)
        self.unit = self._unit()
        old, new = (
            np.log(
                own.response.working(self.sample, self._at(self.sample))[1] / own.response.variance
            )
            for own in (before, self._linearised())
        )
        return float(np.abs(new - old).mean())

    def _round(self, draft: bool, tolerance: float) -> float:
        changed = self._update()
        exact = self._linearised()
        tempered = replace(exact, for_tuning=self.response.distribution.whole)
        self.tuned = tune(
            self.rows.mapped(tempered), self.term, self._design(), Round(self.tuned, draft)
        )
        if not np.array_equal(
            self.mixture.rows.sample.precision, exact(self.rows.sample).precision
        ):
            self._relinearise()
        return max(self._iterate(tolerance), 5 * changed)

    def draft(self) -> None:
        if not self.pilot:
            self.predictor = self._kept(self.mixture.fitted())
            self._relinearise()
        self._iterate(_ROUGH)
        # A sample holds too little of each random group to stand for the rest.
        for count in range(_DRAFTS if not self.pilot or self.spread or self.separated else 0):
            if self._round(True, _ROUGH) < _ROUGH and (count or not self.separated):
                break

    def run(self) -> None:
        self.draft()
        given = self.design.penalty is not None
        for _ in range(_DRAFTS if given else 2):
            moved = self._round(False, _EXACT if given else _CLOSE)
            if moved < (1e-3 if given else 4 * _ROUGH):
                break
        if self.halved > _OVERSHOT:  # the posterior needs the expected curvatures
            self.halved = 0
            self._relinearise()

    def variances(self, mixture: Mixture) -> tuple[Array, float]:
        """sigma^2 under each setting, and its degrees of freedom."""
        left = max(self.rows.n - mixture.dimension, 2.0)
        if not self.estimates_noise:
            known = self.response.distribution.fixed and not any(self.response.overdispersion)
            return np.full(len(mixture.parts), self.noise), math.inf if known else left
        dependence = mixture.solver.dependence
        spent = 1 + 2 * dependence.inflation if dependence.correlation else 1
        return np.array([p.residual_squares / left for p in mixture.parts]), max(left / spent, 2.0)

    @property
    def inflation(self) -> float:
        """Of the rows' variances, on average."""
        mean = self.response.mean(self._at(self.sample))
        return float(self.response.inflation(mean, size_of(self.sample)).mean())

    def notes(self) -> list[str]:
        notes, name = [], self.response.distribution.name
        if self.separated:
            always = "the same" if self.binomial else "zero"
            notes.append(
                f"The data show separation: over some levels or some stretch, y is always "
                f"{always}, so the best fit there is infinite. Firth's penalty has kept it finite. "
                "Answers there show a direction, and their size is rough. Merge such levels, or "
                "add rows."
            )
        if not self.converged:
            notes.append(
                "The fit did not converge, so its answers may be off. Use the family's usual link, "
                "or fewer terms."
            )
        if any(self.response.overdispersion):
            other = "family='negative-binomial'" if name == "poisson" else "a random effect"
            notes.append(
                f"y is overdispersed: its variance is {self.inflation:.3g} times the {name} one, "
                f"and the intervals allow for that. Consider {other}. To forbid it, use noise=1."
            )
        return notes


def _pilot(rows: Rows, term: Term | Sum, response: Response, design: Design) -> Scoring | None:
    """A draft on a sample, if that shows enough to start from. Few passes then finish on all."""
    sample = rows.sample
    if not isinstance(term, Sum) or rows.n < 3 * _PILOT or design.penalty is not None:
        return None
    if sample.clusters or design.noise == "ar1" or len(sample) < 3 * _PILOT:
        return None
    few = sample.take(np.sort(np.random.default_rng(0).choice(len(sample), _PILOT, replace=False)))
    events = np.count_nonzero(few.y != np.median(few.y))
    if events < 200 or len(spanning_columns(few.terms @ few.terms.T)) < len(few.terms):
        return None
    pilot = Scoring(few, term, response, design)
    pilot.draft()
    return pilot if pilot.converged and not pilot.separated else None
