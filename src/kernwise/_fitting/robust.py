"""A robust fit as a loop around least squares on the working response z = f + psi(r) / kappa.

kappa is the mean curvature of the loss. At a fixed point with the ridge n lambda / kappa,
alpha = psi(r) / (n lambda), which is stationarity of the robust objective. One factorisation
serves every step, and the curvature of single rows, which may be negative, is never a divisor.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from kernwise._families.contract import WorkingResponse
from kernwise._families.spread import robust_spread
from kernwise._fitting.mixture import Mixture
from kernwise._fitting.smoother import FittedValues
from kernwise._io.rows import Block, Rows, floored_inverse
from kernwise._types import Array

_MEMORY = 8  # steps that the mixing draws on


def _clipped(middle: float, slopes: Array, reach: float, block: Block) -> Block:
    plane = middle + slopes @ block.terms
    return replace(block, y=block.y.clip(plane - reach, plane + reach))


def tamed(rows: Rows) -> tuple[Rows, float]:
    """Rows for a first fit, whose scale one wild value must not set. Also the least spread."""
    terms, middle = rows.sample.terms, float(np.median(rows.sample.y))
    gaps, slopes = rows.sample.y - middle, np.zeros(len(terms))
    spread = robust_spread(gaps)
    if len(terms) > 1 and np.abs(gaps).max() > 8 * spread:  # a rare level may just lie far away
        for _ in range(4):
            weighted = terms / np.maximum(np.abs(gaps - slopes @ terms), spread)
            slopes = floored_inverse(weighted @ terms.T) @ (weighted @ gaps)
    return rows.mapped(partial(_clipped, middle, slopes, 8 * spread)), 8e-9 * spread or 1e-100


def lattice_step(y: Array) -> float:
    """The gap between the common values of y, if most rows share a few, as ratings do. Or zero."""
    values, counts = np.unique(y[:: len(y) // 5000 + 1], return_counts=True)
    repeated = counts > 2
    if counts[repeated].sum() < 0.9 * counts.sum() or np.count_nonzero(repeated) < 2:
        return 0.0
    return float(np.diff(values[repeated]).min())


def iterate(
    mixture: Mixture, rows: Rows, working: WorkingResponse, tolerance: float, steps: int = 400
) -> tuple[FittedValues, bool]:
    """Iterate to a fixed point with Anderson's mixing. Also says whether it was reached."""
    probes = rows.sample
    if mixture.solver.rank:
        probes = probes.take(slice(None, None, len(probes) // 1000 + 1))
    root = np.sqrt(probes.precision)
    # A step below 2 kappa / max psi' cannot overshoot.
    safe = min(
        1.0, 1.5 * working.curvature / float(working.loss.curvature(np.zeros(1), working.sigma)[0])
    )
    rhs, best = mixture.solver.rhs, np.inf
    # Far from the rows a bounded psi looks the same everywhere, and mixing would leap without
    # limit. So its leaps are held within a reach, which grows while they prove too short.
    reach, place, held = 3 * working.sigma, np.zeros(len(probes)), None
    history: list[tuple[Array, Array, Array]] = []  # a step's target, its fitted values, its change
    closest = np.inf, mixture.fitted(rhs)
    for _ in range(steps):
        fitted = mixture.fitted(rhs)
        step = mixture.solver.project(working.rows(rows, fitted)) - rhs
        change = mixture.fitted(step)(probes) * root
        size = float(np.sqrt(np.mean(change**2)))
        if size <= tolerance:
            return fitted, True
        closest = (size, fitted) if size < closest[0] else closest
        if held is not None:
            reach, held = reach * (2 if change @ held > 0 else 0.25), None
        if size > 1.5 * best and len(history) > 1:  # the mixing misled: go back to a plain step
            (rhs, place, _), history, best = history[-1], [], np.inf
            continue
        best, rhs, place = min(best, size), rhs + safe * step, place + safe * change
        history = [*history[-_MEMORY:], (rhs, place, change)]
        if len(history) > 1:
            sides, places, changes = (np.diff(part, axis=0) for part in zip(*history, strict=True))
            mix = -np.linalg.lstsq(changes.T, change, rcond=1e-8)[0]
            mix /= max(1.0, np.abs(mix).max() * safe / 20)
            leap = mix @ places
            if (excess := np.abs(leap).max() / reach) > 1:
                mix, leap, held = mix / excess, leap / excess, leap
            rhs, place = rhs + mix @ sides, place + leap
    return closest[1], False
