"""What a term's prior must say of itself. It sees the rows only through their evidence."""

from abc import ABC, abstractmethod
from collections.abc import Container
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.linalg import lapack

from kernwise._saving import saved
from kernwise._terms.table import Setting, SettingTable
from kernwise._types import Array

_GOLDEN = (5**0.5 - 1) / 2


class Effort(IntEnum):
    """How much of a prior one weighing covers."""

    AGAIN = 0  # the shapes that the last weighing left probable
    DRAFT = 1  # a few plain shapes
    FULL = 2


@dataclass(frozen=True, eq=False)
class Root:
    """L, where LL' is the covariance of a basis's coefficients. Its leading columns matter most."""

    matrix: Array
    variance: float = 1.0  # beyond the free functions. An amplitude is the root of this part.
    reached: Array | slice | None = None  # the coefficients that rows can reach, unless all

    @cached_property
    def rows(self) -> Array:
        """L', at an amplitude of one."""
        return np.ascontiguousarray(self.matrix.T) / self.variance**0.5

    @cached_property
    def spectrum(self) -> Array:
        """The largest mean square of any column from each one on, at an amplitude of one."""
        rows = self.rows if self.reached is None else self.rows[:, self.reached]
        return np.maximum.accumulate(np.mean(rows**2, axis=1)[::-1])[::-1]

    @cached_property
    def _rising(self) -> Array:
        return -self.spectrum

    @cached_property
    def _leading(self) -> dict[tuple[int, float], Array]:
        return {}

    def leading(self, count: int, share: float) -> Array:
        """The rows of L' down to a share of the mean square of the one numbered ``count``."""
        if (count, share) not in self._leading:
            least = share * self.spectrum[min(count, len(self.spectrum)) - 1]
            self._leading[count, share] = self.rows[: max(self.columns_above(least), 1)]
        return self._leading[count, share]

    def whole_ties(self, count: int) -> int:
        """At least so many columns. Equal ones stay together, as their order is arbitrary."""
        spectrum = self.spectrum
        tied = count < len(spectrum) and spectrum[count] > (1 - 1e-6) * spectrum[count - 1]
        return count + bool(tied)

    def columns_above(self, mean_square: float) -> int:
        return int(self._rising.searchsorted(-mean_square))


def cholesky_root(covariance: Array, steady: bool = False) -> Array:
    """A pivoted Cholesky factor, down to rounding.

    With ``steady``, tied pivots are taken in the same order on every processor.
    """
    scale = 1 + 1e-3 * steady * (np.arange(len(covariance)) * _GOLDEN % 1)
    covariance = covariance * scale * scale[:, None]
    limit = 2e-15 * covariance.diagonal().max()
    factor, pivots, rank, _ = lapack.dpstrf(covariance.T, tol=limit, lower=True, overwrite_a=True)
    return np.tril(factor[:, :rank])[np.argsort(pivots)] / scale[:, None]


def variance_beyond(root: Array, span: Array) -> float:
    """The mean variance of a root's rows, beyond some orthonormal columns."""
    rest = root - span @ (span.T @ root)
    return max(float(np.vdot(rest, rest)) / len(rest), 1e-9)


class Evidence(Protocol):
    """The restricted likelihood as a function of one term's setting, with the others fixed."""

    @property
    def averaged(self) -> bool:
        """Whether priors count. Otherwise one setting is chosen by its likelihood alone."""

    @property
    def size(self) -> int:
        """The term's coefficients, over all its levels."""

    def log_amplitudes(self, fineness: float) -> Array:
        """A grid over all the amplitudes that the rows could show."""

    def table(self, log_priors: dict[Any, float], rough: Container[Any] = ()) -> SettingTable:
        """Of some shapes, at every amplitude. A shape that it has met before costs nothing.

        Those in ``rough`` may be weighed from fewer columns of their roots.
        """

    def at(self, setting: Setting) -> float: ...


class Weights(Protocol):
    """The posterior of a term's setting."""

    @property
    def best(self) -> Setting: ...

    @property
    def total(self) -> float:
        """The log evidence, summed over the settings."""

    def draw(self, count: int) -> list[Setting]: ...


class Prior(ABC):
    """The settings that a term may have, and how to search them."""

    @property
    @abstractmethod
    def start(self) -> Setting: ...

    @abstractmethod
    def root(self, shape: Any, basis: Any) -> Root: ...

    def weigh(
        self, evidence: Evidence, basis: Any, current: Setting, earlier: Any, effort: Effort
    ) -> Weights:
        """``earlier`` is what the last weighing gave, or None. By default there is one shape."""
        return evidence.table({current.shape: 0.0})

    @property
    def tuned(self) -> bool:
        """Whether there is anything to weigh."""
        return True

    @property
    def centres(self) -> bool:
        """Whether the term's mean over the data is taken off."""
        return True

    @property
    def flexible(self) -> bool:
        """Whether it is a kernel's, which can take up any smooth function of its inputs."""
        return False

    @property
    def may_bend(self) -> bool:
        """Whether the hypothesis that its term is straight concerns it."""
        return True

    @property
    def for_detail(self) -> "Prior | None":
        """That of a second term on its basis, for faint detail, if it may have one."""
        return None

    def smoothness(self, shape: Any) -> float | None:
        """Matérn's nu, if it has one."""
        return None

    def stationary(self, weights: Any) -> Setting:
        """The most probable setting that is one of the papers' kernels."""
        return weights.best

    def probes(self, basis: Any) -> list[Array]:
        """Roots from smooth to rough: the alternatives against which the term is tested."""
        return []

    def is_crowded(self, basis: Any, setting: Setting, edf: float, rows: int) -> bool:
        """Whether a fit with these degrees of freedom needs a finer basis."""
        return False


@saved("fixed prior")
@dataclass(frozen=True, eq=False)
class FixedPrior(Prior):
    """Given roots, whose shapes are their numbers. Without any, the term is only its free part."""

    roots: tuple[Array, ...] = ()

    start, tuned = Setting(0), False

    def root(self, shape: int, basis: Any) -> Root:
        return Root(self.roots[shape] if self.roots else np.empty((basis.size, 0)))
