"""The fitted process as a Markov chain over any sorted set of times.

An information filter runs backward through the rows. Given the data, the state at one asked time
is a linear map of the state at the one before, plus noise, so covariances are sums of positive
terms: nothing cancels, no covariance is inverted, and ties need no care. Rows,
``states`` and ``lagged`` are as in ``kalman_filter``. Precisions may be complex, which
differentiates every result with respect to the noise.
"""

from typing import Any

import numpy as np

from kernwise._native.compiler import compiled, inlined
from kernwise._native.transition import fill_step
from kernwise._types import Array


@inlined
def _product(out: Array, left: Array, right: Array, size: int, width: int, add: bool) -> None:
    for i in range(size):
        for j in range(width):
            total = left[i, 0] * right[0, j]
            for k in range(1, size):
                total += left[i, k] * right[k, j]
            out[i, j] = out[i, j] + total if add else total


@inlined
def _transpose(out: Array, matrix: Array, size: int) -> None:
    for i in range(size):
        for j in range(size):
            out[i, j] = matrix[j, i]


@inlined
def _copy(out: Array, matrix: Array, size: int, width: int) -> None:
    for i in range(size):
        for j in range(width):
            out[i, j] = matrix[i, j]


@inlined
def _solve_pair(system: Array, first: Array, second: Array, size: int) -> None:
    """Solve for two square right-hand sides in place, by Gauss-Jordan elimination with pivots."""
    for k in range(size):
        for i in range(k + 1, size):
            if abs(system[i, k].real) > abs(system[k, k].real):
                for j in range(size):
                    system[i, j], system[k, j] = system[k, j], system[i, j]
                    first[i, j], first[k, j] = first[k, j], first[i, j]
                    second[i, j], second[k, j] = second[k, j], second[i, j]
        inverse = 1.0 / system[k, k]
        for j in range(size):
            system[k, j] *= inverse
            first[k, j] *= inverse
            second[k, j] *= inverse
        for i in range(size):
            if i != k:
                factor = system[i, k]
                for j in range(size):
                    system[i, j] -= factor * system[k, j]
                    first[i, j] -= factor * first[k, j]
                    second[i, j] -= factor * second[k, j]


@compiled
def chain(
    times: Array,
    scale: Array,
    lag: Array,
    keep: Array,
    take: Array,
    precision: Array,
    columns: Array,
    asked: Array,
    states: Any,
    lagged: Any,
) -> tuple[Array, Array, Array]:
    """Return the state's posterior means, covariances and transition maps at the asked times.

    The means are (asked, states, columns), and the others (asked, states, states). Each map leads
    from the asked time before.
    """
    size = len(states)
    full = size + len(lagged)
    count, kind = len(columns), precision.dtype
    means = np.zeros((len(asked), full, count), kind)
    covariances = np.zeros((len(asked), full, full), kind)
    maps = np.zeros((len(asked), full, full), kind)
    decay, work, noise = np.empty(size), np.empty(2 * size), np.zeros((full, full))
    move, moved = np.eye(full), np.eye(full)
    information, system = np.zeros((full, full), kind), np.zeros((full, full), kind)
    step, spread = np.zeros((full, full), kind), np.zeros((full, full), kind)
    one, two = np.zeros((full, full), kind), np.zeros((full, full), kind)
    shift, wide = np.zeros((full, count), kind), np.zeros((full, count), kind)
    # The map, noise and offset that lead to the next asked time, composed step by step.
    link, blur = np.zeros((full, full), kind), np.zeros((full, full), kind)
    offset = np.zeros((full, count), kind)
    row, query = len(times) - 1, len(asked) - 1
    now = max(times[row], asked[query])
    while True:
        is_row = row >= 0 and (query < 0 or times[row] >= asked[query])
        time = times[row] if is_row else asked[query] if query >= 0 else -np.inf
        if time < now:
            fill_step(now - time, size, decay, noise, work)
            now = time
            for i in range(size):
                for j in range(i, size):
                    move[i, j] = moved[j, i] = decay[j - i]
            _product(system, noise, information, full, full, False)
            for i in range(full):
                system[i, i] += 1.0
            _copy(step, move, full, full)
            _copy(spread, noise, full, full)
            _solve_pair(system, step, spread, full)
            _product(one, link, spread, full, full, False)
            _product(offset, one, shift, full, count, True)
            _transpose(two, link, full)
            _product(blur, one, two, full, full, True)
            _product(one, link, step, full, full, False)
            _copy(link, one, full, full)
            _product(one, information, step, full, full, False)
            _product(two, moved, one, full, full, False)
            for i in range(full):
                for j in range(full):
                    information[i, j] = 0.5 * (two[i, j] + two[j, i])
            _transpose(two, step, full)
            _product(wide, two, shift, full, count, False)
            _copy(shift, wide, full, count)
        if is_row:
            if full > size:  # after this row the extra state is keep * itself + take * f
                for i in range(full):
                    link[i, 0] += take[row] * link[i, size]
                    information[i, 0] += take[row] * information[i, size]
                    link[i, size] *= keep[row]
                    information[i, size] *= keep[row]
                for i in range(full):
                    information[0, i] += take[row] * information[size, i]
                    information[size, i] *= keep[row]
                information[size, size] += precision[row] * lag[row] ** 2
                information[0, size] -= precision[row] * lag[row] * scale[row]
                information[size, 0] -= precision[row] * lag[row] * scale[row]
                for c in range(count):
                    shift[0, c] += take[row] * shift[size, c]
                    shift[size, c] *= keep[row]
                    shift[size, c] -= precision[row] * lag[row] * columns[c, row]
            information[0, 0] += precision[row] * scale[row] ** 2
            for c in range(count):
                shift[0, c] += precision[row] * scale[row] * columns[c, row]
            row -= 1
            continue
        for i in range(full):
            for j in range(full):
                if query + 1 < len(asked):
                    maps[query + 1, i, j], covariances[query + 1, i, j] = link[i, j], blur[i, j]
                link[i, j], blur[i, j] = (1.0 if i == j else 0.0), 0.0
            for c in range(count):
                if query + 1 < len(asked):
                    means[query + 1, i, c] = offset[i, c]
                offset[i, c] = 0.0
        if query < 0:
            break
        query -= 1
    for query in range(1, len(asked)):
        _product(means[query], maps[query], means[query - 1], full, count, True)
        _product(one, maps[query], covariances[query - 1], full, full, False)
        _transpose(two, maps[query], full)
        _product(covariances[query], one, two, full, full, True)
    return means, covariances, maps


@compiled
def half_covariance(covariances: Array, maps: Array, readout: Array, weights: Array) -> Array:
    """Return U such that W'U + U'W is the covariance of the readouts' sums with weights W."""
    full, count = readout.shape[1], weights.shape[1]
    out = np.zeros(weights.shape, covariances.dtype)
    carried, fresh = np.zeros((full, count), out.dtype), np.zeros((full, count), out.dtype)
    for t in range(len(readout)):
        for i in range(full):
            own = covariances[t, i, 0] * 0.0
            for k in range(full):
                own += covariances[t, i, k] * readout[t, k]
            for q in range(count):
                fresh[i, q] = own * weights[t, q]
            for k in range(full):
                for q in range(count):
                    fresh[i, q] += maps[t, i, k] * carried[k, q]
            for q in range(count):
                out[t, q] += readout[t, i] * (fresh[i, q] - 0.5 * own * weights[t, q])
        carried, fresh = fresh, carried
    return out
