"""Predictions of each bag from a fit, tuning included, to the bags of the other folds.

The embeddings use no labels, so every fold shares them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from kernwise._bags.bag_choice import Regression
from kernwise._design.bag_design import BagDesign
from kernwise._families.response import Response, offset_of, size_of
from kernwise._io.rows import Block, spanning_columns
from kernwise._kernels.outer import Embedded
from kernwise._kernels.questions import Question
from kernwise._runtime.progress import track
from kernwise._runtime.threads import serial_blas, thread_count
from kernwise._saving import saved
from kernwise._types import Array

FOLDS = 5
_TREES, _TREE_ROWS = 200, 3000


class Predicted(NamedTuple):
    means: Array  # the predicted mean of y, for one trial or a unit of exposure
    response: Response | None = None  # with the dispersion that the fit found


Learner = Callable[[Array, Array], Predicted]  # takes the training and held-out row indices


def usual(labelled: Block, train: Array, test: Array) -> Predicted:
    own = labelled.take(train)
    total = own.weighted(size_of(own) + 0 * own.y).sum()
    return Predicted(np.full(len(test), own.weighted(own.y).sum() / total))


def regressed(
    labelled: Block, regression: Regression, candidates: list[Embedded], train: Array, test: Array
) -> Predicted:
    own = labelled.take(train)
    if not np.ptp(own.y / size_of(own)):
        return usual(labelled, train, test)
    # Drop columns for levels that the training bags lack, and leave a row for the noise.
    kept = spanning_columns(own.terms @ own.terms.T)[: len(train) - 1]
    fewer = regression.covariates - (len(own.terms) - len(kept))
    own, regression = replace(own, terms=own.terms[kept]), replace(regression, covariates=fewer)
    best, outer, _ = regression.choose(own, [bags[train] for bags in candidates])
    fitted, new = regression.fit(own, candidates[best][train], outer), labelled.take(test)
    question = Question.at(candidates[best][test], new.terms[kept].T)
    predictor, response = fitted.posterior.mean(question) + offset_of(new), fitted.family.response
    return Predicted(response.scale.mean(predictor) if response else predictor, response)


def forest(labelled: Block, summaries: Array, seed: int, train: Array, test: Array) -> Predicted:
    from sklearn.ensemble import RandomForestRegressor

    x, own = np.column_stack([summaries, labelled.terms.T]), labelled.take(train)
    y = own.y / size_of(own)
    spread = y.std() or 1.0  # rescale, since trees treat a tiny variance as zero
    trees = RandomForestRegressor(
        _TREES,
        max_features=1 / 3,
        max_samples=min(len(train), _TREE_ROWS),
        n_jobs=thread_count(),
        random_state=seed % 2**32,
    ).fit(x[train] - x.mean(axis=0), y / spread, own.weight)
    return Predicted(spread * trees.set_params(n_jobs=1).predict(x[test] - x.mean(axis=0)))


class Validation(Protocol):
    """How a fit to bags is tried on bags that it has not seen."""

    method: str
    brief: str

    @property
    def predicted(self) -> Array:
        """The cross-validated prediction of each bag's y."""

    def held_out(self) -> Array:
        """Return ``predicted``, or raise an error if a label influenced its own prediction."""

    def baselines(self, response: Response | None) -> dict[str, Array]: ...


@saved("folds")
@dataclass(frozen=True, eq=False)
class Folds:
    labelled: Block
    positions: Array  # the bags' positions in the user's table
    regression: Regression
    candidates: list[Embedded]  # one, unless the labels chose among them
    means: Embedded
    summaries: Array  # each bag's means and quantiles, for the forest baseline
    # Saved predictions for each fold, from a file that could not hold the user's loss.
    known: tuple[Array, ...] = ()

    method, brief = "five-fold errors, with all tuning inside the folds", "without the bag's fold"

    @cached_property
    def splits(self) -> list[tuple[Array, Array]]:
        folds = self.positions.argsort().argsort() % FOLDS
        return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]

    @serial_blas
    def _each(self, learner: Learner) -> list[Predicted]:
        found = (learner(*split) for split in self.splits)
        return list(track(found, len(self.splits), "Holding out"))

    def _joined(self, parts: list[Array]) -> Array:
        return np.concatenate(parts)[np.concatenate([test for _, test in self.splits]).argsort()]

    @cached_property
    def own(self) -> list[Predicted]:
        if self.known:
            return [*map(Predicted, self.known)]
        return self._each(partial(regressed, self.labelled, self.regression, self.candidates))

    def for_file(self) -> "Folds":
        """Return a copy to save. A custom loss cannot be saved, so its predictions are instead."""
        design = self.regression.design
        if isinstance(design.loss, str):
            return self
        regression = replace(self.regression, design=replace(design, loss=None))
        return replace(self, regression=regression, known=tuple(own.means for own in self.own))

    @property
    def predicted(self) -> Array:
        return self._joined([own.means for own in self.own]) * size_of(self.labelled)

    def held_out(self) -> Array:
        return self.predicted

    def _on_means(self, outer: str) -> Learner:
        own = self.regression.design
        design = BagDesign(y=own.y, x=own.x, bag=own.bag, support=own.support, link=own.link)
        design = replace(design, tune="reml", noise="constant", intercept=own.intercept)
        design = replace(design, inner="linear", outer=outer, shrink=False)
        regression = replace(self.regression, design=design, summands=())
        return partial(regressed, self.labelled, regression, [self.means])

    def _log_loss(self, found: list[Predicted], fallback: Response) -> float:
        """Return a model's mean held-out log loss, under the dispersion of our fit to each fold."""
        losses = []
        for (train, test), own, theirs in zip(self.splits, self.own, found, strict=True):
            response, new = own.response or fallback, self.labelled.take(test)
            # A mean at its limit is held half an event short of it.
            least = 0.5 / np.sum(size_of(self.labelled.take(train)) + np.zeros(len(train)))
            low, high = response.distribution.limits
            means = theirs.means
            means = np.where(
                means <= low, low + least, np.where(means >= high, high - least, means)
            )
            losses.append(-response.log_density(new, response.link.of(means)))
        return float(np.concatenate(losses).mean())

    @cached_property
    def _scored(self) -> dict[str, list[Predicted]]:
        labelled, seed = self.labelled, self.regression.design.seed
        simple: dict[str, Learner] = {
            "mean": partial(usual, labelled),
            "ridge on bag means": self._on_means("linear"),
            "kernel ridge on bag means": self._on_means("gaussian"),
            "forest on quantiles": partial(forest, labelled, self.summaries, seed),
        }
        return {"kernwise": self.own} | {name: self._each(own) for name, own in simple.items()}

    def baselines(self, response: Response | None) -> dict[str, Array]:
        observed = self.labelled.y / size_of(self.labelled)
        errors = {
            name: observed - self._joined([own.means for own in found])
            for name, found in self._scored.items()
        }
        if response is None:
            return error_table(errors)
        losses = [self._log_loss(found, response) for found in self._scored.values()]
        return error_table(errors) | {"log_loss": np.array(losses)}


def error_table(errors: dict[str, Array]) -> dict[str, Array]:
    squares = np.array(list(errors.values())) ** 2
    rmse, count = np.sqrt(squares.mean(axis=1)), squares.shape[1]
    error = squares.std(axis=1, ddof=1) / (2 * np.sqrt(count) * np.maximum(rmse, 1e-300))
    return {"model": np.array(list(errors), dtype=object), "rmse": rmse, "std_error": error}
