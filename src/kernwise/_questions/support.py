"""The region that the data cover, in the inputs that a term takes jointly."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernwise._design.schema import Schema
from kernwise._io.rows import Block
from kernwise._terms.surface import is_designed
from kernwise._types import Array

_ROWS, _HULL = 3000, 4  # the most rows that are used; the most inputs for a convex hull
_FILLED = 0.85  # data fill their box if they cover this share of what uniform rows would


class _Cloud:
    """A point is among the rows if it is near one, or within their hull and in no wide hole."""

    def __init__(self, rows: Array) -> None:
        from scipy.spatial import ConvexHull, KDTree

        rows = np.unique(rows, axis=0)
        self._tree = KDTree(rows[:: len(rows) // _ROWS + 1])
        gaps = self._tree.query(self._tree.data, 2)[0][:, 1]
        self._near, self._far = np.median(gaps) / 2, np.quantile(gaps, 0.95)
        self._faces = np.zeros((1, rows.shape[1] + 1))
        if rows.shape[1] <= _HULL and len(rows) > 2 * rows.shape[1]:
            self._faces = ConvexHull(self._tree.data, qhull_options="QJ").equations

    def __call__(self, points: Array) -> Array:
        distances = self._tree.query(points)[0]
        within = (points @ self._faces[:, :-1].T + self._faces[:, -1]).max(axis=1) <= 1e-7
        return (distances <= self._near) | (within & (distances <= self._far))


class _Hull:
    """The convex hull of a designed experiment, whose runs are far apart on purpose.

    With many inputs, the smallest ball about the centre that holds the runs is used instead.
    """

    def __init__(self, rows: Array) -> None:
        from scipy.spatial import ConvexHull, QhullError

        rows = np.unique(rows, axis=0)
        self._radius, self._faces = (
            np.linalg.norm(rows, axis=1).max(),
            np.zeros((1, rows.shape[1] + 1)),
        )
        with suppress(QhullError):  # the runs may lie in a plane
            self._faces = ConvexHull(rows).equations if rows.shape[1] <= _HULL else self._faces

    def __call__(self, points: Array) -> Array:
        within = (points @ self._faces[:, :-1].T + self._faces[:, -1]).max(axis=1) <= 1e-7
        return within & (np.linalg.norm(points, axis=1) <= self._radius + 1e-7)


def _share_of_box(rows: Array) -> float:
    from scipy.stats import qmc

    return float(_Cloud(rows)(qmc.Sobol(rows.shape[1], rng=0).random(512) - 0.5).mean())


@dataclass(frozen=True, eq=False)
class DataRegion:
    schema: Schema
    sample: Block
    _clouds: dict[tuple[int, ...], Any] = field(default_factory=dict)

    def _cloud(self, inputs: tuple[int, ...]) -> _Cloud | _Hull | None:
        """Return a membership test for the data's region in these inputs.

        Return None if the rows fill their box about as well as uniformly scattered ones would.
        """
        if inputs not in self._clouds:
            rows = self.schema.widened(self.sample.x)[:, inputs]
            if is_designed(rows):
                return self._clouds.setdefault(inputs, _Hull(rows))
            even = np.random.default_rng(0).uniform(-0.5, 0.5, (min(len(rows), _ROWS), len(inputs)))
            filled = _share_of_box(rows) >= _FILLED * _share_of_box(even)
            self._clouds[inputs] = None if filled else _Cloud(rows)
        return self._clouds[inputs]

    def __call__(self, points: Array) -> Array:
        """Return a mask of the scaled points that lie among the data, ignoring NaN columns."""
        schema, inside = self.schema, np.ones(len(points), bool)
        for term in schema.terms:
            own = [schema.place(c) for c, p in zip(term.columns, term.period, strict=True) if not p]
            inputs = tuple(k for k in own if k in schema.varied and not np.isnan(points[0, k]))
            if len(inputs) > 1 and (cloud := self._cloud(inputs)):
                inside &= cloud(points[:, inputs])
        return inside
