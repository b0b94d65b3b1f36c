"""A Nyström basis with added sine waves, for inputs along which the landmarks are too sparse."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from kernwise._io.rows import Block, Sums
from kernwise._kernels.landmarks import Landmarks
from kernwise._kernels.questions import Kernel, Question
from kernwise._kernels.shapes import FREQUENCIES, Waves, WithShapes
from kernwise._saving import saved
from kernwise._solvers.moments import tiled_gram
from kernwise._solvers.nystrom import NystromBasis
from kernwise._types import Array, Points


@dataclass(frozen=True, eq=False)
class _Features:
    """The landmarks' features, followed by the waves."""

    landmarks: Landmarks
    waves: Waves

    def _waves(self, question: Question) -> Array:
        return np.asarray(
            sum(p.reduce(self.waves(p.points, p.order)) for p in question.evaluations)
        )

    def features(self, question: Question) -> Array:
        return np.hstack([self.landmarks.features(question), self._waves(question)])

    def combination(self, question: Question, coefficients: Array) -> Array:
        own, others = np.split(coefficients, [len(self.landmarks)])
        return self.landmarks.combination(question, own) + self._waves(question) @ others


def _apart(kernel: Kernel) -> tuple[Kernel, Waves | None]:
    """Return the kernel without its waves, and the waves at their prior standard deviations."""
    if not isinstance(kernel, WithShapes):
        return kernel, None
    if isinstance(waves := kernel.shapes, Waves):
        return kernel.kernel, replace(waves, heights=waves.heights * kernel.variance**0.5)
    inner, found = _apart(kernel.kernel)
    return replace(kernel, kernel=inner), found


@saved("waved basis")
@dataclass(frozen=True, eq=False)
class WavedBasis:
    plain: NystromBasis
    inputs: tuple[int, ...]

    name = "nystrom"

    @cached_property
    def _unit(self) -> Waves:
        return Waves(self.inputs, np.ones((len(self.inputs), len(FREQUENCIES))))

    @property
    def size(self) -> int:
        return self.plain.size + self._unit.heights.size

    def condensed(self, question: Question) -> Question:
        return question

    def design(self, x: Points) -> Array:
        return np.hstack([self.plain.design(x), self._unit(x, ())])

    def project(self, x: Points, values: Array) -> Array:
        return np.append(self.plain.project(x, values), values @ self._unit(x, ()))

    def evaluate(self, coefficients: Array, x: Points) -> Array:
        own, others = np.split(coefficients, [self.plain.size])
        return self.plain.evaluate(own, x) + self._unit(x, ()) @ others

    def gram(self, block: Block) -> Sums:
        return tiled_gram(self, block)

    def features(self, kernel: Kernel) -> tuple[Any, Array]:
        kernel, waves = _apart(kernel)
        landmarks, turn = self.plain.features(kernel)
        if waves is None:
            return landmarks, np.pad(turn, ((0, self._unit.heights.size), (0, 0)))
        return _Features(landmarks, waves), block_diag(turn, np.diag(waves.heights.ravel()))
