"""Sums of a point kernel over bags: tiled, threaded, and never holding all pairs of points."""

import numpy as np

from kernwise._io.bags import in_runs
from kernwise._io.rows import Block
from kernwise._kernels.stationary import WORTH_COMPILING, Stationary
from kernwise._runtime.threads import in_order, slices
from kernwise._types import Array

_COLUMNS = 4096  # the most points on the column side of a tile
_PAIRS = 8_000_000  # pairs of points in one task


def _runs(starts: Array, rows: slice) -> tuple[int, Array]:
    """The first bag that some rows touch, and the edges of the bags within those rows."""
    first, last = (
        np.searchsorted(starts, rows.start, "right") - 1,
        np.searchsorted(starts, rows.stop),
    )
    return int(first), starts[first : last + 1].clip(rows.start, rows.stop)


class _Sums:
    """Weighted sums over a block's bags, against tiles of other points."""

    def __init__(self, kernel: Stationary, block: Block, pairs: float) -> None:
        self.block, self.starts = in_runs(block)
        self._kernel, self._compiled = kernel, pairs >= WORTH_COMPILING
        self._factor, self._polynomial = kernel.compiled_form()
        self._weights = np.ascontiguousarray(self.block.precision)
        self._points = np.ascontiguousarray(self.block.x * self._factor)

    def __call__(self, rows: slice, others: Array) -> tuple[int, Array]:
        first, edges = _runs(self.starts, rows)
        if not self._compiled:
            values = self._kernel.matrix(self.block.x[rows], others) * self._weights[rows, None]
            return first, _summed(values.T, edges - rows.start).T
        from kernwise._native.pairs import kernel_sums, pack

        sums = kernel_sums(
            self._points, self._weights, edges, pack(others * self._factor), self._polynomial
        )
        return first, sums[:, : len(others)]


def _summed(values: Array, edges: Array) -> Array:
    """Sum the columns between consecutive ``edges``. An empty run sums to zero."""
    return np.add.reduceat(values, edges[:-1], axis=1) * (np.diff(edges) > 0)


def landmark_sums(kernel: Stationary, block: Block, landmarks: Array) -> Array:
    """Return each bag's weighted sum of the kernel at each landmark: (bags, landmarks)."""
    sums, out = (
        _Sums(kernel, block, len(block) * len(landmarks)),
        np.zeros((block.clusters, len(landmarks))),
    )
    tiles = slices(len(block), _PAIRS // len(landmarks))
    for first, part in in_order(lambda rows: sums(rows, landmarks), tiles, "Embedding"):
        out[first : first + len(part)] += part
    return out


def bag_gram(kernel: Stationary, left: Block, right: Block | None = None) -> Array:
    """Return the weighted sum of the kernel over each pair of bags: (left bags, right bags).

    Without ``right``, the bags of ``left`` are paired with themselves.
    """
    symmetric = right is None
    sums = _Sums(kernel, left, len(left) * len(left if right is None else right))
    other, starts = (sums.block, sums.starts) if right is None else in_runs(right)
    weights = other.precision
    height = (
        min(_PAIRS // _COLUMNS, max(len(left) // 32, 256))
        if symmetric
        else _PAIRS // min(_COLUMNS, len(other))
    )
    tasks = []
    for rows in slices(len(left), height):
        start = rows.stop if symmetric else 0
        tasks += [(rows, rows)] if symmetric else []
        tasks += [
            (rows, slice(s.start + start, s.stop + start))
            for s in slices(len(other) - start, _COLUMNS)
        ]

    def tile(task: tuple[slice, slice]) -> tuple[int, int, Array]:
        rows, columns = task
        (top, values), (side, edges) = sums(rows, other.x[columns]), _runs(starts, columns)
        share = 0.5 if symmetric and rows == columns else 1.0
        return top, side, _summed(values * (share * weights[columns]), edges - columns.start)

    gram = np.zeros((left.clusters, other.clusters))
    for top, side, part in in_order(tile, tasks, "Gram matrix"):
        gram[top : top + part.shape[0], side : side + part.shape[1]] += part
    return gram + gram.T if symmetric else gram
