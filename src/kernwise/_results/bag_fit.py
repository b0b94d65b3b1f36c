"""``BagFit``: a fit to bags."""

from typing import TYPE_CHECKING, Any

from kernwise._errors import one_of
from kernwise._questions.bags import BagQuestions
from kernwise._results.result import Result

if TYPE_CHECKING:
    from kernwise._present.report import Report


class BagFit(BagQuestions, Result):
    """A label as a function of a bag's distribution, from ``kernwise.fit_bags`` or
    ``kernwise.load``.

    Questions take a long table with the fit's bag and feature columns, and answer with one row a
    bag, in order of first appearance. Linear columns left out are averaged over the training bags.
    """

    def plot(self, ax: Any = None, *, kind: str = "fit") -> Any:
        """Observed labels against their held-out predictions, or else the checks."""
        from kernwise._present.plots import plot_against

        if one_of("kind", kind, ("fit", "checks")) == "checks":
            return self._plot_checks(ax)
        y, observed = self._schema.y, self._model.observed.sample.y + self._schema.level
        predicted = self._validation.predicted + self._schema.level
        if response := self._model.response:
            from kernwise._report.point_pictures import against_fitted

            subject = f"{self._subject(response.scale)}, {self._validation.brief}"
            return against_fitted(ax, self._model.observed.sample, predicted, subject)
        return plot_against(
            ax,
            predicted,
            observed,
            (f"{y} predicted {self._validation.brief}", f"{y} observed"),
            diagonal=True,
        )

    def _findings(self) -> list[str]:
        from kernwise._report.findings import about_bags

        return about_bags(self, self.baselines())

    def _report(self) -> "Report":
        from kernwise._report.bag_report import build

        return build(self, self.plot)

    def _saved(self) -> dict[str, Any]:
        own = {"embedder": self._embedder, "validation": self._validation}
        return {"schema": self._schema, "model": self._model} | own
