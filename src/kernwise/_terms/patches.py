"""A basis for a surface within a sum: a plane, and interpolation between well-spread nodes.

Each coefficient after the plane's is the surface's value at one node, so a kernel is a prior on
them as it is for splines.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from kernwise._design.periods import Period
from kernwise._kernels.stationary import Stationary
from kernwise._saving import saved
from kernwise._terms.basis import Basis
from kernwise._types import Array

_NU = 2.5  # the smoothness of the interpolating kernel, which is a product over the inputs
_LENGTH = 6.0  # its length scale, in distances between nodes
# The most nodes over all levels, and the most that any level is allowed regardless.
_MOST_NODES, _MOST_EACH = 1600, 128
_POOL = 4000  # rows from which nodes are taken
_EMPTY = 0.4  # the factor on a candidate's distance to the nodes, if the candidate is not a row


def _gaps(a: Array, b: Array, cyclic: Array) -> Array:
    gaps = np.abs(a - b)
    return np.where(cyclic, np.minimum(gaps, 1 - gaps), gaps)


def spread_nodes(places: Array, count: int, cyclic: Array) -> Array:
    """Choose nodes by farthest-point sampling, mostly among the rows and some beyond them."""
    from scipy.stats import qmc

    rows = np.unique(places[:: len(places) // _POOL + 1], axis=0)
    beyond = (qmc.Sobol(len(cyclic), rng=0).random(512) - 0.5) * np.where(cyclic, 1.0, 1.4)
    pool, worth = np.vstack([rows, beyond]), np.repeat([1.0, _EMPTY**2], [len(rows), len(beyond)])
    nearest, chosen = np.full(len(pool), np.inf), [0]
    for _ in range(min(count, len(rows) + count // 4) - 1):
        nearest = np.minimum(nearest, (_gaps(pool, pool[chosen[-1]], cyclic) ** 2).sum(axis=1))
        far = nearest * worth
        # Rows on a grid tie for the farthest. Taking the first keeps rounding out of the choice.
        chosen.append(int((far >= (1 - 1e-9) * far.max()).argmax()))
    return pool[chosen]


@saved("patches")
@dataclass(frozen=True, eq=False)
class Patches(Basis):
    """A plane plus kernel interpolation between nodes, on the scaled inputs or their phases."""

    inputs: tuple[int, ...]
    periods: tuple[Period | None, ...]
    nodes: Array  # (nodes, inputs)

    @property
    def columns(self) -> tuple[int, ...]:
        return self.inputs

    @property
    def plane(self) -> int:
        """How many coefficients come before the nodes': a one, and a line in each input."""
        return 1 + len(self.columns)

    @property
    def size(self) -> int:
        return self.plane + len(self.nodes)

    @property
    def cyclic(self) -> Array:
        return np.array([period is not None for period in self.periods])

    @property
    def straight(self) -> Array:
        return np.eye(self.size, self.plane)[:, 1:][:, ~self.cyclic]

    def seams(self, column: int, low: float, high: float) -> Array:
        period = self.periods[self.columns.index(column)]
        step = len(self.nodes) ** (-1 / len(self.columns)) / 2
        return np.arange(low, high, step * (period.scaled_length if period else 1))

    def finer(self, data: Array, levels: int) -> "Patches | None":
        if 2 * len(self.nodes) > max(_MOST_NODES // levels, _MOST_EACH):
            return None
        nodes = spread_nodes(self.along(data), 2 * len(self.nodes), self.cyclic)
        return replace(self, nodes=nodes) if len(nodes) > len(self.nodes) else None

    def along(self, x: Array) -> Array:
        """Map points to the nodes' scale, (rows, inputs): periodic inputs become phases."""
        pairs = zip(self.columns, self.periods, strict=True)
        return np.column_stack([p.phase(x[:, k])[0] if p else x[:, k] for k, p in pairs])

    def _kernel(self, k: int, places: Array, order: int) -> Array:
        length = min(_LENGTH * len(self.nodes) ** (-1 / len(self.columns)), 1.5)
        nodes, places = self.nodes[:, k, None], places[:, None]
        if self.periods[k] is None:
            return Stationary(_NU, np.array([length])).matrix(places, nodes, (order,))
        kernel = Stationary(_NU, np.array([min(length, 0.25)]))  # negligible after three periods
        return np.sum([kernel.matrix(places, nodes + t, (order,)) for t in range(-3, 4)], axis=0)

    @cached_property
    def _cardinal(self) -> Array:
        factors = [self._kernel(k, column, 0) for k, column in enumerate(self.nodes.T)]
        matrix = np.prod(factors, axis=0) + 1e-11 * np.eye(len(self.nodes))
        return cho_solve(cho_factor(matrix), np.eye(len(matrix)))

    def factor(self, column: int, x: Array, order: int) -> Array:
        k = self.columns.index(column)
        period, found = self.periods[k], np.zeros((len(x), self.size))
        places, rate = period.phase(x) if period else (x, 1.0)
        found[:, : self.plane] = order == 0
        found[:, 1 + k] = 0.0 if period or order > 1 else 1.0 if order else x
        found[:, self.plane :] = self._kernel(k, places, order) * np.reshape(rate**order, (-1, 1))
        return found

    def finish(self, product: Array) -> Array:
        values = product[..., self.plane :] @ self._cardinal
        return np.concatenate([product[..., : self.plane], values], axis=-1)
