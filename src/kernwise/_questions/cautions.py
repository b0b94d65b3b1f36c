"""Warnings about where a question lies among the rows."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kernwise._design.schema import Schema
from kernwise._errors import warn
from kernwise._fitting.model import Model
from kernwise._present.tables import plain
from kernwise._types import Array, Order

_GAP = 0.2  # the least width of a gap in the data, as a share of the input's range
_NAMED = 3  # the most columns that one warning names


def _some(clauses: list[str]) -> str:
    rest = f", and likewise for {len(clauses) - _NAMED} more" if len(clauses) > _NAMED else ""
    return ", and ".join(clauses[:_NAMED]) + rest


@dataclass(eq=False)
class Cautions:
    schema: Schema
    model: Model
    _clouds: dict[tuple[int, ...], tuple[Array, Array]] = field(default_factory=dict)

    def _between(self, k: int, scaled: Array) -> str:
        axis = self.schema.axes[k]
        return "{} to {}".format(*map(plain, axis.unit.restore(axis.unscaled(scaled)).tolist()))

    def _outside(self, k: int, scaled: Array) -> Array:
        """Return a mask of the scaled values that lie outside the data along input ``k``.

        A value just beyond the last row, such as the round number next to it, counts as inside.
        """
        axis, slack = self.schema.axes[k], min(0.02, max(5 / self.model.observed.n, 1e-3))
        cycle = self.schema.cycle(k)
        ends = cycle is None or self.schema.span(k)[1] == 0.5 < cycle - 0.5
        return (np.abs(scaled) > 0.5 + slack) & (
            ends and not axis.constant and axis.name in self._inputs
        )

    @cached_property
    def _inputs(self) -> list[str]:
        return self.schema.inputs

    def beyond(self, columns: dict[int, Array]) -> bool:
        """Warn once if some scaled values, by input, lie outside the data."""
        outside = [k for k, scaled in columns.items() if self._outside(k, scaled).any()]
        if outside:
            ranges = [
                f"{self.schema.names[k]} runs from {self._between(k, np.array([-0.5, 0.5]))}"
                for k in outside
            ]
            warn(
                f"The question lies outside the data, where {_some(ranges)}. The answer is an "
                "extrapolation, and rests on the kernel more than on the rows."
            )
        return bool(outside)

    def _cloud(self, inputs: tuple[int, ...]) -> tuple[Array, Array]:
        """Return the data's mean, and a whitening matrix that maps all rows into the unit ball."""
        if inputs not in self._clouds:
            x = self.model.observed.sample.x[:, inputs]
            values, vectors = np.linalg.eigh(np.cov(x.T))
            turn, centre = vectors / np.sqrt(values.clip(1e-10)), x.mean(axis=0)
            self._clouds[inputs] = centre, turn / np.linalg.norm((x - centre) @ turn, axis=1).max()
        return self._clouds[inputs]

    @cached_property
    def _ordered(self) -> Array:
        """Up to 500 of the rows, with each input sorted separately."""
        x = self.model.observed.sample.x
        return np.sort(x[:: len(x) // 500 + 1], axis=0)

    @cached_property
    def _terms(self) -> list[tuple[int, ...]]:
        """For each term, the columns of the points that hold its non-periodic inputs."""
        names = [self.schema.names[k] for k in self.schema.varied]
        terms = (term for term in self.schema.terms if term.kind != "embedding")
        each = (zip(term.columns, term.period, strict=True) for term in terms)
        found = [tuple(names.index(c) for c, p in own if c in names and not p) for own in each]
        return found if self.schema.summed else [tuple(range(len(names)))]

    @cached_property
    def _gaps(self) -> list[tuple[int, Array]]:
        """The gaps in the data that are wide, and far wider than usual, as (column, ends) pairs."""
        found = []
        for j in sorted({j for inputs in self._terms for j in inputs}):
            if np.diff(self._ordered[:, j], prepend=-0.5, append=0.5).max() >= _GAP:
                x = np.unique(self.model.observed.sample.x[:, j])
                wide = np.diff(x) > max(_GAP, 10 * np.median(np.diff(x)))
                found += [(j, x[k : k + 2]) for k in np.flatnonzero(wide)]
        return found

    def at(self, points: Array) -> None:
        varied = self.schema.varied
        beyond = self.beyond(dict(zip(varied, points.T, strict=False)))
        if gaps := [
            f"{self.schema.names[varied[j]]} from {self._between(varied[j], gap)}"
            for j, gap in self._gaps
            if (np.abs(points[:, j] - gap.mean()) < 0.3 * np.ptp(gap)).any()
        ]:
            warn(
                f"The question lies in a gap: no row has {_some(gaps)}. Whatever the fit does "
                "there alone is outside the intervals."
            )
        for inputs in self._terms if not beyond else ():
            if len(inputs) > 1 and not np.isnan(own := points[:, inputs]).any():
                centre, turn = self._cloud(inputs)
                if np.linalg.norm((own - centre) @ turn, axis=1).max() > 2:
                    warn(
                        "The question lies outside the data: each input is in range, but no row "
                        "combines them in this way."
                    )
                    return

    def along(self, order: Order) -> None:
        """Warn of a derivative along a strongly skewed input.

        One length scale cannot serve both its crowded end and its long tail.
        """
        for k, column in zip(self.schema.varied, self._ordered.T, strict=False):
            axis = self.schema.axes[k]
            if (
                self.schema.summed
                or not any(order)
                or not order[k]
                or axis.warp
                or axis.low < 0
                or len(column) < 30
            ):
                continue
            middle, top = column[len(column) // 2] + 0.5, column[int(0.98 * len(column))] + 0.5
            if 0 < middle < 0.15 * top and axis.unit.kind != "date":
                warn(
                    f"Half the rows crowd the low end of {axis.name}. If the curve is steep there, "
                    "the intervals of its slopes may be too narrow. Try "
                    f"warp='{'log' if axis.low else 'sqrt'}'."
                )
