"""A half-integer Matérn process as a cascade of first-order filters.

With time in units of length_scale / sqrt(2 nu), the state is u_0 = f, u_(j+1) = u_j' + u_j.
The transition is then triangular, and the process noise is a set of incomplete gamma integrals.
"""

import math

from kernwise._native.compiler import inlined
from kernwise._types import Array

_FACTORIAL = tuple(float(math.factorial(k)) for k in range(8))
_RECIPROCAL = tuple(1.0 / max(k, 1) for k in range(64))


@inlined
def fill_step(gap: float, size: int, decay: Array, noise: Array, work: Array) -> None:
    """Write the transition's first row (it is Toeplitz) and the noise covariance over a gap."""
    gap = min(gap, 200.0)
    shrink = math.exp(-gap)
    top = 2 * size - 2
    work[0] = shrink * shrink
    for m in range(1, top + 1):
        work[m] = work[m - 1] * gap
    # The integral of exp(-2t) t^top from 0 to the gap. Subtracting from its limit
    # loses every digit at a tiny gap, so there it comes from a series.
    limit = _FACTORIAL[top] / 2.0 ** (top + 1)
    term = total = 1.0
    if gap < 3.0:
        for k in range(top + 2, 64):
            term *= 2.0 * gap * _RECIPROCAL[k]
            total += term
            if term < 1e-17:
                break
        integral = work[top] * gap * total * _RECIPROCAL[top + 1]
    else:
        for k in range(1, top + 1):
            term *= 2.0 * gap * _RECIPROCAL[k]
            total += term
        integral = limit * (1.0 - work[0] * total)
    for m in range(top, -1, -1):
        lower = (2.0 * integral + work[m]) * _RECIPROCAL[m]
        work[m] = integral
        integral = lower
    last = size - 1
    for i in range(size):
        decay[i] = shrink
        shrink *= gap * _RECIPROCAL[i + 1]
        for j in range(size):
            scale = _FACTORIAL[last] ** 2 / (limit * _FACTORIAL[last - i] * _FACTORIAL[last - j])
            noise[i, j] = work[top - i - j] * scale
