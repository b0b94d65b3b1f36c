"""A question is data: weighted points with derivative orders, and a row for the linear terms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, TypeVar, cast

import numpy as np
from scipy.sparse import issparse

from kernwise._io.ties import Ties
from kernwise._runtime.limits import require_memory
from kernwise._runtime.threads import in_order, slices
from kernwise._types import Array, Order, Points

Result = TypeVar("Result")

_FEW = 6  # Up to this many evaluations are taken pair by pair, and more are batched.
_TILE = 2_000_000  # kernel values held at once


class Covariance(Protocol):
    """A covariance function, differentiated in each argument."""

    def paired(self, a: Points, b: Points, order_a: Order = (), order_b: Order = ()) -> Array: ...

    def matrix(self, a: Points, b: Points, order_a: Order = (), order_b: Order = ()) -> Array: ...


class Kernel(Covariance, Protocol):
    """What solvers need of a kernel."""

    @property
    def on_line(self) -> bool:
        """Whether its points are single numbers."""

    @property
    def markov(self) -> bool:
        """Whether it is on a line and has a state-space form."""

    def rescaled(self, factor: float) -> "Kernel": ...

    def compiling(self) -> "Kernel":
        """Return the same kernel set to use compiled code, for work long enough to repay that."""

    def coordinates(self, x: Points) -> Array:
        """The points, in units in which distance means the same along every axis."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One derivative of f at some points.

    With weights of shape (q,), answer i takes point i alone. With (q, points), each is a sum.
    Sums of a basis's coefficients may be sparse.
    """

    points: Points
    order: Order
    weights: Array

    @property
    def pointwise(self) -> bool:
        return self.weights.ndim == 1

    def reduce(self, values: Array) -> Array:
        """Apply the weights, turning one row for each point into one row for each answer."""
        return self.weights[:, None] * values if self.pointwise else self.weights @ values

    def take(self, rows: Array | slice, factor: Array | float = 1.0) -> "Evaluation":
        if self.pointwise:
            return Evaluation(self.points[rows], self.order, self.weights[rows] * factor)
        if issparse(self.weights):
            taken = cast(Any, self.weights)[rows] * np.reshape(factor, (-1, 1))
            return Evaluation(self.points, self.order, taken.tocsr())
        if not isinstance(rows, slice):
            require_memory(len(rows) * len(self.points), "These sums", "Ask for fewer at a time.")
        return Evaluation(self.points, self.order, self.weights[rows] * np.reshape(factor, (-1, 1)))

    def combine(self, matrix: Array) -> "Evaluation":
        weights = matrix * self.weights if self.pointwise else matrix @ self.weights
        return Evaluation(self.points, self.order, weights)


@dataclass(frozen=True, eq=False)
class Question:
    """q linear functionals of the fit, plus constants that let it linearise nonlinear ones."""

    evaluations: tuple[Evaluation, ...]
    linear: Array  # (q, unpenalised columns)
    constant: Array | float = 0.0

    @staticmethod
    def at(points: Points, linear: Array) -> "Question":
        """Return the question that asks for the fit's value at each point."""
        return Question((Evaluation(points, (), np.ones(len(points))),), linear)

    def __len__(self) -> int:
        return len(self.linear)

    def __add__(self, other: "Question") -> "Question":
        evaluations, linear = self.evaluations + other.evaluations, self.linear + other.linear
        return Question(evaluations, linear, self.constant + other.constant)

    def take(self, rows: Array | slice, factor: Array | float = 1.0) -> "Question":
        """Return the question for some of the answers, each multiplied by a factor."""
        evaluations = tuple(part.take(rows, factor) for part in self.evaluations)
        constant = np.broadcast_to(self.constant, len(self))[rows] * factor
        return Question(evaluations, self.linear[rows] * np.reshape(factor, (-1, 1)), constant)

    def combine(self, matrix: Array) -> "Question":
        """Return the question whose answers are ``matrix`` times these answers."""
        return Question(
            tuple(part.combine(matrix) for part in self.evaluations),
            matrix @ self.linear,
            matrix @ np.broadcast_to(self.constant, len(self)),
        )

    def then(self, other: "Question") -> "Question":
        """Return the question with these answers, followed by the other's."""
        rows = np.arange(len(self) + len(other))
        mine = rows < len(self)
        first = self.take(np.where(mine, rows, 0), 1.0 * mine)
        return first + other.take(np.where(mine, 0, rows - len(self)), 1.0 * ~mine)


class Latest:
    """A one-entry cache keyed by identity, since several forms ask the same question in turn."""

    def __init__(self) -> None:
        self._kept: tuple[Any, Any] | None = None

    def keep(self, question: Question, result: Array) -> None:
        self._kept = question, result

    def __call__(self, function: Callable[[Any], Result], question: Any) -> Result:
        kept = self._kept  # read once: another thread may replace it
        if kept is None or kept[0] is not question:
            self._kept = kept = question, function(question)
        return kept[1]


def _is_one_point(points: Points) -> bool:
    if not (isinstance(points, np.ndarray) and points.ndim == 2 and len(points) > _FEW):
        return False
    return bool((points[-1] == points[0]).all() and (points == points[0]).all())


def _against(kernel: Covariance, part: Evaluation, points: Points, order: Order) -> Array:
    if not part.pointwise and (ties := Ties.among(part.points)):
        part = Evaluation(ties.distinct, part.order, ties.sums(part.weights))
    if part.pointwise and _is_one_point(part.points):  # as when many are compared with the best
        return part.weights[:, None] * kernel.matrix(part.points[:1], points, part.order, order)

    def tile(rows: slice) -> Array:
        values = kernel.matrix(part.points[rows], points, part.order, order)
        return (
            part.weights[rows, None] * values if part.pointwise else part.weights[:, rows] @ values
        )

    parts = in_order(tile, slices(len(part.points), _TILE // len(points)), "Answering")
    return np.concatenate(list(parts)) if part.pointwise else np.asarray(sum(parts))


def representers(kernel: Covariance, question: Question, points: Points) -> Array:
    """g(X): each answer's representer at the points, (q, points)."""
    alike = _by_order(question)
    if alike is None:
        parts = (_against(kernel, part, points, ()) for part in question.evaluations)
        return reduce(np.add, parts)
    total = np.zeros((len(question), len(points)))
    for own in alike:  # use a few large tiles, for which compiled code pays
        places, weights = _side_by_side(own)
        for rows in slices(len(question), _TILE // (len(own) * len(points))):
            values = kernel.matrix(places[rows].reshape(-1, places.shape[2]), points, own[0].order)
            total[rows] += (weights[rows, None] @ values.reshape(-1, len(own), len(points)))[:, 0]
    return total


def inner(left: Array, right: Array, joint: bool) -> Array:
    """Return left @ right.T if ``joint``, and otherwise only its diagonal."""
    return left @ right.T if joint else np.vecdot(left, right)


def _by_order(question: Question) -> list[list[Evaluation]] | None:
    """Group the evaluations by derivative order, for batching.

    Return None unless there are many, and all are pointwise on plain arrays.
    """
    parts = question.evaluations
    plain = all(
        p.pointwise and isinstance(p.points, np.ndarray) and p.points.ndim == 2 for p in parts
    )
    if len(parts) <= _FEW or not plain:
        return None
    return [[p for p in parts if p.order == order] for order in {p.order: 0 for p in parts}]


def _side_by_side(parts: list[Evaluation]) -> tuple[Array, Array]:
    """Pointwise evaluations, as points (q, parts, inputs) and weights (q, parts)."""
    return np.stack([p.points for p in parts], 1), np.stack([p.weights for p in parts], 1)


def _between(kernel: Covariance, a: list[Evaluation], b: list[Evaluation], joint: bool) -> Array:
    """The inner products of two sums of pointwise evaluations, each of one order."""
    (left, left_weights), (right, right_weights) = _side_by_side(a), _side_by_side(b)
    orders, parts = (a[0].order, b[0].order), []
    for rows in slices(len(left), _TILE // (len(a) * len(b) * (len(right) if joint else 1))):
        if joint:
            flat = (points.reshape(-1, points.shape[-1]) for points in (left[rows], right))
            values = kernel.matrix(next(flat), next(flat), *orders)
            values = np.vecdot(values.reshape(-1, len(a), *right_weights.shape), right_weights)
            parts.append((left_weights[rows, None] @ values)[:, 0])
        else:
            values = kernel.paired(left[rows, :, None], right[rows, None], *orders)
            parts.append(
                np.vecdot(np.vecdot(values, right_weights[rows, None]), left_weights[rows])
            )
    return np.concatenate(parts)


def _pair(kernel: Covariance, a: Evaluation, b: Evaluation, joint: bool) -> Array:
    if a.pointwise and b.pointwise and not joint:
        return a.weights * b.weights * kernel.paired(a.points, b.points, a.order, b.order)
    first, second = (b, a) if a.pointwise else (a, b)
    cross = _against(kernel, first, second.points, second.order)
    if second.pointwise:
        return (cross if joint else cross.diagonal()) * second.weights
    return inner(cross, second.weights, joint)


def prior(kernel: Covariance, question: Question, joint: bool) -> Array:
    """Return the answers' prior covariance, (q, q), or only its diagonal unless ``joint``."""
    total, parts = np.zeros((len(question),) * (1 + joint)), question.evaluations
    if alike := _by_order(question):
        return sum((_between(kernel, a, b, joint) for a in alike for b in alike), total)
    for i, a in enumerate(parts):
        for b in parts[i:]:
            part = _pair(kernel, a, b, joint)
            total += part if a is b else part + part.T
    return total
