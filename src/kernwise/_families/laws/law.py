"""What an outcome's distribution must say of itself, given each row's predictors.

Predictors are stacked on the first axis. A *reading* is some function of them that a user asks for.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from kernwise._families.links import LINKS, Link
from kernwise._families.spread import FAR
from kernwise._io.rows import Block
from kernwise._types import Array

_STEP = 1e-4  # of a numerical derivative, in a predictor's units


class At(NamedTuple):
    """What a question says of its rows, beside their inputs. Each broadcasts over the data."""

    y: Any = np.nan  # an amount, or a time
    level: Any = -1  # of y, or of the event, by number
    size: Any = 1.0
    weight: Any = 1.0


class Reading(NamedTuple):
    title: str  # with {y} for the response's name
    function: Callable[[Array, At], Array]  # of predictors (K, ...), or (K, spans, ...) over time
    link: Link = LINKS["identity"]  # on whose scale its intervals are formed
    gradient: Callable[[Array, At], Array] | None = None  # unless it is found numerically
    of_level: bool = False  # whether it needs a level
    over_time: bool = False


def gradient_of(function: Callable[[Array], Array], predictors: Array, units: Array) -> Array:
    """By central differences: (K, ...)."""
    steps = (_STEP * np.diag(units)).reshape(len(units), len(units), *[1] * (predictors.ndim - 1))
    each = [function(predictors + step) - function(predictors - step) for step in steps]
    return np.array([own / (2 * _STEP * unit) for own, unit in zip(each, units, strict=True)])


def products(scores: Array) -> Array:
    """The outer product of each row's scores: (K, K, ...)."""
    return scores[:, None] * scores


class Law(ABC):
    name: str
    whole: ClassVar[bool] = False  # whether y is a label or an event, so that weights are repeats

    @property
    @abstractmethod
    def predictors(self) -> int: ...

    @property
    def units(self) -> Array:
        """Of each predictor: a change that matters."""
        return np.ones(self.predictors)

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Its ``family`` and ``link``, and whatever else a fit's settings should say."""

    @property
    def contrasts(self) -> dict[str, Array]:
        """Each level's link scale as a sum of predictors, if several share the user's terms."""
        return {}

    @abstractmethod
    def started(self, rows: Block) -> tuple[Self, Array]:
        """Ready for these rows; and constant predictors from which to start."""

    @abstractmethod
    def log_density(self, rows: Block, predictors: Array) -> Array: ...

    def score(self, rows: Block, predictors: Array) -> Array:
        return gradient_of(lambda own: self.log_density(rows, own), predictors, self.units)

    @abstractmethod
    def information(self, rows: Block, predictors: Array) -> Array:
        """Fisher's, in each row: (K, K, rows)."""

    def most_gain(self, rows: Block, predictors: Array) -> Array | float:
        """A bound on twice the log density that a row could gain from predictors of its own."""
        return FAR**2

    @abstractmethod
    def reading(self, part: str | None, on_link: bool) -> Reading | None:
        """What ``value`` gives. None stands for the first predictor itself."""

    @property
    def cdf(self) -> Reading | None:
        """The chance of y or less, unless its values have no order."""
        return None

    @abstractmethod
    def expected(self, rows: Block, predictors: Array) -> Array:
        """The mean of each row's y, or the chance of its level."""

    def residuals(self, rows: Block, predictors: Array) -> Array:
        return rows.y - self.expected(rows, predictors)

    @abstractmethod
    def steps(self, rows: Block, predictors: Array) -> tuple[Array, Array]:
        """The chance of less than each row's y, and that of its y or less."""
