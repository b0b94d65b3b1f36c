"""The fitting loop, for every term and family.

Each round updates the family, tunes on its working rows, and then steps to the fit under those
settings. Early rounds are drafts, which only inform the family.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kernwise._families.family import Family, Predictor
from kernwise._fitting.group_spread import random_spread
from kernwise._fitting.kernels.one_kernel import is_given
from kernwise._fitting.mixing import mixed
from kernwise._fitting.sums.sum_tuning import moved_to
from kernwise._fitting.tuned import Round, Tuned
from kernwise._fitting.tuning import tune
from kernwise._io.rows import Block, Rows, sample_positions, spanning_columns
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.smoother import Smoother
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.sum_solver import FurtherPredictor
from kernwise._terms.kernel_term import KernelTerm
from kernwise._terms.prior import Effort
from kernwise._terms.sum import Sum
from kernwise._types import Array, Points

_PILOT = 20_000  # rows on which a sum of several times as many is first fitted
_STEPS, _HALVINGS = 60, 20
# A step on the link scale this large, which the likelihood barely notices, is a sign of separation.
_RUNAWAY = 0.5
# A step in standard errors. Newton's steps toward a finite fit soon shrink from there.
_UNNOTICED = 0.03
_STIFF = 1e6  # a factor on the ridge that leaves only the functions with a flat prior
_OVERSHOT = 2  # steps that had to be cut short, after which the family turns cautious


def _blend(old: Predictor, new: Predictor, share: float, block: Block) -> Array:
    return (1 - share) * old(block) + share * new(block)


def _stored(values: Array, block: Block) -> Array:
    """Return values that were kept for all the rows, at those rows or at their sample."""
    count = values.shape[-1]
    return values if len(block) == count else values[..., sample_positions(count)]


class Loop:
    """The state that one round hands to the next. A family sees it as its ``Progress``."""

    family: Family
    tuned: Tuned
    predictor: Predictor

    def __init__(self, rows: Rows, term: KernelTerm | Sum, family: Family) -> None:
        """Runs the first round."""
        (family, self.rows), self.term = family.observed(rows), term
        self.final, self.rounds, self.moved = not family.drafts, 0, 0.0
        self.converged, self._halved, self._finished = True, 0, False
        self.has_random_effects = isinstance(term, Sum) and any(
            own.piece.random for own in term.terms
        )
        self._pilot = self._piloted(family)
        if self._pilot:
            self.family, self.tuned = self._pilot.family, self._pilot.tuned
            self.predictor = self._fitted()
            working = self.family.working(self.rows, self.predictor)
            self.tuned = moved_to(working, self.tuned, self.family.for_tuning())
            self._solve()
            return
        self.family, working = family.started(self.rows)
        # Until outliers are discounted, a few of them would pass for a peak.
        effort = Effort.FULL if family.steps == "none" else Effort.DRAFT
        self.tuned = tune(
            working, term, self.family.for_tuning(), Round(None, not self.final, True, effort)
        )
        self.predictor = self._fitted()
        if family.steps == "scoring":
            self._linearise()
            self._solve()

    def _piloted(self, family: Family) -> "Loop | None":
        """Return a draft fit on a subsample to start from, or None if that would show too little.

        It saves passes over all the rows.
        """
        sample, design = self.rows.sample, family.design
        if not isinstance(self.term, Sum) or family.steps != "scoring" or len(sample) < 3 * _PILOT:
            return None
        if sample.clusters or design.noise == "ar1" or design.penalty is not None:
            return None
        few = sample.take(np.sort(np.random.default_rng(0).choice(len(sample), _PILOT, False)))
        events = np.count_nonzero(few.y != np.median(few.y))
        if events < 200 or len(spanning_columns(few.terms @ few.terms.T)) < len(few.terms):
            return None
        pilot = Loop(few, self.term, family)
        pilot._phase()
        separated = family.may_run_away and not pilot.family.may_run_away
        return pilot if pilot.tuned.search and pilot.converged and not separated else None

    @property
    def mixture(self) -> Mixture:
        """The current mixture or, between rounds of least squares, only its best setting.

        Those rounds need only residuals, for which one setting will do.
        """
        rough = self.family.steps == "none" and not self._finished
        return (rough and self.tuned.best) or self.tuned.mixture

    @property
    def edf(self) -> float:
        return self.mixture.dimension

    @property
    def share(self) -> float:
        return self.edf / self.rows.n

    @property
    def unpenalised(self) -> int:
        return self.tuned.unpenalised or len(self.rows.sample.terms)

    @property
    def dependence(self) -> Dependence:
        return self.mixture.solver.dependence

    @property
    def exact(self) -> bool:
        return self.mixture.solver.rank is None and is_given(self.term, self.family.design)

    def leverages(self) -> Array:
        return self.mixture.typical.leverages(self.mixture.rows.sample)

    def free_fit(self, working: Rows) -> tuple[Predictor, Array]:
        usual = self.mixture.typical
        part = Smoother(usual.solver.on(working).system(usual.system.kernel), _STIFF * usual.ridge)
        return part.fitted(), part.leverages(working.sample)

    def squares(self, penalised: bool) -> Array:
        parts = self.mixture.parts
        return np.array([p.penalised_squares if penalised else p.residual_squares for p in parts])

    def working_residuals(self) -> Array:
        sample = self.mixture.rows.sample
        return (sample.y - self.mixture.fitted()(sample)) * np.sqrt(sample.precision)

    def further_predictor(self, k: int) -> Callable[[Points], Array]:
        solver: Any = self.mixture.solver
        curve: Any = self.mixture.fitted().smooth_part
        return FurtherPredictor(solver.basis, curve.coefficients, k)

    def _fitted(self) -> Predictor:
        fitted, count = self.mixture.fitted(), self.family.predictors
        return self._kept(partial(fitted.predictors, count) if count > 1 else fitted)

    def _kept(self, predictor: Predictor) -> Predictor:
        """Cache a predictor's values, if scoring will reuse them and the rows are in memory."""
        if isinstance(self.rows, Block) and self.family.steps == "scoring":
            return partial(_stored, predictor(self.rows))
        return predictor

    def _linearise(self) -> None:
        """Refit the same settings to the working rows at the current predictor."""
        if self.has_random_effects and self.family.steps == "scoring":
            self.family = self.family.given_spread(partial(random_spread, self.mixture.typical))
        self.family = self.family.cautious(self._halved > _OVERSHOT)
        working = self.family.working(self.rows, self.predictor)
        self.tuned = replace(self.tuned, mixture=self.mixture.on(working))

    def _step(self) -> tuple[float, float]:
        """Step toward the mixture's fit, halving until the likelihood is near its quadratic model.

        Returns the step's length in standard errors, and its largest change on the link scale.
        """
        old, fitted, sample = self.predictor, self._fitted(), self.rows.sample
        for halving in range(_HALVINGS):
            new = partial(_blend, old, fitted, 0.5**halving) if halving else fitted
            length, shortfall = self.rows.total(partial(self.family.step_sums, old, new))[0]
            # A part of a step has more of the whole step's gain to lose.
            if shortfall <= 0.4 * length * 2**halving + 1e-9 * self.rows.n:
                break
        self._halved += bool(halving)
        self.predictor = self._kept(new)
        largest = float(np.abs(new(sample) - old(sample)).max())
        return math.sqrt(length / max(self.edf, 1)) * 2**halving, largest

    def _score(self, tolerance: float) -> None:
        """Run Fisher scoring, and set ``moved``, which tells whether to tune again."""
        runaway = 0
        for count in range(_STEPS):
            length, largest = self._step()
            # Near the end, each of Newton's steps is the last one's length times its largest.
            near = self._pilot is not None and not self._halved and not self.has_random_effects
            left = length * (min(largest, 1.0) if near else 1.0)
            self.moved, self.converged = self.moved if count else left, left <= tolerance
            running = largest >= _RUNAWAY and self.family.may_run_away
            if self.converged and not running:
                break
            runaway += running and length < _UNNOTICED
            if runaway > 3 and self.family.may_run_away:
                self.family, self.predictor = self.family.kept_finite(self)
            self._linearise()

    def _solve(self) -> None:
        """Step to the fit under the present settings."""
        family, tolerance = self.family, self.family.tolerance(self)
        if family.steps == "scoring":
            self._score(tolerance)
        elif family.steps == "mixed":
            self.predictor, self.converged = mixed(self.mixture, self.rows, family, tolerance)
        else:
            self.predictor = self._fitted()

    def _next_round(self) -> Round:
        """Return how much of the search the next round repeats.

        Least squares keeps its screened scales. A robust fit's working rows move far, so it is
        tuned in full.
        """
        first, steps, start = self.final and self.rounds == 1, self.family.steps, self.tuned
        screen = steps != "none" or not (self.final or start.unfinished)
        effort = Effort.FULL if first or steps == "mixed" else Effort.AGAIN
        return Round(start, not self.final, screen, effort)

    def _phase(self) -> None:
        while family := self.family.updated(self):
            self.family, self.rounds = family, self.rounds + 1
            working = family.working(self.rows, self.predictor, tuning=True)
            self.tuned = tune(working, self.term, family.for_tuning(), self._next_round())
            if family.tempers and self.final:
                self._linearise()
            self._solve()

    def run(self) -> None:
        # A sample holds too little of each random group to stand for the rest.
        if not self.final and (not self._pilot or self.has_random_effects):
            self._phase()
        if self.tuned.unfinished or self.family.steps != "none":
            self.final, self.rounds = True, 0
            self._phase()
        if self.family.steps == "mixed" or self._halved > _OVERSHOT:
            self._halved = 0  # the posterior needs the expected curvatures
            self._linearise()
        self.family, self._finished = self.family.finished(self), True
