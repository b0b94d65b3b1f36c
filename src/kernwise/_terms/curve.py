"""A smooth function of one input, and its table of priors.

Half of the prior goes to stationary kernels. The rest goes to the same kernels on a respaced
input, so that the curve may be detailed in one place and plain elsewhere. Lengths and places are
in units of the data's range.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from kernwise._kernels.focused import Focused
from kernwise._kernels.respacing import Respacing
from kernwise._kernels.stationary import Stationary
from kernwise._types import Array

_LONGEST, _STEP, _LENGTHS = 1.6, (1.6 / 0.035) ** (1 / 8), 9  # of the stationary kernels
_FOCUSED_LENGTHS = (0.1, 0.2, 0.4, 0.8)
_FOCUSES = {0.04: 21, 0.1: 11, 0.25: 6}  # each width, and its number of evenly spread centres
_NARROWER = 2.5
SMOOTHNESSES = (2.5, 4.5, math.inf)  # equally likely


class Prior(NamedTuple):
    nu: float
    length: float
    focus: Respacing | None = None

    @property
    def kernel(self) -> Stationary | Focused:
        stationary = Stationary(self.nu, np.array([self.length]))
        return Focused(stationary, self.focus) if self.focus else stationary

    def is_focused(self, spacing: Respacing | None) -> bool:
        """On a place of its own choosing, and not merely where the rows crowd."""
        return bool(self.focus and not (spacing and self.focus.centre == spacing.centre))


def evening(x: Array) -> Respacing | None:
    """The respacing that spreads crowded or stray rows most evenly, if it doubles their density.

    Its derivative is a density for the rows, so this is maximum likelihood.
    """
    few = np.sort(x[:: len(x) // 500 + 1])
    if np.bincount(((few + 0.5) * 7.999).astype(np.intp).clip(0)).max() < 0.4 * len(few):
        return None
    few = np.unique(few)  # ties would reward a respacing that magnifies one value alone
    centres = np.quantile(few, np.linspace(0, 1, 9))
    trials = [
        Respacing(float(centre), float(width))
        for centre in centres
        for width in np.quantile(np.abs(few - centre), [0.15, 0.3, 0.5, 0.7]).clip(1e-12)
    ]
    gains = [float(np.log(trial.derivative(few)).mean()) for trial in trials]
    return trials[int(np.argmax(gains))] if max(gains) > math.log(2) and len(few) > 4 else None


def thinned(priors: dict[Prior, float], whole: Collection[Respacing | None]) -> dict[Prior, float]:
    """Outside the focuses in ``whole``, a length keeps one nu in turn, with the weight of all."""
    nus = list(dict.fromkeys(prior.nu for prior in priors))
    kept: dict[Prior, float] = {}
    of_all = math.log(len(nus))
    for turn, ((_, focus), own) in enumerate(groupby(priors.items(), lambda pair: pair[0][1:])):
        if focus in whole:
            kept.update(own)
            continue
        for prior, weight in own:
            if prior.nu == nus[turn % len(nus)]:
                kept[prior] = weight + of_all
    return kept


def narrower(focus: Respacing) -> list[Respacing]:
    """Three focuses that share the place of one, in finer detail."""
    width = focus.width / _NARROWER
    return [Respacing(focus.centre + side * width, width) for side in (-1, 0, 1)]


@dataclass(frozen=True, eq=False)
class Curve:
    kernel: Stationary
    free_scale: bool
    smoothnesses: tuple[float, ...]
    covariates: int = 0

    of_points = True

    def focuses(self, spacing: Respacing | None) -> dict[Respacing, float]:
        """Each with its prior weight. They are spread evenly on the scale of ``spacing``."""
        found = {}
        for width, count in _FOCUSES.items() if self.free_scale else ():
            centres, widths = np.linspace(-0.5, 0.5, count), np.full(count, width)
            if spacing:
                centres = spacing.inverse(centres)
                widths = np.minimum(widths / spacing.derivative(centres), width)
            for pair in zip(centres.tolist(), widths.tolist(), strict=True):
                found[Respacing(*pair)] = 1 / (count * len(_FOCUSES))
        return found

    def _each(
        self, focus: Respacing | None, lengths: Iterable[float], weight: float
    ) -> Iterator[tuple[Prior, float]]:
        for length in lengths:
            belief = math.log(weight * length**0.5)
            for nu in self.smoothnesses:
                yield Prior(nu, length, focus), belief

    def priors(
        self, spacing: Respacing | None, focuses: dict[Respacing, float], finest: float
    ) -> dict[Prior, float]:
        """Each with its log weight, which is in proportion to the root of its length.

        None has detail below ``finest``, on the scale of ``spacing``, where its detail is finest.
        """
        if not self.free_scale:
            return dict(self._each(None, self.kernel.length_scale.tolist(), 1.0))
        lengths = _LONGEST / _STEP ** np.arange(60.0)
        total = np.sqrt(lengths[:_LENGTHS]).sum()
        lengths = lengths[lengths >= min(finest, 0.3)].tolist()
        found = dict(self._each(None, lengths, 1 / total))
        if spacing:  # a curve may well vary as the rows are spaced
            steps = max(math.ceil(-math.log(spacing.width, _NARROWER)), 1)
            widths = np.geomspace(spacing.width / _NARROWER, 0.5, min(steps + 1, 6))
            for width in widths.tolist():
                like_rows = Respacing(spacing.centre, width)
                found.update(self._each(like_rows, lengths, 1 / (total * len(widths))))
        total = sum(map(math.sqrt, _FOCUSED_LENGTHS))
        for focus, weight in focuses.items():
            shortest = finest * focus.zoom(spacing)
            kept = [length for length in _FOCUSED_LENGTHS if length >= shortest]
            found.update(self._each(focus, kept, weight / total))
        return found
