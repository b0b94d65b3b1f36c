"""Split a long table into points coded by bag, and a table of the columns constant in a bag."""

from dataclasses import dataclass

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._io.records import Coded, Records, Roles, Unit, records
from kernwise._io.rows import Block
from kernwise._io.survey import Survey
from kernwise._io.table import Table
from kernwise._runtime.limits import INPUTS, LEVELS, at_most
from kernwise._saving import saved
from kernwise._types import Array


def _present(values: Array) -> Array:
    return values != np.array(None) if values.dtype.kind == "O" else values == values


def by_bag(table: Table, bag: str, names: tuple[str, ...]) -> Table:
    """Return one row a bag, in order of first appearance.

    A bag's value may be missing on some of its rows.
    """
    coded = Coded.of(table.columns[bag])
    named = np.flatnonzero(coded.codes >= 0)
    first = np.full(len(coded.levels), len(table))
    np.minimum.at(first, coded.codes[named], named)
    order = np.argsort(first)
    columns = {bag: np.array(coded.levels, dtype=object)[order]}
    for name in names:
        values, chosen = table.columns[name], first.copy()
        rows = named[_present(values)[named]]
        chosen[coded.codes[rows]] = rows
        differs = values[rows] != values[chosen[coded.codes[rows]]]
        if differs.any():
            row = rows[differs.argmax()]
            raise KernwiseError(
                f"Column {name!r} varies within bag {coded.levels[coded.codes[row]]!r}: it holds "
                f"{values[row]} and {values[chosen[coded.codes[row]]]}. Give it one value for each "
                "bag. "
                "What varies within a bag belongs in x."
            )
        columns[name] = values[chosen[order]]
    return Table(columns, table.zones, orders=table.orders)


@saved("feature")
@dataclass(frozen=True)
class Feature:
    """A column of x. Categories become one indicator for each level."""

    name: str
    unit: Unit | None
    levels: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.levels) or 1

    def columns(self, found: Records) -> Array:
        if self.unit:
            return found.numbers[self.name][:, None]
        return 1.0 * (
            found.categories[self.name].within(self.levels, self.name)[:, None]
            == np.arange(self.width)
        )


def features_of(names: tuple[str, ...], survey: Survey) -> tuple[Feature, ...]:
    found = tuple(
        Feature(n, survey.units.get(n), tuple(sorted(survey.levels.get(n, ())))) for n in names
    )
    for feature in found:
        at_most(feature.width, LEVELS, f"levels in column {feature.name!r}", "Merge levels.")
    at_most(
        sum(feature.width for feature in found),
        INPUTS,
        "features",
        "Merge levels, or reduce the features first.",
    )
    return found


@saved("point reader")
@dataclass(frozen=True)
class PointReader:
    """Turns a long table into a block whose clusters are the bags."""

    features: tuple[Feature, ...]
    bag: str
    point_weights: str | None
    remedy: str | None
    bags: tuple[str, ...] = ()  # points of other bags are left out

    @property
    def owners(self) -> Array:
        """The feature that each column of the points belongs to."""
        return np.arange(len(self.features)).repeat([feature.width for feature in self.features])

    def records(self, table: Table) -> Records:
        weights = tuple(name for name in [self.point_weights] if name and name in table.columns)
        numbers = tuple(feature.name for feature in self.features if feature.unit)
        labels = tuple(feature.name for feature in self.features if not feature.unit)
        units = {feature.name: feature.unit for feature in self.features if feature.unit}
        bag = (self.bag,) if self.bag in table.columns else ()
        return records(
            table,
            Roles(numbers + weights, (), labels + bag, next(iter(weights), None)),
            self.remedy,
            units,
        )

    def matrix(self, found: Records) -> Array:
        return np.hstack([feature.columns(found) for feature in self.features])

    def __call__(self, table: Table) -> Block | None:
        found = self.records(table)
        coded, place = found.categories[self.bag], {name: k for k, name in enumerate(self.bags)}
        codes = np.array([place.get(level, -1) for level in coded.levels], np.intp)[coded.codes]
        if (codes < 0).any():
            found, codes = found.take(codes >= 0), codes[codes >= 0]
        if not len(codes):
            return None
        return bag_block(
            self.matrix(found), found.numbers.get(self.point_weights or ""), codes, len(self.bags)
        )


def bag_block(x: Array, weight: Array | None, codes: Array, bags: int) -> Block:
    return Block(x, np.empty((0, len(x))), np.zeros(len(x)), weight, codes, bags)


def singletons(x: Array) -> Block:
    """Each point as a bag of its own."""
    return bag_block(x, None, np.arange(len(x)), len(x))


def codes_of(block: Block) -> Array:
    assert block.cluster is not None
    return block.cluster


def in_runs(block: Block) -> tuple[Block, Array]:
    """The points sorted by bag, and where each bag starts."""
    codes = codes_of(block)
    if (codes[1:] < codes[:-1]).any():
        block = block.take(np.argsort(codes, kind="stable"))
    return block, np.searchsorted(codes_of(block), np.arange(block.clusters + 1))


def at_most_each(block: Block, count: int) -> Block:
    """Up to ``count`` points of each bag, chosen by their content."""
    ordered, starts = in_runs(block.take(block.shuffled))
    return ordered.take(np.flatnonzero(np.arange(len(block)) - starts[codes_of(ordered)] < count))
