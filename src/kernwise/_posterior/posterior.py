"""The error of a fit: a mixture of normal distributions, one for each setting.

A setting's variance is VAR + (sigma^2 / a) B^2, that of a Gaussian process, with VAR taken under
the noise model. The mixture's is the mean of those, plus the variance of the settings' estimates.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.linalg import orth

from kernwise._families.family import Noise
from kernwise._io.rows import Block
from kernwise._kernels.questions import Covariance, Question, inner, prior
from kernwise._posterior.clusters import ClusterScores
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.smoother import Smoother, Solved
from kernwise._runtime.threads import serial_blas, slices
from kernwise._saving import saved
from kernwise._solvers.contract import Excess, Form, Forms
from kernwise._types import Array, Points

# A stationary kernel drags a skewed peak toward its gentle side, so its optima are located on a fit
# with this share of the ridge. That fit allows for the bias that the first one's prior expects.
_UNDERSMOOTHED, _KEPT_BIAS = 0.25, 0.3
_CONDITIONED = 256  # about the most answers of a joint test on which ``under_null`` conditions
_WHOLE = 400  # Below this many coefficients, their whole covariance matrix may be held.
_WEIGHED = 256  # answers whose averaged weights are held at once


def _excess_times(noise: Noise, block: Block) -> Array:
    return block.excess * noise(block)


@saved("between runs")
class Between(NamedTuple):
    """An error of the fit that is zero at every row, so that the rows cannot show it."""

    kernel: Covariance
    variance: float
    hides_peaks: bool  # if false, it only changes the flanks of peaks that the rows do show


@saved("posterior")
@dataclass(frozen=True, eq=False)
class Posterior:
    mixture: Mixture
    variances: Array  # sigma^2 under each setting, of a row of unit weight
    dof: float  # the degrees of freedom of sigma^2
    noise: Noise | None = None
    reweighted: bool = True  # whether the rows' weights already allow for ``noise``
    clusters: ClusterScores | None = None
    seed: int = 0
    stationary: Smoother | None = None  # in an average, the most probable stationary setting
    linear_variance: Array | None = (
        None  # for each linear term, a variance beyond that of the linear fit
    )
    bias_weight: float = 1.0  # the multiplier of the squared bias B^2
    between: Between | None = None

    def for_file(self) -> "Posterior":
        """Return itself for saving, after caching the sandwich's sums if the rows are not saved."""
        if self.excess and not isinstance(self.mixture.rows, Block):
            self.mixture.parts[0].factor.sandwich(self.excess)
        return self

    @property
    def averaged(self) -> bool:
        return self.stationary is not None

    @property
    def variance(self) -> float:
        return float(self.mixture.shares @ self.variances)

    @property
    def smoother(self) -> Smoother:
        """The one kernel that the papers' quantities need."""
        return self.stationary or self.mixture.parts[0]

    @cached_property
    def one_kernel(self) -> "Posterior":
        if not self.averaged:
            return self
        mixture = Mixture.single(self.smoother)
        return replace(
            self,
            mixture=mixture,
            variances=np.array([self.variance]),
            stationary=None,
            between=None,
        )

    @cached_property
    def typical(self) -> "Posterior":
        """The posterior under one typical setting of the average, for rough figures."""
        k = self.mixture.parts.index(self.mixture.typical)
        mixture = Mixture.single(self.mixture.parts[k])
        return replace(self, mixture=mixture, variances=self.variances[k : k + 1])

    @property
    def excess(self) -> Excess | None:
        """Noise that varies in a way that the rows' weights do not allow for."""
        solver = self.mixture.solver
        if self.clusters or solver.dependence.correlation:
            return None
        unweighted = None if self.reweighted else self.noise
        if solver.rows.sample.excess is None:
            return unweighted
        return partial(_excess_times, unweighted) if unweighted else attrgetter("excess")

    @cached_property
    def _scores(self) -> list[Solved]:
        assert self.clusters is not None
        return [part.solve(self.clusters.rhs) for part in self.mixture.parts]

    @cached_property
    def _sandwiches(self) -> list[Forms]:
        parts, excess = self.mixture.parts, self.excess
        return [part.factor.sandwich(excess) if excess else part.working for part in parts]

    def _sampling(self, k: int, question: Question, joint: bool) -> Array:
        part = self.mixture.parts[k]

        def working() -> Array:
            return self.variances[k] * part.spread(self._sandwiches[k], question, joint)

        if self.clusters is None:
            return working()
        return self.clusters.variance(part.means(question, self._scores[k]), working, joint)

    def _component(self, k: int, question: Question, joint: bool) -> tuple[Array, Array]:
        part, variance = self.mixture.parts[k], self.variances[k]
        mean, form = part.answer(question, joint)
        total = variance / part.ridge * form
        if self.clusters or self.excess or self.bias_weight != 1:
            sampling = variance * part.spread(part.working, question, joint)
            bias = total - sampling
            if self.clusters or self.excess:
                sampling = self._sampling(k, question, joint)
            total = sampling + self.bias_weight * bias
        if self.linear_variance is not None:
            total += inner(question.linear * self.linear_variance, question.linear, joint)
        return mean + question.constant, total

    def components(self, question: Question, joint: bool) -> Iterator[tuple[float, Array, Array]]:
        """Yield each setting's share, its estimates, and their variances or joint covariance."""
        unseen = self._unseen(question, joint) if self._unseen else 0.0
        if self.between:
            unseen = unseen + self.between.variance * prior(self.between.kernel, question, joint)
        for k, share in enumerate(self.mixture.shares.tolist()):
            mean, variance = self._component(k, question, joint)
            yield share, mean, variance + unseen

    @cached_property
    def _unseen(self) -> Form | None:
        mixture = self.mixture
        kernels, ridges = zip(*mixture.settings, strict=True)
        return mixture.solver.unseen(kernels, mixture.shares * self.variances / ridges)

    @serial_blas
    def mean(self, question: Question) -> Array:
        return self.mixture.mean(question) + question.constant

    @serial_blas
    def answer(self, question: Question, joint: bool) -> tuple[Array, Array]:
        """Return the estimates, (q,), and their default variances, or covariance if ``joint``."""
        solver: Any = self.mixture.solver
        if joint or not solver.common_basis:
            return self._answer(question, joint)
        variances, runs = [], slices(len(question), solver.batch)
        pieces = [question] if len(runs) == 1 else map(question.take, runs)
        if not solver.rank < min(len(question), _WHOLE):  # the settings share each piece's design
            means, each = zip(*(self._answer(piece, False) for piece in pieces), strict=True)
            return np.concatenate(means), np.concatenate(each)
        for piece in pieces:
            own = solver.on_coefficients(piece)
            variances.append(np.vecdot(own @ self._covariance, own))
        return self.mean(question), np.concatenate(variances)

    @cached_property
    def _covariance(self) -> Array:
        """The covariance of a common basis's coefficients and the slopes, for many answers."""
        mixture, solver = self.mixture, cast(Any, self.mixture.solver)
        if self.clusters or self.excess or self.linear_variance is not None:
            return self._answer(solver.coefficients, True)[1]
        each = np.array([np.append(part.solved.smooth, part.slopes) for part in mixture.parts]).T
        roots = [(each - (each @ mixture.shares)[:, None]) * mixture.shares**0.5]
        weights = (mixture.shares * self.variances).tolist()
        roots += [
            part.error_root() * w**0.5 for part, w in zip(mixture.parts, weights, strict=True)
        ]
        total = (root := np.concatenate(roots, axis=1)) @ root.T
        return total + self._unseen(solver.coefficients, True) if self._unseen else total

    def _answer(self, question: Question, joint: bool) -> tuple[Array, Array]:
        means, within = [], np.zeros((len(question),) * (1 + joint))
        for share, mean, variance in self.components(question, joint):
            means.append(mean)
            within += share * variance
        each, shares = np.array(means).T, self.mixture.shares
        gaps = each - (each @ shares)[:, None]
        return each @ shares, within + inner(gaps * shares, gaps, joint)

    @serial_blas
    def sampling(self, question: Question, joint: bool) -> Array:
        """Return the sampling variance (the paper's VAR), with the averaged weights held fixed."""
        mixture = self.mixture
        if len(mixture.parts) == 1:
            return self._sampling(0, question, joint)
        if not joint and len(question) > _WEIGHED:
            pieces = slices(len(question), _WEIGHED)
            return np.concatenate([self.sampling(question.take(rows), False) for rows in pieces])
        weights = mixture.average(lambda part: part.weights(question))

        def working() -> Array:
            return self.variance * mixture.solver.covariance(weights, joint, self.excess)

        if self.clusters is None:
            return working()
        return self.clusters.variance(weights @ self.clusters.rhs, working, joint)

    @serial_blas
    def squared_bias(self, question: Question) -> Array:
        """B^2, the squared worst-case bias over the unit ball (Corollary 1)."""
        smoother = self.smoother
        spread = smoother.spread(smoother.working, question, False)
        form = smoother.answer(question, False)[1]
        if unseen := smoother.solver.unseen([smoother.system.kernel], np.ones(1)):
            form = form + unseen(question, False)
        return np.maximum(form - smoother.ridge * spread, 0)

    @serial_blas
    def under_null(self, question: Question, null: Array) -> tuple[Array, Array]:
        """Condition the bias on the hypothesis that the true answers are ``null``.

        Return each estimate's expected bias, and the share of the bias's variance that remains. A
        hypothesis about a whole curve fixes its bias, and one about a single value does not. The
        bias has the covariance -form with the answers.
        """
        some = np.arange(0, len(question), len(question) // _CONDITIONED + 1)
        known, flat = question.take(some), orth(question.linear[some], 1e-9)
        off = np.eye(len(some)) - flat @ flat.T  # the linear terms' flat prior tells nothing
        shift, left, whole = np.zeros((3, len(question)))
        for part, share, variance in zip(
            self.mixture.parts, self.mixture.shares, self.variances, strict=True
        ):
            covariance = prior(part.system.kernel, known, True)
            values, vectors = np.linalg.eigh(off @ covariance @ off)
            kept = values > 1e-9 * np.trace(covariance)
            root = vectors[:, kept] / np.sqrt(values[kept])
            form = part.answer(question, True)[1]
            bias = (form.diagonal() - part.ridge * part.spread(part.working, question, False)).clip(
                0
            )
            explained, weight = form[:, some] @ root, share * variance / part.ridge
            shift -= share * explained @ (null[some] @ root)
            left += weight * (bias - np.vecdot(explained, explained)).clip(0)
            whole += weight * bias
        return shift, np.divide(left, whole, out=np.ones(len(left)), where=whole > 0)

    def for_optima(self) -> "Posterior":
        """The posterior on which the tests behind an optimum's confidence set are made."""
        if self.between and not self.between.hides_peaks:
            return replace(self, between=None)
        if self.averaged:
            return self
        return self.at_ridge(_UNDERSMOOTHED * self.smoother.ridge)

    def at_ridge(self, ridge: float) -> "Posterior":
        mixture = Mixture.single(Smoother(self.smoother.system, ridge))
        # an exact solver still has its rows
        exact = self.clusters is not None and mixture.solver.rank is None
        clusters = ClusterScores.of(mixture) if exact else self.clusters
        return replace(self, mixture=mixture, clusters=clusters, bias_weight=_KEPT_BIAS)

    def noise_variance(self, x: Points, terms: Array, weight: Array | float) -> Array:
        """Return the noise variance of a new observation from a new cluster."""
        own = np.ones(len(x)) if self.noise is None else self.noise.at(x, terms)
        return self.variance * (own / weight + self.mixture.solver.dependence.ratio)
