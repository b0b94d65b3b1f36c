"""The questions that a fit to points answers."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from kernwise._checks import left_out
from kernwise._checks.residuals import Diagnosed
from kernwise._checks.term_tests import tested_terms
from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, flag, number, whole_number
from kernwise._fitting.model import Model
from kernwise._inference.answers import Answers
from kernwise._inference.crossing import Crossing
from kernwise._inference.estimates import Estimates
from kernwise._inference.extremum import Extremum
from kernwise._inference.shown import Caption
from kernwise._io.rows import Block
from kernwise._present.columns import Columns
from kernwise._present.tables import in_words, plain
from kernwise._questions import (
    asking,
    by_level,
    centiles,
    coefficients,
    contrasts,
    crossings,
    diagnosis,
    estimates,
    inverse,
    optima,
    predictions,
    relevance,
    suggestions,
)
from kernwise._questions.answerer import Answerer
from kernwise._questions.asker import Asker
from kernwise._questions.asking import Places
from kernwise._questions.integrals import BoxIntegral, mean_over, over_data
from kernwise._questions.limits import columns_in
from kernwise._questions.shared import Questions
from kernwise._questions.space import searched
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array, Order

_NAMED = 8  # the most columns that a title names one by one


def _some(columns: Sequence[str]) -> str:
    return in_words(columns) if len(columns) <= _NAMED else f"{len(columns)} columns"


def _title_of(schema: Schema) -> str:
    random = [group.name for group in schema.groups if group.random]
    smooth = {name for term in schema.terms for name in (*term.columns, term.by)}
    columns = [name for name in schema.every_column if name in smooth - {*random, schema.y}]
    others = [
        f"{_some(schema.linear_names)} linear" * bool(schema.linear_names),
        f"random effects of {_some(random)}" * bool(random),
        f"{_some(schema.spread.columns)} in its spread" if schema.spread else "",
    ]
    title = f"survival in {schema.y}" if schema.outcome.follow_up else schema.y
    title += f" as a function of {_some(columns)}" if columns else ""
    return title + (f", with {in_words([*filter(None, others)])}" if any(others) else "")


class PointQuestions(Questions):
    _schema: Schema

    def __init__(self, schema: Schema, model: Model) -> None:
        super().__init__(
            model, schema.covariates, schema.kept, schema.first, schema.level, schema.y
        )
        self._schema, self._answerer = schema, Answerer(schema, model)

    def _residuals(self, block: Block) -> Array:
        return super()._residuals(block) * self._schema.divisors(block.x)

    def _outlying(self, rows: Array, residuals: Array) -> Array:
        window = self._schema.window
        return self.residuals[rows] if window and window.divides else residuals

    def value(self, at: Any, *, scale: str = "response", part: str | None = None) -> Estimates:
        """Estimate f at each row of ``at``, in units of y."""
        return self._by_level(partial(self._at, at, ()), scale, part)

    def prediction(self, at: Any, *, scale: str = "response") -> Estimates:
        """Return the estimates of ``value``, with prediction intervals for a new observation.

        It is from a new cluster, and from a new group of any random column left out. Its weight is
        the one in ``at``, or else the mean weight. Other columns left out are unknown for it, and
        their spread widens the interval. Under a family the bounds are quantiles of y. After a
        fit with ``until``, it is read over the stretch that ``at`` gives.
        """
        predictions.require_response(self._model, scale)
        return self._new_rows(at)

    def _new_rows(self, at: Any, replicates: int = 1) -> Estimates:
        schema = self._schema
        end = schema.window.end if schema.window else None
        beside = [schema.weights, schema.outcome.std_error, end]
        found = asking.places(schema, at, beside)
        return predictions.at_points(self._answerer, found, self._spread_left_out, replicates)

    def quantile(self, p: Any, at: Any = None) -> Estimates:
        """Estimate the ``p`` quantile of y at each row of ``at``, with its interval.

        ``p`` may be a list, and the rows of ``at`` then vary fastest. Columns left out mix the
        data's distributions, so without ``at`` it is the whole population's quantile.
        """
        return centiles.quantile(self._answerer, p, at)

    def cdf(self, rows: Any) -> Estimates:
        """Estimate each row's centile: the probability of a y no higher than the row's own."""
        return centiles.cdf(self._answerer, rows)

    def slope(
        self, at: Any, wrt: str | None = None, *, scale: str = "response", part: str | None = None
    ) -> Estimates:
        """Estimate the first derivative along ``wrt``, in units of y per unit of it, or per day."""
        return self._by_level(partial(self._at, at, self._answerer.first_order(wrt)), scale, part)

    def derivative(
        self,
        at: Any,
        order: int | Mapping[str, int],
        *,
        scale: str = "response",
        part: str | None = None,
    ) -> Estimates:
        """Estimate a derivative whose ``order`` is an integer, or a dict like ``{"a": 1, "b": 1}``.

        Its total order must be below nu, and at most 2 in a sum of terms.
        """
        counts = asking.order_of(self._schema, order, self._model.roughest)
        return self._by_level(partial(self._at, at, counts), scale, part)

    def difference(
        self,
        between: Mapping[str, Any],
        at: Any = None,
        *,
        scale: str = "response",
        part: str | None = None,
    ) -> Estimates:
        """Estimate f at one value of a column minus f at another, at each row of ``at``.

        ``between={"arm": ("new", "old")}`` may name any column of the model, or several to change
        together. Either side may be a list, as in ``{"dose": ([2, 4, 6], 0)}``, for a row each.
        Without ``at``, the other columns are averaged over the data.
        """
        return self._by_level(
            lambda asker: contrasts.difference(self._answerer, asker, between, at), scale, part
        )

    def jump(
        self, at: Any = None, *, scale: str = "response", part: str | None = None
    ) -> Estimates:
        """Estimate f just above each break minus f just below it.

        There is one row a break or, with ``at``, one for each break and each of its rows.
        """
        return self._by_level(lambda asker: contrasts.jump(self._answerer, asker, at), scale, part)

    def term(self, name: str, at: Any = None) -> Estimates:
        """Estimate one term's part of the predictor, centred over the data.

        By default it is evaluated on a grid.
        """
        each = self._answerer.contrasts or {"": self._answerer.asker}
        found = [contrasts.term(self._answerer, asker, name, at) for asker in each.values()]
        return (
            by_level.joined(self._answerer, [*each], found)
            if self._answerer.contrasts
            else found[0]
        )

    def terms(self) -> Columns:
        """Return a table of the model's terms and their tests, with one row a term.

        Returns
        -------
        dict of columns
            ``term``; its ``effective_dimension``; and p-values for the hypotheses that it has no
            effect (``p_value``), that a straight line would do (``p_value_bend``), and that the
            levels of its ``by`` share one shape (``p_value_by``). One that does not apply is NaN.
        """
        if self._model.first_format:
            raise KernwiseError("This model file predates the tests of terms. Fit the data again.")
        names = np.array([term.name for term in self._schema.terms], dtype=object)
        keys = "effective_dimension", "p_value", "p_value_bend", "p_value_by"
        return Columns({"term": names} | dict(zip(keys, self._tested.T.copy(), strict=True)))

    @cached_property
    def _tested(self) -> Array:
        stored = self._model.terms()
        return (
            serial_blas(tested_terms)(self._schema, self._model.posterior)
            if stored is None
            else stored
        )

    def relevance(self, over: Any = None, pairs: bool = False) -> Columns:
        """Which inputs matter: Sobol's indices of f on the link scale, with 95% intervals.

        The inputs are taken as independent: each as in the data, or uniform over the box ``over``.

        Returns
        -------
        dict of columns, most relevant first
            ``feature``; its ``share`` of the variance alone, and its ``total`` with its
            interactions. Each has a ``_low`` and a ``_high``, and ``_low`` is 0 where no effect is
            established. With ``pairs``, a row is the interaction of two inputs.
        """
        box, held = ({}, Places.nowhere(self._schema)) if over is None else self._answerer.box(over)
        return relevance.indices(self._schema, self._model, box, held, flag("pairs", pairs))

    @cached_property
    def _relevance(self) -> Columns:
        return self.relevance()

    @serial_blas
    def held_out(self) -> Array:
        """Each row's prediction from the others, on the scale of y, and NaN for those dropped.

        Whole clusters are left out. The settings and the interactions stay as all rows chose them.
        For a categorical y it is the probability of the row's own level. For a survival time it is
        the probability of surviving to the row's own time.
        """
        found = np.full(self._model.length, np.nan)
        for places, block, means in left_out.held_out(self._model):
            found[places] = 0.0
            np.add.at(found, places, (means + self._level) * self._schema.divisors(block.x))
        return np.exp(-found) if self._schema.outcome.follow_up else found

    def integral(
        self,
        over: Any,
        weight: Callable[..., Any] | None = None,
        *,
        scale: str = "response",
        part: str | None = None,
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
        box, held = self._answerer.box(over)
        if not any(low < high for low, high in box.values()):
            raise KernwiseError(
                "The box has no width, so its integral is zero. Give (low, high), with low below "
                "high."
            )
        asker = self._answerer.on(scale, part)
        integral = BoxIntegral(asker, box, held, (), weight)
        kind = "weighted integral" if weight else "integral"
        days = ", in days" if any(self._schema.axes[k].unit.kind != "number" for k in box) else ""
        subject = f"{kind} of {self._answerer.quantity(asker, (), held)}"
        if subject == f"integral of chance of no event by {self._y}" and len(box) == 1:
            subject = "restricted mean survival"
        caption = Caption(f"{subject} {self._over(box)}{days}", self._held(over))
        link = None if weight else asker.link
        return estimates.as_mean(
            self._model, integral.answers(), caption, link, integral.volume * held.size
        )

    def average(
        self, over: Any = None, *, scale: str = "response", part: str | None = None
    ) -> Estimates:
        """The mean of f over a box (limits are tuples), over a table's rows, or over the data.

        A row of the data counts by its trials or exposure, and by a count family's weights, so this
        is the weighted mean of y. The rows of a table count equally.
        """
        return self._by_level(partial(self._average, (), over), scale, part)

    def average_slope(
        self,
        wrt: str | None = None,
        over: Any = None,
        *,
        scale: str = "response",
        part: str | None = None,
    ) -> Estimates:
        """The mean slope along ``wrt``, over a box, a table's rows, or the data."""
        return self._by_level(
            partial(self._average, self._answerer.first_order(wrt), over), scale, part
        )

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
        part: str | None = None,
        level: float = 0.95,
        subject_to: Sequence[tuple[Any, float | None, float | None]] = (),
    ) -> Extremum:
        """Where f is highest, with a confidence set.

        Parameters
        ----------
        within
            A box. Inputs that it leaves out are searched over the data's range, or over one cycle.
            Without it, inputs that a term takes together are searched only where there are data.
        along
            The columns to search. The others are averaged over the data. By default these are the
            inputs that are numbers or dates. Name a text column to search its levels too.
        at
            One row of columns to hold.
        of : {"value", "slope"}
            With "slope", where f rises fastest along ``wrt``.
        method : {"set", "wald"}
            "set" survives flat tops, rival peaks and the boundary. "wald" is the normal
            approximation through the Hessian, which does not.
        level : float
        subject_to : list of (fit, low, high)
            Search only where other fits' values lie within limits, of which None is open. The set
            allows for those fits' uncertainty.
        """
        fit = self._answerer
        space = searched(fit, within, along, at, columns_in(subject_to))
        asker, boxed = fit.on(scale, part), within is not None
        search = optima.search(fit, asker, space, 1.0, of, wrt, subject_to, boxed)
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
        part: str | None = None,
        level: float = 0.95,
        subject_to: Sequence[tuple[Any, float | None, float | None]] = (),
    ) -> Extremum:
        """Where f is lowest. See ``argmax``."""
        fit = self._answerer
        space = searched(fit, within, along, at, columns_in(subject_to))
        asker, boxed = fit.on(scale, part), within is not None
        search = optima.search(fit, asker, space, -1.0, of, wrt, subject_to, boxed)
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
        part: str | None = None,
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
        line = crossings.line(self._answerer, self._answerer.on(scale, part), within, along, at, of)
        return crossings.find(self._answerer, line, height, between, number("level", level, 0, 1))

    def suggest(
        self,
        n: int = 1,
        goal: str = "max",
        within: Any = None,
        subject_to: Sequence[tuple[Any, float | None, float | None]] = (),
    ) -> Columns:
        """The next ``n`` distinct runs of an experiment, the most valuable first.

        Parameters
        ----------
        goal : {"max", "min", "learn"}
            Improve on the best run so far, or lower the uncertainty all over the box.
        within
            A box, which may reach beyond the data. Inputs that it leaves out keep to their range.
            It may hold a column at one value, or list the levels of a text column to choose from.
        subject_to
            As for ``argmax``. A run counts by its chance of meeting these limits.

        Returns
        -------
        dict of columns
            One for each input and each text column, but for those in ``random``.
        """
        return suggestions.suggest(self._answerer, self._new_rows, n, goal, within, subject_to)

    def inverse(
        self,
        readings: Any,
        replicates: int = 1,
        *,
        along: str | None = None,
        at: Any = None,
        level: float = 0.95,
    ) -> Columns:
        """The input that gave each noisy reading of y, as in reading a calibration curve.

        Parameters
        ----------
        readings
            Numbers, or a table with y's column and any others that are known for each reading.
            Each is the mean of ``replicates`` new rows. With ``trials`` it is a count, and needs
            its number of trials.
        along, at
            The input that is unknown; and one row of the other columns, where they are known.

        Returns
        -------
        dict of columns, a row a reading
            ``reading``, ``estimate``, ``low``, ``high``, and ``status`` as for a ``Crossing``.
            A set that runs past the data has an infinite bound. Where the curve does not reach a
            reading, the estimate is NaN. A warning names those readings.
        """
        fit, new_rows = self._answerer, self._new_rows
        return inverse.inverse(fit, new_rows, readings, replicates, along, at, level)

    def grid(self, size: int = 200, along: str | Sequence[str] | None = None) -> dict[str, Array]:
        """Evenly spread points over the data's range, to pass as ``at``.

        ``along`` names the inputs to spread, and by default all are. With several it has about
        ``size`` points in all: a lattice, or where that would be too coarse, training rows.
        """
        schema, size = self._schema, whole_number("size", size, 2, 10**12)
        return asking.grid(
            schema, self._model.observed.sample, size, asking.inputs_named(schema, along)
        )

    def _by_level(
        self, question: Callable[[Asker], Estimates], scale: str, part: str | None
    ) -> Estimates:
        return by_level.asked(self._answerer, self._answerer.on(scale, part), question)

    def _mean(self, at: Any, scale: str = "response") -> Array:
        """Return the values at ``at`` without their errors, which cost far more."""
        asker, places = (
            self._answerer.on(scale),
            Places.of(self._schema, asking.places(self._schema, at)),
        )
        return asker.estimates(asker.ask(places))

    def _at(self, at: Any, order: Order, asker: Asker) -> Estimates:
        schema, found = self._schema, asking.places(self._schema, at)
        places, shown = Places.of(schema, found), asking.shown(found, schema.shown)
        among = partial(self._answerer.support, places.full[1:].T)
        caption = Caption(self._answerer.quantity(asker, order, places), shown, any(order), among)
        if not any(order):
            return self._answerer.values(asker, places, caption)
        return estimates.checked(self._model, self._answerer.answers(asker, places, order), caption)

    def _average(self, order: Order, over: Any, asker: Asker) -> Estimates:
        schema, places = self._schema, Places.nowhere(self._schema)
        self._answerer.cautions.along(order)
        if over is None:
            answers, where = over_data(asker, order), "over the data"
        elif asking.is_box(over):
            box, places = self._answerer.box(over)
            answers = BoxIntegral(asker, box, places, order, normalised=True).answers()
            where = self._over(box)
        else:
            places = Places.of(schema, asking.places(schema, over))
            self._answerer.cautions.at(schema.points(places.full))
            asked = mean_over(asker, places, np.full(len(places), 1 / len(places)), order)
            answers, where = asker.answers(asked), f"over {len(places):,} rows"
        caption = Caption(
            f"average {self._answerer.quantity(asker, order, places)} {where}",
            self._held(over) if asking.is_box(over) else {},
            any(order),
        )
        return estimates.as_mean(
            self._model, answers, caption, None if any(order) else asker.link, places.size.mean()
        )

    def _held(self, over: Any) -> dict[str, Array]:
        """The columns that a box holds, other than its inputs."""
        schema, named = self._schema, over if isinstance(over, Mapping) else {}
        others = {name: own for name, own in named.items() if name not in schema.names}
        return (
            asking.shown(asking.places(schema, others, whole=True), schema.shown) if others else {}
        )

    def _over(self, box: dict[int, Array]) -> str:
        axes = self._schema.axes
        ends = {
            axes[k].name: axes[k].unit.restore(axes[k].unscaled(limits)).tolist()
            for k, limits in box.items()
        }
        ranged = {name: pair for name, pair in ends.items() if pair[0] != pair[1]}
        spans = [
            f"{name} from {plain(low)} to {plain(high)}" for name, (low, high) in ranged.items()
        ]
        held = [f"{name} = {plain(pair[0])}" for name, pair in ends.items() if name not in ranged]
        return ", ".join(
            f"{word} {in_words(own)}" for word, own in (("over", spans), ("at", held)) if own
        )

    @property
    def _has_coefficients(self) -> bool:
        return bool(self._schema.absorbed or self._schema.effects) or super()._has_coefficients

    def _coefficients(self) -> tuple[list[str], Answers | None]:
        return coefficients.of_points(self._answerer, super()._coefficients)

    def _no_reach(self, count: int) -> Array:
        return np.zeros((count, self._schema.null_space.shape[1]))

    def _title(self) -> str:
        return _title_of(self._schema)

    def _diagnosed(self) -> Diagnosed:
        return diagnosis.of_points(self._schema, self._model)

    def _row_columns(self, rows: Array) -> dict[str, Array]:
        return diagnosis.columns_at(self._schema, self._model, rows)
