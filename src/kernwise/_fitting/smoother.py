"""Unpenalised linear terms, as one Schur complement around any solver.

With A = (H' C^-1 H)^-1 and r = h - H' C^-1 g, a question's weights are w = C^-1 (g + H A r).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from kernwise._io.rows import Block, Rows, floored_inverse
from kernwise._kernels.questions import Latest, Question, inner, representers
from kernwise._runtime.threads import slices
from kernwise._solvers.contract import Expanded, Forms, System
from kernwise._types import Array, Points

_ANSWERS = 4096  # taken at a time, so that memory does not grow with the question


@dataclass(frozen=True, eq=False)
class Curve:
    """Fitted values for any block of training rows. Small enough to send to a worker."""

    smooth_part: Callable[[Points], Array]
    slopes: Array

    def __call__(self, block: Block) -> Array:
        return self.smooth_part(block.x) + self.slopes @ block.terms


class Smoother:
    """A linear fit: a system at one ridge, with its linear terms."""

    def __init__(self, system: System, ridge: float) -> None:
        self.system, self.ridge = system, ridge
        self.factor, self._crossed = system.factor(ridge), Latest()
        self._inverse = floored_inverse(self.factor.gram[:-1, :-1])
        self.slopes = self._inverse @ self.factor.gram[:-1, -1]
        self._blend = np.append(-self.slopes, 1.0)  # y less its linear part, in terms of R

    @property
    def rows(self) -> Rows:
        return self.system.solver.rows

    @property
    def slope_forms(self) -> Array:
        """The posterior variance of each linear term, at unit noise variance."""
        return self._inverse.diagonal() / self.ridge

    def _pieces(self, question: Question, joint: bool) -> list[Question]:
        size = _ANSWERS if self.system.solver.name != "state-space" else 64 * _ANSWERS
        if joint or len(question) <= size:
            return [question]
        return [question.take(rows) for rows in slices(len(question), size)]

    def complete(
        self, linear: Array, cross: Array, form: Array, joint: bool
    ) -> tuple[Array, Array]:
        """Add the linear terms to a solver's forms."""
        rest = linear - cross[:, :-1]
        return cross[:, -1] + rest @ self.slopes, form + inner(rest @ self._inverse, rest, joint)

    def answer(self, question: Question, joint: bool) -> tuple[Array, Array]:
        """The estimates w'y, and B^2 + a w' Omega w: the posterior form at unit prior variance."""
        parts = []
        for piece in self._pieces(question, joint):
            cross, form = self.factor.forms(piece, joint)
            self._crossed.keep(piece, cross)
            parts.append(self.complete(piece.linear, cross, form, joint))
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def spread(self, sandwich: Forms, question: Question, joint: bool) -> Array:
        """w' V w."""
        parts = []
        for piece in self._pieces(question, joint):
            plain = self._crossed(lambda asked: self.factor.mean(asked, self.factor.loads), piece)
            lift = (piece.linear - plain[:, :-1]) @ self._inverse
            cross, form = sandwich.forms(piece, joint)
            half = inner(cross[:, :-1] + lift @ sandwich.gram[:-1, :-1] / 2, lift, joint)
            parts.append(form + half + half.T)
        return np.concatenate(parts)

    def split(self, loads: Array) -> tuple[Array, Array]:
        """For other right-hand sides: the loads left for the kernel, and the coefficients."""
        slopes = self._inverse @ self.factor.crossed(loads)
        return loads - self.factor.loads[:, :-1] @ slopes, slopes

    def mean(self, question: Question, split: tuple[Array, Array] | None = None) -> Array:
        """w'y alone; or w'z for each right-hand side of a split."""
        pieces = self._pieces(question, False)
        if split is None and self.system.solver.name == "nystrom":  # saves a factor of the rank
            points, weights = self.expansion
            parts = [representers(self.system.kernel, p, points) @ weights for p in pieces]
            return np.concatenate(parts) + question.linear @ self.slopes
        loads, slopes = split or (self.factor.loads @ self._blend[:, None], self.slopes[:, None])
        parts = [self.factor.mean(p, loads) + p.linear @ slopes for p in pieces]
        return np.concatenate(parts) if split else np.concatenate(parts)[:, 0]

    def curve(self, load: Array | None = None) -> Curve:
        """The fit to y, or to another right-hand side."""
        if load is None:
            return Curve(self.factor.curve(self.factor.loads @ self._blend), self.slopes)
        rest, slopes = self.split(load)
        return Curve(self.factor.curve(rest), slopes)

    @cached_property
    def expansion(self) -> tuple[Points, Array]:
        """The fit's smooth part, as points and the coefficients of the kernel at them."""
        return cast(Expanded, self.factor).expansion(self.factor.loads @ self._blend)

    @cached_property
    def _smoothed_again(self) -> tuple[Array, Array]:
        return self.split(self.factor.residual_load(self.factor.loads @ self._blend)[:, None])

    def own_bias(self, question: Question) -> Array:
        """The bias that each answer would have if the fit were the truth, up to its sign."""
        return self.mean(question, self._smoothed_again)[:, 0]

    def leverages(self, block: Block) -> Array:
        """The share of each row in its own fitted value, for independent rows."""
        form = self.answer(Question.at(block.x, block.terms.T), False)[1]
        return (block.weighted(form) / self.ridge).clip(0, 1)

    @cached_property
    def working(self) -> Forms:
        """The sandwich under the working noise model."""
        return self.factor.sandwich(None)

    @cached_property
    def _twice(self) -> Array:
        return self.ridge * self.working.gram

    @cached_property
    def dimension(self) -> float:
        """The trace of the smoother."""
        return min(
            self.factor.trace() + float((self._inverse * self._twice[:-1, :-1]).sum()), self.rows.n
        )

    @property
    def residual_squares(self) -> float:
        """r' Omega^-1 r, and no less than its own rounding error."""
        rounding = 1e-15 * self._twice[-1, -1]
        return self.ridge * float(max(self._blend @ self._twice @ self._blend, rounding, 0.0))

    @property
    def norm(self) -> float:
        """The kernel norm of the fit."""
        return max(float(self._blend @ (self.factor.gram - self._twice) @ self._blend), 0.0) ** 0.5
