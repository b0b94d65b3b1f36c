"""Users' places, boxes and orders, as questions."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernwise._design.linear import unidentified
from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, listing, one_of, whole_number
from kernwise._io.frames import frame_table, is_table
from kernwise._io.records import Records, Roles, records
from kernwise._io.sources import is_path, open_source
from kernwise._io.table import Request, Table
from kernwise._kernels.questions import Evaluation, Question
from kernwise._runtime.limits import DERIVATIVE_ORDER
from kernwise._types import Array, Order


@dataclass(frozen=True, eq=False)
class Asked:
    """A question, with each answer's reach into what the data do not identify."""

    question: Question
    reach: Array

    def summed(self, weights: Array) -> "Asked":
        return Asked(
            self.question.combine(weights[None]), np.abs(weights[None]) @ np.abs(self.reach)
        )


def _single(schema: Schema, what: str, example: str) -> str:
    if len(schema.axes) > 1:
        raise KernwiseError(
            f"With several inputs ({listing(schema.names)}), {what}, such as {example}."
        )
    return schema.names[0]


def _table(schema: Schema, at: Any, request: Request) -> Table:
    if is_table(at):
        return frame_table(at, request, broadcast=True)
    name = _single(
        schema, "give a table or a dict of columns", "{" + repr(schema.names[0]) + ": [1, 2], ...}"
    )
    return frame_table({name: at}, request)


def places(schema: Schema, at: Any, weighted: bool = False) -> Records:
    """The rows at which a question is asked."""
    numeric = [c.name for c in schema.covariates if c.unit] + ([schema.weights] if weighted else [])
    labels = tuple(c.name for c in schema.covariates if not c.unit)
    request = Request(tuple(schema.names), (*filter(None, numeric), *labels), labels)
    # Text may be a value, such as a date, rather than a path.
    from_file = is_path(at) and (not isinstance(at, str) or os.path.exists(at) or "*" in at)
    table = open_source(at, request).whole() if from_file else _table(schema, at, request)
    if not len(table):
        raise KernwiseError("There are no rows to ask at. Give at least one.")
    if isinstance(at, Mapping) and len(at) > len(table.columns):
        for key in at:  # a misspelt linear column would otherwise be averaged over in silence
            near = [name for name in request.optional if name not in table.columns]
            if (hint := _near(str(key), near)) is not None:
                raise KernwiseError(f"{key!r} is no column of this fit. Did you mean {hint!r}?")
    given = [name for name in table.columns if name not in labels]
    roles = Roles(tuple(given), (), tuple(name for name in labels if name in table.columns))
    return records(table, roles, "Give a value for it.", schema.units)


def _near(word: str, names: list[str]) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word, names, n=1, cutoff=0.8)), None)


def shown(found: Records, names: Iterable[str]) -> dict[str, Array]:
    """Those of some columns that the asked rows have, for display."""
    columns = {name: found.units[name].restore(v.copy()) for name, v in found.numbers.items()}
    columns |= {
        name: np.array(c.levels, dtype=object)[c.codes] for name, c in found.categories.items()
    }
    return {name: columns[name] for name in names if name in columns}


def axis_of(schema: Schema, wrt: Any) -> int:
    if wrt is None:
        wrt = _single(schema, "say which to differentiate along", f"wrt={schema.names[0]!r}")
    if any(covariate.name == wrt for covariate in schema.covariates):
        raise KernwiseError(
            f"{wrt!r} is a linear column, whose slope is the same everywhere. Use coefficients()."
        )
    return schema.names.index(one_of("wrt", str(wrt), schema.names))


def order_of(schema: Schema, order: Any, nu: float) -> Order:
    """From an integer, or a dict of them by input."""
    if not isinstance(order, Mapping):
        example = f"order={{{schema.names[0]!r}: 2}}"
        order = {} if order == 0 else {_single(schema, "give the order by input", example): order}
    counts = [0] * len(schema.axes)
    for name, count in order.items():
        counts[axis_of(schema, name)] = whole_number("order", count, 0, 10**6)
    require_smoothness(sum(counts), nu)
    return tuple(counts)


def require_smoothness(total: int, nu: float, what: str = "A derivative") -> None:
    if total >= nu:
        raise KernwiseError(
            f"{what} of order {total} needs nu above {total}, and this fit allows nu={nu:g}. "
            f"Fit again with nu={total + 0.5:g} or more."
        )
    if total > DERIVATIVE_ORDER:
        raise KernwiseError(
            f"The limit on a derivative's total order is {DERIVATIVE_ORDER}, whatever nu is. Ask "
            "for a lower one."
        )


def ask(
    schema: Schema,
    full: Array,
    order: Order = (),
    scaled: bool = False,
    found: Records | None = None,
) -> Asked:
    """A derivative at each column of full rows: in the user's units, or along the scaled inputs."""
    points, ones = schema.points(full), np.ones(full.shape[1])
    if not any(order):
        return _asked(schema, (Evaluation(points, (), ones),), full, found)
    chains = [
        {count: 1.0} if scaled else axis.chain(full[1 + k], count)
        for k, (axis, count) in enumerate(zip(schema.axes, order, strict=True))
    ]
    terms, linear = [], np.zeros_like(full)
    constant = [1 + k for k, count in enumerate(order) if count and schema.axes[k].constant]
    for inner in itertools.product(*chains):
        weights = (
            ones
            * math.prod(chain[j] for chain, j in zip(chains, inner, strict=True))
            * (not constant)
        )
        terms.append(Evaluation(points, tuple(inner[k] for k in schema.varied), weights))
        if sum(inner) == 1:
            linear[1 + inner.index(1)] = weights
    linear[constant] = 1.0
    return _asked(schema, tuple(terms), linear)


def _asked(
    schema: Schema, terms: tuple[Evaluation, ...], linear: Array, found: Records | None = None
) -> Asked:
    given = () if found is None else (*found.numbers, *found.categories)
    reach = unidentified(linear, schema.blind, schema.covariates, schema.kept, given)
    return Asked(Question(terms, linear[list(schema.kept)].T), reach)


def is_box(over: Any) -> bool:
    """Tuples of two are limits. Lists in a dict are rows."""
    if isinstance(over, Mapping):
        return any(isinstance(value, tuple) and len(value) == 2 for value in over.values())
    return isinstance(over, tuple | list) and len(over) == 2


def box_of(schema: Schema, over: Any) -> dict[int, Array]:
    """Scaled limits by input. A single value holds its input there."""
    if not isinstance(over, Mapping):
        over = {
            _single(
                schema, "give the box as a dict", "{" + repr(schema.names[0]) + ": (0, 1)}"
            ): over
        }
    box = {}
    for key, limits in over.items():
        k = schema.names.index(one_of("The box's input", str(key), schema.names))
        name = schema.names[k]
        table = frame_table({name: limits}, Request((name,)))
        values = records(table, Roles((name,)), "Give both limits.", schema.units).numbers[name]
        if len(values) not in (1, 2) or values[0] > values[-1]:
            raise KernwiseError(
                f"The limits {limits!r:.60} of {name!r} are not a range. Give (low, high), with "
                "low first."
            )
        box[k] = schema.axes[k].scaled(values[[0, -1]])
    return box


def quantity(schema: Schema, order: Order) -> str:
    """A name for a derivative of f, with its unit of time."""
    along = [(axis, count) for axis, count in zip(schema.axes, order, strict=False) if count]
    if not along:
        return schema.y
    days = ", per day" if any(axis.unit.kind != "number" for axis, _ in along) else ""
    if sum(order) == 1:
        return f"slope of {schema.y} along {along[0][0].name}{days}"
    return (
        f"derivative of {schema.y} of order "
        + " and ".join(f"{n} in {a.name}" for a, n in along)
        + days
    )
