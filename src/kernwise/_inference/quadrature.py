"""Rules for integrals over the unit cube, for any weight function."""

import math
from collections.abc import Callable
from functools import cache, partial, reduce

import numpy as np

from kernwise._types import Array

Weight = Callable[[Array], Array]
_ORDER = 6
_MOST_PANELS = 4000


@cache
def _gauss(order: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def _panels(edges: Array, order: int = _ORDER) -> tuple[Array, Array]:
    nodes, weights = _gauss(order)
    widths = np.diff(edges)[:, None]
    return edges[:-1, None] + widths * nodes, widths * weights


def line_rule(panels: int, weight: Weight) -> tuple[Array, Array]:
    """Return the nodes and weights of a composite Gauss rule for f times ``weight`` on [0, 1].

    The weight is integrated on finer panels of its own, which are split wherever it jumps or
    spikes. Each node then carries the integral of the weight times its interpolating polynomial.
    """
    edges = np.linspace(0, 1, panels * max(512 // panels, 1) + 1)
    for _ in range(44):
        nodes, sizes = _panels(edges)
        masses = weight(nodes.reshape(-1, 1)).reshape(nodes.shape) * sizes
        # Simpson's rule sees a jump near a panel's end, where Gauss's has no node.
        checks = edges[:-1, None] + np.diff(edges)[:, None] * np.array([1e-9, 0.5, 1 - 1e-9])
        simpson = (
            weight(checks.clip(1e-300, 1 - 1e-16).reshape(-1, 1)).reshape(-1, 3)
            @ [1 / 6, 2 / 3, 1 / 6]
            * np.diff(edges)
        )
        rough = np.abs(simpson - masses.sum(axis=1)) > 1e-11 * np.abs(masses).sum()
        rough &= np.diff(edges) > 1e-13
        if not rough.any() or len(edges) > _MOST_PANELS + panels:
            break
        edges = np.sort(np.append(edges, (edges[:-1] + np.diff(edges) / 2)[rough]))
    panel = (nodes[:, _ORDER // 2] * panels).astype(np.intp).clip(max=panels - 1)
    powers = (2 * (nodes * panels - panel[:, None]) - 1)[..., None] ** np.arange(_ORDER)
    moments = np.zeros((panels, _ORDER))
    np.add.at(moments, panel, np.einsum("pn,pnk->pk", masses, powers))
    coarse = _panels(np.linspace(0, 1, panels + 1))[0]
    return coarse.reshape(-1, 1), (
        moments @ np.linalg.inv(np.vander(2 * _gauss(_ORDER)[0] - 1, increasing=True))
    ).ravel()


def _within(weight: Weight, low: float, width: float, cube: Array) -> Array:
    return weight(low + width * cube)


def broken_line_rule(panels: int, weight: Weight, cuts: Array) -> tuple[Array, Array]:
    """Apply ``line_rule`` between each pair of ``cuts``, at which f may jump."""
    edges = np.unique([0.0, *cuts[(cuts > 0) & (cuts < 1)], 1.0])
    nodes, masses = [], []
    for low, width in zip(edges, np.diff(edges), strict=False):
        own, sizes = line_rule(math.ceil(panels * width), partial(_within, weight, low, width))
        nodes.append(low + width * own)
        masses.append(width * sizes)
    return np.vstack(nodes), np.concatenate(masses)


def sobol(inputs: int, count: int, seed: int) -> Array:
    """Return at least ``count`` scrambled Sobol points, rounded up to a power of two."""
    from scipy.stats import qmc

    return qmc.Sobol(inputs, rng=seed).random_base2(int(np.ceil(np.log2(count))))


def box_rule(inputs: int, count: int, seed: int) -> tuple[Array, Array]:
    """About ``count`` nodes: a tensor Gauss rule, or Sobol points past three inputs."""
    if inputs > 3:
        half = sobol(inputs, max(count // 2, 1), seed)
        return np.vstack([half, 1 - half]), np.full(2 * len(half), 0.5 / len(half))
    side = max(round(count ** (1 / inputs)), 2)
    order = min(side, 16)
    nodes, weights = (part.ravel() for part in _panels(np.linspace(0, 1, side // order + 1), order))
    points = np.stack(np.meshgrid(*[nodes] * inputs, indexing="ij"), axis=-1).reshape(-1, inputs)
    return points, reduce(np.multiply.outer, [weights] * inputs).ravel()


def _low_powers(points: Array) -> Array:
    centred = points - 0.5
    return np.hstack([np.ones((len(points), 1)), centred, centred**2])


def weighted_box_rule(inputs: int, count: int, weight: Weight, seed: int) -> tuple[Array, Array]:
    """Return the nodes of ``box_rule``, with weights for a ``weight`` that need not be smooth.

    The weight alone is cheap, so its low moments come from a far finer rule, and the nodes are
    adjusted to match. The level of f, which is often most of an integral, then adds no error.
    """
    points, sizes = box_rule(inputs, count, seed)
    masses, powers = sizes * weight(points), _low_powers(points)
    other, other_sizes = box_rule(inputs, 2 * count, seed + 1)
    wanted = (other_sizes * weight(other)) @ _low_powers(other)
    if np.abs(wanted - masses @ powers).max() > 1e-9 * np.abs(masses).sum() or not masses.any():
        fine = sobol(inputs, max(2**20 // max(inputs // 4, 1), 2 * count), seed)
        wanted = weight(fine) @ _low_powers(fine) / len(fine)
    room = np.abs(masses) if masses.any() else sizes
    correction = np.linalg.lstsq(powers.T * room @ powers, wanted - masses @ powers)[0]
    masses = masses + room * (powers @ correction)
    used = (masses != 0) | (np.arange(len(masses)) == 0)
    return points[used], masses[used]
