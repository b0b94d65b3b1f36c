"""``inverse``: calibration of an input from a reading of y, by inverting prediction intervals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernwise._design import options
from kernwise._errors import KernwiseError, collected_warnings, listing, number, warn, whole_number
from kernwise._inference import critical
from kernwise._inference.estimates import Estimates
from kernwise._io.frames import frame_table, is_table, names_in
from kernwise._io.records import Records, Roles, records
from kernwise._io.sources import is_path, open_source
from kernwise._io.table import Request
from kernwise._present.columns import Columns
from kernwise._present.tables import in_words
from kernwise._questions import asking, crossings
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


class _Unknown(NamedTuple):
    estimate: float
    low: float
    high: float
    status: str
    pieces: int  # of the set, within the data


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


def _read(places: Array, lines: Array, reading: float, cyclic: bool) -> _Unknown:
    """Return the answer for one reading, on the unit interval.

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
            return _Unknown(np.nan, np.nan, np.nan, "none", 0)
        ends = -np.inf if nearest[0] else 1.0, np.inf if nearest[1] else 0.0
        return _Unknown(np.nan, *ends, "boundary", 0)
    runs = np.flatnonzero(np.diff(np.pad(inside, 1))).reshape(-1, 2) - [0, 1]
    if cyclic and len(runs) > 1 and inside[0] and inside[-1]:  # the set wraps around the cycle
        runs = np.vstack([[runs[-1, 0], runs[0, 1]], runs[1:-1]])
    slack = np.minimum(-least, most)

    def end(own: int, outer: int, edge: float) -> float:
        if not 0 <= outer < len(places):
            return places[own] if cyclic else edge
        return _between(places, slack, min(own, outer)) if slack[own] > 0 else places[own]

    low, high = end(runs[0, 0], runs[0, 0] - 1, -np.inf), end(runs[-1, 1], runs[-1, 1] + 1, np.inf)
    status = (
        "boundary" if np.isinf([low, high]).any() else "multiple" if len(runs) > 1 else "single"
    )
    return _Unknown(estimate, low, high, status, len(runs))


def _in_units(space: Space, places: Array) -> Array:
    """Convert places on the unit interval to the user's units.

    An open side stays infinite, except that it is zero below a warped input, and NaT for dates.
    """
    axis, known = space.schema.axes[space.free[0]], np.isfinite(places)
    values = np.where((places < 0) & bool(axis.warp), 0.0, places)
    values[known] = axis.unscaled(space.scaled(places[known, None])[:, space.free[0]])
    dated = axis.unit.kind != "number"
    return axis.unit.restore(np.where(np.isinf(values) & dated, np.nan, values))


def _readings(y: str, given: Any, known: list[str], labels: list[str]) -> Records:
    """Read y, and those of the ``known`` columns that a table has."""
    request = Request((y,), tuple(known), tuple(labels))
    if is_path(given):
        table = open_source(given, request).whole()
    else:
        table = frame_table(given if is_table(given) else {y: given}, request, broadcast=True)
    if not len(table):
        raise KernwiseError("There are no readings. Give at least one.")
    numbers = tuple(name for name in table.columns if name not in labels)
    roles = Roles(numbers, (), tuple(name for name in table.columns if name in labels))
    return records(table, roles, "Give a value, or leave that reading out.")


def _alike(found: Records, y: str) -> Iterator[tuple[Array, dict[str, Array]]]:
    """Yield the rows that share the values of all columns but y, with those values."""
    columns = asking.shown(found, {*found.numbers, *found.categories} - {y})
    groups: dict[tuple[Any, ...], list[int]] = {}
    for row in range(len(found)):
        groups.setdefault(tuple(own[row] for own in columns.values()), []).append(row)
    for rows in groups.values():
        yield np.array(rows), {name: own[rows[:1]] for name, own in columns.items()}


def _beside(at: Any, own: dict[str, Array]) -> dict[str, Array]:
    """Return the columns of ``at``, which must be others than the readings bring."""
    columns = frame_table(at, Request((), every=True), broadcast=True).columns
    if twice := sorted(columns.keys() & own.keys()):
        raise KernwiseError(f"Both the readings and at give {listing(twice)}. Give it in only one.")
    return columns


def _warn_of(readings: Array, rows: list[_Unknown], name: str) -> None:
    unreached = [np.isnan(row.estimate) for row in rows]
    said = {
        f"the curve does not reach it, so there is no estimate of {name}": unreached,
        "the set is open, since it runs past the end of the data": [
            row.status == "boundary" for row in rows
        ],
        "the curve comes near it in several places. The estimate is the first, and the bounds span "
        "them all": [row.pieces > 1 for row in rows],
    }
    sentences = []
    for clause, marks in said.items():
        if own := [f"{value:g}" for value in dict.fromkeys(readings[marks].tolist())]:
            own = own if len(own) <= 4 else [*own[:3], f"{len(own) - 3} other values"]
            sentences.append(f"For a reading of {in_words(own, 'or')}, {clause}.")
    if sentences:
        warn(" ".join(sentences))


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
    outcome, level = schema.outcome, number("level", level, 0, 1)
    if outcome.classes or outcome.levels:
        raise KernwiseError(
            "A level is no reading. Ask crossing() where its chance meets a height."
        )
    beside = [*filter(None, [schema.weights, outcome.std_error])]
    asking.require_inputs(schema)
    if along is None:  # the input that at leaves unknown
        held = {*names_in(at), schema.y} if is_table(at) else {schema.y}
        along = [name for name in schema.inputs if name not in held] or None
    unknown = {schema.y, *options.names("along", along or ())}
    known = [name for name in (*schema.shown, *beside) if name not in unknown]
    found = _readings(schema.y, readings, known, [*schema.labelled, *schema.combined_parts])
    values = found.numbers[schema.y]
    rows: dict[int, _Unknown] = {}
    for numbers, own in _alike(found, schema.y):
        if own and at is not None:
            own |= _beside(at, own)
        line = crossings.line(fit, fit.on("response"), None, along, own or at, "value", beside)
        if (trials := fit.model.settings.get("trials")) and trials not in line.space.given:
            raise KernwiseError(
                f"A reading is a count of {schema.y!r}, which means nothing without its trials. "
                f"Give {trials!r} beside the readings, or in at."
            )
        # The user did not ask about the grid's points, so their warnings are dropped.
        with collected_warnings():
            band = _Band(line.space, predict, replicates, level)
            places, lines = _traced(band, values[numbers], line.detail - _COARSER)
        rows |= {k: _read(places, lines, values[k], bool(line.space.cycles[0])) for k in numbers}
    ordered = [rows[k] for k in range(len(values))]
    _warn_of(values, ordered, line.space.names[0])
    *ends, status, _ = zip(*ordered, strict=True)
    estimate, low, high = (_in_units(line.space, np.array(own)) for own in ends)
    return Columns(
        reading=values.copy(),
        estimate=estimate,
        low=low,
        high=high,
        status=np.array(status, object),
    )
