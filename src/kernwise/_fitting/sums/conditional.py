"""The evidence for one term's setting, with every other term of the sum at its present one."""

import math
from collections.abc import Container, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from kernwise._fitting.likelihood import log_amplitudes
from kernwise._fitting.sums.state import SEEN, State
from kernwise._runtime.threads import slices
from kernwise._solvers.profiles import profiles
from kernwise._solvers.sum_equations import Equations
from kernwise._terms.prior import Effort, Root, Weights
from kernwise._terms.sum_kernel import by_level
from kernwise._terms.table import Setting, SettingTable, log_amplitude_prior, scan
from kernwise._types import Array

_RESOLVED = 6  # the first guess at how many columns of a root the rows determine
_ROUGH = 12  # columns kept for a rough score, in addition to half of those determined
_AT_ONCE = 4_000_000  # numbers in the roots that are scored together


class _Conditional:
    """The conditional evidence of term k. Each shape's scores are cached across its tables."""

    def __init__(self, state: State, k: int) -> None:
        self.state, self.k, self.term = state, k, state.terms[k]
        self.averaged, self.size = state.design.averaged, self.term.piece.size
        # More coefficients tell amplitudes apart more finely, and one setting must be placed well.
        fineness = max(math.sqrt(self.size / 80), 1.0) * (1 if self.averaged else 2)
        self._grid = self.log_amplitudes(fineness)
        self._prior = (self.term.one_of_many and state.amplitudes) or log_amplitude_prior
        self._log_total = math.log(np.exp(self._prior(self._grid)).sum())
        self._rows: dict[Any, tuple[Array, Array]] = {}

    def log_amplitudes(self, fineness: float) -> Array:
        return log_amplitudes(self.state.solver.rows, fineness)

    def _root(self, shape: Any) -> Root:
        return self.term.prior.root(shape, self.term.piece.basis)

    def _grid_for(self, root: Root) -> Array:
        """Return the log amplitudes to try. If the user gave a penalty, there is only one."""
        if (penalty := self.state.design.penalty) is None:
            return self._grid
        return np.array([math.log(root.variance / (penalty * self.state.solver.rows.n)) / 2])

    def _log_prior(self, log_amplitude: Array) -> Array:
        """Return the amplitudes' log prior, relative to noise that includes the clusters'."""
        noise = math.log1p(self.state.solver.dependence.ratio) / 2
        return (self._prior(log_amplitude - noise) - self._log_total) * self.averaged

    def _scored(self, shapes: list[tuple[Any, bool]]) -> Iterable[tuple[Array, Array]]:
        """Yield the log amplitudes and their scores for each (shape, rough) pair."""
        raise NotImplementedError

    def table(self, log_priors: dict[Any, float], rough: Container[Any] = ()) -> SettingTable:
        keys = [(shape, shape in rough) for shape in log_priors]
        if new := [key for key in keys if key not in self._rows]:
            self._rows.update(zip(new, self._scored(new), strict=True))
        grids, scores = map(np.array, zip(*map(self._rows.__getitem__, keys), strict=True))
        priors = np.fromiter(log_priors.values(), float) * self.averaged
        return SettingTable(list(log_priors), grids, scores, priors)


class _Shared(_Conditional):
    """The evidence of a shared term, from the Gram matrix of its basis and y given the others.

    Shapes that fit the rows alike have about as many columns that the rows determine. So each root
    is cut where its columns' mean square falls to ``SEEN`` times that at the best shape's count.
    """

    def __init__(self, state: State, k: int) -> None:
        super().__init__(state, k)
        self._sums, self._logdet = state.system.conditional(k)

    @cached_property
    def _centred_sums(self) -> Array:
        """The Gram matrix of the centred basis, so that roots need no centring.

        A plain term needs none, because the intercept has the same effect.
        """
        piece = self.term.piece
        if self.term.centre is None or (piece.levels == 1 and piece.times is None):
            return self._sums
        centring = self.term.centred(np.eye(piece.basis.size))
        return self._turned(centring)

    def _turned(self, root: Array) -> Array:
        def rows(matrix: Array) -> Array:
            return np.concatenate(
                [by_level(root.T, self.term.piece.levels, matrix[:-1]), matrix[-1:]]
            )

        return rows(rows(self._sums).T)

    @cached_property
    def _information(self) -> float:
        """The rows' information on a column of unit mean square, in the level that has most."""
        sums, constant = self.state.own_sums[self.k], self.term.piece.basis.constant
        return max(float((sums @ constant @ constant).max()), float(sums.trace(0, 1, 2).max()))

    def _scored(self, shapes: list[tuple[Any, bool]]) -> Iterable[tuple[Array, Array]]:
        resolved, levels = self.state.resolved.get(self.k, _RESOLVED), self.term.piece.levels
        for some in slices(
            len(shapes), _AT_ONCE // (self.size * min(self.size, 4 * resolved * levels))
        ):
            roots = [self._root(shape) for shape, _ in shapes[some]]
            grids = np.array([self._grid_for(root) for root in roots])
            leading = [
                root.leading(resolved, SEEN)[: _ROUGH + resolved // 2 if rough else None]
                for root, (_, rough) in zip(roots, shapes[some], strict=True)
            ]
            if levels > 1:
                leading = [np.kron(np.eye(levels), rows) for rows in leading]
            logdets, squares = profiles(self._centred_sums, leading, grids)
            scores = self.state.criterion.score(logdets + self._logdet, squares)
            usual = self._log_prior(grids[:1])
            yield from zip(grids, scores + usual, strict=True)

    def table(self, log_priors: dict[Any, float], rough: Container[Any] = ()) -> SettingTable:
        while True:
            table = super().table(log_priors, rough)
            shape, log_amplitude = table.best
            least = math.exp(-2 * log_amplitude) / self._information
            pinned = self._root(shape).columns_above(least)
            if pinned <= 1.2 * self.state.resolved.get(self.k, _RESOLVED):
                return table
            self.state.resolved[self.k] = math.ceil(1.1 * pinned)
            self._rows.clear()

    def at(self, setting: Setting) -> float:
        sums = self._turned(self.state.seen_root(self.k, setting))
        equations = Equations(np.empty((0, 0, 0)), sums[:0], sums[:-1, :-1], 1.0)
        squares = sums[-1, -1] - np.square(equations.half(sums[:-1, -1:])).sum()
        return float(self.state.criterion.score(self._logdet + equations.logdet, squares))


class _Local(_Conditional):
    """The evidence of a local term, whose many levels are eliminated afresh for each setting."""

    def __init__(self, state: State, k: int) -> None:
        super().__init__(state, k)
        self._pieces, self._best = state.system.varying(k), -math.inf

    def at(self, setting: Setting) -> float:
        pieces = self._pieces(self.state.seen_root(self.k, setting))
        return float(self.state.criterion.score(*map(np.array, pieces)))

    def _row(self, shape: Any) -> tuple[Array, Array]:
        def score(amplitude: float) -> float:
            return self.at(Setting(shape, amplitude)) + float(self._log_prior(np.array(amplitude)))

        grid = self._grid_for(self._root(shape))
        scores = scan(score, self.state.settings[self.k].log_amplitude, grid, self._best)
        self._best = max(self._best, scores.max())
        return grid, scores

    def _scored(self, shapes: list[tuple[Any, bool]]) -> Iterable[tuple[Array, Array]]:
        """Score the shapes, the present one first, so that hopeless ones are soon dropped."""
        present = self.state.settings[self.k].shape
        found = {key: self._row(key[0]) for key in sorted(shapes, key=lambda s: s[0] != present)}
        return map(found.__getitem__, shapes)


def weigh(state: State, k: int, effort: Effort) -> Weights:
    """Return the posterior over term k's settings, and move the state to the best of them."""
    evidence = (_Local if state.solver.basis.is_local(k) else _Shared)(state, k)
    term, earlier = state.terms[k], state.weights.get(k)
    weights = term.prior.weigh(evidence, term.piece.basis, state.settings[k], earlier, effort)
    state.weights[k] = weights
    state.choose(k, weights.best)
    return weights
