"""The roles and scales of a point fit's columns: everything between a table and a ``Block``."""

from dataclasses import dataclass, field, replace

import numpy as np

from kernwise._design.axes import Axis
from kernwise._design.groups import Grouping
from kernwise._design.linear import Covariate
from kernwise._design.outcome import Outcome
from kernwise._design.periods import Period
from kernwise._design.smooth import Smooth
from kernwise._design.spread import SpreadTerms
from kernwise._design.window import Window
from kernwise._io.records import Records, Unit
from kernwise._io.rows import Block
from kernwise._saving import saved
from kernwise._types import Array

_MOSTLY = 1.35  # A cycle longer than this many times the data's range is only partly seen.


@saved("schema")
@dataclass(frozen=True, eq=False)
class Schema:
    """The *full* row is a one, the scaled inputs, the groups' codes and the covariates' columns.

    After the groups comes a flag for each column of ``fills``, which is one where it was missing.
    With a window, the scaled length of each row's stretch follows those.
    An input or a group that a question leaves out is NaN there.
    """

    y: str
    level: float  # subtracted from y
    axes: tuple[Axis, ...]
    covariates: tuple[Covariate, ...]
    weights: str | None
    mean_weight: float
    cluster: str | None
    kept: tuple[int, ...]  # the places in the full row that are fitted
    null_space: Array  # (full, k): directions of the full row in which the data never vary
    terms: tuple[Smooth, ...] = ()  # with their breaks as numbers in the user's units
    groups: tuple[Grouping, ...] = ()
    summed: bool = False  # whether the terms are fitted as a sum, or as one kernel
    outcome: Outcome = field(default_factory=Outcome)
    spread: SpreadTerms | None = None
    window: Window | None = None
    population: tuple[str, ...] = ()  # the columns whose product is each row's mass
    fills: dict[str, float] = field(default_factory=dict)  # usual values, for missing numbers
    sparse: bool = False  # this and ``left_out`` are as in ``PointDesign``
    left_out: dict[str, str] | None = None
    other_columns: tuple[str, ...] | None = None  # None in older files
    # The terms of a law's later predictors. None copies those of the first.
    further: tuple[SpreadTerms | None, ...] = ()
    # Whether the two levels of a ``by`` depart under priors of their own. False in older files.
    departures_apart: bool = False

    @property
    def first(self) -> int:
        """Where the covariates start in the full row."""
        return 1 + len(self.axes) + len(self.groups) + len(self.fills) + bool(self.window)

    @property
    def inputs(self) -> list[str]:
        """The columns that some term is a smooth function of."""
        named = {name for term in self.terms for name in term.columns} - {*self.embedding}
        return [name for name in self.names if name in named]

    @property
    def embedding(self) -> tuple[str, ...]:
        """The columns that hold bags' features, if the rows are bags. Users never see them."""
        return next((term.columns for term in self.terms if term.kind == "embedding"), ())

    @property
    def labelled(self) -> list[str]:
        """The columns of categories."""
        shifts = [covariate.name for covariate in self.covariates if not covariate.unit]
        return list(dict.fromkeys([*(group.name for group in self.groups), *shifts]))

    @property
    def effects(self) -> list[str]:
        """The columns that the fit gave a line, or levels."""
        return [term.name for term in self.terms if term.kind in ("line", "levels")]

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The levels of each column of categories."""
        found = {own.name: own.levels for own in self.covariates if not own.unit}
        return found | {group.name: group.levels for group in self.groups}

    @property
    def absorbed(self) -> Grouping | None:
        """A linear column whose levels are a term of the sum."""
        return next((group for group in self.groups if group.position is not None), None)

    @property
    def linear_names(self) -> list[str]:
        names = [covariate.name for covariate in self.covariates]
        if (group := self.absorbed) is not None:
            names.insert(group.position or 0, group.name)
        return names

    @property
    def every_column(self) -> list[str]:
        others = [group.name for group in self.groups] + [c.name for c in self.covariates]
        return list(dict.fromkeys([*self.names, *others]))

    @property
    def asked(self) -> list[str]:
        """The outcome's own column of labels, if a question may give it."""
        return [own[0]] if (own := self.outcome.asked(self.y)) else []

    @property
    def every_term(self) -> list[Smooth]:
        """The terms of all the predictors."""
        others = filter(None, [self.spread, *self.further])
        return [*self.terms, *(term for own in others for term in own.terms)]

    @property
    def combined_parts(self) -> list[str]:
        """The columns that are in the model only through the groups that they combine into."""
        parts = (part for group in self.groups for part in group.parts)
        return [part for part in dict.fromkeys(parts) if part not in self.every_column]

    def breaks(self, k: int) -> Array:
        """Return the scaled places along input ``k`` at which some term may jump."""
        places = [b for term in self.terms if term.columns == (self.names[k],) for b in term.breaks]
        return self.axes[k].scaled(np.unique(places)) if places else np.empty(0)

    def cycle(self, k: int) -> float | None:
        """The scaled length after which the fit repeats along an input, if it does."""
        name = self.names[k]
        own = [t.period[t.columns.index(name)] for t in self.terms if name in t.columns]
        if not own or not all(own):
            return None
        lengths = np.array([Period(self.axes[k], cycle).scaled_length for cycle in own if cycle])
        repeats = lengths.max() / lengths
        whole = np.allclose(repeats, repeats.round())
        return float(lengths.max()) if whole else None

    def span(self, k: int) -> Array:
        """The scaled limits of an input's data, or of their first cycle."""
        if self.axes[k].constant:
            return np.zeros(2)
        cycle = self.cycle(k)
        return np.array([-0.5, 0.5 if cycle is None or cycle > _MOSTLY else cycle - 0.5])

    def evenly(self, k: int, count: int) -> Array:
        """Return ``count`` evenly spaced scaled values over ``span(k)``."""
        low, high = self.span(k)
        return np.linspace(low, high, count)

    @property
    def shown(self) -> list[str]:
        """The columns of a question that its answers repeat."""
        return list(
            dict.fromkeys(
                [*self.every_column, *self.combined_parts, *self.outcome.columns, *self.asked]
            )
        )

    def place(self, name: str) -> int:
        """Return the column index of an input or a group in a sum's points."""
        return [*self.names, *(group.name for group in self.groups)].index(name)

    def flag(self, name: str) -> int:
        """Return the column index, in a sum's points, of the flag that ``name`` is missing."""
        return len(self.axes) + len(self.groups) + list(self.fills).index(name)

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def varied(self) -> list[int]:
        return [k for k, axis in enumerate(self.axes) if not axis.constant]

    def widened(self, points: Array) -> Array:
        """The kernel's points, with the constant inputs put back."""
        if self.summed:
            return points
        wide = np.zeros((len(points), len(self.axes)))
        wide[:, self.varied] = points
        return wide

    @property
    def units(self) -> dict[str, Unit]:
        known = {c.name: c.unit for c in self.covariates if c.unit}
        return known | {axis.name: axis.unit for axis in self.axes}

    @property
    def _window_scale(self) -> float:
        assert self.window is not None
        return self.axes[self.place(self.window.start)].frame[1]

    def divisors(self, x: Array) -> Array | float:
        """Return the window lengths by which y was divided at these training points, or 1."""
        return x[:, -1] * self._window_scale if self.window and self.window.divides else 1.0

    def full(self, records: Records) -> Array:
        """Return the full row of each record, with shape (full, rows)."""
        full = np.empty((len(self.null_space), len(records)))
        full[0], start, numbers = 1.0, self.first, dict(records.numbers)
        for name, usual in self.fills.items():
            full[1 + self.flag(name)] = np.isnan(numbers[name]) if name in numbers else np.nan
            numbers |= {name: np.nan_to_num(numbers[name], nan=usual)} if name in numbers else {}
        records = replace(records, numbers=numbers)
        for axis, row in zip(self.axes, full[1:], strict=False):
            if axis.name in records.numbers:
                axis.scaled(records.numbers[axis.name], out=row)
            else:
                row[:] = 0.0 if axis.constant else np.nan
        for group, row in zip(self.groups, full[1 + len(self.axes) :], strict=False):
            row[:] = group.codes(records)
        if window := self.window:
            given = {window.start, window.end} <= records.numbers.keys()
            # Rounded, so that stretches of one length are not told apart by their noise.
            lengths = window.lengths(records) / self._window_scale if given else np.nan
            full[start - 1] = np.round(lengths, 13)
        for covariate in self.covariates:
            full[start : start + len(covariate.means)] = covariate.columns(records)
            start += len(covariate.means)
        return full

    def full_at(self, points: Array, held: Array | None = None) -> Array:
        """Return full rows at scaled points, with shape (full, points).

        Other columns come from the one full row ``held``. Without it, they are left out (NaN), and
        covariates are at their means.
        """
        if held is None:
            means = [mean for covariate in self.covariates for mean in covariate.means]
            held = np.concatenate([[1.0], np.full(self.first - 1, np.nan), means])
        full = held[:, None].repeat(len(points), axis=1)
        full[1 : 1 + points.shape[1]] = points.T
        return self.aligned(full)

    def training_rows(self, block: Block) -> Array:
        """Return the full rows of a training block, with random groups left out (NaN)."""
        full = self.full_at(self.widened(block.x))
        full[list(self.kept)] = block.terms
        full[[1 + self.place(group.name) for group in self.groups if group.random]] = np.nan
        return full

    def rows_of(self, name: str) -> list[int]:
        """The places in the full row that a column fills."""
        owners = ["", *self.names, *(group.name for group in self.groups), *self.fills]
        owners += [self.window.start] if self.window else []
        owners += [covariate.name for covariate in self.covariates for _ in covariate.means]
        return [place for place, owner in enumerate(owners) if place and owner == name]

    def aligned(self, full: Array) -> Array:
        """Make full rows consistent, in place, and return them.

        An input that is given is flagged as not missing, and is copied to its linear column if it
        has one.
        """
        for name in self.fills.keys() & {*self.names}:
            flags = full[1 + self.flag(name)]
            flags[np.isnan(flags) & ~np.isnan(full[1 + self.place(name)])] = 0.0
        for place, covariate, k in self.twice_used:
            given = ~np.isnan(full[1 + k])
            if covariate.unit:
                values = self.axes[k].unscaled(full[1 + k, given])
                full[place, given] = (values - covariate.centre) / covariate.scale
            else:
                levels = np.arange(1, len(covariate.levels))[:, None]
                full[place : place + len(levels), given] = full[1 + k, given] == levels
        return full

    @property
    def twice_used(self) -> list[tuple[int, Covariate, int]]:
        """Covariates that a term uses too, with their places in the full row and the points."""
        names = [*self.names, *(group.name for group in self.groups)]
        places = self.first + np.cumsum([0, *(len(c.means) for c in self.covariates)])
        return [
            (place, covariate, names.index(covariate.name))
            for place, covariate in zip(places.tolist(), self.covariates, strict=False)
            if covariate.name in names
        ]

    def points(self, full: Array) -> Array:
        """Return the kernel's points from full rows: the inputs that vary, or all of a sum's."""
        if self.summed:
            return np.ascontiguousarray(full[1 : self.first].T)
        if len(self.axes) == 1:
            return full[1, :, None]
        return np.ascontiguousarray(full[[1 + k for k in self.varied]].T)

    def precisions(self, records: Records) -> Array | None:
        """Return each row's precision relative to the usual one, or None if none is given."""
        if (errors := records.numbers.get(self.outcome.std_error or "")) is not None:
            return errors**-2.0 / self.mean_weight
        weights = records.numbers.get(self.weights or "")
        return None if weights is None else weights / self.mean_weight

    def owners(self, records: Records) -> Array:
        """Return, for each row of the records' block, the index of its record."""
        follow_up = self.outcome.follow_up
        return follow_up.owners(records) if follow_up else np.arange(len(records))

    def block(self, records: Records, clusters: tuple[str, ...]) -> Block:
        full = self.full(records)
        block = Block(
            self.points(full),
            full if len(self.kept) == len(full) else full[list(self.kept)],
            self.outcome.values(records, self.y) - self.level,
            self.precisions(records),
            None
            if self.cluster is None
            else records.categories[self.cluster].within(clusters, self.cluster),
            len(clusters),
            mass=records.product(self.population),
            **self.outcome.extras(records),
        )
        if follow_up := self.outcome.follow_up:
            k = self.place(self.y)
            return follow_up.split(block, records, k, self.axes[k].scaled(follow_up.middles))
        if censoring := self.outcome.censoring:
            block = replace(block, side=censoring.applied(records, self.y)[1])
        if strata := self.outcome.strata:
            block = replace(block, stratum=records.categories[strata].codes)
        return self.window.applied(block, records, self.level) if self.window else block

    def columns(self, points: Array) -> dict[str, Array]:
        """Convert scaled points to the user's columns, omitting any that is left out (NaN)."""
        return {
            axis.name: axis.unit.restore(axis.unscaled(points[:, k]))
            for k, axis in enumerate(self.axes)
            if not np.isnan(points[:, k]).any()
        }
