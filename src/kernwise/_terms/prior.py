"""The interface of a term's prior, which sees the rows only through their evidence.

To *weigh* a term is to compute posterior weights for its settings.
"""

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
    """How thoroughly one weighing searches a prior's shapes."""

    AGAIN = 0  # the shapes that the last weighing left probable
    DRAFT = 1  # a few plain shapes
    FULL = 2


@dataclass(frozen=True, eq=False)
class Root:
    """A root L, where LL' is the covariance of a basis's coefficients.

    Its leading columns matter most.
    """

    matrix: Array
    # The variance beyond the free functions, whose square root is the amplitude.
    variance: float = 1.0
    reached: Array | slice | None = None  # the coefficients that rows can reach; None means all

    @cached_property
    def rows(self) -> Array:
        """The transpose L', scaled to an amplitude of one."""
        return np.ascontiguousarray(self.matrix.T) / self.variance**0.5

    @cached_property
    def spectrum(self) -> Array:
        """For each k, the largest mean square among columns k and later, at unit amplitude."""
        rows = self.rows if self.reached is None else self.rows[:, self.reached]
        return np.maximum.accumulate(np.mean(rows**2, axis=1)[::-1])[::-1]

    @cached_property
    def _rising(self) -> Array:
        return -self.spectrum

    @cached_property
    def _leading(self) -> dict[tuple[int, float], Array]:
        return {}

    def leading(self, count: int, share: float) -> Array:
        """Return the rows of L' whose ``spectrum`` is over ``share`` of the ``count``-th one's."""
        if (count, share) not in self._leading:
            least = share * self.spectrum[min(count, len(self.spectrum)) - 1]
            self._leading[count, share] = self.rows[: max(self.columns_above(least), 1)]
        return self._leading[count, share]

    def whole_ties(self, count: int) -> int:
        """Return ``count``, plus one if a cut there would split two columns of equal size.

        The order of such columns is arbitrary, so they must stay together.
        """
        spectrum = self.spectrum
        tied = count < len(spectrum) and spectrum[count] > (1 - 1e-6) * spectrum[count - 1]
        return count + bool(tied)

    def columns_above(self, mean_square: float) -> int:
        return int(self._rising.searchsorted(-mean_square))


def cholesky_root(covariance: Array, steady: bool = False) -> Array:
    """Return a pivoted Cholesky factor, truncated where the pivots reach rounding error.

    With ``steady``, tied pivots are taken in the same order on every processor.
    """
    scale = 1 + 1e-3 * steady * (np.arange(len(covariance)) * _GOLDEN % 1)
    covariance = covariance * scale * scale[:, None]
    limit = 2e-15 * covariance.diagonal().max()
    factor, pivots, rank, _ = lapack.dpstrf(covariance.T, tol=limit, lower=True, overwrite_a=True)
    return np.tril(factor[:, :rank])[np.argsort(pivots)] / scale[:, None]


def variance_beyond(root: Array, span: Array) -> float:
    """Return the mean variance of a root's rows, after projecting out orthonormal ``span``."""
    rest = root - span @ (span.T @ root)
    return max(float(np.vdot(rest, rest)) / len(rest), 1e-9)


class Evidence(Protocol):
    """The restricted likelihood as a function of one term's setting, with the others fixed."""

    @property
    def averaged(self) -> bool:
        """Whether priors count. Otherwise one setting is chosen by its likelihood alone."""

    @property
    def size(self) -> int:
        """The number of the term's coefficients, over all its levels."""

    def log_amplitudes(self, fineness: float) -> Array:
        """Return a grid of log amplitudes that covers all that the rows could show."""

    def table(self, log_priors: dict[Any, float], rough: Container[Any] = ()) -> SettingTable:
        """Score the given shapes at every amplitude. Shapes that were scored before are cached.

        Shapes in ``rough`` may be scored approximately, from fewer columns of their roots.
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
        """Return the posterior over settings. By default, only the current shape is scored.

        ``earlier`` is the result of the last weighing, or None.
        """
        return evidence.table({current.shape: 0.0})

    @property
    def tuned(self) -> bool:
        """Whether the prior has any settings to choose among."""
        return True

    @property
    def centres(self) -> bool:
        """Whether the term's mean over the data is taken off."""
        return True

    @property
    def flexible(self) -> bool:
        """Whether this is a kernel prior, which can fit any smooth function of its inputs."""
        return False

    @property
    def may_bend(self) -> bool:
        """Whether the term takes part in the test of linearity."""
        return True

    @property
    def for_detail(self) -> "Prior | None":
        """The prior of a second term on the same basis, for faint detail, or None."""
        return None

    def smoothness(self, shape: Any) -> float | None:
        """Matérn's nu, if it has one."""
        return None

    def stationary(self, weights: Any) -> Setting:
        """Return the most probable setting that has a plain stationary kernel."""
        return weights.best

    def probes(self, basis: Any) -> list[Array]:
        """Return roots, from smooth to rough, of the alternatives in the term's test."""
        return []

    def is_crowded(self, basis: Any, setting: Setting, edf: float, rows: int) -> bool:
        """Whether a fit with these degrees of freedom needs a finer basis."""
        return False


@saved("fixed prior")
@dataclass(frozen=True, eq=False)
class FixedPrior(Prior):
    """A prior with given roots, indexed by the shape. With none, the term is only its free part."""

    roots: tuple[Array, ...] = ()

    start, tuned = Setting(0), False

    def root(self, shape: int, basis: Any) -> Root:
        return Root(self.roots[shape] if self.roots else np.empty((basis.size, 0)))
