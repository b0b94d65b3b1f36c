"""Whether a few rows carry an answer, which Lemma 3 must rule out for normality."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from kernwise._kernels.questions import Question
from kernwise._posterior.smoother import Smoother
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array

_WATCHED = 3000  # rows up to which every leverage is examined
_MOST = 0.7  # A row dominates an answer if it gives more than this share of its variance.
_LONE, _SUPPLE = (
    0.9,
    0.3,
)  # the leverage of a lone row; and the mean leverage below which it stands out


def _lonely(x: Array, dimension: float) -> Array:
    """Return the indices of the few rows that may be isolated: those at the edges of the data."""
    if x.shape[1] > 1:
        reach = reduce(np.maximum, (np.abs(own - own[:256].mean()) for own in x.T))
        return np.argpartition(reach, -8)[-8:]
    inside = 0.5 - 0.5 / max(dimension, 1)
    ends = [end for end in (x[:, 0] < -inside, x[:, 0] > inside) if np.count_nonzero(end) < 12]
    return np.flatnonzero(np.any(ends, axis=0))


@dataclass(eq=False)
class Dominance:
    smoother: Smoother

    @cached_property
    def _heavy(self) -> tuple[Array, Array]:
        """The rows of the sample with enough leverage to dominate an answer, and that leverage."""
        block = self.smoother.rows.sample
        rows = np.arange(len(block))
        if len(block) > _WATCHED:
            block = block.take(rows := _lonely(np.asarray(block.x), self.smoother.dimension))
        leverage = self.smoother.leverages(block) if len(rows) else np.empty(0)
        order = np.argsort(-leverage)[:64]
        return rows[kept := order[leverage[order] > 0.25]], leverage[kept]

    @serial_blas
    def carriers(self, question: Question, only_lone: bool) -> Array:
        """Return the indices of sample rows that give most of some answer's variance.

        ``only_lone`` keeps those with a leverage near one, in a fit whose mean leverage is low.
        """
        smoother, dependence = self.smoother, self.smoother.solver.dependence
        if dependence.correlation or dependence.ratio:
            return np.empty(0, int)
        rows, leverage = self._heavy
        if only_lone:
            rows = rows[(leverage > _LONE) & (smoother.dimension < _SUPPLE * smoother.rows.n)]
        if not len(rows):
            return rows
        # A row's weight is its posterior covariance with the answer, over the ridge.
        heavy = smoother.rows.sample.take(rows)
        form = smoother.answer(question.then(Question.at(heavy.x, heavy.terms.T)), True)[1]
        shares = (form[: len(question), len(question) :] / smoother.ridge) ** 2 * heavy.precision
        total = smoother.spread(smoother.working, question, False)
        return np.sort(rows[(shares > _MOST * total[:, None]).any(axis=0)])
