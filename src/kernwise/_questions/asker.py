"""Build the question for given rows, on the link or response scale, averaging omitted columns.

A mean under a link is not linear in the fit, so it is linearised at the estimate (delta method).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, warn
from kernwise._families.links import Link
from kernwise._fitting.model import Model
from kernwise._inference.answers import Answers
from kernwise._io.records import Coded, Records
from kernwise._io.rows import SAMPLE
from kernwise._kernels.questions import Evaluation, Question
from kernwise._questions.asking import Asked, Places, ask
from kernwise._questions.gaps import end_to_end
from kernwise._questions.omitted import Omitted, equally_likely, known_part, linked_to, merged
from kernwise._runtime.threads import slices
from kernwise._terms.sum_basis import loaded, scoped
from kernwise._types import Array, Order

_AT_ONCE = 2_000_000  # pairs of an asked row and a row of the data
_STANDING = 200  # quantiles of the predictor that represent the columns that a row lacks
_LEVELS = 40  # the most levels of a column that are used to estimate the spread between its levels
_ROUGH = 0.25  # error of an approximate average, in standard errors, above which it warns


def _single_orders(order: Order) -> list[Order]:
    """Split a derivative's order into first-order ones, so that (1, 1) gives (1, 0) and (0, 1)."""
    each = np.eye(len(order), dtype=int).repeat(order, axis=0) if any(order) else ()
    return [tuple(row.tolist()) for row in each]


def _chain_rule(
    link: Link, order: Order, values: dict[Order, Array]
) -> tuple[Array, list[tuple[Order, Array]]]:
    """Return a derivative of the mean, up to second order, by the chain rule through the link.

    Also return its partial derivatives with respect to the predictor and to each derivative of the
    predictor, as (order, values) pairs.
    """
    rates, singles = (
        [link.mean(values[()], k) for k in range(sum(order) + 2)],
        _single_orders(order),
    )
    if not singles:
        return rates[0], [((), rates[1])]
    whole = values[order]
    if len(singles) == 1:
        return rates[1] * whole, [((), rates[2] * whole), (order, rates[1])]
    (a, b), (first, second) = singles, (values[single] for single in singles)
    return rates[2] * first * second + rates[1] * whole, [
        ((), rates[3] * first * second + rates[2] * whole),
        (a, rates[2] * second),
        (b, rates[2] * first),
        (order, rates[1]),
    ]


@dataclass(frozen=True, eq=False)
class Asker:
    schema: Schema
    model: Model
    link: Link | None = None  # set when asking on the response scale, under a family
    _omitted: dict[Any, Omitted] = field(default_factory=dict)
    # Set when asking about the spread: the typical standard deviation, by which it was scaled.
    spread: float | None = None
    # Weights of the predictors in the sum that is asked about; None means the first predictor.
    loadings: Array | None = None

    def _of_part(self, question: Question) -> Question:
        """Direct a question at the sum of predictors that ``loadings`` weights.

        The linear terms belong to the first predictor, so they take its loading.
        """
        if (loadings := self.loadings) is None:
            return question
        own = (replace(e, points=loaded(e.points, loadings)) for e in question.evaluations)
        return Question(tuple(own), loadings[0] * question.linear)

    def _ask(self, full: Array, order: Order, scaled: bool, given: frozenset[str]) -> Asked:
        asked = ask(self.schema, full, order, scaled, given)
        return Asked(self._of_part(asked.question), self._of_part(asked.beside))

    def _with_offset(self, places: Places) -> Places:
        if self.spread is None:
            return places
        return replace(places, extras={"offset": np.full(len(places), np.log(self.spread))})

    @cached_property
    def dimension(self) -> float:
        """The degrees of freedom of the most detailed curve or surface."""
        mixture = self.model.posterior.mixture
        if not self.schema.summed:
            return mixture.dimension
        factor: Any = mixture.typical.factor
        return max(factor.edf / [piece.levels for piece in factor.basis.pieces])

    def answers(self, asked: Asked) -> Answers:
        """Return the estimates with their variances.

        The constant that was subtracted from y is added back through the intercept.
        """
        found = Answers.of(self.model.posterior, asked.question, asked.beside.linear)
        return replace(found, beside=asked.beside, estimate=found.estimate + self._level(asked))

    def estimates(self, asked: Asked) -> Array:
        """Return the point estimates alone, since their variances cost far more."""
        return self.model.posterior.mean(asked.question) + self._level(asked)

    def _level(self, asked: Asked) -> Array | float:
        return self.schema.level * asked.question.linear[:, 0] if self.schema.level else 0.0

    def ask(self, places: Places, order: Order = (), scaled: bool = False) -> Asked:
        """Build the question for the value, or a derivative, at each row of ``places``.

        Derivatives are in the user's units or, with ``scaled``, along the scaled inputs.
        """
        if places.lacking:
            numbers, parts = zip(
                *((rows, self.ask(own, order, scaled)) for rows, own in places.alike()), strict=True
            )
            whole, back = self.end_to_end(parts), np.concatenate(numbers).argsort()
            return Asked(whole.question.take(back), whole.beside.take(back))
        return self._alike(places, order, scaled)

    def end_to_end(self, parts: Sequence[Asked]) -> Asked:
        if len(parts) == 1:
            return parts[0]
        solver: Any = self.model.posterior.mixture.solver
        basis = solver.basis if solver.common_basis else None
        return Asked(
            end_to_end([own.question for own in parts], basis),
            end_to_end([own.beside for own in parts]),
        )

    @property
    def of_predictor(self) -> "Asker | None":
        """The asker for the linear predictor, or None unless the answers increase with it alone."""
        return replace(self, link=None)

    def _alike(self, places: Places, order: Order, scaled: bool) -> Asked:
        """Build the question for rows that all give the same columns."""
        places = self._with_offset(places)
        asked = self._for_one(places, order, scaled)
        if not places.extras:
            return asked
        if self.link is not None:
            return Asked(
                *(part.take(slice(None), places.size) for part in (asked.question, asked.beside))
            )
        shift = 0.0 if any(order) else places.offset + self._log_exposure(places)
        return replace(asked, question=replace(asked.question, constant=shift))

    def _log_exposure(self, places: Places) -> Array | float:
        logged = self.schema.outcome.exposure and self.model.settings["link"] == "log"
        return np.log(places.size) if logged else 0.0

    def _for_one(self, places: Places, order: Order, scaled: bool) -> Asked:
        """Build the question for one trial or unit of exposure.

        On the link scale it leaves out the offset.
        """
        schema, order = self.schema, order if any(order) else ()
        missing = np.isnan(places.full[1 : 1 + len(schema.axes), 0])
        # A sum averages its own terms, unless a warp's rate varies over the rows.
        warped = any(n and missing[k] and schema.axes[k].warp for k, n in enumerate(order))
        if self.link is None and not (warped if schema.summed else missing.any()):
            asked = self._ask(places.full, order, scaled, places.given)
            return replace(asked, beside=self.with_new_groups(asked, places, order, scaled))
        if self.link is not None and sum(order) > 2:
            raise KernwiseError(
                "On the response scale a derivative's order is at most 2. Use scale='link'."
            )
        omitted = self.omitted(places, order)
        omitted = omitted.averaged() if self.link is None else omitted
        size = max(len(omitted.shares), 20 * len(omitted.nodes))
        runs = slices(len(places), _AT_ONCE // size)
        parts = [self._tangent(places.take(rows), omitted, order, scaled) for rows in runs]
        return Asked(_stacked([p.question for p in parts]), _stacked([p.beside for p in parts]))

    def term(self, places: Places, number: int) -> Asked:
        """Build the question for one term's part of the predictor, centred over the data."""
        asked = self.ask(replace(places, lacking={}) if self.schema.summed else places)
        usual = self.ask(Places.nowhere(self.schema)).question.take(
            np.zeros(len(places), int), -1.0
        )
        question = asked.question + usual
        if not self.schema.summed:
            return replace(asked, question=question)
        own = tuple(
            replace(e, points=scoped(e.points, number, self.schema.first - 1))
            for e in question.evaluations
        )
        asked = Asked(Question(own[:1], 0 * question.linear), Question((), 0 * asked.beside.linear))
        return Asked(replace(asked.question, evaluations=own), self.with_new_groups(asked, places))

    def omitted(self, places: Places, order: Order = ()) -> Omitted:
        moving = {name for name, count in zip(self.schema.names, order, strict=False) if count}
        key = places.given, *sorted(moving - places.given)
        if key not in self._omitted:
            each = Omitted.of(self.schema, self.model, places.given, moving)
            each = replace(each, others=each.others and self._of_part(each.others))
            merges = self.schema.summed and self.link is not None
            self._omitted[key] = merged([each], self.model)[0] if merges else each
        found = self._omitted[key]
        if found.error > _ROUGH:
            warn(
                "The average over the omitted inputs is off by about "
                f"{found.error:.1f} standard errors, because a few rows stand for them all. For an "
                "exact one, give average() a table of the rows."
            )
        if self.model.observed.n > SAMPLE and len(found.shares) > 1:
            warn(f"Omitted columns were averaged over a sample of {SAMPLE:,} rows.")
        return found

    def at_nodes(
        self, places: Places, omitted: Omitted, order: Order, scaled: bool
    ) -> tuple[Asked, Array]:
        """Return the predictor's question at each pair of node and asked row, and its estimates.

        The estimates are interpolated from the nodes, and have shape (asked rows, data rows).
        """
        mean, full = self.model.posterior.mean, omitted.at_nodes(self.schema, places)
        asked = self._ask(full, order, scaled, places.given)
        asked = replace(asked, question=known_part(self.schema, asked.question))
        values = (omitted.blend @ mean(asked.question).reshape(-1, len(places))).T
        if order:
            return asked, values
        level = self.schema.level if self.loadings is None else 0.0
        return asked, values + level + places.offset[:, None] + (
            mean(omitted.others) if omitted.others else 0
        )

    def predictors(self, places: Places) -> Iterator[tuple[Array, Array]]:
        """Yield the predictor in batches of asked rows, with omitted columns from each data row.

        Each batch is its values, shape (asked rows, data rows), and the data rows' weights.
        """
        if places.lacking:
            standing = np.empty((len(places), _STANDING))
            for numbers, own in places.alike():
                each = [equally_likely(*part, _STANDING).T for part in self.predictors(own)]
                standing[numbers] = np.vstack(each)
            yield standing, np.full(_STANDING, 1 / _STANDING)
            return
        omitted, places = self.omitted(places), self._with_offset(places)
        for rows in slices(len(places), _AT_ONCE // max(len(omitted.shares), len(omitted.nodes))):
            yield self.at_nodes(places.take(rows), omitted, (), False)[1], omitted.shares

    def _tangent(self, places: Places, omitted: Omitted, order: Order, scaled: bool) -> Asked:
        count, linear = len(places), self.link is None
        orders = [order] if linear else dict.fromkeys([(), *_single_orders(order), order])
        each = {own: self.at_nodes(places, omitted, own, scaled) for own in orders}
        values, rates = each[order][1], [(order, np.ones((count, 1)))]
        if self.link is not None:
            values, rates = _chain_rule(self.link, order, {k: v for k, (_, v) in each.items()})
        parts, besides = [], []
        for own, rate in rates:
            asked, weights = each[own][0], rate * omitted.shares
            on_nodes, runs = weights @ omitted.blend, slices(len(asked.question), count)
            beside = self.with_new_groups(
                asked, places.take(np.arange(len(asked.question)) % count), own, scaled
            )
            parts += [asked.question.take(rows, on_nodes[:, j]) for j, rows in enumerate(runs)]
            besides += [beside.take(rows, on_nodes[:, j]) for j, rows in enumerate(runs)]
            parts += [omitted.others.combine(weights)] if omitted.others and not own else []
        question = _total(parts)
        if self.schema.summed and len(omitted.shares) + len(omitted.nodes) > 2:
            solver: Any = self.model.posterior.mixture.solver
            question = solver.basis.condensed(question)
        if not linear:
            offsets: dict[Order, Array] = {(): places.offset[:, None]}
            tangent = sum(rate * (each[own][1] - offsets.get(own, 0)) for own, rate in rates)
            constant = (values - tangent) @ omitted.shares
            question = replace(question, constant=constant)
        return Asked(question, _merged(_total(besides)))

    def _between_levels(self, places: Places, name: str, order: Order, scaled: bool) -> Array:
        """Return, for each row, the standard deviation of a fixed column's unseen level effect.

        It is estimated from the scatter of the known levels about their average, and is zero in
        rows whose level is known.
        """
        schema, new, found = self.schema, places.strangers[name] != 0, np.zeros(len(places))
        if not new.any():
            return found
        levels = schema.levels[name]
        some = np.arange(0, len(levels), len(levels) // _LEVELS + 1)
        own = schema.rows_of(name)
        each = schema.full(Records({}, {}, {name: Coded(levels, some)}))[own]
        linked = [
            k for other in linked_to(schema, frozenset([name])) for k in schema.rows_of(other)
        ]
        _, first, codes = np.unique(
            np.nan_to_num(places.full[linked][:, new], nan=np.inf), True, True, axis=1
        )
        usual = places.full[:, new][:, first].repeat(len(some), axis=1)
        usual = usual if schema.summed else np.nan_to_num(usual)  # the kernel's part cancels
        moved = usual.copy()
        moved[own] = np.tile(each, len(first))
        at, base = (
            self._ask(full, order, scaled, places.given).question for full in (moved, usual)
        )
        gaps, variances = self.model.posterior.answer(at + base.take(slice(None), -1.0), False)
        squares = (gaps**2 + variances.clip(0)).reshape(len(first), -1).mean(axis=1)
        found[new] = np.sqrt(squares * (len(levels) + 1) / max(len(levels) - 1, 1))[codes]
        return found

    def with_new_groups(
        self, asked: Asked, places: Places, order: Order = (), scaled: bool = False
    ) -> Question:
        """Return ``asked.beside`` with the unknown effects of new groups as independent errors.

        Rows of the same new group share one error.
        """
        posterior, evaluations = self.model.posterior, []
        kernels: list[Any] = [part.system.kernel for part in posterior.mixture.parts]
        weights = np.sqrt(posterior.mixture.shares * posterior.variances)
        random = {group.name for group in self.schema.groups if group.random}
        for name, labels in places.strangers.items():
            if name not in random:
                spread = self._between_levels(places, name, order, scaled)
                evaluations.append(Evaluation(labels * 2**20, (), spread))
                continue
            basis = kernels[0].basis
            for k, piece in enumerate(basis.pieces):
                if piece.group != self.schema.place(name):
                    continue
                whole = [np.hstack([kernel.roots[k], kernel.unseen(k)]) for kernel in kernels]
                roots = np.hstack([w * root for w, root in zip(weights, whole, strict=True)])
                own = sum(
                    piece.in_any_level(part, basis.population)
                    for part in asked.question.evaluations
                )
                for j, root in enumerate(np.linalg.qr(roots.T, mode="r")):
                    label = labels * 2**20 + 2**12 * k + j  # one for each piece and each direction
                    evaluations.append(Evaluation(label, (), own @ root * (labels != 0)))
        return replace(asked.beside, evaluations=tuple(evaluations))


def _total(parts: list[Question]) -> Question:
    evaluations = tuple(each for part in parts for each in part.evaluations)
    return Question(evaluations, reduce(add, (part.linear for part in parts)))


def _merged(beside: Question) -> Question:
    """Merge the independent errors that have the same labels, by adding their weights."""
    found: dict[bytes, Evaluation] = {}
    for part in beside.evaluations:
        before = found.get(key := part.points.tobytes())
        found[key] = replace(part, weights=part.weights + before.weights) if before else part
    return replace(beside, evaluations=tuple(found.values()))


def _stacked(parts: list[Question]) -> Question:
    """Concatenate the rows of questions whose evaluations have the same structure."""
    if len(parts) == 1:
        return parts[0]
    evaluations = [
        Evaluation(
            np.concatenate([each.points for each in alike])
            if alike[0].pointwise
            else alike[0].points,
            alike[0].order,
            np.concatenate([each.weights for each in alike]),
        )
        for alike in zip(*(part.evaluations for part in parts), strict=True)
    ]
    constant = np.concatenate([np.broadcast_to(part.constant, len(part)) for part in parts])
    return Question(tuple(evaluations), np.vstack([part.linear for part in parts]), constant)
