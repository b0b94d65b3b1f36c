"""Cross-validation of a sum in which bags are a term."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from kernwise._bags.folds import FOLDS, error_table
from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError
from kernwise._families.laws.levels import Levels
from kernwise._families.response import size_of
from kernwise._fitting.model import Model
from kernwise._io.rows import Block
from kernwise._kernels.outer import Embedded
from kernwise._results.bag_sum import Learnt, SumLearner
from kernwise._runtime.progress import track
from kernwise._runtime.threads import serial_blas
from kernwise._saving import saved
from kernwise._types import Array

_UNHELD = (
    "The model cannot be fitted without a fifth of the bags, as when bags or events are too few. "
    "Add bags, or ask questions that hold none out, such as value()."
)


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


def dealt(positions: Array, learnt: Learnt) -> Array:
    """Return each bag's fold. They are dealt in order of first appearance, in whole clusters."""
    units, order = positions.copy(), positions.argsort()
    if learnt.rows.cluster is not None:
        units[learnt.owners] = learnt.rows.cluster
    _, first, codes = np.unique(units[order], return_index=True, return_inverse=True)
    return (first.argsort().argsort()[codes] % FOLDS)[order.argsort()]


@saved("folds of a sum")
@dataclass(frozen=True, eq=False)
class SumFolds:
    """Each bag's scores under a fit, tuning included, to the bags of the other folds."""

    positions: Array  # the bags' positions in the user's table
    folds: Array
    known: dict[str, tuple[Array, ...]]  # the scores so far, by model. A file holds them all.
    learner: SumLearner | None = None
    candidates: tuple[Embedded, ...] = ()

    method, brief = "five-fold errors, with all tuning inside the folds", "without the bag's fold"

    @serial_blas
    def _held_out(self, learn: Callable[[Array], Learnt]) -> tuple[Array, ...]:
        folds, each = np.unique(self.folds), []
        for fold in track(folds, len(folds), "Holding out"):
            term, rows, owners, *_ = learn(np.flatnonzero(self.folds != fold))
            scores = _scores(term.schema, term.model, rows, owners)
            each.append([np.where(self.folds == fold, own, 0.0) for own in scores])
        return tuple(np.sum(own, axis=0) for own in zip(*each, strict=True))

    def scores(self, name: str = "kernwise") -> _Scores:
        if name not in self.known and (learner := self.learner):
            models: dict[str, Callable[[Array], Learnt]] = {
                "kernwise": partial(learner.learnt, self.candidates),
                "mean": partial(learner.on, None),
                "ridge on bag means": learner.on_means,
            }
            try:
                self.known[name] = self._held_out(models[name])
            except KernwiseError as error:
                raise KernwiseError(f"{_UNHELD} The cause: {error}") from error
        if name not in self.known:
            raise KernwiseError(_UNHELD)
        return _Scores(*self.known[name])

    def _every(self) -> dict[str, _Scores]:
        return {name: self.scores(name) for name in ("kernwise", "mean", "ridge on bag means")}

    def for_file(self) -> "SumFolds":
        with suppress(KernwiseError):  # a fit is saved even if no bag can be held out
            self._every()
        return SumFolds(self.positions, self.folds, self.known)

    def baselines(self, model: Model) -> dict[str, Array]:
        """Levels and times to events have no error but their log loss."""
        every = self._every()
        table = error_table({name: own.errors for name, own in every.items()})
        if model.law is None:
            return table
        losses = np.array([own.log_loss for own in every.values()])
        if not model.law.whole:
            return table | {"log_loss": losses.mean(axis=1)}
        errors = losses.std(axis=1, ddof=1) / losses.shape[1] ** 0.5
        return {"model": table["model"], "log_loss": losses.mean(axis=1), "std_error": errors}
