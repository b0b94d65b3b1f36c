"""``inverse``: calibration of an input from a reading of y, by inverting prediction intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernwise._errors import KernwiseError, collected_warnings, number, warn, whole_number
from kernwise._inference import critical
from kernwise._inference.estimates import Estimates
from kernwise._io.frames import frame_table, is_table
from kernwise._io.records import Roles, records
from kernwise._io.sources import is_path, open_source
from kernwise._io.table import Request
from kernwise._present.columns import Columns
from kernwise._questions import crossings
from kernwise._questions.answerer import Answerer
from kernwise._questions.space import Space
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array

# (columns, replicates) -> the prediction of the mean of that many new rows.
Predict = Callable[[Any, int], Estimates]
_SPLITS, _PARTS = 4, 4  # rounds of grid refinement; parts into which each round splits a cell
_ADDED = 1000  # the most points that a round may add, unless the first grid is large
_COARSER = 150  # the first grid has this many fewer points than that of a search for peaks


@dataclass(frozen=True, eq=False)
class _Band:
    """The prediction band for a reading, along the searched input scaled to the unit interval."""

    space: Space
    predict: Predict
    replicates: int
    level: float

    def __call__(self, places: Array) -> Array:
        """Return the lower bound, the estimate and the upper bound, shape (3, places)."""
        columns = self.space.given | self.space.columns(places[:, None])
        one = self.predict(columns, 1).interval(self.level)
        if self.replicates == 1:
            return np.array([one.low, one.estimate, one.high])
        # An interval's asymmetry scales as the third cumulant over the variance (Cornish-Fisher).
        mean, dof = self.predict(columns, self.replicates), one._answers.posterior.dof
        lean = (one.low + one.high) / 2 - one.estimate
        lean *= (critical.standardised(one.std_error, mean.std_error) / self.replicates) ** 2
        reach = critical.two_sided(self.level, dof) * mean.std_error
        return one.estimate + np.array([lean - reach, 0 * reach, lean + reach])


def _traced(band: _Band, readings: Array, detail: int) -> tuple[Array, Array]:
    """Return a grid and the band on it, refined wherever one of its lines crosses a reading."""
    places, ordered = np.linspace(0, 1, detail), np.sort(readings)
    lines = band(places)
    for _ in range(_SPLITS):
        below = np.array([ordered.searchsorted(lines, side) for side in ("left", "right")])
        cells = np.flatnonzero(np.diff(below).any(axis=(0, 1)))
        if not len(cells) or len(cells) * (_PARTS - 1) > max(_ADDED, _PARTS * detail):
            break
        fresh = np.linspace(places[cells], places[cells + 1], _PARTS + 1)[1:-1].ravel()
        order = np.argsort(places := np.append(places, fresh))
        places, lines = places[order], np.hstack([lines, band(fresh)])[:, order]
    return places, lines


def _between(places: Array, gaps: Array, cell: int) -> float:
    """Return the zero of ``gaps`` between grid point ``cell`` and the next, by interpolation."""
    first, second = gaps[cell : cell + 2].clip(-1e150, 1e150)
    return float(places[cell] + (places[cell + 1] - places[cell]) * first / (first - second))


def _read(
    places: Array, lines: Array, reading: float, cyclic: bool
) -> tuple[float, float, float, str]:
    """Return (estimate, low, high, status) for one reading, on the unit interval.

    A side on which the set is open has an infinite bound.
    """
    least, expected, most = lines - reading
    roots = np.flatnonzero(np.diff(np.sign(expected)))
    estimate = _between(places, expected, roots[0]) if len(roots) else np.nan
    inside = (least <= 0) & (most >= 0)
    inside[roots] = inside[roots + 1] = True  # even if the curve jumps across the reading
    if not inside.any():
        # If the curve may be closest to the reading at an end, it may reach it beyond that end.
        side = np.sign(expected[0])
        nearest = side * np.where(side > 0, least, most)[[0, -1]] <= (side * expected).min()
        if cyclic or not nearest.any():
            return np.nan, np.nan, np.nan, "none"
        return np.nan, -np.inf if nearest[0] else 1.0, np.inf if nearest[1] else 0.0, "boundary"
    runs = np.flatnonzero(np.diff(np.pad(inside, 1))).reshape(-1, 2) - [0, 1]
    slack = np.minimum(-least, most)

    def end(own: int, outer: int, edge: float) -> float:
        if not 0 <= outer < len(places):
            return places[own] if cyclic else edge
        return _between(places, slack, min(own, outer)) if slack[own] > 0 else places[own]

    low, high = end(runs[0, 0], runs[0, 0] - 1, -np.inf), end(runs[-1, 1], runs[-1, 1] + 1, np.inf)
    status = (
        "boundary" if np.isinf([low, high]).any() else "multiple" if len(runs) > 1 else "single"
    )
    return estimate, low, high, status


def _in_units(space: Space, places: Array) -> Array:
    """Convert places on the unit interval to the user's units.

    An open side stays infinite, except that it is zero below a warped input, and NaT for dates.
    """
    axis, known = space.schema.axes[space.free[0]], np.isfinite(places)
    values = np.where((places < 0) & bool(axis.warp), 0.0, places)
    values[known] = axis.unscaled(space.scaled(places[known, None])[:, space.free[0]])
    dated = axis.unit.kind != "number"
    return axis.unit.restore(np.where(np.isinf(values) & dated, np.nan, values))


def _readings(y: str, given: Any) -> Array:
    request = Request((y,))
    if is_path(given):
        table = open_source(given, request).whole()
    else:
        table = frame_table(given if is_table(given) else {y: given}, request)
    found = records(table, Roles((y,)), "Leave that reading out.").numbers[y]
    if not len(found):
        raise KernwiseError("There are no readings. Give at least one.")
    return found


def _warn_of(readings: Array, rows: list[tuple[float, float, float, str]], name: str) -> None:
    said = {
        f"the curve does not reach {{}}, so there is no estimate of {name}": [
            np.isnan(r[0]) for r in rows
        ],
        "the set for {} is open, since it runs past the end of the data": [
            r[3] == "boundary" for r in rows
        ],
        "the curve comes near {} in several places, which the bounds span": [
            r[3] == "multiple" for r in rows
        ],
    }
    parts = []
    for clause, marks in said.items():
        if len(own := readings[marks]):
            listed = ", ".join(f"{value:g}" for value in own[:3]) + " and others" * (len(own) > 3)
            parts.append(listed.join(clause.split("{}", 1)))
    if parts:
        warn(f"Of these readings, {'; '.join(parts)}. See the column status.")


@serial_blas
def inverse(
    fit: Answerer,
    predict: Predict,
    readings: Any,
    replicates: int,
    along: Any,
    at: Any,
    level: float,
) -> Columns:
    schema, replicates = fit.schema, whole_number("replicates", replicates, 1, 10**9)
    if along is None and schema.outcome.follow_up:
        along = [name for name in schema.inputs if name != schema.y] or None
    line = crossings.line(fit, fit.on("response"), None, along, at, "value")
    space, values = line.space, _readings(schema.y, readings)
    band = _Band(space, predict, replicates, number("level", level, 0, 1))
    # The user did not ask about the grid's points, so their warnings are dropped.
    with collected_warnings():
        places, lines = _traced(band, values, line.detail - _COARSER)
    rows = [_read(places, lines, value, bool(space.cycles[0])) for value in values]
    _warn_of(values, rows, space.names[0])
    *ends, status = zip(*rows, strict=True)
    estimate, low, high = (_in_units(space, np.array(own)) for own in ends)
    return Columns(
        reading=values.copy(),
        estimate=estimate,
        low=low,
        high=high,
        status=np.array(status, object),
    )
