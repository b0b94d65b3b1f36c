"""A family's likelihood as a quadratic about one fit: the rows of one step of Fisher scoring."""

from dataclasses import dataclass, replace

import numpy as np

from kernwise._families.contract import Predictor
from kernwise._families.response import Response, offset_of
from kernwise._io.rows import Block, Sums
from kernwise._types import Array

_OVERSTATED = 2.0  # a squared residual over its deviance
_LEAST_WEIGHT = 1e-12  # of a typical one


@dataclass(frozen=True, eq=False)
class Linearised:
    """Raising a row's weight while keeping its pull changes the steps, and not where they end."""

    response: Response
    predictor: Predictor
    spread: Predictor | None  # the variance of each row's random effects
    unit: float  # a typical weight, by which all are divided
    for_tuning: bool = False
    cautious: bool = False

    def _spread(self, block: Block) -> Array | None:
        return None if self.spread is None else self.spread(block)

    def _observed(self, block: Block, predictor: Array, residual: Array, weight: Array) -> Array:
        """Each row's own curvature over its expected one, where that is more."""
        step = 1e-5 * np.minimum(weight**-0.5, 1 + np.abs(predictor))
        moved, its_weight = self.response.working(block, predictor + step, self._spread(block))
        return np.clip((residual - moved * its_weight / weight) / step, 1.0, 1e6)

    def _tempered(self, block: Block, predictor: Array, residual: Array, weight: Array) -> Array:
        """By how much to raise the weights of rare events, keeping their pull.

        Their quadratics promise far more than the whole of their deviance for a spike at each.
        """
        deviance = self.response.deviance(block, predictor) * self.response.weight_of(
            block, predictor
        )
        promised = weight * residual**2 / np.maximum(deviance, 1.0)
        return np.where(promised > _OVERSTATED, promised, 1.0)

    def _working(self, block: Block, predictor: Array) -> tuple[Array, Array]:
        residual, weight = self.response.working(block, predictor, self._spread(block))
        if not (self.for_tuning or self.cautious):
            return residual, weight
        raised = self._observed if self.cautious else self._tempered
        factor = raised(block, predictor, residual, weight)
        return residual / factor, weight * factor

    def __call__(self, block: Block) -> Block:
        own = self.predictor(block)
        residual, weight = self._working(block, own + offset_of(block))
        floored = np.maximum(weight / self.unit, _LEAST_WEIGHT)
        residual = residual * (weight / self.unit / floored)
        # A count's weight says how much it matters, and does not change its variance.
        excess = block.weight if self.response.distribution.whole else None
        return replace(
            block, y=own + residual, weight=floored, size=None, offset=None, excess=excess
        )

    def step_sums(self, new: Predictor, block: Block) -> Sums:
        """The squared length of a step; and by how much its gain falls short of the forecast."""
        old = self.predictor(block) + offset_of(block)
        step = new(block) + offset_of(block) - old
        residual, weight = self._working(block, old)
        before, after = (
            self.response.log_density(block, at, self._spread(block)) for at in (old, old + step)
        )
        gain = self.response.weight_of(block, old) @ (after - before)
        shortfall = weight @ (step * (residual - step / 2)) - gain
        return (np.array([weight @ step**2, shortfall]) / self.response.variance,)
