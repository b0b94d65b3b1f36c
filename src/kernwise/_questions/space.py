"""The space of a search as a unit cube: one axis for each input, and one for any text levels."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kernwise._design import options
from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, listing, one_of
from kernwise._io.frames import is_table, label
from kernwise._io.records import Coded
from kernwise._io.table import MISSING_LEVEL
from kernwise._questions import asking
from kernwise._questions.answerer import Answerer
from kernwise._questions.asking import Places
from kernwise._runtime.limits import SEARCHED_LEVELS, at_most
from kernwise._types import Array


@dataclass(frozen=True, eq=False)
class Space:
    schema: Schema
    box: dict[int, Array]  # scaled limits of the inputs that are searched, or held by the box
    # The searched text columns, with one row for each combination of levels.
    levels: dict[str, Array]
    held: Places  # the held columns: one row for each combination, or just one
    given: dict[str, Any]  # the columns that are held, as the user wrote them

    @cached_property
    def limits(self) -> Array:
        """Each input's scaled (low, high), shape (inputs, 2), with NaN if it is averaged over."""
        held = self.held.full[1 : 1 + len(self.schema.axes), 0]
        each = [self.box.get(k, [value, value]) for k, value in enumerate(held)]
        return np.array(each, float).reshape(-1, 2)

    @cached_property
    def free(self) -> Array:
        return np.flatnonzero(self.limits[:, 0] < self.limits[:, 1])

    @property
    def names(self) -> list[str]:
        """The names of the inputs that are the cube's axes."""
        return [self.schema.names[k] for k in self.free]

    @cached_property
    def widths(self) -> Array:
        return np.ptp(self.limits[self.free], axis=1)

    @cached_property
    def cycles(self) -> Array:
        """A mask of the cube's axes that span one whole period."""
        return np.isclose(self.widths, [self.schema.cycle(k) or np.inf for k in self.free])

    def scaled(self, cube: Array) -> Array:
        """Convert points of the cube to scaled inputs, shape (points, inputs)."""
        points = np.tile(self.limits[:, 0], (len(cube), 1))
        points[:, self.free] += cube[:, : len(self.free)] * self.widths
        return points

    def in_cube(self, points: Array) -> Array:
        """Convert scaled inputs to points of the cube, without the coordinate for levels."""
        return (points[:, self.free] - self.limits[self.free, 0]) / self.widths

    def _combination(self, cube: Array) -> Array:
        return np.rint(cube[:, len(self.free) :].sum(axis=1) * (len(self.held) - 1)).astype(int)

    def places(self, cube: Array) -> Places:
        points, held = self.scaled(cube), self.held.take(self._combination(cube))
        return held.moved(self.schema, {k: points[:, k] for k in self.box}) if self.box else held

    def columns(self, cube: Array) -> dict[str, Array]:
        levels = {name: own[self._combination(cube)] for name, own in self.levels.items()}
        return self.schema.columns(self.scaled(cube)) | levels

    def cube(self, at: Any) -> Array:
        """Convert the user's points to the cube.

        A point whose held inputs or levels were not searched is put far outside it.
        """
        if len(searched := [*self.names, *self.levels]) == 1 and not is_table(at):
            at = {searched[0]: at}
        found = asking.places(self.schema, at, whole=True)
        for name in {*searched} - {*found.numbers, *found.categories}:
            raise KernwiseError(f"The point has no value for {name!r}. Give one.")
        points = self.schema.full(found)[1 : 1 + len(self.limits)].T
        apart = np.nan_to_num(np.delete(points - self.limits[:, 0], self.free, axis=1))
        reached = np.abs(apart).max(axis=1, initial=0) < 1e-9
        cube = np.where(self.cycles, (cube := self.in_cube(points)) % 1, cube)
        if self.levels:
            asked = asking.shown(found, self.levels)
            same = np.all([asked[n][:, None] == own for n, own in self.levels.items()], axis=0)
            reached &= same.any(axis=1)
            if len(self.held) > 1:
                cube = np.column_stack([cube, same.argmax(axis=1) / (len(self.held) - 1)])
        return np.where(reached[:, None], cube, 1e6)


def _combinations(schema: Schema, names: Sequence[str], within: Any) -> dict[str, Array]:
    """Return every combination of the columns' levels, or of those that ``within`` lists."""
    each = []
    for name in names:
        levels = schema.levels[name]
        if isinstance(within, Mapping) and name in within:
            wanted = np.array([label(own) for own in np.ravel(within[name]).tolist()], object)
            levels = tuple(levels[k] for k in np.unique(Coded.of(wanted).within(levels, name)))
        else:
            levels = tuple(level for level in levels if level != MISSING_LEVEL) or levels
        if not levels:
            raise KernwiseError(f"within lists no level of {name!r}. Give at least one.")
        each.append(levels)
    remedy = "Search fewer columns, or list some of their levels in within."
    at_most(math.prod(map(len, each)), SEARCHED_LEVELS, "combinations of levels", remedy)
    rows = np.array(list(itertools.product(*each)), object)
    return dict(zip(names, rows.T, strict=True))


def _as_written(schema: Schema, at: Any, within: Any) -> dict[str, Any]:
    """Return the held columns as the user wrote them.

    Columns that this fit lacks are kept, since the fits in ``subject_to`` may need them.
    """
    found = {} if at is None else asking.shown(asking.places(schema, at, whole=True), schema.shown)
    typed = {k: v for own in (within, at) if isinstance(own, Mapping) for k, v in own.items()}
    return {name: own for name, own in typed.items() if name not in schema.names} | found


def _without(given: Any, names: Collection[str]) -> tuple[Any, dict[str, Any]]:
    """Split a dict of columns into the rest, or None if there is none, and these columns."""
    if not isinstance(given, Mapping) or not given.keys() & {*names}:
        return given, {}
    rest = {name: own for name, own in given.items() if name not in names}
    return rest or None, {name: own for name, own in given.items() if name in names}


def searched(fit: Answerer, within: Any, along: Any, at: Any, also: Collection[str] = ()) -> Space:
    """``also`` names columns that the search may hold, although they are no inputs of this fit."""
    schema, foreign = fit.schema, {*also} - {*fit.schema.shown}
    (within, boxed), (at, beside) = _without(within, foreign), _without(at, foreign)
    held = asking.held_at(schema, at)
    named = () if along is None else options.names("along", along)
    for name in named:
        one_of("along", name, [*schema.names, *schema.labelled])
    worded = [name for name in named if name in schema.labelled]
    numeric = None if along is None else [name for name in named if name not in worded]
    chosen = [] if worded and not numeric else asking.inputs_named(schema, numeric)
    if along is not None and len(chosen) == 1 and isinstance(within, tuple | list):
        within = {schema.names[chosen[0]]: within}
    levels = _combinations(schema, worded, within)
    if isinstance(within, Mapping) and worded:
        within = {name: own for name, own in within.items() if name not in worded} or None
    box, others = ({}, held) if within is None else fit.box(within)
    if within is not None and others.given and at is not None:
        raise KernwiseError(f"Hold {listing(others.given)} in at, with the other columns.")
    ranged = [k for k, (low, high) in box.items() if low < high]
    for name in [
        *(schema.names[k] for k in (ranged if along is None else {*ranged, *chosen})),
        *worded,
    ]:
        if name in held.given or (name not in worded and schema.place(name) not in chosen):
            raise KernwiseError(
                f"{name!r} is searched, so it belongs in along and not in at. To hold it, give it "
                "one value in at alone."
            )
    fit.cautions.at(schema.points(held.full))
    spans = {k: schema.span(k) for k in chosen if schema.names[k] not in held.given}
    given, held = _as_written(schema, at, within), others if at is None else held
    if levels:
        held = Places.of(schema, asking.places(schema, given | levels, whole=True))
    return Space(schema, spans | box, levels, held, given | boxed | beside)
