"""Scoring many focused priors quickly, from the leading columns of their roots.

A root is a pivoted Cholesky factor, so its later columns hold ever less of the prior. Call a
column's *strength* its sum of squares over the rows, divided by the ridge. Leaving out weak columns
moves the log evidence by nothing on average, with a spread of about the norm of their strengths.
"""

from collections.abc import Callable, Sequence

import numpy as np

from kernwise._fitting.likelihood import Restricted
from kernwise._solvers.profiles import Profiles
from kernwise._types import Array

_WORTH = 24  # focused priors, below which all are scored whole
_FEWEST = 20  # columns
_WEAK = 0.1  # a strength
_MISPLACED = 0.04  # of the whole table's weight, which the columns left out may move
_NEGLIGIBLE = 1e-4  # the weight of a prior


class Leading:
    """``spread`` takes a root to the coefficients of all the levels that share it."""

    def __init__(
        self,
        profiles: Profiles,
        criterion: Restricted,
        spread: Callable[[Array], Array] = lambda root: root,
    ) -> None:
        self._profiles, self._criterion, self._spread = profiles, criterion, spread
        self._rank: int | None = None
        self._total = -np.inf  # log weight of all the priors so far

    def _evidence(
        self, roots: Sequence[Array], ridges: Array, rows: Array, rank: int | None
    ) -> Array:
        kept = (self._spread(roots[row][:, :rank]) for row in rows.tolist())
        pieces = self._profiles(kept, ridges[rows])
        return self._criterion.score(pieces[:, 0], pieces[:, 1])

    def _squares(self, root: Array) -> Array:
        """Of each column over the rows, roughly, and summed over the levels."""
        return self._profiles.gram.diagonal().reshape(-1, len(root)).sum(axis=0) @ root**2

    def _weights(self, scores: Array) -> Array:
        top = max(scores.max(), self._total)
        weights = np.exp(np.maximum(scores - top, -500))
        return weights / (weights.sum() + np.exp(self._total - top))

    def _needed(self, roots: Sequence[Array], ridges: Array, scores: Array) -> int:
        """The columns that the probable stationary priors use. A good focus needs fewer."""
        weights, counts = self._weights(scores), [_FEWEST]
        each = weights.sum(axis=1)
        for row in np.flatnonzero(each > 0.1 * each.max()).tolist():
            strong = self._squares(roots[row]) > _WEAK * ridges[row, weights[row].argmax()]
            counts.append(int(np.flatnonzero(strong).max(initial=0)) + 1)
        return max(counts)

    def _doubtful(self, roots: Sequence[Array], ridges: Array, scores: Array, cut: Array) -> Array:
        """Of the rows that were cut, those to score whole, so that the rest misplace little."""
        weights = self._weights(scores)
        rows = cut[weights[cut].sum(axis=1) > _NEGLIGIBLE]
        tails = np.array([np.linalg.norm(self._squares(roots[k][:, self._rank :])) for k in rows])
        moved = (weights[rows] * np.minimum(tails[:, None] / ridges[rows], 1)).sum(axis=1)
        order = np.argsort(moved)
        return rows[order[moved[order].cumsum() > _MISPLACED]]

    def __call__(
        self, roots: Sequence[Array], ridges: Array, beliefs: Array, focused: Sequence[bool]
    ) -> Array:
        """The log evidence of each root at its row of ridges, whose log priors are ``beliefs``."""
        cut, whole = np.flatnonzero(focused), np.flatnonzero(np.logical_not(focused))
        if len(cut) < _WORTH or not (len(whole) or self._rank):
            return self._evidence(roots, ridges, np.arange(len(roots)), None)
        found = np.full(ridges.shape, -np.inf)
        if len(whole):
            found[whole] = self._evidence(roots, ridges, whole, None)
            self._rank = self._needed(roots, ridges, found + beliefs)
        found[cut] = self._evidence(roots, ridges, cut, self._rank)
        while len(doubtful := self._doubtful(roots, ridges, found + beliefs, cut)):
            found[doubtful] = self._evidence(roots, ridges, doubtful, None)
            cut = np.setdiff1d(cut, doubtful)
        self._total = float((found + beliefs).max() - np.log(self._weights(found + beliefs).max()))
        return found
