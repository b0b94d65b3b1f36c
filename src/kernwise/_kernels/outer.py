"""Kernels on embeddings, with derivatives in the direction of another embedding."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kernwise._kernels.embeddings import Remainders
from kernwise._saving import saved
from kernwise._types import Array, Order

OUTER = ("linear", "gaussian", "laplace", "cauchy")
# Laplace's kernel with its corner rounded over this distance: as rough from afar, but with slopes.
ROUNDED, _ROUNDING = "rounded laplace", 0.05


@saved("embedded bags")
@dataclass(frozen=True, eq=False)
class Embedded:
    """Bags as points of the outer kernel. ``toward`` asks for a derivative toward other bags."""

    coordinates: Array
    sizes: Array
    # The parts outside the training span, keyed by the first column of their view.
    remainders: dict[int, Remainders] = field(default_factory=dict)
    index: Array | None = None  # each bag's index in the remainders
    toward: "Embedded | None" = None

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Any) -> "Embedded":
        index = None if self.index is None else self.index[rows]
        toward = None if self.toward is None else self.toward[rows]
        return Embedded(self.coordinates[rows], self.sizes[rows], self.remainders, index, toward)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.coordinates


def typical_distance(bags: Embedded) -> float:
    """The median distance between embeddings that differ."""
    from scipy.spatial.distance import pdist

    distances = pdist(bags.coordinates[:: len(bags) // 500 + 1])
    distances = distances[distances > 1e-7 * distances.max()]
    return float(np.median(distances)) if len(distances) else 1.0


def _dots(a: Embedded, b: Embedded) -> Array:
    dots = a.coordinates @ b.coordinates.T
    for k in a.remainders.keys() & b.remainders.keys():
        dots += a.remainders[k].against(b.remainders[k])[a.index][:, b.index]
    return dots


def _paired_dots(a: Embedded, b: Embedded) -> Array:
    dots = np.einsum("ij,ij->i", a.coordinates, b.coordinates)
    for k in a.remainders.keys() & b.remainders.keys():
        left, right = a.remainders[k], b.remainders[k]
        same = left is right and np.array_equal(np.asarray(a.index), np.asarray(b.index))
        dots += left.squares[a.index] if same else left.against(right)[a.index, b.index]
    return dots


@saved("outer kernel")
@dataclass(frozen=True)
class Outer:
    name: str
    scale: float = 1.0

    on_line = markov = False

    def compiling(self) -> "Outer":
        return self

    def coordinates(self, x: Embedded) -> Array:
        return x.coordinates

    def rescaled(self, factor: float) -> "Outer":
        return replace(self, scale=self.scale * factor)

    def _radial(self, square: Array, times: int) -> Array:
        """Return the kernel at squared scaled distance r^2, differentiated ``times`` in r^2 / 2."""
        if self.name == "gaussian":
            return (-1.0) ** times * np.exp(-0.5 * np.minimum(square, 1000))
        if self.name == "cauchy":
            return (1, -2, 8)[times] / (1 + square) ** (times + 1)
        if self.name == ROUNDED:
            distance = np.sqrt(square + _ROUNDING**2)
            value = np.exp(_ROUNDING - np.minimum(distance, 500))
            if times == 0:
                return value
            return -value / distance if times == 1 else value * (1 + distance) / distance**3
        distance = np.sqrt(square)
        value = np.exp(-np.minimum(distance, 500))
        if (
            times == 1
        ):  # it has a corner at zero, where the slope is taken as the mean of both sides
            return -np.divide(value, distance, out=np.zeros_like(value), where=distance > 0)
        return value * (times == 0)

    def _squares(self, left: Array, right: Array, dots: Array) -> Array:
        square = left + right - 2 * dots
        return np.where(square > 1e-13 * (left + right), square, 0) / self.scale**2

    def _evaluate(
        self,
        a: Embedded,
        b: Embedded,
        dots: Callable[[Embedded, Embedded], Array],
        shape: tuple[int, ...],
    ) -> Array:
        base = dots(a, b)
        # With v and u the two directions of movement, these are v.b, a.u and v.u.
        vb = dots(a.toward, b) - base if a.toward else base
        au = dots(a, b.toward) - base if b.toward else base
        vu = (
            dots(a.toward, b.toward) - vb - au - base
            if a.toward and b.toward
            else vb
            if a.toward
            else au
        )
        if self.name == "linear":
            return vu
        aa, bb = _paired_dots(a, a).reshape(shape), _paired_dots(b, b)
        square, unit = self._squares(aa, bb, base), self.scale**2
        along_a = (_paired_dots(a.toward, a).reshape(shape) - aa - vb) / unit if a.toward else 1.0
        along_b = (_paired_dots(b.toward, b) - bb - au) / unit if b.toward else 1.0
        value = self._radial(square, bool(a.toward) + bool(b.toward)) * along_a * along_b
        return value - self._radial(square, 1) * vu / unit if a.toward and b.toward else value

    def paired(self, a: Embedded, b: Embedded, order_a: Order = (), order_b: Order = ()) -> Array:
        return self._evaluate(a, b, _paired_dots, (-1,))

    def matrix(self, a: Embedded, b: Embedded, order_a: Order = (), order_b: Order = ()) -> Array:
        return self._evaluate(a, b, _dots, (-1, 1))

    def gradients(self, at: Embedded, points: Embedded, coefficients: Array) -> Array:
        """Return the gradient of sum_j c_j k(., points_j) at each bag: (len(at), coordinates)."""
        if self.name == "linear":
            return np.tile(coefficients @ points.coordinates, (len(at), 1))
        square = self._squares(
            _paired_dots(at, at)[:, None], _paired_dots(points, points), _dots(at, points)
        )
        weights = self._radial(square, 1) * (coefficients / self.scale**2)
        return weights.sum(axis=1, keepdims=True) * at.coordinates - weights @ points.coordinates
