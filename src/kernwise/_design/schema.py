"""The roles and scales of a point fit's columns: everything between a table and a ``Block``."""

from dataclasses import dataclass

import numpy as np

from kernwise._design.axes import Axis
from kernwise._design.linear import Covariate
from kernwise._io.records import Records, Unit
from kernwise._io.rows import Block
from kernwise._types import Array


@dataclass(frozen=True, eq=False)
class Schema:
    """The *full* linear row is a one, the scaled inputs, and then the covariates' columns."""

    y: str
    level: float  # subtracted from y
    axes: tuple[Axis, ...]
    covariates: tuple[Covariate, ...]
    weights: str | None
    mean_weight: float
    cluster: str | None
    kept: tuple[int, ...]  # the places in the full row that are fitted
    blind: Array  # (full, k): directions of the full row in which the data never vary

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def varied(self) -> list[int]:
        return [k for k, axis in enumerate(self.axes) if not axis.constant]

    def widened(self, points: Array) -> Array:
        """The kernel's points, with the constant inputs put back."""
        wide = np.zeros((len(points), len(self.axes)))
        wide[:, self.varied] = points
        return wide

    @property
    def units(self) -> dict[str, Unit]:
        known = {c.name: c.unit for c in self.covariates if c.unit}
        return known | {axis.name: axis.unit for axis in self.axes}

    def full(self, records: Records) -> Array:
        """(full, rows)."""
        full = np.empty((len(self.blind), len(records)))
        full[0], start = 1.0, 1 + len(self.axes)
        for axis, row in zip(self.axes, full[1:], strict=False):
            axis.scaled(records.numbers[axis.name], out=row)
        for covariate in self.covariates:
            full[start : start + len(covariate.means)] = covariate.columns(records)
            start += len(covariate.means)
        return full

    def full_at(self, points: Array) -> Array:
        """The same at scaled points, with the covariates averaged over the data."""
        means = np.array([mean for covariate in self.covariates for mean in covariate.means])
        return np.vstack(
            [np.ones(len(points)), points.T, means[:, None].repeat(len(points), axis=1)]
        )

    def points(self, full: Array) -> Array:
        """What the kernel sees: the inputs that vary."""
        if len(self.axes) == 1:
            return full[1, :, None]
        return np.ascontiguousarray(full[[1 + k for k in self.varied]].T)

    def block(self, records: Records, clusters: tuple[str, ...]) -> Block:
        full = self.full(records)
        return Block(
            self.points(full),
            full if len(self.kept) == len(full) else full[list(self.kept)],
            records.numbers[self.y] - self.level,
            None if self.weights is None else records.numbers[self.weights] / self.mean_weight,
            None
            if self.cluster is None
            else records.categories[self.cluster].within(clusters, self.cluster),
            len(clusters),
        )

    def columns(self, points: Array) -> dict[str, Array]:
        """Scaled points, as the user's columns."""
        return {
            axis.name: axis.unit.restore(axis.unscaled(points[:, k]))
            for k, axis in enumerate(self.axes)
        }
