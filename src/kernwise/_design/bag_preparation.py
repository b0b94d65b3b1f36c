"""From a long table, and perhaps a table of labels, to points and one labelled row a bag."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from kernwise._design.bag_design import BagDesign
from kernwise._design.copies import copies_note, merged_copies
from kernwise._design.linear import Covariate, covariates, relations, with_means
from kernwise._design.outcome import Outcome
from kernwise._design.preparation import independent_terms, level_of, require_numeric, require_rows
from kernwise._errors import KernwiseError, listing
from kernwise._io.bags import PointReader, by_bag, codes_of, features_of
from kernwise._io.records import Records, Roles, records
from kernwise._io.rows import Block, Rows, group_sums
from kernwise._io.sources import Source, open_source
from kernwise._io.streamed import Streamed
from kernwise._io.survey import Survey
from kernwise._io.table import Request, Table, joined
from kernwise._runtime.limits import require_memory
from kernwise._saving import saved
from kernwise._types import Array


@saved("bag schema")
@dataclass(frozen=True, eq=False)
class BagSchema:
    """The roles of a bag fit's columns. The *full* linear row is a one, then the covariates."""

    y: str
    level: float
    reader: PointReader  # its bags are those fitted, in the order of the fit's rows
    covariates: tuple[Covariate, ...] = ()
    weights: str | None = None
    mean_weight: float = 1.0
    kept: tuple[int, ...] = ()
    # (full, k): directions of the full row in which the bags never vary
    null_space: Array = field(default_factory=lambda: np.empty((0, 0)))
    outcome: Outcome = field(default_factory=Outcome)
    cluster: str | None = None

    @property
    def categories(self) -> tuple[str, ...]:
        """The columns that are read as text."""
        columns: tuple[Any, ...] = (*self.reader.features, *self.covariates)
        return (self.reader.bag, *(column.name for column in columns if not column.unit))

    @property
    def full_means(self) -> Array:
        return np.array([1.0, *(mean for own in self.covariates for mean in own.means)])

    def full(self, found: Records) -> Array:
        return np.vstack(
            [np.ones(len(found)), *(covariate.columns(found) for covariate in self.covariates)]
        )


@dataclass(frozen=True, eq=False)
class ReadBags:
    reader: PointReader
    points: Rows
    labels: Table  # one row for each of the reader's bags
    survey: Survey  # of those rows
    positions: Array  # the position of each of those bags, in order of first appearance
    length: int
    notes: list[str]


@dataclass(frozen=True, eq=False)
class PreparedBags:
    schema: BagSchema
    points: Rows
    labelled: Block  # one row a bag, still without its x
    positions: Array  # the position of each of those bags, in order of first appearance
    length: int
    notes: list[str]
    copies: Array | None = None  # if copies were merged: each bag's position, and its merged row


def _survey(
    design: BagDesign, names: tuple[str, ...], _: int, tables: Iterator[Table]
) -> tuple[Survey, Table]:
    survey, rows = Survey(), []
    for table in tables:
        survey.absorb(Survey.of(records(table, design.point_roles, design.remedy)))
        rows.append(by_bag(table, design.bag, names))
    return survey, by_bag(joined(rows), design.bag, names)


def _label_table(labels: Any, design: BagDesign, wanted: Request, read: Any) -> Table:
    others = tuple(name for name in wanted.required if name != design.y)
    request = replace(wanted, required=(design.bag, design.y), optional=others)
    table = open_source(labels, replace(request, labels=(design.bag, *wanted.labels)), read).whole()
    return by_bag(table, design.bag, tuple(name for name in table.columns if name != design.bag))


def _with_labels(bags: Table, labels: Table, bag: str) -> tuple[Table, list[str]]:
    place = {name: k for k, name in enumerate(labels.columns[bag])}
    spare = {name.removesuffix(".0"): name for name in place.keys() - set(bags.columns[bag])}
    for name in bags.columns[bag]:  # one of the tables may have been saved with its keys as floats
        if name not in place and (other := spare.pop(name.removesuffix(".0"), None)):
            place[name] = place.pop(other)
    _require_labels([name for name in bags.columns[bag] if name not in place])
    matched = labels.take(np.array([place.pop(name) for name in bags.columns[bag]], np.intp))
    notes = (
        [f"Some labelled bags have no points, and were left out: {listing(place)}."]
        if place
        else []
    )
    zones, orders = matched.zones | bags.zones, matched.orders | bags.orders
    return Table(matched.columns | bags.columns, zones, orders=orders), notes


def _require_labels(lacking: list[str]) -> None:
    if lacking:
        raise KernwiseError(
            f"There is no label for bag {listing(lacking)}. Give each bag a label, or remove its "
            "rows and ask for its value afterwards."
        )


def _usable(design: BagDesign, roles: Roles, bags: Table, survey: Survey) -> tuple[Array, Survey]:
    """Return the usable bags' positions, sorted by name so that row order cannot matter."""
    names = bags.columns[design.bag]
    have_points = np.flatnonzero([name in survey.levels[design.bag] for name in names])
    positions = np.array(sorted(have_points, key=names.__getitem__))
    bags = replace(bags.take(positions), names=names[positions])
    only_y = Roles(labels=(design.y,))
    if design.y in roles.numbers:
        only_y = Roles((design.y,), outcome=roles.outcome, limited=roles.limited)
    labelled = records(bags, only_y, None).kept
    _require_labels([] if labelled is None else bags.columns[design.bag][~labelled].tolist())
    found = records(bags, roles, design.remedy)
    return positions if found.kept is None else positions[found.kept], Survey.of(found)


def _without_copies(prepared: PreparedBags, design: BagDesign) -> PreparedBags:
    """Merge bags that have the same label, and points with equal counts, sums and squares."""
    points, schema, count = prepared.points, prepared.schema, len(prepared.labelled)
    if not isinstance(points, Block) or len(np.unique(prepared.labelled.y)) == count:
        return prepared
    codes, centred = codes_of(points), points.x - points.x.min(axis=0)
    sums = group_sums(codes, np.column_stack([points.precision, centred, centred**2]), count)
    # Round to single precision, so that the order of a bag's points does not matter.
    if not (merged := merged_copies(replace(prepared.labelled, x=np.float32(sums).astype(float)))):
        return prepared
    once, numbers = replace(merged[0], x=None), merged[1]
    first = np.unique(numbers, return_index=True)[1]
    points = points.take(np.flatnonzero(np.isin(codes, first)))
    reader = replace(schema.reader, bags=tuple(schema.reader.bags[k] for k in first))
    return PreparedBags(
        replace(schema, reader=reader),
        replace(points, cluster=numbers[codes_of(points)], clusters=len(once)),
        once,
        prepared.positions[first],
        prepared.length,
        [*prepared.notes, copies_note(len(once), count, "bags")],
        np.array([prepared.positions, numbers]),
    )


def distinct_bags(bags: ReadBags, design: BagDesign, roles: Roles) -> ReadBags:
    """Leave out the bags that are exact copies of others, in their points and all their columns."""
    found = records(bags.labels, roles, design.remedy)
    columns = found.numbers | {name: 1.0 * own.codes for name, own in found.categories.items()}
    y = columns.pop(design.y)
    labelled = Block(None, np.array([np.ones(len(y)), *columns.values()]), y)
    schema = BagSchema(design.y, 0.0, bags.reader)
    every = PreparedBags(schema, bags.points, labelled, np.arange(len(y)), len(y), [])
    if (once := _without_copies(every, design)) is every:
        return bags
    kept, reader = once.positions, once.schema.reader
    labels = replace(bags.labels.take(kept), names=np.array(reader.bags, object))
    note = f"Of the {len(y):,} bags, {len(y) - len(kept):,} are exact copies, and were left out."
    positions, notes = bags.positions[kept], [*bags.notes, note]
    return replace(
        bags, reader=reader, points=once.points, labels=labels, positions=positions, notes=notes
    )


def _points(
    design: BagDesign, reader: PointReader, source: Source, surveys: Sequence[Survey]
) -> Rows:
    """Return the points of the reader's bags, which are streamed if they are many."""
    points: Rows | None
    if (table := source.whole_if_short()) is None and design.solver != "exact":
        fitted = set(reader.bags)
        counts = [
            sum(n for name, n in part.levels.get(design.bag, {}).items() if name in fitted)
            for part in surveys
        ]
        return Streamed.of(source, reader, counts)
    count = sum(part.rows for part in surveys)
    require_memory(
        4 * count * sum(feature.width for feature in reader.features),
        f"Holding {count:,} points",
        "Fit from Parquet files with solver='nystrom', which streams them.",
    )
    points = reader(source.whole() if table is None else table)
    assert points is not None
    return points


def read_bags(
    design: BagDesign, roles: Roles, data: Any, labels: Any, read: Any, client: Any
) -> ReadBags:
    """Read the points, and the columns of each bag that ``roles`` names."""
    wanted, request = roles.request(), design.point_roles.request()
    labels = None if labels is None else _label_table(labels, design, wanted, read)
    own = tuple(name for name in wanted.required if labels is None or name not in labels.columns)
    request = replace(
        wanted,
        required=tuple(dict.fromkeys(request.required + own)),
        labels=request.labels + wanted.labels,
        either=request.either + wanted.either,
    )
    source = open_source(data, request, read, client)
    table = source.whole_if_short()
    work = partial(_survey, design, own)
    surveys, parts = zip(
        *(source.map(work, "Surveying") if table is None else [work(0, iter([table]))]), strict=True
    )
    survey, bags = reduce(Survey.absorb, surveys, Survey()), by_bag(joined(parts), design.bag, own)
    notes: list[str] = []
    require_rows(survey.rows, 3, "rows", survey)
    if labels is not None:
        bags, notes = _with_labels(bags, labels, design.bag)
    positions, among = _usable(design, roles, bags, survey)
    require_rows(among.rows, 3, "bags", among)
    names = bags.columns[design.bag][positions]
    features = features_of(design.x, survey)
    reader = PointReader(features, design.bag, design.point_weights, design.remedy, tuple(names))
    return ReadBags(
        reader,
        _points(design, reader, source, surveys),
        replace(bags.take(positions), names=names),
        among,
        positions,
        len(bags),
        [*notes, *survey.notes(), *among.notes("bag", design.y)],
    )


def prepare_bags(design: BagDesign, roles: Roles, bags: ReadBags) -> PreparedBags:
    """Turn the bags' labels into rows, for a kernel on their embeddings."""
    found, among = records(bags.labels, roles, design.remedy), bags.survey
    design.outcome.check(bags.labels, found, design.y, design.support)
    for name in roles.numbers:
        require_numeric(among, name)
    outcome = design.outcome.resolved(among, design.y, design.support)
    level = level_of(design, among, outcome)
    mean_weight = among.mean(design.weights) if design.weights else 1.0
    schema = BagSchema(
        design.y,
        level,
        bags.reader,
        covariates(design.linear, among, design.intercept),
        design.weights,
        mean_weight,
        outcome=outcome,
    )
    full = schema.full(found)
    gram = full @ full.T
    kept, dropped = independent_terms(gram, [0] if design.intercept else [], schema.covariates)
    schema = replace(schema, kept=kept, null_space=relations(gram, kept, 1))
    require_rows(among.rows, len(kept) + 2, "bags", among)
    weight = found.numbers[design.weights] / mean_weight if design.weights else None
    y = outcome.values(found, design.y) - level
    mass = found.product(outcome.population(design.support, design.weights))
    labelled = Block(None, full[list(kept)], y, weight, mass=mass, **outcome.extras(found))
    if mass is not None:
        schema = replace(schema, covariates=with_means(schema.covariates, full @ mass / mass.sum()))
    notes = bags.notes + dropped
    prepared = PreparedBags(schema, bags.points, labelled, bags.positions, bags.length, notes)
    return _without_copies(prepared, design) if design.tunes_penalty else prepared
