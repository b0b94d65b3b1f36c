"""The Gram matrix of a sum, [B R]' Omega^-1 [B R], without the zeros between local levels."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from kernwise._io.rows import Block, Rows, Sums
from kernwise._io.streamed import added
from kernwise._runtime.threads import slices
from kernwise._saving import saved
from kernwise._solvers.dependence import INDEPENDENT, Dependence, Whitening
from kernwise._terms import cell_sums
from kernwise._terms.splines import EQUAL_CUBICS
from kernwise._terms.stencils import Stencils
from kernwise._terms.sum_basis import SumBasis, loaded
from kernwise._terms.sum_kernel import BlockRoot, by_level
from kernwise._types import Array

_AT_ONCE = 4_000_000  # the most entries of a dense design that are held at once
_SPARSE = 300  # coefficients, beyond which it pays to skip a design's zeros


def cluster_members(block: Block) -> csr_array:
    """Return the sparse membership matrix, (clusters, rows), holding the rows' weights."""
    entries = block.precision, (block.cluster, np.arange(len(block)))
    return csr_array(entries, (block.clusters, len(block)))


def _folded(design: csr_array, basis: SumBasis) -> csr_array:
    """Map all local levels onto the same columns, since no row, cluster or series meets two."""
    local, places = basis.levels * basis.width, design.indices
    places = np.where(places < local, places % max(basis.width, 1), places - local + basis.width)
    shape = design.shape[0], design.shape[1] - local + basis.width
    return csr_array((design.data, places, design.indptr), shape)


def _product(left: Any, right: Any) -> Array:
    """left' right, for sparse matrices that may be nearly full."""
    if left.nnz * right.nnz * 60 < left.shape[0] ** 2 * left.shape[1] * right.shape[1]:
        return (left.T @ right).toarray()
    runs = slices(left.shape[0], _AT_ONCE // left.shape[1])
    return np.asarray(sum(left[rows].toarray().T @ right[rows].toarray() for rows in runs))


def _compiled_sums(basis: SumBasis, stencils: Stencils, block: Block) -> Array:
    width, local, size = basis.width, basis.levels * basis.width, basis.size
    folded = size - local + width
    sums = stencils.sums(block.x, block.weight, block.terms, block.y, folded)
    blocks = sums[:local, :width].reshape(basis.levels, width, width)
    sums[:local, :width] = (blocks + blocks.mT).reshape(local, width)
    sums[size:, folded:] = block.column_products()
    return sums


def _dense_sums(basis: SumBasis, dependence: Dependence, block: Block) -> Sums:
    whitening = Whitening(block, dependence)
    design = whitening(np.hstack([basis.at_rows(block.x).toarray(), block.columns.T]))
    return design.T @ design, np.array(whitening.logdet)


def _sparse_sums(design: csr_array, block: Block) -> Array:
    weighted = design.copy()
    weighted.data *= np.repeat(block.precision, np.diff(design.indptr))
    cross = weighted.T @ block.columns.T
    return np.block([[_product(design, weighted), cross], [cross.T, block.column_products()]])


def working_rows(block: Block, dependence: Dependence) -> list[tuple[Block, Dependence]]:
    """Return a weighted least-squares block for each predictor, with its noise's dependence.

    Only the first predictor's rows may be dependent.
    """
    found = [(replace(block, further=None), dependence)]
    for own in () if block.further is None else block.further.transpose(1, 2, 0):
        y, weight, loadings = own[0], own[1], own[2:].T
        x, terms = loaded(block.x, loadings), block.terms * loadings[:, 0]
        found.append((replace(found[0][0], x=x, terms=terms, y=y, weight=weight), INDEPENDENT))
    return found


def _all_sums(basis: SumBasis, dependence: Dependence, block: Block) -> Sums:
    each = (_block_sums(basis, own, rows) for rows, own in working_rows(block, dependence))
    return reduce(added, each)


def _block_sums(basis: SumBasis, dependence: Dependence, block: Block) -> Sums:
    if dependence == INDEPENDENT and (own := basis.equal_cells(block.x)):
        places, cells, reached = own
        used = np.append(reached, basis.size + np.arange(len(block.terms) + 1))
        sums = np.zeros((used[-1] + 1,) * 2)
        sums[used[:, None], used] = cell_sums.gram(places, cells, block, EQUAL_CUBICS)
        return sums, np.zeros(())
    if dependence == INDEPENDENT and (stencils := basis.stencils(block.x)):
        return _compiled_sums(basis, stencils, block), np.zeros(())
    runs = basis.runs(len(block))
    if len(runs) > 1 and dependence == INDEPENDENT:
        return reduce(added, (_block_sums(basis, dependence, block.take(rows)) for rows in runs))
    sparse = dependence == INDEPENDENT and basis.size > _SPARSE
    if not (basis.locals or sparse) and len(block) * basis.size <= _AT_ONCE:
        return _dense_sums(basis, dependence, block)
    if sparse and not basis.locals:
        return _sparse_sums(basis.at_rows(block.x), block), np.zeros(())
    design = hstack([basis.at_rows(block.x), csr_array(block.columns.T)], "csr")
    folded = _folded(design, basis)
    if dependence.correlation:
        whitening, by_column = Whitening(block, dependence), folded.tocsc()
        parts = [
            design.T @ whitening.serial_precision(by_column[:, columns].toarray())
            for columns in slices(folded.shape[1], _AT_ONCE // len(block))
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


@saved("sums of a basis")
@dataclass(frozen=True, eq=False)
class Gram:
    blocks: Array  # (levels, width, width): each local level with itself
    cross: Array  # (levels * width, the rest)
    rest: Array  # the shared coefficients, the linear terms and y
    logdet: float  # log det Omega

    @staticmethod
    def of(basis: SumBasis, rows: Rows, dependence: Dependence) -> "Gram":
        sums, logdet = rows.total(partial(_all_sums, basis.portable, dependence))
        width, local = basis.width, basis.levels * basis.width
        blocks, rest = (
            sums[:local, :width].reshape(basis.levels, width, width),
            sums[local:, width:],
        )
        cross = np.ascontiguousarray(sums[:local, width:])
        rest = rest if dependence == INDEPENDENT else (rest + rest.T) / 2
        return Gram(blocks.copy(), cross, rest, float(logdet))

    def reduced(self, root: BlockRoot) -> "Gram":
        """Return T'GT for the root T, bordered by the linear terms and y."""
        start, (local, *shared) = len(self.cross), root.segments
        first, count = local.reduced.stop, len(self.rest) + start - root.size
        # Only the blocks from the diagonal rightward are worked out.
        rows = np.empty((root.rank - first + count, len(self.rest)))
        rest, cross = np.empty((len(rows),) * 2), np.empty((start, len(rows)))
        for coefficients, reduced, levels, own in shared:
            run = slice(coefficients.start - start, coefficients.stop - start)
            place = slice(reduced.start - first, reduced.stop - first)
            rows[place, run.start :] = by_level(own.T, levels, self.rest[run, run.start :])
            rest[place, : place.stop] = block = by_level(own.T, levels, rows[: place.stop, run].T)
            rest[: place.start, place] = block[:, : place.start].T
            if start:
                cross[:, place] = by_level(own.T, levels, self.cross[:, run].T).T
        rows[-count:, -count:] = self.rest[-count:, -count:]
        rest[:, -count:], rest[-count:] = rows[:, -count:], rows[:, -count:].T
        if not start:
            return Gram(self.blocks, cross, rest, self.logdet)
        cross[:, -count:] = self.cross[:, -count:]
        cross = by_level(local.root.T, local.levels, cross)
        return Gram(local.root.T @ self.blocks @ local.root, cross, rest, self.logdet)

    def last_columns(self, count: int) -> Array:
        return np.vstack([self.cross[:, -count:], self.rest[:, -count:]])

    def times(self, matrix: Array) -> Array:
        """Multiply the Gram matrix by ``matrix``, whose missing last rows count as zeros."""
        if not len(self.cross):
            used = np.flatnonzero(matrix.any(axis=1))  # often only one term's rows are nonzero
            run = slice(used[0], used[-1] + 1) if len(used) else slice(0)
            return self.rest[:, run] @ matrix[run]
        local, others = matrix[: len(self.cross)], matrix[len(self.cross) :]
        own = self.blocks @ local.reshape(*self.blocks.shape[:2], matrix.shape[1])
        upper = own.reshape(local.shape) + self.cross[:, : len(others)] @ others
        return np.vstack([upper, self.cross.T @ local + self.rest[:, : len(others)] @ others])
