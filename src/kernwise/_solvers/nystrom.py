"""Any kernel and many rows: f is spanned by the kernel at well-spread landmarks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from kernwise._io.rows import Block, Rows, Sums
from kernwise._io.ties import Ties
from kernwise._kernels.landmarks import Landmarks, candidates, pivoted
from kernwise._kernels.questions import Evaluation, Kernel, Question, representers
from kernwise._runtime.threads import in_order, slices
from kernwise._saving import saved
from kernwise._solvers.features import FeatureSystem
from kernwise._solvers.moments import tiled_gram
from kernwise._types import Array, Points

_SEARCHED = 30_000  # rows among which landmarks are sought
_PROBES = 150
# Rows per landmark in a trial of random landmarks, and the gain in log likelihood that they need.
_TRIAL, _DECISIVE = 4, 5.0
_INTERPOLATING = (
    1e-10  # the least pivot of a landmark that interpolates without magnifying rounding
)


@saved("nystrom basis")
@dataclass(frozen=True, eq=False)
class NystromBasis:
    """The kernel's values at the landmarks, whitened first if their sums would lose digits."""

    landmarks: Landmarks
    whitened: bool

    name = "nystrom"

    @staticmethod
    def choose(
        rows: Rows, kernel: Kernel, ridge: float, rank: int, coarse: FeatureSystem | None
    ) -> "NystromBasis":
        """Choose up to ``rank`` landmarks by pivoted Cholesky among well-spread rows.

        A ``coarse`` system shows where f is known most precisely, and so needs most landmarks.
        """
        order = rows.sample.shuffled
        x = np.asarray(rows.sample.x)
        extremes = np.concatenate([x.argmin(axis=0)[:16], x.argmax(axis=0)[:16]])
        order = np.append(order[:_SEARCHED], extremes) if len(order) > _SEARCHED else order
        spread = kernel.coordinates(rows.sample.x[order])
        pool = order[candidates(spread, max(2 * rank, 600))]
        points, need = rows.sample.x[pool], None
        if coarse is not None:
            features = coarse.features(Question.at(points, np.empty((len(pool), 0))))
            variance = features**2 @ (1 / (coarse.spectrum.values + ridge))
            need = 1 / variance.clip(
                np.quantile(variance, 0.02) + 1e-300, 1e3 * np.median(variance) + 1e-300
            )
        landmarks = pivoted(kernel, points, 1e-14, rank, need)[0]
        return NystromBasis.on(landmarks, ridge / rows.n)

    @staticmethod
    def on(landmarks: Landmarks, penalty: float) -> "NystromBasis":
        # Whitening first doubles the work. Rounding in the sums grows as the last pivot shrinks.
        smallest = (landmarks.lower.diagonal().min() / landmarks.lower[0, 0]) ** 2 / len(landmarks)
        return NystromBasis(landmarks, bool(smallest * penalty < 1e-14))

    @property
    def size(self) -> int:
        return len(self.landmarks)

    def condensed(self, question: Question) -> Question:
        return question

    def _values(self, x: Points) -> Array:
        kernel = self.landmarks.kernel
        if len(x) > 1024:  # a full tile, so more will follow
            kernel = kernel.compiling()
        return kernel.matrix(x, self.landmarks.points)

    @cached_property
    def _whitening(self) -> Array:
        return self.landmarks.whitening()

    def design(self, x: Points) -> Array:
        values = self._values(x)
        if not self.whitened:
            return values
        # A triangular product takes half the time of a triangular solve.
        return blas.dtrmm(1.0, self._whitening, values.T, trans_a=True, overwrite_b=True).T

    def project(self, x: Points, values: Array) -> Array:
        total = Question((Evaluation(x, (), values[None]),), np.empty((1, 0)))
        sums = representers(self.landmarks.kernel, total, self.landmarks.points)
        return (self.landmarks.whiten(sums) if self.whitened else sums)[0]

    def evaluate(self, coefficients: Array, x: Points) -> Array:
        if ties := Ties.among(x):
            return self.evaluate(coefficients, ties.distinct)[ties.codes]
        if self.whitened:
            coefficients = self.landmarks.unwhiten(coefficients)
        tiles = slices(len(x), 2048)
        return np.concatenate(
            list(in_order(lambda s: self._values(x[s]) @ coefficients, tiles, "Fitting"))
        )

    def gram(self, block: Block) -> Sums:
        ties = Ties.among(block.x)
        if ties is None:
            return tiled_gram(self, block)
        columns = block.columns
        weighted, totals = block.weighted(columns), np.bincount(ties.codes, block.precision)
        means = ties.sums(weighted) / np.maximum(totals, 1e-300)
        (gram,) = tiled_gram(self, Block(ties.distinct, means[:-1], means[-1], totals))
        # The means omit the scatter within ties.
        gram[self.size :, self.size :] = weighted @ columns.T
        return (gram,)

    def features(self, kernel: Kernel) -> tuple[Landmarks, Array]:
        """Return landmarks for a kernel, and the matrix that turns the basis into their features.

        Another kernel's functions are interpolated from the landmarks with the basis's own kernel.
        """
        if kernel is self.landmarks.kernel:
            return self.landmarks, np.eye(self.size) if self.whitened else self._whitening
        pivots = self.landmarks.lower.diagonal() ** 2
        faint = np.flatnonzero(pivots < _INTERPOLATING * pivots[0])
        used = self.landmarks.first(int(faint[0]) if len(faint) else self.size)
        other, values = pivoted(kernel, used.points, 1e-14, len(used))
        turn = np.pad(used.whiten(values.T).T, ((0, self.size - len(used)), (0, 0)))
        return other, turn if self.whitened else self._whitening @ turn


def or_sampled(basis: NystromBasis, rows: Rows, ridge: float) -> NystromBasis:
    """The basis, or as many landmarks at random rows if those fit a sample decisively better.

    With many inputs, well-spread landmarks crowd the corners, which suits some f badly.
    """
    sample, kernel, count = rows.sample, basis.landmarks.kernel, basis.size
    if kernel.on_line or len(sample) < _TRIAL * 5 * count:
        return basis
    order, penalty = sample.shuffled, ridge / rows.n
    other = NystromBasis.on(pivoted(kernel, sample.x[order[-count:]], 1e-14, count)[0], penalty)
    few = replace(sample.take(order[: _TRIAL * count]), cluster=None, clusters=0)

    def misfit(own: NystromBasis) -> float:
        gram = tiled_gram(replace(own, whitened=True), few)[0]
        ridges = np.where(np.arange(len(gram)) < own.size, penalty * len(few), 0)
        gram += np.diag(ridges + 1e-10 * gram.diagonal() + 1e-300)
        return float(len(few) * np.log(np.linalg.cholesky(gram)[-1, -1]))

    return other if misfit(other) < misfit(basis) - _DECISIVE else basis


def last_change(system: FeatureSystem, ridge: float) -> float:
    """How many standard errors values moved when the last half of the landmarks was added."""
    sample = system.solver.rows.sample
    probes = sample.take(sample.shuffled[-_PROBES:])
    question = Question.at(probes.x, probes.terms.T)
    rank = (len(system.spectrum.values) + 1) // 2
    coarse = FeatureSystem(system.solver, system.kernel, rank)
    answers = []
    for factor in (coarse.factor(ridge), system.factor(ridge)):
        blend, amplitude = factor.whole_fit()
        cross, variance = factor.forms(question, False)
        answers.append(cross @ blend - question.linear @ blend[:-1])
    errors = np.sqrt(amplitude * np.maximum(variance, 1e-15))
    moved = np.quantile(np.abs(answers[1] - answers[0]) / np.maximum(errors, 1e-300), 0.95)
    # Two ranks that both miss most of f agree with each other. So also estimate, from the prior,
    # how much of what is missed the rows could have taught.
    missed = system.missed(question, False).clip(0)
    learnable = min(
        1.0, missed.mean() * system.solver.rows.n / (len(system.spectrum.values) * ridge)
    )
    lost = np.sqrt(learnable * np.mean(missed / np.maximum(variance, 1e-15)))
    return float(max(moved, lost if lost > 0.5 else 0))
