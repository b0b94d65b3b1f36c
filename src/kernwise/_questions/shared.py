"""The questions that any fit answers, of points or of bags."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

import numpy as np

from kernwise._checks.residuals import Diagnosed
from kernwise._checks.table import checked
from kernwise._design.linear import Covariate, LinearTerm, linear_terms
from kernwise._errors import KernwiseError, warn
from kernwise._families.links import Link
from kernwise._fitting.model import Model
from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Estimates
from kernwise._inference.shown import Caption
from kernwise._io.rows import Block
from kernwise._kernels.questions import Evaluation, Question
from kernwise._present.columns import Columns
from kernwise._questions import estimates
from kernwise._types import Array


class Questions(ABC):
    _schema: Any

    def __init__(
        self,
        model: Model,
        covariates: tuple[Covariate, ...],
        kept: tuple[int, ...],
        first: int,
        level: float,
        y: str,
    ) -> None:
        """The covariates start at ``first`` in the full linear row. ``level`` was taken off y."""
        self._level, self._y = level, y
        self._model, self._covariates, self._kept, self._first = model, covariates, kept, first

    @abstractmethod
    def _title(self) -> str: ...

    @property
    def settings(self) -> dict[str, Any]:
        """What was chosen, in the user's units."""
        return copy.deepcopy(self._model.settings)

    @property
    def residuals(self) -> Array:
        """The residual, y minus the fit, of each input row (or bag), with NaN if it was dropped."""
        residuals = np.full(self._model.length, np.nan)
        for places, block in self._model.blocks():
            residuals[places] = 0.0
            np.add.at(residuals, places, self._residuals(block))  # over a row's spans of time
        return residuals

    def outliers(self) -> Columns:
        """Rows over 3.5 robust standard deviations from the fit.

        Returns
        -------
        dict of columns
            ``row`` (from 0), ``residual``, and the ``weight`` that the loss left it (1 is full).
        """
        row, residual, weight = self._model.outliers().copy()
        row = row.astype(np.int64)
        return Columns(row=row, residual=self._outlying(row, residual), weight=weight)

    def _residuals(self, block: Block) -> Array:
        """Return the residuals in units of y.

        A fit to totals overrides this, since it has divided y by the windows' lengths.
        """
        return self._model.residuals(block)

    def _outlying(self, rows: Array, residuals: Array) -> Array:
        """Return the outliers' residuals in units of y, as ``_residuals`` does for a block."""
        return residuals

    def check(self) -> Columns:
        """Test the model against its own residuals. ``plot(kind="checks")`` draws them.

        Returns
        -------
        dict of columns
            ``check``, whether it ``passed``, and its ``finding``, with the remedy. The checks are
            shape, interaction, distribution, dispersion, serial, overlap, influence, proportional
            hazards, proportional odds, zeros and centiles, where they apply.
        """
        return Columns(checked(self._diagnosed()))

    @abstractmethod
    def _diagnosed(self) -> Diagnosed: ...

    def _row_columns(self, rows: Array) -> dict[str, Array]:
        """The user's columns at some rows of their table, where they are at hand."""
        return {}

    def _linear_terms(self) -> list[LinearTerm]:
        return linear_terms(self._covariates, self._kept, self._first)

    def _coefficients(self) -> tuple[list[str], Answers | None]:
        model, terms = self._model, self._linear_terms()
        if not terms:
            return [], None
        labels, places, scales = map(np.array, zip(*terms, strict=True))
        linear = np.eye(len(self._kept))[places] / scales[:, None]
        nothing = Evaluation(model.observed.sample.x[:1], (), np.zeros((len(terms), 1)))
        answers = Answers.of(
            model.posterior, Question((nothing,), linear), self._no_reach(len(terms))
        )
        allowance = model.coefficient_allowance(terms, answers.fit_variance * scales**2)
        if allowance.any():
            answers = answers.with_noise(places, allowance / scales**2)
        return labels.tolist(), answers

    @property
    def _has_coefficients(self) -> bool:
        return bool(self._linear_terms())

    def coefficients(self) -> Estimates:
        """The linear terms: a slope for each number, and each level's shift from the first."""
        model, (labels, answers) = self._model, self._coefficients()
        if answers is None:
            raise KernwiseError(
                "This fit has no linear terms. Name columns in linear to get their coefficients."
            )
        scale = f", on the {model.settings['link']} scale" if model.response or model.law else ""
        for note in model.about_coefficients:
            warn(note)
        ratios = (name := estimates.ratio_name(model)) and name.replace("ratio", "ratios")
        terms = {"term": np.array(labels, object)}
        return Estimates(answers, Caption(f"coefficients{scale}", terms, True, exponential=ratios))

    def _omitted_terms(self, given: Collection[str]) -> Array:
        """Return a mask of the fitted linear terms whose columns the question does not give."""
        owners = [covariate.name for covariate in self._covariates for _ in covariate.labels]
        names = dict(enumerate(owners, self._first))
        return np.array([k in names and names[k] not in given for k in self._kept], dtype=bool)

    def _spread_left_out(self, given: Collection[str]) -> float:
        """Return the variance, over the data, of what the omitted linear columns add to f."""
        unknown = self._omitted_terms(given)
        slopes, sample = self._model.posterior.mixture.slopes, self._model.observed.sample
        added = slopes[unknown] @ sample.terms[unknown]
        return float((added - added @ sample.shares) ** 2 @ sample.shares)

    @abstractmethod
    def _no_reach(self, count: int) -> Array:
        """Return zeros, as the ``unidentified`` argument of ``count`` identified answers."""

    def _subject(self, link: Link | None, sized: bool = False) -> str:
        return estimates.subject(self._model, self._y, link, sized)
