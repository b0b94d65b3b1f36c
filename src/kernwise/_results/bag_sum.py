"""Fits a sum in which bags are a term, and that term's kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kernwise._bags.bag_choice import Regression
from kernwise._bags.bag_term import BagTerm, embedding_term, mean_kernel, with_features
from kernwise._design.preparation import Prepared, prepare
from kernwise._errors import KernwiseError, collected_warnings
from kernwise._io.rows import Block, spanning_columns
from kernwise._io.table import Table
from kernwise._kernels.outer import Embedded, Outer
from kernwise._kernels.outer_sum import OuterSum
from kernwise._posterior.mixture import Mixture
from kernwise._results.point_model import fit_prepared
from kernwise._results.specification import Specification
from kernwise._terms.bag_features import BagFeatures
from kernwise._types import Array

_ROUNDS = 2  # of choosing the kernel, and fitting the sum on its features
_FEATURES = 32, 160  # the range of their number
_NUMBERS, _SPANS = 3e7, 40  # a budget for the features of all rows; and a survival time's rows


class Learnt(NamedTuple):
    term: BagTerm
    rows: Block  # of every bag, including any that were held out
    owners: Array  # the bag of each of those rows
    features: BagFeatures | None = None
    candidate: int = 0
    mixture: Mixture | None = None  # the last fit to the first predictor's working responses


def _among(prepared: Prepared, owners: Array, train: Array) -> tuple[Prepared, Block]:
    """Return the training bags' rows, and all rows with the linear terms that those identify."""
    every: Any = prepared.rows
    kept = np.flatnonzero(np.isin(owners, train))
    if prepared.schema.outcome.follow_up and not every.y[kept].any():
        raise KernwiseError("One fold holds every event.")
    used = spanning_columns(every.terms[:, kept] @ every.terms[:, kept].T)
    schema = replace(prepared.schema, kept=tuple(prepared.schema.kept[k] for k in used))
    rows = (every := replace(every, terms=every.terms[used])).take(kept)
    if rows.cluster is not None:
        codes = np.unique(rows.cluster, return_inverse=True)[1]
        rows = replace(rows, cluster=codes, clusters=int(codes.max()) + 1)
    return replace(prepared, schema=schema, rows=rows, positions=owners[kept]), every


@dataclass(frozen=True, eq=False)
class SumLearner:
    asked: Specification
    labels: Table  # one row a bag
    regression: Regression  # by least squares, for working responses
    means: Embedded

    def _features(self, kernel: OuterSum, bags: Embedded) -> BagFeatures:
        rows = len(self.labels) * (_SPANS if self.asked.plain.outcome.follow_up else 1)
        return BagFeatures.of(kernel, bags, int(np.clip(_NUMBERS / rows, *_FEATURES)))

    def on(self, features: Array | None, train: Array) -> Learnt:
        """Fit the sum to the bags ``train``, given every bag's features. None fits no such term."""
        terms, table = [], self.labels
        if features is not None:
            terms = [embedding_term(self.regression.design.bag, features.shape[1])]
            table = with_features(table, terms[0].columns, features)
        design, source = self.asked.for_x(terms, table, None, None)
        with collected_warnings():  # the bags have been read already
            prepared = prepare(source, design)
            owners = np.arange(len(table)) if prepared.positions is None else prepared.positions
            prepared, rows = _among(prepared, owners, train)
            return Learnt(BagTerm(*fit_prepared(prepared)), rows, owners)

    def on_means(self, train: Array) -> Learnt:
        kernel = OuterSum.of(Outer("linear"), self.means)
        return self.on(self._features(kernel, self.means[train])(self.means), train)

    def _working(self, term: BagTerm) -> tuple[list[Block], Array, Regression]:
        """Return each part's working rows, the bags that they stand for, and their regression."""
        positions: Any = term.model.positions
        bags, owners = np.unique(positions, return_inverse=True)
        each = [term.working(part, owners) for part in term.parts]
        kept = spanning_columns(each[0].terms @ each[0].terms.T)
        regression = replace(self.regression, covariates=len(kept) - 1)
        return [replace(rows, terms=rows.terms[kept]) for rows in each], bags, regression

    def learnt(
        self,
        candidates: Sequence[Embedded],
        train: Array,
        refined: Callable[[int], Embedded] | None = None,
    ) -> Learnt:
        """Fit the whole model. ``refined`` rebuilds the chosen candidate more exactly."""
        each, rows, regression = self._working(self.on_means(train).term)
        best, outer, _ = chosen = regression.choose(each[0], [bags[rows] for bags in candidates])
        bags = refined(best) if refined else candidates[best]
        if bags is not candidates[best]:
            outer = regression.refit_outer(chosen._replace(working=each[0]), bags[rows])
        for left in reversed(range(_ROUNDS)):
            mixtures = [regression.fit(own, bags[rows], outer).posterior.mixture for own in each]
            features = self._features(mean_kernel(mixtures, bags), bags[train])
            found = self.on(features(bags), train)
            if left:
                each, rows, regression = self._working(found.term)
        return found._replace(features=features, candidate=best, mixture=mixtures[0])
