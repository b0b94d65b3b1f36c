"""Rows with the same x, which may share part of their noise, as the wells of one plate do.

Left out, that part passes for a rough curve, and intervals are too narrow. So it has a prior: see
``dependence_search.among_ties``. The tests here only spare fits that it would hardly change.
"""

from dataclasses import replace

import numpy as np

from kernwise._design.schema import Schema
from kernwise._families.family import Family
from kernwise._fitting.loop import Loop
from kernwise._io.rows import SAMPLE, Block, Rows
from kernwise._io.ties import may_be_tied
from kernwise._runtime.limits import JOINT_ANSWERS
from kernwise._terms.sum import Sum
from kernwise._types import Array

# With fewer distinct x, or fewer repeats, f is taken to be the mean at each x, whatever its cause.
_DISTINCT, _REPEATS = 10, 20
_ROUNDING = 1e-6  # a gap in x, as a share of its range, that only rounding would leave
_NEGLIGIBLE = 1.25  # a design effect that lengthens an interval by about a tenth
# Degrees of freedom per distinct x. Above the first a fit may hide what they share. Above the
# second, too few are left to tell that from the curve.
_SUPPLE, _SATURATED = 1 / 3, 2 / 3
_SURE = 0.99  # a probability of shared noise
_NOTABLE, _GROSS = 1.5, 5.0  # design effects of which the user is told: if it is sure, and anyway


def _ties(rows: Block) -> Array | None:
    """Return a code for each row's x, or None if distinct values or repeats are too few."""
    if rows.n != len(rows) or len(rows) > SAMPLE:
        return None
    key = rows.x @ np.sqrt(np.arange(2, rows.x.shape[1] + 2) + np.pi)
    if not may_be_tied(key):
        return None
    ordered = np.sort(key)
    starts = ordered[np.append(True, np.diff(ordered) > min(_ROUNDING, 1e-3 / len(key)))]
    if not _DISTINCT <= len(starts) <= len(rows) - _REPEATS:
        return None
    codes = starts.searchsorted(key, "right") - 1
    return codes if np.bincount(codes).max() <= JOINT_ANSWERS else None  # so they can be held out


def _design_effect(codes: Array, ratio: float) -> float:
    """Return Kish's factor on the variance of a mean, given shared variance over a row's own."""
    counts = np.bincount(codes)
    return 1 + ratio / (1 + ratio) * (float(counts @ counts) / len(codes) - 1)


def _fitted_effect(loop: Loop) -> float:
    working = loop.mixture.rows.sample
    assert working.cluster is not None
    return _design_effect(working.cluster, loop.dependence.ratio / np.mean(1 / working.precision))


def _may_matter(codes: Array, independent: Loop) -> bool:
    """Return False if the residuals' sums within ties show a negligible design effect."""
    count, edf = int(codes.max()) + 1, independent.edf
    if _design_effect(codes, 1e9) <= _NEGLIGIBLE:
        return False
    if edf > _SUPPLE * count:
        return True
    residuals = independent.working_residuals()
    sums = np.bincount(codes, residuals)
    return bool(sums @ sums > _NEGLIGIBLE * (1 - edf / count) * (residuals @ residuals))


def _allows_clusters(loop: Loop) -> bool:
    design, outcome = loop.family.design, loop.family.design.outcome
    free = design.penalty is None and design.noise in ("auto", "constant", "varying")
    solvable = design.solver != "state-space" and design.tune != "loo" and loop.term.of_points
    plain = loop.family.predictors == 1 and not (design.by_law or outcome.columns)
    return free and solvable and plain and not (loop.has_random_effects or outcome.sampled)


def with_shared_noise(loop: Loop, family: Family) -> tuple[Rows, Loop] | None:
    """Start the fit again with each distinct x as a cluster, unless that would change little.

    ``loop`` has run its first round on independent rows, and ``family`` is as it was before that.
    """
    rows = loop.rows
    if not (isinstance(rows, Block) and not rows.clusters and _allows_clusters(loop)):
        return None
    if (codes := _ties(rows)) is None or not _may_matter(codes, loop):
        return None
    rows = replace(rows, cluster=codes, clusters=int(codes.max()) + 1)
    loop = Loop(rows, loop.term, replace(family, design=replace(family.design, tied=True)))
    told_apart = loop.edf < _SATURATED * rows.clusters or loop.dependence.probability > _SURE
    return (rows, loop) if told_apart and _fitted_effect(loop) > _NEGLIGIBLE else None


def notes(loop: Loop) -> list[str]:
    sure = loop.dependence.probability > _SURE
    if not (loop.family.design.tied and _fitted_effect(loop) > (_NOTABLE if sure else _GROSS)):
        return []
    summed = isinstance(loop.term, Sum) and len(loop.term.names) > 1
    return [
        f"Rows with the same x {'' if sure else 'may '}share part of their noise, as repeated or "
        f"paired records do. So each of the {loop.rows.sample.clusters:,} distinct x was taken as "
        "a cluster. If a column names the true groups, give it as cluster. If you want the mean "
        "at each of these very x, fit x as text in linear."
        + " A missing interaction has the same effect, and check() tests for one."
        * summed
    ]


def few_values(rows: Rows, schema: Schema) -> list[str]:
    """Warn if the only input has just two values. Beside other inputs, it is a plain indicator."""
    x = rows.sample.x
    if len(schema.varied) > 1 or np.abs(x).min() < 0.5 - 1e-9:
        return []
    return [
        f"{schema.names[schema.varied[0]]!r} takes only two distinct values, so the data show "
        "nothing of the curve between them. Values and slopes there rest on the prior alone, and "
        "may be far off. Ask only at those two, or add rows between them."
    ]
