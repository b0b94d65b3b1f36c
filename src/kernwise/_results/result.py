"""What ``Fit`` and ``BagFit`` have in common."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from kernwise._design.linear import Covariate
from kernwise._errors import KernwiseError, listing
from kernwise._fitting.model import Outcome
from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Caption, Estimates
from kernwise._kernels.questions import Question, Term
from kernwise._present.tables import Table, plain
from kernwise._runtime.files import write_bytes
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array

if TYPE_CHECKING:
    from kernwise._present.report import Report

_CHECKED = 250  # answers examined for a dominant row


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_setting, value[:12])) + ", ..." * (len(value) > 12)
    return f"{value:.4g}" if isinstance(value, float) else plain(value)


class Result(ABC):
    def __init__(
        self,
        outcome: Outcome,
        covariates: tuple[Covariate, ...],
        kept: tuple[int, ...],
        first: int,
        level: float,
    ) -> None:
        """The covariates start at ``first`` in the full linear row. ``level`` was taken off y."""
        self._level = level
        self._outcome, self._covariates, self._kept, self._first = outcome, covariates, kept, first

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _report(self) -> "Report": ...

    @abstractmethod
    def _saved(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The manifest and the arrays of the model file."""

    @property
    def settings(self) -> dict[str, Any]:
        """What was chosen, in the user's units."""
        return copy.deepcopy(self._outcome.settings)

    @property
    def residuals(self) -> Array:
        """y less the fit, one entry for each input row (or bag), and NaN for those dropped."""
        residuals = np.full(self._outcome.length, np.nan)
        for places, block in self._outcome.blocks():
            residuals[places] = self._outcome.residuals(block)
        return residuals

    def outliers(self) -> dict[str, Array]:
        """Rows over 3.5 robust standard deviations from the fit.

        Returns
        -------
        dict of columns
            ``row`` (from 0), ``residual``, and the ``weight`` that the loss left it (1 is full).
        """
        row, residual, weight = self._outcome.outliers().copy()
        return {"row": row.astype(np.int64), "residual": residual, "weight": weight}

    def _linear_terms(self) -> list[tuple[str, int, float]]:
        """Each fitted term's label, its place among the fitted columns, and its scale."""
        every = [(label, c.scale) for c in self._covariates for label in c.labels]
        return [
            (label, self._kept.index(k), scale)
            for k, (label, scale) in enumerate(every, self._first)
            if k in self._kept
        ]

    def coefficients(self) -> Estimates:
        """The linear terms: a slope for each number, and each level's shift from the first."""
        if not self._linear_terms():
            raise KernwiseError(
                "This fit has no linear terms. Name columns in linear to get their coefficients."
            )
        labels, places, scales = zip(*self._linear_terms(), strict=True)
        linear = np.eye(len(self._kept))[list(places)] / np.array(scales)[:, None]
        nothing = Term(self._outcome.observed.sample.x[:1], (), np.zeros((len(labels), 1)))
        answers = Answers.of(
            self._outcome.posterior, Question((nothing,), linear), self._no_reach(len(labels))
        )
        if self._outcome.posterior.local:
            units = np.array(scales) ** 2
            doubt = self._doubt(answers.fit_variance * units) / units
            answers = answers.with_noise(np.array(places), doubt) if doubt.any() else answers
        return Estimates(
            answers, Caption("coefficients", {"term": np.array(labels, dtype=object)}, signed=True)
        )

    def _doubt(self, variances: Array) -> Array:
        """For a tuned fit: the squared bias that each coefficient may have. It also warns."""
        labels, places, _ = zip(*self._linear_terms(), strict=True)
        doubt = self._outcome.posterior.confounding()[list(places)]
        if doubt.any():
            self._outcome.note(
                f"{listing(np.array(labels)[doubt > 0].tolist())} follows the inputs closely, so "
                "its effect is told from theirs only by how smooth the fit is. Its interval is "
                "widened, and answers at unusual combinations of the two may be off."
            )
        return doubt

    def _spread_left_out(self, given: Collection[str]) -> float:
        """The variance over the data of the linear columns that a question does not give."""
        owners = [covariate.name for covariate in self._covariates for _ in covariate.labels]
        names = dict(enumerate(owners, self._first))
        unknown = np.array([k in names and names[k] not in given for k in self._kept], dtype=bool)
        slopes, terms = self._outcome.posterior.smoother.slopes, self._outcome.observed.sample.terms
        return float(np.var(slopes[unknown] @ terms[unknown]))

    @abstractmethod
    def _no_reach(self, count: int) -> Array:
        """The ``unidentified`` of answers that the data do identify."""

    def _checked(self, answers: Answers, caption: Caption) -> Estimates:
        """Warn where answers are not identified, or rest on too few rows to be normal."""
        if answers.unknown.any():
            self._outcome.note(
                "Some answers are not identified: the data never vary in the way that they ask "
                "about. "
                "Their standard errors and bounds are infinite."
            )
        some = (
            answers.question
            if len(answers) <= _CHECKED
            else answers.question.take(np.argsort(-answers.fit_variance)[:_CHECKED])
        )
        if self._outcome.posterior.largest_share(some).max() > 0.7:
            self._outcome.note(
                "A few rows carry some of these estimates, so normality is doubtful: their "
                "intervals "
                "hold only if the noise itself is close to normal."
            )
        return Estimates(answers, caption)

    def summary(self) -> Table:
        """What was fitted, what was chosen, and every warning so far. Displays as text or HTML."""
        rows = [
            [key, _setting(value)]
            for key, value in self._outcome.settings.items()
            if value is not None
        ]
        return Table(self._title(), [], rows, [f"Warning: {note}" for note in self._outcome.notes])

    @serial_blas
    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: findings, plots, checks and a methods paragraph."""
        import warnings

        from kernwise._errors import KernwiseWarning

        with warnings.catch_warnings(
            action="ignore", category=KernwiseWarning
        ):  # the page lists them
            page = self._report().html()
        write_bytes(path, page.encode())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file for ``kernwise.load``. It holds training rows."""
        from kernwise._persist.archive import write_archive

        write_archive(path, *self._saved())

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary().html()
