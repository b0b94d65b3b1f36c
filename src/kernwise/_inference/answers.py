"""Estimates kept with their linear functionals, so that they combine with exact covariances."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._inference.critical import Correlated
from kernwise._kernels.questions import Evaluation, Question, prior
from kernwise._runtime.limits import JOINT_ANSWERS, at_most
from kernwise._types import Array, Order, Points


class Answering(Protocol):
    """All that inference needs of a fit."""

    @property
    def dof(self) -> float: ...

    @property
    def seed(self) -> int: ...

    @property
    def averaged(self) -> bool: ...

    @property
    def one_kernel(self) -> "Answering": ...

    def mean(self, question: Question) -> Array: ...

    def answer(self, question: Question, joint: bool) -> tuple[Array, Array]: ...

    def sampling(self, question: Question, joint: bool) -> Array: ...

    def squared_bias(self, question: Question) -> Array: ...

    def components(
        self, question: Question, joint: bool
    ) -> Iterator[tuple[float, Array, Array]]: ...

    def under_null(self, question: Question, null: Array) -> tuple[Array, Array]: ...

    def for_optima(self) -> "Answering": ...


class _Independent:
    """The kernel of white noise on integer labels."""

    def paired(self, a: Points, b: Points, order_a: Order = (), order_b: Order = ()) -> Array:
        return 1.0 * (a == b)

    def matrix(self, a: Points, b: Points, order_a: Order = (), order_b: Order = ()) -> Array:
        return self.paired(a[:, None], b[None])


def fresh_labels(count: int) -> Array:
    """Labels for errors that are shared with no other answer. Their values affect no result."""
    return np.random.default_rng().integers(2**62) + np.arange(count)


@dataclass(frozen=True, eq=False)
class Answers:
    """Estimates of a question, with ``beside``: the uncertainty that the posterior leaves out.

    The evaluations of ``beside`` are independent errors, such as a new observation's noise. Its
    linear part is each answer's component along directions that the data do not identify.
    """

    posterior: Answering
    question: Question
    beside: Question
    estimate: Array
    fit_variance: Array

    @staticmethod
    def of(
        posterior: Answering, question: Question, unidentified: Array, offset: Array | float = 0.0
    ) -> "Answers":
        mean, variance = posterior.answer(question, False)
        return Answers(
            posterior, question, Question((), unidentified), mean + offset, variance.clip(0)
        )

    def __len__(self) -> int:
        return len(self.estimate)

    @property
    def unknown(self) -> Array:
        if not self.beside.linear.size:
            return np.zeros(len(self), dtype=bool)
        rounding = 1e-9 * np.abs(self.question.linear).max(axis=1, initial=0, keepdims=True)
        return np.asarray((np.abs(self.beside.linear) > rounding).any(axis=1))

    def with_noise(self, labels: Array, variance: Array) -> "Answers":
        """Add to each answer an independent error. Equal labels are the same error."""
        return self.with_errors(labels, np.sqrt(variance))

    def with_errors(self, labels: Array, weights: Array) -> "Answers":
        """Add to each answer a standard normal error times its weight, which may be negative."""
        evaluations = (*self.beside.evaluations, Evaluation(labels, (), weights))
        return replace(self, beside=replace(self.beside, evaluations=evaluations))

    def _require_few(self) -> None:
        at_most(len(self), JOINT_ANSWERS, "answers to be taken jointly", "Ask on a coarser grid.")

    def errors(self, bias: str) -> Iterator[Correlated]:
        """The joint distribution of the estimates' errors, as a mixture."""
        if bias != "expected" or not self.posterior.averaged:
            yield Correlated(1.0, np.zeros(len(self)), self.covariance(True, bias))
            return
        self._require_few()
        centre, beside = (
            self.posterior.mean(self.question),
            prior(_Independent(), self.beside, True),
        )
        for share, mean, covariance in self.posterior.components(self.question, True):
            yield Correlated(share, centre - mean, covariance + beside)

    def errors_under(self, null: Array) -> Correlated:
        """Return the errors' distribution if the truth is ``null``, which limits the bias."""
        offset = self.estimate - self.posterior.mean(self.question)
        shift, left = self.posterior.under_null(self.question, null - offset)
        sampling, root = self.covariance(True, "none"), np.sqrt(left)
        bias = (self.covariance(True) - sampling) * root * root[:, None]
        return Correlated(1.0, shift, sampling + bias)

    def covariance(self, joint: bool, bias: str = "expected") -> Array:
        """Return the covariance matrix or, unless ``joint``, the variances.

        They are finite even for answers that are not identified.
        """
        if joint:
            self._require_few()
        if bias != "expected":
            posterior = self.posterior.one_kernel if bias == "worst" else self.posterior
            own = posterior.sampling(self.question, joint)
        else:
            own = self.posterior.answer(self.question, True)[1] if joint else self.fit_variance
        total = own + prior(_Independent(), self.beside, joint)
        if not joint:
            return total.clip(0)
        total = (total + total.T) / 2
        np.fill_diagonal(total, total.diagonal().clip(0))
        return total

    def take(self, rows: Array, factor: Array | float = 1.0) -> "Answers":
        question, beside = self.question.take(rows, factor), self.beside.take(rows, factor)
        estimate, variance = self.estimate[rows] * factor, self.fit_variance[rows] * factor**2
        return Answers(self.posterior, question, beside, estimate, variance)

    def derived(self, question: Question, beside: Question, estimate: Array) -> "Answers":
        variance = self.posterior.answer(question, False)[1].clip(0)
        return Answers(self.posterior, question, beside, estimate, variance)

    def combine(self, matrix: Array) -> "Answers":
        return self.derived(
            self.question.combine(matrix), self.beside.combine(matrix), matrix @ self.estimate
        )

    def _stretched(self, estimate: Array, rate: Array) -> "Answers":
        rows = np.broadcast_to(np.arange(len(self)), estimate.shape)
        return replace(self.take(rows, np.broadcast_to(rate, estimate.shape)), estimate=estimate)


def apply(symbol: str, left: Answers | Array, right: Answers | Array) -> Answers:
    """Apply one of ``+ - * /`` to answers or numbers, with errors by the delta method."""
    a, b = (side.estimate if isinstance(side, Answers) else side for side in (left, right))
    if len(a) != len(b) and 1 not in (len(a), len(b)):
        raise KernwiseError(
            f"Cannot combine {len(a)} values with {len(b)}. Give equal numbers, or a single one."
        )
    if symbol == "/" and not b.all():
        raise KernwiseError("Cannot divide by zero. Use a difference in place of the ratio.")
    one = np.ones(1)
    if symbol in "+-":
        sign = 1 if symbol == "+" else -1
        estimate, rates = a + sign * b, (one, sign * one)
    else:
        estimate, rates = (a * b, (b, a)) if symbol == "*" else (a / b, (1 / b, -a / b**2))
    sides = zip((left, right), rates, strict=True)
    first, *others = [
        side._stretched(estimate, rate) for side, rate in sides if isinstance(side, Answers)
    ]
    if not others:
        return first
    if first.posterior is not others[0].posterior:
        raise KernwiseError(
            "These answers come from different fits, whose covariance is unknown. "
            "Fit the data together, with a column for the group, and ask that one fit."
        )
    return first.derived(
        first.question + others[0].question, first.beside + others[0].beside, estimate
    )
