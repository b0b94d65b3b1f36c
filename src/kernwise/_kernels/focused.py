"""A stationary kernel on a respaced input."""

from dataclasses import dataclass, replace

import numpy as np

from kernwise._kernels.questions import Evaluation, Question
from kernwise._kernels.respacing import Respacing
from kernwise._kernels.stationary import Stationary
from kernwise._saving import saved
from kernwise._types import Array, Order


@saved("focused kernel")
@dataclass(frozen=True, eq=False)
class Focused:
    stationary: Stationary
    focus: Respacing

    on_line = True

    @property
    def markov(self) -> bool:
        return self.stationary.markov

    def rescaled(self, factor: float) -> "Focused":
        return replace(self, stationary=self.stationary.rescaled(factor))

    def compiling(self) -> "Focused":
        return replace(self, stationary=self.stationary.compiling())

    def coordinates(self, x: Array) -> Array:
        return self.stationary.coordinates(self.focus(x))

    def respaced(self, question: Question) -> Question:
        """Return the equivalent question for the stationary kernel, by the chain rule."""
        evaluations = tuple(
            Evaluation(self.focus(part.points), (order,), part.weights * factor)
            for part in question.evaluations
            for order, factor in self.focus.chain(part.points[:, 0], sum(part.order)).items()
        )
        return replace(question, evaluations=evaluations)

    def paired(self, a: Array, b: Array, order_a: Order = (), order_b: Order = ()) -> Array:
        u, v = self.focus(a), self.focus(b)
        if not any(order_a + order_b):
            return self.stationary.paired(u, v)
        return np.asarray(
            sum(
                self.stationary.paired(u, v, (i,), (j,)) * left * right
                for i, left in self.focus.chain(a[..., 0], sum(order_a)).items()
                for j, right in self.focus.chain(b[..., 0], sum(order_b)).items()
            )
        )

    def matrix(self, a: Array, b: Array, order_a: Order = (), order_b: Order = ()) -> Array:
        if any(order_a + order_b):
            return self.paired(a[:, None], b[None], order_a, order_b)
        return self.stationary.matrix(self.focus(a), self.focus(b))
