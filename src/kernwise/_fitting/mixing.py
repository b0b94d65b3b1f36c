"""Fixed-point iteration with Anderson acceleration, which reuses one factorisation."""

import numpy as np

from kernwise._families.family import Family
from kernwise._io.rows import Rows
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.smoother import FittedValues
from kernwise._types import Array

_MEMORY = 8  # steps that the mixing draws on


def mixed(
    mixture: Mixture, rows: Rows, family: Family, tolerance: float, steps: int = 400
) -> tuple[FittedValues, bool]:
    """Iterate to the family's fixed point, and return the fit and whether it converged."""
    probes = mixture.rows.sample
    if mixture.solver.rank:
        probes = probes.take(slice(None, None, len(probes) // 1000 + 1))
    root = np.sqrt(probes.precision)
    safe, reach = family.reach
    rhs, best = mixture.solver.rhs, np.inf
    # Far from the rows a bounded psi looks the same everywhere, and mixing would leap without
    # limit. So its leaps are held within a reach, which grows while they prove too short.
    place, held = np.zeros(len(probes)), None
    history: list[tuple[Array, Array, Array]] = []  # a step's target, its fitted values, its change
    closest = np.inf, mixture.fitted(rhs)
    for _ in range(steps):
        fitted = mixture.fitted(rhs)
        step = mixture.solver.project(family.working(rows, fitted)) - rhs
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
