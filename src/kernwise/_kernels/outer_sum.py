"""A weighted sum of outer kernels, each on some of an embedding's coordinates."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernwise._kernels.outer import Embedded, Outer
from kernwise._runtime.threads import slices
from kernwise._saving import saved
from kernwise._types import Array, Order

_TILE = 60_000  # kernel values that stay in the processor's cache


@saved("outer summand")
@dataclass(frozen=True)
class Summand:
    kind: str  # summands of one kind share a prior level
    feature: int | None  # None if it concerns all the features
    columns: tuple[int, ...]
    outer: Outer
    centred: bool = False  # whether it sees only the differences among its coordinates

    def _seen(self, coordinates: Array) -> Array:
        return coordinates - coordinates.mean(axis=1)[:, None] if self.centred else coordinates

    def of(self, bags: Embedded) -> Embedded:
        """Return the bags restricted to this summand's coordinates."""
        return replace(
            bags,
            coordinates=self._seen(bags.coordinates[:, self.columns]),
            remainders={k: rest for k, rest in bags.remainders.items() if k == self.columns[0]},
            toward=bags.toward and self.of(bags.toward),
        )

    def matrix(self, a: Embedded, b: Embedded) -> Array:
        a, b = self.of(a), self.of(b)
        tiles = slices(len(a), max(_TILE // len(b), 32))
        return np.concatenate([self.outer.matrix(a[rows], b) for rows in tiles])

    def gradients(self, at: Embedded, points: Embedded, coefficients: Array) -> Array:
        return self._seen(self.outer.gradients(self.of(at), self.of(points), coefficients))


@saved("outer sum")
@dataclass(frozen=True, eq=False)
class OuterSum:
    summands: tuple[Summand, ...]
    weights: Array
    # a cache of the training Gram matrix
    known: dict[Embedded, Array] = field(default_factory=dict)

    on_line = markov = False

    @staticmethod
    def of(kernel: "Outer | OuterSum", bags: Embedded) -> "OuterSum":
        """Return a kernel on these bags' coordinates as a sum, which may have one summand."""
        if isinstance(kernel, OuterSum):
            return kernel
        columns = tuple(range(bags.coordinates.shape[1]))
        return OuterSum((Summand("joint", None, columns, kernel),), np.ones(1))

    def for_file(self) -> "OuterSum":
        return OuterSum(self.summands, self.weights)

    def compiling(self) -> "OuterSum":
        return self

    def rescaled(self, factor: float) -> "OuterSum":
        scaled = (replace(each, outer=each.outer.rescaled(factor)) for each in self.summands)
        return OuterSum(tuple(scaled), self.weights)

    @cached_property
    def weighted(self) -> list[tuple[Summand, float]]:
        return list(zip(self.summands, self.weights.tolist(), strict=True))

    def coordinates(self, x: Embedded) -> Array:
        heaviest = sorted(self.weighted, key=lambda pair: -pair[1])[:8]
        return np.hstack([s.of(x).coordinates * w**0.5 / s.outer.scale for s, w in heaviest])

    def paired(self, a: Embedded, b: Embedded, order_a: Order = (), order_b: Order = ()) -> Array:
        return np.asarray(sum(w * s.outer.paired(s.of(a), s.of(b)) for s, w in self.weighted))

    def matrix(self, a: Embedded, b: Embedded, order_a: Order = (), order_b: Order = ()) -> Array:
        if a is b and a in self.known:
            return self.known[a].copy()
        total = np.zeros((len(a), len(b)))
        for summand, weight in self.weighted:
            total += weight * summand.matrix(a, b)
        return total

    def gradients(self, at: Embedded, points: Embedded, coefficients: Array) -> Array:
        total = np.zeros(at.coordinates.shape)
        for summand, weight in self.weighted:
            total[:, summand.columns] += summand.gradients(at, points, weight * coefficients)
        return total


class Expansion(NamedTuple):
    """A function of a bag: the sum over ``points`` of a coefficient times the kernel."""

    kernel: OuterSum
    points: Embedded
    coefficients: Array

    def gradients(self, bags: Embedded) -> Array:
        """Return the gradient in each bag's embedding: (bags, coordinates)."""
        runs = slices(len(bags), 1000)
        each = (self.kernel.gradients(bags[rows], self.points, self.coefficients) for rows in runs)
        return np.vstack([*each])
