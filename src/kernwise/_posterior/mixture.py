"""A weighted average of smoothers on one solver. With fixed weights it is a linear fit too."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kernwise._io.rows import Block, Rows
from kernwise._kernels.questions import Question
from kernwise._posterior.smoother import FittedValues, Smoother, Solved
from kernwise._runtime.progress import track
from kernwise._saving import saved
from kernwise._solvers.contract import Solver, System
from kernwise._types import Array

Ridged = tuple[Any, float]  # a kernel that the solver takes, with its ridge


@dataclass(frozen=True, eq=False)
class Mixture:
    parts: tuple[Smoother, ...]
    shares: Array

    @staticmethod
    def single(smoother: Smoother) -> "Mixture":
        return Mixture((smoother,), np.ones(1))

    @staticmethod
    def of(solver: Solver, settings: Iterable[Ridged], shares: Array) -> "Mixture":
        """Build a mixture from (kernel, ridge) pairs, decomposing each kernel only once."""
        systems: dict[int, System] = {}
        parts = []
        for kernel, ridge in settings:
            if id(kernel) not in systems:
                systems[id(kernel)] = solver.system(kernel)
            parts.append(Smoother(systems[id(kernel)], ridge))
        return Mixture(tuple(parts), shares)

    @staticmethod
    def drawn(solver: Solver, draws: Iterable[Any], setting: Callable[[Any], Ridged]) -> "Mixture":
        """Build a mixture from equally likely draws, solving each distinct one only once."""
        counts = Counter(draws)
        shares = np.array(list(counts.values())) / counts.total()
        return Mixture.of(solver, map(setting, counts), shares)

    def for_file(self) -> "_SavedMixture":
        return _SavedMixture(self.solver, self.settings, self.shares)

    def above_rounding(self) -> "Mixture":
        """Return a copy with each ridge raised until rounding cannot pass for a better fit."""
        parts = (Smoother(p.system, max(p.ridge, p.system.least_ridge)) for p in self.parts)
        return Mixture(tuple(parts), self.shares)

    @property
    def settings(self) -> list[Ridged]:
        return [(part.system.kernel, part.ridge) for part in self.parts]

    @property
    def solver(self) -> Solver:
        return self.parts[0].solver

    @property
    def rows(self) -> Rows:
        return self.solver.rows

    def on(self, rows: Rows) -> "Mixture":
        """Return the same settings fitted to other responses at the same x."""
        return Mixture.of(self.solver.on(rows), self.settings, self.shares)

    def average(self, function: Callable[[Smoother], Any]) -> Any:
        pairs = zip(self.parts, self.shares.tolist(), strict=True)
        return sum(share * function(part) for part, share in pairs)

    @cached_property
    def dimension(self) -> float:
        return float(self.average(lambda part: part.dimension))

    @cached_property
    def typical(self) -> Smoother:
        """The part whose effective degrees of freedom are nearest the mean, for rough figures."""
        if len(self.parts) == 1:
            return self.parts[0]
        return min(self.parts, key=lambda part: abs(part.dimension - self.dimension))

    @property
    def slopes(self) -> Array:
        return np.asarray(self.average(lambda part: part.slopes))

    @cached_property
    def _solved(self) -> Solved:
        return Solved(self.average(lambda part: part.solved.smooth), self.slopes[:, None])

    def mean(self, question: Question) -> Array:
        if self.solver.common_basis:
            return self.parts[0].means(question, self._solved)[:, 0]
        return np.asarray(self.average(lambda part: part.mean(question)))

    def fitted(self, rhs: Array | None = None) -> FittedValues:
        """The fit to y, or to another right-hand side."""
        if rhs is None:
            return self._fitted
        return self._fit_to(rhs)

    @cached_property
    def _fitted(self) -> FittedValues:
        return self._fit_to(None)

    def _fit_to(self, rhs: Array | None) -> FittedValues:
        parts = track(self.parts, len(self.parts), "Solving")
        each = [part.fitted(rhs) for part in parts]
        if len(each) == 1:
            return each[0]
        smooth = self.solver.average([fit.smooth_part for fit in each], self.shares)
        return FittedValues(smooth, self.shares @ np.array([fit.slopes for fit in each]))

    def left_out_residuals(self, block: Block) -> Array:
        """Return each row's leave-one-out residual, with the settings held fixed."""

        def left_out(part: Smoother) -> Array:
            return (block.y - part.fitted()(block)) / np.maximum(1 - part.leverages(block), 1e-10)

        return np.asarray(self.average(left_out))


@saved("average")
class _SavedMixture(NamedTuple):
    solver: Solver
    settings: list[Ridged]
    shares: Array

    def from_file(self) -> Mixture:
        return Mixture.of(*self)
