"""Fits a sum in which bags are a term, to all the bags or to the folds of a cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from kernwise._bags.bag_choice import Regression
from kernwise._bags.bag_term import BagTerm, embedding_term, mean_kernel, with_features
from kernwise._bags.folds import FOLDS, error_table
from kernwise._design.preparation import Prepared, prepare
from kernwise._design.schema import Schema
from kernwise._errors import collected_warnings
from kernwise._families.laws.levels import Levels
from kernwise._families.response import size_of
from kernwise._fitting.model import Model
from kernwise._io.rows import Block, spanning_columns
from kernwise._io.table import Table
from kernwise._kernels.outer import Embedded, Outer
from kernwise._kernels.outer_sum import OuterSum
from kernwise._posterior.mixture import Mixture
from kernwise._results.point_model import fit_prepared
from kernwise._results.specification import Specification
from kernwise._runtime.progress import track
from kernwise._runtime.threads import serial_blas
from kernwise._saving import saved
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


def _among(prepared: Prepared, owners: Array, train: Array) -> Prepared:
    """Keep the rows of the training bags, and renumber their clusters."""
    kept = np.flatnonzero(np.isin(owners, train))
    rows: Any = prepared.rows
    rows = rows.take(kept)
    if rows.cluster is not None:
        codes = np.unique(rows.cluster, return_inverse=True)[1]
        rows = replace(rows, cluster=codes, clusters=int(codes.max()) + 1)
    return replace(prepared, rows=rows, positions=owners[kept])


@dataclass(frozen=True, eq=False)
class Learner:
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
            rows: Any = prepared.rows
            owners = np.arange(len(rows)) if prepared.positions is None else prepared.positions
            fitted = fit_prepared(_among(prepared, owners, train))
        return Learnt(BagTerm(*fitted), rows, owners)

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
        found = self.on_means(train)
        (first, *_), rows, regression = self._working(found.term)
        best, outer, _ = regression.choose(first, [bags[rows] for bags in candidates])
        bags = refined(best) if refined else candidates[best]
        if outer and bags is not candidates[best]:
            outer = regression.scaled(outer.name, first, bags[rows])[0]
        for _ in range(_ROUNDS):
            each, rows, regression = self._working(found.term)
            mixtures = [regression.fit(own, bags[rows], outer).posterior.mixture for own in each]
            features = self._features(mean_kernel(mixtures, bags), bags[train])
            found = self.on(features(bags), train)
        return found._replace(features=features, candidate=best, mixture=mixtures[0])


class _Scores(NamedTuple):
    """What a fit says of each bag. The last axis runs over the bags."""

    predicted: Array  # as ``held_out`` gives it
    errors: Array  # for one trial or unit of exposure
    log_loss: Array
    pictured: Array  # the chance of each level, or else a log hazard


def _scores(schema: Schema, model: Model, rows: Block, owners: Array) -> _Scores:
    def by_bag(values: Array) -> Array:
        return np.bincount(owners, values)

    if (law := model.law) is None:
        predicted, none = by_bag(model.expected(rows)), np.zeros(len(rows))
        return _Scores(predicted, by_bag(model.residuals(rows) / size_of(rows)), none, none[None])
    predictors, first = model.predictors(rows), rows.take(np.unique(owners, return_index=True)[1])
    predicted, pictured = by_bag(law.expected(rows, predictors)), np.zeros((1, len(first)))
    if isinstance(law, Levels):
        pictured = law.chances(model.predictors(first))
    elif schema.outcome.follow_up:
        first.x[:, schema.place(schema.y)] = 0.0  # one time for all
        predicted, pictured = np.exp(-predicted), logsumexp(model.predictors(first), axis=0)[None]
    errors = by_bag(law.residuals(rows, predictors) / size_of(rows))
    return _Scores(predicted, errors, -by_bag(law.log_density(rows, predictors)), pictured)


@saved("folds of a sum")
@dataclass(frozen=True, eq=False)
class SumFolds:
    """Each bag's scores under a fit, tuning included, to the bags of the other folds."""

    positions: Array  # the bags' positions in the user's table
    known: dict[str, tuple[Array, ...]]  # the scores so far, by model. A file holds them all.
    learner: Learner | None = None
    candidates: tuple[Embedded, ...] = ()

    method, brief = "five-fold errors, with all tuning inside the folds", "without the bag's fold"

    @cached_property
    def _folds(self) -> Array:
        """Each bag's fold. Bags are dealt in order of first appearance, and clusters stay whole."""
        assert self.learner is not None
        plain, order = self.learner.asked.plain, self.positions.argsort()
        units = self.learner.labels.columns.get(plain.cluster or "", self.positions)[order]
        _, first, codes = np.unique(units.astype(str), return_index=True, return_inverse=True)
        return (first.argsort().argsort()[codes] % FOLDS)[order.argsort()]

    @serial_blas
    def scores(self, name: str = "kernwise") -> _Scores:
        if name not in self.known and (learner := self.learner):
            learn: Callable[[Array], Learnt] = {
                "kernwise": lambda train: learner.learnt(self.candidates, train),
                "mean": lambda train: learner.on(None, train),
                "ridge on bag means": learner.on_means,
            }[name]
            folds, each = np.unique(self._folds), []
            for fold in track(folds, len(folds), "Holding out"):
                term, rows, owners, *_ = learn(np.flatnonzero(self._folds != fold))
                scores = _scores(term.schema, term.model, rows, owners)
                each.append([np.where(self._folds == fold, own, 0.0) for own in scores])
            self.known[name] = tuple(np.sum(own, axis=0) for own in zip(*each, strict=True))
        return _Scores(*self.known[name])

    @property
    def _every(self) -> dict[str, _Scores]:
        return {name: self.scores(name) for name in ("kernwise", "mean", "ridge on bag means")}

    def for_file(self) -> "SumFolds":
        return SumFolds(self.positions, {name: tuple(own) for name, own in self._every.items()})

    def baselines(self, model: Model) -> dict[str, Array]:
        """Levels and times to events have no error but their log loss."""
        every = self._every
        table = error_table({name: own.errors for name, own in every.items()})
        if model.law is None:
            return table
        losses = np.array([own.log_loss for own in every.values()])
        if not model.law.whole:
            return table | {"log_loss": losses.mean(axis=1)}
        errors = losses.std(axis=1, ddof=1) / losses.shape[1] ** 0.5
        return {"model": table["model"], "log_loss": losses.mean(axis=1), "std_error": errors}
