"""From a long table, and perhaps a table of labels, to points and one labelled row a bag."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from kernwise._design.linear import Covariate, covariates, relations
from kernwise._design.preparation import independent_terms, require_numeric, require_rows
from kernwise._errors import KernwiseError, listing
from kernwise._io.bags import PointReader, by_bag, features_of
from kernwise._io.records import Records, Roles, records
from kernwise._io.rows import Block, Rows
from kernwise._io.sources import open_source
from kernwise._io.streamed import Streamed
from kernwise._io.survey import Survey
from kernwise._io.table import Request, Table, joined
from kernwise._runtime.limits import require_memory
from kernwise._types import Array


@dataclass(frozen=True)
class BagLayout:
    y: str
    x: tuple[str, ...]
    bag: str
    linear: tuple[str, ...]
    weights: str | None
    point_weights: str | None
    intercept: bool
    remedy: str | None
    robust: bool

    @property
    def point_roles(self) -> Roles:
        return Roles(
            tuple(filter(None, [self.point_weights])), self.x, (self.bag,), self.point_weights
        )

    @property
    def bag_roles(self) -> Roles:
        return Roles((self.y, *filter(None, [self.weights])), self.linear, (), self.weights)


@dataclass(frozen=True, eq=False)
class BagSchema:
    """The *full* linear row is a one, and then the covariates' columns."""

    y: str
    level: float
    reader: PointReader  # its bags are those fitted, in the order of the fit's rows
    covariates: tuple[Covariate, ...]
    weights: str | None
    mean_weight: float
    kept: tuple[int, ...]
    blind: Array  # (full, k): directions of the full row in which the bags never vary

    def full(self, found: Records) -> Array:
        return np.vstack(
            [np.ones(len(found)), *(covariate.columns(found) for covariate in self.covariates)]
        )


@dataclass(frozen=True, eq=False)
class PreparedBags:
    schema: BagSchema
    points: Rows
    labelled: Block  # one row a bag, still without its x
    positions: Array  # of those bags, by first appearance
    length: int
    notes: list[str]


def _survey(
    layout: BagLayout, names: tuple[str, ...], _: int, tables: Iterator[Table]
) -> tuple[Survey, Table]:
    survey, rows = Survey(), []
    for table in tables:
        survey.absorb(Survey.of(records(table, layout.point_roles, layout.remedy)))
        rows.append(by_bag(table, layout.bag, names))
    return survey, by_bag(joined(rows), layout.bag, names)


def _label_table(labels: Any, layout: BagLayout, read: Any) -> Table:
    others = tuple(name for name in layout.bag_roles.request().required if name != layout.y)
    table = open_source(
        labels, Request((layout.bag, layout.y), others, (layout.bag,), layout.linear), read
    ).whole()
    return by_bag(table, layout.bag, tuple(name for name in table.columns if name != layout.bag))


def _with_labels(bags: Table, labels: Table, bag: str) -> tuple[Table, list[str]]:
    place = {name: k for k, name in enumerate(labels.columns[bag])}
    spare = {name.removesuffix(".0"): name for name in place.keys() - set(bags.columns[bag])}
    for name in bags.columns[bag]:  # one of the tables may have been saved with its keys as floats
        if name not in place and (other := spare.pop(name.removesuffix(".0"), None)):
            place[name] = place.pop(other)
    _require_labels([name for name in bags.columns[bag] if name not in place])
    matched = labels.take(np.array([place.pop(name) for name in bags.columns[bag]], np.intp))
    notes = [f"Some labelled bags have no points, and were left out: {listing(place)}."] * bool(
        place
    )
    return Table(matched.columns | bags.columns, matched.zones | bags.zones), notes


def _require_labels(lacking: list[str]) -> None:
    if lacking:
        raise KernwiseError(
            f"There is no label for bag {listing(lacking)}. Give each bag a label, or remove its "
            "rows and ask for its value afterwards."
        )


def _labelled(layout: BagLayout, bags: Table, survey: Survey) -> tuple[Records, Array, Survey]:
    """The usable bags, sorted by name so that row order cannot matter, and their positions."""
    names = bags.columns[layout.bag]
    positions = np.array(
        sorted(
            np.flatnonzero([name in survey.levels[layout.bag] for name in names]),
            key=names.__getitem__,
        )
    )
    bags = bags.take(positions)
    unlabelled = records(bags, Roles((layout.y,)), None).kept
    _require_labels([] if unlabelled is None else bags.columns[layout.bag][~unlabelled].tolist())
    found = records(bags, layout.bag_roles, layout.remedy)
    return found, positions if found.kept is None else positions[found.kept], Survey.of(found)


def prepare_bags(layout: BagLayout, given: dict[str, Any], in_memory: bool) -> PreparedBags:
    labels = (
        None if given["labels"] is None else _label_table(given["labels"], layout, given["read"])
    )
    own = tuple(
        n for n in layout.bag_roles.request().required if labels is None or n not in labels.columns
    )
    request = layout.point_roles.request()
    request = replace(
        request,
        required=tuple(dict.fromkeys(request.required + own)),
        either=request.either + layout.linear,
    )
    source = open_source(given["data"], request, given["read"], given["client"])
    table = source.whole_if_short()
    work = partial(_survey, layout, own)
    surveys, parts = zip(
        *(source.map(work, "Surveying") if table is None else [work(0, iter([table]))]), strict=True
    )
    survey, bags = reduce(Survey.absorb, surveys, Survey()), by_bag(joined(parts), layout.bag, own)
    notes: list[str] = []
    require_rows(survey.rows, 3, "rows", survey)
    if labels is not None:
        bags, notes = _with_labels(bags, labels, layout.bag)
    found, positions, among = _labelled(layout, bags, survey)
    require_rows(among.rows, 3, "bags", among)
    for name in layout.bag_roles.numbers:
        require_numeric(among, name)
    names = tuple(bags.columns[layout.bag][positions])
    reader = PointReader(
        features_of(layout.x, survey), layout.bag, layout.point_weights, layout.remedy, names
    )
    level, mean_weight = (
        among.centre(layout.y, layout.robust) * layout.intercept,
        among.mean(layout.weights) if layout.weights else 1.0,
    )
    schema = BagSchema(
        layout.y,
        level,
        reader,
        covariates(layout.linear, among, layout.intercept),
        layout.weights,
        mean_weight,
        (),
        np.empty((0, 0)),
    )
    full = schema.full(found)
    gram = full @ full.T
    kept, dropped = independent_terms(gram, [0] * layout.intercept, schema.covariates)
    schema = replace(schema, kept=kept, blind=relations(gram, kept, 1))
    require_rows(among.rows, len(kept) + 2, "bags", among)
    weight = found.numbers[layout.weights] / mean_weight if layout.weights else None
    labelled = Block(None, full[list(kept)], found.numbers[layout.y] - level, weight)
    points: Rows | None
    if table is None and not in_memory:
        fitted = set(names)
        counts = [
            sum(n for name, n in part.levels.get(layout.bag, {}).items() if name in fitted)
            for part in surveys
        ]
        points = Streamed.of(source, reader, counts)
    else:
        width = sum(feature.width for feature in reader.features)
        require_memory(
            4 * survey.rows * width,
            f"Holding {survey.rows:,} points",
            "Fit from Parquet files with solver='nystrom', which streams them.",
        )
        points = reader(source.whole() if table is None else table)
    assert points is not None
    notes += [*survey.notes(), *among.notes("bag"), *dropped]
    return PreparedBags(schema, points, labelled, positions, len(bags), notes)
