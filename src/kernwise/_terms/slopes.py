"""A basis of a constant and straight lines, for random effects and the intercepts of levels."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from kernwise._saving import saved
from kernwise._terms.basis import Basis
from kernwise._terms.prior import Prior, Root
from kernwise._terms.table import Setting
from kernwise._types import Array


@saved("slope")
@dataclass(frozen=True)
class Slope:
    """A column of numbers, or one level of a column of labels, standardised over the data."""

    column: int
    level: int | None
    centre: float
    scale: float

    @staticmethod
    def of(x: Array, column: int, level: int | None = None) -> "Slope":
        values = x[:, column] if level is None else x[:, column] == level
        return Slope(column, level, float(values.mean()), float(values.std()) or 1.0)

    def __call__(self, x: Array, order: int) -> Array:
        if order:
            return np.full(len(x), (order == 1) / self.scale)
        return ((x if self.level is None else x == self.level) - self.centre) / self.scale


@saved("slopes")
@dataclass(frozen=True)
class Slopes(Basis):
    slopes: tuple[Slope, ...] = ()

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(slope.column for slope in self.slopes))

    @property
    def size(self) -> int:
        return 1 + len(self.slopes)

    def factor(self, column: int, x: Array, order: int) -> Array:
        found = np.full((len(x), self.size), float(order == 0))
        for k, slope in enumerate(self.slopes, 1):
            if slope.column == column:
                found[:, k] = slope(x, order)
        return found

    def product(self, points: Array) -> Array:
        each = (slope(points[:, slope.column], 0) for slope in self.slopes)
        return np.array([np.ones(len(points)), *each]).T


@saved("effect prior")
@dataclass(frozen=True)
class EffectPrior(Prior):
    """Independent normal priors on a basis's slopes or, without any, on its levels' intercepts."""

    start, may_bend = Setting(0, -1.0), False

    def root(self, shape: int, basis: Slopes) -> Root:
        return _effects(basis.size)

    def probes(self, basis: Slopes) -> list[Array]:
        return [_effects(basis.size).matrix]


@cache
def _effects(size: int) -> Root:
    return Root(np.eye(size)[:, size > 1 :])
