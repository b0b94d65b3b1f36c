"""The prior of a random effect: a covariance for each group's intercept and slopes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernwise._saving import saved
from kernwise._terms.prior import Effort, Evidence, Prior, Root
from kernwise._terms.table import Setting, SettingTable, log_amplitude_prior, scan

_CORRELATION = 3.0  # the bound on the atanh of a partial correlation


@dataclass(frozen=True, eq=False)
class Marginals:
    """One table for each covariance parameter, with the others at their best values.

    Each table's ``log_amplitudes`` hold the values of its parameter.
    """

    tables: list[SettingTable]

    @property
    def best(self) -> Setting:
        return Setting(tuple(table.best.log_amplitude for table in self.tables))

    @property
    def total(self) -> float:
        return self.tables[-1].total

    def draw(self, count: int) -> list[Setting]:
        """Draw settings as a Latin hypercube over the parameters."""
        rng = np.random.default_rng(0)
        each = [rng.permutation([s.log_amplitude for s in t.draw(count)]) for t in self.tables]
        return [Setting(tuple(row)) for row in np.transpose(each).tolist()]


@saved("random prior")
@dataclass(frozen=True)
class RandomPrior(Prior):
    """A full covariance.

    A shape holds the log standard deviations, then the atanh of each partial correlation.
    """

    size: int

    centres = False

    @property
    def start(self) -> Setting:
        return Setting((-0.7,) * self.size + (0.0,) * math.comb(self.size, 2))

    def root(self, shape: tuple[float, ...], basis: Any) -> Root:
        lower, partials = np.eye(self.size), iter(np.tanh(shape[self.size :]))
        for row in range(self.size):
            for column in range(row):
                partial = next(partials)
                lower[row, column] = partial * lower[row, row]
                lower[row, row] *= math.sqrt(1 - partial**2)
        return Root(np.exp(shape[: self.size])[:, None] * lower)

    def _marginal(self, evidence: Evidence, shape: tuple[float, ...], k: int) -> SettingTable:
        def score(value: float) -> float:
            log_prior = log_amplitude_prior(np.array(value))
            if k >= self.size:  # a uniform prior on the correlation
                log_prior = -2 * np.log(np.cosh(value))
            setting = Setting((*shape[:k], value, *shape[k + 1 :]))
            return evidence.at(setting) + float(log_prior) * evidence.averaged

        correlations = np.linspace(-_CORRELATION, _CORRELATION, 601)
        grid = evidence.log_amplitudes(80.0) if k < self.size else correlations
        return SettingTable(
            [k], grid[None], scan(score, shape[k], grid, -math.inf)[None], np.zeros(1)
        )

    def weigh(
        self, evidence: Evidence, basis: Any, current: Setting, earlier: Any, effort: Effort
    ) -> Marginals:
        shape, tables = current.shape, []
        for k in range(len(shape)):
            tables.append(self._marginal(evidence, shape, k))
            shape = (*shape[:k], tables[-1].best.log_amplitude, *shape[k + 1 :])
        return Marginals(tables)
