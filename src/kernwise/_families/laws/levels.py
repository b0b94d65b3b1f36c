"""A y that is one of several levels, with an order or without. A row's y is its level's number."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._families.laws.law import At, Law, Reading, products
from kernwise._families.links import LINKS, Link
from kernwise._io.rows import Block
from kernwise._saving import saved
from kernwise._types import Array

_LEAST = 1e-300  # the least probability


def _picked(each: Array, levels: Any) -> Array:
    """Pick the entry for each row's level from ``each``, whose first axis is the levels."""
    levels = np.broadcast_to(np.asarray(levels, np.intp), each.shape[1:])
    return np.take_along_axis(each, levels[None], 0)[0]


@dataclass(frozen=True, eq=False)
class Levels(Law):
    levels: tuple[str, ...]

    whole = True

    @property
    def predictors(self) -> int:
        return len(self.levels) - 1

    @abstractmethod
    def chances(self, predictors: Array) -> Array:
        """Return the probability of every level, with shape (levels, ...)."""

    def _shares(self, rows: Block) -> Array:
        counts = np.bincount(rows.y.astype(np.intp), rows.precision, len(self.levels)) + 0.5
        return counts / counts.sum()

    def log_density(self, rows: Block, predictors: Array) -> Array:
        return np.log(self.expected(rows, predictors).clip(_LEAST))

    def most_gain(self, rows: Block, predictors: Array) -> Array:
        return -2 * self.log_density(rows, predictors)

    def expected(self, rows: Block, predictors: Array) -> Array:
        return _picked(self.chances(predictors), rows.y)

    def residuals(self, rows: Block, predictors: Array) -> Array:
        return 1 - self.expected(rows, predictors)

    def steps(self, rows: Block, predictors: Array) -> tuple[Array, Array]:
        chances = self.chances(predictors)
        return (upper := _picked(chances.cumsum(axis=0), rows.y)) - _picked(chances, rows.y), upper

    def _chance(self, predictors: Array, at: At) -> Array:
        return _picked(self.chances(predictors), at.level)

    def _link_reading(self) -> Reading | None:
        return None

    def reading(self, part: str | None, on_link: bool) -> Reading | None:
        if part is not None:
            raise KernwiseError(f"A fit to {self.name} levels has no parts. Leave part out.")
        chance = Reading("chance of {y}", self._chance, LINKS["logit"], of_level=True)
        return self._link_reading() if on_link else chance


@saved("multinomial")
@dataclass(frozen=True, eq=False)
class Multinomial(Levels):
    """Each predictor is one level's log odds against the commonest, whatever their labels."""

    order: tuple[int, ...] = ()  # the levels' numbers, from the commonest down

    name = "multinomial"

    @property
    def settings(self) -> dict[str, Any]:
        return {"family": self.name, "link": "logit", "levels": [*self.levels]}

    def started(self, rows: Block) -> tuple[Self, Array]:
        shares, codes = self._shares(rows), rows.y.astype(np.intp)
        first = np.full(len(shares), len(rows))
        np.minimum.at(first, codes, np.arange(len(rows)))
        order = np.lexsort((first, -shares))
        return replace(self, order=tuple(order.tolist())), np.log(
            shares[order[1:]] / shares[order[0]]
        )

    @property
    def contrasts(self) -> dict[str, Array]:
        first, *others = self.scores_of(np.eye(self.predictors))
        return {level: own - first for level, own in zip(self.levels[1:], others, strict=True)}

    def steps(self, rows: Block, predictors: Array) -> tuple[Array, Array]:
        """Return zero and the probability of each row's level, since the levels have no order."""
        return 0 * rows.y, self.expected(rows, predictors)

    def scores_of(self, predictors: Array) -> Array:
        """Each level's log odds against the commonest."""
        return np.concatenate([0 * predictors[:1], predictors])[np.argsort(self.order)]

    def chances(self, predictors: Array) -> Array:
        odds = np.exp((own := self.scores_of(predictors)) - own.max(axis=0))
        return odds / odds.sum(axis=0)

    def score(self, rows: Block, predictors: Array) -> Array:
        others = np.array(self.order[1:])
        return (rows.y == others[:, None]) - self.chances(predictors)[others]

    def information(self, rows: Block, predictors: Array) -> Array:
        chances = self.chances(predictors)[[*self.order[1:]]]
        return np.eye(len(chances))[:, :, None] * chances - products(chances)

    def _log_odds(self, predictors: Array, at: At) -> Array:
        return _picked(own := self.scores_of(predictors), at.level) - own[0]

    def _link_reading(self) -> Reading:
        against = self.levels[0].replace("{", "{{").replace("}", "}}")
        return Reading(f"log odds of {{y}} against {against}", self._log_odds, of_level=True)


@saved("ordered")
@dataclass(frozen=True, eq=False)
class Ordered(Levels):
    """A cumulative link model, in which a latent score is compared with cut points.

    The first cut point is zero. The later predictors are the logs of the gaps between them.
    """

    link: Link = LINKS["logit"]

    name = "ordered"

    @property
    def settings(self) -> dict[str, Any]:
        return {"family": self.name, "link": self.link.name, "levels": [*self.levels]}

    def started(self, rows: Block) -> tuple[Self, Array]:
        above = self.link.of(1 - self._shares(rows).cumsum()[:-1])
        return self, np.append(above[0], np.log(-np.diff(above)))

    def _margins(self, predictors: Array) -> tuple[Array, Array]:
        """Return the latent score less each cut point, and the gaps between the cut points."""
        gaps = np.exp(predictors[1:].clip(-30, 5))
        return predictors[0] - np.concatenate([0 * predictors[:1], gaps.cumsum(axis=0)]), gaps

    @staticmethod
    def _differences(above: Array, first: float) -> Array:
        return -np.diff(above, axis=0, prepend=first, append=0.0)

    def chances(self, predictors: Array) -> Array:
        return self._differences(self.link.mean(self._margins(predictors)[0]), 1.0).clip(_LEAST)

    def _rates(self, predictors: Array) -> Array:
        """Return each level's probability differentiated in each predictor: (levels, K, rows)."""
        margins, gaps = self._margins(predictors)
        moves = np.tri(len(margins))[:, :, None] * np.concatenate([1 + 0 * margins[:1], -gaps])
        return self._differences(self.link.mean(margins, 1)[:, None] * moves, 0.0)

    def score(self, rows: Block, predictors: Array) -> Array:
        return _picked(self._rates(predictors), rows.y) / self.expected(rows, predictors).clip(
            1e-15
        )

    def information(self, rows: Block, predictors: Array) -> Array:
        rates = self._rates(predictors) / np.sqrt(self.chances(predictors).clip(1e-15))[:, None]
        return np.einsum("lin,ljn->ijn", rates, rates)

    def _at_most(self, predictors: Array, at: At) -> Array:
        return _picked(self.chances(predictors).cumsum(axis=0), at.level)

    @property
    def cdf(self) -> Reading:
        return Reading(
            "chance of this {y} or an earlier one", self._at_most, LINKS["logit"], of_level=True
        )
