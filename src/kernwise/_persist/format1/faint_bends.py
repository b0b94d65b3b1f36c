"""Room in the intervals for bends that a tuned fit does not follow.

An input that shows no clear bend is smoothed almost to a line, and the kernel then rules out bends
that the rows could not. So waves along each input count as possible bias: those that the residuals
show and, with several inputs, a slow one about as high as the noise can hide. Slopes widen most.
"""

from dataclasses import dataclass, replace

import numpy as np

from kernwise._fitting.kernels.binning import binned
from kernwise._io.rows import Block
from kernwise._kernels.questions import Evaluation, Question
from kernwise._posterior.smoother import Smoother
from kernwise._runtime.threads import slices
from kernwise._solvers.dependence import INDEPENDENT, Dependence, Whitening
from kernwise._terms.curve import usual_gap
from kernwise._types import Array

_ROWS = 1000  # enough to judge how far the fit follows a wave
_BINS = 400
_HIDDEN = 1.5  # the mean squared t of a wave that escapes detection
_CYCLES = np.arange(2, 11) / 2  # each wave's cycles across an input's spread
_CHANCE = 1 + 2 * _CYCLES  # the part of a wave's squared t that is put down to noise
# The share of a wave's squared height that counts, since neighbouring frequencies show much of the
# same bend.
_SHARE = 0.75
_SUPPLE = 4.0  # With this many edf beyond the linear terms, a curve misses no slow wave.
_FLAT = 0.05  # Below this mean square, x has too few distinct values to show a wave.


@dataclass(frozen=True, eq=False)
class FaintWaves:
    """Sines along one input, each less the line that the trend takes from it."""

    along: int
    centre: float
    frequency: Array
    phase: Array
    level: Array
    tilt: Array
    height: Array

    @staticmethod
    def over(along: int, x: Array, weight: Array, cycles: Array) -> "FaintWaves":
        """Build a sine for each number of cycles, and then a cosine for each.

        Each has unit height, or zero height if the values of x cannot show it.
        """
        share, ones = weight / weight.sum(), np.ones(2 * len(cycles))
        centre = float(share @ x)
        spread = max(share @ (x - centre) ** 2, 1e-12)
        frequency = np.tile(cycles, 2) * np.pi / np.sqrt(3 * spread)
        phase = np.repeat([0, np.pi / 2], len(cycles))
        waves = FaintWaves(along, centre, frequency, phase, 0 * ones, 0 * ones, ones)
        values = waves.at(x)
        level, tilt = share @ values, (share * (x - centre)) @ values / spread
        left = share @ values**2 - level**2 - tilt**2 * spread
        return replace(waves, level=level, tilt=tilt, height=1.0 * (left > _FLAT))

    def blended(self, heights: Array) -> "FaintWaves":
        """Each sine and its cosine as one wave, from their (2, cycles) heights."""
        kept = np.flatnonzero(heights.any(axis=0))
        heights, height = heights[:, kept], np.hypot(*heights[:, kept])
        level, tilt = (
            (part.reshape(2, -1)[:, kept] * heights).sum(axis=0) / height
            for part in (self.level, self.tilt)
        )
        frequency, phase = self.frequency[kept], np.arctan2(heights[1], heights[0])
        return FaintWaves(self.along, self.centre, frequency, phase, level, tilt, height)

    def at(self, x: Array, times: int = 0) -> Array:
        """Each wave, differentiated so many times: (points, waves)."""
        gaps = (x - self.centre)[:, None]
        waves = np.sin(self.frequency * gaps + (self.phase + times * np.pi / 2))
        line = self.level + self.tilt * gaps if times == 0 else self.tilt * (times == 1)
        return self.height * (self.frequency**times * waves - line)

    def answers(self, question: Question) -> Array:
        """What each wave would add to each answer: (answers, waves)."""
        total = np.zeros((len(question), len(self.height)))
        for part in question.evaluations:
            times = sum(part.order)
            if times and part.order[self.along] < times:
                continue  # a wave has no derivative along another input
            for rows in slices(len(part.points), 2**16):
                values = self.at(part.points[rows, self.along], times)
                if part.pointwise:
                    total[rows] += part.weights[rows, None] * values
                else:
                    total += part.weights[:, rows] @ values
        return total


def _hidden(smoother: Smoother, variance: float) -> list[FaintWaves]:
    """Return one-cycle waves as high as noise can hide, in so far as the fit would miss them."""
    sample, n = smoother.rows.sample, smoother.rows.n
    rows = sample.take(sample.shuffled[:_ROWS])
    share = rows.precision / rows.precision.sum()
    waves = [FaintWaves.over(k, x, share, _CYCLES[:1]) for k, x in enumerate(rows.x.T)]
    values = np.hstack([wave.at(x) for wave, x in zip(waves, rows.x.T, strict=True)])
    # Where the fit follows a wave, its variance already holds that wave's height.
    weights = (values * share[:, None] / np.sqrt(share @ values**2 + 1e-12)).T
    heights = Question((Evaluation(rows.x, (), weights),), weights @ rows.terms.T)
    followed = smoother.answer(heights, False)[1] * n / smoother.ridge
    room = np.sqrt(2 * _HIDDEN * variance / n * (1 - followed).clip(0, 1)).reshape(-1, 2)
    return [replace(w, height=w.height * h) for w, h in zip(waves, room, strict=True)]


def _shown(along: int, residuals: Block, dependence: Dependence, variance: float) -> FaintWaves:
    """The waves in the residuals along one input, less what chance would put there."""
    rows = replace(residuals, x=residuals.x[:, along : along + 1])
    if len(rows) > 5 * _BINS and dependence == INDEPENDENT:
        rows = binned(rows, _BINS).means
    x, white = rows.x[:, 0], Whitening(rows, dependence)
    waves = FaintWaves.over(along, x, rows.precision, _CYCLES)
    values = white(waves.at(x))
    projections = (white(rows.y[:, None]).T @ values).reshape(2, -1)
    heights = projections / (np.einsum("ij,ij->j", values, values).reshape(2, -1) + 1e-300)
    explained = (projections * heights).sum(axis=0)
    beyond = (explained - _CHANCE * variance).clip(0) / (explained + 1e-300)
    beyond *= waves.frequency[: len(_CYCLES)] * usual_gap(x) < np.pi  # or it is an alias
    return waves.blended(heights * np.sqrt(_SHARE * beyond))


def faint_bends(smoother: Smoother, variance: float) -> list[FaintWaves]:
    """The waves that a tuned fit of points may have missed."""
    sample = smoother.rows.sample
    inputs = sample.x.shape[1]
    if inputs == 1 and smoother.dimension - len(sample.terms) > _SUPPLE:
        return []
    found = _hidden(smoother, variance) if inputs > 1 else []
    if len(sample) >= smoother.rows.n:  # a sample of the rows is too noisy to show so small a bend
        residuals = replace(sample, terms=sample.terms[:0], y=sample.y - smoother.fitted()(sample))
        found += [_shown(k, residuals, smoother.solver.dependence, variance) for k in range(inputs)]
    return [waves for waves in found if waves.height.any()]
