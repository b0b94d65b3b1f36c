"""Points in the unit cube from which Sobol's variances follow, by pick-and-freeze (Saltelli, 2010).

An *effect* is one axis, or the interaction of two. Its own part of the variance leaves out its
interactions with any others, and its total counts them.
"""

from typing import NamedTuple

import numpy as np

from kernwise._types import Array

_CHECKED = 32  # points of each block at which the fit's error in an effect is measured


class PickAndFreeze(NamedTuple):
    """A pick-and-freeze design, as equal blocks of points.

    After the first two, each block is the first with some axes taken from the second.
    """

    levels: Array  # (points, axes)
    weights: Array  # of the points of a block
    contrasts: Array  # (effects, blocks): the change that each effect makes

    @staticmethod
    def of_nodes(levels: Array, weights: Array) -> "PickAndFreeze":
        """Return the design for one axis, which needs only a single block of weighted nodes."""
        return PickAndFreeze(levels[:, None], weights, np.ones((1, 1)))

    @staticmethod
    def scattered(
        axes: int, effects: list[tuple[int, ...]], points: int, seed: int
    ) -> "PickAndFreeze":
        """Return a design of about ``points`` points in all, from a scrambled Sobol sequence."""
        from scipy.stats import qmc

        singles = [(k,) for k in range(axes)]
        swapped = [(), tuple(range(axes)), *singles, *(own for own in effects if len(own) > 1)]
        count = 2 ** max(round(np.log2(points / len(swapped))), 4)
        first, second = np.split(qmc.Sobol(2 * axes, rng=seed).random(count), 2, axis=1)
        levels = np.vstack([np.where(np.isin(range(axes), own), second, first) for own in swapped])
        contrasts = np.zeros((len(effects), len(swapped)))
        for row, effect in zip(contrasts, effects, strict=True):
            row[swapped.index(effect, 2)], row[0] = 1, (-1) ** len(effect)
            row[[2 + k for k in effect if len(effect) > 1]] = -1
        return PickAndFreeze(levels, np.full(count, 1 / count), contrasts)

    @property
    def _halves(self) -> Array:
        """The factors that turn each contrast's mean square into its effect's total variance."""
        return 1 / np.abs(self.contrasts).sum(axis=1)

    def forms(self, heights: Array) -> tuple[Array, Array]:
        """Return the variance, the effects' own parts and their totals, from f at the points.

        Also return their gradients with respect to ``heights``, shape (1 + 2 * effects, points).
        """
        blocks, weights = heights.reshape(-1, len(self.weights)), self.weights
        centred = blocks[:2] - (blocks[:2] @ weights).mean()
        variance, whole = (centred**2 @ weights).mean(), np.zeros(blocks.shape)
        whole[:2] = 2 * centred * weights / len(centred)
        if len(blocks) == 1:
            return np.full(3, variance), whole.repeat(3, axis=0)
        changes, each = self.contrasts @ blocks, self.contrasts[:, :, None]
        own = each * (centred[1] * weights)
        own[:, 1] += changes * weights
        own[:, :2] -= (changes @ weights)[:, None, None] * weights / 2
        total = 2 * self._halves[:, None, None] * each * (changes * weights)[:, None]
        found = [variance], changes * centred[1] @ weights, self._halves * (changes**2 @ weights)
        return np.concatenate(found), np.vstack([whole[None], own, total]).reshape(-1, len(heights))

    def changes(self) -> tuple[Array, Array]:
        """Return contrasts of the points, and weights that turn their squares into total variances.

        The weights have a row for each value of ``forms``. The variance's row is zero, and an
        effect's own part has the same row as its total.
        """
        each: Array = np.eye(len(self.weights))
        weights: Array
        if self.levels.shape[1] == 1:
            changes, weights = each - self.weights, self.weights[None]
        else:
            count = len(some := each[:_CHECKED])
            changes = np.kron(self.contrasts, some)
            weights = np.kron(np.diag(self._halves), np.full(count, 1 / count))
        return changes, np.vstack([0 * weights[:1], weights, weights])
