"""What the two exact solvers share: a right-hand side is the response itself, whitened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kernwise._io.rows import Block, Rows
from kernwise._kernels.questions import Kernel, inner
from kernwise._solvers.contract import Excess, Function, averaged
from kernwise._solvers.dependence import INDEPENDENT, Dependence, Whitening
from kernwise._types import Array


@dataclass(frozen=True, eq=False)
class ExactSolver:
    rows: Block
    dependence: Dependence = INDEPENDENT

    rank, common_basis = None, False

    @property
    def order(self) -> Array | slice:
        """The order in which the solver takes the rows."""
        return slice(None)

    @property
    def block(self) -> Block:
        """The rows, arranged in ``order``."""
        return self.rows

    @cached_property
    def whiten(self) -> Whitening:
        return Whitening(self.block, self.dependence)

    @cached_property
    def columns(self) -> Array:
        """The whitened matrix R: the linear terms and then y, as columns."""
        return self.whiten(self.block.columns.T)

    @property
    def rhs(self) -> Array:
        return self.columns[:, -1]

    def on(self, rows: Rows) -> Self:
        assert isinstance(rows, Block)
        return replace(self, rows=rows)

    def under(self, dependence: Dependence) -> Self:
        return self if dependence == self.dependence else replace(self, dependence=dependence)

    def project(self, rows: Rows) -> Array:
        assert isinstance(rows, Block)
        return self.whiten(rows.y[self.order, None])[:, 0]

    def project_clusters(self, rows: Rows) -> Array:
        assert isinstance(rows, Block)
        apart = np.zeros((len(rows), rows.clusters))
        apart[np.arange(len(rows)), rows.cluster] = rows.y
        return self.whiten(apart[self.order])

    def excess(self, excess: Excess | None) -> Array:
        return np.ones(len(self.block)) if excess is None else excess(self.block)

    def covariance(self, weights: Array, joint: bool, excess: Excess | None) -> Array:
        return inner(weights * self.excess(excess), weights, joint)

    def unseen(self, kernels: Sequence[Kernel], weights: Array) -> None:
        return None

    def average(self, curves: Sequence[Function], shares: Array) -> Function:
        return averaged(curves, shares)
