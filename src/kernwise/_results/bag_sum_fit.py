"""The ``BagFit`` of an outcome for which bags are a term of a sum."""

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from kernwise._bags.bag_term import BagTerm
from kernwise._bags.relevance import relevance
from kernwise._checks.residuals import Column, Diagnosed
from kernwise._design.bag_preparation import BagSchema
from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, one_of
from kernwise._fitting.model import Model
from kernwise._inference.estimates import Estimates
from kernwise._present.columns import Columns
from kernwise._questions.bag_sums import AskedBags, BagAsker
from kernwise._results.bag_fit import BagFit
from kernwise._results.bag_sum_folds import SumFolds
from kernwise._results.point_fit import Fit
from kernwise._runtime.threads import serial_blas
from kernwise._terms.bag_features import BagFeatures
from kernwise._terms.embedder import Embedder
from kernwise._types import Array

if TYPE_CHECKING:
    from kernwise._present.report import Report


class BagSumFit(BagFit):
    """Its methods are those of ``BagFit``."""

    def __init__(
        self,
        schema: BagSchema,
        embedder: Embedder,
        validation: SumFolds,
        model: Model,
        features: BagFeatures,
        rows: Schema,
    ) -> None:
        super().__init__(schema, embedder, validation, model)  # type: ignore[arg-type]
        self._sum, self._folds = Fit(rows, model), validation
        self._asker = BagAsker(schema, embedder, features, BagTerm(rows, model))

    def _read(self, bags: Any, at: Any = None, *also: str | None) -> AskedBags:
        asked = self._asker.read(bags, at, also)
        self._note_unusual(asked.bags, asked.measured)
        return asked

    def _askable(self) -> tuple[list[str], set[str]]:
        return [*self._asker.request.optional], {*self._asker.request.labels}

    @property
    def _precisions(self) -> tuple[str | None, ...]:
        return self._sum._schema.weights, self._sum._schema.outcome.std_error

    @serial_blas
    def value(
        self, bags: Any, at: Any = None, *, scale: str = "response", part: str | None = None
    ) -> Estimates:
        question = partial(self._sum.value, scale=scale, part=part)
        return self._asker.ask(question, self._read(bags, at))

    @serial_blas
    def prediction(self, bags: Any, *, scale: str = "response") -> Estimates:
        asked = self._read(bags, None, *self._precisions)
        asked.rows.columns.pop(self._y, None)
        return self._asker.predict(partial(self._sum.prediction, scale=scale), asked)

    @serial_blas
    def quantile(self, p: Any, bags: Any) -> Estimates:
        asked = self._read(bags, None, *self._precisions)
        for name in (self._y, *self._sum._schema.asked):
            asked.rows.columns.pop(name, None)
        return self._asker.ask(partial(self._sum.quantile, p), asked, np.size(p))

    @serial_blas
    def cdf(self, bags: Any) -> Estimates:
        return self._asker.ask(self._sum.cdf, self._read(bags, None, self._y, *self._precisions))

    @serial_blas
    def influence(self, points: Any, bag: Any, *, scale: str = "response") -> Estimates:
        asked = self._asker.read(bag, unnamed=True)
        value = partial(self._sum.value, scale=scale)
        return self._asker.influence(value, asked, *self._moved_to(points, asked.bags))

    def subgroups(self, points: Any, by: str, *, scale: str = "response") -> Estimates:
        raise KernwiseError(
            "subgroups needs a plain fit of the labels' mean, with outer='linear'. Fit that, or "
            "ask influence() which points matter."
        )

    @cached_property
    @serial_blas
    def _shares(self) -> Array:
        """Several predictors count by how far the bags move each."""
        asker, owners = self._asker, self._schema.reader.owners
        rows, shares = self._model.observed.sample, np.zeros(owners[-1] + 1)
        for part in asker.term.parts:
            own = relevance([asker.features.expansion(part.slopes)], self._embedder, owners)
            shares += own * asker.term.values(part, rows).var()
        return shares / (shares.sum() or 1.0)

    def _in_table_order(self, values: Array) -> Array:
        found = np.full((*values.shape[:-1], self._model.length), np.nan)
        found[..., self._folds.positions] = values
        return found

    def held_out(self) -> Array:
        return self._in_table_order(self._folds.scores().predicted + self._level)

    def baselines(self) -> Columns:
        return Columns(self._folds.baselines(self._model))

    def _names_at(self, rows: Array) -> Array:
        names = np.empty(self._model.length, dtype=object)
        names[self._folds.positions] = self._schema.reader.bags
        return names[rows]

    @property
    def _has_coefficients(self) -> bool:
        return self._sum._has_coefficients

    def coefficients(self) -> Estimates:
        return self._sum.coefficients()

    def _diagnosed(self) -> Diagnosed:
        term, name = self._asker.term, f"the points of each {self._schema.reader.bag}"
        effect = term.values(term.parts[0], self._model.observed.sample)
        return replace(self._sum._diagnosed(), bag_effect=(Column(name, "fitted", effect, effect),))

    def _title(self) -> str:
        return "survival in " * bool(self._schema.outcome.follow_up) + super()._title()

    def plot(self, ax: Any = None, *, kind: str = "fit") -> Any:
        from kernwise._report.bag_pictures import held_out_picture

        if one_of("kind", kind, ("fit", "checks")) == "checks":
            return self._plot_checks(ax)
        pictured = self._in_table_order(self._folds.scores().pictured)
        return held_out_picture(ax, self._sum, self.held_out(), pictured)

    def _findings(self) -> list[str]:
        try:
            return super()._findings()
        except KernwiseError as error:  # no bag can be held out
            return [str(error)]

    def _report(self) -> "Report":
        from kernwise._report.bag_report import build

        return build(self, self.plot, influences=False)

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"features": self._asker.features, "rows": self._sum._schema}
