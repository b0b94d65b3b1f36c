"""Questions about a ``Reading``: a nonlinear function of several predictors, or of one over time.

Like a mean under a link, it is averaged over the omitted columns and linearised at the estimate.
Its derivatives are central differences of those linearisations.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kernwise._errors import KernwiseError, listing
from kernwise._families.laws.law import At, Reading, gradient_of
from kernwise._kernels.questions import Evaluation, Question
from kernwise._questions.asker import Asker
from kernwise._questions.asking import Asked, Places
from kernwise._questions.omitted import Omitted, merged
from kernwise._runtime.threads import slices
from kernwise._types import Array, Order

_AT_ONCE = 2_000_000  # the most values of the predictors in one batch
# Finite-difference steps as shares of the range, by the derivative's order.
_STEPS = {1: 1e-6, 2: 1e-3}
_BINS = 256, 48  # bins for merging data rows: with one predictor, and for each of several
_DISPERSION = -1  # the label of the independent error that an estimated dispersion adds


class NoLevel(KernwiseError):
    """Raised when an answer is about one level of y, and the question names none."""


class Evaluated(NamedTuple):
    """The predictors at some asked rows, with the omitted columns taken from each data row."""

    predictors: Array  # (predictors, asked, data), or over time (predictors, spans, asked, data)
    at: At  # each (asked, 1)
    shares: Array  # the weight of each data row
    asked: list[tuple[Asked, Omitted, Places]]  # for each predictor: at every node, span and row


@dataclass(frozen=True, eq=False, kw_only=True)
class Measured(Asker):
    reading: Reading
    parts: tuple[Asker, ...]  # one for each predictor
    units: Array
    level: int | None = None  # the level of y to use for every row, where the question gives none
    # Gives each row's precision, where the distribution needs it.
    precision: Callable[[Places], Array | float] | None = None
    unsure: Callable[[Array, At], Array] | None = (
        None  # the reading, with the noise's distribution moved by one standard error
    )
    _merged: dict[Any, Sequence[Omitted]] = field(default_factory=dict)

    @property
    def of_predictor(self) -> None:
        return None

    def _at(self, places: Places) -> At:
        schema, level = self.schema, places.extras.get("level", np.full(len(places), -1))
        y = places.extras.get("y", np.full(len(places), np.nan))
        if self.reading.over_time:
            k = schema.place(schema.y)
            if np.isnan(scaled := places.full[1 + k]).any():
                raise KernwiseError(
                    f"The chance of an event needs a time. Give {schema.y!r} in the question or, "
                    "for the log hazard, use scale='link'."
                )
            y = schema.axes[k].unscaled(scaled)
        level = level if self.level is None else np.full(len(places), self.level)
        if self.reading.of_level and (level < 0).any():
            name, levels = schema.outcome.asked(schema.y) or ("", ())
            raise NoLevel(
                f"This question is about one level of {name!r}. Give one of {listing(levels)}."
            )
        weight = (
            self.precision(places) + np.zeros(len(places))
            if self.precision
            else np.ones(len(places))
        )
        return At(*(own[:, None] for own in (y, level, places.size, weight)))

    def _omitted_of(self, places: Places, shifts: dict[int, float]) -> Sequence[Omitted]:
        """Return the omitted columns' distribution for each predictor.

        ``shifts`` are added to omitted inputs, by axis number, for finite differences.
        """
        order = tuple(int(k in shifts) for k in range(len(self.schema.axes)))
        if (key := (places.given, order)) not in self._merged:
            each = [part.omitted(places, order) for part in self.parts]
            bins = _BINS[len(each) > 1]
            self._merged[key] = merged(each, self.model, bins) if self.schema.summed else each
        found = self._merged[key]
        moves = np.array([shifts.get(place - 1, 0.0) for place in found[0].places])
        return [replace(own, nodes=own.nodes + moves) for own in found]

    def _spanned(self, places: Places, spans: int) -> Places:
        """Repeat all rows at the middle of the first time span, then of the second, and so on."""
        follow_up, k = self.schema.outcome.follow_up, self.schema.place(self.schema.y)
        assert follow_up is not None
        middles = self.schema.axes[k].scaled(follow_up.middles[:spans])
        return places.moved(self.schema, {k: middles.repeat(len(places))})

    def evaluated(
        self, places: Places, shifts: dict[int, float] | None = None, spans: int = 0
    ) -> Iterator[Evaluated]:
        """Yield the predictors in batches of asked rows.

        ``spans`` is the number of time spans, by default as many as the rows' times reach.
        """
        at, each, follow_up = (
            self._at(places),
            self._omitted_of(places, shifts or {}),
            self.schema.outcome.follow_up,
        )
        spans = (
            (spans or follow_up.spans_until(at.y)) if follow_up and self.reading.over_time else 0
        )
        size = len(each) * max(spans, 1) * max(len(each[0].shares), 20 * len(each[0].nodes))
        for rows in slices(len(places), _AT_ONCE // size + 1):
            some = places.take(rows)
            where, found, asked = self._spanned(some, spans) if spans else some, [], []
            for k, (part, omitted) in enumerate(zip(self.parts, each, strict=True)):
                own = part._with_offset(replace(where, extras={}) if k else where)
                question, values = part.at_nodes(own, omitted, (), False)
                found.append(values.reshape(*[spans] * bool(spans), len(some), -1))
                asked.append((question, omitted, own))
            yield Evaluated(np.array(found), At(*(own[rows] for own in at)), each[0].shares, asked)

    def _weighted(self, question: Question, weights: Array) -> Question:
        """Sum the question's consecutive blocks of rows, weighted by ``weights`` (blocks, rows)."""
        solver: Any = self.model.posterior.mixture.solver
        runs = slices(len(question), count := weights.shape[1])
        if not solver.common_basis:
            return reduce(
                add, (question.take(rows, own) for rows, own in zip(runs, weights, strict=True))
            )
        places = np.arange(weights.size)
        matrix = csr_array((weights.ravel(), (places % count, places)))
        return self._summed(matrix, question)

    def _summed(self, matrix: Any, question: Question) -> Question:
        solver: Any = self.model.posterior.mixture.solver
        if not solver.common_basis:
            return question.combine(matrix)
        rows = csr_array(matrix @ solver.basis.rows_of(question))
        return Question(
            (Evaluation(np.arange(solver.basis.size), (), rows),), matrix @ question.linear
        )

    def _linearised(self, found: Evaluated) -> Asked:
        (predictors, at, shares, asked), reading = found, self.reading
        values, count = reading.function(predictors, at) @ shares, len(at.y)
        if reading.gradient:
            gradient = reading.gradient(predictors, at)
        else:
            gradient = gradient_of(lambda own: reading.function(own, at), predictors, self.units)
        parts, errors, reach = [], [], 0.0
        for part, rates, (own, omitted, places) in zip(
            self.parts, gradient * shares, asked, strict=True
        ):
            weights = (rates.reshape(len(places), -1) @ omitted.blend).T.reshape(-1, count)
            parts.append(self._weighted(own.question, weights))
            if omitted.others:
                parts.append(
                    self._summed(rates.reshape(-1, count, len(shares)).sum(axis=0), omitted.others)
                )
            beside = part.with_new_groups(own, places.take(np.arange(weights.size) % len(places)))
            errors += [
                Evaluation(
                    e.points[:count], (), (e.weights.reshape(-1, count) * weights).sum(axis=0)
                )
                for e in beside.evaluations
            ]
            reach = reach + (np.abs(beside.linear) * np.abs(weights).reshape(-1, 1)).reshape(
                len(weights), count, -1
            ).sum(axis=0)
        if self.unsure:
            errors.append(
                Evaluation(
                    np.full(count, _DISPERSION), (), self.unsure(predictors, at) @ shares - values
                )
            )
        question, beside = self._added(parts), Question(tuple(errors), np.asarray(reach))
        return Asked(
            replace(question, constant=values - self.estimates(Asked(question, beside))), beside
        )

    def _added(self, parts: list[Question]) -> Question:
        """Add questions. On a common basis, the sum is one set of weights on the coefficients."""
        total = reduce(add, parts)
        if not self.model.posterior.mixture.solver.common_basis:
            return total
        first, *others = total.evaluations
        return replace(
            total,
            evaluations=(replace(first, weights=sum((e.weights for e in others), first.weights)),),
        )

    def _derivative(
        self, places: Places, order: list[int], step: float, scaled: bool, shifts: dict[int, float]
    ) -> Asked:
        if not any(order):
            return self.end_to_end([*map(self._linearised, self.evaluated(places, shifts))])
        k = int(np.flatnonzero(order)[0])
        lower, axis, x = (
            [n - (j == k) for j, n in enumerate(order)],
            self.schema.axes[k],
            places.full[1 + k],
        )
        if np.isnan(x).any():
            if axis.warp and not scaled:
                raise KernwiseError(
                    f"Along a warp, this slope needs values of {axis.name!r}. Give some."
                )
            sides = [(places, shifts | {k: shifts.get(k, 0.0) + own}) for own in (step, -step)]
            x = np.zeros(len(x))
        else:
            sides = [(places.moved(self.schema, {k: x + own}), shifts) for own in (step, -step)]
        rate = 1 / (2 * step * (np.ones(len(x)) if scaled else axis.stretch(x)))
        above, below = (self._derivative(own, lower, step, scaled, moves) for own, moves in sides)
        signed = (above, rate), (below, -rate)
        beside = reduce(add, (own.beside.take(slice(None), factor) for own, factor in signed))
        question = self._added([own.question.take(slice(None), factor) for own, factor in signed])
        return Asked(question, replace(beside, linear=above.beside.linear))

    def _alike(self, places: Places, order: Order, scaled: bool) -> Asked:
        return self._derivative(places, [*order], _STEPS.get(sum(order), 0.0), scaled, {})
