"""Cluster-robust (sandwich) variances. Each cluster's residuals are one more right-hand side."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from kernwise._io.rows import Block, Sums, group_sums
from kernwise._kernels.questions import inner
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.smoother import Smoother
from kernwise._saving import saved
from kernwise._solvers.contract import Expanded, Solver
from kernwise._types import Array

Recast = tuple[Solver, Callable[[Block], Block]]

_ABSORBED = 0.3  # Up to this leverage on a cluster's level, its residuals are merely scaled up.


def _ones(block: Block) -> Block:
    return replace(block, y=np.ones(len(block)), further=None)


def _totals(block: Block) -> Sums:
    assert block.cluster is not None
    return (np.bincount(block.cluster, block.precision, block.clusters),)


def _strata(rows: Block) -> Array | None:
    """Return each cluster's stratum, or None if there are no strata."""
    if rows.stratum is None:
        return None
    found = np.zeros(rows.clusters, np.intp)
    found[rows.cluster] = rows.stratum
    return found


def within_strata(totals: Array, strata: Array) -> Array:
    """Centre the sampling units' totals, (..., units), within each stratum of m units.

    They are then scaled by sqrt(m / (m - 1)). A stratum of one unit keeps its totals, which
    overstates their variance.
    """
    counts = np.bincount(strata)[strata]
    means = group_sums(strata, np.atleast_2d(totals).T, strata.max() + 1)[strata].T / counts
    return (totals - means.reshape(totals.shape) * (counts > 1)) * np.sqrt(
        counts / np.maximum(counts - 1, 1)
    )


def _level_forms(smoother: Smoother) -> Array:
    """The posterior variance of f's mean over each cluster, at unit noise variance."""
    means = cast(Expanded, smoother.factor).cluster_means()
    return smoother.complete(*means, False)[1] / smoother.ridge


@saved("cluster scores")
@dataclass(frozen=True, eq=False)
class ClusterScores:
    """The clusters' residuals as right-hand sides, scaled up to correct for their leverage."""

    rhs: Array
    dof: float
    share: float = 1.0  # of the sampling variance; the working model gives the rest

    def variance(self, scores: Array, working: Callable[[], Array], joint: bool) -> Array:
        """Return answers' sampling variance, from their scores and from the working model."""
        sandwich = inner(scores, scores, joint)
        return sandwich if self.share == 1 else self.share * sandwich + (1 - self.share) * working()

    @staticmethod
    def of(mixture: Mixture, other: "Recast | None" = None) -> "ClusterScores":
        """Compute the scores for the mixture's solver, or for ``other``.

        ``other`` is a solver, with a function that recasts the rows for it.
        """
        rows, ratio = mixture.rows, mixture.solver.dependence.ratio
        solver, recast = other or (mixture.solver, replace)
        (totals,) = rows.total(_totals)
        leverage = (mixture.average(_level_forms) * totals / (1 + ratio * totals)).clip(0, 1)
        rhs = solver.project_clusters(rows.mapped(mixture.fitted().residuals).mapped(recast))
        rhs = rhs / np.sqrt(1 - np.minimum(leverage, _ABSORBED))
        strata = _strata(rows.sample)
        rhs = rhs if strata is None else within_strata(rhs, strata)
        if len(heavy := np.flatnonzero(leverage > _ABSORBED)):
            # Such a cluster's residuals hardly show its level, so the working model supplies it.
            unseen = (leverage[heavy] - _ABSORBED) / (1 - _ABSORBED) * (ratio + 1 / totals[heavy])
            unseen *= mixture.typical.residual_squares / max(rows.n - mixture.dimension, 1)
            levels = solver.project_clusters(solver.rows.mapped(_ones))[:, heavy]
            rhs = np.hstack([rhs, levels * np.sqrt(unseen)])
        if rhs.shape[1] > len(rhs):
            rhs = np.asarray(np.linalg.qr(rhs.T, mode="r")).T
        # If each cluster covers a small part of the curve, few of them inform any one answer, which
        # lowers the degrees of freedom.
        total = leverage.sum()
        local = 1.5 * total**2 / max(leverage @ leverage * max(total, 1), 1e-300)
        return ClusterScores(
            rhs,
            min(
                max(len(totals) - (1 if strata is None else len(np.unique(strata))), 1),
                max(local - 1, 4),
            ),
            mixture.solver.dependence.probability,
        )
