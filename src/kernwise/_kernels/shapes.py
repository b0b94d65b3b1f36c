"""A kernel plus a few given shapes, whose heights are independent normals under the prior."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from kernwise._kernels.questions import Kernel
from kernwise._kernels.stationary import Stationary
from kernwise._saving import saved
from kernwise._types import Array, Order

# A sine series over twice the data's range, so that it is free at both ends of the data.
FREQUENCIES = np.pi / 2 * np.arange(1, 17)
_REMEMBERED = 30_000  # The shapes' values are cached for arrays of points up to this size.


def sines(x: Array, times: int = 0) -> Array:
    """Each wave at values of one scaled input, differentiated so many times: (rows, waves)."""
    turns = np.empty((len(FREQUENCIES), len(x)), complex)  # powers cost less than sines
    turns[0] = np.exp(1j * FREQUENCIES[0] * (x + 1))
    for k in range(1, len(turns)):
        np.multiply(turns[k - 1], turns[0], out=turns[k])
    return (turns.real if times % 2 else turns.imag).T * ((-1) ** (times // 2) * FREQUENCIES**times)


@saved("waves")
@dataclass(frozen=True, eq=False)
class Waves:
    """Slow sines along some of the inputs."""

    inputs: tuple[int, ...]
    heights: Array  # (inputs, waves)

    def __call__(self, x: Array, order: Order) -> Array:
        total = sum(order)
        return np.hstack(
            [
                # A wave has no derivative along another input.
                sines(x[:, k], total) * (heights if not total or order[k] == total else 0)
                for k, heights in zip(self.inputs, self.heights, strict=True)
            ]
        )


@saved("quadratics")
@dataclass(frozen=True, eq=False)
class Quadratics:
    """Each input's square and each pair's product, whose variances over the box add up to one."""

    def __call__(self, x: Array, order: Order) -> Array:
        first, second = np.triu_indices(x.shape[1])
        height = np.where(first == second, 1 / 180, 1 / 144).sum() ** -0.5
        along = [k for k, count in enumerate(order) for _ in range(count)]
        if len(along) > 2:
            return np.zeros((len(x), len(first)))
        units = [np.eye(x.shape[1])[[k]] for k in along]
        a, b = [*units, x, x][:2]
        both = a[:, first] * b[:, second] + b[:, first] * a[:, second]
        return np.broadcast_to(both * height / (1 if along else 2), (len(x), len(first)))


@saved("squares")
@dataclass(frozen=True, eq=False)
class Squares:
    """The covariance of some combinations of the inputs' squares, with standard normal heights."""

    means: Array  # subtracted from the squares
    combinations: Array  # (inputs, shapes)

    def _at(self, x: Array, order: Order) -> Array:
        if not (times := sum(order)):
            return (x**2 - self.means) @ self.combinations
        along = (np.array(order) == times) & (times <= 2)
        return 2 * along * x ** max(2 - times, 0) @ self.combinations

    def paired(self, a: Array, b: Array, order_a: Order = (), order_b: Order = ()) -> Array:
        return np.vecdot(self._at(a, order_a), self._at(b, order_b))

    def matrix(self, a: Array, b: Array, order_a: Order = (), order_b: Order = ()) -> Array:
        return self._at(a, order_a) @ self._at(b, order_b).T


@saved("expansions")
@dataclass(frozen=True, eq=False)
class Expansions:
    """Fitted functions: sums of a kernel at some points."""

    kernel: Stationary
    points: Array
    coefficients: Array  # (points, functions)

    def __call__(self, x: Array, order: Order) -> Array:
        return self.kernel.matrix(x, self.points, order) @ self.coefficients


Shapes = Waves | Quadratics | Expansions


@lru_cache(maxsize=4)
def _remembered(shapes: Shapes, points: bytes, inputs: int, order: Order) -> Array:
    """Return cached values of the shapes. An average's kernels ask for the same ones in turn."""
    values = shapes(np.frombuffer(points).reshape(-1, inputs), order)
    values.flags.writeable = False
    return values


@saved("kernel with shapes")
@dataclass(frozen=True, eq=False)
class WithShapes:
    kernel: Kernel
    shapes: Shapes
    variance: float  # the prior variance of each shape's height, where the kernel's is one

    markov = False

    @property
    def on_line(self) -> bool:
        return self.kernel.on_line

    def rescaled(self, factor: float) -> "WithShapes":
        return replace(self, kernel=self.kernel.rescaled(factor))

    def compiling(self) -> "WithShapes":
        return replace(self, kernel=self.kernel.compiling())

    def coordinates(self, x: Array) -> Array:
        return self.kernel.coordinates(x)

    def _shapes(self, x: Array, order: Order) -> Array:
        if x.size > _REMEMBERED:
            values = self.shapes(x.reshape(-1, x.shape[-1]), order)
        else:
            values = _remembered(self.shapes, np.asarray(x, float).tobytes(), x.shape[-1], order)
        return values.reshape(*x.shape[:-1], values.shape[1])

    def paired(self, a: Array, b: Array, order_a: Order = (), order_b: Order = ()) -> Array:
        shared = np.vecdot(self._shapes(a, order_a), self._shapes(b, order_b))
        return self.kernel.paired(a, b, order_a, order_b) + self.variance * shared

    def matrix(self, a: Array, b: Array, order_a: Order = (), order_b: Order = ()) -> Array:
        total = self.variance * self._shapes(a, order_a) @ self._shapes(b, order_b).T
        total += self.kernel.matrix(a, b, order_a, order_b)
        return total
