"""Warnings of dependence in the noise that the model leaves out.

A curve along time takes such noise for signal, and then its intervals are too narrow. The data
cannot say whether a wiggle is signal or noise, so the user is asked. Each test looks at the mean of
the rows at each distinct value of one input.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from kernwise._fitting.kernels.binning import stretch
from kernwise._fitting.kernels.one_kernel import screen_for
from kernwise._fitting.kernels.screening import Screen
from kernwise._fitting.loop import Loop
from kernwise._fitting.tuned import Choice
from kernwise._io.rows import Block
from kernwise._kernels.stationary import Stationary
from kernwise._posterior.mixture import Mixture
from kernwise._solvers.choice import SMALL
from kernwise._solvers.dense import DenseSolver
from kernwise._solvers.dependence import INDEPENDENT, Dependence
from kernwise._terms.curve import SMOOTHNESSES, Curve
from kernwise._terms.patches import Patches
from kernwise._terms.points import DEFAULT_NU
from kernwise._terms.sum import Sum, as_one_kernel
from kernwise._terms.surface import Surface
from kernwise._types import Array

_FEWEST = 25  # distinct values of an input; a curve may well follow each hour of the day
_EXAMINED = 20_000  # rows
_WIGGLY = 0.07  # degrees of freedom per distinct value, above which a curve may hide serial noise
_SUPPLE = 1 / 3  # the same, above which it may hide what tied rows share
_CORRELATIONS = (0.55, 0.75)
# The gain in log evidence from serial noise that draws a warning. A long series of independent
# noise rules it out, so there it is enough that a test at 5% does not. A short series cannot.
_LENGTHS, _GAINS = (30, 150), (0.8, -2.0)
_NOTABLE, _RISK = 1.5, 1e-3  # a design effect worth a warning, and the risk of a false one


class Suspect(NamedTuple):
    """An input along which the noise looks dependent."""

    column: int
    serial: bool  # if false, rows with the same value share noise, but neighbouring values do not

    def note(self, name: str, alone: bool, spread: bool) -> str:
        """Word the warning. A Gaussian ``spread`` goes with neither remedy."""
        instead = " in place of spread" * spread
        if not self.serial:
            return (
                f"Rows with the same {name!r} seem to share part of their noise, as the records of "
                "one day do. It may have been fitted as signal. Unless you want the mean at each "
                f"of these very values, use cluster={name!r}{instead}."
            )
        which = "" if alone else ", which runs along the date column or else the first input"
        return (
            f"The noise looks serially correlated along {name!r}. It may have been fitted as "
            "signal, and intervals may be too narrow. Unless the curve itself really changes "
            f"within a few rows, use noise='ar1'{instead}{which}."
        )


class _Along(NamedTuple):
    """The part of a fit that follows one input."""

    column: int
    edf: float
    values: Callable[[Array], Array]


def _piece_values(mixture: Mixture, k: int, x: Array) -> Array:
    curve: Any = mixture.fitted().smooth_part
    own, places = np.zeros_like(curve.coefficients), curve.basis.places[k]
    own[places] = curve.coefficients[places]
    return curve.basis.values(x, own)


def _sliced(surface: Callable[[Array], Array], column: int, x: Array) -> Array:
    """Evaluate a surface along one input, with the others at the middle of their ranges."""
    return surface(x * (np.arange(x.shape[1]) == column))


def _of_sum(mixture: Mixture) -> list[_Along]:
    """Return each curve, and a slice of a surface along each input that has no curve."""
    factor: Any = mixture.typical.factor
    bases = {
        k: piece.basis
        for k, piece in enumerate(factor.basis.pieces)
        if piece.levels == 1 and not piece.predictor
    }
    found = [
        _Along(basis.column, factor.edf[k], partial(_piece_values, mixture, k))
        for k, basis in bases.items()
        if basis.open_curve
    ]
    line = np.linspace(-0.5, 0.5, SMALL)[:, None].repeat(mixture.rows.sample.x.shape[1], axis=1)
    for k, basis in bases.items():
        taken = {curve.column for curve in found}
        if not isinstance(basis, Patches) or taken >= {*basis.inputs}:
            continue
        slices = [partial(_sliced, partial(_piece_values, mixture, k), j) for j in basis.inputs]
        # Degrees of freedom multiply across inputs. Each gets its share of the rises and falls.
        travel = np.array([np.abs(np.diff(values(line))).sum() + 1e-300 for values in slices])
        each = map(_Along, basis.inputs, max(factor.edf[k], 1) ** (travel / travel.sum()), slices)
        found += [
            own
            for own, cyclic in zip(each, basis.cyclic, strict=True)
            if not (cyclic or own.column in taken)
        ]
    return found


def _curves(loop: Loop) -> list[_Along]:
    mixture, term = loop.mixture, loop.term
    if isinstance(term, Sum) and not term.lone:
        return _of_sum(mixture)
    if isinstance(term, Surface):  # it has about one degree of freedom for each length scale
        kernel: Any = loop.tuned.choice.kernel
        counts = np.minimum(1 / kernel.stationary.length_scale, mixture.dimension)
        surface = mixture.fitted().smooth_part
        return [_Along(k, edf, partial(_sliced, surface, k)) for k, edf in enumerate(counts)]
    if not (one := as_one_kernel(term)).kernel.on_line:
        return []
    return [_Along(0, mixture.dimension - one.covariates, mixture.fitted().smooth_part)]


@dataclass(frozen=True, eq=False)
class _Series:
    """A stretch of the rows, sorted along one input and grouped by its distinct values."""

    loop: Loop
    curve: _Along
    rows: Array
    starts: Array
    counts: Array
    share: float  # the curve's degrees of freedom per distinct value

    @staticmethod
    def of(loop: Loop, curve: _Along) -> "_Series | None":
        """Return None if the values are too few, or too unevenly filled to be times."""
        x = loop.mixture.rows.sample.x[:, curve.column]
        rows = stretch(x, x[len(x) // 2], _EXAMINED / 2 / len(x))
        starts = np.flatnonzero(np.diff(x[rows], prepend=-np.inf))
        counts = np.diff(starts, append=len(rows))
        if len(starts) < _FEWEST or counts.std() > counts.mean():
            return None
        distinct = len(x) / counts.mean() if counts.mean() > 1.05 else loop.mixture.rows.n
        return _Series(loop, curve, rows, starts, counts, curve.edf / distinct)

    @property
    def tied(self) -> bool:
        return len(self.rows) >= len(self.starts) + _FEWEST

    def shows_serial_noise(self, scores: Array, tests: int) -> bool:
        """Whether neighbouring values' residuals are alike, allowing for what the curve took."""
        sums = np.add.reduceat(scores[self.rows], self.starts) / np.sqrt(self.counts)
        lagged = sums[1:] @ sums[:-1] / (sums @ sums + 1e-300) + 1.2 * min(self.share, 0.15)
        return bool(lagged > 0.05 and lagged * math.sqrt(len(sums)) > 3 + (tests - 1) / 10)

    def shows_shared_noise(self, scores: Array, tests: int) -> bool:
        """Whether residuals vary notably more between the values than within them."""
        own, count = scores[self.rows], len(self.starts)
        between = np.add.reduceat(own, self.starts) ** 2 @ (1 / self.counts)
        free, left = count * max(1 - self.share, 0.2), len(own) - count
        effect = between / free / ((own @ own - between) / left + 1e-300)
        return bool(effect > _NOTABLE and fdtrc(free, left, effect) < _RISK / tests)

    @cached_property
    def _means(self) -> Block:
        """The first few values, each with the mean of its rows less the rest of the fit."""
        starts, count, mixture = self.starts[:SMALL], self.counts[:SMALL].sum(), self.loop.mixture
        rows = mixture.rows.sample.take(self.rows[:count])
        rest = rows.y - mixture.fitted()(rows) + self.curve.values(rows.x)
        totals, sums = np.add.reduceat([rows.precision, rest * rows.precision], starts, axis=1)
        x, weights = (
            rows.x[starts, self.curve.column],
            1 / (1 / totals + self.loop.dependence.ratio),
        )
        line = np.vstack([np.ones(len(x)), x])
        return Block(x[:, None], line, sums / totals, weights / weights.mean())

    @cached_property
    def _retuned(self) -> Screen:
        """A curve through the means, whose noise is no longer pinned down by the repeats."""
        free: Any = {"noise_sd": None, "penalty": None, "solver": "auto", "tied": False}
        curve = Curve(Stationary(DEFAULT_NU, np.ones(1)), True, SMOOTHNESSES)
        return screen_for(self._means, curve, replace(self.loop.family.design, noise="ar1", **free))

    @cached_property
    def _independent(self) -> Choice:
        return self._retuned(INDEPENDENT)

    def hides_serial_noise(self) -> bool:
        gap = float(np.median(np.diff(self._means.x[:, 0])))
        serial = max(self._retuned(Dependence(phi, gap)).score for phi in _CORRELATIONS)
        gain = serial - self._independent.score
        return bool(gain > np.interp(len(self._means), _LENGTHS, _GAINS))

    def hides_shared_noise(self) -> bool:
        """Whether the means alone ask for under half of the curve's degrees of freedom."""
        choice = self._independent
        edf = DenseSolver(self._means).system(choice.kernel).factor(choice.ridge).trace()
        return edf / len(self._means) < self.share / 2


def long_memory(mixture: Mixture) -> list[str]:
    dependence, n = mixture.solver.dependence, mixture.rows.n
    worth = n / dependence.inflation
    if dependence.inflation < 3 or worth >= 20:
        return []
    return [
        f"The noise has a long memory: with a correlation of {dependence.correlation:.2f}, the "
        f"{n:,.0f} rows are worth about {worth:.0f} independent ones. Slow noise and signal are "
        "then hard to tell apart, and intervals may be too narrow. A longer series helps; closer "
        "rows do not."
    ]


def suspect(loop: Loop) -> Suspect | None:
    """Return the input, if any, along which the noise looks dependent without being declared so."""
    sample, design = loop.mixture.rows.sample, loop.family.design
    if (sample.clusters and not design.tied) or design.by_law or not (curves := _curves(loop)):
        return None
    if (scores := loop.family.scores(loop)) is None or not scores.any():
        return None
    found = [own for curve in curves if (own := _Series.of(loop, curve))]
    wiggly = sorted((own for own in found if own.share > _WIGGLY), key=lambda own: -own.curve.edf)
    serial = [own for own in found if own.shows_serial_noise(scores, len(found))]
    if serial := serial or [own for own in wiggly[:1] if own.hides_serial_noise()]:
        return Suspect(serial[0].curve.column, True)
    if sample.clusters or sample.x.shape[1] == 1:  # ``tied_rows`` has weighed what these share
        return None
    for own in (own for own in found if own.tied):
        shown = own.shows_shared_noise(scores, len(found))
        if shown or (own.share > _SUPPLE and own.hides_shared_noise()):
            return Suspect(own.curve.column, False)
    return None
