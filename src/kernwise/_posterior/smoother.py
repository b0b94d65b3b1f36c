"""One kernel at one ridge, with unpenalised linear terms as a Schur complement around any solver.

With A = (H' C^-1 H)^-1 and r = h - H' C^-1 g, a question's weights are w = C^-1 (g + H A r).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from kernwise._io.rows import SAMPLE, Block, Rows, floored_inverse, inverse_root
from kernwise._kernels.questions import Kernel, Latest, Question, inner
from kernwise._runtime.threads import slices
from kernwise._saving import saved
from kernwise._solvers.contract import Expanded, Factor, Forms, Function, Solver, System
from kernwise._terms.sum_basis import loaded
from kernwise._types import Array, Points


@dataclass(frozen=True, eq=False)
class FittedValues:
    """A fit as a function of any block of training rows. It is small enough to send to a worker."""

    smooth_part: Function
    slopes: Array

    _latest: Latest = field(default_factory=Latest, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": Latest()}

    def loaded(self, block: Block, loadings: Array) -> Array:
        """Return the predictors' sum weighted by ``loadings``. The first has the linear terms."""
        linear = self.slopes @ block.terms * loadings[..., 0]
        return self.smooth_part(loaded(block.x, loadings)) + linear

    def predictors(self, count: int, block: Block) -> Array:
        """Return the first ``count`` predictors at each row, with shape (count, rows)."""
        return np.array([self(block), *(self.loaded(block, own) for own in np.eye(count)[1:])])

    def residuals(self, block: Block) -> Block:
        """Return the working rows, with each response replaced by its residual."""
        further = None if block.further is None else block.further.copy()
        for own in () if further is None else further.transpose(1, 0, 2):
            own[:, 0] -= self.loaded(block, own[:, 2:])
        return replace(block, y=block.y - self(block), further=further)

    def _at(self, block: Block) -> Array:
        return self.smooth_part(block.x) + self.slopes @ block.terms

    def __call__(self, block: Block) -> Array:
        """Return the fitted values. The sample's are cached, as each round reuses them."""
        if len(block) > SAMPLE:
            return self._at(block)
        return self._latest(lambda _: self._at(block), block.x)


class Solved(NamedTuple):
    """Fits to some right-hand sides, with one column for each."""

    smooth: Array  # the factor's solutions for each right-hand side less its linear part
    slopes: Array


class Smoother:
    """A linear smoother for one kernel and ridge. Nothing is factorised until it is needed."""

    def __init__(self, system: System, ridge: float) -> None:
        self.system, self.ridge, self._crossed = system, ridge, Latest()

    @property
    def solver(self) -> Solver:
        return self.system.solver

    @property
    def rows(self) -> Rows:
        return self.system.solver.rows

    def for_file(self) -> "_SavedSmoother":
        return _SavedSmoother(self.solver, self.system.kernel, self.ridge)

    @cached_property
    def factor(self) -> Factor:
        return self.system.factor(self.ridge)

    @cached_property
    def _inverse(self) -> Array:
        return floored_inverse(self.factor.gram[:-1, :-1])

    @cached_property
    def slopes(self) -> Array:
        return self._inverse @ self.factor.gram[:-1, -1]

    @cached_property
    def _blend(self) -> Array:
        """The coefficients on the columns R = [H, y] that give y less its linear part."""
        return np.append(-self.slopes, 1.0)

    @cached_property
    def solved(self) -> Solved:
        """The fit to y."""
        return Solved(self.factor.solutions @ self._blend[:, None], self.slopes[:, None])

    @property
    def slope_forms(self) -> Array:
        """The posterior variance of each linear term, at unit noise variance."""
        return self._inverse.diagonal() / self.ridge

    def error_root(self) -> Array:
        """Return a square root of the covariance of coefficients and slopes, at unit noise.

        The solver must have a common basis.
        """
        factor: Any = self.factor
        smooth, count = factor.error_root(), len(self.slopes)
        linear = inverse_root(self.factor.gram[:-1, :-1]) / self.ridge**0.5
        root = np.zeros((len(smooth) + count, smooth.shape[1] + linear.shape[1]))
        root[: len(smooth), : smooth.shape[1]], root[len(smooth) :, smooth.shape[1] :] = (
            smooth,
            linear,
        )
        root[: len(smooth), smooth.shape[1] :] = -factor.solutions[:, :-1] @ linear
        return root

    def _pieces(self, question: Question, joint: bool) -> list[Question]:
        if joint or len(question) <= self.solver.batch:
            return [question]
        return [question.take(rows) for rows in slices(len(question), self.solver.batch)]

    def complete(
        self, linear: Array, cross: Array, form: Array, joint: bool
    ) -> tuple[Array, Array]:
        """Add the linear terms to a solver's forms. Return the estimates and the posterior form."""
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

    def _lift(self, question: Question) -> Array:
        """Return r' A, as the module's docstring defines it: (answers, linear terms)."""
        cross = self._crossed(lambda q: self.factor.mean(q, self.factor.solutions), question)
        return (question.linear - cross[:, :-1]) @ self._inverse

    def spread(self, sandwich: Forms, question: Question, joint: bool) -> Array:
        """Return the sandwich variance w' V w, for the noise covariance V behind ``sandwich``."""
        parts = []
        for piece in self._pieces(question, joint):
            lift, (cross, form) = self._lift(piece), sandwich.forms(piece, joint)
            half = inner(cross[:, :-1] + lift @ sandwich.gram[:-1, :-1] / 2, lift, joint)
            parts.append(form + half + half.T)
        return np.concatenate(parts)

    def weights(self, question: Question) -> Array:
        """Return the weights w', one row for each answer, that multiply a right-hand side."""
        smooth, linear = self.factor.weights(question)
        return smooth + self._lift(question) @ linear

    def solve(self, rhs: Array) -> Solved:
        solutions, crossed = self.factor.solve(rhs)
        slopes = self._inverse @ crossed
        return Solved(solutions - self.factor.solutions[:, :-1] @ slopes, slopes)

    def means(self, question: Question, solved: Solved) -> Array:
        """w'z for each right-hand side: (answers, columns)."""
        return np.concatenate(
            [
                self.factor.mean(piece, solved.smooth) + piece.linear @ solved.slopes
                for piece in self._pieces(question, False)
            ]
        )

    def mean(self, question: Question) -> Array:
        return self.means(question, self.solved)[:, 0]

    def fitted(self, rhs: Array | None = None) -> FittedValues:
        """The fit to y, or to another right-hand side."""
        smooth, slopes = self.solved if rhs is None else self.solve(rhs[:, None])
        return FittedValues(self.factor.curve(smooth[:, 0]), slopes[:, 0])

    @cached_property
    def expansion(self) -> tuple[Points, Array]:
        """The fit's smooth part, as points and the coefficients of the kernel at them."""
        return cast(Expanded, self.factor).expansion(self.solved.smooth[:, 0])

    def leverages(self, block: Block) -> Array:
        """Return the diagonal of the hat matrix at these rows, for independent noise."""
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
        """The trace of the smoother: its effective degrees of freedom."""
        linear = float((self._inverse * self._twice[:-1, :-1]).sum())
        return min(self.factor.trace() + linear, self.rows.n)

    def _squares(self, gram: Array) -> float:
        """Return a sum of squares from a Gram matrix, floored at its own rounding error."""
        return self.ridge * float(max(self._blend @ gram @ self._blend, 1e-15 * gram[-1, -1], 0.0))

    @property
    def residual_squares(self) -> float:
        """The weighted residual sum of squares, r' Omega^-1 r."""
        return self._squares(self._twice)

    @property
    def penalised_squares(self) -> float:
        """The residual sum of squares, plus the ridge times the fit's squared kernel norm."""
        return self._squares(self.factor.gram)

    @property
    def norm(self) -> float:
        """The kernel norm of the fit."""
        return max(float(self._blend @ (self.factor.gram - self._twice) @ self._blend), 0.0) ** 0.5


@saved("smoother")
class _SavedSmoother(NamedTuple):
    solver: Solver
    kernel: Kernel
    ridge: float

    def from_file(self) -> Smoother:
        return Smoother(self.solver.system(self.kernel), self.ridge)
