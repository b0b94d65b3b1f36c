"""Room in the intervals for bends too faint to detect, along each of several inputs.

An input that shows no clear bend gets a long length scale, and the kernel then rules out bends that
the rows could not. So each input also gets one cycle across its spread, about as high as the noise
can hide, to the extent that the fit would not follow it. Slopes widen most.
"""

from dataclasses import dataclass, replace

import numpy as np

from kernwise._fitting.smoother import Smoother
from kernwise._kernels.questions import Question, Term
from kernwise._runtime.threads import slices
from kernwise._types import Array

_ROWS = 1000  # enough to judge how far the fit follows a cycle
_HIDDEN = 2.0  # the mean squared t of a cycle that escapes detection
_PHASES = np.array([0, np.pi / 2])[:, None]


@dataclass(frozen=True, eq=False)
class FaintBends:
    """A sine and a cosine along each input, less the line that the trend takes from them."""

    centre: Array  # (inputs,)
    frequency: Array
    level: Array  # (2, inputs)
    tilt: Array
    height: Array  # for noise of unit variance

    @staticmethod
    def of(smoother: Smoother) -> "FaintBends":
        sample = smoother.rows.sample
        rows = sample.take(sample.shuffled[:_ROWS])
        x, share = np.asarray(rows.x), rows.precision / rows.precision.sum()
        centre = share @ x
        spread = np.maximum(share @ (x - centre) ** 2, 1e-12)
        nothing = np.zeros((2, len(centre)))
        bends = FaintBends(centre, np.pi / np.sqrt(3 * spread), nothing, nothing, nothing + 1)
        waves = bends._at(x, 0)
        level = np.tensordot(share, waves, 1)
        tilt = np.tensordot(share, waves * (x - centre)[:, None], 1) / spread
        bends = replace(bends, level=level, tilt=tilt)
        waves = bends._at(x, 0).reshape(len(x), -1)
        squares = share @ waves**2
        # Where the fit follows a cycle, it doubts that cycle's height as much as the noise does.
        weights = (waves * share[:, None] / np.sqrt(squares + 1e-12)).T
        heights = Question((Term(x, (), weights),), weights @ rows.terms.T)
        followed = smoother.answer(heights, False)[1] * smoother.rows.n / smoother.ridge
        room = (1 - followed).clip(0, 1) * (squares > 0.05)  # a few distinct values show no cycle
        height = np.sqrt(2 * _HIDDEN * room / smoother.rows.n)
        return replace(bends, height=height.reshape(2, -1))

    def _at(self, x: Array, times: int) -> Array:
        """Each cycle, differentiated along its own input: (points, 2, inputs)."""
        gaps = (x - self.centre)[:, None]
        waves = self.frequency**times * np.sin(self.frequency * gaps + _PHASES + times * np.pi / 2)
        line = self.level + self.tilt * gaps if times == 0 else self.tilt * (times == 1)
        return self.height * (waves - line)

    def answers(self, question: Question) -> Array:
        """What each cycle would add to each answer: (answers, cycles)."""
        total = np.zeros((len(question), self.height.size))
        for term in question.terms:
            times = sum(term.order)
            alone = np.equal(term.order, times) if times else True  # mixed derivatives vanish
            for rows in slices(len(term.points), 2**20 // self.height.size):
                values = (self._at(term.points[rows], times) * alone).reshape(-1, self.height.size)
                if term.pointwise:
                    total[rows] += term.weights[rows, None] * values
                else:
                    total += term.weights[:, rows] @ values
        return total
