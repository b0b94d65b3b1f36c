"""The bags, subgroups and points that a question to a ``BagFit`` is about, read from a table."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernwise._design import options
from kernwise._design.bag_preparation import BagSchema
from kernwise._design.linear import unidentified
from kernwise._errors import KernwiseError, listing, warn
from kernwise._io.bags import bag_block, by_bag, in_runs
from kernwise._io.frames import frame_table, is_table
from kernwise._io.records import Records, Roles, records
from kernwise._io.rows import Block, group_sums
from kernwise._io.sources import open_source
from kernwise._io.table import Request, Table
from kernwise._questions import asking
from kernwise._types import Array

_REMEDY = "Fill it in, or remove the row."


@dataclass(frozen=True, eq=False)
class Bags:
    names: Array
    points: Block

    @property
    def fingerprints(self) -> Array:
        """A hash of each bag's name and points, so a bag asked twice has one sampling error."""
        ordered, starts = in_runs(self.points)
        content = np.column_stack([ordered.x, ordered.precision])
        parts = zip(self.names, np.split(content, starts[1:-1]), strict=True)
        digests = (
            hashlib.blake2b(f"{name}".encode() + part.tobytes(), digest_size=7).digest()
            for name, part in parts
        )
        return np.array([int.from_bytes(digest) for digest in digests])


@dataclass(frozen=True, eq=False)
class NewBags(Bags):
    linear: Array
    unidentified: Array
    given: tuple[str, ...]  # the names of the columns that the question gives
    weight: Array
    size: Array
    offset: Array
    y: Array | None = None


def _features(schema: BagSchema) -> tuple[str, ...]:
    return tuple(feature.name for feature in schema.reader.features)


def _table(data: Any, request: Request) -> Table:
    in_memory = is_table(data) and not hasattr(data, "to_delayed")
    table = (
        frame_table(data, request, broadcast=True)
        if in_memory
        else open_source(data, request).whole()
    )
    if not len(table):
        raise KernwiseError("There are no rows to ask about. Give at least one.")
    return table


def _with_points(schema: BagSchema, data: Any, request: Request) -> Table:
    """Read the requested columns, along with the features and any point weights."""
    weights = schema.reader.point_weights
    required = tuple(dict.fromkeys(_features(schema) + request.required))
    optional = (*request.optional, *filter(None, [weights]))
    table = _table(data, replace(request, required=required, optional=optional))
    if weights and weights not in table.columns:
        warn(f"There is no column {weights!r} here, so the points were weighted equally.")
    return table


def _shared(schema: BagSchema, table: Table, names: tuple[str, ...]) -> Records:
    """Read the named columns, which are constant within a bag, as numbers or categories."""
    numbers, labels = (
        tuple(name for name in names if (name in schema.categories) == kind)
        for kind in (False, True)
    )
    units = {c.name: c.unit for c in schema.covariates if c.unit}
    return records(table, Roles(numbers, (), labels), _REMEDY, units)


def _linear(schema: BagSchema, full: Array, given: tuple[str, ...]) -> tuple[Array, Array]:
    """Return each bag's fitted linear terms, and its components along unidentified directions."""
    reach = unidentified(full, schema.null_space, schema.covariates, schema.kept, given)
    return full[list(schema.kept)].T, np.pad(reach, ((0, 0), (0, 1)))  # as wide as ``_no_reach``


def single_points(schema: BagSchema, points: Any) -> Records:
    table = _table(points, Request(_features(schema), (), schema.categories))
    return replace(schema.reader, remedy=_REMEDY).records(table)


def with_columns(
    schema: BagSchema, bags: Any, shared: Request, unnamed: bool = False
) -> tuple[Bags, Table]:
    """Read bags from a long table, and a row for each with the optional columns of ``shared``.

    With ``unnamed``, a table that has no bag column is one bag.
    """
    reader, labels = schema.reader, schema.categories + shared.labels
    required, optional = ((), (reader.bag,)) if unnamed else ((reader.bag,), ())
    request = replace(shared, required=required, optional=shared.optional + optional, labels=labels)
    table = _with_points(schema, bags, request)
    table.columns.setdefault(reader.bag, np.zeros(len(table)))
    rows = by_bag(table, reader.bag, tuple(own for own in shared.optional if own in table.columns))
    names = rows.columns[reader.bag]
    points = replace(reader, remedy=_REMEDY, bags=tuple(names))(table)
    counts = np.bincount(np.asarray(points.cluster), minlength=len(names)) if points else 0
    if points is None or not np.all(counts):
        raise KernwiseError(
            f"Bag {listing(names[counts == np.zeros(len(names))])} has no point of any weight. "
            "Give it one, or remove it."
        )
    if table.columns[reader.bag].dtype.kind in "iuf":  # the caller's own keys
        names = names.astype(str).astype(table.columns[reader.bag].dtype)
    return Bags(names, points), rows


def read(
    schema: BagSchema,
    bags: Any,
    weighted: bool = False,
    unnamed: bool = False,
    labelled: bool = False,
) -> NewBags:
    """Read new bags with their linear columns, and their weights and labels if those are wanted."""
    weights = schema.weights if weighted else None
    y = schema.y if labelled and not schema.outcome.levels else None
    shared = (*(c.name for c in schema.covariates), *filter(None, [weights, y]))
    new, rows = with_columns(schema, bags, Request((), shared + schema.outcome.columns), unnamed)
    found, ones = _shared(schema, rows, given := tuple(rows.columns)), np.ones(len(rows))
    extras = asking.extras_of(schema.outcome, found)
    weight = found.numbers.get(weights or "", np.array([schema.mean_weight])) / schema.mean_weight
    if weight.min() <= 0:
        raise KernwiseError(
            f"A new bag needs a weight above zero. Correct column {weights!r}, or leave it out."
        )
    return NewBags(
        new.names,
        new.points,
        *_linear(schema, schema.full(found), given),
        given,
        weight,
        extras.get("size", ones),
        extras.get("offset", 0 * ones),
        found.numbers.get(y or ""),
    )


def subgroups(schema: BagSchema, points: Any, by: Any) -> NewBags:
    """Read the points of each level of ``by`` as a bag, whose linear columns are their means."""
    by, reader = str(options.name("by", by, required=True)), replace(schema.reader, remedy=_REMEDY)
    linear = tuple(c.name for c in schema.covariates if c.name != by)
    labels = tuple(name for name in schema.categories if name != reader.bag)
    known = by in (*_features(schema), *(c.name for c in schema.covariates))
    table = _with_points(schema, points, Request((by,), linear, labels, () if known else (by,)))
    found = replace(reader, bag="").records(table)
    table = table if found.kept is None else table.take(np.flatnonzero(found.kept))
    if not len(table):
        raise KernwiseError("No point has any weight. Give some a weight above zero.")
    groups = records(table, Roles((), (by,)), _REMEDY)
    if by in groups.categories:
        coded = groups.categories[by]
        names, codes = np.array(coded.levels, dtype=object), coded.codes
    else:
        _, first, codes = np.unique(groups.numbers[by], return_index=True, return_inverse=True)
        names = asking.shown(groups, (by,))[by][first]
    weight = found.numbers.get(reader.point_weights or "")
    block, ones = bag_block(reader.matrix(found), weight, codes, len(names)), np.ones(len(names))
    given = tuple(c.name for c in schema.covariates if c.name in table.columns)
    full = schema.full(_shared(schema, table, given) if given else found)
    totals = group_sums(codes, block.weighted(full).T, len(names)).T
    return NewBags(
        names, block, *_linear(schema, totals / totals[0], given), given, ones, ones, 0 * ones
    )
