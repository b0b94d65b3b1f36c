"""What ``Fit`` and ``BagFit`` add to their questions: a summary, a report and a file."""

import os
from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kernwise._errors import collected_warnings
from kernwise._persist.archive import write_archive
from kernwise._persist.objects import archive_of
from kernwise._present.tables import TextTable
from kernwise._questions.shared import Questions
from kernwise._report import summaries
from kernwise._runtime.files import write_bytes
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array

if TYPE_CHECKING:
    from kernwise._present.report import Report


class Result(Questions):
    @abstractmethod
    def _report(self) -> "Report": ...

    @abstractmethod
    def _saved(self) -> dict[str, Any]:
        """The contents of the model file."""

    def _plot_checks(self, ax: Any) -> Array:
        from kernwise._checks.pictures import drawings
        from kernwise._present.plots import panel_axes

        each = drawings(self._diagnosed())
        axes = panel_axes(ax, len(each))
        for own, (_, draw) in zip(axes, each, strict=True):
            draw(own)
        return axes

    def _summarised(self) -> TextTable:
        """What the summary shows before the settings."""
        return TextTable(
            self._title(), [], summaries.opening(self), parts=summaries.coefficients_table(self)
        )

    def summary(self) -> TextTable:
        """The data, the held-out error, what matters, the terms and coefficients, and the settings.

        The fit's warnings close it. It displays as text or HTML.
        """
        with collected_warnings():  # the summary lists the fit's own warnings
            table = self._summarised()
        notes = [f"Warning: {note}" for note in self._model.notes]
        return replace(table, notes=notes, parts=[*table.parts, summaries.settings_table(self)])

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
        write_archive(path, archive_of(self._saved()))

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary().html()
