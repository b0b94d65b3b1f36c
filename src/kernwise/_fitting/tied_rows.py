"""Checks on rows with the same x: whether they share noise, and whether x has too few values."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from kernwise._design.design import Design
from kernwise._design.schema import Schema
from kernwise._fitting.dependence_search import DECISIVE, best_ratio
from kernwise._fitting.kernels.one_kernel import screen_for
from kernwise._fitting.lack_of_fit import are_alike
from kernwise._fitting.loop import Loop
from kernwise._fitting.sums.resolution import BestFit
from kernwise._fitting.sums.sweeps import sweep, with_dependence
from kernwise._io.rows import SAMPLE, Block, Rows, group_sums
from kernwise._io.ties import may_be_tied
from kernwise._solvers.dependence import INDEPENDENT, Dependence
from kernwise._terms.kernel_term import KernelTerm
from kernwise._terms.prior import Effort
from kernwise._terms.sum import Sum, as_one_kernel
from kernwise._types import Array

_GROUPS = 30  # distinct x, and repeats, below which a rough curve cannot be told from shared noise
_INFLATION = 0.15  # the variance inflation below which a sum ignores noise that ties share
_WEIGHED = 600  # neighbouring groups on which the evidence is taken, divided among the inputs


def _group_means(
    rows: Block, distinct: Array, codes: Array, covariates: int
) -> tuple[Block, float]:
    """Return a mean row for each distinct x, and the noise's standard deviation within ties.

    The effects of the user's linear columns are removed from both.
    """
    totals = np.bincount(codes, rows.precision)
    means = group_sums(codes, rows.weighted(rows.columns).T, len(totals)).T / totals
    within = (rows.columns - means[:, codes]) * np.sqrt(rows.precision)
    trend = len(rows.terms) - covariates
    slopes = np.linalg.lstsq(within[trend:-1].T, within[-1], rcond=1e-8)[0]
    scatter = np.sum((within[-1] - slopes @ within[trend:-1]) ** 2)
    spread = math.sqrt(scatter / max(len(rows) - len(totals) - covariates, 1))
    grouped = Block(distinct, means[:trend], means[-1] - slopes @ means[trend:-1], totals)
    return grouped, max(spread, 1e-3 * float(rows.y.std()), 1e-100)


def _neighbours_differ(means: Block, noise_sd: float) -> bool:
    """Return whether neighbouring means differ by more than the noise within groups explains.

    A steep curve also has that effect.
    """
    from scipy.spatial import KDTree

    nearest = KDTree(means.x).query(means.x, 2)[1][:, 1]
    variances = noise_sd**2 * (1 / means.precision + 1 / means.precision[nearest])
    return bool(np.mean((means.y - means.y[nearest]) ** 2 / variances) > 1 + 4 / len(means) ** 0.5)


def _ties(rows: Block) -> Array | None:
    """Return a code for each row's x, or None if distinct values or repeats are too few."""
    if rows.n != len(rows) or len(rows) > SAMPLE:
        return None
    key = rows.x @ np.sqrt(np.arange(2, rows.x.shape[1] + 2) + np.pi)
    if not may_be_tied(key):
        return None
    distinct = np.unique(key)
    return distinct.searchsorted(key) if _GROUPS <= len(distinct) <= len(rows) - _GROUPS else None


def _shared_under_kernel(rows: Block, codes: Array, term: KernelTerm, design: Design) -> bool:
    """Return whether the evidence under one kernel is decisive that tied rows share noise.

    Otherwise the kernel would explain that noise by a length scale shorter than the rows' gaps.
    """
    distinct = np.empty((codes.max() + 1, rows.x.shape[1]))
    distinct[codes] = rows.x
    means, noise_sd = _group_means(rows, distinct, codes, term.covariates)
    distances = ((distinct - np.median(distinct, axis=0)) ** 2).sum(axis=1)
    means = means.take(np.argsort(distances)[: max(_WEIGHED // distinct.shape[1], 250)])
    if not _neighbours_differ(means, noise_sd):
        return False
    known = replace(design, noise="known", noise_sd=noise_sd, solver="auto")

    @cache
    def score(dependence: Dependence) -> float:
        variances = dependence.ratio + 1 / means.precision
        screen = screen_for(replace(means, weight=1 / variances), term, known)
        return screen(INDEPENDENT).score - float(np.log(variances).sum()) / 2

    return score(best_ratio(score)) >= score(INDEPENDENT) + DECISIVE


def _shared_in_sum(clustered: Block, codes: Array, draft: BestFit) -> bool:
    """Return whether a draft's residuals correlate within ties, and clusters gain decisively."""
    state, residuals, count = draft.state, draft.residuals, clustered.clusters
    order = np.argsort(codes, kind="stable")
    pairs = order[np.append([True, True], codes[order[2:]] != codes[order[:-2]])]  # two of each
    residuals, paired = residuals[pairs], np.diff(codes[pairs]) == 0
    correlation = np.mean((residuals[1:] * residuals[:-1])[paired]) / np.mean(residuals**2)
    if correlation * (len(codes) / count - 1) < _INFLATION or not are_alike(
        codes[pairs], residuals
    ):
        return False
    rows = replace(state.solver.rows.sample, cluster=codes, clusters=count)
    rival = with_dependence(state.rebound(rows, state.terms, INDEPENDENT))
    sweep(rival, Effort.DRAFT)
    return rival.evidence() > state.evidence() + DECISIVE


def as_clusters(loop: Loop) -> tuple[Block, str] | None:
    """The rows with each distinct x as a cluster, and a note, if the evidence is decisive."""
    rows, term, design = loop.rows, loop.term, loop.family.design
    free = design.penalty is None and design.noise in ("auto", "constant", "varying")
    takes_clusters = design.solver != "state-space" and design.tune != "loo"
    if not (free and takes_clusters and term.of_points and isinstance(rows, Block)):
        return None
    if (
        loop.family.predictors > 1
        or loop.has_random_effects
        or design.outcome.columns
        or design.by_law
        or design.outcome.sampled
    ):
        return None
    if rows.clusters or (codes := _ties(rows)) is None:
        return None
    clustered = replace(rows, cluster=codes, clusters=int(codes.max()) + 1)
    if isinstance(term, Sum) and not term.lone:
        shared = _shared_in_sum(clustered, codes, loop.tuned.search.fit)
    else:
        working = loop.family.started(rows)[1].sample if loop.family.response else rows
        shared = _shared_under_kernel(working, codes, as_one_kernel(term), design)
    note = (
        "Rows with the same x share part of their noise, as repeated or paired records do. So each "
        f"of the {clustered.clusters:,} distinct x was taken as a cluster. If a column names the "
        "true groups, give it as cluster."
    )
    return (clustered, note) if shared else None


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
