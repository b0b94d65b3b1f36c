"""One input and a half-integer nu, exactly, in O(n + q) after the sort."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from kernwise._io.rows import Block, Rows
from kernwise._kernels.questions import Kernel, Question, Term, inner
from kernwise._kernels.stationary import Stationary
from kernwise._runtime.threads import slices
from kernwise._solvers.contract import Excess
from kernwise._solvers.dependence import Dependence, Whitening
from kernwise._types import Array, Points

_STEP = 1e-20  # of the complex step, relative to the ridge
_MIXED = 96  # answers taken together where each involves several points


class StateSpaceSolver:
    name = "state-space"

    def __init__(self, rows: Block) -> None:
        self.rows, x = rows, rows.x[:, 0]
        self.order = slice(None) if (x[1:] >= x[:-1]).all() else np.argsort(x)
        self.sorted = rows.take(self.order)
        self._white: tuple[Dependence, Whitening, Array] | None = None

    def on(self, rows: Rows) -> "StateSpaceSolver":
        assert isinstance(rows, Block)
        return StateSpaceSolver(rows)

    def whitened(self, dependence: Dependence) -> tuple[Whitening, Array]:
        """The whitening and R', kept for the next kernel that tuning tries."""
        white = self._white
        if white is None or white[0] != dependence:
            whiten = Whitening(self.sorted, dependence)
            columns = np.ascontiguousarray(whiten(self.sorted.columns.T).T)
            self._white = white = dependence, whiten, columns
        return white[1:]

    def system(self, kernel: Kernel, dependence: Dependence) -> "StateSpaceSystem":
        assert isinstance(kernel, Stationary) and not dependence.ratio
        return StateSpaceSystem(self, kernel, dependence)


class StateSpaceSystem:
    def __init__(self, solver: StateSpaceSolver, kernel: Stationary, dependence: Dependence):
        self.solver, self.kernel, self.dependence = solver, kernel, dependence
        self.whiten, self.columns = solver.whitened(dependence)
        self.rate = math.sqrt(2 * kernel.nu) / float(kernel.length_scale[0])
        self.times = solver.sorted.x[:, 0] * self.rate
        self._shape = (0,) * round(kernel.nu + 0.5), (0,) * bool(dependence.correlation)

    def likelihood(self, ridges: Array) -> tuple[Array, Array]:
        from kernwise._native.kalman_filter import WIDTH, likelihood

        padded = ridges.take(np.arange(-(-len(ridges) // WIDTH) * WIDTH), mode="clip")
        rows = self.times, self.whiten.scale, self.whiten.lag, self.columns
        logdet, gram = likelihood(*rows, padded, *self._shape)
        repeats = (self.solver.rows.n - len(self.times)) * np.log(ridges)
        return logdet[: len(ridges)] + self.whiten.logdet + repeats, gram[: len(ridges)]

    def factor(self, ridge: float) -> "StateSpaceFactor":
        return StateSpaceFactor(self, ridge)

    def chain(self, precision: Array, columns: Array, asked: Array) -> tuple[Array, Array, Array]:
        from kernwise._native.kalman_smoother import chain

        rows = self.times, self.whiten.scale, self.whiten.lag, precision
        return chain(*rows, np.ascontiguousarray(columns), asked, *self._shape)

    def _readout(self, term: Term) -> Array:
        """The derivative in terms of the states, by the binomial theorem."""
        order, row = sum(term.order), np.zeros(sum(map(len, self._shape)))
        for k in range(order + 1):
            row[k] = math.comb(order, k) * (-1) ** (order - k) * self.rate**order
        return row

    def means(self, precision: Array, columns: Array, question: Question) -> Array:
        total = np.zeros((len(question), len(columns)))
        for term in question.terms:
            asked = term.points[:, 0] * self.rate
            order = np.argsort(asked)
            values = np.empty((len(asked), len(columns)))
            values[order] = self._readout(term) @ self.chain(precision, columns, asked[order])[0]
            total += term.reduce(values)
        return total

    def forms(self, precision: Array, question: Question, joint: bool) -> tuple[Array, Array]:
        from kernwise._native.kalman_smoother import half_covariance

        terms = question.terms
        single = len(terms) == 1 and terms[0].pointwise and not joint
        if len(question) > _MIXED and not (joint or single):
            pieces = slices(len(question), _MIXED)
            parts = [self.forms(precision, question.take(rows), False) for rows in pieces]
            return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])
        asked = np.concatenate([term.points[:, 0] for term in terms]) * self.rate
        order = np.argsort(asked)
        means, covariances, maps = self.chain(precision, self.columns, asked[order])
        if single:
            row, weights, back = self._readout(terms[0]), terms[0].weights, np.argsort(order)
            variance = np.einsum("i,tij,j->t", row, covariances, row)
            mean = np.einsum("i,tik->tk", row, means)
            return mean[back] * weights[:, None], variance[back] * weights**2
        readout = np.vstack([np.tile(self._readout(t), (len(t.points), 1)) for t in terms])[order]
        weights = np.vstack([np.diag(t.weights) if t.pointwise else t.weights.T for t in terms])
        weights = weights[order]
        half = inner(weights.T, half_covariance(covariances, maps, readout, weights).T, joint)
        return weights.T @ np.einsum("ti,tik->tk", readout, means), half + half.T


class StateSpaceFactor:
    """A load is z itself, sorted and whitened."""

    def __init__(self, system: StateSpaceSystem, ridge: float) -> None:
        self.system, self.ridge = system, ridge
        self.precision = np.full(len(system.times), 1 / ridge)
        self.loads = system.columns.T
        self.gram = system.likelihood(np.array([ridge]))[1][0]

    @cached_property
    def at_rows(self) -> tuple[Array, float]:
        """C^-1 R, whitened, and the trace."""
        system, whiten = self.system, self.system.whiten
        means, covariances, maps = system.chain(self.precision, system.columns, system.times)
        own = covariances[:, 0, 0]
        leverage = whiten.scale**2 @ own
        if system.dependence.correlation:
            shared = np.einsum("ti,ti->t", maps[1:, 0], covariances[:-1, :, 0])
            lag = whiten.lag[1:]
            leverage += lag**2 @ own[:-1] - 2 * (lag * whiten.scale[1:]) @ shared
        return (self.loads - whiten(means[:, 0])) / self.ridge, float(leverage / self.ridge)

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        return self.system.forms(self.precision, question, joint)

    def load(self, rows: Rows) -> Array:
        assert isinstance(rows, Block)
        return self.system.whiten(rows.y[self.system.solver.order, None])[:, 0]

    def crossed(self, loads: Array) -> Array:
        return self.at_rows[0][:, :-1].T @ loads

    def mean(self, question: Question, loads: Array) -> Array:
        return self.system.means(self.precision, loads.T, question)

    def curve(self, load: Array) -> Callable[[Points], Array]:
        return lambda x: self.mean(Question.at(x, np.empty((len(x), 0))), load[:, None])[:, 0]

    def residual_load(self, load: Array) -> Array:
        fitted = self.system.chain(self.precision, load[None], self.system.times)[0][:, 0]
        return load - self.system.whiten(fitted)[:, 0]

    def trace(self) -> float:
        return self.at_rows[1]

    def sandwich(self, excess: Excess | None) -> "StateSpaceSandwich":
        block = self.system.solver.sorted
        return StateSpaceSandwich(self, np.ones(len(block)) if excess is None else excess(block))


class StateSpaceSandwich:
    """C^-1 V C^-1 is minus the derivative of C^-1 as the noise grows along V."""

    def __init__(self, factor: StateSpaceFactor, excess: Array) -> None:
        self._factor, self._excess = factor, excess
        self.gram = factor.at_rows[0].T * excess @ factor.at_rows[0]

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        factor = self._factor
        step = _STEP * factor.ridge
        precision = 1 / (factor.ridge + 1j * step * self._excess)
        mean, form = factor.system.forms(precision, question, joint)
        return -mean.imag / step, form.imag / step
