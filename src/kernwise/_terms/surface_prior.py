"""The prior of a surface within a sum, and the search of its length scales."""

import itertools
import math
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import orth

from kernwise._kernels.stationary import Stationary
from kernwise._saving import saved
from kernwise._terms.curve_prior import PROBE_LENGTHS
from kernwise._terms.curve_roots import on_circle
from kernwise._terms.patches import Patches
from kernwise._terms.prior import Effort, Evidence, Prior, Root, cholesky_root, variance_beyond
from kernwise._terms.surface import log_length_prior, usual_length
from kernwise._terms.table import Setting, SettingTable
from kernwise._types import Array

_QUANTILES = 100  # quantiles that represent a column's distribution
_STEPS = (-1.4, -0.7, -0.35, 0.35, 0.7, 1.4)  # trial steps in a log length scale


@saved("surface shape")
class SurfaceShape(NamedTuple):
    nu: float
    lengths: tuple[float, ...]


def quantiles_of(places: Array) -> Array:
    return np.quantile(places, (np.arange(_QUANTILES) + 0.5) / _QUANTILES, axis=0)


def _shortest(basis: Patches) -> float:
    return 0.5 * len(basis.nodes) ** (-1 / len(basis.columns))


@saved("surface prior")
@dataclass(frozen=True, eq=False)
class SurfacePrior(Prior):
    smoothnesses: tuple[float, ...]
    lengths: tuple[float, ...] | None  # the length scales, if the user fixed them
    lined: bool  # whether an amplitude counts only what is beyond a plane
    covered: tuple[tuple[int, ...], ...]  # sets of its inputs whose effect other terms hold
    quantiles: Array  # of each input, on the scale of the nodes
    _roots: dict[tuple[SurfaceShape, int], Root] = field(default_factory=dict, init=False)

    flexible = True

    @property
    def start(self) -> Setting:
        inputs = self.quantiles.shape[1]
        lengths = self.lengths or (usual_length(inputs),) * inputs
        return Setting(SurfaceShape(self.smoothnesses[0], lengths))

    def _covariance(self, shape: SurfaceShape, basis: Patches) -> Array:
        def spread(k: int, values: Array) -> Array:
            return (on_circle(values) if basis.periods[k] else values[:, None]) / shape.lengths[k]

        def kernel(a: Array, b: Array) -> Array:
            return Stationary(shape.nu, np.ones(a.shape[1])).matrix(a, b)

        nodes = [spread(k, column) for k, column in enumerate(basis.nodes.T)]
        if not self.covered:
            return kernel(np.hstack(nodes), np.hstack(nodes))
        # An analysis of variance: each input's kernel is a constant, plus a part with mean zero.
        parts = []
        for k, own in enumerate(nodes):
            data = spread(k, self.quantiles[:, k])
            means, level = kernel(own, data).mean(axis=1), kernel(data, data).mean()
            parts.append((level, kernel(own, own) - means - means[:, None] + level))
        whole = reduce(np.multiply, (level + centred for level, centred in parts))
        elsewhere = {
            subset
            for inputs in self.covered
            for count in range(len(inputs) + 1)
            for subset in itertools.combinations(sorted(inputs), count)
        }
        for subset in elsewhere:
            whole -= math.prod(pair[k in subset] for k, pair in enumerate(parts))
        return whole

    def root(self, shape: SurfaceShape, basis: Patches) -> Root:
        key = shape, basis.size
        if key not in self._roots:
            if len(self._roots) * basis.size**2 > 4e6:
                self._roots.clear()
            values = cholesky_root(self._covariance(shape, basis))
            plane = basis.nodes[:, ~basis.cyclic & self.lined]
            variance = variance_beyond(values, orth(np.column_stack([np.ones(len(plane)), plane])))
            self._roots[key] = Root(np.pad(values, ((basis.plane, 0), (0, 0))), variance)
        return self._roots[key]

    def smoothness(self, shape: SurfaceShape) -> float:
        return shape.nu

    def weigh(
        self, evidence: Evidence, basis: Patches, current: Setting, earlier: Any, effort: Effort
    ) -> SettingTable:
        """Climb along each log length scale in turn, and return the table around the maximum."""
        best, inputs, thorough = current.shape, len(basis.columns), effort is not Effort.DRAFT
        directions = [] if self.lengths else [*np.eye(inputs), np.ones(inputs)]

        def about(
            centre: SurfaceShape, moves: list[Array], steps: tuple[float, ...]
        ) -> SettingTable:
            logs = [np.log(centre.lengths) + step * move for move in moves for step in steps]
            kept = [r for r in logs if math.log(_shortest(basis)) <= r.min() and r.max() < 3.5]
            lengths = [centre.lengths, *(tuple(np.exp(row).round(9).tolist()) for row in kept)]
            nus = self.smoothnesses if thorough else (centre.nu,)
            priors = {own: log_length_prior(np.log(own))[0] for own in lengths}
            return evidence.table(
                {SurfaceShape(nu, own): priors[own] for own in priors for nu in nus}
            )

        climbs = {Effort.AGAIN: 0, Effort.DRAFT: 1, Effort.FULL: 2 if inputs <= 3 else 1}[effort]
        for direction in directions[::-1] * climbs:
            best = about(best, [direction], _STEPS).best.shape
        return about(best, directions, _STEPS[1:-1])

    def probes(self, basis: Patches) -> list[Array]:
        lengths = (length for length in PROBE_LENGTHS if length >= _shortest(basis))
        shapes = (SurfaceShape(2.5, (length,) * len(basis.columns)) for length in lengths)
        return [self.root(shape, basis).matrix for shape in shapes]

    def is_crowded(self, basis: Patches, setting: Setting, edf: float, rows: int) -> bool:
        return rows > len(basis.nodes) and edf > len(basis.nodes) / 3
