"""A surface over the unit cube, and the limits that a place on it must meet."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn, Protocol

import numpy as np

from kernwise._kernels.questions import Question
from kernwise._types import Array

EDGE = 1e-9
_RIM = 0.03  # of the cube: so near to where there are no data, a point is at an edge


class Limits(Protocol):
    """Bounds on other responses. A bound's *margin* is above zero where it is met."""

    def margins(self, points: Array) -> tuple[Array, Array]:
        """The estimates and their standard errors, each of shape (bounds, points)."""

    def rises(self, starts: Array, ends: Array) -> tuple[Array, Array]:
        """The same of how much the margins rise from some points to others."""

    def reach(self, level: float) -> Array:
        """How many standard errors make an interval: (bounds, 1)."""

    def refuse(self, nearest: Array) -> NoReturn:
        """Say that no place meets them, and how near one came."""


@dataclass(frozen=True, eq=False)
class Landscape:
    """``ask(points, axes)`` is the surface, differentiated once along each of the axes.

    If it has several ``levels``, a point has one more coordinate, which numbers them from 0 to 1.
    """

    ask: Callable[[Array, tuple[int, ...]], Question]
    inputs: int
    differentiable: bool
    detail: int  # grid points that resolve it along one input
    allowed: Callable[[Array], Array] | None = None  # which points count, unless all do
    rows: Array | None = None  # some that do
    levels: int = 1
    limits: Limits | None = None

    def lifted(self, points: Array, level: int) -> Array:
        """With a level's coordinate."""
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
        """Points that cover what is allowed of the cube, without a level."""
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
    """Spread over a cube and a little beyond, so that some lie on its faces."""
    from scipy.stats import qmc

    return (qmc.Sobol(inputs, rng=seed).random(count) * 1.1 - 0.05).clip(0, 1)
