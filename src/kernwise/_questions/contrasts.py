"""Differences between places: two levels, the two sides of a break, a term and its mean."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, listing, one_of
from kernwise._inference.answers import apply
from kernwise._inference.estimates import Estimates
from kernwise._inference.shown import Caption
from kernwise._present.tables import plain
from kernwise._questions import asking, estimates
from kernwise._questions.answerer import Answerer
from kernwise._questions.asker import Asker
from kernwise._questions.asking import Places
from kernwise._types import Array

_BELOW = 1e-10  # of the range: just below a break
_GRID, _LEVELS = 200, 12  # points of a term's grid, and the levels up to which it has each


def rows_at(schema: Schema, at: Any) -> tuple[Places, dict[str, Array]]:
    """With the columns to show. Without ``at``, one row that leaves out every column."""
    if at is None:
        return Places.nowhere(schema), {}
    found = asking.places(schema, at)
    return Places.of(schema, found), asking.shown(found, schema.shown)


def two_sides(schema: Schema, between: Any) -> tuple[Places, dict[str, Array]]:
    """Two rows of the columns that change, and those columns for display."""
    pairs = between.items() if isinstance(between, Mapping) else ()
    if not pairs or not all(np.shape(pair) == (2,) for _, pair in pairs):
        raise KernwiseError(
            f"between={between!r:.60} does not give two values of a column. Write it as "
            "{'arm': ('new', 'old')}."
        )
    found = asking.places(schema, {name: list(pair) for name, pair in pairs})
    shown = asking.shown(found, schema.shown)
    for name in between if len(shown) < len(between) else ():
        one_of("The column in between", str(name), schema.every_column)
    sides = Places.of(schema, found)
    if sides.extras:
        raise KernwiseError(
            "between takes columns of the model. Give trials, exposure or offset in at."
        )
    return sides, shown


def sides_named(changed: dict[str, Array]) -> str:
    pairs = {name: map(plain, pair.tolist()) for name, pair in changed.items()}
    return ", ".join(f"{name} {' less '.join(pair)}" for name, pair in pairs.items())


def on_side(schema: Schema, places: Places, sides: Places, side: int) -> Places:
    """The rows, with the columns that change set to one of their two values."""
    full, changed = places.full.copy(), [k for name in sides.given for k in schema.rows_of(name)]
    full[changed] = sides.full[changed, side, None]
    strangers = {name: np.full(len(places), own[side]) for name, own in sides.strangers.items()}
    strangers |= {name: own for name, own in places.strangers.items() if name not in sides.given}
    return replace(places, full=full, given=places.given | sides.given, strangers=strangers)


def difference(fit: Answerer, asker: Asker, between: Any, at: Any) -> Estimates:
    schema = fit.schema
    (sides, changed), (places, shown) = two_sides(schema, between), rows_at(schema, at)
    first, second = (fit.answers(asker, on_side(schema, places, sides, side)) for side in (0, 1))
    shown = {name: values for name, values in shown.items() if name not in changed}
    caption = Caption(
        f"difference in {fit.quantity(asker, (), places)}, {sides_named(changed)}",
        shown,
        signed=True,
    )
    return estimates.checked(fit.model, apply("-", first, second), caption)


def jump(fit: Answerer, asker: Asker, at: Any) -> Estimates:
    schema = fit.schema
    breaks = [(k, place) for k in range(len(schema.axes)) for place in schema.breaks(k)]
    if not breaks:
        raise KernwiseError("This fit has no breaks. Fit with smooth(column, breaks=[...]).")
    (places, shown), sides = rows_at(schema, at), []
    for shift in (0.0, _BELOW):
        each = [places.moved(schema, {k: np.full(len(places), b - shift)}) for k, b in breaks]
        asked = [asker.ask(own) for own in each]
        sides.append(asker.answers(asking.Asked.joined(asked)))
    names = [schema.names[k] for k, _ in breaks]
    where = [schema.axes[k].unit.restore(schema.axes[k].unscaled(np.array([b]))) for k, b in breaks]
    columns = {names[0]: np.concatenate(where)} if len(set(names)) == 1 else {}
    columns = columns or {
        "column": np.array(names, dtype=object),
        "break": np.array([plain(place.tolist()[0]) for place in where], dtype=object),
    }
    inputs = {name: values.repeat(len(places)) for name, values in columns.items()}
    inputs |= {name: np.tile(v, len(breaks)) for name, v in shown.items() if name not in names}
    return estimates.checked(
        fit.model,
        apply("-", *sides),
        Caption(f"jump in {fit.quantity(asker, (), places)}", inputs, signed=True),
    )


def term_grid(fit: Answerer, number: int, size: int = _GRID) -> dict[str, Array]:
    """Over the term's columns, or over one cycle; and for each level, if they are few."""
    schema, term = fit.schema, fit.schema.terms[number]
    own = replace(schema, terms=(term,))
    grid = asking.grid(own, fit.model.observed.sample, size, asking.inputs_named(own, None))
    for group in schema.groups:
        if group.name == term.by and not group.random and len(group.levels) <= _LEVELS:
            count, levels = len(grid[term.columns[0]]), np.array(group.levels, dtype=object)
            grid = {name: np.tile(values, len(levels)) for name, values in grid.items()}
            grid[group.name] = levels.repeat(count)
    return grid


def term(fit: Answerer, name: str, at: Any) -> Estimates:
    schema, names = fit.schema, [term.name for term in fit.schema.terms]
    number = names.index(one_of("term", name, names))
    chosen = schema.terms[number]
    columns = [*chosen.columns, *filter(None, [chosen.by])]
    found = asking.places(
        replace(schema, terms=(chosen,)), term_grid(fit, number) if at is None else at
    )
    shown, nowhere = asking.shown(found, columns), Places.nowhere(schema)
    if not shown:
        raise KernwiseError(f"at gives no column of the term {name!r}. Give {listing(columns)}.")
    places = Places.of(schema, found)
    others = [k for other in set(places.given) - set(shown) for k in schema.rows_of(other)]
    places.full[others] = nowhere.full[others]
    places = replace(places, given=frozenset(shown), extras={})
    if not any(chosen.period):
        fit.cautions.at(schema.points(places.full))
    answers = fit.asker.answers(fit.asker.term(places, number))
    return estimates.checked(fit.model, answers, Caption(f"term {name}", shown, signed=True))
