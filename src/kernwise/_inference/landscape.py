"""A surface over the unit cube, and the limits that a place on it must meet."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn, Protocol

import numpy as np

from kernwise._kernels.questions import Question
from kernwise._types import Array

EDGE = 1e-9
_RIM = 0.03  # a point within this share of the cube from where there are no data is at an edge


class Limits(Protocol):
    """Bounds on other responses. A bound's *margin* is above zero where it is met."""

    def margins(self, points: Array) -> tuple[Array, Array]:
        """Return the margins' estimates and standard errors, each of shape (bounds, points)."""

    def rises(self, starts: Array, ends: Array) -> tuple[Array, Array]:
        """Return each margin's change from ``starts`` to ``ends``, and its standard error."""

    def reach(self, level: float) -> Array:
        """Return each bound's two-sided critical value at this level, shape (bounds, 1)."""

    def refuse(self, nearest: Array) -> NoReturn:
        """Raise an error that says that no point meets the limits, and describes the nearest."""


@dataclass(frozen=True, eq=False)
class Landscape:
    """A surface to maximise over the unit cube.

    ``ask(points, axes)`` gives its question, differentiated once along each of ``axes``.

    If it has several ``levels``, a point has one more coordinate, which numbers them from 0 to 1.
    """

    ask: Callable[[Array, tuple[int, ...]], Question]
    inputs: int
    differentiable: bool
    detail: int  # the number of grid points needed to resolve it along one input
    # Masks the points that may be searched; None allows all.
    allowed: Callable[[Array], Array] | None = None
    rows: Array | None = None  # data rows, as extra starting points when ``allowed`` is set
    levels: int = 1
    limits: Limits | None = None

    def lifted(self, points: Array, level: int) -> Array:
        """Append the coordinate of ``level`` to the points, if there are several levels."""
        if self.levels == 1:
            return points
        return np.column_stack([points, np.full(len(points), level / (self.levels - 1))])

    def on_level(self, level: int) -> "Landscape":
        """One level's own surface, without any limits."""
        return replace(
            self,
            ask=lambda points, axes: self.ask(self.lifted(points, level), axes),
            levels=1,
            limits=None,
        )

    def step(self, points: Array, axis: int, length: float) -> Array:
        return points + length * np.eye(points.shape[1])[axis]

    def design(self, seed: int) -> Array:
        """Return points that cover the allowed part of the cube, without a level coordinate."""
        points = self._whole(seed)
        if self.allowed is None or self.rows is None:
            return points
        points = np.vstack([points, self.rows])
        return points[self.allowed(points)]

    def at_edge(self, points: Array, axis: int, side: int) -> Array:
        edge = side * (points[:, axis] - 0.5) >= 0.5 - EDGE
        if self.allowed is None:
            return edge
        return edge | ~self.allowed(self.step(points, axis, side * _RIM))

    def _whole(self, seed: int) -> Array:
        if not self.inputs:
            return np.empty((1, 0))
        if self.inputs > 3:
            return sobol_points(self.inputs, 2048, seed)
        side = np.linspace(
            0, 1, (self.detail, min(max(41, self.detail // 16), 81), 15)[self.inputs - 1]
        )
        return np.stack(np.meshgrid(*[side] * self.inputs, indexing="ij"), axis=-1).reshape(
            -1, self.inputs
        )


def sobol_points(inputs: int, count: int, seed: int) -> Array:
    """Return Sobol points, stretched a little and clipped so that some lie on the cube's faces."""
    from scipy.stats import qmc

    return (qmc.Sobol(inputs, rng=seed).random(count) * 1.1 - 0.05).clip(0, 1)
