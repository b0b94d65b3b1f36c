"""The algebra that the grid and Nyström solvers share: ridge regression on landmark features.

A question's part outside the features' span is not estimated, and its whole prior variance
stays in the inverse form. So what the approximation misses widens the interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import cast

import numpy as np
from scipy.linalg import block_diag

from kernwise._io.rows import Block, Rows, floored_inverse
from kernwise._kernels.landmarks import Landmarks
from kernwise._kernels.questions import (
    Evaluation,
    Kernel,
    Latest,
    Question,
    inner,
    prior,
)
from kernwise._runtime.threads import threaded_blas
from kernwise._saving import saved
from kernwise._solvers.contract import BATCH, Excess, Function, with_excess
from kernwise._solvers.dependence import INDEPENDENT, Dependence
from kernwise._solvers.moments import FeatureBasis, Moments
from kernwise._terms.table import DRAWS
from kernwise._types import Array, Points

_POINTS = 1024  # points kept from a long sum, enough to estimate what the features miss
_AT_ONCE = 4e6  # entries of the Gram matrices of an average, together
_SUMMED_AGAIN = 2e10  # multiplications up to which the sums are recomputed, not saved
_ROTATED = 128  # the rank up to which ``mean`` gains nothing from its shortcut


@dataclass(frozen=True, eq=False)
class BasisCurve:
    basis: FeatureBasis
    coefficients: Array

    def __call__(self, x: Points) -> Array:
        return self.basis.evaluate(self.coefficients, x)


@saved("feature solver")
@dataclass(eq=False)
class FeatureSolver:
    """A solver on a finite basis B, whose sums take one pass over the rows and are cached.

    A right-hand side is [B H]' Omega^-1 z.
    """

    rows: Rows
    basis: FeatureBasis
    dependence: Dependence = INDEPENDENT
    summed: Moments | None = None
    inflated: Array | None = None  # the Gram matrix under the fit's one model of the excess
    _latest: Latest = field(default_factory=Latest, init=False)

    batch, most_ridges = BATCH, DRAWS
    any_kernel, cubic, common_basis = True, False, False

    @property
    def name(self) -> str:
        return self.basis.name

    @property
    def rank(self) -> int:
        return self.basis.size

    @property
    def most_kernels(self) -> int:
        return max(int(_AT_ONCE / self.rank**2), 1)

    @property
    def moments(self) -> Moments:
        self.summed = self.summed or Moments.of(self.basis, self.rows, self.dependence)
        return self.summed

    @cached_property
    def whitened(self) -> tuple[Array, float]:
        """[B R]' Omega^-1 [B R] and log det Omega."""
        return self.moments.under(self.dependence)

    @property
    def rhs(self) -> Array:
        return self.whitened[0][:-1, -1]

    def for_file(self) -> "FeatureSolver":
        """Return a copy to save, without sums that the rows can rebuild in about a second."""
        if isinstance(self.rows, Block) and len(self.rows) * self.rank**2 < _SUMMED_AGAIN:
            return FeatureSolver(self.rows, self.basis, self.dependence)
        return replace(self, summed=Moments(*self.whitened))

    def on(self, rows: Rows) -> "FeatureSolver":
        return FeatureSolver(rows, self.basis, self.dependence)

    def under(self, dependence: Dependence) -> "FeatureSolver":
        if dependence == self.dependence:
            return self
        serial = dependence.correlation or self.dependence.correlation
        return FeatureSolver(self.rows, self.basis, dependence, None if serial else self.moments)

    def system(self, kernel: Kernel) -> "FeatureSystem":
        return FeatureSystem(self, kernel)

    def project(self, rows: Rows) -> Array:
        return self.moments.project(self.basis, rows, self.dependence)

    def project_clusters(self, rows: Rows) -> Array:
        return self.moments.project_clusters(self.basis, rows, self.dependence)

    def meat(self, excess: Excess | None) -> Array:
        """Return the middle of the sandwich covariance, [B R]' Omega^-1 V Omega^-1 [B R]."""
        if excess is None:
            return self.whitened[0]
        if self.inflated is None:
            (self.inflated,) = self.rows.mapped(partial(with_excess, excess)).total(self.basis.gram)
        return self.inflated

    def covariance(self, weights: Array, joint: bool, excess: Excess | None) -> Array:
        return inner(weights @ self.meat(excess)[:-1, :-1], weights, joint)

    def unseen(self, kernels: Sequence[Kernel], weights: Array) -> None:
        return None

    def average(self, curves: Sequence[Function], shares: Array) -> Function:
        parts = [cast(BasisCurve, curve).coefficients for curve in curves]
        return BasisCurve(self.basis, shares @ np.array(parts))

    def condensed(self, question: Question) -> Question:
        return self._latest(self.basis.condensed, question)


@saved("spectrum")
@dataclass(frozen=True, eq=False)
class Spectrum:
    """Features rotated so that their Gram matrix is the diagonal ``values``."""

    landmarks: Landmarks
    values: Array
    rotation: Array  # maps the landmarks' features to the rotated ones
    from_basis: Array
    cross: Array  # features' Omega^-1 R
    plain: Array  # R' Omega^-1 R


@dataclass(eq=False)
class FeatureSystem:
    solver: FeatureSolver
    kernel: Kernel
    most: int | None = None  # landmarks to use, if not all
    _latest: Latest = field(default_factory=Latest)
    _latest_missed: Latest = field(default_factory=Latest)

    @cached_property
    def spectrum(self) -> Spectrum:
        landmarks, turn = self.solver.basis.features(self.kernel)
        if self.most is not None:
            landmarks, turn = landmarks.first(self.most), turn[:, : self.most]
        size, gram = self.solver.rank, self.solver.whitened[0]
        with threaded_blas(4 * turn.size * turn.shape[1]):
            values, rotation = np.linalg.eigh(turn.T @ gram[:size, :size] @ turn)
            turn = turn @ rotation
        cross, plain = turn.T @ gram[:size, size:], gram[size:, size:]
        return Spectrum(landmarks, values.clip(0), rotation, turn, cross, plain)

    @cached_property
    def least_ridge(self) -> float:
        """Fifty times the rounding error of the basis's sums, as the features magnify it."""
        # Before the clusters' share is taken off, which shrinks the sums but not their rounding.
        sums = self.solver.moments.gram.diagonal()[: self.solver.rank]
        return 1e-14 * float((sums @ self.spectrum.from_basis**2).max())

    def likelihood(self, ridges: Array) -> tuple[Array, Array]:
        spectrum = self.spectrum
        shifted = spectrum.values + ridges[:, None]
        rest = self.solver.rows.n - len(spectrum.values)
        logdet = np.log(shifted).sum(axis=1) + rest * np.log(ridges) + self.solver.whitened[1]
        explained = spectrum.cross.T / shifted[:, None, :] @ spectrum.cross
        return logdet, (spectrum.plain - explained) / ridges[:, None, None]

    def factor(self, ridge: float) -> "FeatureFactor":
        return FeatureFactor(self, ridge)

    def rotated(self, rhs: Array) -> tuple[Array, Array]:
        """Split right-hand sides into their parts for the rotated features and the linear terms."""
        size = self.solver.rank
        return self.spectrum.from_basis.T @ rhs[:size], rhs[size:]

    def meat(self, excess: Excess) -> Array | None:
        """[features, R]' Omega^-1 V Omega^-1 [features, R], or None if V is taken to be Omega."""
        spectrum = self.spectrum
        turn = block_diag(spectrum.from_basis, np.eye(len(spectrum.plain)))
        return turn.T @ self.solver.meat(excess) @ turn

    def features(self, question: Question) -> Array:
        return self._latest(self._features, question)

    def _features(self, question: Question) -> Array:
        whitened = self.spectrum.landmarks.features(self.solver.condensed(question))
        with threaded_blas(whitened.size * len(self.spectrum.rotation)):
            return whitened @ self.spectrum.rotation

    def missed(self, question: Question, joint: bool) -> Array:
        """Return the prior covariance of the answers' parts outside the features' span."""
        if joint:
            return self._missed(question, True)
        return self._latest_missed(partial(self._missed, joint=False), question)

    def _missed(self, question: Question, joint: bool) -> Array:
        features, question = self.features(question), self.solver.condensed(question)
        if any(map(_is_long, question.evaluations)):
            question = replace(question, evaluations=tuple(map(_thinned, question.evaluations)))
            features = self.spectrum.landmarks.features(question)
        return prior(self.kernel, question, joint) - inner(features, features, joint)


def _is_long(part: Evaluation) -> bool:
    return not part.pointwise and len(part.points) > 4 * _POINTS


def _thinned(part: Evaluation) -> Evaluation:
    if not _is_long(part):
        return part
    starts = np.arange(_POINTS) * len(part.points) // _POINTS
    return Evaluation(part.points[starts], part.order, np.add.reduceat(part.weights, starts, 1))


class FeatureFactor:
    """A feature system at one ridge. A solution is the coefficients of the rotated features."""

    def __init__(self, system: FeatureSystem, ridge: float) -> None:
        self.system, self.spectrum, self.ridge = system, system.spectrum, ridge
        self.gain = 1 / (self.spectrum.values + ridge)
        self.solutions = self.spectrum.cross * self.gain[:, None]
        self.gram = (self.spectrum.plain - self.spectrum.cross.T @ self.solutions) / ridge

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        features = self.system.features(question)
        spanned = self.ridge * inner(features * self.gain, features, joint)
        return features @ self.solutions, spanned + self.system.missed(question, joint)

    def whole_fit(self) -> tuple[Array, float]:
        """Return the combination of R's columns that is y less its linear fit, and sigma^2 / a.

        The checks of the approximation's accuracy use these.
        """
        slopes = floored_inverse(self.gram[:-1, :-1]) @ self.gram[:-1, -1]
        blend = np.append(-slopes, 1.0)
        floor = 1e-14 * self.spectrum.plain[-1, -1] / self.ridge  # rounding in a perfect fit
        return blend, max(blend @ self.gram @ blend, floor) / self.system.solver.rows.n

    def solve(self, rhs: Array) -> tuple[Array, Array]:
        smooth, linear = self.system.rotated(rhs)
        crossed = (linear - self.solutions[:, :-1].T @ smooth) / self.ridge
        return smooth * self.gain[:, None], crossed

    def weights(self, question: Question) -> tuple[Array, Array]:
        back, count = self.spectrum.from_basis.T, len(self.gram) - 1
        smooth = (self.system.features(question) * self.gain) @ back
        linear = np.hstack([-self.solutions[:, :-1].T @ back, np.eye(count)]) / self.ridge
        return np.hstack([smooth, np.zeros((len(smooth), count))]), linear

    def cluster_means(self) -> tuple[Array, Array, Array]:
        moments = self.system.solver.moments
        assert moments.sums is not None and moments.totals is not None
        features, linear = self.system.rotated(moments.sums[:, :-1].T / moments.totals)
        return linear.T, features.T @ self.solutions, self.ridge * self.gain @ features**2

    def mean(self, question: Question, solutions: Array) -> Array:
        if solutions.shape[1] > 1 or len(self.gain) <= _ROTATED or self.system.kernel.on_line:
            return self.system.features(question) @ solutions
        coefficients = self.spectrum.rotation @ solutions[:, 0]  # saves a factor of the rank
        return self.spectrum.landmarks.combination(question, coefficients)[:, None]

    def curve(self, solution: Array) -> Function:
        return BasisCurve(self.system.solver.basis, self.spectrum.from_basis @ solution)

    def expansion(self, solution: Array) -> tuple[Points, Array]:
        landmarks = self.spectrum.landmarks
        return landmarks.points, landmarks.unwhiten(self.spectrum.rotation @ solution)

    def trace(self) -> float:
        return float(self.spectrum.values @ self.gain)

    def sandwich(self, excess: Excess | None) -> "FeatureSandwich":
        return FeatureSandwich(self, None if excess is None else self.system.meat(excess))


@dataclass(eq=False)
class FeatureSandwich:
    factor: FeatureFactor
    # [features, R]' Omega^-1 V Omega^-1 [features, R]. None if V is Omega: the spectrum then holds
    # it, with a diagonal block for the features.
    meat: Array | None

    def _solved(self, rows: Array) -> Array:
        """Multiply rows over [features, R] by C^-1 R, written as a combination of those columns."""
        rank = len(self.factor.solutions)
        return (rows[:, rank:] - rows[:, :rank] @ self.factor.solutions) / self.factor.ridge

    def _times_meat(self, weights: Array) -> Array:
        """Multiply rows over the features by the meat's rows for the features."""
        if self.meat is not None:
            return weights @ self.meat[: weights.shape[1]]
        spectrum = self.factor.spectrum
        return np.hstack([weights * spectrum.values, weights @ spectrum.cross])

    @cached_property
    def gram(self) -> Array:
        spectrum, solutions = self.factor.spectrum, self.factor.solutions
        working = np.hstack([spectrum.cross.T, spectrum.plain])
        linear = working if self.meat is None else self.meat[len(solutions) :]
        return self._solved((linear - self._times_meat(solutions.T)) / self.factor.ridge)

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        weights = self.factor.system.features(question) * self.factor.gain
        product = self._times_meat(weights)
        return self._solved(product), inner(product[:, : weights.shape[1]], weights, joint)
