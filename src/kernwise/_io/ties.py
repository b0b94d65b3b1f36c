"""Rounded measurements repeat, and the kernel need be evaluated only once at each distinct x."""

from dataclasses import dataclass

import numpy as np

from kernwise._io.rows import group_sums
from kernwise._types import Array, Points

_WORTHWHILE = 4096  # rows
_GLANCE = 4000  # rows of a long column that are searched for ties
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing


def may_be_tied(values: Array) -> bool:
    """Return False if a long column surely has few ties, which is quicker than sorting it.

    All the rows that a hash picks are compared, and so are some that are evenly spaced. The first
    finds many small ties, and the second a few large ones.
    """
    if len(values) < 5 * _GLANCE:
        return True
    hashed = values[values.view(np.uint64) * _SCRAMBLE < np.uint64(2**64 * _GLANCE // len(values))]
    spaced = values[:: len(values) // _GLANCE]
    return not all(np.diff(np.sort(own)).all() for own in (hashed, spaced))


@dataclass(frozen=True, eq=False)
class Ties:
    distinct: Array
    codes: Array  # each row's place among the distinct

    @staticmethod
    def among(x: Points) -> "Ties | None":
        """Find the distinct rows of x. Return None unless x is long and they save a fifth of it."""
        if not isinstance(x, np.ndarray) or len(x) < _WORTHWHILE:
            return None
        if np.diff(np.sort(x[:: len(x) // 1000], axis=0), axis=0).all(axis=0).any():
            return None  # an input is continuous
        key = np.einsum("ij,j->i", x, np.exp(np.sin(np.arange(x.shape[1]))))
        keys, codes = np.unique(key, return_inverse=True)
        if len(keys) > 0.8 * len(x):
            return None
        distinct = np.empty((len(keys), x.shape[1]))
        distinct[codes] = x
        return Ties(distinct, codes) if (distinct[codes] == x).all() else None

    def sums(self, values: Array) -> Array:
        """Sum values over tied rows, from shape (q, rows) to (q, distinct)."""
        return group_sums(self.codes, values.T, len(self.distinct)).T
