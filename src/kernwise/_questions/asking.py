"""Parse the user's rows, boxes and derivative orders, and build questions from them."""

import difflib
import itertools
import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from kernwise._design import options
from kernwise._design.groups import NEW
from kernwise._design.linear import unidentified
from kernwise._design.outcome import Outcome
from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, listing, one_of, warn, whole_number
from kernwise._io.frames import frame_table, is_table, names_in
from kernwise._io.records import Records, Roles, records
from kernwise._io.rows import Block
from kernwise._io.sources import is_path, open_source
from kernwise._io.table import Request, Table, folded
from kernwise._kernels.questions import Evaluation, Question
from kernwise._questions import gaps
from kernwise._runtime.limits import DERIVATIVE_ORDER, GRID_POINTS, at_most
from kernwise._types import Array, Order


@dataclass(frozen=True, eq=False)
class Asked:
    """A question, with ``beside``: the uncertainty that the posterior omits (see ``Answers``)."""

    question: Question
    beside: Question

    @staticmethod
    def joined(parts: "list[Asked]") -> "Asked":
        """Concatenate the rows of several questions."""
        questions, besides = zip(*((part.question, part.beside) for part in parts), strict=True)
        return Asked(reduce(Question.then, questions), reduce(Question.then, besides))

    def summed(self, weights: Array) -> "Asked":
        beside = self.beside.combine(weights[None])
        reach = np.abs(weights[None]) @ np.abs(self.beside.linear)
        return Asked(self.question.combine(weights[None]), replace(beside, linear=reach))


def extras_of(outcome: Outcome, found: Records) -> dict[str, Array]:
    extras = {key: values for key, values in outcome.extras(found).items() if values is not None}
    for rows, reason in outcome.size_faults(extras["size"]) if "size" in extras else ():
        if rows.any():
            raise KernwiseError(
                f"The question gives {outcome.size} = {extras['size'][rows][0]:g}. {reason}"
            )
    return extras


def _level(schema: Schema, found: Records) -> dict[str, Array]:
    """Return ``{"level": codes}`` if the rows give a level of y or an event, and otherwise ``{}``.

    The label for no event has the code -1.
    """
    name, levels = schema.outcome.asked(schema.y) or ("", ())
    if (coded := found.categories.get(name)) is None:
        return {}
    none = schema.outcome.follow_up.censored if schema.outcome.follow_up else None
    codes = coded.among(known := (*levels, *filter(None, [none])), any_case=True)
    if (codes < 0).any():
        found.take(codes < 0).categories[name].within(known, name)
    return {"level": np.where(codes < len(levels), codes, -1)}


@dataclass(frozen=True, eq=False)
class Places:
    """The rows at which a question is asked. A column that is not ``given`` is averaged over."""

    full: Array
    given: frozenset[str]
    # By column: an integer label for each row's unseen level, and 0 where the level is known.
    strangers: dict[str, Array] = field(default_factory=dict)
    extras: dict[str, Array] = field(default_factory=dict)  # "size", "offset", "level", "y"
    # By given column: a mask of the rows whose cell is missing.
    lacking: dict[str, Array] = field(default_factory=dict)

    @property
    def size(self) -> Array:
        return self.extras.get("size", np.ones(len(self)))

    @property
    def offset(self) -> Array:
        return self.extras.get("offset", np.zeros(len(self)))

    @staticmethod
    def of(schema: Schema, found: Records) -> "Places":
        """Encode the asked rows.

        A missing cell or an unseen level is set to its column's average.
        """
        found, lacking, strangers = gaps.mended(schema, found)
        full = schema.full(found)
        for name, rows in [*lacking.items(), *strangers.items()]:
            own = schema.rows_of(name)
            full[np.ix_(np.array(own, int), np.flatnonzero(rows))] = Places.nowhere(schema).full[
                own
            ]
        for group in schema.groups:
            if (new := full[1 + schema.place(group.name)] == NEW).any():
                strangers[group.name] = (
                    gaps.labels_of(group.name, found.categories[group.name]) * new
                )
        given = frozenset([*found.numbers, *found.categories]) & {*schema.every_column}
        return Places(
            full,
            given,
            strangers,
            extras_of(schema.outcome, found) | _level(schema, found),
            lacking,
        )

    @staticmethod
    def nowhere(schema: Schema) -> "Places":
        """One row, with every column left out."""
        points = np.array([[0.0 if axis.constant else np.nan for axis in schema.axes]])
        return Places(schema.full_at(points), frozenset())

    def __len__(self) -> int:
        return self.full.shape[1]

    def take(self, rows: Array | slice) -> "Places":
        strangers = {name: labels[rows] for name, labels in self.strangers.items()}
        extras = {name: values[rows] for name, values in self.extras.items()}
        lacking = {name: own[rows] for name, own in self.lacking.items() if own[rows].any()}
        return Places(self.full[:, rows], self.given, strangers, extras, lacking)

    def alike(self) -> Iterator[tuple[Array, "Places"]]:
        """Group the rows by the columns that they lack.

        Yield each group's row numbers, and its places with those columns no longer ``given``.
        """
        names = np.array(list(self.lacking))
        kinds, codes = np.unique(
            np.column_stack([*self.lacking.values()]), axis=0, return_inverse=True
        )
        for k, kind in enumerate(kinds):
            rows, given = np.flatnonzero(codes == k), self.given - {*names[kind].tolist()}
            yield rows, replace(self.take(rows), given=given, lacking={})

    def moved(self, schema: Schema, inputs: dict[int, Array]) -> "Places":
        """Return a copy with some inputs set to scaled values.

        ``inputs`` is keyed by axis number. The rows are repeated in turn to match its length.
        """
        count = len(next(iter(inputs.values())))
        moved = self.take(np.arange(count) % len(self))
        for k, values in inputs.items():
            moved.full[1 + k] = values
        schema.aligned(moved.full)
        names = {schema.names[k] for k in inputs}
        lacking = {name: rows for name, rows in moved.lacking.items() if name not in names}
        return replace(moved, given=self.given | names, lacking=lacking)


def require_inputs(schema: Schema) -> None:
    if not schema.inputs:
        raise KernwiseError(
            "This fit has no smooth input. Ask for coefficients() or difference(), give value() a "
            "dict of columns, or fit again with a column in x."
        )


def _single(schema: Schema, what: str, example: str) -> str:
    if len(schema.inputs) > 1:
        raise KernwiseError(
            f"With several inputs ({listing(schema.inputs)}), {what}, such as {example}."
        )
    return schema.inputs[0]


def _table(schema: Schema, at: Any, request: Request) -> Table:
    if is_table(at):
        return frame_table(at, request, broadcast=True)
    require_inputs(schema)
    name = _single(
        schema, "give a table or a dict of columns", "{" + repr(schema.names[0]) + ": [1, 2], ...}"
    )
    return frame_table({name: at}, request)


def _check_names(at: Any, request: Request, table: Table, columns: list[str]) -> None:
    """Refuse or warn of a misspelt column, which would otherwise be averaged over in silence."""
    omitted = [name for name in request.optional if name not in table.columns]
    taken = {folded(name) for name in table.columns}
    for key in names_in(at) if omitted else ():
        close = difflib.get_close_matches(folded(key), [*map(folded, omitted)], n=1, cutoff=0.8)
        if close and folded(key) not in taken:
            hint = omitted[[*map(folded, omitted)].index(close[0])]
            message = f"{key!r} is no column of this fit. Did you mean {hint!r}?"
            if isinstance(at, Mapping):
                raise KernwiseError(message)
            warn(f"{message} That column was left out of the question.")
    if not columns:
        raise KernwiseError("This fit is one constant, and has no column. Ask for average().")
    if not set(columns) & set(table.columns):
        raise KernwiseError(
            f"There is no column {listing(columns)} in the rows asked at"
            + (f", which have {listing(given)}" if (given := names_in(at)) else "")
            + ". Give at least one of the model's columns, or ask for average()."
        )


def _require_known(schema: Schema, at: Any, request: Request, columns: list[str]) -> None:
    """Refuse a key of a dict that the training table lacked.

    A dict is written for this one question, so such a name is a mistake.
    """
    if schema.other_columns is None or not isinstance(at, Mapping):
        return
    window = [schema.window.end] if schema.window else []
    known = {*map(folded, (*schema.other_columns, *request.optional, *window))}
    for key in (key for key in names_in(at) if folded(key) not in known):
        raise KernwiseError(f"{key!r} is no column of this fit. Use some of {listing(columns)}.")


def places(
    schema: Schema, at: Any, also: Iterable[str | None] = (), whole: bool = False
) -> Records:
    """Read from ``at`` the model's columns, and the numeric columns named in ``also``.

    Cells may be missing unless ``whole`` is set. A table, unlike a dict, may hold unseen levels.
    """
    combined = {group.name: group.parts for group in schema.groups if group.parts}
    parts = [part for own in combined.values() for part in own if part not in schema.units]
    labels = tuple(dict.fromkeys([*schema.labelled, *parts, *schema.asked]))
    columns = [*schema.every_column, *parts, *schema.outcome.columns, *schema.asked]
    request = Request(
        (),
        tuple(dict.fromkeys([*columns, *filter(None, also)])),
        labels,
        literal=schema.outcome.classes,
    )
    # Text may be a value, such as a date, rather than a path.
    if is_path(at) and (not isinstance(at, str) or os.path.exists(at) or "*" in at):
        at = open_source(at, request).whole()
    table = _table(schema, at, request)
    _check_names(at, request, table, columns)
    _require_known(schema, at, request, columns)
    if not len(table):
        raise KernwiseError("There are no rows to ask at. Give at least one.")
    given = [name for name in table.columns if name not in labels]
    joint = {name: own for name, own in combined.items() if {*own} <= table.columns.keys()}
    typed = whole or isinstance(at, Mapping) or not is_table(at)
    # A value that is typed in alone is no row of a table, and has nothing to fall back on.
    lenient = not (whole or (typed and len(table.columns) == 1))
    gapped = tuple(schema.every_column) if lenient else gaps.with_effects(schema)
    present = tuple(name for name in labels if name in table.columns)
    roles = Roles(tuple(given), (), present, combined=joint, gapped=gapped)
    found = records(table, roles, "Give a value for it.", schema.units)
    gaps.report(schema, found, refuse_levels=typed)
    return found


def shown(found: Records, names: Iterable[str]) -> dict[str, Array]:
    """Return those of the named columns that the asked rows have, in the user's units."""
    columns = {name: found.units[name].restore(v.copy()) for name, v in found.numbers.items()}
    columns |= {
        name: np.array(c.levels, dtype=object)[c.codes] for name, c in found.categories.items()
    }
    return {name: columns[name] for name in names if name in columns}


def axis_of(schema: Schema, wrt: Any) -> int:
    if wrt is None or not (schema.names or wrt in schema.every_column):
        require_inputs(schema)
    if wrt is None:
        wrt = _single(schema, "say which to differentiate along", f"wrt={schema.names[0]!r}")
    if wrt in schema.labelled and any(group.name == wrt for group in schema.groups):
        raise KernwiseError(
            f"{wrt!r} names groups, so there is no slope along it. Compare them by difference()."
        )
    if wrt not in schema.names and any(covariate.name == wrt for covariate in schema.covariates):
        raise KernwiseError(
            f"{wrt!r} is a linear column, whose slope is the same everywhere. Use coefficients()."
        )
    return schema.names.index(one_of("wrt", str(wrt), schema.names))


def inputs_named(schema: Schema, along: Any) -> list[int]:
    """Return the axis numbers of the inputs in ``along``, by default every smooth input."""
    require_inputs(schema)
    names = schema.inputs if along is None else options.names("along", along)
    if not names:
        raise KernwiseError(f"along names no column. Give some of {listing(schema.inputs)}.")
    return [schema.names.index(one_of("along", name, schema.names)) for name in names]


def grid(schema: Schema, sample: Block, size: int, chosen: list[int]) -> dict[str, Array]:
    """Return about ``size`` points: a lattice or, where that would be too coarse, training rows."""
    at_most(size * len(chosen), GRID_POINTS, "numbers in this grid", "Lower size.")
    varied = [k for k in chosen if k in schema.varied] or chosen
    side = round(size ** (1 / len(varied)))
    if len(varied) > 1 and side < 3:
        points = schema.widened(sample.x[sample.shuffled[:size]])
    else:
        lattice = np.meshgrid(*[schema.evenly(k, side) for k in varied], indexing="ij")
        points = np.zeros((lattice[0].size, len(schema.axes)))
        points[:, varied] = np.column_stack([values.ravel() for values in lattice])
    columns = schema.columns(points)
    return {schema.names[k]: columns[schema.names[k]] for k in chosen}


def order_of(schema: Schema, order: Any, nu: float) -> Order:
    """Return the derivative's order along each axis, from an integer or a dict by input."""
    if not isinstance(order, Mapping):
        require_inputs(schema)
        example = f"order={{{schema.names[0]!r}: 2}}"
        order = {} if order == 0 else {_single(schema, "give the order by input", example): order}
    counts = [0] * len(schema.axes)
    for name, count in order.items():
        counts[axis_of(schema, name)] = whole_number("order", count, 0, 10**6)
    if schema.summed and sum(counts) > 2:
        raise KernwiseError(
            "A sum of terms has derivatives up to the second, whatever nu is. Ask for a lower one, "
            "or fit one plain curve."
        )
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
    given: Collection[str] = (),
) -> Asked:
    """Build the question for the value, or a derivative, at each point of ``full``.

    ``full`` has shape (encoded columns, points). Derivatives are in the user's units or, with
    ``scaled``, along the scaled inputs.
    """
    points, ones = schema.points(full), np.ones(full.shape[1])
    if not any(order):
        return _asked(schema, (Evaluation(points, (), ones),), full, given)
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
    for place, covariate, k in schema.twice_used:
        if sum(order) == 1 and k < len(order) and order[k]:
            linear[place] = (schema.axes[k].stretch(full[1 + k]) if scaled else 1) / covariate.scale
    linear[constant] = 1.0
    return _asked(schema, tuple(terms), linear)


def _asked(
    schema: Schema, terms: tuple[Evaluation, ...], linear: Array, given: Collection[str] = ()
) -> Asked:
    linear = np.nan_to_num(linear)
    reach = unidentified(linear, schema.null_space, schema.covariates, schema.kept, given)
    return Asked(Question(terms, linear[list(schema.kept)].T), Question((), reach))


def is_box(over: Any) -> bool:
    """Whether ``over`` is a box of (low, high) limits. In a dict, lists are rows instead."""
    if isinstance(over, Mapping):
        return any(isinstance(value, tuple) and len(value) == 2 for value in over.values())
    return isinstance(over, tuple | list) and len(over) == 2


def box_of(schema: Schema, over: Any) -> tuple[dict[int, Array], Places]:
    """Parse a box into scaled (low, high) limits by axis, and one row of the other columns in it.

    An input that is given a single value has equal limits.
    """
    require_inputs(schema)
    if not isinstance(over, Mapping):
        over = {
            _single(
                schema, "give the box as a dict", "{" + repr(schema.names[0]) + ": (0, 1)}"
            ): over
        }
    known = {*schema.every_column, *schema.outcome.columns, *schema.asked} - {*schema.names}
    others = {key: value for key, value in over.items() if key in known}
    over = {key: limits for key, limits in over.items() if key not in others}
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
    return box, held_at(schema, others or None)


def held_at(schema: Schema, at: Any) -> Places:
    """Parse ``at`` as the single row of columns that a question holds fixed."""
    if at is None:
        return Places.nowhere(schema)
    held = Places.of(schema, places(schema, at, whole=True))
    if len(held) > 1:
        raise KernwiseError(
            f"Only smooth inputs take a range, and {listing(sorted(held.given))} must be held at "
            "one value each. Give single values, and ask again for others."
        )
    return held


def quantity(schema: Schema, subject: str, order: Order) -> str:
    """Return the title of a derivative of ``subject``, with "per day" if it is along a time."""
    along = [(axis, count) for axis, count in zip(schema.axes, order, strict=False) if count]
    if not along:
        return subject
    days = ", per day" if any(axis.unit.kind != "number" for axis, _ in along) else ""
    if sum(order) == 1:
        return f"slope of {subject} along {along[0][0].name}{days}"
    return (
        f"derivative of {subject} of order "
        + " and ".join(f"{n} in {a.name}" for a, n in along)
        + days
    )
