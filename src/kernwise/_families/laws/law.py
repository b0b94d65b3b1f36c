"""The interface of a law: an outcome's distribution, given each row's predictors.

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

_STEP = 1e-4  # the step of a numerical derivative, in a predictor's units


class At(NamedTuple):
    """The values that a question gives beside its inputs. Each broadcasts over the rows."""

    y: Any = np.nan  # an amount, or a time
    level: Any = -1  # the index of a level of y, or of an event
    size: Any = 1.0
    weight: Any = 1.0


class Reading(NamedTuple):
    title: str  # with {y} for the response's name
    # It takes predictors of shape (K, ...), or (K, spans, ...) if ``over_time``.
    function: Callable[[Array, At], Array]
    link: Link = LINKS["identity"]  # intervals are formed on this link's scale
    gradient: Callable[[Array, At], Array] | None = None  # None for numerical derivatives
    of_level: bool = False  # whether it needs a level
    over_time: bool = False


def gradient_of(function: Callable[[Array], Array], predictors: Array, units: Array) -> Array:
    """Return the gradient in the predictors by central differences, with shape (K, ...)."""
    steps = (_STEP * np.diag(units)).reshape(len(units), len(units), *[1] * (predictors.ndim - 1))
    each = [function(predictors + step) - function(predictors - step) for step in steps]
    return np.array([own / (2 * _STEP * unit) for own, unit in zip(each, units, strict=True)])


def products(scores: Array) -> Array:
    """The outer product of each row's scores: (K, K, ...)."""
    return scores[:, None] * scores


class Law(ABC):
    name: str
    whole: ClassVar[bool] = False  # whether y is a label or an event, so weights are frequencies

    @property
    @abstractmethod
    def predictors(self) -> int: ...

    @property
    def has_dispersion(self) -> bool:
        """Whether the spread of y is estimated, and does not follow from its mean alone."""
        return not self.whole

    @property
    def units(self) -> Array:
        """The scale of each predictor, shape (K,): the size of a change that matters."""
        return np.ones(self.predictors)

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Its ``family`` and ``link``, and whatever else a fit's settings should say."""

    @property
    def contrasts(self) -> dict[str, Array]:
        """Weights on the predictors, (K,), that give each level's value on the link scale.

        It is empty unless several predictors share the user's terms.
        """
        return {}

    @abstractmethod
    def started(self, rows: Block) -> tuple[Self, Array]:
        """Return the law initialised for these rows, and constant starting predictors, (K,)."""

    @abstractmethod
    def log_density(self, rows: Block, predictors: Array) -> Array: ...

    def score(self, rows: Block, predictors: Array) -> Array:
        return gradient_of(lambda own: self.log_density(rows, own), predictors, self.units)

    @abstractmethod
    def information(self, rows: Block, predictors: Array) -> Array:
        """Return each row's Fisher information, with shape (K, K, rows)."""

    def most_gain(self, rows: Block, predictors: Array) -> Array | float:
        """Return a bound on each row's deviance: twice its gain from a saturated fit."""
        return FAR**2

    @abstractmethod
    def reading(self, part: str | None, on_link: bool) -> Reading | None:
        """Return the reading that ``value`` reports, or None for the first predictor itself."""

    @property
    def cdf(self) -> Reading | None:
        """The reading of P(Y <= y), or None if the values of y have no order."""
        return None

    @abstractmethod
    def expected(self, rows: Block, predictors: Array) -> Array:
        """Return the mean of each row's y or, for labels, the probability of its own level."""

    def residuals(self, rows: Block, predictors: Array) -> Array:
        return rows.y - self.expected(rows, predictors)

    @abstractmethod
    def steps(self, rows: Block, predictors: Array) -> tuple[Array, Array]:
        """Return P(Y < y) and P(Y <= y) for each row, as quantile residuals need."""
