"""The Matérn shape z^order K_order(z), scaled to one at zero, without slow Bessel calls."""

import math
from functools import lru_cache

import numpy as np

from kernwise._types import Array

TINY, HUGE = 1e-18, 1e4  # arguments are clipped to this range, where every term stays finite
_PIECES_PER_UNIT, _DEGREE = 16, 7


def log_at_zero(order: float) -> float:
    """log of the limit of z^order K_order(z) at zero. Order zero has none, and is left unscaled."""
    return (order - 1) * math.log(2) + math.lgamma(order) if order else 0.0


@lru_cache
def half_integer_polynomial(degree: int) -> tuple[float, ...]:
    """p, highest power first, such that p(z) exp(-z) is the shape of order degree + 1/2."""
    return tuple(
        math.comb(degree, k) * 2**k / math.perm(2 * degree, k) for k in range(degree, -1, -1)
    )


def _log_scaled(order: float, z: Array) -> Array:
    """log(shape) + z, by an upward recurrence where the Bessel function would overflow."""
    from scipy.special import kve

    def direct(low: float) -> Array:
        return np.log(kve(low, z) * z**low / math.exp(log_at_zero(low)))

    if order <= 3:
        return direct(order)
    steps = math.ceil(order - 3)
    total = direct(order - steps)
    ratio = np.exp(total - direct(order - steps - 1))
    for step in range(steps):
        current = order - steps + step
        ratio = 1 + z * z / (4 * current * (current - 1) * ratio)
        total += np.log(ratio)
    return total


@lru_cache(maxsize=64)
def _table(order: float) -> Array:
    """Polynomials through Chebyshev nodes on equal pieces of log z: (powers, pieces)."""
    pieces = math.ceil(math.log(HUGE / TINY) * _PIECES_PER_UNIT) + 1
    nodes = np.cos(np.pi * (np.arange(_DEGREE + 1) + 0.5) / (_DEGREE + 1)) / 2
    z = TINY * np.exp((np.arange(pieces) + 0.5 + nodes[:, None]) / _PIECES_PER_UNIT)
    return np.linalg.solve(np.vander(nodes), _log_scaled(order, z))


def shape(order: float, z: Array) -> Array:
    """The shape at arguments from TINY to HUGE."""
    if order % 1 == 0.5 and order < 20:
        highest, *rest = half_integer_polynomial(int(order))
        decay = np.negative(z)
        np.exp(decay, out=decay)
        if not rest:
            return decay
        total = z * highest
        for coefficient in rest[:-1]:
            total += coefficient
            total *= z
        total += 1.0
        total *= decay
        return total
    place = np.log(z / TINY) * _PIECES_PER_UNIT
    piece = place.astype(np.intp)
    place -= piece + 0.5
    table = _table(order)
    total = table[0].take(piece)
    for coefficients in table[1:]:
        total *= place
        total += coefficients.take(piece)
    return np.exp(np.maximum(total - z, -500))
