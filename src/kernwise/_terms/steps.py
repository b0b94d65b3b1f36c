"""A step at an unknown place: a jump, or a rise that is too quick for a curve's kernels."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import expit

from kernwise._kernels.respacing import Respacing
from kernwise._saving import saved
from kernwise._terms.piece import Piece
from kernwise._terms.prior import Effort, Evidence, Prior, Root
from kernwise._terms.splines import FIRST_CELLS, Splines
from kernwise._terms.table import Setting, SettingTable
from kernwise._terms.term import Term
from kernwise._types import Array

# As fractions of the range: how far a step may lie from its centre, the widest rise, and the
# narrowest respacing.
_REACH, _WIDEST, _NARROWEST = 0.1, 0.012, 1e-7
_SURVIVORS = 16
_WIDER = 2.0  # the ratio between successive scales of a rise


@saved("step splines")
@dataclass(frozen=True)
class StepSplines(Splines):
    """Splines whose cells are narrower than the rows' gap at the step, and widen away from it."""

    @property
    def open_curve(self) -> bool:
        return False

    def finer(self, data: Array, levels: int) -> None:
        return None

    def turns(self, column: int) -> Array:
        own = column == self.column and self.period is None
        return self.knots[np.abs(self.knots) < 0.5] if own else np.empty(0)


@saved("step")
class Step(NamedTuple):
    place: float
    scale: float  # the scale of a logistic rise; zero is a jump


@saved("step prior")
@dataclass(frozen=True, eq=False)
class StepPrior(Prior):
    """A prior that is uniform in the step's place, with even odds of a jump or a logistic rise."""

    centre: float
    gap: float  # the typical gap between rows near the step
    _roots: dict[Step, Root] = field(default_factory=dict, init=False)

    @property
    def start(self) -> Setting:
        return Setting(Step(self.centre, 0.0), 2.0)

    def root(self, shape: Step, basis: Splines) -> Root:
        if shape not in self._roots:
            apart = basis.nodes[:, None] - shape.place
            rise = expit(apart / shape.scale) if shape.scale else 1.0 * (apart > 0)
            # Over a cycle it falls back evenly, so that its two ends meet.
            self._roots[shape] = Root(rise - basis.nodes[:, None] if basis.period else rise)
        return self._roots[shape]

    def weigh(
        self, evidence: Evidence, basis: Splines, current: Setting, earlier: Any, effort: Effort
    ) -> SettingTable:
        """Score steps over a grid of places and scales. A draft uses a thinned grid."""
        if effort is Effort.AGAIN and earlier is not None:
            return evidence.table(earlier.resampled(_SURVIVORS))
        stride = 1 if effort is Effort.FULL else 4
        places, lengths = (basis.nodes[1:] + basis.nodes[:-1]) / 2, np.diff(basis.nodes) * stride
        apart = np.abs(places - self.centre)
        taken = (np.arange(len(places)) - apart.argmin()) % stride == 0
        taken &= apart < _REACH + self.gap
        count = max(math.floor(math.log(2 * _WIDEST / self.gap, _WIDER)) + 1, 0)
        rises = (_WIDEST / _WIDER ** np.arange(0, count, min(stride, 2))).tolist()
        scales = {0.0: 0.5} | {scale: 0.5 / len(rises) for scale in rises}
        pairs = zip(places[taken].tolist(), lengths[taken].tolist(), strict=True)
        return evidence.table(
            {
                Step(place, scale): math.log(length * share)
                for place, length in pairs
                for scale, share in scales.items()
            }
        )


class StepPlace(NamedTuple):
    """The rows between which a step most likely lies, and the usual gap near them."""

    below: float
    above: float
    gap: float


def step_term(curve: Piece, place: StepPlace, turn: float) -> Term:
    """Build the term for a step in a curve.

    For a periodic curve, ``place`` is in phases less ``turn``, and the cycle is cut open opposite
    the step.
    """
    (below, above, gap), period = place, cast(Splines, curve.basis).period
    centre, width = (below + above) / 2, max(min(above - below, gap) / 2, _NARROWEST)
    if period:
        period, centre = replace(period, start=period.start + turn + centre), 0.0
    basis = StepSplines(curve.columns[0], FIRST_CELLS, Respacing(centre, width), period)
    return Term(replace(curve, basis=basis), np.empty((basis.size, 0)), StepPrior(centre, gap))
