"""Whether a sum's bases are fine enough for its fit, and finer ones where they are not."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

from kernwise._fitting import lack_of_fit
from kernwise._fitting.sums.state import State
from kernwise._posterior.mixture import Mixture
from kernwise._runtime.threads import in_order
from kernwise._types import Array

_THREADED = 50_000  # rows, from which each term's residuals are examined on a thread
_LONE_CELLS = 256  # the basis size beyond which an exact solver serves a lone curve better


@dataclass(frozen=True, eq=False)
class BestFit:
    """The fit at each term's present setting."""

    state: State
    mixture: Mixture

    @staticmethod
    def of(state: State) -> "BestFit":
        return BestFit(state, state.mixture([state.settings]))

    @cached_property
    def edf(self) -> Array:
        """Each term's effective degrees of freedom, per level."""
        factor: Any = self.mixture.typical.factor
        return factor.edf / [term.piece.levels for term in self.state.terms]

    def coefficients(self, k: int) -> Array:
        """Return the coefficients of term k: (levels, basis size)."""
        return self.mixture.typical.solved.smooth[self.state.solver.basis.places[k], 0]

    @cached_property
    def gaps(self) -> Array:
        """The sample's working residuals."""
        sample = self.state.solver.rows.sample
        return sample.y - self.mixture.fitted()(sample)

    @cached_property
    def residuals(self) -> Array:
        """The sample's working residuals, whitened for the tests of lack of fit."""
        solver, working = self.state.solver, self.state.design.support is not None
        return lack_of_fit.whitened(solver.rows.sample, solver.dependence, self.gaps, working)

    def crowded(self) -> list[int]:
        """The terms that use much of their basis, or have detail as fine as its cells."""
        state, rows = self.state, len(self.state.solver.basis.data)
        each = zip(state.terms, state.settings, self.edf.tolist(), strict=True)
        return [
            k
            for k, (term, setting, edf) in enumerate(each)
            if term.prior.is_crowded(term.piece.basis, setting, edf, rows)
            and (k not in state.exhausted or edf > term.piece.basis.size / 2.5)
        ]

    def hides_detail(self, k: int) -> bool:
        """Return whether the residuals hold detail along term k that is finer than its cells.

        Rows with the same x count as one, since what only they share is no part of a curve.
        """
        piece, sample = self.state.terms[k].piece, self.state.solver.rows.sample
        cells, of_level = piece.basis.local_cubics, piece.times and piece.times.level is not None
        if cells is None or piece.levels > 1 or piece.predictor or (piece.times and not of_level):
            return False
        own = sample.x[:, piece.times.column] == piece.times.level if piece.times else slice(None)
        places = piece.basis.evened(sample.x[own, cells.column])
        counted = None if sample.mass is None else sample.mass[own] > 0
        rare = self.state.design.support is not None
        return lack_of_fit.hides_detail(places, self.residuals[own], cells.cells, rare, counted)

    def hiding(self) -> list[int]:
        tuned = [k for k in self.state.tuned if k < len(self.state.terms) - self.state.added]
        long = len(self.residuals) > _THREADED
        found = (
            in_order(self.hides_detail, tuned, "Checking")
            if long
            else map(self.hides_detail, tuned)
        )
        return list(compress(tuned, found))


def refined(state: State, wanted: list[int]) -> tuple[State | None, list[int]]:
    """Refine the bases of the ``wanted`` terms.

    Returns the new state, or None if no basis could be refined, and the terms that could not be.
    """
    terms, stuck, solver = list(state.terms), [], state.solver
    for k in wanted:
        piece = terms[k].piece
        finer = piece.basis.finer(solver.basis.data, piece.levels)
        if finer is None or (state.model.lone and piece.basis.size > _LONE_CELLS):
            stuck.append(k)
        else:
            terms[k] = terms[k].on(finer)
    if len(stuck) == len(wanted):
        return None, stuck
    return state.rebound(solver.rows, terms, solver.dependence), stuck
