"""The prior of a curve on a spline basis, and the search over its kernels.

A *focus* magnifies the input around one point, and a *place* is a focus with the scale that it acts
on. *Scouts* are a few shapes that are scored in place of all the shapes at one place.
"""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from kernwise._saving import saved
from kernwise._terms import curve
from kernwise._terms.curve import CurveShape, Place
from kernwise._terms.curve_roots import curve_root
from kernwise._terms.prior import Effort, Evidence, Prior, Root
from kernwise._terms.splines import Splines
from kernwise._terms.table import Setting, SettingTable
from kernwise._types import Array

PROBE_LENGTHS = (1.0, 0.3, 0.1, 0.03, 0.01)  # length scales of the kernels that test a term
_SCOUTED = 450  # coefficients over all levels, up to which every focus is scouted
_TABULATED = 300  # coefficients per level, up to which every length scale is tried
# How many of the most probable focuses get every shape, and how many get narrower focuses too.
_WHOLE, _NARROWED = 5, 2
# Posterior weights of a focus: below the first it keeps only its scouts, and above the second
# narrower focuses are tried.
_LIKELY, _SURE = 0.04, 0.8
_NARROW = curve.FOCUSES[0][1]  # the width of the narrowest focus that is scouted
_LOUD = math.log(2)  # the log amplitude above which a curve needs more cells per degree of freedom
_QUICK = 0.08  # the length scale below which bends are detail
_SURVIVORS = 24
_DETAILED = 8  # degrees of freedom below which a short length scale reflects only the prior


def _detail(shape: CurveShape) -> float:
    """Return the shape's local length scale at the point where that is shortest."""
    return shape.length / (curve.zoom(shape.focus) if shape.evened else 1.0)


def _in_order(log_priors: dict[CurveShape, float]) -> dict[CurveShape, float]:
    """Sort shapes by focus, so that systematic draws change little when the weights do."""

    def key(pair: tuple[CurveShape, float]) -> tuple[float, float]:
        centre, width = pair[0].focus or (-1.0, 0.0)
        return round(centre, 9), width  # centres that differ only by rounding are one

    return dict(sorted(log_priors.items(), key=key))


def _likely_places(table: SettingTable, count: int, least: float = 0.0) -> list[Place]:
    totals: Counter[Place] = Counter()
    for shape, weight in zip(table.shapes, table.weights.sum(axis=1).tolist(), strict=True):
        if shape.focus:
            totals[shape.focus, shape.evened] += weight
    return [place for place, weight in totals.most_common(count) if weight > least]


@saved("curve prior")
@dataclass(frozen=True, eq=False)
class CurvePrior(Prior):
    smoothnesses: tuple[float, ...]
    length: float | None  # the length scale, if the user fixed it
    gap: float  # the typical gap between input values, on the scale on which the cells are equal
    lined: bool  # whether an amplitude counts only what is beyond straight lines

    flexible = True

    @property
    def start(self) -> Setting:
        return Setting(CurveShape(self.smoothnesses[0], self.length or 0.3))

    @property
    def for_detail(self) -> "CurvePrior | None":
        """The prior of a second term for fine detail, or None if the user chose the kernel."""
        chosen = self.length is not None or len(self.smoothnesses) == 1
        return None if chosen else DetailPrior(self.smoothnesses, None, self.gap, self.lined)

    def root(self, shape: CurveShape, basis: Splines) -> Root:
        return curve_root(shape, basis, self.lined)

    def smoothness(self, shape: CurveShape) -> float:
        return shape.nu

    def _finest(self, basis: Splines) -> float:
        """Return the shortest length scale that both rows and basis resolve, to two digits."""
        return float(f"{max(self.gap * curve.NUDGE, 1 / basis.cells):.2g}")

    def _stationary(self, basis: Splines, averaged: bool, thin: bool) -> dict[CurveShape, float]:
        """Return the shapes that have no focus, with their log priors.

        Where rows crowd, a curve is as likely to be stationary on the scale that evens them out as
        on x itself. The cells then follow the rows, and any other scale needs roots of its own, so
        it gets fewer shapes.
        """
        nus = self.smoothnesses
        if self.length is not None:
            return {CurveShape(nu, self.length): 0.0 for nu in nus}
        respaced = averaged and basis.spacing is not None
        plain = curve.stationary_shapes(
            nus, self._finest(basis), (None, False), 1.0, thin or respaced
        )
        return plain | self._respaced(basis, (None, True), thin) if respaced else plain

    def _respaced(self, basis: Splines, place: Place, step: int) -> dict[CurveShape, float]:
        assert basis.spacing is not None
        share = 1 / (1 + len(curve.like_rows(basis.spacing)))
        return curve.stationary_shapes(self.smoothnesses, self._finest(basis), place, share, step)

    def _at(self, basis: Splines, places: list[Place], scouts: bool) -> dict[CurveShape, float]:
        nus, finest = self.smoothnesses, self._finest(basis)
        found: dict[CurveShape, float] = {}
        for focus, evened in places:
            if focus and evened:
                found |= curve.focused_shapes(nus, finest, focus, scouts)
            else:
                found |= self._respaced(basis, (focus, evened), 3 if scouts else 1)
        return found

    def _places(
        self, evidence: Evidence, basis: Splines, earlier: SettingTable | None
    ) -> list[Place]:
        """Return the places to try.

        A refined basis keeps those that were probable, and adds narrower focuses that it can now
        resolve.
        """
        if not evidence.averaged or self.length is not None:
            return []
        few = evidence.size > _SCOUTED
        likely = _likely_places(earlier, 1 if few else _WHOLE) if earlier else []
        if not (few or (basis.was_refined and likely)):
            every: list[Place] = [(focus, True) for focus in curve.FOCUSES]
            return every + (curve.like_rows(basis.spacing) if basis.spacing else [])
        best = [
            focus for focus, evened in likely[: _NARROWED * basis.was_refined] if focus and evened
        ]
        narrower = [own for focus in best if focus[1] <= _NARROW for own in curve.narrower(focus)]
        return list(dict.fromkeys(likely + [(focus, True) for focus in narrower]))

    def _scouted(self, evidence: Evidence, basis: Splines, places: list[Place]) -> SettingTable:
        """Score a few shapes at each place, and then every shape at the most probable places.

        If one of the narrowest focuses has most of the weight, the detail may be finer still or off
        its centre, so narrower focuses are tried. At an end of the range, where a focus acts as a
        logarithm, that focus need only be the best.
        """
        plain = self._stationary(basis, evidence.averaged, False)
        if not (scouts := self._at(basis, places, True)):
            return evidence.table(plain)
        best = _likely_places(scouted := evidence.table(plain | scouts, scouts), _WHOLE, _LIKELY)
        others = {shape: weight for shape, weight in scouts.items() if shape[2:] not in best}
        whole = self._at(basis, best, False)
        if best and best[0][1] and (top := best[0][0]) and top[1] == _NARROW:
            settled = abs(top[0]) == 0.5 or _likely_places(scouted, 1, _SURE)
            whole |= self._at(basis, [(own, True) for own in curve.narrower(top) if settled], False)
        return evidence.table(plain | _in_order(others | whole), others)

    def _thinned(
        self, evidence: Evidence, basis: Splines, current: CurveShape, places: list[Place]
    ) -> SettingTable:
        """Score a thinned set of shapes, then every smoothness at the best lengths and places.

        This saves time when there are many coefficients.
        """
        every, thin = (
            self._stationary(basis, evidence.averaged, each) | self._at(basis, places, each)
            for each in (False, True)
        )
        if basis.was_refined:  # a basis that had to be so fine suits only short lengths
            near = 5 * _detail(current) * (basis.size <= _TABULATED)
            longest = max(12 * self._finest(basis), near)
            short = {s: w for s, w in thin.items() if _detail(s) < longest or s[1:] == current[1:]}
            thin = short or thin
        scouts = {shape for shape in thin if shape.focus and len(places) >= len(curve.FOCUSES)}
        table = evidence.table(thin, scouts)
        ranked = table.weights.sum(axis=1).argsort()[::-1][: 3 if basis.size <= _TABULATED else 1]
        likely = {table.shapes[k].focus or table.shapes[k][1:] for k in ranked}
        best = table.best.shape  # a smoother kernel gives a similar fit at a shorter length
        likely |= {
            s[1:]
            for s in thin
            if not s.focus and s[2:] == best[2:] and 0.3 < s.length / best.length < 1
        }
        others = {s: weight for s, weight in thin.items() if (s.focus or s[1:]) not in likely}
        whole = {s: weight for s, weight in every.items() if (s.focus or s[1:]) in likely}
        return evidence.table(_in_order(others | whole), scouts & others.keys())

    def weigh(
        self,
        evidence: Evidence,
        basis: Splines,
        current: Setting,
        earlier: SettingTable | None,
        effort: Effort,
    ) -> SettingTable:
        if effort is Effort.AGAIN and earlier is not None and evidence.averaged:
            kept, plain = earlier.resampled(_SURVIVORS), self.stationary(earlier).shape
            return evidence.table({plain: min(kept.values()) - 700} | kept)
        if effort is Effort.FULL:
            places = self._places(evidence, basis, earlier)
        else:
            places = [current.shape[2:]] if current.shape.focus else []
        if basis.was_refined or (effort is Effort.FULL and evidence.size > _SCOUTED):
            return self._thinned(evidence, basis, current.shape, places)
        if effort is Effort.FULL:
            return self._scouted(evidence, basis, places)
        plain = self._stationary(basis, evidence.averaged, True)
        return evidence.table(plain | self._at(basis, places, False))

    def stationary(self, weights: SettingTable) -> Setting:
        """Return the most probable stationary setting, with a finite nu if any was tried."""
        plain = [not (shape.focus or shape.evened) for shape in weights.shapes]
        finite = [p and shape.nu < math.inf for p, shape in zip(plain, weights.shapes, strict=True)]
        return weights.among(finite if any(finite) else plain).best if any(plain) else weights.best

    def probes(self, basis: Splines) -> list[Array]:
        """Return the roots of the Matérn 5/2 kernels against which the term is tested.

        Older model files compute their tests from these, so they must not change.
        """
        lengths = (length for length in PROBE_LENGTHS if length >= 1 / basis.cells)
        shapes = (CurveShape(2.5, length) for length in lengths)
        return [curve_root(shape, basis, self.lined, through=False).matrix for shape in shapes]

    def is_crowded(self, basis: Splines, setting: Setting, edf: float, rows: int) -> bool:
        """Return whether the fit needs more cells.

        Splines' error is proportional to the curve, so a large amplitude needs more cells for each
        degree of freedom.
        """
        shape, cells_each = setting.shape, 3 if setting.log_amplitude > _LOUD else 2
        if basis.cells * self.gap * curve.NUDGE >= cells_each - 1:
            return False  # each value has cells of its own
        sharp = _detail(shape) < 2 / basis.cells and edf > _DETAILED
        return edf * cells_each > basis.cells or (sharp and bool(shape.focus or shape.evened))


@saved("detail prior")
@dataclass(frozen=True, eq=False)
class DetailPrior(CurvePrior):
    """The prior of fine detail added to a curve of large amplitude.

    The detail is as likely to run along the whole curve as to lie in one place.
    """

    @property
    def start(self) -> Setting:
        return Setting(CurveShape(self.smoothnesses[0], 0.035), -1.0)

    @property
    def for_detail(self) -> None:
        return None

    def is_crowded(self, basis: Splines, setting: Setting, edf: float, rows: int) -> bool:
        return False  # it keeps the basis of its curve

    def weigh(
        self, evidence: Evidence, basis: Splines, current: Setting, earlier: Any, effort: Effort
    ) -> SettingTable:
        if effort is Effort.AGAIN and earlier is not None:
            return evidence.table(earlier.resampled(_SURVIVORS))
        evened = basis.spacing is not None
        every = curve.stationary_shapes(
            self.smoothnesses[::2], self._finest(basis), (None, evened), 1.0, 0
        )
        quick = [shape for shape in every if shape.length < _QUICK] or [current.shape]
        narrow = [focus for focus in curve.FOCUSES if focus[1] == _NARROW]
        local = [CurveShape(self.smoothnesses[0], 0.1, focus, True) for focus in narrow]
        return evidence.table(
            {shape: math.log(0.5 / len(own)) for own in (quick, local) for shape in own}
        )
