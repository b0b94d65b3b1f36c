"""Means of basis functions over intervals of one input, by piecewise Gauss-Legendre quadrature."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from kernwise._runtime.threads import slices
from kernwise._terms.basis import Basis
from kernwise._types import Array

_NODES, _MASSES = np.polynomial.legendre.leggauss(3)  # exact for a cubic
_POINT = 1e-7  # an interval this short, in ranges, equals its midpoint up to rounding
_AT_ONCE = 2_000_000  # the most basis values computed at once


def _integrals(basis: Basis, column: int, ends: Array, order: int) -> Array:
    """Integrate the basis from the first of the sorted ``ends`` to each: (len(ends), size)."""
    seams = basis.seams(column, ends[0], ends[-1])
    cuts = np.union1d(ends, seams[(seams > ends[0]) & (seams < ends[-1])])
    halves, found = np.diff(cuts)[:, None] / 2, np.zeros((len(ends), basis.size))
    for some in slices(len(halves), _AT_ONCE // (3 * basis.size)):
        nodes = (cuts[:-1][some, None] + halves[some] * (1 + _NODES)).ravel()
        after = ends.searchsorted(cuts[:-1][some], "right").repeat(3)
        entries = (halves[some] * _MASSES).ravel(), (after - after[0], np.arange(len(nodes)))
        found[after[0] : after[-1] + 1] += csr_array(entries) @ basis.factor(column, nodes, order)
    return found.cumsum(axis=0)


def window_means(basis: Basis, column: int, starts: Array, lengths: Array, order: int) -> Any:
    """Return ``Basis.factor`` averaged over intervals. A length of NaN stands for a point."""
    at_middle, parts = basis.factor(column, starts + np.nan_to_num(lengths) / 2, order), []
    if not (lengths > _POINT).any():
        return at_middle
    for rows in slices(len(starts), _AT_ONCE // basis.size):
        means = at_middle[rows].toarray() if issparse(at_middle) else at_middle[rows]
        if (long := lengths[rows] > _POINT).any():
            start, length = starts[rows][long], lengths[rows][long]
            ends, codes = np.unique([start, start + length], return_inverse=True)
            before, after = _integrals(basis, column, ends, order)[codes.reshape(2, -1)]
            means[long] = (after - before) / length[:, None]
        parts.append(csr_array(means) if issparse(at_middle) else means)
    return vstack(parts, "csr") if issparse(at_middle) else np.vstack(parts)
