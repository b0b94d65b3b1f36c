"""``Fit``: the questions that a fit to points can answer."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, number, one_of, whole_number
from kernwise._fitting.model import Model
from kernwise._inference.answers import fresh_labels
from kernwise._inference.estimates import Caption, Estimates
from kernwise._inference.extremum import Extremum
from kernwise._io.records import Records
from kernwise._io.rows import Block
from kernwise._persist import point_file
from kernwise._persist.archive import Archive
from kernwise._present.tables import plain
from kernwise._results import asking
from kernwise._results.cautions import Cautions
from kernwise._results.integrals import BoxIntegral, answered, over_data
from kernwise._results.optima import Search
from kernwise._results.result import Result
from kernwise._runtime.limits import GRID_POINTS, at_most
from kernwise._types import Array, Order

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from kernwise._present.report import Report


class Fit(Result):
    """A smooth function fitted to points, from ``kernwise.fit`` or ``kernwise.load``.

    ``at`` is a table or a dict of columns, where single values stand for every row. With one
    input, bare values will do. Linear columns left out are averaged over the data.
    A box is ``{"x": (low, high), ...}``, or a bare pair with one input.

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

    def __init__(self, schema: Schema, model: Model) -> None:
        super().__init__(model, schema.covariates, schema.kept, 1 + len(schema.axes), schema.level)
        self._schema, self._cautions = schema, Cautions(schema, model)

    def value(self, at: Any) -> Estimates:
        """f at each row of ``at``, in units of y."""
        return self._at(asking.places(self._schema, at), ())

    def prediction(self, at: Any) -> Estimates:
        """The same estimates, with intervals for a new observation from a new cluster.

        Its weight is the one in ``at``, or else the mean weight. Linear columns left out are
        unknown for it, and their spread widens the interval.
        """
        schema, found = self._schema, asking.places(self._schema, at, weighted=True)
        weight = (
            found.numbers.get(schema.weights or "", np.array([schema.mean_weight]))
            / schema.mean_weight
        )
        if weight.min() <= 0:
            raise KernwiseError(
                f"A new observation needs a weight above zero. Correct column {schema.weights!r}, "
                "or leave it out."
            )
        full = schema.full(found)
        noise = self._model.new_noise(schema.points(full), full[list(schema.kept)], weight)
        noise += self._spread_left_out({*found.numbers, *found.categories})
        values = self._at(found, ())
        answers = values._answers.with_noise(fresh_labels(len(noise)), noise)
        return Estimates(answers, replace(values._caption, title=f"new {schema.y}"))

    def slope(self, at: Any, wrt: str | None = None) -> Estimates:
        """The first derivative along ``wrt``: units of y for each unit of it, or for each day."""
        return self._at(asking.places(self._schema, at), self._first_order(wrt))

    def derivative(self, at: Any, order: int | Mapping[str, int]) -> Estimates:
        """Any derivative: an integer, or ``{"a": 1, "b": 1}``. Its total order must be below nu."""
        return self._at(
            asking.places(self._schema, at),
            asking.order_of(self._schema, order, self._model.roughest),
        )

    def integral(self, over: Any, weight: Callable[..., Any] | None = None) -> Estimates:
        """The integral of f times ``weight`` over a box. Dates count days.

        ``weight`` is called with one array for each input. Inputs that the box leaves out are
        averaged over the data.
        """
        if weight is not None and not callable(weight):
            raise KernwiseError(
                f"weight={weight!r:.40} is not a function. Give one, or multiply the answer by a "
                "number."
            )
        box = self._box(over)
        if not any(low < high for low, high in box.values()):
            raise KernwiseError(
                "The box has no width, so its integral is zero. Give (low, high), with low below "
                "high."
            )
        answers = BoxIntegral(self._schema, self._model, box, (), weight).answers()
        kind = "weighted integral" if weight else "integral"
        days = ", in days" if any(self._schema.axes[k].unit.kind != "number" for k in box) else ""
        return self._checked(
            answers,
            Caption(f"{kind} of {self._schema.y} {self._over(box)}{days}"),
        )

    def average(self, over: Any = None) -> Estimates:
        """The mean of f over a box (limits are tuples), over a table's rows, or over the data."""
        return self._average((), over)

    def average_slope(self, wrt: str | None = None, over: Any = None) -> Estimates:
        """The mean slope along ``wrt``, over a box, a table's rows, or the data."""
        return self._average(self._first_order(wrt), over)

    def argmax(
        self,
        within: Any = None,
        *,
        of: str = "value",
        wrt: str | None = None,
        method: str = "set",
        level: float = 0.95,
    ) -> Extremum:
        """Where f is highest, with a confidence set.

        Parameters
        ----------
        within
            A box. Inputs that it leaves out are searched over the data's range.
        of : {"value", "slope"}
            With "slope", where f rises fastest along ``wrt``.
        method : {"set", "wald"}
            "set" survives flat tops, rival peaks and the boundary. "wald" is the normal
            approximation through the Hessian, which does not.
        level : float
        """
        return self._optimum(1.0, within, of, wrt, method, level)

    def argmin(
        self,
        within: Any = None,
        *,
        of: str = "value",
        wrt: str | None = None,
        method: str = "set",
        level: float = 0.95,
    ) -> Extremum:
        """Where f is lowest. See ``argmax``."""
        return self._optimum(-1.0, within, of, wrt, method, level)

    def grid(self, size: int = 200) -> dict[str, Array]:
        """Evenly spread points over the data's range, to pass as ``at``.

        With several inputs it has about ``size`` points in all: a lattice, or where that would be
        too coarse, training rows.
        """
        schema, size = self._schema, whole_number("size", size, 2, 10**12)
        at_most(size * len(schema.axes), GRID_POINTS, "numbers in this grid", "Lower size.")
        side = round(size ** (1 / len(schema.varied)))
        if len(schema.varied) > 1 and side < 3:
            sample = self._model.observed.sample
            return schema.columns(schema.widened(sample.x[sample.shuffled[:size]]))
        lattice = np.meshgrid(*[np.linspace(-0.5, 0.5, side)] * len(schema.varied), indexing="ij")
        return schema.columns(
            schema.widened(np.column_stack([values.ravel() for values in lattice]))
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The curve with its band, contours for two inputs, or else observed against fitted."""
        from kernwise._results.point_pictures import overview

        return overview(self._schema, self._model, ax)

    def _mean(self, at: Any) -> Array:
        """Values without their errors, which cost far more."""
        full = self._schema.full(asking.places(self._schema, at))
        return self._model.posterior.mean(asking.ask(self._schema, full).question) + self._level

    def _first_order(self, wrt: str | None) -> Order:
        name = self._schema.names[asking.axis_of(self._schema, wrt)]
        return asking.order_of(self._schema, {name: 1}, self._model.roughest)

    def _at(self, found: Records, order: Order) -> Estimates:
        schema, full = self._schema, self._schema.full(found)
        answers = answered(schema, self._model, asking.ask(schema, full, order, found=found))
        self._cautions.at(schema.points(full))
        self._cautions.along(order)
        return self._checked(
            answers,
            Caption(
                asking.quantity(schema, order),
                asking.shown(found, [*schema.names, *(c.name for c in schema.covariates)]),
                any(order),
            ),
        )

    def _average(self, order: Order, over: Any) -> Estimates:
        schema, model = self._schema, self._model
        self._cautions.along(order)
        if over is None:
            answers, where = over_data(schema, model, order), "over the data"
        elif asking.is_box(over):
            box = self._box(over)
            answers, where = (
                BoxIntegral(schema, model, box, order, normalised=True).answers(),
                self._over(box),
            )
        else:
            found = asking.places(schema, over)
            full = schema.full(found)
            self._cautions.at(schema.points(full))
            asked = asking.ask(schema, full, order, found=found).summed(
                np.full(full.shape[1], 1 / full.shape[1])
            )
            answers, where = answered(schema, model, asked), f"over {full.shape[1]:,} rows"
        return self._checked(
            answers, Caption(f"average {asking.quantity(schema, order)} {where}", signed=any(order))
        )

    def _optimum(
        self, sign: float, within: Any, of: str, wrt: str | None, method: str, level: float
    ) -> Extremum:
        schema = self._schema
        steepest = one_of("of", of, ("value", "slope")) == "slope"
        if wrt is not None and not steepest:
            raise KernwiseError("wrt goes with of='slope'. Add that, or leave wrt out.")
        order = self._first_order(wrt) if steepest else (0,) * len(schema.axes)
        box = {} if within is None else self._box(within)
        limits = np.array(
            [
                box.get(k, [0, 0] if axis.constant else [-0.5, 0.5])
                for k, axis in enumerate(schema.axes)
            ],
            float,
        )
        search = Search(schema, self._model, limits, order, sign, asking.quantity(schema, order))
        return search.run(one_of("method", method, ("set", "wald")), number("level", level, 0, 1))

    def _box(self, over: Any) -> dict[int, Array]:
        box = asking.box_of(self._schema, over)
        for k, limits in box.items():
            self._cautions.beyond(k, limits)
        return box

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
        linear = ", ".join(covariate.name for covariate in self._covariates)
        return f"{self._schema.y} against {', '.join(self._schema.names)}" + (
            f", with {linear} linear" if linear else ""
        )

    def _findings(self) -> list[str]:
        from kernwise._results.findings import about_points

        return about_points(self)

    def _report(self) -> "Report":
        from kernwise._results.point_report import build

        return build(self)

    def _saved(self) -> Archive:
        schema, model = self._schema, self._model
        if not isinstance(
            model.observed, Block
        ):  # the rows stay behind, so their averages go along
            over_data(schema, model, ())
            for order in np.eye(len(schema.axes), dtype=int).tolist() if model.roughest > 1 else ():
                with suppress(KernwiseError):  # a warp may have no slope at some row
                    over_data(schema, model, tuple(order))
        return point_file.describe(schema, model)
