"""The result of ``crossing``."""

from typing import TYPE_CHECKING, Any

import numpy as np

from kernwise._inference.extremum import Frame
from kernwise._inference.region import Region, holds
from kernwise._present.tables import TextTable, place_beside
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MEANINGS = {
    "none": "the data rule out a crossing within the range",
    "boundary": "it may lie at the edge of the range, or beyond",
    "multiple": "there may be several",
    "single": "it lies in one stretch inside the range",
}


class Crossing:
    """Where a curve meets a height, with the set of places at which that is not rejected.

    Attributes
    ----------
    locations : list of dict
        Each place where the estimate crosses, by input name.
    location : dict or None
        The first of those.
    low, high : dict or None
        Bounds of the set, by input name. None if it is empty.
    pieces : list of (low, high)
        The set, as intervals. Each true crossing is in it with the stated confidence. Along a
        period one may wrap around the end of the cycle, and its low end is then above its high.
    status : {"none", "boundary", "multiple", "single"}
        The first that applies: the set is empty, reaches an edge, has several pieces, or has one.
    """

    def __init__(
        self, title: str, level: float, height: float, places: Array, region: Region, frame: Frame
    ) -> None:
        self._title, self._level, self._height = title, level, height
        self._places, self._region, self._frame = places, region, frame
        self.locations = self._rows(places)
        self.location = self.locations[0] if self.locations else None
        self.pieces = frame.pairs(np.asarray(region.pieces))
        ends = self._rows(np.append(region.low, region.high))
        self.low = ends[0] if ends else None
        self.high = ends[-1] if ends else None
        self.status = "multiple" if region.split else "single" if ends else "none"
        if ends and not np.any(region.cyclic) and (region.low[0] <= 0 or region.high[0] >= 1):
            self.status = "boundary"

    def _rows(self, places: Array) -> list[dict[str, Any]]:
        columns = self._frame.columns(places.reshape(-1, 1)) if places.size else {}
        rows = zip(*(values.tolist() for values in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    @serial_blas
    def contains(self, point: Any) -> Any:
        """Whether a point is in the set: a bool, or an array for several."""
        inside = self._region.accepts(self._frame.points(point))
        return bool(inside[0]) if len(inside) == 1 else inside

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve, the height, and the set."""
        from kernwise._present.plots import MARK, mark_optimum

        curve = self._frame.answers(np.linspace(0, 1, 200)[:, None]).interval(self._level)
        ax, name = curve.plot(ax), self._frame.searched[0]
        ax.axhline(self._height, color=MARK, linewidth=0.8, linestyle="--")
        spots = [[own[name] for own in self.locations], [self._height] * len(self.locations)]
        spans = self._frame.pairs(self._region.spans)
        return mark_optimum(ax, spots, f"{100 * self._level:g}% set", spans, name="crossing")

    def _table(self) -> TextTable:
        name, rows = self._frame.searched[0], []
        for low, high in self.pieces:
            inside = [own[name] for own in self.locations if holds((low, high), own[name])]
            shown = ", ".join(place_beside(place, low, high)[0] for place in inside[:4])
            rows.append([name, shown or "none", *place_beside(low, low, high)[1:]])
        return TextTable(
            f"{self._title} ({100 * self._level:g}% confidence)",
            ["", "estimate", "low", "high"] if rows else [],
            rows,
            [f"Status {self.status}: {MEANINGS[self.status]}."],
        )

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
