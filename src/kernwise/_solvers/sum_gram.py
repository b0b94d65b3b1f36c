"""The sums of a sum's rows: [B R]' Omega^-1 [B R], with the local levels' zeros left out."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from kernwise._io.rows import Block, Rows, Sums
from kernwise._io.streamed import added
from kernwise._runtime.threads import slices
from kernwise._solvers.dependence import INDEPENDENT, Dependence, Whitening
from kernwise._terms.stencils import Stencils
from kernwise._terms.sum_basis import SumBasis
from kernwise._types import Array

_HELD = 4_000_000  # numbers of a dense design at once


def cluster_members(block: Block) -> csr_array:
    """(clusters, rows), holding each row's weight."""
    entries = block.precision, (block.cluster, np.arange(len(block)))
    return csr_array(entries, (block.clusters, len(block)))


def weighted(block: Block, dependence: Dependence, values: Array) -> Array:
    """Omega^-1 times a vector. A block holds whole clusters, or whole series."""
    if dependence.correlation:
        return Whitening(block, dependence).serial_precision(values)
    if not dependence.ratio:
        return block.weighted(values)
    members = cluster_members(block)
    levels = (members @ values) * dependence.absorbed(members.sum(axis=1))
    return block.weighted(values - levels[block.cluster])


def _folded(design: csr_array, basis: SumBasis) -> csr_array:
    """With the local levels laid over each other. No row, cluster or series meets two of them."""
    local, places = basis.levels * basis.width, design.indices
    places = np.where(places < local, places % max(basis.width, 1), places - local + basis.width)
    shape = design.shape[0], design.shape[1] - local + basis.width
    return csr_array((design.data, places, design.indptr), shape)


def _product(left: Any, right: Any) -> Array:
    """left' right, for sparse matrices that may be nearly full."""
    if left.nnz * right.nnz * 60 < left.shape[0] ** 2 * left.shape[1] * right.shape[1]:
        return (left.T @ right).toarray()
    runs = slices(left.shape[0], _HELD // left.shape[1])
    return np.asarray(sum(left[rows].toarray().T @ right[rows].toarray() for rows in runs))


def _compiled_sums(basis: SumBasis, stencils: Stencils, block: Block) -> Array:
    width, local, columns = basis.width, basis.levels * basis.width, block.columns
    folded = basis.size - local + width
    upper = stencils.sums(block.x, block.precision, columns, folded)
    blocks = upper[:local, :width].reshape(basis.levels, width, width)
    upper[:local, :width] = (blocks + blocks.transpose(0, 2, 1)).reshape(local, width)
    upper[local:, width:folded] += upper[local:, width:folded].T.copy()
    beside = np.zeros((len(columns), width)), upper[local:, folded:].T
    return np.vstack([upper, np.hstack([*beside, block.weighted(columns) @ columns.T])])


def _block_sums(basis: SumBasis, dependence: Dependence, block: Block) -> Sums:
    if dependence == INDEPENDENT and (stencils := basis.stencils(block.x)):
        return _compiled_sums(basis, stencils, block), np.zeros(())
    runs = basis.runs(len(block))
    if len(runs) > 1 and dependence == INDEPENDENT:
        return reduce(added, (_block_sums(basis, dependence, block.take(rows)) for rows in runs))
    design = hstack([basis.at_rows(block.x), csr_array(block.columns.T)], "csr")
    folded = _folded(design, basis)
    if dependence.correlation:
        whitening, by_column = Whitening(block, dependence), folded.tocsc()
        parts = [
            design.T @ whitening.serial_precision(by_column[:, columns].toarray())
            for columns in slices(folded.shape[1], _HELD // len(block))
        ]
        return np.hstack(parts), np.array(whitening.logdet)
    folded = csr_array(folded * block.precision[:, None]) if block.weight is not None else folded
    sums, logdet = _product(design, folded), 0.0
    if dependence.ratio:
        members = cluster_members(block)
        totals = members.sum(axis=1)
        shared = members @ _folded(design, basis) * dependence.absorbed(totals)[:, None]
        sums -= _product(members @ design, csr_array(shared))
        logdet = np.log1p(dependence.ratio * totals).sum()
    return sums, np.array(logdet)


@dataclass(frozen=True, eq=False)
class Gram:
    blocks: Array  # (levels, width, width): each local level with itself
    cross: Array  # (levels * width, the rest)
    rest: Array  # the shared coefficients, the linear terms and y
    logdet: float  # of Omega

    @staticmethod
    def of(basis: SumBasis, rows: Rows, dependence: Dependence) -> "Gram":
        sums, logdet = rows.total(partial(_block_sums, basis.portable, dependence))
        width, local = basis.width, basis.levels * basis.width
        blocks, rest = (
            sums[:local, :width].reshape(basis.levels, width, width),
            sums[local:, width:],
        )
        cross = np.ascontiguousarray(sums[:local, width:])
        return Gram(blocks.copy(), cross, (rest + rest.T) / 2, float(logdet))

    def last_columns(self, count: int) -> Array:
        return np.vstack([self.cross[:, -count:], self.rest[:, -count:]])

    def times(self, matrix: Array) -> Array:
        """A matrix with fewer rows is taken to end in zeros."""
        local, others = matrix[: len(self.cross)], matrix[len(self.cross) :]
        own = self.blocks @ local.reshape(*self.blocks.shape[:2], matrix.shape[1])
        upper = own.reshape(local.shape) + self.cross[:, : len(others)] @ others
        return np.vstack([upper, self.cross.T @ local + self.rest[:, : len(others)] @ others])
