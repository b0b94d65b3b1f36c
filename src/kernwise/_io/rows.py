"""Rows as a source: whatever holds them can sum a function over its blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.linalg import lapack

from kernwise._saving import saved
from kernwise._types import Array, Points

SAMPLE = 200_000  # rows that stand for a longer table wherever a rough figure will do
_RUN = 16  # the sample takes neighbouring rows together, so serial correlation shows in it
SERIES_GAP = 2.0  # times that are further apart belong to separate series
_MANY = 30  # columns, beyond which a Cholesky factor is tried first
_GOLDEN = (5**0.5 - 1) / 2

OPTIONAL = (
    "weight",
    "cluster",
    "clock",
    "size",
    "offset",
    "excess",
    "mass",
    "side",
    "stratum",
    "further",
)
Sums = tuple[Array, ...]


def sample_positions(count: int) -> Array:
    """Return the positions of a long table's sample, the same for any partition of it."""
    runs = SAMPLE // _RUN
    edges = np.arange(runs + 1) * count // runs
    slack = np.diff(edges) - _RUN + 1
    starts = edges[:-1] + (slack * (np.arange(runs) * _GOLDEN % 1)).astype(np.intp)
    return (starts[:, None] + np.arange(_RUN)).ravel()


class Rows(Protocol):
    """Training rows, in memory or not."""

    @property
    def n(self) -> float:
        """The number of observations, as every formula counts it."""

    @property
    def sample(self) -> "Block":
        """Up to SAMPLE of the rows, in memory."""

    def total(self, function: Callable[["Block"], Sums]) -> Sums:
        """Sum a function of blocks, in a fixed order."""

    def mapped(self, function: Callable[["Block"], "Block"]) -> "Rows":
        """The rows with each block changed."""


@saved("rows")
@dataclass(frozen=True, eq=False)
class Block:
    """Rows in memory."""

    x: Points  # (rows, d), scaled
    terms: Array  # (p, rows): the unpenalised columns
    y: Array
    weight: Array | None = None  # precisions
    cluster: Array | None = None  # codes from 0 to clusters - 1
    clusters: int = 0
    count: float | None = None  # n, where rows stand for repeats
    clock: Array | None = None  # along which serial noise runs, unless that is the first input
    size: Array | None = None  # trials or exposure, to which the mean of y is proportional
    offset: Array | None = None  # added to the predictor
    excess: Array | None = None  # the noise's variance, over the one that the weight implies
    mass: Array | None = None  # how much each row counts in an average over the data

    side: Array | None = None  # each row's stratum in a survey, as a code
    stratum: Array | None = None  # of a survey, by number
    # Working rows for each predictor after the first: (rows, those, 2 + predictors). Each holds a
    # response, its weight, and the loadings of the predictors whose sum it measures.
    further: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def predictors(self) -> int:
        return 1 if self.further is None else 1 + self.further.shape[1]

    @property
    def n(self) -> float:
        return len(self) if self.count is None else self.count

    @property
    def precision(self) -> Array:
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def own_precision(self) -> Array:
        """The precision of each row's noise, which a weight that counts repeats overstates."""
        return self.precision if self.excess is None else self.precision / self.excess

    @property
    def masses(self) -> Array:
        return np.ones(len(self)) if self.mass is None else self.mass

    @property
    def shares(self) -> Array:
        """Each row's weight in an average over the block. The weights sum to one."""
        return self.masses / self.masses.sum()

    @property
    def optional(self) -> dict[str, Any]:
        """The optional columns that this block has, by name."""
        return {name: values for name in OPTIONAL if (values := getattr(self, name)) is not None}

    @property
    def gaps(self) -> Array:
        """The time from each row to the next, which is infinite where another series starts."""
        gaps = np.diff(self.x[:, 0] if self.clock is None else self.clock)
        return gaps if self.clock is None else np.where(gaps > SERIES_GAP, np.inf, gaps)

    @property
    def columns(self) -> Array:
        """The matrix R', shape (p + 1, rows): the unpenalised columns, and then y."""
        return np.vstack([self.terms, self.y])

    @property
    def sample(self) -> "Block":
        return self if len(self) <= SAMPLE else self._sample

    @cached_property
    def _sample(self) -> "Block":
        return self.take(sample_positions(len(self)))

    def total(self, function: Callable[["Block"], Sums]) -> Sums:
        return function(self)

    def mapped(self, function: Callable[["Block"], "Block"]) -> "Block":
        return function(self)

    def weighted(self, values: Array) -> Array:
        return values if self.weight is None else values * self.weight

    def take(self, rows: Array | slice) -> "Block":
        return replace(
            self,
            x=self.x.take(rows, axis=0)
            if isinstance(self.x, np.ndarray) and not isinstance(rows, slice)
            else self.x[rows],
            terms=self.terms[:, rows] if isinstance(rows, slice) else self.terms.take(rows, axis=1),
            y=self.y[rows],
            count=None,
            **{name: values[rows] for name, values in self.optional.items()},
        )

    def thinned(self, count: int) -> "Block":
        """Return at most ``count`` evenly spaced rows."""
        return self if len(self) <= count else self.take(slice(None, None, len(self) // count + 1))

    def column_products(self) -> Array:
        """Return R' W R, the weighted cross products of the unpenalised columns and y."""
        columns = [*self.terms, self.y]
        if len(columns) > 4:
            stacked = self.columns
            return self.weighted(stacked) @ stacked.T
        found = np.empty((len(columns),) * 2)
        for k, column in enumerate(columns):  # which spares a copy of them all
            weighted = self.weighted(column)
            found[k, : k + 1] = found[: k + 1, k] = [other @ weighted for other in columns[: k + 1]]
        return found

    def counted(self, count: float) -> "Block":
        """Return the rows reweighted to stand for ``count`` observations."""
        return replace(self, weight=self.precision * count / len(self), count=count)

    @property
    def ranked(self) -> Array:
        """An order that depends on the rows' content alone: along x, or along a line through it."""
        x = np.asarray(self.x)
        key = x @ (1 + np.arange(1, x.shape[1] + 1) * _GOLDEN % 1) ** 0.5
        return np.lexsort((self.y, key.round(9)))

    @cached_property
    def shuffled(self) -> Array:
        """The ``ranked`` order, permuted so that every prefix of it is spread over the data."""
        return self.ranked[np.argsort(np.arange(len(self)) * _GOLDEN % 1)]


def group_sums(codes: Array, values: Array, groups: int) -> Array:
    """Sum the rows of a matrix within each group."""
    from scipy.sparse import csc_array

    members = csc_array(
        (np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (groups, len(codes))
    )
    return np.asarray(members @ values)


def spanning_columns(gram: Array, tolerance: float = 1e-10) -> list[int]:
    """Return the columns that are linearly independent of those before, from their Gram matrix."""
    if len(gram) > _MANY:
        lower, failed = lapack.dpotrf(gram, lower=True)
        if not failed and (lower.diagonal() ** 2 > tolerance * gram.diagonal()).all():
            return list(range(len(gram)))
    rest, kept = gram.copy(), []
    for k in range(len(gram)):
        if rest[k, k] > tolerance * gram[k, k] > 0:
            kept.append(k)
            rest[k:, k:] -= np.outer(rest[k:, k], rest[k, k:] / rest[k, k])
    return kept


def inverse_root(gram: Array) -> Array:
    """Return R such that RR' inverts a Gram matrix, even one that is nearly singular."""
    scale = 1 / np.sqrt(np.abs(gram.diagonal()) + 1e-300)
    scaled = gram * scale * scale[:, None]
    lower, failed = lapack.dpotrf(scaled, lower=True)
    if len(gram) and not failed:
        half = lapack.dtrtri(lower, lower=True)[0]
        if np.vdot(half, half) < 1e12:
            return (half * scale).T
    values, vectors = np.linalg.eigh(scaled)
    return vectors * scale[:, None] / np.sqrt(np.maximum(values, 1e-15))


def floored_inverse(gram: Array) -> Array:
    return (root := inverse_root(gram)) @ root.T
