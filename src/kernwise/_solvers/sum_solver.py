"""The solver of a sum. A solution is its basis's coefficients, and a setting's ridge is one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from kernwise._io.rows import Block, Rows, Sums
from kernwise._kernels.questions import Evaluation, Question, inner
from kernwise._saving import saved
from kernwise._solvers.contract import BATCH, Excess, Form, Forms, Function, with_excess
from kernwise._solvers.dependence import INDEPENDENT, Dependence, Whitening
from kernwise._solvers.sum_equations import Equations
from kernwise._solvers.sum_gram import Gram, cluster_members, working_rows
from kernwise._terms.sum_basis import SumBasis, loaded
from kernwise._terms.sum_kernel import SumKernel, side_by_side
from kernwise._terms.table import DRAWS
from kernwise._types import Array, Points

_ASKED = 2_000_000  # numbers in the rows of a batch of answers


@dataclass(frozen=True, eq=False)
class SumCurve:
    basis: SumBasis
    coefficients: Array

    def __call__(self, x: Points) -> Array:
        return self.basis.values(x, self.coefficients)


@saved("further predictor")
@dataclass(frozen=True, eq=False)
class FurtherPredictor:
    """A fitted predictor other than the first. Columns that a point omits are averaged over."""

    basis: SumBasis
    coefficients: Array
    number: int

    def __call__(self, x: Points) -> Array:
        loadings = np.eye(self.basis.predictors)[self.number]
        return self.basis.values(loaded(x, loadings), self.coefficients)


def _projected(basis: SumBasis, dependence: Dependence, block: Block) -> Sums:
    """Return one block's right-hand side, and each cluster's weighted sum of y if it has clusters.

    The clusters' share is subtracted later.
    """
    serial = Whitening(block, dependence) if dependence.correlation else None
    values = serial.serial_precision(block.y) if serial else block.weighted(block.y)
    projected = np.append(basis.project(block.x, values), block.terms @ values)
    if block.cluster is None:
        return (projected,)
    return projected, np.bincount(block.cluster, values, block.clusters)


def _counted(basis: SumBasis, block: Block) -> Sums:
    x = loaded(block.x, np.ones(basis.predictors)) if basis.predictors > 1 else block.x
    return (np.append(basis.project(x, block.masses), block.masses.sum()),)


def _by_cluster(basis: SumBasis, block: Block, values: Array) -> Array:
    """[B R]' times each cluster's part of some values: (columns, clusters)."""
    members, runs = cluster_members(replace(block, weight=values)), basis.runs(len(block))
    if len(runs) == 1:
        smooth = members @ basis.at_rows(block.x)
    else:
        smooth = sum(members[:, rows] @ basis.design(block.x[rows]) for rows in runs)
    return np.hstack([smooth.toarray(), members @ block.columns.T]).T


def cluster_scores(basis: SumBasis, block: Block) -> Array:
    """[B R]' W y over each cluster, with the working rows of every predictor."""
    each = (own for own, _ in working_rows(block, INDEPENDENT))
    return np.sum([_by_cluster(basis, own, own.weighted(own.y)) for own in each], axis=0)


def _projected_clusters(basis: SumBasis, block: Block) -> Sums:
    return cluster_scores(basis, block), cluster_members(block) @ block.y


def _cluster_sums(basis: SumBasis, block: Block) -> Sums:
    return _by_cluster(basis, block, block.precision), cluster_members(block).sum(axis=1)


@dataclass(eq=False)
class _Clusters:
    """Cluster sums from which the Gram matrix follows at any ratio. A cluster may span blocks."""

    rows: Rows
    basis: SumBasis

    @cached_property
    def sums(self) -> Sums:
        """The weighted sums of [B R] over each cluster, and of the weights."""
        return self.rows.total(partial(_cluster_sums, self.basis))

    @cached_property
    def _independent(self) -> Gram:
        return Gram.of(self.basis, self.rows, INDEPENDENT)

    def gram(self, dependence: Dependence) -> Gram:
        (sums, totals), plain = self.sums, self._independent
        root = sums * np.sqrt(dependence.absorbed(totals))
        logdet = float(np.log1p(dependence.ratio * totals).sum())
        return replace(plain, rest=plain.rest - root @ root.T, logdet=logdet)

    def shares(self, dependence: Dependence) -> Array:
        """What a right-hand side loses for each unit of a cluster's weighted sum."""
        return self.sums[0][:-1] * dependence.absorbed(self.sums[1])


@saved("sum solver")
@dataclass(eq=False)
class SumSolver:
    """The solver of a sum, whose Gram matrix takes one pass over the rows and is cached.

    A right-hand side is [B H]' Omega^-1 z.
    """

    rows: Rows
    basis: SumBasis
    dependence: Dependence = INDEPENDENT
    summed: Gram | None = None
    inflated: Gram | None = None  # the Gram matrix under the fit's one model of the excess
    name: str = "sum"
    clusters: _Clusters | None = None

    most_ridges = 1
    any_kernel, cubic, common_basis = False, False, True

    @property
    def rank(self) -> int:
        return self.basis.size

    @property
    def batch(self) -> int:
        return min(max(_ASKED // self.rank, 64), BATCH)

    @property
    def most_kernels(self) -> int:
        return DRAWS

    @property
    def gram(self) -> Gram:
        if self.summed is None and self.rows.sample.clusters and not self.basis.locals:
            self.summed = self._clusters.gram(self.dependence)
        self.summed = self.summed or Gram.of(self.basis, self.rows, self.dependence)
        return self.summed

    def gram_of(self, other: SumBasis) -> Gram | None:
        """Return another basis's Gram matrix if each of its pieces is one of these, or None."""
        if self.summed is None or self.basis.locals or other.locals:
            return None
        known = {
            p.functions: own for p, own in zip(self.basis.pieces, self.basis.places, strict=True)
        }
        if any(piece.functions not in known for piece in other.pieces):
            return None
        rest = np.arange(self.rank, len(self.summed.rest))
        places = np.concatenate([*(known[piece.functions] for piece in other.pieces), rest], None)
        sums = self.summed.rest.take(places, 0).take(places, 1)
        return replace(self.summed, cross=np.empty((0, len(places))), rest=sums)

    @property
    def _clusters(self) -> _Clusters:
        self.clusters = self.clusters or _Clusters(self.rows, self.basis.portable)
        return self.clusters

    @cached_property
    def columns(self) -> Array:
        """[B R]' Omega^-1 R."""
        return self.gram.last_columns(len(self.rows.sample.terms) + 1)

    @property
    def means(self) -> Array:
        """The basis's means over the rows, weighted by mass.

        The first linear term must be a one.
        """
        if (
            (sample := self.rows.sample).weight is None
            and sample.mass is None
            and self.dependence == INDEPENDENT
            and sample.predictors == 1
        ):
            sums = self.columns[: self.rank + 1, 0]
        else:
            (sums,) = self.rows.total(partial(_counted, self.basis.portable))
        return sums[:-1] / sums[-1]

    @cached_property
    def cluster_means(self) -> Array:
        """The weighted means of [B H] in each cluster: (columns, clusters)."""
        sums, totals = self._clusters.sums
        return sums[:-1] / totals

    @property
    def rhs(self) -> Array:
        return self.columns[:-1, -1]

    @cached_property
    def coefficients(self) -> Question:
        """The question that asks for every coefficient: the basis's, then the linear terms'."""
        each, linear = np.split(np.eye(len(self.rhs)), [self.rank], axis=1)
        return Question((Evaluation(np.arange(self.rank), (), each),), linear)

    def on_coefficients(self, question: Question) -> Array:
        """Return each answer as a row that multiplies ``coefficients``."""
        return np.hstack([self.basis.rows_of(question).toarray(), question.linear])

    def for_file(self) -> "SumSolver":
        """Return a copy to save, which includes the sums only if the rows are not saved."""
        if isinstance(self.rows, Block):
            return SumSolver(self.rows, self.basis, self.dependence, name=self.name)
        return replace(self, summed=self.gram, clusters=None)

    def on(self, rows: Rows) -> "SumSolver":
        if rows is self.rows:
            return self
        return SumSolver(rows, self.basis, self.dependence, name=self.name)

    def under(self, dependence: Dependence) -> "SumSolver":
        if dependence == self.dependence:
            return self
        return SumSolver(self.rows, self.basis, dependence, name=self.name, clusters=self._clusters)

    def system(self, kernel: Any) -> "SumSystem":
        return SumSystem(self, kernel)

    def project(self, rows: Rows) -> Array:
        projected, *sums = rows.total(partial(_projected, self.basis.portable, self.dependence))
        return projected - self._clusters.shares(self.dependence) @ sums[0] if sums else projected

    def project_clusters(self, rows: Rows) -> Array:
        products, sums = rows.total(partial(_projected_clusters, self.basis.portable))
        return products[:-1] - self._clusters.shares(self.dependence) * sums

    def meat(self, excess: Excess | None) -> Gram:
        """Return the middle of the sandwich covariance, [B R]' Omega^-1 V Omega^-1 [B R]."""
        if excess is None:
            return self.gram
        if self.inflated is None:
            rows = self.rows.mapped(partial(with_excess, excess))
            self.inflated = Gram.of(self.basis, rows, INDEPENDENT)
        return self.inflated

    def covariance(self, weights: Array, joint: bool, excess: Excess | None) -> Array:
        return inner(self.meat(excess).times(weights.T)[:-1].T, weights, joint)

    def unseen(self, kernels: Sequence[Any], weights: Array) -> Form | None:
        if all(rank is None for kernel in kernels for rank in kernel.ranks):
            return None
        each = []
        for k in range(len(self.basis.pieces)):
            tails = [w * kernel.unseen(k) for w, kernel in zip(weights**0.5, kernels, strict=True)]
            each.append((joined := np.concatenate(tails, axis=1)) @ joined.T)
        local = [side_by_side([each[k] for k in self.basis.locals])] if self.basis.locals else []
        return _Unseen(self.basis, local + [each[k] for k in self.basis.shared])

    def average(self, curves: Sequence[Function], shares: Array) -> Function:
        parts = [cast(SumCurve, curve).coefficients for curve in curves]
        return SumCurve(self.basis.portable, shares @ np.array(parts))


@dataclass(eq=False)
class SumSystem:
    solver: SumSolver
    kernel: Any  # a SumKernel

    least_ridge = 0.0

    def likelihood(self, ridges: Array) -> tuple[Array, Array]:
        factors = [self.factor(ridge) for ridge in ridges.tolist()]
        rest = self.solver.rows.n - self.kernel.root.rank
        logdets = np.array([factor.equations.logdet for factor in factors]) + rest * np.log(ridges)
        logdets += self.solver.gram.logdet
        return logdets, np.array([factor.gram for factor in factors])

    def factor(self, ridge: float) -> "SumFactor":
        return SumFactor(self.solver, self.kernel, ridge)


class SumFactor:
    """A sum factorised at one setting. It works in the few coordinates of the prior's root."""

    def __init__(self, solver: SumSolver, kernel: SumKernel, ridge: float) -> None:
        self.solver, self.basis, self.root, self.ridge = solver, solver.basis, kernel.root, ridge
        self.kernel = kernel
        sums = solver.gram.reduced(self.root)
        shared = self.root.rank - len(sums.cross)
        inner_sums = sums.cross[:, :shared], sums.rest[:shared, :shared]
        self.equations = Equations(sums.blocks, *inner_sums, ridge)
        cross = np.concatenate([sums.cross[:, shared:], sums.rest[:shared, shared:]])
        if kernel.shift is not None:
            cross[:, -1] += self.root.reduce(kernel.shift[:, None])[:, 0]
        half = self.equations.half(cross)
        self.reduced = self.equations.finish(half)  # the solutions for R
        self.gram = (sums.rest[shared:, shared:] - half.T @ half) / ridge

    @cached_property
    def solutions(self) -> Array:
        return self.root.expand(self.reduced)

    def features(self, question: Question) -> Array:
        return self.root.features(self.basis.parts_of(question))

    def _forms(self, features: Array, joint: bool) -> tuple[Array, Array]:
        half = self.equations.half(features.T).T
        return features @ self.reduced, self.ridge * inner(half, half, joint)

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        return self._forms(self.features(question), joint)

    def solve(self, rhs: Array) -> tuple[Array, Array]:
        smooth, linear = self.root.reduce(rhs), rhs[self.basis.size :]
        crossed = (linear - self.reduced[:, :-1].T @ smooth) / self.ridge
        return self.root.expand(self.equations.solve(smooth)), crossed

    def reduced_weights(self, question: Question) -> Array:
        """Each answer's weights on T' times a right-hand side, as a column."""
        return self.equations.solve(self.features(question).T)

    def weights(self, question: Question) -> tuple[Array, Array]:
        smooth, count = self.root.expand(self.reduced_weights(question)).T, len(self.gram) - 1
        linear = np.hstack([-self.solutions[:, :-1].T, np.eye(count)]) / self.ridge
        return np.pad(smooth, ((0, 0), (0, count))), linear

    def cluster_means(self) -> tuple[Array, Array, Array]:
        means = self.solver.cluster_means
        return means[self.basis.size :].T, *self._forms(self.root.reduce(means).T, False)

    def mean(self, question: Question, solutions: Array) -> Array:
        return self.basis.rows_of(question) @ solutions

    def curve(self, solution: Array) -> Function:
        return SumCurve(self.basis.portable, solution)

    def error_root(self) -> Array:
        """Return a root of the coefficients' covariance given the linear terms, at unit noise."""
        return self.root.expand(self.equations.finish(np.eye(self.root.rank)))

    def trace(self) -> float:
        return float(self.equations.edf.sum())

    @cached_property
    def edf(self) -> Array:
        """The degrees of freedom of each term."""
        roots = self.kernel.roots
        basis, each, found = self.basis, self.equations.edf, np.zeros(len(roots))
        local, *shared = self.root.segments
        found[basis.shared] = [each[segment.reduced].sum() for segment in shared]
        if basis.locals:
            totals = each[local.reduced].reshape(basis.levels, -1).sum(axis=0)
            ends = np.cumsum([roots[k].shape[1] for k in basis.locals])
            found[basis.locals] = [part.sum() for part in np.split(totals, ends[:-1])]
        return found

    def sandwich(self, excess: Excess | None) -> Forms:
        if excess is None:
            return _WorkingSandwich(self)
        return _Sandwich(self, self.solver.meat(excess).reduced(self.root))


@dataclass(eq=False)
class _WorkingSandwich:
    """The sandwich forms under the working noise model.

    There T'GT is A less the ridge, so the rows' sums are not needed again.
    """

    factor: SumFactor

    @cached_property
    def gram(self) -> Array:
        factor = self.factor
        return (factor.gram - factor.reduced.T @ factor.reduced) / factor.ridge

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        factor, features = self.factor, self.factor.features(question)
        weights = factor.equations.solve(features.T).T
        return weights @ factor.reduced, inner(features - factor.ridge * weights, weights, joint)


@dataclass(eq=False)
class _Sandwich:
    factor: SumFactor
    meat: Gram  # in the coordinates of the root

    @cached_property
    def _solved(self) -> Array:
        """C^-1 R, as a combination of [BT R]."""
        reduced = self.factor.reduced
        return np.vstack([-reduced, np.eye(reduced.shape[1])]) / self.factor.ridge

    @cached_property
    def gram(self) -> Array:
        return self._solved.T @ self.meat.times(self._solved)

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        weights = self.factor.reduced_weights(question)
        product = self.meat.times(weights).T
        return product @ self._solved, inner(product[:, : len(weights)], weights.T, joint)


@dataclass(frozen=True, eq=False)
class _Unseen:
    """The prior covariance of the columns that were cut, averaged over the settings."""

    basis: SumBasis
    covariances: list[Array]  # for each segment, the covariance of one level

    def __call__(self, question: Question, joint: bool) -> Array:
        count, total = len(question), np.zeros((len(question),) * (1 + joint))
        for part, covariance in zip(self.basis.parts_of(question), self.covariances, strict=True):
            if not covariance.any():
                continue
            product = part @ covariance
            if joint:
                total += part.reshape(count, -1) @ product.reshape(count, -1).T
            else:
                total += (part * product).sum(axis=1).reshape(count, -1).sum(axis=1)
        return total
