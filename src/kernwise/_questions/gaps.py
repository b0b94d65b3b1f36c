"""Rows of a question that lack a cell, or hold a level that the fit has not seen."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy.sparse import vstack

from kernwise._design.schema import Schema
from kernwise._errors import listing, warn
from kernwise._io.records import Coded, Records
from kernwise._io.table import MISSING_LEVEL
from kernwise._kernels.questions import Evaluation, Question
from kernwise._types import Array, Order


def with_effects(schema: Schema) -> tuple[str, ...]:
    """The columns in which being missing has an effect of its own."""
    return (*schema.fills, *(name for name, own in schema.levels.items() if MISSING_LEVEL in own))


def labels_of(name: str, coded: Coded) -> Array:
    """Return a positive integer for each row's level, which is the same in every question."""
    return (1 + np.array([zlib.crc32(f"{name}={own}".encode()) for own in coded.levels]))[
        coded.codes
    ]


def _found(schema: Schema, found: Records) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return two dicts of row masks by column: the missing cells, and the unseen levels.

    Cells do not count as missing in a column where being missing has an effect of its own.
    """
    lacking, unseen = (
        {n: np.isnan(v) for n, v in found.numbers.items() if n not in schema.fills},
        {},
    )
    random = {group.name for group in schema.groups if group.random}
    for name, levels in schema.levels.items():
        if (coded := found.categories.get(name)) is not None:
            strange = coded.among(levels) < 0
            lacking[name] = strange & (coded.among((MISSING_LEVEL,)) == 0)
            unseen[name] = strange & ~lacking[name] & (name not in random)
    first, second = (
        {n: rows for n, rows in own.items() if rows.any()} for own in (lacking, unseen)
    )
    return first, second


def report(schema: Schema, found: Records, refuse_levels: bool) -> None:
    """Warn once of the rows with missing cells or unseen levels, or refuse the unseen levels."""
    (lacking, unseen), said = _found(schema, found), []
    for name, rows in unseen.items() if refuse_levels else ():
        found.take(rows).categories[name].within(schema.levels[name], name)
    for each, what in (
        (lacking, "{} had no value of {}, which was averaged over the data"),
        (unseen, "{} held a new level of {}, whose unknown effect widens the interval"),
    ):
        count = np.any([*each.values()], axis=0).sum()
        said += [what.format(f"{count:,}", listing(each))] if each else []
    if said:
        warn(f"Of the rows asked at, {'; and '.join(said)}.")


def mended(schema: Schema, found: Records) -> tuple[Records, dict[str, Array], dict[str, Array]]:
    """Return the records with a valid placeholder in each missing cell and unseen level.

    Also return, by column, a mask of the missing cells and the labels of the unseen levels.
    """
    lacking, unseen = _found(schema, found)
    strangers = {n: labels_of(n, found.categories[n]) * rows for n, rows in unseen.items()}
    numbers, categories = dict(found.numbers), dict(found.categories)
    highest = {axis.name: axis.high for axis in schema.axes}
    for name, rows in [*lacking.items(), *unseen.items()]:
        if name in numbers:
            numbers[name] = np.where(rows, highest.get(name, 0.0), numbers[name])
        else:
            own = categories[name]
            levels = (*own.levels, schema.levels[name][0])
            categories[name] = Coded(levels, np.where(rows, len(own.levels), own.codes))
    return replace(found, numbers=numbers, categories=categories), lacking, strangers


def _pointwise(parts: Sequence[Question], order: Order) -> list[Evaluation]:
    """Concatenate the parts' pointwise evaluations of one derivative order.

    A part that has fewer than the others is padded with evaluations of zero weight.
    """
    each = [[e for e in part.evaluations if e.pointwise and e.order == order] for part in parts]
    found = []
    for alike in zip_longest(*each):
        idle = next(filter(None, alike)).points[:1]
        pairs = list(zip(alike, map(len, parts), strict=True))
        points = [own.points if own else idle.repeat(count, axis=0) for own, count in pairs]
        weights = [own.weights if own else np.zeros(count) for own, count in pairs]
        found.append(Evaluation(np.concatenate(points), order, np.concatenate(weights)))
    return found


def end_to_end(parts: Sequence[Question], basis: Any = None) -> Question:
    """Concatenate the rows of questions of any structure.

    Given a ``basis``, the result is expressed as weights on its coefficients.
    """
    linear = np.vstack([part.linear for part in parts])
    constant = np.concatenate([np.broadcast_to(part.constant, len(part)) for part in parts])
    if basis is not None:
        rows = vstack([basis.rows_of(part) for part in parts], "csr")
        return Question((Evaluation(np.arange(basis.size), (), rows),), linear, constant)
    orders = dict.fromkeys(e.order for part in parts for e in part.evaluations if e.pointwise)
    evaluations, start = [own for order in orders for own in _pointwise(parts, order)], 0
    for part in parts:
        around = (start, len(linear) - (start := start + len(part))), (0, 0)
        sums = (own for own in part.evaluations if not own.pointwise)
        evaluations += [replace(own, weights=np.pad(own.weights, around)) for own in sums]
    return Question(tuple(evaluations), linear, constant)
