"""Laws for numeric y: with a modelled spread, with censoring, or with a hurdle at zero."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, logit, ndtr

from kernwise._errors import KernwiseError, one_of
from kernwise._families.laws.law import At, Law, Reading, gradient_of, products
from kernwise._families.links import LINKS, Link
from kernwise._families.response import Response, size_of
from kernwise._io.rows import Block
from kernwise._saving import saved
from kernwise._types import Array

_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(7)
_MASSES = _MASSES / _MASSES.sum()
_LEAST = 1e-300  # the least probability
_RANGE = 25.0  # the bound on the change in a log dispersion from its start


def at_rows(rows: Block) -> At:
    return At(rows.y, -1, size_of(rows), rows.own_precision)


def _logged(function: Any, predictors: Array, at: At) -> Array:
    return np.log(function(predictors, at).clip(_LEAST))


class Amounts(Law):
    """A law for numeric y. Predictors may have any shape, and ``At`` broadcasts over them."""

    @property
    @abstractmethod
    def limits(self) -> tuple[float, float]:
        """The range of y, for one unit of exposure."""

    @property
    def counts(self) -> bool:
        return False

    @property
    def interval_link(self) -> Link:
        low, high = self.limits
        return LINKS["logit" if high == 1 else "log" if low == 0 else "identity"]

    @abstractmethod
    def density_at(self, predictors: Array, at: At) -> Array:
        """Return the log density at ``at.y``."""

    @abstractmethod
    def cdf_at(self, predictors: Array, at: At) -> Array: ...

    @abstractmethod
    def centre(self, predictors: Array, at: At) -> Array:
        """Return the central value of y that ``value`` reports, usually the mean."""

    @abstractmethod
    def deviation(self, predictors: Array, at: At) -> Array: ...

    def quantile_at(self, predictors: Array, at: At, chance: Array) -> Array:
        raise NotImplementedError

    def log_density(self, rows: Block, predictors: Array) -> Array:
        return self.density_at(predictors, at_rows(rows))

    def information_between(self, predictors: Array, at: At, low: Any, high: Any) -> Array:
        """Return the Fisher information from the values of y between two quantile levels.

        The result is (K, K, ...), by Gauss-Hermite quadrature.
        """
        total = np.zeros((len(predictors), *predictors.shape))
        for node, mass in zip(_NODES, _MASSES, strict=True):
            y = self.quantile_at(predictors, at, low + (high - low) * ndtr(node))
            total += mass * products(
                gradient_of(partial(self.density_at, at=at._replace(y=y)), predictors, self.units)
            )
        return total * (high - low)

    def information(self, rows: Block, predictors: Array) -> Array:
        return self.information_between(predictors, at_rows(rows), 0.0, 1.0)

    def expected(self, rows: Block, predictors: Array) -> Array:
        return self.centre(predictors, at_rows(rows))

    def steps(self, rows: Block, predictors: Array) -> tuple[Array, Array]:
        at = at_rows(rows)
        upper = self.cdf_at(predictors, at)
        if self.counts:
            return self.cdf_at(predictors, at._replace(y=rows.y - 1)), upper
        return np.where(rows.y == self.limits[0], 0.0, upper), upper

    def reading(self, part: str | None, on_link: bool) -> Reading | None:
        if one_of("part", part or "mean", ("mean", "spread")) == "mean":
            return None if on_link else Reading("{y}", self.centre, self.interval_link)
        if on_link:
            return Reading("log of standard deviation of {y}", partial(_logged, self.deviation))
        return Reading("standard deviation of {y}", self.deviation, LINKS["log"])

    @property
    def cdf(self) -> Reading:
        return Reading("chance of this {y} or less", self.cdf_at, LINKS["logit"])


@saved("dispersed")
@dataclass(frozen=True, eq=False)
class Dispersed(Amounts):
    """A distribution and its link. Any second predictor is log(dispersion / its start)."""

    response: Response
    unit: float = 1.0  # the scale of the first predictor

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.response.distribution.name

    @property
    def predictors(self) -> int:
        return 2 - self.response.distribution.fixed

    @property
    def units(self) -> Array:
        return np.array([self.unit, 1.0])[: self.predictors]

    @property
    def limits(self) -> tuple[float, float]:
        return self.response.distribution.limits

    @property
    def counts(self) -> bool:
        return self.response.distribution.whole

    @property
    def has_dispersion(self) -> bool:
        return not self.response.distribution.fixed

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "family": self.name,
            "link": self.response.link.name,
        } | self.response.distribution.settings

    def started(self, rows: Block) -> tuple[Self, Array]:
        size, response = size_of(rows), self.response
        mean = np.full(len(rows), rows.y.sum() / np.sum(size + 0 * rows.y))
        family = response.distribution.fitted(rows.y, mean, size, np.ones(len(rows)), 0.0).exact
        # Counts that look Poisson say nothing of which way their dispersion should move.
        family = (
            replace(family, dispersion=min(family.dispersion, 20.0)) if family.whole else family
        )
        unit = float(rows.y.std()) if response.link.name == "identity" else 1.0
        found = replace(self, response=replace(response, distribution=family), unit=unit or 1.0)
        return found, np.append(response.link.of(mean[:1]), 0.0)[: self.predictors]

    def _family(self, predictors: Array, at: At) -> tuple[Any, Array]:
        """Return the distribution with each row's own dispersion, and the rows' means."""
        family = self.response.with_weight(at.weight).distribution
        if self.predictors > 1:
            family = replace(
                family, dispersion=family.dispersion * np.exp(predictors[1].clip(-_RANGE, _RANGE))
            )
        return family, self.response.mean(predictors[0])

    def density_at(self, predictors: Array, at: At) -> Array:
        family, mean = self._family(predictors, at)
        return np.asarray(family.log_density(at.y, mean, at.size))

    def cdf_at(self, predictors: Array, at: At) -> Array:
        family, mean = self._family(predictors, at)
        return np.asarray(family.cdf(at.y, mean, at.size))

    def quantile_at(self, predictors: Array, at: At, chance: Array) -> Array:
        family, mean = self._family(predictors, at)
        return np.asarray(family.quantile(chance, mean, at.size))

    def centre(self, predictors: Array, at: At) -> Array:
        return at.size * self.response.mean(predictors[0])

    def deviation(self, predictors: Array, at: At) -> Array:
        family, mean = self._family(predictors, at)
        return np.sqrt(family.variance(mean, at.size))

    def information(self, rows: Block, predictors: Array) -> Array:
        family, mean = self._family(predictors, at := at_rows(rows))
        found = np.zeros((2, 2, len(rows)))
        rate = self.response.link.mean(self.response.link.of(mean), 1)
        found[0, 0] = family.score(at.size * mean, mean, at.size)[1] * rate**2
        found[0, 1] = found[1, 0] = family.cross_information(mean, at.size) * rate
        found[1, 1] = family.dispersion_information(mean, at.size)
        return found[: self.predictors, : self.predictors]


@dataclass(frozen=True, eq=False)
class _Around(Amounts):
    """A law that wraps another, ``inner``, whose predictors come first."""

    inner: Amounts

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def limits(self) -> tuple[float, float]:
        return self.inner.limits

    @property
    def counts(self) -> bool:
        return self.inner.counts

    @property
    def has_dispersion(self) -> bool:
        return self.inner.has_dispersion

    @property
    def settings(self) -> dict[str, Any]:
        return self.inner.settings


@saved("censored")
@dataclass(frozen=True, eq=False)
class Censored(_Around):
    """A law with censoring: a row's value is at most y if ``side`` is -1, or at least y if 1."""

    # Typical lower and upper limits, assumed for rows that are not censored on that side.
    usual: tuple[float, float] = (-math.inf, math.inf)

    @property
    def predictors(self) -> int:
        return self.inner.predictors

    @property
    def units(self) -> Array:
        return self.inner.units

    def started(self, rows: Block) -> tuple[Self, Array]:
        inner, start = self.inner.started(rows)
        below, above = (rows.y[rows.side == side] for side in (-1, 1))
        low, high = (
            float(np.median(own)) if len(own) else end
            for own, end in ((below, -math.inf), (above, math.inf))
        )
        return replace(self, inner=inner, usual=(low, high)), start

    def density_at(self, predictors: Array, at: At) -> Array:
        return self.inner.density_at(predictors, at)

    def cdf_at(self, predictors: Array, at: At) -> Array:
        return self.inner.cdf_at(predictors, at)

    def centre(self, predictors: Array, at: At) -> Array:
        return self.inner.centre(predictors, at)

    def deviation(self, predictors: Array, at: At) -> Array:
        return self.inner.deviation(predictors, at)

    def reading(self, part: str | None, on_link: bool) -> Reading | None:
        return self.inner.reading(part, on_link)

    def _beyond(self, side: int, at: At, predictors: Array) -> Array:
        """Return the log probability of lying beyond y on this side.

        Far in the tail, where that underflows, a small multiple of the density takes over.
        """
        below = self.inner.cdf_at(predictors, at)
        chance = below if side < 0 else 1 - below
        return np.logaddexp(
            np.log(chance.clip(_LEAST)),
            self.inner.density_at(predictors, at)
            - 20
            + np.log(self.inner.deviation(predictors, at)),
        )

    def log_density(self, rows: Block, predictors: Array) -> Array:
        found = self.inner.log_density(rows, predictors)
        for side in (-1, 1):
            own = np.flatnonzero(rows.side == side)
            found[own] = self._beyond(side, at_rows(rows.take(own)), predictors[:, own])
        return found

    def information(self, rows: Block, predictors: Array) -> Array:
        at, ends, total = at_rows(rows), [], np.zeros((len(predictors), *predictors.shape))
        for side, usual in zip((-1, 1), self.usual, strict=True):
            if math.isinf(usual):
                ends.append(np.full(len(rows), float(side > 0)))
                continue
            limit = at._replace(
                y=np.where(
                    rows.side == side, rows.y, side * np.maximum(side * usual, side * rows.y)
                )
            )
            ends.append(self.inner.cdf_at(predictors, limit))
            scores = gradient_of(partial(self._beyond, side, limit), predictors, self.units)
            total += products(scores) * (ends[-1] if side < 0 else 1 - ends[-1])
        low, high = ends[0].clip(0, 1 - 1e-9), ends[1].clip(1e-9, 1)
        return total + self.inner.information_between(predictors, at, low, np.maximum(high, low))

    def steps(self, rows: Block, predictors: Array) -> tuple[Array, Array]:
        low, high = self.inner.steps(rows, predictors)
        return np.where(rows.side == -1, 0.0, low), np.where(rows.side == 1, 1.0, high)


@saved("hurdle")
@dataclass(frozen=True, eq=False)
class Hurdle(_Around):
    """A hurdle model. The last predictor is the log odds of a zero, at unit exposure.

    Rows above zero follow ``inner``.
    """

    @property
    def predictors(self) -> int:
        return self.inner.predictors + 1

    @property
    def units(self) -> Array:
        return np.append(self.inner.units, 1.0)

    def started(self, rows: Block) -> tuple[Self, Array]:
        inner, start = self.inner.started(rows.take(np.flatnonzero(rows.y > 0)))
        odds = logit((np.count_nonzero(rows.y == 0) + 0.5) / (len(rows) + 1))
        return replace(self, inner=inner), np.append(start, odds + np.mean(np.log(size_of(rows))))

    def _log_odds(self, predictors: Array, at: At) -> Array:
        return predictors[-1] - np.log(at.size)

    def _zero(self, predictors: Array, at: At) -> Array:
        return expit(self._log_odds(predictors, at))

    def _log_cut(self, at: At, predictors: Array) -> Array:
        """Return the log probability of zero under ``inner``, which truncation removes."""
        return self.inner.density_at(predictors, at._replace(y=0 * predictors[0]))

    def _kept(self, predictors: Array, at: At) -> Array | float:
        return (
            -np.expm1(self._log_cut(at, predictors[:-1])).clip(max=-1e-12) if self.counts else 1.0
        )

    def density_at(self, predictors: Array, at: At) -> Array:
        odds, positive = (
            self._log_odds(predictors, at),
            at._replace(y=np.where(at.y > 0, at.y, 0.5 + self.counts / 2)),
        )
        rest = self.inner.density_at(predictors[:-1], positive) - np.log(self._kept(predictors, at))
        return np.where(at.y > 0, log_expit(-odds) + rest, log_expit(odds))

    def cdf_at(self, predictors: Array, at: At) -> Array:
        above = (1 - self.inner.cdf_at(predictors[:-1], at)) / self._kept(predictors, at)
        return (1 - (1 - self._zero(predictors, at)) * np.minimum(above, 1)) * (at.y >= 0)

    def _positive(self, predictors: Array, at: At) -> Array:
        return self.inner.centre(predictors[:-1], at) / self._kept(predictors, at)

    def centre(self, predictors: Array, at: At) -> Array:
        return (1 - self._zero(predictors, at)) * self._positive(predictors, at)

    def deviation(self, predictors: Array, at: At) -> Array:
        inner = (
            self.inner.deviation(predictors[:-1], at) ** 2
            + self.inner.centre(predictors[:-1], at) ** 2
        )
        square = (1 - self._zero(predictors, at)) * inner / self._kept(predictors, at)
        return np.sqrt((square - self.centre(predictors, at) ** 2).clip(_LEAST))

    def information(self, rows: Block, predictors: Array) -> Array:
        """Return the information, taking that of ``inner`` as conditional on y being above zero."""
        at, found = at_rows(rows), np.zeros((len(predictors), *predictors.shape))
        inner, zero = self.inner.information(rows, predictors[:-1]), self._zero(predictors, at)
        if self.counts:
            kept = self._kept(predictors, at)
            lost = products(
                gradient_of(partial(self._log_cut, at), predictors[:-1], self.inner.units)
            )
            values, vectors = np.linalg.eigh(((inner - lost * (1 - kept) / kept) / kept).T)
            inner = (
                vectors * np.maximum(values, 1e-4 * np.abs(values[:, -1:]))[:, None] @ vectors.mT
            ).T
        found[:-1, :-1], found[-1, -1] = inner * (rows.y > 0), zero * (1 - zero)
        return found

    def reading(self, part: str | None, on_link: bool) -> Reading | None:
        part = one_of("part", part or "mean", ("mean", "spread", "zeros", "positive"))
        if part == "zeros":
            chance = Reading("chance that {y} is zero", self._zero, LINKS["logit"])
            return Reading("log odds that {y} is zero", self._log_odds) if on_link else chance
        if part == "positive":
            return (
                None
                if on_link
                else Reading("{y}, where not zero", self._positive, self.interval_link)
            )
        if part == "mean" and on_link:
            raise KernwiseError(
                "A hurdle's mean rests on two predictors. With scale='link', give part='zeros' or "
                "part='positive'."
            )
        return super().reading(part, on_link)
