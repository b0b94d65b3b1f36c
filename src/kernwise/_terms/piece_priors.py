"""The priors of a sum's pieces, as roots of the covariance of their coefficients."""

import itertools
import math
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, lapack, orth

from kernwise._kernels.respacing import Respacing
from kernwise._kernels.stationary import Stationary
from kernwise._terms.curve import Curve, Prior
from kernwise._terms.patches import Patches
from kernwise._terms.splines import Splines
from kernwise._terms.surface import Surface
from kernwise._types import Array

_SMALL = 100  # coefficients
_QUANTILES = 100  # that stand for a column's values


class Root(NamedTuple):
    """Of a kernel with unit variance."""

    matrix: Array
    variance: float  # beyond what is free. An amplitude is the root of this part.


def _root(covariance: Array) -> Array:
    limit = 2e-15 * covariance.diagonal().max()
    factor, pivots, rank, _ = lapack.dpstrf(covariance, tol=limit, lower=True)
    return np.tril(factor[:, :rank])[np.argsort(pivots)]


def _variance_beyond(root: Array, free: Array) -> float:
    span = orth(free)
    rest = root - span @ (span.T @ root)
    return max(float(np.vdot(rest, rest)) / len(rest), 1e-9)


def _on_circle(phases: Array, focus: Respacing | None = None) -> Array:
    """Points whose distance is a difference in phase, where that is small."""
    if focus is not None:  # a Möbius map, which magnifies the centre as much as on a line
        zoom = Respacing(0.0, focus.width).derivative(np.zeros(1))
        phases = np.arctan(zoom * np.tan(np.pi * (phases - focus.centre))) / np.pi
    return np.column_stack([np.cos(2 * np.pi * phases), np.sin(2 * np.pi * phases)]) / (2 * np.pi)


def _curve_root(prior: Prior, basis: Splines, lined: bool, whole: bool) -> Root:
    """Unless ``whole``, it leaves out the coefficients that no row reaches."""
    used = np.ones(basis.size, bool) if whole else basis.inside
    if basis.joined:
        circle = _on_circle(basis.nodes, prior.focus)
        part = _root(Stationary(prior.nu, np.full(2, prior.length)).matrix(circle, circle))
    else:
        each = [basis.nodes[used & (stretch > 0), None] for stretch in basis.steps().T]
        part = block_diag(*(_root(prior.kernel.matrix(nodes, nodes)) for nodes in each))
        if len(each) > 1:  # the leading columns must serve every stretch
            part = part[:, np.argsort(-np.abs(part).max(axis=0), kind="stable")]
    root = np.zeros((basis.size, part.shape[1]))
    root[used] = part
    if whole and len(outer := np.flatnonzero(~basis.inside)):
        # A wide cell averages its coefficients, which would lose some of the kernel's variance.
        root[outer] /= np.linalg.norm(basis.at(basis.nodes[outer]) @ root, axis=1)[:, None]
    free = np.hstack([basis.steps(), basis.lines()]) if lined else basis.constant[:, None]
    return Root(root, _variance_beyond(root[basis.inside], free[basis.inside]))


# Each cache holds some tens of megabytes at most.
_small_root, _large_root = lru_cache(1024)(_curve_root), lru_cache(32)(_curve_root)


@dataclass(frozen=True, eq=False)
class CurvePriors:
    curve: Curve
    finest: float  # the gap between the input's values
    lined: bool  # whether an amplitude counts only what is beyond straight lines

    @property
    def start(self) -> Prior:
        length = 0.3 if self.curve.free_scale else float(self.curve.kernel.length_scale[0])
        return Prior(self.curve.smoothnesses[0], length)

    def root(self, prior: Prior, basis: Splines, whole: bool = False) -> Root:
        if basis.size > 3 * _SMALL:
            return _curve_root(prior, basis, self.lined, whole)
        cached = _small_root if basis.size < _SMALL else _large_root
        return cached(prior, replace(basis, column=0), self.lined, whole)


class Scales(NamedTuple):
    """A surface's prior."""

    nu: float
    lengths: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class SurfacePriors:
    surface: Surface
    lined: bool
    covered: tuple[frozenset[int], ...]  # sets of its inputs whose effect other terms hold
    quantiles: Array  # of each input, on the scale of the nodes
    _roots: dict[tuple[Scales, int], Root] = field(default_factory=dict, init=False)

    @staticmethod
    def quantiles_of(places: Array) -> Array:
        return np.quantile(places, (np.arange(_QUANTILES) + 0.5) / _QUANTILES, axis=0)

    @property
    def start(self) -> Scales:
        lengths = self.surface.kernel.length_scale
        usual = np.full(len(lengths), 0.3 * math.sqrt(len(lengths)))
        chosen = usual if self.surface.free_scale else lengths
        return Scales(self.surface.smoothnesses[0], tuple(chosen.tolist()))

    def _covariance(self, prior: Scales, basis: Patches) -> Array:
        def spread(k: int, values: Array) -> Array:
            return (_on_circle(values) if basis.periods[k] else values[:, None]) / prior.lengths[k]

        def kernel(a: Array, b: Array) -> Array:
            return Stationary(prior.nu, np.ones(a.shape[1])).matrix(a, b)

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
        held = {
            subset
            for inputs in self.covered
            for count in range(len(inputs) + 1)
            for subset in itertools.combinations(sorted(inputs), count)
        }
        for subset in held:
            whole -= math.prod(pair[k in subset] for k, pair in enumerate(parts))
        return whole

    def root(self, prior: Scales, basis: Patches, whole: bool = False) -> Root:
        key = prior, basis.size
        if key not in self._roots:
            if len(self._roots) * basis.size**2 > 4e6:
                self._roots.clear()
            values = _root(self._covariance(prior, basis))
            plane = basis.nodes[:, ~basis.cyclic & self.lined]
            variance = _variance_beyond(values, np.column_stack([np.ones(len(plane)), plane]))
            self._roots[key] = Root(np.pad(values, ((basis.plane, 0), (0, 0))), variance)
        return self._roots[key]


@dataclass(frozen=True)
class RandomPriors:
    """A covariance by its parameters: log standard deviations, then partial correlations' atanh."""

    size: int

    @property
    def start(self) -> tuple[float, ...]:
        return (-0.7,) * self.size + (0.0,) * math.comb(self.size, 2)

    def root(self, parameters: tuple[float, ...]) -> Array:
        lower, partials = np.eye(self.size), iter(np.tanh(parameters[self.size :]))
        for row in range(self.size):
            for column in range(row):
                partial = next(partials)
                lower[row, column] = partial * lower[row, row]
                lower[row, row] *= math.sqrt(1 - partial**2)
        return np.exp(parameters[: self.size])[:, None] * lower
