"""Regression of labels on bags' embeddings: on a sum of terms, or on the best candidate."""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from kernwise._design.bag_design import BagDesign
from kernwise._design.outcome import Outcome
from kernwise._families.spread import robust_spread
from kernwise._families.table import family_of, response_of
from kernwise._fitting.kernels.cross_validation import log_error
from kernwise._fitting.kernels.screening import HELD, common_scale
from kernwise._fitting.kernels.term_weights import best_score, spread_over
from kernwise._fitting.likelihood import ridge_bounds
from kernwise._fitting.pipeline import Fitted, fit_rows
from kernwise._io.rows import Block
from kernwise._kernels.outer import Embedded, Outer, typical_distance
from kernwise._kernels.outer_sum import Summand
from kernwise._posterior.smoother import Smoother
from kernwise._saving import saved
from kernwise._solvers.dense import DenseSolver
from kernwise._terms.embedding import LOG_SCALES, Embedding
from kernwise._terms.embedding_sum import EmbeddingSum

_SCREENED_BAGS = 500


class Chosen(NamedTuple):
    candidate: int
    outer: Outer | None  # None if the model is a sum
    working: Block  # the rows on which it was chosen


@saved("regression on bags")
@dataclass(frozen=True, eq=False)
class Regression:
    """The part of a fit to bags that depends on the labels."""

    design: BagDesign
    outcome: Outcome
    covariates: int
    summands: tuple[Summand, ...] = ()  # empty if the joint embedding is the only term

    def _sum(self, bags: Embedded) -> EmbeddingSum:
        return EmbeddingSum.on(bags, self.summands, self.covariates, self.design.outer_scale)

    @property
    def _screening(self) -> BagDesign:
        """The design for scoring candidates on a working response, whose noise is not known."""
        known = response_of(self.design, self.outcome)
        return replace(self.design, noise="constant", noise_sd=None) if known else self.design

    def fit(self, labelled: Block, bags: Embedded, outer: Outer | None = None) -> Fitted:
        design = self.design
        term: Embedding | EmbeddingSum
        if outer is None:
            term = self._sum(bags)
        else:
            open_ = design.outer is None, design.outer_scale is None
            term = Embedding(outer, self.covariates, *open_)
        by_size = outer is None and bool(np.ptp(bags.sizes))
        family = family_of(design.for_labels(), self.outcome, self.covariates, by_size)
        return fit_rows(replace(labelled, x=bags), term, family)

    def scaled(self, name: str, working: Block, bags: Embedded) -> tuple[Outer, float]:
        """An outer kernel at its best scale, and its score."""
        design = self._screening
        free = design.outer_scale is None and name != "linear"
        kernel = Outer(name, typical_distance(bags) if free else design.outer_scale or 1.0)
        rows = replace(working, x=bags).take(spread_over(len(bags), _SCREENED_BAGS))
        ridges = ridge_bounds(len(working) if design.penalty else len(rows), design.penalty)
        solver = DenseSolver(rows)
        choice = common_scale(solver, kernel, design, LOG_SCALES if free else HELD, ridges)
        score = choice.score
        if design.criterion != "reml":
            smoother = Smoother(solver.system(choice.kernel), choice.ridge)
            score = -len(rows) / 2 * log_error(smoother, design.criterion)
        return cast(Outer, choice.kernel), score

    def _working(self, labelled: Block, bags: Embedded, outer: str) -> Block:
        """Return the working rows on which embeddings are compared, from a pilot fit if needed."""
        design, working = self.design, labelled
        if design.robust:
            middle = np.median(working.y)
            reach = 3 * robust_spread(working.y - middle)
            working = replace(working, y=working.y.clip(middle - reach, middle + reach))
        uneven = np.ptp(bags.sizes) > 0 and design.noise in ("auto", "varying")
        iterated = design.robust or response_of(design, self.outcome) or working.offset is not None
        if not design.has_choices or not (uneven or iterated):
            return working
        pilot = replace(self, design=replace(design, tune=design.criterion))
        fitted = pilot.fit(labelled, bags, self.scaled(outer, working, bags)[0])
        return fitted.posterior.mixture.rows.sample

    def _choose_sum(self, labelled: Block, candidates: list[Embedded]) -> Chosen:
        if len(candidates) == 1:
            return Chosen(0, None, labelled)
        few = spread_over(len(labelled), _SCREENED_BAGS)
        pilot = replace(self, design=replace(self.design, tune="reml"))
        rows = replace(labelled, x=candidates[0]).take(few)
        working = pilot.fit(rows, rows.x).posterior.mixture.rows.sample
        scores = [
            best_score(replace(working, x=bags[few]), self._sum(bags), self._screening)
            for bags in candidates
        ]
        return Chosen(int(np.argmax(np.round(scores, 6))), None, working)

    def refit_outer(self, chosen: Chosen, bags: Embedded) -> Outer | None:
        """Return the chosen outer kernel, scaled anew for a more exact embedding of the bags."""
        return chosen.outer and self.scaled(chosen.outer.name, chosen.working, bags)[0]

    def choose(self, labelled: Block, candidates: list[Embedded]) -> Chosen:
        """The embedding and outer kernel with the best score."""
        if self.summands:
            return self._choose_sum(labelled, candidates)
        design = self.design
        names = ["gaussian", "linear"] if design.outer_scale is None else ["gaussian"]
        names = [design.outer] if design.outer else names
        working = self._working(labelled, candidates[0], names[0])
        scored = [
            (k, *self.scaled(name, working, bags))
            for k, bags in enumerate(candidates)
            for name in names
        ]
        best, outer, _ = max(scored, key=lambda found: round(found[2], 6))
        return Chosen(best, outer, working)
