"""The default variance of a format 1 fit.

A tuned one rescales the squared bias, and adds a multiple of its own estimated bias squared and,
for points, some faint bends.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kernwise._kernels.questions import Kernel, Question, inner
from kernwise._persist.format1.faint_bends import FaintWaves, faint_bends
from kernwise._posterior.posterior import Posterior
from kernwise._posterior.smoother import Smoother, Solved
from kernwise._saving import saved
from kernwise._solvers.contract import Excess
from kernwise._solvers.features import FeatureSolver, FeatureSystem, Spectrum
from kernwise._types import Array


@dataclass(eq=False)
class StoredSystem(FeatureSystem):
    """A system loaded as its decomposition, not its sums. Right-hand sides come already rotated."""

    inflated: Array | None = field(default=None, kw_only=True)

    def rotated(self, rhs: Array) -> tuple[Array, Array]:
        rank = len(self.spectrum.values)
        return rhs[:rank], rhs[rank:]

    def meat(self, excess: Excess) -> Array | None:
        return self.inflated


@saved("format 1 solver")
@dataclass(eq=False)
class StoredSolver(FeatureSolver):
    spectrum: Spectrum | None = None

    def for_file(self) -> "StoredSolver":
        return self

    def system(self, kernel: Kernel) -> StoredSystem:
        system = StoredSystem(self, kernel, inflated=self.inflated)
        vars(system)["spectrum"] = self.spectrum
        return system


def _residual_rhs(smoother: Smoother) -> Array:
    system, rows = smoother.system, smoother.rows
    if not isinstance(system, StoredSystem):
        return smoother.solver.project(
            rows.mapped(lambda b: replace(b, y=b.y - smoother.fitted()(b)))
        )
    return smoother.ridge * np.append(smoother.solved.smooth, np.zeros(len(smoother.slopes)))


@saved("format 1 posterior")
@dataclass(frozen=True, eq=False)
class WidenedPosterior(Posterior):
    local: float = 0.0  # the multiple of the fit's own squared bias
    of_points: bool = True

    @cached_property
    def _bends(self) -> list[FaintWaves]:
        return faint_bends(self.smoother, self.variance) if self.of_points else []

    @cached_property
    def _smoothed_again(self) -> Solved:
        return self.smoother.solve(_residual_rhs(self.smoother)[:, None])

    def _component(self, k: int, question: Question, joint: bool) -> tuple[Array, Array]:
        mean, total = super()._component(k, question, joint)
        if not self.local:
            return mean, total
        bias = self.smoother.means(question, self._smoothed_again)
        hidden = np.hstack([bias * self.local**0.5, *(w.answers(question) for w in self._bends)])
        return mean, total + inner(hidden, hidden, joint)

    def for_optima(self) -> Posterior:
        if not self.local:
            return super().for_optima()
        smoother = self.smoother
        ridge = smoother.ridge / (1 + 3 * min((8 / max(smoother.dimension, 1)) ** 2, 1.5))
        return replace(self, local=1.0).at_ridge(min(ridge, 2e-3 * smoother.rows.n))

    def confounding(self) -> Array:
        """Return extra variance for each linear term that is confounded with the smooth part."""
        tuned, n = self.smoother, self.smoother.rows.n
        rough = Smoother(tuned.system, max(min(tuned.ridge / 30, 1e-4 * n), 1e-12 * n))
        usual, wide, shift = tuned.slope_forms, rough.slope_forms, rough.slopes - tuned.slopes
        units = tuned.rows.sample.clusters or n
        chance = max(units - tuned.dimension, 1) / max(units - rough.dimension, units / 4)
        flagged = wide > 1.5 * max(chance, 1) * usual
        return flagged * np.maximum(shift**2, self.variance * (wide - usual))
