"""One feature's own distribution in a bag: the share of its points above each of some knots.

A share is the mean of a ramp that climbs from one knot to the next, so it is a mean embedding too,
and can be summed over blocks of rows.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from kernwise._io.bags import codes_of
from kernwise._io.rows import Block, Sums
from kernwise._saving import saved
from kernwise._types import Array

_QUANTILES, _EVEN = 32, 12  # gaps between knots: at the points' quantiles, and evenly spaced
_DRAWS, _EXTREMES = 8, (16, 128)
# The columns of ``OrderMap``: the lower extremes, then the order statistics, then the upper.
ORDERS = tuple(range(_DRAWS + 2 * len(_EXTREMES)))
TAILS = ORDERS[: len(_EXTREMES)] + ORDERS[-len(_EXTREMES) :]


def knots_for(values: Array, low: float, high: float) -> Array:
    """Return knots for a feature whose bulk is from ``low`` to ``high``, excluding wild values."""
    distinct, reach = np.unique(values), 2 * (high - low)
    first, last = max(distinct[0], low - reach), min(distinct[-1], high + reach)
    if len(distinct) > _QUANTILES + _EVEN:
        distinct = np.concatenate(
            [
                np.quantile(values, np.arange(1, _QUANTILES) / _QUANTILES),
                np.linspace(low, high, _EVEN + 1),
                [first, (first + low) / 2, (high + last) / 2, last],
            ]
        )
    knots = np.sort(distinct.clip(first, last))
    return knots[np.append(True, np.diff(knots) > 1e-9 * (last - first))]


@saved("ramp map")
@dataclass(frozen=True, eq=False)
class RampMap:
    """Coordinates that are linear in the distribution, with Cramér's distance between bags."""

    column: int
    knots: Array

    @property
    def gaps(self) -> Array:
        """The gaps between the knots, as shares of their range."""
        return np.diff(self.knots) / np.ptp(self.knots)

    def _cells(self, x: Array) -> tuple[Array, Array]:
        """Return the index of the ramp that each point is on, and its height there, from 0 to 1."""
        place = np.interp(x[:, self.column], self.knots, np.arange(len(self.knots)))
        cells = np.minimum(place.astype(np.intp), len(self.knots) - 2)
        return cells, place - cells

    def sums(self, block: Block) -> Sums:
        (cells, height), width = self._cells(block.x), len(self.knots)
        places, size = codes_of(block) * width + cells, block.clusters * width
        at_knots = np.bincount(places, block.weighted(1 - height), size)
        at_knots += np.bincount(places + 1, block.weighted(height), size)
        return (at_knots.reshape(-1, width)[:, :0:-1].cumsum(axis=1)[:, ::-1],)

    def finish(self, means: Array) -> Array:
        return means.clip(0, 1)

    def coordinates(self, raw: Array) -> Array:
        return raw * np.sqrt(self.gaps)

    def influence(self, x: Array, raw: Array, codes: Array) -> Array:
        cells, height = self._cells(x)
        ramps = ((cells + height)[:, None] - np.arange(len(self.gaps))).clip(0, 1)
        return self.coordinates(ramps - raw[codes])


def _binomial(draws: int, chance: Array) -> Array:
    """Return the binomial probabilities of ``draws`` successes, one fewer, and so on to none."""
    return np.array(
        [comb(draws, k) * chance**k * (1 - chance) ** (draws - k) for k in range(draws, -1, -1)]
    )


@saved("order map")
@dataclass(frozen=True, eq=False)
class OrderMap(RampMap):
    """Expected order statistics of draws from the bag: quantiles that are smooth in its shares.

    Each is the integral, along the feature, of the chance that it lies above.
    """

    def coordinates(self, raw: Array) -> Array:
        above = [
            *(raw**draws for draws in reversed(_EXTREMES)),
            *_binomial(_DRAWS, raw)[:-1].cumsum(axis=0),
            *(1 - (1 - raw) ** draws for draws in _EXTREMES),
        ]
        return (np.array(above) @ self.gaps).T

    def influence(self, x: Array, raw: Array, codes: Array) -> Array:
        bags, codes = np.unique(codes, return_inverse=True)
        shares = raw[bags]
        rates = self.gaps * np.array(
            [
                *(draws * shares ** (draws - 1) for draws in reversed(_EXTREMES)),
                *(_DRAWS * _binomial(_DRAWS - 1, shares)),
                *(draws * (1 - shares) ** (draws - 1) for draws in _EXTREMES),
            ]
        )
        at_tops = rates.cumsum(axis=2) - np.vecdot(rates, shares)[..., None]
        cells, height = self._cells(x)
        return (at_tops[:, codes, cells] - (1 - height) * rates[:, codes, cells]).T
