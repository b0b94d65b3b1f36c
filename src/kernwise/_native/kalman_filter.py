"""The likelihood of a state-space model, for eight ridges at a time.

Row i observes scale[i] f(t_i) - lag[i] s[i - 1] plus white noise whose variance is the ridge,
where s[i] = keep[i] s[i - 1] + take[i] f(t_i) follows the whitening of serial noise.
The lengths of ``states`` and ``lagged`` give the number of Matérn states, and whether one more
state holds s. As tuples they fix the loops at compile time. As arrays they share one compilation.
"""

import math
from typing import Any

import numpy as np

from kernwise._native.compiler import compiled, inlined
from kernwise._native.lanes import WIDTH, load, splat, store
from kernwise._native.transition import fill_step
from kernwise._types import Array


@inlined
def _advance(values: Array, start: int, stride: int, size: int, decay: Array) -> None:
    """Multiply a strided vector by the transition, in place."""
    for i in range(size):
        total = load(values, start + i * stride) * decay[0]
        for j in range(i + 1, size):
            total += load(values, start + j * stride) * decay[j - i]
        store(values, start + i * stride, total)


@inlined
def _observe(values: Array, start: int, size: int, full: int, scale: float, lag: float) -> Any:
    seen = load(values, start) * scale
    return seen - load(values, start + size * WIDTH) * lag if full > size else seen


@inlined
def _remember(values: Array, memory: int, source: int, keep: float, take: float) -> None:
    store(values, memory, load(values, memory) * keep + load(values, source) * take)


@compiled
def likelihood(
    times: Array,
    scale: Array,
    lag: Array,
    keep: Array,
    take: Array,
    columns: Array,
    ridges: Array,
    states: Any,
    lagged: Any,
) -> tuple[Array, Array]:
    """log det C and R' C^-1 R for each ridge, where ``columns`` is R', whitened."""
    size = len(states)
    full = size + len(lagged)
    count, groups, row = len(columns), len(ridges) // WIDTH, full * WIDTH
    decay, noise, work = np.empty(size), np.empty((size, size)), np.empty(2 * size)
    covariances = np.zeros((groups, full, full, WIDTH))
    means = np.zeros((groups, count, full, WIDTH))
    grams = np.zeros((groups, count, count, WIDTH))
    gain, errors = np.empty(row), np.empty(count * WIDTH)
    product, logdet = np.ones(len(ridges)), np.zeros(len(ridges))
    previous = -np.inf
    for t in range(len(times)):
        fill_step(times[t] - previous, size, decay, noise, work)
        previous = times[t]
        now, before = scale[t], lag[t]
        for group in range(groups):
            at = group * full * row
            for i in range(full):
                _advance(covariances, at + i * WIDTH, row, size, decay)
            for i in range(full):
                _advance(covariances, at + i * row, WIDTH, size, decay)
            for i in range(size):
                for j in range(size):
                    cell = at + i * row + j * WIDTH
                    store(covariances, cell, load(covariances, cell) + noise[i, j])
            for i in range(full):
                store(gain, i * WIDTH, _observe(covariances, at + i * row, size, full, now, before))
            variance = _observe(gain, 0, size, full, now, before) + load(ridges, group * WIDTH)
            precision = splat(1.0) / variance
            store(product, group * WIDTH, load(product, group * WIDTH) * variance)
            for i in range(full):
                share = load(gain, i * WIDTH) * precision
                for j in range(i, full):
                    cell = at + i * row + j * WIDTH
                    value = load(covariances, cell) - share * load(gain, j * WIDTH)
                    store(covariances, cell, value)
                    store(covariances, at + j * row + i * WIDTH, value)
            for c in range(count):
                mean = (group * count + c) * row
                _advance(means, mean, WIDTH, size, decay)
                error = columns[c, t] - _observe(means, mean, size, full, now, before)
                store(errors, c * WIDTH, error)
                error *= precision
                for i in range(full):
                    cell = mean + i * WIDTH
                    store(means, cell, load(means, cell) + error * load(gain, i * WIDTH))
                if full > size:
                    _remember(means, mean + size * WIDTH, mean, keep[t], take[t])
                for other in range(c + 1):
                    cell = ((group * count + c) * count + other) * WIDTH
                    store(grams, cell, load(grams, cell) + error * load(errors, other * WIDTH))
            if full > size:
                for i in range(full):
                    cell = at + i * WIDTH
                    _remember(covariances, cell + size * row, cell, keep[t], take[t])
                for i in range(full):
                    cell = at + i * row
                    _remember(covariances, cell + size * WIDTH, cell, keep[t], take[t])
        if t % 12 == 11 or t == len(times) - 1:  # one logarithm serves twelve rows
            for r in range(len(ridges)):
                logdet[r] += math.log(product[r])
                product[r] = 1.0
    gram = np.empty((len(ridges), count, count))
    for r in range(len(ridges)):
        for i in range(count):
            for j in range(i + 1):
                gram[r, i, j] = gram[r, j, i] = grams[r // WIDTH, i, j, r % WIDTH]
    return logdet, gram
