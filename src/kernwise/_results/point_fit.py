"""``Fit``: a fit to points."""

import itertools
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from kernwise._errors import KernwiseError, one_of
from kernwise._io.rows import Block
from kernwise._present.tables import TextTable
from kernwise._questions import scales
from kernwise._questions.integrals import over_data
from kernwise._questions.points import PointQuestions
from kernwise._report import summaries
from kernwise._results.result import Result

if TYPE_CHECKING:
    from kernwise._present.report import Report


class Fit(PointQuestions, Result):
    """A smooth function fitted to points, from ``kernwise.fit`` or ``kernwise.load``.

    ``at`` is a table or a dict of columns, where single values stand for every row. With one
    input, bare values will do. Columns left out are averaged over the data, but a random one
    stands for a typical group. A box is ``{"x": (low, high), ...}``, or a bare pair with one input.

    Under a family, ``scale`` is "response" or "link". Trials, exposure and offset are 1, 1 and 0
    unless a question gives them. After a fit with ``spread``, ``part="spread"`` asks about the
    standard deviation of y, whose link is the log.

    Examples
    --------
    >>> import numpy as np, kernwise as kw
    >>> x = np.linspace(0, 6, 100)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> fit = kw.fit({"x": x, "y": y}, y="y", x="x")
    >>> fit.integral((0, np.pi)).estimate.round()
    array([2.])
    >>> fit.argmax().contains(np.pi / 2)
    True
    """

    def plot(self, ax: Any = None, *, kind: str = "fit") -> Any:
        """The curve with its band, contours for two inputs, or else observed against fitted.

        A sum has one panel a term, with partial residuals. Several come back as an array of Axes,
        and ``ax`` may be such an array. ``kind="checks"`` draws the residuals behind ``check``.
        """
        from kernwise._report.term_pictures import overview

        if one_of("kind", kind, ("fit", "checks")) == "checks":
            return self._plot_checks(ax)
        return overview(self, ax)

    def _summarised(self) -> TextTable:
        rows = summaries.opening(self) + summaries.worth(self)
        return TextTable(self._title(), [], rows, parts=summaries.details(self))

    def _findings(self) -> list[str]:
        from kernwise._report.experiment import Experiment
        from kernwise._report.point_report import sentences

        return sentences(self, Experiment.of(self))

    def _report(self) -> "Report":
        from kernwise._report.point_report import build

        return build(self)

    def _saved(self) -> dict[str, Any]:
        schema, model = self._schema, self._model
        if not isinstance(
            model.observed, Block
        ):  # the rows stay behind, so their averages go along
            slopes = np.eye(len(schema.axes), dtype=int).tolist() if model.roughest > 1 else []
            parts = (None, "spread") if schema.spread else (None,)
            for scale, part, order in itertools.product(scales.SCALES, parts, [[], *slopes]):
                with suppress(KernwiseError):  # a warp may have no slope at some row
                    over_data(self._answerer.on(scale, part), tuple(order))
        return {"schema": schema, "model": model}
