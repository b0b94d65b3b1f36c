"""The Kalman solver: exact for one input and a half-integer nu, in O(n + q) after sorting."""

import math
from functools import cached_property, partial
from typing import cast

import numpy as np

from kernwise._io.rows import Block
from kernwise._kernels.focused import Focused
from kernwise._kernels.questions import Evaluation, Kernel, Question, inner, representers
from kernwise._kernels.stationary import Stationary
from kernwise._runtime.limits import require_memory
from kernwise._runtime.threads import slices
from kernwise._saving import saved
from kernwise._solvers.contract import BATCH, Excess, Function
from kernwise._solvers.exact import ExactSolver
from kernwise._types import Array, Points

_STEP = 1e-20  # the step of complex-step differentiation, relative to the ridge
_MIXED = 96  # answers taken together where each involves several points
# Rows beyond which the loops are compiled for each number of states, which takes seconds.
_UNROLLED = 3000
_FILTERED = 300_000  # rows that the settings of an average may pass over, together


@saved("state-space solver")
class StateSpaceSolver(ExactSolver):
    name, batch = "state-space", 64 * BATCH
    any_kernel = cubic = False

    @property
    def most_kernels(self) -> int:
        return max(_FILTERED // len(self.rows), 1)

    @property
    def most_ridges(self) -> int:
        return self.most_kernels

    @cached_property
    def order(self) -> Array | slice:
        x = self.rows.x[:, 0]
        return slice(None) if (x[1:] >= x[:-1]).all() else np.argsort(x)

    @cached_property
    def block(self) -> Block:
        return self.rows.take(self.order)

    @cached_property
    def by_column(self) -> Array:
        return np.ascontiguousarray(self.columns.T)

    def system(self, kernel: Kernel) -> "StateSpaceSystem":
        assert kernel.markov and not self.dependence.ratio
        return StateSpaceSystem(self, cast(Stationary | Focused, kernel))


class StateSpaceSystem:
    least_ridge = 0.0

    def __init__(self, solver: StateSpaceSolver, kernel: Stationary | Focused):
        self.solver, self.kernel, nu = solver, kernel, kernel.stationary.nu
        self.rate = math.sqrt(2 * nu) / float(kernel.stationary.length_scale[0])
        self.times = kernel.coordinates(solver.block.x)[:, 0] * math.sqrt(2 * nu)
        counts = round(nu + 0.5), int(bool(solver.dependence.correlation))
        long = len(self.times) > _UNROLLED
        self._shape = [(0,) * count if long else np.zeros(count) for count in counts]
        whiten = solver.whiten
        self._rows = self.times, whiten.scale, whiten.lag, whiten.keep, whiten.gain

    def likelihood(self, ridges: Array) -> tuple[Array, Array]:
        from kernwise._native.kalman_filter import WIDTH, likelihood

        padded = ridges.take(np.arange(-(-len(ridges) // WIDTH) * WIDTH), mode="clip")
        logdet, gram = likelihood(*self._rows, self.solver.by_column, padded, *self._shape)
        repeats = (self.solver.rows.n - len(self.times)) * np.log(ridges)
        return logdet[: len(ridges)] + self.solver.whiten.logdet + repeats, gram[: len(ridges)]

    def factor(self, ridge: float) -> "StateSpaceFactor":
        return StateSpaceFactor(self, ridge)

    def chain(self, precision: Array, columns: Array, asked: Array) -> tuple[Array, Array, Array]:
        from kernwise._native.kalman_smoother import chain

        return chain(*self._rows, precision, np.ascontiguousarray(columns), asked, *self._shape)

    def _times(self, part: Evaluation) -> Array:
        """Scale points exactly as the rows were, so that a question at a row has the row's time."""
        stationary = self.kernel.stationary
        return stationary.coordinates(part.points)[:, 0] * math.sqrt(2 * stationary.nu)

    def _readout(self, part: Evaluation) -> Array:
        """Return the weights on the state that give the derivative, by the binomial theorem."""
        order, row = sum(part.order), np.zeros(sum(map(len, self._shape)))
        for k in range(order + 1):
            row[k] = math.comb(order, k) * (-1) ** (order - k) * self.rate**order
        return row

    def means(self, precision: Array, columns: Array, question: Question) -> Array:
        total = np.zeros((len(question), len(columns)))
        for part in self.kernel.respaced(question).evaluations:
            asked = self._times(part)
            order = np.argsort(asked)
            values = np.empty((len(asked), len(columns)))
            values[order] = self._readout(part) @ self.chain(precision, columns, asked[order])[0]
            total += part.reduce(values)
        return total

    def forms(self, precision: Array, question: Question, joint: bool) -> tuple[Array, Array]:
        from kernwise._native.kalman_smoother import half_covariance

        parts = self.kernel.respaced(question).evaluations
        single = len(parts) == 1 and parts[0].pointwise and not joint
        if len(question) > _MIXED and not (joint or single):
            pieces = slices(len(question), _MIXED)
            found = [self.forms(precision, question.take(rows), False) for rows in pieces]
            return np.concatenate([f[0] for f in found]), np.concatenate([f[1] for f in found])
        asked = np.concatenate([self._times(part) for part in parts])
        order = np.argsort(asked)
        means, covariances, maps = self.chain(precision, self.solver.by_column, asked[order])
        if single:
            row, weights, back = self._readout(parts[0]), parts[0].weights, np.argsort(order)
            variance = np.einsum("i,tij,j->t", row, covariances, row)
            mean = np.einsum("i,tik->tk", row, means)
            return mean[back] * weights[:, None], variance[back] * weights**2
        readout = np.vstack([np.tile(self._readout(t), (len(t.points), 1)) for t in parts])[order]
        weights = np.vstack([np.diag(t.weights) if t.pointwise else t.weights.T for t in parts])
        weights = weights[order]
        half = inner(weights.T, half_covariance(covariances, maps, readout, weights).T, joint)
        return weights.T @ np.einsum("ti,tik->tk", readout, means), half + half.T


class StateSpaceFactor:
    """A solution is the right-hand side itself: the smoother runs when a question is asked."""

    def __init__(self, system: StateSpaceSystem, ridge: float) -> None:
        self.system, self.ridge = system, ridge
        self.precision = np.full(len(system.times), 1 / ridge)
        self.solutions = system.solver.columns
        self.gram = system.likelihood(np.array([ridge]))[1][0]

    def _smoothed(self, rhs: Array) -> tuple[Array, Array]:
        """Return C^-1 times whitened columns, and f's unscaled posterior variance at each row."""
        system = self.system
        means, covariances, _ = system.chain(self.precision, rhs.T, system.times)
        return (rhs - system.solver.whiten(means[:, 0])) / self.ridge, covariances[:, 0, 0]

    @cached_property
    def at_rows(self) -> tuple[Array, Array]:
        return self._smoothed(self.solutions)

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        return self.system.forms(self.precision, question, joint)

    def solve(self, rhs: Array) -> tuple[Array, Array]:
        return rhs, self.at_rows[0][:, :-1].T @ rhs

    def mean(self, question: Question, solutions: Array) -> Array:
        return self.system.means(self.precision, solutions.T, question)

    def _values(self, solution: Array, x: Points) -> Array:
        return self.mean(Question.at(x, np.empty((len(x), 0))), solution[:, None])[:, 0]

    def curve(self, solution: Array) -> Function:
        return partial(self._values, solution)

    def weights(self, question: Question) -> tuple[Array, Array]:
        solver = self.system.solver
        require_memory(
            12 * len(question) * len(solver.rows), "These answers' weights", "Ask for fewer."
        )
        g = solver.whiten(representers(self.system.kernel, question, solver.block.x).T)
        return self._smoothed(g)[0].T, self.at_rows[0][:, :-1].T

    def trace(self) -> float:
        solver = self.system.solver
        if not solver.dependence.correlation:
            return float(solver.whiten.scale**2 @ self.at_rows[1] / self.ridge)
        # The slope of log det C in log a is n less the trace.
        below, above = self.system.likelihood(self.ridge * np.exp([-0.005, 0.005]))[0]
        return float(solver.rows.n - (above - below) / 0.01)

    def sandwich(self, excess: Excess | None) -> "StateSpaceSandwich":
        return StateSpaceSandwich(self, self.system.solver.excess(excess))


class StateSpaceSandwich:
    """The sandwich forms, by complex-step differentiation.

    C^-1 V C^-1 is minus the derivative of C^-1 as the noise grows along V.
    """

    def __init__(self, factor: StateSpaceFactor, excess: Array) -> None:
        self._factor, self._excess = factor, excess
        self.gram = factor.at_rows[0].T * excess @ factor.at_rows[0]

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        factor = self._factor
        step = _STEP * factor.ridge
        precision = 1 / (factor.ridge + 1j * step * self._excess)
        mean, form = factor.system.forms(precision, question, joint)
        return -mean.imag / step, form.imag / step
