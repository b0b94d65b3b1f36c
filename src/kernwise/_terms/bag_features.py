"""A kernel on bags as a few features, so that a function of a bag can be a term of a sum.

The features are the kernel's principal components over some landmark bags. With independent
normal coefficients they have the kernel's covariance, apart from what ``missed`` gives.
"""

from dataclasses import dataclass

import numpy as np

from kernwise._kernels.outer import Embedded
from kernwise._kernels.outer_sum import Expansion, OuterSum
from kernwise._runtime.threads import slices
from kernwise._saving import saved
from kernwise._types import Array

_LANDMARKS = 1000
_FAINT = 1e-7  # the share of the kernel's variance below which a component is left out


@saved("features of bags")
@dataclass(frozen=True, eq=False)
class BagFeatures:
    kernel: OuterSum  # with a variance of one among the landmarks
    landmarks: Embedded
    turn: Array  # (landmarks, features)
    means: Array  # the kernel's mean over the landmarks, at each of them

    @staticmethod
    def of(kernel: OuterSum, bags: Embedded, most: int) -> "BagFeatures":
        """Return up to ``most`` features, with landmarks among ``bags``."""
        landmarks = bags[:: (len(bags) - 1) // _LANDMARKS + 1]
        matrix = kernel.matrix(landmarks, landmarks)
        means = matrix.mean(axis=0)
        values, vectors = np.linalg.eigh(matrix - means - means[:, None] + means.mean())
        variance = max(values.sum() / len(values), 1e-300)
        kept = slice(-1, -1 - int(np.clip(np.sum(values > _FAINT * values.sum()), 1, most)), -1)
        turn = vectors[:, kept] / np.sqrt(values[kept].clip(1e-300) / variance)
        unit = OuterSum(kernel.summands, kernel.weights / variance)
        return BagFeatures(unit, landmarks, turn, means / variance)

    def _kernel_times(self, bags: Embedded, matrix: Array) -> Array:
        runs = slices(len(bags), _LANDMARKS)
        return np.vstack([self.kernel.matrix(bags[rows], self.landmarks) @ matrix for rows in runs])

    def __call__(self, bags: Embedded) -> Array:
        """Return the features, (bags, features), or their derivatives if the bags are moving."""
        return self._kernel_times(bags, self.turn) - (not bags.toward) * (self.means @ self.turn)

    def missed(self, bags: Embedded) -> Array:
        """Return each bag's prior variance that the features do not hold."""
        equal = np.full((len(self.means), 1), 1 / len(self.means))
        whole = self.kernel.paired(bags, bags) - 2 * self._kernel_times(bags, equal)[:, 0]
        return (whole + self.means.mean() - np.square(self(bags)).sum(axis=1)).clip(0)

    def expansion(self, coefficients: Array) -> Expansion:
        """Return the function that has these coefficients on the features, up to a constant."""
        return Expansion(self.kernel, self.landmarks, self.turn @ coefficients)
