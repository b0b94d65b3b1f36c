"""What ``Fit`` and ``BagFit`` have in common."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kernwise._checks.residuals import Diagnosed
from kernwise._checks.table import checked
from kernwise._design.linear import Covariate, LinearTerm, linear_terms
from kernwise._errors import KernwiseError, collected_warnings, warn
from kernwise._families.links import Link
from kernwise._fitting.model import Model
from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Estimates
from kernwise._inference.shown import Caption
from kernwise._inference.transform import Transform
from kernwise._kernels.questions import Evaluation, Question
from kernwise._persist.archive import Archive, write_archive
from kernwise._present.tables import Table, short
from kernwise._results import scales
from kernwise._runtime.files import write_bytes
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array

if TYPE_CHECKING:
    from kernwise._present.report import Report

_CHECKED = 250  # answers examined for a dominant row


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_setting, value[:12])) + (", ..." if len(value) > 12 else "")
    return short(value)


class Result(ABC):
    _schema: Any
    _archive: Archive | None = None  # of an older format, which is saved again as it came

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

    @abstractmethod
    def _report(self) -> "Report": ...

    @abstractmethod
    def _saved(self) -> Archive:
        """The contents of the model file."""

    @property
    def settings(self) -> dict[str, Any]:
        """What was chosen, in the user's units."""
        return copy.deepcopy(self._model.settings)

    @property
    def residuals(self) -> Array:
        """y less the fit, one entry for each input row (or bag), and NaN for those dropped."""
        residuals = np.full(self._model.length, np.nan)
        for places, block in self._model.blocks():
            residuals[places] = self._model.residuals(block)
        return residuals

    def outliers(self) -> dict[str, Array]:
        """Rows over 3.5 robust standard deviations from the fit.

        Returns
        -------
        dict of columns
            ``row`` (from 0), ``residual``, and the ``weight`` that the loss left it (1 is full).
        """
        row, residual, weight = self._model.outliers().copy()
        return {"row": row.astype(np.int64), "residual": residual, "weight": weight}

    def check(self) -> dict[str, Array]:
        """Test the model against its own residuals. ``plot(kind="checks")`` draws them.

        Returns
        -------
        dict of columns
            ``check``, whether it ``passed``, and its ``finding``, with the remedy. The checks are
            shape, interaction, distribution, dispersion, serial, overlap and influence, where they
            apply.
        """
        return checked(self._diagnosed())

    def _plot_checks(self, ax: Any) -> Array:
        from kernwise._checks.pictures import drawings
        from kernwise._present.plots import panel_axes

        each = drawings(self._diagnosed())
        axes = panel_axes(ax, len(each))
        for own, (_, draw) in zip(axes, each, strict=True):
            draw(own)
        return axes

    @abstractmethod
    def _diagnosed(self) -> Diagnosed: ...

    def _row_columns(self, rows: Array) -> dict[str, Array]:
        """The user's columns at some rows of their table, where they are at hand."""
        return {}

    def _linear_terms(self) -> list[LinearTerm]:
        return linear_terms(self._covariates, self._kept, self._first)

    def coefficients(self) -> Estimates:
        """The linear terms: a slope for each number, and each level's shift from the first."""
        model, terms = self._model, self._linear_terms()
        if not terms:
            raise KernwiseError(
                "This fit has no linear terms. Name columns in linear to get their coefficients."
            )
        labels, places, scales = map(np.array, zip(*terms, strict=True))
        linear = np.eye(len(self._kept))[places] / scales[:, None]
        nothing = Evaluation(model.observed.sample.x[:1], (), np.zeros((len(terms), 1)))
        answers = Answers.of(
            model.posterior, Question((nothing,), linear), self._no_reach(len(terms))
        )
        if (
            allowance := model.coefficient_allowance(terms, answers.fit_variance * scales**2)
        ).any():
            answers = answers.with_noise(places, allowance / scales**2)
        scale = f", on the {model.settings['link']} scale" if model.response else ""
        for note in model.about_coefficients:
            warn(note)
        return Estimates(
            answers, Caption(f"coefficients{scale}", {"term": labels.astype(object)}, signed=True)
        )

    def _omitted_terms(self, given: Collection[str]) -> Array:
        """Which of the fitted linear terms belong to columns that a question does not give."""
        owners = [covariate.name for covariate in self._covariates for _ in covariate.labels]
        names = dict(enumerate(owners, self._first))
        return np.array([k in names and names[k] not in given for k in self._kept], dtype=bool)

    def _spread_left_out(self, given: Collection[str]) -> float:
        """The variance over the data of the linear columns that a question does not give."""
        unknown = self._omitted_terms(given)
        slopes, terms = self._model.posterior.mixture.slopes, self._model.observed.sample.terms
        return float(np.var(slopes[unknown] @ terms[unknown]))

    @abstractmethod
    def _no_reach(self, count: int) -> Array:
        """The ``unidentified`` of answers that the data do identify."""

    def _checked(
        self, answers: Answers, caption: Caption, transform: Transform | None = None
    ) -> Estimates:
        """Warn where answers are not identified, or rest on too few rows to be normal."""
        if answers.unknown.any():
            warn(
                "Some answers are not identified: the data never vary in the way that they ask "
                "about. "
                "Their standard errors and bounds are infinite."
            )
        some = (
            answers.question
            if len(answers) <= _CHECKED
            else answers.question.take(np.argsort(-answers.fit_variance)[:_CHECKED])
        )
        # A family knows the distribution of its rows, so normal noise is not assumed.
        if not self._model.response and self._model.dominance.largest_share(some).max() > 0.7:
            warn(
                "A few rows carry some of these estimates, so normality is doubtful: their "
                "intervals "
                "hold only if the noise itself is close to normal."
            )
        return Estimates(answers, caption, None, transform)

    def _as_mean(
        self, answers: Answers, caption: Caption, link: Link | None, size: Array | float = 1.0
    ) -> Estimates:
        """For values and averages, whose intervals keep within the family's range."""
        if link is None:
            return self._checked(answers, caption)
        sizes = np.broadcast_to(size, len(answers))
        return self._checked(
            scales.on_link(answers, link, sizes), caption, scales.to_mean(link, sizes)
        )

    def _subject(self, link: Link | None, sized: bool = False) -> str:
        """What a value is of, on either scale. It is ``sized`` by given trials or exposure."""
        settings, y = self._model.settings, self._y
        if self._model.response is None:
            return y
        mean = f"chance of {y} = {settings['event']}" if "event" in settings else y
        if exposure := settings.get("exposure"):
            mean = f"{y} per unit of {exposure}" if link is not None and not sized else y
        if "trials" in settings and not sized:
            mean = f"share of {y} in {settings['trials']}"
        if link is not None or settings["link"] == "identity":
            return mean
        return f"{settings['link']} of {mean}"

    def _settings_table(self) -> Table:
        settings = self._model.settings.items()
        shown = {key: value for key, value in settings if not isinstance(value, dict | None)}
        return Table(self._title(), [], [[key, _setting(value)] for key, value in shown.items()])

    def _tables(self) -> list[Table]:
        """What the summary shows beside the settings."""
        if not self._linear_terms():
            return []
        with collected_warnings():  # the summary lists the fit's own
            return [self.coefficients()._table()]

    def summary(self) -> Table:
        """What was fitted and chosen, the terms and coefficients, and the fit's warnings.

        It displays as text or HTML.
        """
        notes = [f"Warning: {note}" for note in self._model.notes]
        return replace(self._settings_table(), notes=notes, parts=self._tables())

    @serial_blas
    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: findings, plots, checks and a methods paragraph."""
        with collected_warnings() as said:  # the page lists them
            report = self._report()
        with collected_warnings():
            page = replace(report, warnings=list(dict.fromkeys([*self._model.notes, *said]))).html()
        write_bytes(path, page.encode())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file for ``kernwise.load``. It holds training rows."""
        write_archive(path, self._archive or self._saved())

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary().html()
