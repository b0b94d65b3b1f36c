"""``subject_to``: constraints on what other fits estimate at the points of a search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from kernwise._errors import KernwiseError, listing, number
from kernwise._inference import critical
from kernwise._inference.answers import Answers, apply
from kernwise._present.tables import plain
from kernwise._questions import asking, scales
from kernwise._questions.answerer import Answerer
from kernwise._questions.asker import Asker
from kernwise._questions.asking import Places
from kernwise._questions.space import Space
from kernwise._types import Array

_FAR = 1e6  # the margin of a bound that no answer can cross, in units of the response's spread


@dataclass(frozen=True, eq=False)
class _Limit:
    fit: Answerer
    bounds: dict[int, float]  # by their side: 1 for a lower bound, and -1 for an upper
    space: Space

    @cached_property
    def asker(self) -> Asker:
        return self.fit.on("response")

    def places(self, cube: Array) -> Places:
        schema, columns = self.fit.schema, self.space.given | self.space.columns(cube)
        own = {name: values for name, values in columns.items() if name in schema.shown}
        return Places.of(schema, asking.places(schema, own, whole=True))

    @cached_property
    def subject(self) -> str:
        origin = np.zeros((1, len(self.space.free)))
        return self.fit.quantity(self.asker, (), self.places(origin))

    def means(self, cube: Array) -> Array:
        return self.asker.estimates(self.asker.ask(self.places(cube)))

    def margins(self, cube: Array) -> tuple[Answers, Array]:
        """Return this fit's answers and its bounds, on the scale on which intervals are formed.

        The bounds have shape (bounds, points).
        """
        places, link = self.places(cube), self.asker.link
        answers = self.asker.answers(self.asker.ask(places))
        if answers.unknown.any():
            raise KernwiseError(
                f"The fit of {self.fit.schema.y!r} does not identify the places that are searched. "
                "Drop the constant or repeated input from its x."
            )
        bounds = np.array([*self.bounds.values()])[:, None] * np.ones(len(places))
        if link is None or self.fit.model.atoms:
            return answers, bounds
        least, most = link.mean(np.array([-np.inf, np.inf]))
        with np.errstate(divide="ignore"):
            bounds = link.of((bounds / places.size).clip(least, most))
        return scales.on_link(answers, link, places.size), bounds

    @cached_property
    def unit(self) -> float:
        """The scale by which margins are divided, so that those of different responses compare."""
        model = self.fit.model
        if self.asker.link and self.asker.link.name != "identity" and not model.atoms:
            return 1.0
        return float(model.observed.sample.y.std()) or 1.0

    @property
    def sides(self) -> Array:
        return np.array([*self.bounds])[:, None]

    def __str__(self) -> str:
        words = {1: "at least", -1: "at most"}
        return " and ".join(f"{words[side]} {bound:g}" for side, bound in self.bounds.items())


@dataclass(frozen=True, eq=False)
class SubjectTo:
    each: list[_Limit]

    @staticmethod
    def of(given: Any, space: Space) -> "SubjectTo | None":
        return SubjectTo(each) if (each := [_limit(own, space) for own in _listed(given)]) else None

    def margins(self, points: Array) -> tuple[Array, Array]:
        margins, errors = [], []
        for limit in self.each:
            answers, bounds = limit.margins(points)
            margins.append(
                (limit.sides * (answers.estimate - bounds) / limit.unit).clip(-_FAR, _FAR)
            )
            errors += [np.sqrt(answers.covariance(False)) / limit.unit] * len(bounds)
        return np.vstack(margins), np.array(errors)

    def rises(self, starts: Array, ends: Array) -> tuple[Array, Array]:
        rises, errors = [], []
        for limit in self.each:
            rise = apply("-", limit.margins(ends)[0], limit.margins(starts)[0])
            rises.append(limit.sides * rise.estimate)
            errors += [np.sqrt(rise.covariance(False))] * len(limit.bounds)
        return np.vstack(rises), np.array(errors)

    def reach(self, level: float) -> Array:
        dofs = [limit.fit.model.posterior.dof for limit in self.each for _ in limit.bounds]
        return np.array([[critical.two_sided(level, dof)] for dof in dofs])

    def log_chance(self, points: Array) -> Array:
        """Return the log probability that all limits hold, taking the fits as independent."""
        scores, total = iter(critical.standardised(*self.margins(points))), np.zeros(len(points))
        for limit in self.each:
            own = np.sort([next(scores) for _ in limit.bounds], axis=0).clip(-_FAR, _FAR)
            dof = limit.fit.model.posterior.dof
            chance = critical.cdf(own[0], dof) - critical.cdf(-own[1:], dof).sum(axis=0)
            # Where the probability underflows, the normal's log tail still slopes toward the limit.
            total += np.where(chance > 1e-300, np.log(chance.clip(1e-300)), -(own[0] ** 2) / 2)
        return total

    def slack(self, points: Array) -> Array:
        return np.asarray(self.margins(points)[0].min(axis=0))

    def met(self, points: Array) -> Array:
        return self.slack(points) >= 0

    def __str__(self) -> str:
        return ", and ".join(f"{limit.subject} {limit}" for limit in self.each)

    def caution(self, points: Array) -> None:
        """Warn where the other fits have no data."""
        for limit in self.each:
            limit.fit.cautions.at(limit.fit.schema.points(limit.places(points).full))

    def refuse(self, nearest: Array) -> NoReturn:
        columns = self.each[0].space.columns(nearest[None])
        place = ", ".join(f"{name} = {plain(own.tolist()[0])}" for name, own in columns.items())
        found = "; ".join(
            f"{limit.subject} is {limit.means(nearest[None])[0]:.4g} and should be {limit}"
            for limit in self.each
        )
        raise KernwiseError(
            f"No place meets the limits. The nearest is {place}, where {found}. Loosen a limit, "
            "widen the box, or ask suggest() where to look."
        )


def columns_in(given: Any) -> list[str]:
    """Return the columns of the fits in ``subject_to``."""
    return [name for own in _listed(given) for name in own[0]._answerer.schema.shown]


def _listed(given: Any) -> list[Any]:
    if given is None or (isinstance(given, Sequence) and not given):
        return []
    if isinstance(given, Sequence) and hasattr(given[0], "_answerer"):  # one limit, without a list
        given = [given]
    triples = isinstance(given, Sequence) and all(
        isinstance(own, tuple | list) and len(own) == 3 and hasattr(own[0], "_answerer")
        for own in given
    )
    if not triples:
        raise KernwiseError(
            "subject_to takes a list of (fit, low, high), where each fit is from kernwise.fit and "
            "None is an open side. Write it as [(impurity, None, 2)]."
        )
    return list(given)


def _limit(given: Any, space: Space) -> _Limit:
    fit: Answerer = given[0]._answerer
    y, varied = fit.schema.y, [*space.names, *space.levels]
    bounds = {
        side: number(f"The limit on {y}", bound, -math.inf)
        for side, bound in zip((1, -1), given[1:], strict=True)
        if bound is not None and bound != -side * math.inf
    }
    if not bounds or bounds.get(1, -math.inf) >= bounds.get(-1, math.inf):
        raise KernwiseError(
            f"The limits {given[1]} and {given[2]} on {y!r} are no range. Give a low one, a high "
            "one, or both with the low one first."
        )
    if not {*varied} & {*fit.schema.every_column}:
        raise KernwiseError(
            f"The fit of {y!r} has none of the columns that are searched ({listing(varied)}), so "
            "no choice of them can change it. Fit it to those columns."
        )
    return _Limit(fit, bounds, space)
