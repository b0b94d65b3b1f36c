"""Warnings about where a question lies among the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernwise._design.schema import Schema
from kernwise._errors import warn
from kernwise._fitting.model import Model
from kernwise._present.tables import plain
from kernwise._types import Array, Order

_GAP = 0.2  # of the range


@dataclass(eq=False)
class Cautions:
    schema: Schema
    model: Model

    def _between(self, k: int, scaled: Array) -> str:
        axis = self.schema.axes[k]
        return "{} to {}".format(*map(plain, axis.unit.restore(axis.unscaled(scaled)).tolist()))

    def beyond(self, k: int, scaled: Array) -> bool:
        """A hair beyond the last row, such as the round number next to it, is not outside."""
        axis, slack = self.schema.axes[k], min(0.02, max(5 / self.model.observed.n, 1e-3))
        beyond = bool(np.abs(scaled).max() > 0.5 + slack) and not axis.constant
        cycle = self.schema.cycle(k)
        beyond &= axis.name in self.schema.inputs and (
            cycle is None or self.schema.span(k)[1] == 0.5 < cycle - 0.5
        )
        if beyond:
            warn(
                f"The question lies outside the data, where {axis.name} runs from "
                f"{self._between(k, np.array([-0.5, 0.5]))}. The answer is an extrapolation, and "
                "rests on the kernel more than on the rows."
            )
        return beyond

    @cached_property
    def _cloud(self) -> tuple[Array, Array]:
        """The data's centre, and a map under which all of them lie within the unit ball."""
        x = self.model.observed.sample.x
        values, vectors = np.linalg.eigh(np.cov(x.T))
        turn = vectors / np.sqrt(values.clip(1e-10))
        return x.mean(axis=0), turn / np.linalg.norm((x - x.mean(axis=0)) @ turn, axis=1).max()

    @cached_property
    def _ordered(self) -> Array:
        """Some of the rows, with each input sorted."""
        x = self.model.observed.sample.x
        return np.sort(x[:: len(x) // 500 + 1], axis=0)

    @cached_property
    def _gaps(self) -> list[Array]:
        """With one input: stretches without rows that are wide, and far wider than is usual."""
        few = self._ordered[:, 0]
        if max((few[1:] - few[:-1]).max(), 0.5 + few[0], 0.5 - few[-1]) < _GAP:
            return []
        x = np.unique(self.model.observed.sample.x)
        widths = np.diff(x)
        return [x[k : k + 2] for k in np.flatnonzero(widths > max(_GAP, 10 * np.median(widths)))]

    def at(self, points: Array) -> None:
        varied = self.schema.varied
        beyond = [self.beyond(k, column) for k, column in zip(varied, points.T, strict=False)]
        if self.schema.summed or np.isnan(points).any():
            return
        if len(varied) == 1:
            for gap in self._gaps:
                if (np.abs(points - gap.mean()) < 0.3 * np.ptp(gap)).any():
                    warn(
                        f"The question lies in a gap: no row has {self.schema.names[varied[0]]} "
                        f"from {self._between(varied[0], gap)}. Whatever the curve does there "
                        "alone is outside the intervals."
                    )
        elif not any(beyond):
            centre, turn = self._cloud
            if np.linalg.norm((points - centre) @ turn, axis=1).max() > 2:
                warn(
                    "The question lies outside the data: each input is in range, but no row "
                    "combines them in this way."
                )

    def along(self, order: Order) -> None:
        """One length scale cannot serve both the crowded end of an input and its long tail."""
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
