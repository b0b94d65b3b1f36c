"""``Fit``: the questions that a fit to points can answer."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from kernwise._checks.residuals import Diagnosed
from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, number, one_of, whole_number
from kernwise._fitting.model import Model
from kernwise._fitting.term_tests import tested_terms
from kernwise._inference.answers import Answers
from kernwise._inference.crossing import Crossing
from kernwise._inference.estimates import Estimates
from kernwise._inference.extremum import Extremum
from kernwise._inference.shown import Caption
from kernwise._io.rows import Block
from kernwise._persist import point_file
from kernwise._persist.archive import Archive
from kernwise._present.tables import Table, plain
from kernwise._results import (
    asking,
    contrasts,
    crossings,
    diagnosis,
    optima,
    predictions,
    scales,
    summaries,
)
from kernwise._results.asker import Asker
from kernwise._results.asking import Places
from kernwise._results.cautions import Cautions
from kernwise._results.integrals import BoxIntegral, mean_over, over_data
from kernwise._results.result import Result
from kernwise._results.support import Support
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array, Order

if TYPE_CHECKING:
    from kernwise._present.report import Report


class Fit(Result):
    """A smooth function fitted to points, from ``kernwise.fit`` or ``kernwise.load``.

    ``at`` is a table or a dict of columns, where single values stand for every row. With one
    input, bare values will do. Columns left out are averaged over the data, but a random one
    stands for a typical group. A box is ``{"x": (low, high), ...}``, or a bare pair with one input.

    Under a family, ``scale`` is "response" or "link". Trials, exposure and offset are 1, 1 and 0
    unless a question gives them.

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

    _schema: Schema

    def __init__(self, schema: Schema, model: Model) -> None:
        super().__init__(
            model, schema.covariates, schema.kept, schema.first, schema.level, schema.y
        )
        self._schema, self._cautions = schema, Cautions(schema, model)
        self._asker = Asker(schema, model)  # of the predictor
        self._support = Support(schema, model.observed.sample)

    def _on(self, scale: str) -> Asker:
        link = scales.link_for(self._model, scale)
        return self._asker if link is None else replace(self._asker, link=link)

    def value(self, at: Any, *, scale: str = "response") -> Estimates:
        """f at each row of ``at``, in units of y."""
        return self._at(at, (), scale)

    def prediction(self, at: Any, *, scale: str = "response") -> Estimates:
        """The same estimates, with intervals for a new observation.

        It is from a new cluster, and from a new group of any random column left out. Its weight is
        the one in ``at``, or else the mean weight. Other columns left out are unknown for it, and
        their spread widens the interval. Under a family the bounds are quantiles of y.
        """
        predictions.require_response(self._model, scale)
        return predictions.at_points(self, asking.places(self._schema, at, [self._schema.weights]))

    def slope(self, at: Any, wrt: str | None = None, *, scale: str = "response") -> Estimates:
        """The first derivative along ``wrt``: units of y for each unit of it, or for each day."""
        return self._at(at, self._first_order(wrt), scale)

    def derivative(
        self, at: Any, order: int | Mapping[str, int], *, scale: str = "response"
    ) -> Estimates:
        """Any derivative: an integer, or ``{"a": 1, "b": 1}``.

        Its total order must be below nu, and at most 2 in a sum of terms.
        """
        return self._at(at, asking.order_of(self._schema, order, self._model.roughest), scale)

    def difference(
        self, between: Mapping[str, Any], at: Any = None, *, scale: str = "response"
    ) -> Estimates:
        """f at the first of two values of a column, less f at the second, at each row of ``at``.

        ``between={"arm": ("new", "old")}`` may name any column of the model, or several to change
        together. Without ``at``, there is one row, averaged over the data.
        """
        return contrasts.difference(self, self._on(scale), between, at)

    def jump(self, at: Any = None, *, scale: str = "response") -> Estimates:
        """One row a break: f just above it, less f just below. With ``at``, at each of its rows."""
        return contrasts.jump(self, self._on(scale), at)

    def term(self, name: str, at: Any = None) -> Estimates:
        """One term's part of the predictor, centred over the data. By default on a grid."""
        return contrasts.term(self, name, at)

    def terms(self) -> dict[str, Array]:
        """One row a smooth term.

        Returns
        -------
        dict of columns
            ``term``; its ``effective_dimension``; and p-values for the hypotheses that it has no
            effect (``p_value``), that a straight line would do (``p_value_bend``), and that the
            levels of its ``by`` share one shape (``p_value_by``, NaN without one).
        """
        if self._archive is not None:
            raise KernwiseError("This model file predates the tests of terms. Fit the data again.")
        names = np.array([term.name for term in self._schema.terms], dtype=object)
        keys = "effective_dimension", "p_value", "p_value_bend", "p_value_by"
        return {"term": names} | dict(zip(keys, self._tested.T.copy(), strict=True))

    @cached_property
    def _tested(self) -> Array:
        stored = self._model.terms()
        return (
            serial_blas(tested_terms)(self._schema, self._model.posterior)
            if stored is None
            else stored
        )

    def integral(
        self, over: Any, weight: Callable[..., Any] | None = None, *, scale: str = "response"
    ) -> Estimates:
        """The integral of f times ``weight`` over a box. Dates count days.

        ``weight`` is called with one array for each input. Inputs that the box leaves out are
        averaged over the data.
        """
        if weight is not None and not callable(weight):
            raise KernwiseError(
                f"weight={weight!r:.40} is not a function. Give one, or multiply the answer by a "
                "number."
            )
        box, held = self._box(over)
        if not any(low < high for low, high in box.values()):
            raise KernwiseError(
                "The box has no width, so its integral is zero. Give (low, high), with low below "
                "high."
            )
        asker = self._on(scale)
        integral = BoxIntegral(asker, box, held, (), weight)
        kind = "weighted integral" if weight else "integral"
        days = ", in days" if any(self._schema.axes[k].unit.kind != "number" for k in box) else ""
        caption = Caption(f"{kind} of {self._quantity(asker, (), held)} {self._over(box)}{days}")
        link = None if weight else asker.link
        return self._as_mean(integral.answers(), caption, link, integral.volume * held.size)

    def average(self, over: Any = None, *, scale: str = "response") -> Estimates:
        """The mean of f over a box (limits are tuples), over a table's rows, or over the data."""
        return self._average((), over, self._on(scale))

    def average_slope(
        self, wrt: str | None = None, over: Any = None, *, scale: str = "response"
    ) -> Estimates:
        """The mean slope along ``wrt``, over a box, a table's rows, or the data."""
        return self._average(self._first_order(wrt), over, self._on(scale))

    def argmax(
        self,
        within: Any = None,
        *,
        along: str | Sequence[str] | None = None,
        at: Any = None,
        of: str = "value",
        wrt: str | None = None,
        method: str = "set",
        scale: str = "response",
        level: float = 0.95,
    ) -> Extremum:
        """Where f is highest, with a confidence set.

        Parameters
        ----------
        within
            A box. Inputs that it leaves out are searched over the data's range, or over one cycle.
            Without it, inputs that a term takes together are searched only where there are data.
        along
            The inputs to search. The others are averaged over the data.
        at
            One row of columns to hold.
        of : {"value", "slope"}
            With "slope", where f rises fastest along ``wrt``.
        method : {"set", "wald"}
            "set" survives flat tops, rival peaks and the boundary. "wald" is the normal
            approximation through the Hessian, which does not.
        level : float
        """
        search = optima.search(self, self._on(scale), 1.0, within, along, at, of, wrt)
        return search.run(method, level)

    def argmin(
        self,
        within: Any = None,
        *,
        along: str | Sequence[str] | None = None,
        at: Any = None,
        of: str = "value",
        wrt: str | None = None,
        method: str = "set",
        scale: str = "response",
        level: float = 0.95,
    ) -> Extremum:
        """Where f is lowest. See ``argmax``."""
        search = optima.search(self, self._on(scale), -1.0, within, along, at, of, wrt)
        return search.run(method, level)

    def crossing(
        self,
        height: Any,
        within: Any = None,
        *,
        of: str = "value",
        along: str | None = None,
        at: Any = None,
        between: Mapping[str, Any] | None = None,
        scale: str = "response",
        level: float = 0.95,
    ) -> Crossing:
        """Where, along one input, f equals ``height``, with a confidence set.

        Parameters
        ----------
        height
            A number, or a one-row answer of this fit, whose uncertainty then counts.
        within, along, at
            As for ``argmax``.
        of : {"value", "slope"}
        between
            As for ``difference``: where that difference, of values or slopes, equals ``height``.
        """
        line = crossings.line(self, self._on(scale), within, along, at, of)
        return crossings.find(self, line, height, between, number("level", level, 0, 1))

    def grid(self, size: int = 200, along: str | Sequence[str] | None = None) -> dict[str, Array]:
        """Evenly spread points over the data's range, to pass as ``at``.

        ``along`` names the inputs to spread, and by default all are. With several it has about
        ``size`` points in all: a lattice, or where that would be too coarse, training rows.
        """
        schema, size = self._schema, whole_number("size", size, 2, 10**12)
        return asking.grid(
            schema, self._model.observed.sample, size, asking.inputs_named(schema, along)
        )

    def plot(self, ax: Any = None, *, kind: str = "fit") -> Any:
        """The curve with its band, contours for two inputs, or else observed against fitted.

        A sum has one panel a term, with partial residuals. Several come back as an array of Axes,
        and ``ax`` may be such an array. ``kind="checks"`` draws the residuals behind ``check``.
        """
        from kernwise._results import point_pictures, term_pictures

        if one_of("kind", kind, ("fit", "checks")) == "checks":
            return self._plot_checks(ax)
        if self._schema.summed or (self._model.response and len(self._schema.varied) == 1):
            return term_pictures.panels(self, ax)
        return point_pictures.overview(self, ax)

    def _mean(self, at: Any, scale: str = "response") -> Array:
        """Values without their errors, which cost far more."""
        asker, places = self._on(scale), Places.of(self._schema, asking.places(self._schema, at))
        return asker.estimates(asker.ask(places))

    def _first_order(self, wrt: str | None) -> Order:
        name = self._schema.names[asking.axis_of(self._schema, wrt)]
        return asking.order_of(self._schema, {name: 1}, self._model.roughest)

    def _answers(self, asker: Asker, places: Places, order: Order = ()) -> Answers:
        self._cautions.at(self._schema.points(places.full))
        self._cautions.along(order)
        return asker.answers(asker.ask(places, order))

    def _quantity(self, asker: Asker, order: Order, places: Places | None = None) -> str:
        sized = places is not None and "size" in places.extras
        return asking.quantity(self._schema, self._subject(asker.link, sized), order)

    def _values(self, asker: Asker, places: Places, caption: Caption) -> Estimates:
        typical = {group.name for group in self._schema.groups if group.random}
        if asker.link is None or {*self._schema.every_column} - typical - places.given:
            return self._as_mean(self._answers(asker, places), caption, asker.link, places.size)
        # Nothing is averaged, so the predictor keeps its digits where the mean is near a limit.
        answers = self._answers(self._asker, replace(places, extras={"offset": places.offset}))
        return self._checked(answers, caption, scales.to_mean(asker.link, places.size))

    def _at(self, at: Any, order: Order, scale: str) -> Estimates:
        schema, asker, found = self._schema, self._on(scale), asking.places(self._schema, at)
        places, shown = Places.of(schema, found), asking.shown(found, schema.shown)
        among = partial(self._support, places.full[1:].T)
        caption = Caption(self._quantity(asker, order, places), shown, any(order), among)
        if not any(order):
            return self._values(asker, places, caption)
        return self._checked(self._answers(asker, places, order), caption)

    def _average(self, order: Order, over: Any, asker: Asker) -> Estimates:
        schema, places = self._schema, Places.nowhere(self._schema)
        self._cautions.along(order)
        if over is None:
            answers, where = over_data(asker, order), "over the data"
        elif asking.is_box(over):
            box, places = self._box(over)
            answers = BoxIntegral(asker, box, places, order, normalised=True).answers()
            where = self._over(box)
        else:
            places = Places.of(schema, asking.places(schema, over))
            self._cautions.at(schema.points(places.full))
            asked = mean_over(asker, places, order)
            answers, where = asker.answers(asked), f"over {len(places):,} rows"
        caption = Caption(
            f"average {self._quantity(asker, order, places)} {where}", signed=any(order)
        )
        return self._as_mean(
            answers, caption, None if any(order) else asker.link, places.size.mean()
        )

    def _box(self, over: Any) -> tuple[dict[int, Array], Places]:
        box, held = asking.box_of(self._schema, over)
        for k, limits in box.items():
            self._cautions.beyond(k, limits)
        return box, held

    def _over(self, box: dict[int, Array]) -> str:
        axes = self._schema.axes
        ends = {
            axes[k].name: axes[k].unit.restore(axes[k].unscaled(limits)).tolist()
            for k, limits in box.items()
        }
        return "over " + ", ".join(
            f"{name} {plain(low)} to {plain(high)}" for name, (low, high) in ends.items()
        )

    def _no_reach(self, count: int) -> Array:
        return np.zeros((count, self._schema.blind.shape[1]))

    def _title(self) -> str:
        return summaries.title(self._schema)

    def _diagnosed(self) -> Diagnosed:
        return diagnosis.of_points(self._schema, self._model)

    def _row_columns(self, rows: Array) -> dict[str, Array]:
        return diagnosis.columns_at(self._schema, self._model, rows)

    def _tables(self) -> list[Table]:
        return summaries.around(self, super()._tables())

    def _findings(self) -> list[str]:
        from kernwise._results.findings import about_points
        from kernwise._results.term_findings import about_terms

        return about_terms(self) if self._schema.summed else about_points(self)

    def _report(self) -> "Report":
        from kernwise._results.point_report import build

        return build(self)

    def _saved(self) -> Archive:
        schema, model = self._schema, self._model
        if not isinstance(
            model.observed, Block
        ):  # the rows stay behind, so their averages go along
            slopes = np.eye(len(schema.axes), dtype=int).tolist() if model.roughest > 1 else []
            for scale, order in itertools.product(scales.SCALES, [[], *slopes]):
                with suppress(KernwiseError):  # a warp may have no slope at some row
                    over_data(self._on(scale), tuple(order))
        return point_file.describe(schema, model)
