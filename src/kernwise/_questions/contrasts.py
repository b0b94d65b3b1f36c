"""Contrasts: between two levels, across a break, and between a term and its mean."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, listing, one_of
from kernwise._inference.answers import apply
from kernwise._inference.estimates import Estimates
from kernwise._inference.shown import Caption
from kernwise._kernels.questions import Question
from kernwise._present.tables import plain
from kernwise._questions import asking, estimates
from kernwise._questions.answerer import Answerer
from kernwise._questions.asker import Asker
from kernwise._questions.asking import Places
from kernwise._types import Array

_BELOW = 1e-10  # how far below a break its lower side is taken, as a share of the range
_GRID, _LEVELS = 200, 12  # points in a term's grid; the most levels of ``by`` that each get a grid


def rows_at(schema: Schema, at: Any) -> tuple[Places, dict[str, Array]]:
    """Return the places of ``at``, and its columns for display.

    Without ``at``, there is one row that leaves out every column.
    """
    if at is None:
        return Places.nowhere(schema), {}
    found = asking.places(schema, at)
    return Places.of(schema, found), asking.shown(found, schema.shown)


def _is_name(level: str) -> bool:
    """Whether a level says what it is without its column, unlike "2" or "yes"."""
    vague = ("each", "true", "false", "yes", "no", "high", "low")
    return level[:1].isalpha() and len(level) > 1 and level.lower() not in vague


@dataclass(frozen=True, eq=False)
class Sides:
    """The two sides of a difference, each with a row for every pair of values."""

    places: tuple[Places, Places]
    shown: tuple[dict[str, Array], dict[str, Array]]

    def __len__(self) -> int:
        return len(self.places[0])

    @property
    def given(self) -> frozenset[str]:
        return self.places[0].given

    def _listed(self, name: str) -> list[bool]:
        """Return, for each side, whether it has several values of this column."""
        return [bool((side[name] != side[name][0]).any()) for side in self.shown]

    @property
    def title(self) -> str:
        titles = []
        for name in self.shown[0]:
            sides = zip(self.shown, self._listed(name), strict=True)
            values = ("each" if listed else plain(side[name].tolist()[0]) for side, listed in sides)
            first, second = values
            named = self.shown[0][name].dtype == object and _is_name(first) and _is_name(second)
            titles.append(
                f"{first} against {second}" if named else f"{name} {first} against {second}"
            )
        return ", ".join(titles)

    @property
    def columns(self) -> dict[str, Array]:
        """The values that differ from pair to pair."""
        found: dict[str, Array] = {}
        for name in self.shown[0]:
            first, second = self._listed(name)
            found |= {name: self.shown[0][name]} if first else {}
            found |= {f"against {name}" if first else name: self.shown[1][name]} if second else {}
        return found

    def on(self, side: int, schema: Schema, places: Places) -> Places:
        """Return ``places`` once for each pair of values, with that pair's ``side`` filled in."""
        pairs, rows = np.divmod(np.arange(len(self) * len(places)), len(places))
        own, places = self.places[side].take(pairs), places.take(rows)
        changed = [k for name in own.given for k in schema.rows_of(name)]
        places.full[changed] = own.full[changed]
        strangers = {name: v for name, v in places.strangers.items() if name not in own.given}
        lacking = {name: v for name, v in places.lacking.items() if name not in own.given}
        return Places(
            places.full,
            places.given | own.given,
            strangers | own.strangers,
            places.extras | own.extras,
            lacking,
        )


def two_sides(schema: Schema, between: Any) -> Sides:
    pairs = between.items() if isinstance(between, Mapping) else ()
    if not pairs or not all(
        isinstance(pair, Sized) and not isinstance(pair, str | Mapping) and len(pair) == 2
        for _, pair in pairs
    ):
        raise KernwiseError(
            f"between={between!r:.60} does not give two values of a column. Write it as "
            "{'arm': ('new', 'old')}, or with a list on one side, as {'dose': ([2, 4], 0)}."
        )
    each = {name: [list(v) if np.ndim(v) else [v] for v in pair] for name, pair in pairs}
    count = max(len(values) for pair in each.values() for values in pair)
    if not all(len(values) in (1, max(count, 1)) for pair in each.values() for values in pair):
        raise KernwiseError(
            f"The lists in between={between!r:.60} differ in length. Give each side one value, or "
            "as many as the longest."
        )
    rows = {
        name: [v for own in pair for v in own * (count // len(own))] for name, pair in each.items()
    }
    found = asking.places(schema, rows, whole=True)
    shown, places = asking.shown(found, schema.shown), Places.of(schema, found)
    for group in (g for g in schema.groups if g.name not in places.given):
        if {*group.parts} & {*shown} & {*schema.combined_parts}:
            raise KernwiseError(
                f"The groups are combinations of {listing(group.parts)}. Give two values of each "
                "in between."
            )
    for name in between if len(shown) < len(between) else ():
        one_of("The column in between", str(name), schema.every_column)
    if places.extras.keys() - {"level"}:
        raise KernwiseError(
            "between takes columns of the model. Give trials, exposure or offset in at."
        )
    first, second = slice(count), slice(count, None)
    return Sides(
        (places.take(first), places.take(second)),
        ({n: v[first] for n, v in shown.items()}, {n: v[second] for n, v in shown.items()}),
    )


def difference(fit: Answerer, asker: Asker, between: Any, at: Any) -> Estimates:
    schema = fit.schema
    sides, (places, shown) = two_sides(schema, between), rows_at(schema, at)
    first, second = (fit.answers(asker, sides.on(side, schema, places)) for side in (0, 1))
    columns = {name: values.repeat(len(places)) for name, values in sides.columns.items()}
    columns |= {n: np.tile(v, len(sides)) for n, v in shown.items() if n not in sides.given}
    title = f"difference in {fit.quantity(asker, (), places)}, {sides.title}"
    caption = Caption(title, columns, True, exponential=fit.ratio(asker, f", {sides.title}"))
    return estimates.checked(fit.model, apply("-", first, second), caption)


def effects(asker: Asker, names: list[str]) -> tuple[list[str], Question]:
    """Return labels and a question for the coefficients of these columns, averaged over the data.

    A numeric column gives its slope across its range, and a categorical one gives each level's
    shift from the first.
    """
    schema, labels, ends = asker.schema, [], []
    for name in names:
        if name in schema.names:
            labels.append(name)
            axis = schema.axes[schema.place(name)]
            ends.append((schema.place(name), -0.5, 0.5, 1 / (axis.high - axis.low)))
        else:
            labels += [f"{name}[{level}]" for level in schema.levels[name][1:]]
            ends += [(schema.place(name), 0, k, 1) for k in range(1, len(schema.levels[name]))]
    places, low, high, factors = map(np.array, zip(*ends, strict=True))

    def at(values: Array) -> Question:
        full = Places.nowhere(schema).full.repeat(len(values), axis=1)
        full[1 + places, np.arange(len(values))] = values
        return asker._of_part(asking.ask(schema, schema.aligned(full)).question)

    return labels, at(high).take(slice(None), factors) + at(low).take(slice(None), -factors)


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
    title, ratio = f"jump in {fit.quantity(asker, (), places)}", fit.ratio(asker, " at the break")
    caption = Caption(title, inputs, True, exponential=ratio)
    return estimates.checked(fit.model, apply("-", *sides), caption)


def term_grid(fit: Answerer, number: int, size: int = _GRID) -> dict[str, Array]:
    """Return a grid over a term's columns, or over one cycle, for each level if they are few."""
    schema, term = fit.schema, fit.schema.terms[number]
    own = replace(schema, terms=(term,))
    grid = (
        asking.grid(own, fit.model.observed.sample, size, asking.inputs_named(own, None))
        if own.inputs
        else {}
    )
    for group in schema.groups:
        few = group.name == term.by and not group.random and len(group.levels) <= _LEVELS
        if few or group.name in term.columns:
            count, levels = (
                max(map(len, grid.values()), default=1),
                np.array(group.levels, dtype=object),
            )
            grid = {name: np.tile(values, len(levels)) for name, values in grid.items()}
            grid[group.name] = levels.repeat(count)
    return grid


def term(fit: Answerer, asker: Asker, name: str, at: Any) -> Estimates:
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
    lacking = {own: rows for own, rows in places.lacking.items() if own in shown}
    places = replace(places, given=frozenset(shown), extras={}, lacking=lacking)
    if not any(chosen.period):
        fit.cautions.at(schema.points(places.full))
    answers = asker.answers(asker.term(places, number))
    title = f"effect of {name} on {fit.quantity(asker, ())}"
    caption = Caption(
        title, shown, True, exponential=fit.ratio(asker, f" of {name}, against its average")
    )
    return estimates.checked(fit.model, answers, caption)
