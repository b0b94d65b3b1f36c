"""The result of ``argmax`` and ``argmin``."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from kernwise._inference.estimates import Estimates
from kernwise._inference.region import Region, on_line
from kernwise._present.tables import TextTable, in_words, place_beside
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MEANINGS = {
    "flat": "the data hardly locate it",
    "multiple": "there are rival optima",
    "boundary": "it may lie at the edge of the range, or beyond",
    "interior": "it lies inside the range",
}


@dataclass(frozen=True, eq=False)
class Frame:
    """Conversions between a search's unit cube and the user's columns."""

    columns: Callable[[Array], dict[str, Array]]  # points of the cube, as the user's columns
    points: Callable[[Any], Array]  # the user's points, as points of the cube
    answers: Callable[[Array], Estimates]  # the optimised quantity at points of the cube
    searched: list[str]  # the inputs that are the cube's axes
    # The searched text columns, with one row for each combination of levels.
    levels: dict[str, Array] = field(default_factory=dict)
    slack: Callable[[Array], Array] | None = None  # the least margin of the limits, if any
    averaged: tuple[str, ...] = ()  # the columns that are neither searched nor held

    def pairs(self, pieces: Array) -> list[tuple[Any, Any]]:
        """Convert intervals along the searched input to (low, high) pairs in the user's units."""
        ends = self.columns(pieces.reshape(-1, 1))[self.searched[0]].tolist() if len(pieces) else []
        return list(zip(ends[::2], ends[1::2], strict=True))


class Extremum:
    """An optimum with its confidence set.

    Attributes
    ----------
    location : dict
        Where the fitted curve is highest or lowest, by input name.
    low, high : dict
        Bounds of the confidence set, by input name. Along a period the set may wrap around the
        end of the cycle, and ``low`` is then above ``high``. Those of a text column are the first
        and the last of its levels that are in the set.
    pieces : list of (low, high), or None
        With one input and no text column, the set as a list of intervals.
    levels : dict
        For each text column that was searched, the list of its levels that are in the set.
    chance : float
        The probability that the limits of ``subject_to`` hold at the location, and 1 without any.
        It is about a half where a limit binds.
    value : Estimates
        The optimum's height. Its interval allows for the location being uncertain.
    status : {"flat", "multiple", "boundary", "interior"}
        The first that applies: the set fills over half of the box, has rival optima,
        reaches the edge, or none of these.
    """

    def __init__(
        self,
        title: str,
        level: float,
        location: Array,
        region: Region,
        value: Estimates,
        frame: Frame,
        chance: float,
    ):
        self._title, self._level, self._point, self._region, self._frame = (
            title,
            level,
            location,
            region,
            frame,
        )
        corners = frame.columns(np.array([location, region.low, region.high]))
        self.location, self.low, self.high = (
            {name: v.tolist()[k] for name, v in corners.items()} for k in range(3)
        )
        self.value, self.status, self.chance = value, region.status, chance
        members = frame.columns(region.members) if frame.levels else {}
        self.levels: dict[str, list[str]] = {}
        for name, every in frame.levels.items():
            self.levels[name] = own = [*filter({*members[name]}.__contains__, dict.fromkeys(every))]
            self.low[name], self.high[name] = own[0], own[-1]
        self.pieces = None if region.pieces is None else frame.pairs(region.pieces)

    @serial_blas
    def contains(self, point: Any) -> Any:
        """Whether a point is in the set: a bool, or an array for several.

        Points are given as for ``Fit.value``.
        """
        inside = self._region.accepts(self._frame.points(point))
        return bool(inside[0]) if len(inside) == 1 else inside

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the set on the curve, or on contours along the first two inputs.

        The others are held at the optimum. Hatching shows where the limits fail.
        """
        from kernwise._present.plots import hatch, mark_levels, mark_optimum

        frame, label = self._frame, f"{100 * self._level:g}% set"
        if not (shown := frame.searched[:2]):
            points = np.linspace(0, 1, len(next(iter(frame.levels.values()))))[:, None]
            answers, met = frame.answers(points), frame.slack(points) >= 0 if frame.slack else None
            return mark_levels(
                answers.plot(ax), answers.estimate, self._region.accepts(points), met, label
            )
        side = np.linspace(0, 1, 200 if len(shown) == 1 else 50)
        points = np.tile(self._point, (len(side) ** len(shown), 1))
        for k, values in enumerate(np.meshgrid(*[side] * len(shown), indexing="ij")):
            points[:, k] = values.ravel()
        ax, columns = frame.answers(points).plot(ax), frame.columns(points)
        if frame.slack:
            hatch(ax, [columns[name] for name in shown], frame.slack(points))
        spot = [[self.location[name]] for name in shown] + [[self.value.estimate[0]]]
        if len(shown) == 1:
            own = (
                self._region if self.pieces else on_line(self._on_own_level, side, self._point[:1])
            )
            return mark_optimum(ax, spot[:2], label, frame.pairs(own.spans))
        cloud = frame.columns(
            np.vstack([self._region.members, points[self._region.accepts(points)]])
        )
        return mark_optimum(ax, spot[:2], label, cloud=[cloud[name] for name in shown])

    def _on_own_level(self, places: Array) -> Array:
        return self._region.accepts(
            np.column_stack([places, np.full(len(places), self._point[-1])])
        )

    def _table(self) -> TextTable:
        rows = [
            [name, *place_beside(self.location[name], self.low[name], self.high[name])]
            if name not in self.levels
            else [name, self.location[name], "", ""]
            for name in self.location
        ]
        rows.append(
            [self.value._caption.title, *(self.value._table().rows[0][k] for k in (-4, -2, -1))]
        )
        lone = self.status == "interior" and not self._frame.searched
        meaning = "one choice is clearly the best" if lone else MEANINGS[self.status]
        notes = [f"Status {self.status}: {meaning}."]
        notes += [f"The set holds {name} {', '.join(own)}." for name, own in self.levels.items()]
        if others := self._frame.averaged:
            named = in_words(others) if len(others) <= 6 else f"the other {len(others)} columns"
            notes.append(f"This is averaged over {named}, as in the data.")
        if self._frame.slack:
            notes.append(f"The chance that the limits hold there is {self.chance:.2f}.")
        if self.pieces is not None and len(self.pieces) > 1:
            spans = (" to ".join(place_beside(low, low, high)[1:]) for low, high in self.pieces[:8])
            notes.append(f"The set has {len(self.pieces)} pieces: {'; '.join(spans)}.")
        return TextTable(
            f"{self._title} ({100 * self._level:g}% confidence)",
            ["", "estimate", "low", "high"],
            rows,
            notes,
        )

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
