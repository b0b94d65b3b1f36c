"""Whether a few rows carry an answer, which Lemma 3 must rule out for normality."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from kernwise._io.rows import Block
from kernwise._kernels.questions import Question
from kernwise._posterior.smoother import Smoother
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array

_WATCHED = 3000  # rows up to which every leverage is examined


def _lonely(x: Array, dimension: float) -> Array:
    """Of many rows, the few that may stand alone: those at the ends of the data."""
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
    def _heavy(self) -> Block:
        """The rows with enough leverage to dominate an answer."""
        block = self.smoother.rows.sample
        if len(block) > _WATCHED:
            block = block.take(_lonely(np.asarray(block.x), self.smoother.dimension))
        if not len(block):
            return block
        leverage = self.smoother.leverages(block)
        order = np.argsort(-leverage)[:64]
        return block.take(order[leverage[order] > 0.25])

    @serial_blas
    def largest_share(self, question: Question) -> Array:
        """The largest share of one row in each answer's variance."""
        smoother, dependence = self.smoother, self.smoother.solver.dependence
        if dependence.correlation or dependence.ratio or not len(heavy := self._heavy):
            return np.zeros(len(question))
        # A row's weight is its posterior covariance with the answer, over the ridge.
        form = smoother.answer(question.then(Question.at(heavy.x, heavy.terms.T)), True)[1]
        shares = (form[: len(question), len(question) :] / smoother.ridge) ** 2 * heavy.precision
        total = smoother.spread(smoother.working, question, False)
        return shares.max(axis=1) / np.maximum(total, 1e-300)
