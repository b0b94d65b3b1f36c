"""The prior on the amplitudes of many terms, which is learnt from them all.

Under a fixed one, idle terms would explain away the noise, or many faint ones be taken for idle.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernwise._terms.table import SettingTable, log_amplitude_prior
from kernwise._types import Array

_WIDTH = 0.5  # of each bump of the prior, in the log amplitude
_HELD = 2.0  # terms that the starting prior is worth
_STEPS = 40


def _start(grid: Array, count: int) -> Array:
    """Even in the logarithm below 1 / count, and 1 / count of that at an amplitude of one."""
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
        """The log prior."""
        return np.interp(log_amplitude, self.grid, np.log(self.density))

    def _likelihood(self, table: SettingTable) -> Array:
        """Of each amplitude, from a table that was weighed under this prior."""
        own = table.log_amplitudes[0]
        logs = np.log(table.weights.sum(axis=0)) - self(own)
        return np.exp(np.interp(self.grid, own, logs - logs.max()))

    def learnt(self, tables: Sequence[SettingTable]) -> "SharedAmplitudes":
        """The likeliest mixture of bumps and the starting prior, by the EM algorithm."""
        bumps = np.exp(-(((self.grid - self.grid[:, None]) / _WIDTH) ** 2) / 2)
        start = _start(self.grid, len(tables))
        parts = np.vstack([bumps / bumps.sum(axis=1, keepdims=True), start])
        fits = np.array([*map(self._likelihood, tables)]) @ parts.T
        shares, held = np.append(start, 1.0) / 2, _HELD * (np.arange(len(parts)) == len(start))
        for _ in range(_STEPS):
            shares = (shares * (1 / (fits @ shares) @ fits) + held) / (len(tables) + _HELD)
        return SharedAmplitudes(self.grid, shares @ parts)
