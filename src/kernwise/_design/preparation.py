"""From a source of tables to training rows and their schema."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from kernwise._design import resolution, term_columns
from kernwise._design.absorbed import with_absorbed_factor
from kernwise._design.axes import Axis
from kernwise._design.design import Design
from kernwise._design.follow_up import FollowUp
from kernwise._design.groups import serial_clock
from kernwise._design.linear import Covariate, covariates, relations, with_means
from kernwise._design.outcome import Outcome
from kernwise._design.point_design import PointDesign
from kernwise._design.schema import Schema
from kernwise._design.window import Window
from kernwise._errors import KernwiseError, listing
from kernwise._io.records import Records, records
from kernwise._io.rows import SAMPLE, Block, Rows, Sums, spanning_columns
from kernwise._io.sources import Source
from kernwise._io.streamed import Streamed
from kernwise._io.survey import Survey
from kernwise._io.table import Table
from kernwise._runtime.limits import DENSE_ROWS, require_memory
from kernwise._types import Array

_SPLIT = 1_000_000  # the most rows held in memory once survival times are split into spans


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns each table of a streamed source into a block."""

    design: PointDesign
    schema: Schema
    clusters: tuple[str, ...]

    def records(self, table: Table) -> Records:
        return records(table, self.design.roles, self.design.remedy)

    def count(self, _: int, tables: Iterator[Table]) -> int:
        """Return the number of rows in the blocks of one part of the source."""
        return sum(len(self.schema.owners(self.records(table))) for table in tables)

    def __call__(self, table: Table) -> Block | None:
        found = self.records(table)
        return self.schema.block(found, self.clusters) if len(found) else None


@dataclass(frozen=True, eq=False)
class Prepared:
    design: PointDesign  # with the options that depend on the rows resolved
    schema: Schema
    rows: Rows
    positions: Array | None  # each row's position in the table; None if unchanged or streamed
    length: int  # the number of rows in the table
    used: int  # how many of those are usable
    notes: list[str]
    series: str | None = None  # the column whose groups each have their own serial noise
    copies: Array | None = None  # if copies were merged: each row's position, and its merged row


def _checked(table: Table, design: PointDesign) -> Records:
    found = records(table, design.roles, design.remedy)
    design.outcome.check(table, found, design.y, design.support)
    if design.window:
        design.window.check(table, found)
    return found


def _survey(design: PointDesign, _: int, tables: Iterator[Table]) -> tuple[Survey, int]:
    survey, length = Survey(), 0
    for table in tables:
        survey.absorb(Survey.of(_checked(table, design)))
        length += len(table)
    return survey, length


def require_rows(count: float, needed: int, what: str, survey: Survey) -> None:
    if count < needed:
        raise KernwiseError(
            f"Too few {what}: {count:g} can be used, and this fit needs at least {needed}. "
            f"{' '.join([*survey.notes(), ''])}Add {what}, or use fewer linear terms."
        )


def require_numeric(survey: Survey, name: str) -> None:
    if name in survey.units and survey.units[name].kind != "number":
        raise KernwiseError(
            f"Column {name!r} holds a {survey.units[name].kind}, and must hold plain numbers in "
            "this role. Convert it, to days for example."
        )


def _axis(name: str, warp: str | None, survey: Survey, window: Window | None) -> Axis:
    """Return an input's axis. Under a log warp, zeros shift it by half the least positive value."""
    low, high = (
        survey.low[name],
        survey.high[window.end if window and name == window.start else name],
    )
    shift = survey.least_positive[name] / 2 if warp == "log" and low == 0 < high else 0.0
    return Axis(name, survey.units[name], warp, low, high, shift)


def _time_shift(axis: Axis, follow_up: FollowUp) -> float:
    return float(follow_up.middles[0]) if axis.warp == "log" and not follow_up.knots[0] else 0.0


def level_of(design: Design, survey: Survey, outcome: Outcome) -> float:
    """Return the constant that is subtracted from y, so that its sums do not lose precision."""
    plain = (
        design.intercept and design.support is None and not (outcome.levels or outcome.censoring)
    )
    return survey.centre(design.y, design.robust) if plain else 0.0


def _schema(design: PointDesign, survey: Survey) -> Schema:
    """Build the schema, with every column of the full row still kept."""
    for name in survey.absent.keys() - survey.low.keys():
        raise KernwiseError(f"Column {name!r} is empty in every usable row. Leave it out.")
    fills = {name: survey.typical[name] for name in survey.units if survey.absent[name]}
    if fills:  # each flag for missing values is a term, so the model is a sum
        design.check_sum()
    warped = [name for name in design.warps if survey.units[name].kind != "duration"]
    for name in filter(
        None, (design.y, design.weights, *design.outcome.columns, *design.outcome.beside, *warped)
    ):
        require_numeric(survey, name)
    outcome = design.outcome.resolved(survey, design.y, design.support)
    window = design.window and design.window.surveyed(survey, design.support is not None)
    axes = tuple(
        _axis(n, design.warps.get(n), survey, window)
        for n in (
            *design.x,
            *(name for name in term_columns.beside_inputs(design, survey) if name in survey.units),
        )
    )
    if follow_up := outcome.follow_up:
        axes = tuple(
            replace(a, low=follow_up.knots[0], shift=_time_shift(a, follow_up))
            if a.name == design.y
            else a
            for a in axes
        )
    groups = term_columns.groupings(design, survey)
    if design.summed or fills:
        term_columns.require_varied(axes)
    if axes and all(axis.constant for axis in axes):
        raise KernwiseError(
            f"x is constant: {listing(design.x)} takes one value in every row, so there is no "
            "curve to fit. Use a column that varies."
        )
    linear = covariates(design.linear, survey, design.intercept)
    width = (
        1
        + len(axes)
        + len(groups)
        + len(fills)
        + bool(window)
        + sum(len(covariate.means) for covariate in linear)
    )
    level = level_of(design, survey, outcome) / (window.usual if window and window.divides else 1)
    mean_weight = survey.mean(design.weights) if design.weights else 1.0
    mean_weight = survey.typical[outcome.std_error] ** -2 if outcome.std_error else mean_weight
    return Schema(
        design.y,
        level,
        axes,
        linear,
        design.weights,
        mean_weight,
        design.cluster,
        tuple(range(width)),
        np.empty((width, 0)),
        tuple(term_columns.with_numeric_breaks(term, survey) for term in design.terms),
        groups,
        design.summed or bool(fills),
        outcome,
        design.spread.resolved(survey.units) if design.spread and not design.by_law else None,
        window,
        (*filter(None, [outcome.size]), design.repeats)
        if design.repeats and not outcome.is_count(design.support)
        else outcome.population(design.support, design.weights),
        fills,
        design.sparse,
        design.left_out,
        design.other_columns,
        resolution.further_terms(design, survey),
        departures_apart=True,
    )


def _term_gram(block: Block) -> Sums:
    """Return the Gram matrix of the linear terms, and their sums weighted by the rows' masses."""
    return block.terms @ block.terms.T, block.terms @ block.masses


def independent_terms(
    gram: Array, leading: list[int], linear: tuple[Covariate, ...]
) -> tuple[tuple[int, ...], list[str]]:
    """Return the linearly independent places in the full row, and a note on any dropped.

    The candidates are the ``leading`` places and then the covariates' columns.
    """
    labels = [label for covariate in linear for label in covariate.labels]
    places = dict(enumerate(labels, len(gram) - len(labels)))
    wanted = [*leading, *places]
    kept = tuple(wanted[k] for k in spanning_columns(gram[np.ix_(wanted, wanted)]))
    dropped = [label for place, label in places.items() if place not in kept]
    dropped += [covariate.name for covariate in linear if not covariate.means]
    note = f"Dropped redundant linear terms: {listing(dropped)}. "
    note += "They are constant, or follow from the other columns."
    return kept, [note] if dropped else []


def _identified(schema: Schema, design: PointDesign, rows: Rows) -> tuple[Schema, list[str]]:
    inputs, full = len(schema.axes), len(schema.kept)
    plain = full == 2 and inputs == 1
    gram, sums = (np.eye(full), np.ones(full)) if plain else rows.total(_term_gram)
    if schema.population or schema.outcome.follow_up:
        schema = replace(schema, covariates=with_means(schema.covariates, sums / sums[0]))
    # enough rows to estimate the noise beside a linear trend
    roomy = rows.n >= min(2 * len(schema.varied) + 2, full + 3)
    # A sum's terms hold their own linear trends.
    planar = roomy and design.tunes_penalty and not schema.summed
    trend = [1 + k for k in schema.varied] if planar else []
    leading = [0, *trend] if design.intercept else []
    kept, notes = independent_terms(gram, leading, schema.covariates)
    constant = [1 + k for k, axis in enumerate(schema.axes) if axis.constant]
    null_space = np.eye(full)[:, constant]
    if planar and len(schema.varied) > 1:  # find inputs that are collinear with the others
        live = [0, *(1 + k for k in schema.varied)]
        values, vectors = np.linalg.eigh(gram[np.ix_(live, live)])
        null_space = np.hstack(
            [null_space, np.eye(full)[:, live] @ vectors[:, values < 1e-14 * values[-1]]]
        )
    null_space = np.hstack([null_space, relations(gram, kept, schema.first)])
    if constant and inputs > 1:
        notes.append(
            f"Input {listing(schema.names[k - 1] for k in constant)} is constant, so its effect is "
            "not identified. The fit leaves it out."
        )
    return replace(schema, kept=kept, null_space=null_space), notes


def _clocked(block: Block, schema: Schema) -> tuple[Block, str | None]:
    """Add the clock of serial noise to the block, and return the column that names its series.

    The noise runs along the first input that is a date, or else the first input.
    """
    dated = [name for name in schema.inputs if schema.units[name].kind == "date"]
    time = block.x[:, schema.place((dated or schema.inputs)[0])]
    groups = {group: block.x[:, schema.place(group.name)] for group in schema.groups}
    clock, series = serial_clock(time, groups)
    return replace(block, clock=clock), series


def _require_uncensored(schema: Schema, found: Records | None) -> None:
    censoring = schema.outcome.censoring
    if censoring and found and np.count_nonzero(censoring.applied(found, schema.y)[1] == 0) < 3:
        raise KernwiseError(
            f"Every row of {schema.y!r}, or nearly, is censored, so the data show nothing of its "
            "size. Check the limits, or fit which side a row is on with family='binomial'."
        )


def prepare(source: Source, design: PointDesign) -> Prepared:
    """Turn a source into training rows. A long one is streamed, unless the options forbid it."""
    table = source.whole_if_short()
    if table is None:
        surveys, lengths = zip(*source.map(partial(_survey, design), "Surveying"), strict=True)
        survey, length = reduce(Survey.absorb, surveys, Survey()), sum(lengths)
        if design.in_memory:
            remedy = "Leave solver, tune and noise on their defaults, which stream the rows."
            require_memory(
                length * (40 + 8 * len(source.request.required)),
                f"Holding {length:,} rows for these options",
                remedy,
            )
            table = source.whole()
    if table is not None:
        found = _checked(table, design)
        survey, length = Survey.of(found), len(table)
    require_rows(survey.rows, 3, "rows", survey)
    first = found if table is not None else records(source.start, design.roles, design.remedy)
    reading, design = design, resolution.resolved(design, survey, first)
    schema = _schema(design, survey)
    _require_uncensored(schema, first if table is not None else None)
    spans = design.outcome.follow_up if table is not None and not design.in_memory else None
    if spans and len(schema.owners(found)) > _SPLIT:  # too many to hold: split anew on each pass
        source, table = source.in_parts(SAMPLE // len(spans.knots)), None
    schema = schema if table is None else with_absorbed_factor(schema, design, found)
    clusters = tuple(sorted(survey.levels[design.cluster])) if design.cluster else ()
    if design.cluster and not 3 <= len(clusters) <= survey.rows:
        raise KernwiseError(
            f"Column {design.cluster!r} names {len(clusters)} clusters, and at least 3 are needed. "
            "Put so few groups in linear."
        )
    positions, series = None, None
    rows: Rows
    if table is None:
        encode = Encoder(reading, schema, clusters)
        counts = (
            source.map(encode.count, "Counting")
            if design.outcome.follow_up
            else (part.rows for part in surveys)
        )
        streamed = Streamed.of(source, encode, list(counts))
        schema, notes = _identified(schema, design, streamed)
        drawn = replace(streamed.drawn, terms=streamed.drawn.terms[list(schema.kept)])
        rows = replace(streamed, encode=Encoder(reading, schema, clusters), drawn=drawn)
    else:
        require_memory(
            3 * survey.rows * len(schema.kept),
            "The linear terms",
            "Merge levels, or fit from Parquet files, which are streamed.",
        )
        rows = block = schema.block(found, clusters)
        schema, notes = _identified(schema, design, block)
        if len(schema.kept) < len(block.terms):
            rows = block = replace(block, terms=block.terms[list(schema.kept)])
        positions = None if found.kept is None else np.flatnonzero(found.kept)
        if design.outcome.follow_up:
            positions = (
                schema.owners(found) if positions is None else positions[schema.owners(found)]
            )
        # Near interpolation, tuning several scales magnifies rounding, so fix the order of sums.
        serial = design.noise == "ar1"
        if serial and schema.summed:
            block, series = _clocked(block, schema)
        notes += term_columns.coded_levels(design, found)
        if serial or (len(schema.varied) > 1 and len(block) <= DENSE_ROWS and not design.by_law):
            time = block.x[:, 0] if block.clock is None else block.clock
            order = np.argsort(time, kind="stable") if serial else block.shuffled
            rows, positions = block.take(order), order if positions is None else positions[order]
    require_rows(rows.n, len(schema.kept) + 2, "rows", survey)
    notes += [
        f"{axis.name!r} holds zeros, so it was smoothed on the scale of log({axis.name} + "
        f"{axis.shift:.3g}). Between zero and the next value, the curve rests on that choice."
        for axis in schema.axes
        if axis.shift and axis.name != schema.y
    ]
    if design.cluster and len(clusters) < 10:
        notes.append(
            f"There are only {len(clusters)} clusters, so the standard errors are themselves rough."
        )
    return Prepared(
        design,
        schema,
        rows,
        positions,
        length,
        survey.rows,
        survey.notes(ignored=design.y) + notes,
        series,
    )
