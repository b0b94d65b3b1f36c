"""A smooth function of one input, and the kernels that it may have.

Half of the prior goes to stationary kernels. The rest goes to the same kernels on a respaced
input, so that the curve may be detailed in one place and plain elsewhere. Lengths and places are
in units of the data's range.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernwise._kernels.focused import Focused
from kernwise._kernels.respacing import Respacing
from kernwise._kernels.stationary import Stationary
from kernwise._saving import saved
from kernwise._types import Array

# The stationary kernels' longest length scale, the ratio between successive ones, and their usual
# number.
_LONGEST, _STEP, _LENGTHS = 1.6, (1.6 / 0.035) ** (1 / 8), 9
_FOCUSED_LENGTHS, _SCOUT_LENGTHS = (0.1, 0.2, 0.4, 0.8), (0.2, 0.8)
_CENTRES = {0.04: 21, 0.1: 11, 0.25: 6}  # each width of focus, and its number of centres
_NARROWER = 2.5
SMOOTHNESSES = (2.5, 4.5, math.inf)  # equally likely
# Inputs at round values have gaps, such as 0.125, that lie exactly on a threshold. This factor puts
# such a gap on the same side of it, whatever the units and the processor. ``usual_gap`` leaves it
# out, because the answers of format 1 files depend on that function.
NUDGE = 1 + 1e-7

Focus = tuple[float, float]  # the centre and the width of a respacing
Place = tuple[Focus | None, bool]  # a CurveShape's ``focus`` and ``evened``
FOCUSES: tuple[Focus, ...] = tuple(
    (centre, width)
    for width, count in _CENTRES.items()
    for centre in np.linspace(-0.5, 0.5, count).tolist()
)


@saved("curve shape")
class CurveShape(NamedTuple):
    """A Matérn kernel of unit variance."""

    nu: float
    length: float
    focus: Focus | None = None
    evened: bool = False  # whether it acts on the scale that spreads crowded rows evenly

    def kernel(self, spacing: Respacing | None) -> Stationary | Focused:
        """Build the kernel. ``spacing`` maps the input to the scale on which rows are even."""
        stationary, within = Stationary(self.nu, np.array([self.length])), self.evened and spacing
        respacing = Respacing(*self.focus, within or None) if self.focus else within
        return Focused(stationary, respacing) if respacing else stationary


def evening(x: Array) -> Respacing | None:
    """Return the respacing that spreads crowded or outlying rows most evenly, or None.

    A respacing's derivative is a density for the rows, so it is chosen by maximum likelihood. It is
    returned only if its geometric mean density at the rows is over twice the uniform one.
    """
    few = x[:: len(x) // 500 + 1]
    if np.bincount(((few + 0.5) * 7.999).astype(np.intp).clip(0)).max() < 0.4 * len(few):
        return None
    few = np.unique(few)  # ties would reward a respacing that magnifies one value alone
    centres = np.quantile(few, np.linspace(0, 1, 9))[:, None]
    widths = np.quantile(np.abs(few - centres), [0.15, 0.3, 0.5, 0.7], axis=1).T.clip(1e-12)
    spans = np.arcsinh((0.5 - centres) / widths) + np.arcsinh((0.5 + centres) / widths)
    squares = (few - centres)[:, None] ** 2 + widths[:, :, None] ** 2
    gains = -np.log(squares).mean(axis=2) / 2 - np.log(spans)
    centre, width = np.unravel_index(gains.argmax(), gains.shape)
    worthwhile = gains.max() > math.log(2) and len(few) > 4
    return (
        Respacing(float(centres[centre, 0]), float(widths[centre, width])) if worthwhile else None
    )


def usual_gap(x: Array) -> float:
    """Return the typical gap between sorted values. At shorter scales a fit only interpolates."""
    gaps = np.diff(np.sort(x))
    middle = np.ptp(x[len(x) // 4 : -len(x) // 4 or None]) or 1e-7
    gaps = np.sort(gaps[gaps > 1e-7 * middle + 1e-14])
    # Weighted toward wide gaps, so that near-ties count as ties, but blind to a few stray values.
    usual = gaps[: max(int(0.95 * len(gaps)), 1)]
    return min(float(usual @ usual / usual.sum()), 1.0) if len(gaps) else 1.0


def narrower(focus: Focus) -> list[Focus]:
    """Return three narrower focuses: one at this focus's centre, and one on each side."""
    width = focus[1] / _NARROWER
    return [(focus[0] + side * width, width) for side in (-1, 0, 1)]


@lru_cache(1024)
def zoom(focus: Focus | None) -> float:
    """Return the factor by which a focus magnifies the input at its centre."""
    return Respacing(*focus).zoom() if focus else 1.0


def _focus_weight(width: float) -> float:
    """Return the prior weight of one focus of this width.

    The standard widths share the weight equally. A narrowed focus has a third of its parent's.
    """
    nearest = min(_CENTRES, key=lambda own: abs(math.log(own / width)))
    narrowings = max(round(math.log(nearest / width, _NARROWER)), 0)
    return 1 / (len(_CENTRES) * _CENTRES[nearest] * 3**narrowings)


def _weighted(
    lengths: Iterable[float], nus: tuple[float, ...], weight: float, *where: object
) -> dict[CurveShape, float]:
    """Return shapes with log priors proportional to sqrt(length), split among the ``nus``."""
    return {
        CurveShape._make((nu, length, *where)): math.log(weight * length**0.5 / len(nus))
        for length in lengths
        for nu in nus
    }


@lru_cache(256)
def _stationary(
    nus: tuple[float, ...], count: int, place: Place, share: float, step: int
) -> dict[CurveShape, float]:
    lengths = (_LONGEST / _STEP ** np.arange(max(count, _LENGTHS))).tolist()
    weight = share * max(step, 1) / sum(map(math.sqrt, lengths[:_LENGTHS]))
    found: dict[CurveShape, float] = {}
    for turn, length in enumerate(lengths[step // 2 : count : step or 1]):
        own = (nus[(turn if step == 1 else 1) % len(nus)],) if step else nus
        found |= _weighted([length], own, weight, *place)
    return found


def stationary_shapes(
    nus: tuple[float, ...], finest: float, place: Place, share: float, step: int
) -> dict[CurveShape, float]:
    """Return the shapes on one input scale, down to the length ``finest``, with their log priors.

    With a nonzero ``step``, only every step-th length is kept, with one smoothness. It then carries
    the weight of the shapes that were skipped.
    """
    count = 1 + math.floor(math.log(_LONGEST / min(finest, 0.3), _STEP))
    return _stationary(nus, count, place, share, step)


def like_rows(spacing: Respacing) -> list[Place]:
    """Return respacings that resemble ``spacing``, the one that evens out the rows.

    They are wider ones about the same centre and, if that centre is near an end of the data, nearly
    logarithmic ones from that end.
    """
    end = math.copysign(0.5, spacing.centre)
    focuses = [(spacing.centre, spacing.width * _NARROWER**power) for power in (1, 2, 4)]
    if abs(end - spacing.centre) < 3 * spacing.width:
        focuses += [(end, spacing.width * _NARROWER**power) for power in (-1.5, 0)]
    return [(focus, False) for focus in focuses if focus[1] < 0.5]


@lru_cache(2048)
def focused_shapes(
    nus: tuple[float, ...], finest: float, focus: Focus, scouts: bool
) -> dict[CurveShape, float]:
    """Return the shapes at one focus, with their log priors.

    With ``scouts``, at most two shapes are returned, which carry the weight of them all.
    """
    lengths = [length for length in _FOCUSED_LENGTHS if length >= finest * zoom(focus)]
    weight = _focus_weight(focus[1]) / sum(map(math.sqrt, _FOCUSED_LENGTHS))
    if scouts and (few := [length for length in _SCOUT_LENGTHS if length in lengths]):
        weight *= sum(map(math.sqrt, lengths)) / sum(map(math.sqrt, few))
        lengths, nus = few, (nus[len(nus) // 2],)
    return _weighted(lengths, nus, weight, focus, True)


@dataclass(frozen=True, eq=False)
class Curve:
    """A smooth function of one input, described by one stationary kernel."""

    kernel: Stationary
    free_scale: bool
    smoothnesses: tuple[float, ...]
    covariates: int = 0

    of_points = True
