"""Bags as a term of a sum, for outcomes that one kernel and one mean cannot describe.

Each bag is a row, whose inputs are its ``BagFeatures``. Their kernel is the one that best fits the
sum's working responses, so the two are fitted in turn.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kernwise._design.schema import Schema
from kernwise._design.smooth import Smooth, chosen
from kernwise._fitting.model import Model
from kernwise._io.rows import Block
from kernwise._io.table import Table
from kernwise._kernels.outer import Embedded
from kernwise._kernels.outer_sum import OuterSum, Summand
from kernwise._posterior.mixture import Mixture
from kernwise._solvers.dependence import INDEPENDENT
from kernwise._solvers.sum_gram import working_rows
from kernwise._terms.sum_basis import loaded
from kernwise._types import Array


def embedding_term(bag: str, count: int) -> Smooth:
    """Return the term on ``count`` features of the bags that the column ``bag`` names."""
    columns = (f"{bag}'s embedding, {k}" for k in range(count))
    return replace(chosen("embedding", *columns), name=f"the points of each {bag}")


def with_features(rows: Table, columns: tuple[str, ...], features: Array) -> Table:
    return replace(rows, columns=rows.columns | dict(zip(columns, features.T, strict=True)))


class Part(NamedTuple):
    """The term of the bags in one predictor."""

    predictor: int
    constant: int  # the place of its constant among the sum's coefficients
    slopes: Array  # on the features
    variance: float  # of a slope, under the prior


@dataclass(frozen=True, eq=False)
class BagTerm:
    """A fitted sum, seen through its term of the bags."""

    schema: Schema
    model: Model

    @cached_property
    def _columns(self) -> tuple[int, ...]:
        return tuple(map(self.schema.place, self.schema.embedding))

    @cached_property
    def parts(self) -> list[Part]:
        posterior = self.model.posterior
        mixture: Any = posterior.mixture
        basis, coefficients = mixture.solver.basis, mixture.fitted().smooth_part.coefficients
        found = []
        for k, (piece, places) in enumerate(zip(basis.pieces, basis.places, strict=True)):
            if piece.columns == self._columns:
                logs = [kernel.settings[k].log_amplitude for kernel, _ in mixture.settings]
                variance = mixture.shares @ (posterior.variances * np.exp(2 * np.array(logs)))
                slopes = coefficients[places[0, 1:]]
                found.append(Part(piece.predictor, places[0, 0], slopes, float(variance)))
        return found

    def values(self, part: Part, rows: Block) -> Array:
        """Return a part's values at some of the sum's rows, up to a constant."""
        widths = [self.schema.axes[k].frame[1] for k in self._columns]
        return rows.x[:, self._columns] @ (part.slopes * widths)

    def working(self, part: Part, owners: Array) -> Block:
        """Return a row for each bag, on which least squares takes a scoring step for one part.

        ``owners`` numbers the bag of each of the sum's rows. A bag's information is averaged with
        the usual one, since an early event has next to none and would pass for an outlier.
        """
        mixture, count = self.model.posterior.mixture, owners.max() + 1
        rows: Any = mixture.rows
        sums, width = np.zeros((2, count)), rows.x.shape[1]
        for own, _ in working_rows(mixture.fitted().residuals(rows), INDEPENDENT):
            x = own.x if own.x.shape[1] > width else loaded(own.x, np.eye(rows.predictors)[0])
            loading = x[:, width + 1 + part.predictor]
            sums += [np.bincount(owners, own.weighted(loading * v)) for v in (own.y, loading)]
        score, information = sums[0], (sums[1] + sums[1].mean()) / 2
        first = rows.take(np.unique(owners, return_index=True)[1])
        y = self.values(part, first) + score / information
        return Block(None, first.terms, y - y.mean(), information / information.mean())


def mean_kernel(mixtures: list[Mixture], bags: Embedded) -> OuterSum:
    """Return the sum of some fits' mean prior covariances, each in units of its own noise."""
    weights: dict[Summand, float] = defaultdict(float)
    for mixture in mixtures:
        for (kernel, ridge), share in zip(mixture.settings, mixture.shares.tolist(), strict=True):
            for summand, weight in OuterSum.of(kernel, bags).weighted:
                weights[summand] += share * weight / ridge
    return OuterSum(tuple(weights), np.array([*weights.values()]))
