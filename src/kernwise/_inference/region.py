"""The extent of an optimum's confidence set on the unit cube, and what kind of set it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._inference import critical
from kernwise._inference.answers import Answering
from kernwise._inference.landscape import Landscape
from kernwise._inference.optimum import Tests
from kernwise._types import Array

_OPEN = 0.1  # a gap between accepted points that is under this share of a cycle may be chance


@dataclass(frozen=True, eq=False)
class Region:
    accepts: Callable[[Array], Array]
    low: Array
    high: Array
    members: Array  # points of the set
    filled: float  # its share of the cube
    split: bool
    pieces: Array | None = None  # (pieces, 2), along one input
    on_rim: bool = False  # whether it reaches the edge of the data, inside the cube
    cyclic: Array | bool = False  # a mask of the periodic axes, whose two ends coincide

    @property
    def spans(self) -> Array:
        """The set's intervals, with any that wraps around a cycle split in two."""
        assert self.pieces is not None
        each = (
            [(low, high)] if low <= high else [(0.0, high), (low, 1.0)] for low, high in self.pieces
        )
        return np.array([span for spans in each for span in spans])

    @property
    def status(self) -> str:
        if self.filled > 0.5:
            return "flat"
        if self.split:
            return "multiple"
        at_edge = ((self.low <= 0) | (self.high >= 1)) & np.logical_not(self.cyclic)
        return "boundary" if at_edge.any() or self.on_rim else "interior"


def _around(places: Array) -> tuple[float, float]:
    """Return the shortest arc of a cycle that holds the points. It wraps if its start is higher."""
    places = np.sort(places)
    gaps = np.diff(places, append=places[0] + 1)
    widest = int(gaps.argmax())
    if widest == len(places) - 1 or gaps[widest] < _OPEN:
        return 0.0, 1.0
    margin = 0.02 * (1 - gaps[widest])  # the same margin as in ``_in_box``
    return places[widest + 1] - margin, places[widest] + margin


def joined(found: Region, cyclic: Array) -> Region:
    """Join a region across the ends of periodic axes. A set that wraps has low above high."""
    pieces, low, high = found.pieces, found.low.copy(), found.high.copy()
    if pieces is None:
        for k in np.flatnonzero(cyclic & (low <= 0.01) & (high >= 0.99)):
            low[k], high[k] = _around(found.members[:, k])
        return replace(found, low=low, high=high, cyclic=cyclic)
    if cyclic[0] and len(pieces) > 1 and pieces[0, 0] <= 0 and pieces[-1, 1] >= 1:
        pieces = np.vstack([pieces[1:-1], [pieces[-1, 0], pieces[0, 1]]])
    if cyclic[0] and len(pieces):  # the bounds leave out the widest gap between pieces
        after = np.roll(pieces, -1, axis=0)
        widest = ((after[:, 0] - pieces[:, 1]) % 1).argmax()
        low, high = after[widest, :1], pieces[widest, 1:]
    return replace(found, low=low, high=high, split=len(pieces) > 1, pieces=pieces, cyclic=cyclic)


def holds(piece: tuple[Any, Any], place: Any) -> bool:
    low, high = piece
    return bool(low <= place <= high if low <= high else place >= low or place <= high)


def on_line(accepts: Callable[[Array], Array], *trials: Array) -> Region:
    """Return the intervals of accepted points among the trials, with their ends refined."""
    places = np.unique(np.concatenate(trials, axis=None))
    inside = accepts(places[:, None])
    for _ in range(2):
        ends = np.flatnonzero(inside[1:] != inside[:-1])
        if not len(ends):
            break
        fresh = np.linspace(places[ends], places[ends + 1], 26 if len(ends) < 9 else 9)[
            1:-1
        ].ravel()
        places, order = np.unique(np.append(places, fresh), return_index=True)
        inside = np.append(inside, accepts(fresh[:, None]))[order]
    changes = np.flatnonzero(np.diff(np.pad(inside, 1))).reshape(-1, 2)
    pieces = places[changes - np.array([0, 1])]
    filled = float(np.diff(pieces).sum())
    return Region(
        accepts,
        pieces[:1, 0],
        pieces[-1:, 1],
        places[inside, None],
        filled,
        len(pieces) > 1,
        pieces,
    )


def _in_box(
    accepts: Callable[[Array], Array],
    surface: Landscape,
    summits: Array,
    design: Array,
    cyclic: Array,
    seed: int,
) -> Region | None:
    """Map the set by random search outward from the accepted design points and peaks."""
    rng, inputs = np.random.default_rng(seed), design.shape[1]
    inside = accepts(design)
    if not len(members := np.vstack([summits, design[inside]])):
        return None
    if not inputs:
        return Region(accepts, members[0], members[0], members[:1], 1.0, False)
    summits = summits if len(summits) else members[:1]
    for _ in range(8):
        extremes = members[np.concatenate([members.argmin(axis=0), members.argmax(axis=0)])]
        origins = np.vstack([summits, extremes])
        origins = origins[rng.integers(len(origins), size=400)]
        lean = members[rng.integers(len(members), size=(2, 400))]
        reach = np.maximum(np.ptp(members, axis=0), 0.02) * 10 ** rng.uniform(-2.5, -0.3, (400, 1))
        steps = reach * rng.normal(size=(400, inputs)) + (lean[0] - lean[1]) * rng.uniform(
            0, 0.3, (400, 1)
        )
        trials = np.where(cyclic, (origins + steps) % 1, (origins + steps).clip(0, 1))
        members = np.vstack([members, trials[accepts(trials)]])
    # Rival peaks have a clear valley on the way between them.
    nearest = summits - cyclic * np.round(summits - summits[0])
    paths = np.linspace(summits[0], nearest, 16).reshape(-1, inputs)
    paths = np.where(cyclic, paths % 1, paths)
    split = bool(((~accepts(paths)).reshape(16, -1).sum(axis=0) > 2).any())
    margin = 0.02 * np.ptp(members, axis=0)  # the cloud approaches the boundary from within
    low, high = members.min(axis=0), members.max(axis=0)
    low, high = np.maximum(low - margin, low / 2), np.minimum(high + margin, (high + 1) / 2)
    rim = surface.allowed is not None and any(
        surface.at_edge(members, axis, side).any() for axis in range(inputs) for side in (1, -1)
    )
    return Region(accepts, low, high, members, float(inside.mean()), split, on_rim=rim)


def _across_levels(tests: Tests, each: dict[int, Region], cyclic: Array) -> Region:
    """Combine the regions of the levels that are in the set into one."""
    surface, regions = tests.surface, each.values()
    members = np.vstack([surface.lifted(own.members, k) for k, own in each.items()])
    lows, highs = (
        np.vstack([surface.lifted(getattr(own, end)[None], k) for k, own in each.items()])
        for end in ("low", "high")
    )
    whole = (lows > highs).any(axis=0) & (len(each) > 1)  # a cycle, where one of several wraps
    return Region(
        tests.accepts,
        np.where(whole, 0.0, lows.min(axis=0)),
        np.where(whole, 1.0, highs.max(axis=0)),
        members,
        sum(own.filled for own in regions) / surface.levels,
        len(each) > 1 or any(own.split for own in regions),
        on_rim=any(own.on_rim for own in regions),
        cyclic=np.append(cyclic, True),  # the coordinate for levels has no edge either
    )


def accepted(tests: Tests, design: Array, cyclic: Array, seed: int) -> Region:
    """Return the confidence set: the region of points that the tests do not reject."""
    surface, each = tests.surface, {}
    peaks = np.vstack([tests.location, tests.peaks])
    kept = tests.accepts(peaks)
    for level in range(surface.levels):

        def accepts(points: Array, level: int = level) -> Array:
            return tests.accepts(surface.lifted(points, level))

        own = (surface.lifted(peaks[:, : surface.inputs], level) == peaks).all(axis=1)
        found: Region | None
        if surface.inputs == 1:
            found = on_line(accepts, design, peaks[own, :1])
        else:
            summits = peaks[own & kept, : surface.inputs]
            found = _in_box(accepts, surface, summits, design, cyclic, seed)
        if found is not None and len(found.members):
            each[level] = joined(found, cyclic)
    return each[0] if surface.levels == 1 else _across_levels(tests, each, cyclic)


def wald(
    posterior: Answering, surface: Landscape, design: Array, location: Array, level: float
) -> Region:
    """Return the Wald ellipsoid of the optimum's location (Tuo and Zou, Theorem 10).

    Its covariance is the gradient's sampling covariance, between two inverse Hessians.
    """
    from scipy.special import chdtri, fdtri

    axes, point, dof = range(surface.inputs), location[None], posterior.dof
    gradient = surface.ask(point, (0,))
    for axis in axes[1:]:
        gradient = gradient.then(surface.ask(point, (axis,)))
    hessian = np.array(
        [[posterior.mean(surface.ask(point, (i, j)))[0] for i in axes] for j in axes]
    )
    if np.linalg.matrix_rank(hessian) < surface.inputs:
        raise KernwiseError(
            "The fit has no curvature at its optimum, so the Wald interval does not exist. Use "
            "method='set'."
        )
    inverse = np.linalg.inv(hessian)
    covariance = inverse @ posterior.sampling(gradient, True) @ inverse
    if surface.inputs == 1:
        radius = critical.two_sided(level, dof) ** 2
    else:
        radius = (
            chdtri(len(axes), 1 - level)
            if dof == np.inf
            else len(axes) * fdtri(len(axes), dof, level)
        )
    precision, half = np.linalg.pinv(covariance), np.sqrt(radius * covariance.diagonal().clip(0))

    def accepts(points: Array) -> Array:
        gaps = points - location
        return (gaps @ precision * gaps).sum(axis=1) <= radius

    pieces = (
        np.array([[location[0] - half[0], location[0] + half[0]]]) if surface.inputs == 1 else None
    )
    inside = accepts(design)
    members = np.vstack([point, design[inside]])
    return Region(
        accepts, location - half, location + half, members, float(inside.mean()), False, pieces
    )
