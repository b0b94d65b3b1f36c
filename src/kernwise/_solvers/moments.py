"""Rows reduced to sums over a basis B: all that the grid and Nyström solvers keep of them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from kernwise._io.rows import Block, Rows, Sums, group_sums
from kernwise._kernels.landmarks import Landmarks
from kernwise._kernels.questions import Kernel, Question
from kernwise._runtime.threads import in_order, slices
from kernwise._saving import saved
from kernwise._solvers.dependence import INDEPENDENT, Dependence, Whitening
from kernwise._types import Array, Points

_TILE = 2048  # rows of the design held at once


class FeatureBasis(Protocol):
    """Functions that span f at the training rows."""

    @property
    def size(self) -> int: ...

    @property
    def name(self) -> str: ...

    def condensed(self, question: Question) -> Question:
        """The same question on fewer points, where the basis can interpolate a long sum."""

    def design(self, x: Points) -> Array:
        """Return the design matrix B at some rows: (rows, size)."""

    def project(self, x: Points, values: Array) -> Array:
        """Return B' times ``values``, which has one entry per row."""

    def evaluate(self, coefficients: Array, x: Points) -> Array:
        """Return B times ``coefficients``, which is the function's value at each row."""

    def gram(self, block: Block) -> Sums:
        """Return the Gram matrix [B R]' diag(weight) [B R], as a tuple of one."""

    def features(self, kernel: Kernel) -> tuple[Landmarks, Array]:
        """Landmarks, and the matrix that turns B into their features."""


def tiled_gram(basis: FeatureBasis, block: Block) -> Sums:
    """[B R]' diag(weight) [B R], a tile of rows at a time."""

    def tile(rows: slice) -> Sums:
        part = block.take(rows)
        whiten = Whitening(part, INDEPENDENT)
        design, columns = whiten(basis.design(part.x)), whiten(part.columns.T)
        return design.T @ design, columns.T @ design, columns.T @ columns

    parts = in_order(tile, slices(len(block), _TILE), "Summing rows")
    sums = next(parts)
    for part in parts:
        for total, addend in zip(sums, part, strict=True):
            total += addend
    return (np.block([[sums[0], sums[1].T], [sums[1], sums[2]]]),)


def _serial_gram(basis: FeatureBasis, block: Block, whiten: Whitening) -> Array:
    """[B R]' Omega^-1 [B R]. Each tile starts from the state in which the last one ended."""
    width = basis.size + len(block.terms) + 1
    gram, state = np.zeros((width, width)), np.zeros(width)
    for rows in slices(len(block), _TILE):
        part = block.take(rows)
        white, state = whiten.run(np.hstack([basis.design(part.x), part.columns.T]), rows, state)
        gram += white.T @ white
    return gram


def cluster_sums(basis: FeatureBasis, block: Block) -> Sums:
    """Return each cluster's weighted sums of the columns of [B R], and its total weight."""
    assert block.cluster is not None

    def tile(rows: slice) -> tuple[Array, Array]:
        part = block.take(rows)
        present, codes = np.unique(np.asarray(part.cluster), return_inverse=True)
        values = np.hstack([basis.design(part.x), part.columns.T]) * part.precision[:, None]
        return present, group_sums(codes, values, len(present))

    sums = np.zeros((block.clusters, basis.size + len(block.terms) + 1))
    for present, part in in_order(tile, slices(len(block), _TILE), "Summing clusters"):
        sums[present] += part
    return sums, np.bincount(block.cluster, block.precision, block.clusters)


def _project(basis: FeatureBasis, dependence: Dependence, block: Block) -> Sums:
    if dependence.correlation:
        values = Whitening(block, dependence).serial_precision(block.y)
    else:
        values = block.weighted(block.y)
    projected = np.concatenate([basis.project(block.x, values), block.terms @ values])
    if block.cluster is None:
        return (projected,)
    return projected, np.bincount(block.cluster, values, block.clusters)


def _times_y(block: Block) -> Block:
    return replace(block, weight=block.weighted(block.y))


@saved("moments")
@dataclass(frozen=True, eq=False)
class Moments:
    """The Gram matrix of [B R]. Cluster sums are kept apart, to apply any variance ratio later."""

    gram: Array
    logdet: float = 0.0
    sums: Array | None = None  # (clusters, columns)
    totals: Array | None = None

    @staticmethod
    def of(basis: FeatureBasis, rows: Rows, dependence: Dependence) -> "Moments":
        if dependence.correlation:
            assert isinstance(rows, Block)
            whiten = Whitening(rows, dependence)
            return Moments(_serial_gram(basis, rows, whiten), whiten.logdet)
        (gram,) = rows.total(basis.gram)
        if not rows.sample.clusters:
            return Moments(gram)
        return Moments(gram, 0.0, *rows.total(partial(cluster_sums, basis)))

    def under(self, dependence: Dependence) -> tuple[Array, float]:
        """[B R]' Omega^-1 [B R] and log det Omega."""
        if self.sums is None or self.totals is None:
            return self.gram, self.logdet
        shared = self.sums.T * dependence.absorbed(self.totals) @ self.sums
        return self.gram - shared, float(np.log1p(dependence.ratio * self.totals).sum())

    def project(self, basis: FeatureBasis, rows: Rows, dependence: Dependence) -> Array:
        """[B H]' Omega^-1 y for the same rows with another y."""
        projected, *by_cluster = rows.total(partial(_project, basis, dependence))
        if self.sums is None or self.totals is None:
            return projected
        return projected - (dependence.absorbed(self.totals) * by_cluster[0]) @ self.sums[:, :-1]

    def project_clusters(self, basis: FeatureBasis, rows: Rows, dependence: Dependence) -> Array:
        """Return ``project`` of each cluster's part of y: (columns, clusters)."""
        assert self.sums is not None and self.totals is not None
        products, sums = rows.mapped(_times_y).total(partial(cluster_sums, basis))
        return (products - self.sums * (dependence.absorbed(self.totals) * sums)[:, None])[:, :-1].T
