"""Time to the first of some events. Each predictor is one event's log hazard.

Time is cut into spans, within which a hazard is taken as constant. So the likelihood is that of
Poisson counts: a row is one subject in one span, and its y is the number of its event, or zero.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from kernwise._design.follow_up import FollowUp
from kernwise._errors import KernwiseError
from kernwise._families.laws.law import At, Law, Reading
from kernwise._families.links import LINKS
from kernwise._families.response import size_of
from kernwise._io.rows import Block
from kernwise._saving import saved
from kernwise._types import Array


@saved("hazards")
@dataclass(frozen=True, eq=False)
class Hazards(Law):
    follow_up: FollowUp

    name, whole = "survival", True

    @property
    def predictors(self) -> int:
        return len(self.follow_up.events)

    @property
    def settings(self) -> dict[str, Any]:
        return {"family": self.name, "link": "log"}

    @property
    def contrasts(self) -> dict[str, Array]:
        events = self.follow_up.events
        return dict(zip(events, np.eye(len(events)), strict=True)) if len(events) > 1 else {}

    def _events(self, rows: Block) -> Array:
        return 1.0 * (rows.y == np.arange(1, self.predictors + 1)[:, None])

    def _counts(self, rows: Block, predictors: Array) -> Array:
        return size_of(rows) * np.exp(predictors.clip(max=200))

    def started(self, rows: Block) -> tuple[Self, Array]:
        exposure = np.sum(rows.weighted(size_of(rows) + 0 * rows.y))
        return self, np.log((self._events(rows) @ rows.precision + 0.5) / exposure)

    def log_density(self, rows: Block, predictors: Array) -> Array:
        return (self._events(rows) * predictors - self._counts(rows, predictors)).sum(axis=0)

    def score(self, rows: Block, predictors: Array) -> Array:
        return self._events(rows) - self._counts(rows, predictors)

    def information(self, rows: Block, predictors: Array) -> Array:
        return np.eye(self.predictors)[:, :, None] * self._counts(rows, predictors)

    def most_gain(self, rows: Block, predictors: Array) -> Array:
        counts = self._counts(rows, predictors).clip(1e-300)
        return 2 * (counts - self._events(rows) * (1 + np.log(counts))).sum(axis=0)

    def expected(self, rows: Block, predictors: Array) -> Array:
        return self._counts(rows, predictors).sum(axis=0)

    def residuals(self, rows: Block, predictors: Array) -> Array:
        return (rows.y > 0) - self.expected(rows, predictors)

    def steps(self, rows: Block, predictors: Array) -> tuple[Array, Array]:
        none = np.exp(-self.expected(rows, predictors))
        return np.where(rows.y > 0, none, 0.0), np.where(rows.y > 0, 1.0, none)

    def _accrued(self, predictors: Array, at: At) -> Array:
        """Each event's hazard within each span, up to the time asked: (K, spans, ...)."""
        return self.follow_up.overlaps(at.y, predictors.shape[1]) * np.exp(predictors.clip(max=200))

    def _chance(self, gradient: bool, predictors: Array, at: At) -> Array:
        """Return the probability of no event by ``at.y``, or with ``gradient`` its gradient.

        Where ``at.level`` names an event, it is that event's cumulative incidence instead.
        """
        accrued = self._accrued(predictors, at)
        total = accrued.sum(axis=0)
        survival = np.exp(-total.sum(axis=0))
        none = -survival * accrued if gradient else survival
        if np.all(at.level < 0):
            return none
        own = np.arange(self.predictors).reshape(-1, *[1] * total.ndim) == at.level
        reached, total = np.exp(total - total.cumsum(axis=0)), total.clip(1e-7)
        ended, chosen = -np.expm1(-total) / total, (accrued * own).sum(axis=0)
        each = reached * ended * chosen
        if not gradient:
            return np.where(at.level < 0, none, each.sum(axis=0))
        later = each.sum(axis=0) - each.cumsum(axis=0)
        within = reached * chosen * (np.exp(-total) - ended) / total
        return np.where(at.level < 0, none, accrued * (within - later + own * reached * ended))

    def _by_then(self, gradient: bool, predictors: Array, at: At) -> Array:
        found = self._chance(gradient, predictors, at)
        return np.where(at.level >= 0, found, (not gradient) - found)

    def _log_hazard(self, predictors: Array, at: At) -> Array:
        return (predictors * (np.arange(self.predictors)[:, None, None] == at.level)).sum(axis=0)

    def reading(self, part: str | None, on_link: bool) -> Reading | None:
        if part is not None:
            raise KernwiseError("A survival fit has no parts. Leave part out.")
        if on_link:
            return (
                Reading("log hazard", self._log_hazard, of_level=True)
                if self.predictors > 1
                else None
            )
        function, gradient = partial(self._chance, False), partial(self._chance, True)
        return Reading(
            "chance of no event by {y}", function, LINKS["logit"], gradient, over_time=True
        )

    @property
    def cdf(self) -> Reading:
        function, gradient = partial(self._by_then, False), partial(self._by_then, True)
        return Reading(
            "chance of an event by {y}", function, LINKS["logit"], gradient, over_time=True
        )
