"""The error of a linear fit: sampling variance under the noise model, plus expected bias.

With a given penalty, the default variance is VAR + tau^2 B^2 at tau^2 = sigma^2 / a: that of a
Gaussian process. A tuned fit rescales tau^2 and adds a multiple of its own estimated bias squared,
which moves width from where f is plain to where it bends sharply.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from kernwise._fitting.faint import Waves, faint_bends
from kernwise._fitting.likelihood import LOWEST
from kernwise._fitting.recipe import Recipe
from kernwise._fitting.smoother import Curve, Smoother
from kernwise._fitting.variance import VarianceFunction
from kernwise._io.rows import Block, Sums
from kernwise._kernels.questions import Question, inner
from kernwise._kernels.stationary import Stationary
from kernwise._runtime.threads import serial_blas
from kernwise._solvers.contract import Expanded, Forms
from kernwise._types import Array, Points

_WATCHED = 3000  # rows up to which every leverage is examined
_ABSORBED = 0.3  # of a cluster's level by the fit, up to which its residuals are merely enlarged


def bias_allowance(dimension: float, recipe: Recipe) -> tuple[float, float]:
    """For a tuned fit: the factor on tau^2, and the multiple of its own squared bias.

    A fit of few dimensions knows its own smoothness poorly, so it allows more. With several inputs
    faint bends do that, and much of f can fall between the rows, unseen by the fit's own bias.
    Bags need both allowances, since their own sampling error blurs f where it bends.
    The constants were chosen on the curves of studies/curves.py that are not held out, and on the
    tasks of studies/bag_tasks.py.
    """
    few, own = min((8 / max(dimension, 1)) ** 2, 3), (10 / max(dimension, 6)) ** 0.5
    if isinstance(recipe.kernel, Stationary) and not recipe.on_a_line:
        return 1.0, own
    return (0.1 if recipe.on_a_line else 1.0) + few, 3 * own


def _residuals(curve: Curve, block: Block) -> Block:
    return replace(block, y=block.y - curve(block))


def _ones(block: Block) -> Block:
    return replace(block, y=np.ones(len(block)))


def _lonely(x: Array, dimension: float) -> Array:
    """Of many rows, the few that may stand alone: those at the ends of the data."""
    if x.shape[1] > 1:
        return np.argsort(np.abs(x - x[:256].mean(axis=0)).max(axis=1))[-8:]
    inside = 0.5 - 0.5 / max(dimension, 1)
    ends = [end for end in (x[:, 0] < -inside, x[:, 0] > inside) if np.count_nonzero(end) < 12]
    return np.flatnonzero(np.any(ends, axis=0))


def _cluster_totals(block: Block) -> Sums:
    assert block.cluster is not None
    return (np.bincount(block.cluster, block.precision, block.clusters),)


@dataclass(frozen=True, eq=False)
class ClusterScores:
    """Each cluster's residuals as a right-hand side, enlarged for what the fit absorbed of them."""

    loads: Array
    freedom: float

    @staticmethod
    def of(smoother: Smoother) -> "ClusterScores":
        rows, ratio = smoother.rows, smoother.system.dependence.ratio
        factor = cast(Expanded, smoother.factor)
        (totals,) = rows.total(_cluster_totals)
        form = smoother.complete(*factor.cluster_means(), False)[1]
        leverage = (form / smoother.ridge * totals / (1 + ratio * totals)).clip(0, 1)
        loads = factor.cluster_loads(rows.mapped(partial(_residuals, smoother.curve())))
        loads = loads / np.sqrt(1 - np.minimum(leverage, _ABSORBED))
        if len(heavy := np.flatnonzero(leverage > _ABSORBED)):
            # Such a cluster's residuals hardly show its level, so the working model supplies it.
            unseen = (leverage[heavy] - _ABSORBED) / (1 - _ABSORBED) * (ratio + 1 / totals[heavy])
            unseen *= smoother.residual_squares / max(rows.n - smoother.dimension, 1)
            levels = factor.cluster_loads(rows.mapped(_ones))[:, heavy]
            loads = np.hstack([loads, levels * np.sqrt(unseen)])
        if loads.shape[1] > len(loads):
            loads = np.asarray(np.linalg.qr(loads.T, mode="r")).T
        # Clusters that each see a small part of the curve leave few to judge any one answer by.
        local = (
            1.5 * leverage.sum() ** 2 / max(leverage @ leverage * max(leverage.sum(), 1), 1e-300)
        )
        return ClusterScores(loads, min(len(totals) - 1, max(local - 1, 4)))


@dataclass(frozen=True, eq=False)
class Posterior:
    smoother: Smoother
    variance: float  # sigma^2, of a row of unit weight
    freedom: float  # of sigma^2
    amplitude: float  # tau^2
    local: float  # the multiple of the fit's own squared bias
    noise: VarianceFunction | None = None
    reweighted: bool = True  # whether the rows' weights already allow for ``noise``
    clusters: ClusterScores | None = None
    sandwich: Forms | None = None  # for noise that varies where the rows were not reweighted
    seed: int = 0

    @cached_property
    def _scores(self) -> tuple[Array, Array]:
        assert self.clusters is not None
        return self.smoother.split(self.clusters.loads)

    @cached_property
    def _bends(self) -> list[Waves]:
        wanted = self.local and isinstance(self.smoother.system.kernel, Stationary)
        return faint_bends(self.smoother, self.variance) if wanted else []

    @serial_blas
    def mean(self, question: Question) -> Array:
        return self.smoother.mean(question)

    @serial_blas
    def sampling(self, question: Question, joint: bool) -> Array:
        """The paper's VAR, under the noise model."""
        if self.clusters is not None:
            scores = self.smoother.mean(question, self._scores)
            return inner(scores, scores, joint)
        sandwich = self.sandwich or self.smoother.working
        return self.variance * self.smoother.spread(sandwich, question, joint)

    @serial_blas
    def squared_bias(self, question: Question) -> Array:
        """B^2, the squared worst-case bias over the unit ball (Corollary 1)."""
        smoother = self.smoother
        spread = smoother.spread(smoother.working, question, False)
        return np.maximum(smoother.answer(question, False)[1] - smoother.ridge * spread, 0)

    @serial_blas
    def answer(self, question: Question, joint: bool) -> tuple[Array, Array]:
        """The estimates, and their default variance."""
        smoother = self.smoother
        mean, form = smoother.answer(question, joint)
        total, surplus = self.amplitude * form, self.amplitude * smoother.ridge
        if self.clusters is not None or self.sandwich is not None:
            total += self.sampling(question, joint)
        else:
            surplus -= self.variance
        if abs(surplus) > 1e-12 * self.variance:  # the form is B^2 + a w' Omega w
            total -= surplus * smoother.spread(smoother.working, question, joint)
        if self.local:
            bias = smoother.own_bias(question)[:, None]
            total += self.local * inner(bias, bias, joint)
        if self._bends:
            hidden = np.hstack([waves.answers(question) for waves in self._bends])
            total += inner(hidden, hidden, joint)
        return mean, total

    def undersmoothed(self) -> "Posterior":
        """A rougher fit, for locating optima: smoothing drags a skewed peak to its gentle side."""
        ridge = self.smoother.ridge / 4
        if self.local:  # a tuned fit is dragged most when it has few dimensions, or is a mere line
            ridge = self.smoother.ridge / (
                1 + 3 * min((8 / max(self.smoother.dimension, 1)) ** 2, 1.5)
            )
            ridge = min(ridge, 2e-3 * self.smoother.rows.n)
        smoother = Smoother(self.smoother.system, ridge)
        dense = smoother.system.solver.name == "dense"  # whose loads depend on the ridge
        return replace(
            self,
            smoother=smoother,
            amplitude=0.3 * self.variance / ridge,
            local=float(self.local > 0),
            clusters=ClusterScores.of(smoother) if self.clusters and dense else self.clusters,
            sandwich=smoother.factor.sandwich(self.noise) if self.sandwich else None,
        )

    @serial_blas
    def confounding(self) -> Array:
        """For each linear term: a variance for what it may owe to the smoothness of f.

        It is zero unless a far rougher fit knows the term much less precisely.
        """
        tuned, n = self.smoother, self.smoother.rows.n
        rough = Smoother(tuned.system, max(min(tuned.ridge / 30, 1e-4 * n), LOWEST * n))
        (usual, wide), shift = (
            (fit.slope_forms for fit in (tuned, rough)),
            rough.slopes - tuned.slopes,
        )
        # Any column loses some precision to the extra dimensions, and more if it is a cluster's.
        units = tuned.rows.sample.clusters or n
        chance = max(units - tuned.dimension, 1) / max(units - rough.dimension, units / 4)
        flagged = wide > 1.5 * max(chance, 1) * usual
        return flagged * np.maximum(shift**2, self.variance * (wide - usual))

    def noise_variance(self, x: Points, terms: Array, weight: Array | float) -> Array:
        """Of a new observation from a new cluster."""
        own = np.ones(len(x)) if self.noise is None else self.noise.at(x, terms)
        return self.variance * (own / weight + self.smoother.system.dependence.ratio)

    @cached_property
    def _heavy(self) -> Block:
        """The rows with enough leverage to dominate an answer."""
        block = self.smoother.rows.sample
        if len(block) > _WATCHED or self.smoother.system.solver.name == "grid":
            block = block.take(_lonely(np.asarray(block.x), self.smoother.dimension))
        if not len(block):
            return block
        leverage = self.smoother.leverages(block)
        order = np.argsort(-leverage)[:64]
        return block.take(order[leverage[order] > 0.25])

    @serial_blas
    def largest_share(self, question: Question) -> Array:
        """Lemma 3's ratio, squared: the largest share of one row in each answer's variance."""
        heavy, smoother = self._heavy, self.smoother
        dependence = smoother.system.dependence
        if not len(heavy) or dependence.correlation or dependence.ratio:
            return np.zeros(len(question))
        # A row's weight is its posterior covariance with the answer, over the ridge.
        form = smoother.answer(question.then(Question.at(heavy.x, heavy.terms.T)), True)[1]
        shares = (form[: len(question), len(question) :] / smoother.ridge) ** 2 * heavy.precision
        return shares.max(axis=1) / np.maximum(
            smoother.spread(smoother.working, question, False), 1e-300
        )
