"""Matérn and Gaussian kernels of unit variance, with their mixed partial derivatives."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernwise._kernels import bessel
from kernwise._kernels.questions import Question
from kernwise._runtime.threads import in_order, slices
from kernwise._saving import saved
from kernwise._types import Array, Order

MARKOV = (0.5, 1.5, 2.5, 3.5)  # the values of nu that have a compiled form
WORTH_COMPILING = 1_000_000  # pairs of points
_TILE = 30_000  # pairs whose temporaries stay in cache


@saved("stationary kernel")
@dataclass(frozen=True, eq=False)
class Stationary:
    """A Matérn kernel in scikit-learn's parameterisation. An infinite nu is the Gaussian."""

    nu: float
    length_scale: Array  # (d,)
    eager: bool = False  # use compiled code even for small matrices

    def rescaled(self, factor: float) -> "Stationary":
        """The same kernel with every length scale multiplied."""
        return Stationary(self.nu, self.length_scale * factor, self.eager)

    @property
    def on_line(self) -> bool:
        return len(self.length_scale) == 1

    @property
    def markov(self) -> bool:
        return self.on_line and self.nu in MARKOV

    def compiling(self) -> "Stationary":
        return Stationary(self.nu, self.length_scale, eager=True)

    def coordinates(self, x: Array) -> Array:
        return x / self.length_scale

    @property
    def stationary(self) -> "Stationary":
        """Itself. This and ``respaced`` give it the same interface as a ``Focused`` kernel."""
        return self

    def respaced(self, question: Question) -> Question:
        return question

    def radial(self, square: Array, times: int = 0) -> Array:
        """Return the kernel at squared scaled distance r^2, differentiated ``times`` in r^2 / 2."""
        if self.nu == math.inf:
            return (-1.0) ** times * np.exp(-0.5 * np.minimum(square, 1000))
        z = square * (2 * self.nu)
        np.sqrt(z, out=z)
        z.clip(bessel.TINY, bessel.HUGE if self.nu > 10 else 500, out=z)
        order = self.nu - times
        factor = math.exp(bessel.log_at_zero(abs(order)) - bessel.log_at_zero(self.nu))
        value = bessel.shape(abs(order), z)
        if order < 0:  # singular at zero, where a power of the gap always multiplies it
            value *= z ** (2 * order)
        elif order > 0 and order % 1 != 0.5:
            value[square == 0] = 1.0
        return value * ((-2 * self.nu) ** times * factor) if times else value

    def _gap(self, a: Array, b: Array, k: int) -> Array:
        """Return the scaled differences a - b along input ``k``.

        On a lattice, the rounding here picks among tied landmarks, and released answers rest on it.
        """
        gap = np.subtract(a[..., k], b[..., k], dtype=float)
        gap *= 1 / self.length_scale[k]
        return gap

    def paired(self, a: Array, b: Array, order_a: Order = (), order_b: Order = ()) -> Array:
        """The kernel between matching rows, which broadcast, differentiated in each argument."""
        if a is b and a.ndim == 2 and len(a) > 1:  # every gap is zero
            return self.paired(a[:1], a[:1], order_a, order_b).repeat(len(a))
        orders = [sum(pair) for pair in itertools.zip_longest(order_a, order_b, fillvalue=0)]
        active = [(k, count) for k, count in enumerate(orders) if count]
        gaps = {k: self._gap(a, b, k) for k, _ in active}
        inputs = range(len(self.length_scale))
        every = (gaps[k] if k in gaps else self._gap(a, b, k) for k in inputs)
        square = next(every) ** 2
        for gap in every:
            square += gap**2
        if not active:
            return self.radial(square)
        if sum(orders) == 1:
            slope = self.radial(square, 1)
            slope *= gaps[active[0][0]]
            slope *= (-1 if any(order_b) else 1) / self.length_scale[active[0][0]]
            return slope
        # Faà di Bruno: along each input, j pairs of derivatives fall on r^2 / 2 twice.
        total, radials = np.zeros_like(square), {}
        for pairs in itertools.product(*(range(count // 2 + 1) for _, count in active)):
            times = sum(orders) - sum(pairs)
            if times not in radials:
                radials[times] = self.radial(square, times)
            term = radials[times]
            for (k, count), j in zip(active, pairs, strict=True):
                ways = math.perm(count, 2 * j) / (math.factorial(j) * 2**j)
                term = term * (ways / self.length_scale[k] ** count * gaps[k] ** (count - 2 * j))
            total += term
        return -total if sum(order_b) % 2 else total

    def matrix(self, a: Array, b: Array, order_a: Order = (), order_b: Order = ()) -> Array:
        """The kernel between every row of a and every row of b."""
        total = sum(order_a) + sum(order_b)
        worthwhile = self.eager or len(a) * len(b) >= WORTH_COMPILING
        if worthwhile and total <= 1 and self.nu - total in (*MARKOV, math.inf):
            return (
                self._compiled_slope(a, b, order_a, order_b)
                if total
                else self._compiled_matrix(a, b)
            )
        if len(a) * len(b) <= _TILE:
            return self.paired(a[:, None], b[None], order_a, order_b)
        out = np.empty((len(a), len(b)))
        for rows in slices(len(a), _TILE // max(len(b), 1)):
            out[rows] = self.paired(a[rows, None], b[None], order_a, order_b)
        return out

    def compiled_form(self) -> tuple[Array, Any]:
        """The factor for points, and the polynomial, that ``_native.pairs`` takes."""
        log2 = math.log(2)
        if self.nu == math.inf:
            return 1 / (math.sqrt(2 * log2) * self.length_scale), None
        powers = bessel.half_integer_polynomial(int(self.nu))[::-1]
        polynomial = tuple(c * log2**k for k, c in enumerate(powers))[::-1]
        return math.sqrt(2 * self.nu) / (log2 * self.length_scale), polynomial

    def rougher(self) -> tuple["Stationary", float]:
        """Return a kernel of order nu - 1, which equals -ratio * radial(r^2, 1), and that ratio."""
        ratio = 1 - 1 / self.nu
        return Stationary(self.nu - 1, self.length_scale * ratio**0.5, self.eager), ratio

    def _compiled_slope(self, a: Array, b: Array, order_a: Order, order_b: Order) -> Array:
        k, (rougher, ratio) = (order_a if any(order_a) else order_b).index(1), self.rougher()
        values = rougher._compiled_matrix(a, b)
        factor = (-1 if any(order_a) else 1) / (ratio * self.length_scale[k] ** 2)
        values *= np.subtract.outer(a[:, k] * factor, b[:, k] * factor)
        return values

    def _compiled_matrix(self, a: Array, b: Array) -> Array:
        from kernwise._native import pairs

        factor, polynomial = self.compiled_form()
        points, columns = np.ascontiguousarray(a * factor), pairs.pack(b * factor)
        tiles = slices(len(a), 4 * WORTH_COMPILING // len(b))
        parts = in_order(
            lambda s: pairs.kernel_matrix(points[s], columns, polynomial), tiles, "Kernel"
        )
        if len(tiles) == 1:
            return next(parts)[:, : len(b)]
        out = np.empty((len(a), len(b)))
        for rows, part in zip(tiles, parts, strict=True):
            out[rows] = part[:, : len(b)]
        return out
