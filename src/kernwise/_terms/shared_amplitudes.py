"""The prior on the amplitudes of many terms, learnt from them all by empirical Bayes.

Under a fixed prior, terms with no effect would explain away the noise, or else many faint terms
would be taken to have no effect.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernwise._terms.table import SettingTable, log_amplitude_prior
from kernwise._types import Array

_WIDTH = 0.5  # the standard deviation of each normal component, in the log amplitude
_HELD = 2.0  # the weight of the starting prior, as a number of terms
_STEPS = 40


def _start(grid: Array, count: int) -> Array:
    """Return the starting prior on a grid of log amplitudes, for ``count`` terms.

    It is flat in the logarithm below 1 / count, and about 1 / count as high at an amplitude of one.
    """
    falling = 1 / (1 + count * np.exp(grid)) + 1 / count
    density = falling * (1 + np.exp(-grid)) * np.exp(log_amplitude_prior(grid))
    return density / density.sum()


class SharedAmplitudes(NamedTuple):
    grid: Array  # of log amplitudes
    density: Array

    @staticmethod
    def start(grid: Array, count: int) -> "SharedAmplitudes":
        return SharedAmplitudes(grid, _start(grid, count))

    def __call__(self, log_amplitude: Array) -> Array:
        """Return the log prior at these log amplitudes."""
        return np.interp(log_amplitude, self.grid, np.log(self.density))

    def _likelihood(self, table: SettingTable) -> Array:
        """Return each grid amplitude's likelihood, from a table made under this prior."""
        own = table.log_amplitudes[0]
        logs = np.log(table.weights.sum(axis=0)) - self(own)
        return np.exp(np.interp(self.grid, own, logs - logs.max()))

    def learnt(self, tables: Sequence[SettingTable]) -> "SharedAmplitudes":
        """Fit a mixture of normal components and the starting prior to the tables, by EM."""
        bumps = np.exp(-(((self.grid - self.grid[:, None]) / _WIDTH) ** 2) / 2)
        start = _start(self.grid, len(tables))
        parts = np.vstack([bumps / bumps.sum(axis=1, keepdims=True), start])
        fits = np.array([*map(self._likelihood, tables)]) @ parts.T
        shares, held = np.append(start, 1.0) / 2, _HELD * (np.arange(len(parts)) == len(start))
        for _ in range(_STEPS):
            shares = (shares * (1 / (fits @ shares) @ fits) + held) / (len(tables) + _HELD)
        return SharedAmplitudes(self.grid, shares @ parts)
