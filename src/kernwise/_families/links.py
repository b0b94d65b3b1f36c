"""Links: the maps between a response's mean and the predictor that the terms add up to."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logit, ndtr, ndtri

from kernwise._saving import saved
from kernwise._types import Array

_LARGEST = 300.0  # the cap on a log mean, so that squares stay finite


@dataclass(frozen=True)
class Link:
    name: str
    of: Callable[[Array], Array]  # maps the mean to the predictor
    _derivatives: Callable[[Array, int], Array]

    def mean(self, predictor: Array, order: int = 0) -> Array:
        """The inverse link, differentiated up to three times."""
        return self._derivatives(predictor, order)

    def for_file(self) -> "_Named":
        return _Named(self.name)

    def within(self, low: float, high: float) -> "Link":
        """Return this link with its mean clipped to these limits."""
        ends = self.mean(np.array([-np.inf, np.inf]))
        if low <= ends[0] and ends[1] <= high:
            return self
        return Link(self.name, self.of, partial(_clipped, self, low, high))


@saved("link")
class _Named(NamedTuple):
    name: str

    def from_file(self) -> Link:
        return LINKS[self.name]


def _clipped(link: Link, low: float, high: float, predictor: Array, order: int) -> Array:
    """Clip the mean but not its derivatives, so that a standard error survives at a limit."""
    return link.mean(predictor, order) if order else np.clip(link.mean(predictor), low, high)


def _same(mean: Array) -> Array:
    return mean


def _identity(predictor: Array, order: int) -> Array:
    return predictor if not order else np.full(np.shape(predictor), float(order == 1))


def _exp(predictor: Array, order: int) -> Array:
    if np.max(predictor, initial=0.0) <= _LARGEST:
        return np.exp(predictor)
    return np.exp(np.where(np.isfinite(predictor), np.minimum(predictor, _LARGEST), predictor))


def _logistic(predictor: Array, order: int) -> Array:
    # These are the odds against. NumPy's exp is far faster than expit.
    odds = np.exp(-np.clip(predictor, -700, 700))
    chance = 1 / (1 + odds)
    if not order:
        return chance
    rate = chance * (odds * chance)
    return rate if order == 1 else rate * (1 - 2 * chance if order == 2 else 1 - 6 * rate)


def _normal(predictor: Array, order: int) -> Array:
    if not order:
        return ndtr(predictor)
    z = np.clip(predictor, -37, 37)
    return np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) * (1, -z, z**2 - 1)[order - 1]


def _cloglog(mean: Array) -> Array:
    return np.log(-np.log1p(-mean))


def _extreme_value(predictor: Array, order: int) -> Array:
    hazard = np.exp(np.minimum(predictor, 6.5))
    if not order:
        return -np.expm1(-hazard)
    return hazard * np.exp(-hazard) * (1, 1 - hazard, 1 - 3 * hazard + hazard**2)[order - 1]


LINKS = {
    link.name: link
    for link in (
        Link("identity", _same, _identity),
        Link("log", np.log, _exp),
        Link("logit", logit, _logistic),
        Link("probit", ndtri, _normal),
        Link("cloglog", _cloglog, _extreme_value),
    )
}
